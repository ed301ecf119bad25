//! Plans the move of every node of a cluster at Kubernetes' size limit. Compares that with Python
//! merely parsing the same source, and with clusters of a tenth of the nodes, pods or budgets.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::generated::{Cluster, POOL};
use super::targets::Targets;
use super::timing::{Measurement, fastest, print_table};

const MOST_OF_JSON_LOAD: f64 = 0.5;
const MOST_OF_PYYAML: f64 = 0.1;
const MOST_MEBIBYTES: f64 = 350.0;
const MOST_FOR_TEN_TIMES: f64 = 12.0;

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
    let (source, ours) = bench.plan(cluster, *yaml)?;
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

/// All workloads share one namespace, where every budget could select every pod.
pub fn growth(osstream: &Path, size: &Size) -> Result<()> {
    let bench = Bench::new(osstream, size)?;
    let usual = Cluster::usual(size.nodes as usize, size.constrained);
    let deployments = usual.pods() / Cluster::REPLICAS;
    let largest = Cluster {
        daemon_sets: 0,
        deployments,
        budgets: deployments,
        per_namespace: deployments,
        ..usual
    };
    let few_budgets = Cluster { budgets: deployments / 10, ..largest };
    let few_pods = Cluster { deployments: deployments / 10, ..few_budgets };
    let smallest = Cluster { nodes: largest.nodes / 10, ..few_pods };

    let mut runs = Vec::new();
    for cluster in [smallest, few_pods, few_budgets, largest] {
        runs.push((cluster.to_string(), bench.plan(cluster, false)?.1));
    }
    print_table(&runs.iter().map(|(name, run)| (&**name, run)).collect::<Vec<_>>());
    let mut targets = Targets::default();
    for (what, from, to) in [("nodes", 0, 1), ("pods", 1, 2), ("budgets", 2, 3), ("of all", 0, 3)] {
        let (small, large) = (&runs[from].1, &runs[to].1);
        let (time, memory) = (large.seconds / small.seconds, large.mebibytes / small.mebibytes);
        targets.at_most(&format!("ten times {what}, time"), time, MOST_FOR_TEN_TIMES);
        targets.at_most(&format!("ten times {what}, memory"), memory, MOST_FOR_TEN_TIMES);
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

    fn plan(&self, cluster: Cluster, as_yaml: bool) -> Result<(PathBuf, Measurement)> {
        eprintln!("Generating and planning {cluster}");
        let folder = self.size.keep.as_deref().unwrap_or(self.scratch.path());
        std::fs::create_dir_all(folder)?;
        let mut source = folder.join(cluster.to_string().replace(", ", "-").replace(' ', "-"));
        if as_yaml {
            cluster.write_dump(&source)?;
        } else {
            source.set_extension("json");
            cluster.write_json(&source)?;
        }
        let mut plan = command(self.osstream);
        let measured = fastest(plan.arg("-f").arg(&source), &self.output(), self.size.runs)?;
        require_rehearsed(&self.output())?;
        Ok((source, measured))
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
