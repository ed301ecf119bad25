//! The remedies that must be asked for, on a real API server.

use anyhow::Result;
use osstream_lab::kind;
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use serde_json::json;

use crate::cluster::*;

#[tokio::test]
async fn a_pool_grows_and_shrinks_by_stage_and_its_labels_follow() -> Result<()> {
    let mut cluster = Cluster::small(3).await?;
    let marked = cluster.node_names("old").await?.remove(0);
    let ssd = json!({"metadata": {"labels": {"disk": "ssd"}}});
    cluster.hosted().patch(kind::NODE, &marked, &ssd).await?;
    let picky = json!({"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}});
    cluster.deploy(&[merged(deployment("picky", 2), picky)]).await?;
    cluster.restart_recording().await?;
    cluster.run(MIGRATE).await?.exits(1).says("picky");

    let options = "--stages 1 --approval --grow-by-stage --retire-early --carry-labels --finish";
    let mut driver = cluster.spawn(&format!("{MIGRATE} {options}"))?;
    let sizes = async || {
        anyhow::Ok((cluster.nodes_of("old").await?.len(), cluster.nodes_of(CLONE).await?.len()))
    };
    // An emptied node is retired once its stage has passed.
    for (stage, expected) in [(1, (3, 1)), (2, (2, 2))] {
        driver.until(cluster.reaches_step(stage, "awaiting-approval")).await?;
        assert_eq!(sizes().await?, expected);
        cluster.run("approve old").await?.exits(0);
    }
    driver.end().await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await?;
    let nodes = cluster.nodes_of(CLONE).await?;
    assert_eq!(nodes.iter().filter(|node| label(node, "disk") == Some("ssd")).count(), 1);
    assert_eq!(nodes.len(), 3);
    Ok(())
}
