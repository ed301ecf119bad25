//! Ends the surges that no eviction ended. The pods show which those are, so no record is needed.

pub(super) mod scaled;

use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, after};
use crate::model::{Node, Pod};

/// A ReplicaSet that gets its pod back deletes one. Until then the workload would seem to have a
/// pod to spare.
const SCALE_DOWN_TIME: Duration = Duration::from_secs(2);

impl<'a> Tick<'a> {
    /// The surged pods on this move's nodes.
    fn surged_pods(&self) -> impl Iterator<Item = (&'a Arc<Pod>, &'a Node)> + use<'a> {
        let (record, seen) = (self.record, self.seen);
        seen.surged_pods().filter_map(move |pod| {
            let node = seen.nodes.get(pod.node.as_ref()?)?;
            record.strategy().involves(record, seen, node).then_some((pod, &**node))
        })
    }

    pub(crate) fn has_surged(&self) -> bool {
        self.surged_pods().next().is_some() || !self.memory.drain.surges().is_empty()
    }

    /// Continues once no workload has an extra pod or a temporary budget.
    pub(crate) fn end_surges(&mut self) -> Flow {
        self.end_surges_where(|_| true)?;
        self.delete_temporary_budgets()?;
        self.scale_back()
    }

    /// Whether failing pods are being surged off this node, while the pool is quiesced around them.
    fn is_restored_from(&self, node: &Node) -> bool {
        let progress = self.progress();
        !self.record.plan.drains_itself()
            && !progress.paused
            && progress.restoring.as_ref().is_some_and(|it| it.nodes.contains(&node.name))
    }

    /// Continues once the surged pods on these nodes are back in their ReplicaSets.
    pub(crate) fn end_surges_where(&mut self, is_on: impl Fn(&Node) -> bool) -> Flow {
        let ending = self.surged_pods().filter(|(pod, node)| {
            is_on(node) && !self.is_sample(pod) && !self.is_restored_from(node)
        });
        for (pod, _) in ending.collect::<Vec<_>>() {
            self.memory.unsurged_at = Some(self.now);
            self.request(Action::Surge {
                pod: pod.key.clone(),
                uid: pod.uid.clone(),
                start: false,
            })?;
        }
        let settled_at = self.memory.unsurged_at.map(|at| after(at, SCALE_DOWN_TIME));
        match settled_at.filter(|at| self.now < *at) {
            Some(at) => {
                self.wake_by(Some(at));
                self.wait_unless(false)
            }
            None => Continue(()),
        }
    }
}
