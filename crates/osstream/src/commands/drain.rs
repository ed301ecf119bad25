//! `osstream drain`: the same checked drain, on any nodes.

use std::collections::BTreeSet;

use clap::Args;
use jiff::Timestamp;
use osstream_cluster::Depth;
use osstream_core::migration::{Goal, Record, Timeouts};
use osstream_core::model::{Name, Node, Selector, Snapshot};
use osstream_core::plan::{Assessment, Verdict, assess_drain};
use osstream_core::text::count;

use super::migrate::Log;
use super::plan;
use crate::args::registry::ImageArgs;
use crate::args::{Format, RunArgs, SourceArgs};
use crate::failure::{Exit, Failure, Result};
use crate::output::heartbeat::Heartbeat;
use crate::output::plan::Detail;
use crate::{driver, terminal};

#[derive(Args)]
pub struct Options {
    /// The nodes to drain, by name
    #[arg(value_name = "NODE", required_unless_present = "selector", conflicts_with = "selector")]
    nodes: Vec<String>,
    /// Drain every node with these labels, including nodes that join meanwhile on the same OS
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// Only plan; works with -f too
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    pub run: RunArgs,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    images: ImageArgs,
}

impl Options {
    fn names(&self) -> BTreeSet<Name> {
        self.nodes.iter().map(|name| name.strip_prefix("node/").unwrap_or(name).into()).collect()
    }

    fn selects(&self, node: &Node) -> bool {
        self.nodes.iter().any(|name| *name.trim_start_matches("node/") == *node.name)
            || self.selector.as_ref().is_some_and(|selector| selector.matches(&node.labels))
    }

    fn assess(&self, seen: &Snapshot) -> Result<Assessment> {
        let timeouts = self.run.timeouts(Timeouts::default());
        let _heartbeat = Heartbeat::start("checking and rehearsing");
        let mut assessment = assess_drain(
            seen,
            self.names(),
            self.selector.clone(),
            &self.run.accept,
            timeouts,
            self.run.policy(),
        )?;
        osstream_sim::rehearse(seen, &mut assessment, Goal::Migrate, Timestamp::now());
        let waivers = (&self.run.accept[..], &self.run.expired[..]);
        let idle = osstream_core::checks::idle_waivers(waivers, assessment.findings.iter());
        assessment.findings.extend(idle);
        Ok(assessment)
    }

    fn print_plan(&self, seen: &Snapshot) -> Result {
        let reports = self.assess(seen)?.reports(seen);
        plan::print(&reports, self.output, Detail::Availability)?;
        Ok(plan::worst(&reports).into())
    }

    fn nodes_in(&self, seen: &Snapshot) -> BTreeSet<Name> {
        seen.nodes
            .values()
            .filter(|node| self.selects(node))
            .map(|node| node.name.clone())
            .collect()
    }

    /// The one cluster of a dump that has the nodes, or else the largest.
    fn cluster_among(&self, clusters: Vec<Snapshot>) -> Result<Snapshot> {
        let has_them = |seen: &Snapshot| !self.nodes_in(seen).is_empty();
        if clusters.iter().filter(|seen| has_them(seen)).count() > 1 {
            return Err(Failure::usage(
                "nodes of several clusters in the source match",
                "narrow the selector, or give -f one cluster",
            ));
        }
        Ok(clusters
            .into_iter()
            .max_by_key(|seen| (has_them(seen), seen.nodes.len()))
            .unwrap_or_default())
    }
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    if options.dry_run && !source.is_live() {
        let mut seen = options.cluster_among(source.load_files()?)?;
        let images = options.images.ask((&seen, None), &options.nodes_in(&seen), false).await?;
        seen.images.extend(images);
        return options.print_plan(&seen);
    }
    // Nodes live in the hosted cluster, so its kubeconfig is the one that is meant.
    let source = match &source.hosted_kubeconfig {
        Some(hosted) => {
            &SourceArgs { kubeconfig: Some(hosted.clone()), context: None, ..source.clone() }
        }
        None => source,
    };
    let mut view =
        source.connect("add --dry-run, or leave out -f").await?.open(None, Depth::Services).await?;
    let nodes = options.nodes_in(&view.snapshot);
    view.try_admission(&nodes).await?;
    let images = options.images.ask((&view.snapshot, Some(&view)), &nodes, false).await?;
    view.snapshot.images.extend(images);
    if options.dry_run {
        return options.print_plan(&view.snapshot);
    }
    let mut log = Log::new(options.output);
    let result = async {
        let assessment = options.assess(&view.snapshot)?;
        let verdict = log.planned(assessment.reports(&view.snapshot))?;
        let Some(plan) = assessment.plan.filter(|_| verdict == Verdict::Ready) else {
            return Ok(verdict.into());
        };
        let record = Record::for_drain(plan, &view.snapshot, Timestamp::now());
        view.preflight(&record).await?;
        let nodes =
            count(assessment.subjects.iter().map(|subject| subject.nodes.len()).sum(), "node");
        terminal::confirm(&format!("Cordon and drain {nodes}?"), options.yes)?;
        log.reached(driver::drive(view, None, record, Default::default()).await?)?;
        Ok(Exit::Done)
    };
    let result = result.await;
    log.close(result)
}
