//! `--keep`: the old nodes that stay, and whether they are still there for their pods.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::checks::NOT_AS_READY;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Phase, Wait};
use crate::model::{Name, Pod};

impl<'a> Tick<'a> {
    fn is_kept(&self, pod: &Pod) -> bool {
        self.record.keeps(pod) && pod.is_movable()
    }

    /// Stores which open nodes hold kept pods, before they are cordoned. A pod that restarts after
    /// that cannot come back, and its node would look spare.
    pub fn record_kept_nodes(&mut self) -> Flow {
        let progress = self.progress();
        let is_moving =
            matches!(progress.phase, Phase::Cordoning | Phase::Draining | Phase::Verifying);
        if !is_moving || self.record.keep().is_none() {
            return Continue(());
        }
        let mut kept = progress.kept_nodes.clone();
        // This reads every pod, and few ticks have a node to release.
        let may_release = LazyCell::new(|| self.displaced_kept_pods().is_empty());
        for node in self.nodes_to_empty().filter(|node| !node.unschedulable) {
            if self.seen.pods_on(&node.name).any(|pod| self.is_kept(pod)) {
                kept.insert(node.name.clone());
            } else if kept.contains(&node.name) && *may_release {
                kept.remove(&node.name);
            }
        }
        match kept == progress.kept_nodes {
            true => Continue(()),
            false => self.commit(|progress| progress.kept_nodes = kept),
        }
    }

    /// Once the drain is over: those that were stored, and any other that still holds a pod.
    pub(super) fn nodes_that_stay(&self) -> BTreeSet<Name> {
        let holds_pods = |node: &&Name| self.seen.pods_on(node).any(|pod| pod.is_movable());
        let occupied = self.nodes_to_empty().map(|node| &node.name).filter(holds_pods);
        occupied.chain(&self.progress().kept_nodes).cloned().collect()
    }

    /// Whether it is a kept pod that is unscheduled, or bound to a node that is gone.
    pub fn is_displaced(&self, pod: &Pod) -> bool {
        let is_gone = |node: &Name| !self.seen.nodes.contains_key(node);
        self.is_kept(pod)
            && pod.node.as_ref().map_or(!pod.terminating, is_gone)
            && !self.record.plan.accepts(NOT_AS_READY.id, &[pod.subject()])
    }

    fn displaced_kept_pods(&self) -> Vec<&'a Arc<Pod>> {
        let pods = self.record.keep().into_iter().flat_map(|_| self.seen.pods());
        let mut pods: Vec<_> = pods.filter(|pod| self.is_displaced(pod)).collect();
        pods.sort_by_key(|pod| &pod.key);
        pods
    }

    /// Notes each sign that the kept pods need an emptied node, and returns how many there are.
    pub(super) fn note_displaced_kept_pods(&mut self) -> usize {
        let seen = self.seen;
        let pods = (self.displaced_kept_pods().into_iter())
            .map(|pod| Wait::KeptPodUnscheduled { pod: pod.key.clone(), subject: pod.subject() });
        let nodes = (self.progress().kept_nodes.iter())
            .filter(|name| seen.nodes.get(*name).is_none_or(|node| node.deleting))
            .map(|node| Wait::KeptNodeGone { node: node.clone() });
        nodes.chain(pods).map(|wait| self.note(wait)).count()
    }
}
