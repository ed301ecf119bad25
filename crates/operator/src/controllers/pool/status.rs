//! A pool's counts and conditions.

use osstream_api::machine_configuration::{
    LooseCondition, MachineConfigPool, MachineConfigPoolStatus, ManagedNode, StreamRef,
    node_annotation,
};

use super::rollout::{
    INVALID_LIMIT, INVALID_SELECTOR, NO_STREAM, NODE_DEGRADED, PAUSED, Rollout, is_failing,
    is_ready, is_unavailable, is_updated,
};
use super::target::{AWAITING_RENDER, DesiredVersion};
use crate::conditions::{Cause, loose_condition, put};
use crate::layered::AWAITING_BUILD;

/// Other controllers own these two.
const RENDER_DEGRADED: &str = "RenderDegraded";
const BUILD_DEGRADED: &str = "ImageBuildDegraded";

fn holding<'a>(pool: &'a MachineConfigPool, type_: &str) -> Option<&'a LooseCondition> {
    let mut conditions = pool.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|c| c.type_.as_deref() == Some(type_) && c.status.as_deref() == Some("True"))
}

pub(super) fn holds(pool: &MachineConfigPool, type_: &str) -> bool {
    holding(pool, type_).is_some()
}

pub(super) fn of(
    pool: &MachineConfigPool,
    goal: &DesiredVersion,
    rollout: &Rollout,
) -> MachineConfigPoolStatus {
    let mut status = pool.status.clone().unwrap_or_default();
    let count = |is: &dyn Fn(&ManagedNode) -> bool| {
        i32::try_from(rollout.members.iter().filter(|node| is(node)).count()).ok()
    };
    let updated = |node: &ManagedNode| goal.as_ref().is_ok_and(|goal| is_updated(node, goal));
    status.observed_generation = pool.metadata.generation;
    status.machine_count = count(&|_| true);
    status.updated_machine_count = count(&updated);
    status.ready_machine_count = count(&|node| updated(node) && is_ready(node));
    status.unavailable_machine_count = count(&is_unavailable);
    status.degraded_machine_count = count(&is_failing);
    // These two fields do not change during a roll-out: they name what last reached every node.
    if let Some(version) = goal.as_ref().ok().filter(|_| rollout.is_complete) {
        status.configuration = pool.spec.configuration.clone();
        status.os_image_stream = version.stream.clone().map(|name| StreamRef { name });
    }

    let failures = rollout.members.iter().filter(|node| is_failing(node)).map(|node| {
        let why = node.annotation(node_annotation::REASON).unwrap_or("it gives no reason");
        Cause::new(NODE_DEGRADED, format!("node {}: {why}", node.name()))
    });
    let node_degraded = Cause::of_all(&failures.collect::<Vec<_>>());
    let of_others = [RENDER_DEGRADED, BUILD_DEGRADED].map(|type_| {
        Some(Cause::new(type_, holding(pool, type_)?.message.as_deref().unwrap_or_default()))
    });
    let invalid = rollout
        .hold
        .clone()
        .filter(|hold| [INVALID_LIMIT, INVALID_SELECTOR, NO_STREAM].contains(&hold.reason));
    let problems: Vec<_> =
        of_others.into_iter().chain([node_degraded.clone(), invalid]).flatten().collect();

    let config = goal.as_ref().map_or("", |version| &version.config);
    let progress = match &rollout.hold {
        _ if rollout.is_complete => Cause::new("Updated", format!("every node has {config}")),
        Some(hold) => hold.clone(),
        None => Cause::new("Updating", format!("the nodes are moving to {config}")),
    };
    let stands_still = match progress.reason {
        AWAITING_RENDER => holds(pool, RENDER_DEGRADED),
        AWAITING_BUILD => holds(pool, BUILD_DEGRADED),
        reason => {
            [PAUSED, NODE_DEGRADED, INVALID_LIMIT, INVALID_SELECTOR, NO_STREAM].contains(&reason)
        }
    };
    let is_updating = !rollout.is_complete && !stands_still && pool.spec.paused != Some(true);

    let conditions = status.conditions.get_or_insert_default();
    set(conditions, "Updated", rollout.is_complete, &progress);
    set(conditions, "Updating", is_updating, &progress);
    for (type_, cause) in [(NODE_DEGRADED, node_degraded), ("Degraded", Cause::of_all(&problems))] {
        set(conditions, type_, cause.is_some(), &cause.unwrap_or(Cause::new("AsExpected", "")));
    }
    status
}

fn set(conditions: &mut Vec<LooseCondition>, type_: &str, holds: bool, cause: &Cause) {
    put(conditions, loose_condition(None, type_, holds, cause));
}
