//! Nodes and their taints.

use super::{Key, Labels, Name, ObjectRef, Resources};

/// The keys of the labels, annotations and taints that osstream reads or writes.
pub mod labels {
    pub const HOSTNAME: &str = "kubernetes.io/hostname";
    pub const ZONE: &str = "topology.kubernetes.io/zone";
    pub const NODE_POOL: &str = "hypershift.openshift.io/nodePool";
    /// Label on the nodes of a NodePool of `osstream.dev`.
    pub const OWN_POOL: &str = "osstream.dev/nodePool";
    /// Annotation on such a node, and on a cloned MachineDeployment: the stream of its image.
    pub const STREAM: &str = "osstream.dev/stream";
    /// Annotation on a cloned MachineDeployment: the image that it was created for.
    pub const IMAGE: &str = "osstream.dev/image";
    pub(crate) const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
    /// Annotation on a node that osstream cordoned. Its value names the migration.
    pub const CORDONED_BY: &str = "osstream.dev/cordoned-by";
    /// Annotation on a Node or a Machine that a scale-down should remove first.
    pub const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";
    /// `PreferNoSchedule` taint that keeps evicted pods off the nodes that have yet to move.
    pub const SOFT_TAINT: &str = "osstream.dev/not-on-target";
    /// Label on a migration's record, and annotation on the pools that it created.
    pub const MIGRATION: &str = "osstream.dev/migration";
    /// Annotation on a pod that osstream took out of its ReplicaSet.
    pub const SURGED: &str = "osstream.dev/surged";
    /// Annotation on a temporary PodDisruptionBudget: the pool whose move it serves.
    pub const MADE_FOR: &str = "osstream.dev/made-for";
    /// On a record that the operator drives: the account that it acts as, and its Migration's UID.
    pub const RUN_AS: &str = "osstream.dev/run-as";
    pub const OWNER: &str = "osstream.dev/migration-uid";
    /// Annotation on a clone: the names of the pools before it, oldest first, with commas.
    pub(crate) const REPLACES: &str = "osstream.dev/replaces";
    /// Label that puts a node in the canary pool that it names.
    pub const CANARY: &str = "osstream.dev/canary";
    /// Annotations on a MachineOSConfig: who replaced its Containerfile, and the one before.
    pub const SWITCHED_BY: &str = "osstream.dev/containerfile-switched-by";
    pub const EARLIER_CONTAINERFILE: &str = "osstream.dev/earlier-containerfile";
    /// Annotations on a MachineOSConfig: its current build, and the rendered config that the build
    /// is used for. The build may have started under an earlier rendered config.
    pub const CURRENT_BUILD: &str = "machineconfiguration.openshift.io/current-machine-os-build";
    pub const BUILD_SERVES: &str = "osstream.dev/rendered-config";
    /// The labels, and also the taints, of control-plane nodes.
    pub const CONTROL_PLANE_ROLES: [&str; 2] =
        ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
    /// The labels of nodes that hold a member of etcd.
    pub const VOTING_ROLES: [&str; 3] =
        [CONTROL_PLANE_ROLES[0], CONTROL_PLANE_ROLES[1], "node-role.kubernetes.io/arbiter"];
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Name,
    pub uid: Name,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    /// The value of [`labels::CORDONED_BY`].
    pub cordoned_by: Option<Name>,
    pub ready: bool,
    /// The types of its conditions that report a fault, such as `DiskPressure`.
    pub pressure_conditions: Vec<Name>,
    /// `None` unless a machine config daemon reports on it.
    pub config: Option<NodeConfig>,
    /// The streams that osstream's pool controller has asked for, and that its agent has applied.
    pub desired_stream: Option<Name>,
    pub current_stream: Option<Name>,
    pub deleting: bool,
    pub allocatable: Resources,
    /// Empty where the node has not reported it.
    pub os_image: Name,
    pub architecture: Name,
    pub kernel_version: Name,
    pub kubelet_version: Name,
    /// Such as `containerd://1.7.27`.
    pub runtime_version: Name,
    /// The group or Karpenter NodePool that its labels put it in. The snapshot keeps this current.
    pub group: Option<Name>,
    /// For each of [`NodeMark::ALL`] that it has, the migration that set it. Empty if another did.
    pub marks: [Option<Name>; 2],
    /// The Cluster API Machine behind it, from the node's annotations.
    pub machine: Option<Key>,
    /// The name of that Machine's Cluster.
    pub machine_cluster: Option<Name>,
    /// The pool and image according to that Machine. The snapshot keeps this current.
    pub origin: Option<Origin>,
    /// The value of [`labels::STREAM`].
    pub stream: Option<Name>,
    /// Label key to the field manager that set it, where `managedFields` tell.
    pub label_managers: Labels,
}

/// What a move puts on a group's nodes for other controllers to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeMark {
    /// The cluster autoscaler keeps the node, even if it is empty.
    NoScaleDown,
    NoLoadBalancer,
}

impl NodeMark {
    pub const ALL: [Self; 2] = [Self::NoScaleDown, Self::NoLoadBalancer];

    /// The field of `metadata` and the key in it that is set to `true`, and the annotation that
    /// names the migration.
    pub fn keys(self) -> [&'static str; 3] {
        match self {
            Self::NoScaleDown => [
                "annotations",
                "cluster-autoscaler.kubernetes.io/scale-down-disabled",
                "osstream.dev/scale-down-disabled-by",
            ],
            Self::NoLoadBalancer => [
                "labels",
                "node.kubernetes.io/exclude-from-external-load-balancers",
                "osstream.dev/excluded-by",
            ],
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub pool: Option<Name>,
    /// See [`Node::image`].
    pub image: Option<Name>,
}

impl Node {
    pub fn object(&self) -> ObjectRef {
        ObjectRef::cluster_scoped("Node", self.name.clone())
    }

    /// The NodePool, MachineDeployment or group that it belongs to.
    pub fn pool(&self) -> Option<&Name> {
        self.controlled_pool().or(self.group.as_ref())
    }

    pub(super) fn controlled_pool(&self) -> Option<&Name> {
        (self.labels.get(labels::NODE_POOL))
            .or_else(|| self.labels.get(labels::OWN_POOL))
            .or_else(|| self.origin.as_ref()?.pool.as_ref())
    }

    pub fn zone(&self) -> Option<&Name> {
        self.labels.get(labels::ZONE)
    }

    /// Whether its machine config daemon is applying an update, or has failed to.
    pub fn is_updating(&self) -> bool {
        self.config.as_ref().is_some_and(|config| !config.is_done || !config.has_desired())
    }

    /// Why the Machine Config Operator would not begin to update it, and would count it against
    /// `maxUnavailable`.
    pub fn why_passed_over(&self) -> Option<&str> {
        let mut conditions = self.pressure_conditions.iter().map(|condition| &**condition);
        match (self.ready, self.unschedulable) {
            (false, _) => Some("not ready"),
            (_, true) => Some("cordoned"),
            _ => conditions.find(|it| ["DiskPressure", "NetworkUnavailable"].contains(it)),
        }
    }

    /// Why its daemon could not update it.
    pub fn update_failure(&self) -> Option<&Name> {
        self.config.as_ref()?.failure.as_ref()
    }

    /// Whether no kubelet has ever reported on it, as for a manifest in Git.
    pub fn lacks_status(&self) -> bool {
        !self.ready
            && self.uid.is_empty()
            && self.allocatable.0.is_empty()
            && self.os_image.is_empty()
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| &*taint.key == key)
    }
}

/// The annotations through which a pool's controller and a node's daemon talk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeConfig {
    pub current: Name,
    pub desired: Name,
    /// Empty unless the pool is layered.
    pub current_image: Name,
    pub desired_image: Name,
    pub is_done: bool,
    /// Why it is degraded or unreconcilable.
    pub failure: Option<Name>,
    /// The control plane's topology is `SingleReplica`, so the daemon reboots without a drain.
    pub skips_drain: bool,
}

impl NodeConfig {
    /// Whether the config and image that the node last completed are those that it is asked for.
    pub fn has_desired(&self) -> bool {
        (&self.current, &self.current_image) == (&self.desired, &self.desired_image)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl TaintEffect {
    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "NoSchedule" => Some(Self::NoSchedule),
            "PreferNoSchedule" => Some(Self::PreferNoSchedule),
            "NoExecute" => Some(Self::NoExecute),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: TaintEffect,
}

impl Taint {
    /// The taint that Kubernetes adds to a cordoned node.
    pub fn cordon() -> Self {
        Self {
            key: labels::UNSCHEDULABLE.into(),
            value: "".into(),
            effect: TaintEffect::NoSchedule,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// Empty for every key.
    pub key: Name,
    /// `None` for operator `Exists`.
    pub value: Option<Name>,
    /// `None` for every effect.
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}
