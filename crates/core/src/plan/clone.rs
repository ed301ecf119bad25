//! Clones a pool: the copy keeps all that configures machines, and nothing of the original's
//! identity, progress or owners. The steps that depend on the kind are in `pool::CanMoveSideBySide`.

use serde_json::{Map, Value, json};

use super::{Intent, UsageError, node_pool};
use crate::distribution::{DISTRIBUTION, DISTRIBUTION_VERSION, EMULATED_VERSION};
use crate::merge_patch::{merged, only};
use crate::migration::{Handover, PoolChange};
use crate::model::cluster_api::PAUSED;
use crate::model::{
    GitOpsOwner, Key, Name, NodePool, PoolApi, PoolSize, Snapshot, is_subdomain, labels,
};
use crate::pool::{AnyPool, CanMoveSideBySide};
use crate::stream::NODE_POOL_STREAMS;
use crate::text::digest;

/// The name becomes a label value on every node, which admission does not check.
const LONGEST_NAME: usize = 63;

/// Keys, or with a final slash prefixes, that would make the clone look rolled out, or owned.
const NOT_COPIED: [&str; 14] = [
    "machinedeployment.clusters.x-k8s.io/",
    "cluster.x-k8s.io/conversion-data",
    "hypershift.openshift.io/nodePoolCurrentConfig",
    "hypershift.openshift.io/nodePoolCurrentConfigVersion",
    "hypershift.openshift.io/nodePoolPlatformMachineTemplate",
    "kubectl.kubernetes.io/last-applied-configuration",
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "config.kubernetes.io/",
    "config.k8s.io/",
    "osstream.dev/",
];

/// Annotations of `osstream.dev/` that are copied all the same, since they configure the pool.
const STILL_COPIED: [&str; 3] = [DISTRIBUTION, DISTRIBUTION_VERSION, EMULATED_VERSION];

/// `workers` and `workers-rhel-9` both become `workers-rhel-10`. An image gives a digest in place
/// of a stream's name. For a topology's pool, the result names the entry.
pub(super) fn name(old: &NodePool, intent: &Intent, taken: &[&Name]) -> Name {
    let full = old.aliases().first().copied().unwrap_or(&old.key.name);
    let to = if intent.names_image_only() { digest(&intent.to) } else { intent.to.to_string() };
    let own = old.spec_stream.as_deref().into_iter();
    let suffixes = (NODE_POOL_STREAMS.into_iter().chain(own))
        .flat_map(|s| [s.to_owned(), s.replace('-', "")])
        .chain(old.annotation(labels::IMAGE).map(digest));
    let base = suffixes.filter_map(|s| full.strip_suffix(&format!("-{s}"))).next().unwrap_or(full);
    let plain = format!("{base}-{to}");
    let is_free = taken.iter().all(|name| **name != key(old, &plain).name);
    if plain.len() <= LONGEST_NAME && plain != full && is_free {
        return plain.into();
    }
    let start: String = base.chars().take(LONGEST_NAME.saturating_sub(to.len() + 10)).collect();
    format!("{}-{}-{to}", start.trim_end_matches(['-', '.']), digest(full)).into()
}

/// How pools of this kind are cloned and resized. Fails if they cannot be.
pub(super) fn capability(
    api: PoolApi,
    pool: &Key,
) -> Result<&'static dyn CanMoveSideBySide, UsageError> {
    api.can().side_by_side.ok_or_else(|| {
        let cause = format!("{} cannot move side by side", api.object(pool));
        UsageError::new(cause, "give another --strategy")
    })
}

/// The name of the pool that `--new-name NAME` creates in this cluster.
pub(super) fn pool_name(api: PoolApi, cluster: &str, name: &str) -> Name {
    api.can().side_by_side.map_or(name.into(), |kind| kind.pool_name(cluster, name))
}

/// The key of the clone that `--new-name NAME` creates.
pub(super) fn key(old: &NodePool, name: &str) -> Key {
    old.key.sibling(pool_name(old.api, &old.cluster, name))
}

pub(super) fn sized(manifest: &Value, replicas: u32) -> Value {
    merged(manifest, &PoolChange::Size(replicas).patch_for(PoolApi::of(manifest)))
}

/// Plans the clone `name` of a pool that has this many nodes.
pub(super) fn handover(
    seen: &Snapshot,
    old: &NodePool,
    name: &str,
    nodes: usize,
    intent: &Intent,
) -> Result<Handover, UsageError> {
    require_valid_name(old.api, name)?;
    let (kind, new) = (capability(old.api, &old.key)?, key(old, name));
    let mut manifest = copy(old, &new.name);
    let image = kind.retarget_clone(seen, old, &mut manifest, name, &intent.request())?;
    apply_options(&mut manifest, intent)?;
    let patched_size =
        intent.patch.as_ref().is_some_and(|patch| !patch["spec"]["replicas"].is_null());
    if patched_size {
        let replicas = manifest["spec"]["replicas"].clone();
        manifest = merged(&sized(&manifest, 0), &json!({"spec": {"replicas": replicas}}));
    }
    let (replicas, autoscaling) = match node_pool::read_planned(&manifest)?.size {
        PoolSize::Fixed(replicas) => (replicas, None),
        PoolSize::Autoscaled(range) => {
            (old.replicas().max(nodes as u32).min(range.max).max(range.min), Some(range))
        }
    };
    let replicas = intent.replicas.unwrap_or(replicas);
    let copies = image.map(|image| kind.templates(seen, old, &manifest, &image));
    let (templates, image) = copies.transpose()?.unzip();
    Ok(Handover {
        old: old.key.clone(),
        old_uid: old.uid.clone(),
        old_spec: Some(old.spec_digest(seen)),
        new,
        manifest: Some(sized(&manifest, replicas)),
        replicas,
        autoscaling,
        api: old.api,
        image,
        templates: templates.unwrap_or_default(),
        ..Handover::default()
    })
}

/// Applies `--patch` and `--image`. Applying them twice changes nothing more.
pub(super) fn apply_options(manifest: &mut Value, intent: &Intent) -> Result<(), UsageError> {
    let api = PoolApi::of(manifest);
    if let Some(patch) = &intent.patch {
        let fields = patch.as_object().filter(|fields| {
            fields.iter().all(|(field, value)| match field.as_str() {
                "spec" | "metadata" => value.is_object(),
                other => ["apiVersion", "kind"].contains(&other),
            })
        });
        let annotations = patch["metadata"].get("annotations");
        if fields.is_none() || annotations.is_some_and(|annotations| !annotations.is_object()) {
            return Err(UsageError::new(
                format!("the --patch file is not a merge patch for a {}", api.info().object_kind),
                "write the fields to change under `spec:` or `metadata:`, with null for those to remove",
            ));
        }
        let before = manifest.clone();
        api.kind().apply_patch(manifest, patch);
        for (field, fix) in [
            ("/spec/name", "use --new-name"),
            ("/spec/paused", "leave it out: a paused pool makes no machines"),
            ("/kind", "leave it out"),
            ("/metadata/name", "use --new-name"),
            ("/metadata/namespace", "leave it out: a pool lives beside its cluster"),
            ("/spec/clusterName", "leave it out: pods cannot move between clusters"),
            ("/spec/osImageStream", "use --to"),
            ("/spec/pausedUntil", "leave it out: a paused pool makes no machines"),
        ] {
            if manifest.pointer(field) != before.pointer(field) {
                let field = field[1..].replace('/', ".");
                return Err(UsageError::new(format!("the --patch file changes {field}"), fix));
            }
        }
    }
    intent
        .image
        .as_deref()
        .map_or(Ok(()), |image| api.kind().set_image(manifest, image, &intent.to))
}

/// The pool as a person would write it, without what servers and tools have added.
pub(super) fn as_written(pool: &NodePool) -> Value {
    let mut manifest = written(&pool.manifest, pool.gitops.is_some());
    pool.api.kind().complete_manifest(&mut manifest);
    manifest
}

/// Any object as a person would write it.
pub(super) fn manifest_as_written(manifest: &Value) -> Value {
    written(manifest, GitOpsOwner::from_metadata(&manifest["metadata"]).is_some())
}

fn written(manifest: &Value, is_tracked_by_label: bool) -> Value {
    let own = |field: &str| -> Map<String, Value> {
        let is_copied = |key: &str| {
            let is_listed =
                |entry: &&str| key == *entry || (entry.ends_with('/') && key.starts_with(entry));
            STILL_COPIED.contains(&key)
                || !(NOT_COPIED.iter().any(is_listed)
                    || (is_tracked_by_label && key == "app.kubernetes.io/instance"))
        };
        let all = manifest["metadata"][field].as_object().into_iter().flatten();
        all.filter(|(key, _)| is_copied(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    let identity = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];
    let mut written = only(manifest, identity);
    for (field, values) in ["labels", "annotations"].map(|field| (field, own(field))) {
        if !values.is_empty() {
            written["metadata"][field] = values.into();
        }
    }
    written["spec"] = manifest["spec"].clone();
    written
}

fn copy(old: &NodePool, name: &str) -> Value {
    let lineage: Vec<&str> =
        old.replaces().filter(|n| *n != &*old.key.name).chain([&*old.key.name]).collect();
    let annotations = json!({labels::REPLACES: lineage.join(","), PAUSED: null});
    merged(&as_written(old), &json!({"metadata": {"name": name, "annotations": annotations}}))
}

fn require_valid_name(api: PoolApi, name: &str) -> Result<(), UsageError> {
    if name.len() <= LONGEST_NAME && is_subdomain(name) {
        return Ok(());
    }
    Err(UsageError::new(
        format!("{name:?} cannot name a {}", api.info().object_kind),
        format!(
            "give --new-name up to {LONGEST_NAME} lowercase letters, digits and hyphens, with no \
             hyphen at either end"
        ),
    ))
}
