//! Compiles pods into classes: pods of one class are the same to every filter.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::board::{ATTACH_LIMIT_PREFIX, Board, Column, FilterId, Obstacle, PODS, TallyId};
use super::node_table::{NODE_NAME, NodeFilter, Reach};
use super::pod_query::{PodQuery, QueryIndex};
use super::tally::Tally;
use crate::model::{HostPort, Name, NodeSelector, Pod, PodShape, Snapshot, Taint};

pub(crate) type ClassId = u32;

#[derive(Clone, Debug, Default)]
pub(super) struct Class {
    pub filter: FilterId,
    pub demand: Vec<(Column, i64)>,
    /// The tallies that count a pod of this class.
    pub marks: Vec<TallyId>,
    /// Tallies that must be zero in the node's domain.
    pub avoids: Vec<(TallyId, Obstacle)>,
    /// Tallies that must not be.
    pub needs: Vec<TallyId>,
    pub spreads: Vec<Skew>,
    pub tolerates_cordon: bool,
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
    pub fn demand_of(&self, column: Column) -> i64 {
        self.demand.iter().find(|(at, _)| *at == column).map_or(0, |(_, amount)| *amount)
    }

    /// Its share of a node with these amounts, in the resource where that is largest.
    pub fn size(&self, node: &[f64]) -> f64 {
        self.demand.iter().map(|(at, amount)| *amount as f64 / node[*at]).fold(0.0, f64::max)
    }

    /// Whether it has rules of its own about other pods.
    pub fn is_choosy(&self) -> bool {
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

/// The pods that some term or constraint selects.
#[derive(Clone)]
struct Watch {
    matching: TallyId,
    /// For an anti-affinity term, the pods that carry it: it works in both directions.
    carrying: Option<TallyId>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Storage {
    reach: Vec<Reach>,
    drivers: Vec<Name>,
}

/// Every shape must be learnt before the first pod is classified, because one pod's terms
/// decide what is counted of all the others.
#[derive(Default)]
pub(super) struct Classifier {
    families: Vec<Class>,
    family_ids: FxHashMap<(Name, Arc<PodShape>), usize>,
    /// Spares hashing a shape that is shared. Holding the shape keeps its address its own.
    by_address: FxHashMap<(Name, usize), (usize, Arc<PodShape>)>,
    watches: Vec<Watch>,
    watch_ids: FxHashMap<(Vec<PodQuery>, Name, Purpose), usize>,
    index: QueryIndex,
    ports: FxHashMap<(HostPort, bool), TallyId>,
    classes: FxHashMap<(usize, Vec<usize>, Storage), ClassId>,
    watches_at_first_pod: Option<usize>,
}

impl Classifier {
    /// Whether a shape came too late, so that earlier pods were not counted for it.
    pub fn is_outdated(&self) -> bool {
        self.watches_at_first_pod.is_some_and(|known| known < self.watches.len())
    }

    pub fn learn(&mut self, board: &mut Board, namespace: &Name, shape: &Arc<PodShape>) -> usize {
        let address = (namespace.clone(), Arc::as_ptr(shape) as usize);
        if let Some((family, _)) = self.by_address.get(&address) {
            return *family;
        }
        let key = (namespace.clone(), shape.clone());
        let family = self.family_ids.get(&key).copied().unwrap_or_else(|| {
            let class = self.compile(board, namespace, shape);
            self.families.push(class);
            self.family_ids.insert(key, self.families.len() - 1);
            self.families.len() - 1
        });
        self.by_address.insert(address, (family, shape.clone()));
        family
    }

    pub fn classify(&mut self, board: &mut Board, snapshot: &Snapshot, pod: &Pod) -> ClassId {
        self.watches_at_first_pod.get_or_insert(self.watches.len());
        let family = self.learn(board, &pod.key.namespace, &pod.shape);
        let watched = self.index.matching(snapshot, &pod.key.namespace, &pod.labels);
        let key = (family, watched, storage(snapshot, pod));
        if let Some(id) = self.classes.get(&key) {
            return *id;
        }
        let mut class = self.families[family].clone();
        for watch in key.1.iter().map(|at| &self.watches[*at]) {
            class.marks.push(watch.matching);
            let repelled = |tally| (tally, Obstacle::Repelled(board.topology_key(tally)));
            class.avoids.extend(watch.carrying.map(repelled));
        }
        if !key.2.reach.is_empty() {
            let filter = board.filter(class.filter).clone();
            class.filter = board.filter_id(NodeFilter { volumes: key.2.reach.clone(), ..filter });
        }
        for same in key.2.drivers.chunk_by(|a, b| a == b) {
            let column = board.column(&format!("{ATTACH_LIMIT_PREFIX}{}", same[0]));
            class.demand.push((column, same.len() as i64));
        }
        let id = board.add_class(class);
        self.classes.insert(key, id);
        id
    }

    fn compile(&mut self, board: &mut Board, namespace: &Name, shape: &PodShape) -> Class {
        let own = NodeFilter {
            selector: shape.node_selector.clone(),
            affinity: shape.node_affinity.clone(),
            tolerations: Some(shape.tolerations.clone()),
            keys: shape.spread.iter().map(|spread| spread.topology_key.clone()).collect(),
            volumes: Vec::new(),
        };
        let requested = shape.requests.0.iter().filter(|(_, amount)| **amount > 0);
        let mut class = Class {
            filter: board.filter_id(own.clone()),
            demand: requested.map(|(name, amount)| (board.column(name), *amount)).collect(),
            tolerates_cordon: shape.tolerates(&Taint::cordon()),
            preferred_nodes: shape.preferred_nodes.clone(),
            prefers_company: shape.prefers_company,
            family: self.families.len(),
            ..Class::default()
        };
        class.demand.push((PODS, 1));
        for port in &shape.host_ports {
            self.claim_port(board, &mut class, port);
        }
        // Only a pod that matches every affinity term counts for any of them.
        let all: Vec<_> = shape.affinity.iter().map(|t| PodQuery::of_term(namespace, t)).collect();
        for term in &shape.affinity {
            let watch = self.watch(board, all.clone(), &term.topology_key, Purpose::Affinity);
            class.needs.push(watch.matching);
        }
        for term in &shape.anti_affinity {
            let query = vec![PodQuery::of_term(namespace, term)];
            let watch = self.watch(board, query, &term.topology_key, Purpose::AntiAffinity);
            class.avoids.push((watch.matching, Obstacle::AntiAffinity(term.topology_key.clone())));
            class.marks.extend(watch.carrying);
        }
        for spread in &shape.spread {
            let mut scope = own.clone();
            if !spread.honors_node_affinity {
                (scope.selector, scope.affinity) = Default::default();
            }
            scope.tolerations.take_if(|_| !spread.honors_taints);
            let scope = board.filter_id(scope);
            // Here alone, the scheduler counts no pod for an empty selector.
            let selector = spread.selector.clone().filter(|selector| !selector.0.is_empty());
            let query = vec![PodQuery::within(namespace, selector)];
            let watch = self.watch(board, query, &spread.topology_key, Purpose::Spread(scope));
            class.spreads.push(Skew {
                tally: watch.matching,
                scope,
                max: spread.max_skew,
                min_domains: spread.min_domains.unwrap_or(1),
            });
        }
        class
    }

    /// A port on every address clashes with any use of it, one on a single address only with
    /// the same address or every address.
    fn claim_port(&mut self, board: &mut Board, class: &mut Class, port: &HostPort) {
        let mut tally = |ip: Option<Name>, any_use: bool| {
            *self.ports.entry((HostPort { ip, ..port.clone() }, any_use)).or_insert_with(|| {
                let topology = board.nodes.topology_id(NODE_NAME);
                board.add_tally(Tally::new(topology, None))
            })
        };
        let (any_use, exact) = (tally(None, true), tally(port.ip.clone(), false));
        let clashes =
            if port.ip.is_some() { vec![exact, tally(None, false)] } else { vec![any_use] };
        class.marks.extend([any_use, exact]);
        class.avoids.extend(clashes.into_iter().map(|at| (at, Obstacle::HostPort(port.port))));
    }

    fn watch(&mut self, board: &mut Board, all: Vec<PodQuery>, key: &Name, to: Purpose) -> Watch {
        let at =
            *self.watch_ids.entry((all.clone(), key.clone(), to.clone())).or_insert_with(|| {
                let topology = board.nodes.topology_id(key);
                let scope = if let Purpose::Spread(scope) = to { Some(scope) } else { None };
                let mut tally = || board.add_tally(Tally::new(topology, scope));
                let matching = tally();
                self.watches
                    .push(Watch { matching, carrying: (to == Purpose::AntiAffinity).then(tally) });
                self.index.add(all);
                self.watches.len() - 1
            });
        self.watches[at].clone()
    }
}

fn storage(snapshot: &Snapshot, pod: &Pod) -> Storage {
    let mut storage = Storage::default();
    for volume in snapshot.volumes_of(pod) {
        storage.reach.extend(Reach::of(volume));
        storage.drivers.extend(volume.driver.clone());
    }
    // A generic ephemeral volume is made anew, wherever its class allows.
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
