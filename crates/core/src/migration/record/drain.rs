//! The record of `osstream drain`, which is never stored.

use jiff::Timestamp;

use crate::migration::{ClusterIds, Goal, Plan, Record};
use crate::model::Snapshot;

/// A drain's cordons carry this and the second in which it began.
const MARK: &str = "drain-";

impl Record {
    /// Where an earlier drain cordoned the nodes, its unready replacements count as pods that
    /// were ready. Otherwise running again would pass with them Pending, or evict one more.
    pub fn for_drain(plan: Plan, seen: &Snapshot, now: Timestamp) -> Self {
        let mut record = Self::new("", ClusterIds::default(), plan, Goal::Migrate);
        let cordoned =
            seen.nodes.values().filter(|node| node.unschedulable && record.empties(node));
        let began = cordoned
            .filter_map(|node| node.cordoned_by.as_ref()?.strip_prefix(MARK)?.parse::<i64>().ok())
            .min();
        record.id = format!("{MARK}{}", began.unwrap_or(now.as_second())).into();
        let Some(began) = began else { return record };
        let is_unready = |pod: &&std::sync::Arc<crate::model::Pod>| {
            pod.is_movable() && !pod.ready && !pod.terminating
        };
        for pod in seen.pods().filter(is_unready) {
            let is_replacement = pod.created.is_some_and(|created| created.as_second() >= began);
            if let Some(workload) = pod.workload().filter(|_| is_replacement) {
                *record.progress.baseline.note(seen, workload) += 1;
            }
        }
        record
    }
}
