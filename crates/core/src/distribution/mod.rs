//! Maps the version of a Kubernetes distribution, such as OpenShift or k3s, to the Kubernetes
//! version in it, and decides which version changes are allowed.
//!
//! Only the [`Resolver`] interprets a distribution's version. Every decision is made on the
//! Kubernetes version.

mod built_in;
mod change;
mod tables;

use std::collections::BTreeMap;

use semver::Version;

pub use self::change::{ControlPlane, check_change, check_skew};
pub use self::tables::{TABLES, TableError};

/// Annotations for the two values that Cluster API's kinds have no field for.
pub(crate) const DISTRIBUTION: &str = "osstream.dev/distribution";
pub const DISTRIBUTION_VERSION: &str = "osstream.dev/distribution-version";
/// On a control plane or its Cluster: the `--emulated-version` of its API servers.
pub(crate) const EMULATED_VERSION: &str = "osstream.dev/emulated-version";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("there is no distribution {name:?}; the known ones are {}", .known.join(", "))]
    UnknownDistribution { name: String, known: Vec<String> },
    #[error("{value:?} is not a version of {distribution}, which has {known}")]
    UnknownVersion { distribution: String, value: String, known: String },
    #[error(
        "no distribution has a version {value:?}: {}; for another, add a table to ConfigMap {TABLES}",
        .known.join("; ")
    )]
    Unrecognised { value: String, known: Vec<String> },
    #[error("{value:?} is a version of {}; name the distribution", .candidates.join(" and of "))]
    Ambiguous { value: String, candidates: Vec<String> },
    #[error("{0:?} is not a Kubernetes version such as v1.34.1")]
    BadVersion(String),
    #[error(
        "version {given} contradicts {distribution} {value}, which is Kubernetes {kubernetes}; \
         give one or the other"
    )]
    Contradiction { given: String, distribution: String, value: String, kubernetes: String },
    #[error("Kubernetes {to} is older than the present {from}, and a downgrade is not supported")]
    Downgrade { from: String, to: String },
    #[error("Kubernetes {from} to {to} skips a minor version; go to {next} first")]
    SkippedMinor { from: String, to: String, next: String },
    #[error("a kubelet of {kubelet} is newer than {control_plane}; upgrade that first")]
    KubeletTooNew { kubelet: String, control_plane: String },
    #[error("a kubelet of {kubelet} is too old for {control_plane}, which needs {oldest} or later")]
    KubeletTooOld { kubelet: String, control_plane: String, oldest: String },
    #[error("a control plane of {binary} cannot emulate {emulated}, only {oldest} to its own")]
    CannotEmulate { binary: String, emulated: String, oldest: String },
    #[error("key {key} of ConfigMap {TABLES} cannot be read: {cause}")]
    BadTable { key: String, cause: TableError },
    #[error("{0} was not seen, so the skew of new kubelets cannot be checked")]
    ControlPlaneUnseen(String),
    #[error("{0}")]
    Misplaced(&'static str),
}

impl Error {
    /// The `reason` for a condition or an Event.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::UnknownDistribution { .. } => "UnknownDistribution",
            Self::UnknownVersion { .. } | Self::Unrecognised { .. } => "UnknownVersion",
            Self::Ambiguous { .. } => "AmbiguousVersion",
            Self::BadVersion(_) => "InvalidVersion",
            Self::Contradiction { .. } => "ContradictoryVersion",
            Self::Downgrade { .. } => "Downgrade",
            Self::SkippedMinor { .. } => "SkippedMinor",
            Self::KubeletTooNew { .. } | Self::KubeletTooOld { .. } => "UnsupportedSkew",
            Self::CannotEmulate { .. } => "UnsupportedEmulation",
            Self::BadTable { .. } => "InvalidTable",
            Self::ControlPlaneUnseen(_) => "ControlPlaneUnknown",
            Self::Misplaced(_) => "Misplaced",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    pub distribution: String,
    pub kubernetes: Version,
    /// False where only the minor version is known, and the patch is the least that it can be.
    pub exact: bool,
}

impl Resolved {
    /// Whether a Kubernetes version can be the one in this release.
    pub fn agrees_with(&self, version: &Version) -> bool {
        match self.exact {
            true => self.kubernetes.cmp_precedence(version).is_eq(),
            false => change::minor(&self.kubernetes) == change::minor(version),
        }
    }

    /// The error for a `version` that the user set and that this release does not agree with.
    pub(crate) fn contradiction(&self, value: &str, given: &str) -> Error {
        Error::Contradiction {
            given: given.into(),
            distribution: self.distribution.clone(),
            value: value.into(),
            kubernetes: self.kubernetes.to_string(),
        }
    }

    /// The value for Cluster API's `version` field. The providers of k3s, RKE2 and k0s need their
    /// own suffix; it is build metadata, so version comparisons ignore it.
    pub fn version_field(&self, value: &str) -> String {
        match built_in::build_suffix(&self.distribution, value) {
            Some(suffix) => format!("v{}+{suffix}", self.kubernetes),
            None => format!("v{}", self.kubernetes),
        }
    }
}

/// Reads `v1.34.1`, `1.34.1+k3s1` or `1.34`, and drops what follows a `+`.
pub fn parse_version(text: &str) -> Result<Version, Error> {
    let bare = without_v(text).split('+').next().unwrap_or_default();
    (Version::parse(bare).or_else(|_| Version::parse(&format!("{bare}.0"))))
        .map_err(|_| Error::BadVersion(text.into()))
}

fn without_v(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix(['v', 'V'])
        .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        .unwrap_or(text)
}

/// Knows OpenShift, OKD, k3s, RKE2 and k0s, and whatever tables it is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resolver {
    tables: BTreeMap<String, BTreeMap<String, Version>>,
}

impl Resolver {
    /// Adds versions of a distribution. They take precedence over a built-in distribution's own
    /// rule.
    pub fn with_table<V: AsRef<str>>(
        mut self,
        distribution: &str,
        versions: impl IntoIterator<Item = (V, Version)>,
    ) -> Self {
        let table = self.tables.entry(distribution.trim().to_lowercase()).or_default();
        table.extend(versions.into_iter().map(|(value, k)| (without_v(value.as_ref()).into(), k)));
        self
    }

    /// If no distribution is named, exactly one must have the version `value`.
    pub fn resolve(&self, distribution: Option<&str>, value: &str) -> Result<Resolved, Error> {
        let names = self.names();
        if let Some(name) = distribution.map(str::trim).filter(|name| !name.is_empty()) {
            let distribution = name.to_lowercase();
            if !names.contains(&distribution) {
                return Err(Error::UnknownDistribution { name: name.into(), known: names });
            }
            return self.look_up(&distribution, value).ok_or_else(|| Error::UnknownVersion {
                known: self.known(&distribution),
                value: value.into(),
                distribution,
            });
        }
        // OKD is recognized by its suffix. A plain 4.17.0 means OKD only if the user names OKD.
        let may_fit = |name: &&String| *name != built_in::OKD || value.contains(built_in::OKD);
        let mut fitting: Vec<_> =
            names.iter().filter(may_fit).filter_map(|name| self.look_up(name, value)).collect();
        if fitting.len() > 1 {
            let candidates = fitting.into_iter().map(|found| found.distribution).collect();
            return Err(Error::Ambiguous { value: value.into(), candidates });
        }
        fitting.pop().ok_or_else(|| Error::Unrecognised {
            value: value.into(),
            known: names.iter().map(|name| format!("{name} has {}", self.known(name))).collect(),
        })
    }

    fn names(&self) -> Vec<String> {
        let own = self.tables.keys().filter(|name| !built_in::NAMES.contains(&name.as_str()));
        built_in::NAMES.into_iter().map(String::from).chain(own.cloned()).collect()
    }

    fn look_up(&self, distribution: &str, value: &str) -> Option<Resolved> {
        let (value, table) = (without_v(value), self.tables.get(distribution));
        let (kubernetes, exact) = match table.and_then(|table| table.get(value)) {
            Some(listed) => (listed.clone(), true),
            None => built_in::look_up(distribution, value, table)?,
        };
        Some(Resolved { distribution: distribution.into(), kubernetes, exact })
    }

    fn known(&self, distribution: &str) -> String {
        let listed = self.tables.get(distribution).into_iter().flat_map(BTreeMap::keys).cloned();
        let all: Vec<_> = built_in::known(distribution).into_iter().chain(listed).collect();
        if all.is_empty() { "no versions".into() } else { all.join(", ") }
    }
}
