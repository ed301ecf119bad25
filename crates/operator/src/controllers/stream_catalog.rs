//! Fills each namespaced StreamCatalog from its release.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use osstream_api::v1alpha1::StreamCatalog;
use osstream_registry::{Client, Discovery, Sources};

use super::Entry;
use crate::catalog::inputs::Reader;
use crate::catalog::pin::RequestedImage;
use crate::catalog::{Contents, LookupCache, report};
use crate::context::Context;
use crate::install::Permission;
use crate::kinds;

pub(super) const ENTRY: Entry = Entry {
    name: "stream-catalog",
    standalone: false,
    permissions: &[
        Permission::on(kinds::STREAM_CATALOG, Permission::WATCH),
        Permission::status_of(kinds::STREAM_CATALOG),
    ],
    may_run: |survey| {
        survey.needs_streams()?;
        survey.needs(&[kinds::STREAM_CATALOG])
    },
    run: |context| run(context).boxed(),
};

async fn run(context: Arc<Context>) {
    let controller = Controller::new(Api::all(context.client.clone()), watcher::Config::default());
    let _gauge = context.export_conditions(controller.store());
    let lookup_cache = Arc::new(LookupCache::default());
    let reconcile = |catalog| reconcile(catalog, context.clone(), lookup_cache.clone());
    context.run_controller(ENTRY.name, controller, reconcile).await;
}

async fn reconcile(
    catalog: Arc<StreamCatalog>,
    context: Arc<Context>,
    lookup_cache: Arc<LookupCache<Sources, Discovery>>,
) -> kube::Result<Action> {
    let Some(namespace) = catalog.namespace() else { return Ok(Action::await_change()) };
    let last = catalog.status.clone().unwrap_or_default();
    let requested = RequestedImage::parse(&catalog.spec.release_image);
    let query = async {
        let release =
            requested.clone()?.or_pin(last.release.as_ref().map(|release| &*release.image));
        let reader = Reader::new(&context, Some(&namespace));
        let settings = reader.registry_settings(catalog.spec.registry.as_ref()).await?;
        Ok((settings, Sources { release: Some(release), boot_images: true, ..Sources::default() }))
    };
    let discover = async |client: Client, sources: Sources| client.discover(&sources).await;
    let lookup = lookup_cache.get_or_fetch(
        catalog.uid().unwrap_or_default(),
        query.await,
        Duration::MAX,
        discover,
    );
    let Some((found, action)) = context.stop.run_until_cancelled(lookup).await else {
        return Ok(Action::await_change());
    };

    let contents = Contents::after(&last, requested.ok().as_ref(), found);
    // Unlike a cluster's, this default follows the release, as HyperShift's does.
    let default = contents.default_by_rule(None).or_else(|cause| {
        last.default_stream.clone().filter(|name| contents.has(name)).ok_or(cause)
    });
    let status = contents.into_status(default, catalog.metadata.generation);
    let api = Api::namespaced(context.client.clone(), &namespace);
    report(&context, &api, &*catalog, status).await?;
    Ok(action)
}
