//! Pools that change their OS in place: the real control plane, operator and agents, on hosts whose
//! programs are stand-ins.

mod access;
mod command_line;
mod defaults;
mod failures;
mod fleet;
mod guides;
mod host;
#[allow(dead_code, reason = "the catalog's tests use the rest")]
#[path = "../catalog/harness.rs"]
mod installed;
mod logs;
mod migrating;
mod preconditions;
mod rollout;
mod safety;
mod selectors;
mod upstream;
