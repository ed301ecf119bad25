//! Objects that describe a cluster as a whole.

use jiff::Timestamp;

use super::{Key, Labels, Name};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    pub kind: Name,
    /// `None` for `Unknown`.
    pub holds: Option<bool>,
    pub reason: Name,
    pub message: Name,
    pub observed_generation: Option<i64>,
}

/// As `Ready=False, REASON: MESSAGE`, without the parts that it lacks.
impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.kind)?;
        if let Some(holds) = self.holds {
            f.write_str(if holds { "=True" } else { "=False" })?;
        }
        if !self.reason.is_empty() && self.reason != self.kind {
            write!(f, ", {}", self.reason)?;
        }
        match self.message.trim() {
            "" => Ok(()),
            message => write!(f, ": {message}"),
        }
    }
}

/// Whether a `pausedUntil`, which is a time or `true`, is in force.
pub fn is_paused(until: Option<&str>, now: Timestamp) -> bool {
    until.is_some_and(|until| {
        until.eq_ignore_ascii_case("true") || until.parse().is_ok_and(|t: Timestamp| t > now)
    })
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostedCluster {
    pub key: Key,
    /// `spec.clusterID`, which the hosted cluster's ClusterVersion repeats.
    pub cluster_id: Option<Name>,
    pub release_image: Name,
    /// `status.version.desired.version`.
    pub version: Option<Name>,
    /// The version of the last update that completed.
    pub completed_version: Option<Name>,
    pub paused_until: Option<Name>,
    pub region: Option<Name>,
    pub fips: bool,
    /// `status.kubeconfig.name`.
    pub kubeconfig_secret: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterVersion {
    pub cluster_id: Option<Name>,
    /// `status.desired.version` and `status.desired.image`.
    pub version: Option<Name>,
    pub release_image: Option<Name>,
    /// The earliest completed entry of its history.
    pub install_version: Option<Name>,
    /// `Progressing` is true.
    pub upgrading: bool,
}

/// The `OSImageStream` named `cluster`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamCatalog {
    /// `status.defaultStream`, else the spec's.
    pub default: Option<Name>,
    pub available: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub name: Name,
    pub labels: Labels,
}

/// A ConfigMap labelled [`super::labels::MIGRATION`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredRecord {
    pub key: Key,
    /// The value of its key [`StoredRecord::DATA_KEY`].
    pub document: String,
}

impl StoredRecord {
    pub const DATA_KEY: &str = "migration.json";
}
