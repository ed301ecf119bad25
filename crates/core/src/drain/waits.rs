//! Says what holds each pod that has not left. Only reports ask, so this may look at every pod.

use jiff::Timestamp;

use super::{Drain, Gate, Queue};
use crate::migration::{Record, Wait};
use crate::model::{Key, Members, Name, Pod, PodPhase, Snapshot};

impl Drain {
    pub fn waits(&self, record: &Record, seen: &Snapshot, now: Timestamp) -> Vec<Wait> {
        let mut gates: Vec<_> = self.queues.iter().collect();
        gates.sort_by_key(|(gate, _)| *gate);
        let mut waits: Vec<Wait> = (gates.into_iter())
            .filter_map(|(gate, queue)| self.wait_at(gate, queue, record, seen, now))
            .collect();
        let mut terminating: Vec<_> = self
            .pods
            .keys()
            .filter_map(|key| seen.pod(key))
            .filter(|pod| pod.terminating)
            .collect();
        terminating.sort_by_key(|pod| &pod.key);
        waits.extend(terminating.into_iter().map(|pod| Wait::Terminating {
            pod: pod.key.clone(),
            finalizers: pod.finalizers.to_vec(),
        }));
        waits
    }

    fn wait_at(
        &self,
        gate: &Gate,
        queue: &Queue,
        record: &Record,
        seen: &Snapshot,
        now: Timestamp,
    ) -> Option<Wait> {
        let Some(next) = queue.available.last().or(queue.unavailable.last()) else {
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
        if let Some(objection) = objection(record, seen, next) {
            return Some(objection);
        }
        let floor = queue.current_allowance(gate, record, seen, now).floor;
        Some(match gate {
            Gate::Workload(workload) => {
                let members = seen.workload_members(workload);
                Wait::Workload {
                    to_go_on: true,
                    workload: workload.clone(),
                    ready: members.available,
                    needed: floor + 1,
                    unready: first_unready(members),
                }
            }
            Gate::Budget(key) => {
                let (budget, members) = (seen.budget(key)?, seen.budget_members(key));
                let is_replacement =
                    |pod: &Pod| !self.pods.contains_key(&pod.key) && is_unready(pod);
                let replacement = members.pods().find(|pod| is_replacement(pod));
                let is_in_flux =
                    |pod: &Pod| pod.terminating || (is_replacement(pod) && is_starting(pod));
                let stuck = queue.asked.is_empty() && !members.pods().any(|pod| is_in_flux(pod));
                if stuck && let Some(wait) = Wait::undercounted(seen, budget, &next.key) {
                    return Some(wait);
                }
                Wait::Budget {
                    budget: key.clone(),
                    limit: budget.limit,
                    healthy: members.available,
                    needed: floor,
                    next: next.key.clone(),
                    unready: (replacement.map(|pod| (pod.key.clone(), pod.trouble.clone())))
                        .or_else(|| first_unready(members)),
                    stuck,
                }
            }
        })
    }
}

fn is_unready(pod: &Pod) -> bool {
    !pod.ready && !pod.terminating && !pod.is_finished()
}

/// As opposed to crashing, or finding no node.
fn is_starting(pod: &Pod) -> bool {
    pod.trouble
        .as_deref()
        .is_none_or(|reason| ["ContainerCreating", "PodInitializing"].contains(&reason))
}

/// A pod that should be ready and is not, with the reason where it gives one.
pub(crate) fn first_unready(members: &Members) -> Option<(Key, Option<Name>)> {
    let unready = members.pods().filter(|pod| is_unready(pod));
    unready
        .min_by_key(|pod| pod.trouble.is_none())
        .map(|pod| (pod.key.clone(), pod.trouble.clone()))
}

/// Why a pod must not be asked to leave, whatever its budget says. The plan checked the pods of
/// its day; this catches those that came later.
pub(super) fn objection(record: &Record, seen: &Snapshot, pod: &Pod) -> Option<Wait> {
    let budgets = seen.budgets_of(pod);
    if budgets.len() > 1 && pod.phase != PodPhase::Pending {
        let budgets = budgets.iter().map(|budget| budget.key.clone()).collect();
        return Some(Wait::Overlap { pod: pod.key.clone(), budgets });
    }
    let surge = record.progress.surges.iter().find(|surge| Some(&surge.workload) == pod.workload());
    if let Some(surge) = surge.filter(|surge| pod.is_available() && surge.is_awaited(seen)) {
        return Some(surge.wait(seen));
    }
    let (rule, loss, objects) = crate::checks::loss_by_eviction(seen, pod)?;
    (!record.plan.accepts(rule, &objects)).then(|| Wait::Precious {
        pod: pod.key.clone(),
        subject: pod.subject(),
        rule,
        loss,
    })
}
