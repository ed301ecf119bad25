//! Groups pods into classes. Pods of one class pass and fail the same scheduler filters.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::node_table::{NODE_NAME, NodeFilter, Reach};
use super::pod_query::{PodQuery, QueryIndex};
use super::state::{
    ATTACH_LIMIT_PREFIX, Column, FilterId, Obstacle, PODS, SchedulerState, TallyId,
};
use super::tally::Tally;
use crate::model::{HostPort, Name, NodeSelector, Pod, PodShape, Snapshot, Taint};

pub(crate) type ClassId = u32;

#[derive(Clone, Debug, Default)]
pub(super) struct Class {
    pub filter: FilterId,
    pub demand: Vec<(Column, i64)>,
    /// The tallies that count a pod of this class.
    pub counted_in: Vec<TallyId>,
    /// Tallies that must be zero in the node's domain.
    pub avoids: Vec<(TallyId, Obstacle)>,
    /// Tallies that must be above zero in the node's domain.
    pub needs: Vec<TallyId>,
    pub spreads: Vec<Skew>,
    pub tolerates_cordon: bool,
    pub priority: i32,
    pub never_preempts: bool,
    pub preferred_nodes: Vec<(u32, NodeSelector)>,
    pub prefers_company: bool,
    /// Shared by the replicas of a workload, whatever their volumes.
    pub family: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Skew {
    pub tally: TallyId,
    pub scope: FilterId,
    pub max: u32,
    pub min_domains: u32,
}

impl Class {
    pub(crate) fn demand_of(&self, column: Column) -> i64 {
        self.demand.iter().find(|(at, _)| *at == column).map_or(0, |(_, amount)| *amount)
    }

    /// The largest fraction of any one resource that a pod takes of a node with these amounts.
    pub(super) fn size(&self, node: &[f64]) -> f64 {
        self.demand.iter().map(|(at, amount)| *amount as f64 / node[*at]).fold(0.0, f64::max)
    }

    /// Whether the pod itself has affinity, anti-affinity, topology spread or host ports.
    pub(crate) fn has_inter_pod_rules(&self) -> bool {
        self.avoids.iter().any(|(_, obstacle)| !matches!(obstacle, Obstacle::Repelled(_)))
            || !self.needs.is_empty()
            || !self.spreads.is_empty()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Purpose {
    Affinity,
    AntiAffinity,
    Spread(FilterId),
}

/// The tallies for one affinity term or spread constraint.
#[derive(Clone)]
struct Term {
    matching: TallyId,
    /// For an anti-affinity term, the pods that declare it, since anti-affinity is symmetric.
    carrying: Option<TallyId>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Storage {
    reach: Vec<Reach>,
    drivers: Vec<Name>,
}

/// Call [`Classifier::learn`] for every pod shape before classifying the first pod: one pod's
/// affinity terms decide which tallies all the other pods are counted in.
#[derive(Default)]
pub(super) struct Classifier {
    families: Vec<Class>,
    family_ids: FxHashMap<(Name, Arc<PodShape>), usize>,
    /// A cache by pointer, which avoids hashing a shape that many pods share. It keeps the `Arc`,
    /// so that the address cannot be reused for another shape.
    by_address: FxHashMap<(Name, usize), (usize, Arc<PodShape>)>,
    terms: Vec<Term>,
    term_ids: FxHashMap<(Vec<PodQuery>, Name, Purpose), usize>,
    index: QueryIndex,
    ports: FxHashMap<(HostPort, bool), TallyId>,
    classes: FxHashMap<(usize, Vec<usize>, Storage), ClassId>,
    terms_at_first_pod: Option<usize>,
}

impl Classifier {
    /// Whether a new term was learnt after pods were classified, so that its tallies miss those
    /// pods.
    pub(super) fn is_outdated(&self) -> bool {
        self.terms_at_first_pod.is_some_and(|known| known < self.terms.len())
    }

    pub(crate) fn learn(
        &mut self,
        state: &mut SchedulerState,
        namespace: &Name,
        shape: &Arc<PodShape>,
    ) -> usize {
        let address = (namespace.clone(), Arc::as_ptr(shape) as usize);
        if let Some((family, _)) = self.by_address.get(&address) {
            return *family;
        }
        let key = (namespace.clone(), shape.clone());
        let family = self.family_ids.get(&key).copied().unwrap_or_else(|| {
            let class = self.compile(state, namespace, shape);
            self.families.push(class);
            self.family_ids.insert(key, self.families.len() - 1);
            self.families.len() - 1
        });
        self.by_address.insert(address, (family, shape.clone()));
        family
    }

    pub(super) fn classify(
        &mut self,
        state: &mut SchedulerState,
        snapshot: &Snapshot,
        pod: &Pod,
    ) -> ClassId {
        self.terms_at_first_pod.get_or_insert(self.terms.len());
        let family = self.learn(state, &pod.key.namespace, &pod.shape);
        let matched = self.index.matching(snapshot, &pod.key.namespace, &pod.labels);
        let key = (family, matched, storage(snapshot, pod));
        if let Some(id) = self.classes.get(&key) {
            return *id;
        }
        let mut class = self.families[family].clone();
        for tallies in key.1.iter().map(|at| &self.terms[*at]) {
            class.counted_in.push(tallies.matching);
            let repelled = |tally| (tally, Obstacle::Repelled(state.topology_key(tally)));
            class.avoids.extend(tallies.carrying.map(repelled));
        }
        if !key.2.reach.is_empty() {
            let filter = state.filter(class.filter).clone();
            class.filter = state.filter_id(NodeFilter { volumes: key.2.reach.clone(), ..filter });
        }
        for same in key.2.drivers.chunk_by(|a, b| a == b) {
            let column = state.column(&format!("{ATTACH_LIMIT_PREFIX}{}", same[0]));
            class.demand.push((column, same.len() as i64));
        }
        let id = state.add_class(class);
        self.classes.insert(key, id);
        id
    }

    fn compile(&mut self, state: &mut SchedulerState, namespace: &Name, shape: &PodShape) -> Class {
        let own = NodeFilter {
            selector: shape.node_selector.clone(),
            affinity: shape.node_affinity.clone(),
            tolerations: Some(shape.tolerations.clone()),
            keys: shape.spread.iter().map(|spread| spread.topology_key.clone()).collect(),
            volumes: Vec::new(),
        };
        let requested = shape.requests.0.iter().filter(|(_, amount)| **amount > 0);
        let mut class = Class {
            filter: state.filter_id(own.clone()),
            demand: requested.map(|(name, amount)| (state.column(name), *amount)).collect(),
            tolerates_cordon: shape.tolerates(&Taint::cordon()),
            priority: shape.priority,
            never_preempts: shape.never_preempts,
            preferred_nodes: shape.preferred_nodes.clone(),
            prefers_company: shape.prefers_company,
            family: self.families.len(),
            ..Class::default()
        };
        class.demand.push((PODS, 1));
        for port in &shape.host_ports {
            self.claim_port(state, &mut class, port);
        }
        // Only a pod that matches every affinity term counts for any of them.
        let all: Vec<_> = shape.affinity.iter().map(|t| PodQuery::of_term(namespace, t)).collect();
        for term in &shape.affinity {
            let tallies =
                self.term_tallies(state, all.clone(), &term.topology_key, Purpose::Affinity);
            class.needs.push(tallies.matching);
        }
        for term in &shape.anti_affinity {
            let query = vec![PodQuery::of_term(namespace, term)];
            let tallies =
                self.term_tallies(state, query, &term.topology_key, Purpose::AntiAffinity);
            class
                .avoids
                .push((tallies.matching, Obstacle::AntiAffinity(term.topology_key.clone())));
            class.counted_in.extend(tallies.carrying);
        }
        for spread in &shape.spread {
            let mut scope = own.clone();
            if !spread.honors_node_affinity {
                (scope.selector, scope.affinity) = Default::default();
            }
            scope.tolerations.take_if(|_| !spread.honors_taints);
            let scope = state.filter_id(scope);
            // Unlike in affinity terms, an empty selector in a spread constraint matches no pod.
            let selector = spread.selector.clone().filter(|selector| !selector.0.is_empty());
            let query = vec![PodQuery::within(namespace, selector)];
            let tallies =
                self.term_tallies(state, query, &spread.topology_key, Purpose::Spread(scope));
            class.spreads.push(Skew {
                tally: tallies.matching,
                scope,
                max: spread.max_skew,
                min_domains: spread.min_domains.unwrap_or(1),
            });
        }
        class
    }

    /// A host port bound to all addresses conflicts with any other use of that port. One bound to a
    /// single address conflicts only with the same address or with all addresses.
    fn claim_port(&mut self, state: &mut SchedulerState, class: &mut Class, port: &HostPort) {
        let mut tally = |ip: Option<Name>, any_use: bool| {
            *self.ports.entry((HostPort { ip, ..port.clone() }, any_use)).or_insert_with(|| {
                let topology = state.nodes.topology_id(NODE_NAME);
                state.add_tally(Tally::new(topology, None))
            })
        };
        let (any_use, exact) = (tally(None, true), tally(port.ip.clone(), false));
        let clashes =
            if port.ip.is_some() { vec![exact, tally(None, false)] } else { vec![any_use] };
        class.counted_in.extend([any_use, exact]);
        class.avoids.extend(clashes.into_iter().map(|at| (at, Obstacle::HostPort(port.port))));
    }

    fn term_tallies(
        &mut self,
        state: &mut SchedulerState,
        all: Vec<PodQuery>,
        key: &Name,
        to: Purpose,
    ) -> Term {
        let at =
            *self.term_ids.entry((all.clone(), key.clone(), to.clone())).or_insert_with(|| {
                let topology = state.nodes.topology_id(key);
                let scope = if let Purpose::Spread(scope) = to { Some(scope) } else { None };
                let mut tally = || state.add_tally(Tally::new(topology, scope));
                let matching = tally();
                self.terms
                    .push(Term { matching, carrying: (to == Purpose::AntiAffinity).then(tally) });
                self.index.add(all);
                self.terms.len() - 1
            });
        self.terms[at].clone()
    }
}

fn storage(snapshot: &Snapshot, pod: &Pod) -> Storage {
    let mut storage = Storage::default();
    for volume in snapshot.volumes_of(pod) {
        storage.reach.extend(Reach::of(volume));
        storage.drivers.extend(volume.driver.clone());
    }
    // A generic ephemeral volume is provisioned again, wherever its StorageClass allows.
    for name in &pod.shape.ephemeral_volumes {
        let claim = snapshot.claims.get(&pod.key.sibling(format!("{}-{name}", pod.key.name)));
        let Some(claim) = claim else { continue };
        let class = claim.storage_class.as_ref().and_then(|c| snapshot.storage_classes.get(c));
        let volume = claim.volume.as_ref().and_then(|volume| snapshot.volumes.get(volume));
        let allowed = class.and_then(|class| class.allowed_topologies.clone());
        storage.reach.extend(allowed.map(|a| Reach { affinity: Some(a), ..Reach::default() }));
        let provisioner = class.map(|class| class.provisioner.clone());
        storage.drivers.extend(volume.and_then(|volume| volume.driver.clone()).or(provisioner));
    }
    storage.drivers.sort();
    storage
}
