//! Moves that succeed.

use anyhow::Result;
use osstream_lab::manifest::{self, RHEL_9, RHEL_10, merged};
use osstream_lab::object::{annotation, is_cordoned, items, os_of};
use osstream_lab::{eventually, kind};
use serde_json::{Value, json};

use crate::fleet::*;
use crate::installed::*;

const WORKERS: [&str; 3] = ["a", "b", "c"];

async fn pod_watches(fleet: &Fleet) -> Result<f64> {
    let metrics = fleet.api.text("/metrics").await?;
    let series = metrics.lines().filter(|line| {
        line.starts_with("apiserver_longrunning_requests{") && line.contains("resource=\"pods\"")
    });
    Ok(series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
}

#[tokio::test]
async fn one_of_two_pools_moves_to_another_stream_and_back() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    fleet.add_pool("worker", "rhel-9", &WORKERS).await?;
    fleet.add_pool("infra", "rhel-10", &["x"]).await?;
    assert!(fleet.hosts.values().all(|host| host.machine.reboots() == 0));

    // A waiver lets a bare pod go, but not one that a budget holds.
    let accept = json!({"metadata": {"annotations": {"osstream.dev/accept": "bare-pod"}}});
    api.patch(POOL, "worker", &accept).await?;
    let scratch = json!({"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]}});
    api.create(&merged(manifest::bare_pod("bare", "b"), scratch)).await?;
    api.create(&manifest::bare_pod("held", "a")).await?;
    let one = json!({"spec": {"maxUnavailable": null, "minAvailable": 1}});
    let recorder = fleet.add_workload("web", 6, 1).await?;
    api.apply(&merged(manifest::budget("held", 0), one)).await?;
    let watches_at_rest = pod_watches(&fleet).await?;

    fleet.set_stream("worker", "rhel-10").await?;
    let held = "PodDisruptionBudget apps/held holds pod apps/held";
    fleet.wait_for_message((CONFIG_NODE, "a"), "Drained", held).await?;
    assert!(pod_watches(&fleet).await? > watches_at_rest);
    let (staged, is_locked) = fleet.machine("a").staged().unwrap();
    assert!(staged.image == fleet.images["rhel-10"] && is_locked);
    assert_eq!(api.get(POOL, "worker").await?["status"]["osImageStream"]["name"], "rhel-9");

    let status: Value = serde_json::from_str(&stdout(fleet.run("status -o json").await?)?)?;
    let streams = items(&status["nodes"]).map(|n| json!([n["currentStream"], n["desiredStream"]]));
    let (nine, ten) = ("rhel-9", "rhel-10");
    let expected = json!([[nine, ten], [nine, nine], [nine, nine], [ten, ten]]);
    assert_eq!(streams.collect::<Value>(), expected);
    let table = stdout(fleet.run("status").await?)?;
    assert!(table.lines().any(|l| l.split_whitespace().eq(["a", "worker", nine, ten])), "{table}");

    // The agent and the operator are killed in the middle of the drain, and resume it.
    fleet.hosts["a"].kill_agent();
    fleet.restart_operator().await?;
    assert!(is_cordoned(&api.get(kind::NODE, "a").await?) && fleet.machine("a").reboots() == 0);
    api.delete(kind::BUDGET, "apps/held").await?;
    let pool = fleet.wait_for_pool("worker", "rhel-10").await?;
    assert_eq!(pool["status"]["readyMachineCount"], 3);
    assert_eq!(fleet.most_down(&WORKERS), 1);
    assert!(api.find(kind::POD, "apps/bare").await?.is_none());
    for name in WORKERS {
        let (node, machine) = (api.get(kind::NODE, name).await?, fleet.machine(name));
        assert_eq!((os_of(&node), machine.reboots()), (RHEL_10, 1));
        assert_eq!(machine.rollback().unwrap().image, fleet.images["rhel-9"]);
        assert!(items(&node["spec"]["taints"]).all(|taint| taint["key"] != "UpdateInProgress"));
        let progress = api.get(CONFIG_NODE, name).await?;
        assert_eq!(
            progress["status"]["configVersion"]["current"],
            pool["status"]["configuration"]["name"]
        );
        assert!(holds(&progress, "Updated") && holds(&progress, "Uncordoned"), "{progress}");
    }

    // On the way back, the operator is killed at each state that a node passes through.
    fleet
        .edit_pool("worker", json!({"maxUnavailable": 2, "osImageStream": {"name": nine}}))
        .await?;
    let drain = "machineconfiguration.openshift.io/lastAppliedDrain";
    let has = |key: &'static str, start: &'static str| {
        move |node: &Value| annotation(node, key).is_some_and(|value| value.starts_with(start))
    };
    api.wait_for(kind::NODE, "a", has("osstream.dev/desired-stream", nine)).await?;
    fleet.restart_operator().await?;
    api.wait_for(kind::NODE, "a", |node| has(drain, "drain-")(node) || os_of(node) == RHEL_9)
        .await?;
    fleet.restart_operator().await?;
    api.wait_for(kind::NODE, "a", has("osstream.dev/current-stream", nine)).await?;
    fleet.restart_operator().await?;
    fleet.wait_for_pool("worker", "rhel-9").await?;
    assert!(fleet.most_down(&WORKERS) <= 2);
    for name in WORKERS {
        let node = api.get(kind::NODE, name).await?;
        assert_eq!((os_of(&node), fleet.machine(name).reboots()), (RHEL_9, 2));
    }
    assert_eq!((fleet.most_down(&["x"]), fleet.machine("x").reboots()), (0, 0));
    let recording = recorder.recording().await?;
    assert_eq!(recording.budgets_exceeded, [""; 0]);
    assert_eq!(recording.availability["apps/web"].lowest, 5);
    eventually("the watch of pods to end", async || {
        anyhow::ensure!(pod_watches(&fleet).await? <= watches_at_rest);
        Ok(())
    })
    .await?;

    // A node joins a pool on another stream, which then comes to match the one that it left.
    let in_infra = |value: Value| json!({"metadata": {"labels": {role("infra"): value}}});
    api.patch(kind::NODE, "c", &in_infra(json!(""))).await?;
    api.wait_for(POOL, "infra", |pool| pool["status"]["readyMachineCount"] == 2).await?;
    assert_eq!(fleet.machine("c").booted().image, fleet.images["rhel-10"]);
    fleet.set_stream("worker", "rhel-10").await?;
    fleet.wait_for_pool("worker", "rhel-10").await?;
    let recorder = osstream_lab::Recorder::start(&api).await?;
    api.patch(kind::NODE, "c", &in_infra(json!(null))).await?;
    api.wait_for(POOL, "worker", |pool| pool["status"]["readyMachineCount"] == 3).await?;
    assert_eq!(fleet.machine("c").reboots(), 3);
    assert!(recorder.recording().await?.cordoned.is_empty());
    fleet.finish().await
}
