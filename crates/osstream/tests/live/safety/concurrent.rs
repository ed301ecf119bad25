//! Two commands start together in one cluster.

use anyhow::Result;
use osstream_lab::Options;
use osstream_lab::manifest::*;
use osstream_lab::object::{is_ready, node_of};
use serde_json::json;

use super::harness::*;

/// The pools `a` and `b`, of one node each, with half of the pods of `web` on each.
async fn two_pools(replicas: usize) -> Result<Cluster> {
    let spread = json!({"spec": {"template": {"spec": {"topologySpreadConstraints": [{
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "web"}},
    }]}}}});
    let web = merged(slow(deployment("web", replicas)), spread);
    let pools = ["a", "b"].map(|name| node_pool(name, 1));
    let cluster = Cluster::start(Options::default(), &pools, &[web]).await?;
    assert_eq!(cluster.pools_holding("").await?, ["a", "b"]);
    Ok(cluster)
}

fn drain(pool: &str) -> String {
    format!("drain -l hypershift.openshift.io/nodePool={pool} --yes")
}

#[tokio::test]
async fn a_second_drain_waits_for_the_eviction_lease() -> Result<()> {
    let cluster = two_pools(2).await?;
    cluster.add_pool(&node_pool("spare", 2)).await?;
    cluster.kubelets.hold();
    let mut first = cluster.spawn(&drain("a"))?;
    first.until(cluster.has_evicted(1)).await?;
    let mut second = cluster.spawn(&drain("b"))?;
    second.until_it_says("moves take turns").await?;
    assert_eq!(cluster.cordoned().await?, cluster.node_names("a").await?);
    cluster.kubelets.release();
    for running in [first, second] {
        running.end().await?.exits(0);
    }
    assert_eq!(cluster.lowest("web").await?, 1);
    cluster.assert_running_on("spare", RHEL_9).await
}

#[tokio::test]
async fn two_drains_do_not_count_on_each_others_nodes() -> Result<()> {
    let cluster = two_pools(2).await?;
    for running in [cluster.spawn(&drain("a"))?, cluster.spawn(&drain("b"))?] {
        running.end().await?;
    }
    assert_eq!(cluster.lowest("web").await?, 1);
    let (cordoned, pods) = (cluster.cordoned().await?, cluster.pods_of("web").await?);
    assert_eq!((cordoned.len(), pods.len()), (1, 2));
    assert!(pods.iter().all(|pod| is_ready(pod) && node_of(pod) != cordoned[0]));
    Ok(())
}

#[tokio::test]
async fn two_migrations_share_the_implicit_budget() -> Result<()> {
    let cluster = two_pools(8).await?;
    let migrate = |pool| cluster.spawn(&format!("migrate {pool} --to rhel-10 --yes --soak 0s"));
    for running in [migrate("a")?, migrate("b")?] {
        running.end().await?.exits(0);
    }
    assert_eq!(cluster.lowest("web").await?, 6);
    let pools = cluster.pools_holding("").await?;
    assert!(pools.iter().all(|pool| pool.ends_with("rhel-10")), "{pools:?}");
    Ok(())
}
