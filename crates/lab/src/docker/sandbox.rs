//! Runs this program again in namespaces of its own. Whatever it starts there can reach no other
//! network and no other engine, and ends with it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::images;
use crate::assets::locate;

/// A variable that is set only inside the sandbox. It names the directory that is removed
/// afterwards.
const INSIDE: &str = "OSSTREAM_LAB_SANDBOX";
const NAMESPACES: [&str; 6] =
    ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"];
/// The shell stays, to reap the processes that containers leave behind.
const SET_UP: &str = r#"set -e; ip link set lo up; mount -t tmpfs tmpfs /run
[ ! -d /etc/docker ] || mount -t tmpfs tmpfs /etc/docker
"$@" || exit"#;
const TOOLS: [&str; 6] = ["dockerd", "docker", "ip", "ldd", "setpriv", "unshare"];
const CGROUPS: &str = "/sys/fs/cgroup";
/// The kernel frees a control group a moment after its last process has gone.
const CGROUP_ATTEMPTS: usize = 20;

/// Exists only inside the sandbox, so a function that takes one cannot run outside.
pub struct Sandbox(PathBuf);

impl Sandbox {
    pub fn entered() -> Option<Self> {
        env::var_os(INSIDE).map(|dir| Self(dir.into()))
    }

    /// Fails with what this machine lacks to run nodes in containers.
    pub fn check() -> Result<()> {
        let missing = TOOLS.iter().chain(&images::PROGRAMS).filter(|name| program(name).is_err());
        let missing: Vec<_> = missing.copied().collect();
        ensure!(
            missing.is_empty(),
            "Linux with {} (on Debian: docker.io, busybox-static and iproute2)",
            missing.join(", ")
        );
        images::kubelet()?;
        let trial = confined(Path::new("true"))?.output()?;
        let refusal = String::from_utf8_lossy(&trial.stderr);
        ensure!(trial.status.success(), "root, to make namespaces: {}", refusal.trim());
        let probe = |hierarchy: &PathBuf| {
            let group = hierarchy.join(format!("osstream-probe-{}", std::process::id()));
            fs::create_dir(&group).and_then(|()| fs::remove_dir(&group)).is_ok()
        };
        ensure!(hierarchies().iter().any(probe), "write access to {CGROUPS}");
        Ok(())
    }

    /// Runs this program again with `args`, in the sandbox. There, [`Self::entered`] returns `Some`.
    pub fn run(args: &[impl AsRef<OsStr>]) -> Result<()> {
        images::archive()?;
        let dir = tempfile::Builder::new().prefix("osstream-lab-").tempdir()?;
        let mut command = confined(&env::current_exe()?)?;
        let status =
            command.args(args).env(INSIDE, dir.path()).env("TMPDIR", dir.path()).status()?;
        let name = Self(dir.path().into()).name();
        for _ in 0..CGROUP_ATTEMPTS {
            if hierarchies().iter().filter(|top| !remove_group(&top.join(&name))).count() == 0 {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        ensure!(status.success(), "the sandbox ended with {status}");
        Ok(())
    }

    pub(super) fn dir(&self) -> &Path {
        &self.0
    }

    /// The name of the sandbox's directory, and of its containers' control group.
    pub(super) fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

fn confined(inner: &Path) -> Result<Command> {
    let mut command = Command::new(program("setpriv")?);
    command.args(["--pdeathsig", "KILL", "unshare"]).args(NAMESPACES);
    command.args(["/bin/sh", "-c", SET_UP, "sandbox"]).arg(inner).env("PATH", search_path());
    Ok(command)
}

/// The single hierarchy of cgroup v2, or every hierarchy of v1.
fn hierarchies() -> Vec<PathBuf> {
    let mut all: Vec<PathBuf> = vec![CGROUPS.into()];
    if !all[0].join("cgroup.procs").exists() {
        all = fs::read_dir(CGROUPS).into_iter().flatten().flatten().map(|e| e.path()).collect();
    }
    all
}

/// A control group's files cannot be deleted, and need not be.
fn remove_group(group: &Path) -> bool {
    for entry in fs::read_dir(group).into_iter().flatten().flatten() {
        if entry.path().is_dir() {
            remove_group(&entry.path());
        }
    }
    fs::remove_dir(group).is_ok() || !group.exists()
}

pub(crate) fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/sbin:/sbin");
    path
}

pub(crate) fn program(name: &str) -> Result<PathBuf> {
    let dirs: Vec<_> = env::split_paths(&search_path()).collect();
    locate(&dirs, name).with_context(|| format!("{name} is not on PATH"))
}
