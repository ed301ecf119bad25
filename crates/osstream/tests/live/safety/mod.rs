//! What a move does by default to keep workloads up, when the new OS is bad or the cluster changes.

mod admission;
mod bad_os;
mod changes;
mod concurrent;
mod critical;
mod harness;
mod interrupted;
mod jobs;
mod operators;
mod surge;
