//! When a Deployment's new pod starts before its old one stops.
//!
//! The old pod loses its `pod-template-hash` label. Its ReplicaSet then starts another, while its
//! Services and its budget still select it. No spec changes, so there is nothing for Argo CD, Flux
//! or an autoscaler to undo, and the pod itself shows that it is surged.

use std::sync::Arc;

use crate::checks::{DOWNTIME, NOT_AS_READY};
use crate::model::{
    Budget, BudgetLimit, Node, Pod, Quota, Right, Snapshot, Taint, TaintEffect, Upgrade, labels,
};
use crate::spec::{Plan, Rolling, Work};

const HASH: &str = "pod-template-hash";

/// Whether the budget needs every one of its pods, and no more than that.
pub(crate) fn lacks_headroom(seen: &Snapshot, budget: &Budget) -> bool {
    let Some(limit) = budget.limit else { return false };
    if matches!(limit, BudgetLimit::MaxUnavailable(most) if most.rounded_up(1) > 0) {
        return false;
    }
    let pods = if limit.needs_scale() {
        seen.computed_status(budget).expected_pods
    } else {
        let pods = seen.budget_members(&budget.key).pods();
        pods.filter(|pod| !pod.terminating && !pod.is_finished() && !pod.surged).count() as u32
    };
    pods > 0 && limit.desired_healthy(pods) == pods
}

/// Why no replacement can run beside this pod. It completes "..., and".
pub(crate) fn obstacle(seen: &Snapshot, plan: &Plan, pod: &Pod) -> Option<String> {
    refusal(seen, plan, pod).or_else(|| over_quota(seen, &[pod]))
}

/// With `--surge-all`, how many pods of this one's Deployment may be surged at once.
///
/// The old pods wait on cordoned nodes, so the new ones need no more room than the placement proof
/// has found. That is not so where the old pods steer the new ones to other zones.
pub(crate) fn wave(seen: &Snapshot, plan: &Plan, pod: &Pod) -> Option<u32> {
    let (workload, shape) = (pod.workload().filter(|_| plan.surges_all())?, &pod.shape);
    let is_steered = !shape.spread.is_empty()
        || !shape.affinity.is_empty()
        || shape.anti_affinity.iter().any(|term| &*term.topology_key != labels::HOSTNAME);
    // Its old pods would wait for new ones that need never be ready.
    let may_fail = plan.accepts(NOT_AS_READY.id, std::slice::from_ref(workload));
    let can_surge = !is_steered && !may_fail && refusal(seen, plan, pod).is_none();
    Some(seen.workloads.get(workload).filter(|_| can_surge)?.extra_pods())
}

/// Whether the quotas have room for a replacement of `pod`, beside those of the namespace's surged
/// pods and of `requested`. A quota's status may not count those yet. Room for one more stays free,
/// for the pods that are evicted first.
pub(crate) fn fits_quotas<'a>(
    seen: &'a Snapshot,
    pod: &'a Pod,
    requested: impl Iterator<Item = &'a Pod>,
) -> bool {
    let namespace = &pod.key.namespace;
    seen.quotas_in(namespace).next().is_none() || {
        let surged = seen.surged_pods_in(namespace).map(|pod| &**pod);
        let others = surged.chain(requested.filter(|it| it.key.namespace == *namespace));
        over_quota(seen, &Vec::from_iter(others.chain([pod, pod]))).is_none()
    }
}

/// An obstacle other than a quota.
fn refusal(seen: &Snapshot, plan: &Plan, pod: &Pod) -> Option<String> {
    by_design(seen, plan, pod).map(str::to_owned).or_else(|| {
        let needs = |right: &&Right| **right != Right::WriteBudgets || !plan.drains_itself();
        let denied = seen.denied.iter().find(needs).map(|right| match right {
            Right::PatchPods => "patch pods",
            Right::DeletePods => {
                "delete pods, which OpenShift asks of whoever changes a pod's owner"
            }
            Right::WriteBudgets => "create and delete poddisruptionbudgets.policy",
        });
        denied.map(|what| format!("a surge needs the right to {what}"))
    })
}

fn by_design(seen: &Snapshot, plan: &Plan, pod: &Pod) -> Option<&'static str> {
    let subject = pod.subject();
    let names_it = |waiver: &crate::finding::Waiver| {
        waiver.object.is_some() && waiver.covers(DOWNTIME.id, std::slice::from_ref(&subject))
    };
    let is_exclusive = |name: &crate::model::Name| {
        let claim = seen.claims.get(&pod.key.sibling(name.clone()));
        claim.is_none_or(|claim| claim.single_node || claim.single_pod)
    };
    let by_budget = || {
        let budgets =
            seen.budgets_of(pod).into_iter().filter_map(|budget| budget.selector.as_ref());
        budgets.flat_map(|selector| &selector.0).any(|requirement| &*requirement.key == HASH)
    };
    let by_service = || seen.services_of(pod).any(|service| service.selector.get(HASH).is_some());
    Some(match seen.workloads.get(&subject) {
        _ if &*subject.kind != "Deployment" => "only a Deployment can have an extra pod",
        _ if pod.operator.is_some() => "its operator allows no extra pod",
        _ if !plan.surges() => "surging is turned off",
        None => "the source lacks its Deployment",
        Some(workload) if workload.extra_pods() == 0 => "its strategy allows no extra pod",
        _ if pod.claims.iter().any(is_exclusive) => "its volume attaches to one node at a time",
        _ if plan.accepted.iter().any(names_it) => "its downtime was accepted by name",
        _ if by_budget() || by_service() => "a Service or budget selects it by pod-template-hash",
        _ if !has_second_place(seen, plan, pod) => "its own rules leave an extra pod no node",
        Some(_) => return None,
    })
}

/// Whether some node would admit a pod like this one beside it. Where new machines come, the
/// present nodes stand for them, its own too.
fn has_second_place(seen: &Snapshot, plan: &Plan, pod: &Pod) -> bool {
    let Some(own) = pod.node.as_ref().and_then(|node| seen.nodes.get(node)) else { return true };
    let gets_machines = gets_new_machines(seen, plan);
    let is_repelled = |node: &Node| {
        pod.shape.anti_affinity.iter().any(|term| {
            let (key, selector) = (&*term.topology_key, term.selector.as_ref());
            let is_near = key != labels::HOSTNAME
                && own.labels.get(key).is_some_and(|it| node.labels.get(key) == Some(it));
            // The surged pod is without its hash.
            is_near
                && selector.is_some_and(|it| {
                    it.matches(&pod.labels) && it.0.iter().all(|it| &*it.key != HASH)
                })
        })
    };
    seen.nodes.values().any(|node| {
        let is_lasting = |taint: &&Taint| {
            taint.effect != TaintEffect::PreferNoSchedule
                && !taint.key.starts_with("node.kubernetes.io/")
        };
        let admits = || {
            pod.shape.selects(node)
                && node.taints.iter().filter(is_lasting).all(|it| pod.shape.tolerates(it))
        };
        (if node.name == own.name { gets_machines } else { admits() }) && !is_repelled(node)
    })
}

/// Whether the move adds nodes before it drains any.
pub(crate) fn gets_new_machines(seen: &Snapshot, plan: &Plan) -> bool {
    match &plan.work {
        Work::Rolling(Rolling { pool, .. }) => (seen.node_pools.get(pool))
            .is_some_and(|it| !matches!(it.upgrade, Upgrade::InPlace { .. })),
        work => matches!(work, Work::SideBySide(_)),
    }
}

/// Which quota has no room for an extra pod like each of these, all of one namespace.
pub(crate) fn over_quota(seen: &Snapshot, pods: &[&Pod]) -> Option<String> {
    let namespace = &pods.first()?.key.namespace;
    let exceeded = |quota: &Arc<Quota>| {
        let limit = quota.exceeded_by(pods.iter().map(|pod| &*pod.shape))?;
        Some(format!("{} has no room in {limit} for an extra pod", quota.object()))
    };
    seen.quotas_in(namespace).find_map(exceeded)
}
