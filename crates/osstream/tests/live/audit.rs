//! What others see of a move: `status --watch` while it runs, and `report` afterwards.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::{items, text};
use osstream_lab::program::Signal;
use osstream_lab::{Kind, Options, START_SECONDS, kind};
use serde_json::{Value, json};

use crate::cluster::*;

#[tokio::test]
async fn a_report_agrees_with_the_recorder_though_the_driver_was_killed_twice() -> Result<()> {
    let slow = with_pod_annotations(deployment("web", 8), json!({START_SECONDS: "1"}));
    let workloads = [slow, budget("web", 1), stateful_set("db", 3), budget("db", 2)];
    let cluster = Cluster::start(Options::default(), &[node_pool("old", 2)], &workloads).await?;
    let (plane, api) = (cluster.management_plane(), cluster.management());
    std::fs::write(plane.dir().join("waivers.yaml"), "accept: [{id: runc, reason: CHG-7}]")?;
    let line = format!("{MIGRATE} --approval --accept-file waivers.yaml");
    let kill = async |driver: crate::program::Running| {
        driver.stop(Signal::Kill).await?;
        for lease in ["clusters/osstream-old", "kube-system/osstream-evictions"] {
            api.delete(kind::LEASE, lease).await?;
        }
        for budget in ["apps/web", "apps/db"] {
            api.patch_status(kind::BUDGET, budget, &json!({"disruptedPods": null})).await?;
        }
        anyhow::Ok(())
    };
    let mut driver = cluster.spawn(&line)?;
    driver.until(cluster.has_evicted(2)).await?;
    kill(driver).await?;
    let mut watcher = cluster.spawn("status --watch")?;
    watcher.until_it_prints("no driver is running").await?;

    let mut driver = cluster.spawn(&line)?;
    driver.until_it_says("approval").await?;
    watcher.until_it_prints("the driver is alive").await?;
    watcher.until_it_prints("osstream approve").await?;
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let board = plane.user_kubeconfig("change-board", &everything).await?;
    let before = cluster.recording().await?.removed.len();
    cluster.run(&format!("approve old --kubeconfig {}", board.display())).await?.exits(0);
    driver.until(cluster.has_evicted(before + 1)).await?;
    kill(driver).await?;
    cluster.run(&line).await?.exits(0);
    watcher.end().await?.exits(0).says("migrated").says("11 pods moved, 0 left");
    cluster.run("finish old").await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await?;

    let report = cluster.run(&format!("report {CLONE} -o json")).await?.exits(0).json()?["reports"]
        [0]
    .take();
    let recording = cluster.recording().await?;
    assert_eq!(items(&report["workloads"]).count(), 2, "{report:#}");
    for figures in items(&report["workloads"]) {
        let name = format!("apps/{}", text(&figures["workload"]["name"]));
        let removed = recording.removed.iter().filter(|pod| pod.starts_with(&name)).count();
        assert_eq!(
            (&figures["evictions"], &figures["plannedEvictions"]),
            (&json!(removed), &json!(removed))
        );
        assert_eq!(figures["lowest"], recording.availability[&name].lowest, "{figures}");
    }
    let decisions =
        items(&report["events"]).filter(|it| it["what"] != "phase" && it["what"] != "stage");
    let decisions = decisions.map(|it| format!("{} {}", text(&it["what"]), text(&it["by"])));
    let expected = "started admin, interrupted admin, approved change-board, interrupted admin, finish admin, ended admin";
    assert_eq!(Vec::from_iter(decisions).join(", "), expected);
    cluster
        .run("report old")
        .await?
        .exits(0)
        .says("CHG-7")
        .says("stage 2 moves")
        .says("finished after");
    cluster.run("report other").await?.exits(2).says("clusters/old");

    let events = api.list(Kind::new("v1", "events"), "").await?;
    let is_of_pool = |event: &&Value| event["involvedObject"]["name"] == "old";
    let reasons: Vec<_> = events.iter().filter(is_of_pool).map(|it| text(&it["reason"])).collect();
    assert!(
        ["MigrationDraining", "MigrationFinished"].iter().all(|it| reasons.contains(it)),
        "{reasons:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_context_that_does_not_answer_is_a_row_of_the_fleet() -> Result<()> {
    let cluster = Cluster::usual().await?;
    let plane = cluster.management_plane();
    let mut config: Value = serde_json::from_slice(&std::fs::read(plane.kubeconfig())?)?;
    let closed = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let dead = json!({"name": "dead", "cluster": {"server": format!("https://{closed}")}});
    config["clusters"] = json!([config["clusters"][0], dead]);
    let context = json!({"name": "dead", "context": {"cluster": "dead", "user": "admin"}});
    config["contexts"] = json!([config["contexts"][0], context]);
    std::fs::write(plane.dir().join("fleet"), config.to_string())?;
    let line = "plan --to rhel-10 --all-contexts --kubeconfig fleet -o json";
    let fleet = cluster.run(line).await?.exits(3).says("2/2").json()?;
    let rows =
        items(&fleet["rows"]).map(|it| json!([it["cluster"], it["pool"]["name"], it["verdict"]]));
    assert_eq!(
        Value::from_iter(rows),
        json!([["dead", null, "incomplete"], ["lab", "old", "ready"]])
    );
    cluster.assert_undisturbed().await
}
