//! A NodePool's faithful copy: all that configures machines, and nothing of the original's
//! identity, progress or owners.

use serde_json::{Map, Value, json};

use super::{Intent, UsageError, boot_pin, node_pool};
use crate::migration::Handover;
use crate::model::{Name, NodePool, PoolSize, Snapshot, labels};
use crate::stream::{NODE_POOL_STREAMS, RHEL_10};

/// The name becomes a label value on every node, which admission does not check.
const LONGEST_NAME: usize = 63;

/// Keys, or with a final slash prefixes, that would make the clone look rolled out, or owned.
const NOT_COPIED: [&str; 12] = [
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

/// `workers` and `workers-rhel-9` both become `workers-rhel-10`.
pub(super) fn name(old: &NodePool, to: &str, taken: &[&Name]) -> Name {
    let full = &*old.key.name;
    let suffixes = NODE_POOL_STREAMS
        .iter()
        .flat_map(|s| [format!("-{s}"), format!("-{}", s.replace('-', ""))]);
    let base = suffixes.filter_map(|suffix| full.strip_suffix(&suffix)).next().unwrap_or(full);
    let plain = format!("{base}-{to}");
    if plain.len() <= LONGEST_NAME && plain != full && taken.iter().all(|name| ***name != plain) {
        return plain.into();
    }
    // FNV-1a, since the name must be the same in every run and release.
    let hash = full
        .bytes()
        .fold(0x811c_9dc5_u32, |h, byte| (h ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let start: String = base.chars().take(LONGEST_NAME.saturating_sub(to.len() + 10)).collect();
    format!("{}-{hash:08x}-{to}", start.trim_end_matches(['-', '.'])).into()
}

pub(super) fn handover(
    seen: &Snapshot,
    old: &NodePool,
    name: &str,
    nodes: usize,
    intent: &Intent,
) -> Result<Handover, UsageError> {
    require_valid_name(name)?;
    let mut manifest = copy(old, name, &intent.to);
    if intent.keep.is_some() && &*intent.to == RHEL_10 {
        omit_runc_config(seen, old, &mut manifest);
    }
    apply_options(&mut manifest, intent)?;
    let patched_size =
        intent.patch.as_ref().is_some_and(|patch| !patch["spec"]["replicas"].is_null());
    if patched_size {
        manifest["spec"]["autoScaling"] = Value::Null;
    }
    let (replicas, autoscaling) = match node_pool::read_planned(&manifest)?.size {
        PoolSize::Fixed(replicas) => (replicas, None),
        PoolSize::Autoscaled(range) => {
            (old.replicas().max(nodes as u32).min(range.max).max(range.min), Some(range))
        }
    };
    let replicas = intent.replicas.unwrap_or(replicas);
    json_patch::merge(&mut manifest, &json!({"spec": {"replicas": replicas, "autoScaling": null}}));
    Ok(Handover {
        old: old.key.clone(),
        old_uid: old.uid.clone(),
        new: old.key.sibling(name),
        manifest: Some(manifest),
        replicas,
        autoscaling,
    })
}

/// Applies `--patch` and `--image`. Applying them twice changes nothing more.
pub(super) fn apply_options(manifest: &mut Value, intent: &Intent) -> Result<(), UsageError> {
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
                "the --patch file is not a merge patch for a NodePool",
                "write the fields to change under `spec:` or `metadata:`, with null for those to remove",
            ));
        }
        let before = manifest.clone();
        json_patch::merge(manifest, patch);
        for (field, fix) in [
            ("/kind", "leave it out"),
            ("/metadata/name", "use --new-name"),
            ("/metadata/namespace", "leave it out: a pool lives beside its HostedCluster"),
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
    intent.image.as_deref().map_or(Ok(()), |image| boot_pin::set(manifest, image))
}

/// The pool as a person would write it, without what servers and tools have added.
pub(super) fn as_written(pool: &NodePool) -> Value {
    let tracked_by_label = pool.gitops.is_some();
    let own = |field: &str| -> Map<String, Value> {
        let is_copied = |key: &str| {
            let is_listed =
                |entry: &&str| key == *entry || (entry.ends_with('/') && key.starts_with(entry));
            !(NOT_COPIED.iter().any(is_listed)
                || (tracked_by_label && key == "app.kubernetes.io/instance"))
        };
        let all = pool.manifest["metadata"][field].as_object().into_iter().flatten();
        all.filter(|(key, _)| is_copied(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    let mut metadata = json!({"name": pool.key.name, "namespace": pool.key.namespace});
    for (field, values) in ["labels", "annotations"].map(|field| (field, own(field))) {
        if !values.is_empty() {
            metadata[field] = values.into();
        }
    }
    json!({
        "apiVersion": "hypershift.openshift.io/v1beta1",
        "kind": "NodePool",
        "metadata": metadata,
        "spec": pool.manifest["spec"],
    })
}

fn copy(old: &NodePool, name: &str, to: &str) -> Value {
    let lineage: Vec<&str> =
        old.replaces().filter(|n| *n != &*old.key.name).chain([&*old.key.name]).collect();
    let mut manifest = as_written(old);
    let changes = json!({
        "metadata": {"name": name, "annotations": {labels::REPLACES: lineage.join(",")}},
        "spec": {"osImageStream": {"name": to}, "pausedUntil": null},
    });
    json_patch::merge(&mut manifest, &changes);
    manifest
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

fn require_valid_name(name: &str) -> Result<(), UsageError> {
    let is_label = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
    };
    if name.len() <= LONGEST_NAME && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(UsageError::new(
        format!("{name:?} cannot name a NodePool"),
        format!(
            "give --new-name up to {LONGEST_NAME} lowercase letters, digits and hyphens, with no \
             hyphen at either end"
        ),
    ))
}
