//! A Deployment's only pod stops after its replacement is ready.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::key;
use osstream_lab::{GitOps, kind};
use serde_json::{Value, json};

use super::harness::*;

const LONE: [&str; 4] = ["plain", "budgeted", "synced", "autoscaled"];

/// A generation counts every change of the spec, however brief.
async fn generations(cluster: &Cluster) -> Result<Vec<(String, Value)>> {
    let deployments = cluster.hosted().list(kind::DEPLOYMENT, "").await?;
    Ok(deployments.iter().map(|it| (key(it), it["metadata"]["generation"].clone())).collect())
}

#[tokio::test]
async fn one_replica_stays_up_through_a_move_a_rollback_and_a_drain() -> Result<()> {
    let autoscaler = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "metadata": {"namespace": APPS, "name": "autoscaled"},
        "spec": {"minReplicas": 1, "maxReplicas": 1, "scaleTargetRef": {
            "apiVersion": "apps/v1", "kind": "Deployment", "name": "autoscaled",
        }},
    });
    let mut cluster = Cluster::running(&LONE.map(|app| service(app, 80))).await?;
    let git = GitOps::start(cluster.hosted());
    git.commit(&slow(deployment("synced", 1))).await?;
    cluster
        .deploy(&["plain", "budgeted", "autoscaled"].map(|app| slow(deployment(app, 1))))
        .await?;
    cluster.deploy(&[budget("budgeted", 0), autoscaler]).await?;
    let before = generations(&cluster).await?;

    let migrate = cluster.migrate_with_soak(2)?;
    for (line, pool, os) in
        [(&*migrate, CLONE, RHEL_10), ("rollback old", "old", RHEL_9), (DRAIN, "spare", RHEL_9)]
    {
        if line == DRAIN {
            cluster.add_pool(&node_pool("spare", 1)).await?;
        }
        cluster.restart_recording().await?;
        cluster.run(line).await?.exits(0);
        for app in LONE {
            assert_eq!(cluster.lowest(app).await?, 1, "{app} in `{line}`");
        }
        assert_eq!(cluster.recording().await?.removed.len(), LONE.len(), "{line}");
        cluster.assert_running_on(pool, os).await?;
        cluster.assert_no_surge_left().await?;
        assert_eq!(generations(&cluster).await?, before, "{line}");
    }
    Ok(())
}

#[tokio::test]
async fn a_full_quota_or_a_missing_right_blocks_the_plan() -> Result<()> {
    let cluster = Cluster::running(&[deployment("admin", 1), service("admin", 80)]).await?;
    let all = |verbs: &[&str], resources: &[&str]| json!({"apiGroups": ["*"], "resources": resources, "verbs": verbs});
    let writes = ["create", "update", "patch", "delete"];
    let rights = json!([
        all(&["get", "list", "watch"], &["*"]),
        all(&writes, &["nodes", "nodepools", "configmaps", "leases", "pods/eviction"]),
    ]);
    cluster.management_plane().user_kubeconfig("evictor", &rights).await?;
    let evictor = "--kubeconfig evictor.kubeconfig --hosted-kubeconfig evictor.kubeconfig";
    let denied = cluster.run(&format!("plan old --to rhel-10 {evictor}")).await?;

    cluster.hosted().apply(&pod_quota(1)).await?;
    cluster
        .hosted()
        .wait_for(kind::QUOTA, "apps/pods", |q| q["status"]["used"]["pods"] == "1")
        .await?;
    cluster.run(MIGRATE).await?.exits(1).says("single-replica").says("ResourceQuota apps/pods");
    denied.exits(1).says("single-replica").says("the right to patch pods");
    assert_eq!(cluster.pool_names().await?, ["old"]);
    cluster.assert_undisturbed().await?;

    // Room for just one more is enough.
    cluster.hosted().apply(&pod_quota(2)).await?;
    cluster
        .hosted()
        .wait_for(kind::QUOTA, "apps/pods", |q| q["status"]["hard"]["pods"] == "2")
        .await?;
    cluster.run(MIGRATE).await?.exits(0);
    assert_eq!(cluster.lowest("admin").await?, 1);
    Ok(())
}

#[tokio::test]
async fn one_replica_stays_up_while_the_pools_controller_drains() -> Result<()> {
    let workloads = [slow(deployment("admin", 1)), service("admin", 80), deployment("web", 4)];
    let cluster = Cluster::running(&workloads).await?;
    let migrate = cluster.migrate_with_soak(2)?;
    cluster.run(&format!("{migrate} --strategy rolling --accept one-way")).await?.exits(0);
    assert_eq!(cluster.lowest("admin").await?, 1);
    cluster.assert_running_on("old", RHEL_10).await?;
    cluster.assert_no_surge_left().await
}

#[tokio::test]
async fn surging_all_moves_and_rolls_back_in_waves_with_no_pod_missing() -> Result<()> {
    let cluster = Cluster::running(&[slow(deployment("web", 12)), budget("web", 1)]).await?;
    let before = generations(&cluster).await?;

    cluster.run(&format!("{MIGRATE} --surge-all")).await?.exits(0);
    cluster.assert_running_on(CLONE, RHEL_10).await?;
    cluster.run("rollback old").await?.exits(0);
    assert_eq!(cluster.lowest("web").await?, 12);
    assert_eq!(generations(&cluster).await?, before);
    cluster.has_pods("web", 12).await?;
    cluster.assert_no_surge_left().await
}
