//! Undoes a side-by-side move: exactly our cordons, our freeze and our clones.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use super::stepper::{Flow, Tick};
use super::{Handover, Phase, RemovalMethod, Wait};
use crate::model::{NodePool, PoolSize, labels};

/// Whoever rolls back is waiting for an answer. When only a person can free the remaining pods,
/// say so after this long, and not after the stall timeout.
const PATIENCE: Duration = Duration::from_secs(20);

impl<'a> Tick<'a> {
    pub(super) fn roll_back(&mut self) -> Flow {
        match self.progress().phase {
            Phase::RollingBack => {
                self.move_pods_back()?;
                self.advance(Phase::RemovingClone)
            }
            Phase::RemovingClone => {
                self.remove_clones()?;
                self.advance(Phase::RolledBack)
            }
            _ => self.commit(|progress| {
                progress.phase = Phase::RollingBack;
                progress.kept_nodes.clear();
            }),
        }
    }

    /// A pool of the clone's name that someone else made is not ours to empty or delete.
    fn our_clone(&self, handover: &Handover) -> Option<&'a Arc<NodePool>> {
        let pool = self.seen.node_pools.get(&handover.new)?;
        (pool.annotation(labels::MIGRATION) == Some(&self.record.id) && handover.manifest.is_some())
            .then_some(pool)
    }

    fn move_pods_back(&mut self) -> Flow {
        let record = self.record;
        for handover in record.plan.handovers() {
            let old = &handover.old;
            if self.live_pool(old, &handover.old_uid).is_none_or(|pool| pool.deleting) {
                let reason = format!("NodePool {old} is gone, so there is nothing to go back to");
                return self.stop_for_pool(old, reason, "run `osstream finish`, then migrate back");
            }
        }
        let is_foreign = |handover: &Handover| {
            handover.manifest.is_some()
                && self.seen.node_pools.contains_key(&handover.new)
                && self.our_clone(handover).is_none()
        };
        // Provisioning stops at such a pool, so nothing has moved.
        if record.plan.handovers().iter().any(is_foreign) {
            return Continue(());
        }
        if self.memory.nodes_changed {
            self.uncordon(|node| !record.empties(node))?;
            self.steer(|_| false)?;
        }
        let mut frozen = true;
        for handover in record.plan.handovers() {
            let clone = self.our_clone(handover);
            if let Some(clone) = clone.filter(|pool| matches!(pool.size, PoolSize::Autoscaled(_))) {
                frozen = false;
                self.freeze(clone)?;
            }
        }
        self.until(frozen)?;
        self.cordon_all()?;
        self.stop_if_only_a_person_can_help()?;
        self.evacuate()?;
        self.verify()
    }

    fn stop_if_only_a_person_can_help(&mut self) -> Flow {
        let drain = &self.memory.drain;
        if drain.remaining() == 0 || !self.is_stalled(Self::left_after(drain.departed()), PATIENCE)
        {
            return Continue(());
        }
        let waits = self.waits();
        if waits.is_empty() || !waits.iter().all(Wait::needs_a_person) {
            self.memory.obstructed_since = None;
            return Continue(());
        }
        // A pod that has just become ready makes its budget look stuck until the status follows.
        match self.has_outlasted(PATIENCE / 4) {
            true => self.stop("the way back is blocked".into(), waits),
            false => Continue(()),
        }
    }

    fn remove_clones(&mut self) -> Flow {
        let handovers = self.record.plan.handovers();
        let clones: Vec<_> = handovers.iter().filter_map(|h| self.our_clone(h)).collect();
        let mut left = clones.len();
        for handover in handovers {
            if let Some(range) = self.progress().frozen.get(&handover.old.name)
                && let Some(old) = self.live_pool(&handover.old, &handover.old_uid)
            {
                left += usize::from(!self.autoscale(old, *range)?);
            }
        }
        for clone in &clones {
            let together = clones.iter().map(|clone| clone.key.name.clone()).collect();
            self.remove(clone, RemovalMethod::Delete, together)?;
        }
        if left > 0 {
            self.stop_if_stalled(left)?;
        }
        self.until(left == 0 && !self.memory.attempts.any_in_flight())?;
        self.uncordon(|_| true)
    }
}
