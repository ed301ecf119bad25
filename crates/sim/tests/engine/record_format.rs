//! Records as released. Add a fixture for each new format; never edit one.

use osstream_core::migration::{Record, RecordError};
use osstream_core::model::StoredRecord;
use serde_json::Value;

use crate::harness::pool_key;

const FIXTURES: [&str; 6] = [
    include_str!("fixtures/side-by-side-v1.json"),
    include_str!("fixtures/rolling-v1.json"),
    include_str!("fixtures/in-place-v2.json"),
    include_str!("fixtures/staged-v2.json"),
    include_str!("fixtures/machine-deployment-v2.json"),
    include_str!("fixtures/restoring-v3.json"),
];

fn parse(document: &str) -> Result<Record, RecordError> {
    Record::parse(&StoredRecord { key: pool_key("osstream-workers"), document: document.into() })
}

#[test]
fn released_records_open_whole() {
    for fixture in FIXTURES {
        let written = serde_json::to_value(parse(fixture).unwrap()).unwrap();
        let mut expected: Value = serde_json::from_str(fixture).unwrap();
        expected["formatVersion"] = 3.into();
        assert_eq!(written, expected);
    }
}

#[test]
fn newer_and_damaged_records_are_refused_by_name() {
    let newer = parse(r#"{"formatVersion": 4, "plan": "of another shape"}"#).unwrap_err();
    assert!(matches!(newer, RecordError::Newer { version: 4, .. }));
    let damaged = parse(&FIXTURES[0][..200]).unwrap_err();
    assert!(damaged.to_string().starts_with("ConfigMap clusters/osstream-workers does not hold"));
}
