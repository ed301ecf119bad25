//! What a kind of pool is asked for when a move is planned, and what it can answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Name;

/// The options of `plan` that shape the manifest of a pool.
pub(crate) struct Request<'a> {
    /// A stream, or the image where only `--image` was given.
    pub to: &'a str,
    pub image: Option<&'a str>,
    pub has_patch: bool,
    /// `--keep` leaves some pods on the old pool.
    pub keeps_pods: bool,
}

/// A request that makes no sense for this source. Nothing was checked.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct UsageError {
    pub cause: String,
    pub fix: String,
}

impl UsageError {
    pub(crate) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

/// A template that a cloned MachineDeployment needs. Its contents can hold passwords, so the
/// record says only which template it is copied from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateCopy {
    pub api_version: Name,
    pub kind: Name,
    pub from: Name,
    pub name: Name,
    /// A merge patch, which sets the image.
    pub patch: Value,
}
