//! Moves through the pool's own spec, in which HyperShift drains.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::{Options, kind};
use serde_json::json;

use crate::cluster::*;

#[tokio::test]
async fn a_replace_pool_rolls_once_the_one_way_is_accepted() -> Result<()> {
    let cluster = Cluster::usual().await?;
    let (specs, before) = (cluster.pool_specs().await?, cluster.node_names("old").await?);
    let rolling = format!("{MIGRATE} --strategy rolling");

    cluster.run("plan old --to rhel-10 --strategy rolling").await?.exits(1).says("one-way");
    cluster.run(&rolling).await?.exits(1).says("one-way");
    assert_eq!(cluster.pool_specs().await?, specs);

    cluster.run(&format!("{rolling} --accept one-way --finish")).await?.exits(0);
    cluster.assert_only("old", RHEL_10).await?;
    assert!(cluster.node_names("old").await?.iter().all(|node| !before.contains(node)));
    Ok(())
}

#[tokio::test]
async fn an_in_place_pool_keeps_its_nodes_unless_pinning_would_change_nothing() -> Result<()> {
    let in_place = |name| {
        merged(node_pool(name, 2), json!({"spec": {"management": {"upgradeType": "InPlace"}}}))
    };
    let cluster = Cluster::start(Options::default(), &[in_place("old")], &shop()).await?;
    let nodes = cluster.node_names("old").await?;

    cluster.run(MIGRATE).await?.exits(1).says("one-way");
    cluster.run(&format!("{MIGRATE} --accept one-way --finish")).await?.exits(0);
    cluster.assert_only("old", RHEL_10).await?;
    assert_eq!(cluster.node_names("old").await?, nodes);

    // Unpinned on 5.0 and still on 9, as after an upgrade. Pinning rhel-10 would leave the hash as
    // it is, so the pool would name a stream that its nodes never get.
    let upgraded = json!({
        "spec": {"osImageStream": null, "pausedUntil": "true"},
        "status": {"osImageStream": {"name": "rhel-9"}},
    });
    cluster.management().create(&merged(in_place("unpinned"), upgraded)).await?;
    cluster.patch_pool("unpinned", &json!({"spec": {"pausedUntil": null}})).await?;
    cluster.wait_for_pool("unpinned").await?;
    let trap = "migrate unpinned --to rhel-10 --yes --strategy rolling --accept one-way";
    cluster.run(trap).await?.exits(1).says("side-by-side");
    let pool = cluster.management().get(kind::NODE_POOL, "clusters/unpinned").await?;
    assert!(pool["spec"]["osImageStream"].is_null());
    Ok(())
}
