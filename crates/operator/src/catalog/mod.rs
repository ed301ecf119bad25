//! What the controllers of streams and catalogs share.
//!
//! ```text
//! inputs (the cluster) → lookup_cache (registries) → contents (no I/O) → report
//! ```

mod contents;
pub(crate) mod inputs;
pub(crate) mod legacy;
mod lookup_cache;
pub(crate) mod pin;
mod report;

pub(crate) use contents::Contents;
pub(crate) use lookup_cache::{LookupCache, LookupResult};
pub(crate) use report::report;
