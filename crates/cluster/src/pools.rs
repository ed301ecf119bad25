//! The writes that create, change and remove pools of machines.

use http::Method;
use osstream_core::migration::{
    Outcome, PoolChange, Record, Removal, RemovalMethod, Work, obstacles,
};
use osstream_core::model::{Coverage, Key, Name, Snapshot};
use serde_json::{Value, json};

use crate::actions::{Executor, STRICT_WRITE, outcome};
use crate::connection::{Connection, Reply};
use crate::error::Error;
use crate::feed::Feed;
use crate::query::{MACHINES, NODE_POOLS, NODES, PODS, Query, Resource, VOLUMES};
use crate::view::Live;

impl Executor {
    /// The engine reads the stream back from the pool that it then sees.
    pub async fn create_pool(&self, pool: &Key, manifest: &Value) -> Result<Outcome, Error> {
        let path = format!("{}?{STRICT_WRITE}", NODE_POOLS.path(&pool.namespace));
        let reply = self.management.send(Method::POST, &path, Some(manifest)).await?;
        Ok(match outcome(&reply) {
            Outcome::Conflict => Outcome::Done,
            Outcome::Gone => Outcome::Rejected(reply.message()),
            other => other,
        })
    }

    pub async fn change_pool(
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

    pub async fn remove(&self, removal: &Removal) -> Result<Outcome, Error> {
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
