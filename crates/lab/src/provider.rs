//! Stands in for an infrastructure provider of Cluster API: turns infrastructure machines into
//! Nodes, and reports on them as the provider contract asks. Cluster API does the rest.
//!
//! Each status holds the fields of both versions of the contract. The CRD prunes the other one's.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::status_code;
use crate::manifest::merged;
use crate::object::*;
use crate::task::{Changes, Task, report};
use crate::{Api, Kind, kind};

/// The time between passes while no watched object changes, and after a pass that failed.
const RESYNC: Duration = Duration::from_secs(2);

/// What becomes of a machine that is switched on.
pub enum Boot {
    /// Its kubelet registers this Node. The provider adds the provider ID.
    Joins(Value),
    /// The instance cannot be created, for this reason.
    Fails(String),
    /// Nothing yet. The provider asks again.
    Pending,
}

impl Boot {
    /// The failure of an image whose name holds `broken`.
    pub fn failure_of(image: &str) -> Option<Self> {
        let message = || format!("failed to create the instance: image {image} was not found");
        image.contains("broken").then(|| Self::Fails(message()))
    }
}

/// What differs between providers.
pub trait Infrastructure: Send + Sync + 'static {
    /// The version in which to read Cluster API's Machines.
    fn machines(&self) -> Kind;

    /// The provider's own machines, such as AWSMachines.
    fn instances(&self) -> Kind;

    /// Called once the Machine has its bootstrap data, until a node joins.
    fn boot(&self, machine: &Value, instance: &Value) -> impl Future<Output = Result<Boot>> + Send;

    /// The kinds whose changes start a pass, besides the two above.
    fn also_watches(&self) -> Vec<Kind> {
        Vec::new()
    }

    /// Serves those kinds, at the start of each pass.
    fn reconcile_others(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// Runs until dropped.
pub struct Provider {
    _task: Task,
}

impl Provider {
    /// The Machines are in `management`, and their Nodes join `workload`.
    pub fn start(management: &Api, workload: &Api, infrastructure: impl Infrastructure) -> Self {
        let (management, workload) = (management.clone(), workload.clone());
        let controller = Controller { management, workload, infrastructure, nodes: HashMap::new() };
        Self { _task: Task::spawn(controller.run()) }
    }
}

struct Controller<I> {
    management: Api,
    workload: Api,
    infrastructure: I,
    /// The name of each instance's Node, by the instance's UID.
    nodes: HashMap<String, String>,
}

impl<I: Infrastructure> Controller<I> {
    async fn run(mut self) {
        let mut kinds = self.infrastructure.also_watches();
        kinds.extend([self.infrastructure.machines(), self.infrastructure.instances()]);
        let mut changes = Changes::of(kinds.into_iter().map(|kind| self.management.watch(kind)));
        loop {
            if let Err(error) = self.pass().await {
                report("provider", &error);
            }
            changes.wait(RESYNC).await;
        }
    }

    async fn pass(&mut self) -> Result<()> {
        self.infrastructure.reconcile_others().await?;
        let instances = self.management.list(self.infrastructure.instances(), "").await?;
        for instance in instances.iter().filter(|it| !is_ready(it) && !is_deleting(it)) {
            if let Err(error) = self.provision(instance).await {
                report("provider", &error);
            }
        }
        // As a cloud controller manager does. Cluster API misses a Node that joins too late.
        for (id, node) in self.nodes.clone() {
            if instances.iter().all(|instance| uid(instance) != id) {
                self.workload.remove_node(&node).await?;
                self.nodes.remove(&id);
            }
        }
        Ok(())
    }

    async fn provision(&mut self, instance: &Value) -> Result<()> {
        let Some(owner) = controller_of(instance).filter(|owner| owner["kind"] == "Machine") else {
            return Ok(());
        };
        let owner = format!("{}/{}", namespace(instance), text(&owner["name"]));
        let machine = self.management.get(self.infrastructure.machines(), &owner).await?;
        if is_deleting(&machine) || machine["spec"]["bootstrap"]["dataSecretName"].is_null() {
            return Ok(());
        }
        let instances = self.infrastructure.instances();
        let status = match self.infrastructure.boot(&machine, instance).await? {
            Boot::Pending => return Ok(()),
            Boot::Fails(why) if condition(instance, "Ready")["message"] == *why => return Ok(()),
            Boot::Fails(why) => json!({"conditions": [{
                "type": "Ready", "status": "False", "severity": "Error",
                "reason": "InstanceProvisionFailed", "message": why, "lastTransitionTime": now(),
            }]}),
            Boot::Joins(node) => {
                let id = json!({"spec": {"providerID": format!("lab:///{}", uid(instance))}});
                self.management.patch(instances, &key(instance), &id).await?;
                self.nodes.insert(uid(instance).into(), name(&node).into());
                self.workload.register_node(&merged(node, id)).await?;
                json!({"ready": true, "initialization": {"provisioned": true}, "conditions": [{
                    "type": "Ready", "status": "True", "reason": "Ready", "message": "running",
                    "lastTransitionTime": now(),
                }]})
            }
        };
        self.management.patch_status(instances, &key(instance), &status).await.map(drop)
    }
}

impl Api {
    /// Creates a Node that reports no pressure, without which its Machine never becomes Ready.
    pub(crate) async fn register_node(&self, node: &Value) -> Result<()> {
        let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"];
        let pressures = pressures.map(|type_| json!({"type": type_, "status": "False"}));
        let conditions = items(&node["status"]["conditions"]).chain(&pressures);
        let status = json!({"status": {"conditions": Vec::from_iter(conditions)}});
        // Unlike other kinds, a Node is created with its status.
        let nodes = kind::collection(kind::NODE.api_version, kind::NODE.plural, "");
        match self.post(&nodes, &merged(node.clone(), status)).await {
            // An earlier pass got this far.
            Err(error) if status_code(&error) == Some(409) => Ok(()),
            created => created.map(drop),
        }
    }
}
