//! Stands in for Cluster API's controllers and an infrastructure provider: turns topologies into
//! MachineDeployments, and those into MachineSets, Machines and Nodes.
//!
//! A node's OS follows from its image: RHEL 9 or 10 where the name holds `rhel-9` or `rhel-10`,
//! and otherwise Debian. No node joins from an image whose name holds `broken`.

mod crds;
mod deployment;
mod machine;
mod manifests;
mod topology;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use serde_json::{Value, json};

pub use self::machine::DEBIAN;
use crate::manifest::{CLUSTER_NAME, CLUSTERS, namespace};
use crate::task::{Task, report};
use crate::{Api, ControlPlane, Kind};

pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
pub const AUTOSCALER_MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub const AUTOSCALER_MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

/// The time between passes while machines come or go. A change of an object starts a pass at once.
const BUSY_RESYNC: Duration = Duration::from_millis(250);
const IDLE_RESYNC: Duration = Duration::from_secs(2);
/// How many queued events one pass may answer.
const EVENT_BATCH: usize = 256;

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
    machine_templates: "infrastructure." "dockermachinetemplates",
    dev_machine_templates: "infrastructure." "devmachinetemplates",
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
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret",
            "metadata": {"namespace": CLUSTERS, "name": format!("{CLUSTER_NAME}-kubeconfig")},
            "stringData": {"value": std::fs::read_to_string(workload.kubeconfig())?},
        });
        management.create(&secret).await?;
        management.create(&version.cluster()).await?;
        let controller = Controller {
            management: management.clone(),
            workload: workload.api().clone(),
            version,
            applied: HashMap::new(),
            names_made: 0,
        };
        Ok(Self { _task: Task::spawn(controller.run()) })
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

impl Controller {
    async fn run(mut self) {
        let kinds = [self.version.clusters(), self.version.deployments(), self.version.machines()];
        let changes = kinds.map(|kind| self.management.watch(kind));
        let mut changes = futures::stream::select_all(changes).ready_chunks(EVENT_BATCH);
        loop {
            let busy = self.pass().await.unwrap_or_else(|error| {
                report("Cluster API", &error);
                true
            });
            let resync = if busy { BUSY_RESYNC } else { IDLE_RESYNC };
            let _ = tokio::time::timeout(resync, changes.next()).await;
        }
    }

    /// Takes one step for every object, from uncached lists. True if more are needed.
    async fn pass(&mut self) -> Result<bool> {
        let deployments = self.management.list(self.version.deployments(), "").await?;
        for cluster in self.management.list(self.version.clusters(), "").await? {
            self.reconcile_topology(&cluster, &deployments).await?;
        }
        let machines = self.management.list(self.version.machines(), "").await?;
        let mut busy = false;
        for deployment in &deployments {
            busy |= self.reconcile(deployment, &machines).await.unwrap_or_else(|error| {
                report("Cluster API", &error);
                true
            });
        }
        Ok(busy)
    }

    /// Stands in for a random suffix.
    fn unique(&mut self, prefix: &str) -> String {
        self.names_made += 1;
        format!("{prefix}-x{:03}", self.names_made)
    }
}
