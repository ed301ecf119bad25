//! What configures the hosts of a pool.

use super::ObjectRef;

/// An object that says something about hosts, reduced to facts without file bodies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostObject {
    pub object: ObjectRef,
    /// It holds a ContainerRuntimeConfig that selects runc.
    pub selects_runc: bool,
}
