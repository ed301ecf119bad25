//! The real engine on the embedded cluster, with an independent check of each workload's
//! availability.

mod controllers;
mod crashes;
mod deployments;
mod draining;
mod gates;
mod harness;
mod in_place;
mod kept;
mod large;
mod planning;
mod pool_contract;
mod record_format;
mod remedies;
mod removal;
mod rolling_back;
mod stages;
mod surges;
mod watching;
