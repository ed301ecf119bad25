//! Other people's files, which are kept beside the checkout.

use std::io::Write;
use std::path::{Path, PathBuf};

/// `../shared/<relative>`, or `None` after saying that the test is skipped.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(relative);
    if path.exists() {
        return Some(path);
    }
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // Not eprintln!, which the test harness hides for a test that passes.
    let _ = writeln!(std::io::stderr(), "skipped {test}: ../shared/{relative} is absent");
    None
}
