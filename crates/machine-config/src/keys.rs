//! The labels and annotations of rendering.

pub const ROLE: &str = "machineconfiguration.openshift.io/role";
/// On a MachineConfig that a controller generated. Its images are copies of those that were current
/// at the time, so they do not count as an override.
pub const GENERATED: &str = "machineconfiguration.openshift.io/generated-by-controller-version";
/// osstream's value for [`GENERATED`]. It has no version, so that an upgrade rewrites nothing.
pub const GENERATOR: &str = "osstream";
/// On a rendered MachineConfig whose OS image is not its stream's.
pub const OVERRIDDEN: &str = "machineconfiguration.openshift.io/os-image-url-overridden";
/// On a rendered MachineConfig whose OS image is this stream's.
pub const STREAM: &str = "osstream.dev/stream";
/// On a pool that osstream's operator renders, with the value [`GENERATOR`].
pub const RENDERED_BY: &str = "osstream.dev/rendered-by";
