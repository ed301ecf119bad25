//! Volumes, as far as they tie pods to nodes.

use std::collections::BTreeMap;

use super::{Key, Labels, Name, Node, NodeSelector, ObjectRef, labels};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub key: Key,
    pub volume: Option<Name>,
    pub storage_class: Option<Name>,
    /// `ReadWriteOncePod`.
    pub single_pod: bool,
    /// `ReadWriteOnce` is its only access mode.
    pub single_node: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub name: Name,
    pub labels: Labels,
    /// The claim that it is bound to; `None` when available or released.
    pub claim: Option<Key>,
    pub node_affinity: Option<NodeSelector>,
    /// The CSI driver that attaches it, or the one that its in-tree plugin migrated to.
    pub driver: Option<Name>,
    /// What that driver calls it.
    pub handle: Option<Name>,
    /// The path of a `local` or `hostPath` volume.
    pub local_path: Option<Name>,
}

/// Zone and region labels on a volume, old and new spelling, with the node label for each.
const TOPOLOGY_LABELS: [(&str, &str); 4] = [
    (labels::ZONE, labels::ZONE),
    ("failure-domain.beta.kubernetes.io/zone", labels::ZONE),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

impl Volume {
    pub fn object(&self) -> ObjectRef {
        ObjectRef::cluster_scoped("PersistentVolume", self.name.clone())
    }

    /// The scheduler's VolumeBinding and VolumeZone filters.
    pub fn is_reachable_from(&self, node: &Node) -> bool {
        let node_has_topology =
            || TOPOLOGY_LABELS.iter().any(|(key, _)| node.labels.get(key).is_some());
        let in_zone = TOPOLOGY_LABELS.iter().all(|(key, current_key)| {
            let Some(allowed) = self.labels.get(key) else { return true };
            match node.labels.get(key).or_else(|| node.labels.get(current_key)) {
                Some(value) => allowed.split("__").any(|zone| zone == &**value),
                None => !node_has_topology(),
            }
        });
        in_zone && self.node_affinity.as_ref().is_none_or(|a| a.matches(&node.name, &node.labels))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageClass {
    pub name: Name,
    pub provisioner: Name,
    pub allowed_topologies: Option<NodeSelector>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CsiNode {
    pub name: Name,
    /// Driver to the number of volumes that it can attach, where it states one.
    pub attach_limits: BTreeMap<Name, u32>,
    /// Node labels that its drivers supply.
    pub topology_keys: Vec<Name>,
}
