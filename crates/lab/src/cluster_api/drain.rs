//! How Cluster API empties the node of a deleted Machine.

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::unless_gone;
use crate::object::*;
use crate::{Api, kind};

/// A pod's label, whose value is `skip` or `wait-completed`.
const BEHAVIOR: &str = "cluster.x-k8s.io/drain";

impl Api {
    /// Cordons the node and tries once to evict each pod. Returns a line for each pod that the drain
    /// still waits for. Unlike `kubectl drain`'s, it also waits for finished pods to go.
    pub(crate) async fn drain_for_deletion(&self, node: &str) -> Result<Vec<String>> {
        let cordon = json!({"spec": {"unschedulable": true}});
        let Some(cordoned) = unless_gone(self.patch(kind::NODE, node, &cordon).await)? else {
            return Ok(Vec::new());
        };
        let is_unreachable = condition(&cordoned, "Ready")["status"] == "Unknown";
        let mut left = Vec::new();
        for pod in self.pods_on_node(node).await?.iter().filter(|pod| !stays(pod)) {
            let state = match label(pod, BEHAVIOR) {
                _ if is_deleting(pod) && is_unreachable => continue,
                _ if is_deleting(pod) => "it is terminating",
                Some("wait-completed") if is_finished(pod) => continue,
                Some("wait-completed") => "it has yet to complete",
                _ if self.evict(&key(pod)).await? => "it is terminating",
                _ => "its disruption budget allows no eviction",
            };
            left.push(format!("* Pod {}: {state}", key(pod)));
        }
        Ok(left)
    }
}

fn stays(pod: &Value) -> bool {
    let is_daemon = controller_of(pod).is_some_and(|owner| owner["kind"] == "DaemonSet");
    (is_daemon && !is_finished(pod))
        || annotation(pod, "kubernetes.io/config.mirror").is_some()
        || label(pod, BEHAVIOR) == Some("skip")
}
