//! The render controller, in one scenario on one cluster.

use anyhow::{Result, ensure};
use osstream_lab::object::{annotation, condition, items, name, text};
use osstream_lab::registry::{Auth, Fault, Image, Registry};
use osstream_lab::{Kind, eventually};
use serde_json::{Value, json};

use crate::harness::*;
use crate::pool_images::{ROLE, admit, pool};

const RUNTIME_CONFIG: Kind = Kind::new(UPSTREAM, "containerruntimeconfigs");
const GENERATED: &str = "99-worker-generated-containerruntime";

pub fn config(name: &str, role: &str, spec: Value) -> Value {
    let mut config = object(UPSTREAM, "MachineConfig", name, spec);
    config["metadata"]["labels"] = json!({ROLE: role});
    config
}

pub fn with_file(path: &str, source: &str) -> Value {
    let file = json!({"path": path, "contents": {"source": source}});
    json!({"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}}})
}

/// Waits until the pool renders, to a config that satisfies `wanted`, and gives that config.
pub async fn rendered(
    cluster: &Cluster,
    pool: &str,
    wanted: impl Fn(&Value) -> bool,
) -> Result<Value> {
    eventually("a render", async || {
        let pool = cluster.api.get(POOL, pool).await?;
        ensure!(condition(&pool, "RenderDegraded")["status"] == "False", "{pool}");
        let name = text(&pool["spec"]["configuration"]["name"]);
        let config = cluster.api.get(MACHINE_CONFIG, name).await?;
        ensure!(wanted(&config), "it is still {config}");
        Ok(config)
    })
    .await
}

pub fn on(stream: &str) -> impl Fn(&Value) -> bool {
    move |config| annotation(config, "osstream.dev/stream") == Some(stream)
}

/// Waits until the pool is degraded, and checks that it still points at `kept`.
async fn degraded(cluster: &Cluster, pool: &str, reason: &str, kept: &Value) -> Result<String> {
    let has_reason = |pool: &Value| condition(pool, "RenderDegraded")["reason"] == reason;
    let pool = cluster.api.wait_for(POOL, pool, has_reason).await?;
    assert_eq!(condition(&pool, "RenderDegraded")["status"], "True");
    assert_eq!(pool["spec"]["configuration"]["name"], name(kept));
    Ok(message(&pool, "RenderDegraded").into())
}

/// Runs an operator until it has rendered both pools.
async fn writes_of_one_pass(cluster: &Cluster) -> Result<f64> {
    // Each of two watches lists this kind once, and so does each render.
    const LISTS: f64 = 4.0;
    let lists =
        async || cluster.requests(&["LIST"], "resource", &["containerruntimeconfigs"]).await;
    let (writes, before) = (cluster.writes().await?, lists().await?);
    let operator = cluster.start_operator(&[]).await?;
    eventually("two renders", async || {
        ensure!(lists().await? >= before + LISTS);
        Ok(())
    })
    .await?;
    cluster.finish(operator).await?;
    Ok(cluster.writes().await? - writes)
}

#[tokio::test]
async fn pools_are_rendered_and_a_bad_config_changes_only_a_condition() -> Result<()> {
    let cluster = Cluster::installed(&["--standalone"]).await?;
    let api = &cluster.api;
    let (registry, front) = Registry::start_with_front(Auth::Basic).await?;
    let access = cluster.access(NAMESPACE, &registry).await?;
    let nine = registry.push("me/os:9", &Image::os("rhel-9")).await?;
    let ten = registry.push("me/os:10", &Image::os("rhel-10")).await?;
    for (stream, image) in [("rhel-9", &nine), ("rhel-10", &ten)] {
        api.apply(&object(
            OWN,
            "BootcStream",
            stream,
            json!({"osImage": image, "registry": access}),
        ))
        .await?;
    }
    api.apply(&object(UPSTREAM, "OSImageStream", "cluster", json!({"defaultStream": "rhel-9"})))
        .await?;
    api.apply(&object(OWN, "ClusterStreamCatalog", "cluster", json!({"registry": access}))).await?;
    let operator = cluster.start_operator(&[]).await?;
    cluster.wait_for_streams(&[("rhel-10", &ten), ("rhel-9", &nine)]).await?;

    api.create(&config("50-motd", "worker", with_file("/etc/motd", "data:,hunter2"))).await?;
    let mut worker = pool("worker", None);
    worker["metadata"]["labels"] = json!({"pool": "worker"});
    worker["spec"]["paused"] = json!(true);
    let worker = admit(&cluster, &worker).await?;
    admit(&cluster, &pool("infra", Some("rhel-10"))).await?;
    let first = rendered(&cluster, "worker", on("rhel-9")).await?;
    assert_eq!(first["spec"]["osImageURL"], nine);
    assert_eq!(first["metadata"]["ownerReferences"][0]["uid"], worker["metadata"]["uid"]);
    assert_eq!(rendered(&cluster, "infra", on("rhel-10")).await?["spec"]["osImageURL"], ten);
    let worker = api.get(POOL, "worker").await?;
    assert_eq!(annotation(&worker, "osstream.dev/rendered-by"), Some("osstream"));
    let sources = items(&worker["spec"]["configuration"]["source"]).map(|s| text(&s["name"]));
    assert_eq!(sources.collect::<Vec<_>>(), ["50-motd"]);

    // The command agrees with the operator, and says that a snapshot is not enough.
    let printed: Value =
        serde_json::from_str(&cluster.run(&["render", "worker", "-o", "json"]).await?)?;
    assert_eq!((name(&printed), &printed["spec"]), (name(&first), &first["spec"]));
    let snapshot = cluster.plane.dir().join("saved").to_string_lossy().into_owned();
    cluster.run(&["snapshot", &snapshot]).await?;
    let refusal = cluster.run(&["render", "worker", "-f", &snapshot]).await.unwrap_err();
    assert!(refusal.to_string().contains("a snapshot keeps no contents"), "{refusal}");

    // Bad configs are named, and nothing that a node follows changes.
    api.create(&config("60-bad", "worker", with_file("/etc/a", "data:,hunter2 b"))).await?;
    let said = degraded(&cluster, "worker", "InvalidMachineConfig", &first).await?;
    assert!(said.starts_with("MachineConfig 60-bad: storage.files[/etc/a]"), "{said}");
    cluster.wait_for_event("worker", "Warning", "InvalidMachineConfig").await?;
    api.patch(MACHINE_CONFIG, "60-bad", &json!({"spec": {"config": null, "fips": true}})).await?;
    let said = degraded(&cluster, "worker", "Irreconcilable", &first).await?;
    assert!(said.contains("revert MachineConfig 60-bad"), "{said}");
    api.delete(MACHINE_CONFIG, "60-bad").await?;
    rendered(&cluster, "worker", |config| *config == first).await?;

    // A rendered config that is edited or deleted comes back.
    api.patch(MACHINE_CONFIG, name(&first), &json!({"spec": {"fips": true}})).await?;
    rendered(&cluster, "worker", |config| config["spec"] == first["spec"]).await?;
    api.delete(MACHINE_CONFIG, name(&first)).await?;
    rendered(&cluster, "worker", |config| config["spec"] == first["spec"]).await?;

    // runc suits the worker's stream, but not that of the pool which inherits it.
    let infra = rendered(&cluster, "infra", on("rhel-10")).await?;
    let settings = json!({
        "machineConfigPoolSelector": {"matchLabels": {"pool": "worker"}},
        "containerRuntimeConfig": {"defaultRuntime": "runc"},
    });
    api.create(&object(UPSTREAM, "ContainerRuntimeConfig", "old", settings)).await?;
    let on_runc = rendered(&cluster, "worker", |config| name(config) != name(&first)).await?;
    let generated = api.get(MACHINE_CONFIG, GENERATED).await?;
    assert_eq!(generated["metadata"]["ownerReferences"][0]["name"], "old");
    let said = degraded(&cluster, "infra", "RuncUnavailable", &infra).await?;
    assert!(
        said.contains("runc is not available on rhel-10, and ContainerRuntimeConfig old"),
        "{said}"
    );
    api.wait_for(RUNTIME_CONFIG, "old", |c| condition(c, "Success")["status"] == "True").await?;
    api.wait_for(POOL, "infra", |p| condition(p, "Degraded")["status"] == "True").await?;
    let settled = |p: &Value| p["status"]["configuration"]["name"] == name(&on_runc);
    api.wait_for(POOL, "worker", settled).await?;

    // An operator that finds everything up to date writes nothing. A first run lets every other
    // controller catch up.
    cluster.finish(operator).await?;
    writes_of_one_pass(&cluster).await?;
    assert_eq!(writes_of_one_pass(&cluster).await?, 0.0);
    let operator = cluster.start_operator(&[]).await?;

    // Under an override the image's label decides, and an image that cannot be read does not pass.
    let own = registry.push("me/own:1", &Image::os("rhel-10").label("build", "2")).await?;
    api.create(&config("70-own", "worker", json!({"osImageURL": own}))).await?;
    degraded(&cluster, "worker", "RuncUnavailable", &on_runc).await?;
    let missing = format!("{}/me/missing:1", registry.host());
    api.patch(MACHINE_CONFIG, "70-own", &json!({"spec": {"osImageURL": missing}})).await?;
    degraded(&cluster, "worker", "ImageUnreadable", &on_runc).await?;
    degraded(&cluster, "infra", "ImageConflict", &infra).await?;
    let unlabelled = registry.push("me/own:2", &Image::bootc()).await?;
    api.patch(MACHINE_CONFIG, "70-own", &json!({"spec": {"osImageURL": unlabelled}})).await?;
    let custom = rendered(&cluster, "worker", |c| c["spec"]["osImageURL"] == unlabelled).await?;
    assert_eq!(annotation(&custom, "osstream.dev/stream"), None);
    // The label is remembered, so the registry may now go away.
    front.inject("/me/own/", Fault::Status(503));

    // An invalid ContainerRuntimeConfig keeps the MachineConfig generated from it, and deleting it
    // deletes that too.
    let loud = json!({"spec": {"containerRuntimeConfig": {"logLevel": "loud"}}});
    api.patch(RUNTIME_CONFIG, "old", &loud).await?;
    degraded(&cluster, "worker", "InvalidContainerRuntimeConfig", &custom).await?;
    api.wait_for(RUNTIME_CONFIG, "old", |c| message(c, "Failure").contains("logLevel")).await?;
    assert_eq!(api.get(MACHINE_CONFIG, GENERATED).await?, generated);
    let quiet = json!({"spec": {"containerRuntimeConfig": {"logLevel": null}}});
    api.patch(RUNTIME_CONFIG, "old", &quiet).await?;
    rendered(&cluster, "worker", |config| name(config) == name(&custom)).await?;
    api.delete(MACHINE_CONFIG, "70-own").await?;
    api.delete(RUNTIME_CONFIG, "old").await?;
    api.wait_until_gone(MACHINE_CONFIG, GENERATED).await?;
    rendered(&cluster, "worker", |config| name(config) == name(&first)).await?;

    // A move renders anew, and the old config stays for the nodes that still run it.
    api.patch(POOL, "worker", &json!({"spec": {"osImageStream": {"name": "rhel-10"}}})).await?;
    assert_eq!(rendered(&cluster, "worker", on("rhel-10")).await?["spec"], infra["spec"]);
    rendered(&cluster, "infra", on("rhel-10")).await?;
    api.get(MACHINE_CONFIG, name(&first)).await?;
    let public = json!([api.list(EVENT, "").await?, api.list(POOL, "").await?]).to_string();
    assert!(!public.contains("hunter2") && !operator.log().contains("hunter2"));
    cluster.finish(operator).await
}
