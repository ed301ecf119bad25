//! Applies a rendered MachineConfig to one host.
//!
//! ```text
//! Node ──→ node::serve ──→ Updater ──→ decide ──→ UpdateStep ──→ Host (files, programs)
//!                             ↑ ↓
//!     the rollback unit ──→ journal
//! ```
//!
//! The [`Updater`] knows nothing of Kubernetes. The agent, the first boot and the rollback unit all
//! drive it, and differ only in the cluster state that they pass in. This crate is internal: its
//! items may change in any release.

mod access;
mod change;
mod config;
mod error;
mod files;
pub mod first_boot;
mod fitness;
mod host;
mod journal;
mod node;
pub mod os;
mod programs;
mod redact;
mod signatures;
pub mod standalone;
mod systemd;
pub mod units;
mod update;
mod updaters;

pub use error::Error;
pub use host::{Host, Output, System};
pub use journal::RenderedConfig;
pub use node::serve;
pub use programs::{Programs, enter};
pub use update::{Cluster, Prepared, Progress, Readiness, Settings, Updater};
