//! The guide for Cluster API, played from its own text.

use anyhow::Result;
use osstream_lab::cluster_api::Version;
use osstream_lab::manifest::{RHEL_9, RHEL_10};
use osstream_lab::manual::Guide;
use serde_json::json;

use crate::cluster::{Cluster, NINE, TEN};

#[tokio::test]
async fn the_guide_moves_a_deployment_rolls_it_back_and_finishes() -> Result<()> {
    let version = Version::V1Beta2;
    let cluster = Cluster::start(version, false).await?;
    for object in [
        version.control_plane("v1.34.0"),
        version.machine_template("workers", NINE),
        version.bootstrap_template("workers", "tier=front"),
        version.deployment("workers", 2),
    ] {
        cluster.management().create(&object).await?;
    }
    cluster.has_nodes(2).await?;
    let recorder = cluster.deploy(json!({})).await?;
    let guide = Guide::open("cluster-api", env!("CARGO_BIN_EXE_osstream"), cluster.plane())?;
    let mut guide = guide.with("IMAGE", TEN);

    guide.play("Plan").await?;
    for (ending, os, left) in
        [("Or roll back", RHEL_9, "workers"), ("Finish", RHEL_10, "workers-v2")]
    {
        guide.play("Move").await?;
        guide.play(ending).await?;
        assert_eq!(cluster.systems_under("").await?, [os]);
        assert_eq!(cluster.names(version.deployments()).await?, [left]);
        cluster.assert_no_trace().await?;
    }
    assert_eq!(recorder.recording().await?.budgets_exceeded, [""; 0]);
    guide.close()
}
