//! What a move would destroy or interrupt.

pub(super) mod volumes;

use std::sync::Arc;

use serde_json::json;

use super::moving::{
    Pods, Workloads, by_workload, kubectl, merged, patch, wait_for_job, with_pods,
};
use crate::finding::{Finding, Rule, Severity};
use crate::model::{JobPolicy, ObjectRef, Pod, Snapshot};
use crate::scene::{Scene, Turnover};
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
    title: "An eviction would fail a Job for good",
    meaning: "An evicted pod counts as a failure unless the Job's podFailurePolicy ignores the \
              condition DisruptionTarget, and this Job has too few retries left.",
    remedy: "Let it finish, or raise its backoffLimit.",
};

static JOB_RESTARTS: Rule = Rule {
    id: "job-restarts",
    severity: Severity::Warning,
    title: "Running Jobs start over",
    meaning: "Their pods are evicted and retried, and lose the work that they have not saved.",
    remedy: "Let long Jobs finish first.",
};

static EMPTY_DIR: Rule = Rule {
    id: "empty-dir",
    severity: Severity::Warning,
    title: "emptyDir data is deleted",
    meaning: "emptyDir and generic ephemeral volumes end with their pod.",
    remedy: "Copy out what is more than a cache.",
};

static HOST_PATH: Rule = Rule {
    id: "host-path",
    severity: Severity::Warning,
    title: "Data under a hostPath stays behind",
    meaning: "The pods can write to their node's disk, and their replacements get another node's.",
    remedy: "Copy out what must be kept.",
};

pub const GOES_DOWN: &str = "down while its one ready pod moves";

pub static DOWNTIME: Rule = Rule {
    id: "single-replica",
    severity: Severity::Warning,
    title: "A workload's only ready pod moves",
    meaning: "It is down from its eviction until its replacement is ready.",
    remedy: "Run a second replica for the time of the move, or move in a quiet hour.",
};

static UNKNOWN_OWNER: Rule = Rule {
    id: "unknown-controller",
    severity: Severity::Unchecked,
    title: "Pods belong to a controller that is not built in",
    meaning: "It is taken to replace an evicted pod with one like it.",
    remedy: "Check in its documentation that it does.",
};

pub(super) fn rules() -> Vec<&'static Rule> {
    let own =
        [&BARE_POD, &JOB_FAILS, &JOB_RESTARTS, &EMPTY_DIR, &HOST_PATH, &DOWNTIME, &UNKNOWN_OWNER];
    volumes::rules().into_iter().chain(own).collect()
}

pub(super) fn check(scene: &Scene, evicted: &Workloads) -> Vec<Finding> {
    let snapshot = scene.snapshot;
    let mut findings = volumes::shared(scene, evicted);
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
        }
    }
    let restart = |names| format!("running pods will start over: {names}");
    findings.extend(merged(&JOB_RESTARTS, retried, restart, JOB_RESTARTS.remedy));

    let of = |rule: &'static Rule, among: &Workloads, has: &dyn Fn(&Pod) -> bool, what: &str| {
        let subjects =
            among.iter().filter(|(_, pods)| pods.iter().any(|p| !p.terminating && has(p)));
        merged(
            rule,
            subjects.map(|(name, _)| name),
            |names| format!("{what}: {names}"),
            rule.remedy,
        )
    };
    let has_scratch =
        |pod: &Pod| !(pod.shape.empty_dirs.is_empty() && pod.shape.ephemeral_volumes.is_empty());
    findings.extend(of(&EMPTY_DIR, evicted, &has_scratch, "emptyDir data will be deleted"));
    if !matches!(scene.turnover, Turnover::InPlace { .. }) {
        let writes = |pod: &Pod| !pod.shape.host_paths.is_empty();
        findings.extend(of(&HOST_PATH, evicted, &writes, "hostPath data stays on the old nodes"));
    }
    // A node that is rebooted without a drain interrupts its pods all the same.
    let undrained = evicted.is_empty().then(|| by_workload(scene.moving()));
    let is_alone = |pod: &Pod| {
        let alone =
            |workload| !is_job(workload) && snapshot.workload_members(workload).available == 1;
        pod.ready && pod.workload().is_some_and(alone)
    };
    let interrupted = undrained.as_ref().unwrap_or(evicted);
    findings.extend(of(&DOWNTIME, interrupted, &is_alone, GOES_DOWN));
    findings.extend(of(&UNKNOWN_OWNER, evicted, &has_unknown_owner, "taken to replace its pods"));
    findings
}

fn is_job(workload: &ObjectRef) -> bool {
    &*workload.kind == "Job"
}

fn has_unknown_owner(pod: &Pod) -> bool {
    pod.owner.as_ref().is_some_and(|owner| {
        !matches!(
            (&*owner.group, &*owner.controller.kind),
            ("apps" | "", "ReplicaSet" | "StatefulSet" | "ReplicationController")
                | ("batch" | "", "Job")
        )
    })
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

/// Why this many evictions would fail a Job for good.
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
    let finding = JOB_FAILS.finding(format!("{job} would fail for good: {cause}"), fix);
    Some(finding.about(with_pods(job, pods)))
}

/// What evicting this pod would destroy: the rule, in words, and what a waiver may name.
pub(crate) fn loss_by_eviction(
    seen: &Snapshot,
    pod: &Pod,
) -> Option<(&'static str, &'static str, Vec<ObjectRef>)> {
    let objects = || vec![pod.subject(), pod.object()];
    if pod.owner.is_none() {
        return Some((BARE_POD.id, "no controller would make it again", objects()));
    }
    let job = seen.workload_of(pod).and_then(|workload| workload.job.as_ref());
    if job.is_some_and(|job| job_failure(job, 1).is_some()) {
        return Some((JOB_FAILS.id, "its Job would fail for good", objects()));
    }
    let open_nodes = || seen.nodes.values().filter(|node| !node.unschedulable);
    let stranded = seen.volumes_of(pod).find(|volume| {
        volume.local_path.is_some()
            && (volume.node_affinity.is_none()
                || !open_nodes().any(|node| volume.is_reachable_from(node)))
    })?;
    let claim = stranded.claim.iter().map(|claim| claim.of_kind("PersistentVolumeClaim"));
    let objects = objects().into_iter().chain(claim).chain([stranded.object()]).collect();
    Some((volumes::LOCAL.id, "its volume cannot follow it", objects))
}
