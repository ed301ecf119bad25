//! `osstream status`.

use clap::Args;
use osstream_cluster::{Depth, Live};
use osstream_core::model::Snapshot;

use crate::args::{Format, SourceArgs};
use crate::failure::{Exit, Result};
use crate::{render, terminal};

#[derive(Args)]
pub struct Options {
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    let clusters = if source.is_live() { read_live(source).await? } else { source.load_files()? };
    let status = osstream_core::status::status(&clusters);
    match options.output {
        Format::Json => terminal::print_json(&status)?,
        Format::Yaml => terminal::print_yaml(&status)?,
        Format::Table => {
            let rows = status.pools.iter().map(|pool| {
                vec![
                    pool.kind.to_string(),
                    pool.name.to_string(),
                    pool.desired.stream.as_deref().unwrap_or("-").into(),
                ]
            });
            terminal::print(&render::table("", &["KIND", "NAME", "STREAM"], rows))?;
        }
    }
    Ok(Exit::Done)
}

/// A hosted cluster that is out of reach still shows its pools.
async fn read_live(source: &SourceArgs) -> Result<Vec<Snapshot>> {
    let live = Live::connect(&source.access()).await?;
    let mut clusters = Vec::new();
    for known in live.inventory(source.namespace.as_deref()).await? {
        let hosted = known.hosted_key();
        clusters.push(match (live.open(hosted.as_ref(), Depth::Nodes).await, &hosted) {
            (Ok(view), _) => view.snapshot,
            (Err(error), Some(key)) => {
                terminal::tell(&format!("warning: the nodes of {key} are not shown: {error}"));
                live.pools_of(key).await?
            }
            (Err(error), None) => return Err(error.into()),
        });
    }
    Ok(clusters)
}
