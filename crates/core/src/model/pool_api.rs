//! The kinds of pool whose machines can be replaced.

use serde::{Deserialize, Serialize};

/// Records store these names. What each kind does is in the module `pool`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PoolApi {
    #[default]
    HyperShift,
    /// The NodePool of `osstream.dev`.
    Own,
    /// A MachineDeployment that a person wrote.
    Deployment,
    /// An entry in a Cluster's topology, from which Cluster API makes a MachineDeployment.
    Topology,
    /// The nodes with a label, which someone else creates and deletes.
    Group,
    /// Karpenter's NodePool.
    Karpenter,
}
