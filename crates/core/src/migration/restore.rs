//! A stop for a symptom first restores service: the old nodes are uncordoned, the new ones are
//! cordoned, and the failing workloads move back. It is a rollback of those workloads alone.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::stepper::{Flow, Tick};
use super::{Baseline, Phase, Stop, Wait};
use crate::model::{Name, Node, ObjectRef, Pod, TaintEffect};

/// How long it waits without an eviction before it reports the workloads as not restored.
const PATIENCE: Duration = Duration::from_secs(3 * 60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Restore {
    /// The nodes that the workloads leave. Empty if no old node is left to take them.
    pub nodes: BTreeSet<Name>,
    /// The failing workloads. Even their ready pods go back, since those may be between two
    /// crashes.
    pub workloads: BTreeSet<ObjectRef>,
}

impl Restore {
    /// Whether a pod on one of the nodes goes back.
    pub(super) fn includes(&self, moved: &Baseline, pod: &Pod) -> bool {
        let workload = pod.workload().filter(|w| pod.is_replica() && moved.get(w).is_some());
        workload.is_some_and(|workload| !pod.ready || self.workloads.contains(workload))
    }
}

impl Tick<'_> {
    /// Begins to restore service, after which it stops. `failing` is what the symptoms name.
    pub(crate) fn restore_and_stop<T>(&self, stop: Stop, failing: &BTreeSet<ObjectRef>) -> Flow<T> {
        let strategy = (!self.memory.is_rehearsal).then(|| self.record.strategy());
        let Some(restore) = strategy.and_then(|it| it.plan_restore(self, failing)) else {
            return self.stop_with(stop);
        };
        self.commit(|progress| {
            (progress.halting, progress.restoring) = (Some(stop.abridged()), Some(restore));
            // What goes back must be drained again before anything is deleted.
            if matches!(progress.phase, Phase::Migrated | Phase::Finishing) {
                progress.phase = Phase::Draining;
            }
        })
    }

    /// The failing workloads leave every node on the new OS, if a ready node `can_take_pods`.
    pub(crate) fn restore_to(
        &self,
        failing: &BTreeSet<ObjectRef>,
        can_take_pods: impl Fn(&Node) -> bool,
    ) -> Restore {
        let mut nodes = self.seen.nodes.values();
        let has_old_nodes = nodes.any(|node| node.ready && !node.deleting && can_take_pods(node));
        let new = self.nodes_on_target().into_iter().map(|node| node.name.clone());
        let moved = failing.iter().filter(|object| self.progress().baseline.get(object).is_some());
        Restore {
            nodes: new.filter(|_| has_old_nodes).collect(),
            workloads: moved.cloned().collect(),
        }
    }

    /// The same for any schedulable node with another OS. The pool's controller may have begun on
    /// its last old node, so nodes of other pools count too, unless they are tainted.
    pub(crate) fn restore_to_any_old_node(&self, failing: &BTreeSet<ObjectRef>) -> Restore {
        let in_pool: BTreeSet<_> = self.nodes_to_move().iter().map(|it| it.name.clone()).collect();
        self.restore_to(failing, |node| {
            let is_tainted =
                node.taints.iter().any(|it| it.effect != TaintEffect::PreferNoSchedule);
            !node.unschedulable
                && !node.is_updating()
                && !self.runs_target(node)
                && (!is_tainted || in_pool.contains(&node.name))
        })
    }

    /// Continues once the old nodes take pods again, and their surged pods are back in their
    /// ReplicaSets.
    pub(crate) fn release_old_nodes(
        &mut self,
        restore: &Restore,
        is_old: impl Fn(&Node) -> bool,
    ) -> Flow {
        self.soft_taint_where(|_| false)?;
        self.uncordon(is_old)?;
        self.end_surges_where(|node| !restore.nodes.contains(&node.name))
    }

    /// Stores the nodes that have reached the new OS since the restore began.
    pub(crate) fn add_late_nodes(&self, restore: &Restore) -> Flow {
        let is_late = |node: &Name| !restore.nodes.is_empty() && !restore.nodes.contains(node);
        let late: Vec<_> =
            self.nodes_on_target().iter().map(|node| node.name.clone()).filter(is_late).collect();
        match late.is_empty() {
            true => Continue(()),
            false => self.commit(|p| p.restoring.get_or_insert_default().nodes.extend(late)),
        }
    }

    /// Evicts until the workloads are ready again, or until that stalls. Returns the stop to
    /// report, and whether everything was restored.
    pub(crate) fn evict_failing_workloads(&mut self, has_old_nodes: bool) -> Flow<(Stop, bool)> {
        let mut unready = self.record.unready_workloads(self.seen);
        // No node helps a workload whose pods are refused at admission.
        unready.retain(|wait| !matches!(wait, Wait::NotCreated { .. }));
        let left = unready.len() + self.memory.drain.remaining();
        let departed = Self::left_after(self.memory.drain.departed());
        if left > 0 && has_old_nodes && !self.is_stalled(departed, PATIENCE) {
            unready.iter().for_each(|wait| self.note(wait.clone()));
            self.evict()?;
        }
        let mut stop = self.progress().halting.clone().unwrap_or_default();
        let mut waits = [unready, self.waits()].concat();
        waits.dedup();
        stop.details.extend(waits.iter().map(|wait| format!("not restored: {wait}")));
        Continue((stop, left == 0))
    }

    /// Completes a stop that does not pause the migration.
    pub(crate) fn halt(&mut self) -> Flow {
        self.end_surges()?;
        self.record.strategy().before_stop(self)?;
        self.end_with(self.progress().halting.clone().unwrap_or_default(), |_| {})
    }

    /// Uncordons the nodes on the new OS, which an earlier restore cordoned.
    pub(crate) fn uncordon_new_nodes(&mut self) -> Flow {
        let record = self.record;
        match self.memory.nodes_changed && record.plan.watched {
            true => self.uncordon(|node| record.is_new(node) || !record.plan.drains_itself()),
            false => Continue(()),
        }
    }
}
