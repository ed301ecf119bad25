//! `rollback` undoes what the move did, nothing else, and loses nothing on the way.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::{annotation, name};
use osstream_lab::{Options, kind};
use serde_json::json;

use crate::cluster::*;

#[tokio::test]
async fn it_restores_autoscaling_and_leaves_other_peoples_cordons() -> Result<()> {
    let pools = [autoscaled_pool("old", 3, 6)];
    let cluster = Cluster::start(Options::default(), &pools, &shop()).await?;
    let (spec, nodes) =
        (cluster.pool("old").await?["spec"].take(), cluster.node_names("old").await?);
    let cordon = json!({"spec": {"unschedulable": true}});
    cluster.hosted().patch(kind::NODE, &nodes[0], &cordon).await?;

    cluster.run(MIGRATE).await?.exits(0);
    cluster.assert_running_on(CLONE, RHEL_10).await?;
    assert_eq!(cluster.cordoned().await?, nodes);
    let old_nodes = cluster.nodes_of("old").await?;
    let ours = old_nodes.iter().filter(|node| annotation(node, CORDONED_BY).is_some());
    assert_eq!(ours.map(name).collect::<Vec<_>>(), nodes[1..]);
    let frozen = cluster.pool("old").await?["spec"].take();
    assert_eq!((&frozen["replicas"], frozen.get("autoScaling")), (&json!(3), None));

    cluster.run("rollback old").await?.exits(0);
    cluster.assert_only("old", RHEL_9).await?;
    assert_eq!(cluster.cordoned().await?, nodes[..1]);
    assert_eq!(cluster.node_names("old").await?, nodes);
    assert_eq!(cluster.pool("old").await?["spec"], spec);

    cluster.run("rollback old").await?.fails().says("old");
    Ok(())
}

#[tokio::test]
async fn a_budget_or_a_volume_in_the_way_keeps_the_clone() -> Result<()> {
    let cluster = Cluster::usual().await?;
    cluster.run(MIGRATE).await?.exits(0);
    cluster.deploy(&[budget("db", 0)]).await?;
    cluster.add_local_volume("scratch", &cluster.node_names(CLONE).await?[0]).await?;

    cluster.run("rollback old").await?.exits(1).says("pod apps/db-");
    assert_eq!(cluster.pools_holding("app=db").await?, [CLONE]);

    cluster.deploy(&[budget("db", 1)]).await?;
    cluster.run("rollback old").await?.exits(1).says("scratch");
    cluster.assert_running_on("old", RHEL_9).await?;
    assert!(cluster.pool(CLONE).await?["metadata"]["deletionTimestamp"].is_null());

    cluster.remove_volume("scratch").await?;
    cluster.run("rollback old").await?.exits(0);
    cluster.assert_only("old", RHEL_9).await
}
