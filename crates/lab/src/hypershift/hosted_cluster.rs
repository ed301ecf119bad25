//! The HostedCluster, and the Secret through which a client finds it.

use anyhow::Result;
use serde_json::{Value, json};

use crate::Api;
use crate::manifest::{CLUSTER_NAME, CLUSTERS, namespace, release_image};
use crate::object::now;

pub(super) const INFRA_ID: &str = "demo-lab";
/// Where HyperShift keeps what it generates for the cluster.
pub(super) const MACHINES: &str = "clusters-demo";
const VERSION: &str = "5.0.0";

pub(super) async fn create(api: &Api, kubeconfig: &str) -> Result<()> {
    api.apply(&namespace(CLUSTERS)).await?;
    api.apply(&namespace(MACHINES)).await?;
    let secret = format!("{CLUSTER_NAME}-admin-kubeconfig");
    api.create(&json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": CLUSTERS, "name": secret},
        "stringData": {"kubeconfig": kubeconfig},
    }))
    .await?;
    api.create(&json!({
        "apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedCluster",
        "metadata": {"namespace": CLUSTERS, "name": CLUSTER_NAME},
        "spec": spec(),
        "status": status(&secret),
    }))
    .await
    .map(drop)
}

/// No more than upstream's schema demands.
fn spec() -> Value {
    let services = ["APIServer", "OAuthServer", "Konnectivity", "Ignition"].map(|service| {
        let strategy = if service == "APIServer" { "LoadBalancer" } else { "Route" };
        json!({"service": service, "servicePublishingStrategy": {"type": strategy}})
    });
    let role = "arn:aws:iam::000000000000:role/lab";
    json!({
        "infraID": INFRA_ID,
        "release": {"image": release_image(VERSION)},
        "pullSecret": {"name": "pull-secret"},
        "etcd": {"managementType": "Managed", "managed": {"storage": {"type": "PersistentVolume"}}},
        "networking": {"networkType": "OVNKubernetes"},
        "platform": {"type": "AWS", "aws": {"region": "us-east-1", "rolesRef": {
            "controlPlaneOperatorARN": role, "imageRegistryARN": role, "ingressARN": role,
            "kubeCloudControllerARN": role, "networkARN": role, "nodePoolManagementARN": role,
            "storageARN": role,
        }}},
        "services": services,
    })
}

fn status(secret: &str) -> Value {
    let (image, now) = (release_image(VERSION), now());
    json!({
        "kubeconfig": {"name": secret},
        "version": {
            "desired": {"image": image, "version": VERSION},
            "observedGeneration": 1,
            "availableUpdates": [],
            "history": [{
                "state": "Completed", "version": VERSION, "image": image, "verified": false,
                "startedTime": now, "completionTime": now,
            }],
        },
        "conditions": [{
            "type": "Available", "status": "True", "reason": "AsExpected", "message": "",
            "lastTransitionTime": now,
        }],
    })
}
