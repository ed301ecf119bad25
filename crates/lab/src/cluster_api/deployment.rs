//! One step towards a MachineDeployment's spec: scaling, rollouts and deletion.

use anyhow::Result;
use serde_json::{Value, json};

use super::machine_set::{REFERENCES, changes_in_place, set_for, set_name};
use super::status::{Status, is_available, new_condition, plain_condition, readiness};
use super::topology::OWNED;
use super::{
    AUTOSCALER_MAX, AUTOSCALER_MIN, Controller, DEPLOYMENT_LABEL, SET_LABEL, Seen, Version,
};
use crate::manifest::merged;
use crate::object::*;

const FINALIZER: &str = "cluster.x-k8s.io/machinedeployment";
const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";

/// A MachineDeployment with its Machines.
struct Rollout<'a> {
    deployment: &'a Value,
    desired: usize,
    machines: Vec<&'a Value>,
    /// The Machines of the MachineSet that new ones are made from.
    up_to_date: Vec<&'a Value>,
}

impl Controller {
    pub(super) async fn reconcile_deployment(
        &mut self,
        deployment: &Value,
        seen: &Seen,
    ) -> Result<()> {
        let (api, version) = (self.management.clone(), self.version);
        let is_own = |object: &&Value| label(object, DEPLOYMENT_LABEL) == Some(name(deployment));
        let machines: Vec<_> = seen.machines.iter().filter(is_own).collect();
        let sets: Vec<_> = seen.sets.iter().filter(is_own).collect();
        if is_deleting(deployment) {
            return self.remove(deployment, &sets, &machines).await;
        }
        let Some(desired) = amount(&deployment["spec"]["replicas"], 0) else {
            let replicas = json!({"replicas": default_replicas(deployment, machines.len())});
            return api.ensure(version.deployments(), deployment, json!({"spec": replicas})).await;
        };
        if deployment["metadata"]["finalizers"].is_null() {
            let patch = json!({"metadata": {"finalizers": [FINALIZER]}});
            return api.ensure(version.deployments(), deployment, patch).await;
        }
        let Some(set) = self.current_set(deployment, &sets, desired).await? else { return Ok(()) };
        let of_set = |set: &Value| -> Vec<_> {
            machines.iter().copied().filter(|it| label(it, SET_LABEL) == Some(name(set))).collect()
        };
        for old in sets.iter().filter(|old| name(old) != name(&set)) {
            let live = of_set(old).iter().filter(|machine| !is_deleting(machine)).count();
            api.ensure(version.machine_sets(), old, json!({"spec": {"replicas": live}})).await?;
        }
        let up_to_date = of_set(&set);
        let rollout = Rollout { deployment, desired, machines, up_to_date };
        for machine in rollout.surplus() {
            api.delete(version.machines(), &key(machine)).await?;
        }
        let (mut failed_checks, mut missing) = (Vec::new(), None);
        if rollout.shortfall() > 0 {
            failed_checks = seen.failed_preflight_checks(&set);
            match self.templates(&set).await? {
                Err(message) => missing = Some(message),
                Ok(_) if !failed_checks.is_empty() => {}
                Ok(templates) => {
                    for _ in 0..rollout.shortfall() {
                        self.make_machine(&set, &templates).await?;
                    }
                }
            }
        }
        let (of_set, own) = rollout.statuses(version, &failed_checks, missing);
        self.publish(version.machine_sets(), &set, of_set).await?;
        self.publish(version.deployments(), deployment, own).await?;
        for machine in &rollout.up_to_date {
            api.ensure(version.machines(), machine, changes_in_place(&set)).await?;
        }
        Ok(())
    }

    /// Makes or updates the MachineSet for new Machines. With `spec.paused`, a deployment still
    /// scales its newest MachineSet, but begins no rollout.
    async fn current_set(
        &self,
        deployment: &Value,
        sets: &[&Value],
        desired: usize,
    ) -> Result<Option<Value>> {
        let mut wanted = set_for(deployment, &set_name(deployment), desired);
        let mut found = sets.iter().find(|set| name(set) == name(&wanted));
        if found.is_none() && deployment["spec"]["paused"] == true {
            found = sets.iter().max_by_key(|set| text(&set["metadata"]["creationTimestamp"]));
            wanted = json!({"spec": {"replicas": desired}});
        } else if found.is_none() {
            return self.management.create(&wanted).await.map(Some);
        }
        let Some(&found) = found else { return Ok(None) };
        self.management.ensure(self.version.machine_sets(), found, wanted.clone()).await?;
        Ok(Some(merged(found.clone(), wanted)))
    }

    /// The deployment goes last, after its Machines and the templates that a topology made for it.
    async fn remove(&self, deployment: &Value, sets: &[&Value], machines: &[&Value]) -> Result<()> {
        let (api, version) = (&self.management, self.version);
        for machine in machines.iter().filter(|machine| !is_deleting(machine)) {
            api.delete(version.machines(), &key(machine)).await?;
        }
        if !machines.is_empty() {
            return Ok(());
        }
        let holders = sets.iter().chain([&deployment]).filter(|it| label(it, OWNED).is_some());
        for spec in holders.map(|holder| &holder["spec"]["template"]["spec"]) {
            for reference in REFERENCES.iter().filter_map(|pointer| spec.pointer(pointer)) {
                let key = format!("{}/{}", namespace(deployment), text(&reference["name"]));
                api.delete(self.template_kind(reference), &key).await?;
            }
        }
        for set in sets {
            api.delete(version.machine_sets(), &key(set)).await?;
        }
        let patch = json!({"metadata": {"finalizers": null}});
        api.ensure(version.deployments(), deployment, patch).await
    }
}

impl Rollout<'_> {
    fn strategy(&self) -> &Value {
        let spec = &self.deployment["spec"];
        spec["rollout"].get("strategy").unwrap_or(&spec["strategy"])
    }

    fn pace(&self, field: &str) -> Option<usize> {
        amount(&self.strategy()["rollingUpdate"][field], self.desired)
    }

    /// The Machines to replace and the others, without those that are leaving, and each in the
    /// order of deletion.
    fn stale_and_fresh(&self) -> (Vec<&Value>, Vec<&Value>) {
        let mut live: Vec<_> = self.machines.iter().copied().filter(|m| !is_deleting(m)).collect();
        live.sort_by_key(|m| (annotation(m, DELETE_FIRST).is_none(), is_available(m), name(m)));
        let rolls = self.strategy()["type"] != "OnDelete";
        live.into_iter().partition(|machine| rolls && !self.up_to_date.contains(machine))
    }

    /// How many Machines to make now.
    fn shortfall(&self) -> usize {
        let limit = self.desired + self.pace("maxSurge").unwrap_or(1);
        let lacking = self.desired.saturating_sub(self.stale_and_fresh().1.len());
        lacking.min(limit.saturating_sub(self.machines.len()))
    }

    /// The Machines to delete now.
    fn surplus(&self) -> Vec<&Value> {
        let (mut stale, mut fresh) = self.stale_and_fresh();
        let available = self.machines.iter().filter(|machine| is_available(machine)).count();
        let unavailable = self.pace("maxUnavailable").unwrap_or(0);
        let spare = (available + unavailable).saturating_sub(self.desired);
        stale.truncate(spare + stale.iter().filter(|machine| !is_available(machine)).count());
        fresh.truncate(fresh.len().saturating_sub(self.desired));
        [stale, fresh].concat()
    }

    /// The MachineSet's and the deployment's. In v1beta2's conditions, only the MachineSet names
    /// the preflight checks that fail.
    fn statuses(
        &self,
        version: Version,
        failed_checks: &[String],
        missing_template: Option<String>,
    ) -> (Status, Status) {
        let blockers =
            Vec::from_iter(failed_checks.iter().cloned().chain(missing_template.clone()));
        let mut of_set = self.status(&self.up_to_date, &blockers);
        let mut own = self.status(&self.machines, missing_template.as_slice());
        let updated = match version {
            Version::V1Beta1 => "updatedReplicas",
            Version::V1Beta2 => "upToDateReplicas",
        };
        own.fields[updated] = self.up_to_date.len().into();
        let is_rolling = self.up_to_date.len() < self.machines.len();
        own.conditions.push(plain_condition("RollingOut", is_rolling, ""));
        let needed = self.desired.saturating_sub(self.pace("maxUnavailable").unwrap_or(0));
        let available = self.machines.iter().filter(|machine| is_available(machine)).count();
        let lack = format!("{available} replicas are available, and {needed} are required");
        let lack = if available < needed { &lack } else { "" };
        own.conditions.push(plain_condition("Available", lack.is_empty(), lack));
        own.old_conditions.push(plain_condition("Available", lack.is_empty(), lack));
        if !failed_checks.is_empty() {
            let message = failed_checks.join("; ");
            let failure = |type_| new_condition(type_, false, "PreflightCheckFailed", &message);
            of_set.old_conditions.push(failure("MachinesCreated"));
            own.old_conditions.push(failure("MachineSetReady"));
        }
        (of_set, own)
    }

    fn status(&self, machines: &[&Value], blockers: &[String]) -> Status {
        let (count, desired) = (machines.len(), self.desired);
        let is_scaling = count < desired || !blockers.is_empty();
        let mut scaling = String::new();
        if is_scaling {
            scaling = format!("Scaling up from {count} to {desired} replicas");
        }
        if !blockers.is_empty() {
            scaling += &format!(" is blocked because:\n* {}", blockers.join("\n* "));
        }
        let unready = machines.iter().filter(|machine| !is_available(machine));
        let unready = Vec::from_iter(unready.map(|machine| {
            let why = text(&readiness(machine)["message"]).replace('\n', "\n  ");
            format!("* Machine {}:\n  {why}", name(machine))
        }));
        let (ready, reason) =
            (count - unready.len(), if unready.is_empty() { "Ready" } else { "NotReady" });
        Status {
            fields: json!({"replicas": count, "readyReplicas": ready, "availableReplicas": ready}),
            conditions: vec![
                plain_condition("ScalingUp", is_scaling, &scaling),
                new_condition("MachinesReady", unready.is_empty(), reason, &unready.join("\n")),
            ],
            old_conditions: Vec::new(),
        }
    }
}

/// As Cluster API's webhook does: keeps the present size, within the autoscaler's bounds.
fn default_replicas(deployment: &Value, present: usize) -> usize {
    let bound = |key| annotation(deployment, key)?.parse::<usize>().ok();
    bound(AUTOSCALER_MIN)
        .zip(bound(AUTOSCALER_MAX))
        .map_or(1, |(min, max)| present.max(min).min(max))
}
