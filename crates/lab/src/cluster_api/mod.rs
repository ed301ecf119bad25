//! Stands in for Cluster API's controllers: turns topologies into MachineDeployments, and those into
//! MachineSets and Machines. The [`providers`] turn Machines into Nodes.

mod crds;
mod deployment;
mod drain;
mod machine;
mod machine_set;
mod manifests;
mod preflight;
pub mod providers;
mod status;
mod topology;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

pub(crate) use self::manifests::kubeconfig_secret;
pub use self::providers::DEBIAN;
use crate::manifest::{CLUSTER_NAME, CLUSTERS, namespace};
use crate::object::{annotation, is_deleting, name};
use crate::provider::Provider;
use crate::task::{Changes, Task, report};
use crate::{Api, ControlPlane, Kind, kind};

pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
const SET_LABEL: &str = "cluster.x-k8s.io/set-name";
pub const AUTOSCALER_MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub const AUTOSCALER_MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
/// An annotation that keeps an object's own controller away from it.
pub const PAUSED: &str = "cluster.x-k8s.io/paused";

/// The time between passes while a node drains. A change starts one sooner.
const BUSY_RESYNC: Duration = Duration::from_millis(250);
const IDLE_RESYNC: Duration = Duration::from_secs(2);

/// The one version that a management cluster serves. Serving both needs a conversion webhook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1Beta1,
    V1Beta2,
}

macro_rules! kinds {
    ($($name:ident: $prefix:literal $plural:literal,)*) => {
        impl Version {$(
            pub fn $name(self) -> Kind {
                let api_version = match self {
                    Self::V1Beta1 => concat!($prefix, "cluster.x-k8s.io/v1beta1"),
                    Self::V1Beta2 => concat!($prefix, "cluster.x-k8s.io/v1beta2"),
                };
                Kind::new(api_version, $plural)
            }
        )*}
    };
}

kinds! {
    clusters: "" "clusters",
    deployments: "" "machinedeployments",
    machine_sets: "" "machinesets",
    machines: "" "machines",
    machine_pools: "" "machinepools",
    docker_clusters: "infrastructure." "dockerclusters",
    docker_machines: "infrastructure." "dockermachines",
    machine_templates: "infrastructure." "dockermachinetemplates",
    dev_machine_templates: "infrastructure." "devmachinetemplates",
    bootstrap_configs: "bootstrap." "kubeadmconfigs",
    bootstrap_templates: "bootstrap." "kubeadmconfigtemplates",
    control_planes: "controlplane." "kubeadmcontrolplanes",
}

impl Version {
    pub fn name(self) -> &'static str {
        match self {
            Self::V1Beta1 => "v1beta1",
            Self::V1Beta2 => "v1beta2",
        }
    }
}

/// Serves the Cluster `clusters/demo` until dropped.
pub struct ClusterApi {
    _task: Task,
    _providers: Provider,
}

impl ClusterApi {
    /// Installs the CRDs, Cluster API's own if `upstream` names their directory, and creates the
    /// Cluster and its kubeconfig Secret. The two clusters may be the same.
    pub async fn start(
        management: &Api,
        workload: &ControlPlane,
        version: Version,
        upstream: Option<&Path>,
    ) -> Result<Self> {
        version.install(management, upstream).await?;
        management.apply(&namespace(CLUSTERS)).await?;
        let kubeconfig = std::fs::read_to_string(workload.kubeconfig())?;
        management.create(&kubeconfig_secret(&kubeconfig)).await?;
        management.create(&version.cluster()).await?;
        Ok(Self::serve(management, workload.api(), version))
    }

    /// For CRDs and a Cluster that exist.
    pub(crate) fn serve(management: &Api, workload: &Api, version: Version) -> Self {
        let controller = Controller {
            management: management.clone(),
            workload: workload.clone(),
            version,
            applied: HashMap::new(),
            names_made: 0,
        };
        let _providers = providers::start(management, workload, version);
        Self { _task: Task::spawn(controller.run()), _providers }
    }
}

struct Controller {
    management: Api,
    workload: Api,
    version: Version,
    /// What was last applied for each deployment of a topology.
    applied: HashMap<String, Value>,
    names_made: usize,
}

/// The objects as they were when a pass began.
struct Seen {
    cluster: Value,
    /// Null if there is none.
    control_plane: Value,
    deployments: Vec<Value>,
    sets: Vec<Value>,
    machines: Vec<Value>,
    instances: Vec<Value>,
    configs: Vec<Value>,
    nodes: Vec<Value>,
}

impl Controller {
    async fn run(mut self) {
        let version = self.version;
        let kinds = [
            version.clusters(),
            version.control_planes(),
            version.deployments(),
            version.machines(),
            version.docker_machines(),
            version.bootstrap_configs(),
        ];
        let changes = kinds.map(|kind| self.management.watch(kind));
        let mut changes = Changes::of(changes.into_iter().chain([self.workload.watch(kind::NODE)]));
        loop {
            let busy = self.pass().await.unwrap_or_else(failed);
            let resync = if busy { BUSY_RESYNC } else { IDLE_RESYNC };
            changes.wait(resync).await;
        }
    }

    async fn observe(&self) -> Result<Seen> {
        let (version, list) = (self.version, |kind| self.management.list(kind, ""));
        let key = format!("{CLUSTERS}/{CLUSTER_NAME}");
        let (cluster, planes, deployments, sets, machines, instances, configs, nodes) = tokio::try_join!(
            self.management.get(version.clusters(), &key),
            list(version.control_planes()),
            list(version.deployments()),
            list(version.machine_sets()),
            list(version.machines()),
            list(version.docker_machines()),
            list(version.bootstrap_configs()),
            self.workload.list(kind::NODE, ""),
        )?;
        let control_plane = referent(&planes, &cluster["spec"]["controlPlaneRef"]).clone();
        Ok(Seen { cluster, control_plane, deployments, sets, machines, instances, configs, nodes })
    }

    /// Takes one step for every object. True if more are needed, and no event may say so.
    async fn pass(&mut self) -> Result<bool> {
        let seen = self.observe().await?;
        let mut busy = self.reconcile_topology(&seen).await.map_or_else(failed, |()| false);
        if seen.cluster["spec"]["paused"] == true {
            return Ok(busy);
        }
        for machine in seen.machines.iter().filter(|machine| !has_pause(machine)) {
            let reconciled = self.reconcile_machine(machine, &seen).await;
            busy |= reconciled.map_or_else(failed, |()| is_deleting(machine));
        }
        for deployment in seen.deployments.iter().filter(|deployment| !has_pause(deployment)) {
            let reconciled = self.reconcile_deployment(deployment, &seen).await;
            busy |= reconciled.map_or_else(failed, |()| false);
        }
        Ok(busy)
    }

    /// Stands in for a random suffix.
    fn unique(&mut self, prefix: &str) -> String {
        self.names_made += 1;
        format!("{prefix}-x{:03}", self.names_made)
    }
}

fn failed(error: anyhow::Error) -> bool {
    report("Cluster API", &error);
    true
}

fn has_pause(object: &Value) -> bool {
    annotation(object, PAUSED).is_some()
}

/// Null if there is no such object.
fn referent<'a>(objects: &'a [Value], reference: &Value) -> &'a Value {
    objects.iter().find(|object| reference["name"] == name(object)).unwrap_or(&Value::Null)
}
