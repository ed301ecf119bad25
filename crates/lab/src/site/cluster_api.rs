//! The site for Cluster API's MachineDeployments: a Cluster with a topology, and an empty
//! deployment of each sort for stories to copy.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Tasks;
use crate::api::status_code;
use crate::cluster_api::{ClusterApi, Version, kubeconfig_secret, providers};
use crate::manifest::{CLUSTERS, namespace};
use crate::task::{Task, report};
use crate::{Api, ControlPlane, eventually, shared};

const IMAGE: &str = "images.invalid/node:rhel-9";
/// The time between attempts, until a real Cluster API's CRDs and webhooks answer.
const RETRY: Duration = Duration::from_secs(1);

pub(super) async fn start(
    plane: &ControlPlane,
    version: Version,
    has_stand_in: bool,
) -> Result<Tasks> {
    let api = plane.api().clone();
    let kubeconfig = std::fs::read_to_string(plane.kubeconfig())?;
    let objects = [
        vec![namespace(CLUSTERS), kubeconfig_secret(&kubeconfig)],
        version.cluster_with_class(
            IMAGE,
            &[json!({"class": "worker", "name": "md-0", "replicas": 0})],
        ),
        vec![
            version.machine_template("workers", IMAGE),
            version.bootstrap_template("workers", "tier=front"),
            version.deployment("workers", 0),
        ],
    ]
    .concat();
    if !has_stand_in {
        return Ok(vec![Box::new(Task::spawn(supply(api, version, objects)))]);
    }
    version.install(&api, shared("upstream/crds").as_deref()).await?;
    for object in &objects {
        api.apply(object).await?;
    }
    let stand_in = ClusterApi::serve(&api, &api, version);
    eventually("the topology's deployment", async || {
        ensure!(api.list(version.deployments(), "").await?.len() == 2, "it is not made yet");
        Ok(())
    })
    .await?;
    Ok(vec![Box::new(stand_in)])
}

async fn supply(api: Api, version: Version, objects: Vec<Value>) {
    for object in &objects {
        while let Err(error) = api.apply_only("lab", object).await {
            // A webhook that does not answer yet gives a 500.
            if status_code(&error) != Some(500) {
                report("Cluster API's site", &error);
            }
            tokio::time::sleep(RETRY).await;
        }
    }
    let _providers = providers::start(&api, &api, version);
    std::future::pending().await
}
