//! Machines of one stream, on Docker or Cluster API. The field names are HyperShift's.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::skip_serializing_none;

use super::{BootImageEntry, Platform};
use crate::machine_configuration::StreamRef;
use crate::{NameRef, schema};

/// On each Node, the name of its pool.
pub const NODE_POOL_LABEL: &str = "osstream.dev/nodePool";
/// On each Node, the stream whose image it runs.
pub const NODE_STREAM_ANNOTATION: &str = "osstream.dev/stream";

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "osstream.dev",
    version = "v1alpha1",
    category = "osstream",
    derive = "PartialEq",
    derive = "Default",
    kind = "NodePool",
    shortname = "osnp",
    namespaced,
    status = "NodePoolStatus",
    doc = "Machines that run one OS stream and one Kubernetes version, on Docker or Cluster API.",
    validation = (
        "size(self.metadata.name) <= 63",
        "the name becomes a label value, so keep it to 63 characters"
    ),
    scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.replicas"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(name = "Platform", type_ = "string", json_path = ".spec.platform.type"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Available", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Updated", type_ = "integer", json_path = ".status.updatedReplicas"),
    printcolumn(name = "Stream", type_ = "string", json_path = ".status.osImageStream.name"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Distribution", type_ = "string", json_path = ".status.distributionVersion"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(transform = spec_rules)]
/// The machines to keep.
pub struct NodePoolSpec {
    /// The Cluster API Cluster, in this namespace, that the nodes join. Docker nodes join the
    /// cluster that holds the pool, and this name only groups their pools.
    #[schemars(length(min = 1, max = 63), transform = cluster_name)]
    pub cluster_name: String,
    /// The Kubernetes version, such as v1.34.0. Give this or distributionVersion.
    #[schemars(length(max = 128), regex(pattern = SEMVER))]
    pub version: Option<String>,
    /// A distribution's own version, such as v4.17.0, from which the Kubernetes version follows.
    #[schemars(length(min = 1, max = 128))]
    pub distribution_version: Option<String>,
    /// Whose version distributionVersion is. It can be left out where only one distribution fits.
    #[schemars(length(min = 1, max = 63))]
    pub distribution: Option<String>,
    /// The stream to run. Without it the pool keeps the default that it started with.
    #[serde(default)]
    #[schemars(schema_with = "stream")]
    pub os_image_stream: Option<StreamRef>,
    /// The image of each stream. The first entry that fits wins, and comes before the catalog.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), transform = schema::atomic_list)]
    pub boot_images: Vec<BootImageEntry>,
    /// The StreamCatalog, in this namespace, that has the boot images and the default stream. The
    /// ClusterStreamCatalog if unset.
    pub catalog: Option<NameRef>,
    /// The machines' architecture.
    #[serde(default)]
    #[schemars(transform = schema::immutable)]
    pub arch: Architecture,
    /// Who supplies the machines.
    pub platform: Platform,
    /// The number of machines. With neither this nor autoScaling there are none.
    #[schemars(range(min = 0, max = MAX_REPLICAS))]
    pub replicas: Option<i32>,
    /// Bounds within which the cluster autoscaler sets the number of machines.
    pub auto_scaling: Option<AutoScaling>,
    /// How a change reaches the machines.
    #[serde(default)]
    pub management: Management,
    /// Labels that each Node gets once, when it joins.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "labels")]
    pub node_labels: BTreeMap<String, String>,
    /// Taints that each Node gets once, when it joins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50), transform = schema::keyed_by(&["key", "effect"]))]
    pub taints: Vec<Taint>,
    /// ConfigMaps, in this namespace, whose key config holds MachineConfigs and
    /// ContainerRuntimeConfigs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10), transform = schema::atomic_list)]
    pub config: Vec<NameRef>,
    /// "true", or an RFC 3339 time: until then no machine is made, changed or removed.
    #[schemars(length(max = 35), transform = pause)]
    pub paused_until: Option<String>,
    /// How long a machine may take to become a ready Node before it is reported. 600 if unset.
    #[schemars(range(min = 1))]
    pub node_startup_timeout_seconds: Option<i32>,
}

const SEMVER: &str =
    r"^v?(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$";
/// Kubernetes' own limit on a cluster's nodes.
const MAX_REPLICAS: i32 = 5000;
const LABEL_KEY: &str =
    r"^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    #[default]
    Amd64,
    Arm64,
    Ppc64le,
    S390x,
}

impl Architecture {
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
            Self::Ppc64le => "ppc64le",
            Self::S390x => "s390x",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = bounds)]
pub struct AutoScaling {
    /// The fewest machines, and the number that a new pool starts with.
    #[schemars(range(min = 0))]
    pub min: i32,
    /// The most machines.
    #[schemars(range(min = 1, max = MAX_REPLICAS))]
    pub max: i32,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Management {
    /// Replace makes new machines. InPlace keeps each Node, and changes what it runs.
    #[serde(default)]
    #[schemars(transform = schema::immutable)]
    pub upgrade_type: UpgradeType,
    /// For Replace.
    pub replace: Option<ReplaceUpgrade>,
    /// For InPlace.
    pub in_place: Option<InPlaceUpgrade>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeType {
    #[default]
    Replace,
    InPlace,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplaceUpgrade {
    /// With OnDelete, a machine is replaced only when you delete it.
    #[serde(default)]
    pub strategy: ReplaceStrategy,
    /// The pace of RollingUpdate.
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReplaceStrategy {
    #[default]
    RollingUpdate,
    OnDelete,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    /// Machines above the wanted number: a count, or a percentage rounded up. 1 if unset.
    #[serde(default)]
    #[schemars(schema_with = "share")]
    pub max_surge: Option<IntOrString>,
    /// Machines missing from the wanted number: a count, or a percentage rounded down. 0 if unset.
    #[serde(default)]
    #[schemars(schema_with = "share")]
    pub max_unavailable: Option<IntOrString>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InPlaceUpgrade {
    /// Nodes that may be down at once: a count, or a percentage rounded down. At least 1.
    #[serde(default)]
    #[schemars(schema_with = "share")]
    pub max_unavailable: Option<IntOrString>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    #[schemars(length(max = 317), regex(pattern = LABEL_KEY))]
    pub key: String,
    #[schemars(length(max = 63), regex(pattern = LABEL_VALUE))]
    pub value: Option<String>,
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
}

/// What the machines run.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The generation of the spec that this status answers.
    pub observed_generation: Option<i64>,
    /// Machines whose Node is ready.
    #[serde(default)]
    pub replicas: i32,
    /// The desired number of machines. With autoScaling, the spec does not give it.
    pub desired_replicas: Option<i32>,
    /// Machines that run the target.
    #[serde(default)]
    pub updated_replicas: i32,
    /// The last Kubernetes version that reached every machine. Never a distribution's.
    pub version: Option<String>,
    /// The distribution's version that went with it.
    pub distribution_version: Option<String>,
    /// The stream of over half of the nodes. It does not prove that a move is complete.
    pub os_image_stream: Option<StreamRef>,
    /// The last spec that passed every check, resolved. New machines are made from it.
    pub target: Option<NodePoolTarget>,
    /// HyperShift's types, and Degraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolTarget {
    /// The Kubernetes version.
    pub version: String,
    /// The distribution's version that it follows from.
    pub distribution_version: Option<String>,
    /// Absent for a pool that has no stream.
    pub stream: Option<String>,
    /// The boot image. Absent where the template's own is used.
    pub image: Option<String>,
    /// A digest of the documents in spec.config. Absent where there are none.
    pub config: Option<String>,
}

fn spec_rules(spec: &mut Schema) {
    for (rule, message) in [
        (
            "has(self.version) != has(self.distributionVersion)",
            "give either version or distributionVersion, never both",
        ),
        (
            "!has(self.distribution) || has(self.distributionVersion)",
            "distribution goes with distributionVersion",
        ),
        ("!has(self.replicas) || !has(self.autoScaling)", "give replicas or autoScaling, not both"),
        (
            "!has(oldSelf.osImageStream) || has(self.osImageStream)",
            "osImageStream cannot be removed once set; create a new NodePool instead",
        ),
    ] {
        schema::rule(spec, rule, message);
    }
}

/// Names such as `rhel-9` and `rhel-10` are of one family, whose number may not fall.
fn stream(_: &mut SchemaGenerator) -> Schema {
    let numbered = |name: &str| format!("{name}.matches('-[0-9]{{1,9}}$')");
    let family = |name: &str| format!("{name}.substring(0, {name}.lastIndexOf('-'))");
    let number = |name: &str| format!("int({name}.substring({name}.lastIndexOf('-') + 1))");
    let both = |part: &dyn Fn(&str) -> String, test| [part("self"), part("oldSelf")].join(test);
    let falls = [both(&numbered, " && "), both(&family, " == "), both(&number, " < ")].join(" && ");
    let mut name = schemars::json_schema!({
        "description": "Such as rhel-10. Within one family, the number can only rise.",
        "type": "string",
        "x-kubernetes-validations": [{
            "rule": format!("!({falls})"),
            "messageExpression": "'OS stream downgrade from ' + oldSelf + ' to ' + self + \
                                  ' is not allowed; create a new NodePool instead'",
        }],
    });
    schema::required_subdomain(&mut name);
    schemars::json_schema!({ "type": "object", "required": ["name"], "properties": { "name": name } })
}

fn cluster_name(name: &mut Schema) {
    name.insert("pattern".into(), json!("^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"));
    schema::immutable(name);
}

fn bounds(bounds: &mut Schema) {
    schema::rule(bounds, "self.max >= self.min", "max must be at least min");
}

fn pause(until: &mut Schema) {
    let time = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)";
    let rule = format!("self.matches(r'^(true|false|{time})$')");
    schema::rule(until, &rule, "write true, false or a time such as 2030-01-31T06:00:00Z");
}

fn share(generator: &mut SchemaGenerator) -> Schema {
    let mut share = schema::int_or_string(generator);
    share.insert("pattern".into(), json!("^(100|[0-9]{1,2})%$"));
    share.insert("minimum".into(), json!(0));
    share
}

fn labels(_: &mut SchemaGenerator) -> Schema {
    schemars::json_schema!({
        "type": "object",
        "maxProperties": 100,
        "additionalProperties": { "type": "string", "maxLength": 63, "pattern": LABEL_VALUE },
        "x-kubernetes-validations": [{
            "rule": "self.all(key, !format.qualifiedName().validate(key).hasValue())",
            "message": "each key must be a label's key, such as example.com/tier",
        }],
    })
}
