//! The images that a MachineConfigPool resolves to. OpenShift's pool has no field for them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "osstream.dev",
    version = "v1alpha1",
    category = "osstream",
    derive = "PartialEq",
    derive = "Default",
    kind = "PoolImage",
    status = "PoolImageStatus",
    doc = "The images that the MachineConfigPool of the same name should run. The operator writes it.",
    printcolumn(name = "Stream", type_ = "string", json_path = ".status.stream"),
    printcolumn(name = "Origin", type_ = "string", json_path = ".status.origin"),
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
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Image", type_ = "string", json_path = ".status.osImage", priority = 1)
)]
/// Empty: the pool, its MachineConfigs and the catalog decide.
pub struct PoolImageSpec {}

/// The pool's images. A pool that is refused has none.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolImageStatus {
    /// The generation of this object that this status answers.
    pub observed_generation: Option<i64>,
    /// The generation of the pool that this status answers.
    pub pool_generation: Option<i64>,
    /// What chose osImage: the pool's own stream (Pool), that of worker (Worker), the catalog's
    /// default (Default), the legacy ConfigMap (Legacy) or an osImageURL (MachineConfig).
    pub origin: Option<ImageOrigin>,
    /// The stream of osImage, if it is from one.
    pub stream: Option<String>,
    /// The bootable image.
    pub os_image: Option<String>,
    /// The image with the packages of extensions, if there is one.
    pub os_extensions_image: Option<String>,
    /// Ready and Degraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ImageOrigin {
    Pool,
    Worker,
    Default,
    Legacy,
    MachineConfig,
}
