//! The interface through which a kind of pool is written. Its defaults suit a pool that is one
//! namespaced object.

use futures::future::BoxFuture;
use http::Method;
use osstream_core::migration::Outcome;
use osstream_core::model::Key;
use serde_json::{Value, json};

use super::Mode;
use crate::actions::{Executor, outcome};
use crate::connection::Reply;
use crate::error::Error;
use crate::query::Resource;

pub(super) type Pending<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// Every write can be repeated. A write that takes `uid` must not touch a pool that was created
/// again under the same name.
pub(super) trait PoolWriter: Sync {
    /// The resource that the writes go to.
    fn resource(&self, executor: &Executor) -> Result<Resource, Error>;

    /// The other verbs that a move side by side needs on [`Self::resource`] and on its templates.
    fn verbs_beside_patch(&self, creates: bool, deletes: bool) -> Vec<&'static str> {
        object_verbs(creates, deletes).collect()
    }

    fn create<'a>(
        &'a self,
        executor: &'a Executor,
        pool: &'a Key,
        manifest: &'a Value,
        mode: Mode,
    ) -> Pending<'a, Reply> {
        Box::pin(
            async move { post(executor, self.resource(executor)?, pool, manifest, mode).await },
        )
    }

    /// Whether a 409 from [`Self::create`] means that the pool exists already.
    fn conflict_means_exists(&self) -> bool {
        true
    }

    /// Sends a merge patch to the pool's manifest.
    fn patch<'a>(
        &'a self,
        executor: &'a Executor,
        pool: &'a Key,
        uid: &'a str,
        patch: &'a Value,
        mode: Mode,
    ) -> Pending<'a, Reply> {
        Box::pin(async move {
            // The UID is immutable, so the API server refuses this for any other object.
            let mut patch = patch.clone();
            patch["metadata"]["uid"] = json!(uid);
            let url = mode.url(&self.resource(executor)?.object_path(pool));
            executor.management.send(Method::PATCH, &url, Some(&patch)).await
        })
    }

    fn delete<'a>(
        &'a self,
        executor: &'a Executor,
        pool: &'a Key,
        uid: &'a str,
    ) -> Pending<'a, Outcome> {
        Box::pin(async move {
            let path = self.resource(executor)?.object_path(pool);
            let options = json!({"preconditions": {"uid": uid}});
            Ok(outcome(&executor.management.send(Method::DELETE, &path, Some(&options)).await?))
        })
    }

    /// Whether each node has a Cluster API Machine, which then carries the scale-down annotation.
    fn has_machines(&self, _executor: &Executor) -> bool {
        true
    }
}

pub(super) fn object_verbs(creates: bool, deletes: bool) -> impl Iterator<Item = &'static str> {
    creates.then_some("create").into_iter().chain(deletes.then_some("delete"))
}

pub(super) async fn post(
    executor: &Executor,
    resource: Resource,
    pool: &Key,
    manifest: &Value,
    mode: Mode,
) -> Result<Reply, Error> {
    let url = mode.url(&resource.path(&pool.namespace));
    executor.management.send(Method::POST, &url, Some(manifest)).await
}
