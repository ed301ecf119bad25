//! `--keep`: the old nodes that stay, and whether they are still enough.

use std::collections::BTreeSet;

use crate::checks::NOT_AS_READY;
use crate::migration::stepper::Tick;
use crate::migration::{Wait, Work};
use crate::model::{Name, Pod};

impl Tick<'_> {
    pub(super) fn nodes_with_kept_pods(&self) -> BTreeSet<Name> {
        let holds_pods = |node: &str| self.seen.pods_on(node).any(|pod| pod.is_movable());
        self.nodes_to_empty()
            .map(|node| node.name.clone())
            .filter(|node| holds_pods(node))
            .collect()
    }

    /// Notes each sign that the kept pods need more nodes than hold them now, and returns how
    /// many there are. An old node is then empty without being spare.
    pub fn note_displaced_kept_pods(&mut self) -> usize {
        let (plan, seen) = (&self.record.plan, self.seen);
        let Work::SideBySide { keep: Some(keep), .. } = &plan.work else { return 0 };
        let is_displaced = |pod: &Pod| {
            pod.node.is_none()
                && pod.is_movable()
                && !pod.terminating
                && keep.matches(&pod.labels)
                && !plan.accepts(NOT_AS_READY.id, &[pod.subject()])
        };
        let mut pods: Vec<_> = seen.pods().filter(|pod| is_displaced(pod)).collect();
        pods.sort_by_key(|pod| &pod.key);
        let pods = pods
            .into_iter()
            .map(|pod| Wait::KeptPodUnscheduled { pod: pod.key.clone(), subject: pod.subject() });
        let nodes = (self.progress().kept_nodes.iter())
            .filter(|name| seen.nodes.get(*name).is_none_or(|node| node.deleting))
            .map(|node| Wait::KeptNodeGone { node: node.clone() });
        nodes.chain(pods).map(|wait| self.note(wait)).count()
    }
}
