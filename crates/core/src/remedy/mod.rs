//! What the remedies would do. `plan` and the engine both ask here, so they agree.

pub(crate) mod labels;
pub(crate) mod surge;

pub use labels::Carried;
