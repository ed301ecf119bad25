//! The command line. Scripts depend on every name here: add, but never rename.

mod policy;
pub mod registry;
pub mod values;
mod waivers;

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
use self::values::{node_amount, seconds};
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
    /// Show each pool's desired stream, where that is set, and what its nodes run
    Status(commands::status::Options),
    /// Check whether a move will finish and how long it takes, without changing the cluster
    Plan(commands::plan::Options),
    /// Judge whether the workloads in manifests would survive a drain, with no cluster
    Check(commands::check::Options),
    /// Plan, confirm, then move pools to a stream; run it again to resume
    Migrate(commands::migrate::Options),
    /// Start no more evictions or node updates until `resume`
    Pause(commands::control::PoolArgs),
    /// Continue a paused, stopped or interrupted migration
    Resume(commands::control::Options),
    /// Let a migration continue to its next stage
    Approve(commands::control::Options),
    /// Go back to the old nodes or the old stream, and undo osstream's changes
    Rollback(commands::control::Options),
    /// End a migration, and delete the emptied old pool if it has one
    Finish(commands::control::Options),
    /// Show what a move did: who decided what, its stages and stops, and each workload's availability
    Report(commands::report::Options),
    /// Check, cordon and drain any nodes, as fast as PodDisruptionBudgets allow
    Drain(commands::drain::Options),
    /// Save what `plan` needs from a live cluster, without secrets, for use with -f
    Snapshot(commands::snapshot::Options),
    /// Print the operator's manifests, for `kubectl apply -f -`
    Install(commands::install::Options),
    /// Run the controllers for catalogs, MachineConfigs, builds, pools and Migrations
    Operator(commands::operator::Options),
    /// Keep this host on its pool's config and OS, as a DaemonSet or a systemd unit
    Agent(commands::agent::Options),
    /// List the OS streams of a cluster, or discover those of a release
    Streams(commands::streams::Options),
    /// Print the boot image for new machines on a stream, such as an AMI
    BootImage(commands::boot_image::Options),
    /// Print the kind image and mode for a Kubernetes version
    NodeImage(commands::node_image::Options),
    /// Print a pool's rendered MachineConfig, or what a move changes in it
    Render(commands::render::Options),
    /// Build a pool's layered OS image on this machine, and push it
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

/// The output formats of commands that can also print a web page.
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

/// The output formats of `plan`.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum PlanFormat {
    #[default]
    Table,
    Json,
    Yaml,
    Html,
    Markdown,
    Sarif,
}

#[derive(Clone, Copy, ValueEnum)]
enum StrategyName {
    /// A new pool beside the old one; reversible until `finish`
    SideBySide,
    /// The pool's own controller updates its nodes; cannot be rolled back
    Rolling,
}

/// What `plan` and `migrate` share.
#[derive(Args)]
pub struct MoveArgs {
    /// The OS to move to, such as rhel-10, al2023 or ubuntu-24.04; --image or --into can imply it
    #[arg(long, value_name = "STREAM", required_unless_present_any = ["image", "into"])]
    to: Option<String>,
    /// Move the nodes with these labels, as a group
    #[arg(short = 'l', long, conflicts_with = "cluster")]
    selector: Option<Selector>,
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

    /// The new pool's name [default: POOL-STREAM]
    #[arg(long, value_name = "NAME", help_heading = NEW_POOL)]
    new_name: Option<String>,
    /// The new pool's number of nodes [default: as the old pool]
    #[arg(long, value_name = "N", help_heading = NEW_POOL, value_parser = clap::value_parser!(u32).range(..=MOST_NODES))]
    replicas: Option<u32>,
    /// The new pool's boot image, in the platform's form, such as an AMI
    #[arg(long, help_heading = NEW_POOL, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// A merge patch to the new pool's manifest, in YAML or JSON
    #[arg(long, value_name = "FILE", help_heading = NEW_POOL)]
    patch: Option<PathBuf>,
    /// Move the pods to this pool or group, which you create, instead of a clone
    #[arg(long, value_name = "POOL", help_heading = NEW_POOL, conflicts_with = "new_name")]
    into: Option<PoolName>,
    /// Stop once the new nodes are ready, with nothing cordoned
    #[arg(long, help_heading = NEW_POOL)]
    pub provision_only: bool,
    /// Stop if the new nodes are not all ready after this long [default: 30m]
    #[arg(long, value_name = "DURATION", help_heading = NEW_POOL, value_parser = seconds)]
    provision_timeout: Option<u64>,

    /// The node that moves first [default: the one with the most workloads]
    #[arg(long, value_name = "NODE", help_heading = IN_PLACE, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    canary: Option<String>,
    /// Update the whole pool, without trying a canary node first
    #[arg(long, help_heading = IN_PLACE, conflicts_with = "canary")]
    no_canary: bool,
    /// How many nodes update at once, such as 2 or 25% [default: as the pool says]
    #[arg(long, value_name = "N", help_heading = IN_PLACE, value_parser = node_amount)]
    max_unavailable: Option<Amount>,
    /// The time to update and reboot one node, for the estimate [default: 5m]
    #[arg(long, value_name = "DURATION", help_heading = IN_PLACE, value_parser = seconds)]
    reboot_time: Option<u64>,
    /// A layered pool's Containerfile for the new stream; applied together with the stream
    #[arg(long, value_name = "FILE", help_heading = IN_PLACE)]
    target_containerfile: Option<PathBuf>,

    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    pub release: ReleaseArgs,
}

const IN_PLACE: &str = "In place";
const NEW_POOL: &str = "The new pool";
/// Twice Kubernetes' own limit. A larger number is a typo, and the rehearsal would try to hold that
/// many nodes in memory.
const MOST_NODES: i64 = 10_000;

/// What every command that moves pods takes.
#[derive(Args, Default)]
pub struct RunArgs {
    /// Waive a finding, for every object or for one; repeatable
    #[arg(long, value_name = "ID[:OBJECT]", value_delimiter = ',', value_parser = parse_waiver)]
    pub accept: Vec<Waiver>,
    /// A file of waivers, each with a reason and an optional last day; repeatable
    #[arg(long, value_name = "FILE")]
    accept_file: Vec<PathBuf>,
    /// The files' waivers that are past their last day.
    #[arg(skip)]
    pub expired: Vec<Waiver>,
    /// Stop when the drain or its verification has not advanced for this long [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    stall_timeout: Option<u64>,
    /// Never start an extra pod before an eviction
    #[arg(long)]
    no_surge: bool,
    /// Start the replacement before evicting a pod whose Deployment has one replica or allows no
    /// disruption [default]
    #[arg(long, conflicts_with = "no_surge")]
    surge: bool,
    /// Start new pods first for every Deployment, as many at once as its maxSurge allows
    #[arg(long, conflicts_with = "no_surge")]
    surge_all: bool,
    /// Wait this long for pods that run to completion, such as a Job's, before evicting them
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    wait_for_jobs: Option<u64>,
}

impl RunArgs {
    /// The part of a policy that these options set.
    pub fn policy(&self) -> Policy {
        Policy {
            surge: (self.surge || self.surge_all || self.no_surge).then_some(!self.no_surge),
            surge_all: self.surge_all,
            wait_for_jobs: self.wait_for_jobs.map(Seconds),
            ..Policy::default()
        }
    }

    /// `base`, overridden by the options that were given.
    pub fn timeouts(&self, base: Timeouts) -> Timeouts {
        Timeouts { stall_seconds: self.stall_timeout.unwrap_or(base.stall_seconds), ..base }
    }
}

impl MoveArgs {
    pub fn selection(&self, source: &SourceArgs, pools: &[PoolName]) -> Selection {
        let mut selection = source.select(pools, self.cluster.as_ref());
        selection.names.extend(self.selector.clone().map(PoolName::from));
        selection
    }

    pub fn has_patch(&self) -> bool {
        self.patch.is_some()
    }

    pub fn timeouts(&self, base: Timeouts) -> Timeouts {
        let provision_seconds = self.provision_timeout.unwrap_or(base.provision_seconds);
        Timeouts { provision_seconds, ..self.run.timeouts(base) }
    }

    pub fn intent(&self) -> Result<Intent> {
        let (policy, waivers) = self.policy.policy(&self.run)?;
        let (expired, accept) = waivers::by_expiry(waivers);
        Ok(Intent {
            to: self.to.as_deref().or(self.image.as_deref()).unwrap_or_default().into(),
            strategy: self.strategy.map(|name| match name {
                StrategyName::SideBySide => Strategy::SideBySide,
                StrategyName::Rolling => Strategy::Rolling,
            }),
            accept: [&self.run.accept[..], &accept].concat(),
            expired: [&self.run.expired[..], &expired].concat(),
            keep: self.keep.clone(),
            new_name: self.new_name.as_deref().map(Into::into),
            replicas: self.replicas,
            image: self.image.clone(),
            patch: self.patch.as_deref().map(osstream_ingest::read_document).transpose()?,
            into: self.into.clone(),
            provision_only: self.provision_only,
            timeouts: self.timeouts(Timeouts::default()),
            policy,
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
