//! How a test says that it is skipped. Never shipped.
//!
//! Rust's test harness cannot skip a test that has started, so a skipped test counts as passed.
//! Every skip goes through [`announce`], which makes it visible in the output.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Prints `skipped TEST: REASON`.
pub fn announce(reason: impl Display) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // The harness captures `eprintln!`, and discards that output when the test passes.
    let _ = writeln!(std::io::stderr(), "skipped {test}: {reason}");
}

/// Announces a skip because this machine lacks something, such as `chromium`.
///
/// # Panics
///
/// If `CI` is set, since CI skips nothing.
pub fn missing(need: impl Display) {
    assert!(std::env::var_os("CI").is_none(), "CI needs {need}");
    announce(format_args!("it needs {need}"));
}

/// A path in `../shared`, the folder of other projects' data beside the checkout.
///
/// Without that folder, announces a skip and returns `None`. A file that is missing from the
/// folder is no reason to skip, so a mistyped path fails its test.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    if !folder.exists() {
        announce(format_args!("../shared/{relative} is absent"));
        return None;
    }
    Some(folder.join(relative))
}
