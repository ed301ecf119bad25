//! `osstream migrate` and its control commands, under osstream's operator.

use std::process::Stdio;

use anyhow::Result;
use osstream_lab::host::Faults;
use osstream_lab::manifest::{RHEL_9, RHEL_10};
use osstream_lab::object::{name, os_of, text};
use osstream_lab::registry::Image;
use osstream_lab::{Builders, Recorder, kind};
use serde_json::{Value, json};

use crate::fleet::*;
use crate::installed::*;
use crate::upstream::{OS_CONFIG, failure, os_config};

async fn pools(fleet: &Fleet) -> Result<Vec<String>> {
    Ok(fleet.api.list(POOL, "").await?.iter().map(|pool| name(pool).to_owned()).collect())
}

fn reboots<const N: usize>(fleet: &Fleet, nodes: [&str; N]) -> [u32; N] {
    nodes.map(|node| fleet.machine(node).reboots())
}

#[tokio::test]
async fn the_operator_moves_a_pool_for_a_migration() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    fleet.add_pool("worker", "rhel-9", &["a", "b"]).await?;
    let recorder = fleet.add_workload("web", 4, 1).await?;
    for grant in [
        format!("osstream-migration-runner --serviceaccount {NAMESPACE}:{OPERATOR}"),
        "cluster-admin --serviceaccount kube-system:osstream-migrator".into(),
    ] {
        let role = grant.split(' ').next().unwrap_or_default();
        let kind = if role == "cluster-admin" { "clusterrolebinding" } else { "rolebinding" };
        let line = format!("-n kube-system create {kind} mover --clusterrole {grant}");
        fleet.cluster.kubectl(&line.split(' ').collect::<Vec<_>>()).await?;
    }
    stdout(fleet.run("migrate worker --to rhel-10 --yes --soak 0s --finish --detach").await?)?;
    let migrations = osstream_lab::Kind::new(OWN, "migrations");
    fleet.cluster.wait(migrations, "kube-system/worker-rhel-10", "Ready", "Finished").await?;
    for node in ["a", "b"] {
        assert_eq!(os_of(&fleet.api.get(kind::NODE, node).await?), RHEL_10);
    }
    assert_eq!(pools(&fleet).await?, ["worker"]);
    assert!(recorder.recording().await?.budgets_exceeded.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_custom_pool_moves_behind_its_canary_and_comes_back() -> Result<()> {
    const NODES: [&str; 3] = ["a", "b", "c"];
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    api.apply(&config_with_file("50-infra", "infra", "/etc/motd", "hello")).await?;
    fleet.add_pool("worker", "rhel-10", &["x"]).await?;
    fleet.add_pool("infra", "rhel-9", &NODES).await?;
    let recorder = fleet.add_workload("web", 8, 1).await?;
    let before = api.get(POOL, "infra").await?["spec"].clone();

    let line =
        "migrate infra --to rhel-10 --yes --soak 0s --canary b --max-unavailable 2 --approval";
    let mut driver = osstream(&line.split(' ').collect::<Vec<_>>());
    let mut driver = driver
        .env("KUBECONFIG", fleet.cluster.plane.kubeconfig())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let awaits =
        |record: &Value| text(&record["data"]["migration.json"]).contains("awaiting-approval");
    api.wait_for(kind::CONFIG_MAP, "kube-system/osstream-mcp-infra", awaits).await?;
    assert_eq!(reboots(&fleet, NODES), [0, 1, 0]);
    assert!(stdout(fleet.run("status").await?)?.contains("stage 1 awaiting approval"));

    // The canary's config differs from the pool's by its images alone.
    let mut rendered = Vec::new();
    for pool in ["infra", "infra-canary"] {
        let config = api.get(POOL, pool).await?["spec"]["configuration"]["name"].clone();
        let mut spec = api.get(MACHINE_CONFIG, text(&config)).await?["spec"].take();
        let image = spec["osImageURL"].take();
        spec["baseOSExtensionsContainerImage"].take();
        rendered.push((spec, image));
    }
    assert!(rendered[0].0 == rendered[1].0 && rendered[1].1 == fleet.images["rhel-10"]);

    stdout(fleet.run("pause infra-canary").await?)?;
    assert_eq!(api.get(POOL, "infra-canary").await?["spec"]["paused"], true);
    driver.kill().await?;
    api.delete(kind::LEASE, "kube-system/osstream-mcp-infra").await?;
    assert!(stdout(fleet.run("approve infra").await?)?.contains("is paused"));
    assert!(stdout(fleet.run("resume infra").await?)?.contains("Every node of infra runs rhel-10"));
    assert_eq!(reboots(&fleet, NODES), [1, 1, 1], "the canary rejoins without a reboot");
    assert_eq!(pools(&fleet).await?, ["infra", "worker"]);
    for node in NODES {
        assert_eq!(os_of(&api.get(kind::NODE, node).await?), RHEL_10);
    }

    stdout(fleet.run("rollback infra").await?)?;
    for node in NODES {
        assert_eq!(os_of(&api.get(kind::NODE, node).await?), RHEL_9);
    }
    let mut after = api.get(POOL, "infra").await?["spec"].clone();
    after.as_object_mut().unwrap().retain(|field, value| field != "paused" || *value != false);
    assert_eq!(after, before);
    assert!(api.find(kind::CONFIG_MAP, "kube-system/osstream-mcp-infra").await?.is_none());
    assert!(fleet.most_down(&NODES) <= 2 && fleet.most_down(&["x"]) == 0);
    assert_eq!(recorder.recording().await?.budgets_exceeded, [""; 0]);
    fleet.finish().await
}

#[tokio::test]
async fn a_single_node_that_rolls_itself_back_stops_the_move_and_a_sound_one_finishes() -> Result<()>
{
    let mut fleet = Fleet::start().await?;
    fleet.add_pool("master", "rhel-9", &["only"]).await?;
    let kubelet_fails_on = Some(fleet.images["rhel-10"].clone());
    fleet.machine("only").set_faults(Faults { kubelet_fails_on, ..Faults::default() });
    let plain = "migrate master --to rhel-10 --yes --soak 0s";
    let said = failure(fleet.run(plain).await?);
    assert!(said.contains("add --accept control-plane-outage"), "{said}");
    let migrate = format!("{plain} --accept control-plane-outage");
    let said = failure(fleet.run(&migrate).await?);
    assert!(
        said.contains("node only could not be updated") && said.contains("rolled back"),
        "{said}"
    );
    stdout(fleet.run("rollback master").await?)?;
    fleet.wait_for_pool("master", "rhel-9").await?;

    fleet.machine("only").set_faults(Faults::default());
    let said = stdout(fleet.run(&migrate).await?)?;
    assert!(said.contains("control-plane-outage"), "{said}");
    stdout(fleet.run("finish master").await?)?;
    assert_eq!(fleet.machine("only").booted().image, fleet.images["rhel-10"]);
    assert!(fleet.api.find(kind::CONFIG_MAP, "kube-system/osstream-mcp-master").await?.is_none());
    fleet.finish().await
}

#[tokio::test]
async fn a_layered_pool_is_built_on_the_target_before_a_node_is_touched() -> Result<()> {
    if !Builders::can_run() {
        return Ok(());
    }
    const NODES: [&str; 2] = ["a", "b"];
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    let _builders = Builders::start(&api);
    for stream in ["rhel-9", "rhel-10"] {
        let os = fleet.registry.push(&format!("os/{stream}:2"), &Image::buildable(stream)?).await?;
        api.patch(BOOTC_STREAM, stream, &json!({"spec": {"osImage": os}})).await?;
        fleet.images.insert(stream, os);
    }
    fleet.wait_for_streams().await?;
    fleet.add_pool("worker", "rhel-9", &NODES).await?;

    let only_on_9 = "FROM configs\nRUN . /etc/os-release; [ $STREAM = rhel-9 ] || { echo no driver for $STREAM; exit 1; }";
    api.apply(&os_config("worker", fleet.registry.host(), only_on_9)).await?;
    let built = |config: &Value| config["status"]["currentImagePullSpec"].is_string();
    let on_9 =
        api.wait_for(OS_CONFIG, "worker", built).await?["status"]["currentImagePullSpec"].take();
    for node in NODES {
        api.wait_for(kind::NODE, node, |node| {
            node["metadata"]["annotations"][CURRENT_IMAGE] == on_9
        })
        .await?;
    }
    fleet.wait_for_pool("worker", "rhel-9").await?;

    let recorder = Recorder::start(&api).await?;
    let said = failure(fleet.run("migrate worker --to rhel-10 --yes --soak 0s").await?);
    assert!(
        said.contains("does not build on rhel-10") && said.contains("no driver for rhel-10"),
        "{said}"
    );
    stdout(fleet.run("rollback worker").await?)?;
    assert!(recorder.recording().await?.cordoned.is_empty());

    let file = fleet.cluster.plane.dir().join("Containerfile");
    std::fs::write(&file, "FROM configs\nRUN echo fine >/built\n")?;
    let line = format!(
        "migrate worker --to rhel-10 --yes --soak 0s --target-containerfile {}",
        file.display()
    );
    stdout(fleet.run(&line).await?)?;
    let on_10 = api.get(OS_CONFIG, "worker").await?["status"]["currentImagePullSpec"].take();
    assert_eq!(fleet.registry.contents(text(&on_10), "amd64").await?.file("built"), Some("fine\n"));
    assert!(NODES.iter().all(|node| fleet.machine(node).booted().image == on_10));
    assert_eq!(reboots(&fleet, NODES), [2, 2], "one for the layer, and one for the stream");

    stdout(fleet.run("rollback worker").await?)?;
    assert!(NODES.iter().all(|node| fleet.machine(node).booted().image == on_9));
    assert_eq!(
        api.get(OS_CONFIG, "worker").await?["spec"]["containerFile"][0]["content"],
        only_on_9
    );
    assert_eq!(api.list(OS_CONFIG, "").await?.len(), 1);
    fleet.finish().await
}

const CURRENT_IMAGE: &str = "machineconfiguration.openshift.io/currentImage";
