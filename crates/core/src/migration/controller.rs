//! What the rolling and in-place strategies share. In both, the pool's own controller drains and
//! updates the nodes, and osstream paces it by pausing the pool.

pub(super) mod budgets;
pub(super) mod coast;
mod jobs;

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use super::drain::first_unready;
use super::recheck::TRANSIENT_GRACE;
use super::restore::Restore;
use super::stepper::{Flow, Obstacle, Tick};
use super::{Action, Goal, Outcome, StageProgress, Stop, Wait};
use crate::model::{Node, Pod, Snapshot};
use crate::text::span;

impl Tick<'_> {
    /// Continues once the pool is paused if `hold`, or else once osstream's own pause is lifted.
    /// Someone else's pause stays.
    ///
    /// `write` is the action for each direction, and `ask` sends the wanted one. osstream's pause
    /// may not be observed yet, so it is lifted even where the pool does not show it.
    pub(crate) fn set_pool_paused(
        &mut self,
        hold: bool,
        (is_paused, generation): (bool, i64),
        write: impl Fn(bool) -> Action,
        ask: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        if self.memory.attempts.was_sent(&write(!hold)) {
            self.wait_until(self.memory.expectations.landed_at())?;
        }
        let attempts = &mut self.memory.attempts;
        let has_landed = |hold| matches!(attempts.outcome(&write(hold)), Some(Outcome::Stored { generation: at }) if generation >= *at);
        let is_stale = attempts.outcome(&write(!hold)).is_some() && !has_landed(!hold);
        let is_ours = self.record.progress.pool_paused;
        match (hold, is_paused, is_ours) {
            (true, true, _) if !is_stale => Continue(()),
            (false, _, false) => Continue(()),
            (true, _, false) => self.commit(|progress| progress.pool_paused = true),
            (false, false, true) if has_landed(false) => self.commit(|p| p.pool_paused = false),
            _ => {
                attempts.forget(&write(!hold));
                ask(self)?;
                self.wait_unless(false)
            }
        }
    }

    /// Fails once the update of one of these nodes has failed for a while, and quotes its daemon.
    /// `reported` is what the pool itself says of such a failure.
    pub(super) fn fail_for_failed_nodes(
        &mut self,
        nodes: &[&Arc<Node>],
        reported: Option<String>,
    ) -> Flow {
        let failure = |node: &&Arc<Node>| Some((node.object(), node.update_failure()?.clone()));
        let failed: Vec<_> = nodes.iter().filter_map(failure).collect();
        let first =
            failed.first().map(|(node, _)| format!("node {} could not be updated", node.name));
        let Some(reason) = first.or(reported) else {
            self.clear(Obstacle::FailedNode);
            return Continue(());
        };
        // The daemon retries by itself.
        if !self.has_outlasted(Obstacle::FailedNode, TRANSIENT_GRACE) {
            return Continue(());
        }
        self.fail(Stop {
            reason,
            details: failed.iter().map(|(node, why)| format!("{node}: {why}")).collect(),
            objects: failed.into_iter().map(|(node, _)| node).collect(),
        })
    }

    /// Says which budgets hold the controller's drain, and stops when it takes too long. `done`
    /// counts the nodes that it has finished.
    pub(super) fn await_controller_drain(&mut self, nodes: &[&Arc<Node>], done: usize) -> Flow {
        let (seen, policy) = (self.seen, &self.record.plan.policy);
        let is_draining = |node: &&&Arc<Node>| {
            node.unschedulable && seen.pods_on(&node.name).any(|pod| pod.is_movable())
        };
        let draining: Vec<_> = nodes.iter().filter(is_draining).collect();
        for pod in draining.iter().flat_map(|node| self.seen.pods_on(&node.name)) {
            if let Some(wait) = exhausted_budget(self.seen, pod) {
                self.note(wait);
            }
        }
        self.memory
            .timers
            .draining_since
            .retain(|name, _| draining.iter().any(|node| node.name == *name));
        for node in draining.iter().filter(|_| policy.drain_deadline.is_some()) {
            self.stop_at_deadline(&node.name)?;
        }
        let pods = draining.iter().flat_map(|node| seen.pods_on(&node.name));
        let grace = pods.filter(|pod| pod.terminating).map(|pod| pod.extra_grace()).max();
        let limit =
            self.record.plan.timeouts.node() + self.longest_grace(grace.unwrap_or_default());
        let next_tick = self.wake_at;
        if self.is_stalled(usize::MAX - 1 - done, limit) {
            let to = self.record.plan.to().filter(|_| self.progress().goal != Goal::Rollback);
            let to = to.map_or("its earlier stream", |to| &**to);
            return self.give_up(format!("no node has reached {to} for {}", span(limit)));
        }
        self.start_coasting(nodes, done, next_tick);
        self.wait_unless(false)
    }

    /// The nodes on the old OS that the controller may drain during this stage.
    pub(crate) fn nodes_due(&self, stage: &StageProgress) -> Vec<Arc<Node>> {
        let mut nodes = self.nodes_to_move();
        nodes.retain(|node| !self.runs_target(node) && self.may_move(stage, node));
        nodes
    }

    /// Continues once the controller may drain the nodes of this stage and of those before. Even
    /// one that is on the target is drained again if the config changes, or if it is a canary that
    /// rejoins a pool with another image.
    pub(crate) fn protect_stage(&mut self, stage: &StageProgress) -> Flow {
        let mut nodes = self.nodes_to_move();
        nodes.retain(|node| self.may_move(stage, node));
        self.protect_workloads(&nodes)
    }

    /// Where the controller chooses the nodes, any of them may move in any stage.
    fn may_move(&self, stage: &StageProgress, node: &Node) -> bool {
        stage.covers(&node.name) || !self.record.strategy().chooses_nodes()
    }

    /// Whether the controller has yet to begin on a node that the stage needs.
    pub(crate) fn has_nodes_to_start(&self, stage: &StageProgress) -> bool {
        self.nodes_to_start(stage) > 0
    }

    fn nodes_to_start(&self, stage: &StageProgress) -> usize {
        let has_started = |node: &Arc<Node>| self.runs_target(node) || node.is_updating();
        let (started, waiting): (Vec<_>, Vec<_>) =
            self.nodes_to_move().into_iter().partition(has_started);
        match stage.is_last {
            true => waiting.len(),
            false if self.record.strategy().chooses_nodes() => {
                waiting.iter().filter(|node| stage.covers(&node.name)).count()
            }
            false => stage.covered().saturating_sub(started.len()),
        }
    }

    /// How many nodes have yet to reach the OS that the migration is now heading for.
    pub(crate) fn nodes_left(&self) -> usize {
        let on_target = self.nodes_on_target().len();
        match self.progress().goal {
            Goal::Rollback => on_target,
            _ => self.nodes_to_move().len().saturating_sub(on_target),
        }
    }

    /// Pauses the pool, and moves the failing workloads to the nodes that it has not updated yet.
    pub(crate) fn restore_on_old_nodes(&mut self, restore: &Restore) -> Flow {
        self.quiesce()?;
        self.add_late_nodes(restore)?;
        self.cordon_all()?;
        let (stop, _) = self.evict_failing_workloads(!restore.nodes.is_empty())?;
        self.commit(|p| (p.paused, p.halting, p.restoring) = (true, Some(stop), None))
    }
}

/// What the first of these nodes that is being updated is doing, in its daemon's words if it fails.
pub(super) fn node_note(nodes: &[&Arc<Node>]) -> Option<String> {
    let failed = nodes.iter().find(|node| node.update_failure().is_some());
    let node = failed.or(nodes.iter().find(|node| node.is_updating()))?;
    Some(match node.update_failure() {
        Some(why) => format!("node {} reports: {why}", node.name),
        None if node.ready => format!("node {} is updating", node.name),
        None => format!("node {} is updating, and not ready", node.name),
    })
}

/// The budget on which the controller's drain of this pod waits.
fn exhausted_budget(seen: &Snapshot, pod: &Pod) -> Option<Wait> {
    let budget = *seen.budgets_of(pod).first().filter(|_| pod.is_movable() && !pod.terminating)?;
    let status = budget.status.filter(|status| status.disruptions_allowed == 0)?;
    let refusal = pod.workload().and_then(|workload| Wait::not_created(seen, workload));
    if let Some(wait) = refusal.or_else(|| Wait::undercounted(seen, budget, &pod.key)) {
        return Some(wait);
    }
    Some(Wait::Budget {
        budget: budget.key.clone(),
        limit: budget.limit,
        healthy: status.current_healthy,
        needed: status.desired_healthy,
        next: pod.key.clone(),
        unready: first_unready(seen.budget_members(&budget.key)),
        stuck: status.current_healthy >= status.expected_pods
            && !seen.eviction_of(pod).frees_itself(),
        advice: seen.advice_for_budget(budget),
    })
}
