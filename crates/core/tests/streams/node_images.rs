//! The kind image mapping.

use std::collections::BTreeSet;

use osstream_core::node_image::{Mode, NodeImage, lookup, parse_version, published};
use serde_json::{Value, json};

fn as_json(found: &NodeImage) -> Value {
    let (version, mode) = (found.version.to_string(), found.mode.to_string());
    json!({"version": version, "mode": mode, "image": found.image})
}

fn vectors(file: &str) -> Option<Value> {
    Some(serde_json::from_str(&crate::shared(&format!("upstream/vectors/{file}"))?).unwrap())
}

#[test]
fn a_version_finds_its_row_or_borrows_a_mode() {
    let find = |version, custom| lookup(&parse_version(version).unwrap(), custom);
    assert!(find(" v1.30.4", None).image.starts_with("kindest/node:v1.30.4@sha256:"));
    assert_eq!(find("1.25.5", None).mode, Mode::Kind019);
    assert_eq!(find("1.99.0+a", None).image, "kindest/node:v1.99.0_a");
    assert_eq!(find("1.27.1", Some("mine")).image, "mine");
    assert!(["", "1.30", "latest", "vv1.30.4"].iter().all(|text| parse_version(text).is_err()));
}

#[test]
fn the_table_is_upstreams() {
    let Some(table) = vectors("kind-images.json") else { return };
    let theirs = table["images"].as_array().unwrap().iter();
    let theirs =
        theirs.map(|r| json!({"version": r["version"], "mode": r["mode"], "image": r["image"]}));
    assert_eq!(published().map(|row| as_json(&row)).collect::<Vec<_>>(), Vec::from_iter(theirs));
}

#[test]
fn every_upstream_lookup_holds() {
    let Some(vectors) = vectors("kind-mapping.json") else { return };
    for case in vectors["cases"].as_array().unwrap() {
        let version = parse_version(case["input"]["version"].as_str().unwrap()).unwrap();
        let found = lookup(&version, case["input"]["customImage"].as_str());
        assert_eq!(as_json(&found), case["expect"], "{}", case["name"]);
    }
    let known: BTreeSet<_> =
        published().filter(|row| row.mode == Mode::Kind020).map(|row| row.version).collect();
    let known: Vec<_> = known.iter().map(|version| format!("v{version}")).collect();
    assert_eq!(json!(known), vectors["knownVersions"]);
}
