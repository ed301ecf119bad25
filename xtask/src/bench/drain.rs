//! Drains nodes on a real control plane, and compares the time with `kubectl drain`, with the least
//! time that the budgets allow, and with the rehearsal. Every run gets a fresh cluster.

mod cluster;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use osstream_lab::manifest::{budget, deployment, merged, stateful_set, with_pod_annotations};
use osstream_lab::object::POOL;
use osstream_lab::{START_SECONDS, STOP_SECONDS};
use serde_json::{Value, json};
use tokio::process::Command;

use self::cluster::{Cluster, Run, node_names, stdout};
use super::targets::Targets;

const MOST_OF_THE_BOUND: f64 = 1.2;
const MOST_OF_THE_BOUND_WITH_SURGES: f64 = 0.1;
/// No slower, but for the spread between the runs of one binary.
const MOST_OF_THE_EARLIER: f64 = 1.05;
/// `many` is CPU-bound, so its time varies with the machine. An odd number, for a median.
const RUNS_OF_MANY: usize = 3;
const MOST_REHEARSAL_ERROR: f64 = 0.15;
/// An odd number, for a median.
const PROBE_CYCLES: usize = 21;
/// Workloads grow by this many replicas at a time. The rehearsal takes start times from the pods,
/// and hundreds that start together would queue for the control plane and show longer times than
/// their replacements will have.
const REPLICAS_AT_ONCE: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// The scenarios to run [default: all]
    scenarios: Vec<Scenario>,
    /// An earlier release's binary, to run `many` and `deep` with too
    #[arg(long, value_name = "PATH")]
    earlier: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Scenario {
    /// 40 budgeted workloads of 10 replicas, beside kubectl
    Many,
    /// 4 budgeted workloads of 100 replicas, beside their bound
    Deep,
    /// The same with --surge-all, and pods that start in 5 s
    Surged,
    /// Workloads of several kinds and start times, beside the rehearsal
    Mixed,
}

pub async fn run(osstream: &Path, Options { scenarios, earlier }: &Options) -> Result<()> {
    let is_chosen = |scenario| scenarios.is_empty() || scenarios.contains(&scenario);
    let mut targets = Targets::default();
    if is_chosen(Scenario::Many) {
        many(osstream, earlier.as_deref(), &mut targets).await?;
    }
    if is_chosen(Scenario::Deep) {
        deep(osstream, earlier.as_deref(), &mut targets).await?;
    }
    if is_chosen(Scenario::Surged) {
        surged(osstream, &mut targets).await?;
    }
    if is_chosen(Scenario::Mixed) {
        mixed(osstream, &mut targets).await?;
    }
    targets.verdict()
}

async fn many(osstream: &Path, earlier: Option<&Path>, targets: &mut Targets) -> Result<()> {
    println!("\n40 workloads of 10 replicas, one down at a time");
    let workloads = budgeted(40, 10);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..RUNS_OF_MANY {
        ours.push(with_osstream(osstream, &[], &[&workloads]).await?.0);
        theirs.extend(with_earlier(earlier, &[&workloads]).await?);
    }
    let median = |mut runs: Vec<Run>| {
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        runs.into_iter().nth(RUNS_OF_MANY / 2)
    };
    let ours = median(ours).context("no run")?;
    check_earlier(median(theirs), &ours, targets);
    let in_turn = with_kubectl(&workloads, false).await?;
    let at_once = with_kubectl(&workloads, true).await?;
    targets.at_least("times faster than the loop", in_turn.seconds / ours.seconds, 1.0);
    targets.at_most("share of the time of all at once", ours.seconds / at_once.seconds, 1.0);
    targets.at_most("share of their requests", ours.requests / at_once.requests, 1.0);
    Ok(())
}

async fn deep(osstream: &Path, earlier: Option<&Path>, targets: &mut Targets) -> Result<()> {
    println!("\n4 workloads of 100 replicas, one down at a time");
    let replicas = 100;
    let workloads = budgeted(4, replicas);
    let cycle = median_cycle(&workloads).await?.as_secs_f64();
    println!("the probe's median cycle: {cycle:.3} s");
    let sizes = (REPLICAS_AT_ONCE..=replicas).step_by(REPLICAS_AT_ONCE);
    let waves = Vec::from_iter(sizes.map(|size| budgeted(4, size)));
    let (ours, rehearsed) = with_osstream(osstream, &[], &waves).await?;
    check_earlier(with_earlier(earlier, &waves).await?, &ours, targets);
    let bound = cycle * replicas as f64;
    targets.at_most("times the bound", ours.seconds / bound, MOST_OF_THE_BOUND);
    check_rehearsal(rehearsed, &ours, targets);
    Ok(())
}

async fn surged(osstream: &Path, targets: &mut Targets) -> Result<()> {
    println!("\n4 workloads of 100 replicas that start in 5 s, with --surge-all");
    let replicas = 100;
    let slow = |object: Value| match object["kind"] == "Deployment" {
        true => with_pod_annotations(object, json!({START_SECONDS: "5"})),
        false => object,
    };
    let of_size = |size| Vec::from_iter(budgeted(4, size).into_iter().map(slow));
    let waves = [25, 50, 75, replicas].map(of_size);
    let (ours, _) = with_osstream(osstream, &["--surge-all"], &waves).await?;
    // No cycle is shorter than a pod's start.
    let share = ours.seconds / (5 * replicas) as f64;
    targets.at_most("share of the budgets' bound", share, MOST_OF_THE_BOUND_WITH_SURGES);
    targets.at_least("fewest ready pods of a workload", ours.lowest as f64, replicas as f64);
    Ok(())
}

async fn with_earlier(
    earlier: Option<&Path>,
    waves: &[impl AsRef<[Value]>],
) -> Result<Option<Run>> {
    let Some(earlier) = earlier else { return Ok(None) };
    Ok(Some(with_osstream(earlier, &[], waves).await?.0))
}

fn check_earlier(theirs: Option<Run>, ours: &Run, targets: &mut Targets) {
    if let Some(theirs) = theirs {
        let share = ours.seconds / theirs.seconds;
        targets.at_most("times the earlier release", share, MOST_OF_THE_EARLIER);
    }
}

/// The StatefulSet takes longest, since each of its pods must stop before the next can start.
async fn mixed(osstream: &Path, targets: &mut Targets) -> Result<()> {
    println!(
        "\nA StatefulSet and three Deployments, whose pods start in 3 to 12 s and stop in 1 s"
    );
    let paced = |workload, start: u32| {
        let annotations = json!({START_SECONDS: start.to_string(), STOP_SECONDS: "1"});
        merged(workload, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
    };
    let workloads = [
        paced(stateful_set("db", 3), 12),
        budget("db", 1),
        paced(deployment("web", 20), 6),
        budget("web", 4),
        paced(deployment("api", 8), 3),
        budget("api", 1),
        paced(deployment("mailer", 8), 8),
    ];
    let (ours, rehearsed) = with_osstream(osstream, &[], &[&workloads]).await?;
    check_rehearsal(rehearsed, &ours, targets);
    Ok(())
}

fn check_rehearsal(rehearsed: f64, real: &Run, targets: &mut Targets) {
    let error = (rehearsed / real.seconds - 1.0).abs();
    targets.at_most("the rehearsal's error", error, MOST_REHEARSAL_ERROR);
}

fn budgeted(workloads: usize, replicas: usize) -> Vec<Value> {
    let names = (0..workloads).map(|index| format!("app-{index:02}"));
    names.flat_map(|name| [deployment(&name, replicas), budget(&name, 1)]).collect()
}

fn old_nodes() -> String {
    format!("{POOL}=old")
}

/// The run, and the seconds that its rehearsal gave.
async fn with_osstream(
    osstream: &Path,
    options: &[&str],
    waves: &[impl AsRef<[Value]>],
) -> Result<(Run, f64)> {
    let cluster = Cluster::start(waves).await?;
    let drain = |flag| {
        let mut drain = Command::new(osstream);
        drain.args(["drain", "-l", &old_nodes(), "-o", "json", flag]).args(options);
        drain.env("KUBECONFIG", &cluster.kubeconfig);
        stdout(drain)
    };
    let plan: Value = serde_json::from_str(&drain("--dry-run").await?)?;
    let rehearsed = plan["plans"][0]["estimatedSeconds"].as_f64().context("no rehearsal")?;
    let run = cluster.time(async { drain("--yes").await.map(drop) }).await?;
    println!("{} drain: {run}\n    rehearsed: {rehearsed} s", osstream.display());
    Ok((run, rehearsed))
}

async fn with_kubectl(workloads: &[Value], all_at_once: bool) -> Result<Run> {
    let cluster = Cluster::start(&[workloads]).await?;
    let drains = node_names("old")
        .map(async |node| cluster.kubectl(&["drain", &node, "--ignore-daemonsets"]).await);
    let work = async {
        // Cordoning every node first is kubectl at its best: no pod moves twice.
        cluster.kubectl(&["cordon", "-l", &old_nodes()]).await?;
        if all_at_once {
            return futures::future::try_join_all(drains).await.map(drop);
        }
        for drain in drains {
            drain.await?;
        }
        Ok(())
    };
    let run = cluster.time(work).await?;
    println!("kubectl drain, {}: {run}", if all_at_once { "all at once" } else { "in a loop" });
    Ok(run)
}

/// The median time from an eviction until the budget allows the next. It is measured in a cluster
/// of its own, so that no other work lengthens it.
async fn median_cycle(workloads: &[Value]) -> Result<Duration> {
    let mut cycles = Cluster::start(&[workloads]).await?.probe("app-00", PROBE_CYCLES).await?;
    cycles.sort();
    Ok(cycles[PROBE_CYCLES / 2])
}
