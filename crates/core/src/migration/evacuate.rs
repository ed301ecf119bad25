//! What every direction shares: cordon, evict, verify.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use super::stepper::{Flow, Tick};
use super::{Action, Baseline, DrainNodes, Goal, Phase, Record, SideBySide, Wait, Work};
use crate::checks::NOT_AS_READY;
use crate::model::{Node, Pod, Selector, Snapshot};
use crate::stream::machine_config_pool::runs;

pub(super) const JOBS_OUTLASTED: &str = "pods that must not be evicted are still running";

impl Record {
    /// Whether this node is to be emptied, in the direction that the migration now has.
    pub(super) fn empties(&self, node: &Node) -> bool {
        let progress = &self.progress;
        match &self.plan.work {
            _ if let Some(restore) = &progress.restoring => restore.nodes.contains(&node.name),
            Work::Drain(_) => self.closes(node),
            Work::SideBySide(SideBySide { pools, .. }) if progress.goal == Goal::Rollback => {
                // The user's own pool is touched only if pods were moved onto it.
                let touched =
                    pools.iter().filter(|h| h.manifest.is_some() || !progress.baseline.is_empty());
                touched.into_iter().any(|handover| node.pool() == Some(&handover.new.name))
            }
            Work::SideBySide(_) => {
                // Until then a kept node has other pods to lose.
                let has_moved =
                    matches!(progress.phase, Phase::Migrated | Phase::Finishing | Phase::Finished);
                self.closes(node) && !(has_moved && progress.kept_nodes.contains(&node.name))
            }
            Work::Rolling(_) | Work::InPlace(_) => false,
        }
    }

    /// Whether pods move to the old nodes, in a rollback or before a stop.
    pub(crate) fn is_going_back(&self) -> bool {
        self.progress.goal == Goal::Rollback || self.progress.restoring.is_some()
    }

    /// Whether the way forward cordons the node.
    pub(super) fn closes(&self, node: &Node) -> bool {
        match &self.plan.work {
            Work::Drain(DrainNodes { nodes, selector }) => {
                nodes.contains(&node.name)
                    || selector.as_ref().is_some_and(|s| s.matches(&node.labels))
            }
            _ => {
                self.plan.handovers().iter().any(|handover| node.pool() == Some(&handover.old.name))
            }
        }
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

    /// Whether the turn of such a node has come.
    fn is_due(&self, node: &Node) -> bool {
        self.is_going_back()
            || self.progress.stage.as_ref().is_none_or(|stage| stage.covers(&node.name))
    }

    /// The pods that stay where they are. A rollback keeps none.
    pub(super) fn keep(&self) -> Option<&Selector> {
        match &self.plan.work {
            Work::SideBySide(SideBySide { keep, .. }) if !self.is_going_back() => keep.as_ref(),
            _ => None,
        }
    }

    pub(super) fn keeps(&self, pod: &Pod) -> bool {
        self.keep().is_some_and(|keep| keep.matches(&pod.labels))
    }

    /// Whether a movable pod on such a node must leave it.
    pub(super) fn must_move(&self, seen: &Snapshot, pod: &Pod) -> bool {
        if let Some(restore) = &self.progress.restoring {
            return restore.includes(&self.progress.baseline, pod);
        }
        let Work::SideBySide(SideBySide { pools, .. }) = &self.plan.work else {
            let samples = self.progress.stage.as_ref().and_then(|stage| stage.samples.as_ref());
            return self.plan.drains_itself()
                || samples.is_some_and(|pods| pods.contains(&(pod.key.clone(), pod.uid.clone())));
        };
        if self.progress.goal != Goal::Rollback {
            return !self.keeps(pod);
        }
        let pool = pod.node.as_ref().and_then(|node| seen.nodes.get(node)?.pool());
        pools.iter().any(|handover| handover.manifest.is_some() && pool == Some(&handover.new.name))
            || pod.workload().is_some_and(|workload| self.progress.baseline.get(workload).is_some())
    }
}

impl<'a> Tick<'a> {
    pub(super) fn nodes_to_empty(&self) -> impl Iterator<Item = &'a Arc<Node>> + use<'a> {
        let record = self.record;
        self.seen.nodes.values().filter(move |node| record.empties(node))
    }

    /// `osstream drain`.
    pub(super) fn drain_nodes(&mut self) -> Flow {
        self.await_turn()?;
        if self.progress().phase == Phase::Cordoning {
            if self.record.plan.watched && !self.memory.has_rechecked {
                self.recheck_before_cordon()?;
                self.memory.has_rechecked = true;
            }
            self.cordon_all()?;
            let health = self.take_health();
            return self.commit(|p| (p.phase, p.health) = (Phase::Draining, health));
        }
        self.cordon_all()?;
        self.watch_health()?;
        self.evacuate_and_verify()?;
        self.end_surges()?;
        self.steer_where(|_| false)?;
        self.advance(Phase::Finished)
    }

    /// Goes on only once every node to empty is seen cordoned. Otherwise an evicted pod could
    /// land on one of them and have to move twice.
    pub(super) fn cordon_all(&mut self) -> Flow {
        if !self.memory.nodes_changed {
            return Continue(());
        }
        self.record_kept_nodes()?;
        let (mut open, mut total) = (0, 0);
        for node in self.nodes_to_empty() {
            total += 1;
            if !node.unschedulable {
                open += 1;
                self.want(Action::Cordon {
                    node: node.name.clone(),
                    mark: self.record.id.clone(),
                })?;
            }
        }
        if open > 0 {
            self.count(total - open, total, "nodes cordoned");
            self.stop_if_stalled(usize::MAX)?;
            return self.until(false);
        }
        let (record, seen) = (self.record, self.seen);
        for node in self.nodes_to_empty().filter(|node| record.is_due(node)) {
            self.memory.drain.add_node(
                seen,
                &node.name,
                &|pod| record.must_move(seen, pod),
                self.now,
            );
        }
        self.memory.nodes_changed = false;
        Continue(())
    }

    /// Goes on once no node for which `reopens` holds carries our cordon.
    pub(super) fn uncordon(&mut self, reopens: impl Fn(&Node) -> bool) -> Flow {
        let mark = &self.record.id;
        let mut done = true;
        for node in self.seen.nodes.values() {
            if node.cordoned_by.as_ref() == Some(mark) && reopens(node) {
                done = false;
                self.want(Action::Uncordon { node: node.name.clone(), mark: mark.clone() })?;
            }
        }
        self.until(done)
    }

    /// Draining and Verifying; a pod that arrives late leads back from one to the other.
    pub(super) fn evacuate_and_verify(&mut self) -> Flow {
        let phase =
            if self.memory.drain.remaining() > 0 { Phase::Draining } else { Phase::Verifying };
        if self.progress().phase != phase {
            return self.advance(phase);
        }
        self.evacuate()?;
        self.verify()
    }

    /// Goes on once the nodes hold no pod that must move.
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

    /// Neither a soak nor the time that Jobs were given counts as a stall.
    fn stop_if_drain_stalled(&mut self, departed: usize) -> Flow {
        let plan = &self.record.plan;
        match self.memory.drain.awaits_jobs(self.record, self.seen, self.now) {
            Some(until) if self.now < until => self.memory.least_left = None,
            Some(_) => {
                let waits = self.waits();
                if !waits.is_empty()
                    && waits.iter().all(|wait| matches!(wait, Wait::Precious { .. }))
                {
                    return self.stop(JOBS_OUTLASTED.into(), waits);
                }
            }
            None => {}
        }
        let soak = if self.memory.drain.has_soaked() { plan.soak() } else { Duration::ZERO };
        self.stop_if_stalled_for(
            Self::left_after(departed),
            plan.timeouts.stall().saturating_add(soak),
        )
    }

    /// Every departure is progress, even where late arrivals keep the remainder up.
    pub(super) fn left_after(departed: usize) -> usize {
        usize::MAX - 1 - departed
    }

    /// Goes on once every workload is as ready as before.
    pub(super) fn verify(&mut self) -> Flow {
        let missing = self.note_shortfalls();
        if missing > 0 {
            self.stop_if_stalled(missing)?;
        }
        self.until(missing == 0)
    }

    /// Notes each workload that is less ready than before, and returns the pods that they lack.
    pub(super) fn note_shortfalls(&mut self) -> usize {
        let mut missing = 0;
        for (workload, needed) in self.progress().baseline.shortfalls(self.seen) {
            let members = self.seen.workload_members(&workload);
            // Such a pod waits for our cordon to be lifted, so only a removal waits for it.
            let displaced = members.pods().filter(|pod| self.is_displaced(pod)).count() as u32;
            if members.available + displaced < needed
                && !self.record.plan.accepts(NOT_AS_READY.id, std::slice::from_ref(&workload))
            {
                missing += (needed - members.available) as usize;
                self.note(Wait::shortfall(self.seen, workload, members.available, needed));
            }
        }
        missing
    }
}
