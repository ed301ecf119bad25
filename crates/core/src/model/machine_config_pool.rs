//! OpenShift's MachineConfigPool.

use super::{Amount, Condition, GitOpsOwner, Labels, Name, ObjectRef, Selector};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineConfigPool {
    pub name: Name,
    pub labels: Labels,
    /// An absent or empty selector matches no node.
    pub node_selector: Option<Selector>,
    pub config_selector: Option<Selector>,
    pub spec_stream: Option<Name>,
    pub status_stream: Option<Name>,
    pub paused: bool,
    pub max_unavailable: Option<Amount>,
    /// `spec.configuration.name`, and the MachineConfigs that it was rendered from.
    pub desired_config: Option<Name>,
    pub sources: Vec<Name>,
    /// `status.configuration.name`.
    pub current_config: Option<Name>,
    pub machine_count: Option<u32>,
    pub conditions: Vec<Condition>,
    pub gitops: Option<GitOpsOwner>,
}

impl MachineConfigPool {
    pub fn object(&self) -> ObjectRef {
        ObjectRef::cluster_scoped("MachineConfigPool", self.name.clone())
    }
}
