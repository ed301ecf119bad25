//! Updates the nodes of a MachineConfigPool in place, through the pool's own controller.
//!
//! Every stage but the last moves its nodes into a canary pool that is on the target. The last sets
//! the stream of the pool itself, and the canaries then rejoin it. A control-plane node cannot
//! leave its pool, so there a stage ends by pausing the pool.

mod canary;
mod readiness;
mod rollback;
mod stages;

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Strategy;
use crate::checks::in_place::UNSUPPORTED_DOWNGRADE;
use crate::finding::Waiver;
use crate::migration::restore::Restore;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{
    Action, Configure, Goal, InPlace, Outcome, Phase, Progress, Record, Refusal, Stop,
};
use crate::model::{MachineConfigPool, Name, Node, ObjectRef, Snapshot};
use crate::policy::is_default;
use crate::stream::machine_config_pool::{owner, runs};

/// What an in-place move stores beside its phase. Only this strategy writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    /// The pool's rendered config just before its stream was set, if that had changed since the plan.
    #[serde(skip_serializing_if = "is_default")]
    config_before: Option<Name>,
    /// The pool's rendered config when its rollback began. Another name shows that the earlier
    /// stream is rendered again.
    #[serde(skip_serializing_if = "is_default")]
    config_on_target: Option<Name>,
}

impl Strategy for InPlace {
    fn first_phase(&self) -> Phase {
        Phase::Rolling
    }

    fn step(&self, tick: &mut Tick) -> Flow {
        let (phase, goal) = (tick.progress().phase, tick.progress().goal);
        if self.live_pool(tick.seen).is_none() && goal == Goal::Finish {
            tick.end_surges()?;
            self.remove_canary_pool(tick)?;
            return tick.advance(Phase::Finished);
        }
        let pool = self.config_pool(tick)?;
        tick.uncordon_new_nodes()?;
        match (phase, goal) {
            (_, Goal::Rollback) => self.roll_back_in_place(tick, pool),
            (Phase::Migrated, Goal::Finish) => {
                self.release_containerfile(tick, pool, false)?;
                // `osstream pause` after the move may have paused the pool too.
                self.set_paused(tick, pool, false)?;
                tick.advance(Phase::Finished)
            }
            (Phase::Migrated, _) => tick.reached(),
            _ => {
                tick.run_stages(self)?;
                self.restore_settings(tick, pool)?;
                tick.advance(Phase::Migrated)
            }
        }
    }

    /// Continues once no further node can start.
    fn quiesce(&self, tick: &mut Tick) -> Flow {
        let Some(pool) = self.live_pool(tick.seen) else { return Continue(()) };
        let is_rolling_back = tick.progress().goal == Goal::Rollback;
        self.pause_canary_pool(tick)?;
        if (self.is_set(pool) || is_rolling_back) && self.has_nodes_behind(tick, pool) {
            self.set_paused(tick, pool, true)?;
        }
        self.await_pause(tick, pool)
    }

    fn nodes_to_move(&self, _: &Record, seen: &Snapshot) -> Vec<Arc<Node>> {
        self.nodes(seen).map(|(node, _)| node.clone()).collect()
    }

    fn involves(&self, _: &Record, seen: &Snapshot, node: &Node) -> bool {
        self.pool_of(seen, node).is_some()
    }

    fn chooses_nodes(&self) -> bool {
        self.canary_pool.is_some()
    }

    fn nodes_at_once(&self, tick: &Tick) -> usize {
        let of_pool = self.live_pool(tick.seen).and_then(|pool| pool.max_unavailable);
        let size = self.nodes(tick.seen).count() as u32;
        self.max_unavailable.or(of_pool).map_or(1, |most| most.rounded_down(size) as usize)
    }

    fn plan_restore(&self, tick: &Tick, failing: &BTreeSet<ObjectRef>) -> Option<Restore> {
        Some(tick.restore_to_any_old_node(failing))
    }

    fn restore(&self, tick: &mut Tick, restore: &Restore) -> Flow {
        tick.restore_on_old_nodes(restore)
    }

    fn must_pause_pool(&self, record: &Record, seen: &Snapshot, _: Timestamp) -> bool {
        let is_rolling_back = record.progress.goal == Goal::Rollback;
        record.progress.phase != Phase::Migrated
            && (self.live_pool(seen))
                .is_some_and(|pool| !pool.paused && (self.is_set(pool) || is_rolling_back))
    }

    fn obstacle_to_rollback(
        &self,
        record: &Record,
        seen: &Snapshot,
        accept: &[Waiver],
    ) -> Option<Refusal> {
        let pool = [self.pool.of_kind("MachineConfigPool")];
        let mut waivers = record.plan.accepted.iter().chain(accept);
        let is_accepted = waivers.any(|waiver| waiver.covers(UNSUPPORTED_DOWNGRADE.id, &pool));
        let has_begun = record.progress.goal == Goal::Rollback;
        (self.is_one_way && !is_accepted && !has_begun && self.has_touched_a_node(seen))
            .then_some(Refusal::Unsupported)
    }

    fn finish_ends_way_back(&self, _: &Record, seen: &Snapshot) -> bool {
        self.live_pool(seen).is_some()
    }

    /// The pool was deleted, so only the canary pool remains to remove.
    fn finish_unmoved(&self, _: &Record, seen: &Snapshot, _: &mut Progress) -> bool {
        self.live_pool(seen).is_none()
    }
}

impl InPlace {
    /// The pool's nodes, canaries included, each with the pool that selects it now.
    pub(crate) fn nodes<'a>(
        &'a self,
        seen: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Arc<Node>, &'a MachineConfigPool)> {
        seen.nodes.values().filter_map(move |node| Some((node, self.pool_of(seen, node)?)))
    }

    /// The pool or its canary pool, if one of them has the node.
    pub(super) fn pool_of<'a>(
        &self,
        seen: &'a Snapshot,
        node: &Node,
    ) -> Option<&'a MachineConfigPool> {
        let pool = owner(seen, node).ok()?;
        let is_ours = *pool == self.pool.name || Some(pool) == self.canary_pool.as_ref();
        seen.machine_config_pools.get(pool).filter(|_| is_ours).map(|pool| &**pool)
    }

    pub(super) fn live_pool<'a>(&self, seen: &'a Snapshot) -> Option<&'a MachineConfigPool> {
        let pool = seen.machine_config_pools.get(&self.pool.name)?;
        (pool.uid == self.uid).then_some(&**pool)
    }

    /// Whether the pool's spec names the target.
    pub(super) fn is_set(&self, pool: &MachineConfigPool) -> bool {
        pool.spec_stream.as_ref() == Some(&self.to)
    }

    /// Whether any node has been told to change its OS.
    pub(super) fn has_touched_a_node(&self, seen: &Snapshot) -> bool {
        self.nodes(seen).any(|(node, _)| runs(node, &self.to) || node.is_updating())
    }

    /// Whether the controller has a node of this pool left to update.
    fn has_nodes_behind(&self, tick: &Tick, pool: &MachineConfigPool) -> bool {
        let stream = (tick.progress().goal != Goal::Rollback).then_some(&*self.to);
        self.nodes(tick.seen).any(|(node, owner)| {
            owner.name == pool.name && !readiness::is_done(tick.seen, node, pool, stream)
        })
    }

    /// The pool's last rendered config on the old stream. Another name shows that the target is
    /// rendered.
    fn config_before<'a>(&'a self, tick: &Tick<'a>) -> Option<&'a Name> {
        tick.progress().in_place.config_before.as_ref().or(self.config_before.as_ref())
    }

    pub(super) fn config_pool<'a>(&self, tick: &Tick<'a>) -> Flow<&'a MachineConfigPool> {
        match self.live_pool(tick.seen) {
            Some(pool) => Continue(pool),
            None => tick.stop_with(Stop {
                reason: format!("MachineConfigPool {} was deleted", self.pool),
                details: vec!["`osstream finish` closes the record".into()],
                objects: vec![self.pool.of_kind("MachineConfigPool")],
            }),
        }
    }

    /// Restores everything that the move changed on the pool, except its stream.
    fn restore_settings(&self, tick: &mut Tick, pool: &MachineConfigPool) -> Flow {
        self.remove_canary_pool(tick)?;
        if self.canary_pool.is_some() && pool.excludes_canaries() {
            return self.configure(tick, pool, Configure::ExcludeCanaries(false));
        }
        if self.max_unavailable.is_some_and(|ours| pool.max_unavailable == Some(ours))
            && self.max_unavailable != self.max_unavailable_before
        {
            return self.configure(
                tick,
                pool,
                Configure::MaxUnavailable(self.max_unavailable_before),
            );
        }
        tick.soft_taint_where(|_| false)?;
        self.set_paused(tick, pool, false)
    }

    fn switch_containerfile(&self, tick: &mut Tick, pool: &MachineConfigPool) -> Flow {
        let mark = tick.record.id.clone();
        let canary = self.canary_pool.clone().filter(|name| tick.seen.layer_of(name).is_some());
        let containerfile = self.containerfile.clone();
        match tick.seen.layer_of(&pool.name).filter(|_| !self.has_switched(tick, pool)) {
            Some(layer) if canary.is_some() || containerfile.is_some() => {
                let layer = layer.object.name.clone();
                self.configure(
                    tick,
                    pool,
                    Configure::SwitchContainerfile { layer, canary, containerfile, mark },
                )
            }
            _ => Continue(()),
        }
    }

    fn release_containerfile(
        &self,
        tick: &mut Tick,
        pool: &MachineConfigPool,
        restore: bool,
    ) -> Flow {
        match tick.seen.layer_of(&pool.name).filter(|_| self.has_switched(tick, pool)) {
            Some(layer) => {
                let (layer, mark) = (layer.object.name.clone(), tick.record.id.clone());
                self.configure(tick, pool, Configure::ReleaseContainerfile { layer, restore, mark })
            }
            None => Continue(()),
        }
    }

    fn has_switched(&self, tick: &Tick, pool: &MachineConfigPool) -> bool {
        let layer = tick.seen.layer_of(&pool.name).and_then(|host| host.layer());
        layer.is_some_and(|layer| layer.switched_by.as_ref() == Some(&tick.record.id))
    }

    fn set_paused(&self, tick: &mut Tick, pool: &MachineConfigPool, hold: bool) -> Flow {
        let write =
            |hold| Action::Configure { pool: pool.name.clone(), change: Configure::Pause(hold) };
        let ask = |tick: &mut Tick| self.configure(tick, pool, Configure::Pause(hold));
        tick.set_pool_paused(hold, (pool.paused, pool.generation), write, ask)
    }

    /// Sends a change and ends the tick. If another controller has reverted that change, it stops
    /// and does not retry.
    fn configure(&self, tick: &mut Tick, pool: &MachineConfigPool, change: Configure) -> Flow {
        let action = Action::Configure { pool: pool.name.clone(), change: change.clone() };
        if let Some(Outcome::Stored { generation }) = tick.memory.attempts.outcome(&action)
            && pool.generation >= *generation
        {
            return self.stop_for_config_revert(tick, pool, change);
        }
        tick.request(action)?;
        tick.wait_unless(false)
    }

    fn stop_for_config_revert(
        &self,
        tick: &Tick,
        pool: &MachineConfigPool,
        change: Configure,
    ) -> Flow {
        let action = Action::Configure { pool: pool.name.clone(), change };
        tick.stop_for_revert(&action, pool.object(), pool.gitops.as_ref(), None)
    }
}
