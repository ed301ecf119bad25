//! The process ends in every phase that can last, and the same command takes the move up again.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::{is_deleting, key, uid};
use osstream_lab::{Fault, Options, UNREADY, kind};
use serde_json::json;

use crate::cluster::*;
use crate::program::Signal;

#[tokio::test]
async fn a_migration_survives_ctrl_c() -> Result<()> {
    interrupt_a_migration(Signal::Interrupt).await
}

#[tokio::test]
async fn a_migration_survives_kill_9() -> Result<()> {
    interrupt_a_migration(Signal::Kill).await
}

async fn interrupt_a_migration(signal: Signal) -> Result<()> {
    // `slow` is not surged and its replacement stays unready, which holds the move in its
    // verification.
    let unready_on_10 = json!({"metadata": {"annotations": {UNREADY: "CoreOS 10."}}});
    let slow = merged(deployment("slow", 1), json!({"spec": {"template": unready_on_10}}));
    let workloads = [movable_shop(), vec![slow]].concat();
    let pools = [autoscaled_pool("old", 2, 4)];
    let cluster = Cluster::start(Options::default(), &pools, &workloads).await?;
    let api = cluster.management();
    let command = format!("{MIGRATE} --accept single-replica:apps/slow --finish");

    cluster.hypershift.fail(CLONE, Fault::NodesNeverCome).await;
    let mut run = cluster.spawn(&command)?;
    let clone = run.until(api.wait_for(kind::NODE_POOL, "clusters/old-rhel-10", |_| true)).await?;
    run.stop(signal).await?.fails();
    assert_eq!(cluster.phase().await?, "provisioning");
    cluster.hypershift.clear_fault(CLONE).await;

    cluster.kubelets.hold();
    let mut run = cluster.spawn(&command)?;
    run.until(cluster.has_evicted(1)).await?;
    run.stop(signal).await?.fails();
    assert_eq!(cluster.phase().await?, "draining");
    cluster.kubelets.release();

    let mut run = cluster.spawn(&command)?;
    run.until(cluster.reaches("verifying")).await?;
    run.stop(signal).await?.fails();
    assert_eq!(cluster.pool_names().await?, ["old", CLONE]);
    let cure = json!({"metadata": {"annotations": {UNREADY: null}}});
    for pod in cluster.hosted().list(kind::POD, "app=slow").await? {
        cluster.hosted().patch(kind::POD, &key(&pod), &cure).await?;
    }

    cluster.hypershift.fail("old", Fault::MachinesNeverGo).await;
    let mut run = cluster.spawn(&command)?;
    run.until(api.wait_for(kind::NODE_POOL, "clusters/old", is_deleting)).await?;
    run.stop(signal).await?.fails();
    assert_eq!(cluster.phase().await?, "finishing");
    cluster.hypershift.clear_fault("old").await;

    // Only the record is left to say what `old` was.
    api.wait_until_gone(kind::NODE_POOL, "clusters/old").await?;
    cluster.run(&command).await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await?;
    let survivor = cluster.pool(CLONE).await?;
    assert_eq!(uid(&survivor), uid(&clone));
    assert_eq!(survivor["spec"]["autoScaling"], json!({"min": 2, "max": 4}));
    assert_eq!(cluster.recording().await?.moved_twice, NOTHING);
    Ok(())
}

#[tokio::test]
async fn a_rollback_survives_both() -> Result<()> {
    let pools = [autoscaled_pool("old", 2, 4)];
    let mut cluster = Cluster::start(Options::default(), &pools, &shop()).await?;
    let spec = cluster.pool("old").await?["spec"].take();
    cluster.run(MIGRATE).await?.exits(0);
    cluster.restart_recording().await?;

    cluster.kubelets.hold();
    let mut run = cluster.spawn("rollback old")?;
    run.until(cluster.has_evicted(1)).await?;
    run.stop(Signal::Kill).await?.fails();
    assert_eq!(cluster.phase().await?, "rolling-back");
    cluster.kubelets.release();

    cluster.hypershift.fail(CLONE, Fault::MachinesNeverGo).await;
    let mut run = cluster.spawn("rollback old")?;
    let deletion =
        cluster.management().wait_for(kind::NODE_POOL, "clusters/old-rhel-10", is_deleting);
    run.until(deletion).await?;
    run.stop(Signal::Interrupt).await?.fails();
    assert_eq!(cluster.phase().await?, "removing-clone");
    cluster.hypershift.clear_fault(CLONE).await;

    cluster.run("rollback old").await?.exits(0);
    cluster.assert_only("old", RHEL_9).await?;
    assert_eq!(cluster.pool("old").await?["spec"], spec);
    Ok(())
}
