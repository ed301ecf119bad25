//! `osstream drain`, on a cluster that has no pools.

use anyhow::{Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::object::{POOL, is_cordoned, is_movable, key, node_of};
use osstream_lab::{
    Availability, ControlPlane, Kubelets, Options, Parts, Recorder, eventually, kind,
};
use serde_json::json;

use crate::cluster::NOTHING;
use crate::program;

#[tokio::test]
async fn it_keeps_written_and_implicit_budgets_and_moves_only_what_it_should() -> Result<()> {
    let plane = ControlPlane::start(Parts::Full).await?;
    let (api, kubelets) = (plane.api(), Kubelets::start(plane.api(), Options::default().pod_start));
    let run = async |line: &str| program::start(&plane, line)?.end().await;
    api.apply(&namespace(APPS)).await?;
    for name in ["a", "b"] {
        api.create(&node(name, "old", RHEL_9)).await?;
    }
    let mirror = json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}});
    let done = json!({"spec": {"restartPolicy": "Never"}, "status": {"phase": "Succeeded"}});
    api.create(&merged(bare_pod("static", "a"), mirror)).await?;
    api.create(&merged(bare_pod("done", "a"), done)).await?;
    api.create(&bare_pod("precious", "b")).await?;
    for object in
        [deployment("web", 6), budget("web", 3), deployment("mailer", 8), daemon_set("logs")]
    {
        api.apply(&object).await?;
    }
    api.wait_until_settled().await?;
    api.create(&node("c", "new", RHEL_10)).await?;
    api.create(&node("d", "spare", RHEL_10)).await?;
    api.wait_for(kind::DAEMON_SET, "apps/logs", |logs| logs["status"]["numberReady"] == 4).await?;
    api.wait_until_settled().await?;
    let recorder = Recorder::start(api).await?;
    let drain = format!("drain -l {POOL}=old");

    run("drain nowhere --yes").await?.exits(2).says("nowhere");
    run("drain -l pool=none --yes").await?.exits(2).says("pool=none");
    let plan = run(&format!("{drain} --dry-run -o json")).await?.exits(1).json()?;
    assert_eq!(plan["plans"][0]["verdict"], "blocked");
    run(&format!("{drain} --yes")).await?.exits(1).says("precious");
    assert!(recorder.recording().await?.cordoned.is_empty());

    api.delete(kind::POD, "apps/precious").await?;
    let recorder = Recorder::start(api).await?;
    run(&format!("{drain} --dry-run")).await?.exits(0);
    // No terminal can answer the question.
    run(&drain).await?.exits(2).says("--yes");
    assert!(recorder.recording().await?.cordoned.is_empty());

    // While no replacement starts, each workload goes down by just what its budget allows.
    kubelets.hold();
    let mut running = program::start(&plane, &format!("{drain} --yes"))?;
    let first_wave = eventually("the first evictions", async || {
        ensure!(recorder.recording().await?.removed.len() >= 3 + 2);
        Ok(())
    });
    running.until(first_wave).await?;
    kubelets.release();
    running.end().await?.exits(0);
    let recording = recorder.recording().await?;
    assert_eq!(recording.budgets_exceeded, NOTHING);
    assert_eq!(recording.availability["apps/web"], Availability { at_start: 6, lowest: 3 });
    assert_eq!(recording.availability["apps/mailer"], Availability { at_start: 8, lowest: 6 });
    assert_eq!(recording.availability["apps/logs"], Availability { at_start: 4, lowest: 4 });
    assert_eq!(recording.moved_twice, NOTHING);
    api.get(kind::POD, "apps/static").await?;
    api.get(kind::POD, "apps/done").await?;

    run("drain c --yes -o json").await?.exits(0).json()?;
    let pods = api.list(kind::POD, "").await?;
    assert!(pods.iter().filter(|pod| is_movable(pod)).map(node_of).eq(["d"; 14]));
    let nodes = api.list(kind::NODE, "").await?;
    assert!(nodes.iter().filter(|node| is_cordoned(node)).map(key).eq(["a", "b", "c"]));
    Ok(())
}
