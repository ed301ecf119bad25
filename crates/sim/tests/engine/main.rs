//! The real engine on the embedded cluster, under a checker that shares none of its arithmetic.

mod crashes;
mod draining;
mod planning;
mod record_format;
mod removal;
mod rolling_back;
mod stage;
