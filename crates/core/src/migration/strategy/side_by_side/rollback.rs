//! Undoes a side-by-side move: removes exactly the cordons and pools that it made, and restores
//! autoscaling.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use crate::checks;
use crate::migration::recheck::TRANSIENT_GRACE;
use crate::migration::restore::Restore;
use crate::migration::stepper::{Flow, Obstacle, Tick};
use crate::migration::{
    Handover, Phase, PoolChange, Record, Refusal, RemovalMethod, SideBySide, Wait,
};
use crate::model::{NodePool, PoolSize, Snapshot, labels};
use crate::text::some_of;

/// Whoever rolls back is waiting for an answer. When only a person can free the remaining pods,
/// say so after this long, and not after the stall timeout.
const PATIENCE: Duration = Duration::from_secs(20);
/// A budget counts a pod as disrupted for two minutes after an eviction that was cut off.
const STALE_STATUS: Duration = Duration::from_secs(3 * 60);

impl SideBySide {
    pub(super) fn refuse_rollback(&self, record: &Record, seen: &Snapshot) -> Option<Refusal> {
        let is_deleted_by_us = |handover: &Handover| {
            seen.node_pools.get(&handover.old).is_none_or(|pool| pool.gitops.is_none())
        };
        // A running driver may be between its last check and the deletion.
        let may_be_deleting = record.progress.phase == Phase::Finishing
            && (record.progress.side_by_side.removing || !record.plan.watched)
            && record.progress.stopped.is_none()
            && self.pools.iter().any(is_deleted_by_us);
        (may_be_deleting || !self.has_old_pool(seen) || self.has_deleted_nodes(record, seen))
            .then_some(Refusal::TooLate)
    }

    /// Limits a rollback to what the migration with this id may still undo.
    pub(crate) fn narrow_for_rollback(&mut self, id: &str, seen: &Snapshot) {
        // Where the old pool is gone, the new one is all there is.
        self.pools.retain(|handover| handover.has_old_pool(seen));
        // A pool without the id may be anyone's: pods go back, but it is not deleted.
        for handover in &mut self.pools {
            let new = seen.node_pools.get(&handover.new);
            if new.is_some_and(|pool| pool.annotation(labels::MIGRATION) != Some(id)) {
                handover.manifest = None;
            }
        }
    }

    /// Moves the failing workloads back, and stops. The new nodes stay cordoned.
    pub(super) fn restore_old_pools(&self, tick: &mut Tick, restore: &Restore) -> Flow {
        let (record, seen) = (tick.record, tick.seen);
        tick.release_old_nodes(restore, |node| {
            self.is_old(node) && !record.is_retiring(seen, node)
        })?;
        tick.add_late_nodes(restore)?;
        tick.cordon_all()?;
        let (mut stop, is_restored) = tick.evict_failing_workloads(true)?;
        tick.end_surges()?;
        let unready: BTreeSet<_> =
            record.unready_workloads(seen).iter().flat_map(Wait::objects).collect();
        let serving: Vec<_> =
            restore.workloads.difference(&unready).filter(|_| is_restored).collect();
        let nodes = "the old nodes are uncordoned, and the new ones are cordoned";
        stop.details.push(match (restore.nodes.is_empty(), serving.is_empty()) {
            (true, _) => "no old node is left to go back to".into(),
            (false, true) => nodes.into(),
            (false, false) => format!("{nodes}; serving from the old nodes: {}", some_of(serving)),
        });
        tick.end_with(stop, |progress| progress.paused = progress.stage.is_some())
    }

    pub(super) fn roll_back(&self, tick: &mut Tick) -> Flow {
        match tick.progress().phase {
            Phase::RollingBack => {
                self.move_pods_back(tick)?;
                tick.advance(Phase::RemovingClone)
            }
            Phase::RemovingClone => {
                self.remove_clones(tick)?;
                tick.advance(Phase::RolledBack)
            }
            _ => tick.commit(|progress| {
                progress.phase = Phase::RollingBack;
                progress.side_by_side.kept_nodes.clear();
            }),
        }
    }

    /// The new pool, if this migration created it. One of the same name that someone else made is
    /// neither emptied nor deleted.
    fn created_pool<'a>(&self, tick: &Tick<'a>, handover: &Handover) -> Option<&'a Arc<NodePool>> {
        let pool = tick.seen.node_pools.get(&handover.new)?;
        (pool.annotation(labels::MIGRATION) == Some(&tick.record.id) && handover.manifest.is_some())
            .then_some(pool)
    }

    fn move_pods_back(&self, tick: &mut Tick) -> Flow {
        let record = tick.record;
        for handover in &self.pools {
            let old = &handover.old;
            if tick.live_pool(old, &handover.old_uid).is_none_or(|pool| pool.deleting) {
                let reason =
                    format!("{} is gone, so there is nothing to go back to", tick.named(old));
                return tick.stop_for_pool(
                    old,
                    reason,
                    "run `osstream rollback` again for the other pools, or `osstream finish`",
                );
            }
        }
        self.revert_groups(tick)?;
        if tick.memory.nodes_changed {
            let seen = tick.seen;
            tick.uncordon(|node| !record.empties(node) && !record.is_retiring(seen, node))?;
            tick.soft_taint_unfit_nodes()?;
            tick.end_surges_where(|node| !record.empties(node))?;
        }
        self.regrow_old_pools(tick)?;
        let mut frozen = true;
        for handover in &self.pools {
            let clone = self.created_pool(tick, handover);
            if let Some(clone) = clone.filter(|pool| matches!(pool.size, PoolSize::Autoscaled(_))) {
                frozen = false;
                self.freeze(tick, clone)?;
            }
        }
        tick.wait_unless(frozen)?;
        self.make_room(tick)?;
        tick.cordon_all()?;
        if tick.memory.drain.remaining() > 0 {
            tick.await_window_back(self)?;
            tick.await_eviction_lease()?;
        }
        self.stop_if_only_a_person_can_help(tick)?;
        tick.evacuate()?;
        tick.end_surges()?;
        tick.verify()
    }

    /// Waits for room on the old pools, which may have been scaled down since the move, or the new
    /// ones up. The check is skipped once the rollback has cordoned a node.
    fn make_room(&self, tick: &mut Tick) -> Flow {
        if !tick.memory.nodes_changed {
            return Continue(());
        }
        let (record, seen) = (tick.record, tick.seen);
        let holds_pods = |node: &str| {
            seen.pods_on(node).any(|pod| pod.is_movable() && record.must_move(seen, pod))
        };
        let has_begun =
            tick.nodes_to_empty().any(|node| node.cordoned_by.as_ref() == Some(&record.id));
        let mut grace = TRANSIENT_GRACE;
        for handover in &self.pools {
            let Some(old) = tick.live_pool(&handover.old, &handover.old_uid) else { continue };
            let new_nodes = || seen.nodes_of(&handover.new.name);
            if !new_nodes().any(|node| record.empties(node) && holds_pods(&node.name)) {
                continue;
            }
            let mut wanted = old.replicas();
            let grown = new_nodes().count() as u32;
            if let Some(range) = tick.progress().side_by_side.frozen.get(&old.key.name)
                && handover.manifest.is_some()
                && grown > handover.replicas
                && grown.min(range.max) > wanted
            {
                wanted = grown.min(range.max);
                tick.change_pool(old, PoolChange::Size(wanted))?;
            }
            let nodes = || seen.nodes_of(&old.key.name);
            let ready = nodes().filter(|node| node.ready && !node.unschedulable).count();
            let is_growing = nodes().filter(|node| node.ready).count() < wanted as usize
                && wanted > handover.replicas;
            if is_growing {
                grace = record.plan.timeouts.provision();
            }
            if ready == 0 || is_growing {
                tick.note(Wait::Nodes {
                    api: old.api,
                    pool: old.key.clone(),
                    ready,
                    wanted: wanted as usize,
                    note: old.complaint(),
                });
            }
            if ready == 0 {
                if tick.has_outlasted(Obstacle::NoOldNode, grace) {
                    let reason =
                        format!("{} has no schedulable, ready node to go back to", old.object());
                    return tick.stop_for_pool(
                        &old.key,
                        reason,
                        "scale it up, or uncordon its nodes",
                    );
                }
                return tick.wait_unless(false);
            }
        }
        // The checks assume that all pods leave a node, which is not so for a pool that the user
        // made.
        let all_clones = self.pools.iter().all(Handover::is_dedicated);
        if all_clones && !has_begun {
            self.recheck_way_back(tick, grace)?;
        }
        Continue(())
    }

    fn stop_if_only_a_person_can_help(&self, tick: &mut Tick) -> Flow {
        let drain = &tick.memory.drain;
        if drain.remaining() == 0 || !tick.is_stalled(Tick::left_after(drain.departed()), PATIENCE)
        {
            return Continue(());
        }
        let waits = tick.waits();
        if waits.is_empty() || !waits.iter().all(Wait::needs_a_person) {
            tick.clear(Obstacle::HeldPods);
            return Continue(());
        }
        // A pod that has just become ready makes its budget look stuck until the status follows.
        let is_stale = |wait: &Wait| match wait {
            Wait::Budget { healthy, needed, .. } => healthy > needed,
            _ => matches!(wait, Wait::Undercounted { .. }),
        };
        match tick.has_outlasted(
            Obstacle::HeldPods,
            if waits.iter().any(is_stale) { STALE_STATUS } else { PATIENCE / 4 },
        ) {
            true => tick.stop("the way back is blocked".into(), waits),
            false => Continue(()),
        }
    }

    fn remove_clones(&self, tick: &mut Tick) -> Flow {
        let handovers = &self.pools;
        let clones: Vec<_> = handovers.iter().filter_map(|h| self.created_pool(tick, h)).collect();
        let mut left = clones.len();
        self.remove_carried_labels(tick)?;
        for handover in handovers {
            if let Some(range) = tick.progress().side_by_side.frozen.get(&handover.old.name)
                && let Some(old) = tick.live_pool(&handover.old, &handover.old_uid)
            {
                left += usize::from(!self.autoscale(tick, old, *range)?);
            }
        }
        for clone in &clones {
            let together = clones.iter().map(|clone| clone.key.name.clone()).collect();
            self.remove(tick, clone, RemovalMethod::Delete, together)?;
        }
        if left > 0 {
            tick.stop_if_stalled(left)?;
        }
        tick.wait_unless(left == 0)?;
        self.remove_groups(tick, true)?;
        self.soft_taint_other_pools(tick, |_| false)?;
        // The scheduler would prefer an emptied group, whose OS may be why the move is undone.
        let emptied = || handovers.iter().filter(|it| it.starts_empty);
        tick.uncordon(|node| emptied().all(|it| node.pool() != Some(&it.new.name)))
    }

    /// Checks that the pods fit on the old nodes. `grace` is how long room may take to appear.
    pub(super) fn recheck_way_back(&self, tick: &mut Tick, grace: Duration) -> Flow {
        let check = |tick: &Tick| {
            let mut blockers = tick.blockers(tick.seen, |_| true, None);
            // Whatever else hinders a rollback holds only its own pods, and should not keep the
            // others from going back.
            blockers.retain(checks::leaves_no_place);
            blockers
        };
        tick.recheck(
            check,
            grace,
            "the pods have no place on the old nodes, so none was moved back",
        )
    }
}
