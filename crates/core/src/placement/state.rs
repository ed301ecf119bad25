//! The state that the scheduler's filters read: nodes, free resources and the pods on each node. It
//! is updated incrementally as pods come and go.

mod fit;
mod preemption;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use self::fit::Obstacle;
use super::class::{Class, ClassId};
use super::node_set::{NodeId, NodeSet};
use super::node_table::{NodeFilter, NodeTable, TopologyId};
use super::tally::Tally;
use crate::model::{Name, Node, Resources, Snapshot};

/// The index of a resource, such as CPU.
pub(super) type Column = usize;
pub(super) type FilterId = usize;
pub(super) type TallyId = usize;

pub(super) const CPU: Column = 0;
pub(super) const MEMORY: Column = 1;
pub(super) const PODS: Column = 2;

/// A CSI driver's limit on attached volumes is modelled as a resource, under the name that kubelets
/// once reported it by.
pub(crate) const ATTACH_LIMIT_PREFIX: &str = "attachable-volumes-csi-";

/// The kubelet's default `maxPods`, for a node that reports none.
const DEFAULT_MAX_PODS: i64 = 110;

/// Stands for "no attach limit": more than any node can attach, yet safe to add and subtract.
const UNLIMITED: i64 = 1 << 40;

/// A pod on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Resident {
    pub class: ClassId,
    pub terminating: bool,
}

impl Resident {
    pub(super) fn running(class: ClassId) -> Self {
        Self { class, terminating: false }
    }
}

/// The amounts of one resource, indexed by node.
#[derive(Clone, Debug, Default)]
struct Supply {
    resource: Name,
    allocatable: Vec<i64>,
    free: Vec<i64>,
}

/// The cached nodes that pass a filter, recomputed on first use after any node changed.
#[derive(Clone, Debug, Default)]
struct Filtered {
    filter: Arc<NodeFilter>,
    as_of: u64,
    nodes: NodeSet,
    /// The subset of `nodes` with a `PreferNoSchedule` taint that the filter does not tolerate.
    soft_tainted: NodeSet,
    domain_counts: Vec<(TopologyId, u32)>,
    /// Where the next search starts, so that searches rotate through all the nodes.
    cursor: NodeId,
}

#[derive(Clone, Debug, Default)]
pub(super) struct SchedulerState {
    pub nodes: NodeTable,
    classes: Vec<Arc<Class>>,
    tallies: Vec<Tally>,
    residents: Vec<Vec<Resident>>,
    supplies: Vec<Supply>,
    /// For each node, how many of its pods request no CPU.
    undeclared: Vec<i64>,
    filters: Vec<Filtered>,
    filter_ids: Arc<FxHashMap<Arc<NodeFilter>, FilterId>>,
    node_changes: u64,
    /// The lowest priority of any class, or 0 if that is less.
    lowest_priority: i32,
    /// How many pods have left uncordoned nodes, and cordoned ones.
    departures: [u64; 2],
    /// For each class, the [`SchedulerState::generation`] at which no node accepted it. The search
    /// is skipped until the generation changes.
    refused_at: Vec<Option<u64>>,
}

impl SchedulerState {
    pub(super) fn new() -> Self {
        let mut state = Self { node_changes: 1, ..Self::default() };
        for resource in [Resources::CPU, Resources::MEMORY, Resources::PODS] {
            state.column(resource);
        }
        state
    }

    pub(crate) fn node_id(&mut self, name: &Name) -> NodeId {
        let id = self.nodes.reserve(name);
        if id as usize == self.residents.len() {
            self.residents.push(Vec::new());
            self.undeclared.push(0);
            for supply in &mut self.supplies {
                supply.allocatable.push(0);
                supply.free.push(0);
            }
        }
        id
    }

    /// Adds, changes or removes a node. Its pods stay bound to it, but are counted only while the
    /// node exists.
    pub(crate) fn set_node(&mut self, id: NodeId, node: Option<Arc<Node>>) {
        let residents = std::mem::take(&mut self.residents[id as usize]);
        residents.iter().for_each(|resident| self.count(id, *resident, false));
        for supply in &mut self.supplies {
            let allocatable = node.as_ref().map_or(0, |node| allocatable(node, &supply.resource));
            supply.allocatable[id as usize] = allocatable;
            supply.free[id as usize] = allocatable;
        }
        self.nodes.set(id, node);
        self.node_changes += 1;
        residents.iter().for_each(|resident| self.count(id, *resident, true));
        self.residents[id as usize] = residents;
    }

    pub(super) fn add(&mut self, node: NodeId, resident: Resident) {
        self.count(node, resident, true);
        self.residents[node as usize].push(resident);
    }

    pub(super) fn remove(&mut self, node: NodeId, resident: Resident) {
        let residents = &mut self.residents[node as usize];
        let Some(at) = residents.iter().position(|other| *other == resident) else { return };
        residents.swap_remove(at);
        self.count(node, resident, false);
        self.departures[usize::from(self.nodes.cordoned().contains(node))] += 1;
    }

    fn count(&mut self, node: NodeId, resident: Resident, up: bool) {
        let class = self.class(resident.class).clone();
        for (column, amount) in &class.demand {
            let free = &mut self.supplies[*column].free[node as usize];
            *free = if up { free.saturating_sub(*amount) } else { free.saturating_add(*amount) };
        }
        if class.demand_of(CPU) == 0 {
            self.undeclared[node as usize] += if up { 1 } else { -1 };
        }
        for id in &class.counted_in {
            let Tally { topology, scope, .. } = self.tallies[*id];
            let counts = |scope| !resident.terminating && self.passing(scope).contains(node);
            if scope.is_none_or(counts)
                && let Some(domain) = self.nodes.topology(topology).domain(node)
            {
                self.tallies[*id].shift(domain, up);
            }
        }
    }

    pub(crate) fn passing(&mut self, filter: FilterId) -> &NodeSet {
        let filtered = &mut self.filters[filter];
        if filtered.as_of != self.node_changes {
            filtered.as_of = self.node_changes;
            filtered.nodes = self.nodes.passing(&filtered.filter);
            let tolerations = filtered.filter.tolerations.as_deref();
            filtered.soft_tainted = self.nodes.repelling(tolerations.unwrap_or_default(), true);
            filtered.soft_tainted.keep(&filtered.nodes);
            filtered.domain_counts.clear();
        }
        &filtered.nodes
    }

    pub(super) fn class(&self, class: ClassId) -> &Arc<Class> {
        &self.classes[class as usize]
    }

    pub(super) fn filter(&self, filter: FilterId) -> &NodeFilter {
        &self.filters[filter].filter
    }

    pub(super) fn topology_key(&self, tally: TallyId) -> Name {
        self.nodes.topology(self.tallies[tally].topology).key.clone()
    }

    pub(super) fn free(&self, column: Column, node: NodeId) -> i64 {
        self.supplies[column].free[node as usize]
    }

    /// The most of each resource that any node has.
    pub(crate) fn largest_node(&self) -> Vec<f64> {
        let most = |supply: &Supply| supply.allocatable.iter().copied().fold(1, i64::max) as f64;
        self.supplies.iter().map(most).collect()
    }

    /// Whether each domain of a tally holds one node at most.
    pub(crate) fn is_per_node(&self, tally: TallyId) -> bool {
        self.nodes.topology(self.tallies[tally].topology).is_per_node()
    }

    pub(crate) fn class_count(&self) -> usize {
        self.classes.len()
    }

    pub(super) fn node_count(&self) -> usize {
        self.residents.len()
    }

    pub(crate) fn add_class(&mut self, class: Class) -> ClassId {
        self.lowest_priority = self.lowest_priority.min(class.priority);
        self.classes.push(Arc::new(class));
        self.refused_at.push(None);
        self.classes.len() as ClassId - 1
    }

    pub(crate) fn add_tally(&mut self, tally: Tally) -> TallyId {
        self.tallies.push(tally);
        self.tallies.len() - 1
    }

    pub(crate) fn filter_id(&mut self, filter: NodeFilter) -> FilterId {
        self.filter_ids.get(&filter).copied().unwrap_or_else(|| {
            let filter = Arc::new(filter);
            Arc::make_mut(&mut self.filter_ids).insert(filter.clone(), self.filters.len());
            self.filters.push(Filtered { filter, ..Filtered::default() });
            self.filters.len() - 1
        })
    }

    pub(super) fn column(&mut self, resource: &str) -> Column {
        self.supplies.iter().position(|supply| &*supply.resource == resource).unwrap_or_else(|| {
            let free: Vec<i64> = (0..self.residents.len() as NodeId)
                .map(|id| self.nodes.node(id).map_or(0, |node| allocatable(node, resource)))
                .collect();
            self.supplies.push(Supply {
                resource: resource.into(),
                allocatable: free.clone(),
                free,
            });
            self.supplies.len() - 1
        })
    }
}

fn allocatable(node: &Node, resource: &str) -> i64 {
    node.allocatable.0.get(resource).copied().unwrap_or(match resource {
        Resources::PODS => DEFAULT_MAX_PODS,
        _ if resource.starts_with(ATTACH_LIMIT_PREFIX) => UNLIMITED,
        _ => 0,
    })
}

/// A node with the attach limits of its CSINode among its resources.
pub(super) fn with_attach_limits(snapshot: &Snapshot, node: &Arc<Node>) -> Arc<Node> {
    let mut node = node.clone();
    for (driver, limit) in snapshot.csi_nodes.get(&node.name).iter().flat_map(|c| &c.attach_limits)
    {
        let resource = format!("{ATTACH_LIMIT_PREFIX}{driver}");
        Arc::make_mut(&mut node).allocatable.0.insert(resource.into(), i64::from(*limit));
    }
    node
}
