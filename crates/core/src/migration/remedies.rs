//! What a move does, when asked, about findings that would otherwise block it or cost an outage.

mod labels;
pub(super) mod retire;
mod surge;
