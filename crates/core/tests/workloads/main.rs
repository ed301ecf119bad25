//! Placement, evictions and losses, on clusters built from the model. The differential test of
//! the `osstream` crate compares the same code with a real control plane.

mod cluster;
mod evictions;
mod exhaustive;
mod future_nodes;
mod losses;
mod ordinary;
mod placement;
mod scheduler;
mod turnover;
