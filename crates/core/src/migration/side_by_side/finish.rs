//! Takes emptied pools away, which is the one step that cannot be undone.

use std::ops::ControlFlow::Continue;

use super::recheck::PASSING_TROUBLE;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Outcome, Removal, RemovalMethod, Wait};
use crate::model::{Autoscaling, Name, NodePool, PoolSize};

impl Tick<'_> {
    /// Days may have passed since the move.
    fn confirm_still_migrated(&mut self) -> Flow {
        self.require_new_pools()?;
        let reason = match (self.note_displaced_kept_pods(), self.note_shortfalls()) {
            (0, 0) => {
                self.memory.obstructed_since = None;
                return Continue(());
            }
            (0, _) => "not every workload is as ready as before the move, so nothing was deleted",
            _ => "the kept pods may need the emptied nodes, so those were not removed",
        };
        if self.has_outlasted(PASSING_TROUBLE) {
            return self.stop(reason.into(), self.waits());
        }
        self.until(false)
    }

    pub fn remove_old_pools(&mut self) -> Flow {
        let handovers = self.record.plan.handovers();
        let kept_nodes = &self.progress().kept_nodes;
        let mut left = 0;
        for handover in handovers {
            let Some(pool) = self.live_pool(&handover.old, &handover.old_uid) else { continue };
            let (kept, emptied): (Vec<_>, Vec<_>) = self
                .seen
                .nodes_of(&pool.key.name)
                .partition(|node| kept_nodes.contains(&node.name));
            let size = kept.len() as u32;
            if size > 0 && emptied.is_empty() {
                if let Some(range) = self.progress().frozen.get(&pool.key.name) {
                    let range = Autoscaling { min: range.min.min(size), max: range.max };
                    left += usize::from(pool.gitops.is_none() && !self.autoscale(pool, range)?);
                }
                continue;
            }
            left += 1 + emptied.len();
            let method = if size > 0 { RemovalMethod::Shrink(size) } else { RemovalMethod::Delete };
            if !is_going(pool, method) {
                self.confirm_still_migrated()?;
            }
            let together = handovers.iter().map(|handover| handover.old.name.clone()).collect();
            self.remove(pool, method, together)?;
        }
        if left > 0 {
            self.stop_if_stalled(left)?;
        }
        self.until(left == 0)
    }

    pub fn remove(&mut self, pool: &NodePool, method: RemovalMethod, together: Vec<Name>) -> Flow {
        let key = &pool.key;
        if is_going(pool, method) {
            self.note(Wait::Removal { api: pool.api, pool: key.clone() });
            return Continue(());
        }
        if pool.is_paused(self.now) {
            let reason =
                format!("{} is paused, and removing a paused pool can hang", pool.object());
            return self.stop_for_pool(key, reason, pool.api.unpausing());
        }
        // Nodes are known by the pool's label, so one without it would go unchecked.
        let labelled = self.seen.nodes_of(&key.name).count();
        if labelled < pool.available as usize {
            self.note(Wait::Unaccounted {
                api: pool.api,
                pool: key.clone(),
                labelled,
                reported: pool.available,
            });
            return Continue(());
        }
        self.cordon_all()?;
        let kept_nodes = self.progress().kept_nodes.clone();
        let action = Action::Remove(Removal {
            api: pool.api,
            pool: key.clone(),
            uid: pool.uid.clone(),
            together,
            spared: kept_nodes.clone(),
            kept_nodes,
            method,
            by_git: pool.gitops.is_some(),
        });
        match &pool.gitops {
            Some(owner) if self.memory.attempts.outcome(&action) == Some(&Outcome::Done) => {
                let (pool, api, owner) = (key.clone(), pool.api, owner.clone());
                self.note(Wait::Prune { api, pool, owner, method });
                Continue(())
            }
            _ => self.want(action),
        }
    }
}

fn is_going(pool: &NodePool, method: RemovalMethod) -> bool {
    pool.deleting
        || matches!(method, RemovalMethod::Shrink(size) if pool.size == PoolSize::Fixed(size))
}
