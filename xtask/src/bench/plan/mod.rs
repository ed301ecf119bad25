//! Plans the move of every node of a cluster at Kubernetes' size limit, beside Python doing no
//! more than parsing the same source.

mod cluster;
mod objects;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::cluster::{Cluster, PODS_PER_NODE, POOL};

/// What the project promises.
const MOST_OF_PYTHONS_TIME: f64 = 1.0;
const MOST_MEBIBYTES: f64 = 400.0;
const MOST_TIME_FOR_TEN_TIMES_THE_PODS: f64 = 12.0;

/// The fastest of these counts, for us and for the peer: other work only ever adds time.
const RUNS: usize = 3;

/// Runs its arguments with their output in a file, and prints what the kernel accounted to them.
const TIMER: &str = "import os, subprocess, sys, time
start = time.perf_counter()
_, status, used = os.wait4(subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], 'w')).pid, 0)
mebibytes = used.ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, mebibytes)
sys.exit(os.waitstatus_to_exitcode(status))";
/// Both peers exit at once, so that freeing what they parsed is not counted against them.
const JSON_PEER: &str = "import json, os, sys; kept = json.load(open(sys.argv[1])); os._exit(0)";
const YAML_PEER: &str = "import os, pathlib, sys, yaml
for file in pathlib.Path(sys.argv[1]).rglob('*.yaml'): yaml.load(file.read_bytes(), yaml.CSafeLoader)
os._exit(0)";

#[derive(clap::Args)]
pub struct Options {
    /// Nodes of the large cluster, with 30 pods each; the small one has a tenth
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(200..))]
    nodes: u32,
    /// Give every workload anti-affinity and zone spread
    #[arg(long)]
    constrained: bool,
    /// Save the cluster as a folder of YAML in must-gather's layout; the peer is PyYAML's C loader
    #[arg(long)]
    yaml: bool,
    /// Write the sources into this folder and leave them there
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

struct Measurement {
    seconds: f64,
    cpu_seconds: f64,
    mebibytes: f64,
}

pub fn run(osstream: &Path, options: &Options) -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let folder = options.keep.as_deref().unwrap_or(temporary.path());
    std::fs::create_dir_all(folder)?;
    let output = temporary.path().join("output");
    let large = Cluster { nodes: options.nodes as usize, is_constrained: options.constrained };
    let small = Cluster { nodes: large.nodes / 10, ..large };

    let plan = |cluster: Cluster| -> Result<(PathBuf, Measurement)> {
        eprintln!("Generating and planning {} nodes", cluster.nodes);
        let source = folder.join(format!("{}-nodes", cluster.nodes));
        let source = if options.yaml { source } else { source.with_extension("json") };
        if options.yaml {
            cluster.write_dump(&source)?
        } else {
            cluster.write_json(&source)?
        }
        let mut plan = Command::new(osstream);
        plan.args(["plan", POOL, "--to", "rhel-10", "-o", "json", "-f"]).arg(&source);
        let measured = fastest(&plan, &output, RUNS)?;
        let report: Value = serde_json::from_slice(&std::fs::read(&output)?)?;
        let plan = &report["plans"][0];
        ensure!(plan["verdict"] == "ready", "the plan is not ready: {}", plan["findings"]);
        ensure!(plan["estimatedSeconds"].is_number(), "the plan was not rehearsed");
        Ok((source, measured))
    };
    let (_, tenth) = plan(small)?;
    let (source, ours) = plan(large)?;

    let (peer_name, script, runs) = match options.yaml {
        true => ("PyYAML CSafeLoader", YAML_PEER, 1),
        false => ("Python json.load", JSON_PEER, RUNS),
    };
    eprintln!("Parsing with {peer_name}");
    let peer = fastest(Command::new("python3").args(["-c", script]).arg(&source), &output, runs)?;

    let (nodes, shapes) = (large.nodes, large.workloads());
    print!("{nodes} nodes, all moving; {} pods of {shapes} shapes", nodes * PODS_PER_NODE);
    match options.yaml {
        true => println!(".\n"),
        false => println!("; {} MB of JSON.\n", source.metadata()?.len() / 1_000_000),
    }
    println!("{:<28}{:>9}{:>13}{:>10}", "", "seconds", "CPU seconds", "peak MiB");
    for (name, run) in
        [("osstream plan", &ours), (peer_name, &peer), ("osstream plan, a tenth", &tenth)]
    {
        println!("{name:<28}{:>9.2}{:>13.2}{:>10.0}", run.seconds, run.cpu_seconds, run.mebibytes);
    }
    let (ratio, growth) = (ours.seconds / peer.seconds, ours.seconds / tenth.seconds);
    println!(
        "\n{ratio:.2} of the peer's time; ten times the pods cost {growth:.1} times the time and \
         {:.1} times the memory",
        ours.mebibytes / tenth.mebibytes
    );
    ensure!(ratio <= MOST_OF_PYTHONS_TIME, "slower than {peer_name}");
    ensure!(ours.mebibytes <= MOST_MEBIBYTES, "more than {MOST_MEBIBYTES} MiB");
    ensure!(growth <= MOST_TIME_FOR_TEN_TIMES_THE_PODS, "time grows faster than the cluster");
    Ok(())
}

/// The times of the fastest run, with the highest peak of memory of any.
fn fastest(command: &Command, output: &Path, runs: usize) -> Result<Measurement> {
    let all = (0..runs).map(|_| measure(command, output)).collect::<Result<Vec<_>>>()?;
    let mebibytes = all.iter().map(|run| run.mebibytes).fold(0.0, f64::max);
    let best = all.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).context("no run")?;
    Ok(Measurement { mebibytes, ..best })
}

fn measure(command: &Command, output: &Path) -> Result<Measurement> {
    let mut timer = Command::new("python3");
    timer.args(["-c", TIMER]).arg(output).arg(command.get_program()).args(command.get_args());
    let timed = timer.output().context("running python3, which this benchmark needs")?;
    ensure!(
        timed.status.success(),
        "{} ended with {}: {}{:.2000}",
        command.get_program().display(),
        timed.status,
        String::from_utf8_lossy(&timed.stderr),
        std::fs::read_to_string(output).unwrap_or_default()
    );
    let printed = String::from_utf8(timed.stdout)?;
    let mut numbers = printed.split_whitespace().map(str::parse);
    let mut next = || anyhow::Ok(numbers.next().context("the timer printed too little")??);
    Ok(Measurement { seconds: next()?, cpu_seconds: next()?, mebibytes: next()? })
}
