//! The kinds of pool. Each has one module here, and no code outside asks which kind it has.
//!
//! | Kind | Module |
//! |---|---|
//! | HyperShift's NodePool | `hypershift` |
//! | The NodePool of `osstream.dev` | `own` |
//! | Cluster API's MachineDeployment, standalone or from a topology | [`machine_deployment`] |
//! | Karpenter's NodePool | `karpenter` |
//! | Any nodes with a label, such as an EKS node group | `group` |
//! | OpenShift's MachineConfigPool | `machine_config_pool` |
//!
//! [`AnyPool`] is what every pool answers. The kinds that create machines share the model's
//! [`NodePool`] and implement `PoolKind`, and their [`Capabilities`] say how they can be moved.
//! The requests for each kind are in the module `pool` of the crate `osstream-cluster`.

mod group;
mod hypershift;
mod karpenter;
mod kind;
mod machine_config_pool;
pub mod machine_deployment;
mod manifest;
mod node_pool;
mod node_pool_spec;
mod own;
mod replace;
mod report;
mod request;
pub(crate) mod rules;
mod versions;

use std::ops::Deref;
use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::kind::{CanMoveSideBySide, CanRoll, PoolKind};
pub use self::kind::{Capabilities, KindInfo};
use self::machine_deployment::MachineDeployment;
pub(crate) use self::replace::{CanReplaceNodes, Destination, Next, Replacement, Step, Successor};
pub use self::replace::{Edit, Machines, Write};
pub(crate) use self::report::{Advice, Report};
pub use self::report::{Desired, Details};
pub(crate) use self::request::Request;
pub use self::request::{TemplateCopy, UsageError};
use crate::model::{
    Key, MachineConfigPool, Name, Node, NodePool, ObjectRef, PoolApi, Selector, Snapshot,
};

impl PoolApi {
    /// Every variant. The contract tests fail for one that is missing.
    pub const ALL: [Self; 6] = [
        Self::HyperShift,
        Self::Own,
        Self::Deployment,
        Self::Topology,
        Self::Group,
        Self::Karpenter,
    ];

    pub(crate) fn kind(self) -> &'static dyn PoolKind {
        match self {
            Self::HyperShift => &hypershift::HyperShift,
            Self::Own => &own::Own,
            Self::Deployment => &MachineDeployment::Standalone,
            Self::Topology => &MachineDeployment::Topology,
            Self::Group => &group::Group,
            Self::Karpenter => &karpenter::Karpenter,
        }
    }

    /// A manifest that no kind recognizes, such as one without `apiVersion`, gets the default.
    pub fn of(manifest: &Value) -> Self {
        Self::ALL.into_iter().find(|api| api.kind().recognizes(manifest)).unwrap_or_default()
    }

    pub fn info(self) -> &'static KindInfo {
        self.kind().info()
    }

    pub fn can(self) -> &'static Capabilities {
        &self.info().can
    }

    pub fn object(self, key: &Key) -> ObjectRef {
        key.of_kind(self.info().object_kind)
    }

    /// A kubectl command on the pool. `describe` matches names by prefix, and so also finds the
    /// MachineDeployment of a topology's pool.
    pub(crate) fn kubectl(self, verb: &str, pool: &Key) -> String {
        let [namespace, name] = [&pool.namespace, &pool.name].map(|s| crate::text::shell_word(s));
        let scope =
            if pool.namespace.is_empty() { String::new() } else { format!("-n {namespace} ") };
        format!("kubectl {scope}{verb} {} {name}", self.info().kubectl_resource)
    }
}

/// The description of every kind.
pub(crate) fn kinds() -> impl Iterator<Item = &'static KindInfo> {
    PoolApi::ALL.into_iter().map(PoolApi::info).chain([&machine_config_pool::INFO])
}

/// A pool of any kind. It dereferences to [`AnyPool`].
#[derive(Clone, Debug)]
pub enum Pool {
    Node(Arc<NodePool>),
    MachineConfig(Arc<MachineConfigPool>),
}

impl Deref for Pool {
    type Target = dyn AnyPool;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Node(pool) => &**pool,
            Self::MachineConfig(pool) => &**pool,
        }
    }
}

impl Pool {
    /// Every pool of one cluster.
    pub fn all(seen: &Snapshot) -> impl Iterator<Item = Self> {
        let config_pools = seen.machine_config_pools.values().cloned().map(Self::MachineConfig);
        seen.node_pools.values().cloned().map(Self::Node).chain(config_pools)
    }

    /// The group of the nodes that match.
    pub(crate) fn selected(name: &str, selector: &Selector) -> Self {
        let pool = NodePool::without_object(PoolApi::Group, name.into());
        Self::Node(Arc::new(NodePool { selector: Some(selector.clone()), ..pool }))
    }

    /// The pool that a record means by this key.
    pub fn find(seen: &Snapshot, key: &Key) -> Option<Self> {
        let config_pool =
            || seen.machine_config_pools.get(&key.name).cloned().map(Self::MachineConfig);
        seen.node_pools.get(key).cloned().map(Self::Node).or_else(config_pool)
    }

    /// The same pool, in another snapshot of its cluster.
    pub fn again_in(&self, seen: &Snapshot) -> Option<Self> {
        match self {
            Self::Node(pool) if pool.selector.is_some() => Some(self.clone()),
            _ => Self::find(seen, &self.object().key()),
        }
    }

    /// The nodes that these pools have in this snapshot of their cluster.
    pub fn node_names(pools: &[Self], seen: &Snapshot) -> std::collections::BTreeSet<Name> {
        let pools = pools.iter().filter_map(|pool| pool.again_in(seen));
        pools.flat_map(|pool| pool.nodes(seen)).map(|node| node.name.clone()).collect()
    }

    pub fn as_node_pool(&self) -> Option<&Arc<NodePool>> {
        match self {
            Self::Node(pool) => Some(pool),
            Self::MachineConfig(_) => None,
        }
    }
}

/// What every pool answers. It assumes neither a manifest nor a replica count.
pub trait AnyPool {
    fn info(&self) -> &'static KindInfo;

    /// How messages and findings name the pool.
    fn object(&self) -> ObjectRef;

    /// The name on a command line that means this pool and no other.
    fn qualified_name(&self) -> String;

    /// Other names that a command line may give for the pool.
    fn aliases(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The names and aliases of the pools that this one replaced.
    fn former_names(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The pool's nodes, sorted by name.
    fn nodes(&self, seen: &Snapshot) -> Vec<Arc<Node>>;

    /// The stream that its controller gives a new or updated node, if that is known.
    fn desired_stream(&self, seen: &Snapshot) -> Option<Name>;

    /// Whether the pool asks for the stream or image `to`, and every node that was seen runs it.
    fn is_on_target(&self, seen: &Snapshot, to: &str) -> bool;

    /// Fails if a pool of this kind cannot name the stream.
    fn require_stream(&self, seen: &Snapshot, stream: &str) -> Result<(), UsageError>;
}

/// Fails unless `stream` is listed. Where the cluster lists none, OpenShift's streams count.
fn require_listed(pool: ObjectRef, listed: &[Name], stream: &str) -> Result<(), UsageError> {
    let known: Vec<&str> = match listed {
        [] => crate::stream::NODE_POOL_STREAMS.to_vec(),
        listed => listed.iter().map(|name| &**name).collect(),
    };
    if known.contains(&stream) {
        return Ok(());
    }
    let cause = format!("{pool} has no stream {stream:?}");
    Err(UsageError::new(cause, format!("give --to one of: {}", known.join(", "))))
}

/// [`AnyPool::is_on_target`] for the pools whose streams are an OpenShift release's.
/// `is_empty_or_reports_it` decides where the source holds none of the pool's nodes.
fn is_on_release_stream(
    desired: Option<Name>,
    nodes: &[Arc<Node>],
    is_empty_or_reports_it: bool,
    to: &str,
) -> bool {
    (!nodes.is_empty() || is_empty_or_reports_it)
        && desired.map_or(!nodes.is_empty(), |stream| &*stream == to)
        && nodes.iter().all(|node| crate::stream::machine_config_pool::runs(node, to))
}
