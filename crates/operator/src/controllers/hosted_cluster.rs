//! Keeps a StreamCatalog beside each HostedCluster, for the release that it runs.

use std::sync::Arc;

use futures::FutureExt;
use kube::api::DynamicObject;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use osstream_api::NameRef;
use osstream_api::v1alpha1::{Mirror, RegistryAccess, StreamCatalog, StreamCatalogSpec};
use serde::Deserialize;

use super::Entry;
use crate::context::Context;
use crate::install::Permission;
use crate::kinds;
use crate::requests::post_params;

pub(super) const ENTRY: Entry = Entry {
    name: "hosted-cluster",
    standalone: false,
    permissions: &[
        Permission::on(kinds::HOSTED_CLUSTER, Permission::WATCH),
        Permission::on(kinds::STREAM_CATALOG, &["get", "list", "watch", "create", "update"]),
    ],
    may_run: |survey| {
        survey.needs_streams()?;
        survey.needs(&[kinds::HOSTED_CLUSTER, kinds::STREAM_CATALOG])
    },
    run: |context| run(context).boxed(),
};

async fn run(context: Arc<Context>) {
    let (client, everything) = (&context.client, watcher::Config::default);
    let clusters = kinds::HOSTED_CLUSTER.api(client);
    let controller = Controller::new_with(clusters, everything(), kinds::HOSTED_CLUSTER.resource())
        .owns(Api::<StreamCatalog>::all(client.clone()), everything());
    context
        .run_controller(ENTRY.name, controller, |cluster| reconcile(cluster, context.clone()))
        .await;
}

async fn reconcile(cluster: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    let (None, Some(namespace), Some(spec)) =
        (&cluster.metadata.deletion_timestamp, cluster.namespace(), catalog_spec(&cluster))
    else {
        return Ok(Action::await_change());
    };
    let name = cluster.name_any();
    let catalogs = Api::<StreamCatalog>::namespaced(context.client.clone(), &namespace);
    match catalogs.get_opt(&name).await? {
        None => {
            let mut catalog = StreamCatalog::new(&name, spec);
            let owner = cluster.owner_ref(&kinds::HOSTED_CLUSTER.resource());
            catalog.owner_references_mut().extend(owner);
            catalogs.create(&post_params(), &catalog).await?;
        }
        // A catalog that someone else made under this name stays theirs.
        Some(mut catalog) if catalog.spec != spec && is_owned_by(&catalog, &cluster) => {
            catalog.spec = spec;
            catalogs.replace(&name, &post_params(), &catalog).await?;
        }
        Some(_) => {}
    }
    Ok(Action::await_change())
}

fn is_owned_by(catalog: &StreamCatalog, cluster: &DynamicObject) -> bool {
    catalog.owner_references().iter().any(|owner| Some(&owner.uid) == cluster.metadata.uid.as_ref())
}

fn catalog_spec(cluster: &DynamicObject) -> Option<StreamCatalogSpec> {
    let spec = cluster.data.get("spec")?;
    let text = |path| spec.pointer(path)?.as_str().filter(|text| !text.is_empty());
    let mirrors = spec.get("imageContentSources").map(Vec::<Mirror>::deserialize);
    Some(StreamCatalogSpec {
        release_image: text("/release/image")?.into(),
        registry: Some(RegistryAccess {
            pull_secret: text("/pullSecret/name").map(NameRef::new),
            trusted_ca: text("/additionalTrustBundle/name").map(NameRef::new),
            mirrors: mirrors.and_then(Result::ok).unwrap_or_default(),
            ..RegistryAccess::default()
        }),
    })
}
