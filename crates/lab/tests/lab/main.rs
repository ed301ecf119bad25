//! Tests of the lab itself, since the product's tests rely on it.

mod control_plane;
mod stand_ins;
