//! The catalog: which streams exist, and which is the default.

use kube::CustomResource;
use kube::core::Rule;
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
    kind = "OSImageStream",
    status = "OSImageStreamStatus",
    doc = "The OS streams that this cluster's pools can run. There is one, named cluster.",
    validation = named_cluster(),
    validation = chosen_default_exists(),
    printcolumn(name = "Default", type_ = "string", json_path = ".status.defaultStream"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
/// The administrator's choices.
pub struct OSImageStreamSpec {
    /// The stream of every pool that names none. Changing it moves all those pools.
    // Required here, yet absent from an object that was written as v1alpha1.
    #[schemars(required, transform = schema::required_subdomain)]
    pub default_stream: Option<String>,
}

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1alpha1",
    kind = "OSImageStream",
    root = "OSImageStreamV1Alpha1",
    storage = false,
    status = "OSImageStreamStatus",
    doc = "The OS streams that this cluster's pools can run. Prefer version v1.",
    validation = named_cluster(),
    validation = chosen_default_exists()
)]
#[schemars(transform = default_stays)]
/// The administrator's choices.
pub struct OSImageStreamV1Alpha1Spec {
    /// The stream of every pool that names none. Changing it moves all those pools.
    #[schemars(transform = schema::required_subdomain)]
    pub default_stream: Option<String>,
}

/// What the operator found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = default_is_listed)]
pub struct OSImageStreamStatus {
    /// The default that is in force.
    #[schemars(transform = schema::required_subdomain)]
    pub default_stream: String,
    /// Every stream that a pool may name.
    #[schemars(length(min = 1, max = MAX_STREAMS), transform = schema::keyed_by(&["name"]))]
    pub available_streams: Vec<Stream>,
}

/// How many streams a catalog can hold.
pub const MAX_STREAMS: usize = 100;

/// A stream and the images that it stands for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stream {
    /// What pools call it, such as rhel-10.
    #[schemars(transform = schema::required_subdomain)]
    pub name: String,
    /// The bootable image, by digest.
    #[schemars(transform = schema::pinned_image)]
    pub os_image: String,
    /// The image with the packages of extensions, by digest. A stream that has none repeats osImage.
    #[schemars(transform = schema::pinned_image)]
    pub os_extensions_image: String,
}

pub(crate) fn named_cluster() -> Rule {
    Rule::new("self.metadata.name == 'cluster'").message("there is only one: name it cluster")
}

/// Only a change of the spec is checked, so that the status can drop the chosen stream.
fn chosen_default_exists() -> Rule {
    Rule::new(
        "!has(self.status) || !has(self.spec.defaultStream) || self.spec == oldSelf.spec \
         || self.status.availableStreams.exists(s, s.name == self.spec.defaultStream)",
    )
    .message("choose spec.defaultStream among the names in status.availableStreams")
}

fn default_stays(spec: &mut schemars::Schema) {
    schema::rule(
        spec,
        "has(self.defaultStream) || !has(oldSelf.defaultStream)",
        "defaultStream can be changed, but not unset",
    );
}

fn default_is_listed(status: &mut schemars::Schema) {
    schema::rule(
        status,
        "self.availableStreams.exists(s, s.name == self.defaultStream)",
        "availableStreams lacks the stream that defaultStream names",
    );
}
