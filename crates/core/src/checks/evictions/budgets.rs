//! The eviction API's rules, applied to every budget that covers a moving pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use crate::checks::moving::{
    Pods, Workloads, by_workload, in_flight, kubectl, patch, pod_names, with_pods,
};
use crate::finding::{Finding, Rule, Severity};
use crate::model::{Budget, BudgetStatus, Eviction, Key, ObjectRef, Pod, PodPhase, Snapshot};
use crate::placement::PlacementInput;
use crate::text::{count, some_of};

pub(crate) static NO_HEADROOM: Rule = Rule {
    id: "budget-no-headroom",
    severity: Severity::Blocker,
    title: "A disruption budget allows no eviction",
    meaning: "Even with every pod healthy the budget needs all of them, so each eviction is \
              refused, however many nodes there are. Percentages round up: minAvailable 80% of 4 \
              pods is 4.",
    remedy: "Let the budget allow one pod down, or run one more replica for the time of the move.",
};

static UNHEALTHY: Rule = Rule {
    id: "budget-unhealthy-pods",
    severity: Severity::Blocker,
    title: "Unhealthy pods use up a disruption budget",
    meaning: "No healthy pod can be evicted until others recover. While the budget is not met, \
             unhealthy pods cannot be evicted either, unless its unhealthyPodEvictionPolicy is \
             AlwaysAllow.",
    remedy: "Get the pods healthy. If only unhealthy pods have to move, AlwaysAllow is enough.",
};

static OVERLAP: Rule = Rule {
    id: "budget-overlap",
    severity: Severity::Blocker,
    title: "Several disruption budgets cover one pod",
    meaning: "The eviction API refuses such a pod, whatever the budgets allow.",
    remedy: "Delete one of the budgets, or narrow its selector.",
};

static UNCOUNTABLE: Rule = Rule {
    id: "budget-cannot-count",
    severity: Severity::Blocker,
    title: "A disruption budget cannot tell how many pods to expect",
    meaning: "maxUnavailable and percentages need the scale of the pods' owners. Jobs, \
              DaemonSets, bare pods and some operators have none, so the budget allows nothing. \
              The same goes for a budget that sets no limit.",
    remedy: "State minAvailable as a whole number, or narrow the selector.",
};

static UNDERCOUNTED: Rule = Rule {
    id: "budget-out-of-date",
    severity: Severity::Warning,
    title: "A disruption budget's status has missed ready pods",
    meaning: "The eviction API reads the budget's status, which allows no eviction although enough \
             pods are ready. The status usually catches up in a moment, or two minutes after an \
             eviction. It stays wrong if a second budget covered the same pods, since Kubernetes \
             then updated only one of the two.",
    remedy: "Change anything in the budget, such as an annotation, and Kubernetes counts again.",
};

pub(super) fn rules() -> [&'static Rule; 5] {
    [&NO_HEADROOM, &UNHEALTHY, &OVERLAP, &UNCOUNTABLE, &UNDERCOUNTED]
}

pub(super) fn check(
    input: &PlacementInput,
    evicted: &Workloads,
    scheduled: &BTreeSet<Key>,
) -> Vec<Finding> {
    let mut covered: BTreeMap<Vec<&Key>, Pods> = BTreeMap::new();
    // The eviction API ignores budgets for pods that are Pending or already terminating.
    // An operator that opens its own budget, or refuses to, has findings of its own.
    let asks = |pod: &&Arc<Pod>| {
        let eviction = input.snapshot.eviction_of(pod);
        let is_operators = eviction.frees_itself() || matches!(eviction, Eviction::Refused(_));
        pod.phase != PodPhase::Pending && !pod.terminating && !is_operators
    };
    for pod in evicted.values().flatten().copied().filter(asks) {
        let budgets = input.snapshot.budgets_of(pod).into_iter().map(|budget| &budget.key);
        covered.entry(budgets.collect()).or_default().push(pod);
    }
    let in_flight = in_flight(input);
    let check = |(budgets, pods): (Vec<&Key>, Pods)| {
        let finding = match budgets[..] {
            [] => None,
            [only] => {
                let budget = input.snapshot.budget(only)?;
                let is_recovering = in_flight.includes(input.snapshot.budget_members(only));
                refusal(input.snapshot, budget, &pods, scheduled)
                    .filter(|finding| !(is_recovering && finding.id == UNHEALTHY.id))
                    .or_else(|| undercounted(input.snapshot, budget, &pods))
            }
            _ => overlap(input.snapshot, &budgets, &pods),
        };
        let concerned = |(subject, pods): (ObjectRef, Pods)| with_pods(&subject, &pods);
        finding.map(|finding| finding.about(by_workload(pods).into_iter().flat_map(concerned)))
    };
    covered.into_iter().filter_map(check).collect()
}

fn overlap(snapshot: &Snapshot, budgets: &[&Key], pods: &Pods) -> Option<Finding> {
    let widest = budgets.iter().max_by_key(|key| snapshot.budget_members(key).len())?;
    let object = |key: &&Key| key.of_kind("PodDisruptionBudget");
    let message = format!(
        "PodDisruptionBudgets {} overlap, so the API refuses to evict {}",
        some_of(budgets),
        pod_names(pods)
    );
    let others = budgets.iter().filter(|key| *key != widest);
    let fix = kubectl("delete", &object(widest));
    Some(OVERLAP.finding(message, fix).about([widest].into_iter().chain(others).map(object)))
}

/// A message, if the budget allows no eviction only because its status has missed ready pods.
pub(crate) fn undercount(snapshot: &Snapshot, budget: &Budget, next: &Key) -> Option<String> {
    let counted = budget.status.filter(|s| s.disruptions_allowed == 0)?.current_healthy;
    let actual = snapshot.computed_status(budget);
    (counted < actual.current_healthy && actual.disruptions_allowed > 0).then(|| {
        format!(
            "PodDisruptionBudget {} holds pod {next} because its status counts {counted} of {}",
            budget.key,
            count(actual.current_healthy as usize, "ready pod")
        )
    })
}

fn undercounted(snapshot: &Snapshot, budget: &Budget, pods: &Pods) -> Option<Finding> {
    let message = undercount(snapshot, budget, &pods.iter().find(|pod| pod.ready)?.key)?;
    let fix = Budget::recount_command(&budget.key);
    Some(UNDERCOUNTED.finding(message, fix).about([budget.object()]))
}

fn refusal(
    snapshot: &Snapshot,
    budget: &Budget,
    pods: &Pods,
    scheduled: &BTreeSet<Key>,
) -> Option<Finding> {
    let mut status = snapshot.computed_status(budget);
    let members = || snapshot.budget_members(&budget.key).pods();
    if !scheduled.is_empty() && !status.sync_failed && status.expected_pods > 0 {
        status.current_healthy +=
            members().filter(|pod| scheduled.contains(&pod.key)).count() as u32;
        status.disruptions_allowed = status.current_healthy.saturating_sub(status.desired_healthy);
    }
    let needs_scale = budget.limit.is_none_or(|limit| limit.needs_scale());
    let has_no_scale =
        |pod: &Arc<Pod>| pod.workload().is_some_and(|w| ["Job", "DaemonSet"].contains(&&*w.kind));
    let uncountable = status.sync_failed
        || needs_scale && (status.expected_pods == 0 || members().any(has_no_scale));
    if uncountable {
        // The disruption controller then sets only `disruptionsAllowed`, and keeps the other
        // fields.
        status = BudgetStatus { disruptions_allowed: 0, ..budget.status.unwrap_or_default() };
    }
    let is_met = status.current_healthy >= status.desired_healthy && status.desired_healthy > 0;
    let moves_healthy = pods.iter().any(|pod| pod.ready);
    if status.disruptions_allowed > 0
        || !moves_healthy && (is_met || budget.always_allows_unhealthy)
    {
        return None;
    }

    let object = budget.object();
    let limit = budget.limit.map_or_else(|| "no limit".to_owned(), |limit| limit.to_string());
    let set = |spec| patch(&object, &json!({"spec": spec}));
    let (healthy, expected) = (status.current_healthy, status.expected_pods);
    let finding = if uncountable {
        let spare_one = snapshot.budget_members(&budget.key).available.saturating_sub(1);
        UNCOUNTABLE.finding(
            format!("{object} ({limit}) cannot count its pods' replicas, so it allows no eviction"),
            set(json!({"maxUnavailable": null, "minAvailable": spare_one})),
        )
    } else if moves_healthy && status.desired_healthy >= expected {
        let fix = match members().any(|pod| pod.owner.is_none() || has_no_scale(pod)) {
            true => json!({"maxUnavailable": null, "minAvailable": healthy.saturating_sub(1)}),
            false => {
                json!({"minAvailable": null, "maxUnavailable": expected.saturating_sub(healthy) + 1})
            }
        };
        let pods = count(expected as usize, "pod");
        NO_HEADROOM.finding(format!("{object} allows no eviction: {limit} of {pods}"), set(fix))
    } else {
        let sick = members().find(|pod| !pod.ready && !pod.is_finished());
        let cause =
            sick.and_then(|pod| Some(format!(" ({}: {})", pod.key.name, pod.trouble.as_ref()?)));
        let fix = match (moves_healthy, sick) {
            (false, _) => set(json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"})),
            (true, Some(pod)) => {
                format!("get the pods healthy: {}", kubectl("describe", &pod.object()))
            }
            (true, None) => {
                format!("wait for the missing pods: {} --watch", kubectl("get", &object))
            }
        };
        let message = format!(
            "{object} allows no eviction: {healthy} of {expected} pods are healthy and it needs {}{}",
            status.desired_healthy,
            cause.unwrap_or_default()
        );
        UNHEALTHY.finding(message, fix)
    };
    Some(finding.about([object]))
}
