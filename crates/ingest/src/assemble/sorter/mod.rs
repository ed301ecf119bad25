//! Decides which cluster each object belongs to.
//!
//! Nodes are assigned by their pool, pods by their node, and other objects by the pods and nodes in
//! the same namespace or dump. A *dump* is what one command wrote: a plain file, or a tree of a
//! known layout.

mod cluster_api;
mod nodes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use osstream_core::model::{Key, Name, Node, Object, Pod};

use rustc_hash::FxHashMap;

use super::{Entry, Home, namespaces};

use crate::layout::Format;
use crate::read::File;

/// Positions in [`Sorter::homes`].
type Homes = BTreeSet<usize>;

const OWN: usize = 0;

/// The kinds with which OpenShift manages the nodes of a cluster that is not hosted.
const STANDALONE_KINDS: [&str; 6] = [
    "MachineConfig",
    "ContainerRuntimeConfig",
    "KubeletConfig",
    "MachineOSConfig",
    "MachineOSBuild",
    "MachineSet",
];

#[derive(Default)]
pub struct Sorter {
    homes: Vec<Home>,
    hosted: BTreeMap<usize, Hosted>,
    dump_of_file: Vec<usize>,
    dumps: Vec<Dump>,
    /// What is known of all dumps together.
    all: Dump,
    /// The cluster of each node, keyed by pointer, since two clusters may have nodes of the same
    /// name.
    node_homes: FxHashMap<*const Node, usize>,
    /// The clusters in which a Machine names a node of this name.
    machine_homes: FxHashMap<Name, Homes>,
    /// The pools whose nodes join the cluster that holds them.
    local_pools: BTreeSet<Key>,
}

#[derive(Default)]
struct Hosted {
    namespace: Name,
    name: Name,
    /// The namespace of its control plane and its Machines in the management cluster.
    control_plane: String,
    /// It is a Cluster of Cluster API, with its Machines beside it.
    is_workload: bool,
    id: Option<Name>,
    /// Its pools, and how many nodes each reports.
    pools: BTreeMap<Name, u32>,
}

#[derive(Default)]
struct Dump {
    /// The cluster that was dumped, according to the layout or the ID in the only ClusterVersion.
    is_of: Option<usize>,
    /// The hosted clusters whose HostedCluster or NodePools it holds.
    describes: Homes,
    /// The hosted clusters whose ID is in one of the dump's ClusterVersions.
    identifies: Homes,
    nodes: FxHashMap<Name, Homes>,
    with_nodes: Homes,
    with_pods: Homes,
    namespaces: FxHashMap<Name, Homes>,
    volumes: FxHashMap<Name, Homes>,
}

impl Sorter {
    pub fn new<'a>(
        entries: &[Entry],
        files: &[Arc<File>],
        stated: impl Iterator<Item = &'a Home>,
        notes: &mut Vec<String>,
    ) -> Self {
        let mut sorter = Self { homes: vec![Home::Own], ..Self::default() };
        let mut roots = FxHashMap::default();
        for file in files {
            let next = roots.len();
            sorter.dump_of_file.push(*roots.entry(&*file.place.root).or_insert(next));
        }
        sorter.dumps.resize_with(roots.len(), Dump::default);
        for home in stated {
            if let Home::Hosted(key) = home {
                sorter.register(key.clone());
            }
        }
        sorter.find_hosted(entries, files);
        sorter.find_workload_clusters(entries);
        for file in files {
            sorter.read_layout(file, &roots);
        }
        sorter.read_cluster_ids(entries);
        sorter.place_nodes(entries, notes);
        sorter.place_pods(entries);
        sorter
    }

    pub fn hosted(&self) -> impl Iterator<Item = &Home> {
        self.homes.iter().skip(1)
    }

    /// An object that could be either cluster's goes to both.
    pub fn homes(&self, entry: &Entry) -> impl Iterator<Item = &Home> {
        self.homes_of(entry).into_iter().map(|home| &self.homes[home])
    }

    /// Whether an empty list in this file says something about this cluster.
    pub fn is_about(&self, file: usize, home: &Home) -> bool {
        let dump = &self.dumps[self.dump_of_file[file]];
        self.by_neighbours(dump, None).iter().any(|at| self.homes[*at] == *home)
    }

    fn register(&mut self, key: Key) -> usize {
        let home = Home::Hosted(key.clone());
        self.position(&home).unwrap_or_else(|| {
            let control_plane = format!("{}-{}", key.namespace, key.name).replace('.', "-");
            let Key { namespace, name } = key;
            let hosted = Hosted { namespace, name, control_plane, ..Hosted::default() };
            self.hosted.insert(self.homes.len(), hosted);
            self.homes.push(home);
            self.homes.len() - 1
        })
    }

    fn position(&self, home: &Home) -> Option<usize> {
        self.homes.iter().position(|known| known == home)
    }

    fn hosted_where(&self, holds: impl Fn(&Hosted) -> bool) -> Homes {
        self.hosted.iter().filter(|(_, hosted)| holds(hosted)).map(|(home, _)| *home).collect()
    }

    fn find_hosted(&mut self, entries: &[Entry], files: &[Arc<File>]) {
        for entry in entries {
            let (key, id, pool) = match &entry.object {
                Object::HostedCluster(cluster) => {
                    (cluster.key.clone(), cluster.cluster_id.clone(), None)
                }
                Object::NodePool(pool) if pool.api.can().hosted_control_plane => (
                    pool.key.sibling(pool.cluster.clone()),
                    None,
                    Some((pool.key.name.clone(), pool.available)),
                ),
                _ => continue,
            };
            let home = self.register(key);
            let hosted = self.hosted.entry(home).or_default();
            hosted.id = hosted.id.take().or(id);
            hosted.pools.extend(pool);
            let dump = &mut self.dumps[self.dump_of_file[entry.file]];
            dump.describes.insert(home);
            let place = &files[entry.file].place;
            // A dump tool reads one API server, and one that serves NodePools is the management
            // cluster.
            if matches!(place.format, Format::Inspect | Format::SupportBundle) {
                dump.is_of = Some(OWN);
            }
        }
    }

    fn read_layout(&mut self, file: &File, roots: &FxHashMap<&str, usize>) {
        let Some((name, top)) = file.place.guest() else { return };
        let mut named = self.hosted_where(|hosted| &*hosted.name == name);
        if let Some(outer) = roots.get(top).map(|at| &mut self.dumps[*at]) {
            outer.is_of = Some(OWN);
            narrow(&mut named, &outer.describes);
        }
        if let Some(home) = only(&named) {
            self.dumps[self.dump_of_file[file.index]].is_of = Some(home);
        }
    }

    fn read_cluster_ids(&mut self, entries: &[Entry]) {
        let mut named: BTreeMap<usize, BTreeSet<Option<usize>>> = BTreeMap::new();
        for entry in entries {
            if let Object::ClusterVersion(version) = &entry.object {
                let same = self.hosted_where(|h| h.id.is_some() && h.id == version.cluster_id);
                named.entry(self.dump_of_file[entry.file]).or_default().insert(only(&same));
            }
        }
        for (at, homes) in named {
            let dump = &mut self.dumps[at];
            dump.identifies = homes.iter().flatten().copied().collect();
            if homes.len() == 1 && dump.describes.is_empty() {
                dump.is_of = dump.is_of.or(only(&dump.identifies));
            }
        }
    }

    fn place_pods(&mut self, entries: &[Entry]) {
        for entry in entries {
            let Object::Pod(pod) = &entry.object else { continue };
            let at = self.dump_of_file[entry.file];
            let Some(home) = self.home_by_node(pod, &self.dumps[at]) else { continue };
            for dump in [&mut self.dumps[at], &mut self.all] {
                dump.with_pods.insert(home);
                dump.namespaces.entry(pod.key.namespace.clone()).or_default().insert(home);
            }
        }
        for entry in entries {
            let Object::Claim(claim) = &entry.object else { continue };
            let (homes, Some(volume)) = (self.homes_of(entry), &claim.volume) else { continue };
            self.all.volumes.entry(volume.clone()).or_default().extend(homes);
        }
    }

    fn home_by_node(&self, pod: &Pod, dump: &Dump) -> Option<usize> {
        let node = pod.node.as_ref()?;
        let elsewhere = || self.all.nodes.get(node).filter(|_| dump.is_of.is_none());
        only(dump.nodes.get(node).or_else(elsewhere)?)
    }

    fn homes_of(&self, entry: &Entry) -> Homes {
        if let Some(home) = &entry.stated_home {
            return self.position(home).into_iter().collect();
        }
        let dump = &self.dumps[self.dump_of_file[entry.file]];
        match &entry.object {
            Object::Karpenter(_) => return [dump.is_of.unwrap_or(OWN)].into(),
            Object::NodePool(pool) if pool.api.can().is_found_by_label() => {
                return [dump.is_of.unwrap_or(OWN)].into();
            }
            object if let Some(homes) = self.homes_beside_pools(object) => return homes,
            _ => {}
        }
        let hosted = |key: Key| self.position(&Home::Hosted(key)).into_iter().collect();
        let namespace = namespaces::of(&entry.object);
        let beside = || self.with_pools_in(namespace);
        let standalone = || Homes::from([dump.is_of.unwrap_or(OWN)]);

        let is_guest = dump.is_of.is_some_and(|home| home != OWN);
        let known = match &entry.object {
            _ if self.hosted.is_empty() => Some([OWN].into()),
            Object::HostedCluster(cluster) => Some(hosted(cluster.key.clone())),
            Object::NodePool(pool) => Some(hosted(pool.key.sibling(pool.cluster.clone()))),
            // Every cluster gets all lists of boot images. The check picks the one of the pool's
            // release.
            Object::Host(host) if host.boot_images.is_some() => {
                Some(&self.hosted_where(|_| true) | &self.local(None))
            }
            _ if is_guest => Some(standalone()),
            Object::NodePoolStreams(_) => Some(self.hosted_where(|_| true)),
            Object::MachineConfigPool(_) | Object::StreamCatalog(_) => Some(standalone()),
            Object::Host(host) if STANDALONE_KINDS.contains(&&*host.object.kind) => {
                Some(standalone())
            }
            Object::Record(record) if &*record.key.namespace == "kube-system" => Some(standalone()),
            Object::Host(_) | Object::Record(_) => Some(beside()),
            Object::Node(node) => {
                self.node_homes.get(&Arc::as_ptr(node)).map(|home| [*home].into())
            }
            Object::CsiNode(node) => {
                dump.nodes.get(&node.name).or(self.all.nodes.get(&node.name)).cloned()
            }
            Object::Pod(pod) => self.home_of_pod(pod, dump).map(|home| [home].into()),
            Object::Volume(volume) if dump.is_of.is_none() && dump.with_pods.len() != 1 => {
                self.all.volumes.get(&volume.name).cloned()
            }
            Object::ClusterVersion(version) if version.cluster_id.is_some() => {
                let same = self.hosted_where(|hosted| hosted.id == version.cluster_id);
                let mut neighbours = self.by_neighbours(dump, None);
                neighbours.retain(|home| self.hosted.get(home).is_none_or(|h| h.id.is_none()));
                [same, neighbours, [OWN].into()].into_iter().find(|homes| !homes.is_empty())
            }
            _ => None,
        };
        known.filter(|homes| !homes.is_empty()).unwrap_or_else(|| match &entry.object {
            Object::Namespace(namespace) => self.by_neighbours(dump, Some(&namespace.name)),
            _ => self.by_neighbours(dump, namespace),
        })
    }

    fn home_of_pod(&self, pod: &Pod, dump: &Dump) -> Option<usize> {
        // A pod in the dump that holds the pools, on no known node, is the management cluster's.
        let is_of_management = pod.node.is_some()
            && dump.with_pods.is_empty()
            && !self.all.with_pods.is_empty()
            && !dump.describes.is_empty();
        self.home_by_node(pod, dump).or(is_of_management.then_some(OWN))
    }

    fn by_neighbours(&self, dump: &Dump, namespace: Option<&Name>) -> Homes {
        let is_control_plane =
            |name: &Name| self.hosted.values().any(|h| h.control_plane == **name);
        if namespace.is_some_and(is_control_plane) {
            return [OWN].into();
        }
        let in_namespace = |dump: &Dump| dump.namespaces.get(namespace?).cloned();
        let some = |homes: &Homes| (!homes.is_empty()).then(|| homes.clone());
        (in_namespace(dump))
            .or_else(|| some(&dump.with_pods))
            .or_else(|| dump.is_of.map(|home| [home].into()))
            .or_else(|| in_namespace(&self.all))
            .or_else(|| some(&dump.with_nodes))
            .or_else(|| some(&self.all.with_nodes))
            .unwrap_or_else(|| [only(&self.hosted_where(|_| true)).unwrap_or(OWN)].into())
    }
}

fn only(homes: &Homes) -> Option<usize> {
    homes.first().copied().filter(|_| homes.len() == 1)
}

/// Keeps the candidates that the evidence names, if it names any.
fn narrow(candidates: &mut Homes, evidence: &Homes) {
    if !candidates.is_disjoint(evidence) {
        candidates.retain(|home| evidence.contains(home));
    }
}
