//! What `status` reports: the stream that every pool should run, and what its nodes do run.

mod cluster_api;
mod migration;
mod warnings;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::migration::MigrationSummary;
pub use self::warnings::Warning;
use crate::migration::Record;
use crate::model::{Name, Node, ObjectRef, Snapshot};
use crate::pool::{AnyPool, Report};
pub use crate::pool::{Desired, Details};
use crate::stream::machine_config_pool::{self, Unmanaged};

/// Every pool, the stream that it should run, and what its nodes run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Status {
    /// The pools of every cluster that was read.
    pub pools: Vec<PoolStatus>,
    /// Their nodes, and those of no pool.
    pub nodes: Vec<NodeStatus>,
    /// What needs attention, such as a cluster that did not answer.
    pub warnings: Vec<Warning>,
}

/// One pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// The kubeconfig context, when several were read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Name>,
    /// Such as NodePool, MachineConfigPool or MachineDeployment.
    pub kind: Name,
    /// Empty for a MachineConfigPool.
    pub namespace: Name,
    /// The pool's name.
    pub name: Name,
    /// The hosted cluster of a NodePool.
    pub cluster: Option<Name>,
    /// The version of its release, if that is known.
    pub release: Option<Name>,
    /// The stream that it should run, and why.
    pub desired: Desired,
    /// Stream to the number of nodes that run it, by our own reading of their OS.
    pub observed: BTreeMap<String, usize>,
    /// The nodes that we count, those whose OS has no stream included.
    pub node_count: usize,
    /// How many of those are ready.
    pub ready_count: usize,
    /// The pool's own count: `status.machineCount`, or a NodePool's `status.replicas`.
    pub machine_count: Option<u32>,
    /// `status.osImageStream`.
    pub reported_stream: Option<Name>,
    /// The stream that HyperShift's majority vote gives these nodes.
    pub upstream_vote: Option<&'static str>,
    /// The earliest day, or month, on which the OS of one of its nodes loses support.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub support_ends: Option<&'static str>,
    /// Its own controller is paused.
    pub paused: bool,
    /// The migration under way that it has a part in.
    pub migration: Option<MigrationSummary>,
    #[serde(flatten)]
    pub details: Details,
    /// Whether `machine_count` includes the machines whose node is not ready.
    #[serde(skip)]
    pub counts_unready_nodes: bool,
}

/// One node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    /// The kubeconfig context, when several were read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Name>,
    /// The node's name.
    pub name: Name,
    /// Its hosted cluster.
    pub cluster: Option<Name>,
    /// The name of its pool, if it has one.
    pub pool: Option<Name>,
    /// Its OS, as the kubelet reports it.
    pub os_image: Name,
    /// The stream that it runs; null if its OS has none.
    pub stream: Option<String>,
    /// The day, or month, on which its OS loses support, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub support_ends: Option<&'static str>,
    /// What our pool controller has asked of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_stream: Option<Name>,
    /// What our agent has applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_stream: Option<Name>,
    /// Its Ready condition holds.
    pub ready: bool,
    /// It is unschedulable.
    pub cordoned: bool,
    /// Its machine config daemon is applying an update, or has failed to.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub updating: bool,
    /// Its pool's place in [`Status::pools`]. Names alone repeat across a fleet.
    #[serde(skip)]
    pub pool_index: Option<usize>,
}

pub fn status(clusters: &[Snapshot]) -> Status {
    let mut status = Status::default();
    for snapshot in clusters {
        status.add_cluster(snapshot);
    }
    status
}

impl Status {
    /// Appends what one kubeconfig context holds.
    pub fn add_context(&mut self, context: &str, other: Self) {
        let context = Some(Name::from(context));
        let offset = self.pools.len();
        self.pools.extend(
            other.pools.into_iter().map(|pool| PoolStatus { context: context.clone(), ..pool }),
        );
        self.nodes.extend(other.nodes.into_iter().map(|node| NodeStatus {
            context: context.clone(),
            pool_index: node.pool_index.map(|index| index + offset),
            ..node
        }));
        self.warnings
            .extend(other.warnings.into_iter().map(|w| Warning { context: context.clone(), ..w }));
    }

    fn read_records(&mut self, snapshot: &Snapshot) -> Vec<Record> {
        let mut records = Vec::new();
        for stored in snapshot.records.values() {
            let warning = match Record::parse(stored) {
                Ok(record) => {
                    let warning = warnings::of_record(snapshot, &record);
                    self.warnings.splice(..0, warnings::outages(snapshot, &record));
                    records.push(record);
                    warning
                }
                Err(error) => Some(warnings::unreadable_record(stored, &error)),
            };
            // The hosted clusters of one namespace all see its records.
            self.warnings.extend(warning.filter(|warning| !self.warnings.contains(warning)));
        }
        records
    }

    pub fn add_cluster(&mut self, snapshot: &Snapshot) {
        let records = self.read_records(snapshot);
        let mut pool_of: BTreeMap<Name, usize> = BTreeMap::new();
        let mut add = |status: &mut Self, pool: PoolStatus, nodes: &[Arc<Node>]| {
            pool_of.extend(nodes.iter().map(|node| (node.name.clone(), status.pools.len())));
            status.warnings.extend(warnings::of_counts(&pool, !snapshot.nodes.is_empty()));
            status.pools.push(pool);
        };
        let row = |pool: &dyn AnyPool, report: Report, nodes: &[Arc<Node>]| {
            let object = pool.object();
            PoolStatus {
                cluster: report.cluster,
                release: report.release,
                desired: report.desired,
                machine_count: report.machine_count,
                reported_stream: report.reported_stream,
                upstream_vote: report.upstream_vote,
                paused: report.paused,
                migration: records.iter().find_map(|r| MigrationSummary::of(r, &object.key())),
                details: report.details,
                counts_unready_nodes: pool.info().can.counts_unready_nodes,
                ..PoolStatus::counting(object, nodes)
            }
        };
        let members = machine_config_pool::members(snapshot);
        for (pool, nodes) in snapshot.machine_config_pools.values().zip(members.values()) {
            self.warnings.extend(warnings::of_machine_config_pool(snapshot, pool));
            add(self, row(&**pool, pool.report(snapshot), nodes), nodes);
        }
        for pool in snapshot.node_pools.values() {
            let nodes = pool.nodes(snapshot);
            let mut report = pool.api.kind().report(snapshot, pool, &nodes);
            let advice =
                report.advice.take().map(|advice| warnings::advised(pool.object(), advice));
            let row = row(&**pool, report, &nodes);
            self.warnings.extend(advice.into_iter().chain(warnings::outvoted(&row)));
            add(self, row, &nodes);
        }
        for (row, nodes) in cluster_api::unmoved(snapshot) {
            add(self, row, &nodes);
        }
        self.warnings.extend(cluster_api::refusals(snapshot));
        for node in snapshot.nodes.values() {
            let pool_index = pool_of.get(&node.name).copied();
            let pool = pool_index.and_then(|index| self.pools.get(index));
            if let Err(why @ Unmanaged::SeveralCustomPools(_)) =
                machine_config_pool::owner(snapshot, node)
            {
                self.warnings.push(warnings::unmanaged(node, &why));
            }
            self.warnings.extend(warnings::degraded(node));
            self.nodes.push(NodeStatus {
                context: None,
                name: node.name.clone(),
                cluster: (pool.and_then(|pool| pool.cluster.clone()))
                    .or_else(|| Some(snapshot.hosted_cluster.as_ref()?.key.name.clone()))
                    .or_else(|| Some(snapshot.cluster_api.key()?.name)),
                pool: pool.map(|pool| &pool.name).or(node.pool()).cloned(),
                os_image: node.os_image.clone(),
                stream: node.running(),
                support_ends: node.support_ends(),
                desired_stream: node.desired_stream.clone(),
                current_stream: node.current_stream.clone(),
                ready: node.ready,
                cordoned: node.unschedulable,
                updating: node.is_updating(),
                pool_index,
            });
        }
    }
}

impl PoolStatus {
    pub fn object(&self) -> ObjectRef {
        ObjectRef::new(self.kind.clone(), self.namespace.clone(), self.name.clone())
    }

    /// The count in the pool's status, if it disagrees with the nodes that were seen.
    pub fn disputed_count(&self) -> Option<u32> {
        let least = if self.counts_unready_nodes { self.node_count } else { self.ready_count };
        self.machine_count.filter(|count| !(least..=self.node_count).contains(&(*count as usize)))
    }

    fn counting(object: ObjectRef, nodes: &[Arc<Node>]) -> Self {
        let mut observed = BTreeMap::new();
        for stream in nodes.iter().filter_map(|node| node.running()) {
            *observed.entry(stream).or_default() += 1;
        }
        Self {
            kind: object.kind,
            namespace: object.namespace,
            name: object.name,
            observed,
            node_count: nodes.len(),
            support_ends: nodes.iter().filter_map(|node| node.support_ends()).min(),
            ready_count: nodes.iter().filter(|node| node.ready).count(),
            ..Self::default()
        }
    }
}
