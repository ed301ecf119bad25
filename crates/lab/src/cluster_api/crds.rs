//! The schemas that the management cluster serves.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Version;
use crate::Api;
use crate::api::documents;
use crate::manifest::merged;

const CORE: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io";

const KINDS: &[(&str, &str)] = &[
    (CORE, "Cluster"),
    (CORE, "ClusterClass"),
    (CORE, "MachineDeployment"),
    (CORE, "MachineSet"),
    (CORE, "Machine"),
    (CORE, "MachinePool"),
    (CORE, "MachineHealthCheck"),
    (INFRASTRUCTURE, "DockerCluster"),
    (INFRASTRUCTURE, "DockerClusterTemplate"),
    (INFRASTRUCTURE, "DockerMachine"),
    (INFRASTRUCTURE, "DockerMachineTemplate"),
    (INFRASTRUCTURE, "DevMachineTemplate"),
    (BOOTSTRAP, "KubeadmConfig"),
    (BOOTSTRAP, "KubeadmConfigTemplate"),
    (CONTROL_PLANE, "KubeadmControlPlane"),
    (CONTROL_PLANE, "KubeadmControlPlaneTemplate"),
];

impl Version {
    /// Each kind gets upstream's CRD if the directory has it, and else one that stores anything.
    pub async fn install(self, api: &Api, upstream: Option<&Path>) -> Result<()> {
        let mut crds = Vec::new();
        for (group, kind) in KINDS {
            let ending = if kind.ends_with('s') { "es" } else { "s" };
            let plural = kind.to_lowercase() + ending;
            let file = upstream.map(|dir| dir.join(format!("{group}_{plural}.yaml")));
            let crd = match file.filter(|file| file.exists()) {
                Some(file) => self.only_version_of(&file)?,
                None => self.open_crd(group, kind, &plural),
            };
            let contract = json!({format!("{CORE}/{}", self.name()): self.name()});
            crds.push(merged(crd, json!({"metadata": {"labels": contract}})));
        }
        futures::future::try_join_all(crds.iter().map(|crd| api.apply(crd))).await.map(drop)
    }

    fn only_version_of(self, file: &Path) -> Result<Value> {
        let crd = documents(&std::fs::read_to_string(file)?)?.pop().context("it is empty")?;
        let version = crate::object::items(&crd["spec"]["versions"])
            .find(|version| version["name"] == self.name());
        let version = version.with_context(|| format!("{} lacks {self:?}", file.display()))?;
        let current = json!({"storage": true, "served": true, "deprecated": null});
        let versions = [merged(version.clone(), current)];
        Ok(merged(crd, json!({"spec": {"versions": versions}})))
    }

    fn open_crd(self, group: &str, kind: &str, plural: &str) -> Value {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": self.name(), "served": true, "storage": true,
                    "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
                }],
            },
        })
    }
}
