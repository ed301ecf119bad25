//! Services, and the webhooks and APIServices that the API server calls through them.

use std::sync::Arc;

use super::snapshot::in_namespace;
use super::{Key, Kind, Labels, Name, ObjectRef, Pod, Selector, Snapshot};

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

/// A webhook configuration, an admission policy or an APIService.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiExtension {
    pub object: ObjectRef,
    /// The Services without which the API server fails requests.
    pub services: Vec<Key>,
    pub hooks: Vec<Hook>,
}

/// A webhook or an admission policy that sees pods being created or evicted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hook {
    pub name: Name,
    pub service: Option<Key>,
    pub fails_closed: bool,
    pub sees_creations: bool,
    pub sees_evictions: bool,
    pub namespaces: Selector,
    pub objects: Selector,
    /// It has `matchConditions`, which are not evaluated, and may exempt any pod.
    pub has_conditions: bool,
}

impl Hook {
    /// Whether its selectors match the pod. A namespace that was not read has no label but its name.
    pub fn matches(&self, seen: &Snapshot, pod: &Pod) -> bool {
        let namespace = &pod.key.namespace;
        let labels = || {
            let known = seen.namespaces.get(namespace).map(|it| it.labels.clone());
            known.unwrap_or_default().with("kubernetes.io/metadata.name", namespace.clone())
        };
        self.objects.matches(&pod.labels)
            && (self.namespaces.0.is_empty() || self.namespaces.matches(&labels()))
    }
}

impl Snapshot {
    pub fn services_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Service>> {
        in_namespace(&self.services, &pod.key.namespace).filter(|service| service.selects(pod))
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
