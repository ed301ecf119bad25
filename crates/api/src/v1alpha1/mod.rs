//! The kinds of `osstream.dev/v1alpha1`.

mod bootc_stream;
mod catalog;
mod migration;
mod migration_policy;
mod migration_status;
mod node_pool;
mod node_pool_platform;
mod pool_image;
mod registry_access;

pub use bootc_stream::*;
pub use catalog::*;
pub use migration::*;
pub use migration_policy::*;
pub use migration_status::*;
pub use node_pool::*;
pub use node_pool_platform::*;
pub use pool_image::*;
pub use registry_access::*;

pub const GROUP: &str = "osstream.dev";

/// The types of condition that these kinds report.
pub mod condition {
    /// There is a result that pools can use.
    pub const READY: &str = "Ready";
    /// Something could not be read or published, so the result may be old or partial.
    pub const DEGRADED: &str = "Degraded";
    /// A Migration is moving a pool, or moving it back.
    pub const PROGRESSING: &str = "Progressing";
    pub const AWAITING_APPROVAL: &str = "AwaitingApproval";
    pub const ROLLED_BACK: &str = "RolledBack";
    /// A followed tag has moved, and its new digest waits to be accepted.
    pub const UPDATE_AVAILABLE: &str = "UpdateAvailable";
}
