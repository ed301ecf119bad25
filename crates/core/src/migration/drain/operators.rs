//! Takes an operator's pods from one node at a time, and from the next only once its application
//! has recovered.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Drain, Input};
use crate::migration::Wait;
use crate::model::{Name, ObjectRef, Pod, Snapshot};

/// By application: the node that its pods are leaving, and the workloads of those pods.
#[derive(Default)]
pub(super) struct Turns(FxHashMap<ObjectRef, (Name, BTreeSet<ObjectRef>)>);

impl Turns {
    /// Records that the pod is being evicted.
    pub(super) fn sent(&mut self, seen: &Snapshot, pod: &Pod) {
        let Some((application, node)) = application(seen, pod).zip(pod.node.clone()) else {
            return;
        };
        let turn = self.0.entry(application).or_default();
        if turn.0 != node {
            *turn = (node, BTreeSet::new());
        }
        turn.1.insert(pod.subject());
    }
}

/// The first of the pod's applications stands for them all.
fn application(seen: &Snapshot, pod: &Pod) -> Option<ObjectRef> {
    seen.applications_of(pod).first().filter(|_| pod.is_available()).map(|it| it.object.clone())
}

impl Drain {
    pub(super) fn operator_objection(&self, input: Input, pod: &Pod) -> Option<Wait> {
        let Input { record, seen, .. } = input;
        let application =
            application(seen, pod).filter(|_| record.plan.watched && !record.is_going_back())?;
        let turn = self.turns.0.get(&application);
        if turn.is_some_and(|(node, _)| pod.node.as_ref() == Some(node)) {
            return None;
        }
        // A status lags, so the pods that have just left are looked at too. Where they share a
        // workload with this pod, that workload's own limit covers them.
        let is_away = |workload: &&ObjectRef| {
            let members = seen.workload_members(workload);
            **workload != pod.subject()
                && (self.is_leaving(seen, workload)
                    || (members.available == 0 && !members.is_empty()))
        };
        let away = turn.and_then(|(_, workloads)| workloads.iter().find(is_away));
        let away = away.filter(|_| {
            !record
                .plan
                .accepts(crate::checks::operators::UNHEALTHY.id, std::slice::from_ref(&application))
        });
        match away {
            Some(workload) => Some(Wait::Application {
                predicate: format!("waits for {workload} to be back"),
                application,
            }),
            None => seen
                .applications_of(pod)
                .into_iter()
                .find_map(|it| record.ailment(seen, &it.object)),
        }
    }
}
