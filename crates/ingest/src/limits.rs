//! Limits on input. Each is far above what real dumps need; docs/sources.md states them.

const MIB: usize = 1 << 20;

/// One object, or one YAML document that cannot be cut into its items. etcd stores 1.5 MiB.
pub const DOCUMENT_BYTES: usize = 256 * MIB;
/// Fields and list items of one object, each of which may take some hundred bytes once it is parsed.
/// The largest CRDs have about 40,000.
pub const VALUES: usize = 250_000;
/// Mappings and sequences within one another. The deepest CRD schemas reach about 40.
pub const NESTING: usize = 120;
/// What the aliases of one YAML document may add to it, beyond [`ALIAS_GROWTH`] times its size.
pub const ALIAS_BYTES: usize = 16 * MIB;
pub const ALIAS_GROWTH: usize = 4;
/// Unpacked bytes per packed byte. Dumps reach about 100, a gzip of zeros 1,030.
pub const COMPRESSION_RATIO: u64 = 800;
/// Up to this unpacked size, the compression ratio is not checked.
pub const UNPACKED_FREELY: u64 = 128 * MIB as u64;
/// All that one file may unpack to, logs included.
pub const UNPACKED_BYTES: u64 = 256 << 30;
/// Compression and archives within one another: a `.tar.gz` in a `.zip` is three.
pub const WRAPPINGS: usize = 6;
/// A zip is read from its end, so one that arrives through a pipe is held in memory.
pub const PIPED_ZIP_BYTES: u64 = 1 << 30;

pub fn mebibytes(bytes: usize) -> String {
    format!("{} MiB", bytes / MIB)
}
