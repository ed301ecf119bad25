//! Reading Kubernetes objects as JSON. A field that is absent reads as empty.

use serde_json::Value;

/// The label with which HyperShift marks a pool's nodes, and the annotation on its Machines.
pub const POOL: &str = "hypershift.openshift.io/nodePool";

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

/// `NAME` or `NAMESPACE/NAME`.
pub fn key(object: &Value) -> String {
    match namespace(object) {
        "" => name(object).to_owned(),
        namespace => format!("{namespace}/{}", name(object)),
    }
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = items(&object["status"]["conditions"]);
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Ready and not terminating, which is how a budget counts a pod.
pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True" && !is_deleting(object)
}

pub fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

pub fn node_of(pod: &Value) -> &str {
    text(&pod["spec"]["nodeName"])
}

pub fn os_of(node: &Value) -> &str {
    text(&node["status"]["nodeInfo"]["osImage"])
}

pub fn controller_of(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).find(|owner| owner["controller"] == true)
}

pub fn is_finished(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

/// Whether a drain has to evict the pod: all but DaemonSet, mirror and finished ones.
pub fn is_movable(pod: &Value) -> bool {
    controller_of(pod).is_none_or(|owner| owner["kind"] != "DaemonSet")
        && annotation(pod, "kubernetes.io/config.mirror").is_none()
        && !is_finished(pod)
}

/// Whether the `spec.selector` of a workload or budget covers the pod.
pub fn selects(owner: &Value, pod: &Value) -> bool {
    let selector = &owner["spec"]["selector"];
    let mut labels = selector["matchLabels"].as_object().into_iter().flatten();
    let satisfied = |term: &Value| {
        let value = label(pod, text(&term["key"]));
        let listed = value.is_some_and(|value| items(&term["values"]).any(|v| v == value));
        match text(&term["operator"]) {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    };
    selector.is_object()
        && namespace(owner) == namespace(pod)
        && labels.all(|(key, value)| label(pod, key) == value.as_str())
        && items(&selector["matchExpressions"]).all(satisfied)
}

/// A count, or a percentage of `total` rounded up.
pub(crate) fn amount(value: &Value, total: usize) -> Option<usize> {
    match value.as_str() {
        Some(text) => Some((text.strip_suffix('%')?.parse::<usize>().ok()? * total).div_ceil(100)),
        None => value.as_u64()?.try_into().ok(),
    }
}

/// The current time as Kubernetes writes it.
pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
