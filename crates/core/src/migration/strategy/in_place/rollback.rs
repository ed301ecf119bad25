//! The way back of an in-place move: the same roll-out, to the stream before.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use super::readiness::has_config;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Configure, InPlace, Phase, Progress};
use crate::model::{MachineConfigPool, Node};
use crate::stream::machine_config_pool::{desired_stream, runs};

impl InPlace {
    pub(super) fn roll_back_in_place(&self, tick: &mut Tick, pool: &MachineConfigPool) -> Flow {
        match tick.progress().phase {
            Phase::RollingBack => {
                self.restore_stream(tick, pool)?;
                self.return_nodes(tick, pool)?;
                tick.advance(Phase::RemovingClone)
            }
            Phase::RemovingClone => {
                self.restore_settings(tick, pool)?;
                self.unpin_followers(tick, pool)?;
                tick.advance(Phase::RolledBack)
            }
            _ => tick.commit(|progress| progress.phase = Phase::RollingBack),
        }
    }

    /// Continues once the pool is rendered and built for the stream that it had.
    fn restore_stream(&self, tick: &mut Tick, pool: &MachineConfigPool) -> Flow {
        let from = self.from.as_deref().unwrap_or("its earlier stream");
        if self.is_set(pool) {
            self.set_paused(tick, pool, true)?;
            let config =
                pool.desired_config.as_ref().filter(|it| Some(*it) != self.config_before(tick));
            if config.is_some() && config != tick.progress().in_place.config_on_target.as_ref() {
                return tick
                    .commit(|progress| progress.in_place.config_on_target = config.cloned());
            }
            let unpinned = MachineConfigPool { spec_stream: None, ..pool.clone() };
            let would_return = desired_stream(tick.seen, &unpinned).map(|d| d.stream) == self.from;
            let stream = self.from.clone().filter(|_| self.was_pinned || !would_return);
            return self.configure(tick, pool, Configure::Stream(stream));
        }
        self.release_containerfile(tick, pool, true)?;
        // Only a stage of the pool's own changes its image, and that pauses it first.
        let Progress { pool_paused, stage, .. } = tick.progress();
        if !pool_paused || stage.as_ref().is_some_and(|stage| self.is_for_canaries(stage)) {
            return Continue(());
        }
        let on_target = &tick.progress().in_place.config_on_target;
        let is_rendered = on_target.is_none() || pool.desired_config != *on_target;
        if is_rendered {
            // Before the image, since none is built or reused while a node of the pool is degraded.
            self.recall_failed_nodes(tick, pool)?;
        }
        self.await_image(tick, pool, is_rendered, from)
    }

    /// Asks each node whose update has failed for the config that it had. The Machine Config
    /// Operator gives no new config to a node that its own drain has cordoned. The node's daemon
    /// then undoes the update and uncordons it, so no pod lands on a broken host.
    fn recall_failed_nodes(&self, tick: &mut Tick, pool: &MachineConfigPool) -> Flow {
        if pool.is_managed_by_osstream {
            return Continue(());
        }
        for (node, owner) in self.nodes(tick.seen) {
            let Some(config) = node.config.as_ref().filter(|it| it.failure.is_some()) else {
                continue;
            };
            let is_heading_back = pool.desired_config.as_ref() == Some(&config.desired);
            if owner.name == pool.name && !is_heading_back && !config.has_desired() {
                tick.request(Action::Recall {
                    node: node.name.clone(),
                    from: config.desired.clone(),
                })?;
            }
        }
        Continue(())
    }

    fn return_nodes(&self, tick: &mut Tick, pool: &MachineConfigPool) -> Flow {
        let seen = tick.seen;
        let nodes: Vec<_> = self.nodes(seen).map(|(node, _)| (node, pool)).collect();
        let has_canaries = self.has_canaries(seen);
        if self.has_touched_a_node(seen) || has_canaries {
            if !tick.is_window_open() {
                tick.quiesce()?;
                return tick.await_window_back(self);
            }
            tick.set_quiesced(false)?;
            tick.soft_taint_where(|_| false)?;
            // The pause may also have held back a new MachineConfig.
            let is_due = |node: &&Arc<Node>| {
                runs(node, &self.to) || node.is_updating() || !has_config(seen, node, pool)
            };
            let due: Vec<_> = nodes.iter().map(|(node, _)| *node).filter(is_due).cloned().collect();
            // Once the nodes are let go, a stop would no longer hold them.
            if pool.paused || has_canaries {
                tick.require_no_outage("the rollback", &due)?;
            }
            tick.protect_workloads(&due)?;
        }
        // The controller reports when it has observed a pause, but not that a label is gone.
        self.pause_canary_pool(tick)?;
        self.unlabel_canaries(tick)?;
        self.await_pause(tick, pool)?;
        self.set_paused(tick, pool, false)?;
        self.recall_failed_nodes(tick, pool)?;
        self.await_nodes(tick, pool, &nodes, nodes.len(), self.from.as_deref())?;
        tick.end_surges()?;
        tick.verify()
    }

    /// Unsets the stream of the pools that were pinned for the move, if they then stay on the same
    /// stream.
    fn unpin_followers(&self, tick: &mut Tick, pool: &MachineConfigPool) -> Flow {
        let is_back = desired_stream(tick.seen, pool).map(|desired| desired.stream) == self.from;
        let mut followers =
            self.followers.iter().filter_map(|n| tick.seen.machine_config_pools.get(n));
        match followers.find(|follower| is_back && follower.spec_stream == self.from) {
            Some(follower) if self.from.is_some() => {
                self.configure(tick, follower, Configure::Stream(None))
            }
            _ => Continue(()),
        }
    }
}
