//! Updates of one stand-in host, with no cluster.

mod bench;
mod changes;
mod crashes;
mod first_boot;
mod fitness;
mod new_os;
mod other_tools;
mod paths;
mod real_samples;
mod rollback;
mod stored;
