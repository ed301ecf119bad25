//! What a new cluster has before any pool is rendered.

use anyhow::Result;
use serde_json::{Value, json};

use super::{API_VERSION, MASTER, WORKER, config, pool, sha256};
use crate::Api;

const CLUSTER_CONFIG: &str = "config.openshift.io/v1";
const KINDS: [(&str, &str); 8] = [
    (API_VERSION, "MachineConfigPool"),
    (API_VERSION, "MachineConfig"),
    (API_VERSION, "ContainerRuntimeConfig"),
    (API_VERSION, "MachineOSConfig"),
    (API_VERSION, "MachineOSBuild"),
    (API_VERSION, "OSImageStream"),
    (CLUSTER_CONFIG, "ClusterVersion"),
    (CLUSTER_CONFIG, "Infrastructure"),
];

pub(super) async fn install(api: &Api) -> Result<()> {
    let crds = KINDS.map(|(api_version, kind)| open_crd(api_version, kind));
    futures::future::try_join_all(crds.iter().map(|crd| api.apply(crd))).await?;
    let image = |name: &str| format!("images.invalid/{name}@sha256:{}", sha256(name));
    let streams = ["rhel-9", "rhel-10"].map(|name| {
        let extensions = image(&format!("{name}-extensions"));
        json!({"name": name, "osImage": image(name), "osExtensionsImage": extensions})
    });
    let catalog = json!({"defaultStream": "rhel-9", "availableStreams": streams});
    let version = json!({
        "desired": {"version": "5.0.0", "image": image("release")},
        "history": [{"state": "Completed", "version": "5.0.0"}],
    });
    let topology = json!({"controlPlaneTopology": "HighlyAvailable"});
    for (api_version, kind, name, status) in [
        (API_VERSION, "OSImageStream", "cluster", catalog),
        (CLUSTER_CONFIG, "ClusterVersion", "version", version),
        (CLUSTER_CONFIG, "Infrastructure", "cluster", topology),
    ] {
        let object = json!({
            "apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "status": status,
        });
        api.create(&object).await?;
    }
    for role in [MASTER, WORKER] {
        api.create(&config(&format!("00-{role}"), role, "/etc/role", role)).await?;
        api.create(&pool(role)).await?;
    }
    Ok(())
}

/// A cluster-scoped kind that stores anything.
fn open_crd(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version, "served": true, "storage": true,
                "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}
