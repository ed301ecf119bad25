//! osstream's own NodePools: the real operator process on a real API server.

mod admission;
mod cluster_api;
mod docker;
#[allow(dead_code, reason = "the catalog's tests use the rest")]
#[path = "../catalog/harness.rs"]
mod harness;
mod node_image;
mod pool;
