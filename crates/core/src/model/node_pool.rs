//! A pool of machines, of any [`PoolApi`]. A cluster has few, and a faithful clone needs every
//! field, so the manifest is kept beside the facts.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{items, text};
use super::{
    Amount, ClusterApiObject, Condition, Key, Labels, Name, PoolApi, Selector, Taint, labels,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePool {
    pub api: PoolApi,
    pub key: Key,
    pub uid: Name,
    pub generation: i64,
    pub deleting: bool,
    /// The name of the cluster that its nodes join.
    pub cluster: Name,
    /// Its nodes join the cluster that holds the pool, whatever `cluster` says.
    pub joins_own_cluster: bool,
    /// The snapshot derives it from Cluster API's objects, and replaces it when those change.
    pub is_derived: bool,
    pub spec_stream: Option<Name>,
    pub status_stream: Option<Name>,
    /// Empty unless its machines come from an OpenShift release.
    pub release_image: Name,
    /// `status.version`, or the version in a MachineDeployment's template.
    pub version: Option<Name>,
    pub arch: Name,
    pub platform: Name,
    pub size: PoolSize,
    /// The size that an autoscaler has given a MachineDeployment.
    pub scaled_to: Option<u32>,
    /// The machines that have a ready node.
    pub available: u32,
    pub upgrade: Upgrade,
    pub paused_until: Option<Name>,
    /// After this long, its controller gives up on a drain and deletes the machine with its pods.
    pub drain_timeout: Option<std::time::Duration>,
    /// The ConfigMaps that configure its hosts.
    pub config: Vec<Name>,
    pub node_labels: Labels,
    /// The keys of labels that each of its nodes gets, with one of several values.
    pub required_labels: Vec<Name>,
    pub taints: Vec<Taint>,
    pub conditions: Vec<Condition>,
    pub gitops: Option<GitOpsOwner>,
    /// The field manager, other than osstream, that last wrote to its spec.
    pub last_manager: Option<Name>,
    /// The image in a MachineDeployment's template; empty where that names none.
    pub image: Option<Name>,
    /// The MachineDeployment itself, which a topology entry may not have yet.
    pub deployment: Option<Arc<ClusterApiObject>>,
    /// For a group that was named with `-l`.
    pub selector: Option<Selector>,
    /// Null for a pool that is only derived from its nodes' labels.
    pub manifest: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolSize {
    Fixed(u32),
    Autoscaled(Autoscaling),
}

impl Default for PoolSize {
    fn default() -> Self {
        Self::Fixed(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Autoscaling {
    pub min: u32,
    pub max: u32,
}

/// How a NodePool's controller gives existing machines a new configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upgrade {
    Replace { surge: Amount, unavailable: Amount },
    ReplaceOnDelete,
    InPlace { unavailable: Amount },
}

impl Default for Upgrade {
    fn default() -> Self {
        Self::Replace { surge: Amount::Count(1), unavailable: Amount::Count(0) }
    }
}

/// The tool that applies an object from Git, and will undo other people's changes to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitOpsOwner {
    pub tool: Name,
    pub application: Name,
}

impl GitOpsOwner {
    pub fn from_metadata(metadata: &Value) -> Option<Self> {
        let label = |key: &str| metadata["labels"][key].as_str();
        let managed_by = |prefix: &str| {
            items(&metadata["managedFields"])
                .any(|entry| entry["manager"].as_str().is_some_and(|m| m.starts_with(prefix)))
        };
        // Helm sets `app.kubernetes.io/instance` too, so alone it proves nothing.
        let argo = (metadata["annotations"]["argocd.argoproj.io/tracking-id"].as_str())
            .and_then(|id| id.split(':').next())
            .or(label("argocd.argoproj.io/instance"))
            .or(managed_by("argocd").then(|| label("app.kubernetes.io/instance").unwrap_or("")));
        let flux =
            label("kustomize.toolkit.fluxcd.io/name")
                .or(label("helm.toolkit.fluxcd.io/name"))
                .or((managed_by("kustomize-controller") || managed_by("helm-controller"))
                    .then_some(""));
        let (tool, application) = argo.map(|a| ("Argo CD", a)).or(flux.map(|a| ("Flux", a)))?;
        Some(Self { tool: tool.into(), application: application.into() })
    }
}

impl std::fmt::Display for GitOpsOwner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &*self.application {
            "" => f.write_str(&self.tool),
            application => write!(f, "{} ({application})", self.tool),
        }
    }
}

impl Condition {
    /// The conditions in an object's `status`.
    pub fn list(status: &Value) -> Vec<Self> {
        let read = |condition: &Value| Self {
            kind: text(&condition["type"]).unwrap_or_default(),
            holds: match &condition["status"] {
                Value::Bool(holds) => Some(*holds),
                status => status.as_str().and_then(|s| s.to_ascii_lowercase().parse().ok()),
            },
            reason: text(&condition["reason"]).unwrap_or_default(),
            message: text(&condition["message"]).unwrap_or_default(),
            observed_generation: condition["observedGeneration"].as_i64(),
        };
        items(&status["conditions"]).map(read).collect()
    }
}

impl NodePool {
    /// The cluster that the pool's nodes join. `None` for the cluster that holds the pool.
    pub fn home(&self) -> Option<Key> {
        (!self.joins_own_cluster).then(|| self.key.sibling(self.cluster.clone()))
    }

    /// Whether the pool asks for this stream, or was created for this image.
    pub(crate) fn aims_at(&self, target: &str) -> bool {
        self.spec_stream.as_deref() == Some(target)
            || self.image.as_deref().or(self.annotation(labels::IMAGE)) == Some(target)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.manifest["metadata"]["annotations"][key].as_str()
    }

    /// The names of the pools that this one took over from, oldest first.
    pub fn replaces(&self) -> impl Iterator<Item = &str> {
        self.annotation(labels::REPLACES).into_iter().flat_map(|names| names.split(','))
    }

    /// The condition of this type, unless it describes an earlier generation of the spec.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| {
            &*condition.kind == kind
                && condition.observed_generation.is_none_or(|g| g == 0 || g >= self.generation)
        })
    }

    pub fn is_paused(&self, now: Timestamp) -> bool {
        super::is_paused(self.paused_until.as_deref(), now)
    }

    /// How many nodes it has, or is about to have.
    pub fn replicas(&self) -> u32 {
        match self.size {
            PoolSize::Fixed(replicas) => replicas,
            PoolSize::Autoscaled(range) => self.scaled_to.unwrap_or(self.available).max(range.min),
        }
    }
}

/// Why the manifest of a pool, or of one of Cluster API's objects, cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ManifestError {
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("{field} is {value}, but must be a whole number from 0")]
    NotACount { field: &'static str, value: String },
    #[error("a taint in spec.taints has no key")]
    TaintWithoutKey,
    #[error("a taint's effect must be NoSchedule, PreferNoSchedule or NoExecute")]
    TaintEffect,
    #[error("an entry of spec.topology.workers.machineDeployments has no name")]
    UnnamedEntry,
    #[error("in an entry of spec.topology.workers.machineDeployments, {0}")]
    InEntry(Box<Self>),
    #[error(transparent)]
    ImageFields(#[from] crate::machine_template::Error),
}
