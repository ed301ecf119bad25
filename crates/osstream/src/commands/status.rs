//! `osstream status`.

use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use osstream_cluster::{Access, Depth, Error, Live};
use osstream_core::model::Snapshot;
use osstream_core::status::{Status, Warning, status};

use crate::args::{Format, PageFormat, SourceArgs};
use crate::failure::{Exit, Failure, Result};
use crate::{output, terminal};

/// Clusters are read concurrently so that their timeouts overlap, but only this many, to bound
/// memory and connections.
const CLUSTERS_AT_ONCE: usize = 8;

#[derive(Args)]
pub struct Options {
    /// Read every context of the kubeconfig; one that does not answer is reported and skipped
    #[arg(long)]
    all_contexts: bool,
    /// Follow the moves that are under way, until each ends or waits for `finish`
    #[arg(short, long, conflicts_with = "all_contexts")]
    watch: bool,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: PageFormat,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    if options.watch {
        let page =
            || Failure::usage("a page cannot follow a move", "leave out -o html, or --watch");
        return super::watch::run(source, options.output.text().ok_or_else(page)?).await;
    }
    let namespace = source.namespace.as_deref();
    let (status, notes) = if options.all_contexts {
        (read_fleet(source).await?, Vec::new())
    } else if source.is_live() {
        (read_live(&source.access(), namespace).await?, Vec::new())
    } else {
        let mut files = source.read_files()?;
        files.clusters.retain(|seen| {
            seen.hosted_key().zip(namespace).is_none_or(|(key, only)| *key.namespace == *only)
        });
        (status(&files.clusters), files.notes)
    };
    output::status::tell_unreachable(&status);
    match options.output.text() {
        Some(Format::Table) => terminal::print(&output::status::status(&status))?,
        Some(Format::Json) => terminal::print_json(&status)?,
        Some(Format::Yaml) => terminal::print_yaml(&status)?,
        None => terminal::print(&osstream_html::status_page(&status, &notes)?)?,
    }
    Ok(Exit::Done)
}

async fn read_fleet(source: &SourceArgs) -> Result<Status> {
    if !source.is_live() || source.context.is_some() || source.hosted_kubeconfig.is_some() {
        return Err(Failure::usage(
            "--all-contexts reads every cluster, and -f, --context and --hosted-kubeconfig name one",
            "give one or the other",
        ));
    }
    let read = async |context: String| {
        let access = Access { context: Some(context.clone()), ..source.access() };
        (context, read_live(&access, source.namespace.as_deref()).await)
    };
    let answers: Vec<_> = stream::iter(source.access().contexts()?)
        .map(read)
        .buffered(CLUSTERS_AT_ONCE)
        .collect()
        .await;
    let any_answered = answers.iter().any(|(_, answer)| answer.is_ok());
    let mut fleet = Status::default();
    for (context, answer) in answers {
        let failed =
            |error| Status { warnings: vec![unreachable("", &error)], ..Status::default() };
        fleet.add_context(&context, answer.unwrap_or_else(failed));
    }
    if !any_answered {
        output::status::tell_unreachable(&fleet);
        return Err(Failure::usage(
            "no context of the kubeconfig could be read",
            "see which it has with `kubectl config get-contexts`, or read a dump with -f",
        ));
    }
    Ok(fleet)
}

/// A hosted cluster that is out of reach still shows its pools.
async fn read_live(access: &Access, namespace: Option<&str>) -> std::result::Result<Status, Error> {
    let live = Live::connect(access).await?;
    let read = async |known: Snapshot| {
        let hosted = known.hosted_key();
        let is_hosted = known.node_pools.values().any(|pool| pool.api.can().hosted_control_plane);
        // Workloads are read only during a migration, and the user may lack the right to read them.
        if !known.records.is_empty()
            && let Ok(view) = live.open(hosted.as_ref(), Depth::Everything).await
        {
            return Ok((view.snapshot, None));
        }
        match (live.open(hosted.as_ref(), Depth::Nodes).await, hosted) {
            (Ok(view), _) => Ok((view.snapshot, None)),
            (Err(error), Some(key)) => {
                let warning = unreachable(&format!("the nodes of {key} are not shown: "), &error);
                let object = Some(key.of_kind(if is_hosted { "HostedCluster" } else { "Cluster" }));
                Ok((live.pools_of(&key).await?, Some(Warning { object, ..warning })))
            }
            (Err(error), None) => Err(error),
        }
    };
    let mut clusters =
        stream::iter(live.inventory(namespace).await?).map(read).buffered(CLUSTERS_AT_ONCE);
    let mut status = Status::default();
    while let Some((seen, warning)) = clusters.try_next().await? {
        status.add_cluster(&seen);
        status.warnings.extend(warning);
    }
    Ok(status)
}

fn unreachable(lead: &str, error: &Error) -> Warning {
    let warning = Warning::new(Warning::UNREACHABLE, format!("{lead}{error}"));
    Warning { fix: error.fix().map(Into::into), ..warning }
}
