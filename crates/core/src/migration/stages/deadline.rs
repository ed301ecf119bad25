//! `--drain-deadline`.

use std::ops::ControlFlow::Continue;

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Stop, Wait, after};
use crate::model::ObjectRef;

impl Tick<'_> {
    /// Stops once the drain of `node` has taken longer than the policy allows. `node` is empty for
    /// osstream's own drain, which empties all of a stage's nodes at once and gets the soak time on
    /// top.
    pub(crate) fn stop_at_deadline(&mut self, node: &str) -> Flow {
        let Some(limit) = self.record.plan.policy.drain_deadline else { return Continue(()) };
        let began = *self.memory.timers.draining_since.entry(node.into()).or_insert(self.now);
        let soak = if node.is_empty() { self.record.plan.soak() } else { Default::default() };
        let deadline = after(after(began, limit.duration()), soak);
        if self.now < deadline {
            self.wake_by(Some(deadline));
            return Continue(());
        }
        let mut waits = self.waits();
        let left = self.seen.pods_on(node).filter(|pod| pod.is_movable());
        waits.extend(left.map(|pod| Wait::PodLeft { pod: pod.key.clone(), node: node.into() }));
        let pod_of = |object: ObjectRef| match &*object.kind {
            "Pod" => Some(object.key()),
            _ => (self.seen.workload_members(&object).pods())
                .map(|pod| pod.key.clone())
                .find(|pod| self.memory.drain.holds(pod)),
        };
        let pod = waits.iter().flat_map(Wait::objects).find_map(pod_of);
        let pod = pod.or(self.memory.drain.first_pod().cloned());
        let reason = match pod {
            Some(pod) => format!("pod {pod} has not left within the drain deadline of {limit}"),
            None => format!("the drain has outlasted its deadline of {limit}"),
        };
        self.stop_with(Stop::for_waits(reason, &waits))
    }
}
