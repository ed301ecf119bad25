//! An image reaches a host only once it is signed, or built.

use anyhow::{Context, Result};
use osstream_lab::object::{annotation, name, text};
use osstream_lab::registry::{Image, Signer};
use osstream_lab::{Kind, eventually, kind};
use serde_json::{Value, json};

use crate::fleet::*;
use crate::installed::*;

const BUILD: Kind = Kind::new(UPSTREAM, "machineosbuilds");
const CURRENT_IMAGE: &str = "machineconfiguration.openshift.io/currentImage";

#[tokio::test]
async fn an_image_waits_for_its_signature_and_for_its_build() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    fleet.add_pool("worker", "rhel-9", &["a"]).await?;
    let (machine, registry, ten) = (fleet.machine("a"), &fleet.registry, &fleet.images["rhel-10"]);
    machine.write("/var/lib/kubelet/config.json", &registry.docker_config())?;
    let trusted = format!("/etc/containers/certs.d/{}/ca.crt", registry.host());
    machine.write(&trusted, registry.ca_pem())?;

    // Both streams entered the catalog before it had keys, so only the host can refuse one.
    let signer = Signer::new().await?;
    fleet.cluster.put_config_map(NAMESPACE, "keys", json!({"a": signer.public_key()?})).await?;
    let mut access = fleet.cluster.access(NAMESPACE, registry).await?;
    access["signingKeys"] = json!({"name": "keys"});
    api.patch(CLUSTER_CATALOG, "cluster", &json!({"spec": {"registry": access}})).await?;
    fleet.set_stream("worker", "rhel-10").await?;
    let pool = fleet.wait_for_message((POOL, "worker"), "NodeDegraded", "not staged").await?;
    assert!(message(&pool, "NodeDegraded").contains("sign"), "{pool}");
    assert!(!machine.commands().iter().any(|command| command.contains(ten)));
    signer.sign(registry, ten).await?;
    api.patch(kind::NODE, "a", &json!({"metadata": {"annotations": {STATE: null}}})).await?;
    fleet.wait_for_pool("worker", "rhel-10").await?;

    // No builder runs here, so the build stays unfinished until the test ends it.
    let spec = json!({
        "machineConfigPool": {"name": "worker"}, "imageBuilder": {"imageBuilderType": "Job"},
        "renderedImagePushSpec": format!("{}/built/rhel-10:latest", registry.host()),
        "renderedImagePushSecret": {"name": "pull"},
    });
    api.apply(&object(UPSTREAM, "MachineOSConfig", "worker", spec)).await?;
    let build = eventually("a build", async || {
        let builds = api.list(BUILD, "").await?;
        builds.iter().find(|b| holds(b, "Building")).cloned().with_context(|| json!(builds))
    })
    .await?;
    let pool = fleet.wait_for_message((POOL, "worker"), "Updating", "has not succeeded").await?;
    assert!(holds(&pool, "Updating") && !holds(&pool, "Updated"));
    assert_eq!((machine.reboots(), machine.staged()), (1, None));

    let built = registry.push("built/rhel-10:1", &Image::bootc().label("layer", "1")).await?;
    let succeeded = json!([{
        "type": "Succeeded", "status": "True", "reason": "Ready", "message": "",
        "lastTransitionTime": text(&build["metadata"]["creationTimestamp"]),
    }]);
    let status = json!({"conditions": succeeded, "digestedImagePushSpec": built});
    api.patch_status(BUILD, name(&build), &status).await?;
    let has_it = |node: &Value| annotation(node, CURRENT_IMAGE) == Some(&built);
    api.wait_for(kind::NODE, "a", has_it).await?;
    fleet.wait_for_pool("worker", "rhel-10").await?;
    assert_eq!(machine.booted().image, built);
    assert_eq!(api.get(CONFIG_NODE, "a").await?["status"]["configImage"]["currentImage"], built);
    fleet.finish().await
}
