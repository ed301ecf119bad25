//! A real ostree host in a virtual machine: Debian's kernel, systemd, ostree and containerd, and the
//! lab's kubelet. bootc is a stand-in unless a real one is given, and [`Machine`] is the boot loader.

mod images;
mod machine;

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use self::images::{Images, Stream};
pub use self::machine::{Machine, NODE};
use crate::docker::sandbox::program;

/// Where a machine has the program under test. An emulated pull of it would take minutes, so the
/// agent's image only links to it.
pub const OSSTREAM: &str = "/var/osstream";
/// Each program that is needed, and its package in Debian.
const PROGRAMS: [(&str, &str); 4] = [
    ("qemu-system-x86_64", "qemu-system-x86"),
    ("mmdebstrap", "mmdebstrap"),
    ("debugfs", "e2fsprogs"),
    ("busybox", "busybox-static"),
];

/// Installs the programs that are missing.
pub fn prepare() -> Result<()> {
    ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "it needs Linux on x86-64");
    run(Command::new("unshare").args(["--mount", "true"])).context("it needs root")?;
    let missing = PROGRAMS.iter().filter(|(name, _)| program(name).is_err());
    let mut packages = Vec::from_iter(missing.map(|(_, package)| *package));
    packages.extend(crate::Ignition::is_missing().then_some("ignition"));
    if !packages.is_empty() {
        eprintln!("Installing {}", packages.join(", "));
        let apt = || Command::new("apt-get");
        run(apt().arg("update"))
            .and_then(|_| {
                run(apt().args(["install", "--yes", "--no-install-recommends"]).args(&packages))
            })
            .with_context(|| format!("install these packages of Debian: {}", packages.join(" ")))?;
    }
    Ok(())
}

/// Returns what the command printed.
fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    command.env("PATH", crate::docker::sandbox::search_path()).stdin(Stdio::null());
    let output = command.output().with_context(|| format!("running {name}"))?;
    ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
