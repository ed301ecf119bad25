//! Who supplies a NodePool's machines, and from which images.

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Architecture, MAX_REFERENCE};
use crate::schema;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = platform_rules)]
pub struct Platform {
    /// The provider.
    #[serde(rename = "type")]
    #[schemars(transform = schema::immutable)]
    pub type_: PlatformType,
    /// For Docker. The engine and the containers' privileges are settings of the operator.
    pub docker: Option<DockerPlatform>,
    /// For ClusterAPI.
    #[serde(rename = "clusterAPI")]
    pub cluster_api: Option<ClusterApiPlatform>,
}

impl Platform {
    /// The image that overrides the stream's.
    pub fn pinned_image(&self) -> Option<&str> {
        match self.type_ {
            PlatformType::Docker => self.docker.as_ref()?.image.as_deref(),
            PlatformType::ClusterApi => self.cluster_api.as_ref()?.image.as_deref(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PlatformType {
    #[default]
    Docker,
    #[serde(rename = "ClusterAPI")]
    ClusterApi,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DockerPlatform {
    /// A node image that overrides the stream's. It is not checked against the stream.
    #[schemars(length(min = 1, max = MAX_REFERENCE))]
    pub image: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterApiPlatform {
    /// The machine template to copy, in this namespace. The copy gets the stream's image.
    pub infrastructure_ref: TemplateRef,
    /// How a machine joins.
    pub bootstrap: Bootstrap,
    /// An image that overrides the stream's. It is not checked against the stream.
    #[schemars(length(min = 1, max = MAX_REFERENCE))]
    pub image: Option<String>,
    /// For a catalog that has an image in each region.
    #[schemars(length(min = 1, max = 63))]
    pub region: Option<String>,
    /// Another of the catalog's images for the platform, such as hyperVGen1.
    #[schemars(length(min = 1, max = 63))]
    pub variant: Option<String>,
    /// The failure domain of the machines.
    #[schemars(length(min = 1, max = 256))]
    pub failure_domain: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = bootstrap_rules)]
pub struct Bootstrap {
    /// A bootstrap template in this namespace, such as a KubeadmConfigTemplate.
    pub config_ref: Option<TemplateRef>,
    /// A Secret in this namespace that holds the bootstrap data.
    #[schemars(transform = schema::required_subdomain)]
    pub data_secret_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateRef {
    /// Such as infrastructure.cluster.x-k8s.io.
    #[schemars(transform = schema::required_subdomain)]
    pub api_group: String,
    /// Such as AWSMachineTemplate.
    #[schemars(length(max = 63), regex(pattern = "^[A-Za-z][A-Za-z0-9]*$"))]
    pub kind: String,
    /// The template's name.
    #[schemars(transform = schema::required_subdomain)]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BootImageEntry {
    /// The stream that the image is of.
    #[schemars(transform = schema::required_subdomain)]
    pub stream: String,
    /// Only for this Kubernetes version, such as v1.34.2, or for this minor, such as v1.34.
    #[schemars(length(max = 32), regex(pattern = r"^v?\d+\.\d+(\.\d+)?$"))]
    pub version: Option<String>,
    /// Only for this architecture.
    pub arch: Option<Architecture>,
    /// In the platform's form: a container image, an AMI, a template's name and so on.
    #[schemars(length(min = 1, max = MAX_REFERENCE))]
    pub image: String,
}

fn platform_rules(platform: &mut Schema) {
    let rule = "has(self.clusterAPI) == (self.type == 'ClusterAPI')";
    schema::rule(platform, rule, "type ClusterAPI needs clusterAPI, and no other type takes it");
    schema::rule(
        platform,
        "!has(self.docker) || self.type == 'Docker'",
        "docker needs type Docker",
    );
}

fn bootstrap_rules(bootstrap: &mut Schema) {
    let rule = "has(self.configRef) != has(self.dataSecretName)";
    schema::rule(bootstrap, rule, "give either configRef or dataSecretName");
}
