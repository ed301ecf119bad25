//! How the stand-ins for machine controllers empty a node and take it away.

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::unless_gone;
use crate::object::*;
use crate::{Api, kind};

impl Api {
    /// Cordons the node and tries once to evict each pod, as `kubectl drain --force` does, except
    /// those to `skip`. True if none is left. A finished pod has to go too.
    pub(crate) async fn drain_once(
        &self,
        node: &str,
        skip: impl Fn(&Value) -> bool,
    ) -> Result<bool> {
        let cordon = json!({"spec": {"unschedulable": true}});
        unless_gone(self.patch(kind::NODE, node, &cordon).await)?;
        let mut pods = self.pods_on_node(node).await?;
        pods.retain(|pod| (is_movable(pod) || is_finished(pod)) && !skip(pod));
        for pod in pods.iter().filter(|pod| !is_deleting(pod)) {
            self.evict(&key(pod)).await?;
        }
        Ok(pods.is_empty())
    }

    /// Drains and deletes the node of a deleted Machine, as Cluster API does. True once it is gone.
    pub(crate) async fn remove_node_once_drained(
        &self,
        node: &str,
        machine: &Value,
    ) -> Result<bool> {
        if !self.drain_for_deletion(node, machine).await?.is_empty() {
            return Ok(false);
        }
        self.remove_node(node).await.map(|()| true)
    }

    pub(crate) async fn remove_node(&self, node: &str) -> Result<()> {
        self.delete(kind::NODE, node).await?;
        self.collect_pods_of(node).await
    }

    /// Deletes the pods of a node that is gone. The pod garbage collector would too, but only after
    /// most of a minute.
    pub(crate) async fn collect_pods_of(&self, node: &str) -> Result<()> {
        for pod in self.pods_on_node(node).await? {
            self.delete(kind::POD, &key(&pod)).await?;
        }
        Ok(())
    }

    pub(crate) async fn pods_on_node(&self, node: &str) -> Result<Vec<Value>> {
        let path = format!("/api/v1/pods?fieldSelector=spec.nodeName={node}");
        Ok(items(&self.read(&path).await?["items"]).cloned().collect())
    }
}
