//! What a move does about findings that would otherwise block it or cost an outage.

pub(super) mod guard;
mod labels;
pub(super) mod retire;
pub(super) mod scaled;
mod surge;
