//! Whether every pod can be evicted from its node.

mod budgets;

pub(crate) use budgets::undercount;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

pub(super) use self::budgets::NO_HEADROOM;
use super::moving::{Pods, Workloads, by_workload, kubectl, merged, patch, pod_names, with_pods};
use crate::finding::{Finding, Rule, Severity};
use crate::model::{Key, Name, ObjectRef, Pod};
use crate::placement::{PlacementInput, Turnover};
use crate::spec::Plan;
use crate::text::some_of;

static STUCK_FINALIZER: Rule = Rule {
    id: "stuck-finalizer",
    severity: Severity::Blocker,
    title: "A finalizer holds a terminating pod",
    meaning: "The pod was deleted, but stays on its node until some controller removes its \
              finalizer. A drain waits for that, and so does the deletion of a machine, even if the \
              pod has finished.",
    remedy: "Repair the controller that owns the finalizer. If that controller no longer exists, \
            remove the finalizer, which skips its clean-up.",
};

static FINALIZER: Rule = Rule {
    id: "pod-finalizer",
    severity: Severity::Warning,
    title: "Pods carry a finalizer that Kubernetes does not remove",
    meaning: "Evicted pods stay Terminating until the finalizer's controller removes it. osstream \
             cannot see whether that controller is running.",
    remedy: "Check that the controller is running.",
};

static UNREACHABLE: Rule = Rule {
    id: "node-unreachable",
    severity: Severity::Blocker,
    title: "Pods are on a node whose kubelet does not answer",
    meaning: "Only the kubelet confirms that a pod has stopped, so evicted pods would stay \
              Terminating, and a StatefulSet would not replace them.",
    remedy: "Bring the node back. If its machine is permanently off, add the out-of-service taint.",
};

static ORDERED: Rule = Rule {
    id: "statefulset-waits",
    severity: Severity::Blocker,
    title: "A StatefulSet would not recreate an evicted pod",
    meaning: "With podManagementPolicy OrderedReady it creates a pod only while every pod before \
              it is ready, and one of those is not.",
    remedy: "Get the earlier pod ready first.",
};

/// Kubernetes' own controllers remove these.
const BUILT_IN_FINALIZERS: [&str; 3] =
    ["batch.kubernetes.io/job-tracking", "foregroundDeletion", "orphan"];

pub(super) fn rules() -> Vec<&'static Rule> {
    let own = [&STUCK_FINALIZER, &FINALIZER, &UNREACHABLE, &ORDERED];
    budgets::rules().into_iter().chain(own).collect()
}

/// Whether the finding is about a pod that cannot terminate, or that would not be recreated.
pub(crate) fn holds_a_pod(finding: &Finding) -> bool {
    [&STUCK_FINALIZER, &UNREACHABLE, &ORDERED, &super::operators::REFUSES]
        .iter()
        .any(|rule| rule.id == finding.id)
}

/// `scheduled` are the Pending pods that find room on the new nodes.
pub(super) fn check(
    input: &PlacementInput,
    plan: &Plan,
    evicted: &Workloads,
    scheduled: &BTreeSet<Key>,
) -> Vec<Finding> {
    let mut findings = budgets::check(input, evicted, scheduled);
    for (subject, pods) in evicted {
        findings.extend(stuck_finalizer(subject, pods));
        findings.extend(waits_for_earlier_pod(input, subject, pods, scheduled));
    }
    // osstream's drain leaves finished pods, but a controller's waits for them to go.
    if plan.to().is_some() && !plan.skips_drains(input.snapshot) {
        let pods = input.leaving.iter().flat_map(|node| input.snapshot.pods_on(node));
        let finished = by_workload(pods.filter(|pod| pod.terminating && pod.is_finished()));
        findings.extend(finished.iter().filter_map(|(it, pods)| stuck_finalizer(it, pods)));
    }
    let is_held =
        |pod: &&Arc<Pod>| !pod.terminating && third_party_finalizers(pod).next().is_some();
    let held = evicted.iter().filter(|(_, pods)| pods.iter().any(is_held));
    let message = "evicted pods will wait for a finalizer's controller: ";
    findings.extend(merged(&FINALIZER, held.map(|(name, _)| name), message, FINALIZER.remedy));
    // A pool's controller gives up on pods of an unreachable node after a while; osstream's own
    // drain waits for them.
    if input.turnover == Turnover::AllAtOnce {
        findings.extend(input.leaving.iter().filter_map(|node| unreachable(input, node)));
    }
    findings
}

fn third_party_finalizers(pod: &Pod) -> impl Iterator<Item = &Name> {
    pod.finalizers.iter().filter(|name| !BUILT_IN_FINALIZERS.contains(&&***name))
}

fn stuck_finalizer(subject: &ObjectRef, pods: &Pods) -> Option<Finding> {
    let is_stuck =
        |pod: &&Arc<Pod>| pod.terminating && third_party_finalizers(pod).next().is_some();
    let stuck: Pods = pods.iter().copied().filter(is_stuck).collect();
    let first = stuck.first()?.object();
    let finalizers: BTreeSet<_> =
        stuck.iter().flat_map(|pod| third_party_finalizers(pod)).collect();
    let message = format!(
        "finalizer {} keeps {} in {} from terminating",
        some_of(finalizers),
        pod_names(&stuck),
        subject.namespace
    );
    let fix = patch(&first, &json!([{"op": "remove", "path": "/metadata/finalizers"}]));
    let fix = format!("if its controller no longer exists: {fix}");
    let workload = Some(subject.clone()).filter(|subject| *subject != first);
    Some(STUCK_FINALIZER.finding(message, fix).about(with_pods(&first, &stuck)).about(workload))
}

fn waits_for_earlier_pod(
    input: &PlacementInput,
    subject: &ObjectRef,
    pods: &Pods,
    scheduled: &BTreeSet<Key>,
) -> Option<Finding> {
    let snapshot = input.snapshot;
    snapshot.workloads.get(subject).filter(|workload| workload.ordered)?;
    let ordinal = |pod: &Pod| pod.key.name.rsplit_once('-')?.1.parse::<u32>().ok();
    let unready = (snapshot.workload_members(subject).pods())
        .filter(|pod| !pod.ready && !pod.terminating && !scheduled.contains(&pod.key))
        .min_by_key(|pod| ordinal(pod))?;
    let is_later = |pod: &&Arc<Pod>| pod.is_available() && ordinal(pod) > ordinal(unready);
    let later: Pods = pods.iter().copied().filter(is_later).collect();
    let message = format!(
        "{subject} would not recreate {} while {} is not ready",
        pod_names(&later),
        unready.key.name
    );
    let fix = format!("get it ready: {}", kubectl("describe", &unready.object()));
    let finding = ORDERED.finding(message, fix).about([unready.object()]);
    (!later.is_empty()).then(|| finding.about(with_pods(subject, &later)))
}

fn unreachable(input: &PlacementInput, name: &Name) -> Option<Finding> {
    let node = input.snapshot.nodes.get(name)?;
    if node.ready
        || !node.has_taint("node.kubernetes.io/unreachable")
        || node.has_taint("node.kubernetes.io/out-of-service")
    {
        return None;
    }
    input.snapshot.pods_on(name).find(|pod| pod.is_movable() && !input.is_kept(pod))?;
    let message = format!("node {name} is unreachable, so its pods would never finish terminating");
    let fix = format!(
        "if its machine is permanently off: {} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute",
        kubectl("taint", &node.object())
    );
    Some(UNREACHABLE.finding(message, fix).about([node.object()]))
}
