//! A pool's MachineDeployment, or its MachineSet if it is updated in place. osstream reads neither,
//! so they are kept in memory.

use std::collections::HashMap;

use serde_json::Value;

use super::machine::Machine;
use super::target::MachineSpec;
use crate::object::*;

const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";

#[derive(Clone)]
pub(super) struct Group {
    /// The pool as it was when it was last valid and not paused.
    pub pool: Value,
    pub target: MachineSpec,
    pub replicas: usize,
    /// Stops scaling and replacing. Machines that are on their way still come or go.
    pub is_paused: bool,
    /// The hash that the in-place upgrader last brought to every node.
    pub upgraded_to: String,
    /// The upgrader's word on an update under way: how far it is, or why it has stopped.
    pub progress: Option<Result<String, String>>,
    /// The stream of each hash. Like upstream's token Secret, it is written once.
    tokens: HashMap<String, String>,
}

impl Group {
    pub fn new(target: &MachineSpec) -> Self {
        Self {
            pool: Value::Null,
            target: target.clone(),
            replicas: 0,
            is_paused: false,
            upgraded_to: target.hash.clone(),
            progress: None,
            tokens: HashMap::new(),
        }
    }

    /// No autoscaler runs, so an autoscaled pool keeps its size if that is within bounds.
    pub fn accept(&mut self, pool: &Value, target: MachineSpec) {
        let count = |value| amount(value, 0).unwrap_or(0);
        self.replicas = match &pool["spec"]["autoScaling"] {
            Value::Null => count(&pool["spec"]["replicas"]),
            range => self.replicas.max(count(&range["min"])).min(count(&range["max"])),
        };
        self.tokens.entry(target.hash.clone()).or_insert_with(|| target.stream.clone());
        (self.pool, self.target, self.is_paused) = (pool.clone(), target, false);
    }

    /// The stream that a machine gets with this hash.
    pub fn stream_of(&self, hash: &str) -> &str {
        self.tokens.get(hash).map_or("", String::as_str)
    }

    pub fn is_in_place(&self) -> bool {
        self.management()["upgradeType"] == "InPlace"
    }

    pub fn management(&self) -> &Value {
        &self.pool["spec"]["management"]
    }

    /// Whether the rollout is over. In place, the number of machines does not matter.
    pub fn is_complete(&self, machines: &[Machine]) -> bool {
        if self.is_in_place() {
            return self.upgraded_to == self.target.hash;
        }
        let is_done = |machine: &Machine| machine.is_available() && machine.runs(&self.target);
        machines.len() == self.replicas && machines.iter().all(is_done)
    }

    /// How many machines the group needs to be Ready.
    pub fn least_available(&self) -> usize {
        self.replicas.saturating_sub(if self.is_in_place() { 0 } else { self.pace().1 })
    }

    /// `maxSurge` and `maxUnavailable`.
    fn pace(&self) -> (usize, usize) {
        let pace = &self.management()["replace"]["rollingUpdate"];
        let surge = amount(&pace["maxSurge"], self.replicas).unwrap_or(1);
        let unavailable = rounded_down(&pace["maxUnavailable"], self.replicas).unwrap_or(0);
        (surge, unavailable.max((surge == 0).into()))
    }

    /// How many machines to make, and which to delete.
    pub fn resize<'a>(&self, machines: &[Machine<'a>]) -> (usize, Vec<Machine<'a>>) {
        if self.is_paused {
            return (0, Vec::new());
        }
        let mut live = machines.to_vec();
        live.retain(|machine| !is_deleting(machine.object));
        live.sort_by_key(|it| {
            (annotation(it.object, DELETE_FIRST).is_none(), it.is_available(), name(it.object))
        });
        let rolls = !self.is_in_place() && self.management()["replace"]["strategy"] != "OnDelete";
        let available = live.iter().filter(|machine| machine.is_available()).count();
        let (mut stale, mut fresh): (Vec<_>, Vec<_>) =
            live.into_iter().partition(|machine| rolls && !machine.runs(&self.target));

        let missing = self.replicas.saturating_sub(fresh.len());
        fresh.truncate(fresh.len().saturating_sub(self.replicas));
        let old = machines.iter().filter(|machine| rolls && !machine.runs(&self.target)).count();
        if old == 0 {
            return (missing, fresh);
        }
        // Old machines that are unavailable cost nothing, as long as the new ones work.
        let coming = machines.iter().filter(|it| it.runs(&self.target) && !it.is_available());
        let working = (machines.len() - old + stale.len()).saturating_sub(coming.count());
        let spare = working.saturating_sub(self.least_available());
        let unavailable = stale.iter().filter(|machine| !machine.is_available()).count();
        stale.truncate(spare.min(unavailable + available.saturating_sub(self.least_available())));
        let room = (self.replicas + self.pace().0).saturating_sub(machines.len());
        (missing.min(room), [stale, fresh].concat())
    }
}

/// A count, or a percentage of `total` rounded down.
pub(super) fn rounded_down(value: &Value, total: usize) -> Option<usize> {
    let count = amount(value, 100)?;
    Some(if value.is_string() { count * total / 100 } else { count })
}
