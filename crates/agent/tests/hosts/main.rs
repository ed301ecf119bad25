//! Updates of one stand-in host, with no cluster.

mod bench;
mod changes;
mod crashes;
mod first_boot;
mod new_os;
mod paths;
mod real_samples;
mod rollback;
