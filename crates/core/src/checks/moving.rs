//! What the checks of workloads share: the moving pods by workload, and how to name them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::finding::{Finding, Rule};
use crate::model::{ObjectRef, Pod};
use crate::placement::PlacementInput;
use crate::spec::{InFlight, Plan};
use crate::text::{shell_word, some_of};

/// A finding lists this many pods of a workload; the workload's name covers the rest.
const PODS_LISTED: usize = 10;

pub(super) type Pods<'a> = Vec<&'a Arc<Pod>>;
pub(super) type Workloads<'a> = BTreeMap<ObjectRef, Pods<'a>>;

pub(super) fn evicted<'a>(input: &PlacementInput<'a>, plan: &Plan) -> Workloads<'a> {
    match plan.skips_drains(input.snapshot) {
        true => Workloads::new(),
        false => by_workload(input.moving()),
    }
}

/// Recognizes the pods that an earlier, interrupted run on the same nodes was still moving.
pub(super) fn in_flight(input: &PlacementInput) -> InFlight {
    InFlight::on(input.leaving.iter().filter_map(|node| input.snapshot.nodes.get(node)))
}

pub(super) fn by_workload<'a>(pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Workloads<'a> {
    let mut groups: FxHashMap<ObjectRef, Pods> = FxHashMap::default();
    pods.into_iter().for_each(|pod| groups.entry(pod.subject()).or_default().push(pod));
    groups.into_iter().collect()
}

/// A workload, then some of its pods.
pub(super) fn with_pods(subject: &ObjectRef, pods: &[&Arc<Pod>]) -> Vec<ObjectRef> {
    let pods = pods.iter().map(|pod| pod.object()).filter(|pod| pod != subject);
    [subject.clone()].into_iter().chain(pods.take(PODS_LISTED)).collect()
}

pub(super) fn pod_names(pods: &[&Arc<Pod>]) -> String {
    let noun = if pods.len() == 1 { "pod" } else { "pods" };
    format!("{noun} {}", some_of(pods.iter().map(|pod| &pod.key.name)))
}

/// One finding for all these workloads, or `None` if there are none. Its message is `lead` followed
/// by their names.
pub(super) fn merged<'a>(
    rule: &'static Rule,
    subjects: impl IntoIterator<Item = &'a ObjectRef>,
    lead: impl Into<String>,
    fix: impl Into<String>,
) -> Option<Finding> {
    let subjects: Vec<_> = subjects.into_iter().cloned().collect();
    (!subjects.is_empty()).then(|| rule.finding(lead, fix).for_each(subjects))
}

/// The argument of `--accept` for one object.
pub(super) fn waiver(rule: &Rule, object: &ObjectRef) -> String {
    shell_word(&format!("{}:{}", rule.id, object.key()))
}

/// `kubectl -n shop VERB deployment/web`.
pub(super) fn kubectl(verb: &str, object: &ObjectRef) -> String {
    let target = shell_word(&format!("{}/{}", object.kind.to_ascii_lowercase(), object.name));
    match &*object.namespace {
        "" => format!("kubectl {verb} {target}"),
        namespace => format!("kubectl -n {} {verb} {target}", shell_word(namespace)),
    }
}

/// A JSON patch if `body` is a list, else a strategic merge patch.
pub(super) fn patch(object: &ObjectRef, body: &Value) -> String {
    let kind = if body.is_array() { " --type json" } else { "" };
    format!("{}{kind} -p {}", kubectl("patch", object), shell_word(&body.to_string()))
}

/// The command that patches a workload's pod template, or other advice for kinds whose template
/// cannot be patched.
pub(super) fn patch_template(workload: &ObjectRef, pod_spec: Value) -> String {
    match &*workload.kind {
        "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => {
            patch(workload, &serde_json::json!({"spec": {"template": {"spec": pod_spec}}}))
        }
        "Job" => format!("let it finish: {}", wait_for_job(workload)),
        _ => kubectl("edit", workload),
    }
}

pub(super) fn wait_for_job(job: &ObjectRef) -> String {
    format!("{} --for=condition=Complete --timeout=24h", kubectl("wait", job))
}
