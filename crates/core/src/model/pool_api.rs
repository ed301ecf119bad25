//! The APIs through which pools of machines are asked for.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Key, ObjectRef, labels};
use crate::text::shell_word;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PoolApi {
    #[default]
    HyperShift,
    /// The NodePool of `osstream.dev`.
    Own,
    /// A MachineDeployment that a person wrote.
    Deployment,
    /// An entry in a Cluster's topology, from which Cluster API makes a MachineDeployment.
    Topology,
}

impl PoolApi {
    pub fn of(manifest: &Value) -> Self {
        match (manifest["kind"].as_str(), manifest["apiVersion"].as_str()) {
            (Some("MachineDeployment"), _) => Self::Deployment,
            (Some(super::cluster_api::topology::KIND), _) => Self::Topology,
            (_, Some(version)) if version.starts_with("osstream.dev/") => Self::Own,
            _ => Self::HyperShift,
        }
    }

    pub fn is_hypershift(&self) -> bool {
        *self == Self::HyperShift
    }

    /// It has no stream of its own, only the image in its template.
    pub fn is_deployment(self) -> bool {
        matches!(self, Self::Deployment | Self::Topology)
    }

    pub fn kind(self) -> &'static str {
        if self.is_deployment() { "MachineDeployment" } else { "NodePool" }
    }

    pub fn object(self, key: &Key) -> ObjectRef {
        key.of_kind(self.kind())
    }

    /// Who makes and removes the machines.
    pub fn controller(self) -> &'static str {
        match self {
            Self::HyperShift => "HyperShift",
            Self::Own => "the osstream operator",
            Self::Deployment | Self::Topology => "Cluster API",
        }
    }

    /// The node label that names the pool.
    pub fn node_label(self) -> Option<&'static str> {
        match self {
            Self::HyperShift => Some(labels::NODE_POOL),
            Self::Own => Some(labels::OWN_POOL),
            Self::Deployment | Self::Topology => None,
        }
    }

    /// A command on the pool. `describe` matches by prefix, and so finds a topology's too.
    pub fn kubectl(self, verb: &str, pool: &Key) -> String {
        let resource = match self {
            Self::HyperShift => "nodepool",
            Self::Own => "nodepools.osstream.dev",
            Self::Deployment | Self::Topology => "machinedeployment",
        };
        let (namespace, name) = (shell_word(&pool.namespace), shell_word(&pool.name));
        format!("kubectl -n {namespace} {verb} {resource} {name}")
    }

    /// How a pause is taken off.
    pub fn unpausing(self) -> &'static str {
        match self.is_deployment() {
            true => {
                "remove spec.paused and the annotation cluster.x-k8s.io/paused from it and its Cluster"
            }
            false => "remove its spec.pausedUntil",
        }
    }
}
