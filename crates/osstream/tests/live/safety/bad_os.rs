//! Pods that run on the old OS and crash on the new one.

use anyhow::{Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::object::{is_cordoned, is_deleting, is_ready, key, os_of, uid};
use osstream_lab::{CRASH_AFTER_SECONDS, CRASHES, TERMINATION_MESSAGE, eventually, kind};
use serde_json::{Value, json};

use super::harness::*;
use crate::program::Signal;

#[tokio::test]
async fn a_crash_stops_the_move_and_every_workload_serves_again() -> Result<()> {
    let last_words = json!({TERMINATION_MESSAGE: "starting\nno cgroup v1; password=hunter2"});
    let crashing =
        |workload| with_pod_annotations(crashing_on_new_os(workload), last_words.clone());
    let workloads = [
        crashing(deployment("admin", 1)),
        service("admin", 80),
        crashing(deployment("web", 4)),
        crashing(deployment("api", 4)),
        budget("api", 2),
        // It cannot be surged, and no Service calls it, so it may go down.
        crashing(stateful_set("cache", 1)),
    ];
    let cluster = Cluster::running(&workloads).await?;
    let admin = cluster.pods_of("admin").await?.remove(0);

    let migrate = cluster.migrate_with_soak(2)?;
    let stop = cluster.run(&migrate).await?.exits(1);
    for (app, lowest) in [("admin", 1), ("web", 3), ("api", 3)] {
        assert_eq!(cluster.lowest(app).await?, lowest, "{app}");
    }
    cluster.assert_running_on("old", RHEL_9).await?;
    assert_eq!(cluster.cordoned().await?, cluster.node_names(CLONE).await?);
    cluster.assert_no_surge_left().await?;
    assert!(cluster.pods_of("admin").await?.iter().map(uid).eq([uid(&admin)]));
    stop.says("outage: StatefulSet apps/cache is down")
        .says("exited with 1")
        .says("no cgroup v1")
        .never_says("hunter2")
        .says("the node runs rhel-10")
        .says("osstream rollback")
        .never_says("repair the unready pods");

    let mended = json!({"nodeInfo": {"osImage": RHEL_10.replace("10.2", "10.3")}});
    for node in cluster.node_names(CLONE).await? {
        cluster.hosted().patch_status(kind::NODE, &node, &mended).await?;
    }
    cluster.run(&migrate).await?.exits(0);
    assert_eq!(cluster.pools_holding("").await?, [CLONE]);
    assert_eq!(cluster.lowest("admin").await?, 1);
    cluster.assert_no_surge_left().await
}

#[tokio::test]
async fn the_soak_catches_pods_that_crash_after_they_are_ready() -> Result<()> {
    let late = |workload| {
        with_pod_annotations(crashing_on_new_os(workload), json!({CRASH_AFTER_SECONDS: "2"}))
    };
    let workloads =
        [late(deployment("admin", 1)), service("admin", 80), late(deployment("web", 4))];
    let cluster = Cluster::running(&workloads).await?;

    cluster.run(&cluster.migrate_with_soak(6)?).await?.exits(1).says("exited with 1");
    assert_eq!((cluster.lowest("admin").await?, cluster.lowest("web").await?), (1, 3));
    cluster.assert_running_on("old", RHEL_9).await?;
    cluster.run("rollback old").await?.exits(0);
    cluster.assert_no_surge_left().await?;
    cluster.assert_only("old", RHEL_9).await
}

#[tokio::test]
async fn a_rolling_move_stops_at_its_first_node_and_the_pods_go_back() -> Result<()> {
    let workloads = [deployment("admin", 1), deployment("web", 4)].map(crashing_on_new_os);
    let cluster = Cluster::running(&workloads).await?;

    let rolling = format!("{} --strategy rolling --accept one-way", cluster.migrate_with_soak(5)?);
    let stopped =
        cluster.run(&rolling).await?.exits(1).says("exited with 1").says("cannot go back");
    assert_eq!(cluster.lowest("admin").await?, 1);
    // The pool may drain an old node even now: a pause does not reach a Machine that is being deleted.
    let are_back = async || {
        let pods = cluster.hosted().list(kind::POD, "").await?;
        ensure!(pods.iter().filter(|pod| is_ready(pod)).count() == 5, "not all are ready");
        Ok(())
    };
    eventually("the pods", are_back).await?;
    for node in cluster.hosted().list(kind::NODE, "").await? {
        assert!(os_of(&node) == RHEL_9 || !is_cordoned(&node), "{}", key(&node));
        assert!(!node["metadata"]["annotations"].to_string().contains("osstream.dev/cordon"));
    }
    // `web` gets a budget only if the scheduler left all its ready pods on one node.
    let mut budgets = vec!["osstream-admin"];
    budgets.extend(stopped.has_said("apps/osstream-web").then_some("osstream-web"));
    cluster.assert_no_surge_left_but_budgets(&budgets).await
}

#[tokio::test]
async fn nothing_is_evicted_onto_nodes_whose_daemon_set_crashes() -> Result<()> {
    let workloads = [crashing_on_new_os(daemon_set("dns")), deployment("web", 4)];
    let cluster = Cluster::running(&workloads).await?;

    cluster.run(&format!("{MIGRATE} --finish")).await?.exits(1).says("DaemonSet apps/dns");
    cluster.run("finish old").await?.fails();
    assert!(!is_deleting(&cluster.pool("old").await?));
    let (recording, old) = (cluster.recording().await?, cluster.node_names("old").await?);
    assert_eq!(recording.removed, NOTHING);
    assert!(old.iter().all(|node| !recording.cordoned.contains(node)), "{recording:?}");
    cluster.run("rollback old").await?.exits(0);
    cluster.assert_only("old", RHEL_9).await
}

#[tokio::test]
async fn a_crash_after_the_move_heads_the_status_and_leaves_the_way_back_open() -> Result<()> {
    let cluster = Cluster::running(&[deployment("admin", 1), deployment("web", 2)]).await?;
    cluster.run(MIGRATE).await?.exits(0);
    cluster.annotate_pods("admin", json!({CRASHES: NEW_OS})).await?;
    let pod = key(&cluster.pods_of("admin").await?[0]);
    let has_restarted =
        |pod: &Value| !is_ready(pod) && pod["status"]["containerStatuses"][0]["restartCount"] != 0;
    cluster.hosted().wait_for(kind::POD, &pod, has_restarted).await?;

    let status = cluster.run("status").await?.says("migrated");
    let finish = cluster.run("finish old").await?;
    cluster.run("rollback old").await?.exits(0);
    finish.exits(1).says("apps/admin").says("nothing was deleted");
    let head = status.stdout.lines().next().unwrap_or_default();
    assert!(head.contains("Deployment apps/admin is down"), "{head}");
    cluster.assert_only("old", RHEL_9).await
}

#[tokio::test]
async fn a_finish_that_has_deleted_nothing_can_be_rolled_back() -> Result<()> {
    let cluster = Cluster::running(&[deployment("web", 2)]).await?;
    for is_interrupted in [true, false] {
        cluster.run(MIGRATE).await?.exits(0);
        // This soak outlasts the test, and holds the deletion.
        cluster.run(&cluster.migrate_with_soak(600)?).await?.exits(0);
        let mut finish = cluster.spawn("finish old")?;
        finish.until_it_says("moved last soak until").await?;
        if is_interrupted {
            finish.stop(Signal::Interrupt).await?.fails();
            cluster.run("rollback old").await?.exits(0);
        } else {
            cluster.run("rollback old").await?.exits(0);
            finish.end().await?;
        }
        cluster.assert_only("old", RHEL_9).await?;
    }
    Ok(())
}
