//! Which pools a command means, and which of them move together.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::{Intent, Strategy, UsageError, node_pool};
use crate::migration::Record;
use crate::model::{
    Key, MachineConfigPool, Name, Node, NodePool, ObjectRef, PoolApi, Snapshot, Upgrade,
    is_subdomain,
};
use crate::stream::{NODE_POOL_STREAMS, machine_config_pool};
use crate::text::some_of;

const KIND_NAMES: [(&str, &[&str]); 3] = [
    ("MachineDeployment", &["machinedeployment", "machinedeployments", "md"]),
    ("NodePool", &["nodepool", "nodepools", "np", "nps", "osnp"]),
    ("MachineConfigPool", &["machineconfigpool", "machineconfigpools", "mcp"]),
];

/// `NAME`, `NAMESPACE/NAME`, `KIND/NAME` or `KIND/NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolName(Vec<String>);

impl FromStr for PoolName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<String> = text.split('/').map(str::to_owned).collect();
        match parts.len() <= 3 && parts.iter().all(|part| !part.is_empty()) {
            true => Ok(Self(parts)),
            false => Err("write NAME, NAMESPACE/NAME or KIND/NAME".into()),
        }
    }
}

impl fmt::Display for PoolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("/"))
    }
}

impl PoolName {
    /// The namespace, where the name gives one.
    pub fn namespace(&self) -> Option<&str> {
        let is_kind = |text: &str| KIND_NAMES.iter().any(|(kind, _)| names_kind(text, kind));
        match self.0.as_slice() {
            [namespace, _] if !is_kind(namespace) => Some(namespace),
            [_, namespace, _] => Some(namespace),
            _ => None,
        }
    }

    pub fn matches(&self, pool: &ObjectRef) -> bool {
        let in_namespace = |text: &str| text == &*pool.namespace;
        let in_scope = match self.0.as_slice() {
            [scope, _] => in_namespace(scope) || names_kind(scope, &pool.kind),
            [kind, namespace, _] => in_namespace(namespace) && names_kind(kind, &pool.kind),
            _ => true,
        };
        in_scope && self.0.last().is_some_and(|name| **name == *pool.name)
    }
}

/// As kubectl reads it: any case, short names, and a group after a dot.
fn names_kind(text: &str, kind: &str) -> bool {
    let text = text.split('.').next().unwrap_or(text).to_ascii_lowercase();
    KIND_NAMES.iter().any(|(known, names)| *known == kind && names.contains(&text.as_str()))
}

#[derive(Clone, Debug)]
pub enum Pool {
    Node(Arc<NodePool>),
    MachineConfig(Arc<MachineConfigPool>),
}

impl Pool {
    pub fn object(&self) -> ObjectRef {
        match self {
            Self::Node(pool) => pool.object(),
            Self::MachineConfig(pool) => pool.object(),
        }
    }

    /// Whether the name is its own, and not that of a pool that it replaced.
    pub fn is_called(&self, name: &PoolName) -> bool {
        name.matches(&self.object())
            || self.as_node_pool().is_some_and(|pool| node_pool::is_called(pool, name))
    }

    /// The pool that a record means by this key.
    pub fn find(seen: &Snapshot, key: &Key) -> Option<Self> {
        let config_pool =
            || seen.machine_config_pools.get(&key.name).cloned().map(Self::MachineConfig);
        seen.node_pools.get(key).cloned().map(Self::Node).or_else(config_pool)
    }

    pub fn as_node_pool(&self) -> Option<&Arc<NodePool>> {
        match self {
            Self::Node(pool) => Some(pool),
            Self::MachineConfig(_) => None,
        }
    }

    pub fn nodes(&self, seen: &Snapshot) -> Vec<Arc<Node>> {
        match self {
            Self::Node(pool) => seen.nodes_of(&pool.key.name).cloned().collect(),
            Self::MachineConfig(pool) => {
                machine_config_pool::members(seen).remove(&pool.name).unwrap_or_default()
            }
        }
    }

    /// Fails unless a pool of this kind can name the stream.
    pub fn require_stream(&self, seen: &Snapshot, stream: &str) -> Result<(), UsageError> {
        let listed = |names: &[Name]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
        let known = match self {
            // Which images there are for a stream shows once the new pool is known.
            Self::Node(pool) if pool.api.is_deployment() => return Ok(()),
            Self::Node(pool) if pool.api == PoolApi::Own && is_subdomain(stream) => {
                return Ok(());
            }
            Self::Node(_) => seen.node_pool_streams.as_deref().map(listed),
            Self::MachineConfig(_) => {
                seen.catalog.as_ref().map(|catalog| listed(&catalog.available))
            }
        };
        let known = (known.filter(|known| !known.is_empty()))
            .unwrap_or_else(|| NODE_POOL_STREAMS.map(String::from).to_vec());
        if known.iter().any(|name| name == stream) {
            return Ok(());
        }
        let cause = format!("{} has no stream {stream:?}", self.object());
        Err(UsageError::new(cause, format!("give --to one of: {}", known.join(", "))))
    }

    fn strategy(&self, intent: &Intent) -> Strategy {
        match self {
            Self::MachineConfig(_) => Strategy::InPlace,
            Self::Node(pool) => intent.strategy.unwrap_or(match pool.upgrade {
                Upgrade::InPlace { .. } if intent.into.is_none() => Strategy::Rolling,
                _ => Strategy::SideBySide,
            }),
        }
    }
}

/// Whether the pool resolves to the stream, and every node that was seen runs it.
pub fn is_on_target(seen: &Snapshot, pool: &Pool, to: &str) -> bool {
    let desired = match pool {
        Pool::Node(pool) if !pool.api.is_hypershift() => {
            return node_pool::is_on_target(seen, pool, to);
        }
        Pool::Node(pool) => node_pool::desired_stream(seen, pool),
        Pool::MachineConfig(pool) => {
            machine_config_pool::desired_stream(seen, pool).map(|d| d.stream)
        }
    };
    let nodes = pool.nodes(seen);
    // Without its nodes, only a pool that is empty or has seen them on the stream is believed.
    let is_proved = match pool {
        _ if !nodes.is_empty() => true,
        Pool::Node(pool) => pool.available == 0 || pool.status_stream.as_deref() == Some(to),
        Pool::MachineConfig(pool) => {
            pool.machine_count == Some(0) || pool.status_stream.as_deref() == Some(to)
        }
    };
    is_proved
        && desired.map_or(!nodes.is_empty(), |stream| &*stream == to)
        && nodes.iter().all(|node| machine_config_pool::runs(node, to))
}

/// The pools that a command line names.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Empty for every pool.
    pub names: Vec<PoolName>,
    pub namespace: Option<String>,
    /// A HostedCluster, as `NAME` or `NAMESPACE/NAME`.
    pub cluster: Option<String>,
}

impl Selection {
    fn admits(&self, namespace: &str, cluster: Option<&str>) -> bool {
        let in_namespace =
            namespace.is_empty() || self.namespace.as_ref().is_none_or(|n| n == namespace);
        let in_cluster = self.cluster.as_deref().is_none_or(|wanted| {
            cluster.is_some_and(|name| wanted == name || wanted == format!("{namespace}/{name}"))
        });
        in_namespace && in_cluster
    }

    /// Each pool with the index of its cluster. The name of a pool that a finished migration
    /// replaced means its successor.
    pub fn pools(&self, clusters: &[Snapshot]) -> Result<Vec<(usize, Pool)>, UsageError> {
        let all: Vec<(usize, Pool)> = (clusters.iter().enumerate())
            .flat_map(|(index, seen)| {
                let node_pools = seen.node_pools.values().cloned().map(Pool::Node);
                let others = seen.machine_config_pools.values().cloned().map(Pool::MachineConfig);
                node_pools.chain(others).map(move |pool| (index, pool))
            })
            .collect();
        let in_scope: Vec<_> = (all.iter())
            .filter(|(_, pool)| {
                self.admits(&pool.object().namespace, pool.as_node_pool().map(|p| &*p.cluster))
            })
            .collect();
        let known = || {
            match all.is_empty() {
            true => "it has no NodePool or MachineConfigPool, and no MachineDeployment: NodePools and \
                     MachineDeployments are in the management cluster, so check --kubeconfig, --context or -f"
                .to_owned(),
            false => format!("it has {}", some_of(all.iter().map(|(_, pool)| full_name(pool)))),
        }
        };
        if self.names.is_empty() {
            let clusters: std::collections::BTreeSet<_> = in_scope.iter().map(|(i, _)| i).collect();
            return match &self.cluster {
                Some(name) if clusters.is_empty() => Err(UsageError::new(
                    format!("the source has no pool of a cluster {name}"),
                    known(),
                )),
                Some(name) if clusters.len() > 1 => Err(UsageError::new(
                    format!("several namespaces have a cluster {name}"),
                    "write --cluster NAMESPACE/NAME",
                )),
                None if clusters.is_empty() => {
                    Err(UsageError::new("the source has no pool", known()))
                }
                _ => Ok(in_scope.into_iter().cloned().collect()),
            };
        }
        let mut chosen: Vec<(usize, Pool)> = Vec::new();
        for name in &self.names {
            let mut found: Vec<_> =
                in_scope.iter().filter(|(_, p)| name.matches(&p.object())).collect();
            if found.is_empty() {
                found.extend(in_scope.iter().filter(|(_, pool)| pool.is_called(name)));
            }
            if found.is_empty() {
                found.extend(in_scope.iter().filter(|(_, pool)| succeeds(pool, name)));
            }
            match found.as_slice() {
                [] => {
                    return Err(UsageError::new(format!("the source has no pool {name}"), known()));
                }
                [(_, pool)] if chosen.iter().any(|(_, c)| c.object() == pool.object()) => {}
                [only] => chosen.push((**only).clone()),
                several => return Err(ambiguous(name, several.iter().map(|(_, p)| full_name(p)))),
            }
        }
        Ok(chosen)
    }
}

impl Selection {
    /// The clusters that have a selected pool, each with those pools. Beside OpenShift's pools, a
    /// MachineDeployment must be named, or its cluster must: its images have other names.
    pub fn by_cluster<'a>(
        &self,
        clusters: &'a [Snapshot],
    ) -> Result<Vec<(&'a Snapshot, Vec<Pool>)>, UsageError> {
        let mut chosen: Vec<_> = clusters.iter().map(|seen| (seen, Vec::new())).collect();
        let mut pools = self.pools(clusters)?;
        let api = |pool: &Pool| pool.as_node_pool().map(|pool| pool.api).unwrap_or_default();
        let is_all = self.names.is_empty() && self.cluster.is_none();
        if is_all && pools.iter().any(|(_, pool)| api(pool).is_hypershift()) {
            pools.retain(|(_, pool)| !api(pool).is_deployment());
        }
        for (index, pool) in pools {
            chosen[index].1.push(pool);
        }
        chosen.retain(|(_, pools)| !pools.is_empty());
        Ok(chosen)
    }
}

fn succeeds(pool: &Pool, name: &PoolName) -> bool {
    pool.as_node_pool().is_some_and(|pool| {
        // A topology's pool was known by the name of its entry too.
        let entries = pool.replaces().filter(|_| pool.api == PoolApi::Topology);
        let entries =
            entries.filter_map(|former| former.strip_prefix(&*pool.cluster)?.strip_prefix('-'));
        pool.replaces()
            .chain(entries)
            .any(|former| name.matches(&pool.api.object(&pool.key.sibling(former))))
    })
}

fn full_name(pool: &Pool) -> String {
    match pool {
        Pool::Node(pool) => pool.key.to_string(),
        Pool::MachineConfig(pool) => format!("mcp/{}", pool.name),
    }
}

fn ambiguous(name: &PoolName, candidates: impl Iterator<Item = String>) -> UsageError {
    let candidates = candidates.collect::<Vec<_>>().join(", ");
    UsageError::new(format!("{name} names several pools"), format!("write one of: {candidates}"))
}

/// The migrations under way for the selection, with where each is stored. They are found even
/// without their pool, which a crash in `finish` may have left deleted.
pub fn find_records(
    clusters: &[Snapshot],
    selection: &Selection,
) -> Result<Vec<(Key, Record)>, UsageError> {
    let pools = selection.pools(clusters);
    let resolved: Vec<Key> = pools.iter().flatten().map(|(_, pool)| pool.object().key()).collect();
    let is_named = |pool: &ObjectRef| selection.names.iter().any(|name| name.matches(pool));
    let stored: std::collections::BTreeMap<_, _> =
        clusters.iter().flat_map(|s| &s.records).collect();
    let mut found = Vec::new();
    for (key, stored) in stored {
        let record = match Record::parse(stored) {
            Ok(record) => record,
            Err(error)
                if resolved.iter().any(|pool| Record::home_of(pool).namespace == key.namespace) =>
            {
                return Err(UsageError::new(error.to_string(), "the record was left as it is"));
            }
            Err(_) => continue,
        };
        let cluster = record.plan.cluster().unwrap_or_default();
        let concerns = resolved.iter().any(|pool| record.plan.involves(pool))
            || record.plan.pool_objects().iter().any(is_named);
        if concerns && selection.admits(&cluster.namespace, Some(&cluster.name)) {
            found.push((key.clone(), record));
        }
    }
    match pools {
        Err(error) if found.is_empty() => Err(error),
        _ => Ok(found),
    }
}

/// Pools that get one proof and one migration.
#[derive(Clone, Debug)]
pub struct Group {
    pub strategy: Strategy,
    pub pools: Vec<Pool>,
}

/// The side-by-side pools of a cluster move together, so that no pod lands on a node that has
/// yet to be emptied. Every other pool moves alone, after them.
pub fn group(seen: &Snapshot, pools: Vec<Pool>, intent: &Intent) -> Vec<Group> {
    let (together, alone): (Vec<_>, Vec<_>) = pools.into_iter().partition(|pool| {
        pool.strategy(intent) == Strategy::SideBySide && !is_on_target(seen, pool, &intent.to)
    });
    let together =
        (!together.is_empty()).then_some(Group { strategy: Strategy::SideBySide, pools: together });
    let alone =
        alone.into_iter().map(|pool| Group { strategy: pool.strategy(intent), pools: vec![pool] });
    together.into_iter().chain(alone).collect()
}
