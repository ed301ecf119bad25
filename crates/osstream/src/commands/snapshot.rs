//! `osstream snapshot`.

use std::path::PathBuf;

use clap::Args;
use osstream_core::text::count;
use osstream_ingest::SnapshotWriter;

use crate::args::SourceArgs;
use crate::failure::{Exit, Result};
use crate::terminal;

#[derive(Args)]
pub struct Options {
    /// Where to write it, or - for stdout
    file: PathBuf,
    /// Only this hosted cluster [default: every cluster that has pools]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    let live = source.connect("leave out -f; `plan` reads those files as they are").await?;
    let known = live.inventory(source.namespace.as_deref()).await?;
    let clusters = match &options.cluster {
        None => known
            .iter()
            .filter(|seen| !seen.node_pools.is_empty() || seen.hosted_key().is_none())
            .collect(),
        cluster => source
            .select(&[], cluster.as_ref())
            .by_cluster(&known)?
            .into_iter()
            .map(|(seen, _)| seen)
            .collect::<Vec<_>>(),
    };
    let mut writer = SnapshotWriter::new();
    for cluster in &clusters {
        live.save(cluster.hosted_key().as_ref(), &mut writer).await?;
    }
    writer.write(&options.file)?;
    terminal::tell(&format!(
        "Saved {} to {}.",
        count(clusters.len(), "cluster"),
        options.file.display()
    ));
    Ok(Exit::Done)
}
