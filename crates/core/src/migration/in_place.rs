//! A MachineConfigPool's nodes change their OS where they stand.
//!
//! Every stage but the last moves its nodes into a canary pool that is on the target. The last
//! sets the stream of the pool itself, and the canaries then rejoin it. A control-plane node cannot
//! leave its pool, so there a stage ends by pausing the pool.

mod canary;
mod readiness;
mod rollback;

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use super::stepper::{Flow, Tick};
use super::{Action, Configure, Goal, InPlace, Outcome, Phase, StageProgress, Stop};
use crate::model::{MachineConfigPool, Node, Snapshot};
use crate::stream::machine_config_pool::{owner, runs};

impl InPlace {
    /// The pool's nodes, wherever they are for now, each with the pool that has it.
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
        self.nodes(seen).any(|(node, pool)| {
            pool.name != self.pool.name || runs(node, &self.to) || node.is_updating()
        })
    }
}

impl<'a> Tick<'a> {
    pub(super) fn in_place(&mut self, work: &'a InPlace) -> Flow {
        let (phase, goal) = (self.progress().phase, self.progress().goal);
        if work.live_pool(self.seen).is_none() && goal == Goal::Finish {
            self.end_surges()?;
            self.remove_canary_pool(work)?;
            return self.advance(Phase::Finished);
        }
        let pool = self.config_pool(work)?;
        self.reopen_new_nodes()?;
        match (phase, goal) {
            (_, Goal::Rollback) => self.roll_back_in_place(work, pool),
            (Phase::Migrated, Goal::Finish) => {
                self.release_containerfile(pool, false)?;
                // A pause after the move may have reached the pool.
                self.hold_config_pool(pool, false)?;
                self.advance(Phase::Finished)
            }
            (Phase::Migrated, _) => self.reached(),
            _ => {
                self.run_stages()?;
                self.hand_back(work, pool)?;
                self.advance(Phase::Migrated)
            }
        }
    }

    pub(super) fn config_pool(&self, work: &InPlace) -> Flow<&'a MachineConfigPool> {
        match work.live_pool(self.seen) {
            Some(pool) => Continue(pool),
            None => self.stop_with(Stop {
                reason: format!("MachineConfigPool {} was deleted", work.pool),
                details: vec!["`osstream finish` closes the record".into()],
                objects: vec![work.pool.of_kind("MachineConfigPool")],
            }),
        }
    }

    /// All that disturbs no node: the stage's pool is rendered for the target, and built.
    pub(super) fn prepare_in_place(&mut self, work: &InPlace, stage: &StageProgress) -> Flow {
        let pool = self.config_pool(work)?;
        if work.canary_pool.is_some() && !stage.is_last {
            return self.prepare_canary_pool(work, pool);
        }
        for follower in &work.followers {
            if let Some(follower) = self.seen.machine_config_pools.get(follower)
                && follower.spec_stream.is_none()
            {
                return self.configure(follower, Configure::Stream(work.from.clone()));
            }
        }
        // Paused, so that no node starts before the build, the hooks and the window allow it.
        self.hold_config_pool(pool, true)?;
        if work.max_unavailable.is_some() && pool.max_unavailable != work.max_unavailable {
            return self.configure(pool, Configure::MaxUnavailable(work.max_unavailable));
        }
        if !work.is_set(pool) {
            return self.configure(pool, Configure::Stream(Some(work.to.clone())));
        }
        self.switch_containerfile(work, pool)?;
        let is_rendered = work.config_before.is_none()
            || pool.desired_config != work.config_before
            || pool.status_stream.as_ref() == Some(&work.to);
        self.await_image(pool, is_rendered, &work.to)
    }

    /// Goes on once the stage's nodes are on the target.
    pub(super) fn move_in_place(&mut self, work: &InPlace, stage: &StageProgress) -> Flow {
        let pool = self.config_pool(work)?;
        if work.canary_pool.is_some() && !stage.is_last {
            return self.move_canaries(work, pool, stage);
        }
        if !work.is_set(pool) {
            let stream = Configure::Stream(Some(work.to.clone()));
            return self.stop_for_config_revert(pool, stream);
        }
        let seen = self.seen;
        let own: Vec<_> = work.nodes(seen).filter(|(_, at)| at.name == pool.name).collect();
        if !stage.is_last {
            let has_started = |node: &Node| runs(node, &work.to) || node.is_updating();
            let started: Vec<_> = own.into_iter().filter(|(node, _)| has_started(node)).collect();
            self.hold_config_pool(pool, started.len() >= stage.covered())?;
            return self.await_nodes(pool, &started, stage.covered(), Some(&work.to));
        }
        self.hold_config_pool(pool, false)?;
        let all: Vec<_> = work.nodes(seen).collect();
        if own.iter().all(|(node, _)| readiness::is_done(seen, node, pool, Some(&work.to))) {
            self.recall_canaries(work)?;
        }
        let all: Vec<_> = all.into_iter().map(|(node, _)| (node, pool)).collect();
        self.await_nodes(pool, &all, all.len(), Some(&work.to))
    }

    /// Goes on once no further node can start.
    pub(super) fn rest_in_place(&mut self, work: &InPlace) -> Flow {
        let Some(pool) = work.live_pool(self.seen) else { return Continue(()) };
        let is_rolling_back = self.progress().goal == Goal::Rollback;
        let is_behind = |(node, pool): (&Arc<Node>, &MachineConfigPool)| {
            let stream = (!is_rolling_back).then_some(&*work.to);
            (!readiness::is_done(self.seen, node, pool, stream)).then(|| pool.name.clone())
        };
        let busy: Vec<_> = work.nodes(self.seen).filter_map(is_behind).collect();
        if let Some(canary) = self.canary_pool(work).filter(|c| !c.paused && busy.contains(&c.name))
        {
            return self.configure(canary, Configure::Pause(true));
        }
        if (work.is_set(pool) || is_rolling_back) && busy.contains(&pool.name) {
            self.hold_config_pool(pool, true)?;
        }
        Continue(())
    }

    /// Leaves the pool as we found it, but for its stream.
    fn hand_back(&mut self, work: &InPlace, pool: &MachineConfigPool) -> Flow {
        self.remove_canary_pool(work)?;
        if work.canary_pool.is_some() && pool.excludes_canaries() {
            return self.configure(pool, Configure::ExcludeCanaries(false));
        }
        if work.max_unavailable.is_some_and(|ours| pool.max_unavailable == Some(ours))
            && work.max_unavailable != work.max_unavailable_before
        {
            return self.configure(pool, Configure::MaxUnavailable(work.max_unavailable_before));
        }
        self.steer_where(|_| false)?;
        self.hold_config_pool(pool, false)
    }

    fn switch_containerfile(&mut self, work: &InPlace, pool: &MachineConfigPool) -> Flow {
        let mark = self.record.id.clone();
        let canary = work.canary_pool.clone().filter(|name| self.seen.layer_of(name).is_some());
        let containerfile = work.containerfile.clone();
        match self.seen.layer_of(&pool.name).filter(|_| !self.has_switched(pool)) {
            Some(layer) if canary.is_some() || containerfile.is_some() => {
                let layer = layer.object.name.clone();
                self.configure(
                    pool,
                    Configure::SwitchContainerfile { layer, canary, containerfile, mark },
                )
            }
            _ => Continue(()),
        }
    }

    fn release_containerfile(&mut self, pool: &MachineConfigPool, restore: bool) -> Flow {
        match self.seen.layer_of(&pool.name).filter(|_| self.has_switched(pool)) {
            Some(layer) => {
                let (layer, mark) = (layer.object.name.clone(), self.record.id.clone());
                self.configure(pool, Configure::ReleaseContainerfile { layer, restore, mark })
            }
            None => Continue(()),
        }
    }

    fn has_switched(&self, pool: &MachineConfigPool) -> bool {
        let layer = self.seen.layer_of(&pool.name).and_then(|host| host.layer());
        layer.is_some_and(|layer| layer.switched_by.as_ref() == Some(&self.record.id))
    }

    fn hold_config_pool(&mut self, pool: &MachineConfigPool, hold: bool) -> Flow {
        let write =
            |hold| Action::Configure { pool: pool.name.clone(), change: Configure::Pause(hold) };
        let ask = |tick: &mut Self| tick.configure(pool, Configure::Pause(hold));
        self.hold(hold, (pool.paused, pool.generation), write, ask)
    }

    /// Asks for a change whose effect is not seen, and ends the tick. Never twice: a change that
    /// was stored and is missing again has an opponent.
    fn configure(&mut self, pool: &MachineConfigPool, change: Configure) -> Flow {
        let action = Action::Configure { pool: pool.name.clone(), change: change.clone() };
        if let Some(Outcome::Stored { generation }) = self.memory.attempts.outcome(&action)
            && pool.generation >= *generation
        {
            return self.stop_for_config_revert(pool, change);
        }
        self.want(action)?;
        self.until(false)
    }

    fn stop_for_config_revert(&self, pool: &MachineConfigPool, change: Configure) -> Flow {
        let action = Action::Configure { pool: pool.name.clone(), change };
        self.stop_for_revert(&action, pool.object(), pool.gitops.as_ref(), None)
    }
}
