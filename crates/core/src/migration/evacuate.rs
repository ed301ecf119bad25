//! osstream's own drain, as the strategies use it: which pods must move, their eviction, and the
//! check that their workloads are ready again.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use super::stepper::{Flow, Tick};
use super::{Baseline, Goal, Phase, Record, Wait};
use crate::checks::NOT_AS_READY;
use crate::model::{Node, Pod, Snapshot};
use crate::stream::machine_config_pool::runs;

pub(super) const JOBS_OUTLASTED: &str = "pods that must not be evicted are still running";

impl Record {
    /// Whether osstream is to evict this node's pods, in the migration's present direction.
    pub(super) fn empties(&self, node: &Node) -> bool {
        match &self.progress.restoring {
            Some(restore) => restore.nodes.contains(&node.name),
            None => self.strategy().empties(self, node),
        }
    }

    pub(super) fn nodes_left_to_empty(&self, seen: &Snapshot) -> Vec<Arc<Node>> {
        seen.nodes.values().filter(|node| self.empties(node) && !node.deleting).cloned().collect()
    }

    /// Whether pods move to the old nodes, in a rollback or before a stop.
    pub(crate) fn is_going_back(&self) -> bool {
        self.progress.goal == Goal::Rollback || self.progress.restoring.is_some()
    }

    /// Whether the node belongs to a pool that takes the pods.
    pub(super) fn is_new(&self, node: &Node) -> bool {
        self.plan.handovers().iter().any(|handover| node.pool() == Some(&handover.new.name))
    }

    /// Whether the pod runs on the OS that the move is to.
    pub(crate) fn has_arrived(&self, seen: &Snapshot, pod: &Pod) -> bool {
        let is_on_target = |node: &Node| match self.plan.drains_itself() {
            true => self.plan.target().is_some_and(|it| it.is_met_by(node) == Some(true)),
            false => self.plan.to().is_some_and(|to| runs(node, to)),
        };
        let node = pod.node.as_ref().and_then(|node| seen.nodes.get(node));
        node.is_some_and(|node| self.is_new(node) || (is_on_target(node) && !self.empties(node)))
    }

    /// Whether the stages so far include this node.
    pub(super) fn is_due(&self, node: &Node) -> bool {
        self.is_going_back()
            || self.progress.stage.as_ref().is_none_or(|stage| stage.covers(&node.name))
    }

    /// Whether `--keep` leaves the pod on its old node. A rollback leaves none.
    pub(super) fn keeps(&self, pod: &Pod) -> bool {
        !self.is_going_back() && self.plan.keep().is_some_and(|keep| keep.matches(&pod.labels))
    }

    /// Whether osstream must evict this pod, which is on a node that it empties.
    pub(super) fn must_move(&self, seen: &Snapshot, pod: &Pod) -> bool {
        match &self.progress.restoring {
            Some(restore) => restore.includes(&self.progress.baseline, pod),
            None => self.strategy().must_move(self, seen, pod),
        }
    }
}

impl<'a> Tick<'a> {
    pub(super) fn nodes_to_empty(&self) -> impl Iterator<Item = &'a Arc<Node>> + use<'a> {
        let record = self.record;
        self.seen.nodes.values().filter(move |node| record.empties(node))
    }

    /// Runs the phases `Draining` and `Verifying`. A pod that lands on an old node during the
    /// second leads back to the first.
    pub(super) fn evacuate_and_verify(&mut self) -> Flow {
        let phase =
            if self.memory.drain.remaining() > 0 { Phase::Draining } else { Phase::Verifying };
        if self.progress().phase != phase {
            return self.advance(phase);
        }
        self.evacuate()?;
        self.verify()
    }

    /// Continues once the nodes hold no pod that must move.
    pub(super) fn evacuate(&mut self) -> Flow {
        let drain = &mut self.memory.drain;
        let (remaining, departed) = (drain.remaining(), drain.departed());
        if remaining == 0 {
            return Continue(());
        }
        if let Some((pod, cause)) = drain.rejection() {
            let reason = format!("could not evict pod {pod}: {cause}");
            return self.stop(reason, Vec::new());
        }
        let unrecorded = drain.unrecorded(self.record, self.seen).clone();
        if !unrecorded.is_empty() {
            return self.commit(|progress| {
                for workload in &unrecorded {
                    let ready = Baseline::ready(self.seen, workload);
                    *progress.baseline.note(self.seen, workload) = ready;
                }
            });
        }
        self.count(departed, departed + remaining, "pods moved");
        self.await_window()?;
        self.stop_if_drain_stalled(departed)?;
        self.await_healthy_nodes()?;
        self.evict()
    }

    /// A soak, the time that Jobs were given and a long grace period do not count as a stall.
    fn stop_if_drain_stalled(&mut self, departed: usize) -> Flow {
        let plan = &self.record.plan;
        match self.memory.drain.awaits_jobs(self.record, self.seen, self.now) {
            Some(until) if self.now < until => self.memory.timers.least_left = None,
            Some(_) => {
                let waits = self.waits();
                if !waits.is_empty() && waits.iter().all(|wait| matches!(wait, Wait::Loss { .. })) {
                    return self.stop(JOBS_OUTLASTED.into(), waits);
                }
            }
            None => {}
        }
        let soak = if self.memory.drain.has_soaked() { plan.soak() } else { Duration::ZERO };
        self.stop_if_stalled_for(
            Self::left_after(departed),
            plan.timeouts
                .stall()
                .saturating_add(soak)
                .saturating_add(self.memory.drain.extra_grace()),
        )
    }

    /// A count for [`Self::is_stalled`] that falls with each pod that leaves, even while new pods
    /// keep the number of remaining ones up.
    pub(super) fn left_after(departed: usize) -> usize {
        usize::MAX - 1 - departed
    }

    /// Continues once every workload is as ready as before.
    pub(super) fn verify(&mut self) -> Flow {
        let missing = self.note_shortfalls();
        if missing > 0 {
            self.stop_if_stalled(missing)?;
        }
        self.wait_unless(missing == 0)
    }

    /// Notes each workload that is less ready than before, and each application that is less
    /// healthy. Returns how much is missing.
    pub(super) fn note_shortfalls(&mut self) -> usize {
        let mut missing = 0;
        for (workload, needed) in self.progress().baseline.shortfalls(self.seen) {
            let members = self.seen.workload_members(&workload);
            // A kept pod without a node is waiting for the uncordon that follows this check.
            let displaced =
                members.pods().filter(|pod| self.record.is_displaced(self.seen, pod)).count()
                    as u32;
            if members.available + displaced < needed
                && !self.record.plan.accepts(NOT_AS_READY.id, std::slice::from_ref(&workload))
            {
                missing += (needed - members.available) as usize;
                self.note(Wait::shortfall(self.seen, workload, members.available, needed));
            }
        }
        // After a drain, an application may need its node back in order to recover.
        if self.record.plan.to().is_some() && !self.record.is_going_back() {
            let ailments = self.record.ailments(self.seen);
            missing += ailments.into_iter().map(|wait| self.note(wait)).count();
        }
        missing
    }
}
