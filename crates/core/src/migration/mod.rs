//! A migration: its stored record, and the decisions that take it from phase to phase.
//!
//! Every decision is derived from the record and the cluster as seen now. A [`Stepper`] keeps
//! indexes and timers, but nothing that a restart could not rebuild.

mod action;
mod attempts;
mod baseline;
mod canary_load;
mod carrying;
mod configure;
mod control;
mod drain_record;
mod evacuate;
mod finish;
mod gates;
mod headway;
mod health;
mod hooks;
mod in_place;
mod owner;
mod pools;
mod recheck;
mod record;
mod removal;
mod retiring;
mod rollback;
mod rolling;
mod side_by_side;
mod staged_side_by_side;
mod stages;
mod stepper;
mod surging;
mod tick;
mod unseen;
mod wait;
mod windows;

pub use action::{Action, Outcome, PoolChange, Removal, RemovalMethod};
pub(crate) use attempts::{after, backoff};
pub use baseline::Baseline;
pub use configure::Configure;
pub use control::Refusal;
pub use hooks::Call;
pub use in_place::InPlace;
pub use owner::Owner;
pub use pools::TemplateCopy;
pub use record::{
    ClusterIds, Goal, Handover, Phase, Plan, Progress, Record, RecordError, Stop, Timeouts, Work,
};
pub use removal::obstacles;
pub use stages::{StageProgress, StageStep};
pub use stepper::{Decision, End, Report, Stepper};
pub(crate) use unseen::STRAGGLE;
pub use wait::Wait;
