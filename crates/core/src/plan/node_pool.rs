//! What every move of a NodePool or MachineDeployment checks, whatever its strategy.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Intent, PoolName, Subject, UsageError, deployment};
use crate::checks::hazards::{self, HostChange, HostPool};
use crate::checks::pool as rules;
use crate::finding::{Finding, Severity};
use crate::model::{Name, NodePool, PoolApi, Snapshot, Target, labels};
use crate::stream::{self, Request, StreamError};
use crate::text::{count, shell_word};

/// Twice Kubernetes' own limit. The checks and the rehearsal hold every new node in memory.
const MOST_NODES: usize = 10_000;

pub(super) fn subject(seen: &Snapshot, pool: &NodePool) -> Subject {
    let nodes = seen.nodes_of(&pool.key.name).cloned().collect();
    // A manifest from Git has no status, only the size that it asks for.
    let reported = if pool.manifest["status"].is_null() { pool.replicas() } else { pool.available };
    let mut subject = Subject::new(Some(pool.object()), nodes, reported);
    let image = || pool.image.clone().filter(|image| !image.is_empty());
    subject.from = subject.from.or_else(|| desired_stream(seen, pool)).or_else(image);
    subject
}

/// Whether the name is one of the pool's others.
pub(super) fn is_called(pool: &NodePool, name: &PoolName) -> bool {
    pool.aliases().any(|alias| name.matches(&pool.api.object(&pool.key.sibling(alias))))
}

/// For the pools that are not HyperShift's.
pub(super) fn is_on_target(seen: &Snapshot, pool: &NodePool, to: &str) -> bool {
    let nodes = || seen.nodes_of(&pool.key.name);
    let has_nodes = nodes().next().is_some();
    let is_aimed = pool.aims_at(to) || desired_stream(seen, pool).as_deref() == Some(to);
    let target = Target { name: to, image: pool.image.as_deref().filter(|_| is_aimed) };
    let is_proved = has_nodes || pool.available == 0 || pool.status_stream.as_deref() == Some(to);
    // A deployment that names no stream is on the one that its nodes run.
    (is_aimed || (has_nodes && pool.spec_stream.is_none()))
        && is_proved
        && nodes().all(|node| target.is_met_by(node) == Some(true))
}

pub(crate) fn desired_stream(seen: &Snapshot, pool: &NodePool) -> Option<Name> {
    if !pool.api.is_hypershift() {
        let resolved = pool.manifest["status"]["target"]["stream"].as_str().map(Name::from);
        return pool.spec_stream.clone().or(resolved).or(pool.status_stream.clone());
    }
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
            format!("the patched {} is not valid: {cause}", PoolApi::of(manifest).kind()),
            "correct the --patch file",
        )
    })
}

/// Refuses a size that can only be a slip, unless the old pool really has as many nodes.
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

pub(super) fn paused(pool: &NodePool, now: Timestamp) -> Option<Finding> {
    let until = pool.paused_until.as_ref().filter(|_| pool.is_paused(now))?;
    let (object, patch) = (pool.object(), pool.api.kubectl("patch", &pool.key));
    let (message, fix) = match pool.api.is_deployment() {
        true => (format!("{object} is paused."), format!("To go on, {}.", pool.api.unpausing())),
        false => (
            format!("{object} is paused (pausedUntil: {until})."),
            format!("{patch} --type merge -p '{{\"spec\":{{\"pausedUntil\":null}}}}'"),
        ),
    };
    Some(rules::POOL_PAUSED.finding(message, fix).about([pool.object()]))
}

/// Before `v1beta2`, only its counts say that a MachineDeployment is rolling.
fn is_rolling_out(pool: &NodePool) -> bool {
    let status = &pool.manifest["status"];
    let updated = status["upToDateReplicas"].as_u64().or(status["updatedReplicas"].as_u64());
    let is_on_delete = pool.deployment.as_ref().is_some_and(|made| {
        let spec = &made.manifest["spec"];
        [&spec["strategy"], &spec["rollout"]["strategy"]].iter().any(|s| s["type"] == "OnDelete")
    });
    pool.api.is_deployment()
        && !is_on_delete
        && updated.zip(status["replicas"].as_u64()).is_some_and(|(updated, all)| updated < all)
}

pub(super) fn busy(pool: &NodePool) -> Option<Finding> {
    let state = match pool.update_under_way() {
        _ if pool.deleting => "is being deleted".to_owned(),
        Some(condition) => format!("is replacing or updating its nodes ({condition}=True)"),
        None if is_rolling_out(pool) => "is replacing its machines".to_owned(),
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

/// Whether HyperShift lets a pool name the stream.
fn release_and_gate(seen: &Snapshot, old: &NodePool, future: &NodePool, to: &str) -> Vec<Finding> {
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
    findings
}

/// Whether machines of `future`, which takes over from `old`, can boot the target.
pub(super) fn target(
    seen: &Snapshot,
    old: &NodePool,
    future: &NodePool,
    subject: &Subject,
    to: &str,
) -> Vec<Finding> {
    let pool = old.object();
    let mut findings = match old.api {
        PoolApi::HyperShift => release_and_gate(seen, old, future, to),
        PoolApi::Own => Vec::new(),
        PoolApi::Deployment | PoolApi::Topology => deployment::findings(seen, old, future),
    };
    if let Some(owner) = &old.gitops {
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
