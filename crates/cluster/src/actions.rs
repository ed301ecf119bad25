//! Each action as requests, and each answer as an outcome.

use http::{Method, StatusCode};
use osstream_core::migration::{
    Action, Outcome, PoolChange, Record, Removal, RemovalMethod, Work, obstacles,
};
use osstream_core::model::{Coverage, Key, Name, Snapshot, labels};
use serde_json::{Value, json};

use crate::connection::{Connection, Reply, is_authorization};
use crate::error::Error;
use crate::feed::Feed;
use crate::query::{MACHINES, NODE_POOLS, NODES, PODS, Query, Resource, VOLUMES};
use crate::view::Live;

/// Strict, because a CRD without a field would otherwise drop it without a word.
pub(crate) const STRICT_WRITE: &str = "fieldManager=osstream&fieldValidation=Strict";

#[derive(Clone)]
pub(crate) struct Executor {
    pub management: Connection,
    pub guest: Connection,
}

impl Executor {
    pub async fn apply(&self, action: &Action) -> Outcome {
        let result = match action {
            Action::CreatePool { pool, manifest } => self.create_pool(pool, manifest).await,
            Action::ChangePool { pool, uid, change } => self.change_pool(pool, uid, change).await,
            Action::Cordon { node, mark } => self.edit_node(node, |node| cordon(node, mark)).await,
            Action::Uncordon { node, mark } => {
                self.edit_node(node, |node| uncordon(node, mark)).await
            }
            Action::Steer { node, mark, away } => {
                self.edit_node(node, |node| steer(node, mark, *away)).await
            }
            Action::Evict { pod, uid, .. } => self.evict(pod, uid).await,
            Action::Remove(removal) => self.remove(removal).await,
        };
        result.unwrap_or_else(|error| match error.is_transient() {
            true => Outcome::Unknown(error.to_string()),
            false => Outcome::Rejected(error.to_string()),
        })
    }

    /// The engine reads the stream back from the pool that it then sees.
    async fn create_pool(&self, pool: &Key, manifest: &Value) -> Result<Outcome, Error> {
        let path = format!("{}?{STRICT_WRITE}", NODE_POOLS.path(&pool.namespace));
        let reply = self.management.send(Method::POST, &path, Some(manifest)).await?;
        Ok(match outcome(&reply) {
            Outcome::Conflict => Outcome::Done,
            Outcome::Gone => Outcome::Rejected(reply.message()),
            other => other,
        })
    }

    async fn change_pool(
        &self,
        pool: &Key,
        uid: &Name,
        change: &PoolChange,
    ) -> Result<Outcome, Error> {
        let patch = pool_patch(uid, change);
        let reply = patch_pool(&self.management, pool, &patch).await?;
        let stored = reply.json();
        Ok(match outcome(&reply) {
            Outcome::Done if !keeps_stream(&patch, &stored) => {
                Outcome::Rejected("the API server dropped spec.osImageStream".into())
            }
            Outcome::Done => Outcome::Stored {
                generation: stored["metadata"]["generation"].as_i64().unwrap_or(0),
            },
            other => other,
        })
    }

    /// Decides on the node as it is now, and writes only if it is still so.
    async fn edit_node(
        &self,
        name: &Name,
        edit: impl Fn(&Value) -> Option<Value>,
    ) -> Result<Outcome, Error> {
        let path = NODES.object_path(&Key::new("", name.clone()));
        let Some(node) = self.guest.get(&path, &format!("get node {name}")).await? else {
            return Ok(Outcome::Gone);
        };
        let Some(mut patch) = edit(&node) else { return Ok(Outcome::Done) };
        patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"].clone();
        let path = format!("{path}?fieldManager=osstream");
        Ok(outcome(&self.guest.send(Method::PATCH, &path, Some(&patch)).await?))
    }

    async fn evict(&self, pod: &Key, uid: &Name) -> Result<Outcome, Error> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let path = format!("{}/eviction", PODS.object_path(pod));
        Ok(eviction_outcome(&self.guest.send(Method::POST, &path, Some(&eviction)).await?))
    }

    async fn remove(&self, removal: &Removal) -> Result<Outcome, Error> {
        let fresh = self.read_afresh().await?;
        let obstacles = obstacles(&fresh, removal);
        if !obstacles.is_empty() {
            return Ok(Outcome::Obstructed(obstacles));
        }
        if matches!(removal.method, RemovalMethod::Shrink(_)) {
            for node in removal.nodes(&fresh) {
                let Some(machine) = &node.machine else {
                    let cause = format!(
                        "node {} names no Machine, so it cannot be chosen to go",
                        node.name
                    );
                    return Ok(Outcome::Rejected(cause));
                };
                match self.mark_for_deletion(machine).await? {
                    Outcome::Done => {}
                    Outcome::Gone => {
                        return Ok(Outcome::Rejected(format!("Machine {machine} does not exist")));
                    }
                    other => return Ok(other),
                }
            }
        }
        match removal.method {
            _ if removal.by_git => Ok(Outcome::Done),
            RemovalMethod::Shrink(size) => {
                self.change_pool(&removal.pool, &removal.uid, &PoolChange::Size(size)).await
            }
            RemovalMethod::Delete => {
                let options = json!({"preconditions": {"uid": removal.uid}});
                let path = NODE_POOLS.object_path(&removal.pool);
                Ok(outcome(&self.management.send(Method::DELETE, &path, Some(&options)).await?))
            }
        }
    }

    /// Nodes before pods: once a node is seen cordoned, no pod can arrive after the second list.
    async fn read_afresh(&self) -> Result<Snapshot, Error> {
        let mut objects = Vec::new();
        for resource in [NODES, PODS, VOLUMES] {
            let mut feed = Feed::new(&self.guest, Query::all(resource));
            if feed.list().await? != Coverage::Complete {
                let denied = vec![feed.query.describe("list")];
                return Err(Error::Forbidden { cluster: self.guest.label.clone(), denied });
            }
            objects.extend(feed.objects.into_values());
        }
        Ok(objects.into_iter().collect())
    }

    async fn mark_for_deletion(&self, machine: &Key) -> Result<Outcome, Error> {
        let patch =
            json!({"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": "osstream"}}});
        for resource in [MACHINES, Resource { api_version: "cluster.x-k8s.io/v1beta2", ..MACHINES }]
        {
            let path = format!("{}?fieldManager=osstream", resource.object_path(machine));
            match outcome(&self.management.send(Method::PATCH, &path, Some(&patch)).await?) {
                Outcome::Gone => {}
                other => return Ok(other),
            }
        }
        Ok(Outcome::Gone)
    }
}

impl Live {
    /// Stops HyperShift's roll-out for a paused record, whether or not a driver is running.
    pub async fn pause_rolling_pool(&self, record: &Record) -> Result<(), Error> {
        let Work::Rolling { pool, uid, .. } = &record.plan.work else { return Ok(()) };
        if !record.progress.pool_paused {
            return Ok(());
        }
        let reply =
            patch_pool(&self.connection, pool, &pool_patch(uid, &PoolChange::Pause(true))).await?;
        match reply.status.is_success() {
            true => Ok(()),
            false => Err(self.connection.refusal(&reply, &format!("pause NodePool {pool}"))),
        }
    }
}

async fn patch_pool(connection: &Connection, pool: &Key, patch: &Value) -> Result<Reply, Error> {
    connection
        .send(
            Method::PATCH,
            &format!("{}?{STRICT_WRITE}", NODE_POOLS.object_path(pool)),
            Some(patch),
        )
        .await
}

/// With the UID, which cannot change, so that a pool made anew under the name refuses it.
pub(crate) fn pool_patch(uid: &Name, change: &PoolChange) -> Value {
    let mut patch = change.patch();
    patch["metadata"]["uid"] = json!(uid);
    patch
}

pub(crate) fn keeps_stream(sent: &Value, stored: &Value) -> bool {
    let stream = |pool: &Value| pool["spec"]["osImageStream"]["name"].clone();
    stream(sent).is_null() || stream(sent) == stream(stored)
}

fn cordon(node: &Value, mark: &str) -> Option<Value> {
    (node["spec"]["unschedulable"] != true)
        .then(|| json!({"metadata": {"annotations": {labels::CORDONED_BY: mark}}, "spec": {"unschedulable": true}}))
}

fn uncordon(node: &Value, mark: &str) -> Option<Value> {
    (node["metadata"]["annotations"][labels::CORDONED_BY] == mark)
        .then(|| json!({"metadata": {"annotations": {labels::CORDONED_BY: null}}, "spec": {"unschedulable": null}}))
}

fn steer(node: &Value, mark: &str, away: bool) -> Option<Value> {
    let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    let before = taints.len();
    if !away {
        taints.retain(|taint| taint["key"] != labels::STEER_AWAY || taint["value"] != mark);
    } else if taints.iter().all(|taint| taint["key"] != labels::STEER_AWAY) {
        taints
            .push(json!({"key": labels::STEER_AWAY, "value": mark, "effect": "PreferNoSchedule"}));
    }
    (taints.len() != before).then(|| json!({"spec": {"taints": taints}}))
}

fn outcome(reply: &Reply) -> Outcome {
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

fn eviction_outcome(reply: &Reply) -> Outcome {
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
