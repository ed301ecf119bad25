//! A Deployment's only pod stays up while the operator drains its node.

use anyhow::{Context, Result};
use osstream_lab::manifest::*;
use osstream_lab::object::{annotation, is_ready, name, node_of, os_of};
use osstream_lab::{CRASHES, PATIENCE, Recorder, START_SECONDS, kind};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::fleet::*;

const NODES: [&str; 2] = ["a", "b"];

/// The Deployment `admin`, with one pod and a Service, in the pool `worker`.
async fn start(pod_annotations: Value) -> Result<(Fleet, Recorder)> {
    let mut fleet = Fleet::start().await?;
    fleet.add_pool("worker", "rhel-9", &NODES).await?;
    fleet.api.apply(&with_pod_annotations(deployment("admin", 1), pod_annotations)).await?;
    fleet.api.apply(&service("admin", 80)).await?;
    fleet.api.wait_until_settled().await?;
    let recorder = Recorder::start(&fleet.api).await?;
    Ok((fleet, recorder))
}

/// A `migrate` with a short soak. The option `--soak` would also ask for gates.
fn migrate_with_soak(fleet: &Fleet, seconds: u32) -> Result<String> {
    let policy = fleet.cluster.plane.dir().join("soak.yaml");
    std::fs::write(&policy, format!("soak: {seconds}s"))?;
    Ok(format!("migrate worker --to rhel-10 --yes --policy {}", policy.display()))
}

/// Returns what it printed on both streams.
async fn run(fleet: &Fleet, line: &str, code: i32) -> Result<String> {
    let output = timeout(PATIENCE, fleet.run(line)).await.context("it does not end")??;
    let said = String::from_utf8([output.stderr, output.stdout].concat())?;
    println!("$ osstream {line}\n{said}");
    assert_eq!(output.status.code(), Some(code), "exit code of `{line}`");
    Ok(said)
}

/// `admin` has one pod, which is ready on this OS, and nothing of a surge is left.
async fn assert_serving_on(fleet: &Fleet, os: &str) -> Result<()> {
    let mut pods = fleet.api.list(kind::POD, "app=admin").await?;
    pods.retain(is_ready);
    assert_eq!(pods.len(), 1);
    assert_eq!(annotation(&pods[0], "osstream.dev/surged"), None);
    assert_eq!(os_of(&fleet.api.get(kind::NODE, node_of(&pods[0])).await?), os);
    let budgets = fleet.api.list(kind::BUDGET, "").await?;
    assert!(budgets.iter().all(|budget| name(budget) != "osstream-admin"));
    Ok(())
}

#[tokio::test]
async fn one_replica_stays_up_through_a_move_and_its_rollback() -> Result<()> {
    let (fleet, recorder) = start(json!({START_SECONDS: "1"})).await?;
    let migrate = migrate_with_soak(&fleet, 1)?;
    for (line, os) in [(&*migrate, RHEL_10), ("rollback worker", RHEL_9)] {
        run(&fleet, line, 0).await?;
        assert_eq!(recorder.recording().await?.availability["apps/admin"].lowest, 1, "{line}");
        assert_serving_on(&fleet, os).await?;
    }
    fleet.finish().await
}

#[tokio::test]
async fn pods_that_crash_on_the_first_node_go_back_to_the_old_os() -> Result<()> {
    let (fleet, _) = start(json!({CRASHES: "CoreOS 10."})).await?;
    let web = with_pod_annotations(deployment("web", 4), json!({CRASHES: "CoreOS 10."}));
    fleet.api.apply(&web).await?;
    fleet.api.wait_until_settled().await?;
    let recorder = Recorder::start(&fleet.api).await?;

    let said = run(&fleet, &migrate_with_soak(&fleet, 5)?, 1).await?;
    assert!(said.contains("exited with 1") && said.contains("the node runs rhel-10"));
    assert_eq!(recorder.recording().await?.availability["apps/admin"].lowest, 1);
    assert_serving_on(&fleet, RHEL_9).await?;
    let web = fleet.api.list(kind::POD, "app=web").await?;
    assert_eq!(web.iter().filter(|pod| is_ready(pod)).count(), 4);
    assert_eq!(NODES.iter().map(|node| fleet.machine(node).reboots()).sum::<u32>(), 1);

    run(&fleet, "rollback worker", 0).await?;
    assert_serving_on(&fleet, RHEL_9).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_lone_replica_is_tried_on_the_first_node() -> Result<()> {
    let (fleet, recorder) = start(json!({CRASHES: "CoreOS 10."})).await?;
    let said = run(&fleet, &migrate_with_soak(&fleet, 5)?, 1).await?;
    assert!(said.contains("exited with 1") && said.contains("in stage 1"));
    assert_eq!(recorder.recording().await?.availability["apps/admin"].lowest, 1);
    assert_serving_on(&fleet, RHEL_9).await?;
    fleet.finish().await
}
