//! A pool that is an entry in a Cluster's topology. Every write is a patch to that Cluster.

use http::{Method, StatusCode};
use osstream_core::merge_patch::{difference, merged};
use osstream_core::migration::Outcome;
use osstream_core::model::Key;
use osstream_core::pool::machine_deployment::topology;
use serde_json::Value;

use crate::actions::{Executor, outcome};
use crate::connection::Reply;
use crate::error::Error;
use crate::pool::Mode;
use crate::pool::writer::{Pending, PoolWriter};
use crate::query::Resource;

pub(in crate::pool) struct Topology;

impl PoolWriter for Topology {
    fn resource(&self, executor: &Executor) -> Result<Resource, Error> {
        Ok(executor.cluster_api()?.0.clusters())
    }

    fn verbs_beside_patch(&self, _: bool, _: bool) -> Vec<&'static str> {
        vec!["get"]
    }

    fn create<'a>(
        &'a self,
        executor: &'a Executor,
        pool: &'a Key,
        manifest: &'a Value,
        mode: Mode,
    ) -> Pending<'a, Reply> {
        let add = |_: &str, entry: Option<Value>| match entry {
            Some(_) => Err(StatusCode::OK),
            None => Ok(Some(manifest.clone())),
        };
        Box::pin(edit_entry(executor, pool, mode, add))
    }

    /// The conflict is with another writer of the Cluster.
    fn conflict_means_exists(&self) -> bool {
        false
    }

    fn patch<'a>(
        &'a self,
        executor: &'a Executor,
        pool: &'a Key,
        uid: &'a str,
        patch: &'a Value,
        mode: Mode,
    ) -> Pending<'a, Reply> {
        let edit = |found: &str, entry| Ok(Some(merged(&existing(found, uid, entry)?, patch)));
        Box::pin(edit_entry(executor, pool, mode, edit))
    }

    fn delete<'a>(
        &'a self,
        executor: &'a Executor,
        pool: &'a Key,
        uid: &'a str,
    ) -> Pending<'a, Outcome> {
        let remove = |found: &str, entry| existing(found, uid, entry).map(|_| None);
        Box::pin(async move { Ok(outcome(&edit_entry(executor, pool, Mode::Real, remove).await?)) })
    }
}

/// The entry, if it exists and its Cluster still has the UID that the plan saw.
fn existing(found: &str, uid: &str, entry: Option<Value>) -> Result<Value, StatusCode> {
    entry.filter(|_| found == uid).ok_or(StatusCode::NOT_FOUND)
}

/// Reads the Cluster and replaces the pool's entry. `edit` gets the Cluster's UID and the pool's
/// manifest; its error becomes the reply's status, and nothing is written. A merge patch replaces
/// the whole list, so the write requires the `resourceVersion` that was read.
async fn edit_entry(
    executor: &Executor,
    pool: &Key,
    mode: Mode,
    edit: impl FnOnce(&str, Option<Value>) -> Result<Option<Value>, StatusCode>,
) -> Result<Reply, Error> {
    let (kinds, cluster) = executor.cluster_api()?;
    let path = kinds.clusters().object_path(cluster);
    let read = executor.management.send(Method::GET, &path, None).await?;
    if !read.status.is_success() {
        return Ok(read);
    }
    let cluster = read.json();
    let uid = cluster["metadata"]["uid"].as_str().unwrap_or_default();
    let entry = match edit(uid, topology::find(&cluster, &pool.name)) {
        Ok(entry) => entry,
        Err(status) => return Ok(Reply { status, ..read }),
    };
    let mut patch =
        difference(&cluster, &topology::with_pool(&cluster, &pool.name, entry.as_ref()));
    if mode == Mode::Real {
        patch["metadata"]["resourceVersion"] = cluster["metadata"]["resourceVersion"].clone();
    }
    executor.management.send(Method::PATCH, &mode.url(&path), Some(&patch)).await
}
