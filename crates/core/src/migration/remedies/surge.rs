//! Ends the surges that no eviction ended. The pods show which those are, so no record is needed.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Rolling, Work, after};
use crate::model::{Node, Pod};

/// A ReplicaSet that gets its pod back deletes one. Until it has, we would count on both.
const SCALE_DOWN_TIME: Duration = Duration::from_secs(2);

impl<'a> Tick<'a> {
    /// The surged pods on this move's nodes.
    fn surged_pods(&self) -> impl Iterator<Item = (&'a Arc<Pod>, &'a Node)> + use<'a> {
        let (record, seen) = (self.record, self.seen);
        seen.surged_pods().filter_map(move |pod| {
            let node = seen.nodes.get(pod.node.as_ref()?)?;
            let is_ours = match &record.plan.work {
                Work::InPlace(work) => work.pool_of(seen, node).is_some(),
                Work::Rolling(Rolling { pool, .. }) => node.pool() == Some(&pool.name),
                _ => record.closes(node) || record.is_new(node) || record.empties(node),
            };
            is_ours.then_some((pod, &**node))
        })
    }

    pub fn has_surged(&self) -> bool {
        self.surged_pods().next().is_some() || !self.memory.drain.surges().is_empty()
    }

    /// Goes on once no workload has an extra pod or a budget of ours.
    pub fn end_surges(&mut self) -> Flow {
        self.end_surges_where(|_| true)?;
        self.end_guards()?;
        self.scale_back()
    }

    /// Goes on once the surged pods on these nodes are back in their ReplicaSets.
    pub fn end_surges_where(&mut self, is_on: impl Fn(&Node) -> bool) -> Flow {
        let ending = self.surged_pods().filter(|(pod, node)| is_on(node) && !self.is_sample(pod));
        for (pod, _) in ending.collect::<Vec<_>>() {
            self.memory.unsurged_at = Some(self.now);
            self.want(Action::Surge { pod: pod.key.clone(), uid: pod.uid.clone(), start: false })?;
        }
        let settled_at = self.memory.unsurged_at.map(|at| after(at, SCALE_DOWN_TIME));
        match settled_at.filter(|at| self.now < *at) {
            Some(at) => {
                self.wake_by(Some(at));
                self.until(false)
            }
            None => Continue(()),
        }
    }
}
