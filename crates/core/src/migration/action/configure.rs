//! The writes of an in-place move. The pool's own controller does the rest.

use std::fmt;

use serde_json::Value;

use crate::model::{Amount, Key, Name};

/// A write to a MachineConfigPool, or to the MachineOSConfig of that pool.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Configure {
    /// Sets `spec.osImageStream`. With `None` the pool follows `worker`, or the cluster's default.
    Stream(Option<Name>),
    Pause(bool),
    MaxUnavailable(Option<Amount>),
    /// Changes the pool's node selector to leave out canary nodes. The Machine Config Operator
    /// manages no node that two custom pools select.
    ExcludeCanaries(bool),
    /// Makes the pool, selecting the same MachineConfigs as `source`.
    CreateCanary {
        source: Name,
        stream: Name,
        max_unavailable: u32,
        mark: Name,
    },
    /// Creates the pool's MachineOSConfig as a copy of `source`.
    CopyLayer {
        source: Name,
        containerfile: Option<Value>,
        mark: Name,
    },
    /// Replaces the Containerfile of the MachineOSConfig `layer`, and saves the old one in an
    /// annotation. The canary's Containerfile is preferred, since it has built and someone may have
    /// repaired it.
    SwitchContainerfile {
        layer: Name,
        canary: Option<Name>,
        containerfile: Option<Value>,
        mark: Name,
    },
    /// Drops that annotation, after putting its Containerfile back if `restore`.
    ReleaseContainerfile {
        layer: Name,
        restore: bool,
        mark: Name,
    },
    /// This and `DeleteCanary` delete an object only if it is annotated with `mark`, the
    /// migration's id.
    DeleteLayer {
        mark: Name,
    },
    DeleteCanary {
        mark: Name,
    },
}

impl Configure {
    pub(crate) fn describe(&self, pool: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = Key::new("", pool).of_kind("MachineConfigPool");
        match self {
            Self::Stream(Some(stream)) => write!(f, "set {object} to {stream}"),
            Self::Stream(None) => write!(f, "unset the stream of {object}"),
            Self::Pause(true) => write!(f, "pause {object}"),
            Self::Pause(false) => write!(f, "unpause {object}"),
            Self::MaxUnavailable(Some(most)) => {
                write!(f, "set maxUnavailable of {object} to {most}")
            }
            Self::MaxUnavailable(None) => write!(f, "unset maxUnavailable of {object}"),
            Self::ExcludeCanaries(true) => write!(f, "leave canary nodes out of {object}"),
            Self::ExcludeCanaries(false) => write!(f, "restore the node selector of {object}"),
            Self::CreateCanary { stream, .. } => write!(f, "create {object} on {stream}"),
            Self::CopyLayer { source, .. } => {
                write!(f, "copy MachineOSConfig {source} for {object}")
            }
            Self::SwitchContainerfile { layer, .. } => {
                write!(f, "switch the Containerfile of MachineOSConfig {layer}")
            }
            Self::ReleaseContainerfile { layer, restore: true, .. } => {
                write!(f, "restore the Containerfile of MachineOSConfig {layer}")
            }
            Self::ReleaseContainerfile { layer, .. } => {
                write!(f, "drop the earlier Containerfile of MachineOSConfig {layer}")
            }
            Self::DeleteLayer { .. } => write!(f, "delete MachineOSConfig {pool}"),
            Self::DeleteCanary { .. } => write!(f, "delete {object}"),
        }
    }
}
