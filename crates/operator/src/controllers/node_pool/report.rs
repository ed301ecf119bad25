//! What a pass found, as a pool's status. The condition types are HyperShift's, with `Degraded`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use osstream_api::machine_configuration::StreamRef;
use osstream_api::v1alpha1::{
    NodePool, NodePoolStatus, NodePoolTarget, PlatformType, ReplaceStrategy, UpgradeType, condition,
};
use osstream_core::distribution::parse_version;
use osstream_core::text::{count, some_of};

use super::provider::Machine;
use super::rules;
use crate::conditions::{Cause, Conditions};
use crate::context::HasConditions;

pub(super) const VALID_RELEASE: &str = "ValidReleaseImage";
pub(super) const VERSION_SKEW: &str = "SupportedVersionSkew";
pub(super) const VALID_CONFIG: &str = "ValidMachineConfig";
pub(super) const VALID_IMAGE: &str = "ValidPlatformImage";
/// HyperShift's reason for an `UpdatingConfig` that is false because the update is stuck.
pub(super) const IN_PLACE_FAILED: &str = "InplaceUpgradeFailed";

/// Cluster API's own default for a node's start.
const NODE_STARTUP_SECONDS: i32 = 600;

pub(super) struct Outcome {
    now: Timestamp,
    checks: Vec<(&'static str, Option<Cause>)>,
    pub pause: Option<String>,
    pub wanted: i32,
    /// The last target that passed the checks, in this pass or an earlier one.
    pub target: Option<NodePoolTarget>,
    pub fleet: Option<Vec<Machine>>,
    /// What ended the pass early.
    pub problem: Option<Cause>,
    pub is_torn_down: bool,
}

pub(super) fn is_overdue(pool: &NodePool, machine: &Machine, now: Timestamp) -> bool {
    let timeout = pool.spec.node_startup_timeout_seconds.unwrap_or(NODE_STARTUP_SECONDS);
    !machine.is_ready
        && !machine.is_leaving
        && now.duration_since(machine.since).as_secs() >= timeout.into()
}

fn as_expected(message: impl ToString) -> Cause {
    Cause::new("AsExpected", message)
}

impl Outcome {
    pub fn before(pool: &NodePool, now: Timestamp) -> Self {
        let status = pool.status.clone().unwrap_or_default();
        let is_deleting = pool.metadata.deletion_timestamp.is_some();
        Self {
            now,
            checks: Vec::new(),
            pause: rules::pause(pool, now).filter(|_| !is_deleting),
            wanted: if is_deleting { 0 } else { rules::size(pool, status.desired_replicas) },
            target: status.target,
            fleet: None,
            problem: None,
            is_torn_down: false,
        }
    }

    /// Records a check's result as the condition of this type, and returns the result.
    pub fn note<T>(&mut self, type_: &'static str, result: Result<T, Cause>) -> Result<T, Cause> {
        self.checks.push((type_, result.as_ref().err().cloned()));
        result
    }

    /// Whether machines are expected to change without anybody's help.
    pub fn is_busy(&self, pool: &NodePool) -> bool {
        let is_changing = |machine: &Machine| {
            let starts = !machine.is_ready && !is_overdue(pool, machine, self.now);
            starts || machine.is_leaving || (!machine.is_current && !waits_for_deletion(pool))
        };
        self.pause.is_none() && (!self.has_its_size() || self.machines().any(is_changing))
    }

    fn machines(&self) -> impl Iterator<Item = &Machine> + Clone {
        self.fleet.iter().flatten()
    }

    fn count(&self, holds: impl Fn(&Machine) -> bool) -> i32 {
        self.machines().filter(|m| !m.is_leaving && holds(m)).count().try_into().unwrap_or(i32::MAX)
    }

    fn has_its_size(&self) -> bool {
        self.fleet.is_some() && self.count(|_| true) == self.wanted
    }

    fn is_rolled_out(&self) -> bool {
        self.has_its_size() && self.machines().all(|machine| machine.is_current && machine.is_ready)
    }

    pub fn status(&self, pool: &NodePool) -> NodePoolStatus {
        let mut status = pool.status_with(Vec::new());
        status.target.clone_from(&self.target);
        status.desired_replicas = Some(self.wanted);
        if self.fleet.is_some() {
            status.replicas = self.count(|machine| machine.is_ready);
            status.updated_replicas = self.count(|machine| machine.is_current);
            status.os_image_stream = self.majority().or(status.os_image_stream);
        }
        let other_kubelet = self.other_kubelet();
        if let Some(target) = &self.target
            && self.is_rolled_out()
            && !self.machines().any(|machine| machine.has_other_version)
            && other_kubelet.is_none()
        {
            status.version = Some(target.version.clone());
            status.distribution_version.clone_from(&target.distribution_version);
        }

        let mut all = Conditions::after(pool.conditions(), pool.metadata.generation);
        for (type_, fault) in &self.checks {
            all =
                all.with(type_, fault.is_none(), fault.clone().unwrap_or_else(|| as_expected("")));
        }
        let active = match &self.pause {
            Some(pause) => Cause::new("ReconciliationPaused", pause),
            None => Cause::new("ReconciliationActive", ""),
        };
        all = all.with("ReconciliationActive", self.pause.is_none(), active);
        all = all.with("AutoscalingEnabled", pool.spec.auto_scaling.is_some(), autoscaling(pool));
        if self.fleet.is_some() {
            if pool.metadata.deletion_timestamp.is_none() {
                all = self.with_updates(all, pool, &status);
            }
            all = self.with_machines(all, pool);
        }
        let problems = [self.problem.clone(), self.overdue(pool), other_kubelet];
        let problems: Vec<Cause> = problems.into_iter().flatten().collect();
        let tally = format!("{} of {} ready", status.replicas, count(self.wanted as usize, "node"));
        let has_nodes = self.fleet.is_some() && status.replicas >= self.wanted;
        let (is_ready, ready) = match problems.first() {
            _ if pool.metadata.deletion_timestamp.is_some() => {
                (false, Cause::new("Deleting", self.notes(|_| true)))
            }
            _ if has_nodes && self.target.is_some() => (true, as_expected(tally)),
            Some(problem) => (false, problem.clone()),
            None => (false, Cause::new("WaitingForNodes", tally)),
        };
        status.conditions =
            all.with(condition::READY, is_ready, ready).degraded_by(&problems).build();
        status
    }

    fn with_updates<'a>(
        &self,
        all: Conditions<'a>,
        pool: &NodePool,
        status: &NodePoolStatus,
    ) -> Conditions<'a> {
        let versions =
            self.target.as_ref().map(|target| &target.version).zip(status.version.as_ref());
        let version = versions.filter(|(to, from)| to != from);
        let version = version.map(|(to, from)| format!("from {from} to {to}"));
        let outdated = self.machines().filter(|machine| !machine.is_current).count();
        let progress = format!("{} to update. {}", count(outdated, "machine"), method(pool));
        let is_replace = pool.spec.management.upgrade_type == UpgradeType::Replace;
        let (updates, config) = match &self.problem {
            Some(problem) if problem.reason == IN_PLACE_FAILED => (false, problem.clone()),
            _ if outdated > 0 => (true, as_expected(progress)),
            _ => (false, as_expected(method(pool))),
        };
        all.with("UpdatingVersion", version.is_some(), as_expected(version.unwrap_or_default()))
            .with("UpdatingConfig", updates, config)
            .with("UpdatingPlatformMachineTemplate", updates && is_replace, as_expected(""))
    }

    fn with_machines<'a>(&self, all: Conditions<'a>, pool: &NodePool) -> Conditions<'a> {
        let judge = |has_problem: &dyn Fn(&Machine) -> bool, reason| match () {
            () if self.machines().next().is_none() => (false, Cause::new("NoMachines", "")),
            () if self.machines().any(has_problem) => {
                (false, Cause::new(reason, self.notes(has_problem)))
            }
            () => (true, as_expected("")),
        };
        let is_changing = |m: &Machine| m.kubelet.is_none() || m.is_leaving || m.note.is_some();
        let (are_ready, machines) = judge(&is_changing, "WaitingForMachines");
        let (are_healthy, nodes) = judge(&|machine| !machine.is_ready, "NodesNotReady");
        all.with("AllMachinesReady", are_ready, self.overdue(pool).unwrap_or(machines)).with(
            "AllNodesHealthy",
            are_healthy,
            nodes,
        )
    }

    fn notes(&self, concerns: impl Fn(&Machine) -> bool) -> String {
        let describe = |machine: &Machine| {
            let state = match machine {
                Machine { is_leaving: true, .. } => " is being removed",
                Machine { kubelet: None, .. } => " has not joined",
                Machine { is_ready: false, .. } => " is not ready",
                _ => "",
            };
            let note = machine.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
            format!("{}{state}{note}", machine.name)
        };
        self.machines().filter(|m| concerns(m)).map(describe).collect::<Vec<_>>().join("; ")
    }

    fn overdue(&self, pool: &NodePool) -> Option<Cause> {
        let is_overdue = |machine: &Machine| is_overdue(pool, machine, self.now);
        let has_joined = self.machines().find(|machine| is_overdue(machine))?.kubelet.is_some();
        let reason = if has_joined { "NodesNotReady" } else { "MachineNotJoined" };
        Some(Cause::new(reason, self.notes(is_overdue)))
    }

    /// Reports nodes whose kubelet has another minor version than the spec. The image decides which
    /// kubelet runs.
    fn other_kubelet(&self) -> Option<Cause> {
        let minor = |text: &str| parse_version(text).ok().map(|v| (v.major, v.minor));
        let wanted = &self.target.as_ref()?.version;
        let updated = self.machines().filter(|machine| machine.is_current && machine.is_ready);
        let others = updated.filter_map(|machine| {
            let kubelet = machine.kubelet.as_ref()?;
            (Some(minor(kubelet)?) != minor(wanted))
                .then(|| format!("{} has {kubelet}", machine.name))
        });
        let others: Vec<_> = others.collect();
        let fix = "give the pool an image with that version, and have its machines replaced";
        let message = format!("the pool's version is {wanted}, but {}; {fix}", some_of(&others));
        (!others.is_empty()).then(|| Cause::new("KubeletVersionMismatch", message))
    }

    /// The stream of over half of the nodes that have one, which is HyperShift's rule.
    fn majority(&self) -> Option<StreamRef> {
        let mut votes = BTreeMap::<&String, usize>::new();
        let joined = self.machines().filter(|machine| machine.kubelet.is_some());
        joined.filter_map(|m| m.stream.as_ref()).for_each(|s| *votes.entry(s).or_default() += 1);
        let cast: usize = votes.values().sum();
        let (name, _) = votes.into_iter().find(|(_, votes)| votes * 2 > cast)?;
        Some(StreamRef { name: name.clone() })
    }
}

pub(super) fn waits_for_deletion(pool: &NodePool) -> bool {
    let management = &pool.spec.management;
    management.upgrade_type == UpgradeType::Replace
        && management.replace.as_ref().is_some_and(|r| r.strategy == ReplaceStrategy::OnDelete)
}

fn method(pool: &NodePool) -> &'static str {
    match (pool.spec.management.upgrade_type, pool.spec.platform.type_) {
        (UpgradeType::InPlace, PlatformType::Docker) => {
            "An update drains each node and recreates its container from the new image; the Node \
             and /var stay"
        }
        (UpgradeType::InPlace, PlatformType::ClusterApi) => {
            "Cluster API cannot update a machine, so stream and config go to a MachineConfigPool in \
             the workload cluster; a new template or version reaches only new machines"
        }
        _ if waits_for_deletion(pool) => "A machine is replaced only when you delete it",
        _ => "An update replaces the machines",
    }
}

fn autoscaling(pool: &NodePool) -> Cause {
    as_expected(match (pool.spec.auto_scaling, pool.spec.platform.type_) {
        (None, _) => "",
        (Some(_), PlatformType::Docker) => {
            "Docker has no autoscaler; the size only stays in bounds"
        }
        (Some(_), PlatformType::ClusterApi) => "the autoscaler sets the MachineDeployment's size",
    })
}
