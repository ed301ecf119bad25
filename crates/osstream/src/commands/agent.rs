//! `osstream agent`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use osstream_agent::{Host, Programs, Settings, Updater, standalone, units};
use osstream_cluster::Connection;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::{SourceArgs, values};
use crate::failure::{Exit, Failure, Result};
use crate::{process, terminal};

#[derive(Args)]
pub struct Options {
    /// This host's Node
    #[arg(long, value_name = "NAME", env = "NODE_NAME")]
    node: Option<String>,
    /// Where the host's root is mounted
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// How long a rebooted host may stay unhealthy before it rolls itself back
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::seconds)]
    health_timeout: u64,
    #[command(subcommand)]
    job: Option<Job>,
}

#[derive(Subcommand)]
enum Job {
    /// Move a new machine onto the OS that its Ignition config names; needs no cluster
    FirstBoot,
    /// Roll back if the host is unhealthy after an update; the agent installs this as a unit
    Guard,
    /// Print a systemd unit
    Unit {
        #[arg(value_enum)]
        unit: Unit,
    },
    /// Run a program of the host under its root
    #[command(hide = true)]
    Enter { program: String, args: Vec<String> },
}

#[derive(Clone, Copy, ValueEnum)]
enum Unit {
    /// osstream-agent.service
    Agent,
    /// osstream-first-boot.service
    FirstBoot,
}

fn failed(error: impl ToString) -> Failure {
    Failure::new(Exit::Failed, error.to_string())
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    if !source.is_live() {
        return Err(Failure::usage("the agent works on a host", "leave out -f"));
    }
    match &options.job {
        Some(Job::Enter { program, args }) => {
            let error = osstream_agent::enter(&options.root, program, args);
            return Err(failed(format!("cannot run {program} in {:?}: {error}", options.root)));
        }
        Some(Job::Unit { unit }) => terminal::print(&options.unit(source, *unit))?,
        Some(Job::Guard) => standalone::guard(options.updater()?).await.map_err(failed)?,
        Some(Job::FirstBoot) => standalone::first_boot(options.updater()?).await.map_err(failed)?,
        None => serve(source, options).await?,
    }
    Ok(Exit::Done)
}

async fn serve(source: &SourceArgs, options: &Options) -> Result<()> {
    let node = options.node.clone().filter(|name| !name.is_empty()).ok_or_else(|| {
        Failure::usage("the agent does not know its Node", "give --node NAME, or set NODE_NAME")
    })?;
    let connection = Connection::open(&source.access()).await?;
    let config = connection.config().cloned().ok_or_else(|| failed("there is no kubeconfig"))?;
    let client = connection.client().clone();
    // As a container's PID 1, the process would otherwise ignore SIGTERM.
    let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;
    // On a task of its own, so that a long pull does not hold up the exit.
    let work = tokio::spawn(osstream_agent::serve(client, config, node, options.updater()?));
    tokio::select! {
        ended = work => ended.map_err(failed),
        _ = terminate.recv() => Ok(()),
    }
}

impl Options {
    fn updater(&self) -> Result<Updater> {
        process::log_only("osstream_agent");
        let settings = Settings {
            health_timeout: Duration::from_secs(self.health_timeout),
            program: std::env::current_exe().map_err(failed)?,
        };
        let host = Host::open(&self.root, Programs::new(&self.root, Handle::current()));
        host.and_then(|host| Updater::new(host, settings)).map_err(|error| {
            Failure::usage(error.to_string(), "give --root the place where the host's / is mounted")
        })
    }

    fn unit(&self, source: &SourceArgs, unit: Unit) -> String {
        let timeout = format!("--health-timeout={}s", self.health_timeout);
        let kubeconfig = source.kubeconfig.clone().unwrap_or("/etc/osstream/kubeconfig".into());
        let node = self.node.as_deref().map_or("%H".into(), units::word);
        let kubeconfig = units::word(&kubeconfig.to_string_lossy());
        match unit {
            Unit::Agent => {
                units::agent(&format!("{timeout} --kubeconfig {kubeconfig} --node {node}"))
            }
            Unit::FirstBoot => units::first_boot(&timeout),
        }
    }
}
