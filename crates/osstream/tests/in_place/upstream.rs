//! `osstream migrate` beside the Machine Config Operator: upstream's CRDs, with the test writing
//! what that operator would.

use std::process::Output;

use anyhow::Result;
use osstream_lab::manifest::{self, RHEL_9, merged};
use osstream_lab::object::{condition, name};
use osstream_lab::{ControlPlane, Kind, Parts, kind, shared};
use serde_json::{Value, json};

use crate::fleet::role;
use crate::installed::*;

pub const OS_CONFIG: Kind = Kind::new(UPSTREAM, "machineosconfigs");
const OS_BUILD: Kind = Kind::new(UPSTREAM, "machineosbuilds");

pub fn os_config(pool: &str, registry: &str, content: &str) -> Value {
    let spec = json!({
        "machineConfigPool": {"name": pool},
        "imageBuilder": {"imageBuilderType": "Job"},
        "containerFile": [{"content": content}],
        "renderedImagePushSpec": format!("{registry}/me/os:latest"),
        "renderedImagePushSecret": {"name": "pull"},
    });
    object(UPSTREAM, "MachineOSConfig", pool, spec)
}

/// What a command that exited with 1 has said.
#[track_caller]
pub fn failure(output: Output) -> String {
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(1), "{said}");
    said
}

#[tokio::test]
async fn upstreams_schemas_take_the_canary_and_its_failed_build_stops_the_move() -> Result<()> {
    let Some(crds) = shared("upstream/crds") else { return Ok(()) };
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    let api = plane.api();
    for plural in ["osimagestreams", "machineconfigpools", "machineosconfigs", "machineosbuilds"] {
        api.apply_yaml(&std::fs::read_to_string(crds.join(format!("{plural}.v1.crd.yaml")))?)
            .await?;
    }
    for crd in api.list(kind::CRD, "").await? {
        api.wait_for(kind::CRD, name(&crd), |crd| {
            condition(crd, "Established")["status"] == "True"
        })
        .await?;
    }
    let image = format!("registry.example.com/os@sha256:{}", "0".repeat(64));
    let stream = |name| json!({"name": name, "osImage": image, "osExtensionsImage": image});
    api.create(&object(UPSTREAM, "OSImageStream", "cluster", json!({"defaultStream": "rhel-9"})))
        .await?;
    let catalog = json!({"defaultStream": "rhel-9", "availableStreams": [stream("rhel-9"), stream("rhel-10")]});
    api.patch_status(OS_IMAGE_STREAM, "cluster", &catalog).await?;
    let selector = json!({"matchLabels": {"machineconfiguration.openshift.io/role": "worker"}});
    let spec = json!({"machineConfigSelector": selector, "nodeSelector": {"matchLabels": {role("worker"): ""}}});
    api.create(&object(UPSTREAM, "MachineConfigPool", "worker", spec)).await?;
    api.create(&os_config("worker", "registry.example.com", "FROM configs")).await?;
    for node in ["a", "b"] {
        let labels = json!({role("worker"): "", "hypershift.openshift.io/nodePool": null});
        api.create(&merged(
            manifest::node(node, "", RHEL_9),
            json!({"metadata": {"labels": labels}}),
        ))
        .await?;
    }
    let before = api.get(POOL, "worker").await?["spec"].take();
    let run =
        async |args: &[&str]| osstream(args).env("KUBECONFIG", plane.kubeconfig()).output().await;

    let as_the_operator = async {
        let pool = api.wait_for(POOL, "worker", |pool| pool["spec"]["paused"] == true).await?;
        let observed = json!({"observedGeneration": pool["metadata"]["generation"]});
        api.patch_status(POOL, "worker", &observed).await?;
        let copy = api.wait_for(OS_CONFIG, "worker-canary", |_| true).await?;
        assert_eq!(copy["spec"]["containerFile"][0]["content"], "FROM configs");
        let rendered = json!({"name": "rendered-worker-canary-0123456789"});
        let canary =
            api.patch(POOL, "worker-canary", &json!({"spec": {"configuration": rendered}})).await?;
        assert_eq!(canary["spec"]["machineConfigSelector"], selector);
        let spec = json!({
            "machineConfig": rendered,
            "machineOSConfig": {"name": "worker-canary"},
            "renderedImagePushSpec": "registry.example.com/me/os:worker-canary-1",
        });
        api.create(&object(UPSTREAM, "MachineOSBuild", "worker-canary-1", spec)).await?;
        let job =
            json!({"group": "batch", "resource": "jobs", "namespace": "default", "name": "build"});
        let failed = json!({
            "type": "Failed", "status": "True", "reason": "Failed", "message": "Build Failed",
            "lastTransitionTime": "2027-01-01T00:00:00Z",
        });
        let status =
            json!({"builder": {"imageBuilderType": "Job", "job": job}, "conditions": [failed]});
        api.patch_status(OS_BUILD, "worker-canary-1", &status).await?;
        let current = json!({"machineconfiguration.openshift.io/current-machine-os-build": "worker-canary-1"});
        api.patch(OS_CONFIG, "worker-canary", &json!({"metadata": {"annotations": current}})).await
    };
    let (output, played) =
        tokio::join!(run(&["migrate", "worker", "--to", "rhel-10", "--yes"]), as_the_operator);
    let said = failure(output?);
    played?;
    for words in ["second reboot", "Build Failed", "the builder's log could not be read"] {
        assert!(said.contains(words), "{said}");
    }
    let paused = merged(before, json!({"paused": true}));
    assert_eq!(api.get(POOL, "worker").await?["spec"], paused);

    // No node has begun, so nothing needs accepting.
    stdout(run(&["rollback", "worker"]).await?)?;
    assert_eq!((api.list(POOL, "").await?.len(), api.list(OS_CONFIG, "").await?.len()), (1, 1));
    assert_eq!(api.get(POOL, "worker").await?["spec"]["paused"], false);
    Ok(())
}
