//! One cluster at one moment, indexed so that a change costs about as much as its object.

mod budget_index;
mod by_key;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::budget_index::BudgetIndex;
use self::by_key::ByKey;
use super::group::Groups;
use super::host::HostObject;
use super::launch::ImageAnswer;
use super::{
    ApiExtension, Budget, BudgetStatus, Change, Claim, ClusterApi, ClusterVersion, Coverage,
    CsiNode, DryRun, Excerpt, FailedCreate, HostedCluster, KarpenterObject, Key, Kind, LimitRange,
    MachineConfigPool, Name, Namespace, Node, NodePool, Object, ObjectRef, Pod, Quota, Service,
    StorageClass, StoredRecord, StreamCatalog, Volume, Workload,
};

/// The nodes and workloads of one cluster, with the pools that supply those nodes. For a hosted
/// cluster the pools, their ConfigMaps and the records come from its management cluster.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub hosted_cluster: Option<Arc<HostedCluster>>,
    pub cluster_version: Option<Arc<ClusterVersion>>,
    pub catalog: Option<Arc<StreamCatalog>>,
    /// See [`Object::NodePoolStreams`]; `None` where the CRD was not seen.
    pub node_pool_streams: Option<Arc<[Name]>>,
    pub cluster_api: ClusterApi,
    /// Includes the pools that are derived from [`Self::cluster_api`], and from nodes' labels.
    pub node_pools: BTreeMap<Key, Arc<NodePool>>,
    pub machine_config_pools: BTreeMap<Name, Arc<MachineConfigPool>>,
    pub karpenter: BTreeMap<ObjectRef, Arc<KarpenterObject>>,
    /// What the registries said of each image, with `--check-images`.
    pub images: FxHashMap<Name, ImageAnswer>,
    pub(super) groups: Groups,
    pub host: BTreeMap<ObjectRef, Arc<HostObject>>,
    pub records: BTreeMap<Key, Arc<StoredRecord>>,
    pub nodes: BTreeMap<Name, Arc<Node>>,
    pub namespaces: BTreeMap<Name, Arc<Namespace>>,
    pub workloads: FxHashMap<ObjectRef, Arc<Workload>>,
    /// `FailedCreate` Events. They are read from a live cluster only.
    pub failed_creates: BTreeMap<Key, Arc<FailedCreate>>,
    pub services: BTreeMap<Key, Arc<Service>>,
    pub api_extensions: BTreeMap<ObjectRef, Arc<ApiExtension>>,
    pub quotas: BTreeMap<Key, Arc<Quota>>,
    pub limit_ranges: BTreeMap<Key, Arc<LimitRange>>,
    pub excerpts: BTreeMap<ObjectRef, Arc<Excerpt>>,
    /// By workload. Only a live cluster is asked.
    pub dry_runs: FxHashMap<ObjectRef, DryRun>,
    pub claims: FxHashMap<Key, Arc<Claim>>,
    pub volumes: FxHashMap<Name, Arc<Volume>>,
    pub storage_classes: BTreeMap<Name, Arc<StorageClass>>,
    pub csi_nodes: BTreeMap<Name, Arc<CsiNode>>,
    /// A kind that is not listed is absent.
    pub coverage: BTreeMap<Kind, Coverage>,
    /// Resources that the user may not list, such as `runtimeclasses.node.k8s.io`.
    pub forbidden: BTreeSet<String>,
    /// The permissions for a surge that the user lacks. Empty if they may not evict pods either.
    pub denied: BTreeSet<Right>,
    /// By namespace.
    pods: FxHashMap<Name, FxHashSet<ByKey>>,
    surged: BTreeSet<ByKey>,
    budgets: BudgetIndex,
    by_node: FxHashMap<Name, Members>,
    by_workload: FxHashMap<ObjectRef, Members>,
    by_budget: FxHashMap<Key, Members>,
}

/// A permission that only a surge needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    PatchPods,
    /// OpenShift requires this permission for changing a pod's owner references.
    DeletePods,
    WriteBudgets,
}

/// The pods of a node, a workload or a budget.
#[derive(Clone, Debug, Default)]
pub struct Members {
    pods: BTreeSet<ByKey>,
    /// How many are ready and not terminating.
    pub available: u32,
    /// How many are surged and not terminating.
    pub surged: u32,
}

static NO_MEMBERS: Members = Members { pods: BTreeSet::new(), available: 0, surged: 0 };

impl Members {
    pub fn len(&self) -> usize {
        self.pods.len()
    }

    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    /// Sorted by namespace and name.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().map(|pod| &pod.0)
    }
}

impl Snapshot {
    pub fn coverage(&self, kind: Kind) -> &Coverage {
        self.coverage.get(&kind).unwrap_or(&Coverage::Absent)
    }

    /// The HostedCluster or Cluster API Cluster that this is, whether or not that object was seen.
    pub fn hosted_key(&self) -> Option<Key> {
        let of_pool =
            || self.node_pools.values().find_map(|pool| pool.home()).or(self.cluster_api.key());
        self.hosted_cluster.as_ref().map(|cluster| cluster.key.clone()).or_else(of_pool)
    }

    pub fn pod(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.pods.get(&key.namespace)?.get(key).map(|pod| &pod.0)
    }

    /// Every pod, in no particular order.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values().flatten().map(|pod| &pod.0)
    }

    /// The pods of a namespace, in no particular order.
    pub(crate) fn pods_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.get(namespace).into_iter().flatten().map(|pod| &pod.0)
    }

    pub fn pods_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.by_node.get(node).unwrap_or(&NO_MEMBERS).pods()
    }

    /// The pods that osstream took out of their ReplicaSets and that are not terminating.
    pub fn surged_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.surged.iter().map(|pod| &pod.0)
    }

    pub(crate) fn surged_pods_in<'a>(
        &'a self,
        namespace: &'a Name,
    ) -> impl Iterator<Item = &'a Arc<Pod>> {
        let from = self.surged.range::<Key, _>(Key::new(namespace.clone(), "")..);
        from.map(|pod| &pod.0).take_while(move |pod| pod.key.namespace == *namespace)
    }

    /// The pods that still report ready, although their node is gone or not ready.
    pub(crate) fn stranded_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let is_lost = |name: &Name| self.nodes.get(name).is_none_or(|node| !node.ready);
        let lost = self.by_node.iter().filter(move |(name, _)| is_lost(name));
        lost.flat_map(|(_, members)| members.pods()).filter(|pod| pod.is_available())
    }

    /// The Events in which a workload, or a ReplicaSet of it, says that it could not create a pod.
    pub(crate) fn failed_creates_of<'a>(
        &'a self,
        workload: &'a ObjectRef,
    ) -> impl Iterator<Item = &'a Arc<FailedCreate>> {
        in_namespace(&self.failed_creates, &workload.namespace).filter(move |event| {
            let owner = self.workloads.get(&event.controller).and_then(|it| it.owner.as_ref());
            event.controller == *workload || owner == Some(workload)
        })
    }

    pub fn quotas_in<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = &'a Arc<Quota>> {
        in_namespace(&self.quotas, namespace)
    }

    pub fn limit_ranges_in<'a>(
        &'a self,
        namespace: &'a Name,
    ) -> impl Iterator<Item = &'a Arc<LimitRange>> {
        in_namespace(&self.limit_ranges, namespace)
    }

    pub fn workload_members(&self, workload: &ObjectRef) -> &Members {
        self.by_workload.get(workload).unwrap_or(&NO_MEMBERS)
    }

    pub fn budget_members(&self, budget: &Key) -> &Members {
        self.by_budget.get(budget).unwrap_or(&NO_MEMBERS)
    }

    pub fn budget(&self, key: &Key) -> Option<&Arc<Budget>> {
        self.budgets.get(key)
    }

    /// Every budget, in no particular order.
    pub fn budgets(&self) -> impl ExactSizeIterator<Item = &Arc<Budget>> {
        self.budgets.iter()
    }

    /// The budgets that cover a pod, by name.
    pub fn budgets_of(&self, pod: &Pod) -> Vec<&Arc<Budget>> {
        self.budgets.covering(pod)
    }

    /// The object of a pod's workload, or of its controller where only that was seen.
    pub fn workload_of(&self, pod: &Pod) -> Option<&Arc<Workload>> {
        let owner = pod.owner.as_ref()?;
        self.workloads.get(&owner.workload).or_else(|| self.workloads.get(&owner.controller))
    }

    /// The bound volumes that a pod mounts, as far as they were seen.
    pub fn volumes_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Volume>> {
        pod.claims.iter().filter_map(|claim| {
            self.volumes.get(self.claims.get(&pod.key.sibling(claim.clone()))?.volume.as_ref()?)
        })
    }

    /// The nodes of a NodePool, MachineDeployment or group, by name.
    pub fn nodes_of<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = &'a Arc<Node>> {
        self.nodes.values().filter(move |node| node.pool().is_some_and(|name| &**name == pool))
    }

    /// Whether the nodes of MachineConfigPools reboot without a drain: a cluster's only node does,
    /// and so does every node of a cluster that was installed as a single node.
    pub fn config_pools_skip_drains(&self) -> bool {
        let config = self.nodes.values().find_map(|node| node.config.as_ref());
        self.nodes.len() == 1 || config.is_some_and(|config| config.skips_drain)
    }

    /// The status that the disruption controller gives a budget for the pods in this snapshot.
    pub fn computed_status(&self, budget: &Budget) -> BudgetStatus {
        let members = self.budget_members(&budget.key);
        let reported = budget.status.unwrap_or_default();
        let expected_pods = match budget.limit {
            Some(limit) if limit.needs_scale() => self.scale_of(members, reported),
            Some(_) => members.len() as u32,
            None => 0,
        };
        let desired_healthy = budget.limit.map_or(0, |limit| limit.desired_healthy(expected_pods));
        let frozen = expected_pods == 0 || reported.sync_failed;
        BudgetStatus {
            disruptions_allowed: match frozen {
                true => 0,
                false => members.available.saturating_sub(desired_healthy),
            },
            current_healthy: members.available,
            desired_healthy,
            expected_pods,
            sync_failed: reported.sync_failed,
        }
    }

    /// The replicas that the owners of these pods want. Bare pods add none.
    fn scale_of(&self, members: &Members, reported: BudgetStatus) -> u32 {
        let mut owners: FxHashMap<&ObjectRef, u32> = FxHashMap::default();
        let mut all_known = true;
        for pod in members.pods() {
            let Some(workload) = pod.workload() else { continue };
            let scale = owners.entry(workload).or_default();
            match self.workload_of(pod) {
                Some(known) => *scale = known.replicas,
                None => {
                    all_known = false;
                    *scale += u32::from(!pod.terminating && !pod.is_finished());
                }
            }
        }
        match reported.expected_pods {
            expected if !all_known && expected > 0 => expected,
            _ => owners.values().fold(0, |sum, scale| sum.saturating_add(*scale)),
        }
    }

    /// Adds an object or replaces the one of its name.
    pub fn insert(&mut self, object: Object) -> Change {
        let before = self.store(&object, true);
        let after = match object {
            Object::Node(node) => self.nodes.get(&node.name).cloned().map(Object::Node),
            object => Some(object),
        };
        Change { before, after }
    }

    /// Removes the object of this one's kind and name.
    pub fn remove(&mut self, object: &Object) -> Change {
        Change { before: self.store(object, false), after: None }
    }

    fn store(&mut self, object: &Object, present: bool) -> Option<Object> {
        macro_rules! keyed {
            ($map:ident, $key:expr, $new:ident) => {
                if present {
                    self.$map.insert($key.clone(), $new.clone())
                } else {
                    self.$map.remove(&$key)
                }
            };
        }
        macro_rules! single {
            ($field:ident, $new:ident) => {
                std::mem::replace(&mut self.$field, present.then(|| $new.clone()))
            };
        }
        use Object as O;
        match object {
            O::Pod(pod) => self.store_pod(pod, present).map(O::Pod),
            O::Budget(budget) => self.store_budget(budget, present).map(O::Budget),
            O::Node(o) => self.store_node(o, present).map(O::Node),
            O::Karpenter(o) => keyed!(karpenter, o.object, o).map(O::Karpenter),
            O::ClusterApi(o) => self.store_cluster_api(o, present).map(O::ClusterApi),
            O::Workload(o) => keyed!(workloads, o.object, o).map(O::Workload),
            O::FailedCreate(o) => keyed!(failed_creates, o.key, o).map(O::FailedCreate),
            O::Service(o) => keyed!(services, o.key, o).map(O::Service),
            O::ApiExtension(o) => keyed!(api_extensions, o.object, o).map(O::ApiExtension),
            O::Quota(o) => keyed!(quotas, o.key, o).map(O::Quota),
            O::LimitRange(o) => keyed!(limit_ranges, o.key, o).map(O::LimitRange),
            O::Excerpt(o) => keyed!(excerpts, o.object, o).map(O::Excerpt),
            O::Claim(o) => keyed!(claims, o.key, o).map(O::Claim),
            O::Volume(o) => keyed!(volumes, o.name, o).map(O::Volume),
            O::StorageClass(o) => keyed!(storage_classes, o.name, o).map(O::StorageClass),
            O::CsiNode(o) => keyed!(csi_nodes, o.name, o).map(O::CsiNode),
            O::Namespace(o) => keyed!(namespaces, o.name, o).map(O::Namespace),
            O::NodePool(o) => keyed!(node_pools, o.key, o).map(O::NodePool),
            O::MachineConfigPool(o) => {
                keyed!(machine_config_pools, o.name, o).map(O::MachineConfigPool)
            }
            O::Host(o) => {
                if let Some(Ok(list)) = &o.boot_images {
                    self.cluster_api
                        .add_release(list.release.as_deref(), list.kubernetes.as_deref());
                }
                keyed!(host, o.object, o).map(O::Host)
            }
            O::Record(o) => keyed!(records, o.key, o).map(O::Record),
            O::HostedCluster(o) => single!(hosted_cluster, o).map(O::HostedCluster),
            O::ClusterVersion(o) => single!(cluster_version, o).map(O::ClusterVersion),
            O::StreamCatalog(o) => single!(catalog, o).map(O::StreamCatalog),
            O::NodePoolStreams(o) => single!(node_pool_streams, o).map(O::NodePoolStreams),
        }
    }

    fn store_pod(&mut self, pod: &Arc<Pod>, present: bool) -> Option<Arc<Pod>> {
        let namespace = self.pods.entry(pod.key.namespace.clone()).or_default();
        let before = match present {
            true => namespace.replace(ByKey(pod.clone())),
            false => namespace.take(&pod.key),
        };
        if namespace.is_empty() {
            self.pods.remove(&pod.key.namespace);
        }
        let before = before.map(|pod| pod.0);
        let stays = |was: &Pod| {
            present && (&was.node, &was.owner, &was.labels) == (&pod.node, &pod.owner, &pod.labels)
        };
        if let Some(was) = before.as_ref().filter(|was| !stays(was)) {
            self.index(was, false);
        }
        if before.as_ref().is_some_and(|was| was.surged) {
            self.surged.remove(&pod.key);
        }
        if present {
            self.index(pod, true);
            self.surged.extend((pod.surged && !pod.terminating).then(|| ByKey(pod.clone())));
        }
        before
    }

    fn index(&mut self, pod: &Arc<Pod>, present: bool) {
        if let Some(node) = &pod.node {
            set_member(&mut self.by_node, node, pod, present);
        }
        if let Some(workload) = pod.workload() {
            set_member(&mut self.by_workload, workload, pod, present);
        }
        for budget in self.budgets.covering(pod) {
            set_member(&mut self.by_budget, &budget.key, pod, present);
        }
    }

    fn store_budget(&mut self, budget: &Arc<Budget>, present: bool) -> Option<Arc<Budget>> {
        let before = self.budgets.store(budget, present);
        if present && before.as_ref().is_some_and(|before| before.selector == budget.selector) {
            return before;
        }
        self.by_budget.remove(&budget.key);
        if let Some(selector) = budget.selector.as_ref().filter(|_| present) {
            for ByKey(pod) in self.pods.get(&budget.key.namespace).into_iter().flatten() {
                if selector.matches(&pod.labels) {
                    set_member(&mut self.by_budget, &budget.key, pod, true);
                }
            }
        }
        before
    }
}

pub(crate) fn in_namespace<'a, T>(
    all: &'a BTreeMap<Key, T>,
    namespace: &'a Name,
) -> impl Iterator<Item = &'a T> {
    let from = all.range(Key::new(namespace.clone(), "")..);
    from.take_while(move |(key, _)| key.namespace == *namespace).map(|(_, object)| object)
}

/// Adds or replaces the pod in a group, or removes it.
fn set_member<K: Hash + Eq + Clone>(
    groups: &mut FxHashMap<K, Members>,
    group: &K,
    pod: &Arc<Pod>,
    present: bool,
) {
    let members = match groups.get_mut(group) {
        Some(members) => members,
        None if present => groups.entry(group.clone()).or_default(),
        None => return,
    };
    let counts =
        |pod: &Pod| (u32::from(pod.is_available()), u32::from(pod.surged && !pod.terminating));
    let (before, after) = match present {
        true => (members.pods.replace(ByKey(pod.clone())), counts(pod)),
        false => (members.pods.take(&pod.key), (0, 0)),
    };
    let before = before.map_or((0, 0), |ByKey(was)| counts(&was));
    members.available = members.available + after.0 - before.0;
    members.surged = members.surged + after.1 - before.1;
    if members.is_empty() {
        groups.remove(group);
    }
}

/// Inserts pods last, because each budget that is inserted after them costs a pass over the pods
/// of its namespace.
impl Extend<Object> for Snapshot {
    fn extend<I: IntoIterator<Item = Object>>(&mut self, objects: I) {
        let (pods, others): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|object| matches!(object, Object::Pod(_)));
        for object in others.into_iter().chain(pods) {
            self.store(&object, true);
        }
    }
}

impl FromIterator<Object> for Snapshot {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut snapshot = Self::default();
        snapshot.extend(objects);
        snapshot
    }
}
