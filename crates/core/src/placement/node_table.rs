//! Nodes indexed by label and taint, for the scheduler filters that do not depend on other pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::node_set::{NodeId, NodeSet, SparseNodeSet};
use crate::model::{
    Labels, Name, Node, NodeSelector, Operator, Requirement, Taint, TaintEffect, Toleration,
    Volume, labels,
};

pub(crate) type TopologyId = usize;
pub(crate) type Domain = u32;

/// Stands for a node's name where a label key is expected; no label has the empty key.
pub(super) const NODE_NAME: &str = "";

/// The nodes, divided by the values of one label.
#[derive(Clone, Debug, Default)]
pub(super) struct Topology {
    pub key: Name,
    pub members: Vec<SparseNodeSet>,
    domains: FxHashMap<Name, Domain>,
    domain_of: Vec<Option<Domain>>,
    labelled: NodeSet,
}

impl Topology {
    pub(super) fn domain(&self, node: NodeId) -> Option<Domain> {
        *self.domain_of.get(node as usize)?
    }

    pub(crate) fn is_per_node(&self) -> bool {
        self.members.iter().all(|nodes| nodes.count_in(&self.labelled) <= 1)
    }

    pub(crate) fn nodes_in(&self, domains: impl IntoIterator<Item = Domain>) -> NodeSet {
        let mut nodes = NodeSet::default();
        domains.into_iter().for_each(|domain| nodes.add_sparse(&self.members[domain as usize]));
        nodes
    }

    fn set(&mut self, id: NodeId, node: Option<&Node>) {
        if let Some(before) = self.domain_of.get_mut(id as usize).and_then(Option::take) {
            self.members[before as usize].set(id, false);
            self.labelled.set(id, false);
        }
        let value = node.and_then(|node| match &*self.key {
            NODE_NAME => Some(&node.name),
            key => node.labels.get(key),
        });
        let Some(value) = value else { return };
        let domain = *self.domains.entry(value.clone()).or_insert_with(|| {
            self.members.push(SparseNodeSet::default());
            self.members.len() as Domain - 1
        });
        self.domain_of.resize(self.domain_of.len().max(id as usize + 1), None);
        self.domain_of[id as usize] = Some(domain);
        self.members[domain as usize].set(id, true);
        self.labelled.set(id, true);
    }
}

/// The nodes on which a volume can be mounted. Thousands of volumes may have the same value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reach {
    pub affinity: Option<NodeSelector>,
    pub zone_labels: Labels,
}

impl Reach {
    /// `None` for a volume that every node reaches.
    pub(super) fn of(volume: &Volume) -> Option<Self> {
        let zonal = |key: &str| key.ends_with("/zone") || key.ends_with("/region");
        let zone_labels: Labels = (volume.labels.iter().filter(|(key, _)| zonal(key)))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        (volume.node_affinity.is_some() || !zone_labels.is_empty())
            .then(|| Self { affinity: volume.node_affinity.clone(), zone_labels })
    }
}

/// What a pod, or one of its spread constraints, requires of a node's labels and taints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct NodeFilter {
    pub selector: Labels,
    pub affinity: Option<NodeSelector>,
    /// `None` ignores taints.
    pub tolerations: Option<Vec<Toleration>>,
    pub keys: Vec<Name>,
    pub volumes: Vec<Reach>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeTable {
    nodes: Vec<Option<Arc<Node>>>,
    ids: FxHashMap<Name, NodeId>,
    present: NodeSet,
    cordoned: NodeSet,
    tainted: BTreeMap<Taint, NodeSet>,
    topologies: Vec<Topology>,
    topology_ids: FxHashMap<Name, TopologyId>,
}

impl NodeTable {
    pub(super) fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    /// The id for a node name. The id outlives the node, since pods may still be bound to that
    /// name.
    pub(super) fn reserve(&mut self, name: &Name) -> NodeId {
        self.id(name).unwrap_or_else(|| {
            let id = self.nodes.len() as NodeId;
            self.nodes.push(None);
            self.ids.insert(name.clone(), id);
            id
        })
    }

    pub(super) fn node(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.nodes.get(id as usize)?.as_ref()
    }

    pub(super) fn set(&mut self, id: NodeId, node: Option<Arc<Node>>) {
        let before = std::mem::replace(&mut self.nodes[id as usize], node.clone());
        for (version, present) in [(&before, false), (&node, true)] {
            for taint in version.iter().flat_map(|node| taints_in_effect(node)) {
                self.tainted.entry(taint).or_default().set(id, present);
            }
        }
        self.present.set(id, node.is_some());
        self.cordoned.set(id, node.as_ref().is_some_and(|node| node.unschedulable));
        self.topologies.iter_mut().for_each(|topology| topology.set(id, node.as_deref()));
    }

    pub(super) fn cordoned(&self) -> &NodeSet {
        &self.cordoned
    }

    pub(super) fn topology(&self, id: TopologyId) -> &Topology {
        &self.topologies[id]
    }

    /// Indexes a label on first use.
    pub(super) fn topology_id(&mut self, key: &str) -> TopologyId {
        if let Some(id) = self.topology_ids.get(key) {
            return *id;
        }
        let mut topology = Topology { key: key.into(), ..Topology::default() };
        for (id, node) in (0..).zip(&self.nodes) {
            topology.set(id, node.as_deref());
        }
        self.topology_ids.insert(topology.key.clone(), self.topologies.len());
        self.topologies.push(topology);
        self.topologies.len() - 1
    }

    pub(super) fn passing(&mut self, filter: &NodeFilter) -> NodeSet {
        let mut nodes = self.present.clone();
        for (key, value) in filter.selector.iter() {
            self.require(&mut nodes, key, &Requirement::equals(key.clone(), value.clone()));
        }
        if let Some(affinity) = &filter.affinity {
            nodes.keep(&self.selected(affinity));
        }
        if let Some(tolerations) = &filter.tolerations {
            nodes.subtract(&self.repelling(tolerations, false));
        }
        for key in &filter.keys {
            let id = self.topology_id(key);
            nodes.keep(&self.topologies[id].labelled);
        }
        for reach in &filter.volumes {
            nodes.keep(&self.reaching(reach));
        }
        nodes
    }

    pub(crate) fn reaching(&mut self, reach: &Reach) -> NodeSet {
        let mut nodes = match &reach.affinity {
            Some(affinity) => self.selected(affinity),
            None => self.present.clone(),
        };
        if !reach.zone_labels.is_empty() {
            let volume = Volume { labels: reach.zone_labels.clone(), ..Volume::default() };
            let in_zone = |id: &NodeId| self.node(*id).is_some_and(|n| volume.is_reachable_from(n));
            nodes = nodes.iter().filter(in_zone).collect();
        }
        nodes
    }

    /// The nodes with a taint that is not tolerated: `PreferNoSchedule` if `soft`, else the others.
    pub(super) fn repelling(&self, tolerations: &[Toleration], soft: bool) -> NodeSet {
        let mut nodes = NodeSet::default();
        for (taint, tainted) in &self.tainted {
            if (taint.effect == TaintEffect::PreferNoSchedule) == soft
                && !tolerations.iter().any(|toleration| toleration.tolerates(taint))
            {
                nodes.add(tainted);
            }
        }
        nodes
    }

    pub(super) fn selected(&mut self, selector: &NodeSelector) -> NodeSet {
        let mut selected = NodeSet::default();
        for term in selector.0.iter().filter(|t| !(t.labels.0.is_empty() && t.names.is_empty())) {
            let mut nodes = self.present.clone();
            term.labels.0.iter().for_each(|wanted| self.require(&mut nodes, &wanted.key, wanted));
            term.names.iter().for_each(|wanted| self.require(&mut nodes, NODE_NAME, wanted));
            selected.add(&nodes);
        }
        selected
    }

    fn require(&mut self, nodes: &mut NodeSet, key: &str, requirement: &Requirement) {
        let id = self.topology_id(key);
        let topology = &self.topologies[id];
        let listed = requirement.values.iter().filter_map(|v| topology.domains.get(v)).copied();
        match requirement.operator {
            Operator::In => nodes.keep(&topology.nodes_in(listed)),
            Operator::NotIn => nodes.subtract(&topology.nodes_in(listed)),
            Operator::Exists => nodes.keep(&topology.labelled),
            Operator::DoesNotExist => nodes.subtract(&topology.labelled),
            Operator::Gt | Operator::Lt => {
                let admitted = topology.domains.iter().filter(|(v, _)| requirement.admits(Some(v)));
                nodes.keep(&topology.nodes_in(admitted.map(|(_, domain)| *domain)));
            }
        }
    }
}

/// A node's taints once the node controller has caught up with its cordon and its readiness.
pub(crate) fn taints_in_effect(node: &Node) -> impl Iterator<Item = Taint> {
    let not_ready = || Taint { key: "node.kubernetes.io/not-ready".into(), ..Taint::cordon() };
    (node.taints.iter().filter(|taint| &*taint.key != labels::UNSCHEDULABLE).cloned())
        .chain((node.unschedulable || node.deleting).then(Taint::cordon))
        .chain((!node.ready).then(not_ready))
}
