//! A command resumes what an earlier one left half done.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use osstream_lab::kind;
use osstream_lab::manifest::*;
use osstream_lab::object::name;
use serde_json::json;

use super::harness::*;
use crate::program::Signal;

#[tokio::test]
async fn a_drain_goes_on_after_ctrl_c_while_its_replacements_start() -> Result<()> {
    let workloads = [deployment("web", 2), budget("web", 1), deployment("admin", 1)];
    let cluster = Cluster::with_spare_pool(&workloads).await?;

    cluster.kubelets.hold();
    let mut drain = cluster.spawn(DRAIN)?;
    drain.until(cluster.has_evicted(1)).await?;
    drain.until_it_says("waiting:").await?;
    drain.stop(Signal::Interrupt).await?.fails();

    let mut drain = cluster.spawn(DRAIN)?;
    drain.until_it_says("waiting:").await?;
    cluster.kubelets.release();
    drain.end().await?.exits(0);
    assert_eq!(cluster.lowest("admin").await?, 1);
    cluster.assert_running_on("spare", RHEL_9).await?;
    cluster.assert_no_surge_left().await
}

#[tokio::test]
async fn a_surge_ends_even_if_its_record_is_lost() -> Result<()> {
    let cluster = Cluster::running(&[deployment("admin", 1)]).await?;
    let migrate = format!("{MIGRATE} --surge");

    cluster.kubelets.hold();
    let mut first = cluster.spawn(&migrate)?;
    first.until(cluster.has_pods("admin", 2)).await?;
    first.stop(Signal::Interrupt).await?.fails();
    cluster.management().delete(kind::CONFIG_MAP, "clusters/osstream-old").await?;
    cluster.kubelets.release();

    cluster.run(&format!("{migrate} --into {CLONE}")).await?.exits(0);
    assert_eq!((cluster.pods_of("admin").await?.len(), cluster.lowest("admin").await?), (1, 1));
    cluster.assert_running_on(CLONE, RHEL_10).await?;
    cluster.assert_no_surge_left().await
}

#[tokio::test]
async fn a_rollback_outwaits_an_eviction_that_was_cut_off() -> Result<()> {
    let cluster = Cluster::running(&[deployment("web", 2), budget("web", 1)]).await?;
    cluster.run(MIGRATE).await?.exits(0);
    cluster.hosted().wait_until_settled().await?;

    // The API server notes an eviction in the budget before it deletes the pod. If it gets no
    // further, the pod counts as disrupted for two minutes, of which 35 seconds are left here.
    let pod = cluster.pods_of("web").await?.remove(0);
    let noted = format!("{:.0}", Timestamp::now() - SignedDuration::from_secs(85));
    let status = json!({"disruptionsAllowed": 0, "disruptedPods": {name(&pod): noted}});
    cluster.hosted().patch_status(kind::BUDGET, "apps/web", &status).await?;

    cluster.run("rollback old").await?.exits(0).says("its status counts 1 of 2");
    cluster.assert_only("old", RHEL_9).await
}

#[tokio::test]
async fn a_move_under_way_names_what_differs_and_a_stopped_rollback_blocks_the_plan() -> Result<()>
{
    let cluster = Cluster::running(&[deployment("web", 2)]).await?;
    cluster.run(MIGRATE).await?.exits(0);
    let added = cluster.run(&format!("{MIGRATE} --carry-labels")).await?.exits(2);
    let changed = cluster.run(&format!("{MIGRATE} --new-name green")).await?.exits(2);
    let surged = cluster.run(&format!("{MIGRATE} --surge")).await?;

    cluster.add_local_volume("scratch", &cluster.node_names(CLONE).await?[0]).await?;
    cluster.run("rollback old").await?.exits(1).says("scratch");
    (cluster.run("plan old --to rhel-10").await?.exits(1))
        .says("A rollback of NodePool clusters/old is pending")
        .never_says("nowhere to go");

    added.says("under way with another --carry-labels: it began without it");
    changed.says(&format!("under way with another --new-name: it began with {CLONE}"));
    surged.exits(0);
    Ok(())
}
