//! Groups of nodes. No object stands for one, so the snapshot derives it from the nodes' labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Key, Name, Node, NodePool, PoolApi, Selector, Snapshot, karpenter};
use crate::profile::{CloudOs, is_shown_by_os_image, satisfies};

pub struct Platform {
    /// The labels whose value is the group's name.
    pub labels: &'static [&'static str],
    /// How its users delete the group `{name}`.
    pub(crate) deletion: &'static str,
}

pub(crate) const EKS_GROUP: &str = "eks.amazonaws.com/nodegroup";
pub(crate) const AKS_GROUP: &str = "kubernetes.azure.com/agentpool";

/// The first whose label a node has applies.
pub(crate) static PLATFORMS: [Platform; 6] = [
    Platform {
        labels: &["alpha.eksctl.io/nodegroup-name"],
        deletion: "eksctl delete nodegroup --cluster CLUSTER --name {name}",
    },
    Platform {
        labels: &[EKS_GROUP],
        deletion: "aws eks delete-nodegroup --cluster-name CLUSTER --nodegroup-name {name}",
    },
    Platform {
        labels: &["cloud.google.com/gke-nodepool"],
        deletion: "gcloud container node-pools delete {name} --cluster CLUSTER --location LOCATION",
    },
    Platform {
        labels: &[AKS_GROUP, "agentpool"],
        deletion: "az aks nodepool delete --resource-group GROUP --cluster-name CLUSTER --name {name}",
    },
    Platform {
        labels: &["kops.k8s.io/instancegroup"],
        deletion: "kops delete instancegroup {name} --yes",
    },
    Platform {
        labels: &["worker.gardener.cloud/pool", "worker.garden.sapcloud.io/group"],
        deletion: "kubectl edit shoot SHOOT  # and remove {name} from spec.provider.workers",
    },
];

impl Node {
    /// The platform whose label names its group, and that name.
    pub(crate) fn platform(&self) -> Option<(&'static Platform, &Name)> {
        PLATFORMS.iter().find_map(|platform| {
            Some((platform, platform.labels.iter().find_map(|key| self.labels.get(key))?))
        })
    }

    /// Karpenter comes first, since its nodes on AKS have AKS's labels too.
    fn labelled_group(&self) -> Option<&Name> {
        self.labels.get(karpenter::POOL).or_else(|| Some(self.platform()?.1))
    }

    /// Whether no controller that osstream drives has it in a pool.
    pub(crate) fn can_be_in_group(&self) -> bool {
        self.controlled_pool().is_none() && self.machine.is_none()
    }

    pub(crate) fn support_ends(&self) -> Option<&'static str> {
        CloudOs::of_node(&self.os_image)?.support_ends(self.labels.get(AKS_GROUP).is_some())
    }
}

/// The two sets of nodes of a move between groups, or between two node classes of Karpenter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GroupMove {
    pub old: NodeSet,
    pub new: NodeSet,
    pub to: Name,
    /// The command with which a person deletes the old group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeSet {
    pub name: Name,
    /// Without one, the nodes are those whose platform's label has the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
}

impl NodeSet {
    pub(crate) fn has(&self, node: &Node) -> bool {
        match &self.selector {
            Some(selector) => selector.matches(&node.labels),
            None => node.labelled_group() == Some(&self.name),
        }
    }
}

impl GroupMove {
    /// A node that joins the old group on the target OS counts as new, so it is never cordoned.
    fn is_new(&self, node: &Node) -> bool {
        let is_early = || {
            node.labels.get(karpenter::POOL).is_none()
                && self.old.has(node)
                && satisfies(&node.os_image, &self.to)
        };
        self.new.has(node) || node.labelled_group() == Some(&self.new.name) || is_early()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Groups {
    moves: Vec<GroupMove>,
    sizes: BTreeMap<Name, usize>,
}

impl Groups {
    /// The node with its `group` filled in. Where the OS cannot show a move's target, being in the
    /// new group does.
    fn linked(&self, node: Arc<Node>) -> Arc<Node> {
        let (mut group, mut stream) = (node.labelled_group(), node.stream.as_ref());
        for each in &self.moves {
            if each.is_new(&node) {
                group = Some(&each.new.name);
                stream = if is_shown_by_os_image(&each.to) { stream } else { Some(&each.to) };
                break;
            } else if each.old.has(&node) {
                group = Some(&each.old.name);
            } else if group == Some(&each.old.name) {
                group = None;
            }
        }
        match (group, stream) == (node.group.as_ref(), node.stream.as_ref()) {
            true => node.clone(),
            false => Arc::new(Node {
                group: group.cloned(),
                stream: stream.cloned(),
                ..Node::clone(&node)
            }),
        }
    }
}

impl NodePool {
    /// A pool for which no object was seen.
    pub(crate) fn without_object(api: PoolApi, name: Name) -> Self {
        Self { api, key: Key::new("", name), joins_own_cluster: true, ..Self::default() }
    }
}

impl Snapshot {
    /// From now on, sorts nodes into the two groups of this move.
    pub fn follow_groups(&mut self, groups: &GroupMove) {
        if !self.groups.moves.contains(groups) {
            self.groups.moves.push(groups.clone());
            for node in self.nodes.values().cloned().collect::<Vec<_>>() {
                self.store_node(&node, true);
            }
        }
    }

    /// Whether this mark on a node is the id of a migration that has ended. A drain's is not.
    pub(crate) fn has_ended(&self, mark: &str) -> bool {
        mark.starts_with(|first: char| first.is_ascii_digit())
            && self.records.values().all(|record| !record.document.contains(mark))
    }

    /// A group is among the pools for as long as it has a node.
    pub(super) fn store_node(&mut self, node: &Arc<Node>, present: bool) -> Option<Arc<Node>> {
        let node = self.cluster_api.linked(node);
        let node = if node.can_be_in_group() { self.groups.linked(node) } else { node };
        if let Some(name) = node.group.as_ref().filter(|_| present) {
            *self.groups.sizes.entry(name.clone()).or_default() += 1;
            let is_karpenters = node.labels.get(karpenter::POOL).is_some();
            let api = if is_karpenters { PoolApi::Karpenter } else { PoolApi::Group };
            let derived = || Arc::new(NodePool::without_object(api, name.clone()));
            self.node_pools.entry(Key::new("", name.clone())).or_insert_with(derived);
        }
        let before = match present {
            true => self.nodes.insert(node.name.clone(), node),
            false => self.nodes.remove(&node.name),
        };
        if let Some(name) = before.as_ref().and_then(|node| node.group.as_ref())
            && let Some(size) = self.groups.sizes.get_mut(name)
        {
            *size -= 1;
            let key = Key::new("", name.clone());
            if *size == 0 && self.node_pools.get(&key).is_some_and(|it| it.manifest.is_null()) {
                self.node_pools.remove(&key);
            }
        }
        before
    }
}
