//! Where a catalog's streams come from, and what was found there.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{MAX_REFERENCE, RegistryAccess};
use crate::machine_configuration::{MAX_STREAMS, Stream, named_cluster};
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
    kind = "ClusterStreamCatalog",
    status = "CatalogStatus",
    doc = "The sources, health and boot images of the cluster's OSImageStream. There is one, named cluster.",
    validation = named_cluster(),
    printcolumn(name = "Release", type_ = "string", json_path = ".status.release.version"),
    printcolumn(name = "Default", type_ = "string", json_path = ".status.defaultStream"),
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
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
/// The sources besides BootcStreams. A stream of the release replaces one of the legacy ConfigMap,
/// and a BootcStream replaces both.
pub struct ClusterStreamCatalogSpec {
    /// An OpenShift or OKD release image. A tag is resolved once, and again when this field changes.
    #[schemars(length(min = 1, max = MAX_REFERENCE))]
    pub release_image: Option<String>,
    /// A ConfigMap in the operator's namespace whose key image-references holds an ImageStream. It
    /// is read in place of the release's list of images.
    pub image_stream: Option<NameRef>,
    /// How to reach the registries.
    pub registry: Option<RegistryAccess>,
}

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "osstream.dev",
    version = "v1alpha1",
    category = "osstream",
    derive = "PartialEq",
    derive = "Default",
    kind = "StreamCatalog",
    namespaced,
    status = "CatalogStatus",
    doc = "The streams and boot images of one release. The operator keeps one for each HostedCluster.",
    printcolumn(name = "Release", type_ = "string", json_path = ".status.release.version"),
    printcolumn(name = "Default", type_ = "string", json_path = ".status.defaultStream"),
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
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
/// The release to read.
pub struct StreamCatalogSpec {
    /// An OpenShift or OKD release image. A tag is resolved once, and again when this field changes.
    #[schemars(length(min = 1, max = MAX_REFERENCE))]
    pub release_image: String,
    /// How to reach the registries.
    pub registry: Option<RegistryAccess>,
}

/// The last good catalog, and whether it is current.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CatalogStatus {
    /// The generation of the spec that this status answers.
    pub observed_generation: Option<i64>,
    /// The release that the streams were read from.
    pub release: Option<Release>,
    /// The stream of pools that name none.
    pub default_stream: Option<String>,
    /// The streams, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_STREAMS), transform = schema::keyed_by(&["name"]))]
    pub available_streams: Vec<Stream>,
    /// For each stream that has boot images, its CoreOS stream metadata.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::any_object")]
    pub boot_images: BTreeMap<String, serde_json::Value>,
    /// Ready and Degraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// The image as it was asked for, with the digest that it had.
    pub image: String,
    /// Its version, such as 5.0.0.
    pub version: Option<String>,
    /// The version of its Kubernetes, such as 1.36.2.
    pub kubernetes_version: Option<String>,
}
