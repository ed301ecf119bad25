//! OpenShift's MachineConfigPool.

use super::{Amount, Condition, GitOpsOwner, Labels, Name, ObjectRef, Operator, Selector, labels};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineConfigPool {
    pub name: Name,
    pub uid: Name,
    pub generation: i64,
    /// `status.observedGeneration` is behind, so its controller may still act on an earlier spec.
    pub is_unobserved: bool,
    pub labels: Labels,
    /// The osstream operator manages it, and not the Machine Config Operator.
    pub is_managed_by_osstream: bool,
    /// For a canary pool: the migration that created it.
    pub made_by: Option<Name>,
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

    /// The condition, if it is true.
    pub fn holds(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|c| &*c.kind == kind && c.holds == Some(true))
    }

    pub(crate) fn excludes_canaries(&self) -> bool {
        let mut requirements = self.node_selector.iter().flat_map(|selector| &selector.0);
        requirements.any(|r| &*r.key == labels::CANARY && r.operator == Operator::DoesNotExist)
    }
}
