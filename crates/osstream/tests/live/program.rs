//! Runs the `osstream` that was built with these tests.

use anyhow::Result;
use osstream_lab::ControlPlane;
pub use osstream_lab::program::*;

pub fn start(plane: &ControlPlane, line: &str) -> Result<Running> {
    Program::beside(env!("CARGO_BIN_EXE_osstream"), plane).start(line)
}
