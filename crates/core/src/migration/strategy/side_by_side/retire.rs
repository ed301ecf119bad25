//! `--retire-early`: emptied nodes go at once, so that their machines need not be paid for twice.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, PoolChange, Record, Removal, RemovalMethod, SideBySide, Wait};
use crate::model::{Name, Node, NodePool, PoolSize, Snapshot};

/// How an old pool was shrunk. It is stored before the pool is written, for a rollback.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Retirement {
    /// What a rollback restores.
    pub size_before: u32,
    /// The size with and without the latest batch.
    pub from: u32,
    pub to: u32,
    pub batch: BTreeSet<Name>,
}

impl Record {
    /// Whether the node is empty and will be removed, so that it stays cordoned.
    pub(super) fn will_retire(&self, seen: &Snapshot, node: &Node) -> bool {
        self.plan.policy.retire_early
            && self.progress.stage.as_ref().is_some_and(|stage| stage.covers(&node.name))
            && self.empties(node)
            && !self.progress.side_by_side.kept_nodes.contains(&node.name)
            && node.unschedulable
            && !seen.pods_on(&node.name).any(|pod| pod.is_movable())
    }

    /// Whether the pool has already been shrunk to remove this node, which cannot be undone.
    pub(super) fn is_retiring(&self, seen: &Snapshot, node: &Node) -> bool {
        self.plan.handovers().iter().any(|handover| {
            let size = seen.node_pools.get(&handover.old).map(|pool| pool.size);
            self.progress.side_by_side.retired.get(&handover.old.name).is_some_and(|retirement| {
                retirement.batch.contains(&node.name)
                    && size == Some(PoolSize::Fixed(retirement.to))
            })
        })
    }
}

impl SideBySide {
    /// Continues once the emptied nodes are gone.
    pub(super) fn retire_emptied_nodes(&self, tick: &mut Tick) -> Flow {
        let (record, seen) = (tick.record, tick.seen);
        let is_spare =
            |node: &Arc<Node>| record.will_retire(seen, node) && !record.is_retiring(seen, node);
        if record.plan.watched && seen.nodes.values().any(is_spare) {
            tick.watch_health()?;
            tick.verify()?;
            tick.await_soak()?;
        }
        let left = self.start_retiring(tick)?;
        if left > 0 {
            tick.stop_if_stalled(left)?;
        }
        tick.wait_unless(left == 0)
    }

    /// Returns how many emptied nodes are still there.
    pub(super) fn start_retiring(&self, tick: &mut Tick) -> Flow<usize> {
        let (record, seen) = (tick.record, tick.seen);
        let mut left = 0;
        for handover in self.pools.iter().filter(|_| record.plan.policy.retire_early) {
            let Some(pool) = tick.live_pool(&handover.old, &handover.old_uid) else { continue };
            let emptied =
                seen.nodes_of(&pool.key.name).filter(|node| record.will_retire(seen, node));
            let emptied: BTreeSet<_> = emptied.map(|node| node.name.clone()).collect();
            left += emptied.len();
            if !emptied.is_empty() {
                tick.note_removal(pool);
                self.retire(tick, pool, emptied)?;
            }
        }
        Continue(left)
    }

    /// Sets the pool's size to the number of nodes that stay. Subtracting the emptied nodes from
    /// its size would remove a node with pods if someone has changed that size meanwhile.
    fn retire(&self, tick: &mut Tick, pool: &NodePool, emptied: BTreeSet<Name>) -> Flow {
        let name = &pool.key.name;
        let nodes = tick.seen.nodes_of(name).count().max(pool.available as usize);
        let to = nodes.saturating_sub(emptied.len()) as u32;
        let from = match pool.size {
            PoolSize::Fixed(size) if size > to => size,
            _ => return Continue(()),
        };
        let known = tick.progress().side_by_side.retired.get(name);
        let size_before = known.map_or(from, |known| known.size_before);
        let next = Retirement { size_before, from, to, batch: emptied };
        match known == Some(&next) {
            true => self.shrink(tick, pool, &next),
            false => {
                tick.commit(|progress| _ = progress.side_by_side.retired.insert(name.clone(), next))
            }
        }
    }

    fn shrink(&self, tick: &mut Tick, pool: &NodePool, retirement: &Retirement) -> Flow {
        self.require_no_data(tick, retirement.batch.iter())?;
        let others = tick.seen.nodes_of(&pool.key.name).map(|node| node.name.clone());
        let action = Action::Remove(Removal {
            api: pool.api,
            pool: pool.key.clone(),
            uid: pool.uid.clone(),
            together: vec![pool.key.name.clone()],
            kept_nodes: others.filter(|node| !retirement.batch.contains(node)).collect(),
            excluded_from_scale_down: tick.progress().side_by_side.kept_nodes.clone(),
            method: RemovalMethod::Shrink(retirement.to),
            by_git: false,
            groups: None,
        });
        tick.request_once(pool, action)
    }

    /// For a rollback: continues once each old pool has as many ready nodes as it had.
    pub(super) fn regrow_old_pools(&self, tick: &mut Tick) -> Flow {
        let mut missing = 0;
        for handover in &self.pools {
            let Some(retirement) = tick.progress().side_by_side.retired.get(&handover.old.name)
            else {
                continue;
            };
            let Some(pool) = tick.live_pool(&handover.old, &handover.old_uid) else { continue };
            let wanted = retirement.size_before as usize;
            let is_shrunk = pool.replicas() < retirement.size_before;
            let is_leaving = |node: &Arc<Node>| tick.record.is_retiring(tick.seen, node);
            let is_shrinking = tick.seen.nodes_of(&pool.key.name).any(is_leaving);
            if is_shrunk && !is_shrinking {
                tick.change_pool(pool, PoolChange::Size(retirement.size_before))?;
            }
            let serves = |node: &&Arc<Node>| node.ready && !node.deleting;
            let ready = tick.seen.nodes_of(&pool.key.name).filter(serves).count();
            if ready < wanted || is_shrunk {
                missing += wanted.saturating_sub(ready).max(1);
                tick.note(Wait::Nodes {
                    api: pool.api,
                    pool: pool.key.clone(),
                    ready,
                    wanted,
                    note: None,
                });
            }
        }
        if missing > 0 && tick.is_stalled(missing, tick.record.plan.timeouts.provision()) {
            return tick.stop("the retired nodes have not come back".into(), tick.waits());
        }
        tick.wait_unless(missing == 0)
    }
}
