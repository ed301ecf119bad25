//! A stream made of the user's own choice of bootc image.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::RegistryAccess;
use crate::{NameRef, schema};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "osstream.dev",
    version = "v1alpha1",
    category = "osstream",
    derive = "PartialEq",
    derive = "Default",
    kind = "BootcStream",
    status = "BootcStreamStatus",
    doc = "Adds a stream of the same name to the cluster's catalog, from any bootc image.",
    printcolumn(name = "Image", type_ = "string", json_path = ".spec.osImage"),
    printcolumn(name = "Updates", type_ = "string", json_path = ".spec.updatePolicy"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Degraded",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
    ),
    printcolumn(
        name = "UpdateAvailable",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="UpdateAvailable")].status"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
/// The images to follow.
pub struct BootcStreamSpec {
    #[serde(flatten)]
    pub images: Images,
    /// Whether a tag's new digest waits in status.offered (Manual) or enters the catalog, and so
    /// reaches every pool on this stream (Automatic).
    #[serde(default)]
    pub update_policy: UpdatePolicy,
    /// How often to look at the tags, in seconds. One hour if unset.
    #[schemars(range(min = 1))]
    pub interval_seconds: Option<i32>,
    /// A ConfigMap in the operator's namespace whose key stream holds CoreOS stream metadata.
    pub boot_images: Option<NameRef>,
    /// How to reach the registry.
    pub registry: Option<RegistryAccess>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Images {
    /// The bootable image. In NAME:TAG@DIGEST the digest is what runs, and the tag is followed.
    #[schemars(length(min = 1, max = MAX_REFERENCE))]
    pub os_image: String,
    /// The image with the packages of extensions. Without it, the stream has no extensions.
    #[schemars(length(min = 1, max = MAX_REFERENCE))]
    pub os_extensions_image: Option<String>,
}

/// Room for a name, a tag and a digest together.
pub(super) const MAX_REFERENCE: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Default)]
pub enum UpdatePolicy {
    #[default]
    Manual,
    Automatic,
}

/// What the tags were pinned to.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BootcStreamStatus {
    /// The generation of the spec that this status answers.
    pub observed_generation: Option<i64>,
    /// The digests that the stream stands for.
    pub current: Option<Images>,
    /// Where the tags point now, if that differs. Copy it into the spec to accept it.
    pub offered: Option<Images>,
    /// Ready, Degraded and UpdateAvailable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}
