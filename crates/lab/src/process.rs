//! Child processes that end with their owner, even one that is killed.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

/// A script that executes the server, and ties its life to this process. A subshell waits for the
/// end of a pipe that only this process holds open, and then kills its own process group, which
/// holds just the subshell and the server.
const TETHER: &str = r#"exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" </dev/null 3<&-"#;
const LOG_LINES_SHOWN: usize = 15;

pub(crate) struct Server {
    child: Child,
    log: PathBuf,
}

impl Server {
    /// Runs `program` in `dir` and logs there.
    pub fn spawn(program: &Path, args: &[&str], dir: &Path) -> Result<Self> {
        let name = program.file_name().context("a program needs a name")?;
        let log = dir.join(name).with_extension("log");
        let output = File::create(&log)?;
        let child = Command::new("/bin/sh")
            .args(["-c", TETHER, "tether"])
            .arg(program)
            .args(args)
            .current_dir(dir)
            // Proxies, ETCD_* and KUBECONFIG must not reach the servers.
            .env_clear()
            // Go's collector would take much of the cores that the servers share with the tests.
            .env("GOGC", "400")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .with_context(|| format!("starting {}", program.display()))?;
        Ok(Self { child, log })
    }

    /// Its program's name and its process ID.
    pub fn process(&self) -> (String, u32) {
        (self.log.file_stem().unwrap_or_default().to_string_lossy().into(), self.child.id())
    }

    /// Whether it has ended well. Fails if it has ended otherwise.
    pub fn has_succeeded(&mut self) -> Result<bool> {
        match self.child.try_wait()? {
            Some(status) if !status.success() => self.check().map(|()| false),
            ended => Ok(ended.is_some()),
        }
    }

    /// Fails, with the end of the log, if the server has exited.
    pub fn check(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        bail!("a server ended with {status}; {} ends:\n{tail}", self.log.display())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Either fails only if the server is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_dies_when_its_owners_pipe_closes() {
        let dir = tempfile::tempdir().unwrap();
        let mut server = Server::spawn(Path::new("/bin/sleep"), &["600"], dir.path()).unwrap();
        server.check().unwrap();
        // What the kernel does when the owner is killed.
        drop(server.child.stdin.take());
        assert!(!server.child.wait().unwrap().success());
        assert!(server.check().is_err());
    }
}
