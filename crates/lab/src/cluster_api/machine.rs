//! A Machine's life: booted into a Node from its templates, drained and removed.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::deployment::SET_LABEL;
use super::{Controller, Version};
use crate::api::status_code;
use crate::manifest::{self, RHEL_9, RHEL_10, merged};
use crate::object::*;

pub const DEBIAN: &str = "Debian GNU/Linux 13 (trixie)";

/// The domains of the labels that Cluster API copies from a Machine to its node.
const SYNCED: [&str; 3] =
    ["node-role.kubernetes.io/", "node-restriction.kubernetes.io/", "node.cluster.x-k8s.io/"];

pub(super) fn has_node(machine: &Value) -> bool {
    machine["status"]["nodeRef"].is_object()
}

/// Not the machine's own name, so that a client has to follow the references.
fn node_name(machine: &Value) -> String {
    format!("node-{}", name(machine))
}

impl Controller {
    async fn template(&self, machine: &Value, reference: &Value) -> Result<Value> {
        let kind = match text(&reference["kind"]) {
            "DevMachineTemplate" => self.version.dev_machine_templates(),
            "KubeadmConfigTemplate" => self.version.bootstrap_templates(),
            _ => self.version.machine_templates(),
        };
        let key = format!("{}/{}", namespace(machine), text(&reference["name"]));
        let template = self.management.find(kind, &key).await?;
        Ok(template.with_context(|| format!("{} {key} is missing", kind.plural))?["spec"]["template"]["spec"].take())
    }

    pub(super) async fn boot(&self, machine: &Value) -> Result<()> {
        let spec = &machine["spec"];
        let template = self.template(machine, &spec["infrastructureRef"]).await?;
        let image = template.pointer("/backend/docker").unwrap_or(&template);
        let image = text(&image["customImage"]);
        if image.contains("broken") {
            return Ok(());
        }
        let bootstrap = match spec["bootstrap"].get("configRef") {
            Some(reference) => self.template(machine, reference).await?,
            None => Value::Null,
        };
        let node = node_for(machine, image, &bootstrap["joinConfiguration"]["nodeRegistration"]);
        match self.workload.create(&node).await {
            // An earlier pass got this far.
            Err(error) if status_code(&error) == Some(409) => {}
            created => drop(created?),
        }
        let mut status = json!({"phase": "Running", "nodeRef": {"name": name(&node)}});
        if self.version == Version::V1Beta1 {
            status = merged(status, json!({"nodeRef": {"apiVersion": "v1", "kind": "Node"}}));
        }
        let unreported = ["bootID", "kernelVersion", "kubeProxyVersion", "machineID", "systemUUID"];
        status["nodeInfo"] = merged(
            node["status"]["nodeInfo"].clone(),
            unreported.map(|f| (f, "")).into_iter().collect(),
        );
        self.management
            .patch_status(self.version.machines(), &key(machine), &status)
            .await
            .map(drop)
    }

    /// Drains a deleted Machine's node, and removes both once the node is empty.
    pub(super) async fn retire(&self, machine: &Value) -> Result<()> {
        if self.workload.remove_node_once_drained(&node_name(machine), machine).await? {
            let patch = json!({"metadata": {"finalizers": null}});
            self.management.patch(self.version.machines(), &key(machine), &patch).await?;
        }
        Ok(())
    }
}

fn node_for(machine: &Value, image: &str, registration: &Value) -> Value {
    let os =
        [("rhel-9", RHEL_9), ("rhel-10", RHEL_10)].into_iter().find(|(s, _)| image.contains(s));
    let arguments = &registration["kubeletExtraArgs"];
    let listed = items(arguments).find(|argument| argument["name"] == "node-labels");
    let of_kubelet = text(listed.map_or(&arguments["node-labels"], |argument| &argument["value"]));
    let of_kubelet = of_kubelet.split(',').filter_map(|pair| pair.split_once('='));
    let of_machine = machine["metadata"]["labels"].as_object().into_iter().flatten();
    let of_machine = of_machine.filter(|(key, _)| SYNCED.iter().any(|domain| key.contains(domain)));
    let labels: Map<_, _> = (of_kubelet.map(|(key, value)| (key.to_owned(), json!(value))))
        .chain(of_machine.map(|(key, value)| (key.clone(), value.clone())))
        .chain([(POOL.to_owned(), Value::Null)])
        .collect();
    let spec = &machine["spec"];
    let taints = items(&spec["taints"]).chain(items(&registration["taints"]));
    let taints: Vec<_> = taints.map(|t| merged(t.clone(), json!({"propagation": null}))).collect();
    let own = json!({
        "metadata": {"labels": labels, "annotations": {
            "cluster.x-k8s.io/machine": name(machine),
            "cluster.x-k8s.io/cluster-namespace": namespace(machine),
            "cluster.x-k8s.io/cluster-name": spec["clusterName"],
            "cluster.x-k8s.io/owner-kind": "MachineSet",
            "cluster.x-k8s.io/owner-name": label(machine, SET_LABEL),
        }},
        "spec": {"taints": taints, "providerID": format!("docker:////{}", name(machine))},
        "status": {"nodeInfo": {"kubeletVersion": spec["version"].as_str().unwrap_or("v1.34.0")}},
    });
    merged(manifest::node(&node_name(machine), "", os.map_or(DEBIAN, |(_, os)| os)), own)
}
