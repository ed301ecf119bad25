//! `cargo xtask lab`.

use anyhow::Result;
use osstream_lab::cluster_api::Version;
use osstream_lab::manifest::{budget, daemon_set, deployment, node_pool, stateful_set};
use osstream_lab::site::{Controller, Site};
use osstream_lab::{Assets, Lab, Options};
use tokio::time::Duration;

/// Slow enough to watch.
const POD_START: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct SiteOptions {
    /// Whose pools the cluster has
    #[arg(value_enum)]
    pools: Pools,
    /// Supply only kubelets, machines and daemons, for a controller that you run yourself
    #[arg(long)]
    no_controller: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Pools {
    Hypershift,
    ClusterApi,
    ClusterApiV1beta1,
    MachineConfig,
    Karpenter,
}

/// One handler from the start, so that an early Ctrl-C also removes the lab's files.
pub async fn until_interrupted(serve: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        failed = serve => failed,
        stopped = tokio::signal::ctrl_c() => Ok(stopped?),
    }
}

pub async fn site(options: SiteOptions) -> Result<()> {
    let controller = match options.pools {
        Pools::Hypershift => Controller::HyperShift,
        Pools::ClusterApi => Controller::ClusterApi(Version::V1Beta2),
        Pools::ClusterApiV1beta1 => Controller::ClusterApi(Version::V1Beta1),
        Pools::MachineConfig => Controller::MachineConfig,
        Pools::Karpenter => Controller::Karpenter,
    };
    let site = Site::start(controller, !options.no_controller).await?;
    println!(
        "In another terminal:\n\n  cargo xtask conformance --kubeconfig {:?}\n\n\
         Ctrl-C stops the cluster and removes its data.",
        site.plane.kubeconfig()
    );
    std::future::pending().await
}

pub async fn up() -> Result<()> {
    eprintln!("Starting a management cluster and a hosted cluster");
    let options = Options { two_api_servers: true, pod_start: POD_START, ..Options::default() };
    let lab = Lab::start(options).await?;
    lab.add_pool(&node_pool("workers", 3)).await?;
    lab.deploy(&[
        stateful_set("db", 3),
        budget("db", 1),
        deployment("web", 8),
        budget("web", 2),
        deployment("mailer", 4),
        daemon_set("logs"),
    ])
    .await?;

    let kubectl = Assets::find()?.program("kubectl")?;
    let (management, hosted) = (lab.management_plane(), lab.hosted_plane());
    println!(
        "
The API servers, scheduler and controllers are real. Kubelets and HyperShift are stand-ins.
In another terminal:

  export KUBECONFIG={management:?}
  cargo run --release -- status
  cargo run --release -- plan workers --to rhel-10
  cargo run --release -- migrate workers --to rhel-10
  cargo run --release -- finish workers      # or: rollback workers

To look on:

  {kubectl:?} get nodepools -A
  {kubectl:?} --kubeconfig {hosted:?} get nodes,pods -A -o wide

Ctrl-C stops the cluster and removes its data.",
        management = management.kubeconfig(),
        hosted = hosted.kubeconfig(),
    );
    std::future::pending().await
}
