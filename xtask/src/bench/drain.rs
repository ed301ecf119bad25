//! Empties the same nodes with `osstream drain` and with `kubectl drain`, each on a fresh cluster.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use osstream_lab::manifest::{self, APPS, RHEL_9, RHEL_10};
use osstream_lab::object::{POOL, node_of};
use osstream_lab::{Api, ControlPlane, Kubelets, Parts, Witness, kind};

const NODES: usize = 20;
const WORKLOADS: usize = 40;
const REPLICAS: usize = 10;
const POD_START: Duration = Duration::from_secs(1);
/// What the project promises.
const LEAST_RATIO: f64 = 3.0;

struct Measurement {
    seconds: f64,
    evictions: u64,
    refused: u64,
}

pub async fn run(osstream: &Path) -> Result<()> {
    let selector = format!("{POOL}=old");
    eprintln!("Draining with osstream");
    let ours = measure(|plane| {
        let mut drain = Command::new(osstream);
        drain.args(["drain", "-l", &selector, "--yes", "--kubeconfig"]).arg(plane.kubeconfig());
        Ok(vec![drain])
    })
    .await?;

    eprintln!("Draining with kubectl");
    let peer = measure(|plane| {
        // Cordoning every node first is the loop at its best: no pod moves twice.
        let mut commands = vec![plane.kubectl()?];
        commands[0].args(["cordon", "-l", &selector]);
        for node in node_names("old") {
            let mut drain = plane.kubectl()?;
            drain.args(["drain", &node, "--ignore-daemonsets"]);
            commands.push(drain);
        }
        Ok(commands)
    })
    .await?;

    println!(
        "{NODES} nodes; {WORKLOADS} workloads of {REPLICAS} replicas, one down at a time; pods \
         start in {POD_START:?}.\nTimed until the nodes are empty and every pod is ready. The \
         budgets allow no less than {:?}.\n",
        POD_START * REPLICAS as u32
    );
    println!("{:<20}{:>9}{:>19}{:>9}", "", "seconds", "eviction requests", "refused");
    for (name, run) in [("osstream drain", &ours), ("kubectl drain loop", &peer)] {
        println!("{name:<20}{:>9.1}{:>19}{:>9}", run.seconds, run.evictions, run.refused);
    }
    let ratio = peer.seconds / ours.seconds;
    println!("\nratio {ratio:.1}; neither exceeded a budget");
    ensure!(ratio >= LEAST_RATIO, "the ratio should be at least {LEAST_RATIO}");
    Ok(())
}

async fn measure(commands: impl Fn(&ControlPlane) -> Result<Vec<Command>>) -> Result<Measurement> {
    let plane = ControlPlane::start(Parts::Full).await?;
    let api = plane.api();
    let _kubelets = Kubelets::start(api, POD_START);
    populate(api).await?;
    let witness = Witness::start(api).await?;

    let start = Instant::now();
    for command in commands(&plane)? {
        let output = tokio::process::Command::from(command).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    api.wait_until_settled().await?;
    let seconds = start.elapsed().as_secs_f64();

    let pods = api.list(kind::POD, "").await?;
    ensure!(pods.iter().all(|pod| node_of(pod).starts_with("new-")), "pods were left behind");
    let exceeded = witness.testimony().await?.budgets_exceeded;
    ensure!(exceeded.is_empty(), "budgets were exceeded: {exceeded:#?}");
    let metrics = api.text("/metrics").await?;
    let (evictions, refused) = (evictions(&metrics, ""), evictions(&metrics, "429"));
    Ok(Measurement { seconds, evictions, refused })
}

/// The new nodes come last, so that every pod starts on an old one.
async fn populate(api: &Api) -> Result<()> {
    api.apply(&manifest::namespace(APPS)).await?;
    for node in node_names("old") {
        api.create(&manifest::node(&node, "old", RHEL_9)).await?;
    }
    for name in (0..WORKLOADS).map(|index| format!("app-{index:02}")) {
        api.apply(&manifest::deployment(&name, REPLICAS)).await?;
        api.apply(&manifest::budget(&name, 1)).await?;
    }
    api.wait_until_settled().await?;
    for node in node_names("new") {
        api.create(&manifest::node(&node, "new", RHEL_10)).await?;
    }
    Ok(())
}

fn node_names(pool: &str) -> impl Iterator<Item = String> {
    (0..NODES).map(move |index| format!("{pool}-{index:02}"))
}

/// The API server's own count of eviction requests whose status code starts with `code`.
fn evictions(metrics: &str, code: &str) -> u64 {
    let series = format!("apiserver_request_total{{code=\"{code}");
    (metrics.lines())
        .filter(|line| line.starts_with(&series) && line.contains("subresource=\"eviction\""))
        .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
        .sum()
}
