//! The operators that move their own pods, as [`Eviction`] describes each.

use std::collections::BTreeSet;
use std::sync::Arc;

use osstream_core::migration::Outcome;
use osstream_core::model::{Budget, Eviction, Key, Name, Object, ObjectRef, Pod, Snapshot, labels};
use rustc_hash::FxHashMap;

use crate::cluster::Cluster;
use crate::store::Store;

pub(crate) struct Operators {
    workloads: BTreeSet<ObjectRef>,
    /// For each pod that a live migration has started, the one that it takes over from.
    sources: FxHashMap<Key, Key>,
}

impl Operators {
    pub fn of(seen: &Snapshot) -> Self {
        let pods = seen.pods().filter(|pod| pod.operator.is_some() && !pod.is_daemon());
        Self { workloads: pods.map(|pod| pod.subject()).collect(), sources: FxHashMap::default() }
    }
}

/// The pod's node, or the one that it waits for.
fn home(pod: &Pod) -> Option<&Name> {
    pod.shape.node_selector.get(labels::HOSTNAME).or(pod.node.as_ref())
}

impl Cluster {
    /// The answer of an operator's webhook, if that refuses the eviction.
    pub(crate) fn intercept_eviction(&mut self, pod: &Arc<Pod>) -> Option<Outcome> {
        let mut siblings = self.state.workload_members(pod.workload()?).pods();
        let is_settled =
            pod.operator.is_some() && siblings.all(|it| it.is_available() || it.is_finished());
        drop(siblings);
        let cause = match self.state.eviction_of(pod) {
            Eviction::Refused(advice) => advice.why,
            eviction if !eviction.is_started_by_asking() || !pod.ready => return None,
            eviction => {
                if is_settled && eviction == Eviction::StartsRestart {
                    self.delete_pod(pod);
                } else if is_settled {
                    self.note_eviction(pod);
                    let target = self.replace(pod)?;
                    self.operators.sources.insert(target, pod.key.clone());
                }
                "its operator is moving it".into()
            }
        };
        Some(Outcome::Busy { cause, retry_after: None })
    }

    /// Ends the live migration that this ready pod is the target of.
    pub(crate) fn end_migration(&mut self, target: &Key) {
        let source = self.operators.sources.remove(target).and_then(|it| self.state.pod(&it));
        self.delete_if_found(source.cloned().map(Object::Pod));
    }

    /// What the operators do about cordoned nodes.
    pub(crate) fn operate(&mut self) {
        let members =
            self.operators.workloads.iter().flat_map(|it| self.state.workload_members(it).pods());
        for pod in members.cloned().collect::<Vec<_>>() {
            match self.state.eviction_of(&pod) {
                Eviction::AfterSwitchover { label } => self.switch_over(&pod, label),
                Eviction::BudgetOpens => self.open_budget(&pod),
                _ => {}
            }
        }
    }

    fn is_cordoned(&self, pod: &Pod) -> bool {
        home(pod).and_then(|node| self.state.nodes.get(node)).is_some_and(|it| it.unschedulable)
    }

    /// It waits until every standby is ready on a schedulable node.
    fn switch_over(&mut self, primary: &Pod, label: &'static str) {
        let members = self.state.workload_members(&primary.subject()).pods();
        let standbys: Vec<_> = members.filter(|it| it.key != primary.key).cloned().collect();
        let is_safe = |pod: &Arc<Pod>| pod.is_available() && !self.is_cordoned(pod);
        if let Some(standby) =
            standbys.first().filter(|_| self.is_cordoned(primary) && standbys.iter().all(is_safe))
        {
            for (pod, other) in [(primary, &**standby), (standby, primary)] {
                let role = other.labels.get(label).cloned().unwrap_or_default();
                self.put(Object::Pod(Arc::new(Pod {
                    labels: pod.labels.with(label, role),
                    ..pod.clone()
                })));
            }
        }
    }

    /// Lets the pods of one cordoned node go: the node of a pod that is down, or else the first.
    fn open_budget(&mut self, pod: &Pod) {
        let Some(budget) = self.state.budgets_of(pod).first().copied().cloned() else { return };
        let members = || self.state.budget_members(&budget.key).pods();
        let down = members().find(|it| !it.is_available());
        let opened =
            down.or_else(|| members().find(|it| self.is_cordoned(it))).and_then(|it| home(it));
        let others = members().filter(|it| !it.terminating && home(it) != opened).count() as u32;
        let mut status = self.state.computed_status(&budget);
        status.desired_healthy = status.desired_healthy.min(others);
        status.disruptions_allowed = status.current_healthy.saturating_sub(status.desired_healthy);
        if budget.status != Some(status) {
            self.put(Object::Budget(Arc::new(Budget {
                status: Some(status),
                ..(*budget).clone()
            })));
        }
    }
}
