//! The fields that HyperShift's NodePool and osstream's have in common.

pub(super) mod boot_pin;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::kind::Conditions;
use super::manifest::{Count, List, Scalar, Section, TaintSpec, Text, from_metadata, parse};
use super::{Request, UsageError};
use crate::model::json::text;
use crate::model::{
    Amount, Autoscaling, Condition, ManifestError, Name, NodePool, PoolApi, PoolSize, Snapshot,
    Upgrade,
};
use crate::stream::RHEL_10;

pub(super) const HOW_TO_UNPAUSE: &str = "remove its spec.pausedUntil";

pub(super) const CONDITIONS: Conditions = Conditions {
    fatal: &[
        "ValidMachineConfig",
        "ValidPlatformImage",
        "ValidReleaseImage",
        "ValidTuningConfig",
        "ValidMachineTemplate",
        "ValidArchPlatform",
    ],
    // It is false for a moment whenever the config is new, and has no status when that is invalid.
    fatal_reasons: &[("ValidGeneratedPayload", "InvalidConfig")],
    explaining: &["SupportedVersionSkew", "AllMachinesReady", "AllNodesHealthy", "Ready"],
    updating: &["UpdatingVersion", "UpdatingConfig", "UpdatingPlatformMachineTemplate"],
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    cluster_name: Text,
    os_image_stream: StreamRef,
    arch: Text,
    platform: Section<Platform>,
    replicas: Count,
    auto_scaling: Option<Section<Bounds>>,
    management: Section<Management>,
    paused_until: Scalar,
    config: List<NameRef>,
    node_labels: Section<BTreeMap<String, Scalar>>,
    taints: List<TaintSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    os_image_stream: StreamRef,
    version: Text,
    replicas: Count,
}

/// The API has `{name}`, but HyperShift's manual prints a bare string.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct StreamRef(Option<Name>);

impl From<Value> for StreamRef {
    fn from(value: Value) -> Self {
        Self(text(&value["name"]).or_else(|| text(&value)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NameRef {
    name: Text,
}

impl List<NameRef> {
    pub(super) fn names(&self) -> Vec<Name> {
        self.0.iter().filter_map(|entry| entry.name.get()).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    r#type: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Bounds {
    min: Count,
    max: Count,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Management {
    upgrade_type: Text,
    replace: Section<Replace>,
    in_place: Section<Pace>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Replace {
    strategy: Text,
    rolling_update: Section<Pace>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pace {
    max_surge: Value,
    max_unavailable: Value,
}

impl Management {
    fn upgrade(&self) -> Upgrade {
        let amount = |value, default| Amount::from_json(value).unwrap_or(Amount::Count(default));
        let rolling = &self.replace.rolling_update;
        if self.upgrade_type.is("InPlace") {
            Upgrade::InPlace { unavailable: amount(&self.in_place.max_unavailable, 1) }
        } else if self.replace.strategy.is("OnDelete") {
            Upgrade::ReplaceOnDelete
        } else {
            Upgrade::Replace {
                surge: amount(&rolling.max_surge, 1),
                unavailable: amount(&rolling.max_unavailable, 0),
            }
        }
    }
}

/// Whether this is a NodePool whose `apiVersion` starts with `group`.
pub(super) fn is_in_group(manifest: &Value, group: &str) -> bool {
    manifest["kind"].as_str().is_none_or(|kind| kind == "NodePool")
        && manifest["apiVersion"].as_str().is_some_and(|version| version.starts_with(group))
}

pub(super) fn read(api: PoolApi, manifest: Value) -> Result<NodePool, ManifestError> {
    let (spec, status): (Spec, Status) = (parse(&manifest["spec"]), parse(&manifest["status"]));
    let pool = from_metadata(api, manifest)?;
    Ok(NodePool {
        cluster: spec.cluster_name.required("spec.clusterName")?,
        spec_stream: spec.os_image_stream.0,
        status_stream: status.os_image_stream.0,
        version: status.version.get(),
        arch: spec.arch.get().unwrap_or_else(|| "amd64".into()),
        platform: spec.platform.r#type.get().unwrap_or_default(),
        size: match &spec.auto_scaling {
            None => PoolSize::Fixed(spec.replicas.or_zero("spec.replicas")?),
            Some(range) => PoolSize::Autoscaled(Autoscaling {
                min: range.min.or_zero("spec.autoScaling.min")?,
                max: range.max.or_zero("spec.autoScaling.max")?,
            }),
        },
        available: status.replicas.or_zero("status.replicas")?,
        upgrade: spec.management.upgrade(),
        paused_until: spec.paused_until.0,
        config: spec.config.names(),
        node_labels: (spec.node_labels.iter())
            .map(|(key, value)| (key.as_str(), value.0.clone().unwrap_or_default()))
            .collect(),
        taints: spec.taints.0.iter().map(TaintSpec::model).collect::<Result<_, _>>()?,
        conditions: Condition::list(&pool.manifest["status"]),
        ..pool
    })
}

pub(super) fn stream_patch(stream: &str) -> Value {
    json!({"spec": {"osImageStream": {"name": stream}}})
}

pub(super) fn pause_patch(paused: bool) -> Value {
    json!({"spec": {"pausedUntil": paused.then_some("true")}})
}

/// Size and autoscaling swap in one write: a pool with neither would have zero nodes.
pub(super) fn size_patch(replicas: u32) -> Value {
    json!({"spec": {"replicas": replicas, "autoScaling": null}})
}

pub(super) fn autoscale_patch(range: Autoscaling) -> Value {
    json!({"spec": {"replicas": null, "autoScaling": range}})
}

pub(super) fn explain_pause(pool: &NodePool, until: &str) -> (String, String) {
    let patch = pool.api.kubectl("patch", &pool.key);
    (
        format!("{} is paused (pausedUntil: {until}).", pool.object()),
        format!("{patch} --type merge -p '{{\"spec\":{{\"pausedUntil\":null}}}}'"),
    )
}

pub(super) fn set_image(manifest: &mut Value, image: &str, to: &str) -> Result<(), UsageError> {
    if image == to {
        let cause = "a NodePool names its stream, and --image alone gives none";
        return Err(UsageError::new(cause, "add --to STREAM"));
    }
    boot_pin::set(manifest, image)
}

pub(super) fn retarget_clone(
    seen: &Snapshot,
    old: &NodePool,
    clone: &mut Value,
    request: &Request,
) {
    json_patch::merge(clone, &stream_patch(request.to));
    json_patch::merge(clone, &pause_patch(false));
    if request.keeps_pods && request.to == RHEL_10 {
        omit_runc_config(seen, old, clone);
    }
}

/// With `--keep`, the pods that need runc stay on the old pool, so the clone goes without the
/// ConfigMaps that select runc.
fn omit_runc_config(seen: &Snapshot, old: &NodePool, clone: &mut Value) {
    let selects_runc = |entry: &Value| {
        let config_map = old.key.sibling(entry["name"].as_str().unwrap_or("")).of_kind("ConfigMap");
        seen.host.get(&config_map).is_some_and(|config| config.selects_runc)
    };
    if let Some(Value::Array(entries)) = clone.pointer_mut("/spec/config") {
        entries.retain(|entry| !selects_runc(entry));
    }
}
