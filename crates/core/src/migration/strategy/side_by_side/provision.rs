//! Creates the new pools, and waits for their nodes.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use crate::checks::OLD_POOL_CHANGED;
use crate::migration::nodes::serves;
use crate::migration::stepper::{FirstRollout, Flow, Tick};
use crate::migration::{Action, Handover, PoolChange, SideBySide, Wait, after};
use crate::model::{Name, NodePool, Target, labels};
use crate::pool::Step;
use crate::text::span;

/// How long the Node Tuning Operator may take to make its config once the first nodes are ready.
const SECOND_ROLLOUT_DELAY: Duration = Duration::from_secs(5 * 60);

/// What a pool's controller reports.
enum Trouble {
    /// The pool is not complete, even if its nodes are ready.
    Blocks(String),
    Explains(String),
}

impl SideBySide {
    /// Continues once every new pool has all its nodes, ready and on the target.
    pub(super) fn provision(&self, tick: &mut Tick) -> Flow {
        self.require_unchanged_old_pools(tick)?;
        let (mut ready, mut wanted, mut done) = (0, 0, true);
        for handover in &self.pools {
            let (has, needs, is_complete) = self.provision_pool(tick, handover)?;
            (ready, wanted, done) = (ready + has, wanted + needs, done && is_complete);
        }
        tick.count(ready, wanted, "new nodes ready");
        let limit = tick.record.plan.timeouts.provision();
        // A second roll-out replaces one node at a time, and each gets the whole timeout.
        let first = tick.memory.timers.first_rollout.as_ref().map(|first| &first.nodes);
        let is_left = |node: &&Name| tick.seen.nodes.contains_key(*node);
        let left = first.map_or(usize::MAX, |nodes| nodes.iter().filter(is_left).count());
        if !done && tick.is_stalled(left, limit) {
            let reason = format!("the new nodes were not ready within {}", span(limit));
            return tick.stop(reason, tick.waits());
        }
        tick.wait_unless(done)
    }

    fn provision_pool(&self, tick: &mut Tick, handover: &Handover) -> Flow<(usize, usize, bool)> {
        let (key, target, size) =
            (&handover.new, handover.target(&self.to), self.size_by_now(tick, handover));
        if handover.groups.is_some() {
            let next = handover.take_step(tick, Step::Provide(size))?;
            return self.await_nodes(tick, handover, size, next.map(Trouble::Blocks));
        }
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
        // Its controller would drain the very nodes that the pods are about to go to.
        let update = pool.update_under_way().and_then(|kind| pool.condition(kind));
        if let Some(first) = tick.memory.timers.first_rollout.as_mut() {
            first.is_followed |= update.is_some();
        }
        let trouble = match (update, pool.complaint()) {
            (Some(update), complaint) => {
                Some(Trouble::Blocks(complaint.unwrap_or(update.to_string())))
            }
            (None, complaint) => complaint.map(Trouble::Explains),
        };
        self.await_nodes(tick, handover, wanted, trouble)
    }

    /// How many of the new nodes are ready, how many must be, and whether the pool is complete.
    fn await_nodes(
        &self,
        tick: &mut Tick,
        handover: &Handover,
        wanted: u32,
        trouble: Option<Trouble>,
    ) -> Flow<(usize, usize, bool)> {
        let (key, target) = (&handover.new, handover.target(&self.to));
        let nodes: Vec<_> = tick.seen.nodes_of(&key.name).filter(|node| !node.deleting).collect();
        let stray = nodes.iter().find(|node| node.ready && target.is_met_by(node) != Some(true));
        if let Some(node) = stray.filter(|node| target.is_met_by(node).is_some()) {
            let reason =
                format!("new node {} {}, which is not {}", node.name, target.miss(node), self.to);
            return tick.stop_for_pool(key, reason, "check the pool's boot image, then roll back");
        }
        let ready = nodes.iter().filter(|node| serves(node, target)).count();
        let wanted = nodes.len().max(wanted as usize);
        let is_complete = ready == wanted && !matches!(trouble, Some(Trouble::Blocks(_)));
        if !is_complete {
            let unready = nodes.iter().find(|node| !node.ready);
            let note = match stray {
                Some(node) => Some(format!("node {} {}", node.name, target.miss(node))),
                None => {
                    let unready = unready.map(|node| format!("node {} is not ready", node.name));
                    let cause = trouble.map(|(Trouble::Blocks(it) | Trouble::Explains(it))| it);
                    unready
                        .into_iter()
                        .chain(cause)
                        .reduce(|node, cause| format!("{node}; {cause}"))
                }
            };
            tick.note(Wait::Nodes {
                api: tick.api_of(key),
                pool: key.clone(),
                ready,
                wanted,
                note,
            });
        }
        Continue((ready, wanted, is_complete))
    }

    /// Called while every new node is ready. Continues once a pool that is rolled again soon after
    /// it first comes up has been, or has had time to begin.
    pub(super) fn await_second_rollout(&self, tick: &mut Tick) -> Flow {
        let seen = tick.seen;
        let clones = self.pools.iter().filter(|handover| handover.manifest.is_some());
        let mut pools = clones.filter_map(|handover| seen.node_pools.get(&handover.new));
        let rolls_twice = |pool: &&Arc<NodePool>| {
            pool.api.can().side_by_side.is_some_and(|kind| kind.rolls_twice(seen, pool))
        };
        let Some(pool) = pools.find(rolls_twice) else { return Continue(()) };
        let nodes: Vec<_> = seen.nodes_of(&pool.key.name).map(|node| node.name.clone()).collect();
        let (size, ended) = (nodes.len(), tick.now);
        let first = &mut tick.memory.timers.first_rollout;
        let first = first.get_or_insert(FirstRollout { ended, nodes, is_followed: false });
        let until = after(first.ended, SECOND_ROLLOUT_DELAY);
        if first.is_followed || tick.has_come(until) {
            return Continue(());
        }
        let note = Some(format!("its tuning may roll them again, until {until:.0}"));
        let (api, pool) = (pool.api, pool.key.clone());
        tick.wait_for(Wait::Nodes { api, pool, ready: size, wanted: size, note })
    }

    /// Stops if someone has edited an old pool since it was cloned, since the clone lacks the edit.
    pub(super) fn require_unchanged_old_pools(&self, tick: &Tick) -> Flow {
        for handover in &self.pools {
            let Some(pool) = tick.live_pool(&handover.old, &handover.old_uid) else { continue };
            let (rule, object) = (&OLD_POOL_CHANGED, pool.object());
            if handover.old_spec.as_ref().is_some_and(|spec| *spec != pool.spec_digest(tick.seen))
                && !tick.record.plan.accepts(rule.id, std::slice::from_ref(&object))
            {
                let (old, new) = (&handover.old, &handover.new.name);
                let reason =
                    format!("the spec of {object} has changed since {new} was cloned from it");
                let remedy = format!(
                    "make the same change to {new} and add --accept {}, or roll back",
                    rule.id
                );
                return tick.stop_for_pool(old, reason, &remedy);
            }
        }
        Continue(())
    }

    pub(super) fn require_new_pools(&self, tick: &Tick) -> Flow {
        let is_gone = |key| tick.seen.node_pools.get(key).is_none_or(|pool| pool.deleting);
        // A group is known only by its nodes.
        let is_expected = |handover: &&Handover| handover.groups.is_none() || handover.replicas > 0;
        match self.pools.iter().filter(is_expected).find(|handover| is_gone(&handover.new)) {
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
            note: tick.seen.node_pools.get(&handover.new).and_then(|pool| pool.complaint()),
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
