//! What `status` points out beside its table.

use schemars::JsonSchema;
use serde::Serialize;

use super::PoolStatus;
use crate::checks::hazards;
use crate::migration::{Record, RecordError};
use crate::model::{MachineConfigPool, Name, Node, NodePool, ObjectRef, Snapshot, StoredRecord};
use crate::stream::machine_config_pool::Unmanaged;
use crate::stream::{self, RHEL_9, RHEL_10, Source};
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

/// A migration that waits for a person, and that the table may not show: its pool can be gone.
pub(super) fn of_record(snapshot: &Snapshot, record: &Record) -> Option<Warning> {
    let pool = *record.plan.pools().first()?;
    let is_successor = |key| record.plan.involves(key) && !record.plan.pool_api().is_hypershift();
    let is_here = record.plan.cluster() == snapshot.hosted_key()
        || snapshot.node_pools.keys().any(is_successor);
    let is_gone = is_here && crate::plan::Pool::find(snapshot, pool).is_none();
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

pub(super) fn of_node_pool(snapshot: &Snapshot, pool: &NodePool, row: &PoolStatus) -> Vec<Warning> {
    unpinned(snapshot, pool, row).into_iter().chain(outvoted(row)).collect()
}

/// Upstream's manual and its code disagree on what release 5.0 does to an unpinned pool.
fn unpinned(snapshot: &Snapshot, pool: &NodePool, row: &PoolStatus) -> Option<Warning> {
    // With runc, both keep the pool on RHEL 9.
    if pool.spec_stream.is_some()
        || !pool.api.is_hypershift()
        || row.desired.stream.as_deref() == Some(RHEL_10)
        || stream::uses_runc(snapshot, pool)
    {
        return None;
    }
    let code = match row.desired.source {
        Source::Observed => "its code keeps the pool on rhel-9, the stream in its status",
        Source::GateOff => "its code keeps the pool on rhel-9 while the OSStreams gate is off",
        _ => {
            "its code does so too, unless the pool's status names a stream by then, and this \
             one's does not yet"
        }
    };
    let (namespace, name) = (shell_word(&pool.key.namespace), shell_word(&pool.key.name));
    let pin = format!(
        "kubectl patch nodepool {name} -n {namespace} --type merge \
         -p '{{\"spec\":{{\"osImageStream\":{{\"name\":\"{RHEL_9}\"}}}}}}'"
    );
    let rolls = (row.release.as_deref())
        .and_then(|release| stream::hash_term(release, Some(RHEL_9), false).ok())
        .map(|term| !term.is_empty());
    let (pinning, fix) = match (row.desired.source, rolls) {
        (Source::GateOff, _) => (
            "It cannot be pinned without that gate.",
            format!("Turn on the OSStreams feature gate, then: {pin}"),
        ),
        (_, Some(false)) => ("Pinning rhel-9 now would roll no node.", pin),
        (_, Some(true)) => (
            "Pinning rhel-9 now would roll every node, and pinning rhel-10 would not move them.",
            format!("osstream plan {} --to {RHEL_10}", shell_word(&pool.key.to_string())),
        ),
        (_, None) => (
            "Its release is not known: pinning rhel-9 rolls no node before 5.0, and every node \
             from 5.0 on.",
            pin,
        ),
    };
    let predicate = format!(
        "is not pinned. HyperShift's documentation says that release 5.0 moves such a pool to \
         rhel-10; {code}. {pinning}"
    );
    Some(Warning::about(pool.object(), "unpinned", predicate).fixed_by(fix))
}

/// A pool's status is a majority vote, so it can say that a move is over when it is not.
fn outvoted(pool: &PoolStatus) -> Option<Warning> {
    let reported = pool.reported_stream.as_deref()?;
    let others: Vec<String> = (pool.observed.iter())
        .filter(|(running, _)| !crate::profile::counts_as(running, reported))
        .map(|(running, nodes)| format!("{} on {running}", count(*nodes, "node")))
        .collect();
    let predicate =
        format!("reports {reported}, which is a majority vote, but has {}.", others.join(" and "));
    (!others.is_empty()).then(|| Warning::about(pool.object(), "status-differs", predicate))
}
