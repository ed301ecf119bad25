//! What a pod asks of a node, summed as the scheduler sums it.

use osstream_core::model::{Name, Resources};

use super::meta::Condition;
use super::pod::PodStatus;
use super::scalar::{Map, Quantity};
use super::shape::{Container, PodSpec};

pub type Amounts = Map<Quantity>;

wire! {
    struct Requirements { requests: Amounts, limits: Amounts }
}

impl Amounts {
    fn merge(&mut self, other: &Self, combine: impl Fn(u128, u128) -> u128) {
        for (resource, amount) in &other.0 {
            match self.0.iter_mut().find(|(known, _)| known == resource) {
                Some((_, total)) => total.0 = combine(total.0, amount.0),
                None => self.0.push((resource.clone(), *amount)),
            }
        }
    }

    fn add(&mut self, other: &Self) {
        self.merge(other, u128::saturating_add);
    }

    fn raise_to(&mut self, other: &Self) {
        self.merge(other, u128::max);
    }

    fn fill_from(&mut self, other: &Self) {
        self.merge(other, |own, _| own);
    }

    pub fn model(&self) -> Resources {
        let is_cpu = |name: &str| matches!(name, Resources::CPU | "requests.cpu" | "limits.cpu");
        let in_units = |(resource, Quantity(milli)): &(Name, Quantity)| {
            let amount = if is_cpu(resource) { *milli } else { milli.div_ceil(1000) };
            (resource.clone(), i64::try_from(amount).unwrap_or(i64::MAX))
        };
        self.0.iter().map(in_units).collect()
    }
}

/// `status` tells what a running pod holds while it is resized in place.
pub fn of_pod(spec: &PodSpec, status: &PodStatus) -> Resources {
    let mut total = sum(spec, |container| of_container(container, status));
    total.merge(&pod_level(&spec.resources.requests), |_, of_pod| of_pod);
    total.fill_from(&pod_level(&spec.resources.limits));
    total.add(&spec.overhead);
    total.0.retain(|(_, amount)| amount.0 > 0);
    total.model()
}

pub fn limits_of_pod(spec: &PodSpec) -> Resources {
    let mut total = sum(spec, |container| container.resources.limits.clone());
    total.merge(&pod_level(&spec.resources.limits), |_, of_pod| of_pod);
    total.model()
}

fn sum(spec: &PodSpec, of: impl Fn(&Container) -> Amounts) -> Amounts {
    let mut total = Amounts::default();
    for container in &spec.containers {
        total.add(&of(container));
    }
    // An init container runs beside the sidecars that were declared before it.
    let (mut sidecars, mut while_starting) = (Amounts::default(), Amounts::default());
    for container in &spec.init_containers {
        let mut amounts = of(container);
        if container.is_sidecar() {
            sidecars.add(&amounts);
        } else {
            amounts.add(&sidecars);
            while_starting.raise_to(&amounts);
        }
    }
    total.add(&sidecars);
    total.raise_to(&while_starting);
    total
}

fn pod_level(amounts: &Amounts) -> Amounts {
    let counts = |name: &str| matches!(name, "cpu" | "memory") || name.starts_with("hugepages-");
    Map(amounts.0.iter().filter(|(resource, _)| counts(resource)).cloned().collect())
}

fn of_container(container: &Container, status: &PodStatus) -> Amounts {
    // The API server copies a limit to a missing request in pods, but not in templates.
    let mut requests = container.resources.requests.clone();
    requests.fill_from(&container.resources.limits);
    let reported = status.containers().find(|reported| reported.name == container.name);
    if let Some(reported) = reported
        && let Some(actual) = &reported.resources
    {
        let resize = Condition::find(&status.conditions, "PodResizePending");
        if status.resize.is("Infeasible") || resize.is_some_and(|c| c.reason.is("Infeasible")) {
            requests = Amounts::default();
        }
        requests.raise_to(&actual.requests);
        requests.raise_to(&reported.allocated_resources);
    }
    requests
}
