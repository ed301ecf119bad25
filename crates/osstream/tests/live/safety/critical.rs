//! Workloads that other pods need in order to start.

use anyhow::Result;
use osstream_lab::Webhook;
use osstream_lab::manifest::*;
use osstream_lab::object::{condition, text};
use serde_json::json;

use super::harness::*;

#[tokio::test]
async fn a_webhook_and_dns_move_first_and_alone() -> Result<()> {
    let gate = merged(slow(deployment("gate", 1)), json!({"metadata": {"namespace": "policy"}}));
    let workloads = [
        namespace("policy"),
        gate.clone(),
        slow(deployment("dns", 2)),
        service("dns", 53),
        deployment("api", 4),
    ];
    let cluster = Cluster::running(&workloads).await?;
    let webhook = Webhook::of_pods(cluster.hosted(), &gate, APPS).await?;

    cluster.run(&cluster.migrate_with_soak(1)?).await?.exits(0);
    let recording = cluster.recording().await?;
    assert_eq!((recording.availability["policy/gate"].lowest, webhook.failed_calls()), (1, 0));
    let is_api: Vec<_> = recording.removed.iter().map(|pod| pod.starts_with("apps/api")).collect();
    assert!(is_api.is_sorted(), "{:?}", recording.removed);
    let others = cluster.pods_of("api").await?;
    let first_other = others.iter().map(|pod| text(&pod["metadata"]["creationTimestamp"])).min();
    for pod in [cluster.pods_of("gate").await?, cluster.pods_of("dns").await?].concat() {
        let ready = text(&condition(&pod, "Ready")["lastTransitionTime"]);
        assert!(Some(ready) <= first_other, "{ready} is after {first_other:?}");
    }
    cluster.assert_running_on(CLONE, RHEL_10).await
}

#[tokio::test]
async fn a_webhook_that_admits_its_own_pods_deadlocks_only_if_it_is_let_go_down() -> Result<()> {
    let gate = slow(deployment("gate", 1));
    let cluster = Cluster::running(&[gate.clone(), deployment("web", 4), budget("web", 1)]).await?;
    let webhook = Webhook::of_pods(cluster.hosted(), &gate, APPS).await?;

    cluster.run(MIGRATE).await?.exits(0);
    cluster.run("rollback old").await?.exits(0);
    assert_eq!((cluster.lowest("gate").await?, webhook.failed_calls()), (1, 0));

    let reckless = format!("{MIGRATE} --accept single-replica:apps/gate --stall-timeout 5s");
    cluster.run(&reckless).await?.exits(1).says("webhook-deadlock");
    (cluster.run(&format!("{reckless} --accept webhook-deadlock")).await?.exits(1))
        .says("Deployment apps/gate is down")
        .says("FailedCreate")
        .says("failed calling webhook")
        .never_says("old nodes: Deployment apps/gate")
        .never_says("loosen the budget")
        .never_says("evicts all the rest");
    assert_eq!(cluster.pools_holding("app=web").await?, ["old"]);
    assert_eq!(cluster.pods_of("web").await?.len(), 4);
    Ok(())
}
