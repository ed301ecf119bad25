//! An assessment as it is printed. The field names are the JSON output's, and only ever grow.

use std::fmt;

use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Assessment, Strategy, Subject};
use crate::checks::{self, REHEARSAL_STALLED, SURGE_ALL};
use crate::finding::{Finding, Severity};
use crate::migration::{Stop, Wait};
use crate::model::{Name, ObjectRef, Snapshot};
use crate::text::{shell_word, span};

/// A finding about many workloads lists this many, which keeps a large cluster's report small.
const WORKLOADS_LISTED: usize = 200;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Nothing that was checked stops the move.
    Ready,
    /// The source lacks objects that a verdict needs.
    Incomplete,
    /// At least one finding is a blocker.
    Blocked,
}

impl Verdict {
    pub(super) fn of(findings: &[Finding]) -> Self {
        if findings.iter().any(Finding::blocks) {
            Self::Blocked
        } else if findings.iter().any(Finding::leaves_verdict_open) {
            Self::Incomplete
        } else {
            Self::Ready
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ready => "ready",
            Self::Incomplete => "incomplete",
            Self::Blocked => "blocked",
        })
    }
}

/// What happened when the plan ran on the embedded cluster.
#[derive(Clone, Debug, Default)]
pub struct Rehearsal {
    pub steps: Vec<Step>,
    pub seconds: u64,
    /// How long it takes with `--surge-all`, where that was rehearsed too.
    pub seconds_with_surge_all: Option<u64>,
    /// The most nodes that existed beyond those at the start.
    pub extra_nodes: usize,
    /// The maintenance windows in which nodes moved; `None` where there are no windows.
    pub windows: Option<usize>,
    /// Each workload that moved, by name.
    pub workloads: Vec<Availability>,
    /// The node whose drain by the pool's controller took longest, and how long.
    pub longest_drain: Option<(Name, std::time::Duration)>,
    /// Why it did not reach its goal, and what it was waiting for.
    pub stop: Option<(Stop, Vec<Wait>)>,
}

impl Rehearsal {
    /// The workload that was last to have all its pods ready again, and so sets the drain's length.
    pub fn slowest(&self) -> Option<&Availability> {
        self.workloads.iter().rev().max_by_key(|workload| workload.moved_at_seconds)
    }
}

/// Something that happened in the rehearsal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// When, from the start of the move.
    pub at_seconds: u64,
    /// What happened, for people.
    pub description: String,
}

/// How one workload fared in the rehearsal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Availability {
    /// The owner of the pods.
    pub workload: ObjectRef,
    /// Its ready pods before the move.
    pub before: u32,
    /// Its ready pods at the worst moment.
    pub lowest: u32,
    /// Its ready pods at the end.
    pub after: u32,
    /// Its PodDisruptionBudget, if it has one.
    pub budget: Option<Name>,
    /// How many of its pods were evicted.
    pub evictions: u32,
    /// When the first was evicted, from the start of the move.
    pub first_eviction_at_seconds: u64,
    /// When it was whole again, from the start of the move.
    pub moved_at_seconds: u64,
}

/// The plan for one pool, or for the nodes of a drain.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanReport {
    /// The pool's kind; null for a drain.
    pub kind: Option<Name>,
    /// The pool's namespace, if it has one.
    pub namespace: Option<Name>,
    /// The pool's name; null for a drain.
    pub pool: Option<Name>,
    /// The stream or image that it moves from, if that is known.
    pub from: Option<Name>,
    /// The stream or image that it moves to; null for a drain.
    pub to: Option<Name>,
    /// How its nodes move.
    pub strategy: Strategy,
    /// Whether the move may start.
    pub verdict: Verdict,
    /// The pool that takes its pods, in a move side by side.
    pub new_pool: Option<Name>,
    /// The nodes that are emptied.
    pub nodes: Vec<Name>,
    /// The other pools of the same proof. They move only if all are ready.
    pub moves_with: Vec<Name>,
    /// What the checks and the rehearsal found.
    pub findings: Vec<Finding>,
    /// The course of the rehearsal; empty if there was none.
    pub steps: Vec<Step>,
    /// How long the rehearsal took; null unless it reached its goal.
    pub estimated_seconds: Option<u64>,
    /// The most nodes that existed beyond those at the start.
    pub extra_nodes: Option<usize>,
    /// The maintenance windows in which nodes moved; null where there are no windows.
    pub windows: Option<usize>,
    /// The workload that was last to be whole again.
    pub slowest_workload: Option<ObjectRef>,
    /// Each workload that moved in the rehearsal.
    pub workloads: Vec<Availability>,
}

impl Assessment {
    pub fn verdict(&self) -> Verdict {
        Verdict::of(&self.findings)
    }

    /// Adds the rehearsal's findings. A workload that goes down is a blocker, and so is a stall,
    /// unless an accepted finding predicted it.
    pub fn add_rehearsal(&mut self, seen: &Snapshot, rehearsal: Rehearsal) {
        let told = self
            .findings
            .iter()
            .filter(|f| [checks::DOWNTIME.id, checks::GOES_DOWN.id].contains(&f.id))
            .flat_map(|f| &f.objects);
        let told: FxHashSet<_> = told.collect();
        let is_waived = |it: &Availability| {
            let workload = std::slice::from_ref(&it.workload);
            self.accept.iter().any(|waiver| waiver.covers(checks::IMPLICIT_BUDGET.id, workload))
        };
        let down = rehearsal
            .workloads
            .iter()
            .filter(|it| it.lowest == 0 && it.before > 0 && !told.contains(&it.workload));
        let mut findings = Vec::new();
        for it in down {
            findings.extend(checks::went_down(seen, &it.workload, it.before).into_iter().map(
                |mut finding| {
                    if is_waived(it) && finding.id == checks::GOES_DOWN.id {
                        finding.accept();
                    }
                    finding
                },
            ));
        }
        if let Some((stop, waits)) = &rehearsal.stop {
            findings.extend(self.stalls(seen, stop, waits));
        }
        if let Some((pool, limit)) = &self.drain_timeout
            && let Some(drain) = rehearsal.longest_drain.as_ref().filter(|(_, took)| took > limit)
        {
            let blocker = super::rolling::drain_timeout(pool, *limit, Some(drain));
            self.findings.retain(|finding| finding.id != blocker.id);
            findings.push(blocker);
        }
        if let Some(faster) = rehearsal.seconds_with_surge_all
            && 2 * faster <= rehearsal.seconds
        {
            let [faster, now] =
                [faster, rehearsal.seconds].map(|it| span(std::time::Duration::from_secs(it)));
            let message = format!("With --surge-all it would take about {faster}, not {now}.");
            findings.push(SURGE_ALL.finding(message, SURGE_ALL.remedy));
        }
        self.findings.extend(findings);
        self.apply_waivers();
        self.rehearsal = Some(rehearsal);
    }

    fn stalls(&self, seen: &Snapshot, stop: &Stop, waits: &[Wait]) -> Vec<Finding> {
        // These waits are consequences of the others, and are reported only if they are alone.
        let is_cause = |wait: &&Wait| {
            !matches!(
                wait,
                Wait::Nodes { .. }
                    | Wait::Rolling { .. }
                    | Wait::Updating { .. }
                    | Wait::Canary { .. }
                    | Wait::Critical { .. }
            )
        };
        let causes: Vec<_> = waits
            .iter()
            .filter(|wait| is_cause(wait) || !waits.iter().any(|it| is_cause(&it)))
            .collect();
        let mut stalls: Vec<_> = causes.into_iter().map(|wait| stall(seen, wait)).collect();
        if stalls.is_empty() {
            let message = format!("The rehearsal stopped: {}.", stop.reason);
            let finding = REHEARSAL_STALLED.finding(message, stop.details.join("; "));
            stalls.push(finding.about(stop.objects.iter().filter(|it| exists(seen, it)).cloned()));
        }
        for stall in &mut stalls {
            if self.findings.iter().any(|finding| finding.accepted && predicts(finding, stall)) {
                stall.accept();
            }
        }
        stalls
    }

    /// One report for each pool, with the findings that concern it.
    pub fn reports(&self, seen: &Snapshot) -> Vec<PlanReport> {
        let own: Vec<_> = match self.subjects.len() {
            1 => vec![FxHashSet::default()],
            _ => self.subjects.iter().map(|subject| objects_of(seen, subject)).collect(),
        };
        let names = |objects: &FxHashSet<ObjectRef>, finding: &Finding| {
            finding.objects.iter().any(|object| objects.contains(object))
        };
        let report = |(subject, objects): (&Subject, _)| {
            let concerns =
                |f: &&Finding| names(objects, f) || !own.iter().any(|other| names(other, f));
            self.report(subject, self.findings.iter().filter(concerns).cloned().collect())
        };
        self.subjects.iter().zip(&own).map(report).collect()
    }

    fn report(&self, subject: &Subject, mut findings: Vec<Finding>) -> PlanReport {
        let lists = findings
            .iter_mut()
            .filter(|it| it.lead.is_some() || it.severity == Severity::Unchecked);
        lists.for_each(|finding| finding.objects.truncate(WORKLOADS_LISTED));
        let pool = subject.pool.as_ref();
        let rehearsal = self.rehearsal.as_ref();
        let completed = rehearsal.filter(|rehearsal| rehearsal.stop.is_none());
        let others =
            self.subjects.iter().filter_map(|s| s.pool.as_ref()).filter(|p| Some(*p) != pool);
        PlanReport {
            kind: pool.map(|pool| pool.kind.clone()),
            namespace: pool.map(|pool| pool.namespace.clone()).filter(|name| !name.is_empty()),
            pool: pool.map(|pool| pool.name.clone()),
            from: subject.from.clone(),
            to: self.to.clone(),
            strategy: self.strategy,
            verdict: Verdict::of(&findings),
            new_pool: subject.new_pool.clone(),
            nodes: subject.nodes.iter().map(|node| node.name.clone()).collect(),
            moves_with: others.map(|pool| pool.name.clone()).collect(),
            findings,
            steps: rehearsal.map(|rehearsal| rehearsal.steps.clone()).unwrap_or_default(),
            estimated_seconds: completed.map(|rehearsal| rehearsal.seconds),
            extra_nodes: completed.map(|rehearsal| rehearsal.extra_nodes),
            windows: completed.and_then(|rehearsal| rehearsal.windows),
            slowest_workload: completed.and_then(Rehearsal::slowest).map(|w| w.workload.clone()),
            workloads: rehearsal.map(|rehearsal| rehearsal.workloads.clone()).unwrap_or_default(),
        }
    }
}

/// Whether the finding predicts the stall: both are about the same budget, or about the pods of the
/// same workload.
fn predicts(finding: &Finding, stall: &Finding) -> bool {
    let is_shared = |object: &ObjectRef| stall.objects.contains(object);
    let mut budgets = finding.objects.iter().filter(|it| &*it.kind == "PodDisruptionBudget");
    let is_of_pods = checks::misplaces_a_pod(finding)
        || checks::holds_a_pod(finding)
        || checks::strands_a_pod(finding);
    budgets.any(is_shared) || (is_of_pods && finding.objects.iter().any(is_shared))
}

/// False for a pod that only the rehearsal made.
fn exists(seen: &Snapshot, object: &ObjectRef) -> bool {
    &*object.kind != "Pod" || seen.pod(&object.key()).is_some()
}

fn stall(seen: &Snapshot, wait: &Wait) -> Finding {
    let (mut objects, mut made): (Vec<_>, Vec<_>) =
        wait.objects().into_iter().partition(|it| exists(seen, it));
    let pods = objects.iter().filter(|object| &*object.kind == "Pod");
    let workloads: Vec<_> =
        pods.filter_map(|pod| seen.pod(&pod.key())?.workload().cloned()).collect();
    objects.extend(workloads.into_iter().filter(|workload| !wait.objects().contains(workload)));
    let mut fix = wait.remedy();
    if let Wait::Budget { unready: Some((pod, _)), .. }
    | Wait::Surge { unready: Some((pod, _)), .. }
    | Wait::Workload { unready: Some((pod, _)), .. } = wait
        && seen.pod(pod).is_none_or(|real| real.ready)
    {
        made.push(pod.of_kind("Pod"));
        fix = "make room for the new pod, or loosen the rule that keeps it from a node".into();
    }
    if let Wait::Surge { workload, .. } = wait {
        let waiver = shell_word(&format!("{}:{}", checks::DOWNTIME.id, workload.key()));
        fix += &format!("; with --accept {waiver} it is not surged");
    }
    let text = made.iter().fold(wait.to_string(), |text, pod| {
        text.replace(&format!("pod {}", pod.key()), "a new pod")
    });
    REHEARSAL_STALLED.finding(format!("The rehearsal stalled: {text}."), fix).about(objects)
}

/// The pool, and everything that has a pod on it.
fn objects_of(seen: &Snapshot, subject: &Subject) -> FxHashSet<ObjectRef> {
    let mut objects: FxHashSet<_> = subject.pool.iter().cloned().collect();
    for pod in subject.nodes.iter().flat_map(|node| seen.pods_on(&node.name)) {
        objects.insert(pod.subject());
        objects.extend(seen.budgets_of(pod).iter().map(|budget| budget.object()));
    }
    objects
}
