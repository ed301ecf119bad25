//! `cargo xtask`: what a contributor runs.

mod bench;
mod cargo;
mod demo;
mod dist;
mod host_test;
mod lab;
mod test;

use std::ffi::OsString;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Tests, benchmarks and a lab cluster for osstream.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test, after finding or installing etcd and the Kubernetes servers
    Test {
        /// Only the tests that start no server
        #[arg(long)]
        quick: bool,
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Write the pages under docs/reference from the code
    Docs,
    /// Write the files in schemas/ from the types that the commands print
    Schemas,
    /// Record today's commands, outputs and CRDs as released; refuses to drop anything
    RecordRelease,
    /// Move real kubelets to a faulty image, then a good one, under a client's calls; needs root
    Demo,
    /// Update a real ostree host in a virtual machine, with good and broken images; needs root
    HostTest(host_test::Options),
    /// Tell the conformance stories on a disposable cluster, whichever controllers serve it
    Conformance(osstream_conformance::Options),
    /// Build the release archive into target/dist, and try it outside the checkout
    Dist(dist::Options),
    /// The cluster that the live tests use
    #[command(subcommand)]
    Lab(LabTask),
    /// Measure the release binary beside a peer, in one run
    #[command(subcommand)]
    Bench(bench::Benchmark),
}

#[derive(Subcommand)]
enum LabTask {
    /// Start it, with a pool and workloads, and keep it running until Ctrl-C
    Up,
    /// Start a disposable cluster for `cargo xtask conformance`, and keep it running until Ctrl-C
    Site(lab::SiteOptions),
}

#[tokio::main]
async fn main() -> Result<()> {
    match Task::parse() {
        // Pass the arguments as typed, because clap swallows a leading `--`, which `cargo test`
        // needs.
        Task::Test { .. } => test::run(std::env::args_os().skip(2).collect()),
        Task::Docs => docs(),
        Task::Schemas => contract("schemas::write_schemas"),
        Task::RecordRelease => contract("record_release"),
        Task::Demo => demo::run().await,
        Task::HostTest(options) => host_test::run(options).await,
        Task::Conformance(options) => {
            osstream_conformance::run(&cargo::build_osstream()?, &options).await
        }
        Task::Dist(options) => dist::run(options).await,
        Task::Lab(LabTask::Up) => lab::until_interrupted(lab::up()).await,
        Task::Lab(LabTask::Site(options)) => lab::until_interrupted(lab::site(options)).await,
        Task::Bench(benchmark) => benchmark.run().await,
    }
}

/// Only the binary's own tests can see its commands and types, so these jobs are ignored tests.
fn contract(job: &str) -> Result<()> {
    let test = ["test", "--quiet", "--package", "osstream", "--bin", "osstream", "--", "--ignored"];
    cargo::run(cargo::command().args(test).args(["--exact", &format!("contract::{job}")]))
}

/// The tests that compare the reference pages with the code can also write them.
fn docs() -> Result<()> {
    let tests =
        ["test", "-p", "osstream", "--bin", "osstream", "--test", "cli", "the_reference_of"];
    cargo::run(cargo::command().args(tests).env(osstream_lab::manual::REGENERATE, "1"))
}
