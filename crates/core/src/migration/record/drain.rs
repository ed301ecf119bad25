//! The record of `osstream drain`, which is never stored.

use std::sync::Arc;

use jiff::Timestamp;

use crate::migration::{Baseline, ClusterIds, Goal, Plan, Record};
use crate::model::{Members, Node, Pod, Snapshot};

/// A drain's cordons carry this and the second in which it began.
const MARK: &str = "drain-";

/// Tells which pods an earlier run on the same nodes left on their way.
#[derive(Clone, Copy)]
pub struct InFlight {
    began: Option<i64>,
}

impl InFlight {
    /// The marks of drains and of migrations both say when they began.
    pub fn on<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> Self {
        let began = |mark: &str| match mark.strip_prefix(MARK) {
            Some(second) => second.parse().ok(),
            None => Plan::began_at(mark).map(Timestamp::as_second),
        };
        let cordoned = nodes.filter(|node| node.unschedulable);
        Self { began: cordoned.filter_map(|node| began(node.cordoned_by.as_ref()?)).min() }
    }

    fn is_since(self, time: Option<Timestamp>) -> bool {
        self.began.zip(time).is_some_and(|(began, time)| time.as_second() >= began)
    }

    fn is_replacement(self, pod: &Pod) -> bool {
        pod.is_movable() && pod.is_unready() && self.is_since(pod.created)
    }

    /// Whether it is a replacement that needs only time.
    pub fn is_starting(self, pod: &Pod) -> bool {
        self.is_replacement(pod) && pod.is_starting()
    }

    /// Whether these pods are fewer, or more, than usual only because one of them is moving.
    pub(crate) fn includes(self, members: &Members) -> bool {
        let is_moving = |pod: &Arc<Pod>| pod.terminating || self.is_starting(pod);
        members.surged > 0 || (self.began.is_some() && members.pods().any(is_moving))
    }
}

impl Record {
    /// Where an earlier drain cordoned the nodes, replacements that are unready or were refused
    /// count as pods that were ready. Otherwise running again would pass without them.
    pub fn for_drain(plan: Plan, seen: &Snapshot, now: Timestamp) -> Self {
        let mut record = Self::new("", ClusterIds::default(), plan, Goal::Migrate);
        let is_drained =
            |node: &Node| node.cordoned_by.as_ref().is_some_and(|it| it.starts_with(MARK));
        let earlier =
            InFlight::on(seen.nodes.values().filter(|it| record.empties(it) && is_drained(it)));
        record.id = format!("{MARK}{}", earlier.began.unwrap_or(now.as_second())).into();
        let baseline = &mut record.progress.baseline;
        for pod in seen.pods().filter(|pod| earlier.is_replacement(pod)) {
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
