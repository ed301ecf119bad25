//! The site for MachineConfigPools.

use anyhow::{Result, bail};

use super::Tasks;
use crate::ControlPlane;

pub(super) async fn start(_: &ControlPlane, _has_stand_in: bool) -> Result<Tasks> {
    bail!("the lab has no such site yet")
}
