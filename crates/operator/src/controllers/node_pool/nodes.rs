//! A pool's Nodes, whoever supplied them.

use k8s_openapi::api::core::v1::{Node, NodeCondition};
use kube::api::{ListParams, Patch};
use kube::{Api, Client, ResourceExt};
use osstream_api::v1alpha1::{NODE_POOL_LABEL, NODE_STREAM_ANNOTATION, NodePool};
use serde_json::{Value, json};

use super::provider::failed;
use crate::conditions::Cause;
use crate::requests::patch_params;

pub(super) async fn list(client: &Client, selector: &str) -> Result<Vec<Node>, Cause> {
    let nodes = Api::all(client.clone()).list(&ListParams::default().labels(selector)).await;
    Ok(nodes.map_err(failed("list the pool's Nodes"))?.items)
}

pub(super) fn ready_condition(node: &Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")
}

/// Whether the Node is Ready and has been given its pool's labels.
pub(super) fn serves(node: &Node) -> bool {
    is_initialized(node) && ready_condition(node).is_some_and(|ready| ready.status == "True")
}

pub(super) fn kubelet(node: &Node) -> String {
    let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
    info.map(|info| info.kubelet_version.clone()).unwrap_or_default()
}

pub(super) fn is_initialized(node: &Node) -> bool {
    node.labels().contains_key(NODE_POOL_LABEL)
}

/// Gives a new Node the pool's labels and taints and its stream, in one write. It happens once: a
/// `NoExecute` taint on a busy node would evict its pods past their budgets.
pub(super) async fn initialize(
    client: &Client,
    pool: &NodePool,
    node: &mut Node,
    stream: Option<&str>,
) -> Result<(), Cause> {
    let mut labels = pool.spec.node_labels.clone();
    labels.insert(NODE_POOL_LABEL.into(), pool.name_any());
    let managed = &pool.spec.taints;
    let present = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let others =
        present.filter(|t| !managed.iter().any(|o| (&o.key, &o.effect) == (&t.key, &t.effect)));
    let taints: Vec<_> = others.map(|t| json!(t)).chain(managed.iter().map(|t| json!(t))).collect();
    let change = json!({
        "metadata": {"labels": labels, "annotations": {NODE_STREAM_ANNOTATION: stream}},
        "spec": {"taints": taints},
    });
    patch(client, node, change).await
}

/// Fails with a conflict if the Node has changed since it was read.
pub(super) async fn patch(
    client: &Client,
    node: &mut Node,
    mut change: Value,
) -> Result<(), Cause> {
    change["metadata"]["resourceVersion"] = json!(node.resource_version());
    let (api, name) = (Api::<Node>::all(client.clone()), node.name_any());
    let patched = api.patch(&name, &patch_params(), &Patch::Merge(change)).await;
    *node = patched.map_err(failed(&format!("change Node {name}")))?;
    Ok(())
}
