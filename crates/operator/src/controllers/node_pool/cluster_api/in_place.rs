//! Cluster API cannot change what a machine runs. So an InPlace pool becomes a MachineConfigPool in
//! the workload cluster, whose own controller drains and updates the nodes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
use osstream_api::v1alpha1::{NODE_POOL_LABEL, NODE_STREAM_ANNOTATION, NodePool};
use osstream_machine_config::keys::ROLE;
use serde_json::{Value, json};

use super::manifests::pruned;
use super::objects::Objects;
use crate::conditions::Cause;
use crate::controllers::node_pool::inputs::{Document, MACHINE_CONFIG};
use crate::controllers::node_pool::nodes;
use crate::controllers::node_pool::provider::{ResolvedSpec, short_digest};
use crate::controllers::node_pool::report::IN_PLACE_FAILED;
use crate::kinds::{self, Kind};

/// Marks a pause that this controller set. It lifts no other pause.
const PAUSED_BY: &str = "osstream.dev/paused-for";
const CONFIG_KINDS: [Kind; 2] = [kinds::MACHINE_CONFIG, kinds::RUNTIME_CONFIG];
/// With its prefix, the MachineConfigPool's name must be a label value.
const LONGEST_NAME: usize = 48;

/// Never `worker` or `master`, which the cluster has already.
fn name_of(pool: &NodePool) -> String {
    match pool.name_any() {
        name if name.len() <= LONGEST_NAME => format!("nodepool-{name}"),
        name => format!("nodepool-{}", short_digest(&json!(name))),
    }
}

fn selector(pool: &NodePool) -> String {
    format!("{NODE_POOL_LABEL}={}", pool.name_any())
}

fn objects(client: &Client, kind: Kind) -> Objects {
    Objects::new(client, None, kind.resource())
}

fn manifest(kind: Kind, pool: &NodePool, name: &str, spec: Value) -> Value {
    let labels = json!({NODE_POOL_LABEL: pool.name_any(), ROLE: name_of(pool)});
    json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"name": name, "labels": labels}, "spec": spec})
}

/// A changed document gets a new name, by which the pool's status shows that it has arrived.
fn config_name(pool: &NodePool, document: &Document) -> String {
    format!("{}-{}-{}", document.name, name_of(pool), short_digest(&document.spec))
}

/// Writes the MachineConfigPool and its configs. Returns whether every node has the target.
pub(super) async fn apply(
    client: &Client,
    pool: &NodePool,
    target: &ResolvedSpec,
    nodes: &mut BTreeMap<String, Node>,
) -> Result<bool, Cause> {
    let stream = target.resolved.stream.as_ref();
    let is_behind = |node: &Node| node.annotations().get(NODE_STREAM_ANNOTATION) != stream;
    let is_needed = target.resolved.config.is_some() || nodes.values().any(is_behind);
    let (pools, name) = (objects(client, kinds::POOL), name_of(pool));
    let present = match pools.list_if_served(&selector(pool)).await? {
        Some(mut managed) => managed.pop(),
        None if is_needed => {
            let message = "the workload cluster lacks the CRD \
                 machineconfigpools.machineconfiguration.openshift.io, so its nodes cannot be \
                 updated in place; run `osstream install --standalone` and the agent there";
            return Err(Cause::new(IN_PLACE_FAILED, message));
        }
        None => None,
    };
    match present {
        None if !is_needed => return Ok(true),
        None => pools.require_free(&name).await?,
        Some(_) => {}
    }

    write_configs(client, pool, &target.config.0).await?;
    let spec = pruned(json!({
        "nodeSelector": {"matchLabels": {NODE_POOL_LABEL: pool.name_any()}},
        "machineConfigSelector": {"matchExpressions": [{"key": ROLE, "operator": "In", "values": ["worker", name]}]},
        "osImageStream": {"name": stream},
        "maxUnavailable": pool.spec.management.in_place.as_ref().map(|given| &given.max_unavailable),
    }));
    let stored = pools.apply(manifest(kinds::POOL, pool, &name, spec), present.as_ref()).await?;

    let status = &stored.data["status"];
    if let Some(message) =
        ["NodeDegraded", "RenderDegraded", "Degraded"].iter().find_map(|t| holds(&stored, t))
    {
        let message =
            format!("MachineConfigPool {name} of the workload cluster is degraded: {message}");
        return Err(Cause::new(IN_PLACE_FAILED, message));
    }
    let sources = status["configuration"]["source"].as_array().into_iter().flatten();
    let sources: Vec<_> = sources.map(|source| &source["name"]).collect();
    let is_applied = holds(&stored, "Updated").is_some()
        && status["observedGeneration"] == json!(stored.metadata.generation)
        && status["updatedMachineCount"] == nodes.len()
        && stream.is_none_or(|stream| status["osImageStream"]["name"] == **stream)
        && target.config.machine_configs().all(|d| sources.contains(&&json!(config_name(pool, d))));
    for node in nodes.values_mut().filter(|node| is_applied && is_behind(node)) {
        let change = json!({"metadata": {"annotations": {NODE_STREAM_ANNOTATION: stream}}});
        nodes::patch(client, node, change).await?;
    }
    Ok(is_applied)
}

/// The message of a condition that is true.
fn holds<'a>(object: &'a DynamicObject, type_: &str) -> Option<&'a str> {
    let mut conditions = object.data["status"]["conditions"].as_array()?.iter();
    let found = conditions.find(|c| c["type"] == type_ && c["status"] == "True")?;
    Some(found["message"].as_str().unwrap_or_default())
}

/// New configs are written before old ones are deleted, so that no render has neither.
async fn write_configs(
    client: &Client,
    pool: &NodePool,
    documents: &[Document],
) -> Result<(), Cause> {
    for kind in CONFIG_KINDS {
        let objects = objects(client, kind);
        let mut stored = objects.list_if_served(&selector(pool)).await?.unwrap_or_default();
        for document in documents.iter().filter(|document| document.kind == kind.kind) {
            let (name, mut spec) = (config_name(pool, document), document.spec.clone());
            if document.kind != MACHINE_CONFIG {
                spec["machineConfigPoolSelector"] = json!({"matchLabels": {ROLE: name_of(pool)}});
            }
            match stored.iter().position(|object| object.name_any() == name) {
                Some(index) => drop(stored.swap_remove(index)),
                None => drop(objects.apply(manifest(kind, pool, &name, spec), None).await?),
            }
        }
        for unwanted in &stored {
            objects.delete(unwanted).await?;
        }
    }
    Ok(())
}

pub(super) async fn remove(client: &Client, pool: &NodePool) -> Result<(), Cause> {
    let pools = objects(client, kinds::POOL);
    for managed in pools.list_if_served(&selector(pool)).await?.iter().flatten() {
        pools.delete(managed).await?;
    }
    write_configs(client, pool, &[]).await
}

pub(super) async fn pause(client: &Client, pool: &NodePool, is_paused: bool) -> Result<(), Cause> {
    let pools = objects(client, kinds::POOL);
    for managed in pools.list_if_served(&selector(pool)).await?.iter().flatten() {
        let is_due = match is_paused {
            true => managed.data["spec"]["paused"] != true,
            false => managed.annotations().contains_key(PAUSED_BY),
        };
        if is_due {
            let metadata = json!({
                "resourceVersion": managed.resource_version(),
                "annotations": {PAUSED_BY: is_paused.then_some(super::BY_POOL)},
            });
            pools
                .merge(managed, json!({"metadata": metadata, "spec": {"paused": is_paused}}))
                .await?;
        }
    }
    Ok(())
}
