//! New pools beside the old ones: provision, check again, cordon, drain, verify, finish.

mod finish;
mod kept;
pub(super) mod recheck;
mod rollback;
mod staged;

use std::ops::ControlFlow::Continue;

use super::stepper::{Flow, Tick};
use super::{Action, Goal, Handover, Phase, PoolChange, Wait};
use crate::model::{Autoscaling, Name, Node, NodePool, PoolSize, Target, labels};
use crate::text::span;

/// Taints of a node that says Ready but takes no pods yet.
const STARTUP_TAINTS: [&str; 5] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
];

pub(super) fn serves(node: &Node, target: Target) -> bool {
    node.ready
        && !node.deleting
        && target.is_met_by(node) == Some(true)
        && !STARTUP_TAINTS.iter().any(|taint| node.has_taint(taint))
}

impl Tick<'_> {
    pub(super) fn side_by_side(&mut self, to: &str) -> Flow {
        let (phase, goal) = (self.progress().phase, self.progress().goal);
        self.reopen_new_nodes()?;
        match phase {
            Phase::Provisioning => {
                self.provision(to)?;
                self.await_daemons()?;
                self.advance(Phase::Provisioned)
            }
            Phase::Provisioned => {
                self.provision(to)?;
                self.await_daemons()?;
                if goal == Goal::Provision {
                    return self.reached();
                }
                if self.record.plan.is_staged() {
                    return self.advance(Phase::Cordoning);
                }
                self.await_turn()?;
                self.recheck_before_cordon()?;
                let health = self.take_health();
                self.commit(|progress| {
                    (progress.phase, progress.health) = (Phase::Cordoning, health)
                })
            }
            Phase::Cordoning if self.record.plan.is_staged() => self.advance(Phase::Draining),
            Phase::Cordoning => {
                self.await_turn()?;
                self.require_new_pools()?;
                self.freeze_old_pools()?;
                let target = self.record.plan.target().unwrap_or(Target::stream(to));
                self.steer(|node| target.is_met_by(node) == Some(false))?;
                self.cordon_all()?;
                self.advance(Phase::Draining)
            }
            Phase::Draining | Phase::Verifying => {
                self.require_new_pools()?;
                self.freeze_old_pools()?;
                if self.record.plan.is_staged() {
                    self.run_stages()?;
                }
                self.watch_health()?;
                self.await_turn()?;
                self.await_somewhere_to_go(to)?;
                self.cordon_all()?;
                self.evacuate_and_verify()?;
                self.end_surges()?;
                self.await_no_failure()?;
                let kept = self.nodes_that_stay();
                self.commit(|progress| {
                    (progress.phase, progress.kept_nodes) = (Phase::Migrated, kept)
                })
            }
            Phase::Migrated => {
                self.settle()?;
                if goal != Goal::Finish {
                    return self.reached();
                }
                self.advance(Phase::Finishing)
            }
            Phase::Finishing => {
                self.remove_old_pools()?;
                self.advance(Phase::Finished)
            }
            _ => self.stop(format!("a side-by-side move has no phase {phase}"), Vec::new()),
        }
    }

    /// Goes on once every new pool has all its nodes, ready and on the target.
    pub(super) fn provision(&mut self, to: &str) -> Flow {
        let (mut ready, mut wanted, mut done) = (0, 0, true);
        for handover in self.record.plan.handovers() {
            let (has, needs, is_complete) = self.provision_pool(handover, to)?;
            (ready, wanted, done) = (ready + has, wanted + needs, done && is_complete);
        }
        self.count(ready, wanted, "new nodes ready");
        let limit = self.record.plan.timeouts.provision();
        if !done && self.is_stalled(0, limit) {
            let reason = format!("the new nodes were not ready within {}", span(limit));
            return self.stop(reason, self.waits());
        }
        self.until(done)
    }

    fn provision_pool(&mut self, handover: &Handover, to: &str) -> Flow<(usize, usize, bool)> {
        let (key, target, size) = (&handover.new, handover.target(to), self.size_by_now(handover));
        let Some(pool) = self.seen.node_pools.get(key) else {
            let Some(manifest) = &handover.manifest else {
                let reason = format!("{} no longer exists", self.named(key));
                return self.stop_for_pool(key, reason, "create it again, or roll back");
            };
            let mut manifest = manifest.clone();
            manifest["metadata"]["annotations"][labels::MIGRATION] = (*self.record.id).into();
            if size < handover.replicas {
                manifest["spec"]["replicas"] = size.into();
            }
            let templates = handover.templates.clone();
            self.want(Action::CreatePool { pool: key.clone(), manifest, templates })?;
            return Continue((0, size as usize, false));
        };
        let mut wanted = pool.replicas();
        if handover.manifest.is_some() {
            self.require_our_clone(pool, target)?;
            if wanted < size {
                wanted = size;
                self.change_pool(pool, PoolChange::Size(wanted))?;
            }
        }
        self.require_valid(pool)?;
        let nodes: Vec<_> = self.seen.nodes_of(&key.name).filter(|node| !node.deleting).collect();
        let stray = nodes.iter().find(|node| node.ready && target.is_met_by(node) != Some(true));
        if let Some(node) = stray.filter(|node| target.is_met_by(node).is_some()) {
            let reason = format!("new node {} {}, which is not {to}", node.name, target.miss(node));
            return self.stop_for_pool(key, reason, "check the pool's boot image, then roll back");
        }
        let ready = nodes.iter().filter(|node| serves(node, target)).count();
        let wanted = nodes.len().max(wanted as usize);
        if ready < wanted {
            let note = match stray {
                Some(node) => Some(format!("node {} {}", node.name, target.miss(node))),
                None => pool.complaint(),
            };
            self.note(Wait::Nodes { api: pool.api, pool: key.clone(), ready, wanted, note });
        }
        Continue((ready, wanted, ready == wanted))
    }

    pub(super) fn require_new_pools(&self) -> Flow {
        let is_gone = |key| self.seen.node_pools.get(key).is_none_or(|pool| pool.deleting);
        match self.record.plan.handovers().iter().find(|handover| is_gone(&handover.new)) {
            Some(Handover { new, .. }) => {
                let reason = format!("{}, which takes the pods, was deleted", self.named(new));
                self.stop_for_pool(new, reason, "roll back to reopen the old nodes")
            }
            None => Continue(()),
        }
    }

    /// A lone replica has no budget to stop its eviction into a pool whose nodes have all failed.
    pub(super) fn await_somewhere_to_go(&mut self, to: &str) -> Flow {
        if !self.memory.nodes_changed {
            return Continue(());
        }
        let is_dead = |handover: &&Handover| {
            self.size_by_now(handover) > 0
                && !self
                    .seen
                    .nodes_of(&handover.new.name)
                    .any(|node| serves(node, handover.target(to)))
        };
        let Some(handover) = self.record.plan.handovers().iter().find(is_dead) else {
            return Continue(());
        };
        let wanted = handover.replicas as usize;
        self.note(Wait::Nodes {
            api: self.api_of(&handover.new),
            pool: handover.new.clone(),
            ready: 0,
            wanted,
            note: None,
        });
        self.stop_if_stalled(usize::MAX)?;
        self.until(false)
    }

    /// An autoscaler would answer our evictions by growing the old pool.
    fn freeze_old_pools(&mut self) -> Flow {
        let mut done = true;
        for handover in self.record.plan.handovers() {
            let Some(pool) = self.live_pool(&handover.old, &handover.old_uid) else { continue };
            let PoolSize::Autoscaled(range) = pool.size else { continue };
            let name = &pool.key.name;
            if !self.progress().frozen.contains_key(name) {
                return self.commit(|progress| {
                    progress.frozen.insert(name.clone(), range);
                });
            }
            done = false;
            self.freeze(pool)?;
        }
        self.until(done)
    }

    /// Never below the nodes that it has, ready or not: shrinking would drain one of them.
    pub(super) fn freeze(&mut self, pool: &NodePool) -> Flow {
        let nodes = self.seen.nodes_of(&pool.key.name).count() as u32;
        self.change_pool(pool, PoolChange::Size(pool.replicas().max(nodes)))
    }

    /// Goes on once exactly the bystander nodes for which `avoid` holds carry our soft taint.
    pub(super) fn steer(&mut self, avoid: impl Fn(&Node) -> bool) -> Flow {
        let handovers = self.record.plan.handovers();
        let is_bystander =
            |pool: &Name| handovers.iter().all(|h| h.old.name != *pool && h.new.name != *pool);
        self.steer_where(|node| node.pool().is_some_and(is_bystander) && avoid(node))
    }

    pub(super) fn steer_where(&mut self, avoid: impl Fn(&Node) -> bool) -> Flow {
        let (mark, mut done) = (&self.record.id, true);
        for node in self.seen.nodes.values() {
            let taint = node.taints.iter().find(|taint| &*taint.key == labels::SOFT_TAINT);
            let away = avoid(node);
            // Another migration's taint does the job as well, and is not ours to remove.
            if taint.map_or(away, |taint| !away && taint.value == *mark) {
                done = false;
                self.want(Action::SoftTaint { node: node.name.clone(), mark: mark.clone(), away })?;
            }
        }
        self.until(done)
    }

    /// Hands the cluster back to its owners: only the emptied nodes stay closed.
    fn settle(&mut self) -> Flow {
        self.steer(|_| false)?;
        let kept = &self.progress().kept_nodes;
        self.uncordon(|node| kept.contains(&node.name))?;
        let mut done = true;
        for handover in self.record.plan.handovers() {
            if let Some(range) = handover.autoscaling
                && let Some(pool) = self.seen.node_pools.get(&handover.new)
            {
                done &= self.autoscale(pool, range)?;
            }
        }
        self.until(done)
    }

    /// Whether the pool autoscales. A range that someone has set meanwhile is left as it is.
    pub(super) fn autoscale(&mut self, pool: &NodePool, range: Autoscaling) -> Flow<bool> {
        let is_fixed = matches!(pool.size, PoolSize::Fixed(_)) && !pool.deleting;
        if is_fixed {
            self.change_pool(pool, PoolChange::Autoscale(range))?;
        }
        Continue(!is_fixed)
    }
}
