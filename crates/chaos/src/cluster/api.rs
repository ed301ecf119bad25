//! Applies each action, with the preconditions and outcomes that it has on a live cluster.

use std::sync::Arc;

use osstream_core::merge_patch::merged;
use osstream_core::migration::{Action, Outcome, Removal, RemovalMethod, obstacles};
use osstream_core::model::{Key, Name, NodePool, Object, Pod};
use osstream_sim::Store;
use serde_json::{Value, json};

use super::{Cluster, runs_new};
use crate::scenario::Defect;

fn found(exists: bool) -> Outcome {
    if exists { Outcome::Done } else { Outcome::Gone }
}

fn stored(generation: Option<i64>) -> Outcome {
    generation.map_or(Outcome::Gone, |generation| Outcome::Stored { generation })
}

impl Cluster {
    pub fn apply(&mut self, action: &Action) -> Outcome {
        match action {
            Action::CreatePool { pool, manifest, .. } => self.create_pool(pool, manifest),
            Action::ChangePool { api, pool, change, .. } => {
                stored(self.patch_pool(pool, &change.patch_for(*api)))
            }
            Action::Evict { pod, uid, .. } => self.evict(pod, uid),
            Action::Remove(removal) => match obstacles(&self.state, removal) {
                obstacles if obstacles.is_empty() => self.remove(removal),
                obstacles => Outcome::Obstructed(obstacles),
            },
            Action::Write(write) => self.write(write),
            Action::Mark { node, mark, what, is_wanted } => {
                self.mark(node, mark, *what, *is_wanted)
            }
            Action::Configure { pool, change } => self.configure(pool, change),
            Action::Surge { pod, uid, start } => self.surge(pod, uid, *start),
            Action::TemporaryBudget { budget, pool, selector } => {
                self.set_temporary_budget(budget, pool, selector.as_ref())
            }
            Action::TakeEvictionLease { holder, expired } => {
                self.acquire_eviction_lease(holder, expired.as_deref())
            }
            Action::Scale { .. } => Outcome::Rejected("nothing was scaled up".into()),
            Action::Call(_) if self.defect == Some(Defect::HookFails) => {
                Outcome::Rejected("it exited with 1".into())
            }
            Action::Call(_) => Outcome::Done,
            Action::Query { .. } => {
                let has_begun = self.state.nodes.values().any(|node| runs_new(node));
                let suffers = has_begun && self.defect == Some(Defect::ErrorsRise);
                Outcome::Measured(vec![if suffers { 9.0 } else { 1.0 }])
            }
            Action::ReadLog { .. } | Action::ReadStatus(_) => Outcome::Lines(Vec::new()),
            Action::Label { node, labels } => self.label(node, labels),
            Action::Recall { node, from } => self.recall(node, from),
            Action::Cordon { node, mark } => self.cordon(node, mark),
            Action::Uncordon { node, mark } => self.uncordon(node, mark),
            Action::SoftTaint { node, mark, away } => self.set_soft_taint(node, mark, *away),
        }
    }

    pub fn create_pool(&mut self, key: &Key, manifest: &Value) -> Outcome {
        if !self.state.node_pools.contains_key(key) {
            let identity = json!({"metadata": {"uid": key.name, "generation": 1}});
            match NodePool::from_manifest(merged(manifest, &identity)) {
                Ok(pool) => self.put(Object::NodePool(Arc::new(pool))),
                Err(cause) => return Outcome::Rejected(cause.to_string()),
            }
        }
        Outcome::Done
    }

    /// Removes the nodes or the pool without checking for obstacles.
    pub fn remove(&mut self, removal: &Removal) -> Outcome {
        if let Some((_, deletions)) = removal.groups.as_deref() {
            deletions.iter().for_each(|write| drop(self.write(write)));
            return Outcome::Done;
        }
        match removal.method {
            RemovalMethod::Shrink(size) => {
                self.marked.extend(removal.nodes(&self.state).map(|node| node.name.clone()));
                let patch = json!({"spec": {"replicas": size, "autoScaling": null}});
                stored(self.patch_pool(&removal.pool, &patch))
            }
            RemovalMethod::Delete => {
                let patch = json!({"metadata": {"deletionTimestamp": "2027-01-15T08:00:00Z"}});
                found(self.patch_pool(&removal.pool, &patch).is_some())
            }
        }
    }

    fn surge(&mut self, key: &Key, uid: &Name, surged: bool) -> Outcome {
        let Some(pod) = self.state.pod(key) else { return Outcome::Gone };
        if pod.uid == *uid {
            self.put(Object::Pod(Arc::new(Pod { surged, ..Pod::clone(pod) })));
        }
        Outcome::Done
    }

    fn acquire_eviction_lease(&mut self, holder: &str, expired: Option<&str>) -> Outcome {
        match &self.eviction_lease {
            Some((other, version)) if other != holder && expired != Some(&version.to_string()) => {
                Outcome::Held { by: other.clone(), version: version.to_string().into() }
            }
            _ => {
                self.eviction_lease = Some((holder.into(), self.now));
                Outcome::Done
            }
        }
    }
}
