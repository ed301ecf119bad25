//! Amounts of CPU, memory and every other countable resource.

use std::collections::BTreeMap;

use super::Name;

/// CPU is in millicores; everything else is in whole units (bytes, pods, devices).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(pub BTreeMap<Name, i64>);

impl Resources {
    pub const CPU: &str = "cpu";
    pub const MEMORY: &str = "memory";
    pub const PODS: &str = "pods";

    pub fn get(&self, resource: &str) -> i64 {
        self.0.get(resource).copied().unwrap_or(0)
    }

    /// Takes the larger amount of each resource.
    pub fn raise_to(&mut self, other: &Self) {
        for (resource, amount) in &other.0 {
            let most = self.0.entry(resource.clone()).or_default();
            *most = (*most).max(*amount);
        }
    }
}

impl<K: Into<Name>> FromIterator<(K, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (K, i64)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(resource, amount)| (resource.into(), amount)).collect())
    }
}
