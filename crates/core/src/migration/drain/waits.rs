//! Says why each remaining pod has not been evicted. This runs only for a report, so it may read
//! every pod.

use jiff::Timestamp;

use super::step::Treatment;
use super::{Drain, Input, Limit, Queue};
use crate::migration::{Record, Wait};
use crate::model::{Key, Members, Name, Pod, Snapshot};

impl Drain {
    pub(crate) fn waits(&self, record: &Record, seen: &Snapshot, now: Timestamp) -> Vec<Wait> {
        let mut limits: Vec<_> = self.queues.iter().collect();
        limits.sort_by_key(|(limit, _)| *limit);
        let input = Input { record, seen, now };
        let mut waits: Vec<Wait> = limits
            .into_iter()
            .filter_map(|(limit, queue)| self.wait_at(limit, queue, input))
            .collect();
        if !self.pods.is_empty() {
            waits.extend(self.with_state(seen, |state| self.order.wait(input, state)));
        }
        let mut terminating: Vec<_> = self
            .pods
            .keys()
            .filter_map(|key| seen.pod(key))
            .filter(|pod| pod.terminating)
            .collect();
        terminating.sort_by_key(|pod| &pod.key);
        let is_unreachable = |node: &Name| seen.nodes.get(node).is_some_and(|node| !node.ready);
        waits.extend(terminating.into_iter().filter_map(|pod| {
            match pod.node.as_ref().is_some_and(is_unreachable) {
                true => Wait::stranded(pod),
                false => Some(Wait::Terminating {
                    pod: pod.key.clone(),
                    finalizers: pod.finalizers.to_vec(),
                }),
            }
        }));
        waits
    }

    /// Whether a pod that runs to completion is still there, and until when such pods may be.
    pub(crate) fn awaits_jobs(
        &self,
        record: &Record,
        seen: &Snapshot,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let until = self.jobs_until(Input { record, seen, now })?;
        let mut pods = self.pods.keys().filter_map(|key| seen.pod(key));
        pods.any(|pod| pod.runs_to_completion() && !pod.terminating).then_some(until)
    }

    fn wait_at(&self, limit: &Limit, queue: &Queue, input: Input) -> Option<Wait> {
        let Input { record, seen, now } = input;
        let Some(next) =
            queue.surged.first().or(queue.available.last()).or(queue.unavailable.last())
        else {
            return queue
                .asked
                .first()
                .map(|pod| Wait::Terminating { pod: pod.clone(), finalizers: Vec::new() });
        };
        let next = seen.pod(next)?;
        if queue.is_returning() {
            return Some(Wait::Returning { subject: next.subject(), pod: next.key.clone() });
        }
        if let Some((pod, cause)) = &queue.refusal {
            return Some(Wait::Refused { pod: pod.clone(), cause: cause.clone() });
        }
        if let Treatment::Hold(wait) = self.step(input, next, limit.lacks_headroom(seen)) {
            return Some(wait);
        }
        let workload = next.subject();
        if let Some(wait) = Wait::not_created(seen, &workload) {
            return Some(wait);
        }
        if !self.order.admits(input, next, self.is_leaving(seen, &workload)) {
            let ready = seen.workload_members(&workload).available;
            let needed = record.progress.baseline.needed(seen, &workload);
            return (ready < needed).then(|| Wait::shortfall(seen, workload, ready, needed));
        }
        let floor = queue.current_allowance(limit, record, seen, now).floor;
        Some(match limit {
            Limit::Workload(workload) => {
                let members = seen.workload_members(workload);
                Wait::Workload {
                    to_go_on: true,
                    workload: workload.clone(),
                    ready: members.available,
                    needed: floor + 1,
                    unready: first_unready(members),
                }
            }
            Limit::Budget(key) => {
                let (budget, members) = (seen.budget(key)?, seen.budget_members(key));
                let is_replacement =
                    |pod: &Pod| !self.pods.contains_key(&pod.key) && pod.is_unready();
                let replacement = members.pods().find(|pod| is_replacement(pod));
                let is_in_flux =
                    |pod: &Pod| pod.terminating || (is_replacement(pod) && pod.is_starting());
                let stuck = queue.asked.is_empty()
                    && !seen.eviction_of(next).frees_itself()
                    && !members.pods().any(|pod| is_in_flux(pod));
                if stuck && let Some(wait) = Wait::undercounted(seen, budget, &next.key) {
                    return Some(wait);
                }
                Wait::Budget {
                    budget: key.clone(),
                    limit: budget.limit,
                    healthy: members.available,
                    needed: floor,
                    next: next.key.clone(),
                    advice: seen.advice_for_budget(budget),
                    unready: (replacement.map(|pod| (pod.key.clone(), pod.trouble.clone())))
                        .or_else(|| first_unready(members)),
                    stuck,
                }
            }
        })
    }
}

/// A pod that should be ready and is not, with the reason where it gives one.
pub(crate) fn first_unready(members: &Members) -> Option<(Key, Option<Name>)> {
    let unready = members.pods().filter(|pod| pod.is_unready());
    unready
        .min_by_key(|pod| pod.trouble.is_none())
        .map(|pod| (pod.key.clone(), pod.trouble.clone()))
}
