//! A side-by-side move, on HyperShift's own CRDs. `guides` runs one on the lab's.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::{Crds, Options, shared};

use crate::cluster::*;

#[tokio::test]
async fn hypershifts_own_schemas_accept_every_write() -> Result<()> {
    let Some(crds) = shared("upstream/crds") else { return Ok(()) };
    let options = Options { crds: Crds::Upstream(crds), ..Options::default() };
    let mut cluster = Cluster::start(options, &[autoscaled_pool("old", 2, 4)], &shop()).await?;
    let spec = cluster.pool("old").await?["spec"].take();

    cluster.run(MIGRATE).await?.exits(0);
    cluster.run("rollback old").await?.exits(0);
    cluster.assert_only("old", RHEL_9).await?;
    assert_eq!(cluster.pool("old").await?["spec"], spec);

    cluster.restart_recording().await?;
    cluster.run(&format!("{MIGRATE} --finish")).await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await
}
