//! The site for Cluster API's MachineDeployments.

use anyhow::{Result, bail};

use super::Tasks;
use crate::ControlPlane;

pub(super) async fn start(
    _: &ControlPlane,
    _: crate::cluster_api::Version,
    _has_stand_in: bool,
) -> Result<Tasks> {
    bail!("the lab has no such site yet")
}
