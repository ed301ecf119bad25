//! A NodePool's status.

use anyhow::Result;
use serde_json::{Value, json};

use super::machine::{has_node, runs_config, runs_template};
use super::pool::is_in_place;
use super::target::MachineSpec;
use super::{Controller, Fault};
use crate::kind;
use crate::manifest::{RHEL_9, RHEL_10, merged};
use crate::object::*;

pub(super) struct Report<'a> {
    pub pool: &'a Value,
    pub machines: &'a [&'a Value],
    pub desired: usize,
    pub paused: bool,
    pub fault: Option<Fault>,
    pub target: &'a Result<MachineSpec, String>,
}

impl Controller {
    pub(super) async fn publish(&self, report: &Report<'_>) -> Result<()> {
        let (pool, key) = (report.pool, key(report.pool));
        let mut status = json!({"replicas": report.available(), "conditions": report.conditions()});
        if let Some(stream) = report.majority().filter(|_| self.streams_gate) {
            status["osImageStream"] = json!({"name": stream});
        }
        if let Some(target) = report.target.as_ref().ok().filter(|_| report.is_complete()) {
            status["version"] = json!(target.version);
            let patch = json!({"metadata": {"annotations": {
                "hypershift.openshift.io/nodePoolCurrentConfigVersion": target.hash,
                "hypershift.openshift.io/nodePoolCurrentConfig": target.hash_without_version,
                "hypershift.openshift.io/nodePoolPlatformMachineTemplate": target.template,
            }}});
            if changes(pool, &patch) {
                self.management.patch(kind::NODE_POOL, &key, &patch).await?;
            }
        }
        if changes(&pool["status"], &status) {
            self.management.patch_status(kind::NODE_POOL, &key, &status).await?;
        }
        Ok(())
    }
}

fn changes(object: &Value, patch: &Value) -> bool {
    merged(object.clone(), patch.clone()) != *object
}

impl Report<'_> {
    pub fn is_complete(&self) -> bool {
        self.machines.len() == self.desired
            && self.available() == self.desired
            && !self.is_updating_config()
            && !self.is_updating_template()
    }

    fn available(&self) -> usize {
        self.machines.iter().filter(|machine| has_node(machine) && !is_deleting(machine)).count()
    }

    fn is_updating_config(&self) -> bool {
        self.any_machine_lacks(runs_config)
    }

    /// In place, a new template is for future machines only.
    fn is_updating_template(&self) -> bool {
        !is_in_place(self.pool) && self.any_machine_lacks(runs_template)
    }

    fn any_machine_lacks(&self, runs: fn(&Value, &MachineSpec) -> bool) -> bool {
        let Ok(target) = self.target else { return false };
        self.machines.iter().any(|machine| !runs(machine, target))
    }

    /// The stream of more than half of the machines that report one.
    fn majority(&self) -> Option<&'static str> {
        let votes = |os| self.machines.iter().filter(|machine| os_of(machine) == os).count();
        match votes(RHEL_9).cmp(&votes(RHEL_10)) {
            std::cmp::Ordering::Greater => Some("rhel-9"),
            std::cmp::Ordering::Less => Some("rhel-10"),
            std::cmp::Ordering::Equal => None,
        }
    }

    /// In upstream's order. A failed validation leaves the later ones as they were.
    fn conditions(&self) -> Vec<Value> {
        let usual = |kind, holds| self.condition(kind, holds, "AsExpected", "");
        let failed = |kind, message| self.condition(kind, false, "ValidationFailed", message);
        let activity = if self.paused { "ReconciliationPaused" } else { "ReconciliationActive" };
        let mut conditions = vec![
            usual("ValidReleaseImage", true),
            self.condition("ReconciliationActive", !self.paused, activity, ""),
        ];
        if let Err(message) = self.target {
            conditions.push(failed("ValidMachineConfig", message));
        } else {
            let all_ready = !self.machines.is_empty() && self.available() == self.machines.len();
            conditions.extend([
                usual("ValidMachineConfig", true),
                usual("UpdatingConfig", self.is_updating_config()),
                usual("UpdatingVersion", false),
                usual("AllMachinesReady", all_ready),
                usual("AllNodesHealthy", all_ready),
            ]);
            match self.fault {
                Some(fault @ Fault::InvalidPlatformImage) => {
                    conditions.push(failed("ValidPlatformImage", fault.message()));
                }
                _ => conditions.extend([
                    usual("ValidPlatformImage", true),
                    usual("UpdatingPlatformMachineTemplate", self.is_updating_template()),
                    usual("Ready", self.available() >= self.desired),
                ]),
            }
        }
        let stale: Vec<_> = items(&self.pool["status"]["conditions"])
            .filter(|old| conditions.iter().all(|new| new["type"] != old["type"]))
            .cloned()
            .collect();
        conditions.extend(stale);
        conditions
    }

    fn condition(&self, kind: &str, holds: bool, reason: &str, message: &str) -> Value {
        let status = if holds { "True" } else { "False" };
        let before = condition(self.pool, kind);
        let unchanged = before["status"] == status;
        json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "observedGeneration": self.pool["metadata"]["generation"],
            "lastTransitionTime": if unchanged { before["lastTransitionTime"].clone() } else { json!(now()) },
        })
    }
}
