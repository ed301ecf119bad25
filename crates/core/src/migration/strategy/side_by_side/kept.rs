//! `--keep`: the old nodes that stay, and whether they are still there for their pods.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::checks::NOT_AS_READY;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Phase, Record, SideBySide, Wait};
use crate::model::{Name, Pod, Snapshot};

impl Record {
    fn is_kept(&self, pod: &Pod) -> bool {
        self.keeps(pod) && pod.is_movable()
    }

    /// Whether it is a kept pod that is unscheduled, or bound to a node that is gone.
    pub(crate) fn is_displaced(&self, seen: &Snapshot, pod: &Pod) -> bool {
        let is_gone = |node: &Name| !seen.nodes.contains_key(node);
        self.is_kept(pod)
            && pod.node.as_ref().map_or(!pod.terminating, is_gone)
            && !self.plan.accepts(NOT_AS_READY.id, &[pod.subject()])
    }
}

impl SideBySide {
    /// Stores which nodes hold kept pods, before they are cordoned. A pod that restarts after that
    /// cannot come back, and its node would look unused.
    pub(super) fn record_kept_nodes(&self, tick: &mut Tick) -> Flow {
        let progress = tick.progress();
        let is_moving =
            matches!(progress.phase, Phase::Cordoning | Phase::Draining | Phase::Verifying);
        if !is_moving || self.keep.is_none() || tick.record.is_going_back() {
            return Continue(());
        }
        let mut kept = progress.side_by_side.kept_nodes.clone();
        // This reads every pod, and few ticks have a node to release.
        let may_release = LazyCell::new(|| self.displaced_kept_pods(tick).is_empty());
        for node in tick.nodes_to_empty().filter(|node| !node.unschedulable) {
            if tick.seen.pods_on(&node.name).any(|pod| tick.record.is_kept(pod)) {
                kept.insert(node.name.clone());
            } else if kept.contains(&node.name) && *may_release {
                kept.remove(&node.name);
            }
        }
        match kept == progress.side_by_side.kept_nodes {
            true => Continue(()),
            false => tick.commit(|progress| progress.side_by_side.kept_nodes = kept),
        }
    }

    /// The old nodes that stay after the drain: those that were stored, and any other that still
    /// has a pod.
    pub(super) fn nodes_that_stay(&self, tick: &Tick) -> BTreeSet<Name> {
        let holds_pods = |node: &&Name| tick.seen.pods_on(node).any(|pod| pod.is_movable());
        let occupied = tick.nodes_to_empty().map(|node| &node.name).filter(holds_pods);
        occupied.chain(&tick.progress().side_by_side.kept_nodes).cloned().collect()
    }

    fn displaced_kept_pods<'a>(&self, tick: &Tick<'a>) -> Vec<&'a Arc<Pod>> {
        let pods = self.keep.iter().flat_map(|_| tick.seen.pods());
        let mut pods: Vec<_> =
            pods.filter(|pod| tick.record.is_displaced(tick.seen, pod)).collect();
        pods.sort_by_key(|pod| &pod.key);
        pods
    }

    /// Notes each sign that the kept pods need an emptied node, and returns how many there are.
    pub(super) fn note_displaced_kept_pods(&self, tick: &mut Tick) -> usize {
        let seen = tick.seen;
        let pods = (self.displaced_kept_pods(tick).into_iter())
            .map(|pod| Wait::KeptPodUnscheduled { pod: pod.key.clone(), subject: pod.subject() });
        let nodes = (tick.progress().side_by_side.kept_nodes.iter())
            .filter(|name| seen.nodes.get(*name).is_none_or(|node| node.deleting))
            .map(|node| Wait::KeptNodeGone { node: node.clone() });
        nodes.chain(pods).map(|wait| tick.note(wait)).count()
    }
}
