//! Which of a move's workloads serve less than before, or not at all.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::checks::NOT_AS_READY;
use crate::migration::{Record, Wait};
use crate::model::{Coverage, Kind, ObjectRef, Pod, Snapshot};

/// A workload that has no ready pod, and had one before the move.
#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub workload: ObjectRef,
    pub cause: Option<String>,
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is down", self.workload)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// A workload that serves with fewer pods than it needs.
struct Shortfall<'a> {
    workload: ObjectRef,
    serving: u32,
    needed: u32,
    /// Pods that report ready from a node that is gone or not ready.
    stranded: Vec<&'a Pod>,
}

impl Record {
    fn shortfalls<'a>(&'a self, seen: &'a Snapshot) -> impl Iterator<Item = Shortfall<'a>> {
        let baseline = &self.progress.baseline;
        let mut stranded: FxHashMap<_, Vec<&Pod>> = FxHashMap::default();
        // The source must show every node before a missing one means anything.
        for pod in seen.stranded_pods().filter(|_| *seen.coverage(Kind::Node) == Coverage::Complete)
        {
            stranded.entry(pod.subject()).or_default().push(pod);
        }
        let shows_pods = *seen.coverage(Kind::Pod) == Coverage::Complete;
        baseline.workloads().take_while(move |_| shows_pods).filter_map(move |workload| {
            let stranded = stranded.remove(&workload).unwrap_or_default();
            let serving =
                seen.workload_members(&workload).available.saturating_sub(stranded.len() as u32);
            let needed = baseline.needed(seen, &workload);
            (serving < needed).then_some(Shortfall { workload, serving, needed, stranded })
        })
    }

    pub fn outages(&self, seen: &Snapshot) -> Vec<Outage> {
        let down =
            self.shortfalls(seen).filter(|it| it.serving == 0 && &*it.workload.kind != "Job");
        let outage = |Shortfall { workload, stranded, .. }| {
            let lost = stranded.first().and_then(|pod| Wait::stranded(pod));
            let cause = (lost
                .or_else(|| Wait::not_created(seen, &workload))
                .map(|w| w.to_string()))
            .or_else(|| {
                let pod = seen.workload_members(&workload).pods().find(|pod| pod.is_unready())?;
                Some(format!("pod {} is not ready{}", pod.key.name, pod.why_unready()))
            });
            Outage { workload, cause }
        };
        down.map(outage).collect()
    }

    /// The pods that workloads count on, and that are on a node that is gone or not ready.
    pub(crate) fn stranded(&self, seen: &Snapshot) -> Vec<Wait> {
        let unaccepted = (self.shortfalls(seen))
            .filter(|it| !self.plan.accepts(NOT_AS_READY.id, std::slice::from_ref(&it.workload)));
        unaccepted.flat_map(|it| it.stranded).filter_map(Wait::stranded).collect()
    }

    /// Each workload that is less ready than before, unless a person has accepted that.
    pub(crate) fn unready_workloads(&self, seen: &Snapshot) -> Vec<Wait> {
        let wait = |Shortfall { workload, serving, needed, stranded }| {
            let lost = stranded.first().and_then(|pod| Wait::stranded(pod));
            lost.unwrap_or_else(|| Wait::shortfall(seen, workload, serving, needed))
        };
        (self.shortfalls(seen))
            .filter(|it| !self.plan.accepts(NOT_AS_READY.id, std::slice::from_ref(&it.workload)))
            .map(wait)
            .collect()
    }
}
