//! Clusters with more than one pool, and pools that do not move whole.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::{POOL, annotation, key, node_of, uid};
use osstream_lab::{Options, kind};
use serde_json::json;

use crate::cluster::*;

#[tokio::test]
async fn no_pod_moves_twice_whether_pools_go_together_or_in_turn() -> Result<()> {
    let pools = ["a", "b", "c", "d"].map(|name| node_pool(name, 1));
    let workloads = [shop(), vec![deployment("api", 8), budget("api", 2)]].concat();
    let cluster = Cluster::start(Options::default(), &pools, &workloads).await?;

    // Only the `PreferNoSchedule` taint keeps these pods off `c` and `d`, which move next.
    cluster.run("migrate a b --to rhel-10 --yes --soak 0s --finish").await?.exits(0);
    assert_eq!(cluster.pool_names().await?, ["a-rhel-10", "b-rhel-10", "c", "d"]);
    cluster.assert_no_trace().await?;

    cluster.run("migrate --cluster demo --to rhel-10 --yes --soak 0s --finish").await?.exits(0);
    assert_eq!(cluster.pool_names().await?, ["a", "b", "c", "d"].map(|n| format!("{n}-rhel-10")));
    cluster.assert_no_trace().await?;
    let recording = cluster.recording().await?;
    assert_eq!((recording.removed.len(), recording.moved_twice.len()), (16, 0), "{recording:?}");
    Ok(())
}

#[tokio::test]
async fn kept_pods_stay_where_they_are_and_the_old_pool_shrinks_round_them() -> Result<()> {
    let cluster = Cluster::start(Options::default(), &[node_pool("old", 3)], &shop()).await?;
    // The first node, which a scale-down would remove unless osstream chose the machines.
    let home = cluster.node_names("old").await?.remove(0);
    let pinned = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": home}}});
    cluster
        .deploy(&[merged(deployment("legacy", 1), json!({"spec": {"template": pinned}}))])
        .await?;
    let before = cluster.hosted().list(kind::POD, "app=legacy").await?.remove(0);

    // Mark the Machine for deletion, as an earlier attempt would have while the node was empty.
    let node = cluster.hosted().get(kind::NODE, &home).await?;
    let machine =
        format!("clusters-demo/{}", annotation(&node, "cluster.x-k8s.io/machine").unwrap());
    let mark =
        json!({"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": "osstream"}}});
    cluster.management().patch(kind::MACHINE, &machine, &mark).await?;

    cluster.run(MIGRATE).await?.exits(1).says("legacy");
    cluster.run(&format!("{MIGRATE} --keep app=legacy --finish")).await?.exits(0);

    let after = cluster.hosted().list(kind::POD, "app=legacy").await?.remove(0);
    assert_eq!((uid(&after), node_of(&after)), (uid(&before), &*home));
    assert_eq!(cluster.pools_holding("app!=legacy").await?, [CLONE]);
    assert_eq!(cluster.pool("old").await?["spec"]["replicas"], 1);
    assert_eq!(cluster.node_names("old").await?, [home]);
    assert_eq!(cluster.cordoned().await?, NOTHING);
    cluster.recording().await?;
    cluster.assert_no_trace().await
}

#[tokio::test]
async fn a_kept_pod_that_restarts_behind_the_cordon_comes_back_to_its_node() -> Result<()> {
    let cluster = Cluster::start(Options::default(), &[node_pool("old", 2)], &[]).await?;
    let pinned = json!({"spec": {"template": {"spec": {"nodeSelector": {POOL: "old"}}}}});
    let workloads =
        [merged(deployment("legacy", 1), pinned), deployment("web", 2), budget("web", 1)];
    cluster.deploy(&workloads).await?;
    let before = cluster.hosted().list(kind::POD, "app=legacy").await?.remove(0);

    // The drain lasts for as long as no replacement starts.
    cluster.kubelets.hold();
    let mut migrate = cluster.spawn(&format!("{MIGRATE} --keep app=legacy --finish"))?;
    migrate.until_it_says("evict pod").await?;
    cluster.hosted().delete(kind::POD, &key(&before)).await?;
    cluster.hosted().wait_until_gone(kind::POD, &key(&before)).await?;
    cluster.kubelets.release();
    migrate.end().await?.exits(0);

    assert_eq!(cluster.node_names("old").await?, [node_of(&before)]);
    cluster.hosted().wait_until_settled().await?;
    assert_eq!(cluster.pools_holding("app=legacy").await?, ["old"]);
    cluster.assert_no_trace().await
}
