//! `--retire-early`: emptied nodes go at once, so that their machines need not be paid for twice.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, PoolChange, Record, Removal, RemovalMethod, Wait};
use crate::model::{Name, Node, NodePool, PoolSize, Snapshot};

/// What an old pool has given up. It is stored before it is written, for a rollback.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Retirement {
    /// What a rollback restores.
    pub size_before: u32,
    /// The size with and without the latest batch.
    pub from: u32,
    pub to: u32,
    pub batch: BTreeSet<Name>,
}

impl Record {
    /// Whether the node is emptied, and stays closed because it is to go.
    pub(crate) fn will_retire(&self, seen: &Snapshot, node: &Node) -> bool {
        self.plan.policy.retire_early
            && self.progress.stage.as_ref().is_some_and(|stage| stage.covers(&node.name))
            && self.empties(node)
            && !self.progress.kept_nodes.contains(&node.name)
            && node.unschedulable
            && !seen.pods_on(&node.name).any(|pod| pod.is_movable())
    }

    /// Whether its pool has been shrunk for it, so that it goes whatever we do now.
    pub(crate) fn is_retiring(&self, seen: &Snapshot, node: &Node) -> bool {
        self.plan.handovers().iter().any(|handover| {
            let size = seen.node_pools.get(&handover.old).map(|pool| pool.size);
            self.progress.retired.get(&handover.old.name).is_some_and(|retirement| {
                retirement.batch.contains(&node.name)
                    && size == Some(PoolSize::Fixed(retirement.to))
            })
        })
    }
}

impl Tick<'_> {
    /// Goes on once the emptied nodes are gone.
    pub fn retire_emptied_nodes(&mut self) -> Flow {
        let (record, seen) = (self.record, self.seen);
        let is_spare =
            |node: &Arc<Node>| record.will_retire(seen, node) && !record.is_retiring(seen, node);
        if record.plan.watched && seen.nodes.values().any(is_spare) {
            self.watch_health()?;
            self.verify()?;
            self.await_soak()?;
        }
        let left = self.start_retiring()?;
        if left > 0 {
            self.stop_if_stalled(left)?;
        }
        self.until(left == 0)
    }

    /// Returns how many emptied nodes are still there.
    pub fn start_retiring(&mut self) -> Flow<usize> {
        let (record, seen) = (self.record, self.seen);
        let mut left = 0;
        for handover in record.plan.handovers().iter().filter(|_| record.plan.policy.retire_early) {
            let Some(pool) = self.live_pool(&handover.old, &handover.old_uid) else { continue };
            let emptied =
                seen.nodes_of(&pool.key.name).filter(|node| record.will_retire(seen, node));
            let emptied: BTreeSet<_> = emptied.map(|node| node.name.clone()).collect();
            left += emptied.len();
            if !emptied.is_empty() {
                self.note(Wait::Removal { api: pool.api, pool: pool.key.clone() });
                self.retire(pool, emptied)?;
            }
        }
        Continue(left)
    }

    /// Shrinks the pool to the nodes that stay. To take the emptied ones off its size would cost
    /// a node with pods wherever someone has changed that size meanwhile.
    fn retire(&mut self, pool: &NodePool, emptied: BTreeSet<Name>) -> Flow {
        let name = &pool.key.name;
        let nodes = self.seen.nodes_of(name).count().max(pool.available as usize);
        let to = nodes.saturating_sub(emptied.len()) as u32;
        let from = match pool.size {
            PoolSize::Fixed(size) if size > to => size,
            _ => return Continue(()),
        };
        let known = self.progress().retired.get(name);
        let size_before = known.map_or(from, |known| known.size_before);
        let next = Retirement { size_before, from, to, batch: emptied };
        match known == Some(&next) {
            true => self.shrink(pool, &next),
            false => self.commit(|progress| _ = progress.retired.insert(name.clone(), next)),
        }
    }

    fn shrink(&mut self, pool: &NodePool, retirement: &Retirement) -> Flow {
        self.require_no_data(retirement.batch.iter())?;
        let others = self.seen.nodes_of(&pool.key.name).map(|node| node.name.clone());
        let action = Action::Remove(Removal {
            api: pool.api,
            pool: pool.key.clone(),
            uid: pool.uid.clone(),
            together: vec![pool.key.name.clone()],
            kept_nodes: others.filter(|node| !retirement.batch.contains(node)).collect(),
            excluded_from_scale_down: self.progress().kept_nodes.clone(),
            method: RemovalMethod::Shrink(retirement.to),
            by_git: false,
        });
        self.want_once(pool, action)
    }

    /// For a rollback: goes on once each old pool has as many ready nodes as it had.
    pub fn regrow_old_pools(&mut self) -> Flow {
        let mut missing = 0;
        for handover in self.record.plan.handovers() {
            let Some(retirement) = self.progress().retired.get(&handover.old.name) else {
                continue;
            };
            let Some(pool) = self.live_pool(&handover.old, &handover.old_uid) else { continue };
            let wanted = retirement.size_before as usize;
            let is_shrunk = pool.replicas() < retirement.size_before;
            let is_leaving = |node: &Arc<Node>| self.record.is_retiring(self.seen, node);
            let is_shrinking = self.seen.nodes_of(&pool.key.name).any(is_leaving);
            if is_shrunk && !is_shrinking {
                self.change_pool(pool, PoolChange::Size(retirement.size_before))?;
            }
            let serves = |node: &&Arc<Node>| node.ready && !node.deleting;
            let ready = self.seen.nodes_of(&pool.key.name).filter(serves).count();
            if ready < wanted || is_shrunk {
                missing += wanted.saturating_sub(ready).max(1);
                self.note(Wait::Nodes {
                    api: pool.api,
                    pool: pool.key.clone(),
                    ready,
                    wanted,
                    note: None,
                });
            }
        }
        if missing > 0 && self.is_stalled(missing, self.record.plan.timeouts.provision()) {
            return self.stop("the retired nodes have not come back".into(), self.waits());
        }
        self.until(missing == 0)
    }
}
