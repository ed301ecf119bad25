//! A stop for a symptom first restores service: the old nodes reopen, the new ones close, and the
//! workloads that were hurt go back. It is a rollback of those workloads alone.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::stepper::{Flow, Tick};
use super::{Baseline, Phase, Stop, Wait, Work};
use crate::model::{Name, Node, ObjectRef, Pod, TaintEffect};
use crate::text::some_of;

/// Whoever runs the command waits for its answer, so a workload that does not recover is reported.
const PATIENCE: Duration = Duration::from_secs(3 * 60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Restore {
    /// The nodes that they leave. There are none where no old node is left to take them.
    pub nodes: BTreeSet<Name>,
    /// Even their ready pods go back, since those may be between two crashes.
    pub workloads: BTreeSet<ObjectRef>,
}

impl Restore {
    /// Whether a pod on one of the nodes goes back.
    pub(super) fn includes(&self, moved: &Baseline, pod: &Pod) -> bool {
        let workload =
            pod.workload().filter(|w| !pod.runs_to_completion() && moved.get(w).is_some());
        workload.is_some_and(|workload| !pod.ready || self.workloads.contains(workload))
    }
}

impl Tick<'_> {
    /// `hurt` is what the symptoms name.
    pub(super) fn restore_and_stop<T>(&self, stop: Stop, hurt: &BTreeSet<ObjectRef>) -> Flow<T> {
        let (record, seen) = (self.record, self.seen);
        if self.memory.is_rehearsal {
            return self.stop_with(stop);
        }
        let mut restore = Restore::default();
        if matches!(record.plan.work, Work::Drain(_)) {
            let pods = hurt.iter().filter(|object| &*object.kind == "Pod");
            let pods: Vec<_> = pods.filter_map(|pod| seen.pod(&pod.key())).collect();
            // Open nodes do nothing for a pod that is never created. And those of an earlier drain
            // may be under maintenance by now.
            if !pods.iter().any(|pod| self.memory.drain.has_moved(&pod.subject())) {
                return self.stop_with(stop);
            }
            restore.nodes.extend(pods.iter().filter_map(|pod| pod.node.clone()));
        } else {
            let own: BTreeSet<_> = self.nodes_to_move().iter().map(|it| it.name.clone()).collect();
            // A pool's controller may have begun on its last old node, but other pools have some.
            let is_open = |node: &Node| {
                let is_tainted =
                    node.taints.iter().any(|it| it.effect != TaintEffect::PreferNoSchedule);
                !node.unschedulable
                    && !node.is_updating()
                    && (!is_tainted || own.contains(&node.name))
            };
            let has_old_nodes = seen.nodes.values().any(|node| {
                let is_way_back = match record.plan.drains_itself() {
                    true => record.closes(node) && !record.is_retiring(seen, node),
                    false => is_open(node) && !self.runs_target(node),
                };
                node.ready && !node.deleting && is_way_back
            });
            let new = record.nodes_on_target(seen).into_iter().map(|node| node.name.clone());
            restore.nodes.extend(new.filter(|_| has_old_nodes));
            let moved = hurt.iter().filter(|object| record.progress.baseline.get(object).is_some());
            restore.workloads.extend(moved.cloned());
        }
        self.commit(|progress| {
            (progress.halting, progress.restoring) = (Some(stop.abridged()), Some(restore));
            // What goes back must be drained again before anything is deleted.
            if matches!(progress.phase, Phase::Migrated | Phase::Finishing) {
                progress.phase = Phase::Draining;
            }
        })
    }

    pub(super) fn restore_service(&mut self, restore: &Restore) -> Flow {
        let (record, seen) = (self.record, self.seen);
        let is_drain = matches!(record.plan.work, Work::Drain(_));
        if !record.plan.drains_itself() {
            self.rest()?;
        } else {
            self.steer_where(|_| false)?;
            self.uncordon(|node| record.closes(node) && !record.is_retiring(seen, node))?;
            self.end_surges_where(|node| !restore.nodes.contains(&node.name))?;
        }
        let is_late = |node: &Name| !restore.nodes.is_empty() && !restore.nodes.contains(node);
        let late: Vec<_> =
            self.nodes_on_target().iter().map(|node| node.name.clone()).filter(is_late).collect();
        if !late.is_empty() {
            return self
                .commit(|progress| progress.restoring.get_or_insert_default().nodes.extend(late));
        }
        // A drain closes no node that it was not given.
        if is_drain {
            let scope = |pod: &Pod| record.must_move(seen, pod);
            restore
                .nodes
                .iter()
                .for_each(|node| self.memory.drain.add_node(seen, node, &scope, self.now));
        } else {
            self.cordon_all()?;
        }
        // No node helps a workload whose pods are refused.
        let hurt: Vec<_> = record
            .unready_workloads(seen)
            .into_iter()
            .filter(|wait| !matches!(wait, Wait::NotCreated { .. }))
            .collect();
        let can_help = record.plan.drains_itself() || !restore.nodes.is_empty();
        let left = hurt.len() + self.memory.drain.remaining();
        let departed = Self::left_after(self.memory.drain.departed());
        if left > 0 && can_help && !self.is_stalled(departed, PATIENCE) {
            hurt.into_iter().for_each(|wait| self.note(wait));
            return self.evict();
        }
        let mut stop = self.progress().halting.clone().unwrap_or_default();
        let mut waits = [hurt, self.waits()].concat();
        waits.dedup();
        stop.details.extend(waits.iter().map(|wait| format!("not restored: {wait}")));
        if !record.plan.drains_itself() {
            return self.commit(|p| (p.paused, p.halting, p.restoring) = (true, Some(stop), None));
        }
        self.end_surges()?;
        if is_drain && left > 0 {
            return self
                .commit(|progress| (progress.halting, progress.restoring) = (Some(stop), None));
        }
        let unready: BTreeSet<_> =
            record.unready_workloads(seen).iter().flat_map(Wait::objects).collect();
        let serving: Vec<_> =
            restore.workloads.difference(&unready).filter(|_| left == 0).collect();
        stop.details.push(match is_drain {
            true => "the nodes are open again".into(),
            _ if restore.nodes.is_empty() => "no old node is left to go back to".into(),
            _ if serving.is_empty() => "the old nodes are open, and the new ones are cordoned".into(),
            _ => format!("the old nodes are open again and the new ones cordoned; serving from the old nodes: {}", some_of(serving)),
        });
        self.end_with(stop, |progress| progress.paused = progress.stage.is_some())
    }

    /// Ends a stop that does not pause.
    pub(super) fn halt(&mut self) -> Flow {
        self.end_surges()?;
        if matches!(self.record.plan.work, Work::Drain(_)) {
            self.steer_where(|_| false)?;
            // The cordons tell the next run which pods it is still owed.
            self.cordon_all()?;
        }
        self.end_with(self.progress().halting.clone().unwrap_or_default(), |_| {})
    }

    /// Reopens the nodes that a stop closed.
    pub fn reopen_new_nodes(&mut self) -> Flow {
        let record = self.record;
        match self.memory.nodes_changed && record.plan.watched {
            true => self.uncordon(|node| record.is_new(node) || !record.plan.drains_itself()),
            false => Continue(()),
        }
    }
}
