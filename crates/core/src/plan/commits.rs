//! A move as changes to a Git repository, for pools that Argo CD or Flux applies.

use serde_json::Value;

use super::clone::as_written;
use crate::migration::{Plan, PoolChange, Work};
use crate::model::{Key, NodePool, PoolSize, Snapshot};

/// One commit: the manifests that it adds or replaces, and the pools that it removes.
#[derive(Debug, PartialEq)]
pub struct Commit {
    pub name: &'static str,
    /// When to merge it.
    pub when: &'static str,
    pub write: Vec<(Key, Value)>,
    pub remove: Vec<Key>,
}

pub fn commits(seen: &Snapshot, plan: &Plan) -> Vec<Commit> {
    let changed = |pool: &NodePool, patch: &Value| {
        let mut manifest = as_written(pool);
        json_patch::merge(&mut manifest, patch);
        (pool.key.clone(), manifest)
    };
    let commit = |name, when| Commit { name, when, write: Vec::new(), remove: Vec::new() };
    let keep = match &plan.work {
        Work::SideBySide { keep, .. } => keep,
        Work::Drain { .. } => return Vec::new(),
        Work::Rolling { pool, patch, .. } => {
            let write =
                seen.node_pools.get(pool).map(|pool| changed(pool, patch)).into_iter().collect();
            let when = "Merge it to start the roll-out; `osstream migrate` then follows it.";
            return vec![Commit { write, ..commit("1-set-stream", when) }];
        }
    };
    let mut add = commit("1-add-new-pool", "Merge it first.");
    let mut freeze = commit("2-freeze-old-pool", "Merge it, then run `osstream migrate`.");
    let mut remove = commit(
        "3-remove-old-pool",
        "Run `osstream finish`, and merge this when it says that the pool is empty.",
    );
    for handover in plan.handovers() {
        let Some(old) = seen.node_pools.get(&handover.old) else { continue };
        if let Some(manifest) = &handover.manifest {
            add.write.push((handover.new.clone(), manifest.clone()));
            if let Some(range) = handover.autoscaling {
                let mut manifest = manifest.clone();
                json_patch::merge(&mut manifest, &PoolChange::Autoscale(range).patch());
                remove.write.push((handover.new.clone(), manifest));
            }
        }
        let nodes: Vec<_> = seen.nodes_of(&old.key.name).collect();
        let size = match old.size {
            PoolSize::Fixed(size) => size,
            PoolSize::Autoscaled(_) => old.replicas().max(nodes.len() as u32),
        };
        freeze.write.push(changed(old, &PoolChange::Size(size).patch()));
        let holds_kept_pod = |node: &str| {
            let mut pods = seen.pods_on(node).filter(|pod| pod.is_movable());
            keep.as_ref().is_some_and(|keep| pods.any(|pod| keep.matches(&pod.labels)))
        };
        match nodes.iter().filter(|node| holds_kept_pod(&node.name)).count() as u32 {
            0 => remove.remove.push(old.key.clone()),
            kept => remove.write.push(changed(old, &PoolChange::Size(kept).patch())),
        }
    }
    vec![add, freeze, remove]
}
