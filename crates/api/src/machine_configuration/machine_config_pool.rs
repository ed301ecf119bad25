//! A group of nodes that share one configuration and one stream.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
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
    kind = "MachineConfigPool",
    shortname = "mcp",
    status = "MachineConfigPoolStatus",
    doc = "Nodes that run the same configuration on the same OS stream, and update in turn.",
    printcolumn(name = "Config", type_ = "string", json_path = ".status.configuration.name"),
    printcolumn(
        name = "Updated",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Updated")].status"#
    ),
    printcolumn(
        name = "Updating",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Updating")].status"#
    ),
    printcolumn(
        name = "Degraded",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
    ),
    printcolumn(name = "MachineCount", type_ = "number", json_path = ".status.machineCount"),
    printcolumn(
        name = "ReadyMachineCount",
        type_ = "number",
        json_path = ".status.readyMachineCount"
    ),
    printcolumn(
        name = "UpdatedMachineCount",
        type_ = "number",
        json_path = ".status.updatedMachineCount"
    ),
    printcolumn(
        name = "DegradedMachineCount",
        type_ = "number",
        json_path = ".status.degradedMachineCount"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Stream",
        type_ = "string",
        json_path = ".status.osImageStream.name",
        priority = 1
    )
)]
/// The pool's members, and what they should run.
pub struct MachineConfigPoolSpec {
    /// Picks the pool's nodes. An empty selector picks none.
    #[serde(default)]
    #[schemars(schema_with = "schema::label_selector")]
    pub node_selector: Option<LabelSelector>,
    /// Picks the MachineConfigs that are rendered for the pool.
    #[serde(default)]
    #[schemars(schema_with = "schema::label_selector")]
    pub machine_config_selector: Option<LabelSelector>,
    /// The stream to run. Without it a custom pool follows worker, and the others the default.
    pub os_image_stream: Option<StreamRef>,
    /// While true, no further node starts to update.
    pub paused: Option<bool>,
    /// How many nodes may be down at once: a count or a percentage. One if unset.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub max_unavailable: Option<IntOrString>,
    /// The rendered MachineConfig that the nodes are moving to. The operator writes it.
    pub configuration: Option<Configuration>,
    /// Sets of images to keep on every node.
    #[schemars(length(max = 100), transform = schema::keyed_by(&["name"]))]
    pub pinned_image_sets: Option<Vec<PinnedImageSetRef>>,
}

/// How far the nodes have come.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineConfigPoolStatus {
    /// The generation of the spec that this status answers.
    pub observed_generation: Option<i64>,
    /// The last rendered MachineConfig that reached every node.
    pub configuration: Option<Configuration>,
    /// The stream of that configuration.
    pub os_image_stream: Option<StreamRef>,
    /// Nodes in the pool.
    pub machine_count: Option<i32>,
    /// Nodes on the wanted configuration.
    pub updated_machine_count: Option<i32>,
    /// Updated nodes that are also ready.
    pub ready_machine_count: Option<i32>,
    /// Nodes that are updating or not ready.
    pub unavailable_machine_count: Option<i32>,
    /// Nodes whose update failed.
    pub degraded_machine_count: Option<i32>,
    /// Updated, Updating, Degraded and their causes.
    #[schemars(transform = schema::atomic_list)]
    pub conditions: Option<Vec<LooseCondition>>,
    /// When the certificates on the nodes run out.
    #[schemars(transform = schema::atomic_list)]
    pub cert_expirys: Option<Vec<CertExpiry>>,
    /// Node counts for work that runs beside the roll-out.
    #[schemars(transform = schema::keyed_by(&["poolSynchronizerType"]))]
    pub pool_synchronizers_status: Option<Vec<SynchronizerStatus>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StreamRef {
    /// A stream of the OSImageStream named cluster.
    #[schemars(transform = schema::required_subdomain)]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::atomic_map)]
pub struct Configuration {
    #[serde(flatten)]
    pub rendered: ConfigRef,
    /// The MachineConfigs that it was rendered from.
    #[schemars(transform = schema::atomic_list)]
    pub source: Option<Vec<ConfigRef>>,
}

/// A MachineConfig. Only its name matters.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::atomic_map)]
pub struct ConfigRef {
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    pub field_path: Option<String>,
}

const HOST_NAME: &str = concat!(
    r"^([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\-]{0,61}[a-zA-Z0-9])",
    r"(\.([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\-]{0,61}[a-zA-Z0-9]))*$",
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PinnedImageSetRef {
    /// The PinnedImageSet's name.
    #[schemars(length(min = 1, max = 253), pattern(HOST_NAME))]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertExpiry {
    /// The bundle that holds the certificate.
    pub bundle: String,
    /// Whom it was issued to.
    pub subject: String,
    /// The end of its validity.
    pub expiry: Option<Time>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = counts_agree)]
pub struct SynchronizerStatus {
    /// The work that is counted.
    #[schemars(length(max = 256))]
    pub pool_synchronizer_type: Synchronizer,
    #[schemars(range(min = 0))]
    pub machine_count: i64,
    #[schemars(range(min = 0))]
    pub updated_machine_count: i64,
    #[schemars(range(min = 0))]
    pub ready_machine_count: i64,
    #[schemars(range(min = 0))]
    pub available_machine_count: i64,
    #[schemars(range(min = 0))]
    pub unavailable_machine_count: i64,
    /// The generation of the pool that these counts answer.
    #[schemars(range(min = 0), transform = rises_or_resets)]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Default)]
pub enum Synchronizer {
    #[default]
    PinnedImageSets,
}

fn counts_agree(status: &mut schemars::Schema) {
    for (part, whole) in [
        ("updatedMachineCount", "machineCount"),
        ("availableMachineCount", "machineCount"),
        ("unavailableMachineCount", "machineCount"),
        ("readyMachineCount", "machineCount"),
        ("readyMachineCount", "availableMachineCount"),
    ] {
        let message = format!("{part} exceeds {whole}");
        schema::rule(status, &format!("self.{part} <= self.{whole}"), &message);
    }
}

fn rises_or_resets(generation: &mut schemars::Schema) {
    schema::rule(generation, "self == 0 || self >= oldSelf", "can only rise, or start again at 0");
}
