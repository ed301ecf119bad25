//! A cold `cargo install` of the checkout's last commit, beside that of an earlier one.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::targets::Targets;
use super::timing::{Measurement, fastest, print_table};

const MOST_OF_THE_EARLIER: f64 = 0.7;

#[derive(clap::Args)]
pub struct Options {
    /// The earlier commit
    #[arg(long, default_value = "7a634c1")]
    earlier: String,
    /// Install into this folder, and leave the binaries there
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

pub fn run(Options { earlier, keep }: &Options) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = keep.as_deref().unwrap_or(scratch.path());
    let (ours, our_size) = install("HEAD", folder)?;
    let (theirs, their_size) = install(earlier, folder)?;
    print_table(&[("HEAD", &ours), (earlier, &theirs)]);
    println!("The binary has {our_size:.1} MB, and had {their_size:.1} MB.");
    let mut targets = Targets::default();
    let share = ours.cpu_seconds / theirs.cpu_seconds;
    targets.at_most("share of the CPU time", share, MOST_OF_THE_EARLIER);
    targets.at_most("share of the size", our_size / their_size, MOST_OF_THE_EARLIER);
    targets.verdict()
}

/// The build, and the binary's megabytes.
fn install(revision: &str, folder: &Path) -> Result<(Measurement, f64)> {
    eprintln!("Installing {revision}");
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize()?;
    let commit =
        Command::new("git").args(["rev-parse", revision]).current_dir(&checkout).output()?;
    let (root, target) = (folder.join(revision), tempfile::tempdir()?);
    let mut cargo = Command::new("cargo");
    cargo.args(["install", "--locked", "--force", "osstream", "--git"]);
    cargo.arg(format!("file://{}", checkout.display()));
    cargo.args(["--rev", str::from_utf8(&commit.stdout)?.trim(), "--root"]).arg(&root);
    cargo.arg("--target-dir").arg(target.path());
    let build = fastest(&cargo, &target.path().join("output"), 1)?;
    Ok((build, root.join("bin/osstream").metadata()?.len() as f64 / 1e6))
}
