//! The NodePool of `osstream.dev`, which osstream's operator serves. Its streams are whichever ones
//! its owner has images for.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::manifest::{List, Section, Text, parse};
use super::node_pool_spec::{self, boot_pin};
use super::versions::{Change, Stated};
use super::{
    CanMoveSideBySide, CanRoll, Capabilities, Details, KindInfo, PoolKind, Report, Request,
    UsageError,
};
use crate::finding::Finding;
use crate::model::{
    Autoscaling, ManifestError, Name, Node, NodePool, PoolApi, Snapshot, is_subdomain, labels,
};

pub(super) struct Own;

static INFO: KindInfo = KindInfo {
    object_kind: "NodePool",
    short_names: &["nodepool", "nodepools", "osnp"],
    kubectl_resource: "nodepools.osstream.dev",
    controller: "the osstream operator",
    node_label: Some(labels::OWN_POOL),
    how_to_unpause: node_pool_spec::HOW_TO_UNPAUSE,
    conditions: node_pool_spec::CONDITIONS,
    can: Capabilities {
        side_by_side: Some(&Own),
        rolling: Some(&Own),
        names_stream: true,
        ..Capabilities::NONE
    },
};

/// The fields of `spec` beyond those in [`node_pool_spec`].
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    version: Value,
    distribution: Value,
    distribution_version: Value,
    boot_images: List<ForStream>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    distribution_version: Text,
    /// What the operator has resolved the spec to.
    target: Section<ForStream>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ForStream {
    stream: Text,
}

fn stated_version(manifest: &Value) -> Stated {
    let spec: Spec = parse(&manifest["spec"]);
    Stated::new(&spec.version, &spec.distribution, &spec.distribution_version)
}

impl PoolKind for Own {
    fn info(&self) -> &'static KindInfo {
        &INFO
    }

    fn recognizes(&self, manifest: &Value) -> bool {
        node_pool_spec::is_in_group(manifest, "osstream.dev/")
    }

    fn read(&self, manifest: Value) -> Result<NodePool, ManifestError> {
        let pool = node_pool_spec::read(PoolApi::Own, manifest)?;
        Ok(NodePool { joins_own_cluster: &*pool.platform == "Docker", ..pool })
    }

    fn desired_stream(&self, _: &Snapshot, pool: &NodePool) -> Option<Name> {
        let resolved = || parse::<Status>(&pool.manifest["status"]).target.stream.get();
        pool.spec_stream.clone().or_else(resolved).or(pool.status_stream.clone())
    }

    /// Any valid name will do here. [`Self::require_movable`] checks that it has an image.
    fn require_stream(&self, seen: &Snapshot, pool: &NodePool, to: &str) -> Result<(), UsageError> {
        if is_subdomain(to) {
            return Ok(());
        }
        super::require_listed(pool.object(), seen.node_pool_streams.as_deref().unwrap_or(&[]), to)
    }

    fn explain_pause(&self, pool: &NodePool, until: &str) -> (String, String) {
        node_pool_spec::explain_pause(pool, until)
    }

    fn report(&self, seen: &Snapshot, pool: &NodePool, _: &[Arc<Node>]) -> Report {
        let Stated { version, distribution, distribution_version } = stated_version(&pool.manifest);
        let reached = parse::<Status>(&pool.manifest["status"]).distribution_version.get();
        // The two versions in the status belong together, even while the spec asks for others.
        let value = match pool.version {
            Some(_) => reached.as_deref().map(str::to_owned),
            None => distribution_version,
        };
        let resolved = value.as_ref().and_then(|value| {
            let resolver = seen.cluster_api.resolver(&pool.key.namespace).ok()?;
            resolver.resolve(distribution.as_deref(), value).ok()
        });
        let derived = resolved.as_ref().map(|resolved| format!("v{}", resolved.kubernetes));
        let details = Details {
            version: pool.version.as_deref().map(str::to_owned).or(version).or(derived),
            distribution: resolved.map(|resolved| resolved.distribution),
            distribution_version: value,
            ..Details::default()
        };
        Report::with_details(seen, pool, details)
    }

    fn mark_future_node(&self, _: &NodePool, node: &mut Node, stream: &str) {
        node.stream = Some(stream.into());
    }

    fn set_image(&self, manifest: &mut Value, image: &str, to: &str) -> Result<(), UsageError> {
        node_pool_spec::set_image(manifest, image, to)
    }

    fn require_movable(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        future: &NodePool,
        to: &str,
    ) -> Result<(), UsageError> {
        require_unique_names(seen, old, future)?;
        require_image(seen, future, to)
    }

    fn findings(&self, _: &Snapshot, _: &NodePool, _: &NodePool, _: &str) -> Vec<Finding> {
        Vec::new()
    }
}

impl CanMoveSideBySide for Own {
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
        seen: &Snapshot,
        old: &NodePool,
        clone: &mut Value,
        request: &Request,
    ) -> Vec<Finding> {
        self.finish_spec(seen, old, clone, request)
    }

    fn size_patch(&self, replicas: u32) -> Value {
        node_pool_spec::size_patch(replicas)
    }

    fn autoscale_patch(&self, range: Autoscaling) -> Value {
        node_pool_spec::autoscale_patch(range)
    }
}

impl CanRoll for Own {
    fn stream_patch(&self, stream: &str) -> Value {
        node_pool_spec::stream_patch(stream)
    }

    fn pause_patch(&self, paused: bool) -> Value {
        node_pool_spec::pause_patch(paused)
    }

    /// A machine keeps the OS that it boots, so a pinned image would override the new stream.
    fn finish_spec(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        manifest: &mut Value,
        request: &Request,
    ) -> Vec<Finding> {
        let unpinned = boot_pin::drop_inherited(old, manifest, request);
        let after = stated_version(manifest);
        let refusal = (after.version.is_some() == after.distribution_version.is_some()).then_some(
            "give either spec.version or spec.distributionVersion, and set the other to null",
        );
        let change = Change { before: stated_version(&old.manifest), after, refusal };
        // The operator resolves a distribution version itself, so the spec needs no `version`.
        unpinned.into_iter().chain(change.check(seen, old, drop)).collect()
    }

    fn is_rolling_out(&self, pool: &NodePool) -> bool {
        pool.update_under_way().is_some()
    }
}

fn require_unique_names(
    seen: &Snapshot,
    old: &NodePool,
    future: &NodePool,
) -> Result<(), UsageError> {
    // A node's label holds its pool's name without the namespace.
    let is_twin = |other: &&Arc<NodePool>| {
        other.key.namespace != old.key.namespace
            && [&old.key.name, &future.key.name].contains(&&other.key.name)
    };
    match seen.node_pools.values().find(is_twin) {
        Some(twin) => Err(UsageError::new(
            format!(
                "the nodes of {} cannot be told apart from those of {}",
                twin.object(),
                old.key.sibling(twin.key.name.clone())
            ),
            "keep the names of Docker pools different across namespaces",
        )),
        None => Ok(()),
    }
}

/// Fails if the source lists the streams that have an image, and `to` is not among them. Without
/// such a list the operator decides, before anything is cordoned.
fn require_image(seen: &Snapshot, pool: &NodePool, to: &str) -> Result<(), UsageError> {
    if boot_pin::is_pinned(&pool.manifest) {
        return Ok(());
    }
    let listed = parse::<Spec>(&pool.manifest["spec"]).boot_images.0;
    let listed: Vec<Name> = listed.iter().filter_map(|entry| entry.stream.get()).collect();
    let lists = seen.host.values().filter_map(|holder| holder.boot_images.as_ref()?.as_ref().ok());
    let published = seen.catalog.iter().flat_map(|catalog| &catalog.available);
    let known: BTreeSet<&str> = (listed.iter().map(|name| &**name))
        .chain(lists.flat_map(|list| list.streams.keys()).map(String::as_str))
        .chain(published.map(|name| &**name))
        .collect();
    if known.is_empty() || known.contains(to) {
        return Ok(());
    }
    Err(UsageError::new(
        format!("{} has no image of a stream {to:?}", pool.object()),
        format!(
            "give --to one of: {}; or name its image with --image, or in spec.bootImages",
            Vec::from_iter(known).join(", ")
        ),
    ))
}
