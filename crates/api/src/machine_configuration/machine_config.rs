//! A piece of host configuration, or the rendered sum of a pool's pieces.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema;

/// Written by hand because a MachineConfig may have no `spec`, which the derived type cannot read.
#[derive(kube::Resource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[resource(inherit = MachineConfigDefinition)]
#[serde(default, into = "MachineConfigDefinition")]
pub struct MachineConfig {
    pub metadata: ObjectMeta,
    pub spec: MachineConfigSpec,
}

impl From<MachineConfig> for MachineConfigDefinition {
    fn from(MachineConfig { metadata, spec }: MachineConfig) -> Self {
        Self { metadata, spec }
    }
}

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    derive = "PartialEq",
    derive = "Default",
    kind = "MachineConfig",
    root = "MachineConfigDefinition",
    shortname = "mc",
    doc = "Files, units and kernel settings for the nodes of every pool that selects it.",
    printcolumn(
        name = "GeneratedByController",
        type_ = "string",
        json_path = r#".metadata.annotations.machineconfiguration\.openshift\.io/generated-by-controller-version"#
    ),
    printcolumn(
        name = "IgnitionVersion",
        type_ = "string",
        json_path = ".spec.config.ignition.version"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
/// What to put on the host.
pub struct MachineConfigSpec {
    /// An Ignition document.
    #[serde(default)]
    #[schemars(schema_with = "schema::any_object")]
    pub config: Option<serde_json::Value>,
    /// A bootable image to run in place of the stream's.
    #[serde(rename = "osImageURL")]
    pub os_image_url: Option<String>,
    /// An extensions image to use in place of the stream's.
    #[serde(rename = "baseOSExtensionsContainerImage")]
    pub base_os_extensions_container_image: Option<String>,
    /// Extensions to install, such as usbguard.
    #[schemars(transform = schema::atomic_list)]
    pub extensions: Option<Vec<String>>,
    /// Words to add to the kernel's command line.
    #[schemars(transform = schema::atomic_list)]
    pub kernel_arguments: Option<Vec<String>>,
    /// Which kernel to run: default, realtime or 64k-pages.
    pub kernel_type: Option<String>,
    /// Whether the host runs in FIPS mode.
    pub fips: Option<bool>,
}
