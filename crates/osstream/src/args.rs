//! The command line. Scripts depend on every name here: add, but never rename.

mod policy;
pub mod registry;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use osstream_core::checks::parse_waiver;
use osstream_core::finding::Waiver;
use osstream_core::migration::Timeouts;
use osstream_core::model::{Amount, Selector};
use osstream_core::plan::{Intent, PoolName, Selection, Strategy};
use osstream_core::policy::{Policy, Seconds};

use self::policy::PolicyArgs;
use self::registry::ReleaseArgs;
use crate::commands;
use crate::failure::Result;

/// Moves Kubernetes node pools from one operating-system stream to another, without an outage.
#[derive(Parser)]
#[command(name = "osstream", version, max_term_width = 100)]
#[command(after_help = "New here? `osstream demo` shows a whole move and needs no cluster.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show every pool: the stream it should run and why, and what its nodes run
    Status(commands::status::Options),
    /// Say whether a move will finish, and how long it takes; writes nothing to a cluster
    Plan(commands::plan::Options),
    /// Plan, ask, then move pools to a stream; run again, it resumes
    Migrate(commands::migrate::Options),
    /// Start no more evictions or node updates until `resume`
    Pause(commands::control::Target),
    /// Go on with a paused, stopped or interrupted migration
    Resume(commands::control::Options),
    /// Let a migration go on to its next stage
    Approve(commands::control::Options),
    /// Go back to the old nodes or the old stream, and undo our changes
    Rollback(commands::control::Options),
    /// End a migration, and delete the emptied old pool if it has one
    Finish(commands::control::Options),
    /// Check, cordon and empty any nodes, each workload as fast as its budget allows
    Drain(commands::drain::Options),
    /// Save what `plan` needs of a live cluster, without secrets, for -f
    Snapshot(commands::snapshot::Options),
    /// Print the operator's manifests, for `kubectl apply -f -`
    Install(commands::install::Options),
    /// Run the controllers: of the catalog, configs, builds, pools and Migrations
    Operator(commands::operator::Options),
    /// Keep this host on its pool's config and OS, as a DaemonSet or a systemd unit
    Agent(commands::agent::Options),
    /// List the OS streams of a cluster, or discover those of a release
    Streams(commands::streams::Options),
    /// Print the image that a new machine of a stream starts from
    BootImage(commands::boot_image::Options),
    /// Print the kind image and mode for a Kubernetes version
    NodeImage(commands::node_image::Options),
    /// Print a pool's rendered MachineConfig, or what a move changes in it
    Render(commands::render::Options),
    /// Build a pool's layered OS image here, and push it
    Build(commands::build::Options),
    /// Say what a finding means and how to fix it
    Explain(commands::explain::Options),
    /// Show a blocked plan, its fix and the migration on a built-in example
    Demo,
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Where the cluster comes from")]
pub struct SourceArgs {
    /// A file, directory or archive to read in place of a live cluster, or - for stdin; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH", global = true)]
    pub files: Vec<PathBuf>,
    /// The kubeconfig of the cluster that has the pools [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE", global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME", global = true)]
    pub context: Option<String>,
    /// Look for NodePools and MachineDeployments in this namespace only
    #[arg(short, long, value_name = "NAME", global = true)]
    pub namespace: Option<String>,
    /// The hosted or workload cluster's kubeconfig, in place of its Secret
    #[arg(long, value_name = "FILE", global = true)]
    pub hosted_kubeconfig: Option<PathBuf>,
}

impl SourceArgs {
    pub fn select(&self, names: &[PoolName], cluster: Option<&String>) -> Selection {
        Selection {
            names: names.to_vec(),
            namespace: self.namespace.clone(),
            cluster: cluster.cloned(),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
}

/// For results that also make a web page.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum PageFormat {
    #[default]
    Table,
    Json,
    Yaml,
    Html,
}

impl PageFormat {
    /// `None` for a page.
    pub fn text(self) -> Option<Format> {
        match self {
            Self::Table => Some(Format::Table),
            Self::Json => Some(Format::Json),
            Self::Yaml => Some(Format::Yaml),
            Self::Html => None,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum StrategyName {
    /// A new pool beside the old one; reversible until `finish`
    SideBySide,
    /// The NodePool's controller rolls it; one-way
    Rolling,
}

/// What `plan` and `migrate` share.
#[derive(Args)]
pub struct MoveArgs {
    /// The stream to move to, such as rhel-10; for a MachineDeployment, --image can take its place
    #[arg(long, value_name = "STREAM", required_unless_present = "image")]
    to: Option<String>,
    /// Only pools of this hosted or workload cluster; without POOL, all of them
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// [default: side-by-side, or rolling for an InPlace pool]
    #[arg(long, value_enum)]
    strategy: Option<StrategyName>,
    /// Leave pods with these labels where they are, on a shrunken old pool
    #[arg(long, value_name = "SELECTOR")]
    keep: Option<Selector>,
    #[command(flatten)]
    pub run: RunArgs,

    /// Its name [default: POOL-STREAM]
    #[arg(long, value_name = "NAME", help_heading = NEW_POOL)]
    new_name: Option<String>,
    /// Its number of nodes [default: as the old pool]
    #[arg(long, value_name = "N", help_heading = NEW_POOL, value_parser = clap::value_parser!(u32).range(..=MOST_NODES))]
    replicas: Option<u32>,
    /// Its boot image, in the platform's form, such as an AMI
    #[arg(long, help_heading = NEW_POOL, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// A merge patch to its manifest, in YAML or JSON
    #[arg(long, value_name = "FILE", help_heading = NEW_POOL)]
    patch: Option<PathBuf>,
    /// Use this pool that you made, in place of a clone
    #[arg(long, value_name = "POOL", help_heading = NEW_POOL, conflicts_with_all = ["new_name", "replicas", "patch"])]
    into: Option<PoolName>,
    /// Stop once its nodes are ready, with nothing cordoned
    #[arg(long, help_heading = NEW_POOL)]
    pub provision_only: bool,
    /// Stop if its nodes are not all ready after this long [default: 30m]
    #[arg(long, value_name = "DURATION", help_heading = NEW_POOL, value_parser = seconds)]
    provision_timeout: Option<u64>,

    /// The node that moves first [default: the one with the most workloads]
    #[arg(long, value_name = "NODE", help_heading = IN_PLACE, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    canary: Option<String>,
    /// Set the stream on the pool itself at once
    #[arg(long, help_heading = IN_PLACE, conflicts_with = "canary")]
    no_canary: bool,
    /// How many nodes update at once, such as 2 or 25% [default: as the pool says]
    #[arg(long, value_name = "N", help_heading = IN_PLACE, value_parser = some_nodes)]
    max_unavailable: Option<Amount>,
    /// How long the rehearsal takes a node to update and reboot [default: 5m]
    #[arg(long, value_name = "DURATION", help_heading = IN_PLACE, value_parser = seconds)]
    reboot_time: Option<u64>,
    /// The Containerfile of a layered pool on the target, switched together with the stream
    #[arg(long, value_name = "FILE", help_heading = IN_PLACE)]
    target_containerfile: Option<PathBuf>,

    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    pub release: ReleaseArgs,
}

const IN_PLACE: &str = "In place";
const NEW_POOL: &str = "The new pool";
/// Twice Kubernetes' own limit; a larger number is a slip that the rehearsal would try to hold.
const MOST_NODES: i64 = 10_000;

/// What every command that moves pods takes.
#[derive(Args, Default)]
pub struct RunArgs {
    /// Waive a finding, for every object or for one; repeatable
    #[arg(long, value_name = "ID[:OBJECT]", value_delimiter = ',', value_parser = parse_waiver)]
    pub accept: Vec<Waiver>,
    /// Stop when the drain or its verification has not advanced for this long [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    stall_timeout: Option<u64>,
    /// Add no pod to any workload
    #[arg(long)]
    no_surge: bool,
    /// Start a lone or fully budgeted Deployment's new pod before its old one stops [default]
    #[arg(long, conflicts_with = "no_surge")]
    surge: bool,
    /// Leave pods that run to completion alone for this long
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    wait_for_jobs: Option<u64>,
}

impl RunArgs {
    /// What these options set of a policy.
    pub fn policy(&self) -> Policy {
        Policy {
            surge: (self.surge || self.no_surge).then_some(self.surge),
            wait_for_jobs: self.wait_for_jobs.map(Seconds),
            ..Policy::default()
        }
    }

    /// `base`, with what the user gave.
    pub fn timeouts(&self, base: Timeouts) -> Timeouts {
        Timeouts { stall_seconds: self.stall_timeout.unwrap_or(base.stall_seconds), ..base }
    }
}

impl MoveArgs {
    pub fn timeouts(&self, base: Timeouts) -> Timeouts {
        let provision_seconds = self.provision_timeout.unwrap_or(base.provision_seconds);
        Timeouts { provision_seconds, ..self.run.timeouts(base) }
    }

    pub fn intent(&self) -> Result<Intent> {
        Ok(Intent {
            to: self.to.as_deref().or(self.image.as_deref()).unwrap_or_default().into(),
            strategy: self.strategy.map(|name| match name {
                StrategyName::SideBySide => Strategy::SideBySide,
                StrategyName::Rolling => Strategy::Rolling,
            }),
            accept: self.run.accept.clone(),
            keep: self.keep.clone(),
            new_name: self.new_name.as_deref().map(Into::into),
            replicas: self.replicas,
            image: self.image.clone(),
            patch: self.patch.as_deref().map(osstream_ingest::read_document).transpose()?,
            into: self.into.clone(),
            provision_only: self.provision_only,
            timeouts: self.timeouts(Timeouts::default()),
            policy: self.policy.policy(&self.run)?,
            canary: self.canary.as_deref().map(Into::into),
            no_canary: self.no_canary,
            max_unavailable: self.max_unavailable,
            reboot_time: self.reboot_time.map(std::time::Duration::from_secs),
            containerfile: self
                .target_containerfile
                .as_deref()
                .map(osstream_ingest::read_text)
                .transpose()?,
        })
    }
}

/// `90s`, `30m`, `1h30m`; a bare number is seconds.
pub fn seconds(text: &str) -> std::result::Result<u64, String> {
    (text.parse().ok().map(|Seconds(seconds)| seconds))
        .filter(|seconds| *seconds > 0)
        .ok_or_else(|| "write a duration of at least a second, such as 90s, 30m or 1h30m".into())
}

fn some_nodes(text: &str) -> std::result::Result<Amount, String> {
    (text.parse().ok())
        .filter(|amount| !matches!(amount, Amount::Count(0) | Amount::Percent(0 | 101..)))
        .ok_or_else(|| "write a number from 1, or a percentage from 1% to 100%".into())
}
