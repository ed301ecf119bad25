//! What configures hosts, reduced to facts.

use osstream_core::model::ObjectRef;
use osstream_core::model::host::HostObject;
use serde_json::{Value, json};

/// API version, kind and plural of everything that [`decode`] reads. Any version of the group
/// is passed to it.
pub const KINDS: &[(&str, &str, &str)] = &[("v1", "ConfigMap", "configmaps")];

/// `None` for an object that says nothing about hosts. An error must not quote file contents.
pub fn decode(_api_version: &str, kind: &str, value: &Value) -> Result<Option<HostObject>, String> {
    let Some(config) = value["data"]["config"].as_str() else { return Ok(None) };
    let documents =
        crate::read::documents(config).map_err(|cause| format!("data.config: {cause}"))?;
    let selects_runc = documents.iter().any(|document| {
        document["kind"] == "ContainerRuntimeConfig"
            && document["spec"]["containerRuntimeConfig"]["defaultRuntime"] == "runc"
    });
    let text = |field: &str| value["metadata"][field].as_str().unwrap_or_default();
    let object = ObjectRef::new(kind, text("namespace"), text("name"));
    Ok(Some(HostObject { object, selects_runc, ..HostObject::default() }))
}

/// The object without secrets, such that [`decode`] finds the same in it. `None` leaves it out.
pub fn for_snapshot(kind: &str, value: Value) -> Option<Value> {
    let facts = decode("", kind, &value).ok()??;
    let runtime = if facts.selects_runc { "runc" } else { "crun" };
    let config = json!({
        "kind": "ContainerRuntimeConfig",
        "spec": {"containerRuntimeConfig": {"defaultRuntime": runtime}},
    });
    Some(json!({
        "metadata": {"namespace": facts.object.namespace, "name": facts.object.name},
        "data": {"config": config.to_string()},
    }))
}
