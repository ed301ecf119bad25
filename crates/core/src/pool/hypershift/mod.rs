//! HyperShift's NodePool. Its streams come with the OpenShift release in its spec.

mod findings;

use std::sync::Arc;

use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use super::manifest::{List, Section, Text, parse};
use super::node_pool_spec::{self, NameRef, boot_pin};
use super::{
    Advice, AnyPool, CanMoveSideBySide, CanRoll, Capabilities, Desired, KindInfo, PoolKind, Report,
    Request, UsageError, rules,
};
use crate::finding::Finding;
use crate::model::{
    Amount, Autoscaling, ManifestError, Name, Node, NodePool, PoolApi, PoolSize, Snapshot, Upgrade,
    labels,
};
use crate::stream::{self, RHEL_9, RHEL_10, Source, StreamError};
use crate::text::{count, shell_word};

pub(super) struct HyperShift;

static INFO: KindInfo = KindInfo {
    object_kind: "NodePool",
    short_names: &["nodepool", "nodepools", "np", "nps"],
    kubectl_resource: "nodepool",
    controller: "HyperShift",
    node_label: Some(labels::NODE_POOL),
    how_to_unpause: node_pool_spec::HOW_TO_UNPAUSE,
    conditions: node_pool_spec::CONDITIONS,
    can: Capabilities {
        side_by_side: Some(&HyperShift),
        rolling: Some(&HyperShift),
        names_stream: true,
        release_streams: true,
        hosted_control_plane: true,
        ..Capabilities::NONE
    },
};

/// The fields of `spec` beyond those in [`node_pool_spec`].
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    release: Section<Release>,
    tuning_config: List<NameRef>,
    node_drain_timeout: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Release {
    image: Text,
}

impl PoolKind for HyperShift {
    fn info(&self) -> &'static KindInfo {
        &INFO
    }

    fn recognizes(&self, manifest: &Value) -> bool {
        node_pool_spec::is_in_group(manifest, "hypershift.openshift.io/")
    }

    fn read(&self, manifest: Value) -> Result<NodePool, ManifestError> {
        let spec: Spec = parse(&manifest["spec"]);
        let release_image = spec.release.image.get().unwrap_or_default();
        let timeout =
            spec.node_drain_timeout.get().and_then(|it| it.parse::<SignedDuration>().ok());
        let drain_timeout = timeout.filter(|it| it.is_positive()).map(SignedDuration::unsigned_abs);
        let pool = node_pool_spec::read(PoolApi::HyperShift, manifest)?;
        Ok(NodePool { release_image, drain_timeout, ..pool })
    }

    fn desired_stream(&self, seen: &Snapshot, pool: &NodePool) -> Option<Name> {
        let resolved = || Some(stream::resolve_pool(seen, pool).ok()?.stream.into());
        pool.spec_stream.clone().or_else(resolved)
    }

    fn is_on_target(&self, seen: &Snapshot, pool: &NodePool, to: &str) -> bool {
        let reports_it = (pool.available == 0 && has_machines(pool))
            || pool.status_stream.as_deref() == Some(to);
        super::is_on_release_stream(pool.desired_stream(seen), &pool.nodes(seen), reports_it, to)
    }

    fn require_stream(&self, seen: &Snapshot, pool: &NodePool, to: &str) -> Result<(), UsageError> {
        super::require_listed(pool.object(), seen.node_pool_streams.as_deref().unwrap_or(&[]), to)
    }

    fn stream_error(&self, seen: &Snapshot, pool: &NodePool) -> Option<StreamError> {
        let release = stream::release_of(seen, pool).unwrap_or_default();
        let resolved =
            stream::table(&release, pool.spec_stream.as_deref(), stream::uses_runc(seen, pool));
        resolved.err().filter(|error| !matches!(error, StreamError::BadVersion(_)))
    }

    fn explain_pause(&self, pool: &NodePool, until: &str) -> (String, String) {
        node_pool_spec::explain_pause(pool, until)
    }

    fn report(&self, seen: &Snapshot, pool: &NodePool, nodes: &[Arc<Node>]) -> Report {
        let desired = match (stream::resolve_pool(seen, pool), &pool.spec_stream) {
            (Ok(found), _) => Desired {
                stream: Some(found.stream.into()),
                source: found.reason.into(),
                error: None,
            },
            (Err(_), None) => Desired::default(),
            (Err(error), Some(pinned)) => Desired {
                stream: Some(pinned.clone()),
                source: Source::Explicit,
                error: (!matches!(error, StreamError::BadVersion(_))).then(|| error.to_string()),
            },
        };
        let report = Report {
            release: stream::release_of(seen, pool).map(Name::from),
            desired,
            upstream_vote: stream::upstream_majority(nodes.iter().map(|node| &*node.os_image)),
            ..Report::of(pool)
        };
        Report { advice: unpinned(seen, pool, &report), ..report }
    }

    fn complete_manifest(&self, manifest: &mut Value) {
        let kind = json!({"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "NodePool"});
        json_patch::merge(manifest, &kind);
    }

    fn set_image(&self, manifest: &mut Value, image: &str, to: &str) -> Result<(), UsageError> {
        node_pool_spec::set_image(manifest, image, to)
    }

    fn findings(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        future: &NodePool,
        to: &str,
    ) -> Vec<Finding> {
        findings::check(seen, old, future, to)
    }
}

impl CanMoveSideBySide for HyperShift {
    fn retarget_clone(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        clone: &mut Value,
        _: &str,
        request: &Request,
    ) -> Result<Option<String>, UsageError> {
        node_pool_spec::retarget_clone(seen, old, clone, request);
        Ok(None)
    }

    fn finish_clone(
        &self,
        _: &Snapshot,
        old: &NodePool,
        clone: &mut Value,
        request: &Request,
    ) -> Vec<Finding> {
        Vec::from_iter(boot_pin::drop_inherited(old, clone, request))
    }

    fn rolls_twice(&self, seen: &Snapshot, pool: &NodePool) -> bool {
        !boot_tuning(seen, pool).is_empty()
    }

    fn size_patch(&self, replicas: u32) -> Value {
        node_pool_spec::size_patch(replicas)
    }

    fn autoscale_patch(&self, range: Autoscaling) -> Value {
        node_pool_spec::autoscale_patch(range)
    }
}

/// A pinned boot image stays: HyperShift rebases each machine onto the stream after it boots.
impl CanRoll for HyperShift {
    fn stream_patch(&self, stream: &str) -> Value {
        node_pool_spec::stream_patch(stream)
    }

    fn pause_patch(&self, paused: bool) -> Value {
        node_pool_spec::pause_patch(paused)
    }

    /// HyperShift rolls a pool only when the hash of its configuration changes.
    fn without_effect(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        future: &NodePool,
        to: &str,
    ) -> Option<Finding> {
        if !has_machines(old) {
            let message = format!(
                "{} has no Machines, so HyperShift updates none of its nodes.",
                old.object()
            );
            return Some(rules::ROLLING_REFUSED.finding(message, "Add --strategy side-by-side."));
        }
        let size = old.replicas();
        if let Upgrade::InPlace { unavailable: Amount::Count(most) } = future.upgrade
            && most > size.max(1)
        {
            let message = format!(
                "{} has maxUnavailable {most} but only {}, so HyperShift's upgrader would crash \
                 before it begins.",
                old.object(),
                count(size as usize, "node")
            );
            let fix = "Lower spec.management.inPlace.maxUnavailable, for instance with --patch.";
            return Some(rules::ROLLING_REFUSED.finding(message, fix));
        }
        let release = stream::release_of(seen, old).unwrap_or_default();
        let runc = stream::uses_runc(seen, old);
        let [before, after] = [old, future].map(|pool| {
            let term = stream::hash_term(&release, pool.spec_stream.as_deref(), runc).ok()?;
            let names = [pool.config.clone(), tuning_config(pool)].concat();
            let mut documents: Vec<_> =
                names.iter().flat_map(|it| hashed(seen, pool, it)).collect();
            documents.sort();
            Some((term, documents, &pool.release_image))
        });
        (before? == after?).then(|| {
            let message = format!(
                "Setting {to} on {} leaves HyperShift's configuration hash as it is on release \
                 {release}, so no node would change its OS.",
                old.object()
            );
            rules::ROLLING_NO_EFFECT.finding(message, rules::ROLLING_NO_EFFECT.remedy)
        })
    }

    /// Its in-place upgrader never reads `pausedUntil`.
    fn can_pause(&self, pool: &NodePool) -> bool {
        !matches!(pool.upgrade, Upgrade::InPlace { .. })
    }

    /// It reads `spec.replicas`, which a pool that autoscales lacks.
    fn size_for_percentage(&self, pool: &NodePool, size: u32) -> u32 {
        if matches!(pool.size, PoolSize::Fixed(_)) { size } else { 0 }
    }

    fn is_rolling_out(&self, pool: &NodePool) -> bool {
        pool.condition("UpdatingConfig").is_some_and(|condition| condition.holds == Some(true))
    }
}

/// False where people boot the hosts themselves. HyperShift then neither counts nor labels nodes.
fn has_machines(pool: &NodePool) -> bool {
    &*pool.platform != "None"
        && pool.manifest["spec"]["platform"]["ibmcloud"]["providerType"] != "UPI"
}

fn tuning_config(pool: &NodePool) -> Vec<Name> {
    parse::<Spec>(&pool.manifest["spec"]).tuning_config.names()
}

/// What one of the pool's ConfigMaps adds to the configuration hash. Its name stands for contents
/// that were not seen.
fn hashed(seen: &Snapshot, pool: &NodePool, name: &Name) -> Vec<Name> {
    let config_map = seen.host.get(&pool.key.sibling(name.clone()).of_kind("ConfigMap"));
    config_map.and_then(|it| it.digests.clone()).unwrap_or_else(|| vec![name.clone()])
}

/// The ConfigMaps of `tuningConfig` that become a MachineConfig, or that were not seen.
fn boot_tuning(seen: &Snapshot, pool: &NodePool) -> Vec<Name> {
    tuning_config(pool).into_iter().filter(|it| !hashed(seen, pool, it).is_empty()).collect()
}

/// HyperShift's manual and its code disagree on what release 5.0 does to an unpinned pool.
fn unpinned(snapshot: &Snapshot, pool: &NodePool, row: &Report) -> Option<Advice> {
    // With runc, both keep the pool on RHEL 9.
    if pool.spec_stream.is_some()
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
    Some(Advice { id: "unpinned", predicate, fix })
}
