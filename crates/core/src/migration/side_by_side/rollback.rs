//! Undoes a side-by-side move: exactly our cordons, our freeze and our clones.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use super::recheck::PASSING_TROUBLE;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Handover, Phase, PoolChange, RemovalMethod, Wait};
use crate::model::{NodePool, PoolSize, labels};

/// Whoever rolls back is waiting for an answer. When only a person can free the remaining pods,
/// say so after this long, and not after the stall timeout.
const PATIENCE: Duration = Duration::from_secs(20);
/// A budget counts a pod as disrupted for two minutes after an eviction that was cut off.
const STALE_STATUS: Duration = Duration::from_secs(3 * 60);

impl<'a> Tick<'a> {
    pub fn roll_back(&mut self) -> Flow {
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
                let reason =
                    format!("{} is gone, so there is nothing to go back to", self.named(old));
                return self.stop_for_pool(
                    old,
                    reason,
                    "run `osstream rollback` again for the other pools, or `osstream finish`",
                );
            }
        }
        if self.memory.nodes_changed {
            let seen = self.seen;
            self.uncordon(|node| !record.empties(node) && !record.is_retiring(seen, node))?;
            self.steer_from_unfit_nodes()?;
            self.end_surges_where(|node| !record.empties(node))?;
        }
        self.regrow_old_pools()?;
        let mut frozen = true;
        for handover in record.plan.handovers() {
            let clone = self.our_clone(handover);
            if let Some(clone) = clone.filter(|pool| matches!(pool.size, PoolSize::Autoscaled(_))) {
                frozen = false;
                self.freeze(clone)?;
            }
        }
        self.until(frozen)?;
        self.make_room()?;
        self.cordon_all()?;
        if self.memory.drain.remaining() > 0 {
            self.await_window_back()?;
            self.await_turn()?;
        }
        self.stop_if_only_a_person_can_help()?;
        self.evacuate()?;
        self.end_surges()?;
        self.verify()
    }

    /// The old pools may have been scaled down since, or the clones up. Goes on once they can take
    /// the pods, or once the way back has begun.
    fn make_room(&mut self) -> Flow {
        if !self.memory.nodes_changed {
            return Continue(());
        }
        let (record, seen) = (self.record, self.seen);
        let holds_pods = |node: &str| {
            seen.pods_on(node).any(|pod| pod.is_movable() && record.must_move(seen, pod))
        };
        let has_begun =
            self.nodes_to_empty().any(|node| node.cordoned_by.as_ref() == Some(&record.id));
        let mut grace = PASSING_TROUBLE;
        for handover in record.plan.handovers() {
            let Some(old) = self.live_pool(&handover.old, &handover.old_uid) else { continue };
            let new_nodes = || seen.nodes_of(&handover.new.name);
            if !new_nodes().any(|node| record.empties(node) && holds_pods(&node.name)) {
                continue;
            }
            let mut wanted = old.replicas();
            let grown = new_nodes().count() as u32;
            if let Some(range) = self.progress().frozen.get(&old.key.name)
                && handover.manifest.is_some()
                && grown > handover.replicas
                && grown.min(range.max) > wanted
            {
                wanted = grown.min(range.max);
                self.change_pool(old, PoolChange::Size(wanted))?;
            }
            let nodes = || seen.nodes_of(&old.key.name);
            let ready = nodes().filter(|node| node.ready && !node.unschedulable).count();
            let is_growing = nodes().filter(|node| node.ready).count() < wanted as usize
                && wanted > handover.replicas;
            if is_growing {
                grace = record.plan.timeouts.provision();
            }
            if ready == 0 || is_growing {
                self.note(Wait::Nodes {
                    api: old.api,
                    pool: old.key.clone(),
                    ready,
                    wanted: wanted as usize,
                    note: None,
                });
            }
            if ready == 0 {
                if self.has_outlasted(grace) {
                    let reason = format!("{} has no open, ready node to go back to", old.object());
                    return self.stop_for_pool(
                        &old.key,
                        reason,
                        "scale it up, or uncordon its nodes",
                    );
                }
                return self.until(false);
            }
        }
        // Of a pool that the user made, only some pods go back, which the checks cannot express.
        let all_clones = record.plan.handovers().iter().all(|handover| handover.manifest.is_some());
        if all_clones && !has_begun {
            self.recheck_way_back(grace)?;
        }
        Continue(())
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
        let is_stale = |wait: &Wait| match wait {
            Wait::Budget { healthy, needed, .. } => healthy > needed,
            _ => matches!(wait, Wait::Undercounted { .. }),
        };
        match self.has_outlasted(if waits.iter().any(is_stale) {
            STALE_STATUS
        } else {
            PATIENCE / 4
        }) {
            true => self.stop("the way back is blocked".into(), waits),
            false => Continue(()),
        }
    }

    fn remove_clones(&mut self) -> Flow {
        let handovers = self.record.plan.handovers();
        let clones: Vec<_> = handovers.iter().filter_map(|h| self.our_clone(h)).collect();
        let mut left = clones.len();
        self.take_back_labels()?;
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
        self.until(left == 0)?;
        self.steer(|_| false)?;
        self.uncordon(|_| true)
    }
}
