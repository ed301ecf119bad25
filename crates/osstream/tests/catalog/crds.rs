//! Real clusters' objects must survive osstream's CRDs and Rust types.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use osstream_api::machine_configuration::{MachineConfig, MachineConfigPool};
use osstream_lab::object::{items, name};
use osstream_lab::shared;
use serde_json::{Value, json};

use crate::harness::{Cluster, MACHINE_CONFIG, POOL, UPSTREAM, object};

fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        files.extend(if path.is_dir() { files_under(&path)? } else { vec![path] });
    }
    Ok(files)
}

/// To Kubernetes, a null field and a missing one are the same.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => (fields.iter().filter(|(_, value)| !value.is_null()))
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

fn content(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let parts = ["apiVersion", "kind", "status"].map(|key| &object[key]);
    // Some dumps leave the spec out, and the Rust type writes that as an empty one.
    let spec = object.get("spec").cloned().unwrap_or(json!({}));
    without_nulls(&json!([parts, spec, metadata["labels"], metadata["annotations"]]))
}

fn through_rust_type(object: &Value) -> Result<Value> {
    Ok(match object["kind"] == "MachineConfig" {
        true => json!(serde_json::from_value::<MachineConfig>(object.clone())?),
        false => json!(serde_json::from_value::<MachineConfigPool>(object.clone())?),
    })
}

#[tokio::test]
async fn every_real_machine_config_and_pool_round_trips() -> Result<()> {
    let Some(dumps) = shared("data/clusters") else { return Ok(()) };
    let cluster = Cluster::installed(&["--standalone", "--crds-only"]).await?;
    let mut counts = [0, 0];
    for file in files_under(&dumps)? {
        let text = fs::read_to_string(&file)?;
        if !text.contains("kind: MachineConfig") {
            continue;
        }
        let document: Value = serde_saphyr::from_str(&text).with_context(|| format!("{file:?}"))?;
        for real in items(&document["items"]).chain([&document]) {
            let (kind, count) = match real["kind"].as_str() {
                Some("MachineConfig") => (MACHINE_CONFIG, &mut counts[0]),
                Some("MachineConfigPool") => (POOL, &mut counts[1]),
                _ => continue,
            };
            let title = format!("{} in {file:?}", name(real));
            let mut typed = through_rust_type(real).with_context(|| title.clone())?;
            assert_eq!(content(&typed), content(real), "{title}, through the Rust type");

            typed["metadata"]["resourceVersion"].take();
            let stored = cluster.api.create(&typed).await.with_context(|| title.clone())?;
            assert_eq!(content(&stored), content(real), "{title}, through the API server");
            cluster.api.delete(kind, name(real)).await?;
            *count += 1;
        }
    }
    println!("{} MachineConfigs and {} pools", counts[0], counts[1]);
    assert!(counts.iter().all(|count| *count > 0));
    Ok(())
}

#[test]
fn a_machine_config_without_a_spec_can_be_read() -> Result<()> {
    let mut bare = object(UPSTREAM, "MachineConfig", "bare", Value::Null);
    bare.as_object_mut().unwrap().remove("spec");
    assert_eq!(through_rust_type(&bare)?["spec"], json!({}));
    Ok(())
}
