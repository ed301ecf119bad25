//! A Machine's life: made, booted into a Node, drained and removed.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::aws::{node_for, node_name};
use super::group::Group;
use super::hosted_cluster::{INFRA_ID, MACHINES};
use super::target::MachineSpec;
use super::{Controller, Fault};
use crate::kind;
use crate::manifest::merged;
use crate::object::*;
use crate::provider::Boot;

// Upstream keeps these facts in MachineSets, AWSMachines and Secrets, which osstream does not read.
const TEMPLATE: &str = "lab.osstream.dev/template";
const IMAGE: &str = "lab.osstream.dev/image";

/// From the deletion of a replaced Machine, whose timestamp is rounded down to a second, to its
/// cordon. As upstream, a pause in between stops nothing, and the nodes show no sign of the drain.
const CORDON_DELAY: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct Machine<'a> {
    pub object: &'a Value,
    pub node: Option<&'a Value>,
}

impl<'a> Machine<'a> {
    pub fn new(object: &'a Value, nodes: &'a [Value]) -> Self {
        let node = text(&object["status"]["nodeRef"]["name"]);
        Self { object, node: nodes.iter().find(|it| name(it) == node) }
    }

    pub fn is_available(&self) -> bool {
        self.node.is_some_and(is_ready) && !is_deleting(self.object)
    }

    /// Whether it was made from this spec.
    pub fn runs(&self, target: &MachineSpec) -> bool {
        self.hash() == target.hash && annotation(self.object, TEMPLATE) == Some(&target.template)
    }

    /// The reason and message of a provider that cannot create the instance.
    pub fn failure(&self) -> Option<String> {
        match Boot::failure_of(annotation(self.object, IMAGE)?)? {
            Boot::Fails(why) => Some(format!("InstanceProvisionFailed: {why}")),
            _ => None,
        }
    }

    fn has_been_deleting_for(&self, time: SignedDuration) -> bool {
        let since = text(&self.object["metadata"]["deletionTimestamp"]).parse();
        since.is_ok_and(|since| Timestamp::now().duration_since(since) >= time)
    }

    fn hash(&self) -> &'a str {
        let secret = text(&self.object["spec"]["bootstrap"]["dataSecretName"]);
        secret.rsplit('-').next().unwrap_or("")
    }
}

impl Controller {
    /// One step of Cluster API's and its provider's. True while a drain is under way.
    pub(super) async fn provide_machines(
        &mut self,
        group: &Group,
        machines: &[Machine<'_>],
    ) -> Result<bool> {
        for machine in machines {
            if is_deleting(machine.object) {
                if machine.runs(&group.target) || machine.has_been_deleting_for(CORDON_DELAY) {
                    self.retire(&group.pool, machine).await?;
                }
            } else if machine.object["status"]["nodeRef"].is_null() {
                self.boot(group, machine).await?;
            } else {
                self.sync(group, machine).await?;
            }
        }
        let (missing, surplus) = group.resize(machines);
        for _ in 0..missing {
            self.make_machine(group).await?;
        }
        for machine in surplus {
            self.management.delete(kind::MACHINE, &key(machine.object)).await?;
        }
        Ok(machines.iter().any(|machine| is_deleting(machine.object)))
    }

    async fn make_machine(&mut self, group: &Group) -> Result<()> {
        let (pool, target) = (&group.pool, &group.target);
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
                    TEMPLATE: target.template, IMAGE: text(&pool["spec"]["platform"]["aws"]["ami"]),
                },
            },
            "spec": {
                "clusterName": INFRA_ID, "version": target.version,
                "bootstrap": {"dataSecretName": format!("user-data-{}-{}", name(pool), target.hash)},
            },
        });
        self.management.create(&merged(machine, timeouts(pool))).await.map(drop)
    }

    async fn boot(&self, group: &Group, machine: &Machine<'_>) -> Result<()> {
        let (pool, spec, hash) = (&group.pool, &group.pool["spec"], machine.hash());
        let lacks_payload = hash == group.target.hash && group.target.payload_error.is_some();
        let is_held = self.faults.get(name(pool)) == Some(&Fault::NodesNeverCome);
        if lacks_payload || is_held || machine.failure().is_some() {
            return Ok(());
        }
        let machine = machine.object;
        let labels = json!({"kubernetes.io/arch": spec["arch"], POOL: name(pool)});
        let labels = merged(spec.get("nodeLabels").cloned().unwrap_or_default(), labels);
        let own = json!({
            "metadata": {"labels": labels, "annotations": {
                "cluster.x-k8s.io/machine": name(machine),
                "cluster.x-k8s.io/cluster-namespace": MACHINES,
                "cluster.x-k8s.io/cluster-name": INFRA_ID,
                "hypershift.openshift.io/labelsSynced": "true",
            }},
            "spec": {"taints": spec["taints"], "providerID": format!("aws:///{}", uid(machine))},
            "status": {"nodeInfo": {"architecture": spec["arch"]}},
        });
        let node = node_for(machine, &spec["platform"]["aws"], hash, group.stream_of(hash));
        let node = merged(node, own);
        self.hosted.register_node(&node).await?;
        let status = json!({
            "phase": "Running",
            "nodeRef": {"apiVersion": "v1", "kind": "Node", "name": name(&node)},
            "nodeInfo": node["status"]["nodeInfo"],
        });
        self.management.patch_status(kind::MACHINE, &key(machine), &status).await.map(drop)
    }

    /// Copies what changes without a new machine: the node's OS and the pool's timeouts.
    async fn sync(&self, group: &Group, machine: &Machine<'_>) -> Result<()> {
        let (key, timeouts) = (key(machine.object), timeouts(&group.pool));
        if let Some(os) = machine.node.map(os_of).filter(|os| *os != os_of(machine.object)) {
            let status = json!({"nodeInfo": {"osImage": os}});
            self.management.patch_status(kind::MACHINE, &key, &status).await?;
        }
        if merged(machine.object.clone(), timeouts.clone()) != *machine.object {
            self.management.patch(kind::MACHINE, &key, &timeouts).await?;
        }
        Ok(())
    }

    /// Drains a deleted Machine's node, and removes both once the node is empty.
    pub(super) async fn retire(&self, pool: &Value, machine: &Machine<'_>) -> Result<()> {
        let machine = machine.object;
        if self.faults.get(name(pool)) != Some(&Fault::MachinesNeverGo)
            && self.hosted.remove_node_once_drained(&node_name(machine), machine).await?
        {
            let patch = json!({"metadata": {"finalizers": null}});
            self.management.patch(kind::MACHINE, &key(machine), &patch).await?;
        }
        Ok(())
    }
}

fn timeouts(pool: &Value) -> Value {
    let fields = ["nodeDrainTimeout", "nodeVolumeDetachTimeout"];
    json!({"spec": Value::from_iter(fields.map(|field| (field, pool["spec"][field].clone())))})
}
