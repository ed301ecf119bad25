//! The kinds of `machineconfiguration.openshift.io`. They accept, default and refuse the same
//! objects as OpenShift's own. Anything that osstream adds belongs in [`crate::v1alpha1`].

mod container_runtime_config;
mod machine_config;
mod machine_config_node;
mod machine_config_pool;
mod machine_os_build;
mod machine_os_config;
mod managed_node;
mod os_image_stream;

pub use container_runtime_config::*;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
pub use machine_config::*;
pub use machine_config_node::*;
pub use machine_config_pool::*;
pub use machine_os_build::*;
pub use machine_os_config::*;
pub use managed_node::*;
pub use os_image_stream::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub const GROUP: &str = "machineconfiguration.openshift.io";

/// The older shape of a condition, in which any field may be missing.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LooseCondition {
    /// What the condition is about.
    #[serde(rename = "type")]
    pub type_: Option<String>,
    /// True, False or Unknown.
    pub status: Option<String>,
    /// The cause, as one word for programs.
    pub reason: Option<String>,
    /// The cause, for people.
    pub message: Option<String>,
    /// When the status last changed.
    pub last_transition_time: Option<Time>,
}
