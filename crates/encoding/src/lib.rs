//! Decompresses bytes, and turns them into text. Other crates call this where input enters the
//! program, so that no parser needs to know how a file was saved.

mod compression;
pub mod text;

pub use compression::Compression;
