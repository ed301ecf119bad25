//! Migrations that are controlled through their spec alone.

use std::time::Duration;

use anyhow::{Context, Result};
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use osstream_lab::{GitOps, Options, UNREADY, eventually, kind};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::site::*;
use crate::webhook::Webhook;

/// Long enough for several status reports of a driver, and several syncs from Git.
const A_WHILE: Duration = Duration::from_secs(6);

async fn assert_stays_as_it_is(cluster: &Cluster) -> Result<()> {
    let state = async || {
        let records = cluster.management().list(kind::CONFIG_MAP, "osstream.dev/migration").await?;
        // The trail beside a record catches up for a few seconds.
        let records = Vec::from_iter(records.iter().map(|it| &it["data"]["migration.json"]));
        let migration = cluster.management().get(MIGRATION, MOVE).await?;
        anyhow::Ok(json!([migration, records, cluster.pool_specs().await?]))
    };
    let before = state().await?;
    tokio::time::sleep(A_WHILE).await;
    assert_eq!(state().await?, before);
    Ok(())
}

#[tokio::test]
async fn a_migration_in_git_is_blocked_then_moves_its_pools_in_order() -> Result<()> {
    let pools = [node_pool("old", 2), node_pool("other", 1)];
    let workloads = [deployment("web", 6), budget("web", 0)];
    let mut cluster = Cluster::start(Options::default(), &pools, &workloads).await?;
    let operator = cluster.operator(&cluster.install_for(&[]).await?).await?;
    let git = GitOps::start(cluster.management());
    // A surge would get past the budget.
    let mut spec = json!({
        "pools": ["old", "other"], "stages": [{"nodes": 1, "approval": true}], "surge": false,
    });

    git.commit(&migration("move", merged(spec.clone(), json!({"windows": ["noon"]})))).await?;
    assert!(message(&cluster.becomes(MOVE, "Invalid").await?).starts_with("spec.windows[0]"));

    git.commit(&migration("move", spec.clone())).await?;
    let blocked = cluster.becomes(MOVE, "Blocked").await?;
    assert_eq!(blocked["status"]["moves"][0]["plan"]["findings"][0]["id"], "budget-no-headroom");
    assert_eq!(condition(&blocked, "Degraded")["reason"], "PlanBlocked");
    cluster.assert_undisturbed().await?;

    // Nobody touches the Migration: it is planned again by itself.
    cluster.deploy(&[budget("web", 1)]).await?;
    cluster.restart_recording().await?;
    let waiting = cluster.becomes(MOVE, "AwaitingApproval").await?;
    let moves = &waiting["status"]["moves"];
    assert_eq!(moves[0]["record"]["configMap"], "osstream-old");
    assert!(moves[0]["plan"]["estimatedSeconds"].as_i64() > Some(0), "{moves}");
    assert_eq!(moves[1]["phase"], "Pending");
    assert_eq!(cluster.pool_names().await?, ["old", CLONE, "other"]);
    cluster.wait_until(MOVE, |m| m["status"].to_string().contains("`osstream approve`")).await?;
    assert_stays_as_it_is(&cluster).await?;

    let table = cluster.kubectl("-n clusters get osmig").await?;
    assert!(table.contains("AwaitingApproval") && table.contains("stage 1"), "{table}");
    let metrics = http_get(operator.port, "/metrics").await?;
    let phase = r#"migration_phase{namespace="clusters",name="move",phase="AwaitingApproval"} 1"#;
    assert!(metrics.contains(phase) && metrics.contains(r#"pool="old"} 1"#), "{metrics}");
    cluster.has_event("AwaitingApproval").await?;

    spec["approved"] = json!({"old": 1});
    git.commit(&migration("move", spec.clone())).await?;
    let follower = cluster.spawn("migrate old other --to rhel-10")?;
    cluster.kubectl("-n clusters wait osmig/move --for=condition=Ready --timeout=170s").await?;
    cluster.becomes(MOVE, "Migrated").await?;
    follower.end().await?.exits(0).says("following it");
    assert!(cluster.pools_holding("").await?.iter().all(|pool| pool.ends_with("-rhel-10")));
    assert_stays_as_it_is(&cluster).await?;

    spec["finish"] = json!(true);
    git.commit(&migration("move", spec)).await?;
    let finished = cluster.ends(MOVE, "Finished").await?;
    assert_eq!(condition(&finished, "Ready")["status"], "True");
    cluster.assert_left_with(&[CLONE, "other-rhel-10"]).await?;
    assert_stays_as_it_is(&cluster).await?;
    cluster.recording().await.map(drop)
}

/// Plays the kubelet of a pod that keeps crashing.
async fn crash_loop(cluster: &Cluster) -> Result<Value> {
    let pod = eventually("a pod that is not ready", async || {
        let pods = cluster.hosted().list(kind::POD, "app=legacy").await?;
        let ails = |pod: &Value| pod["status"]["phase"] == "Running" && !is_ready(pod);
        pods.into_iter().find(|pod| ails(pod) && !is_deleting(pod)).context("there is none")
    })
    .await?;
    let mut container = pod["status"]["containerStatuses"][0].clone();
    container["restartCount"] = json!(5);
    container["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let status = json!({"containerStatuses": [container]});
    cluster.hosted().patch_status(kind::POD, &key(&pod), &status).await
}

#[tokio::test]
async fn a_crash_on_the_new_stream_is_caught_in_the_canary_and_rolled_back() -> Result<()> {
    let unready_on_10 = json!({"metadata": {"annotations": {UNREADY: "CoreOS 10."}}});
    let legacy = merged(deployment("legacy", 6), json!({"spec": {"template": unready_on_10}}));
    let workloads = [legacy, budget("legacy", 1)];
    let mut cluster =
        Cluster::start(Options::default(), &[node_pool("old", 3)], &workloads).await?;
    let chat = Webhook::start().await?;
    let _operator = cluster.operator(&cluster.install_for(&[&chat.url]).await?).await?;

    let spec = json!({
        "stages": [{"nodes": 1}, {"nodes": "100%"}], "onFailure": "Rollback", "finish": true,
        "notify": [{"url": chat.at("/chat")}],
    });
    cluster.management().apply(&migration("move", spec.clone())).await?;
    let pod = crash_loop(&cluster).await?;
    let undone = cluster.ends(MOVE, "RolledBack").await?;
    let reason = text(&undone["status"]["moves"][0]["turnedBack"]["reason"]);
    for words in ["stage 1", name(&pod), "restarted 5 times", "CrashLoopBackOff"] {
        assert!(reason.contains(words) && message(&undone).contains(words), "{reason}");
    }
    assert_eq!(condition(&undone, "Ready")["status"], "False");
    assert_eq!(cluster.has_event("TurnedBack").await?["type"], "Warning");
    cluster.assert_left_with(&["old"]).await?;
    assert_eq!(cluster.recording().await?.availability.values().map(|a| a.lowest).min(), Some(5));
    assert_eq!(chat.events("/chat"), ["Started", "StageStarted", "RollingBack", "RolledBack"]);
    assert!(text(&chat.requests("/chat")[2].body["text"]).contains(reason));

    cluster.management().apply(&migration("move", spec)).await?;
    assert_stays_as_it_is(&cluster).await?;

    let cure = json!({"spec": {"template": {"metadata": {"annotations": {UNREADY: null}}}}});
    let patched = cluster.hosted().patch(kind::DEPLOYMENT, "apps/legacy", &cure).await?;
    let is_cured = |now: &Value| {
        let status = &now["status"];
        status["observedGeneration"] == patched["metadata"]["generation"]
            && status["updatedReplicas"] == 6
            && status["replicas"] == 6
    };
    cluster.hosted().wait_for(kind::DEPLOYMENT, "apps/legacy", is_cured).await?;
    cluster.restart_recording().await?;
    cluster.edit(MOVE, json!({"attempt": 2})).await?;
    cluster.ends(MOVE, "Finished").await?;
    cluster.assert_left_with(&[CLONE]).await
}
