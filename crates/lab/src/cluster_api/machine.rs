//! A Machine's life: joined with its providers' objects and its Node, drained and removed.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::machine_set::owned_by;
use super::providers::UNINITIALIZED;
use super::status::{Status, new_condition, plain_condition};
use super::{Controller, SET_LABEL, Seen, Version, referent};
use crate::kind;
use crate::manifest::merged;
use crate::object::*;

/// The domains of the labels that Cluster API copies from a Machine to its node.
const SYNCED: [&str; 3] =
    ["node-role.kubernetes.io/", "node-restriction.kubernetes.io/", "node.cluster.x-k8s.io/"];

impl Controller {
    pub(super) async fn reconcile_machine(&self, machine: &Value, seen: &Seen) -> Result<()> {
        let (api, version, spec) = (&self.management, self.version, &machine["spec"]);
        let instance = referent(&seen.instances, &spec["infrastructureRef"]);
        let config = referent(&seen.configs, &spec["bootstrap"]["configRef"]);
        let parts = [(version.docker_machines(), instance), (version.bootstrap_configs(), config)];
        let parts = parts.into_iter().filter(|(_, part)| !part.is_null());
        let id = instance["spec"].get("providerID").filter(|_| is_ready(instance));
        let node = seen.nodes.iter().find(|node| Some(&node["spec"]["providerID"]) == id);
        if is_deleting(machine) {
            let left = match node {
                Some(node) => self.workload.drain_for_deletion(name(node), machine).await?,
                None => Vec::new(),
            };
            if !left.is_empty() {
                let status = status_of(version, machine, instance, node, &left);
                return self.publish(version.machines(), machine, status).await;
            }
            for (kind, part) in parts {
                api.delete(kind, &key(part)).await?;
            }
            if let Some(node) = node {
                self.workload.remove_node(name(node)).await?;
            }
            let patch = json!({"metadata": {"finalizers": null}});
            return api.patch(version.machines(), &key(machine), &patch).await.map(drop);
        }
        for (kind, part) in parts {
            api.ensure(kind, part, json!({"metadata": owned_by(machine)})).await?;
        }
        if let Some(secret) = config["status"].get("dataSecretName") {
            let patch = json!({"spec": {"bootstrap": {"dataSecretName": secret}}});
            api.ensure(version.machines(), machine, patch).await?;
        }
        if let Some(node) = node {
            api.ensure(version.machines(), machine, json!({"spec": {"providerID": id}})).await?;
            self.workload.ensure(kind::NODE, node, node_patch(machine, node)).await?;
        }
        let status = status_of(version, machine, instance, node, &[]);
        self.publish(version.machines(), machine, status).await
    }
}

fn node_patch(machine: &Value, node: &Value) -> Value {
    let labels = machine["metadata"]["labels"].as_object().into_iter().flatten();
    let labels = labels.filter(|(key, _)| SYNCED.iter().any(|domain| key.contains(domain)));
    let labels: Map<_, _> = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
    let mut patch = json!({"metadata": {"labels": labels, "annotations": {
        "cluster.x-k8s.io/machine": name(machine),
        "cluster.x-k8s.io/cluster-namespace": namespace(machine),
        "cluster.x-k8s.io/cluster-name": machine["spec"]["clusterName"],
        "cluster.x-k8s.io/owner-kind": "MachineSet",
        "cluster.x-k8s.io/owner-name": label(machine, SET_LABEL),
    }}});
    if items(&node["spec"]["taints"]).any(|taint| taint["key"] == UNINITIALIZED) {
        let taints = items(&machine["spec"]["taints"]).chain(items(&node["spec"]["taints"]));
        let taints = taints.filter(|taint| taint["key"] != UNINITIALIZED);
        let taints = taints.map(|taint| merged(taint.clone(), json!({"propagation": null})));
        patch["spec"] = json!({"taints": Vec::from_iter(taints)});
    }
    patch
}

fn status_of(
    version: Version,
    machine: &Value,
    instance: &Value,
    node: Option<&Value>,
    undrained: &[String],
) -> Status {
    let (reason, message) = match condition(instance, "Ready") {
        Value::Null => ("NotReady", "DockerMachine is not provisioned yet"),
        _ if is_ready(instance) => ("Ready", ""),
        said => (text(&said["reason"]), text(&said["message"])),
    };
    let infrastructure = new_condition("InfrastructureReady", is_ready(instance), reason, message);
    let health = match node {
        None => new_condition("NodeHealthy", false, "InspectionFailed", "No Node has joined"),
        Some(node) if is_ready(node) => new_condition("NodeHealthy", true, "NodeHealthy", ""),
        Some(node) => {
            let message = text(&condition(node, "Ready")["message"]);
            new_condition("NodeHealthy", false, "NodeNotHealthy", message)
        }
    };
    let drain = format!("Drain not completed yet:\n{}", undrained.join("\n"));
    let (deleting, drained) = match undrained {
        [] => (plain_condition("Deleting", false, ""), None),
        _ => (
            new_condition("Deleting", true, "DrainingNode", &drain),
            Some(new_condition("DrainingSucceeded", false, "Draining", &drain)),
        ),
    };
    let mut conditions = vec![deleting, infrastructure.clone(), health];
    let problems =
        conditions.iter().filter(|it| (it["status"] == "True") == (it["type"] == "Deleting"));
    let problems = problems.map(|it| format!("* {}: {}", text(&it["type"]), text(&it["message"])));
    let problems = Vec::from_iter(problems).join("\n");
    conditions.push(plain_condition("Ready", problems.is_empty(), &problems));
    // Until the instance runs, v1beta1's summary counts steps in place of giving the cause.
    let steps = json!({"message": (!is_ready(instance)).then_some("1 of 2 completed")});
    let summary = drained.clone().unwrap_or_else(|| merged(infrastructure.clone(), steps));
    let old_conditions = [merged(summary, json!({"type": "Ready"})), infrastructure];
    let old_conditions = old_conditions.into_iter().chain(drained).collect();
    Status { fields: fields_of(version, machine, node), conditions, old_conditions }
}

fn fields_of(version: Version, machine: &Value, node: Option<&Value>) -> Value {
    let Some(node) = node else { return json!({"phase": "Provisioning"}) };
    let mut reference = json!({"name": name(node)});
    if version == Version::V1Beta1 {
        reference = merged(reference, json!({"apiVersion": "v1", "kind": "Node"}));
    }
    let phase = if is_deleting(machine) { "Deleting" } else { "Running" };
    json!({"phase": phase, "nodeRef": reference, "nodeInfo": node["status"]["nodeInfo"]})
}
