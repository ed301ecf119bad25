//! What configures hosts, reduced to facts.

mod boot_images;
mod facts;
mod layering;
mod machine_config;
mod operators;

use osstream_core::model::host::HostObject;
use osstream_core::model::{Build, ObjectRef};
use serde_json::{Value, json};

use self::facts::Facts;
use crate::error::FieldError;

const MACHINE_CONFIG: &str = "machineconfiguration.openshift.io/v1";

/// API version, kind and plural of everything that [`decode`] reads. Any version of the group
/// is passed to it.
pub const KINDS: &[(&str, &str, &str)] = &[
    ("v1", "ConfigMap", "configmaps"),
    (MACHINE_CONFIG, "MachineConfig", "machineconfigs"),
    (MACHINE_CONFIG, "ContainerRuntimeConfig", "containerruntimeconfigs"),
    (MACHINE_CONFIG, "MachineOSConfig", "machineosconfigs"),
    (MACHINE_CONFIG, "MachineOSBuild", "machineosbuilds"),
    ("config.openshift.io/v1", "Node", "nodes"),
    ("machine.openshift.io/v1beta1", "MachineSet", "machinesets"),
    ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
    ("nmstate.io/v1", "NodeNetworkConfigurationPolicy", "nodenetworkconfigurationpolicies"),
    ("nmstate.io/v1beta1", "NodeNetworkState", "nodenetworkstates"),
    ("sriovnetwork.openshift.io/v1", "SriovNetworkNodePolicy", "sriovnetworknodepolicies"),
    ("local.storage.openshift.io/v1", "LocalVolume", "localvolumes"),
    ("kmm.sigs.x-k8s.io/v1beta1", "Module", "modules"),
];

/// The field that takes the place of an object's contents in a snapshot file.
const STORED: &str = "osstream.dev/facts";

/// `None` for an object that says nothing about hosts. An error must not quote file contents.
pub(crate) fn decode(kind: &str, value: &Value) -> Result<Option<HostObject>, FieldError> {
    if let Some(list) = boot_images::decode(kind, value) {
        return Ok(Some(list));
    }
    let facts = match value.get(STORED) {
        Some(stored) => Some(Facts::from_stored(stored)?),
        None if kind == Build::KIND => Some(Facts::default()),
        None => facts_of(kind, value),
    };
    let metadata = &value["metadata"];
    let (Some(facts), Some(name)) = (facts, metadata["name"].as_str()) else { return Ok(None) };
    // Kustomize gives a namespace to cluster-scoped objects of kinds that it does not know.
    let namespace = metadata["namespace"].as_str().filter(|_| is_namespaced(kind));
    let object = facts.model(ObjectRef::new(kind, namespace.unwrap_or(""), name))?;
    Ok(Some(HostObject { layering: layering::of(kind, value), ..object }))
}

/// The object without secrets, such that [`decode`] finds the same in it. `None` leaves it out.
pub(crate) fn for_snapshot(kind: &str, value: Value) -> Option<Value> {
    if let Some(list) = boot_images::for_snapshot(kind, &value) {
        return Some(list);
    }
    let metadata = &value["metadata"];
    Some(json!({
        "metadata": {"namespace": metadata["namespace"], "name": metadata["name"]},
        STORED: facts_of(kind, &value)?.stored(),
    }))
}

/// Whether it comes from a snapshot file, which keeps facts in place of contents.
pub fn is_reduced(object: &Value) -> bool {
    object.get(STORED).is_some()
}

fn is_namespaced(kind: &str) -> bool {
    ["ConfigMap", "MachineSet", "SriovNetworkNodePolicy", "LocalVolume", "Module"].contains(&kind)
}

fn facts_of(kind: &str, value: &Value) -> Option<Facts> {
    match kind {
        "ConfigMap" => machine_config::config_map(value),
        "MachineConfig" => Some(machine_config::machine_config(value)),
        "ContainerRuntimeConfig" => machine_config::runtime_config(value),
        "MachineOSConfig" => operators::layered_image(value),
        "Node" => operators::node_config(value),
        "MachineSet" => operators::machine_set(value),
        "RuntimeClass" => operators::runtime_class(value),
        "NodeNetworkConfigurationPolicy" => operators::network_policy(value),
        "NodeNetworkState" => operators::network_state(value),
        "SriovNetworkNodePolicy" => operators::sriov_policy(value),
        "LocalVolume" => operators::local_volume(value),
        "Module" => operators::kernel_module(value),
        _ => None,
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Hand-written YAML leaves `true` and `1003` unquoted where the schema wants a string.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => String::new(),
    }
}
