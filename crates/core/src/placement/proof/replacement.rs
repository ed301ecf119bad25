//! The scheduling requirements of the pod that will replace an evicted one.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Pod, PodShape, Snapshot};

/// Merges two sources: the running pod, which shows what admission adds, and its controller's
/// template, which shows what has changed since the pod was created.
#[derive(Default)]
pub(crate) struct Replacements(FxHashMap<(usize, usize), Arc<PodShape>>);

impl Replacements {
    pub(crate) fn shape(&mut self, snapshot: &Snapshot, pod: &Pod) -> Arc<PodShape> {
        let controller = pod.owner.as_ref().and_then(|o| snapshot.workloads.get(&o.controller));
        let template = controller.and_then(|controller| controller.template.as_ref());
        let Some(template) = template.filter(|_| pod.node.is_some()) else {
            return pod.shape.clone();
        };
        let addresses = (Arc::as_ptr(&pod.shape) as usize, Arc::as_ptr(&template.shape) as usize);
        let shape = self.0.entry(addresses).or_insert_with(|| {
            let merged = merged(&pod.shape, &template.shape);
            if merged == *pod.shape { pod.shape.clone() } else { Arc::new(merged) }
        });
        shape.clone()
    }
}

fn merged(running: &PodShape, template: &PodShape) -> PodShape {
    fn fill<T: Clone>(own: &mut Vec<T>, template: &[T]) {
        if own.is_empty() {
            own.extend_from_slice(template);
        }
    }
    let mut shape = running.clone();
    shape.requests.raise_to(&template.requests);
    shape.node_selector = (running.node_selector.iter().chain(template.node_selector.iter()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    shape.node_affinity = shape.node_affinity.or_else(|| template.node_affinity.clone());
    let added = template.tolerations.iter().filter(|t| !running.tolerations.contains(t));
    shape.tolerations.extend(added.cloned());
    fill(&mut shape.affinity, &template.affinity);
    fill(&mut shape.anti_affinity, &template.anti_affinity);
    fill(&mut shape.spread, &template.spread);
    fill(&mut shape.host_ports, &template.host_ports);
    shape
}
