//! Ignition configs, and the `Accept` header that asks for one.

use std::collections::BTreeMap;

use osstream_machine_config::ignition::{MEDIA_TYPE, Version, canonical, read};
use serde_json::Value;

/// A valid config has one canonical form, and writes the same files in whichever spec it is served.
pub fn ignition(text: &str) {
    if let Ok(version) = Version::accepted(text) {
        assert_eq!(Version::accepted(&format!("{MEDIA_TYPE};version={version}")), Ok(version));
    }
    let Ok(given) = serde_json::from_str::<Value>(text) else { return };
    let seen_by_checks = written(&given);
    let Ok(config) = canonical(Some(&given)) else { return };
    assert_eq!(canonical(Some(&config)).as_ref(), Ok(&config));
    let expected = written(&config).expect("a valid config can be read");
    // Spec 2 may list a path twice, and then the entries are merged.
    if given["ignition"]["version"].as_str().is_some_and(|version| version.starts_with('3')) {
        assert_eq!(seen_by_checks.as_ref(), Some(&expected));
    }
    for version in (0..=5).map(Version::V3).chain([Version::V2_2]) {
        if let Ok(served) = version.express(&config) {
            let again = canonical(Some(&served)).expect("what we serve is valid");
            assert_eq!(written(&again).as_ref(), Some(&expected), "{served}");
        }
    }
}

/// The body of each file and unit, where it can be decoded.
fn written(config: &Value) -> Option<BTreeMap<String, Option<Vec<u8>>>> {
    let config = read(config).ok()?;
    let files = config.files.into_iter().map(|file| (file.path, file.body.ok()));
    let units = config.units.into_iter().map(|unit| (unit.name, Some(unit.body.into())));
    Some(files.chain(units).collect())
}
