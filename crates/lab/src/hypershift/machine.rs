//! A Machine's life: made, booted into a Node, updated in place, drained and removed.

use anyhow::Result;
use serde_json::{Value, json};

use super::hosted_cluster::{INFRA_ID, MACHINES};
use super::target::MachineSpec;
use super::{Controller, Fault};
use crate::api::status_code;
use crate::kind;
use crate::manifest::{self, RHEL_9, RHEL_10, merged};
use crate::object::*;

// HyperShift keeps these facts in MachineSets and Secrets, which osstream does not read.
const HASH: &str = "lab.osstream.dev/hash";
const TEMPLATE: &str = "lab.osstream.dev/template";
const STREAM: &str = "lab.osstream.dev/stream";
const UPDATING: &str = "lab.osstream.dev/updating";

pub(super) fn has_node(machine: &Value) -> bool {
    machine["status"]["nodeRef"].is_object()
}

pub(super) fn is_updating(machine: &Value) -> bool {
    annotation(machine, UPDATING).is_some()
}

pub(super) fn runs_config(machine: &Value, target: &MachineSpec) -> bool {
    annotation(machine, HASH) == Some(&target.hash)
}

pub(super) fn runs_template(machine: &Value, target: &MachineSpec) -> bool {
    annotation(machine, TEMPLATE) == Some(&target.template)
}

impl Controller {
    pub(super) async fn make_machine(
        &mut self,
        pool: &Value,
        target: &MachineSpec,
        stream: &str,
    ) -> Result<()> {
        self.machines_made += 1;
        let machine = json!({
            "apiVersion": kind::MACHINE.api_version, "kind": "Machine",
            "metadata": {
                "namespace": MACHINES,
                "name": format!("{}-m{:02}", name(pool), self.machines_made),
                "finalizers": ["machine.cluster.x-k8s.io"],
                "labels": {"cluster.x-k8s.io/cluster-name": INFRA_ID},
                "annotations": {
                    POOL: key(pool), "hypershift.openshift.io/release-version": target.version,
                    HASH: target.hash, TEMPLATE: target.template, STREAM: stream,
                },
            },
            "spec": {"clusterName": INFRA_ID, "version": target.version},
        });
        self.management.create(&machine).await.map(drop)
    }

    pub(super) async fn boot(&self, pool: &Value, machine: &Value) -> Result<()> {
        let node = node_for(pool, machine);
        match self.hosted.create(&node).await {
            // An earlier pass got this far.
            Err(error) if status_code(&error) == Some(409) => {}
            created => drop(created?),
        }
        let status = json!({
            "phase": "Running",
            "nodeRef": {"apiVersion": "v1", "kind": "Node", "name": name(&node)},
            "nodeInfo": node["status"]["nodeInfo"],
        });
        self.management.patch_status(kind::MACHINE, &key(machine), &status).await.map(drop)
    }

    /// Drains a deleted Machine's node, and removes both once the node is empty.
    pub(super) async fn retire(&self, pool: &Value, machine: &Value) -> Result<()> {
        if self.faults.get(name(pool)) == Some(&Fault::MachinesNeverGo) {
            return Ok(());
        }
        if !self.hosted.remove_node_once_drained(&node_name(machine), machine).await? {
            return Ok(());
        }
        self.patch_machine(machine, json!({"finalizers": null})).await
    }

    pub(super) async fn update_in_place(
        &self,
        machine: &Value,
        target: &MachineSpec,
        stream: &str,
    ) -> Result<()> {
        self.patch_machine(machine, json!({"annotations": {UPDATING: "true"}})).await?;
        let node = node_name(machine);
        if !self.hosted.drain_once(&node, |_| false).await? {
            return Ok(());
        }
        let status = json!({"nodeInfo": {"osImage": os_image(stream)}});
        self.hosted.patch_status(kind::NODE, &node, &status).await?;
        self.management.patch_status(kind::MACHINE, &key(machine), &status).await?;
        self.hosted.patch(kind::NODE, &node, &json!({"spec": {"unschedulable": null}})).await?;
        let done = json!({UPDATING: null, HASH: target.hash, STREAM: stream});
        self.patch_machine(machine, json!({"annotations": done})).await
    }

    async fn patch_machine(&self, machine: &Value, metadata: Value) -> Result<()> {
        let patch = json!({"metadata": metadata});
        self.management.patch(kind::MACHINE, &key(machine), &patch).await.map(drop)
    }
}

/// Not the machine's own name, so that a client has to follow the references.
fn node_name(machine: &Value) -> String {
    format!("node-{}", name(machine))
}

fn os_image(stream: &str) -> &'static str {
    if stream == "rhel-10" { RHEL_10 } else { RHEL_9 }
}

fn node_for(pool: &Value, machine: &Value) -> Value {
    let spec = &pool["spec"];
    let aws = &spec["platform"]["aws"];
    let letter = text(&aws["subnet"]["id"]).chars().last().filter(char::is_ascii_lowercase);
    let zone = format!("us-east-1{}", letter.unwrap_or('a'));
    let stream = annotation(machine, STREAM).unwrap_or("");
    let labels = json!({
        "kubernetes.io/arch": spec["arch"],
        "node.kubernetes.io/instance-type": aws["instanceType"],
        "topology.kubernetes.io/zone": zone,
    });
    let labels = merged(labels, spec.get("nodeLabels").cloned().unwrap_or_else(|| json!({})));
    let own = json!({
        "metadata": {"labels": labels, "annotations": {
            "cluster.x-k8s.io/machine": name(machine),
            "cluster.x-k8s.io/cluster-namespace": MACHINES,
            "cluster.x-k8s.io/cluster-name": INFRA_ID,
            "hypershift.openshift.io/labelsSynced": "true",
        }},
        "spec": {"taints": spec["taints"], "providerID": format!("aws:///{zone}/{}", uid(machine))},
        "status": {"nodeInfo": {"architecture": spec["arch"]}},
    });
    merged(manifest::node(&node_name(machine), name(pool), os_image(stream)), own)
}
