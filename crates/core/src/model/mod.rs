//! The facts about a cluster that decisions need, and nothing else of its objects.

mod budget;
mod cluster;
pub mod cluster_api;
mod coverage;
mod excerpt;
pub mod group;
pub mod host;
pub(crate) mod json;
pub mod karpenter;
pub mod launch;
mod layer;
mod machine_config_pool;
mod names;
mod node;
mod node_pool;
mod object;
mod operator;
mod pod;
mod pool_api;
mod quota;
mod resources;
mod selector;
mod service;
mod snapshot;
mod storage;
mod target;
mod workload;

pub use budget::{Amount, AmountError, Budget, BudgetLimit, BudgetStatus};
pub use cluster::{
    ClusterVersion, Condition, HostedCluster, Namespace, StoredRecord, StreamCatalog, is_paused,
};
pub use cluster_api::{ClusterApi, ClusterApiObject};
pub use coverage::Coverage;
pub use excerpt::{Ailment, Excerpt, ExcerptKind, field_at};
pub use group::{GroupMove, NodeSet};
pub use karpenter::KarpenterObject;
pub use launch::{DryRun, Launch, LimitRange};
pub use layer::{Build, Layer, Layering};
pub use machine_config_pool::MachineConfigPool;
pub(crate) use names::is_subdomain;
pub use names::{Key, Labels, Name, ObjectRef, is_dns_label};
pub use node::{Node, NodeConfig, NodeMark, Origin, Taint, TaintEffect, Toleration, labels};
pub use node_pool::{Autoscaling, GitOpsOwner, ManifestError, NodePool, PoolSize, Upgrade};
pub use object::{Change, Kind, Object};
pub use operator::{Advice, AppOperator, Data, Eviction, LastReplica, PodRole, Replication};
pub use pod::{HostPort, Owner, Pod, PodAffinityTerm, PodPhase, PodShape, Spread};
pub use pool_api::PoolApi;
pub use quota::Quota;
pub use resources::Resources;
pub use selector::{
    NodeSelector, NodeSelectorTerm, Operator, Requirement, Selector, SelectorError,
};
pub use service::{ApiExtension, Hook, Service};
pub(crate) use snapshot::in_namespace;
pub use snapshot::{Members, Right, Snapshot};
pub use storage::{Claim, CsiNode, StorageClass, Volume};
pub use target::Target;
pub use workload::{FailedCreate, JobPolicy, PodTemplate, Workload};
