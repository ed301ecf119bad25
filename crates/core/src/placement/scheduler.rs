//! The scheduler of the in-memory cluster on which moves are rehearsed.

use std::fmt;
use std::sync::Arc;

use super::class::Classifier;
use super::node_set::NodeId;
use super::state::{Obstacle, Resident, SchedulerState, with_attach_limits};
use crate::model::{Change, Name, Object, Pod, Snapshot};

/// The scheduler picks the best of this many nodes. As in kube-scheduler on a large cluster, the
/// next search starts where this one ended, which keeps the load even.
const NODES_COMPARED: usize = 16;

/// Why no node takes a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unschedulable(pub(crate) Vec<Obstacle>);

impl fmt::Display for Unschedulable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(", or "))
    }
}

impl std::error::Error for Unschedulable {}

pub struct Scheduler {
    state: SchedulerState,
    classifier: Classifier,
    /// A claim, volume, StorageClass or namespace changed, which can change pods' classes. That is
    /// rare, so the next `place` rebuilds everything.
    outdated: bool,
    found: Vec<NodeId>,
}

impl Scheduler {
    pub fn new(snapshot: &Snapshot) -> Self {
        Self::including(snapshot, None)
    }

    fn including(snapshot: &Snapshot, newcomer: Option<&Pod>) -> Self {
        let (mut state, mut classifier) = (SchedulerState::new(), Classifier::default());
        for node in snapshot.nodes.values() {
            let id = state.node_id(&node.name);
            state.set_node(id, Some(with_attach_limits(snapshot, node)));
        }
        for pod in snapshot.pods().map(|pod| &**pod).chain(newcomer) {
            classifier.learn(&mut state, &pod.key.namespace, &pod.shape);
        }
        for workload in snapshot.workloads.values() {
            if let Some(template) = &workload.template {
                classifier.learn(&mut state, &workload.object.namespace, &template.shape);
            }
        }
        let mut scheduler = Self { state, classifier, outdated: false, found: Vec::new() };
        snapshot.pods().for_each(|pod| scheduler.count(snapshot, pod, true));
        scheduler
    }

    /// Must be called after each change to the snapshot.
    pub fn observe(&mut self, snapshot: &Snapshot, change: &Change) {
        match (&change.before, &change.after) {
            _ if self.outdated => {}
            (Some(Object::Pod(a)), Some(Object::Pod(b))) if schedule_alike(a, b) => {}
            (before, after) => {
                for (version, present) in [(before, false), (after, true)] {
                    match version {
                        Some(Object::Pod(pod)) => self.count(snapshot, pod, present),
                        Some(_) if !present && after.is_some() => {}
                        Some(Object::Node(node)) => self.refresh(snapshot, &node.name),
                        Some(Object::CsiNode(node)) => self.refresh(snapshot, &node.name),
                        Some(
                            Object::Claim(_)
                            | Object::Volume(_)
                            | Object::StorageClass(_)
                            | Object::Namespace(_),
                        ) => self.outdated = true,
                        _ => {}
                    }
                }
            }
        }
    }

    /// Chooses a lightly loaded node for an unbound pod. The caller binds the pod.
    pub fn place(&mut self, snapshot: &Snapshot, pod: &Pod) -> Result<Name, Unschedulable> {
        self.classifier.learn(&mut self.state, &pod.key.namespace, &pod.shape);
        if self.outdated || self.classifier.is_outdated() {
            *self = Self::including(snapshot, Some(pod));
        }
        let class = self.classifier.classify(&mut self.state, snapshot, pod);
        self.state.candidates(class, NODES_COMPARED, &mut self.found);
        let best = self.state.best(class, &self.found);
        match best.and_then(|node| self.state.nodes.node(node)) {
            Some(node) => Ok(node.name.clone()),
            None => Err(Unschedulable(self.state.obstacles(class))),
        }
    }

    /// The pods that would be preempted for one that [`Self::place`] has just refused.
    pub fn victims(&mut self, snapshot: &Snapshot, pod: &Pod) -> Vec<Arc<Pod>> {
        let Self { state, classifier, .. } = self;
        let class = classifier.classify(state, snapshot, pod);
        let found = state.preemption(class, |state, node| {
            let name = state.nodes.node(node).map(|node| node.name.clone()).unwrap_or_default();
            let pods = snapshot.pods_on(&name).filter(|pod| pod.is_movable() && !pod.terminating);
            pods.map(|pod| (pod.clone(), classifier.classify(state, snapshot, pod))).collect()
        });
        found.into_iter().flat_map(|(_, victims)| victims).map(|(pod, _)| pod).collect()
    }

    fn refresh(&mut self, snapshot: &Snapshot, name: &Name) {
        let id = self.state.node_id(name);
        let node = snapshot.nodes.get(name).map(|node| with_attach_limits(snapshot, node));
        self.state.set_node(id, node);
    }

    fn count(&mut self, snapshot: &Snapshot, pod: &Pod, present: bool) {
        let Some(node) = pod.node.as_ref().filter(|_| !pod.is_finished()) else { return };
        let node = self.state.node_id(node);
        let class = self.classifier.classify(&mut self.state, snapshot, pod);
        let resident = Resident { class, terminating: pod.terminating };
        match present {
            true => self.state.add(node, resident),
            false => self.state.remove(node, resident),
        }
    }
}

fn schedule_alike(a: &Pod, b: &Pod) -> bool {
    (&a.node, a.terminating, a.is_finished()) == (&b.node, b.terminating, b.is_finished())
        && Arc::ptr_eq(&a.shape, &b.shape)
        && (&a.labels, &a.claims) == (&b.labels, &b.claims)
}
