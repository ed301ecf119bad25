//! A pool's controller evicts whatever it finds, so a stage waits beforehand for pods that must
//! not be evicted, and for those that `--wait-for-jobs` lets finish.

use std::ops::ControlFlow::Continue;

use crate::checks;
use crate::migration::evacuate::JOBS_OUTLASTED;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{StageProgress, Wait, after};

impl Tick<'_> {
    pub(crate) fn await_jobs(&mut self, stage: &StageProgress) -> Flow {
        let (plan, seen) = (&self.record.plan, self.seen);
        if !plan.watched || plan.drains_itself() {
            return Continue(());
        }
        let nodes = self.nodes_due(stage);
        let pods = nodes.iter().flat_map(|node| seen.pods_on(&node.name));
        let pods: Vec<_> = pods.filter(|pod| pod.is_movable() && !pod.terminating).collect();
        let since = *self.memory.timers.jobs_since.get_or_insert(self.now);
        let until = after(since, plan.policy.wait_for_jobs.unwrap_or_default().duration());
        if let Some(pod) = pods.iter().find(|pod| self.now < until && pod.runs_to_completion()) {
            self.wake_by(Some(until));
            return self.wait_for(Wait::Job { pod: pod.key.clone(), until });
        }
        let held = pods.iter().filter_map(|pod| {
            let (rule, loss) = checks::unaccepted_interruption(seen, plan, pod)?;
            Some(Wait::Loss { pod: pod.key.clone(), subject: pod.subject(), rule, loss })
        });
        match held.collect::<Vec<_>>() {
            waits if waits.is_empty() => Continue(()),
            waits => self.stop(JOBS_OUTLASTED.into(), waits),
        }
    }
}
