//! The way back of an in-place move: the same roll-out, to the stream before.

use std::ops::ControlFlow::Continue;

use super::InPlace;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Configure, Phase};
use crate::model::MachineConfigPool;
use crate::stream::machine_config_pool::{desired_stream, runs};

impl Tick<'_> {
    pub(super) fn roll_back_in_place(&mut self, work: &InPlace, pool: &MachineConfigPool) -> Flow {
        match self.progress().phase {
            Phase::RollingBack => {
                self.restore_stream(work, pool)?;
                self.return_nodes(work, pool)?;
                self.advance(Phase::RemovingClone)
            }
            Phase::RemovingClone => {
                self.hand_back(work, pool)?;
                self.unpin_followers(work, pool)?;
                self.advance(Phase::RolledBack)
            }
            _ => self.commit(|progress| progress.phase = Phase::RollingBack),
        }
    }

    /// Goes on once the pool is rendered and built for the stream that it had.
    fn restore_stream(&mut self, work: &InPlace, pool: &MachineConfigPool) -> Flow {
        let from = work.from.as_deref().unwrap_or("its earlier stream");
        if work.is_set(pool) {
            self.hold_config_pool(pool, true)?;
            let config =
                pool.desired_config.as_ref().filter(|_| pool.desired_config != work.config_before);
            if config.is_some() && config != self.progress().config_on_target.as_ref() {
                return self.commit(|progress| progress.config_on_target = config.cloned());
            }
            let unpinned = MachineConfigPool { spec_stream: None, ..pool.clone() };
            let would_return = desired_stream(self.seen, &unpinned).map(|d| d.stream) == work.from;
            let stream = work.from.clone().filter(|_| work.was_pinned || !would_return);
            return self.configure(pool, Configure::Stream(stream));
        }
        self.release_containerfile(pool, true)?;
        // We pause the pool before any write to it, so without our pause its image is as it was.
        if !self.progress().pool_paused {
            return Continue(());
        }
        let on_target = &self.progress().config_on_target;
        self.await_image(pool, on_target.is_none() || pool.desired_config != *on_target, from)
    }

    fn return_nodes(&mut self, work: &InPlace, pool: &MachineConfigPool) -> Flow {
        let seen = self.seen;
        let nodes: Vec<_> = work.nodes(seen).map(|(node, _)| (node, pool)).collect();
        if work.has_touched_a_node(seen) {
            if !self.is_window_open() {
                self.rest()?;
                return self.await_window_back();
            }
            self.set_resting(false)?;
            self.steer_where(|_| false)?;
            let moved = nodes
                .iter()
                .map(|(node, _)| *node)
                .filter(|node| runs(node, &work.to) || node.is_updating());
            self.guard(&moved.cloned().collect::<Vec<_>>())?;
        }
        self.recall_canaries(work)?;
        self.hold_config_pool(pool, false)?;
        self.await_nodes(pool, &nodes, nodes.len(), work.from.as_deref())?;
        self.end_surges()?;
        self.verify()
    }

    /// Only where they would come to the same stream without the pin.
    fn unpin_followers(&mut self, work: &InPlace, pool: &MachineConfigPool) -> Flow {
        let is_back = desired_stream(self.seen, pool).map(|desired| desired.stream) == work.from;
        let mut followers =
            work.followers.iter().filter_map(|n| self.seen.machine_config_pools.get(n));
        match followers.find(|follower| is_back && follower.spec_stream == work.from) {
            Some(follower) if work.from.is_some() => {
                self.configure(follower, Configure::Stream(None))
            }
            _ => Continue(()),
        }
    }
}
