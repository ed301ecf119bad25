//! The entries of a Cluster's `spec.topology.workers.machineDeployments`.
//!
//! An entry is handled as a manifest of its own, with its metadata on top and its other fields
//! under `spec`, so that it is cloned and patched as any other pool is.

use serde_json::{Value, json};

use crate::merge_patch::{at, merged, only};
use crate::model::cluster_api::topology::{each_text, pool_name, withheld};

pub(super) const KIND: &str = "MachineDeploymentTopology";
const WORKERS: &str = "/spec/topology/workers";
const ENTRIES: &str = "/spec/topology/workers/machineDeployments";
const VARIABLES: &str = "/spec/topology/variables";
/// Within a pool's manifest.
pub(super) const OVERRIDES: &str = "/spec/variables/overrides";

fn list<'a>(document: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    document.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

/// The manifest of each entry.
pub(super) fn pools(cluster: &Value) -> impl Iterator<Item = Value> {
    list(cluster, ENTRIES).map(|entry| as_pool(cluster, entry))
}

pub(super) fn as_pool(cluster: &Value, entry: &Value) -> Value {
    let cluster_name = cluster["metadata"]["name"].as_str().unwrap_or_default();
    let name = pool_name(cluster_name, entry["name"].as_str().unwrap_or_default());
    let own = json!({
        "apiVersion": cluster["apiVersion"],
        "kind": KIND,
        "metadata": {"name": name, "namespace": cluster["metadata"]["namespace"]},
        "spec": merged(entry, &json!({"clusterName": cluster_name, "metadata": null})),
    });
    merged(&only(entry, ["/metadata/labels", "/metadata/annotations"]), &own)
}

fn as_entry(pool: &Value) -> Value {
    // The schema refuses an empty `metadata`.
    let is_set = |pointer: &&str| pool.pointer(pointer).is_some_and(|value| *value != json!({}));
    let metadata =
        only(pool, ["/metadata/labels", "/metadata/annotations"].into_iter().filter(is_set));
    merged(&merged(&pool["spec"], &json!({"clusterName": null})), &metadata)
}

/// The manifest of the pool of this name.
pub fn find(cluster: &Value, name: &str) -> Option<Value> {
    pools(cluster).find(|pool| pool["metadata"]["name"] == name)
}

/// The Cluster with the pool of this name added or replaced, or with `None` removed.
pub fn with_pool(cluster: &Value, name: &str, pool: Option<&Value>) -> Value {
    let mut entries: Vec<Value> = list(cluster, ENTRIES).cloned().collect();
    let place = pools(cluster).position(|other| other["metadata"]["name"] == name);
    let replaced = place.map_or(entries.len()..entries.len(), |place| place..place + 1);
    entries.splice(replaced, pool.map(as_entry));
    // The schema refuses an empty list, and then empty `workers`.
    let entries = if entries.is_empty() { Value::Null } else { entries.into() };
    let cluster = merged(cluster, &at(ENTRIES, entries));
    match cluster.pointer(WORKERS) == Some(&json!({})) {
        true => merged(&cluster, &at(WORKERS, Value::Null)),
        false => cluster,
    }
}

/// Overrides that set `image` in each variable of the pool that holds the `present` image.
pub(super) fn image_overrides(
    cluster: &Value,
    pool: &Value,
    present: &str,
    image: &str,
) -> Vec<Value> {
    let is_overridden = |name: &Value| list(pool, OVERRIDES).any(|own| own["name"] == *name);
    let inherited = list(cluster, VARIABLES).filter(|variable| !is_overridden(&variable["name"]));
    let withheld = withheld(present);
    let with_image = |variable: &Value| {
        let mut value = variable["value"].clone();
        each_text(&mut value, &mut |text| {
            if !present.is_empty() && (text == present || *text == withheld) {
                *text = image.into();
            }
        });
        (value != variable["value"]).then(|| merged(variable, &json!({"value": value})))
    };
    list(pool, OVERRIDES).chain(inherited).filter_map(with_image).collect()
}

/// Adds each override that the pool does not have under that name.
pub(super) fn add_overrides<'a>(pool: &mut Value, more: impl IntoIterator<Item = &'a Value>) {
    let mut all: Vec<Value> = list(pool, OVERRIDES).cloned().collect();
    for variable in more {
        if all.iter().all(|own| own["name"] != variable["name"]) {
            all.push(variable.clone());
        }
    }
    all.sort_by_key(|variable| variable["name"].to_string());
    if !all.is_empty() {
        json_patch::merge(pool, &at(OVERRIDES, all.into()));
    }
}

/// A merge patch replaces a list whole, so it would drop the override that sets the image.
pub(super) fn apply_patch(pool: &mut Value, patch: &Value) {
    let overrides: Vec<Value> = list(pool, OVERRIDES).cloned().collect();
    json_patch::merge(pool, patch);
    add_overrides(pool, &overrides);
}
