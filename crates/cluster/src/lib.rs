//! The live [`osstream_engine::World`]: what osstream reads from a cluster, and every write of a
//! migration.
//!
//! Objects travel as raw JSON straight into `ingest`, which keeps only the facts that are needed;
//! kube's typed lists and watchers would build each whole pod first. This crate is internal: its
//! items may change in any release.

mod actions;
mod audit;
mod calls;
mod catalog;
mod cluster_api;
mod connection;
mod dry_run;
mod error;
mod eviction_lease;
mod feed;
mod hosted;
mod lease;
mod owned;
mod pool;
mod preflight;
mod query;
mod scaling;
mod sites;
mod store;
mod surge;
mod view;
mod world;

pub use audit::Auditor;
pub use calls::{AllowedUrl, Notifier, Reach};
pub use connection::{Access, Connection};
pub use error::Error;
pub use lease::{Claim, Lease, LeaseLock, Patience};
pub use owned::Seal;
pub use store::Store;
pub use view::{Depth, Frozen, Live, View};
pub use world::LiveWorld;
