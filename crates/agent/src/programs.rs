//! Runs the host's own programs, under its root.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::runtime::Handle;

use crate::{Output, System};

/// An OS image is a few gigabytes, which a slow link fetches in under an hour. The layers that
/// have arrived are kept for the next try.
const LONGEST_RUN: Duration = Duration::from_secs(60 * 60);
const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

/// Its `run` blocks, so call it outside the runtime's worker threads.
pub struct Programs {
    root: PathBuf,
    runtime: Handle,
}

impl Programs {
    pub fn new(root: &Path, runtime: Handle) -> Self {
        Self { root: root.into(), runtime }
    }
}

impl System for Programs {
    fn run(&self, program: &str, args: &[String]) -> io::Result<Output> {
        // Only the child enters the host's root. The agent needs its container's credentials.
        let mut command = match self.root == Path::new("/") {
            true => Command::new(program),
            false => {
                let mut command = Command::new("/proc/self/exe");
                command.args(["agent", "--root"]).arg(&self.root).args(["enter", "--", program]);
                command
            }
        };
        // A container's variables would tell bootc that it is in one.
        command.args(args).env_clear().stdin(Stdio::null()).kill_on_drop(true);
        command.envs([("PATH", "/usr/sbin:/usr/bin"), ("HOME", "/root"), ("LC_ALL", "C")]);
        command.env("SYSTEMD_IGNORE_CHROOT", "1");
        command
            .envs(PROXY_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let run = async { tokio::time::timeout(LONGEST_RUN, command.output()).await };
        let output = self.runtime.block_on(run)??;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Output {
            succeeded: output.status.success(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        })
    }
}

/// Changes root and executes a program. It returns only on failure. A relative `program` is found
/// from the present directory, which may be outside the root.
pub fn enter(root: &Path, program: &str, args: &[String]) -> io::Error {
    let dir = if Path::new(program).is_absolute() { "/" } else { "." };
    match std::os::unix::fs::chroot(root).and_then(|()| std::env::set_current_dir(dir)) {
        Ok(()) => std::process::Command::new(program).args(args).exec(),
        Err(error) => error,
    }
}
