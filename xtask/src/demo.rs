//! `cargo xtask demo`: on real kubelets, a move to a faulty image and one to a good image.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use osstream_lab::docker::{self, Caller, Engine, FAULTY, HOST_FILE, STREAMS, Sandbox};
use osstream_lab::{ControlPlane, Kind};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::cargo;

const NODE_POOL: Kind = Kind::new("osstream.dev/v1alpha1", "nodepools");
const POOL: &str = "workers";
const MACHINES: usize = 2;
const PODS: [&str; 4] = ["get", "pods", "--all-namespaces", "--output=wide"];
const NODES: &str = "--output=custom-columns=NAME:.metadata.name,OS:.status.nodeInfo.osImage,\
                     KUBELET:.status.nodeInfo.kubeletVersion";

pub async fn run() -> Result<()> {
    if let Some(sandbox) = Sandbox::entered() {
        return show(&sandbox).await;
    }
    Sandbox::check().context("this machine lacks what the demo needs")?;
    cargo::build_osstream()?;
    // Ctrl-C ends the sandbox, and this process stays to remove what that leaves.
    let _interrupts = signal(SignalKind::interrupt())?;
    step("Building the node images");
    Sandbox::run(&["demo"])
}

fn step(title: &str) {
    println!("\n==> {title}");
}

fn osstream(plane: &ControlPlane, args: &[&str]) -> Result<Command> {
    let mut command = Command::new(cargo::osstream()?);
    command.env_clear().env("KUBECONFIG", plane.kubeconfig()).args(args).kill_on_drop(true);
    Ok(command)
}

async fn succeed(mut command: Command) -> Result<()> {
    let status = command.status().await?;
    let program = Path::new(command.as_std().get_program()).display();
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

async fn kubectl(plane: &ControlPlane, args: &[&str]) -> Result<()> {
    let mut command = Command::from(plane.kubectl()?);
    command.args(args);
    succeed(command).await
}

async fn show(sandbox: &Sandbox) -> Result<()> {
    let [from, to] = STREAMS;
    step("Starting a Docker engine, a control plane and the operator, on a network of their own");
    let (engine, plane) = tokio::try_join!(Engine::start(sandbox), docker::control_plane(sandbox))?;
    let (api, log) = (plane.api(), plane.dir().join("operator.log"));
    let crds = osstream(&plane, &["install", "--crds-only"])?.output().await?.stdout;
    api.apply_yaml(&String::from_utf8(crds)?).await?;
    let mut operator = osstream(&plane, &["operator", "--namespace=default"])?;
    let _operator = operator.args(engine.operator_flags()).stderr(File::create(&log)?).spawn()?;

    step(&format!("Creating NodePool {POOL}: {MACHINES} nodes on stream {from}"));
    api.apply(&docker::node_pool(POOL, from, MACHINES).await?).await?;
    let key = format!("default/{POOL}");
    let joined = api.wait_for(NODE_POOL, &key, |pool| pool["status"]["replicas"] == MACHINES).await;
    joined.with_context(|| fs::read_to_string(&log).unwrap_or_default())?;
    kubectl(&plane, &["get", "nodes", NODES]).await?;

    step("Deploying an HTTP service with one replica and no budget");
    docker::deploy_lone_service(api).await?;
    kubectl(&plane, &PODS).await?;

    step(&format!("The image of {FAULTY} lacks /etc/{HOST_FILE}, which the service needs"));
    let stopped = while_calling(&plane, &["migrate", POOL, "--to", FAULTY, "--yes"], 1).await?;
    let reason = stopped.printed.lines().find(|line| line.starts_with("error: stopped"));
    for words in [HOST_FILE, &format!("runs {FAULTY}")] {
        ensure!(reason.is_some_and(|line| line.contains(words)), "the stop does not say {words:?}");
    }
    let undone = while_calling(&plane, &["rollback", POOL], 0).await?;

    step(&format!("The image of {to} has it. The new pod soaks for 2 minutes beside the old one"));
    let moved = while_calling(&plane, &["migrate", POOL, "--to", to, "--yes"], 0).await?;
    let finished = while_calling(&plane, &["finish", POOL, "--yes"], 0).await?;

    step("Afterwards");
    kubectl(&plane, &["get", "nodepools"]).await?;
    kubectl(&plane, &["get", "nodes", NODES]).await?;
    println!();
    [stopped, undone, moved, finished].iter().for_each(|run| println!("{}", run.summary));
    Ok(())
}

struct Run {
    printed: String,
    summary: String,
}

/// Runs osstream while a client calls the service. Fails on a failed call or another exit code.
async fn while_calling(plane: &ControlPlane, args: &[&str], exit: i32) -> Result<Run> {
    let line = format!("osstream {}", args.join(" "));
    println!("\n$ {line}");
    let (caller, started) = (Caller::start(plane.api()).await?, Instant::now());
    let mut command = osstream(plane, args)?;
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("no pipes")?;
    let (stdout, stderr) = tokio::try_join!(echo(stdout), echo(stderr))?;
    let (status, seconds) = (child.wait().await?, started.elapsed().as_secs());
    kubectl(plane, &PODS).await?;

    let calls = caller.calls();
    let (total, failed) = (calls.total(), calls.failures.len());
    let summary = format!("{line}: {status} after {seconds} s; {total} calls, {failed} failed");
    ensure!(failed == 0, "{summary}\n{}", calls.failures.join("\n"));
    ensure!(status.code() == Some(exit), "{summary}");
    Ok(Run { printed: stdout + &stderr, summary })
}

/// Prints each line as it comes, and returns them all.
async fn echo(stream: impl AsyncRead + Unpin) -> Result<String> {
    let (mut lines, mut all) = (BufReader::new(stream).lines(), String::new());
    while let Some(line) = lines.next_line().await? {
        println!("{line}");
        all += &(line + "\n");
    }
    Ok(all)
}
