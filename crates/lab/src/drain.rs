//! How the stand-ins for machine controllers empty a node and take it away.

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::unless_gone;
use crate::object::{is_deleting, is_movable, items, key};
use crate::{Api, kind};

impl Api {
    /// Cordons the node and tries once to evict each pod. True if no pod was left to evict.
    pub(crate) async fn drain_once(&self, node: &str) -> Result<bool> {
        let cordon = json!({"spec": {"unschedulable": true}});
        unless_gone(self.patch(kind::NODE, node, &cordon).await)?;
        let mut pods = self.pods_on_node(node).await?;
        pods.retain(is_movable);
        for pod in pods.iter().filter(|pod| !is_deleting(pod)) {
            self.evict(&key(pod)).await?;
        }
        Ok(pods.is_empty())
    }

    /// True once the node is gone.
    pub(crate) async fn remove_node_once_drained(&self, node: &str) -> Result<bool> {
        if !self.drain_once(node).await? {
            return Ok(false);
        }
        self.remove_node(node).await.map(|()| true)
    }

    pub(crate) async fn remove_node(&self, node: &str) -> Result<()> {
        self.delete(kind::NODE, node).await?;
        // The pod garbage collector would delete these too, but only after most of a minute.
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
