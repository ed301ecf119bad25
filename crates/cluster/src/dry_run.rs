//! Asks the API server whether it would admit each workload's next pod, and evict a present one.
//! Both are dry runs, which change nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode};
use osstream_core::model::{DryRun, Name, ObjectRef, Pod};
use osstream_core::text::brief;
use serde_json::{Value, json};

use crate::actions::{eviction, eviction_outcome};
use crate::connection::{Connection, Reply, is_authorization};
use crate::error::Error;
use crate::query::{POD_RESOURCES, PODS};
use crate::view::View;

/// Each request passes through every webhook, so the rest of a huge cluster is left unchecked.
const MOST_WORKLOADS: usize = 500;
const AT_ONCE: usize = 8;

impl View {
    /// Fills in the snapshot's dry runs for the workloads on these nodes.
    pub async fn try_admission(&mut self, nodes: &BTreeSet<Name>) -> Result<(), Error> {
        let (seen, mut samples) = (&self.snapshot, BTreeMap::new());
        for pod in nodes.iter().flat_map(|node| seen.pods_on(node)) {
            if pod.is_movable() && pod.is_available() && !seen.dry_runs.contains_key(&pod.subject())
            {
                samples
                    .entry(pod.subject())
                    .or_insert_with(|| (pod.clone(), seen.must_come_back(pod)));
            }
        }
        // Most rules are a namespace's, so every namespace gets a turn before any gets a second.
        let (mut samples, mut turns) = (Vec::from_iter(samples), BTreeMap::new());
        samples.sort_by_cached_key(|(it, _)| {
            *turns.entry(it.namespace.clone()).and_modify(|n| *n += 1).or_insert(0)
        });
        samples.truncate(MOST_WORKLOADS);
        let runs: Vec<_> = samples
            .into_iter()
            .map(|(it, (pod, is_replaced))| ask(self.guest.clone(), it, pod, is_replaced))
            .collect();
        let answers: Vec<_> = stream::iter(runs).buffer_unordered(AT_ONCE).try_collect().await?;
        self.snapshot.dry_runs.extend(answers);
        Ok(())
    }
}

async fn ask(
    guest: Connection,
    workload: ObjectRef,
    pod: Arc<Pod>,
    is_replaced: bool,
) -> Result<(ObjectRef, DryRun), Error> {
    let next = if is_replaced { next_pod(&guest, &pod).await? } else { None };
    let create = match next {
        Some(next) => {
            let path = format!("{}?dryRun=All", PODS.path(&pod.key.namespace));
            let reply = guest.send(Method::POST, &path, Some(&next)).await?;
            // The quota is asked last, and still counts the pod that this one would replace.
            if reply.message().contains("exceeded quota") { Some(Ok(())) } else { verdict(&reply) }
        }
        None => None,
    };
    // Webhooks look for the dry run in either of the two places.
    let mut request = eviction(&pod.key, &pod.uid);
    request["deleteOptions"]["dryRun"] = json!(["All"]);
    let path = format!("{}/eviction?dryRun=All", PODS.object_path(&pod.key));
    let reply = guest.send(Method::POST, &path, Some(&request)).await?;
    let is_of_budget = eviction_outcome(&reply) == osstream_core::migration::Outcome::OverBudget
        || reply.message().contains("more than one PodDisruptionBudget");
    let evict = if is_of_budget { Some(Ok(())) } else { verdict(&reply) };
    Ok((workload, DryRun { create, evict }))
}

/// `None` for an answer that says nothing about the pod.
fn verdict(reply: &Reply) -> Option<Result<(), String>> {
    let message = reply.message();
    let is_denial =
        message.contains("denied the request") || message.contains("failed calling webhook");
    match reply.status {
        status if status.is_success() => Some(Ok(())),
        _ if is_authorization(&message) || message.contains("does not support dry run") => None,
        StatusCode::FORBIDDEN | StatusCode::UNPROCESSABLE_ENTITY => Some(Err(brief(&message))),
        _ => is_denial.then(|| Err(brief(&message))),
    }
}

/// The pod that a built-in controller would make from its template.
async fn next_pod(guest: &Connection, pod: &Pod) -> Result<Option<Value>, Error> {
    let Some(owner) = pod.owner.as_ref().filter(|owner| owner.is_built_in()) else {
        return Ok(None);
    };
    let resource = POD_RESOURCES.iter().find(|(it, _)| *it.kind == *owner.controller.kind);
    let Some((resource, _)) = resource else { return Ok(None) };
    let reply =
        guest.send(Method::GET, &resource.object_path(&owner.controller.key()), None).await?;
    let controller = reply.json();
    let mut next = controller["spec"]["template"].clone();
    if !reply.status.is_success() || !next["spec"].is_object() {
        return Ok(None);
    }
    let name: String = owner.controller.name.chars().take(50).collect();
    (next["apiVersion"], next["kind"]) = (json!("v1"), json!("Pod"));
    next["metadata"]["name"] = Value::Null;
    next["metadata"]["generateName"] = json!(format!("{}-", name.trim_end_matches('.')));
    next["metadata"]["ownerReferences"] = json!([{
        "apiVersion": resource.api_version, "kind": resource.kind, "controller": true,
        "name": owner.controller.name, "uid": controller["metadata"]["uid"],
    }]);
    let mut volumes = next["spec"]["volumes"].as_array().cloned().unwrap_or_default();
    for claim in controller["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let name = claim["metadata"]["name"].as_str().unwrap_or_default();
        volumes.retain(|volume| volume["name"] != name);
        let source = json!({"claimName": format!("{name}-{}", pod.key.name)});
        volumes.push(json!({"name": name, "persistentVolumeClaim": source}));
    }
    next["spec"]["volumes"] = volumes.into();
    Ok(Some(next))
}
