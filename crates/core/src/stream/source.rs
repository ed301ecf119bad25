//! Why a pool should run the stream that it should.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::Reason;

/// Why a pool should run the stream that it should.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The pool's own `spec.osImageStream`.
    Explicit,
    /// A custom MachineConfigPool follows the pin of `worker`.
    Inherited,
    /// The default of the `OSImageStream` named `cluster`.
    ClusterDefault,
    /// The pool's `status.osImageStream`.
    Observed,
    /// The default of the pool's release.
    ReleaseDefault,
    /// The pool uses runc, which keeps it on RHEL 9.
    RuncFallback,
    /// The feature gate for streams is off.
    GateOff,
    /// A MachineDeployment runs the image in its template.
    Template,
    /// Nothing that was read tells it.
    #[default]
    Unknown,
}

impl From<Reason> for Source {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Explicit => Self::Explicit,
            Reason::Observed => Self::Observed,
            Reason::GateOff => Self::GateOff,
            Reason::ReleaseDefault => Self::ReleaseDefault,
            Reason::RuncFallback => Self::RuncFallback,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Explicit => "pinned",
            Self::Inherited => "from worker",
            Self::ClusterDefault => "cluster default",
            Self::Observed => "observed",
            Self::ReleaseDefault => "release default",
            Self::RuncFallback => "held by runc",
            Self::GateOff => "feature gate off",
            Self::Template => "from template",
            Self::Unknown => "unknown",
        })
    }
}
