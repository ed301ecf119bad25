//! Any one thing that a snapshot holds.

use std::sync::Arc;

use super::host::HostObject;
use super::{
    Budget, Claim, ClusterVersion, CsiNode, HostedCluster, MachineConfigPool, Name, Namespace,
    Node, NodePool, Pod, StorageClass, StoredRecord, StreamCatalog, Volume, Workload,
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
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Budget(Arc<Budget>),
    Workload(Arc<Workload>),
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
    Host(Arc<HostObject>),
    Record(Arc<StoredRecord>),
    /// The NodePool CRD: the streams that its schema admits, and none without the feature gate.
    NodePoolStreams(Arc<[Name]>),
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
