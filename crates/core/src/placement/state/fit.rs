//! The filters that depend on other pods, and the search for nodes that pass them.

use std::cmp::Reverse;
use std::fmt;

use super::{ATTACH_LIMIT_PREFIX, CPU, Column, MEMORY, SchedulerState};
use crate::model::{Name, NodeSelector, Resources};
use crate::placement::class::{Class, ClassId, Skew};
use crate::placement::node_set::{NodeId, NodeSet};
use crate::placement::node_table::NodeFilter;

/// After this many nodes in a row have refused a pod, it is cheaper to rule out whole topology
/// domains than to go on node by node.
const REFUSALS_BEFORE_NARROWING: usize = 64;

/// Once one node fits, a search tries at most this many nodes for each candidate that it wants.
const TRIES_PER_WANTED_NODE: usize = 4;

/// To explain why a pod is unschedulable, only this many nodes are sampled.
const NODES_ASKED_WHY: usize = 64;

/// kube-scheduler scores a pod without a CPU request as if it asked for this much, so that such
/// pods spread too.
const UNDECLARED_MILLICORES: i64 = 100;

/// Why a node refuses a pod. The inter-pod variants carry the topology key, not the other pods.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    NoSchedulableNode,
    Selector,
    Taint,
    Volume,
    Resource(Name),
    HostPort(u16),
    Affinity(Name),
    AntiAffinity(Name),
    Repelled(Name),
    Spread(Name),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSchedulableNode => write!(f, "no other node is schedulable"),
            Self::Selector => {
                write!(f, "no schedulable node matches its node selector and affinity")
            }
            Self::Taint => write!(f, "the nodes that it selects have taints it does not tolerate"),
            Self::Volume => write!(f, "no node that it may use can reach its volumes"),
            Self::Resource(name) => match name.strip_prefix(ATTACH_LIMIT_PREFIX) {
                Some(driver) => write!(f, "the attach limit of {driver} is reached"),
                None if &**name == Resources::PODS => write!(f, "the limit on pods is reached"),
                None => write!(f, "too little {name} is free"),
            },
            Self::HostPort(port) => write!(f, "host port {port} is taken"),
            Self::Affinity(key) => write!(f, "its pod affinity on {key} is not met"),
            Self::AntiAffinity(key) => write!(f, "its pod anti-affinity on {key} is not met"),
            Self::Repelled(key) => write!(f, "another pod's anti-affinity on {key} keeps it out"),
            Self::Spread(key) => write!(f, "its topology spread on {key} is not met"),
        }
    }
}

/// The first rule of a class that a node breaks.
#[derive(Clone, Copy)]
enum Breach {
    Demand(Column),
    Avoid(usize),
    Need(usize),
    Spread(usize),
}

/// A class, with the values that are the same for every node and so are computed once per search.
struct Constraints<'a> {
    class: &'a Class,
    /// For each spread constraint, the most pods that the node's domain may already hold.
    ceilings: Vec<i64>,
    /// The pod is the first of a group with affinity to each other, so its affinity allows any
    /// node.
    is_first_of_group: bool,
}

impl SchedulerState {
    /// Fills `found` with up to `wanted` nodes that accept the pod; it is left empty only if no
    /// node does. Nodes with a `PreferNoSchedule` taint are used only when no other node fits.
    pub(crate) fn candidates(&mut self, id: ClassId, wanted: usize, found: &mut Vec<NodeId>) {
        found.clear();
        let class = self.class(id).clone();
        let generation = self.generation(&class);
        if self.refused_at[id as usize] == Some(generation) {
            return;
        }
        let constraints = self.constraints(&class);
        let filtered = &self.filters[class.filter];
        let mut last = None;
        if !filtered.soft_tainted.is_empty() {
            let mut favoured = filtered.nodes.clone();
            favoured.subtract(&filtered.soft_tainted);
            last = self.search(&constraints, &favoured, wanted, found);
        }
        match last.or_else(|| self.search(&constraints, &filtered.nodes, wanted, found)) {
            Some(last) => self.filters[class.filter].cursor = last + 1,
            None => self.refused_at[id as usize] = Some(generation),
        }
    }

    /// Returns the last node found.
    fn search(
        &self,
        constraints: &Constraints,
        among: &NodeSet,
        wanted: usize,
        found: &mut Vec<NodeId>,
    ) -> Option<NodeId> {
        let cursor = self.filters[constraints.class.filter].cursor;
        let mut scan = |nodes: &NodeSet, give_up: usize| {
            for (tried, node) in nodes.iter_from(cursor).enumerate() {
                let limit = if found.is_empty() { give_up } else { wanted * TRIES_PER_WANTED_NODE };
                if found.len() == wanted || tried >= limit {
                    break;
                }
                if self.breach(constraints, node).is_none() {
                    found.push(node);
                }
            }
            found.last().copied()
        };
        scan(among, REFUSALS_BEFORE_NARROWING)
            .or_else(|| scan(&self.narrowed(constraints, among), usize::MAX))
    }

    fn narrowed(&self, constraints: &Constraints, among: &NodeSet) -> NodeSet {
        let above = |tally: usize, ceiling: i64| {
            let tally = &self.tallies[tally];
            let domains = tally.counts.iter().filter(|(_, count)| i64::from(**count) > ceiling);
            self.nodes.topology(tally.topology).nodes_in(domains.map(|(domain, _)| *domain))
        };
        let mut nodes = among.clone();
        constraints.class.avoids.iter().for_each(|(tally, _)| nodes.subtract(&above(*tally, 0)));
        if !constraints.is_first_of_group {
            constraints.class.needs.iter().for_each(|tally| nodes.keep(&above(*tally, 0)));
        }
        for (skew, ceiling) in constraints.class.spreads.iter().zip(&constraints.ceilings) {
            nodes.subtract(&above(skew.tally, *ceiling));
        }
        nodes
    }

    /// A counter that rises with every change that could make room for the class.
    fn generation(&self, class: &Class) -> u64 {
        let watched = (class.avoids.iter().map(|(tally, _)| tally).chain(&class.needs))
            .chain(class.spreads.iter().map(|skew| &skew.tally));
        let departures =
            self.departures[0] + self.departures[1] * u64::from(class.tolerates_cordon);
        self.node_changes + departures + watched.map(|at| self.tallies[*at].changes).sum::<u64>()
    }

    fn constraints<'a>(&mut self, class: &'a Class) -> Constraints<'a> {
        self.passing(class.filter);
        let ceilings = class.spreads.iter().map(|skew| self.ceiling(class, skew)).collect();
        let first =
            |at: &usize| self.tallies[*at].counts.is_empty() && class.counted_in.contains(at);
        Constraints { class, ceilings, is_first_of_group: class.needs.iter().all(first) }
    }

    fn ceiling(&mut self, class: &Class, skew: &Skew) -> i64 {
        self.passing(skew.scope);
        let (tally, scope) = (&self.tallies[skew.tally], &mut self.filters[skew.scope]);
        let known = scope.domain_counts.iter().find(|(topology, _)| *topology == tally.topology);
        let domains = known.map(|(_, count)| *count).unwrap_or_else(|| {
            let members = &self.nodes.topology(tally.topology).members;
            let count = members.iter().filter(|nodes| nodes.count_in(&scope.nodes) > 0).count();
            scope.domain_counts.push((tally.topology, count as u32));
            count as u32
        });
        let minimum = if domains < skew.min_domains { 0 } else { tally.minimum(domains) };
        i64::from(minimum) + i64::from(skew.max) - i64::from(class.counted_in.contains(&skew.tally))
    }

    fn breach(&self, constraints: &Constraints, node: NodeId) -> Option<Breach> {
        let class = constraints.class;
        let count = |tally: usize| {
            let tally = &self.tallies[tally];
            Some(i64::from(tally.count(self.nodes.topology(tally.topology).domain(node)?)))
        };
        let short = class.demand.iter().find(|(column, amount)| self.free(*column, node) < *amount);
        let unmet =
            |tally: &usize| count(*tally).is_none_or(|n| n == 0 && !constraints.is_first_of_group);
        let skewed = |(skew, most): (&Skew, &i64)| count(skew.tally).is_none_or(|n| n > *most);
        (short.map(|(column, _)| Breach::Demand(*column)))
            .or_else(|| class.avoids.iter().position(|a| count(a.0) > Some(0)).map(Breach::Avoid))
            .or_else(|| class.needs.iter().position(unmet).map(Breach::Need))
            .or_else(|| {
                class.spreads.iter().zip(&constraints.ceilings).position(skewed).map(Breach::Spread)
            })
    }

    pub(super) fn accepts(&mut self, id: ClassId, node: NodeId) -> bool {
        let class = self.class(id).clone();
        let constraints = self.constraints(&class);
        self.breach(&constraints, node).is_none()
    }

    /// Every node that takes the pod.
    pub(crate) fn accepting(&mut self, id: ClassId) -> NodeSet {
        let class = self.class(id).clone();
        let constraints = self.constraints(&class);
        let nodes = self.filters[class.filter].nodes.iter();
        nodes.filter(|node| self.breach(&constraints, *node).is_none()).collect()
    }

    /// Why no node takes the pod.
    pub(crate) fn obstacles(&mut self, id: ClassId) -> Vec<Obstacle> {
        let class = self.class(id).clone();
        if self.passing(class.filter).is_empty() {
            return vec![self.why_no_node_passes(&class)];
        }
        let constraints = self.constraints(&class);
        let nodes = &self.filters[class.filter].nodes;
        let promising = self.narrowed(&constraints, nodes);
        let asked =
            promising.iter().take(NODES_ASKED_WHY).chain(nodes.iter().take(NODES_ASKED_WHY));
        let mut obstacles: Vec<Obstacle> = (asked
            .filter_map(|node| self.breach(&constraints, node)))
        .map(|breach| match breach {
            Breach::Demand(at) => Obstacle::Resource(self.supplies[at].resource.clone()),
            Breach::Avoid(at) => class.avoids[at].1.clone(),
            Breach::Need(at) => Obstacle::Affinity(self.topology_key(class.needs[at])),
            Breach::Spread(at) => Obstacle::Spread(self.topology_key(class.spreads[at].tally)),
        })
        .collect();
        obstacles.sort();
        obstacles.dedup();
        obstacles
    }

    fn why_no_node_passes(&mut self, class: &Class) -> Obstacle {
        let whole = self.filter(class.filter).clone();
        let mut open = self.nodes.passing(&NodeFilter::default());
        open.subtract(self.nodes.cordoned());
        let mut leaves_none = |filter: &NodeFilter| !self.nodes.passing(filter).intersects(&open);
        let mut filter = NodeFilter::default();
        if leaves_none(&filter) {
            return Obstacle::NoSchedulableNode;
        }
        (filter.selector, filter.affinity) = (whole.selector, whole.affinity);
        if leaves_none(&filter) {
            return Obstacle::Selector;
        }
        filter.tolerations = whole.tolerations;
        if leaves_none(&filter) {
            return Obstacle::Taint;
        }
        for key in whole.keys {
            filter.keys.push(key.clone());
            if leaves_none(&filter) {
                return Obstacle::Spread(key);
            }
        }
        Obstacle::Volume
    }

    /// How full the node would be with the pod, in thousandths of its scarcer resource. This ranks
    /// nodes as the sum of the default scheduler's LeastAllocated and BalancedAllocation scores
    /// does.
    pub(crate) fn load(&self, id: ClassId, node: NodeId) -> i64 {
        let share = |column: Column, unstated: i64| {
            let asked = self.class(id).demand_of(column) as f64 + unstated as f64;
            let total = self.supplies[column].allocatable[node as usize].max(1) as f64;
            (1000.0 * (1.0 - (self.free(column, node) as f64 - asked) / total)) as i64
        };
        share(CPU, self.undeclared[node as usize] * UNDECLARED_MILLICORES).max(share(MEMORY, 0))
    }

    /// The weight of the pod's preferred node affinity that the node meets.
    pub(crate) fn preference(&self, id: ClassId, node: NodeId) -> u32 {
        let met = |terms: &NodeSelector| {
            self.nodes.node(node).is_some_and(|n| terms.matches(&n.name, &n.labels))
        };
        let weights = self.class(id).preferred_nodes.iter().filter(|(_, terms)| met(terms));
        weights.fold(0, |sum, (weight, _)| sum.saturating_add(*weight))
    }

    /// The emptiest of the nodes that best meet the pod's preferred node affinity.
    pub(crate) fn best(&self, id: ClassId, nodes: &[NodeId]) -> Option<NodeId> {
        nodes
            .iter()
            .copied()
            .min_by_key(|at| (Reverse(self.preference(id, *at)), self.load(id, *at)))
    }

    /// How many replicas of the same workload the node holds.
    pub(crate) fn siblings(&self, id: ClassId, node: NodeId) -> usize {
        let family = self.class(id).family;
        let residents = self.residents[node as usize].iter();
        residents.filter(|other| self.class(other.class).family == family).count()
    }
}
