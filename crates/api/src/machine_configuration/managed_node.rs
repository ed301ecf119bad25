//! A Node as the pool controller and the agent see it. They talk through its annotations, and
//! each annotation has one writer.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::MachineConfigNodeStatus;

pub mod node_annotation {
    pub const DESIRED_CONFIG: &str = "machineconfiguration.openshift.io/desiredConfig";
    pub const DESIRED_IMAGE: &str = "machineconfiguration.openshift.io/desiredImage";
    pub const DESIRED_STREAM: &str = "osstream.dev/desired-stream";
    pub const APPLIED_DRAIN: &str = "machineconfiguration.openshift.io/lastAppliedDrain";
    /// The cosign public keys, in PEM, of which one must have signed the desired OS image.
    pub const SIGNING_KEYS: &str = "osstream.dev/signing-keys";
    pub const POOL_LABELS_APPLIED: &str =
        "machineconfiguration.openshift.io/customPoolLabelsApplied";

    pub const CURRENT_CONFIG: &str = "machineconfiguration.openshift.io/currentConfig";
    pub const CURRENT_IMAGE: &str = "machineconfiguration.openshift.io/currentImage";
    pub const CURRENT_STREAM: &str = "osstream.dev/current-stream";
    pub const STATE: &str = "machineconfiguration.openshift.io/state";
    pub const REASON: &str = "machineconfiguration.openshift.io/reason";
    pub const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
    pub const FIRST_CONFIG: &str = "machineconfiguration.openshift.io/firstPivotConfig";
    /// Shows that the node booted with the token of the pool that [`FIRST_CONFIG`] names.
    pub const POOL_PROOF: &str = "osstream.dev/pool-proof";

    /// The config, image and stream of a [`super::NodeVersion`].
    pub const DESIRED: [&str; 3] = [DESIRED_CONFIG, DESIRED_IMAGE, DESIRED_STREAM];
    pub const CURRENT: [&str; 3] = [CURRENT_CONFIG, CURRENT_IMAGE, CURRENT_STREAM];

    /// All that an agent may write.
    pub const OF_AGENT: [&str; 8] = [
        CURRENT_CONFIG,
        CURRENT_IMAGE,
        CURRENT_STREAM,
        STATE,
        REASON,
        DESIRED_DRAIN,
        FIRST_CONFIG,
        POOL_PROOF,
    ];

    /// The two requests of [`DESIRED_DRAIN`], each followed by a config's name.
    pub const DRAIN: &str = "drain-";
    pub const UNCORDON: &str = "uncordon-";
}

/// What a node runs, or should.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeVersion {
    /// A rendered MachineConfig.
    pub config: String,
    /// A layered image, which takes the place of the config's.
    pub image: Option<String>,
    pub stream: Option<String>,
}

impl NodeVersion {
    pub fn read(annotations: &BTreeMap<String, String>, keys: [&str; 3]) -> Option<Self> {
        let [config, image, stream] =
            keys.map(|key| annotations.get(key).filter(|value| !value.is_empty()).cloned());
        Some(Self { config: config?, image, stream })
    }

    /// In the order of [`node_annotation::DESIRED`].
    pub fn values(&self) -> [Option<String>; 3] {
        [Some(self.config.clone()), self.image.clone(), self.stream.clone()]
    }

    /// Compares config and image. The stream is ignored, since it only describes them.
    pub fn is_same(&self, other: &Self) -> bool {
        self.config == other.config && self.image == other.image
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Working,
    Done,
    Degraded,
    /// Only a new machine can take the desired config.
    Unreconcilable,
}

impl NodeState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Working => "Working",
            Self::Done => "Done",
            Self::Degraded => "Degraded",
            Self::Unreconcilable => "Unreconcilable",
        }
    }

    pub fn is_failing(self) -> bool {
        matches!(self, Self::Degraded | Self::Unreconcilable)
    }
}

/// A Node without its image list and heartbeat times, which make up most of its size and changes.
#[derive(kube::Resource, Clone, Debug, Default, PartialEq, Deserialize)]
#[resource(inherit = Node)]
#[serde(default)]
pub struct ManagedNode {
    pub metadata: ObjectMeta,
    pub spec: ManagedNodeSpec,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ManagedNodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<NodeCondition>,
    node_info: NodeInfo,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeCondition {
    r#type: String,
    status: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeInfo {
    #[serde(rename = "bootID")]
    boot_id: String,
}

impl ManagedNode {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str).filter(|v| !v.is_empty())
    }

    pub fn desired(&self) -> Option<NodeVersion> {
        NodeVersion::read(self.metadata.annotations.as_ref()?, node_annotation::DESIRED)
    }

    pub fn current(&self) -> Option<NodeVersion> {
        NodeVersion::read(self.metadata.annotations.as_ref()?, node_annotation::CURRENT)
    }

    /// `None` until an agent has run on it.
    pub fn state(&self) -> Option<NodeState> {
        use NodeState::*;
        let text = self.annotation(node_annotation::STATE)?;
        [Working, Done, Degraded, Unreconcilable].into_iter().find(|state| state.as_str() == text)
    }

    /// The agent's request to drain or uncordon, if the pool controller has not yet fulfilled it.
    pub fn pending_drain_request(&self) -> Option<&str> {
        let applied = self.annotation(node_annotation::APPLIED_DRAIN);
        self.annotation(node_annotation::DESIRED_DRAIN).filter(|wanted| Some(*wanted) != applied)
    }

    pub fn has_condition(&self, type_: &str) -> bool {
        self.status.conditions.iter().any(|c| c.r#type == type_ && c.status == "True")
    }

    /// The boot that the kubelet's report is about; empty if it does not say.
    pub fn boot_id(&self) -> &str {
        &self.status.node_info.boot_id
    }
}

impl MachineConfigNodeStatus {
    /// Sets one condition and keeps the others. `None` is Unknown, for a step that is under way.
    pub fn set(&mut self, type_: &str, holds: Option<bool>, reason: &str, message: &str) {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let next = |last_transition_time| Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: None,
            last_transition_time,
        };
        match self.conditions.iter_mut().find(|condition| condition.type_ == type_) {
            Some(known) if known.status == status => {
                *known = next(known.last_transition_time.clone());
            }
            Some(known) => *known = next(Time(Timestamp::now())),
            None => self.conditions.push(next(Time(Timestamp::now()))),
        }
    }
}
