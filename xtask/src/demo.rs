//! `cargo xtask demo`: a whole migration on real kubelets.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use osstream_lab::docker::{self, Caller, Engine, REPLICAS, STREAMS, Sandbox};
use osstream_lab::{ControlPlane, Kind};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::cargo;

const NODE_POOL: Kind = Kind::new("osstream.dev/v1alpha1", "nodepools");
const POOL: &str = "workers";
const NODES: &str = "--output=custom-columns=NAME:.metadata.name,OS:.status.nodeInfo.osImage,\
                     KUBELET:.status.nodeInfo.kubeletVersion";

pub async fn run() -> Result<()> {
    if let Some(sandbox) = Sandbox::entered() {
        return show(&sandbox).await;
    }
    Sandbox::check().context("the demo cannot run here")?;
    let profile = (!cfg!(debug_assertions)).then_some("--release");
    cargo::run(cargo::command().args(["build", "-p", "osstream"]).args(profile))?;
    // Ctrl-C ends the sandbox, and this process stays to remove what that leaves.
    let _interrupts = signal(SignalKind::interrupt())?;
    step("Building two node images");
    Sandbox::run(&["demo"])
}

fn step(title: &str) {
    println!("\n==> {title}");
}

fn binary() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("osstream"))
}

fn osstream(plane: &ControlPlane, args: &[&str]) -> Result<Command> {
    let mut command = Command::new(binary()?);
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

    step(&format!("Creating NodePool {POOL}: {REPLICAS} nodes on stream {from}"));
    api.apply(&docker::node_pool(POOL, from, REPLICAS).await?).await?;
    let key = format!("default/{POOL}");
    let joined = api.wait_for(NODE_POOL, &key, |pool| pool["status"]["replicas"] == REPLICAS).await;
    joined.with_context(|| fs::read_to_string(&log).unwrap_or_default())?;
    kubectl(&plane, &["get", "nodes", NODES]).await?;

    step("Deploying an HTTP service whose budget lets one replica be down, and calling it");
    docker::deploy_service(api).await?;
    let caller = Caller::start(api).await?;

    let migrate = ["migrate", POOL, "--to", to, "--yes", "--finish"];
    step(&format!("osstream {}", migrate.join(" ")));
    succeed(osstream(&plane, &migrate)?).await?;

    step("Afterwards");
    let calls = caller.calls();
    kubectl(&plane, &["get", "nodepools"]).await?;
    kubectl(&plane, &["get", "nodes", NODES]).await?;
    println!(
        "\nThe client made {} calls, of which {} failed. At least {} of {REPLICAS} replicas always answered.",
        calls.answers.values().sum::<usize>() + calls.failures.len(),
        calls.failures.len(),
        calls.fewest,
    );
    ensure!(calls.failures.is_empty(), "{}", calls.failures.join("\n"));
    Ok(())
}
