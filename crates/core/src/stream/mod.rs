//! Which stream a pool should run, and which one a node does run.

pub mod machine_config_pool;
mod majority;
mod resolve;
mod source;

pub use majority::{upstream_majority, upstream_vote};
pub use resolve::{
    Reason, Request, Resolved, StreamError, check_transition, hash_term, resolve, table, uses_runc,
};

pub(crate) use resolve::{release_of, resolve_pool};
pub use source::Source;

pub use crate::profile::{satisfies, stream_of};

pub const RHEL_9: &str = "rhel-9";
pub const RHEL_10: &str = "rhel-10";

/// The streams that a HyperShift NodePool can name.
pub const NODE_POOL_STREAMS: [&str; 2] = [RHEL_9, RHEL_10];

/// Whether `to` is an older version of the same family, as `rhel-9` is of `rhel-10`. The CRD of
/// osstream's NodePool refuses such a change.
pub fn is_downgrade(from: &str, to: &str) -> bool {
    fn parts(stream: &str) -> Option<(&str, u32)> {
        let (family, number) = stream.rsplit_once('-')?;
        Some((family, number.parse().ok()?))
    }
    parts(from).zip(parts(to)).is_some_and(|(from, to)| from.0 == to.0 && to.1 < from.1)
}
