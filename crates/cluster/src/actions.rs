//! Each action as requests, and each answer as an outcome.

use http::{Method, StatusCode};
use osstream_core::migration::{Action, Outcome};
use osstream_core::model::{Key, Name, NodeMark, field_at, labels};
use osstream_core::policy::ObjectGate;
use serde_json::{Value, json};

use crate::cluster_api::Workload;
use crate::connection::{Connection, Reply, is_authorization};
use crate::error::Error;
use crate::query::{NODES, PODS, Resource, escape};

/// Strict validation, because the API server would otherwise silently drop a field that a CRD
/// lacks.
pub(crate) const STRICT_WRITE: &str = "fieldManager=osstream&fieldValidation=Strict";

#[derive(Clone)]
pub(crate) struct Executor {
    pub management: Connection,
    pub guest: Connection,
    pub workload: Option<Workload>,
}

impl Executor {
    pub async fn apply(&self, action: &Action) -> Outcome {
        let result = match action {
            Action::CreatePool { pool, manifest, templates } => {
                self.create_pool(pool, manifest, templates).await
            }
            Action::ChangePool { api, pool, uid, change } => {
                self.change_pool(*api, pool, uid, change).await
            }
            Action::Cordon { node, mark } => self.edit_node(node, |node| cordon(node, mark)).await,
            Action::Uncordon { node, mark } => {
                self.edit_node(node, |node| uncordon(node, mark)).await
            }
            Action::SoftTaint { node, mark, away } => {
                self.edit_node(node, |node| soft_taint(node, mark, *away)).await
            }
            Action::Evict { pod, uid, .. } => self.evict(pod, uid).await,
            Action::Write(write) => self.write(write).await,
            Action::Mark { node, mark, what, is_wanted } => {
                self.edit_node(node, |node| set_mark(node, mark, *what, *is_wanted)).await
            }
            Action::Remove(removal) => self.remove(removal).await,
            Action::Configure { pool, change } => self.configure(pool, change).await,
            Action::ReadStatus(gate) => self.read_status(gate).await,
            Action::ReadLog { job } => self.read_build_log(job).await,
            Action::Surge { pod, uid, start } => self.surge(pod, uid, *start).await,
            Action::TemporaryBudget { budget, pool, selector } => {
                self.temporary_budget(budget, pool, selector.as_ref()).await
            }
            Action::TakeEvictionLease { holder, expired } => {
                self.take_eviction_lease(holder, expired.as_ref()).await
            }
            Action::Scale { object, from, to } => self.scale(object, *from, *to).await,
            Action::Label { node, labels } => {
                self.edit_node(node, |_| Some(json!({"metadata": {"labels": labels}}))).await
            }
            Action::Recall { node, from } => self.edit_node(node, |node| recall(node, from)).await,
            Action::Call(_) | Action::Query { .. } => {
                Ok(Outcome::Rejected("a move without a record calls nothing".into()))
            }
        };
        result.unwrap_or_else(Error::into_outcome)
    }

    async fn edit_node(
        &self,
        name: &Name,
        edit: impl Fn(&Value) -> Option<Value>,
    ) -> Result<Outcome, Error> {
        self.edit(NODES, &Key::new("", name.clone()), edit).await
    }

    /// Reads an object in the cluster of the nodes, and sends the patch that `edit` returns, on the
    /// condition that the object has not changed since.
    pub async fn edit(
        &self,
        resource: Resource,
        key: &Key,
        edit: impl Fn(&Value) -> Option<Value>,
    ) -> Result<Outcome, Error> {
        let reply = self.send_edit(resource, key, edit).await?;
        Ok(reply.map_or_else(|settled| settled, |reply| outcome(&reply)))
    }

    /// Like [`Self::edit`], but returns the reply. The inner error is the outcome if nothing was
    /// sent.
    pub async fn send_edit(
        &self,
        resource: Resource,
        key: &Key,
        edit: impl Fn(&Value) -> Option<Value>,
    ) -> Result<Result<Reply, Outcome>, Error> {
        let path = resource.object_path(key);
        let Some(object) = self.guest.get(&path, &format!("get {} {key}", resource.kind)).await?
        else {
            return Ok(Err(Outcome::Gone));
        };
        let Some(mut patch) = edit(&object) else { return Ok(Err(Outcome::Done)) };
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        let path = format!("{path}?{STRICT_WRITE}");
        self.guest.send(Method::PATCH, &path, Some(&patch)).await.map(Ok)
    }

    async fn evict(&self, pod: &Key, uid: &Name) -> Result<Outcome, Error> {
        let path = format!("{}/eviction", PODS.object_path(pod));
        Ok(eviction_outcome(
            &self.guest.send(Method::POST, &path, Some(&eviction(pod, uid))).await?,
        ))
    }

    /// Finds the resource of the gate's kind by discovery, and reads the object.
    async fn read_status(&self, gate: &ObjectGate) -> Result<Outcome, Error> {
        let root = if gate.api_version.contains('/') { "apis" } else { "api" };
        let group = format!("/{root}/{}", gate.api_version);
        let served = self.guest.get(&group, &format!("discover {}", gate.api_version)).await?;
        let Some(plural) = served.as_ref().and_then(|served| plural_of(served, &gate.kind)) else {
            return Ok(Outcome::Rejected(format!(
                "the cluster has no kind {} in {}",
                gate.kind, gate.api_version
            )));
        };
        let scope = match &*gate.namespace {
            "" => String::new(),
            namespace => format!("namespaces/{}/", escape(namespace)),
        };
        let path = format!("{group}/{scope}{plural}/{}", escape(&gate.name));
        let object = self.guest.get(&path, &format!("get {}", gate.object())).await?;
        Ok(object.map_or(Outcome::Gone, |it| {
            Outcome::Lines(Vec::from_iter(field_at(&it, &gate.path())))
        }))
    }
}

fn plural_of<'a>(discovered: &'a Value, kind: &str) -> Option<&'a str> {
    let of_kind = discovered["resources"].as_array()?.iter().filter(|it| it["kind"] == kind);
    of_kind.filter_map(|it| it["name"].as_str()).find(|name| !name.contains('/'))
}

pub(crate) fn eviction(pod: &Key, uid: &Name) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": uid}},
    })
}

fn cordon(node: &Value, mark: &str) -> Option<Value> {
    (node["spec"]["unschedulable"] != true)
        .then(|| json!({"metadata": {"annotations": {labels::CORDONED_BY: mark}}, "spec": {"unschedulable": true}}))
}

fn uncordon(node: &Value, mark: &str) -> Option<Value> {
    (node["metadata"]["annotations"][labels::CORDONED_BY] == mark)
        .then(|| json!({"metadata": {"annotations": {labels::CORDONED_BY: null}}, "spec": {"unschedulable": null}}))
}

fn set_mark(node: &Value, mark: &str, what: NodeMark, is_wanted: bool) -> Option<Value> {
    let ([field, key, owner], metadata) = (what.keys(), &node["metadata"]);
    let is_set =
        metadata[field][key] == "true" || (field == "labels" && metadata[field][key].is_string());
    let mut patch = json!({"metadata": {"annotations": {owner: is_wanted.then_some(mark)}}});
    patch["metadata"][field][key] = json!(is_wanted.then_some("true"));
    (if is_wanted { !is_set } else { metadata["annotations"][owner] == mark }).then_some(patch)
}

fn recall(node: &Value, from: &str) -> Option<Value> {
    let key = |name: &str| format!("machineconfiguration.openshift.io/{name}");
    let annotations = &node["metadata"]["annotations"];
    let image = annotations[key("currentImage")].as_str().filter(|image| !image.is_empty());
    let earlier = json!({key("desiredConfig"): annotations[key("currentConfig")], key("desiredImage"): image});
    (annotations[key("desiredConfig")] == from)
        .then(|| json!({"metadata": {"annotations": earlier}}))
}

fn soft_taint(node: &Value, mark: &str, away: bool) -> Option<Value> {
    let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    let before = taints.len();
    if !away {
        taints.retain(|taint| taint["key"] != labels::SOFT_TAINT || taint["value"] != mark);
    } else if taints.iter().all(|taint| taint["key"] != labels::SOFT_TAINT) {
        taints
            .push(json!({"key": labels::SOFT_TAINT, "value": mark, "effect": "PreferNoSchedule"}));
    }
    (taints.len() != before).then(|| json!({"spec": {"taints": taints}}))
}

pub(crate) fn outcome(reply: &Reply) -> Outcome {
    match reply.status {
        status if status.is_success() => Outcome::Done,
        StatusCode::NOT_FOUND => Outcome::Gone,
        StatusCode::CONFLICT => Outcome::Conflict,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::INTERNAL_SERVER_ERROR => busy(reply),
        // A gateway or a timeout: the request may still have reached the server.
        status if status.is_server_error() => Outcome::Unknown(reply.message()),
        _ => Outcome::Rejected(reply.message()),
    }
}

pub(crate) fn eviction_outcome(reply: &Reply) -> Outcome {
    let status = reply.json();
    let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
    match outcome(reply) {
        Outcome::Busy { .. } if causes.any(|cause| cause["reason"] == "DisruptionBudget") => {
            Outcome::OverBudget
        }
        // Operators' webhooks refuse with any code while they move the pod themselves, and a
        // namespace that is being deleted refuses too.
        Outcome::Rejected(cause)
            if reply.status != StatusCode::UNAUTHORIZED && !is_authorization(&cause) =>
        {
            busy(reply)
        }
        other => other,
    }
}

fn busy(reply: &Reply) -> Outcome {
    Outcome::Busy { cause: reply.message(), retry_after: reply.retry_after }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_answer_to_an_eviction_has_its_own_outcome() {
        let busy = |cause: &str| Outcome::Busy {
            cause: cause.into(),
            retry_after: Some(Duration::from_secs(3)),
        };
        let denied = r#"pods "a" is forbidden: User "dev" cannot create resource "pods/eviction""#;
        for (code, body, expected) in [
            (201, json!({}), Outcome::Done),
            (404, json!({}), Outcome::Gone),
            (409, json!({}), Outcome::Conflict),
            (
                429,
                json!({"details": {"causes": [{"reason": "DisruptionBudget"}]}}),
                Outcome::OverBudget,
            ),
            (429, json!({"message": "too many requests"}), busy("too many requests")),
            (500, json!({"message": "more than one budget"}), busy("more than one budget")),
            (504, json!({"message": "timeout"}), Outcome::Unknown("timeout".into())),
            (403, json!({"message": "webhook denied it"}), busy("webhook denied it")),
            (403, json!({"message": denied}), Outcome::Rejected(denied.into())),
        ] {
            let status = StatusCode::from_u16(code).unwrap();
            let reply = Reply {
                status,
                retry_after: Some(Duration::from_secs(3)),
                body: body.to_string().into(),
            };
            assert_eq!(eviction_outcome(&reply), expected, "{code}");
        }
    }
}
