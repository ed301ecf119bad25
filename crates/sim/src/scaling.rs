//! Surges, and the scaling of workloads and pools.

use std::sync::Arc;

use osstream_core::migration::Outcome;
use osstream_core::model::{Budget, Key, Name, Node, Object, ObjectRef, Pod, Workload, labels};

use crate::cluster::Cluster;
use crate::store::Store;

impl Cluster {
    /// A surge takes a pod out of its ReplicaSet, which then creates a replacement. If the pod is
    /// put back, the ReplicaSet has one too many and deletes one.
    pub(crate) fn surge(&mut self, key: &Key, uid: &Name, start: bool) -> Outcome {
        let Some(pod) = self.state.pod(key).filter(|pod| pod.uid == *uid).cloned() else {
            return Outcome::Gone;
        };
        if pod.surged == start || pod.terminating {
            return Outcome::Done;
        }
        self.availability_of(&pod);
        self.put(Object::Pod(Arc::new(Pod { surged: start, ..(*pod).clone() })));
        match self.state.workload_of(&pod).filter(|_| !start) {
            Some(workload) => self.set_replicas(&pod.subject(), workload.replicas),
            None => _ = self.replace(&pod),
        }
        Outcome::Done
    }

    /// Scales a Deployment. A scale-down deletes unready pods first.
    pub fn set_replicas(&mut self, object: &ObjectRef, replicas: u32) {
        let Some(workload) = self.state.workloads.get(object).cloned() else { return };
        self.put(Object::Workload(Arc::new(Workload { replicas, ..(*workload).clone() })));
        let mut pods: Vec<_> = self.state.workload_members(object).pods().cloned().collect();
        pods.retain(|pod| !pod.surged);
        pods.sort_by_key(|pod| (pod.terminating, !pod.ready, pod.created));
        let Some(model) = pods.first().cloned() else { return };
        pods.retain(|pod| !pod.terminating);
        for _ in pods.len()..replicas as usize {
            self.replace(&model);
        }
        for pod in pods.iter().skip(replicas as usize) {
            self.put(Object::Pod(Arc::new(Pod { terminating: true, ..(**pod).clone() })));
            self.stop_pod(pod);
        }
        for budget in self.state.budgets_of(&model).into_iter().cloned().collect::<Vec<_>>() {
            let status = Some(self.state.computed_status(&budget));
            self.put(Object::Budget(Arc::new(Budget { status, ..(*budget).clone() })));
        }
    }

    /// A pool that has shrunk can grow again, with machines like those that it had.
    pub(crate) fn allow_regrowth(&mut self, nodes: &[Name]) {
        let spare = |node: &Arc<Node>| {
            let name: Name = format!("{}-again", node.name).into();
            let mut taints = node.taints.clone();
            taints.retain(|taint| &*taint.key != labels::SOFT_TAINT);
            Arc::new(Node {
                labels: node.labels.with(labels::HOSTNAME, name.clone()),
                uid: name.clone(),
                name,
                taints,
                unschedulable: false,
                cordoned_by: None,
                ..Node::clone(node)
            })
        };
        self.future_nodes
            .extend(nodes.iter().filter_map(|name| self.state.nodes.get(name)).map(spare));
    }
}
