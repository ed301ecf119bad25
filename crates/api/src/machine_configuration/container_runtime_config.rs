//! Settings of CRI-O for the nodes of some pools.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::LooseCondition;
use crate::schema;

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    derive = "PartialEq",
    derive = "Default",
    kind = "ContainerRuntimeConfig",
    shortname = "ctrcfg",
    status = "ContainerRuntimeConfigStatus",
    doc = "Settings of the container runtime, for the pools that it selects."
)]
/// The settings, and where they apply.
pub struct ContainerRuntimeConfigSpec {
    /// Picks pools by their labels.
    #[serde(default)]
    #[schemars(schema_with = "schema::label_selector")]
    pub machine_config_pool_selector: Option<LabelSelector>,
    /// The settings themselves.
    pub container_runtime_config: RuntimeSettings,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeSettings {
    /// The OCI runtime that starts containers. RHEL 10 has only crun.
    pub default_runtime: Option<Runtime>,
    /// How much CRI-O logs, from fatal to debug.
    pub log_level: Option<String>,
    /// The size at which a container's log is cut.
    #[serde(default)]
    #[schemars(schema_with = "schema::quantity")]
    pub log_size_max: Option<IntOrString>,
    /// The most that a container may write to its own file system.
    #[serde(default)]
    #[schemars(schema_with = "schema::quantity")]
    pub overlay_size: Option<IntOrString>,
    /// The most processes that a container may run.
    pub pids_limit: Option<i64>,
    /// Whether containers get a GOMAXPROCS that fits their CPU request.
    pub container_gomaxprocs_behavior: Option<GomaxprocsBehavior>,
    /// Further directories that hold OCI artifacts.
    #[schemars(length(min = 1, max = 10), transform = distinct_stores)]
    pub additional_artifact_stores: Option<Vec<Store>>,
    /// Further directories that hold images.
    #[schemars(length(min = 1, max = 10), transform = distinct_stores)]
    pub additional_image_stores: Option<Vec<Store>>,
    /// Further directories that hold layers.
    #[schemars(length(min = 1, max = 5), transform = distinct_stores)]
    pub additional_layer_stores: Option<Vec<Store>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Crun,
    Runc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GomaxprocsBehavior {
    Autosize,
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Store {
    /// A directory on the host.
    #[schemars(length(min = 1, max = 256), transform = plain_path)]
    pub path: String,
}

/// Whether the settings were accepted.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerRuntimeConfigStatus {
    /// The generation of the spec that this status answers.
    pub observed_generation: Option<i64>,
    /// Success or Failure, with the cause.
    #[schemars(transform = schema::atomic_list)]
    pub conditions: Option<Vec<LooseCondition>>,
}

fn distinct_stores(stores: &mut schemars::Schema) {
    schema::atomic_list(stores);
    let rule = "self.all(a, self.exists_one(b, b.path == a.path))";
    schema::rule(stores, rule, "list each path once");
}

fn plain_path(path: &mut schemars::Schema) {
    let message = "start the path with '/' and use letters, digits, '/', '.', '_' and '-'";
    schema::rule(path, "self.matches('^/[a-zA-Z0-9/._-]+$')", message);
    schema::rule(path, "!self.contains('//')", "write '/' in place of '//'");
}
