//! The real engine on the embedded cluster, under a checker that shares none of its arithmetic.

mod crashes;
mod deployments;
mod draining;
mod gates;
mod in_place;
mod kept;
mod planning;
mod record_format;
mod remedies;
mod removal;
mod rolling_back;
mod stage;
mod stages;
mod surges;
mod watching;
