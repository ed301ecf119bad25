//! The site for HyperShift's NodePools.

use anyhow::Result;

use super::Tasks;
use crate::hypershift::{Aws, Daemons};
use crate::manifest::node_pool;
use crate::provider::Provider;
use crate::{ControlPlane, Crds, HyperShift};

pub(super) async fn start(plane: &ControlPlane, has_stand_in: bool) -> Result<Tasks> {
    let api = plane.api();
    if !has_stand_in {
        let provider = Provider::start(api, api, Aws { management: api.clone() });
        return Ok(vec![Box::new(provider), Box::new(Daemons::start(api))]);
    }
    let stand_in = HyperShift::start(api, plane, &Crds::default()).await?;
    api.create(&node_pool("model", 0)).await?;
    Ok(vec![Box::new(stand_in)])
}
