//! Benchmarks, one module each. Most measure the product and a comparable tool, the peer, in the
//! same run.

mod discovery;
mod drain;
mod faults;
mod fleet;
mod generated;
mod images;
mod install;
mod live;
mod plan;
mod render;
mod targets;
mod timing;

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Subcommand;

use crate::cargo;

#[derive(Subcommand)]
pub enum Benchmark {
    /// The HTTP exchanges that discovering a release waits for, on a real registry
    Discovery,
    /// `osstream drain` beside `kubectl drain`, its budgets' bound and its rehearsal, on a real control plane
    Drain(drain::Options),
    /// 10,000 seeded migrations under crashes, stale watches and other faults
    Faults(faults::Options),
    /// `osstream plan --all-contexts` of 30 slow contexts, beside planning them one by one
    Fleet,
    /// `osstream plan` of each strategy, beside a tenth of the nodes and pods
    Growth(plan::Size),
    /// `osstream plan --check-images` of 500 images on a slow registry, beside asking one by one
    Images,
    /// A cold `cargo install` and its binary, beside an earlier commit's
    Install(install::Options),
    /// `osstream plan` and the operator on a real API server that holds 30,000 pods
    Live(live::Options),
    /// `osstream plan` of 5,000 nodes beside Python parsing the same source
    Plan(plan::Options),
    /// The CPU time of rendering 1,000 MachineConfigs beside that of 100
    Render,
}

impl Benchmark {
    pub async fn run(self) -> Result<()> {
        // It counts exchanges, which optimisation does not change.
        if matches!(self, Self::Discovery) {
            return discovery::run().await;
        }
        if let Self::Faults(options) = &self {
            return faults::run(options);
        }
        if let Self::Install(options) = &self {
            return install::run(options);
        }
        let release = cargo::target_directory()?.join("release");
        // The stand-ins run in this process. Unoptimised, they would set the pace.
        if !env::current_exe()?.starts_with(&release) {
            cargo::run(cargo::command().args([
                "build",
                "--release",
                "-p",
                "osstream",
                "-p",
                "xtask",
            ]))?;
            return cargo::run(Command::new(release.join("xtask")).args(env::args_os().skip(1)));
        }

        let osstream = release.join("osstream");
        ensure!(osstream.exists(), "start this with `cargo xtask`, which builds osstream first");
        match self {
            Self::Discovery | Self::Faults(_) | Self::Install(_) => Ok(()),
            Self::Render => render::run(),
            Self::Drain(options) => drain::run(&osstream, &options).await,
            Self::Fleet => fleet::run(&osstream).await,
            Self::Growth(size) => plan::growth(&osstream, &size),
            Self::Images => images::run(&osstream).await,
            Self::Live(options) => live::run(&osstream, &options).await,
            Self::Plan(options) => plan::beside_python(&osstream, &options),
        }
    }
}
