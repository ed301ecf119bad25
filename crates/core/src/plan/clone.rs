//! A pool's faithful copy: all that configures machines, and nothing of the original's
//! identity, progress or owners.

use serde_json::{Map, Value, json};

use super::{Intent, UsageError, boot_pin, deployment, node_pool};
use crate::distribution::{DISTRIBUTION, DISTRIBUTION_VERSION, EMULATED_VERSION};
use crate::merge_patch::{merged, only};
use crate::migration::{Handover, PoolChange};
use crate::model::cluster_api::{PAUSED, digest, topology};
use crate::model::{
    GitOpsOwner, Key, Name, NodePool, PoolApi, PoolSize, Snapshot, is_subdomain, labels,
};
use crate::stream::{NODE_POOL_STREAMS, RHEL_10};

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

/// These say what the pool is, and not what was done to it.
const STILL_COPIED: [&str; 3] = [DISTRIBUTION, DISTRIBUTION_VERSION, EMULATED_VERSION];

/// `workers` and `workers-rhel-9` both become `workers-rhel-10`. An image gives a digest in place
/// of a stream's name. For a topology it is the name of the entry.
pub(super) fn name(old: &NodePool, intent: &Intent, taken: &[&Name]) -> Name {
    let full = old.aliases().next().unwrap_or(&old.key.name);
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

/// What a clone of this name is known by.
pub(super) fn key(old: &NodePool, name: &str) -> Key {
    match old.api {
        PoolApi::Topology => old.key.sibling(topology::pool_name(&old.cluster, name)),
        _ => old.key.sibling(name),
    }
}

/// The same from the manifest in a record.
pub(super) fn key_name(clone: &Option<Value>, name: &str) -> Name {
    let entry = clone.as_ref().filter(|clone| PoolApi::of(clone) == PoolApi::Topology);
    let cluster = entry.and_then(|entry| entry["spec"]["clusterName"].as_str());
    cluster.map_or(name.into(), |cluster| topology::pool_name(cluster, name))
}

pub(super) fn sized(manifest: &Value, replicas: u32) -> Value {
    merged(manifest, &PoolChange::Size(replicas).patch_for(PoolApi::of(manifest)))
}

pub(super) fn handover(
    seen: &Snapshot,
    old: &NodePool,
    name: &str,
    nodes: usize,
    intent: &Intent,
) -> Result<Handover, UsageError> {
    require_valid_name(old.api, name)?;
    let new = key(old, name);
    let mut manifest = copy(old, &new.name);
    let image =
        old.api.is_deployment().then(|| deployment::image(seen, old, intent)).transpose()?;
    match &image {
        Some(image) => deployment::adapt(seen, old, &mut manifest, name, image, intent)?,
        None => {
            let stream = json!({"osImageStream": {"name": intent.to}, "pausedUntil": null});
            json_patch::merge(&mut manifest, &json!({"spec": stream}));
        }
    }
    if intent.keep.is_some() && &*intent.to == RHEL_10 {
        omit_runc_config(seen, old, &mut manifest);
    }
    // An entry without replicas has as many machines as someone gave its deployment.
    if let (PoolSize::Fixed(replicas), PoolApi::Topology) = (old.size, old.api) {
        manifest = sized(&manifest, replicas);
    }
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
    let copies = image.map(|image| deployment::template_copies(seen, old, &manifest, &image));
    let (templates, image) = copies.transpose()?.unzip();
    Ok(Handover {
        old: old.key.clone(),
        old_uid: old.uid.clone(),
        new,
        manifest: Some(sized(&manifest, replicas)),
        replicas,
        autoscaling,
        api: old.api,
        image,
        templates: templates.unwrap_or_default(),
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
                format!("the --patch file is not a merge patch for a {}", api.kind()),
                "write the fields to change under `spec:` or `metadata:`, with null for those to remove",
            ));
        }
        let before = manifest.clone();
        json_patch::merge(manifest, patch);
        // A merge patch replaces a list whole, and would take the image's variable with it.
        let overrides = before.pointer(topology::OVERRIDES).and_then(Value::as_array);
        if api == PoolApi::Topology {
            topology::add_overrides(manifest, overrides.into_iter().flatten());
        }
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
    match intent.image.as_deref() {
        Some(image) if api.is_deployment() => {
            json_patch::merge(
                manifest,
                &json!({"metadata": {"annotations": {labels::IMAGE: image}}}),
            );
            Ok(())
        }
        Some(_) if intent.names_image_only() => Err(UsageError::new(
            "a NodePool names its stream, and --image alone gives none",
            "add --to STREAM",
        )),
        Some(image) => boot_pin::set(manifest, image),
        None => Ok(()),
    }
}

/// The pool as a person would write it, without what servers and tools have added.
pub(super) fn as_written(pool: &NodePool) -> Value {
    let mut manifest = written(&pool.manifest, pool.gitops.is_some());
    if pool.api.is_hypershift() {
        let kind = json!({"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "NodePool"});
        json_patch::merge(&mut manifest, &kind);
    }
    manifest
}

/// The same for any object.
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

/// With `--keep`, what needs runc stays behind, and so does the setting.
fn omit_runc_config(seen: &Snapshot, old: &NodePool, manifest: &mut Value) {
    let selects_runc = |entry: &Value| {
        let config_map = old.key.sibling(entry["name"].as_str().unwrap_or("")).of_kind("ConfigMap");
        seen.host.get(&config_map).is_some_and(|config| config.selects_runc)
    };
    if let Some(Value::Array(entries)) = manifest.pointer_mut("/spec/config") {
        entries.retain(|entry| !selects_runc(entry));
    }
}

fn require_valid_name(api: PoolApi, name: &str) -> Result<(), UsageError> {
    if name.len() <= LONGEST_NAME && is_subdomain(name) {
        return Ok(());
    }
    Err(UsageError::new(
        format!("{name:?} cannot name a {}", api.kind()),
        format!(
            "give --new-name up to {LONGEST_NAME} lowercase letters, digits and hyphens, with no \
             hyphen at either end"
        ),
    ))
}
