//! Plans the move of every node of a cluster at Kubernetes' size limit. Compares that with Python
//! merely parsing the same source, and with the other strategies and a tenth of the size.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::generated::{Cluster, POOL};
use super::targets::Targets;
use super::timing::{Measurement, fastest, print_table};

const MOST_OF_JSON_LOAD: f64 = 0.25;
const MOST_OF_PYYAML: f64 = 0.1;
const MOST_MEBIBYTES: f64 = 350.0;
const MOST_FOR_TEN_TIMES: f64 = 15.0;
const MOST_OF_SIDE_BY_SIDE: f64 = 3.0;

/// Both peers exit at once, so that freeing what they parsed is not counted against them.
const JSON_PEER: &str = "import json, os, sys; kept = json.load(open(sys.argv[1])); os._exit(0)";
const YAML_PEER: &str = "import os, pathlib, sys, yaml
for file in pathlib.Path(sys.argv[1]).rglob('*.yaml'): yaml.load(file.read_bytes(), yaml.CSafeLoader)
os._exit(0)";

#[derive(clap::Args)]
pub struct Size {
    /// Nodes of the largest cluster, with 30 pods each
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(200..))]
    nodes: u32,
    /// Give every workload anti-affinity and zone spread
    #[arg(long)]
    constrained: bool,
    /// The fastest of this many runs counts
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Write the sources into this folder and leave them there
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    size: Size,
    /// Save the cluster as a folder of YAML in must-gather's layout; the peer, PyYAML's C loader, runs once
    #[arg(long)]
    yaml: bool,
}

pub fn beside_python(osstream: &Path, Options { size, yaml }: &Options) -> Result<()> {
    let bench = Bench::new(osstream, size)?;
    let cluster = Cluster::usual(size.nodes as usize, size.constrained);
    let source = bench.write(cluster, *yaml)?;
    let ours = bench.plan(&source, &[])?;
    let (peer_name, script, runs, most) = match yaml {
        true => ("PyYAML CSafeLoader", YAML_PEER, 1, MOST_OF_PYYAML),
        false => ("Python json.load", JSON_PEER, size.runs, MOST_OF_JSON_LOAD),
    };
    eprintln!("Parsing with {peer_name}");
    let mut python = Command::new("python3");
    let peer = fastest(python.args(["-c", script]).arg(&source), &bench.output(), runs)?;

    println!("{cluster}, all moving; {} MB.\n", bytes_in(&source)? / 1_000_000);
    print_table(&[("osstream plan", &ours), (peer_name, &peer)]);
    let mut targets = Targets::default();
    targets.at_most("share of the peer's time", ours.seconds / peer.seconds, most);
    targets.at_most("peak MiB", ours.mebibytes, MOST_MEBIBYTES);
    targets.verdict()
}

pub fn growth(osstream: &Path, size: &Size) -> Result<()> {
    let bench = Bench::new(osstream, size)?;
    let sources = |is_in_place| {
        let write = |nodes| {
            let cluster = Cluster::usual(nodes as usize, size.constrained);
            bench.write(Cluster { is_in_place, ..cluster }, false)
        };
        anyhow::Ok([write(size.nodes / 10)?, write(size.nodes)?])
    };
    let (hosted, in_place) = (sources(false)?, sources(true)?);
    let (mut targets, mut side_by_side) = (Targets::default(), None);
    for (name, [small, large], options) in [
        ("side by side", &hosted, &[][..]),
        ("in place", &in_place, &[]),
        ("rolling", &hosted, &["--strategy=rolling", "--accept=one-way"]),
        ("--stages 1", &hosted, &["--stages=1"]),
        ("in place, --stages 1", &in_place, &["--stages=1"]),
    ] {
        let (small, large) = (bench.plan(small, options)?, bench.plan(large, options)?);
        print_table(&[(&format!("{name}, a tenth"), &small), (name, &large)]);
        let (growth, peer) =
            (large.cpu_seconds / small.cpu_seconds, side_by_side.get_or_insert(large.seconds));
        targets.at_most("CPU for ten times the size", growth, MOST_FOR_TEN_TIMES);
        targets.at_most("times the side-by-side plan", large.seconds / *peer, MOST_OF_SIDE_BY_SIDE);
    }
    targets.verdict()
}

struct Bench<'a> {
    osstream: &'a Path,
    size: &'a Size,
    scratch: TempDir,
}

impl<'a> Bench<'a> {
    fn new(osstream: &'a Path, size: &'a Size) -> Result<Self> {
        Ok(Self { osstream, size, scratch: tempfile::tempdir()? })
    }

    fn output(&self) -> PathBuf {
        self.scratch.path().join("output")
    }

    fn write(&self, cluster: Cluster, as_yaml: bool) -> Result<PathBuf> {
        eprintln!("Generating {cluster}");
        let folder = self.size.keep.as_deref().unwrap_or(self.scratch.path());
        std::fs::create_dir_all(folder)?;
        let mut source = folder.join(cluster.to_string().replace(", ", "-").replace(' ', "-"));
        if as_yaml {
            cluster.write_dump(&source)?;
        } else {
            source.set_extension("json");
            cluster.write_json(&source)?;
        }
        Ok(source)
    }

    fn plan(&self, source: &Path, options: &[&str]) -> Result<Measurement> {
        let mut plan = command(self.osstream);
        plan.args(options).arg("-f").arg(source);
        let measured = fastest(&plan, &self.output(), self.size.runs)?;
        require_rehearsed(&self.output()).map(|()| measured)
    }
}

pub fn command(osstream: &Path) -> Command {
    let mut plan = Command::new(osstream);
    plan.args(["plan", POOL, "--to", "rhel-10", "-o", "json"]);
    plan
}

/// A plan that stopped early would be quick for the wrong reason.
pub fn require_rehearsed(output: &Path) -> Result<()> {
    let report: Value = serde_json::from_slice(&std::fs::read(output)?)?;
    let plan = &report["plans"][0];
    ensure!(plan["verdict"] == "ready", "the plan is not ready: {}", plan["findings"]);
    ensure!(plan["estimatedSeconds"].is_number(), "the plan was not rehearsed");
    Ok(())
}

fn bytes_in(path: &Path) -> Result<u64> {
    match path.is_dir() {
        true => path.read_dir()?.map(|entry| bytes_in(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}
