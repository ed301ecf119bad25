//! The cluster changes under a move.

use anyhow::{Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::object::{annotation, is_deleting, name, node_of, uid};
use osstream_lab::{STOP_SECONDS, kind};
use serde_json::json;
use tokio::process::Command;

use super::harness::*;
use crate::program::Ran;

/// Deletes a workload in the middle of a move, and leaves its pods.
async fn orphan(cluster: &Cluster, workload: &str, evicted: usize) -> Result<Ran> {
    cluster.kubelets.hold();
    let mut migrate = cluster.spawn(&format!("{MIGRATE} --finish --stall-timeout 10s"))?;
    migrate.until(cluster.has_evicted(evicted)).await?;
    let mut kubectl = Command::from(cluster.hosted_plane().kubectl()?);
    let deleted =
        kubectl.args(["-n", APPS, "delete", "--cascade=orphan", workload]).output().await?;
    ensure!(deleted.status.success(), "{deleted:?}");
    cluster.kubelets.release();
    migrate.end().await
}

#[tokio::test]
async fn the_orphans_of_a_stateful_set_are_held_as_bare_pods() -> Result<()> {
    let cluster = Cluster::running(&[stateful_set("db", 4)]).await?;
    let stop = orphan(&cluster, "statefulset/db", 1).await?;
    // The garbage collector may take the replacement, which has the evicted pod's name.
    let mut removed = cluster.recording().await?.removed;
    removed.dedup();
    assert_eq!(removed.len(), 1, "{removed:?}");
    stop.exits(1).says("bare-pod");
    assert!(!is_deleting(&cluster.pool("old").await?));
    Ok(())
}

#[tokio::test]
async fn an_orphaned_replica_set_keeps_its_implicit_budget() -> Result<()> {
    let cluster = Cluster::running(&[deployment("web", 12)]).await?;
    orphan(&cluster, "deployment/web", 3).await?.exits(0);
    assert_eq!(cluster.lowest("web").await?, 9);
    assert_eq!(cluster.pods_of("web").await?.len(), 12);
    cluster.assert_only(CLONE, RHEL_10).await
}

#[tokio::test]
async fn a_drain_fails_for_as_long_as_a_quota_refuses_a_replacement() -> Result<()> {
    let cluster = Cluster::with_spare_pool(&[deployment("worker", 1)]).await?;
    let api = cluster.hosted();
    api.apply(&pod_quota(0)).await?;
    api.wait_for(kind::QUOTA, "apps/pods", |quota| quota["status"]["used"]["pods"] == "1").await?;

    cluster.run(DRAIN).await?.exits(1).says("pod-not-admitted");

    let drain = format!("{DRAIN} --stall-timeout 3s --accept pod-not-admitted");
    let first = cluster.run(&drain).await?.exits(1);
    let second = cluster.run(&drain).await?.exits(1);
    for stop in [first, second] {
        stop.says("Deployment apps/worker is down").says("exceeded quota");
    }

    api.delete(kind::QUOTA, "apps/pods").await?;
    api.wait_until_settled().await?;
    cluster.run(&drain).await?.exits(0);
    cluster.assert_running_on("spare", RHEL_9).await
}

#[tokio::test]
async fn finish_keeps_the_old_pool_while_a_pod_is_bound_to_a_missing_node() -> Result<()> {
    let cluster = Cluster::running(&[deployment("admin", 1)]).await?;
    cluster.run(MIGRATE).await?.exits(0);
    let pod = cluster.pods_of("admin").await?.remove(0);
    cluster.kubelets.hold();
    cluster.hosted().delete(kind::NODE, node_of(&pod)).await?;

    cluster.run("finish old").await?.exits(1).says(name(&pod)).says("gone or unreachable");
    assert!(!is_deleting(&cluster.pool("old").await?));
    Ok(())
}

#[tokio::test]
async fn a_wait_on_a_dead_node_says_that_it_is_unreachable() -> Result<()> {
    let lingering = with_pod_annotations(deployment("web", 2), json!({STOP_SECONDS: "600"}));
    let cluster = Cluster::with_spare_pool(&[lingering]).await?;
    let node = node_of(&cluster.pods_of("web").await?[0]).to_owned();

    let mut drain = cluster.spawn(&format!("drain {node} --yes --stall-timeout 6s"))?;
    drain.until(cluster.has_evicted(1)).await?;
    cluster.kubelets.kill(&node).await?;
    drain.end().await?.exits(1).says(&format!("node {node} is unreachable")).says("out-of-service");
    Ok(())
}

#[tokio::test]
async fn a_pool_does_not_shrink_while_someone_has_marked_its_kept_machine() -> Result<()> {
    const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
    let cluster = Cluster::running(&[deployment("legacy", 1), deployment("web", 2)]).await?;
    let kept = cluster.pods_of("legacy").await?.remove(0);
    let node = cluster.hosted().get(kind::NODE, node_of(&kept)).await?;
    let machine = annotation(&node, "cluster.x-k8s.io/machine").unwrap_or_default();
    let mark = async |value: Option<&str>| {
        let patch = json!({"metadata": {"annotations": {DELETE_MACHINE: value}}});
        cluster.management().patch(kind::MACHINE, &format!("clusters-demo/{machine}"), &patch).await
    };
    let migrate = format!("{MIGRATE} --keep app=legacy --finish");

    mark(Some("yes")).await?;
    let stop = cluster.run(&migrate).await?;
    assert_eq!(cluster.pool("old").await?["spec"]["replicas"], 2);
    stop.exits(1).says(machine).says(DELETE_MACHINE);

    mark(None).await?;
    cluster.run(&migrate).await?.exits(0);
    assert_eq!(cluster.node_names("old").await?, [name(&node)]);
    assert!(cluster.pods_of("legacy").await?.iter().map(uid).eq([uid(&kept)]));
    Ok(())
}
