//! A pool's status, which the render and node controllers both write.

use anyhow::Result;
use serde_json::{Value, json};

use super::node::{REASON, Revision, is_degraded, is_done, is_unavailable, is_usable};
use super::{CATALOG, CONFIG, POOL, rendered_name};
use crate::Api;
use crate::object::{annotation, condition, items, name, now};

/// The node controller's part. So `observedGeneration` says nothing of the render. `wanted` is
/// `None` while the pool's image is being built.
pub(super) async fn report_nodes(
    api: &Api,
    pool: &Value,
    nodes: &[&Value],
    wanted: Option<&Revision>,
) -> Result<()> {
    let count = |holds: &dyn Fn(&Value) -> bool| nodes.iter().filter(|node| holds(node)).count();
    let is_updated = |node: &Value| is_done(node) && Some(&Revision::current(node)) == wanted;
    let ready = count(&|node| is_updated(node) && is_usable(node));
    let mut status = pool["status"].clone();
    status["observedGeneration"] = pool["metadata"]["generation"].clone();
    status["machineCount"] = json!(nodes.len());
    status["updatedMachineCount"] = json!(count(&is_updated));
    status["readyMachineCount"] = json!(ready);
    status["unavailableMachineCount"] = json!(count(&is_unavailable));
    status["degradedMachineCount"] = json!(count(&is_degraded));

    let is_complete = ready == nodes.len() && wanted.is_some();
    set_condition(&mut status, "Updated", is_complete, "");
    set_condition(&mut status, "Updating", !is_complete && pool["spec"]["paused"] != true, "");
    // Upstream quotes the reasons too, so that their line breaks read `\n`.
    let complaints = nodes.iter().filter(|node| is_degraded(node)).map(|node| {
        format!("Node {} reports {:?}", name(node), annotation(node, REASON).unwrap_or(""))
    });
    let complaints = Vec::from_iter(complaints).join(", ");
    set_condition(&mut status, "NodeDegraded", !complaints.is_empty(), &complaints);
    let has_fault = !complaints.is_empty() || condition(pool, "RenderDegraded")["status"] == "True";
    set_condition(&mut status, "Degraded", has_fault, &complaints);

    if is_complete {
        status["configuration"] = pool["spec"]["configuration"].clone();
    }
    let stream = if is_complete && !has_fault { stream_of(api, pool).await? } else { None };
    status["osImageStream"] = json!(stream);
    write_status(api, pool, status).await
}

async fn stream_of(api: &Api, pool: &Value) -> Result<Option<Value>> {
    let image = api.get(CONFIG, rendered_name(pool)).await?["spec"]["osImageURL"].take();
    let catalog = api.get(CATALOG, "cluster").await?;
    let stream = items(&catalog["status"]["availableStreams"]).find(|it| it["osImage"] == image);
    Ok(stream.map(|stream| json!({"name": stream["name"]})))
}

pub(super) fn set_condition(status: &mut Value, kind: &str, holds: bool, message: &str) {
    let mut conditions = Vec::from_iter(items(&status["conditions"]).cloned());
    let at = conditions.iter().position(|it| it["type"] == kind).unwrap_or_else(|| {
        conditions.push(json!({"type": kind, "reason": ""}));
        conditions.len() - 1
    });
    let (condition, value) = (&mut conditions[at], if holds { "True" } else { "False" });
    if condition["status"] != value {
        condition["status"] = json!(value);
        condition["lastTransitionTime"] = json!(now());
    }
    condition["message"] = json!(message);
    status["conditions"] = json!(conditions);
}

/// Fails if the pool has changed since it was read.
pub(super) async fn write_status(api: &Api, pool: &Value, status: Value) -> Result<()> {
    let mut fields = status.as_object().into_iter().flatten();
    if fields.all(|(field, value)| pool["status"][field] == *value) {
        return Ok(());
    }
    let metadata = json!({"resourceVersion": pool["metadata"]["resourceVersion"]});
    let patch = json!({"metadata": metadata, "status": status});
    let path = format!("{}/status", POOL.path(name(pool)));
    api.send(http::Method::PATCH, &path, crate::api::MERGE_PATCH, &patch).await.map(drop)
}
