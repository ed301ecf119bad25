//! Keeps a control plane for a topology, and a MachineDeployment with templates of its own for each
//! entry. Every topology is served as if it had the class of [`super::Version::cluster_with_class`].

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::machine_set::digest;
use super::status::{Status, new_condition};
use super::{AUTOSCALER_MIN, Controller, DEPLOYMENT_LABEL, Seen, has_pause};
use crate::manifest::merged;
use crate::object::*;

const ENTRY: &str = "topology.cluster.x-k8s.io/deployment-name";
pub(super) const OWNED: &str = "topology.cluster.x-k8s.io/owned";
/// An entry's annotations. The first keeps its version, and the second also that of later entries.
const DEFER: &str = "topology.cluster.x-k8s.io/defer-upgrade";
const HOLD: &str = "topology.cluster.x-k8s.io/hold-upgrade-sequence";

impl Controller {
    pub(super) async fn reconcile_topology(&mut self, seen: &Seen) -> Result<()> {
        let cluster = &seen.cluster;
        let Some(topology) = cluster["spec"].get("topology") else { return Ok(()) };
        let unfinished = match cluster["spec"]["paused"] == true || has_pause(cluster) {
            true => Some(("ReconcilePaused", "The Cluster is paused".into())),
            false => {
                self.apply_control_plane(topology, seen).await?;
                self.apply_entries(topology, seen).await?
            }
        };
        let is_done = unfinished.is_none();
        let (reason, message) = unfinished.unwrap_or(("ReconcileSucceeded", String::new()));
        let conditions = vec![new_condition("TopologyReconciled", is_done, reason, &message)];
        let status = Status { old_conditions: conditions.clone(), conditions, ..Status::default() };
        self.publish(self.version.clusters(), cluster, status).await
    }

    async fn apply_control_plane(&self, topology: &Value, seen: &Seen) -> Result<()> {
        let (api, version) = (&self.management, self.version);
        if seen.control_plane["spec"]["version"] != topology["version"] {
            api.apply_only("capi-topology", &version.control_plane(text(&topology["version"])))
                .await?;
        }
        api.ensure(version.clusters(), &seen.cluster, version.cluster()).await
    }

    /// Returns the reason and message of what is left undone.
    async fn apply_entries(
        &mut self,
        topology: &Value,
        seen: &Seen,
    ) -> Result<Option<(&'static str, String)>> {
        let entries = || items(&topology["workers"]["machineDeployments"]);
        let owned = || seen.deployments.iter().filter(|it| label(it, OWNED).is_some());
        for deployment in owned().filter(|deployment| !is_deleting(deployment)) {
            if entries().all(|entry| entry["name"].as_str() != label(deployment, ENTRY)) {
                self.management.delete(self.version.deployments(), &key(deployment)).await?;
            }
        }
        let instability = seen.instability();
        let (mut unfinished, mut is_held) = (None, false);
        for entry in entries() {
            // Cluster API's webhook refuses this, so a client must never write it.
            let autoscales = annotation(entry, AUTOSCALER_MIN).is_some();
            ensure!(
                !autoscales || entry["replicas"].is_null(),
                "replicas and autoscaling: {entry}"
            );
            is_held |= annotation(entry, HOLD).is_some();
            let is_deferred = is_held || annotation(entry, DEFER).is_some();
            let made = owned().find(|it| label(it, ENTRY) == entry["name"].as_str());
            // An entry that keeps its version takes no other change. A new one has none to keep.
            let version = made.map(|made| &made["spec"]["template"]["spec"]["version"]);
            match (made, &instability) {
                (Some(made), _) if is_deleting(made) => {}
                (Some(made), _) if is_deferred && version != Some(&topology["version"]) => {
                    let message = format!("The upgrade of {} is deferred", name(made));
                    unfinished.get_or_insert(("MachineDeploymentsUpgradeDeferred", message));
                }
                (_, Some(why)) if version != Some(&topology["version"]) => {
                    let message = format!("{} waits, as {why}", text(&entry["name"]));
                    unfinished = Some(("ClusterUpgrading", message));
                }
                (Some(made), _) => self.apply_entry(topology, entry, name(made)).await?,
                (None, _) => {
                    let prefix = format!("{}-{}", name(&seen.cluster), text(&entry["name"]));
                    let name = self.unique(&prefix);
                    self.apply_entry(topology, entry, &name).await?;
                }
            }
        }
        Ok(unfinished)
    }

    async fn apply_entry(&mut self, topology: &Value, entry: &Value, name: &str) -> Result<()> {
        let mut variables =
            items(&entry["variables"]["overrides"]).chain(items(&topology["variables"]));
        let image =
            variables.find(|variable| variable["name"] == "image").map(|v| text(&v["value"]));
        // A template is never changed, but replaced, which starts a rollout.
        let template = format!("{name}-{}", digest(image));
        let labels = json!({OWNED: "", ENTRY: entry["name"]});
        let mut metadata = merged(
            entry.get("metadata").cloned().unwrap_or(json!({})),
            json!({"labels": labels, "annotations": {DEFER: null, HOLD: null}}),
        );
        // Applied in place of a map with keys, an empty one becomes a null that is refused.
        if metadata["annotations"] == json!({}) {
            metadata = merged(metadata, json!({"annotations": null}));
        }
        let unnamed = json!({DEPLOYMENT_LABEL: null});
        let own = json!({"metadata": metadata, "spec": {
            "replicas": entry["replicas"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": metadata, "spec": {
                "version": topology["version"], "infrastructureRef": {"name": template},
                "deletion": entry["deletion"], "nodeDrainTimeout": entry["nodeDrainTimeout"],
            }},
        }});
        let unnamed = json!({"spec": {
            "selector": {"matchLabels": unnamed}, "template": {"metadata": {"labels": unnamed}},
        }});
        let objects = json!([
            self.version.machine_template(&template, image.unwrap_or("images.invalid/default")),
            self.version.bootstrap_template(name, "class=standard"),
            merged(merged(self.version.deployment(name, 0), unnamed), own),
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
