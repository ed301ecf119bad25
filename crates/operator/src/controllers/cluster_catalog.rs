//! Publishes the OSImageStream from a release, the legacy ConfigMap and the BootcStreams, and
//! reports on the ClusterStreamCatalog, since an OSImageStream has no conditions.

mod choices;
mod sources;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::api::ListParams;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use osstream_api::SINGLETON;
use osstream_api::machine_configuration::{
    MachineConfigPool, OSImageStream, OSImageStreamSpec, OSImageStreamStatus, Stream,
};
use osstream_api::v1alpha1::{BootcStream, CatalogStatus, ClusterStreamCatalog};
use osstream_registry::{Client, Discovery, LegacyPair, Sources};

use super::Entry;
use crate::catalog::inputs::Reader;
use crate::catalog::{Contents, LookupCache, pin, report};
use crate::conditions::Cause;
use crate::context::Context;
use crate::install::{Permission, Where};
use crate::kinds;
use crate::requests::{error_message, post_params};

pub(super) const ENTRY: Entry = Entry {
    name: "cluster-catalog",
    standalone: true,
    permissions: &[
        Permission::on(kinds::CLUSTER_CATALOG, &["get", "list", "watch", "create"]),
        Permission::status_of(kinds::CLUSTER_CATALOG),
        Permission::on(kinds::OS_IMAGE_STREAM, &["get", "list", "watch", "create"]),
        Permission::status_of(kinds::OS_IMAGE_STREAM),
        Permission::on(kinds::BOOTC_STREAM, Permission::WATCH),
        Permission::on(kinds::POOL, Permission::WATCH),
        Permission::on(kinds::CLUSTER_VERSION, &["get"]).named(sources::CLUSTER_VERSION),
        Permission::new(Where::Cluster, "", "configmaps", &["get"]).named(LegacyPair::CONFIG_MAP),
    ],
    may_run: |survey| {
        survey.needs_standalone()?;
        survey.needs_streams()?;
        survey.needs(&[kinds::CLUSTER_CATALOG, kinds::BOOTC_STREAM, kinds::POOL])
    },
    run: |context| run(context).boxed(),
};

const BOOT_IMAGES_KEY: &str = "stream";
/// How soon a deleted ClusterStreamCatalog comes back.
const CHECK_EXISTS_EVERY: Duration = Duration::from_secs(10);

async fn run(context: Arc<Context>) {
    fn the_catalog<K>(_: K) -> Option<ObjectRef<ClusterStreamCatalog>> {
        Some(ObjectRef::new(SINGLETON))
    }
    let (client, all) = (|| context.client.clone(), watcher::Config::default);
    let controller = Controller::new(Api::all(client()), all())
        .watches(Api::<OSImageStream>::all(client()), all(), the_catalog)
        .watches(Api::<BootcStream>::all(client()), all(), the_catalog)
        .watches(Api::<MachineConfigPool>::all(client()), all(), the_catalog);
    let _gauge = context.export_conditions(controller.store());
    let lookup_cache = Arc::new(LookupCache::default());
    let reconcile = |catalog| reconcile(catalog, context.clone(), lookup_cache.clone());
    tokio::join!(
        create_if_missing(&context),
        context.run_controller(ENTRY.name, controller, reconcile)
    );
}

/// Creates an empty ClusterStreamCatalog whenever there is none, so that there is an object to
/// report on.
pub(super) async fn create_if_missing(context: &Context) {
    let catalogs = Api::<ClusterStreamCatalog>::all(context.client.clone());
    let empty = ClusterStreamCatalog::new(SINGLETON, Default::default());
    let forever = async {
        loop {
            let outcome = match catalogs.get_metadata_opt(SINGLETON).await {
                Ok(None) => catalogs.create(&post_params(), &empty).await.map(drop),
                found => found.map(drop),
            };
            if let Err(error) = outcome {
                tracing::warn!("cannot create the ClusterStreamCatalog: {}", error_message(&error));
            }
            tokio::time::sleep(CHECK_EXISTS_EVERY).await;
        }
    };
    context.stop.run_until_cancelled(forever).await;
}

async fn reconcile(
    seen: Arc<ClusterStreamCatalog>,
    context: Arc<Context>,
    lookup_cache: Arc<LookupCache<Sources, Discovery>>,
) -> kube::Result<Action> {
    let client = || context.client.clone();
    let catalogs = Api::<ClusterStreamCatalog>::all(client());
    let wanted = sources::read(&context, &seen).await;
    let discover = async |client: Client, sources: Sources| client.discover(&sources).await;
    let lookup = lookup_cache.get_or_fetch(
        seen.uid().unwrap_or_default(),
        wanted.query,
        Duration::MAX,
        discover,
    );
    let Some((found, action)) = context.stop.run_until_cancelled(lookup).await else {
        return Ok(Action::await_change());
    };

    // A lookup can take minutes, and what is published reboots nodes, so everything else is read
    // again.
    let catalog = catalogs.get_opt(SINGLETON).await?;
    let Some(catalog) = catalog.filter(|now| now.resource_version() == seen.resource_version())
    else {
        return Ok(Action::await_change());
    };
    let published = Api::<OSImageStream>::all(client()).get_opt(SINGLETON).await?;
    let mut own = Api::<BootcStream>::all(client()).list(&ListParams::default()).await?.items;
    own.sort_by_key(|stream| (stream.creation_timestamp(), stream.name_any()));
    let pools = Api::<MachineConfigPool>::all(client()).list(&ListParams::default()).await?.items;

    // The OSImageStream is written first, so after a crash it is newer than the catalog's status.
    let mut last = catalog.status.clone().unwrap_or_default();
    if let Some(status) = published.as_ref().and_then(|published| published.status.as_ref()) {
        last.available_streams = status.available_streams.clone();
    }
    let mut contents = Contents::after(&last, wanted.release.as_ref(), found);
    let by_rule = contents.default_by_rule(wanted.install_version.as_deref());
    add_bootc_streams(&context, &mut contents, &own).await;
    let defaults = choices::Defaults::of(published.as_ref());
    choices::keep_streams_in_use(&mut contents, defaults, &pools);
    let oldest = own.first().map(BootcStream::name_any);
    let default = choices::default_stream(&mut contents, defaults, by_rule, oldest);

    let status = contents.into_status(default, catalog.metadata.generation);
    publish(&context, published, &status).await?;
    report(&context, &catalogs, &catalog, status).await?;
    Ok(action)
}

async fn add_bootc_streams(context: &Context, contents: &mut Contents<'_>, own: &[BootcStream]) {
    let reader = Reader::new(context, None);
    for stream in own {
        let name = stream.name_any();
        match entry_of(stream) {
            Some(entry) => contents.put(entry),
            // The BootcStream is not pinned yet, as after a restore from backup.
            None if contents.keep(&name) => {}
            None => continue,
        }
        let Some(config_map) = &stream.spec.boot_images else {
            contents.set_boot_images(&name, None);
            continue;
        };
        let document = reader.value(&config_map.name, BOOT_IMAGES_KEY).await.and_then(|text| {
            let invalid = |why| reader.invalid("ConfigMap", &config_map.name, why);
            Contents::parse_boot_images(&text).map_err(invalid)
        });
        match document {
            Ok(document) => contents.set_boot_images(&name, Some(document)),
            Err(Cause { message, .. }) => {
                contents.keep_boot_images(&name);
                let message = format!("the boot images of {name}: {message}");
                contents.problems.push(Cause::new("InvalidBootImages", message));
            }
        }
    }
}

fn entry_of(stream: &BootcStream) -> Option<Stream> {
    let current = stream.status.as_ref()?.current.as_ref()?;
    let extensions = current.os_extensions_image.as_ref().unwrap_or(&current.os_image);
    Some(Stream {
        name: stream.name_any(),
        os_image: pin::without_tag(&current.os_image)?,
        os_extensions_image: pin::without_tag(extensions)?,
    })
}

async fn publish(
    context: &Context,
    published: Option<OSImageStream>,
    catalog: &CatalogStatus,
) -> kube::Result<()> {
    let Some(default_stream) = catalog.default_stream.clone() else { return Ok(()) };
    let api = Api::<OSImageStream>::all(context.client.clone());
    let mut published = match published {
        Some(published) => published,
        None => {
            let spec = OSImageStreamSpec { default_stream: Some(default_stream.clone()) };
            api.create(&post_params(), &OSImageStream::new(SINGLETON, spec)).await?
        }
    };
    let status = OSImageStreamStatus {
        default_stream,
        available_streams: catalog.available_streams.clone(),
    };
    if published.status.as_ref() != Some(&status) {
        published.status = Some(status);
        api.replace_status(SINGLETON, &post_params(), &published).await?;
    }
    Ok(())
}
