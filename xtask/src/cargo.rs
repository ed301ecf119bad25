//! Running cargo in the workspace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn command() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    // `cargo run` sets these for xtask. Build scripts watch them, so passing them on would rebuild
    // dependencies at every switch between `cargo xtask` and plain `cargo`.
    for (name, _) in env::vars_os() {
        let is_set_by_cargo =
            |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        if name.to_str().is_some_and(is_set_by_cargo) {
            command.env_remove(name);
        }
    }
    command
}

/// Where cargo has built this program, and so builds the others.
pub fn target_directory() -> Result<PathBuf> {
    let xtask = env::current_exe()?;
    Ok(xtask.ancestors().nth(2).context("xtask is not in a target directory")?.into())
}

/// Builds `osstream` with this program's profile, and returns its path.
pub fn build_osstream() -> Result<PathBuf> {
    let profile = (!cfg!(debug_assertions)).then_some("--release");
    run(command().args(["build", "-p", "osstream"]).args(profile))?;
    osstream()
}

pub fn osstream() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("osstream"))
}

/// Runs a command with its output on the terminal, and fails if the command does.
pub fn run(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).display().to_string();
    let status = command.status().with_context(|| format!("running {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}
