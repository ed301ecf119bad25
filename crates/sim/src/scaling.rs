//! Workloads and pools that change their size and get it back.

use std::sync::Arc;

use osstream_core::migration::Outcome;
use osstream_core::model::{
    Autoscaler, Autoscaling, Budget, Name, Node, NodePool, Object, ObjectRef, Pod, Workload, labels,
};

use crate::cluster::Cluster;

impl Cluster {
    pub(crate) fn scale(
        &mut self,
        object: &ObjectRef,
        from: Autoscaling,
        to: Autoscaling,
    ) -> Outcome {
        if let Some(workload) = self.state.workloads.get(object) {
            if workload.replicas == from.min {
                self.set_replicas(object, to.min);
            }
            return Outcome::Done;
        }
        let Some(autoscaler) = self.state.autoscalers.get(&object.key()).cloned() else {
            return Outcome::Gone;
        };
        if autoscaler.range == from {
            self.put(Object::Autoscaler(Arc::new(Autoscaler {
                range: to,
                ..(*autoscaler).clone()
            })));
            let replicas = self.state.workloads.get(&autoscaler.target).map_or(0, |w| w.replicas);
            self.set_replicas(&autoscaler.target, replicas.max(to.min).min(to.max));
        }
        Outcome::Done
    }

    /// Scales a Deployment, as anyone might. Pods that are not ready are the first to go.
    pub fn set_replicas(&mut self, object: &ObjectRef, replicas: u32) {
        let Some(workload) = self.state.workloads.get(object).cloned() else { return };
        self.put(Object::Workload(Arc::new(Workload { replicas, ..(*workload).clone() })));
        let mut pods: Vec<_> = self.state.workload_members(object).pods().cloned().collect();
        pods.sort_by_key(|pod| (pod.terminating, !pod.ready));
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

    /// Takes nodes that are about to go out of their pools' status.
    pub(crate) fn discount(&mut self, nodes: &[Name]) {
        for pool in self.state.node_pools.values().cloned().collect::<Vec<_>>() {
            let is_its = |name: &&Name| {
                self.state.nodes.get(*name).is_some_and(|node| node.pool() == Some(&pool.key.name))
            };
            let available =
                pool.available.saturating_sub(nodes.iter().filter(is_its).count() as u32);
            if available != pool.available {
                self.put(Object::NodePool(Arc::new(NodePool { available, ..(*pool).clone() })));
            }
        }
    }

    /// A pool that has shrunk can grow again, with machines like those that it had.
    pub(crate) fn keep_spares_like(&mut self, nodes: &[Name]) {
        let spare = |node: &Arc<Node>| {
            let name: Name = format!("{}-again", node.name).into();
            let mut taints = node.taints.clone();
            taints.retain(|taint| &*taint.key != labels::STEER_AWAY);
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
        self.unborn.extend(nodes.iter().filter_map(|name| self.state.nodes.get(name)).map(spare));
    }
}
