//! How many pods under one budget, or of one workload without a budget, may be evicted now.

use std::time::Duration;

use jiff::Timestamp;

use super::{Limit, Queue};
use crate::migration::{Baseline, Record, after};
use crate::model::{Budget, ObjectRef, Pod, PodPhase, Snapshot};

/// A workload that starts with a quarter already down may only be starting up. It gets this long
/// to recover, beyond what its pods took to start. After that it moves one pod at a time, or it
/// would never move.
const RECOVERY_TIME: Duration = Duration::from_secs(30);
/// A longer one more likely shows a pod that failed for a while.
const LONGEST_START: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(super) struct Allowance {
    pub available: usize,
    /// Running pods that are not ready may leave too.
    unready: bool,
    /// How many available pods must remain.
    pub floor: u32,
    pub grows_at: Option<Timestamp>,
}

impl Allowance {
    /// The eviction API consults no budget for a Pending pod.
    pub(crate) fn admits_unavailable(&self, pod: &Pod) -> bool {
        self.unready || pod.phase == PodPhase::Pending
    }
}

impl Queue {
    pub(super) fn allowance(
        &mut self,
        limit: &Limit,
        record: &Record,
        seen: &Snapshot,
        now: Timestamp,
    ) -> Allowance {
        if let Limit::Workload(workload) = limit {
            self.peak = self.peak.max(seen.workload_members(workload).available);
        }
        self.current_allowance(limit, record, seen, now)
    }

    pub(super) fn current_allowance(
        &self,
        limit: &Limit,
        record: &Record,
        seen: &Snapshot,
        now: Timestamp,
    ) -> Allowance {
        let mut allowance = match limit {
            Limit::Budget(key) => seen.budget(key).map(|b| explicit(b, seen)).unwrap_or_default(),
            Limit::Workload(workload) => self.implicit(workload, record, seen, now),
        };
        let still_counted = |key| seen.pod(key).is_some_and(|pod| pod.is_available());
        let asked = self.asked.iter().filter(|key| still_counted(key)).count();
        allowance.available = allowance.available.saturating_sub(asked);
        allowance
    }

    /// For a workload without a budget: a quarter of its replicas may be down, and at least one.
    fn implicit(
        &self,
        workload: &ObjectRef,
        record: &Record,
        seen: &Snapshot,
        now: Timestamp,
    ) -> Allowance {
        let waived =
            record.plan.accepts(crate::checks::IMPLICIT_BUDGET.id, std::slice::from_ref(workload));
        let mut pods = seen.workload_members(workload).pods();
        if waived || pods.next().is_none_or(|pod| !seen.must_come_back(pod)) {
            return Allowance { available: usize::MAX, unready: true, ..Allowance::default() };
        }
        let best = self.peak.max(record.progress.baseline.get(workload).unwrap_or(0));
        let wanted = Baseline::wanted(seen, workload)
            .unwrap_or_else(|| Baseline::unfinished(seen, workload, best));
        let mut floor = wanted.saturating_sub((wanted / 4).max(1));
        let mut grows_at = None;
        if best <= floor {
            let starts = seen.workload_members(workload).pods().filter_map(|pod| pod.start_seconds);
            let start = Duration::from_secs(starts.max().unwrap_or(0).into()).min(LONGEST_START);
            let recovered_by = after(self.opened, RECOVERY_TIME + start);
            match now < recovered_by {
                true => grows_at = Some(recovered_by),
                false => floor = best.saturating_sub(1),
            }
        }
        // After a scale-down we may still see pods that their controller has already ended.
        let ready = seen.workload_members(workload).available;
        let staying = if wanted > 0 { ready.min(wanted) } else { ready };
        let available = staying.saturating_sub(floor) as usize;
        Allowance { available, unready: true, floor, grows_at }
    }
}

/// For a PodDisruptionBudget. The API server decides; this only avoids requests that it would
/// refuse. Ready pods are counted as well, since the budget's status lags behind them.
fn explicit(budget: &Budget, seen: &Snapshot) -> Allowance {
    let Some(status) = budget.status else {
        return Allowance { unready: budget.always_allows_unhealthy, ..Allowance::default() };
    };
    let spare = seen.budget_members(&budget.key).available.saturating_sub(status.desired_healthy);
    let is_met = status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
    Allowance {
        available: spare.min(status.disruptions_allowed) as usize,
        unready: budget.always_allows_unhealthy || is_met || status.disruptions_allowed > 0,
        floor: status.desired_healthy,
        grows_at: None,
    }
}
