//! Where a command's clusters come from: files, or the kubeconfig.

pub mod catalog;
pub mod config_pool;
pub mod images;

use osstream_cluster::{Access, Live, View};
use osstream_core::migration::Record;
use osstream_core::model::Snapshot;
use osstream_core::plan::{Intent, Pool, Selection};
use osstream_ingest::Source;

use crate::args::{MoveArgs, SourceArgs};
use crate::failure::{Failure, Result};
use crate::output::heartbeat::Heartbeat;
use crate::terminal;

impl SourceArgs {
    pub fn is_live(&self) -> bool {
        self.files.is_empty()
    }

    pub fn access(&self) -> Access {
        Access {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            hosted_kubeconfig: self.hosted_kubeconfig.clone(),
        }
    }

    /// What a page says that it was made from.
    pub fn describe(&self) -> String {
        let files = self.files.iter().map(|path| path.display());
        match self.context.clone().or_else(|| self.access().current_context()) {
            _ if !self.is_live() => osstream_core::text::some_of(files),
            Some(context) => format!("context {context}"),
            None => "the live cluster".into(),
        }
    }

    pub fn load_files(&self) -> Result<Vec<Snapshot>> {
        Ok(self.read_files()?.clusters)
    }

    /// Prints the source's notes, and also returns them, since an HTML page is read without the
    /// terminal's output.
    pub fn read_files(&self) -> Result<Source> {
        let _heartbeat = Heartbeat::start("reading the files");
        let mut source = osstream_ingest::load(&self.files)?;
        source.clusters.iter_mut().for_each(Record::follow_stored_groups);
        source.notes.iter().for_each(|note| terminal::tell(&format!("note: {note}")));
        Ok(source)
    }

    /// Connects, for a command that needs a live cluster. `instead` is the advice to give if -f was
    /// used.
    pub async fn connect(&self, instead: &str) -> Result<Live> {
        if !self.is_live() {
            return Err(Failure::usage("this needs a live cluster, and -f reads files", instead));
        }
        Ok(Live::connect(&self.access()).await?)
    }

    /// Whole snapshots: all in the files, or those live clusters that have a selected pool.
    pub async fn read_to_plan(
        &self,
        selection: &Selection,
        options: &MoveArgs,
        intent: &mut Intent,
    ) -> Result<Source> {
        if !self.is_live() {
            let mut source = self.read_files()?;
            intent.settle_target(&source.clusters, selection)?;
            let chosen = selection.pools(&source.clusters)?;
            for (at, seen) in source.clusters.iter_mut().enumerate() {
                let pools = chosen.iter().filter(|(of, _)| *of == at).map(|(_, pool)| pool.clone());
                let nodes = Pool::node_names(&Vec::from_iter(pools), seen);
                options.release.add_to(seen).await?;
                let images = options.release.images.ask((seen, None), &nodes, options.has_patch());
                let images = images.await?;
                seen.images.extend(images);
            }
            return Ok(source);
        }
        let live = Live::connect(&self.access()).await?;
        let known = inventory(&live, selection).await?;
        intent.settle_target(&known, selection)?;
        let mut clusters = Vec::new();
        for (seen, pools) in selection.by_cluster(&known)? {
            clusters.push(open_to_plan(&live, seen, &pools, options).await?.snapshot);
        }
        Ok(Source { clusters, notes: Vec::new() })
    }
}

/// Reads the cluster of these pools, and what the options ask of registries.
pub async fn open_to_plan(
    live: &Live,
    known: &Snapshot,
    pools: &[Pool],
    options: &MoveArgs,
) -> Result<View> {
    let _heartbeat = Heartbeat::start("reading the cluster");
    let mut view = live.open_to_plan(known.hosted_key().as_ref(), pools).await?;
    options.release.add_to(&mut view.snapshot).await?;
    let (cluster, nodes) = ((&view.snapshot, Some(&view)), Pool::node_names(pools, &view.snapshot));
    let images = options.release.images.ask(cluster, &nodes, options.has_patch()).await?;
    view.snapshot.images.extend(images);
    Ok(view)
}

/// The pools and records in the one namespace that the selection names, or else in all.
pub async fn inventory(live: &Live, selection: &Selection) -> Result<Vec<Snapshot>> {
    let mut named = selection.names.iter().map(|name| name.namespace());
    let shared = named.next().flatten().filter(|first| named.all(|other| other == Some(first)));
    let within = live.inventory(selection.namespace.as_deref().or(shared)).await?;
    // If the namespace was mistyped, read all of them, so that the error can list the pools that
    // exist.
    if (shared.is_some() || selection.namespace.is_some())
        && within
            .iter()
            .all(|seen| seen.node_pools.is_empty() && seen.machine_config_pools.is_empty())
    {
        return Ok(live.inventory(None).await.unwrap_or(within));
    }
    Ok(within)
}
