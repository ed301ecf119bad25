//! Moves that fail, and what they leave behind.

use anyhow::Result;
use osstream_lab::host::{Faults, Machine, Tooling};
use osstream_lab::manifest::{self, RHEL_9};
use osstream_lab::object::{annotation, is_cordoned, os_of, text};
use osstream_lab::{eventually, kind};
use serde_json::{Value, json};

use crate::fleet::*;
use crate::installed::*;

#[tokio::test]
async fn a_failure_stops_the_pool_and_says_why() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();

    // The only node of a cluster reboots with its pods on it.
    fleet.add_pool("worker", "rhel-9", &["a"]).await?;
    api.create(&manifest::bare_pod("alone", "a")).await?;
    api.apply(&config_with_file("50-site", "worker", "/etc/site", "one")).await?;
    let rebooted = async |fleet: &Fleet, node: &str, times: u32| {
        eventually("a reboot", async || {
            anyhow::ensure!(fleet.machine(node).reboots() == times);
            Ok(())
        })
        .await
    };
    rebooted(&fleet, "a", 1).await?;
    fleet.wait_for_pool("worker", "rhel-9").await?;
    assert!(api.find(kind::POD, "apps/alone").await?.is_some());
    api.delete(kind::POD, "apps/alone").await?;

    // A machine that was installed with another image is brought to the pool's.
    fleet
        .add_node("b", "worker", Machine::new(Tooling::OldBootc, "images.invalid/installer:1")?)
        .await?;
    rebooted(&fleet, "b", 1).await?;
    let good = fleet.wait_for_pool("worker", "rhel-9").await?["spec"]["configuration"].clone();
    assert_eq!(fleet.machine("b").read("/etc/site").as_deref(), Some("one"));

    // An invalid config reaches no node.
    api.apply(&config_with_file("60-escape", "worker", "/../outside", "x")).await?;
    let pool = fleet.wait_for_message((POOL, "worker"), "Degraded", "60-escape").await?;
    assert!(holds(&pool, "Degraded") && pool["spec"]["configuration"] == good);
    api.delete(MACHINE_CONFIG, "60-escape").await?;

    // A failed pull disturbs no pod.
    let recorder = osstream_lab::Recorder::start(&api).await?;
    let broken = Some(fleet.images["rhel-10"].clone());
    fleet.machine("a").set_faults(Faults { pull: Some("no route".into()), ..Faults::default() });
    fleet
        .edit_pool("worker", json!({"paused": true, "osImageStream": {"name": "rhel-10"}}))
        .await?;
    api.apply(&config_with_file("50-site", "worker", "/etc/site", "two")).await?;
    eventually("the render", async || {
        let name = api.get(POOL, "worker").await?["spec"]["configuration"]["name"].clone();
        let config = api.get(MACHINE_CONFIG, text(&name)).await?["spec"].to_string();
        anyhow::ensure!(config.contains("data:,two") && config.contains("rhel-10"));
        Ok(())
    })
    .await?;
    fleet.wait_for_message((POOL, "worker"), "Updating", "paused").await?;
    fleet.edit_pool("worker", json!({"paused": false})).await?;
    fleet.wait_for_message((POOL, "worker"), "NodeDegraded", "no route").await?;
    assert!(recorder.recording().await?.cordoned.is_empty());

    // The pull is tried again by itself, but no kubelet starts on that image, and so no agent.
    fleet.machine("a").set_faults(Faults { kubelet_fails_on: broken, ..Faults::default() });
    let pool = fleet.wait_for_message((POOL, "worker"), "NodeDegraded", "rolled back").await?;
    assert!(holds(&pool, "Degraded") && !holds(&pool, "Updating"), "{pool}");
    let node = api.wait_for(kind::NODE, "a", |node| !is_cordoned(node)).await?;
    assert_eq!((annotation(&node, STATE), os_of(&node)), (Some("Degraded"), RHEL_9));
    assert!(annotation(&node, REASON).unwrap().contains("kubelet.service did not stay up"));
    assert_eq!(fleet.machine("a").read("/etc/site").as_deref(), Some("one"));
    assert!(holds(&api.get(CONFIG_NODE, "a").await?, "NodeDegraded"));

    // Even with a larger `maxUnavailable`, no other node is updated.
    let edited = fleet.edit_pool("worker", json!({"maxUnavailable": 2})).await?;
    let seen =
        |pool: &Value| pool["status"]["observedGeneration"] == edited["metadata"]["generation"];
    assert!(
        message(&api.wait_for(POOL, "worker", seen).await?, "Updating").contains("failed on a")
    );
    let other = api.get(kind::NODE, "b").await?;
    assert_eq!(annotation(&other, "osstream.dev/desired-stream"), Some("rhel-9"));

    // A person clears the state. This time the host boots the wrong image.
    fleet.edit_pool("worker", json!({"maxUnavailable": 1})).await?;
    let wrong = Some("images.invalid/other@sha256:bad".into());
    fleet.machine("a").set_faults(Faults { swapped_image: wrong, ..Faults::default() });
    api.patch(kind::NODE, "a", &json!({"metadata": {"annotations": {STATE: null}}})).await?;
    let words = "rolled back from";
    api.wait_for(kind::NODE, "a", |node| {
        let reason = annotation(node, REASON).unwrap_or_default();
        reason.contains(words)
            && reason.contains("booted images.invalid/other")
            && !is_cordoned(node)
    })
    .await?;

    // Turning the pool back ends the failure, with no further reboot.
    let reboots = fleet.machine("a").reboots();
    fleet.edit_pool("worker", json!({"paused": true, "osImageStream": {"name": "rhel-9"}})).await?;
    api.apply(&config_with_file("50-site", "worker", "/etc/site", "one")).await?;
    api.wait_for(POOL, "worker", |pool| pool["spec"]["configuration"] == good).await?;
    fleet.edit_pool("worker", json!({"paused": false})).await?;
    assert!(!holds(&fleet.wait_for_pool("worker", "rhel-9").await?, "Degraded"));
    assert_eq!((fleet.machine("a").reboots(), fleet.machine("b").reboots()), (reboots, 1));
    fleet.finish().await
}
