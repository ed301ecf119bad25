//! Stands in for each program of a test host, such as bootc. It passes its arguments to the test
//! that owns the host, and prints the answer.
//!
//! It runs under the host's root, where there is no C library, so the lab builds it statically.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

fn main() -> std::io::Result<ExitCode> {
    let mut test = UnixStream::connect("/stand-in.socket")?;
    test.write_all(std::env::args().collect::<Vec<_>>().join("\0").as_bytes())?;
    test.shutdown(Shutdown::Write)?;
    let mut answer = String::new();
    test.read_to_string(&mut answer)?;
    Ok(match answer.strip_prefix('0') {
        Some(output) => {
            print!("{output}");
            ExitCode::SUCCESS
        }
        None => {
            match answer.get(1..).unwrap_or("error: the test has ended") {
                said if said.starts_with("error:") => eprint!("{said}"),
                output => print!("{output}"),
            }
            ExitCode::FAILURE
        }
    })
}
