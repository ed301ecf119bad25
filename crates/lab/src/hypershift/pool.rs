//! One step towards a NodePool's spec: scaling, rollouts and deletion.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::machine::{has_node, is_updating, runs_config, runs_template};
use super::status::Report;
use super::target::MachineSpec;
use super::{Controller, Fault};
use crate::kind;
use crate::object::*;

const FINALIZER: &str = "hypershift.openshift.io/finalizer";
const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";

impl Controller {
    /// True while the pool has not reached its spec.
    pub(super) async fn reconcile(&mut self, pool: &Value, machines: &[&Value]) -> Result<bool> {
        let paused = is_paused(pool);
        if is_deleting(pool) {
            // Upstream hangs on a paused pool, too.
            return if paused { Ok(false) } else { self.delete_pool(pool, machines).await };
        }
        if !items(&pool["metadata"]["finalizers"]).any(|finalizer| finalizer == FINALIZER) {
            self.set_finalizers(pool, &[FINALIZER]).await?;
            return Ok(true);
        }

        let fault = self.faults.get(name(pool)).copied();
        let target = match fault {
            Some(fault @ Fault::InvalidMachineConfig) => Err(fault.message().to_owned()),
            _ => MachineSpec::of(pool, &self.config_of(pool).await?, self.streams_gate),
        };
        let desired = desired(pool, machines);
        let report = Report { pool, machines, desired, paused, fault, target: &target };
        self.publish(&report).await?;
        let Ok(target) = &target else { return Ok(false) };
        if paused || fault == Some(Fault::InvalidPlatformImage) || report.is_complete() {
            return Ok(false);
        }

        let token = self.tokens.entry((uid(pool).to_owned(), target.hash.clone()));
        let stream = token.or_insert_with(|| target.stream.clone()).clone();
        for machine in machines {
            if is_deleting(machine) {
                self.retire(pool, machine).await?;
            } else if !has_node(machine) && fault != Some(Fault::NodesNeverCome) {
                self.boot(pool, machine).await?;
            }
        }
        let (missing, surplus) = resize(pool, machines, desired, target);
        for _ in 0..missing {
            self.make_machine(pool, target, &stream).await?;
        }
        for machine in surplus {
            self.management.delete(kind::MACHINE, &key(machine)).await?;
        }
        for machine in next_in_place(pool, machines, desired, target) {
            self.update_in_place(machine, target, &stream).await?;
        }
        Ok(true)
    }

    async fn delete_pool(&self, pool: &Value, machines: &[&Value]) -> Result<bool> {
        if machines.is_empty() {
            self.set_finalizers(pool, &[]).await?;
        }
        for machine in machines {
            if is_deleting(machine) {
                self.retire(pool, machine).await?;
            } else {
                self.management.delete(kind::MACHINE, &key(machine)).await?;
            }
        }
        Ok(true)
    }

    async fn set_finalizers(&self, pool: &Value, finalizers: &[&str]) -> Result<()> {
        let patch = json!({"metadata": {"uid": uid(pool), "finalizers": finalizers}});
        self.management.patch(kind::NODE_POOL, &key(pool), &patch).await.map(drop)
    }

    async fn config_of(&self, pool: &Value) -> Result<String> {
        let mut documents = Vec::new();
        for source in items(&pool["spec"]["config"]) {
            let key = format!("{}/{}", namespace(pool), text(&source["name"]));
            let map = self.management.find(kind::CONFIG_MAP, &key).await?.unwrap_or_default();
            documents.push(text(&map["data"]["config"]).to_owned());
        }
        documents.sort();
        Ok(documents.join("\n---\n"))
    }
}

pub(super) fn is_in_place(pool: &Value) -> bool {
    pool["spec"]["management"]["upgradeType"] == "InPlace"
}

fn is_paused(pool: &Value) -> bool {
    let until = text(&pool["spec"]["pausedUntil"]);
    until == "true" || until.parse().is_ok_and(|until: Timestamp| until > Timestamp::now())
}

/// No autoscaler runs, so an autoscaled pool keeps its size if that is within bounds.
fn desired(pool: &Value, machines: &[&Value]) -> usize {
    let count = |value| amount(value, 0).unwrap_or(0);
    match &pool["spec"]["autoScaling"] {
        Value::Null => count(&pool["spec"]["replicas"]),
        range => {
            let live = machines.iter().filter(|machine| !is_deleting(machine)).count();
            live.max(count(&range["min"])).min(count(&range["max"]))
        }
    }
}

/// How many machines to make, and which to delete.
fn resize<'a>(
    pool: &Value,
    machines: &[&'a Value],
    desired: usize,
    target: &MachineSpec,
) -> (usize, Vec<&'a Value>) {
    let mut live: Vec<_> = machines.iter().copied().filter(|m| !is_deleting(m)).collect();
    live.sort_by_key(|m| (annotation(m, DELETE_FIRST).is_none(), has_node(m), name(m)));
    let is_stale =
        |machine: &Value| !runs_config(machine, target) || !runs_template(machine, target);
    let replace = &pool["spec"]["management"]["replace"];
    if is_in_place(pool) || replace["strategy"] == "OnDelete" || !live.iter().any(|m| is_stale(m)) {
        let missing = desired.saturating_sub(live.len());
        live.truncate(live.len().saturating_sub(desired));
        return (missing, live);
    }

    let surge = amount(&replace["rollingUpdate"]["maxSurge"], desired).unwrap_or(1);
    let unavailable = amount(&replace["rollingUpdate"]["maxUnavailable"], desired).unwrap_or(0);
    let available = live.iter().filter(|machine| has_node(machine)).count();
    let (mut stale, fresh): (Vec<_>, Vec<_>) = live.into_iter().partition(|m| is_stale(m));
    let room = (desired + surge).saturating_sub(machines.len());
    stale.truncate((available + unavailable).saturating_sub(desired));
    (desired.saturating_sub(fresh.len()).min(room), stale)
}

/// The machines of an InPlace pool to update now: those already updating, then others up to
/// `maxUnavailable`.
fn next_in_place<'a>(
    pool: &Value,
    machines: &[&'a Value],
    desired: usize,
    target: &MachineSpec,
) -> Vec<&'a Value> {
    if !is_in_place(pool) {
        return Vec::new();
    }
    let is_due = |m: &&Value| has_node(m) && !is_deleting(m) && !runs_config(m, target);
    let mut due: Vec<_> = machines.iter().copied().filter(is_due).collect();
    due.sort_by_key(|machine| (!is_updating(machine), name(machine)));
    let limit = &pool["spec"]["management"]["inPlace"]["maxUnavailable"];
    due.truncate(amount(limit, desired).unwrap_or(1));
    due
}
