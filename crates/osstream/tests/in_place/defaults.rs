//! What the operator does when nobody has asked for care.

use anyhow::{Result, ensure};
use jiff::{Timestamp, ToSpan};
use osstream_lab::host::{Machine, Tooling};
use osstream_lab::manifest::{self, merged};
use osstream_lab::object::{annotation, condition, is_cordoned, node_of};
use osstream_lab::program::{Program, Signal};
use osstream_lab::{Recorder, eventually, kind};
use serde_json::{Value, json};

use crate::fleet::*;
use crate::installed::*;

const DESIRED: &str = "osstream.dev/desired-stream";

fn accepting(waivers: &str) -> Value {
    json!({"metadata": {"annotations": {"osstream.dev/accept": waivers}}})
}

#[tokio::test]
async fn a_drain_loses_nothing_and_stops_no_service_until_the_pool_accepts_that() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    fleet.add_pool("worker", "rhel-9", &["a"]).await?;
    let no_retry = json!({"spec": {"backoffLimit": 0}});
    for object in [
        manifest::deployment("web", 4),
        manifest::deployment("admin", 1),
        manifest::service("admin", 80),
        manifest::stateful_set("db", 1),
        manifest::service("db", 80),
        merged(manifest::job("report"), no_retry),
        manifest::bare_pod("bare", "a"),
    ] {
        api.apply(&object).await?;
    }
    api.wait_until_settled().await?;
    fleet.add_pool("spare", "rhel-9", &["x"]).await?;
    let recorder = Recorder::start(&api).await?;

    fleet.set_stream("worker", "rhel-10").await?;
    let drain = async |words| fleet.wait_for_message((CONFIG_NODE, "a"), "Drained", words).await;
    let progress = drain("3 pods left").await?;
    let said = message(&progress, "Drained");
    for waiver in ["bare-pod:", "job-no-retry:", "single-replica:", "osstream.dev/accept"] {
        assert!(said.contains(waiver), "{said}");
    }
    let lowest = recorder.recording().await?.availability;
    assert_eq!(["web", "admin", "db"].map(|it| lowest[&format!("apps/{it}")].lowest), [3, 1, 1]);

    api.patch(POOL, "worker", &accepting("bare-pods")).await?;
    drain("of pool worker is invalid").await?;
    api.patch(POOL, "worker", &accepting("bare-pod:apps/bare, job-no-retry")).await?;
    drain("1 pod left (apps/db-0)").await?;
    assert_eq!(fleet.machine("a").reboots(), 0);
    api.patch(POOL, "worker", &accepting("single-replica:apps/db")).await?;
    fleet.wait_for_pool("worker", "rhel-10").await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_surge_ends_when_its_drain_is_called_off() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    fleet.add_pool("worker", "rhel-9", &["a"]).await?;
    let only_here = json!({osstream_lab::UNREADY: "CoreOS 10."});
    api.apply(&manifest::with_pod_annotations(manifest::deployment("admin", 1), only_here)).await?;
    api.apply(&manifest::service("admin", 80)).await?;
    api.wait_until_settled().await?;
    fleet.add_pool("spare", "rhel-10", &["x"]).await?;
    let pods_are = async |count: usize| {
        eventually("the pods", async || {
            let pods = api.list(kind::POD, "app=admin").await?;
            let surged = pods.iter().filter(|pod| annotation(pod, "osstream.dev/surged").is_some());
            ensure!((pods.len(), surged.count()) == (count, count - 1));
            Ok(pods)
        })
        .await
    };
    fleet.set_stream("worker", "rhel-10").await?;
    pods_are(2).await?;
    fleet.set_stream("worker", "rhel-9").await?;
    assert_eq!(node_of(&pods_are(1).await?[0]), "a");
    fleet.wait_for_pool("worker", "rhel-9").await?;
    fleet.finish().await
}

#[tokio::test]
async fn control_plane_nodes_go_one_at_a_time_and_wait_for_static_pods() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    fleet.add_pool("master", "rhel-9", &["a", "b", "c"]).await?;
    // Its member of etcd does not come back on the new OS.
    let annotations = json!({"kubernetes.io/config.mirror": "1"});
    let etcd = merged(
        manifest::bare_pod("etcd-a", "a"),
        json!({"metadata": {"annotations": annotations}}),
    );
    api.create(&etcd).await?;
    api.wait_for(kind::POD, "apps/etcd-a", osstream_lab::object::is_ready).await?;
    api.create(&manifest::bare_pod("held", "a")).await?;

    let edit = json!({"maxUnavailable": "100%", "osImageStream": {"name": "rhel-10"}});
    fleet.edit_pool("master", edit).await?;
    fleet.wait_for_message((CONFIG_NODE, "a"), "Drained", "apps/held").await?;
    let unready =
        |value: Option<&str>| json!({"metadata": {"annotations": {osstream_lab::UNREADY: value}}});
    api.patch(kind::POD, "apps/etcd-a", &unready(Some("always"))).await?;
    api.wait_for(kind::POD, "apps/etcd-a", |pod| !osstream_lab::object::is_ready(pod)).await?;
    api.delete(kind::POD, "apps/held").await?;
    fleet.wait_for_message((POOL, "master"), "Updating", "waiting for pod etcd-a").await?;
    assert_eq!(annotation(&api.get(kind::NODE, "b").await?, DESIRED), Some("rhel-9"));

    api.patch(kind::POD, "apps/etcd-a", &unready(None)).await?;
    fleet.wait_for_pool("master", "rhel-10").await?;
    assert_eq!(fleet.most_down(&["a", "b", "c"]), 1);
    fleet.finish().await
}

#[tokio::test]
async fn a_new_pool_changes_no_os_until_it_names_a_stream() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    let machine = Machine::new(Tooling::Bootc, &fleet.images["rhel-10"])?;
    machine.write("/etc/motd", "hello")?;
    fleet.add_node("a", "worker", machine).await?;
    let spec = json!({
        "nodeSelector": {"matchLabels": {role("worker"): ""}},
        "machineConfigSelector": {"matchLabels": {"machineconfiguration.openshift.io/role": "worker"}},
    });
    let pool = object(UPSTREAM, "MachineConfigPool", "worker", spec);
    eventually("the pool's admission", async || fleet.api.apply(&pool).await).await?;
    let pool = fleet.wait_for_message((POOL, "worker"), "Degraded", "default, rhel-9").await?;
    assert_eq!(condition(&pool, "Degraded")["reason"], "NoStream");
    assert_eq!(annotation(&fleet.api.get(kind::NODE, "a").await?, DESIRED), None);

    fleet.set_stream("worker", "rhel-10").await?;
    fleet.wait_for_pool("worker", "rhel-10").await?;
    assert_eq!(fleet.machine("a").reboots(), 0);

    // `migrate` takes the streams from the catalog, whatever they are called.
    let spec = fleet.api.get(BOOTC_STREAM, "rhel-10").await?["spec"].take();
    fleet.api.apply(&object(OWN, "BootcStream", "debian-14", spec)).await?;
    eventually("the stream to be offered", async || {
        let said = String::from_utf8(fleet.run("migrate worker --to nothing").await?.stderr)?;
        ensure!(said.contains("give --to one of") && said.contains("debian-14"), "{said}");
        Ok(())
    })
    .await?;
    fleet.finish().await
}

#[tokio::test]
async fn with_no_driver_a_pool_starts_no_node_outside_its_migrations_window() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    fleet.add_pool("worker", "rhel-9", &["a", "b"]).await?;
    let recorder = fleet.add_workload("web", 4, 1).await?;
    let window = |hours: i64| {
        let at = |offset: i64| (Timestamp::now() + (hours + offset).hours()).strftime("%H:%M");
        format!("{}-{}", at(-2), at(2))
    };
    let policy = json!({"soak": "0s", "windows": [window(0)]});
    std::fs::write(fleet.cluster.plane.dir().join("policy.json"), policy.to_string())?;
    let program = Program::beside(env!("CARGO_BIN_EXE_osstream"), &fleet.cluster.plane);
    let line = "migrate worker --to rhel-10 --yes --no-canary --policy policy.json";
    // A pull that fails keeps the first node busy until the driver is gone.
    let pull = Some("no route".into());
    fleet.machine("a").set_faults(osstream_lab::host::Faults { pull, ..Default::default() });
    let mut driver = program.start(line)?;
    let has_begun = |node: &Value| annotation(node, DESIRED) == Some("rhel-10");
    driver.until(api.wait_for(kind::NODE, "a", has_begun)).await?;
    driver.stop(Signal::Kill).await?;

    // The window closes.
    let key = "kube-system/osstream-mcp-worker";
    let mut data = api.get(kind::CONFIG_MAP, key).await?["data"].take();
    for document in data.as_object_mut().unwrap().values_mut() {
        let mut record: Value = serde_json::from_str(document.as_str().unwrap())?;
        record["plan"]["policy"]["windows"] = json!([window(12)]);
        *document = record.to_string().into();
    }
    api.patch(kind::CONFIG_MAP, key, &json!({"data": data})).await?;
    fleet.edit_pool("worker", json!({"paused": false})).await?;
    fleet.machine("a").set_faults(Default::default());
    let is_done = |node: &Value| {
        annotation(node, "osstream.dev/current-stream") == Some("rhel-10") && !is_cordoned(node)
    };
    api.wait_for(kind::NODE, "a", is_done).await?;
    api.wait_for(POOL, "worker", |pool| pool["status"]["readyMachineCount"] == 1).await?;
    fleet.wait_for_message((POOL, "worker"), "Updating", "next window").await?;
    assert!(!has_begun(&api.get(kind::NODE, "b").await?));

    // A person's rollback waits for no window.
    program.start("rollback worker")?.end().await?.exits(0);
    assert_eq!(recorder.recording().await?.budgets_exceeded, [""; 0]);
    assert_eq!(fleet.machine("b").reboots(), 0);
    fleet.finish().await
}
