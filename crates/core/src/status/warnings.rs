//! What `status` points out beside its table.

use schemars::JsonSchema;
use serde::Serialize;

use super::PoolStatus;
use crate::checks::hazards;
use crate::migration::{Record, RecordError};
use crate::model::{MachineConfigPool, Name, Node, ObjectRef, Snapshot, StoredRecord};
use crate::pool::{Advice, Pool};
use crate::stream::machine_config_pool::Unmanaged;
use crate::text::{count, shell_word};

/// Something about a cluster that needs attention.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Warning {
    /// The kubeconfig context, when several were read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Name>,
    /// The kind of warning, such as `cluster-unreachable`.
    pub id: &'static str,
    /// What it is about, if that is one object.
    pub object: Option<ObjectRef>,
    /// What is wrong, for people.
    pub message: String,
    /// What to do about it.
    pub fix: Option<String>,
}

impl Warning {
    /// The id for a cluster that could not be read.
    pub const UNREACHABLE: &str = "cluster-unreachable";

    /// The id for a workload of a migration that has no ready pod.
    pub const DOWN: &str = "workload-down";

    /// For what the caller could not read, such as a cluster that does not answer.
    pub fn new(id: &'static str, message: impl Into<String>) -> Self {
        Self { context: None, id, object: None, message: message.into(), fix: None }
    }

    pub(super) fn about(object: ObjectRef, id: &'static str, predicate: String) -> Self {
        let message = format!("{object} {predicate}");
        Self { object: Some(object), ..Self::new(id, message) }
    }

    fn fixed_by(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

pub(super) fn unmanaged(node: &Node, why: &Unmanaged) -> Warning {
    Warning::about(node.object(), "node-unmanaged", format!("gets no updates, because {why}."))
        .fixed_by("Remove the labels of all but one of those pools from the node.")
}

pub(super) fn degraded(node: &Node) -> Option<Warning> {
    let predicate = format!("could not be updated: {}", crate::text::brief(node.update_failure()?));
    let fix = format!("kubectl describe node {}", shell_word(&node.name));
    Some(Warning::about(node.object(), "node-degraded", predicate).fixed_by(fix))
}

pub(super) fn unreadable_record(stored: &StoredRecord, error: &RecordError) -> Warning {
    let object = Some(stored.key.of_kind("ConfigMap"));
    Warning { object, ..Warning::new("record-unreadable", format!("{error}.")) }
}

pub(super) fn outages(snapshot: &Snapshot, record: &Record) -> Vec<Warning> {
    let pools = record.plan.pools();
    let is_here = record.plan.cluster().is_none_or(|it| Some(it) == snapshot.hosted_key())
        || snapshot.node_pools.keys().any(|key| record.plan.involves(key));
    let Some(pool) = pools.first().filter(|_| is_here) else { return Vec::new() };
    let fix = format!("`osstream rollback {}` undoes the move.", shell_word(&pool.to_string()));
    let warning = |outage: crate::migration::Outage| Warning {
        fix: (!record.is_one_way(snapshot)).then(|| fix.clone()),
        object: Some(outage.workload.clone()),
        ..Warning::new(Warning::DOWN, format!("{outage}."))
    };
    record.outages(snapshot).into_iter().map(warning).collect()
}

/// Warns of a migration that is stopped, or whose pool is gone and so has no row in the table.
pub(super) fn of_record(snapshot: &Snapshot, record: &Record) -> Option<Warning> {
    let pool = *record.plan.pools().first()?;
    let is_successor =
        |key| record.plan.involves(key) && !record.plan.pool_api().can().hosted_control_plane;
    let is_here = record.plan.cluster() == snapshot.hosted_key()
        || snapshot.node_pools.keys().any(is_successor);
    let is_gone = is_here && Pool::find(snapshot, pool).is_none();
    let (id, predicate) = match &record.progress.stopped {
        Some(stop) => ("migration-stopped", format!("has a stopped migration: {}.", stop.reason)),
        None if is_gone => {
            ("migration-unfinished", "is gone, but its migration has yet to end.".into())
        }
        None => return None,
    };
    let fix = format!("osstream resume {}", shell_word(&pool.to_string()));
    Some(Warning::about(record.plan.pool_objects().first()?.clone(), id, predicate).fixed_by(fix))
}

/// `saw_nodes`: the source holds some node of the pool's cluster.
pub(super) fn of_counts(pool: &PoolStatus, saw_nodes: bool) -> Vec<Warning> {
    let about = |id, predicate| Warning::about(pool.object(), id, predicate);
    let refused = (pool.desired.error.as_ref())
        .map(|error| about("stream-refused", format!("cannot get its stream: {error}.")));
    let disputed = pool.disputed_count().map(|theirs| {
        let theirs = count(theirs as usize, "machine");
        match saw_nodes {
            true => about(
                "count-differs",
                format!(
                    "reports {theirs}, but the labels of the nodes give it {}. Its status is \
                     stale, or the source lacks some nodes.",
                    pool.node_count
                ),
            ),
            false => about(
                "nodes-not-seen",
                format!("reports {theirs}, but no node of its cluster was seen."),
            ),
        }
    });
    refused.into_iter().chain(disputed).collect()
}

pub(super) fn of_machine_config_pool(
    snapshot: &Snapshot,
    pool: &MachineConfigPool,
) -> Vec<Warning> {
    let about = |id, predicate| Warning::about(pool.object(), id, predicate);
    let overridden = hazards::image_override(snapshot, pool).map(|config| {
        about("image-overridden", format!("takes an image from {config}, and not from its stream."))
    });
    let failure =
        pool.conditions.iter().find(|c| &*c.kind == "RenderDegraded" && c.holds == Some(true));
    // The condition's message can quote the configuration, so it is not repeated here.
    let unrendered = failure.map(|condition| {
        let why = match condition.message.contains("runc is not available") {
            true => "it selects runc, which its stream does not ship",
            false => "its configuration does not render",
        };
        about("stream-refused", format!("cannot get its stream: {why}."))
            .fixed_by(format!("kubectl describe machineconfigpool {}", shell_word(&pool.name)))
    });
    overridden.into_iter().chain(unrendered).collect()
}

pub(super) fn advised(pool: ObjectRef, advice: Advice) -> Warning {
    Warning::about(pool, advice.id, advice.predicate).fixed_by(advice.fix)
}

/// A pool's status is a majority vote, so it can say that a move is over when it is not.
pub(super) fn outvoted(pool: &PoolStatus) -> Option<Warning> {
    let reported = pool.reported_stream.as_deref()?;
    let others: Vec<String> = (pool.observed.iter())
        .filter(|(running, _)| !crate::profile::counts_as(running, reported))
        .map(|(running, nodes)| format!("{} on {running}", count(*nodes, "node")))
        .collect();
    let predicate =
        format!("reports {reported}, which is a majority vote, but has {}.", others.join(" and "));
    (!others.is_empty()).then(|| Warning::about(pool.object(), "status-differs", predicate))
}
