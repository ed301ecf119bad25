//! The options that shape the new pool.

use std::fs;

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::{label, uid};
use serde_json::json;

use crate::cluster::*;

#[tokio::test]
async fn the_clone_can_be_named_resized_patched_and_given_an_image() -> Result<()> {
    let cluster = Cluster::usual().await?;
    let patch = "spec:\n  nodeLabels: {generation: second}\n";
    fs::write(cluster.management_plane().dir().join("patch.yaml"), patch)?;
    let shape = "--new-name fresh --replicas 3 --patch patch.yaml --image ami-0123456789abcdef0";

    cluster.run(&format!("{MIGRATE} {shape} --provision-only")).await?.exits(0);
    cluster.assert_undisturbed().await?;
    let spec = cluster.pool("fresh").await?["spec"].take();
    assert_eq!(spec["platform"]["aws"]["ami"], "ami-0123456789abcdef0");
    let nodes = cluster.nodes_of("fresh").await?;
    assert!(nodes.iter().map(|node| label(node, "generation")).eq([Some("second"); 3]));

    // The record remembers the shape.
    cluster.run(&format!("{MIGRATE} --finish")).await?.exits(0);
    cluster.assert_only("fresh", RHEL_10).await
}

#[tokio::test]
async fn a_pool_that_the_user_made_takes_the_pods_and_outlives_a_rollback() -> Result<()> {
    let mut cluster = Cluster::usual().await?;
    cluster.add_pool(&node_pool("also-on-9", 0)).await?;
    cluster.run(&format!("{MIGRATE} --into also-on-9")).await?.fails().says("also-on-9");
    cluster.assert_undisturbed().await?;

    let on_10 = json!({"spec": {"osImageStream": {"name": "rhel-10"}}});
    cluster.add_pool(&merged(node_pool("mine", 2), on_10)).await?;
    let (mine, specs) = (cluster.pool("mine").await?, cluster.pool_specs().await?);
    cluster.run(&format!("{MIGRATE} --into mine")).await?.exits(0);
    cluster.assert_running_on("mine", RHEL_10).await?;

    cluster.run("rollback old").await?.exits(0);
    cluster.assert_running_on("old", RHEL_9).await?;
    assert_eq!(cluster.pool_specs().await?, specs);
    assert_eq!(cluster.cordoned().await?, NOTHING);

    cluster.restart_recording().await?;
    cluster.run(&format!("{MIGRATE} --into mine --finish")).await?.exits(0);
    cluster.assert_running_on("mine", RHEL_10).await?;
    assert_eq!(cluster.pool_names().await?, ["also-on-9", "mine"]);
    assert_eq!(uid(&cluster.pool("mine").await?), uid(&mine));
    Ok(())
}
