//! Clusters with more than one pool, and pools that do not move whole.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::{node_of, uid};
use osstream_lab::{Options, kind};
use serde_json::json;

use crate::cluster::*;

#[tokio::test]
async fn no_pod_moves_twice_whether_pools_go_together_or_in_turn() -> Result<()> {
    let pools = ["a", "b", "c", "d"].map(|name| node_pool(name, 1));
    let workloads = [shop(), vec![deployment("api", 8), budget("api", 2)]].concat();
    let cluster = Cluster::start(Options::default(), &pools, &workloads).await?;

    // Nothing but steering keeps these pods off `c` and `d`, which move next.
    cluster.run("migrate a b --to rhel-10 --yes --finish").await?.exits(0);
    assert_eq!(cluster.pool_names().await?, ["a-rhel-10", "b-rhel-10", "c", "d"]);
    cluster.assert_no_trace().await?;

    cluster.run("migrate --cluster demo --to rhel-10 --yes --finish").await?.exits(0);
    assert_eq!(cluster.pool_names().await?, ["a", "b", "c", "d"].map(|n| format!("{n}-rhel-10")));
    cluster.assert_no_trace().await?;
    let testimony = cluster.testimony().await?;
    assert_eq!((testimony.removed.len(), testimony.moved_twice.len()), (16, 0), "{testimony:?}");
    Ok(())
}

#[tokio::test]
async fn kept_pods_stay_where_they_are_and_the_old_pool_shrinks_round_them() -> Result<()> {
    let cluster = Cluster::start(Options::default(), &[node_pool("old", 3)], &shop()).await?;
    // The first, which a scale-down that we did not steer would take.
    let home = cluster.node_names("old").await?.remove(0);
    let pinned = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": home}}});
    cluster
        .deploy(&[merged(deployment("legacy", 1), json!({"spec": {"template": pinned}}))])
        .await?;
    let before = cluster.hosted().list(kind::POD, "app=legacy").await?.remove(0);

    cluster.run(MIGRATE).await?.exits(1).says("legacy");
    cluster.run(&format!("{MIGRATE} --keep app=legacy --finish")).await?.exits(0);

    let after = cluster.hosted().list(kind::POD, "app=legacy").await?.remove(0);
    assert_eq!((uid(&after), node_of(&after)), (uid(&before), &*home));
    assert_eq!(cluster.pools_holding("app!=legacy").await?, [CLONE]);
    assert_eq!(cluster.pool("old").await?["spec"]["replicas"], 1);
    assert_eq!(cluster.node_names("old").await?, [home]);
    assert_eq!(cluster.cordoned().await?, NOTHING);
    cluster.testimony().await?;
    cluster.assert_no_trace().await
}
