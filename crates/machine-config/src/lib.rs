//! The formats inside a MachineConfig, and how a pool's MachineConfigs become one. It does no I/O.
//!
//! ```text
//! pool_images (stream, overrides) ─┐
//! runtime_config (generated) ──────┼─→ render ─→ runc, reconcile ─→ diff, first_boot
//! ignition (parse, merge) ─────────┘
//! ```
//!
//! No error here quotes a body, a key or a URL, since each may be a secret. This crate is internal:
//! its items may change in any release.

mod contents;
pub mod crio;
pub mod diff;
pub mod first_boot;
pub mod host_rules;
pub mod ignition;
pub mod keys;
pub mod pool_images;
mod reconcile;
mod render;
mod runc;
pub mod runtime_config;

pub use contents::ContentError;
pub use reconcile::{Irreconcilable, check_reconcilable};
pub use render::{Inputs, RenderError, Rendered, render};
pub use runc::{RuncError, RuncUse};
