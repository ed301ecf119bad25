//! Creates the new pools, and waits for their nodes.

use std::ops::ControlFlow::Continue;

use crate::migration::nodes::serves;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Handover, PoolChange, SideBySide, Wait};
use crate::model::{NodePool, Target, labels};
use crate::text::span;

impl SideBySide {
    /// Continues once every new pool has all its nodes, ready and on the target.
    pub(super) fn provision(&self, tick: &mut Tick) -> Flow {
        let (mut ready, mut wanted, mut done) = (0, 0, true);
        for handover in &self.pools {
            let (has, needs, is_complete) = self.provision_pool(tick, handover)?;
            (ready, wanted, done) = (ready + has, wanted + needs, done && is_complete);
        }
        tick.count(ready, wanted, "new nodes ready");
        let limit = tick.record.plan.timeouts.provision();
        if !done && tick.is_stalled(0, limit) {
            let reason = format!("the new nodes were not ready within {}", span(limit));
            return tick.stop(reason, tick.waits());
        }
        tick.wait_unless(done)
    }

    fn provision_pool(&self, tick: &mut Tick, handover: &Handover) -> Flow<(usize, usize, bool)> {
        let (key, target, size) =
            (&handover.new, handover.target(&self.to), self.size_by_now(tick, handover));
        let Some(pool) = tick.seen.node_pools.get(key) else {
            let Some(manifest) = &handover.manifest else {
                let reason = format!("{} no longer exists", tick.named(key));
                return tick.stop_for_pool(key, reason, "create it again, or roll back");
            };
            let mut manifest = manifest.clone();
            manifest["metadata"]["annotations"][labels::MIGRATION] = (*tick.record.id).into();
            if size < handover.replicas {
                manifest["spec"]["replicas"] = size.into();
            }
            let templates = handover.templates.clone();
            tick.request(Action::CreatePool { pool: key.clone(), manifest, templates })?;
            return Continue((0, size as usize, false));
        };
        let mut wanted = pool.replicas();
        if handover.manifest.is_some() {
            self.require_created_pool(tick, pool, target)?;
            if wanted < size {
                wanted = size;
                tick.change_pool(pool, PoolChange::Size(wanted))?;
            }
        }
        tick.require_valid(pool)?;
        let nodes: Vec<_> = tick.seen.nodes_of(&key.name).filter(|node| !node.deleting).collect();
        let stray = nodes.iter().find(|node| node.ready && target.is_met_by(node) != Some(true));
        if let Some(node) = stray.filter(|node| target.is_met_by(node).is_some()) {
            let reason =
                format!("new node {} {}, which is not {}", node.name, target.miss(node), self.to);
            return tick.stop_for_pool(key, reason, "check the pool's boot image, then roll back");
        }
        let ready = nodes.iter().filter(|node| serves(node, target)).count();
        let wanted = nodes.len().max(wanted as usize);
        if ready < wanted {
            let note = match stray {
                Some(node) => Some(format!("node {} {}", node.name, target.miss(node))),
                None => pool.complaint(),
            };
            tick.note(Wait::Nodes { api: pool.api, pool: key.clone(), ready, wanted, note });
        }
        Continue((ready, wanted, ready == wanted))
    }

    pub(super) fn require_new_pools(&self, tick: &Tick) -> Flow {
        let is_gone = |key| tick.seen.node_pools.get(key).is_none_or(|pool| pool.deleting);
        match self.pools.iter().find(|handover| is_gone(&handover.new)) {
            Some(Handover { new, .. }) => {
                let reason = format!("{}, which takes the pods, was deleted", tick.named(new));
                tick.stop_for_pool(new, reason, "roll back to uncordon the old nodes")
            }
            None => Continue(()),
        }
    }

    /// Waits while a new pool has no ready node. Nothing else would keep a pod without a budget
    /// from being evicted with nowhere to go.
    pub(super) fn await_ready_new_node(&self, tick: &mut Tick) -> Flow {
        if !tick.memory.nodes_changed {
            return Continue(());
        }
        let is_dead = |handover: &&Handover| {
            self.size_by_now(tick, handover) > 0
                && !tick
                    .seen
                    .nodes_of(&handover.new.name)
                    .any(|node| serves(node, handover.target(&self.to)))
        };
        let Some(handover) = self.pools.iter().find(is_dead) else {
            return Continue(());
        };
        let wanted = handover.replicas as usize;
        tick.note(Wait::Nodes {
            api: tick.api_of(&handover.new),
            pool: handover.new.clone(),
            ready: 0,
            wanted,
            note: None,
        });
        tick.stop_if_stalled(usize::MAX)?;
        tick.wait_unless(false)
    }

    pub(super) fn require_created_pool(
        &self,
        tick: &Tick,
        pool: &NodePool,
        target: Target,
    ) -> Flow {
        let (key, object) = (&pool.key, pool.object());
        if pool.annotation(labels::MIGRATION) != Some(&tick.record.id) {
            let reason = format!("{object} exists, but this migration did not make it");
            return tick.stop_for_pool(key, reason, "roll back, then use --new-name or --into");
        }
        match (target.image, pool.image.as_deref()) {
            (Some(wanted), Some(image)) if image != wanted => tick.stop_for_pool(
                key,
                format!("the template of {object} has the image {image:?}, not {wanted}"),
                "roll back; for a topology, set the variable or class of the image with --patch",
            ),
            (None, _) if pool.spec_stream.as_deref() != Some(target.name) => tick.stop_for_pool(
                key,
                format!(
                    "the API server did not store spec.osImageStream {} on {object}",
                    target.name
                ),
                "roll back, and turn on the OSStreams feature gate of the HyperShift operator",
            ),
            _ => Continue(()),
        }
    }
}
