//! Benchmarks: one module each, which measures the product beside a peer in the same run.

mod discovery;
mod drain;
mod faults;
mod plan;
mod render;

use std::env;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Subcommand;

use crate::cargo;

#[derive(Subcommand)]
pub enum Benchmark {
    /// The HTTP exchanges that discovering a release waits for, on a real registry
    Discovery,
    /// `osstream drain` beside a `kubectl drain` loop, on a real control plane
    Drain,
    /// 10,000 seeded migrations under crashes, stale watches and other faults
    Faults(faults::Options),
    /// `osstream plan` of 5,000 nodes beside Python parsing the same source
    Plan(plan::Options),
    /// The CPU time of rendering 1,000 MachineConfigs beside that of 100
    Render {
        /// Measure this build as it is, with no release build
        #[arg(long)]
        unoptimised: bool,
    },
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
        if matches!(self, Self::Render { unoptimised: true }) {
            return render::run();
        }
        let xtask = env::current_exe()?;
        let target = xtask.ancestors().nth(2).context("xtask is not in a target directory")?;
        let release = target.join("release");
        cargo::run(cargo::command().args(["build", "--release", "-p", "osstream", "-p", "xtask"]))?;
        // The stand-ins run in this process. Unoptimised, they would set the pace.
        if cfg!(debug_assertions) && !xtask.starts_with(&release) {
            return cargo::run(Command::new(release.join("xtask")).args(env::args_os().skip(1)));
        }

        let osstream = release.join("osstream");
        match self {
            Self::Discovery | Self::Faults(_) => Ok(()),
            Self::Render { .. } => render::run(),
            Self::Drain => drain::run(&osstream).await,
            Self::Plan(options) => plan::run(&osstream, &options),
        }
    }
}
