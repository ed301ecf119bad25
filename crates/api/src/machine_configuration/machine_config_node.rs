//! One node's progress through an update.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{NameRef, schema};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    derive = "PartialEq",
    derive = "Default",
    kind = "MachineConfigNode",
    status = "MachineConfigNodeStatus",
    doc = "What one node should run, and how far its update has come.",
    validation = Rule::new("self.spec.node.name == self.metadata.name")
        .message("give it the name of its node, as in spec.node.name"),
    printcolumn(name = "PoolName", type_ = "string", json_path = ".spec.pool.name"),
    printcolumn(
        name = "DesiredConfig",
        type_ = "string",
        json_path = ".spec.configVersion.desired"
    ),
    printcolumn(
        name = "CurrentConfig",
        type_ = "string",
        json_path = ".status.configVersion.current"
    ),
    printcolumn(
        name = "Updated",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Updated")].status"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "UpdatePrepared",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="UpdatePrepared")].status"#,
        priority = 1
    ),
    printcolumn(
        name = "UpdateExecuted",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="UpdateExecuted")].status"#,
        priority = 1
    ),
    printcolumn(
        name = "UpdatePostActionComplete",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="UpdatePostActionComplete")].status"#,
        priority = 1
    ),
    printcolumn(
        name = "UpdateComplete",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="UpdateComplete")].status"#,
        priority = 1
    ),
    printcolumn(
        name = "Resumed",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Resumed")].status"#,
        priority = 1
    ),
    printcolumn(
        name = "UpdatedFilesAndOS",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="AppliedFilesAndOS")].status"#,
        priority = 1
    ),
    printcolumn(
        name = "CordonedNode",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Cordoned")].status"#,
        priority = 1
    ),
    printcolumn(
        name = "DrainedNode",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Drained")].status"#,
        priority = 1
    ),
    printcolumn(
        name = "RebootedNode",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="RebootedNode")].status"#,
        priority = 1
    ),
    printcolumn(
        name = "UncordonedNode",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Uncordoned")].status"#,
        priority = 1
    )
)]
/// The node and its target.
pub struct MachineConfigNodeSpec {
    /// The Node that this object follows.
    pub node: NameRef,
    /// The MachineConfigPool that owns the node.
    pub pool: NameRef,
    /// The configuration to reach.
    pub config_version: DesiredConfig,
    /// The layered image to reach, if the pool builds one.
    pub config_image: Option<DesiredImage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DesiredConfig {
    /// A rendered MachineConfig.
    #[schemars(transform = schema::subdomain)]
    pub desired: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DesiredImage {
    /// The image, by digest.
    #[schemars(transform = schema::pinned_image)]
    pub desired_image: String,
}

/// What the node reports.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineConfigNodeStatus {
    /// The generation of the spec that this status answers.
    #[schemars(range(min = 1), transform = schema::never_lower)]
    pub observed_generation: Option<i64>,
    /// One condition for each step of an update.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    #[schemars(extend("maxItems" = 20))]
    pub conditions: Vec<Condition>,
    /// The configuration that the node has, and the one that it works toward.
    pub config_version: Option<ConfigProgress>,
    /// The layered image that the node has, and the one that it works toward.
    pub config_image: Option<ImageProgress>,
    /// Progress in pulling each set of pinned images.
    #[schemars(length(max = 100), transform = schema::keyed_by(&["name"]))]
    pub pinned_image_sets: Option<Vec<PinnedImageSetProgress>>,
    /// Differences from the target that only a new machine can take on.
    #[schemars(length(min = 1, max = 32), transform = schema::keyed_by(&["fieldPath"]))]
    pub irreconcilable_changes: Option<Vec<IrreconcilableChange>>,
    /// Releases that the node serves to a cluster without a registry.
    pub internal_release_image: Option<InternalReleases>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigProgress {
    /// The rendered MachineConfig that is applied.
    #[schemars(transform = schema::subdomain)]
    pub current: Option<String>,
    /// The rendered MachineConfig that is being applied.
    #[schemars(transform = schema::subdomain)]
    pub desired: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct ImageProgress {
    /// The image that is booted.
    #[schemars(transform = schema::pinned_image)]
    pub current_image: Option<String>,
    /// The image that is being applied.
    #[schemars(transform = schema::pinned_image)]
    pub desired_image: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = generations_agree)]
pub struct PinnedImageSetProgress {
    /// The PinnedImageSet's name.
    #[schemars(transform = schema::subdomain)]
    pub name: String,
    /// The generation whose images are all on the node.
    #[schemars(range(min = 1), transform = schema::never_lower)]
    pub current_generation: Option<i32>,
    /// The generation that is being pulled.
    #[schemars(range(min = 1), transform = schema::never_lower)]
    pub desired_generation: Option<i32>,
    /// The latest generation that could not be pulled.
    #[schemars(range(min = 1), transform = schema::never_lower)]
    pub last_failed_generation: Option<i32>,
    /// Why that generation could not be pulled.
    #[schemars(length(max = 32768))]
    pub last_failed_generation_error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IrreconcilableChange {
    /// The field of the MachineConfig that differs.
    #[schemars(length(min = 1, max = 70), transform = spec_path)]
    pub field_path: String,
    /// How it differs.
    #[schemars(length(min = 1, max = 4096))]
    pub diff: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InternalReleases {
    /// One entry for each release bundle.
    #[schemars(length(min = 1, max = 32), transform = schema::keyed_by(&["name"]))]
    pub releases: Vec<InternalRelease>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InternalRelease {
    /// The bundle's name.
    #[schemars(length(min = 1, max = 64), transform = bundle_name)]
    pub name: String,
    /// Its release image, by digest.
    #[schemars(transform = schema::pinned_image_or_local)]
    pub image: Option<String>,
    /// Whether it can be pulled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    #[schemars(extend("minItems" = 1, "maxItems" = 5))]
    pub conditions: Vec<Condition>,
}

fn generations_agree(progress: &mut schemars::Schema) {
    for earlier in ["currentGeneration", "lastFailedGeneration"] {
        let rule = format!(
            "!has(self.{earlier}) || !has(self.desiredGeneration) \
             || self.{earlier} <= self.desiredGeneration"
        );
        schema::rule(progress, &rule, &format!("{earlier} is ahead of desiredGeneration"));
    }
    schema::rule(
        progress,
        "!has(self.lastFailedGeneration) || has(self.lastFailedGenerationError)",
        "say in lastFailedGenerationError why lastFailedGeneration failed",
    );
}

fn spec_path(path: &mut schemars::Schema) {
    schema::rule(path, "self.startsWith('spec.')", "name a field under spec");
    let message = "use letters, digits, '.', '[' and ']'";
    schema::rule(path, r"self.matches(r'^[0-9a-zA-Z.\[\]]+$')", message);
}

fn bundle_name(name: &mut schemars::Schema) {
    schema::rule(
        name,
        r"self.matches(r'^ocp-release-bundle-([0-9]+\.){2}[0-9]+-[A-Za-z0-9._-]+$')",
        "write it as ocp-release-bundle-X.Y.Z-SUFFIX",
    );
}
