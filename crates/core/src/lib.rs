//! Everything that osstream decides, as functions of what it has seen.
//!
//! ```text
//! source → Snapshot → plan → Record → step → Action → World
//! ```
//!
//! Nothing here reads a file, a socket or a clock, so the rehearsal and the real move run the
//! same code. This crate is internal: its items may change in any release.

#![warn(unreachable_pub)]

pub mod boot_image;
pub mod checks;
pub mod distribution;
pub mod finding;
pub mod machine_template;
pub mod merge_patch;
pub mod migration;
pub mod model;
pub mod node_image;
pub mod placement;
pub mod plan;
pub mod policy;
pub mod pool;
mod profile;
pub mod quantity;
mod spec;
pub mod status;
pub mod stream;
pub mod text;
pub mod update_order;
