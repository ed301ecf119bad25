//! Drivers that die and clusters that go away.

use std::time::Duration;

use anyhow::{Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use osstream_lab::{Fault, Options, Recorder, eventually, kind};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::program::Signal;
use crate::site::*;
use crate::webhook::Webhook;

/// An annotation on the record's ConfigMap. A write that removes this text from the record is
/// refused.
const HOLD: &str = "lab.osstream.dev/hold";

/// Holds a move in one phase or step, most of which last only milliseconds. This webhook never
/// answers, so the API server fails the commit that would leave it, and the driver keeps retrying.
fn holding_webhook(url: &str) -> Value {
    let holds = |version: &str| {
        format!("{version}.data['migration.json'].contains(object.metadata.annotations['{HOLD}'])")
    };
    let leaves = format!(
        "has(object.metadata.annotations) && {} && !{}",
        holds("oldObject"),
        holds("object")
    );
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "brake"},
        "webhooks": [{
            "name": "brake.lab.osstream.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url.replace("http:", "https:")},
            "rules": [{
                "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"],
                "operations": ["UPDATE"],
            }],
            "objectSelector": {"matchExpressions": [{"key": "osstream.dev/migration", "operator": "Exists"}]},
            "matchConditions": [{"name": "leaves", "expression": leaves}],
        }],
    })
}

#[tokio::test]
async fn a_move_in_stages_survives_kill_9_in_every_phase_and_step() -> Result<()> {
    let pools = [autoscaled_pool("old", 2, 4)];
    let cluster = Cluster::start(Options::default(), &pools, &shop()).await?;
    let (api, silent) = (cluster.management(), Webhook::start().await?);
    api.apply(&holding_webhook(&silent.url)).await?;
    let command = format!("{MIGRATE} --approval --finish");

    cluster.hypershift.fail(CLONE, Fault::NodesNeverCome).await;
    let mut driver = cluster.spawn(&command)?;
    driver.until(api.wait_for(kind::NODE_POOL, "clusters/old-rhel-10", |_| true)).await?;
    cluster.kill(driver).await?;
    cluster.hypershift.clear_fault(CLONE).await;

    let phase = |name| (format!(r#""phase":"{name}""#), &*command);
    let step = |name| (format!(r#""step":"{name}""#), &*command);
    let places = [
        phase("provisioned"),
        phase("cordoning"),
        step("preparing"),
        step("moving"),
        step("soaking"),
        step("awaiting-approval"),
        (step("passed").0, "approve old"),
        step("moving"),
        phase("verifying"),
        phase("migrated"),
    ];
    for (place, command) in places {
        api.patch(kind::CONFIG_MAP, RECORD, &json!({"metadata": {"annotations": {HOLD: place}}}))
            .await?;
        let mut driver = cluster.spawn(command)?;
        let is_there = |stored: &Value| text(&stored["data"]["migration.json"]).contains(&place);
        driver.until(api.wait_for(kind::CONFIG_MAP, RECORD, is_there)).await?;
        if place.contains("moving") {
            driver.until_it_says("evict pod").await?;
        }
        cluster.kill(driver).await?;
        assert!(is_there(&api.get(kind::CONFIG_MAP, RECORD).await?), "it has left {place}");
    }
    api.patch(kind::CONFIG_MAP, RECORD, &json!({"metadata": {"annotations": null}})).await?;
    cluster.run(&command).await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await?;
    assert_eq!(cluster.pool(CLONE).await?["spec"]["autoScaling"], json!({"min": 2, "max": 4}));
    Ok(())
}

/// A changed CRD gets a new watch cache, which refuses to resume from any earlier version.
async fn expire_the_watch_of_pools(cluster: &Cluster) -> Result<()> {
    let crd = "nodepools.hypershift.openshift.io";
    for category in 0..10 {
        let change = json!({"spec": {"names": {"categories": [format!("lab{category}")]}}});
        cluster.management().patch(kind::CRD, crd, &change).await?;
        let noticed = cluster.says(MOVE, "too old resource version");
        if let Ok(noticed) = tokio::time::timeout(Duration::from_secs(12), noticed).await {
            return noticed.map(drop);
        }
    }
    anyhow::bail!("the watch never expired")
}

#[tokio::test]
async fn a_drain_outlasts_an_expired_watch_a_restart_an_outage_and_a_leader() -> Result<()> {
    let options = Options { two_api_servers: true, ..Options::default() };
    let cluster = Cluster::start(options, &[node_pool("old", 2)], &movable_shop()).await?;
    let line = cluster.install_for(&[]).await?;
    let mut leader = cluster.operator(&line).await?;
    leader.process.until_it_says("leading").await?;
    let mut standby = cluster.operator(&line).await?;

    // No pod starts, so every fault meets a drain with pods on both old and new nodes.
    cluster.kubelets.hold();
    let spec = json!({"stages": [{"nodes": 1}], "gates": {"grace": "1h"}, "finish": true});
    cluster.management().apply(&migration("move", spec)).await?;
    let is_draining = async || cluster.says(MOVE, "is not ready").await;
    is_draining().await?;
    let evicted = cluster.recording().await?.removed;

    expire_the_watch_of_pools(&cluster).await?;
    is_draining().await?;
    assert_eq!(cluster.recording().await?.removed, evicted);

    let pods = async || {
        let pods = cluster.hosted().list(kind::POD, "").await?;
        anyhow::Ok(
            pods.iter().map(|pod| (uid(pod).to_owned(), is_deleting(pod))).collect::<Vec<_>>(),
        )
    };
    let before = pods().await?;
    cluster.hosted_plane().stop_api_server().await;
    cluster.says(MOVE, "nothing is decided until it answers").await?;
    cluster.hosted_plane().restart_api_server().await?;
    is_draining().await?;

    // On a slow machine the restart can outlast the leader's term, and it then ends by itself.
    cluster.management_plane().restart_api_server().await?;
    let holder = async || {
        let lease = cluster.management().get(kind::LEASE, RECORD).await?;
        anyhow::Ok(lease["spec"]["holderIdentity"].clone())
    };
    let first = holder().await?;
    drop(leader);
    standby.process.until_it_says("leading").await?;
    eventually("the next driver", async || {
        ensure!(holder().await? != first, "it is still {first}");
        Ok(())
    })
    .await?;
    assert_eq!(pods().await?, before);

    let recorder = Recorder::start(cluster.hosted()).await?;
    cluster.kubelets.release();
    standby.process.until(cluster.ends(MOVE, "Finished")).await?;
    assert_eq!(recorder.recording().await?.budgets_exceeded, NOTHING);
    cluster.assert_left_with(&[CLONE]).await?;
    standby.process.stop(Signal::Interrupt).await?.exits(0);
    Ok(())
}

#[tokio::test]
async fn a_command_outlasts_a_restart_and_stands_in_for_an_operator_that_is_gone() -> Result<()> {
    let cluster = Cluster::small(2).await?;
    let operator = cluster.operator(&cluster.install_for(&[]).await?).await?;
    let spec = json!({"stages": [{"nodes": 1, "approval": true}]});
    cluster.management().apply(&migration("move", spec)).await?;
    cluster.becomes(MOVE, "AwaitingApproval").await?;
    operator.process.stop(Signal::Interrupt).await?.exits(0);

    cluster.kubelets.hold();
    let mut rollback = cluster.spawn("rollback old")?;
    rollback.until_it_says("evict pod").await?;
    cluster.management_plane().restart_api_server().await?;
    cluster.kubelets.release();
    rollback.end().await?.exits(0).says("this command takes over");

    // The record waits for the operator, which copies its end into the status.
    let _operator = cluster.operator(&cluster.install_for(&[]).await?).await?;
    cluster.ends(MOVE, "RolledBack").await?;
    cluster.assert_left_with(&["old"]).await
}
