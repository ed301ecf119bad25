//! A pool of machines, of any [`PoolApi`]. A cluster has few, and a faithful clone needs every
//! field, so the manifest is kept beside the facts.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Amount, ClusterApiObject, Condition, Key, Labels, Name, ObjectRef, PoolApi, Taint, TaintEffect,
    cluster_api, labels,
};

/// Conditions on which the controller of a NodePool stops making machines.
const FATAL_CONDITIONS: [&str; 3] =
    ["ValidMachineConfig", "ValidPlatformImage", "ValidReleaseImage"];

/// Conditions whose message says why machines are not coming.
const COMPLAINTS: [&str; 8] = [
    "ValidArchPlatform",
    "SupportedVersionSkew",
    "AllMachinesReady",
    "AllNodesHealthy",
    "TopologyReconciled",
    "MachinesReady",
    "MachineSetReady",
    "Available",
];

const UPDATE_CONDITIONS: [&str; 4] =
    ["UpdatingVersion", "UpdatingConfig", "UpdatingPlatformMachineTemplate", "RollingOut"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePool {
    pub api: PoolApi,
    pub key: Key,
    pub uid: Name,
    pub generation: i64,
    pub deleting: bool,
    pub cluster: Name,
    pub spec_stream: Option<Name>,
    pub status_stream: Option<Name>,
    pub release_image: Name,
    /// `status.version`, or the version in a MachineDeployment's template.
    pub version: Option<Name>,
    pub arch: Name,
    pub platform: Name,
    pub size: PoolSize,
    /// The size that an autoscaler has given a MachineDeployment.
    pub scaled_to: Option<u32>,
    /// The machines that have a ready node.
    pub available: u32,
    pub upgrade: Upgrade,
    pub paused_until: Option<Name>,
    /// The ConfigMaps of `spec.config` and `spec.tuningConfig`.
    pub config: Vec<Name>,
    pub tuning: Vec<Name>,
    pub node_labels: Labels,
    pub taints: Vec<Taint>,
    pub conditions: Vec<Condition>,
    pub gitops: Option<GitOpsOwner>,
    /// The field manager, other than us, that last wrote to its spec.
    pub last_manager: Option<Name>,
    /// The image in a MachineDeployment's template; empty where that names none.
    pub image: Option<Name>,
    /// The MachineDeployment itself, which a topology entry may not have yet.
    pub deployment: Option<Arc<ClusterApiObject>>,
    pub manifest: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolSize {
    Fixed(u32),
    Autoscaled(Autoscaling),
}

impl Default for PoolSize {
    fn default() -> Self {
        Self::Fixed(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Autoscaling {
    pub min: u32,
    pub max: u32,
}

/// How a NodePool's controller gives existing machines a new configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upgrade {
    Replace { surge: Amount, unavailable: Amount },
    ReplaceOnDelete,
    InPlace { unavailable: Amount },
}

impl Default for Upgrade {
    fn default() -> Self {
        Self::Replace { surge: Amount::Count(1), unavailable: Amount::Count(0) }
    }
}

/// The tool that applies an object from Git, and will undo other people's changes to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitOpsOwner {
    pub tool: Name,
    pub application: Name,
}

impl GitOpsOwner {
    pub fn from_metadata(metadata: &Value) -> Option<Self> {
        let label = |key: &str| metadata["labels"][key].as_str();
        let managed_by = |prefix: &str| {
            items(&metadata["managedFields"])
                .any(|entry| entry["manager"].as_str().is_some_and(|m| m.starts_with(prefix)))
        };
        // Helm sets `app.kubernetes.io/instance` too, so alone it proves nothing.
        let argo = (metadata["annotations"]["argocd.argoproj.io/tracking-id"].as_str())
            .and_then(|id| id.split(':').next())
            .or(label("argocd.argoproj.io/instance"))
            .or(managed_by("argocd").then(|| label("app.kubernetes.io/instance").unwrap_or("")));
        let flux =
            label("kustomize.toolkit.fluxcd.io/name")
                .or(label("helm.toolkit.fluxcd.io/name"))
                .or((managed_by("kustomize-controller") || managed_by("helm-controller"))
                    .then_some(""));
        let (tool, application) = argo.map(|a| ("Argo CD", a)).or(flux.map(|a| ("Flux", a)))?;
        Some(Self { tool: tool.into(), application: application.into() })
    }
}

impl std::fmt::Display for GitOpsOwner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &*self.application {
            "" => f.write_str(&self.tool),
            application => write!(f, "{} ({application})", self.tool),
        }
    }
}

impl Condition {
    /// The conditions in an object's `status`.
    pub fn list(status: &Value) -> Vec<Self> {
        let read = |condition: &Value| Self {
            kind: text(&condition["type"]).unwrap_or_default(),
            holds: match &condition["status"] {
                Value::Bool(holds) => Some(*holds),
                status => status.as_str().and_then(|s| s.to_ascii_lowercase().parse().ok()),
            },
            reason: text(&condition["reason"]).unwrap_or_default(),
            message: text(&condition["message"]).unwrap_or_default(),
            observed_generation: condition["observedGeneration"].as_i64(),
        };
        items(&status["conditions"]).map(read).collect()
    }
}

impl NodePool {
    /// Fails with the field at fault and what it should hold.
    pub fn from_manifest(mut manifest: Value) -> Result<Self, String> {
        let gitops = GitOpsOwner::from_metadata(&manifest["metadata"]);
        let last_manager = items(&manifest["metadata"]["managedFields"])
            .filter(|entry| {
                entry["manager"] != "osstream" && !entry["fieldsV1"]["f:spec"].is_null()
            })
            .max_by_key(|entry| entry["time"].as_str())
            .and_then(|entry| text(&entry["manager"]));
        if let Some(Value::Object(metadata)) = manifest.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        let (metadata, spec, status) =
            (&manifest["metadata"], &manifest["spec"], &manifest["status"]);
        let names = |list: &Value| items(list).filter_map(|item| text(&item["name"])).collect();
        let pool = Self {
            api: PoolApi::of(&manifest),
            key: Key::new(
                text(&metadata["namespace"]).unwrap_or_default(),
                text(&metadata["name"]).ok_or("metadata.name is missing")?,
            ),
            uid: text(&metadata["uid"]).unwrap_or_default(),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            deleting: !metadata["deletionTimestamp"].is_null(),
            cluster: text(&spec["clusterName"]).ok_or("spec.clusterName is missing")?,
            spec_stream: stream(&spec["osImageStream"]),
            status_stream: stream(&status["osImageStream"]),
            release_image: text(&spec["release"]["image"]).unwrap_or_default(),
            version: text(&status["version"]),
            arch: text(&spec["arch"]).unwrap_or_else(|| "amd64".into()),
            platform: text(&spec["platform"]["type"]).unwrap_or_default(),
            size: size(spec)?,
            scaled_to: None,
            available: number(&status["replicas"], "status.replicas")?,
            upgrade: upgrade(&spec["management"]),
            paused_until: scalar(&spec["pausedUntil"]),
            config: names(&spec["config"]),
            tuning: names(&spec["tuningConfig"]),
            node_labels: (spec["nodeLabels"].as_object().into_iter().flatten())
                .map(|(key, value)| (key.as_str(), scalar(value).unwrap_or_default()))
                .collect(),
            taints: items(&spec["taints"]).map(taint).collect::<Result<_, _>>()?,
            conditions: Condition::list(status),
            gitops,
            last_manager,
            image: None,
            deployment: None,
            manifest,
        };
        if pool.api.is_deployment() { cluster_api::read_deployment(pool) } else { Ok(pool) }
    }

    pub fn object(&self) -> ObjectRef {
        self.api.object(&self.key)
    }

    /// The cluster that its nodes join. `None` for the one that holds the pool.
    pub fn home(&self) -> Option<Key> {
        let is_local = self.api == PoolApi::Own && &*self.platform == "Docker";
        (!is_local).then(|| self.key.sibling(self.cluster.clone()))
    }

    /// The other names that people know a topology's pool by: its entry's and its deployment's.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        let made = self.deployment.as_ref().map(|made| &*made.object.name);
        let entry = self.manifest["spec"]["name"].as_str();
        entry.into_iter().chain(made).filter(|_| self.api == PoolApi::Topology)
    }

    /// Rises with each write of ours. An annotation holds a MachineDeployment's autoscaling, and
    /// does not count toward its generation.
    pub fn revision(&self) -> i64 {
        let stored = self.manifest["metadata"]["resourceVersion"].as_str();
        let stored = stored.filter(|_| self.api.is_deployment()).and_then(|text| text.parse().ok());
        stored.unwrap_or(self.generation)
    }

    /// Whether it asks for this stream, or was made for this image.
    pub fn aims_at(&self, target: &str) -> bool {
        self.spec_stream.as_deref() == Some(target)
            || self.image.as_deref().or(self.annotation(labels::IMAGE)) == Some(target)
    }

    /// The condition on which its controller has given up.
    pub fn fatal_condition(&self) -> Option<&Condition> {
        self.failing(&FATAL_CONDITIONS).next()
    }

    /// What its controller says of machines that are not coming.
    pub fn complaint(&self) -> Option<String> {
        let failed = self.failing(&COMPLAINTS).find(|condition| !condition.message.is_empty())?;
        Some(format!("{}=False: {}", failed.kind, failed.message))
    }

    fn failing(&self, kinds: &'static [&str]) -> impl Iterator<Item = &Condition> {
        let conditions = kinds.iter().filter_map(|kind| self.condition(kind));
        conditions.filter(|condition| condition.holds == Some(false))
    }

    /// The condition that says that its controller is replacing or updating nodes.
    pub fn update_under_way(&self) -> Option<&'static str> {
        let holds = |kind: &&str| self.condition(kind).is_some_and(|c| c.holds == Some(true));
        UPDATE_CONDITIONS.into_iter().find(holds)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.manifest["metadata"]["annotations"][key].as_str()
    }

    /// The names of the pools that this one took over from, oldest first.
    pub fn replaces(&self) -> impl Iterator<Item = &str> {
        self.annotation(labels::REPLACES).into_iter().flat_map(|names| names.split(','))
    }

    /// The condition, unless it describes an earlier generation of the spec.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| {
            &*condition.kind == kind
                && condition.observed_generation.is_none_or(|g| g == 0 || g >= self.generation)
        })
    }

    pub fn is_paused(&self, now: Timestamp) -> bool {
        self.paused_until.as_deref().is_some_and(|until| {
            until.eq_ignore_ascii_case("true") || until.parse().is_ok_and(|t: Timestamp| t > now)
        })
    }

    /// How many nodes it has, or is about to have.
    pub fn replicas(&self) -> u32 {
        match self.size {
            PoolSize::Fixed(replicas) => replicas,
            PoolSize::Autoscaled(range) => self.scaled_to.unwrap_or(self.available).max(range.min),
        }
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> Option<Name> {
    value.as_str().filter(|text| !text.is_empty()).map(Name::from)
}

/// Hand-written YAML leaves `true` and `1` unquoted where the schema wants a string.
pub(super) fn scalar(value: &Value) -> Option<Name> {
    match value {
        Value::Bool(_) | Value::Number(_) => Some(value.to_string().into()),
        _ => text(value),
    }
}

/// The API has `{name}`; upstream's manual prints a bare string.
fn stream(value: &Value) -> Option<Name> {
    text(&value["name"]).or_else(|| text(value))
}

pub(super) fn number(value: &Value, field: &str) -> Result<u32, String> {
    match Amount::from_json(value) {
        Some(Amount::Count(count)) => Ok(count),
        None if value.is_null() => Ok(0),
        _ => Err(format!("{field} is {value}, but must be a whole number from 0")),
    }
}

fn size(spec: &Value) -> Result<PoolSize, String> {
    Ok(match &spec["autoScaling"] {
        Value::Null => PoolSize::Fixed(number(&spec["replicas"], "spec.replicas")?),
        range => PoolSize::Autoscaled(Autoscaling {
            min: number(&range["min"], "spec.autoScaling.min")?,
            max: number(&range["max"], "spec.autoScaling.max")?,
        }),
    })
}

fn upgrade(management: &Value) -> Upgrade {
    let amount = |value, default| Amount::from_json(value).unwrap_or(Amount::Count(default));
    let replace = &management["replace"];
    if management["upgradeType"] == "InPlace" {
        Upgrade::InPlace { unavailable: amount(&management["inPlace"]["maxUnavailable"], 1) }
    } else if replace["strategy"] == "OnDelete" {
        Upgrade::ReplaceOnDelete
    } else {
        Upgrade::Replace {
            surge: amount(&replace["rollingUpdate"]["maxSurge"], 1),
            unavailable: amount(&replace["rollingUpdate"]["maxUnavailable"], 0),
        }
    }
}

pub(super) fn taint(taint: &Value) -> Result<Taint, String> {
    Ok(Taint {
        key: text(&taint["key"]).ok_or("a taint in spec.taints has no key")?,
        value: scalar(&taint["value"]).unwrap_or_default(),
        effect: (taint["effect"].as_str().and_then(TaintEffect::parse))
            .ok_or("a taint's effect must be NoSchedule, PreferNoSchedule or NoExecute")?,
    })
}
