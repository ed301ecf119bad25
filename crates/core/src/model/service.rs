//! Services, and the webhooks and APIServices that the API server calls through them.

use std::sync::Arc;

use super::{Key, Kind, Labels, ObjectRef, Pod, Snapshot};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub key: Key,
    /// An empty one selects no pod.
    pub selector: Labels,
    /// It listens on port 53.
    pub is_dns: bool,
}

impl Service {
    pub fn selects(&self, pod: &Pod) -> bool {
        self.key.namespace == pod.key.namespace
            && !self.selector.is_empty()
            && self.selector.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
    }
}

/// A webhook configuration or an APIService.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiExtension {
    pub object: ObjectRef,
    /// The Services without which the API server fails requests.
    pub services: Vec<Key>,
}

impl Snapshot {
    pub fn services_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Service>> {
        let namespace = &pod.key.namespace;
        let from = self.services.range(Key::new(namespace.clone(), "")..);
        let nearby = from.take_while(move |(key, _)| key.namespace == *namespace);
        nearby.map(|(_, service)| service).filter(|service| service.selects(pod))
    }

    /// Whether a Service selects the pod. Also true if the Services of its namespace were not read.
    pub fn is_called(&self, pod: &Pod) -> bool {
        !self.coverage(Kind::Service).includes(&pod.key.namespace)
            || self.services_of(pod).next().is_some()
    }

    /// The Services that other pods need in order to start: DNS, webhooks that fail closed, and
    /// aggregated APIs.
    pub fn critical_services(&self) -> impl Iterator<Item = &Arc<Service>> {
        let called = self.api_extensions.values().flat_map(|extension| &extension.services);
        (called.filter_map(|key| self.services.get(key)))
            .chain(self.services.values().filter(|service| service.is_dns))
    }
}
