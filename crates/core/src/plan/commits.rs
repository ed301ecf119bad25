//! A move as changes to a Git repository, for pools that Argo CD or Flux applies.

use serde_json::{Value, json};

use super::UsageError;
use super::clone::{as_written, manifest_as_written};
use crate::merge_patch::{merged, only};
use crate::migration::{Handover, InPlace, Plan, PoolChange, Rolling, SideBySide, Work};
use crate::model::cluster_api::Role;
use crate::model::{ClusterApiObject, Key, NodePool, PoolApi, PoolSize, Selector, Snapshot};
use crate::pool::{CanMoveSideBySide, TemplateCopy};

/// One commit: the manifests that it adds or replaces, and the pools that it removes. A key names
/// a file.
#[derive(Debug, PartialEq)]
pub struct Commit {
    pub name: &'static str,
    /// When to merge it.
    pub when: &'static str,
    pub write: Vec<(Key, Value)>,
    /// The manifests to delete, reduced to their type and name.
    pub remove: Vec<(Key, Value)>,
}

impl Commit {
    fn new(name: &'static str, when: &'static str) -> Self {
        Self { name, when, write: Vec::new(), remove: Vec::new() }
    }
}

pub fn commits(seen: &Snapshot, plan: &Plan) -> Result<Vec<Commit>, UsageError> {
    match &plan.work {
        _ if plan.has_groups() => Err(UsageError::new(
            "a move between groups or node classes cannot be written as commits",
            "leave out --write-manifests",
        )),
        Work::SideBySide(SideBySide { keep, pools, .. }) => {
            side_by_side(seen, pools, keep.as_ref())
        }
        Work::InPlace(work) => Ok(vec![in_place(work)]),
        Work::Rolling(Rolling { pool, patch, .. }) => {
            let write = seen.node_pools.get(pool).map(|pool| changed(pool, patch));
            let when = "Merge it to start the roll-out; `osstream migrate` then follows it.";
            Ok(vec![Commit { write: Vec::from_iter(write), ..Commit::new("1-set-stream", when) }])
        }
        _ => Ok(Vec::new()),
    }
}

fn changed(pool: &NodePool, patch: &Value) -> (Key, Value) {
    (pool.key.clone(), merged(&as_written(pool), patch))
}

fn in_place(work: &InPlace) -> Commit {
    let pins = work.followers.iter().filter_map(|pool| Some((pool, work.from.as_ref()?)));
    let write = pins.chain([(&work.pool.name, &work.to)]).map(|(pool, stream)| {
        let patch = json!({
            "apiVersion": "machineconfiguration.openshift.io/v1",
            "kind": "MachineConfigPool",
            "metadata": {"name": pool},
            "spec": {"osImageStream": {"name": stream}},
        });
        (Key::new("", pool.clone()), patch)
    });
    let when = "A patch to the pool's manifest. Merging it starts the roll-out, with no canary; \
                `osstream migrate` then follows it.";
    Commit { write: write.collect(), ..Commit::new("1-set-stream", when) }
}

fn side_by_side(
    seen: &Snapshot,
    handovers: &[Handover],
    keep: Option<&Selector>,
) -> Result<Vec<Commit>, UsageError> {
    let mut add = Commit::new("1-add-new-pool", "Merge it first.");
    let mut freeze = Commit::new("2-freeze-old-pool", "Merge it, then run `osstream migrate`.");
    let mut remove = Commit::new(
        "3-remove-old-pool",
        "Run `osstream finish`, and merge this when it says that the pool is empty.",
    );
    for handover in handovers {
        let Some(old) = seen.node_pools.get(&handover.old) else { continue };
        for copy in &handover.templates {
            add.write.extend(template(seen, &old.key, copy)?);
        }
        if let Some(manifest) = &handover.manifest {
            add.write.push((handover.new.clone(), manifest.clone()));
            if let Some(range) = handover.autoscaling {
                let manifest = merged(manifest, &PoolChange::Autoscale(range).patch_for(old.api));
                remove.write.push((handover.new.clone(), left_to_autoscaler(manifest)));
            }
        }
        let nodes: Vec<_> = seen.nodes_of(&old.key.name).collect();
        let size = match old.size {
            PoolSize::Fixed(size) => size,
            PoolSize::Autoscaled(_) => old.replicas().max(nodes.len() as u32),
        };
        let sized = |size| changed(old, &PoolChange::Size(size).patch_for(old.api));
        freeze.write.push(sized(size));
        let holds_kept_pod = |node: &str| {
            let mut pods = seen.pods_on(node).filter(|pod| pod.is_movable());
            keep.is_some_and(|keep| pods.any(|pod| keep.matches(&pod.labels)))
        };
        match nodes.iter().filter(|node| holds_kept_pod(&node.name)).count() as u32 {
            0 => {
                let identity = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];
                remove.remove.push((old.key.clone(), only(&as_written(old), identity)));
            }
            kept => remove.write.push(sized(kept)),
        }
    }
    let mut commits = vec![add, freeze, remove];
    let with_parent = handovers.iter().find_map(|handover| {
        let kind = handover.api.can().side_by_side?;
        Some((handover.api, kind, kind.parent(seen)?))
    });
    if let Some((api, kind, parent)) = with_parent {
        fold_into_parent(api, kind, whole(parent)?, &mut commits);
    }
    Ok(commits)
}

/// Removes `replicas`, which the GitOps tool would otherwise reset after each autoscaling.
fn left_to_autoscaler(manifest: Value) -> Value {
    merged(&manifest, &json!({"spec": {"replicas": null}}))
}

/// Fails for an object of which a snapshot file has withheld some fields.
fn whole(object: &ClusterApiObject) -> Result<&ClusterApiObject, UsageError> {
    match object.is_withheld() {
        false => Ok(object),
        true => Err(UsageError::new(
            format!("a snapshot holds only part of {}, so no manifest was written", object.object),
            "run it against the live cluster, or give -f the manifests themselves",
        )),
    }
}

fn template(
    seen: &Snapshot,
    pool: &Key,
    copy: &TemplateCopy,
) -> Result<Option<(Key, Value)>, UsageError> {
    let source = pool.sibling(copy.from.clone()).of_kind(copy.kind.clone());
    let Some(source) = seen.cluster_api.get(Role::Template, &source) else { return Ok(None) };
    let file = pool.sibling(format!("{}.{}", copy.name, copy.kind.to_lowercase()));
    Ok(Some((file, copy.applied_to(&whole(source)?.manifest))))
}

impl TemplateCopy {
    /// The new template, from the one that it copies.
    pub fn applied_to(&self, source: &Value) -> Value {
        let renamed =
            merged(&manifest_as_written(source), &json!({"metadata": {"name": self.name}}));
        merged(&renamed, &self.patch)
    }
}

/// Pools that are entries of another object are all in its manifest, which each commit changes.
fn fold_into_parent(
    api: PoolApi,
    kind: &dyn CanMoveSideBySide,
    parent: &ClusterApiObject,
    commits: &mut [Commit],
) {
    let is_entry = |(_, manifest): &mut (Key, Value)| PoolApi::of(manifest) == api;
    let mut manifest = manifest_as_written(&parent.manifest);
    let object = &parent.object;
    for commit in commits {
        let before = manifest.clone();
        for (key, pool) in commit.write.extract_if(.., is_entry) {
            kind.set_entry(&mut manifest, &key.name, Some(&pool));
        }
        for (key, _) in commit.remove.extract_if(.., is_entry) {
            kind.set_entry(&mut manifest, &key.name, None);
        }
        let file = object.key().sibling(format!("{}.{}", object.name, object.kind.to_lowercase()));
        commit.write.extend((manifest != before).then(|| (file, manifest.clone())));
    }
}
