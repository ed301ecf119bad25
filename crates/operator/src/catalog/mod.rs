//! What the controllers of streams and catalogs share.
//!
//! ```text
//! inputs (the cluster) → visits (registries) → contents (no I/O) → report
//! ```

mod contents;
pub(crate) mod inputs;
pub(crate) mod legacy;
pub(crate) mod pin;
mod report;
mod visits;

pub(crate) use contents::Contents;
pub(crate) use report::report;
pub(crate) use visits::{Answer, Visits};
