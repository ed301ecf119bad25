//! HyperShift's in-place upgrader and its drainer, which command the [daemons](super::daemon).
//!
//! Neither knows of a pause, of a node's health, or of how many nodes the cluster has.

use anyhow::Result;
use serde_json::{Value, json};

use super::daemon::*;
use super::group::{Group, rounded_down};
use super::machine::Machine;
use crate::manifest;
use crate::object::*;
use crate::{Api, kind};

impl Group {
    /// True while there is work that no event will announce.
    pub(super) async fn upgrade(&mut self, api: &Api, machines: &[Machine<'_>]) -> Result<bool> {
        let nodes: Vec<_> = machines.iter().filter_map(|machine| machine.node).collect();
        let mut is_draining = false;
        for node in nodes.iter().filter(|node| awaits_drainer(node)) {
            is_draining = true;
            answer_daemon(api, node).await?;
        }
        let hash = self.target.hash.clone();
        if self.upgraded_to == hash || self.target.payload_error.is_some() {
            return Ok(is_draining);
        }

        let is_done = |node: &Value| is_idle(node) && annotation(node, CURRENT) == Some(&hash);
        let done = nodes.iter().filter(|node| is_done(node)).count();
        let degraded = nodes.iter().find(|node| annotation(node, STATE) == Some("Degraded"));
        let progress = if done == nodes.len() {
            self.reconcile_pods(api, &nodes).await?;
            self.upgraded_to = hash;
            None
        } else if let Some(node) = degraded {
            let reason = annotation(node, REASON).unwrap_or("");
            Some(Err(format!("Node {} in nodepool degraded: {reason}", name(node))))
        } else {
            if !self.publish_config(api).await? {
                return Ok(true);
            }
            for node in self.next_nodes(&nodes) {
                annotate(api, node, json!({DESIRED: hash})).await?;
            }
            self.reconcile_pods(api, &nodes).await?;
            Some(Ok(format!("Update in progress. Total Nodes: {}. Upgraded: {done}", nodes.len())))
        };
        let has_changed = progress != self.progress;
        self.progress = progress;
        Ok(is_draining || has_changed)
    }

    /// Those that are updating to another hash, and then others up to `maxUnavailable`.
    fn next_nodes<'a>(&self, nodes: &[&'a Value]) -> Vec<&'a Value> {
        // Of `spec.replicas`, which an autoscaled pool does not have.
        let replicas = amount(&self.pool["spec"]["replicas"], 0).unwrap_or(0);
        let limit = rounded_down(&self.management()["inPlace"]["maxUnavailable"], replicas);
        let updating = nodes.iter().filter(|node| is_updating(node)).count();
        let room = limit.unwrap_or(1).max(1).saturating_sub(updating);
        let stale = nodes.iter().filter(|it| annotation(it, DESIRED) != Some(&self.target.hash));
        let (mut next, waiting): (Vec<_>, Vec<_>) = stale.partition(|node| is_updating(node));
        // Upstream slices its list of these nodes to `room`, and panics beyond that list's capacity.
        if !waiting.is_empty() && room > waiting.len().next_power_of_two() {
            return Vec::new();
        }
        next.extend(waiting.into_iter().take(room));
        next
    }

    /// The name of the daemons' namespace, and of their ConfigMap.
    fn upgrade_name(&self) -> String {
        format!("{}-upgrade", name(&self.pool))
    }

    /// False until the namespace can take pods.
    async fn publish_config(&self, api: &Api) -> Result<bool> {
        let (name, hash) = (self.upgrade_name(), &self.target.hash);
        let map = api.find(kind::CONFIG_MAP, &format!("{name}/{name}")).await?;
        if map.is_none_or(|map| map["data"]["hash"] != *hash) {
            api.apply_only("hypershift", &manifest::namespace(&name)).await?;
            let map = json!({
                "apiVersion": "v1", "kind": "ConfigMap",
                "metadata": {"namespace": name, "name": name},
                "data": {"config": self.stream_of(hash), "hash": hash},
            });
            api.apply_only("hypershift", &map).await?;
        }
        Ok(api.find(kind::SERVICE_ACCOUNT, &format!("{name}/default")).await?.is_some())
    }

    /// Every node that is not idle has a daemon's pod. So has one that was never updated.
    async fn reconcile_pods(&self, api: &Api, nodes: &[&Value]) -> Result<()> {
        let (pods, namespace) = (api.list(kind::POD, MANAGED).await?, self.upgrade_name());
        for node in nodes {
            match pods.iter().find(|pod| name(pod) == pod_name(node)) {
                Some(pod) if is_idle(node) => api.delete(kind::POD, &key(pod)).await?,
                None if !is_idle(node) => drop(api.create(&pod_for(node, &namespace)).await?),
                _ => {}
            }
        }
        Ok(())
    }
}

fn is_idle(node: &Value) -> bool {
    !is_updating(node) && !awaits_drainer(node) && annotation(node, STATE) == Some("Done")
}

/// Drains or uncordons. No timeout applies, and pods without a controller are evicted too.
async fn answer_daemon(api: &Api, node: &Value) -> Result<()> {
    let request = annotation(node, DESIRED_DRAIN).unwrap_or("");
    let mut answer = json!({"metadata": {"annotations": {LAST_DRAIN: request}}});
    if request.starts_with("uncordon") {
        answer["spec"] = json!({"unschedulable": null});
    } else if !api.drain_once(name(node), |pod| name(pod) == pod_name(node)).await? {
        return Ok(());
    }
    api.patch(kind::NODE, name(node), &answer).await.map(drop)
}

/// It has no owner.
fn pod_for(node: &Value, namespace: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": namespace, "name": pod_name(node), "labels": {MANAGED: "true"}},
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": name(node)},
            "tolerations": [{"operator": "Exists"}],
            "hostNetwork": true, "hostPID": true, "restartPolicy": "OnFailure",
            "containers": [{
                "name": "machine-config-daemon", "image": "images.invalid/daemon:1",
                "volumeMounts": [{"name": "rootfs", "mountPath": "/rootfs"}],
            }],
            "volumes": [{"name": "rootfs", "hostPath": {"path": "/"}}],
        },
    })
}
