//! Where a command's clusters come from: files, or the kubeconfig.

pub mod catalog;
pub mod config_pool;

use osstream_cluster::{Access, Live};
use osstream_core::model::{Key, Snapshot};
use osstream_core::plan::{Pool, Selection};
use osstream_ingest::Source;

use crate::args::SourceArgs;
use crate::failure::{Failure, Result};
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

    pub fn load_files(&self) -> Result<Vec<Snapshot>> {
        Ok(self.read_files()?.clusters)
    }

    /// Prints the source's notes, and also returns them, since an HTML page is read without the
    /// terminal's output.
    pub fn read_files(&self) -> Result<Source> {
        let source = osstream_ingest::load(&self.files)?;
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
    pub async fn clusters(&self, selection: &Selection) -> Result<Vec<Snapshot>> {
        Ok(self.read(selection).await?.clusters)
    }

    pub async fn read(&self, selection: &Selection) -> Result<Source> {
        if !self.is_live() {
            return self.read_files();
        }
        let live = Live::connect(&self.access()).await?;
        let known = inventory(&live, selection).await?;
        let mut clusters = Vec::new();
        for (seen, pools) in selection.by_cluster(&known)? {
            clusters
                .push(live.open_to_plan(seen.hosted_key().as_ref(), &keys(&pools)).await?.snapshot);
        }
        Ok(Source { clusters, notes: Vec::new() })
    }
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

pub fn keys(pools: &[Pool]) -> Vec<Key> {
    pools.iter().map(|pool| pool.object().key()).collect()
}
