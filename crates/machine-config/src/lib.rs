//! The formats inside a MachineConfig: Ignition, and the files that it carries.
//!
//! No error here quotes its input, since a file may be a secret. This crate is internal: its items
//! may change in any release.

mod contents;
pub mod crio;
pub mod ignition;

pub use contents::ContentError;
