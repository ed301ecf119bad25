//! The stages of an in-place move.

use super::readiness;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::strategy::Stages;
use crate::migration::{Configure, Goal, InPlace, StageProgress};
use crate::model::Node;
use crate::stream::machine_config_pool::runs;

impl Stages for InPlace {
    /// Has the stage's pool rendered and built for the target, without updating a node.
    fn prepare_stage(&self, tick: &mut Tick, stage: &StageProgress) -> Flow {
        let pool = self.config_pool(tick)?;
        // Paused, so that no node starts before the build, the hooks and the window allow it, and
        // so that a new MachineConfig drains none beside the canaries.
        self.set_paused(tick, pool, true)?;
        if self.is_for_canaries(stage) {
            return self.prepare_canary_pool(tick, pool);
        }
        for follower in &self.followers {
            if let Some(follower) = tick.seen.machine_config_pools.get(follower)
                && follower.spec_stream.is_none()
            {
                return self.configure(tick, follower, Configure::Stream(self.from.clone()));
            }
        }
        if self.max_unavailable.is_some() && pool.max_unavailable != self.max_unavailable {
            return self.configure(tick, pool, Configure::MaxUnavailable(self.max_unavailable));
        }
        let config = pool.desired_config.as_ref();
        if !self.is_set(pool) {
            if config.is_some() && config != self.config_before(tick) {
                return tick.commit(|progress| progress.in_place.config_before = config.cloned());
            }
            return self.configure(tick, pool, Configure::Stream(Some(self.to.clone())));
        }
        self.switch_containerfile(tick, pool)?;
        let is_rendered = self.config_before(tick).is_none_or(|before| config != Some(before))
            || pool.status_stream.as_ref() == Some(&self.to);
        self.await_image(tick, pool, is_rendered, &self.to)
    }

    /// Continues once the stage's nodes are on the target.
    fn move_stage(&self, tick: &mut Tick, stage: &StageProgress) -> Flow {
        tick.protect_stage(stage)?;
        let pool = self.config_pool(tick)?;
        if self.is_for_canaries(stage) {
            return self.move_canaries(tick, pool, stage);
        }
        if !self.is_set(pool) {
            let stream = Configure::Stream(Some(self.to.clone()));
            return self.stop_for_config_revert(tick, pool, stream);
        }
        let seen = tick.seen;
        let own: Vec<_> = self.nodes(seen).filter(|(_, at)| at.name == pool.name).collect();
        if !stage.is_last {
            let has_started = |node: &Node| runs(node, &self.to) || node.is_updating();
            let started: Vec<_> = own.into_iter().filter(|(node, _)| has_started(node)).collect();
            self.set_paused(tick, pool, started.len() >= stage.covered())?;
            return self.await_nodes(tick, pool, &started, stage.covered(), Some(&self.to));
        }
        self.set_paused(tick, pool, false)?;
        let all: Vec<_> = self.nodes(seen).collect();
        if own.iter().all(|(node, _)| readiness::is_done(seen, node, pool, Some(&self.to))) {
            self.unlabel_canaries(tick)?;
        }
        let all: Vec<_> = all.into_iter().map(|(node, _)| (node, pool)).collect();
        self.await_nodes(tick, pool, &all, all.len(), Some(&self.to))
    }

    fn has_more_to_start(&self, tick: &Tick, stage: &StageProgress) -> bool {
        tick.has_nodes_to_start(stage)
            || (stage.is_last && tick.nodes_to_move().iter().any(|node| self.must_rejoin(node)))
    }

    /// Counts nodes. A canary counts until it has rejoined its pool.
    fn work_left(&self, tick: &Tick, stage: &StageProgress) -> usize {
        let rejoins = stage.is_last || tick.progress().goal == Goal::Rollback;
        let nodes = tick.nodes_to_move();
        tick.nodes_left() + nodes.iter().filter(|node| rejoins && self.must_rejoin(node)).count()
    }
}
