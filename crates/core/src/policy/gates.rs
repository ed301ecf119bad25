//! Health gates: the thresholds, Prometheus queries and objects' statuses that a move must keep to.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Endpoint, Error, Seconds, is_default};
use crate::model::ObjectRef;
use crate::text::unquoted;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnFailure {
    #[default]
    #[serde(alias = "pause")]
    Pause,
    #[serde(alias = "rollback")]
    Rollback,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Gates {
    /// How long a pod or node may be unready, or a query out of bounds, before the gate fails.
    pub grace: Seconds,
    /// How many more restarts a container may have than its workload's highest count before the
    /// move.
    pub max_restarts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub queries: Vec<Query>,
    #[serde(skip_serializing_if = "is_default")]
    pub objects: Vec<ObjectGate>,
}

/// A new node pulls every image, which takes minutes. A reboot restarts each DaemonSet's
/// containers once, and some once more while the network comes up.
impl Default for Gates {
    fn default() -> Self {
        Self { grace: Seconds(5 * 60), max_restarts: 3, queries: Vec::new(), objects: Vec::new() }
    }
}

/// An object whose status must show that it is healthy, before and after each stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct ObjectGate {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
    /// The type of a condition that must be true.
    #[serde(skip_serializing_if = "is_default")]
    pub condition: Option<String>,
    /// A path below `status`, which must have one of `values`.
    #[serde(skip_serializing_if = "is_default")]
    pub field: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub values: Vec<Value>,
}

impl ObjectGate {
    pub fn object(&self) -> ObjectRef {
        ObjectRef::new(&*self.kind, &*self.namespace, &*self.name)
    }

    /// As [`crate::model::field_at`] takes it.
    pub fn path(&self) -> String {
        match &self.condition {
            Some(condition) => format!("status.conditions.{condition}.status"),
            None => self.field.as_deref().unwrap_or_default().trim_start_matches('.').into(),
        }
    }

    pub(crate) fn wanted(&self) -> Vec<String> {
        match self.values.is_empty() {
            true => vec!["True".into()],
            false => self.values.iter().map(unquoted).collect(),
        }
    }

    /// Letter case is ignored, since YAML reads an unquoted `True` as a boolean.
    pub(crate) fn passes(&self, value: &str) -> bool {
        self.wanted().iter().any(|wanted| wanted.eq_ignore_ascii_case(value))
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        let is_version = self.api_version.split('/').all(crate::model::is_subdomain);
        if !is_version || self.kind.is_empty() || self.name.is_empty() {
            return Err(Error::UnnamedObject);
        }
        match (&self.condition, &self.field) {
            (Some(_), None) => Ok(()),
            (None, Some(_)) if !self.path().starts_with("status.") => Err(Error::NotInStatus),
            (None, Some(_)) if !self.values.is_empty() => Ok(()),
            _ => Err(Error::AmbiguousObjectGate),
        }
    }
}

/// An instant PromQL query. Every series of its answer must keep within the bounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Query {
    pub name: String,
    pub server: Endpoint,
    pub query: String,
    #[serde(skip_serializing_if = "is_default")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max: Option<f64>,
    /// How far the result may rise above its highest value before the move.
    #[serde(skip_serializing_if = "is_default")]
    pub max_increase: Option<Margin>,
    /// How far the result may fall below its lowest value before the move.
    #[serde(skip_serializing_if = "is_default")]
    pub max_decrease: Option<Margin>,
}

/// The lowest and the highest series of one answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub lowest: f64,
    pub highest: f64,
}

impl Reading {
    /// `None` for no data, which is also what NaN means in PromQL.
    pub fn of(values: &[f64]) -> Option<Self> {
        // JSON has no infinity, and a reading may be stored.
        let numbers = || values.iter().filter(|v| !v.is_nan()).map(|v| v.clamp(f64::MIN, f64::MAX));
        Some(Self { lowest: numbers().reduce(f64::min)?, highest: numbers().reduce(f64::max)? })
    }
}

impl Query {
    pub(crate) fn needs_baseline(&self) -> bool {
        self.max_increase.is_some() || self.max_decrease.is_some()
    }

    /// The bound that the reading breaks, in words.
    pub(crate) fn breach(&self, now: Reading, before: Option<Reading>) -> Option<String> {
        let Reading { lowest, highest } = now;
        let above = self.max.filter(|max| highest > *max);
        let below = self.min.filter(|min| lowest < *min);
        let risen = (self.max_increase.zip(before.map(|before| before.highest)))
            .filter(|(margin, was)| highest > was + margin.around(*was));
        let fallen = (self.max_decrease.zip(before.map(|before| before.lowest)))
            .filter(|(margin, was)| lowest < was - margin.around(*was));
        (above.map(|max| format!("is {highest}, above {max}")))
            .or(below.map(|min| format!("is {lowest}, below {min}")))
            .or(risen.map(|(by, was)| format!("rose from {was} to {highest}, by more than {by}")))
            .or(fallen.map(|(by, was)| format!("fell from {was} to {lowest}, by more than {by}")))
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        if self.name.is_empty() || self.query.trim().is_empty() {
            return Err(Error::IncompleteQuery);
        }
        if self.min.is_none() && self.max.is_none() && !self.needs_baseline() {
            return Err(Error::UnboundedQuery);
        }
        if self.min.zip(self.max).is_some_and(|(min, max)| min > max) {
            return Err(Error::MinAboveMax);
        }
        self.server.validate().map_err(|cause| cause.in_field("server"))
    }
}

/// `0.5`, or `20%` of the value before the move.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Margin {
    Absolute(f64),
    Percent(f64),
}

impl Margin {
    fn around(self, value: f64) -> f64 {
        match self {
            Self::Absolute(margin) => margin,
            Self::Percent(percent) => value.abs() * percent / 100.0,
        }
    }
}

impl fmt::Display for Margin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absolute(margin) => write!(f, "{margin}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Serialize for Margin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Margin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = unquoted(&Value::deserialize(deserializer)?);
        let number = |text: &str| text.parse().ok().filter(|n: &f64| n.is_finite() && *n >= 0.0);
        match text.strip_suffix('%') {
            Some(percent) => number(percent).map(Self::Percent),
            None => number(&text).map(Self::Absolute),
        }
        .ok_or_else(|| serde::de::Error::custom("write a number from 0, or a percentage"))
    }
}
