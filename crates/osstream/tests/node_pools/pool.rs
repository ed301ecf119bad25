//! One NodePool, as a test drives and reads it.

use anyhow::Result;
use osstream_lab::object::{condition, key, name};
use osstream_lab::{Api, Kind, kind};
use serde_json::{Value, json};

use crate::harness::{Cluster, OWN, message};

pub const NODE_POOL: Kind = Kind::new(OWN, "nodepools");

pub struct Pool<'a> {
    pub cluster: &'a Cluster,
    pub key: String,
}

impl<'a> Pool<'a> {
    pub async fn create(cluster: &'a Cluster, manifest: &Value) -> Result<Self> {
        Ok(Self { cluster, key: key(&cluster.api.create(manifest).await?) })
    }

    pub fn name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    pub async fn change(&self, spec: Value) -> Result<()> {
        self.cluster.api.patch(NODE_POOL, &self.key, &json!({"spec": spec})).await.map(drop)
    }

    pub async fn move_to(&self, stream: &str) -> Result<()> {
        self.change(json!({"osImageStream": {"name": stream}})).await
    }

    /// Waits for a status that has observed the current generation and satisfies `holds`.
    pub async fn wait(&self, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let is_current =
            |pool: &Value| pool["status"]["observedGeneration"] == pool["metadata"]["generation"];
        self.cluster
            .api
            .wait_for(NODE_POOL, &self.key, |pool| is_current(pool) && holds(pool))
            .await
    }

    /// Waits until a condition has this reason and these words, and returns the status.
    pub async fn says(&self, type_: &str, reason: &str, words: &str) -> Result<Value> {
        let says = |pool: &Value| {
            condition(pool, type_)["reason"] == reason && message(pool, type_).contains(words)
        };
        Ok(self.wait(says).await?["status"].take())
    }

    /// Waits until it has just this many machines, all ready and up to date, and returns the status.
    pub async fn settled(&self, replicas: usize) -> Result<Value> {
        let is_settled = |pool: &Value| {
            let is = |type_, status| condition(pool, type_)["status"] == status;
            ["replicas", "updatedReplicas"].iter().all(|count| pool["status"][count] == replicas)
                && is("AllMachinesReady", "True")
                && is("UpdatingConfig", "False")
                && is("Degraded", "False")
        };
        Ok(self.wait(is_settled).await?["status"].take())
    }

    /// Its Nodes in the cluster that `api` speaks to, by name.
    pub async fn nodes(&self, api: &Api) -> Result<Vec<Value>> {
        api.list(kind::NODE, &format!("osstream.dev/nodePool={}", self.name())).await
    }

    pub async fn node_names(&self, api: &Api) -> Result<Vec<String>> {
        Ok(self.nodes(api).await?.iter().map(|node| name(node).to_owned()).collect())
    }

    pub async fn delete(&self) -> Result<()> {
        self.cluster.api.delete(NODE_POOL, &self.key).await?;
        self.cluster.api.wait_until_gone(NODE_POOL, &self.key).await
    }
}
