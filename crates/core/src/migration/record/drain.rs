//! The record of `osstream drain`, which is never stored.

use jiff::Timestamp;

use crate::migration::{Baseline, ClusterIds, Goal, Plan, Record};
use crate::model::{Node, Snapshot};
use crate::spec::{DRAIN_MARK, InFlight};

impl Record {
    /// If an earlier run cordoned the nodes, its replacements that are unready or were never
    /// created count toward the baseline. Otherwise a second run would succeed without them.
    pub fn for_drain(plan: Plan, seen: &Snapshot, now: Timestamp) -> Self {
        let mut record = Self::new("", ClusterIds::default(), plan, Goal::Migrate);
        let is_drained =
            |node: &Node| node.cordoned_by.as_ref().is_some_and(|it| it.starts_with(DRAIN_MARK));
        let earlier =
            InFlight::on(seen.nodes.values().filter(|it| record.empties(it) && is_drained(it)));
        record.id = format!("{DRAIN_MARK}{}", earlier.began.unwrap_or(now.as_second())).into();
        let baseline = &mut record.progress.baseline;
        for pod in seen.pods().filter(|pod| earlier.is_replacement(pod) && seen.must_come_back(pod))
        {
            if let Some(workload) = pod.workload().filter(|w| seen.workload_members(w).surged == 0)
            {
                *baseline.note(seen, workload) += 1;
            }
        }
        for event in seen.failed_creates.values() {
            let owner = seen.workloads.get(&event.controller).and_then(|set| set.owner.as_ref());
            let workload =
                owner.filter(|it| &*it.kind == "Deployment").unwrap_or(&event.controller);
            if seen.failed_creates_of(workload).all(|event| earlier.is_since(Some(event.first)))
                && let Some(wanted) = Baseline::wanted(seen, workload)
            {
                *baseline.note(seen, workload) = wanted;
            }
        }
        record
    }
}
