//! ResourceQuotas, as far as they decide whether one more pod is admitted.

use super::{Key, Labels, Name, ObjectRef, PodShape, Resources, Selector};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    pub key: Key,
    /// What is left of each limit, by its name in the quota. CPU is in millicores.
    pub room: Resources,
    /// Its scopes, as requirements on the labels that [`Quota::applies_to`] derives.
    pub scopes: Selector,
}

impl Quota {
    pub fn object(&self) -> ObjectRef {
        self.key.of_kind("ResourceQuota")
    }

    /// Whether the quota's scopes cover a Deployment's pod, which has no `activeDeadlineSeconds`.
    pub(crate) fn applies_to(&self, pod: &PodShape) -> bool {
        let asks = [Resources::CPU, Resources::MEMORY].iter().any(|r| pod.requests.get(r) > 0);
        let class = if asks { "NotBestEffort" } else { "BestEffort" };
        let priority = pod.priority_class.iter().map(|name| ("PriorityClass", &**name));
        let scopes: Labels = priority.chain([("NotTerminating", ""), (class, "")]).collect();
        self.scopes.matches(&scopes)
    }

    /// How much of the limit of this name a pod takes.
    pub(crate) fn charge(limit: &str, pod: &PodShape) -> i64 {
        match limit {
            "pods" | "count/pods" => 1,
            "limits.cpu" => pod.cpu_limit,
            "limits.memory" => pod.memory_limit,
            // For other limits the request is a lower bound.
            _ => pod
                .requests
                .get(limit.trim_start_matches("requests.").trim_start_matches("limits.")),
        }
    }

    /// The first limit that these pods together would exceed.
    pub fn exceeded_by<'a>(&self, pods: impl Iterator<Item = &'a PodShape>) -> Option<&Name> {
        let pods: Vec<_> = pods.filter(|pod| self.applies_to(pod)).collect();
        let is_exceeded = |(limit, room): &(&Name, &i64)| {
            let total =
                pods.iter().fold(0, |sum, pod| Self::charge(limit, pod).saturating_add(sum));
            total > 0 && total > **room
        };
        self.room.0.iter().find(is_exceeded).map(|(limit, _)| limit)
    }
}
