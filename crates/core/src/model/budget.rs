//! PodDisruptionBudgets and their arithmetic.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Key, Name, ObjectRef, Selector};
use crate::text::shell_word;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Budget {
    pub key: Key,
    /// `None` covers no pod; an empty selector covers the namespace.
    pub selector: Option<Selector>,
    /// `None` where the spec sets neither field.
    pub limit: Option<BudgetLimit>,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_allows_unhealthy: bool,
    /// `None` until the disruption controller has seen this generation.
    pub status: Option<BudgetStatus>,
    /// For a temporary budget that osstream created: the pool whose move it serves.
    pub made_for: Option<Name>,
    pub owner: Option<ObjectRef>,
}

impl Budget {
    pub fn object(&self) -> ObjectRef {
        self.key.of_kind("PodDisruptionBudget")
    }

    /// A command that makes the disruption controller recompute the budget's status, as any change
    /// does.
    pub(crate) fn recount_command(key: &Key) -> String {
        let (namespace, name) = (shell_word(&key.namespace), shell_word(&key.name));
        format!("kubectl -n {namespace} annotate pdb {name} --overwrite recounted=$(date +%s)")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetLimit {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
}

impl BudgetLimit {
    /// How many of `expected` pods must stay healthy. Both percentages round up.
    pub fn desired_healthy(self, expected: u32) -> u32 {
        match self {
            Self::MinAvailable(amount) => amount.rounded_up(expected),
            Self::MaxUnavailable(amount) => expected.saturating_sub(amount.rounded_up(expected)),
        }
    }

    /// Whether the disruption controller must ask the pods' owners for their scale.
    pub(crate) fn needs_scale(self) -> bool {
        !matches!(self, Self::MinAvailable(Amount::Count(_)))
    }
}

impl fmt::Display for BudgetLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MinAvailable(amount) => write!(f, "minAvailable {amount}"),
            Self::MaxUnavailable(amount) => write!(f, "maxUnavailable {amount}"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BudgetStatus {
    pub disruptions_allowed: u32,
    pub current_healthy: u32,
    pub desired_healthy: u32,
    pub expected_pods: u32,
    /// The controller could not compute it (`DisruptionAllowed` has reason `SyncFailed`).
    pub sync_failed: bool,
}

/// Kubernetes' int-or-percentage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

impl Amount {
    pub fn from_json(value: &Value) -> Option<Self> {
        match value {
            Value::Number(number) => u32::try_from(number.as_u64()?).ok().map(Self::Count),
            Value::String(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub fn rounded_up(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => percent.saturating_mul(total).div_ceil(100),
        }
    }

    pub fn rounded_down(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => percent.saturating_mul(total) / 100,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write a whole number, or a percentage such as 25%")]
pub struct AmountError;

impl std::str::FromStr for Amount {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().map(Self::Percent),
            None => text.parse().map(Self::Count),
        }
        .map_err(|_| AmountError)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_u32(*count),
            Self::Percent(_) => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom(AmountError))
    }
}
