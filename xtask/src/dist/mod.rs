//! `cargo xtask dist`: what a release is made of, in `target/dist`.

mod archive;
mod image;
mod image_trial;
mod krew;
mod notices;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::Value;

use self::archive::Archive;
use crate::cargo;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Args)]
pub struct Options {
    /// Cargo's profile; dev is for trying the packaging, in target/dist-dev
    #[arg(long, default_value = "release")]
    profile: String,
    /// A Rust target whose programs run on this machine [default: its own]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Subcommand)]
enum Part {
    /// Build the container image from this machine's archive, with buildah
    Image {
        /// Then run the operator and the agent from it, on a real API server; needs root
        #[arg(long)]
        check: bool,
    },
    /// Write the krew manifest and the checksums, for all that is in target/dist
    Krew {
        /// Where the archives will be downloaded from
        #[arg(long, value_name = "URL", value_parser = krew::web_address)]
        base_url: String,
        /// The project's page
        #[arg(long, value_name = "URL", value_parser = krew::web_address)]
        homepage: Option<String>,
    },
    /// Install the checkout's last commit with `cargo install --git`, and try the result
    CheckInstall,
    #[command(hide = true)]
    ImageTrial { image: PathBuf },
}

pub async fn run(Options { profile, target, part }: Options) -> Result<()> {
    let dist = directory(&profile)?;
    match part {
        None => build(&dist, &profile, target.as_deref()),
        Some(Part::Image { check }) => {
            let image = image::build(&dist)?;
            if check { image_trial::in_namespaces(&image) } else { Ok(()) }
        }
        Some(Part::ImageTrial { image }) => image_trial::run(&image).await,
        Some(Part::Krew { base_url, homepage }) => {
            krew::write(&dist, &base_url, homepage.as_deref())
        }
        Some(Part::CheckInstall) => trial::of_cargo_install(),
    }
}

fn build(dist: &Path, profile: &str, target: Option<&str>) -> Result<()> {
    let triple = match target {
        Some(triple) => triple.into(),
        None => output(Command::new("rustc").args(["--print", "host-tuple"]))?.trim().to_owned(),
    };
    let archive = Archive::new(dist, &triple)?;
    archive.write(&compile(profile, target, archive.is_for_linux())?)?;
    archive::write_checksums(dist)?;
    trial::of_archive(&archive)?;
    println!("{}", archive.path().display());
    Ok(())
}

/// Only the last crate gets the flags, so every other is shared with ordinary builds.
fn compile(profile: &str, target: Option<&str>, is_static: bool) -> Result<PathBuf> {
    let mut command = cargo::command();
    command.args(["rustc", "--locked", "--package=osstream", "--bin=osstream"]);
    command.args(["--message-format=json-render-diagnostics", "--profile", profile]);
    command.args((profile == "dev").then_some("--features=as-tested"));
    command.args(target.map(|triple| format!("--target={triple}")));
    command.args(["--", "-Cstrip=symbols"]);
    command.args(is_static.then_some("-Ctarget-feature=+crt-static"));
    let messages = output(command.stderr(Stdio::inherit()))?;
    let executable = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    messages.lines().rev().find_map(executable).context("cargo named no executable")
}

fn checkout() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Each profile has its own directory, so that a trial build is never mistaken for a release.
fn directory(profile: &str) -> Result<PathBuf> {
    let name = if profile == "release" { "dist".into() } else { format!("dist-{profile}") };
    let dist = cargo::target_directory()?.join(name);
    fs::create_dir_all(&dist).with_context(|| format!("creating {}", dist.display()))?;
    Ok(dist)
}

/// What a command prints, if it succeeds.
fn output(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let ended = command.output().with_context(|| format!("running {program}"))?;
    let (said, args) = (String::from_utf8_lossy(&ended.stderr), Vec::from_iter(command.get_args()));
    ensure!(ended.status.success(), "{program} {args:?} ended with {}: {said}", ended.status);
    Ok(String::from_utf8(ended.stdout)?)
}
