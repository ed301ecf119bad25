//! What every move of a NodePool or MachineDeployment checks, whatever its strategy.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Intent, Subject, UsageError};
use crate::checks::hazards::{self, HostChange, HostPool};
use crate::finding::Finding;
use crate::model::{NodePool, PoolApi, Snapshot, is_paused, labels};
use crate::pool::{AnyPool, rules};
use crate::text::{count, shell_word};

/// Twice Kubernetes' own limit. The checks and the rehearsal hold every new node in memory.
const MOST_NODES: usize = 10_000;

pub(super) fn subject(seen: &Snapshot, pool: &NodePool) -> Subject {
    let nodes = pool.nodes(seen);
    // A manifest from Git has no status, only the size that it asks for.
    let reported = if pool.manifest["status"].is_null() { pool.replicas() } else { pool.available };
    let mut subject = Subject::new(Some(pool.object()), nodes, reported);
    let image = || pool.image.clone().filter(|image| !image.is_empty());
    subject.from = subject.from.or_else(|| pool.desired_stream(seen)).or_else(image);
    subject
}

/// Reads a manifest that was derived from a valid one, so any fault is in the user's options.
pub(super) fn read_planned(manifest: &serde_json::Value) -> Result<Arc<NodePool>, UsageError> {
    NodePool::from_manifest(manifest.clone()).map(Arc::new).map_err(|cause| {
        UsageError::new(
            format!(
                "the patched {} is not valid: {cause}",
                PoolApi::of(manifest).info().object_kind
            ),
            "correct the --patch file",
        )
    })
}

/// Refuses a size that can only be a typo, unless the old pool really has as many nodes.
pub(super) fn require_possible_size(
    pool: &NodePool,
    size: u32,
    subject: &Subject,
) -> Result<(), UsageError> {
    if size as usize <= MOST_NODES.max(subject.nodes.len()) {
        return Ok(());
    }
    Err(UsageError::new(
        format!("{} would have {size} nodes, more than a cluster can hold", pool.object()),
        format!(
            "correct its replicas or autoscaling, in its manifest or the --patch file, to at most {MOST_NODES}"
        ),
    ))
}

pub(super) fn paused(seen: &Snapshot, pool: &NodePool, now: Timestamp) -> Option<Finding> {
    if let Some(cluster) =
        seen.hosted_cluster.as_ref().filter(|_| pool.api.can().hosted_control_plane)
        && is_paused(cluster.paused_until.as_deref(), now)
    {
        let [namespace, name] =
            [&cluster.key.namespace, &cluster.key.name].map(|it| shell_word(it));
        let message = format!(
            "HostedCluster {} is paused, so its pools neither get nor lose machines.",
            cluster.key
        );
        let fix = format!(
            r#"kubectl -n {namespace} patch hostedcluster {name} --type merge -p '{{"spec":{{"pausedUntil":null}}}}'"#
        );
        return Some(rules::POOL_PAUSED.finding(message, fix).about([pool.object()]));
    }
    let until = pool.paused_until.as_ref().filter(|_| pool.is_paused(now))?;
    let (message, fix) = pool.api.kind().explain_pause(pool, until);
    Some(rules::POOL_PAUSED.finding(message, fix).about([pool.object()]))
}

pub(super) fn busy(pool: &NodePool) -> Option<Finding> {
    let state = match pool.update_under_way() {
        _ if pool.deleting => "is being deleted".to_owned(),
        Some(condition) => format!("is replacing or updating its nodes ({condition}=True)"),
        None if pool.api.kind().is_replacing_machines(pool) => {
            "is replacing its machines".to_owned()
        }
        None => return None,
    };
    let finding =
        rules::POOL_BUSY.finding(format!("{} {state}.", pool.object()), "Wait for that to end.");
    Some(finding.about([pool.object()]))
}

pub(super) fn unshrinkable(
    seen: &Snapshot,
    pool: &NodePool,
    intent: &super::Intent,
) -> Option<Finding> {
    let shrinks = intent.keep.is_some() || intent.policy.retire_early;
    let cause = seen.cluster_api.why_not_shrink(&pool.key.name).filter(|_| shrinks)?;
    let message = format!("{} cannot shrink: {cause}.", pool.object());
    let fix = "Replace its outdated Machines first, or leave out --keep and --retire-early.";
    Some(rules::POOL_BUSY.finding(message, fix).about([pool.object()]))
}

/// The findings about whether `future`, which takes over from `old`, can run the target.
pub(super) fn target(
    seen: &Snapshot,
    old: &NodePool,
    future: &NodePool,
    subject: &Subject,
    to: &str,
) -> Vec<Finding> {
    let pool = old.object();
    let mut findings = old.api.kind().findings(seen, old, future, to);
    if let Some(owner) = old.gitops.as_ref().filter(|_| old.api.can().replacement.is_none()) {
        let option = if future.annotation(labels::IMAGE) == Some(to) { "--image" } else { "--to" };
        findings.push(rules::GITOPS_OWNED.finding(
            format!("{owner} applies {pool} from Git, so its changes belong there."),
            format!(
                "osstream plan {} {option} {} --write-manifests DIR",
                shell_word(&old.key.to_string()),
                shell_word(to)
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

pub(super) fn spare_machines(pool: &NodePool, extra: usize, intent: &Intent) -> Option<Finding> {
    let needs = match &*pool.platform {
        "Docker" => "the memory and disk space of the Docker engine",
        "Agent" => "free Agent hosts",
        "None" => "machines that you boot yourself",
        "KubeVirt" => "room in the infrastructure cluster, its quota and free subnet addresses",
        _ => "cloud quota and free subnet addresses",
    };
    let message = format!(
        "The move needs {}{} for a while: {needs} were not checked.",
        if intent.policy.grow_by_stage && intent.policy.retire_early { "up to " } else { "" },
        count(extra, "extra node")
    );
    (extra > 0).then(|| {
        rules::SPARE_MACHINES.finding(message, rules::SPARE_MACHINES.remedy).about([pool.object()])
    })
}
