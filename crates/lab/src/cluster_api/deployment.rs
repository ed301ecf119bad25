//! One step towards a MachineDeployment's spec: scaling, rollouts and deletion.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use serde_json::{Value, json};

use super::machine::has_node;
use super::{AUTOSCALER_MAX, AUTOSCALER_MIN, CLUSTER_LABEL, Controller, DEPLOYMENT_LABEL, Version};
use crate::manifest::merged;
use crate::object::*;

const FINALIZER: &str = "cluster.x-k8s.io/machinedeployment";
const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";
pub(super) const SET_LABEL: &str = "cluster.x-k8s.io/set-name";

impl Controller {
    /// True while the deployment has not reached its spec.
    pub(super) async fn reconcile(&mut self, deployment: &Value, all: &[Value]) -> Result<bool> {
        let is_own = |object: &&Value| {
            namespace(object) == namespace(deployment)
                && label(object, DEPLOYMENT_LABEL) == Some(name(deployment))
        };
        let machines: Vec<_> = all.iter().filter(is_own).collect();
        let is_paused = deployment["spec"]["paused"] == true
            || annotation(deployment, "cluster.x-k8s.io/paused").is_some();
        if is_paused {
            return Ok(false);
        }
        let mut busy = false;
        for machine in &machines {
            if is_deleting(machine) {
                self.retire(machine).await?;
                busy = true;
            } else if is_deleting(deployment) {
                self.management.delete(self.version.machines(), &key(machine)).await?;
            } else if !has_node(machine) {
                self.boot(machine).await?;
            }
        }
        if is_deleting(deployment) {
            if machines.is_empty() {
                let sets = self.management.list(self.version.machine_sets(), "").await?;
                for set in sets.iter().filter(is_own) {
                    self.management.delete(self.version.machine_sets(), &key(set)).await?;
                }
                self.patch(deployment, json!({"metadata": {"finalizers": null}})).await?;
            }
            return Ok(true);
        }
        let Some(desired) = amount(&deployment["spec"]["replicas"], 0) else {
            let replicas = default_replicas(deployment, machines.len());
            return self.patch(deployment, json!({"spec": {"replicas": replicas}})).await;
        };
        if deployment["metadata"]["finalizers"].is_null() {
            return self.patch(deployment, json!({"metadata": {"finalizers": [FINALIZER]}})).await;
        }
        self.publish(deployment, &machines).await?;
        self.resize(deployment, &machines, desired).await?;
        Ok(busy)
    }

    /// Patches the MachineDeployment, unless it has changed since it was listed.
    async fn patch(&self, deployment: &Value, patch: Value) -> Result<bool> {
        let seen =
            json!({"metadata": {"resourceVersion": deployment["metadata"]["resourceVersion"]}});
        let kind = self.version.deployments();
        self.management.patch(kind, &key(deployment), &merged(patch, seen)).await.map(|_| true)
    }

    async fn resize(
        &mut self,
        deployment: &Value,
        machines: &[&Value],
        desired: usize,
    ) -> Result<()> {
        let set = set_name(deployment);
        let mut live: Vec<_> = machines.iter().copied().filter(|m| !is_deleting(m)).collect();
        live.sort_by_key(|m| (annotation(m, DELETE_FIRST).is_none(), has_node(m), name(m)));
        let spec = &deployment["spec"];
        let strategy = spec["rollout"].get("strategy").unwrap_or(&spec["strategy"]);
        let is_stale =
            |m: &&Value| label(m, SET_LABEL) != Some(&set) && strategy["type"] != "OnDelete";
        let available = live.iter().filter(|machine| has_node(machine)).count();
        let (mut surplus, mut fresh): (Vec<_>, Vec<_>) = live.into_iter().partition(is_stale);
        let pace = &strategy["rollingUpdate"];
        let surge = amount(&pace["maxSurge"], desired).unwrap_or(1);
        let unavailable = amount(&pace["maxUnavailable"], desired).unwrap_or(0);
        let room = (desired + surge).saturating_sub(machines.len());
        for _ in 0..desired.saturating_sub(fresh.len()).min(room) {
            self.make_machine(deployment, &set).await?;
        }
        let spare = (available + unavailable).saturating_sub(desired);
        let unjoined = surplus.iter().filter(|machine| !has_node(machine)).count();
        surplus.truncate(spare + unjoined);
        fresh.truncate(fresh.len().saturating_sub(desired));
        for machine in surplus.into_iter().chain(fresh) {
            self.management.delete(self.version.machines(), &key(machine)).await?;
        }
        Ok(())
    }

    async fn make_machine(&mut self, deployment: &Value, set_name: &str) -> Result<()> {
        let spec = &deployment["spec"];
        let labels = json!({"labels": {
            CLUSTER_LABEL: spec["clusterName"], DEPLOYMENT_LABEL: name(deployment), SET_LABEL: set_name,
        }});
        let metadata =
            merged(spec["template"].get("metadata").cloned().unwrap_or(json!({})), labels);
        let part = |kind: &str, name: &str, owner: &Value, spec: Value| {
            let owner = json!({
                "apiVersion": deployment["apiVersion"], "kind": owner["kind"],
                "name": owner["metadata"]["name"], "uid": uid(owner), "controller": true,
            });
            let own = json!({"namespace": namespace(deployment), "name": name, "ownerReferences": [owner]});
            let metadata = merged(metadata.clone(), own);
            json!({"apiVersion": deployment["apiVersion"], "kind": kind, "metadata": metadata, "spec": spec})
        };
        let of_set = json!({
            "clusterName": spec["clusterName"], "selector": spec["selector"], "template": spec["template"],
        });
        let set = self
            .management
            .apply_only("capi", &part("MachineSet", set_name, deployment, of_set))
            .await?;
        let machine =
            part("Machine", &self.unique(set_name), &set, spec["template"]["spec"].clone());
        let finalizers = json!({"metadata": {"finalizers": ["machine.cluster.x-k8s.io"]}});
        self.management.create(&merged(machine, finalizers)).await.map(drop)
    }

    async fn publish(&self, deployment: &Value, machines: &[&Value]) -> Result<()> {
        let set = set_name(deployment);
        let ready = machines.iter().filter(|m| has_node(m) && !is_deleting(m)).count();
        let updated = machines.iter().filter(|m| label(m, SET_LABEL) == Some(&set)).count();
        let updated_field = match self.version {
            Version::V1Beta1 => "updatedReplicas",
            Version::V1Beta2 => "upToDateReplicas",
        };
        let status = json!({
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": machines.len(), "readyReplicas": ready, "availableReplicas": ready,
            updated_field: updated,
        });
        if status != deployment["status"] {
            self.management
                .patch_status(self.version.deployments(), &key(deployment), &status)
                .await?;
        }
        Ok(())
    }
}

/// A new MachineSet is made for each change that a machine cannot take in place.
fn set_name(deployment: &Value) -> String {
    let machine = &deployment["spec"]["template"]["spec"];
    let mut hasher = DefaultHasher::new();
    ["infrastructureRef", "bootstrap", "version", "failureDomain"]
        .map(|f| &machine[f])
        .hash(&mut hasher);
    format!("{}-{:04x}", name(deployment), hasher.finish() & 0xffff)
}

/// As Cluster API's webhook does: keeps the present size, within the autoscaler's bounds.
fn default_replicas(deployment: &Value, present: usize) -> usize {
    let bound = |key| annotation(deployment, key)?.parse::<usize>().ok();
    bound(AUTOSCALER_MIN)
        .zip(bound(AUTOSCALER_MAX))
        .map_or(1, |(min, max)| present.max(min).min(max))
}
