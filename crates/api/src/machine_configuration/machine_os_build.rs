//! One build of a layered OS image.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema;

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    derive = "PartialEq",
    derive = "Default",
    kind = "MachineOSBuild",
    status = "MachineOSBuildStatus",
    doc = "One build of a pool's layered image, from one rendered MachineConfig.",
    printcolumn(
        name = "Prepared",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Prepared")].status"#
    ),
    printcolumn(
        name = "Building",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Building")].status"#
    ),
    printcolumn(
        name = "Succeeded",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Succeeded")].status"#
    ),
    printcolumn(
        name = "Interrupted",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Interrupted")].status"#
    ),
    printcolumn(
        name = "Failed",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Failed")].status"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(transform = schema::immutable)]
/// The inputs, which never change.
pub struct MachineOSBuildSpec {
    /// The configuration that is built.
    pub machine_config: RenderedConfigRef,
    /// The request that the build answers.
    #[serde(rename = "machineOSConfig")]
    pub machine_os_config: MachineOSConfigRef,
    /// Where the built image goes.
    #[schemars(transform = schema::push_target)]
    pub rendered_image_push_spec: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RenderedConfigRef {
    /// A rendered MachineConfig.
    #[schemars(length(min = 10), transform = schema::subdomain)]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineOSConfigRef {
    /// A MachineOSConfig.
    #[schemars(transform = schema::required_subdomain)]
    pub name: String,
}

/// How the build went.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = ends_after_start)]
pub struct MachineOSBuildStatus {
    /// Prepared and Building, then one of Succeeded, Failed and Interrupted for good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    #[schemars(extend("maxItems" = 8), transform = outcome_is_final)]
    pub conditions: Vec<Condition>,
    /// What runs the build.
    pub builder: Option<Builder>,
    /// Objects that were made for the build.
    #[schemars(length(max = 10), transform = schema::keyed_by(&["name", "resource"]))]
    pub related_objects: Option<Vec<ResourceRef>>,
    /// When it began.
    #[schemars(transform = schema::immutable)]
    pub build_start: Option<Time>,
    /// When it ended.
    #[schemars(transform = schema::immutable)]
    pub build_end: Option<Time>,
    /// The pushed image, by digest.
    #[schemars(transform = schema::pinned_image)]
    pub digested_image_push_spec: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = job_matches_type)]
pub struct Builder {
    /// The kind of builder, such as Job.
    pub image_builder_type: String,
    /// The Job.
    pub job: Option<ResourceRef>,
}

/// An object of any kind.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRef {
    /// Its API group.
    #[schemars(transform = schema::subdomain)]
    pub group: String,
    /// Its kind, in the lower-case plural.
    #[schemars(length(min = 1, max = 63), transform = resource_name)]
    pub resource: String,
    /// Its namespace, if it has one.
    #[schemars(length(min = 1, max = 63), transform = namespace_name)]
    pub namespace: Option<String>,
    /// Its name.
    #[schemars(transform = schema::required_subdomain)]
    pub name: String,
}

fn ends_after_start(status: &mut schemars::Schema) {
    schema::rule(
        status,
        "!has(self.buildEnd) || (has(self.buildStart) && self.buildStart < self.buildEnd)",
        "buildEnd needs an earlier buildStart",
    );
}

fn outcome_is_final(conditions: &mut schemars::Schema) {
    for outcome in ["Failed", "Interrupted", "Succeeded"] {
        let rule = format!(
            "self == oldSelf || !oldSelf.exists(c, c.type == '{outcome}' && c.status == 'True')"
        );
        schema::rule(conditions, &rule, &format!("the build ended as {outcome}, which is final"));
    }
}

fn job_matches_type(builder: &mut schemars::Schema) {
    let message = "set job exactly when imageBuilderType is Job";
    schema::rule(builder, "has(self.job) == (self.imageBuilderType == 'Job')", message);
}

fn resource_name(name: &mut schemars::Schema) {
    let message = "use lower-case letters, digits and inner '-', with a letter first";
    schema::rule(name, "!format.dns1035Label().validate(self).hasValue()", message);
}

fn namespace_name(name: &mut schemars::Schema) {
    let message = "use lower-case letters, digits and inner '-'";
    schema::rule(name, "!format.dns1123Label().validate(self).hasValue()", message);
}
