//! The pool's own spec changes, and HyperShift replaces or updates its nodes.

use std::ops::ControlFlow::Continue;

use serde_json::Value;

use super::side_by_side::serves;
use super::stepper::{Flow, Tick};
use super::{Goal, Phase, PoolChange, Wait};
use crate::drain::first_unready;
use crate::model::{Key, NodePool, Pod, Snapshot, Target};
use crate::text::span;

impl Tick<'_> {
    pub(super) fn rolling(&mut self, to: &str, key: &Key, uid: &str, patch: &Value) -> Flow {
        let progress = self.progress();
        if progress.phase == Phase::Migrated {
            return match progress.goal {
                Goal::Finish => self.advance(Phase::Finished),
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
        self.follow_pause(pool)?;
        if progress.goal == Goal::Rollback {
            if pool.spec_stream.as_deref() != Some(to) {
                return self.advance(Phase::RolledBack);
            }
            let reason = format!("NodePool {key} already names {to}, which cannot be undone");
            return self.stop_for_pool(key, reason, "migrate back with --strategy side-by-side");
        }
        if progress.phase == Phase::Verifying {
            self.verify()?;
            return self.advance(Phase::Migrated);
        }
        if pool.spec_stream.as_deref() != Some(to) {
            self.note_workloads_of(pool)?;
            self.change_pool(pool, PoolChange::Spec(patch.clone()))?;
            return self.until(false);
        }
        self.await_rollout(pool, to)?;
        self.advance(Phase::Verifying)
    }

    /// HyperShift does the work here, so a pause must reach the pool.
    fn follow_pause(&mut self, pool: &NodePool) -> Flow {
        let (wanted, is_ours) = (self.progress().paused, self.progress().pool_paused);
        match (wanted, pool.is_paused(self.now)) {
            (true, true) => self.wait_for(Wait::Paused),
            (true, false) if !is_ours => self.commit(|progress| progress.pool_paused = true),
            (false, false) if is_ours => self.commit(|progress| progress.pool_paused = false),
            (true, false) | (false, true) if is_ours => {
                self.change_pool(pool, PoolChange::Pause(wanted))?;
                self.until(false)
            }
            _ => Continue(()),
        }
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
    fn await_rollout(&mut self, pool: &NodePool, to: &str) -> Flow {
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
        if ready == wanted && !is_updating {
            return Continue(());
        }
        self.note(Wait::Nodes {
            api: pool.api,
            pool: key.clone(),
            ready,
            wanted,
            note: pool.complaint(),
        });
        let draining = nodes.iter().filter(|node| node.unschedulable);
        for pod in draining.flat_map(|node| self.seen.pods_on(&node.name)) {
            if let Some(wait) = exhausted_budget(self.seen, pod) {
                self.note(wait);
            }
        }
        // Each node has to come, and its predecessor has to drain.
        let timeouts = self.record.plan.timeouts;
        let limit = timeouts.provision().saturating_add(timeouts.stall());
        if self.is_stalled(usize::MAX - ready, limit) {
            return self
                .stop(format!("no node has reached {to} for {}", span(limit)), self.waits());
        }
        self.until(false)
    }
}

/// The budget on which HyperShift's drain of this pod waits.
fn exhausted_budget(seen: &Snapshot, pod: &Pod) -> Option<Wait> {
    let budget = *seen.budgets_of(pod).first().filter(|_| pod.is_movable() && !pod.terminating)?;
    let status = budget.status.filter(|status| status.disruptions_allowed == 0)?;
    Some(Wait::Budget {
        budget: budget.key.clone(),
        limit: budget.limit,
        healthy: status.current_healthy,
        needed: status.desired_healthy,
        next: pod.key.clone(),
        unready: first_unready(seen, seen.budget_members(&budget.key)),
        stuck: status.current_healthy >= status.expected_pods,
    })
}
