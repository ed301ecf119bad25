//! The engine under simulated faults. Its results are counts, so it needs no comparison and no
//! `osstream` binary.

use anyhow::Result;

use crate::cargo;

#[derive(clap::Args)]
pub struct Options {
    /// How many seeds to run, from 0
    #[arg(long, default_value_t = 10_000)]
    runs: u64,
    /// Print a line for each run
    #[arg(long)]
    list: bool,
    /// Replay one run, and print everything that happens in it
    #[arg(long, conflicts_with_all = ["runs", "list"])]
    seed: Option<u64>,
    /// Play every schedule of three nodes that has up to this many faults
    #[arg(long, value_name = "FAULTS", conflicts_with_all = ["runs", "list", "seed"])]
    explore: Option<u64>,
}

pub fn run(options: &Options) -> Result<()> {
    let (verb, number) = match *options {
        Options { seed: Some(seed), .. } => ("seed", seed),
        Options { explore: Some(bound), .. } => ("explore", bound),
        Options { runs, list, .. } => (if list { "list" } else { "runs" }, runs),
    };
    let arguments = ["run", "--release", "-p", "osstream-chaos", "--", verb, &number.to_string()];
    cargo::run(cargo::command().args(arguments))
}
