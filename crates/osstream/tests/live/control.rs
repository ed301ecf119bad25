//! What happens beside a running migration: other commands, and a node that joins late.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::is_cordoned;
use osstream_lab::{Options, kind};

use crate::cluster::*;

/// The first pod of each of `web`, `db` and `mailer`.
const FIRST_WAVE: usize = 3;

async fn held() -> Result<Cluster> {
    let cluster =
        Cluster::start(Options::default(), &[node_pool("old", 2)], &movable_shop()).await?;
    cluster.kubelets.hold();
    Ok(cluster)
}

#[tokio::test]
async fn a_driver_obeys_pause_and_resume_admits_no_second_driver_and_cordons_a_late_node()
-> Result<()> {
    let cluster = held().await?;
    let mut driver = cluster.spawn(MIGRATE)?;
    driver.until(cluster.has_evicted(FIRST_WAVE)).await?;
    driver.until_it_says("apps/web").await?;

    cluster.run(MIGRATE).await?.fails().says("another");

    cluster.hosted().create(&node("latecomer", "old", RHEL_9)).await?;
    driver.until(cluster.hosted().wait_for(kind::NODE, "latecomer", is_cordoned)).await?;

    cluster.run("pause old -o json").await?.exits(0).json()?;
    driver.until_it_says("paused").await?;
    // The budgets now allow the next wave, so only the pause holds it back.
    cluster.kubelets.release();
    cluster.hosted().wait_until_settled().await?;
    cluster.run("status").await?.exits(0).says("paused");
    assert_eq!(cluster.recording().await?.removed.len(), FIRST_WAVE);

    cluster.run("resume old -o json").await?.exits(0).json()?;
    driver.end().await?.exits(0);
    cluster.assert_running_on(CLONE, RHEL_10).await
}

#[tokio::test]
async fn a_rollback_takes_over_from_a_running_driver() -> Result<()> {
    let cluster = held().await?;
    let mut driver = cluster.spawn(&format!("{MIGRATE} --finish -o json"))?;
    driver.until(cluster.has_evicted(FIRST_WAVE)).await?;

    let rollback = cluster.spawn("rollback old -o json")?;
    assert!(driver.end().await?.exits(1).says("rolled back").json()?["error"].is_string());
    cluster.kubelets.release();
    assert_eq!(rollback.end().await?.exits(0).json()?["migrations"][0]["phase"], "rolled-back");
    cluster.assert_only("old", RHEL_9).await
}
