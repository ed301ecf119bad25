//! The last soak, before a step that cannot be undone.

use std::sync::Arc;

use crate::migration::Wait;
use crate::migration::stepper::{Flow, Tick};
use crate::model::Pod;

impl Tick<'_> {
    /// Continues once the moved pods have all been ready for the soak time, and nothing fails.
    pub(crate) fn await_soak(&mut self) -> Flow {
        let (record, seen, soak) = (self.record, self.seen, self.record.plan.soak());
        self.watch_health()?;
        let (began, mut until) = *self.memory.timers.soak.get_or_insert((self.now, self.now));
        if self.now >= until && !soak.is_zero() {
            // A pod that an autoscaler or a rollout has made since was not moved.
            let was_moved = |pod: &&Arc<Pod>| {
                let is_noted =
                    pod.workload().is_some_and(|it| record.progress.baseline.get(it).is_some());
                is_noted
                    && pod.is_available()
                    && pod.is_replica()
                    && pod.created.is_none_or(|at| at <= began)
            };
            let nodes = self.nodes_on_target();
            let pods = nodes.iter().flat_map(|node| seen.pods_on(&node.name)).filter(was_moved);
            until = pods.map(|pod| pod.ready_for(soak)).max().unwrap_or(self.now);
            self.memory.timers.soak = Some((began, until));
        }
        if self.now >= until {
            return self.await_daemons();
        }
        self.note(Wait::FinalSoak { until });
        self.wake_by(Some(until));
        self.stop_if_stalled_for(usize::MAX, record.plan.timeouts.stall().saturating_add(soak))?;
        self.wait_unless(false)
    }
}
