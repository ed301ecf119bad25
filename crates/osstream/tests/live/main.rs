//! The built binary, run as a user runs it, against a real control plane.
//!
//! Nodes are cluster-wide, so each test has a cluster of its own and runs a whole scenario on it.

mod cluster;
mod program;

mod audit;
mod bad_input;
mod control;
mod drain;
mod finish;
mod gitops;
mod groups;
mod guides;
mod interruption;
mod new_pool;
mod provisioning;
mod reading;
mod rollback;
mod rolling;
mod safety;
mod several_pools;
mod side_by_side;
