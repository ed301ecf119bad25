//! A pool's request for a layered OS image.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use kube::core::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::ResourceRef;
use crate::{NameRef, schema};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    derive = "PartialEq",
    derive = "Default",
    kind = "MachineOSConfig",
    status = "MachineOSConfigStatus",
    doc = "Asks that a pool run an image built on top of its stream's, and says how to build it.",
    validation = named_after_pool()
)]
/// What to build, and where to push it.
pub struct MachineOSConfigSpec {
    /// The pool that runs the image.
    pub machine_config_pool: NameRef,
    /// What runs the build.
    pub image_builder: ImageBuilder,
    /// Build steps to add, for each architecture.
    #[schemars(length(min = 0, max = 4), transform = schema::keyed_by(&["containerfileArch"]))]
    pub container_file: Option<Vec<Containerfile>>,
    /// The Secret that can pull the base image.
    pub base_image_pull_secret: Option<NameRef>,
    /// Where the built image goes.
    #[schemars(transform = schema::push_target)]
    pub rendered_image_push_spec: String,
    /// The Secret that can push there.
    pub rendered_image_push_secret: NameRef,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageBuilder {
    /// Builds run as Kubernetes Jobs.
    pub image_builder_type: ImageBuilderType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Default)]
pub enum ImageBuilderType {
    #[default]
    Job,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Containerfile {
    /// The architecture that these steps are for. NoArch stands for all.
    #[serde(default)]
    pub containerfile_arch: ContainerfileArch,
    /// Containerfile instructions.
    #[schemars(length(max = 4096))]
    pub content: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Default)]
#[serde(rename_all = "UPPERCASE")]
pub enum ContainerfileArch {
    Arm64,
    Amd64,
    Ppc64le,
    S390x,
    #[default]
    #[serde(rename = "NoArch")]
    NoArch,
}

/// The latest build and its result.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineOSConfigStatus {
    /// The generation of the spec that this status answers.
    #[schemars(range(min = 0), transform = schema::never_lower)]
    pub observed_generation: Option<i64>,
    /// The built image, by digest.
    #[schemars(transform = schema::pinned_image)]
    pub current_image_pull_spec: Option<String>,
    /// The MachineOSBuild that made it.
    #[serde(rename = "machineOSBuild")]
    pub machine_os_build: Option<ResourceRef>,
    /// The state of the builds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

/// An object that was created before this rule existed may keep the pool that it names.
fn named_after_pool() -> Rule {
    Rule::new(
        "self.spec.machineConfigPool.name == self.metadata.name || (oldSelf.hasValue() \
         && oldSelf.value().spec.machineConfigPool.name == self.spec.machineConfigPool.name)",
    )
    .optional_old_self(true)
    .message("give it the name of its pool, as in spec.machineConfigPool.name")
}
