//! Objects that describe a cluster as a whole.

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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostedCluster {
    pub key: Key,
    /// `spec.clusterID`, which the hosted cluster's ClusterVersion repeats.
    pub cluster_id: Option<Name>,
    pub release_image: Name,
    /// `status.version.desired.version`.
    pub version: Option<Name>,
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
