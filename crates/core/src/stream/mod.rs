//! Which stream a pool should run, and which one a node does run.

mod node_os;
mod resolve;

pub use node_os::{satisfies, stream_of, upstream_majority, upstream_vote};
pub use resolve::{
    Reason, Request, Resolved, StreamError, check_transition, hash_term, release_of, resolve,
    table, uses_runc,
};

pub const RHEL_9: &str = "rhel-9";
pub const RHEL_10: &str = "rhel-10";

/// The streams that a HyperShift NodePool can name.
pub const NODE_POOL_STREAMS: [&str; 2] = [RHEL_9, RHEL_10];
