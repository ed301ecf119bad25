//! A drain or a rollback sends pods to nodes that existed before. Nodes with an unready DaemonSet
//! pod get a `PreferNoSchedule` taint, and evictions wait while there is no other node.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use jiff::Timestamp;

use super::EXAMINATION_INTERVAL;
use crate::checks::HEALTH_GATE;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Wait, after};
use crate::model::{Name, Node, Pod, TaintEffect};

#[derive(Default)]
pub(super) struct Destinations {
    examined_at: Option<Timestamp>,
    unfit: BTreeSet<Name>,
    /// While no node is fit: what is wrong with one of them, and since when.
    none_fit: Option<(Wait, Timestamp)>,
    has_tainted: bool,
}

impl Tick<'_> {
    /// Continues while pods may be evicted.
    pub(crate) fn await_healthy_nodes(&mut self) -> Flow {
        let plan = &self.record.plan;
        self.await_no_failure()?;
        self.await_stranded_pods()?;
        let has_new_nodes = plan.to().is_some() && !self.record.is_going_back();
        let is_examined = plan.watched && !has_new_nodes && plan.node_change().is_none();
        let Some(gates) = plan.gates().filter(|_| is_examined) else {
            return Continue(());
        };
        let due =
            self.memory.health.destinations.examined_at.map(|at| after(at, EXAMINATION_INTERVAL));
        if due.is_none_or(|due| due <= self.now && !self.memory.is_rehearsal) {
            self.examine_destinations();
        }
        if let Some((wait, since)) = self.memory.health.destinations.none_fit.clone() {
            let deadline = after(since, gates.grace.duration());
            if self.now >= deadline {
                return self
                    .stop("no schedulable node has its DaemonSets ready".into(), vec![wait]);
            }
            self.wake_by(Some(after(self.now, EXAMINATION_INTERVAL)));
            return self.wait_for(wait);
        }
        match self.has_tainted_unfit_nodes() {
            true => self.soft_taint_unfit_nodes(),
            false => Continue(()),
        }
    }

    /// A pod whose node has gone still says that it is ready, and would let a sibling be evicted.
    fn await_stranded_pods(&mut self) -> Flow {
        let (record, seen) = (self.record, self.seen);
        if !record.plan.watched || self.memory.is_rehearsal {
            return Continue(());
        }
        let is_counted_on = |pod: &&Arc<Pod>| {
            let has_moved =
                pod.workload().is_some_and(|it| record.progress.baseline.get(it).is_some());
            has_moved && pod.node.as_ref().is_some_and(|node| !seen.nodes.contains_key(node))
        };
        let pod = seen.stranded_pods().filter(is_counted_on).min_by_key(|pod| &pod.key);
        pod.and_then(|pod| Wait::stranded(pod)).map_or(Continue(()), |wait| self.wait_for(wait))
    }

    pub(crate) fn has_tainted_unfit_nodes(&self) -> bool {
        self.memory.health.destinations.has_tainted
    }

    pub(crate) fn soft_taint_unfit_nodes(&mut self) -> Flow {
        let unfit = self.memory.health.destinations.unfit.clone();
        self.soft_taint_where(|node| unfit.contains(&node.name))
    }

    fn examine_destinations(&mut self) {
        let (record, seen) = (self.record, self.seen);
        // An unready DaemonSet pod counts against a node only if that DaemonSet is ready elsewhere.
        let unready_daemon = |node: &Node| {
            seen.pods_on(&node.name).find(|pod: &&Arc<Pod>| {
                pod.is_daemon()
                    && pod.is_unready()
                    && seen.workload_members(&pod.subject()).available > 0
                    && !record.plan.accepts(HEALTH_GATE.id, &[pod.subject(), node.object()])
            })
        };
        let open =
            seen.nodes.values().filter(|n| n.ready && !n.unschedulable && !record.empties(n));
        let (mut unfit, mut first, mut has_fit) = (BTreeSet::new(), None, false);
        for node in open {
            match unready_daemon(node) {
                Some(pod) => {
                    unfit.insert(node.name.clone());
                    first.get_or_insert((node, pod));
                }
                None => has_fit |= self.takes_moving_pods(node),
            }
        }
        let destinations = &mut self.memory.health.destinations;
        let since = destinations.none_fit.take().map_or(self.now, |(_, since)| since);
        destinations.none_fit = first.filter(|_| !has_fit).map(|(node, pod)| {
            let (set, why) = (pod.subject(), pod.why_unready());
            let symptom =
                format!("pod {} of {set} on node {} is not ready{why}", pod.key.name, node.name);
            (Wait::Health { is_refusal: false, symptom, objects: vec![set, node.object()] }, since)
        });
        destinations.has_tainted |= !unfit.is_empty();
        (destinations.unfit, destinations.examined_at) = (unfit, Some(self.now));
    }

    /// Whether a pod that has yet to move tolerates the node's taints. Few tolerate a control-plane
    /// node's.
    fn takes_moving_pods(&self, node: &Node) -> bool {
        let pod = self.memory.drain.any_pod().and_then(|key| self.seen.pod(key));
        let mut barriers = node.taints.iter().filter(|t| t.effect != TaintEffect::PreferNoSchedule);
        barriers.all(|taint| pod.is_some_and(|pod| pod.shape.tolerates(taint)))
    }
}
