//! What a move would destroy or interrupt.

pub(super) mod data;
pub(super) mod volumes;

use std::sync::Arc;

use serde_json::json;

use super::moving::{
    Pods, Workloads, kubectl, merged, patch, pod_names, wait_for_job, waiver, with_pods,
};
use crate::finding::{Finding, Rule, Severity};
use crate::model::{Eviction, JobPolicy, ObjectRef, Pod, Snapshot};
use crate::placement::PlacementInput;
use crate::spec::Plan;
use crate::text::count;

/// Kubernetes' default backoffLimit.
const RETRIES_SUGGESTED: u32 = 6;

static BARE_POD: Rule = Rule {
    id: "bare-pod",
    severity: Severity::Blocker,
    title: "A pod has no controller",
    meaning: "Its eviction succeeds, and nothing recreates it.",
    remedy: "Put it under a Deployment, delete it yourself, or accept the loss.",
};

static JOB_FAILS: Rule = Rule {
    id: "job-no-retry",
    severity: Severity::Blocker,
    title: "An eviction would fail a Job permanently",
    meaning: "An evicted pod counts as a failure unless the Job's podFailurePolicy ignores the \
              condition DisruptionTarget, and this Job has too few retries left.",
    remedy: "Let it finish, or raise its backoffLimit.",
};

static WORK_ENDS: Rule = Rule {
    id: "work-ends",
    severity: Severity::Blocker,
    title: "An eviction would end a pod's work",
    meaning: "The pod is a pipeline's step, a Spark driver, a virtual machine that cannot migrate, \
              or any other that does not restart and whose controller is not known to retry.",
    remedy: "Let it finish with --wait-for-jobs, or accept the loss.",
};

static JOB_RESTARTS: Rule = Rule {
    id: "job-restarts",
    severity: Severity::Warning,
    title: "Running Jobs start over",
    meaning: "Their pods are evicted and retried, and lose the work that they have not saved.",
    remedy: "Let long Jobs finish first.",
};

static DO_NOT_DISRUPT: Rule = Rule {
    id: "do-not-disrupt",
    severity: Severity::Blocker,
    title: "A pod's owner asks that it not be evicted",
    meaning: "It has the annotation karpenter.sh/do-not-disrupt, or it runs to completion and has \
              cluster-autoscaler.kubernetes.io/safe-to-evict: \"false\".",
    remedy: "Let it finish with --wait-for-jobs, or have its owner remove the annotation.",
};

static UNKNOWN_OWNER: Rule = Rule {
    id: "unknown-controller",
    severity: Severity::Unchecked,
    title: "Pods belong to a controller that is not built in",
    meaning: "osstream assumes that the controller replaces an evicted pod with an equivalent one.",
    remedy: "Check in the controller's documentation that it recreates evicted pods.",
};

pub(super) fn rules() -> Vec<&'static Rule> {
    let own = [&BARE_POD, &JOB_FAILS, &WORK_ENDS, &JOB_RESTARTS, &DO_NOT_DISRUPT, &UNKNOWN_OWNER];
    volumes::rules().into_iter().chain(data::rules()).chain(own).collect()
}

pub(super) fn check(input: &PlacementInput, evicted: &Workloads) -> Vec<Finding> {
    let snapshot = input.snapshot;
    let mut findings = volumes::shared(input, evicted);
    let mut retried = Vec::new();
    for (subject, pods) in evicted {
        let live: Pods = pods.iter().copied().filter(|pod| !pod.terminating).collect();
        let Some(first) = live.first() else { continue };
        if first.owner.is_none() {
            findings.push(bare(subject));
        } else if is_job(subject) {
            match failed_job(snapshot, subject, &live) {
                Some(finding) => findings.push(finding),
                None => retried.push(subject),
            }
        } else {
            match snapshot.eviction_of(first) {
                Eviction::EndsWork(advice) => {
                    let message = format!(
                        "evicting {} would end the work of {subject}: {}",
                        pod_names(&live),
                        advice.why
                    );
                    findings.push(
                        WORK_ENDS.finding(message, advice.fix).about(with_pods(subject, &live)),
                    );
                }
                Eviction::Retried => retried.push(subject),
                _ => {}
            }
        }
    }
    findings.extend(merged(
        &JOB_RESTARTS,
        retried,
        "running pods will start over: ",
        JOB_RESTARTS.remedy,
    ));
    let is_unknown = |pod: &&Arc<Pod>| !pod.terminating && has_unknown_owner(pod);
    let unknown = evicted.iter().filter(|(_, pods)| pods.iter().any(is_unknown)).map(|(it, _)| it);
    findings.extend(merged(
        &UNKNOWN_OWNER,
        unknown,
        "assumed to recreate its evicted pods: ",
        UNKNOWN_OWNER.remedy,
    ));
    findings
}

/// Adds findings for pods that ask not to be evicted, and turns blockers into warnings for pods
/// that `--wait-for-jobs` lets finish.
pub(super) fn check_interruptions(plan: &Plan, evicted: &Workloads, findings: &mut Vec<Finding>) {
    for (subject, pods) in evicted.iter().filter(|_| plan.watched) {
        let annotated: Pods = pods
            .iter()
            .copied()
            .filter(|pod| !pod.terminating && no_evict_annotation(pod).is_some())
            .collect();
        let Some(annotation) = annotated.first().and_then(|pod| no_evict_annotation(pod)) else {
            continue;
        };
        let fix = match annotated.iter().all(|pod| pod.runs_to_completion()) {
            true => "let it finish: add --wait-for-jobs, with as long as it may take".to_owned(),
            false => {
                format!("ask its owner, then add --accept {}", waiver(&DO_NOT_DISRUPT, subject))
            }
        };
        let message = format!(
            "{subject} asks not to be evicted: {annotation} is on {}",
            pod_names(&annotated)
        );
        findings.push(DO_NOT_DISRUPT.finding(message, fix).about(with_pods(subject, &annotated)));
    }
    let Some(limit) = plan.policy.wait_for_jobs else { return };
    let ends = |subject: &ObjectRef| {
        evicted.get(subject).is_some_and(|pods| pods.iter().all(|pod| pod.runs_to_completion()))
    };
    for finding in findings {
        let is_interruption = [&BARE_POD, &JOB_FAILS, &WORK_ENDS, &DO_NOT_DISRUPT]
            .iter()
            .any(|rule| rule.id == finding.id);
        if is_interruption && finding.objects.first().is_some_and(ends) {
            finding.severity = Severity::Warning;
            finding.fix =
                format!("it may run for {limit}; if it has not finished by then, the move stops");
        }
    }
}

/// The annotation by which a pod asks not to be evicted.
fn no_evict_annotation(pod: &Pod) -> Option<&'static str> {
    let is_unsafe = pod.safe_to_evict == Some(false) && pod.runs_to_completion();
    (pod.do_not_disrupt.then_some("karpenter.sh/do-not-disrupt"))
        .or(is_unsafe.then_some("cluster-autoscaler.kubernetes.io/safe-to-evict=false"))
}

fn is_job(workload: &ObjectRef) -> bool {
    &*workload.kind == "Job"
}

fn has_unknown_owner(pod: &Pod) -> bool {
    pod.operator.is_none()
        && pod.is_replica()
        && pod.owner.as_ref().is_some_and(|it| !it.is_built_in())
}

fn bare(pod: &ObjectRef) -> Finding {
    let message = format!("{pod} has no controller, so nothing would recreate it");
    let fix = format!("save what it holds, then {}", kubectl("delete", pod));
    BARE_POD.finding(message, fix).about([pod.clone()])
}

enum JobFailure {
    Policy,
    IndexLimit,
    Retries,
}

/// Why this many evictions would fail a Job permanently.
fn job_failure(policy: &JobPolicy, evictions: u32) -> Option<JobFailure> {
    if policy.fails_on_disruption {
        Some(JobFailure::Policy)
    } else if policy.ignores_disruption {
        None
    } else if policy.retries_per_index == Some(0) {
        Some(JobFailure::IndexLimit)
    } else {
        (policy.retries_left < evictions).then_some(JobFailure::Retries)
    }
}

fn failed_job(snapshot: &Snapshot, job: &ObjectRef, pods: &[&Arc<Pod>]) -> Option<Finding> {
    let policy = snapshot.workloads.get(job)?.job.as_ref()?;
    let evictions = pods.len() as u32;
    let wait = format!("let it finish: {}", wait_for_job(job));
    let (cause, fix) = match job_failure(policy, evictions)? {
        JobFailure::Policy => ("its podFailurePolicy fails it on an eviction".to_owned(), wait),
        JobFailure::IndexLimit => ("its backoffLimitPerIndex is 0".to_owned(), wait),
        JobFailure::Retries => {
            let raise =
                patch(job, &json!({"spec": {"backoffLimit": RETRIES_SUGGESTED + evictions}}));
            let left = policy.retries_left;
            let cause =
                format!("{} must move, and its retries left are {left}", count(pods.len(), "pod"));
            (cause, format!("{wait}, or if it is safe to run again: {raise}"))
        }
    };
    let finding = JOB_FAILS.finding(format!("{job} would fail permanently: {cause}"), fix);
    Some(finding.about(with_pods(job, pods)))
}

/// A rule's id, and the loss in words.
type Loss = (&'static str, &'static str);

/// Why evicting the pod would end its work permanently; `None` if it would not, or if a waiver
/// accepts that.
pub(crate) fn unaccepted_interruption(seen: &Snapshot, plan: &Plan, pod: &Pod) -> Option<Loss> {
    let job = seen.workload_of(pod).and_then(|workload| workload.job.as_ref());
    let losses = [
        (pod.owner.is_none(), BARE_POD.id, "no controller would recreate it"),
        (
            job.is_some_and(|job| job_failure(job, 1).is_some()),
            JOB_FAILS.id,
            "its Job would fail permanently",
        ),
        (
            plan.watched && matches!(seen.eviction_of(pod), Eviction::EndsWork(_)),
            WORK_ENDS.id,
            "that would end its work",
        ),
        (
            plan.watched && no_evict_annotation(pod).is_some(),
            DO_NOT_DISRUPT.id,
            "it asks not to be disrupted",
        ),
    ];
    let is_accepted = |id| plan.accepts(id, &[pod.subject(), pod.object()]);
    losses
        .into_iter()
        .find(|(holds, id, _)| *holds && !is_accepted(id))
        .map(|(_, id, loss)| (id, loss))
}

/// What evicting this pod would destroy, unless a waiver accepts that. `is_orphan` means that the
/// pod's controller is being deleted, or is gone.
pub(crate) fn unaccepted_loss(
    seen: &Snapshot,
    plan: &Plan,
    pod: &Pod,
    is_orphan: bool,
) -> Option<Loss> {
    if is_orphan && !plan.accepts(BARE_POD.id, &[pod.subject(), pod.object()]) {
        return Some((BARE_POD.id, "its controller was deleted, so nothing would recreate it"));
    }
    (unaccepted_interruption(seen, plan, pod))
        .or_else(|| data::unaccepted_data(seen, plan, pod))
        .or_else(|| unaccepted_volume(seen, plan, pod))
}

fn unaccepted_volume(seen: &Snapshot, plan: &Plan, pod: &Pod) -> Option<Loss> {
    let schedulable_nodes = || seen.nodes.values().filter(|node| !node.unschedulable);
    let stranded = seen.volumes_of(pod).find(|volume| {
        volume.local_path.is_some()
            && (volume.node_affinity.is_none()
                || !schedulable_nodes().any(|node| volume.is_reachable_from(node)))
    })?;
    let claim = stranded.claim.iter().map(|claim| claim.of_kind("PersistentVolumeClaim"));
    let objects: Vec<_> =
        [pod.subject(), pod.object(), stranded.object()].into_iter().chain(claim).collect();
    (!plan.accepts(volumes::LOCAL.id, &objects))
        .then_some((volumes::LOCAL.id, "its volume cannot be mounted on another node"))
}
