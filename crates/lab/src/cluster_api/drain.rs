//! How Cluster API empties the node of a deleted Machine.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::api::unless_gone;
use crate::object::*;
use crate::{Api, kind};

/// A pod's label, whose value is `skip` or `wait-completed`.
const BEHAVIOR: &str = "cluster.x-k8s.io/drain";
/// A Machine's annotation.
const SKIP_DRAIN: &str = "machine.cluster.x-k8s.io/exclude-node-draining";

impl Api {
    /// Cordons the node and tries once to evict each pod. Returns a line for each pod that the drain
    /// still waits for. A finished pod has to go too.
    pub(crate) async fn drain_for_deletion(
        &self,
        node: &str,
        machine: &Value,
    ) -> Result<Vec<String>> {
        if has_drain_timed_out(machine) || annotation(machine, SKIP_DRAIN).is_some() {
            return Ok(Vec::new());
        }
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

/// Reads the Machine's timeout in either version of the API. Zero means that there is none.
fn has_drain_timed_out(machine: &Value) -> bool {
    let spec = &machine["spec"];
    let seconds = spec["deletion"]["nodeDrainTimeoutSeconds"].as_i64();
    let timeout = seconds.map(SignedDuration::from_secs);
    let timeout = timeout.or_else(|| text(&spec["nodeDrainTimeout"]).parse().ok());
    let start = text(&machine["metadata"]["deletionTimestamp"]).parse().ok();
    timeout.zip(start).is_some_and(|(timeout, start)| {
        timeout.is_positive() && Timestamp::now().duration_since(start) >= timeout
    })
}
