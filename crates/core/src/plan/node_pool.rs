//! What every move of a NodePool checks, whatever its strategy.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Subject, UsageError};
use crate::checks::hazards::{self, HostChange, HostPool};
use crate::checks::pool as rules;
use crate::finding::{Finding, Severity};
use crate::model::{Name, NodePool, Snapshot};
use crate::stream::{self, Request, StreamError};
use crate::text::{count, shell_word};

const UPDATE_CONDITIONS: [&str; 3] =
    ["UpdatingVersion", "UpdatingConfig", "UpdatingPlatformMachineTemplate"];

pub(super) fn subject(seen: &Snapshot, pool: &NodePool) -> Subject {
    let nodes = seen.nodes_of(&pool.key.name).cloned().collect();
    // A manifest from Git has no status, only the size that it asks for.
    let reported = if pool.manifest["status"].is_null() { pool.replicas() } else { pool.available };
    let mut subject = Subject::new(Some(pool.object()), nodes, reported);
    subject.from = subject.from.or_else(|| desired_stream(seen, pool));
    subject
}

pub(super) fn desired_stream(seen: &Snapshot, pool: &NodePool) -> Option<Name> {
    let release = stream::release_of(seen, pool).unwrap_or_default();
    let request = Request {
        release: &release,
        spec: None,
        status: pool.status_stream.as_deref(),
        gate: seen.node_pool_streams.as_ref().is_none_or(|streams| !streams.is_empty()),
        runc: stream::uses_runc(seen, pool),
    };
    pool.spec_stream.clone().or_else(|| Some(stream::resolve(request).ok()?.stream.into()))
}

/// Reads a manifest that we derived from a valid one, so any fault is in the user's options.
pub(super) fn read_planned(manifest: &serde_json::Value) -> Result<Arc<NodePool>, UsageError> {
    NodePool::from_manifest(manifest.clone()).map(Arc::new).map_err(|cause| {
        UsageError::new(
            format!("the patched NodePool is not valid: {cause}"),
            "correct the --patch file",
        )
    })
}

pub(super) fn paused(pool: &NodePool, now: Timestamp) -> Option<Finding> {
    let until = pool.paused_until.as_ref().filter(|_| pool.is_paused(now))?;
    let fix = format!(
        "kubectl -n {} patch nodepool {} --type merge -p '{{\"spec\":{{\"pausedUntil\":null}}}}'",
        shell_word(&pool.key.namespace),
        shell_word(&pool.key.name)
    );
    let message = format!("{} is paused (pausedUntil: {until}).", pool.object());
    Some(rules::POOL_PAUSED.finding(message, fix).about([pool.object()]))
}

pub(super) fn update_under_way(pool: &NodePool) -> Option<&str> {
    let holds = |kind: &&str| pool.condition(kind).is_some_and(|c| c.holds == Some(true));
    UPDATE_CONDITIONS.into_iter().find(holds)
}

pub(super) fn busy(pool: &NodePool) -> Option<Finding> {
    let state = match update_under_way(pool) {
        _ if pool.deleting => "is being deleted".to_owned(),
        Some(condition) => format!("is replacing or updating its nodes ({condition}=True)"),
        None => return None,
    };
    let finding =
        rules::POOL_BUSY.finding(format!("{} {state}.", pool.object()), "Wait for that to end.");
    Some(finding.about([pool.object()]))
}

/// Whether machines of `future`, which takes over from `old`, can boot the target.
pub(super) fn target(
    seen: &Snapshot,
    old: &NodePool,
    future: &NodePool,
    subject: &Subject,
    to: &str,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let pool = old.object();
    // The same image is the same release, and only the old pool has a status to tell it.
    let known = if future.release_image == old.release_image { old } else { future };
    let release = stream::release_of(seen, known).unwrap_or_default();
    match stream::table(&release, Some(to), false) {
        Err(StreamError::ReleaseTooOld(version)) => findings.push(rules::RELEASE_TOO_OLD.finding(
            format!("{pool} is on release {version}, and {to} needs 5.0 or later."),
            "Upgrade the HostedCluster and then the NodePool to 5.0 or later.",
        )),
        Err(StreamError::BadVersion(_)) => findings.push(rules::RELEASE_UNKNOWN.finding(
            format!("The release of {pool} is not known from its image {}.", future.release_image),
            rules::RELEASE_UNKNOWN.remedy,
        )),
        _ => {}
    }
    let in_use =
        || seen.node_pools.values().any(|p| p.spec_stream.is_some() || p.status_stream.is_some());
    match &seen.node_pool_streams {
        Some(streams) if streams.is_empty() => findings.push(rules::FEATURE_GATE.finding(
            "The NodePool CRD has no spec.osImageStream: the OSStreams feature gate is off, and \
             the API server would drop the field.",
            rules::FEATURE_GATE.remedy,
        )),
        None if !in_use() => {
            let finding = rules::FEATURE_GATE.finding(
                "The NodePool CRD was not seen and no pool has a stream, so the OSStreams feature \
                 gate may be off.",
                "kubectl explain nodepool.spec.osImageStream",
            );
            findings.push(finding.with_severity(Severity::Unchecked));
        }
        _ => {}
    }
    if let Some(owner) = &old.gitops {
        findings.push(rules::GITOPS_OWNED.finding(
            format!("{owner} applies {pool} from Git, so its changes belong there."),
            format!(
                "osstream plan {} --to {to} --write-manifests DIR",
                shell_word(&old.key.to_string())
            ),
        ));
    }
    findings.extend(hazards::check(&HostChange {
        snapshot: seen,
        pool: HostPool::NodePool(future),
        from: subject.from.as_deref(),
        to,
        nodes: &subject.nodes,
        in_place: future.key == old.key
            && matches!(old.upgrade, crate::model::Upgrade::InPlace { .. }),
    }));
    for finding in &mut findings {
        if !finding.objects.contains(&pool) {
            finding.objects.push(pool.clone());
        }
    }
    findings
}

pub(super) fn spare_machines(pool: &NodePool, extra: usize) -> Option<Finding> {
    let needs = match &*pool.platform {
        "Agent" => "free Agent hosts",
        "None" => "machines that you boot yourself",
        "KubeVirt" => "room in the infrastructure cluster, its quota and free subnet addresses",
        _ => "cloud quota and free subnet addresses",
    };
    let message = format!(
        "The move needs {} for a while: {needs} were not checked.",
        count(extra, "extra node")
    );
    (extra > 0).then(|| {
        rules::SPARE_MACHINES.finding(message, rules::SPARE_MACHINES.remedy).about([pool.object()])
    })
}
