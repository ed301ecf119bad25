//! The pool's own spec changes, and HyperShift replaces or updates its nodes.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use serde_json::Value;

use super::side_by_side::serves;
use super::stepper::{Flow, Tick};
use super::{Action, Goal, Phase, PoolChange, Rolling, StageProgress, Wait, Work};
use crate::migration::drain::first_unready;
use crate::model::{Key, Node, NodePool, Pod, Snapshot, Target};
use crate::text::span;

impl Tick<'_> {
    pub(super) fn rolling(&mut self, to: &str, key: &Key, uid: &str, patch: &Value) -> Flow {
        let progress = self.progress();
        if progress.phase == Phase::Migrated {
            return match progress.goal {
                Goal::Finish => {
                    self.end_surges()?;
                    self.live_pool(key, uid)
                        .map_or(Continue(()), |pool| self.hold_pool(pool, false))?;
                    self.advance(Phase::Finished)
                }
                _ => self.reached(),
            };
        }
        let Some(pool) = self.live_pool(key, uid) else {
            return self.stop_for_pool(
                key,
                format!("NodePool {key} was deleted"),
                "`osstream finish` closes the record",
            );
        };
        // HyperShift does the work here, so a pause must reach the pool.
        if progress.paused {
            self.hold_pool(pool, true)?;
            return self.stay_paused();
        }
        self.reopen_new_nodes()?;
        if self.record.plan.is_staged() && progress.goal != Goal::Rollback {
            self.run_stages()?;
            self.hold_pool(pool, false)?;
            return self.advance(Phase::Migrated);
        }
        // A rollback that came too late must not let a move in stages run on without them.
        let is_set = pool.spec_stream.as_deref() == Some(to);
        self.hold_pool(pool, is_set && self.record.plan.is_staged())?;
        if progress.goal == Goal::Rollback {
            self.end_surges()?;
            if !is_set {
                return self.advance(Phase::RolledBack);
            }
            let reason = format!("NodePool {key} already names {to}, which cannot be undone");
            return self.stop_for_pool(key, reason, "migrate back with --strategy side-by-side");
        }
        if progress.phase == Phase::Verifying {
            self.verify()?;
            return self.advance(Phase::Migrated);
        }
        if !is_set {
            self.note_workloads_of(pool)?;
            self.change_pool(pool, PoolChange::Spec(patch.clone()))?;
            return self.until(false);
        }
        self.await_rollout(pool, to, None)?;
        self.advance(Phase::Verifying)
    }

    /// The pool rolls until enough nodes are on the target; resting then pauses it.
    pub(super) fn roll_stage(&mut self, stage: &StageProgress) -> Flow {
        let Work::Rolling(Rolling { to, pool, uid, patch, .. }) = &self.record.plan.work else {
            return Continue(());
        };
        let Some(pool) = self.live_pool(pool, uid) else { return self.until(false) };
        // Nodes that were under way may have completed the stage while the pool was paused.
        self.hold_pool(pool, !stage.is_last && !self.has_more_to_start(stage))?;
        if pool.spec_stream.as_ref() != Some(to) {
            self.change_pool(pool, PoolChange::Spec(patch.clone()))?;
            return self.until(false);
        }
        self.await_rollout(pool, to, (!stage.is_last).then(|| stage.covered()))
    }

    pub(super) fn rest_rolling(&mut self) -> Flow {
        let Work::Rolling(Rolling { to, pool, uid, .. }) = &self.record.plan.work else {
            return Continue(());
        };
        match self.live_pool(pool, uid).filter(|pool| pool.spec_stream.as_ref() == Some(to)) {
            Some(pool) => self.hold_pool(pool, true),
            None => Continue(()),
        }
    }

    fn hold_pool(&mut self, pool: &NodePool, hold: bool) -> Flow {
        let write = |hold| Action::ChangePool {
            api: pool.api,
            pool: pool.key.clone(),
            uid: pool.uid.clone(),
            change: PoolChange::Pause(hold),
        };
        let ask = |tick: &mut Self| tick.change_pool(pool, PoolChange::Pause(hold));
        self.hold(hold, (pool.is_paused(self.now), pool.revision()), write, ask)
    }

    fn note_workloads_of(&self, pool: &NodePool) -> Flow {
        let seen = self.seen;
        let mut unrecorded = (seen.nodes_of(&pool.key.name).flat_map(|n| seen.pods_on(&n.name)))
            .filter(|pod| pod.is_movable())
            .filter_map(|pod| pod.workload())
            .filter(|workload| self.progress().baseline.get(workload).is_none())
            .peekable();
        match unrecorded.peek() {
            Some(_) => {
                self.commit(|progress| unrecorded.for_each(|w| _ = progress.baseline.note(seen, w)))
            }
            None => Continue(()),
        }
    }

    /// Every node must report the target: the pool's status is only a majority vote.
    fn await_rollout(&mut self, pool: &NodePool, to: &str, enough: Option<usize>) -> Flow {
        self.require_valid(pool)?;
        let key = &pool.key;
        let failure = (["UpdatingConfig", "UpdatingVersion"].iter())
            .filter_map(|kind| pool.condition(kind))
            .find(|condition| &*condition.reason == "InplaceUpgradeFailed");
        if let Some(failure) = failure {
            let reason =
                format!("NodePool {key} reports InplaceUpgradeFailed: {}", failure.message);
            return self.stop_for_pool(key, reason, "repair the node that it names");
        }
        let nodes: Vec<_> = self.seen.nodes_of(&key.name).collect();
        let ready = nodes.iter().filter(|node| serves(node, Target::stream(to))).count();
        let wanted = nodes.len().max(pool.replicas() as usize);
        self.count(ready, wanted, "nodes on the target");
        let is_updating = pool.condition("UpdatingConfig").is_some_and(|c| c.holds == Some(true));
        if (ready == wanted && !is_updating) || enough.is_some_and(|enough| ready >= enough) {
            return Continue(());
        }
        self.note(Wait::Nodes {
            api: pool.api,
            pool: key.clone(),
            ready,
            wanted,
            note: pool.complaint(),
        });
        self.follow_foreign_drain(&nodes, ready)
    }

    /// Says which budgets hold the controller's drain, and stops when it takes too long. `done`
    /// counts the nodes that it has finished.
    pub(super) fn follow_foreign_drain(&mut self, nodes: &[&Arc<Node>], done: usize) -> Flow {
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
        self.memory.draining_since.retain(|name, _| draining.iter().any(|node| node.name == *name));
        for node in draining.iter().filter(|_| policy.drain_deadline.is_some()) {
            self.stop_at_deadline(&node.name)?;
        }
        let limit = self.record.plan.timeouts.node();
        if self.is_stalled(usize::MAX - 1 - done, limit) {
            let to = self.record.plan.to().filter(|_| self.progress().goal != Goal::Rollback);
            let to = to.map_or("its earlier stream", |to| &**to);
            return self.give_up(format!("no node has reached {to} for {}", span(limit)));
        }
        self.until(false)
    }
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
        stuck: status.current_healthy >= status.expected_pods,
    })
}
