//! New pools beside the old ones: provision, check again, cordon, drain, verify, finish.

mod finish;
mod groups;
mod kept;
mod labels;
mod provision;
mod retire;
mod rollback;
mod stages;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::retire::Retirement;
use super::Strategy;
use crate::finding::Waiver;
use crate::migration::carried_labels::Carried;
use crate::migration::restore::Restore;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Goal, Handover, Phase, PoolChange, Progress, Record, Refusal, SideBySide};
use crate::model::{Autoscaling, Name, Node, NodePool, ObjectRef, Pod, PoolSize, Snapshot, Target};
use crate::policy::is_default;

/// What a side-by-side move stores beside its phase. Only this strategy writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    /// The autoscaling range of each old pool, by name, from before it was set to a fixed size.
    frozen: BTreeMap<Name, Autoscaling>,
    /// Old nodes that stay because they hold kept pods, or did when they were cordoned.
    kept_nodes: BTreeSet<Name>,
    /// The deletion of an old pool may have been sent.
    #[serde(skip_serializing_if = "is_default")]
    removing: bool,
    /// The labels that `--carry-labels` copies, once they have been read from the old nodes.
    #[serde(skip_serializing_if = "is_default")]
    carried: Option<Vec<Carried>>,
    /// What `--retire-early` has taken from each old pool, by name.
    #[serde(skip_serializing_if = "is_default")]
    retired: BTreeMap<Name, Retirement>,
}

impl State {
    /// Whether the deletion of an old pool may have been sent, so that there is no way back.
    pub fn is_removing(&self) -> bool {
        self.removing
    }

    pub fn kept_nodes(&self) -> &BTreeSet<Name> {
        &self.kept_nodes
    }

    /// After a stop, a deletion is checked again from its start.
    pub(crate) fn retry_removal(&mut self) {
        self.removing = false;
    }

    /// Lets the next drain find the kept pods' nodes again.
    pub(crate) fn forget_kept_nodes(&mut self) {
        self.kept_nodes.clear();
    }
}

impl Strategy for SideBySide {
    fn first_phase(&self) -> Phase {
        Phase::Provisioning
    }

    fn step(&self, tick: &mut Tick) -> Flow {
        self.hold_groups(tick)?;
        match tick.progress().goal {
            Goal::Rollback => self.roll_back(tick),
            _ => self.move_forward(tick),
        }
    }

    fn quiesce(&self, tick: &mut Tick) -> Flow {
        match tick.progress().has_stages_left() {
            true => self.uncordon_old_nodes(tick),
            false => Continue(()),
        }
    }

    fn nodes_to_move(&self, record: &Record, seen: &Snapshot) -> Vec<Arc<Node>> {
        record.nodes_left_to_empty(seen)
    }

    fn involves(&self, record: &Record, _: &Snapshot, node: &Node) -> bool {
        self.is_old(node) || record.is_new(node) || record.empties(node)
    }

    fn chooses_nodes(&self) -> bool {
        true
    }

    fn empties(&self, record: &Record, node: &Node) -> bool {
        let progress = &record.progress;
        if progress.goal == Goal::Rollback {
            // A pool that the user made is emptied only if pods were moved onto it.
            let mut pools =
                self.pools.iter().filter(|it| it.is_dedicated() || !progress.baseline.is_empty());
            return pools.any(|handover| node.pool() == Some(&handover.new.name));
        }
        // Until the move is over, a node with kept pods has other pods to evict.
        let has_moved =
            matches!(progress.phase, Phase::Migrated | Phase::Finishing | Phase::Finished);
        self.is_old(node) && !(has_moved && progress.side_by_side.kept_nodes.contains(&node.name))
    }

    fn must_move(&self, record: &Record, seen: &Snapshot, pod: &Pod) -> bool {
        if record.progress.goal != Goal::Rollback {
            return !record.keeps(pod);
        }
        let pool = pod.node.as_ref().and_then(|node| seen.nodes.get(node)?.pool());
        self.pools.iter().any(|it| it.is_dedicated() && pool == Some(&it.new.name))
            || pod.workload().is_some_and(|it| record.progress.baseline.get(it).is_some())
    }

    fn before_cordon(&self, tick: &mut Tick) -> Flow {
        self.record_kept_nodes(tick)
    }

    fn plan_restore(&self, tick: &Tick, failing: &BTreeSet<ObjectRef>) -> Option<Restore> {
        let stays = |node: &Node| self.is_old(node) && !tick.record.is_retiring(tick.seen, node);
        Some(tick.restore_to(failing, stays))
    }

    fn restore(&self, tick: &mut Tick, restore: &Restore) -> Flow {
        self.restore_old_pools(tick, restore)
    }

    fn obstacle_to_rollback(
        &self,
        record: &Record,
        seen: &Snapshot,
        _: &[Waiver],
    ) -> Option<Refusal> {
        self.refuse_rollback(record, seen)
    }

    fn finish_ends_way_back(&self, record: &Record, seen: &Snapshot) -> bool {
        !record.progress.side_by_side.removing && self.has_old_pool(seen)
    }

    /// Someone deleted the old pools by hand, so only cordons and taints remain to remove.
    fn finish_unmoved(&self, _: &Record, seen: &Snapshot, next: &mut Progress) -> bool {
        if self.has_old_pool(seen) {
            return false;
        }
        next.phase = Phase::Migrated;
        next.side_by_side.kept_nodes = seen.nodes.keys().cloned().collect();
        true
    }
}

impl Handover {
    fn has_old_pool(&self, seen: &Snapshot) -> bool {
        seen.node_pools
            .get(&self.old)
            .is_some_and(|pool| pool.uid == self.old_uid && !pool.deleting)
    }
}

impl SideBySide {
    fn is_old(&self, node: &Node) -> bool {
        self.pools.iter().any(|handover| node.pool() == Some(&handover.old.name))
    }

    fn has_old_pool(&self, seen: &Snapshot) -> bool {
        self.pools.iter().any(|handover| handover.has_old_pool(seen))
    }

    fn move_forward(&self, tick: &mut Tick) -> Flow {
        let (phase, goal) = (tick.progress().phase, tick.progress().goal);
        tick.uncordon_new_nodes()?;
        match phase {
            Phase::Provisioning => {
                self.provision(tick)?;
                self.await_second_rollout(tick)?;
                tick.await_daemons()?;
                tick.advance(Phase::Provisioned)
            }
            Phase::Provisioned => {
                self.provision(tick)?;
                tick.await_daemons()?;
                if goal == Goal::Provision {
                    return tick.reached();
                }
                if tick.record.plan.is_staged() {
                    return tick.advance(Phase::Cordoning);
                }
                tick.await_eviction_lease()?;
                tick.recheck_before_cordon()?;
                let health = tick.take_health();
                tick.commit(|progress| {
                    (progress.phase, progress.health) = (Phase::Cordoning, health)
                })
            }
            Phase::Cordoning if tick.record.plan.is_staged() => tick.advance(Phase::Draining),
            Phase::Cordoning => {
                tick.await_eviction_lease()?;
                self.require_new_pools(tick)?;
                self.freeze_old_pools(tick)?;
                let target = tick.record.plan.target().unwrap_or(Target::stream(&self.to));
                self.soft_taint_other_pools(tick, |node| target.is_met_by(node) == Some(false))?;
                tick.cordon_all()?;
                tick.advance(Phase::Draining)
            }
            Phase::Draining | Phase::Verifying => {
                self.require_new_pools(tick)?;
                self.freeze_old_pools(tick)?;
                if tick.record.plan.is_staged() {
                    tick.run_stages(self)?;
                }
                tick.watch_health()?;
                tick.await_eviction_lease()?;
                self.await_ready_new_node(tick)?;
                tick.cordon_all()?;
                tick.evacuate_and_verify()?;
                tick.end_surges()?;
                tick.await_no_failure()?;
                let kept = self.nodes_that_stay(tick);
                tick.commit(|progress| {
                    (progress.phase, progress.side_by_side.kept_nodes) = (Phase::Migrated, kept)
                })
            }
            Phase::Migrated => {
                self.release_cluster(tick)?;
                if goal != Goal::Finish {
                    return tick.reached();
                }
                tick.advance(Phase::Finishing)
            }
            Phase::Finishing => {
                self.remove_old_pools(tick)?;
                self.remove_groups(tick, false)?;
                tick.advance(Phase::Finished)
            }
            _ => tick.stop(format!("a side-by-side move has no phase {phase}"), Vec::new()),
        }
    }

    /// Gives the old pools a fixed size, since an autoscaler would grow them for the evicted pods.
    fn freeze_old_pools(&self, tick: &mut Tick) -> Flow {
        let mut done = true;
        for handover in &self.pools {
            let Some(pool) = tick.live_pool(&handover.old, &handover.old_uid) else { continue };
            let PoolSize::Autoscaled(range) = pool.size else { continue };
            let name = &pool.key.name;
            if !tick.progress().side_by_side.frozen.contains_key(name) {
                return tick.commit(|progress| {
                    progress.side_by_side.frozen.insert(name.clone(), range);
                });
            }
            done = false;
            self.freeze(tick, pool)?;
        }
        tick.wait_unless(done)
    }

    /// Sets a fixed size, never below the number of nodes: shrinking would drain one of them.
    pub(super) fn freeze(&self, tick: &mut Tick, pool: &NodePool) -> Flow {
        let nodes = tick.seen.nodes_of(&pool.key.name).count() as u32;
        tick.change_pool(pool, PoolChange::Size(pool.replicas().max(nodes)))
    }

    /// Continues once, of the nodes in pools outside this move, exactly those for which `avoid`
    /// holds have the `PreferNoSchedule` taint.
    pub(super) fn soft_taint_other_pools(
        &self,
        tick: &mut Tick,
        avoid: impl Fn(&Node) -> bool,
    ) -> Flow {
        let handovers = &self.pools;
        let is_bystander =
            |pool: &Name| handovers.iter().all(|h| h.old.name != *pool && h.new.name != *pool);
        tick.soft_taint_where(|node| node.pool().is_some_and(is_bystander) && avoid(node))
    }

    /// Removes the taints, uncordons the kept nodes and lets the new pools autoscale. Only the
    /// emptied nodes stay cordoned.
    fn release_cluster(&self, tick: &mut Tick) -> Flow {
        self.soft_taint_other_pools(tick, |_| false)?;
        let kept = &tick.progress().side_by_side.kept_nodes;
        tick.uncordon(|node| kept.contains(&node.name))?;
        let mut done = true;
        for handover in &self.pools {
            if let Some(range) = handover.autoscaling
                && let Some(pool) = tick.seen.node_pools.get(&handover.new)
            {
                done &= self.autoscale(tick, pool, range)?;
            }
        }
        tick.wait_unless(done)
    }

    /// Turns autoscaling on, and returns whether it is on. A range that someone has set meanwhile
    /// is left as it is.
    pub(super) fn autoscale(
        &self,
        tick: &mut Tick,
        pool: &NodePool,
        range: Autoscaling,
    ) -> Flow<bool> {
        let is_fixed = matches!(pool.size, PoolSize::Fixed(_)) && !pool.deleting;
        if is_fixed {
            tick.change_pool(pool, PoolChange::Autoscale(range))?;
        }
        Continue(!is_fixed)
    }
}
