//! A NodePool's status, and the annotations that say what it has rolled out.

use anyhow::Result;
use serde_json::{Value, json};

use super::group::Group;
use super::machine::Machine;
use super::target::MachineSpec;
use crate::manifest::{RHEL_9, RHEL_10, merged};
use crate::object::*;
use crate::{Api, kind};

const CURRENT_CONFIG: &str = "hypershift.openshift.io/nodePoolCurrentConfig";
const CURRENT_CONFIG_VERSION: &str = "hypershift.openshift.io/nodePoolCurrentConfigVersion";
const CURRENT_TEMPLATE: &str = "hypershift.openshift.io/nodePoolPlatformMachineTemplate";
const AS_EXPECTED: &str = "AsExpected";

/// What one reconcile reports. Whatever it does not get to stays as it was.
pub(super) struct Status<'a> {
    pool: &'a Value,
    machines: &'a [Machine<'a>],
    status: Value,
    conditions: Vec<Value>,
    annotations: Value,
}

impl<'a> Status<'a> {
    pub fn new(pool: &'a Value, machines: &'a [Machine<'a>], streams_gate: bool) -> Self {
        let mut status = json!({});
        if let Some(stream) = majority(machines).filter(|_| streams_gate) {
            status["osImageStream"] = json!({"name": stream});
        }
        let conditions = items(&pool["status"]["conditions"]).cloned().collect();
        Self { pool, machines, status, conditions, annotations: Value::Null }
    }

    /// Reports the outcome of a validation.
    pub fn require<T>(&mut self, kind: &str, outcome: Result<T, String>) -> Option<T> {
        match &outcome {
            Ok(_) => self.set(kind, "True", AS_EXPECTED, ""),
            Err(message) => self.set(kind, "False", "ValidationFailed", message),
        }
        outcome.ok()
    }

    pub fn report_pause(&mut self, is_paused: bool) {
        let reason = if is_paused { "ReconciliationPaused" } else { "ReconciliationActive" };
        self.set("ReconciliationActive", truth(!is_paused), reason, "");
    }

    pub fn report_update(&mut self, target: &MachineSpec, group: Option<&Group>) {
        let config = annotation(self.pool, CURRENT_CONFIG);
        for (kind, is_current) in [
            ("UpdatingConfig", config == Some(&target.hash_without_version)),
            ("UpdatingVersion", self.pool["status"]["version"] == target.version),
        ] {
            match group.and_then(|group| group.progress.as_ref()) {
                _ if is_current => self.set(kind, "False", AS_EXPECTED, ""),
                Some(Err(message)) => self.set(kind, "False", "InplaceUpgradeFailed", message),
                Some(Ok(message)) => self.set(kind, "True", AS_EXPECTED, message),
                None => self.set(kind, "True", AS_EXPECTED, "Update in progress"),
            }
        }
        let kind = "ValidGeneratedPayload";
        match &target.payload_error {
            _ if group.is_none_or(|group| group.stream_of(&target.hash).is_empty()) => {
                self.set(kind, "False", "NotFound", "the token Secret was not found");
            }
            // Upstream leaves this status empty.
            Some(message) => self.set(kind, "", "InvalidConfig", message),
            None => self.set(kind, "True", AS_EXPECTED, ""),
        }
    }

    pub fn report_machines(&mut self) {
        let health = |machine: &Machine| match machine.node {
            None => Some("WaitingForNodeRef".to_owned()),
            Some(node) => (!is_ready(node)).then(|| "NodeConditionsFailed".to_owned()),
        };
        self.aggregate("AllMachinesReady", "ready", |machine| machine.failure());
        self.aggregate("AllNodesHealthy", "healthy", health);
    }

    /// `trouble` gives a reason, which a colon and a message may follow.
    fn aggregate(&mut self, kind: &str, state: &str, trouble: impl Fn(&Machine) -> Option<String>) {
        let troubled = self.machines.iter().filter_map(|it| Some((name(it.object), trouble(it)?)));
        let (troubled, all): (Vec<_>, _) = (troubled.collect(), self.machines.len());
        match troubled.first() {
            Some((_, first)) => {
                let lines = troubled.iter().map(|(name, why)| format!("Machine {name}: {why}\n"));
                let (count, lines) = (troubled.len(), lines.collect::<String>());
                let message = format!("{count} of {all} machines are not {state}\n{lines}");
                self.set(kind, "False", first.split(':').next().unwrap_or(""), &message);
            }
            None if all > 0 => self.set(kind, "True", AS_EXPECTED, ""),
            None if self.pool["spec"]["replicas"] == 0 => self.set(kind, "False", AS_EXPECTED, ""),
            None => self.set(kind, "False", "NotFound", "No Machines are created"),
        }
    }

    pub fn report_group(&mut self, group: &Group) {
        let target = &group.target;
        let is_updating = annotation(self.pool, CURRENT_TEMPLATE) != Some(&target.template);
        self.set("UpdatingPlatformMachineTemplate", truth(is_updating), AS_EXPECTED, "");
        if group.is_complete(self.machines) {
            self.status["version"] = json!(target.version);
            self.annotations = json!({
                CURRENT_CONFIG: target.hash_without_version,
                CURRENT_CONFIG_VERSION: target.hash,
                CURRENT_TEMPLATE: target.template,
            });
        }
        let available = self.machines.iter().filter(|machine| machine.is_available()).count();
        self.status["replicas"] = json!(available);
        match group.least_available() {
            least if available >= least => self.set("Ready", "True", AS_EXPECTED, ""),
            least => {
                let message = format!("{least} replicas are required, and {available} available");
                self.set("Ready", "False", "WaitingForAvailableMachines", &message);
            }
        }
    }

    fn set(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let before = condition(self.pool, kind);
        let since = before["lastTransitionTime"].as_str().filter(|_| before["status"] == status);
        let condition = json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "observedGeneration": self.pool["metadata"]["generation"],
            "lastTransitionTime": since.map_or_else(now, str::to_owned),
        });
        match self.conditions.iter_mut().find(|it| it["type"] == kind) {
            Some(before) => *before = condition,
            None => self.conditions.push(condition),
        }
    }

    pub async fn publish(self, api: &Api) -> Result<()> {
        let (pool, key) = (self.pool, key(self.pool));
        let patch = json!({"metadata": {"annotations": self.annotations}});
        if !self.annotations.is_null() && merged(pool.clone(), patch.clone()) != *pool {
            api.patch(kind::NODE_POOL, &key, &patch).await?;
        }
        let status = merged(self.status, json!({"conditions": self.conditions}));
        if merged(pool["status"].clone(), status.clone()) != pool["status"] {
            api.patch_status(kind::NODE_POOL, &key, &status).await?;
        }
        Ok(())
    }
}

fn truth(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

/// The stream of more than half of the machines that report one.
fn majority(machines: &[Machine]) -> Option<&'static str> {
    let votes = |os| machines.iter().filter(|machine| os_of(machine.object) == os).count();
    match votes(RHEL_9).cmp(&votes(RHEL_10)) {
        std::cmp::Ordering::Greater => Some("rhel-9"),
        std::cmp::Ordering::Less => Some("rhel-10"),
        std::cmp::Ordering::Equal => None,
    }
}
