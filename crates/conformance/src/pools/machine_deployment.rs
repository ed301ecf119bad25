//! Cluster API's MachineDeployments.

use anyhow::Result;

use super::Variant;
use crate::cluster::Cluster;

/// Empty if the cluster has no such pool.
pub(super) async fn variants(_: &Cluster) -> Result<Vec<Box<dyn Variant>>> {
    Ok(Vec::new())
}
