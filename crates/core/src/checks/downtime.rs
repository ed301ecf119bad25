//! Which workloads are surged (a new pod starts before the old one stops), and which would have no
//! ready pod for a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::evictions::NO_HEADROOM;
use super::moving::{Workloads, by_workload, in_flight, kubectl, merged, waiver, with_pods};
use super::platform::is_platform;
use crate::checks::{admission, surge};
use crate::finding::{Finding, Rule, Severity};
use crate::model::{Budget, Eviction, ObjectRef, Pod, PodRole, Snapshot};
use crate::placement::{PlacementInput, Turnover};
use crate::spec::Plan;

pub(crate) static DOWNTIME: Rule = Rule {
    id: "single-replica",
    severity: Severity::Blocker,
    title: "A workload's only ready pod moves",
    meaning: "The workload cannot be surged (given an extra pod first), so it is down from the \
             eviction until the replacement is ready. This is only a warning where Services were \
             read and none selects the pod, and for OpenShift's own workloads. A Deployment that \
             is accepted by name is not surged.",
    remedy: "Run a second replica for the time of the move, or accept the downtime.",
};

pub(crate) static GOES_DOWN: Rule = Rule {
    id: "workload-down",
    severity: Severity::Blocker,
    title: "A workload would have no ready pod",
    meaning: "A pool's controller evicts all the pods of a node at once, unless a \
             PodDisruptionBudget limits it. Either the workload lost every ready pod in the \
             rehearsal, or its own budget allows that. This is only a warning in the same cases as \
             `single-replica`.",
    remedy: "Give it a PodDisruptionBudget, spread its pods over more nodes, or accept the downtime.",
};

static NO_DRAIN: Rule = Rule {
    id: "reboot-without-drain",
    severity: Severity::Blocker,
    title: "Nodes reboot with their pods still on them",
    meaning: "Where the control plane's topology is `SingleReplica`, the Machine Config Operator \
             drains no node, even if workers were added. No budget is asked, and the workload \
             would fall below its budget or lose every ready pod. This is only a warning in the \
             same cases as `single-replica`, if there is no budget.",
    remedy: "Spread its pods over more nodes, or accept the disruption.",
};

static SURGE: Rule = Rule {
    id: "surge",
    severity: Severity::Info,
    title: "A Deployment's new pod starts before its old one stops",
    meaning: "The Deployment has one ready pod, or a budget that allows no eviction. The old pod \
             is detached from its ReplicaSet, goes on serving, and is evicted once the replacement \
             is ready. Where the pool's controller drains, a temporary PodDisruptionBudget \
             protects the old pod meanwhile.",
    remedy: "Nothing. `--no-surge` turns it off.",
};

pub(crate) static SURGE_ALL: Rule = Rule {
    id: "surge-all",
    severity: Severity::Info,
    title: "The move would take at most half as long with --surge-all",
    meaning: "A budget limits only how many pods may be missing. With `--surge-all`, a Deployment's \
              new pods start first, as many at once as its `maxSurge` allows, so none is missing. \
              The move was rehearsed both ways.",
    remedy: "Add `--surge-all`, if the workloads can bear as many extra pods as in a roll-out.",
};

static NO_SURGE: Rule = Rule {
    id: "cannot-surge",
    severity: Severity::Warning,
    title: "A budget needs an extra pod, but the Deployment cannot be surged",
    meaning: "Only Deployments are surged, and none whose strategy allows no extra pod or that \
              mounts a ReadWriteOnce claim. A surge needs the right to patch pods, and room in the \
              namespace's quotas.",
    remedy: "Remove that cause, or let the budget allow one eviction.",
};

pub(super) fn rules() -> Vec<&'static Rule> {
    vec![&DOWNTIME, &GOES_DOWN, &NO_DRAIN, &SURGE, &SURGE_ALL, &NO_SURGE]
}

/// Whether it would be an outage for the pod's workload to have no ready pod.
pub(crate) fn must_serve(seen: &Snapshot, pod: &Pod) -> bool {
    let is_covered = pod.operator.is_some_and(|it| it.role != PodRole::Server);
    !is_platform(&pod.key.namespace) && !is_covered && may_restart(seen, pod) && seen.is_called(pod)
}

/// Whether the pod's eviction means no more and no less than a restart elsewhere.
fn may_restart(seen: &Snapshot, pod: &Pod) -> bool {
    let eviction = seen.eviction_of(pod);
    !matches!(eviction, Eviction::StartsMigration | Eviction::Refused(_) | Eviction::EndsWork(_))
        && !seen.is_placeholder(pod)
}

/// Adds findings for workloads that go down, and removes the budget findings that a surge resolves.
pub(super) fn check(
    input: &PlacementInput,
    plan: &Plan,
    evicted: &Workloads,
    findings: &mut Vec<Finding>,
) {
    let (seen, in_flight) = (input.snapshot, in_flight(input));
    // A node that is rebooted without a drain interrupts its pods all the same.
    let undrained = plan.skips_drains(seen).then(|| by_workload(input.moving()));
    let (mut surged, mut brief) = (BTreeSet::new(), Vec::new());
    let mut extra_pods: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
    for (subject, pods) in undrained.as_ref().unwrap_or(evicted) {
        let serves = |pod: &&&Arc<Pod>| {
            pod.is_available() && pod.owner.is_some() && pod.is_replica() && may_restart(seen, pod)
        };
        let Some(pod) = pods.iter().find(serves) else { continue };
        let members = seen.workload_members(subject);
        let is_alone = members.available == 1 && !in_flight.includes(members);
        let is_held =
            seen.budgets_of(pod).first().is_some_and(|it| surge::lacks_headroom(seen, it));
        if let Some(budget) = allows_outage(input, pod).filter(|_| undrained.is_none()) {
            let message = format!(
                "{} lets the pool's controller evict every pod of {subject} at once",
                budget.object()
            );
            let fix = format!(
                "set minAvailable 1 with `{}`, or let it go down with --accept {}",
                kubectl("edit", &budget.object()),
                waiver(&GOES_DOWN, subject)
            );
            let severity =
                if must_serve(seen, pod) { Severity::Blocker } else { Severity::Warning };
            let is_told = is_alone && surge::obstacle(seen, plan, pod).is_some();
            if !is_told {
                findings.push(
                    GOES_DOWN
                        .finding(message, fix)
                        .with_severity(severity)
                        .about([subject.clone()]),
                );
                findings.extend(admission::deadlock(seen, pod));
                continue;
            }
        }
        if members.surged > 0 {
            surged.insert(subject);
        } else if undrained.is_some() && seen.nodes.len() > 1 {
            findings.extend(rebooted(input, subject, pods));
        } else if undrained.is_some() {
            // `control-plane-outage` is the blocker for all of them.
            brief.extend(is_alone.then_some(subject));
        } else if is_alone || is_held {
            // All surge pods of a namespace run at once during the soak, so they share its quota.
            let together = extra_pods.entry(&subject.namespace).or_default();
            together.push(pod);
            let Some(why) =
                surge::obstacle(seen, plan, pod).or_else(|| surge::over_quota(seen, together))
            else {
                surged.insert(subject);
                continue;
            };
            together.pop();
            if is_held && plan.surges() && &*subject.kind == "Deployment" {
                let finding =
                    NO_SURGE.finding(format!("{subject} is not surged: {why}"), NO_SURGE.remedy);
                findings.push(finding.about([subject.clone()]));
            }
            findings.extend(is_alone.then(|| admission::deadlock(seen, pod)).flatten());
            match is_alone && plan.watched && must_serve(seen, pod) {
                true => findings.push(outage(seen, subject, pod, &why)),
                false => brief.extend(is_alone.then_some(subject)),
            }
        }
    }
    findings.retain(|finding| {
        let is_cured = |object: &ObjectRef| {
            ["Pod", "PodDisruptionBudget"].contains(&&*object.kind) || surged.contains(object)
        };
        let is_of_surged = finding.objects.iter().any(|object| surged.contains(object));
        !(finding.id == NO_HEADROOM.id && is_of_surged && finding.objects.iter().all(is_cured))
    });
    let brief = merged(
        &DOWNTIME,
        brief,
        "down while its one ready pod moves: ",
        "Run a second replica for the time of the move, or move in a quiet hour.",
    );
    findings.extend(brief.map(|finding| finding.with_severity(Severity::Warning)));
    findings.extend(merged(&SURGE, surged, "the new pod starts before the old one stops: ", ""));
}

/// The pod's budget, if it allows every pod to be evicted and the whole workload is on leaving
/// nodes. A temporary PodDisruptionBudget cannot help, since a pod under two budgets cannot be
/// evicted at all.
fn allows_outage<'a>(input: &PlacementInput<'a>, pod: &Pod) -> Option<&'a Arc<Budget>> {
    let seen = input.snapshot;
    let budget = *seen.budgets_of(pod).first().filter(|_| input.turnover != Turnover::AllAtOnce)?;
    let is_leaving =
        |pod: &Arc<Pod>| pod.node.as_ref().is_none_or(|node| input.leaving.contains(node));
    let status = seen.computed_status(budget);
    (status.desired_healthy == 0
        && status.disruptions_allowed > 0
        && seen.workload_members(pod.workload()?).pods().all(is_leaving))
    .then_some(budget)
}

/// The finding for a workload that cannot spare the pods on the nodes that reboot together.
fn rebooted(input: &PlacementInput, subject: &ObjectRef, pods: &[&Arc<Pod>]) -> Option<Finding> {
    let (seen, Turnover::InPlace { unavailable }) = (input.snapshot, input.turnover) else {
        return None;
    };
    let mut by_node: BTreeMap<_, u32> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.is_available()) {
        *by_node.entry(&pod.node).or_default() += 1;
    }
    let mut counts: Vec<_> = by_node.into_values().collect();
    counts.sort_by(|a, b| b.cmp(a));
    let down: u32 = counts.iter().take(unavailable as usize).sum();
    let (pod, ready) = (pods.first()?, seen.workload_members(subject).available);
    let budget = seen.budgets_of(pod).first().copied();
    let exceeded = budget.filter(|it| down > seen.computed_status(it).disruptions_allowed);
    if exceeded.is_none() && down < ready {
        return None;
    }
    let message = format!(
        "no node of this cluster is drained, so a reboot takes down {down} of the {} of {subject}{}",
        crate::text::count(ready as usize, "ready pod"),
        exceeded.map_or(String::new(), |it| format!(", more than {} allows", it.object()))
    );
    let fix =
        format!("spread its pods, or let that happen with --accept {}", waiver(&NO_DRAIN, subject));
    let blocks = must_serve(seen, pod) || (exceeded.is_some() && !is_platform(&subject.namespace));
    let severity = if blocks { Severity::Blocker } else { Severity::Warning };
    Some(NO_DRAIN.finding(message, fix).with_severity(severity).about([subject.clone()]))
}

fn outage(seen: &Snapshot, subject: &ObjectRef, pod: &Arc<Pod>, why: &str) -> Finding {
    let message = format!("{subject} would be down while its one ready pod moves, and {why}");
    let through = seen.owner_of_workload(subject).map(|owner| format!(" through {owner}"));
    let fix = format!(
        "run a second replica{}, or let it go down with --accept {}",
        through.unwrap_or_default(),
        waiver(&DOWNTIME, subject)
    );
    DOWNTIME.finding(message, fix).about(with_pods(subject, &[pod]))
}

/// The findings for a workload that had no ready pod at some point of the rehearsal.
pub(crate) fn went_down(seen: &Snapshot, workload: &ObjectRef, before: u32) -> Vec<Finding> {
    let mut pods = seen.workload_members(workload).pods();
    let Some(pod) = pods.find(|pod| pod.is_replica() && may_restart(seen, pod)) else {
        return Vec::new();
    };
    let message = format!(
        "{workload} would go from {} to none",
        crate::text::count(before as usize, "ready pod")
    );
    let fix = format!(
        "give it a PodDisruptionBudget with minAvailable 1, or let it go down with --accept {}",
        waiver(&GOES_DOWN, workload)
    );
    let severity = if must_serve(seen, pod) { Severity::Blocker } else { Severity::Warning };
    let down = GOES_DOWN.finding(message, fix).with_severity(severity).about([workload.clone()]);
    [down].into_iter().chain(admission::deadlock(seen, pod)).collect()
}
