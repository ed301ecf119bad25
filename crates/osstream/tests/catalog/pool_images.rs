//! The images that each pool resolves to, with the gate on and off.

use anyhow::{Result, ensure};
use osstream_lab::eventually;
use osstream_lab::manifest::namespace;
use osstream_lab::object::text;
use osstream_lab::registry::{Auth, Image, Registry};
use serde_json::{Value, json};

use crate::harness::*;

pub const ROLE: &str = "machineconfiguration.openshift.io/role";
const GATE_OFF: &[&str] = &["--standalone", "--feature-gates=OSStreams=false"];

pub fn pool(name: &str, stream: Option<&str>) -> Value {
    let roles = json!([{"key": ROLE, "operator": "In", "values": ["worker", name]}]);
    let mut spec = json!({"machineConfigSelector": {"matchExpressions": roles}});
    if let Some(name) = stream {
        spec["osImageStream"] = json!({"name": name});
    }
    object(UPSTREAM, "MachineConfigPool", name, spec)
}

fn usbguard_for(role: &str) -> Value {
    let mut config =
        object(UPSTREAM, "MachineConfig", "80-usb", json!({"extensions": ["usbguard"]}));
    config["metadata"]["labels"] = json!({ROLE: role});
    config
}

async fn wait_for_image(cluster: &Cluster, pool: &str, origin: &str, image: &str) -> Result<Value> {
    let reached =
        |found: &Value| found["status"]["origin"] == origin && found["status"]["osImage"] == image;
    cluster.api.wait_for(POOL_IMAGE, pool, reached).await
}

/// Admission learns of a new policy or catalog a moment after it is stored.
pub async fn admit(cluster: &Cluster, pool: &Value) -> Result<Value> {
    eventually("the pool's admission", async || cluster.api.apply(pool).await).await
}

#[tokio::test]
async fn a_stream_without_an_extensions_image_refuses_extensions() -> Result<()> {
    let cluster = Cluster::installed(&["--standalone"]).await?;
    let api = &cluster.api;
    let registry = Registry::start(Auth::Basic).await?;
    let access = cluster.access(NAMESPACE, &registry).await?;
    let full = registry.push("me/full:1", &Image::bootc()).await?;
    let packages = registry.push("me/packages:1", &Image::extensions("full")).await?;
    let bare = registry.push("me/bare:1", &Image::bootc().label("build", "2")).await?;
    let spec = json!({"osImage": full, "osExtensionsImage": packages, "registry": access});
    api.apply(&object(OWN, "BootcStream", "full", spec)).await?;
    let operator = cluster.start_operator(&[]).await?;
    cluster.wait_for_streams(&[("full", &full)]).await?;
    api.apply(&object(OWN, "BootcStream", "bare", json!({"osImage": bare, "registry": access})))
        .await?;
    cluster.wait_for_streams(&[("bare", &bare), ("full", &full)]).await?;

    api.create(&usbguard_for("infra")).await?;
    admit(&cluster, &pool("master", None)).await?;
    admit(&cluster, &pool("worker", None)).await?;
    let infra = admit(&cluster, &pool("infra", None)).await?;
    let found = wait_for_image(&cluster, "infra", "Default", &full).await?;
    assert_eq!(found["status"]["osExtensionsImage"], packages);
    assert_eq!(found["metadata"]["ownerReferences"][0]["uid"], infra["metadata"]["uid"]);

    // The custom pool follows worker onto the stream that cannot serve its MachineConfig.
    admit(&cluster, &pool("worker", Some("bare"))).await?;
    let worker = wait_for_image(&cluster, "worker", "Pool", &bare).await?;
    assert_eq!(worker["status"]["osExtensionsImage"], Value::Null);
    let refused = cluster.wait(POOL_IMAGE, "infra", "Ready", "NoExtensionsImage").await?;
    let why = "stream bare has no extensions image, but MachineConfig 80-usb asks for usbguard";
    assert!(message(&refused, "Degraded").starts_with(why), "{refused}");
    assert_eq!(refused["status"]["osImage"], Value::Null);
    cluster.wait_for_event("infra", "Warning", "NoExtensionsImage").await?;
    let degraded = r#"{kind="PoolImage",namespace="",name="infra",type="Degraded"} 1"#;
    operator.wait_for("/metrics", degraded).await?;
    wait_for_image(&cluster, "master", "Default", &full).await?;

    api.delete(MACHINE_CONFIG, "80-usb").await?;
    wait_for_image(&cluster, "infra", "Worker", &bare).await?;
    api.patch(OS_IMAGE_STREAM, "cluster", &json!({"spec": {"defaultStream": "bare"}})).await?;
    wait_for_image(&cluster, "master", "Default", &bare).await?;
    api.delete(POOL_IMAGE, "master").await?;
    wait_for_image(&cluster, "master", "Default", &bare).await?;

    admit(&cluster, &pool("odd", None)).await?;
    let selector = json!({"machineConfigSelector": {"matchLabels": {"two words": "x"}}});
    api.patch(POOL, "odd", &json!({"spec": selector})).await?;
    cluster.wait(POOL_IMAGE, "odd", "Ready", "InvalidSelector").await?;
    cluster.finish(operator).await
}

#[tokio::test]
async fn with_the_gate_off_every_pool_gets_the_legacy_image() -> Result<()> {
    // The gate was on at first, and its policy refused a stream that the catalog lacks.
    let cluster = Cluster::installed(&["--standalone"]).await?;
    let api = &cluster.api;
    let wait_for_refusal = async || {
        api.apply(&object(
            UPSTREAM,
            "OSImageStream",
            "cluster",
            json!({"defaultStream": "rhel-9"}),
        ))
        .await?;
        eventually("a refusal", async || {
            let path = format!("/apis/{UPSTREAM}/machineconfigpools?dryRun=All");
            let answer = api.post(&path, &pool("other", Some("rhel-10"))).await;
            ensure!(answer.is_err_and(|e| format!("{e:#}").contains("pool-names-available")));
            Ok(())
        })
        .await
    };
    wait_for_refusal().await?;
    cluster.install("apply", GATE_OFF).await?;
    admit(&cluster, &pool("worker", None)).await?;
    admit(&cluster, &pool("infra", Some("rhel-10"))).await?;
    eventually("the catalog's deletion", async || api.delete(OS_IMAGE_STREAM, "cluster").await)
        .await?;
    let operator = cluster.start_operator(&[]).await?;
    cluster.wait(POOL_IMAGE, "worker", "Ready", "NoLegacyImage").await?;

    let home = "openshift-machine-config-operator";
    api.apply(&namespace(home)).await?;
    let legacy = async |data| cluster.put_config_map(home, "machine-config-osimageurl", data).await;
    legacy(json!({"baseOSContainerImage": "registry.invalid/os:latest"})).await?;
    let tagged = cluster.wait(POOL_IMAGE, "worker", "Ready", "InvalidInput").await?;
    assert!(message(&tagged, "Ready").contains("os:latest has no digest"), "{tagged}");

    legacy(json!({"baseOSContainerImage": "two words"})).await?;
    let is_malformed = |found: &Value| message(found, "Ready").contains("two words");
    api.wait_for(POOL_IMAGE, "worker", is_malformed).await?;

    let [os, packages] =
        ["a", "b"].map(|hex| format!("registry.invalid/os@sha256:{}", hex.repeat(64)));
    legacy(json!({"baseOSContainerImage": format!("{os}\n")})).await?;
    wait_for_image(&cluster, "worker", "Legacy", &os).await?;
    let infra = wait_for_image(&cluster, "infra", "Legacy", &os).await?;
    assert!(message(&infra, "Ready").ends_with("spec.osImageStream is ignored"), "{infra}");

    api.create(&usbguard_for("worker")).await?;
    cluster.wait(POOL_IMAGE, "infra", "Degraded", "NoExtensionsImage").await?;
    legacy(json!({"baseOSContainerImage": os, "baseOSExtensionsContainerImage": packages})).await?;
    let infra = cluster.wait(POOL_IMAGE, "infra", "Ready", "Resolved").await?;
    assert_eq!(text(&infra["status"]["osExtensionsImage"]), packages);
    let has_packages = |found: &Value| found["status"]["osExtensionsImage"] == packages;
    api.wait_for(POOL_IMAGE, "worker", has_packages).await?;
    assert_eq!(api.find(OS_IMAGE_STREAM, "cluster").await?, None);
    cluster.finish(operator).await?;

    // Turning the gate on again brings the policy back.
    cluster.install("apply", &["--standalone"]).await?;
    wait_for_refusal().await
}
