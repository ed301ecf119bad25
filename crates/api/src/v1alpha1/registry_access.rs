//! How to reach the registries that hold a stream's images.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{NameRef, schema};

/// Credentials, trust and mirrors. Secrets and ConfigMaps are read in the namespace of the object
/// that names them, or in the operator's if that object has none.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegistryAccess {
    /// A Secret with the key .dockerconfigjson.
    pub pull_secret: Option<NameRef>,
    /// A ConfigMap whose values are PEM certificates to trust, besides the usual ones.
    #[serde(rename = "trustedCA")]
    pub trusted_ca: Option<NameRef>,
    /// A ConfigMap with the key registries.conf.
    pub registries_conf: Option<NameRef>,
    /// A ConfigMap whose values are cosign public keys. Only images that one of them signed are
    /// used. A BootcStream that names none takes those of the ClusterStreamCatalog.
    pub signing_keys: Option<NameRef>,
    /// Mirrors to try first for images that are named by digest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 255), transform = schema::atomic_list)]
    pub mirrors: Vec<Mirror>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mirror {
    /// A registry, or a repository in one.
    #[schemars(length(min = 1, max = schema::MAX_IMAGE))]
    pub source: String,
    /// Places that hold copies, in the order to try.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 255), transform = schema::atomic_list)]
    pub mirrors: Vec<String>,
}
