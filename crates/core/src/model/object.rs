//! Any one thing that a snapshot holds.

use std::sync::Arc;

use super::host::HostObject;
use super::{
    ApiExtension, Budget, Claim, ClusterApiObject, ClusterVersion, CsiNode, Excerpt, FailedCreate,
    HostedCluster, KarpenterObject, Key, LimitRange, MachineConfigPool, Name, Namespace, Node,
    NodePool, Pod, Quota, Service, StorageClass, StoredRecord, StreamCatalog, Volume, Workload,
};

/// The kinds whose [`super::Coverage`] is tracked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Node,
    Pod,
    Budget,
    Claim,
    Volume,
    StorageClass,
    CsiNode,
    Namespace,
    /// Deployments, ReplicaSets, ReplicationControllers and StatefulSets.
    Workload,
    DaemonSet,
    Job,
    Service,
    Quota,
    LimitRange,
    ServiceAccount,
    PriorityClass,
    /// Webhook configurations and admission policies.
    Hook,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Budget(Arc<Budget>),
    Workload(Arc<Workload>),
    FailedCreate(Arc<FailedCreate>),
    Service(Arc<Service>),
    ApiExtension(Arc<ApiExtension>),
    Quota(Arc<Quota>),
    LimitRange(Arc<LimitRange>),
    Excerpt(Arc<Excerpt>),
    Claim(Arc<Claim>),
    Volume(Arc<Volume>),
    StorageClass(Arc<StorageClass>),
    CsiNode(Arc<CsiNode>),
    Namespace(Arc<Namespace>),
    NodePool(Arc<NodePool>),
    MachineConfigPool(Arc<MachineConfigPool>),
    HostedCluster(Arc<HostedCluster>),
    ClusterVersion(Arc<ClusterVersion>),
    StreamCatalog(Arc<StreamCatalog>),
    ClusterApi(Arc<ClusterApiObject>),
    Karpenter(Arc<KarpenterObject>),
    Host(Arc<HostObject>),
    Record(Arc<StoredRecord>),
    /// The NodePool CRD: the streams that its schema admits, and none without the feature gate.
    NodePoolStreams(Arc<[Name]>),
}

impl Object {
    /// Tells it from the other objects of its Kubernetes kind.
    pub fn key(&self) -> Key {
        let named = |name: &Name| Key::new("", name.clone());
        match self {
            Self::Node(node) => named(&node.name),
            Self::Pod(pod) => pod.key.clone(),
            Self::Budget(budget) => budget.key.clone(),
            Self::Workload(workload) => workload.object.key(),
            Self::FailedCreate(event) => event.key.clone(),
            Self::Service(service) => service.key.clone(),
            Self::ApiExtension(extension) => extension.object.key(),
            Self::Quota(quota) => quota.key.clone(),
            Self::LimitRange(range) => range.key.clone(),
            Self::Excerpt(excerpt) => excerpt.object.key(),
            Self::Claim(claim) => claim.key.clone(),
            Self::Volume(volume) => named(&volume.name),
            Self::StorageClass(class) => named(&class.name),
            Self::CsiNode(node) => named(&node.name),
            Self::Namespace(namespace) => named(&namespace.name),
            Self::NodePool(pool) => pool.key.clone(),
            Self::MachineConfigPool(pool) => named(&pool.name),
            Self::HostedCluster(cluster) => cluster.key.clone(),
            Self::ClusterApi(part) => part.object.key(),
            Self::Karpenter(part) => part.object.key(),
            Self::Host(host) => host.object.key(),
            Self::Record(record) => record.key.clone(),
            Self::ClusterVersion(_) | Self::StreamCatalog(_) | Self::NodePoolStreams(_) => {
                Key::default()
            }
        }
    }
}

/// One object as it was and as it is. A new object has no `before`, a deleted one no `after`.
#[derive(Clone, Debug)]
pub struct Change {
    pub before: Option<Object>,
    pub after: Option<Object>,
}

impl Change {
    pub fn versions(&self) -> impl Iterator<Item = &Object> {
        self.before.iter().chain(&self.after)
    }
}
