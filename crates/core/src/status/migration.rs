//! The migrations under way, from their records.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::migration::{Phase, Record};
use crate::model::Key;

/// A migration under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationSummary {
    /// The stream or image that it moves to.
    pub to: String,
    /// Where it stands, for people.
    pub phase: String,
    /// It starts nothing until `osstream resume`.
    pub paused: bool,
    /// The stage under way and its step, such as `stage 2 soaking`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The pool that takes the pods, in a move side by side.
    pub new_pool: Option<String>,
    /// Why it stopped, if it did.
    pub stopped: Option<String>,
    /// The Migration that the operator drives it for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
}

impl MigrationSummary {
    /// `None` unless the record moves this pool, or moves another one's pods to it.
    pub(super) fn of(record: &Record, pool: &Key) -> Option<Self> {
        let Record { plan, progress, .. } = record;
        let to = plan.to().filter(|_| plan.involves(pool))?;
        let handover = plan.handovers().iter().find(|h| h.old == *pool || h.new == *pool);
        Some(Self {
            to: to.to_string(),
            phase: progress.phase.to_string(),
            paused: progress.paused,
            stage: (progress.stage.as_ref())
                .filter(|_| matches!(progress.phase, Phase::Draining | Phase::Rolling))
                .map(ToString::to_string),
            new_pool: handover.map(|handover| handover.new.name.to_string()),
            stopped: progress.stopped.as_ref().map(|stop| stop.reason.clone()),
            resource: record.owner.as_ref().map(|owner| owner.name.to_string()),
        })
    }
}

impl fmt::Display for MigrationSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "to {}", self.to)?;
        if let Some(pool) = &self.new_pool {
            write!(f, " in {pool}")?;
        }
        self.resource.iter().try_for_each(|name| write!(f, " (Migration {name})"))?;
        write!(f, ": {}", self.phase)?;
        self.stage.iter().try_for_each(|stage| write!(f, ", {stage}"))?;
        match (&self.stopped, self.paused) {
            (Some(_), _) => f.write_str(", stopped"),
            (None, true) => f.write_str(", paused"),
            (None, false) => Ok(()),
        }
    }
}
