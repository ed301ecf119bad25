//! A migration: its stored record, and the decisions that take it from phase to phase.
//!
//! ```text
//! record + snapshot → stepper → strategy → action, wait or commit
//!                                   └─ stages, evacuate, drain, controller, health, restore
//! ```
//!
//! Every decision is derived from the record and the cluster as seen now. A [`Stepper`] keeps
//! indexes and timers, but nothing that a restart could not rebuild.
//!
//! Each tick runs the strategy from its top. A function that returns a `Flow` either *continues*,
//! because its condition holds, or ends the tick through `?` with what to send and wait for.
//! [`Wait`] lists every reason for which a migration waits.

mod action;
mod audit;
pub(crate) mod carried_labels;
mod controller;
mod drain;
mod evacuate;
mod health;
mod nodes;
mod pools;
mod recheck;
mod record;
mod restore;
mod stages;
mod stepper;
mod strategy;
mod surge;
mod wait;

pub use crate::pool::TemplateCopy;
pub use action::configure::Configure;
pub use action::removal::obstacles;
pub use action::{Action, Outcome, PoolChange, Removal, RemovalMethod};
pub use audit::{Activity, Entry, Figures, Happening, Tally, Trail};
pub use record::baseline::Baseline;
pub use record::control::Refusal;
pub use record::outage::Outage;
pub use record::owner::Owner;
pub use record::{ClusterIds, Goal, Phase, Progress, Record, RecordError, Stop};
pub use stages::hooks::Call;
pub use stages::{StageProgress, StageStep};
use stepper::attempts::{after, backoff};
use stepper::expectations::LATE_ARRIVAL;
pub use stepper::{Decision, End, Report, Stepper};
pub use wait::Wait;

pub use crate::spec::{
    DrainNodes, Handover, InFlight, InPlace, NodeChange, Plan, Rolling, SideBySide, Timeouts, Work,
};
