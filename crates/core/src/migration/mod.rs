//! A migration: its stored record, and the decisions that take it from phase to phase.
//!
//! ```text
//! record + snapshot → stepper → side_by_side | rolling | in_place → action, wait or commit
//!                               (which share evacuate, health, restore, stages and remedies)
//! ```
//!
//! Every decision is derived from the record and the cluster as seen now. A [`Stepper`] keeps
//! indexes and timers, but nothing that a restart could not rebuild.

mod action;
pub(crate) mod carried_labels;
mod drain;
mod evacuate;
mod health;
mod in_place;
mod pools;
mod record;
mod remedies;
mod restore;
mod rolling;
mod side_by_side;
mod stages;
mod stepper;
mod wait;

pub use crate::pool::TemplateCopy;
pub use action::configure::Configure;
pub use action::removal::obstacles;
pub use action::{Action, Outcome, PoolChange, Removal, RemovalMethod};
pub use record::baseline::Baseline;
pub use record::control::Refusal;
pub use record::outage::Outage;
pub use record::owner::Owner;
pub use record::{ClusterIds, Goal, Phase, Progress, Record, RecordError, Stop};
pub use stages::hooks::Call;
pub use stages::{StageProgress, StageStep};
use stepper::attempts::{after, backoff};
use stepper::unseen::STRAGGLE;
pub use stepper::{Decision, End, Report, Stepper};
pub use wait::Wait;

pub use crate::spec::{
    DrainNodes, Handover, InFlight, InPlace, Plan, Rolling, SideBySide, Timeouts, Work,
};
