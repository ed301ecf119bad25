//! The lab judges the product, so it is tested itself.

mod control_plane;
mod stand_ins;
