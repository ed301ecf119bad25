//! Decides whether one pod is evicted, surged or held back, apart from what its budget allows.

use super::{Drain, Input, first_unready};
use crate::checks::surge;
use crate::checks::{self, DOWNTIME, IMPLICIT_BUDGET};
use crate::migration::{Wait, after};
use crate::model::{ObjectRef, Pod, PodPhase, in_namespace};

pub(super) enum Treatment {
    Evict,
    /// Its replacement starts first.
    Surge,
    Hold(Wait),
}

impl Drain {
    /// `lacks_headroom` says that the pod's budget needs every one of its pods.
    pub(super) fn step(&self, input: Input, pod: &Pod, lacks_headroom: bool) -> Treatment {
        let Input { record, seen, .. } = input;
        if let Some(objection) =
            self.objection(input, pod).or_else(|| self.operator_objection(input, pod))
        {
            return Treatment::Hold(objection);
        }
        let serves = pod.is_available() && pod.is_replica();
        let Some(workload) = pod.workload().filter(|_| serves) else { return Treatment::Evict };
        let (plan, members) = (&record.plan, seen.workload_members(workload));
        let (evicted, surging) = self.leaving(seen, workload);
        let ready = members.available.saturating_sub(evicted);
        let needed = record.progress.baseline.needed(seen, workload);
        if needed == 0 {
            return Treatment::Evict;
        }
        if pod.surged && ready > needed {
            return Treatment::Evict;
        }
        let unready = || first_unready(members);
        let unless_refused =
            |wait| Treatment::Hold(Wait::not_created(seen, workload).unwrap_or(wait));
        let mut waits_for_surge = members.surged + surging > 0;
        let wave = surge::wave(seen, plan, pod).filter(|_| !pod.surged);
        if wave.is_some_and(|wave| members.surged + surging < wave) {
            let namespace = &pod.key.namespace;
            let requested = || in_namespace(&self.surging, namespace).map(|pod| &**pod);
            if surge::fits_quotas(seen, pod, requested()) {
                return Treatment::Surge;
            }
            // The quota has room again once these have been evicted.
            waits_for_surge |=
                requested().next().is_some() || seen.surged_pods_in(namespace).next().is_some();
        }
        if waits_for_surge {
            let (workload, needed) = (workload.clone(), needed + 1);
            return unless_refused(Wait::Surge { workload, ready, needed, unready: unready() });
        }
        let accepts = |id| plan.accepts(id, &[workload.clone(), pod.object()]);
        let keeps_one = plan.watched && ready <= 1 && !accepts(IMPLICIT_BUDGET.id);
        if keeps_one && needed > 1 {
            let workload = workload.clone();
            return unless_refused(Wait::Workload {
                to_go_on: true,
                workload,
                ready,
                needed: 2,
                unready: unready(),
            });
        }
        if ready < needed || (ready > 1 && !lacks_headroom) {
            return Treatment::Evict;
        }
        match surge::obstacle(seen, plan, pod) {
            None => Treatment::Surge,
            Some(why) if keeps_one && checks::must_serve(seen, pod) && !accepts(DOWNTIME.id) => {
                Treatment::Hold(Wait::LastPod {
                    pod: pod.key.clone(),
                    workload: workload.clone(),
                    why,
                })
            }
            Some(_) => Treatment::Evict,
        }
    }

    /// Why a pod must not be evicted. The plan checked the pods that existed then; this also covers
    /// those created since.
    fn objection(&self, input: Input, pod: &Pod) -> Option<Wait> {
        let Input { record, seen, now } = input;
        let budgets = seen.budgets_of(pod);
        if budgets.len() > 1 && pod.phase != PodPhase::Pending {
            let budgets = budgets.iter().map(|budget| budget.key.clone()).collect();
            return Some(Wait::Overlap { pod: pod.key.clone(), budgets });
        }
        if let Some(until) = self.jobs_until(input).filter(|until| now < *until)
            && pod.runs_to_completion()
            && pod.phase != PodPhase::Pending
        {
            return Some(Wait::Job { pod: pod.key.clone(), until });
        }
        let is_gone = |owner: &ObjectRef| {
            seen.workloads.get(owner).map_or(self.deleted.contains(owner), |known| known.deleting)
        };
        let is_orphan = pod.owner.as_ref().is_some_and(|it| is_gone(&it.controller)) && !pod.surged;
        let (rule, loss) = checks::unaccepted_loss(seen, &record.plan, pod, is_orphan)?;
        Some(Wait::Loss { pod: pod.key.clone(), subject: pod.subject(), rule, loss })
    }

    /// Until when pods that run to completion are left alone.
    pub(super) fn jobs_until(&self, input: Input) -> Option<jiff::Timestamp> {
        Some(after(self.began?, input.record.plan.policy.wait_for_jobs?.duration()))
    }
}
