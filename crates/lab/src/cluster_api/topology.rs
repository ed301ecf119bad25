//! Keeps a MachineDeployment, with templates of its own, for each entry of a topology.

use anyhow::Result;
use serde_json::{Value, json};

use super::{AUTOSCALER_MIN, Controller};
use crate::manifest::merged;
use crate::object::*;

const ENTRY: &str = "topology.cluster.x-k8s.io/deployment-name";
const OWNED: &str = "topology.cluster.x-k8s.io/owned";

impl Controller {
    pub(super) async fn reconcile_topology(
        &mut self,
        cluster: &Value,
        all: &[Value],
    ) -> Result<()> {
        let topology = &cluster["spec"]["topology"];
        let entries = || items(&topology["workers"]["machineDeployments"]);
        let owned = || {
            all.iter().filter(|deployment| {
                label(deployment, OWNED).is_some()
                    && deployment["spec"]["clusterName"] == name(cluster)
            })
        };
        for deployment in owned().filter(|deployment| !is_deleting(deployment)) {
            if entries().all(|entry| entry["name"].as_str() != label(deployment, ENTRY)) {
                let version = self.version;
                for kind in [
                    version.deployments(),
                    version.machine_templates(),
                    version.bootstrap_templates(),
                ] {
                    self.management.delete(kind, &key(deployment)).await?;
                }
            }
        }
        for entry in entries() {
            // Cluster API's webhook refuses this, so a client must never write it.
            let autoscales = !entry["metadata"]["annotations"][AUTOSCALER_MIN].is_null();
            anyhow::ensure!(
                !autoscales || entry["replicas"].is_null(),
                "replicas and autoscaling: {entry}"
            );
            let made =
                owned().find(|deployment| label(deployment, ENTRY) == entry["name"].as_str());
            let made = match made {
                Some(made) if is_deleting(made) => continue,
                Some(made) => name(made).to_owned(),
                None => self.unique(&format!("{}-{}", name(cluster), text(&entry["name"]))),
            };
            self.apply_entry(topology, entry, &made).await?;
        }
        Ok(())
    }

    async fn apply_entry(&mut self, topology: &Value, entry: &Value, name: &str) -> Result<()> {
        let mut variables =
            items(&entry["variables"]["overrides"]).chain(items(&topology["variables"]));
        let image =
            variables.find(|variable| variable["name"] == "image").map(|v| text(&v["value"]));
        let labels = json!({"labels": {OWNED: "", ENTRY: entry["name"]}});
        let metadata = merged(entry.get("metadata").cloned().unwrap_or(json!({})), labels);
        let own = json!({"metadata": metadata, "spec": {
            "replicas": entry["replicas"],
            "template": {"metadata": metadata, "spec": {"version": topology["version"]}},
        }});
        let objects = json!([
            self.version.machine_template(name, image.unwrap_or("images.invalid/default")),
            self.version.bootstrap_template(name, "class=standard"),
            merged(self.version.deployment(name, 0), own),
        ]);
        if self.applied.get(name) != Some(&objects) {
            for object in items(&objects) {
                self.management.apply_only("capi-topology", object).await?;
            }
            self.applied.insert(name.to_owned(), objects);
        }
        Ok(())
    }
}
