//! Moves that nobody watches, on a real control plane: the Migration resource, hooks, queries,
//! notifications, remedies and faults.

#[allow(dead_code, reason = "shared with the tests of attended moves")]
#[path = "../live/cluster.rs"]
mod cluster;
#[allow(dead_code, reason = "shared with the tests of attended moves")]
#[path = "../live/program.rs"]
mod program;
mod site;
mod webhook;

mod control;
mod faults;
mod groups;
mod hooks;
mod queries;
mod remedies;
mod resource;
mod rights;
