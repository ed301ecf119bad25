//! Which pools a command means, and which of them move together.

use std::fmt;
use std::str::FromStr;

use super::{Intent, Strategy, UsageError};
use crate::migration::Record;
use crate::model::{Key, NodeSet, ObjectRef, Selector, Snapshot, Upgrade};
use crate::pool::{self, AnyPool, Pool};
use crate::text::{digest, some_of};

/// How a name starts that is a selector with no `=` in it.
const SELECTOR: &str = "selector:";

/// `NAME`, `NAMESPACE/NAME`, `KIND/NAME` or `KIND/NAMESPACE/NAME`, or a selector of nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolName(Vec<String>, Option<Selector>);

/// The group is called by the label's value, if it has just one.
impl From<Selector> for PoolName {
    fn from(selector: Selector) -> Self {
        let made_up = format!("nodes-{}", digest(&selector.to_string()));
        Self(vec![selector.only_label().map_or(made_up, |(_, value)| value.into())], Some(selector))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("write NAME, NAMESPACE/NAME, KIND/NAME or LABEL=VALUE")]
pub struct PoolNameError;

impl FromStr for PoolName {
    type Err = PoolNameError;

    fn from_str(text: &str) -> Result<Self, PoolNameError> {
        if let Some(selector) = text.strip_prefix(SELECTOR).or(text.contains('=').then_some(text)) {
            return selector.parse::<Selector>().map(Self::from).map_err(|_| PoolNameError);
        }
        let parts: Vec<String> = text.split('/').map(str::to_owned).collect();
        match parts.len() <= 3 && parts.iter().all(|part| !part.is_empty()) {
            true => Ok(Self(parts, None)),
            false => Err(PoolNameError),
        }
    }
}

impl fmt::Display for PoolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1.as_ref().map(Selector::to_string) {
            Some(selector) if selector.contains('=') => f.write_str(&selector),
            Some(selector) => write!(f, "{SELECTOR}{selector}"),
            None => f.write_str(&self.0.join("/")),
        }
    }
}

impl PoolName {
    pub fn is_selector(&self) -> bool {
        self.1.is_some()
    }

    /// The nodes that it means, if it names a group.
    pub(super) fn nodes(&self) -> NodeSet {
        let name = self.0.last().map_or("", |name| name).into();
        NodeSet { name, selector: self.1.clone() }
    }

    /// The namespace, where the name gives one.
    pub fn namespace(&self) -> Option<&str> {
        let is_kind = |text: &str| pool::kinds().any(|kind| names_kind(text, kind.object_kind));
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
            _ => self.1.is_none() || pool.namespace.is_empty(),
        };
        in_scope && self.0.last().is_some_and(|name| **name == *pool.name)
    }

    /// Whether it would match the pool under one of these other names.
    fn matches_any(&self, pool: &dyn AnyPool, names: Vec<&str>) -> bool {
        names
            .into_iter()
            .any(|name| self.matches(&ObjectRef { name: name.into(), ..pool.object() }))
    }
}

/// Whether `text` names the kind as kubectl reads it: in any case, short, or with a group.
fn names_kind(text: &str, kind: &str) -> bool {
    let text = text.split('.').next().unwrap_or(text).to_ascii_lowercase();
    pool::kinds()
        .any(|known| known.object_kind == kind && known.short_names.contains(&text.as_str()))
}

impl Pool {
    /// Whether the name is the pool's own or an alias, and not that of a pool that it replaced.
    pub fn is_called(&self, name: &PoolName) -> bool {
        is_called(&**self, name)
    }

    fn strategy(&self, intent: &Intent) -> Strategy {
        let can = &self.info().can;
        if !can.moves_side_by_side() && !can.rolls() {
            return Strategy::InPlace;
        }
        let updates_in_place =
            self.as_node_pool().is_some_and(|pool| matches!(pool.upgrade, Upgrade::InPlace { .. }));
        let rolls = !can.moves_side_by_side() || (updates_in_place && intent.into.is_none());
        intent.strategy.unwrap_or(if rolls { Strategy::Rolling } else { Strategy::SideBySide })
    }
}

pub(super) fn is_called(pool: &dyn AnyPool, name: &PoolName) -> bool {
    name.matches(&pool.object()) || name.matches_any(pool, pool.aliases())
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
            .flat_map(|(index, seen)| Pool::all(seen).map(move |pool| (index, pool)))
            .collect();
        let in_scope: Vec<_> = (all.iter())
            .filter(|(_, pool)| {
                self.admits(&pool.object().namespace, pool.as_node_pool().map(|p| &*p.cluster))
            })
            .collect();
        let known = || {
            match all.is_empty() {
            true => "it has no NodePool, MachineConfigPool, MachineDeployment or node group: choose nodes with \
                     -l SELECTOR, or check that --kubeconfig, --context or -f is the management cluster's"
                .to_owned(),
            false => format!("it has {}", some_of(all.iter().map(|(_, pool)| pool.qualified_name()))),
        }
        };
        let hidden = |(_, pool): &&(usize, Pool)| {
            self.names.is_empty() || self.names.iter().any(|it| pool.is_called(it))
        };
        if let Some(namespace) = &self.namespace
            && self.cluster.is_none()
            && !in_scope.iter().any(hidden)
            && let Some((_, pool)) = all.iter().find(hidden)
        {
            let cause = format!("-n {namespace} hides {}", pool.object());
            return Err(UsageError::new(
                cause,
                "leave out -n, which names the pools' namespace and not the workloads'",
            ));
        }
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
            if let Some(selector) = &name.1 {
                let pool = Pool::selected(&name.nodes().name, selector);
                let at = clusters.iter().position(|seen| !pool.nodes(seen).is_empty());
                let fix = "see the labels with `kubectl get nodes --show-labels`";
                let at =
                    at.ok_or_else(|| UsageError::new(format!("no node matches {selector}"), fix))?;
                chosen.push((at, pool));
                continue;
            }
            let mut found: Vec<_> =
                in_scope.iter().filter(|(_, p)| name.matches(&p.object())).collect();
            if found.is_empty() {
                found.extend(in_scope.iter().filter(|(_, pool)| pool.is_called(name)));
            }
            if found.is_empty() {
                found.extend(
                    in_scope
                        .iter()
                        .filter(|(_, pool)| name.matches_any(&**pool, pool.former_names())),
                );
            }
            match found.as_slice() {
                [] => {
                    return Err(UsageError::new(format!("the source has no pool {name}"), known()));
                }
                [(_, pool)] if chosen.iter().any(|(_, c)| c.object() == pool.object()) => {}
                [only] => chosen.push((**only).clone()),
                several => {
                    return Err(ambiguous(name, several.iter().map(|(_, p)| p.qualified_name())));
                }
            }
        }
        Ok(chosen)
    }
}

impl Selection {
    /// The clusters that have a selected pool, each with those pools. Where the source has
    /// OpenShift's pools, a pool that names no stream is selected only by its name or its cluster's,
    /// since OpenShift's streams need not apply to it.
    pub fn by_cluster<'a>(
        &self,
        clusters: &'a [Snapshot],
    ) -> Result<Vec<(&'a Snapshot, Vec<Pool>)>, UsageError> {
        let mut chosen: Vec<_> = clusters.iter().map(|seen| (seen, Vec::new())).collect();
        let mut pools = self.pools(clusters)?;
        let is_all = self.names.is_empty() && self.cluster.is_none();
        if is_all && pools.iter().any(|(_, pool)| pool.info().can.release_streams) {
            pools.retain(|(_, pool)| pool.info().can.names_stream);
        }
        // The groups beside other pools are the management cluster's own.
        if is_all && pools.iter().any(|(_, pool)| pool.info().can.replacement.is_none()) {
            pools.retain(|(_, pool)| pool.info().can.replacement.is_none());
        }
        for (index, pool) in pools {
            chosen[index].1.push(pool);
        }
        chosen.retain(|(_, pools)| !pools.is_empty());
        Ok(chosen)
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

/// Pools that are checked together and share one migration.
#[derive(Clone, Debug)]
pub struct Group {
    pub strategy: Strategy,
    pub pools: Vec<Pool>,
}

/// The side-by-side pools of a cluster move together, so that no pod lands on a node that has
/// yet to be emptied. Every other pool moves alone, after them.
pub fn group(seen: &Snapshot, pools: Vec<Pool>, intent: &Intent) -> Vec<Group> {
    let (together, alone): (Vec<_>, Vec<_>) = pools.into_iter().partition(|pool| {
        pool.strategy(intent) == Strategy::SideBySide && !pool.is_on_target(seen, &intent.to)
    });
    let (cloned, replaced): (Vec<_>, Vec<_>) =
        together.into_iter().partition(|pool| pool.info().can.is_cloned());
    let together = [cloned, replaced].into_iter().filter(|pools| !pools.is_empty());
    let together = together.map(|pools| Group { strategy: Strategy::SideBySide, pools });
    let alone =
        alone.into_iter().map(|pool| Group { strategy: pool.strategy(intent), pools: vec![pool] });
    together.chain(alone).collect()
}
