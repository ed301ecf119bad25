//! Keeps a PoolImage beside each MachineConfigPool: the images that it should run, or why it has none.

use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use osstream_api::machine_configuration::{MachineConfig, MachineConfigPool, OSImageStream};
use osstream_api::v1alpha1::{ImageOrigin, PoolImage, PoolImageSpec, PoolImageStatus, condition};
use osstream_core::stream::machine_config_pool::WORKER;
use osstream_machine_config::pool_images::{self, PoolImages};
use osstream_registry::LegacyPair;

use super::Entry;
use crate::conditions::{Cause, Conditions};
use crate::context::{Context, HasConditions, requeue_all};
use crate::install::{Permission, Where};
use crate::requests::post_params;
use crate::survey::MCO_NAMESPACE;
use crate::{kinds, pool_inputs};

const READ: &[&str] = &["get", "list", "watch"];

pub(super) const ENTRY: Entry = Entry {
    name: "pool-image",
    standalone: true,
    permissions: &[
        Permission::on(kinds::POOL_IMAGE, &["get", "list", "watch", "create"]),
        Permission::status_of(kinds::POOL_IMAGE),
        Permission::on(kinds::POOL, READ),
        Permission::on(kinds::MACHINE_CONFIG, Permission::WATCH),
        Permission::on(kinds::OS_IMAGE_STREAM, READ),
        Permission::new(Where::Cluster, "", "configmaps", READ).named(LegacyPair::CONFIG_MAP),
    ],
    may_run: |survey| {
        survey.needs_standalone()?;
        survey.needs(&[kinds::POOL_IMAGE, kinds::POOL, kinds::MACHINE_CONFIG])
    },
    run: |context| run(context).boxed(),
};

async fn run(context: Arc<Context>) {
    let (client, all) = (|| context.client.clone(), watcher::Config::default);
    let named = |name: &str| all().fields(&format!("metadata.name={name}"));
    let controller = Controller::new(Api::<MachineConfigPool>::all(client()), all());
    let pools = controller.store();
    let config_maps = Api::<ConfigMap>::namespaced(client(), MCO_NAMESPACE);
    let controller = controller
        .watches(Api::<PoolImage>::all(client()), all(), |own| [ObjectRef::new(&own.name_any())])
        .watches(Api::<MachineConfigPool>::all(client()), named(WORKER), requeue_all(&pools))
        .watches(Api::<PartialObjectMeta<MachineConfig>>::all(client()), all(), requeue_all(&pools))
        .watches(Api::<OSImageStream>::all(client()), all(), requeue_all(&pools))
        .watches(config_maps, named(LegacyPair::CONFIG_MAP), requeue_all(&pools));

    let (results, watch_results) = context.cache::<PoolImage>(ENTRY.name);
    let _gauge = context.export_conditions(results);
    tokio::join!(
        context.stop.run_until_cancelled(watch_results),
        context.run_controller(ENTRY.name, controller, |pool| reconcile(pool, context.clone())),
    );
}

async fn reconcile(pool: Arc<MachineConfigPool>, context: Arc<Context>) -> kube::Result<Action> {
    if pool.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let outcome = resolve(&context, &pool).await?;
    let (api, name) = (Api::<PoolImage>::all(context.client.clone()), pool.name_any());
    let object = match api.get_opt(&name).await? {
        Some(object) => object,
        None => {
            let mut object = PoolImage::new(&name, PoolImageSpec {});
            object.owner_references_mut().extend(pool.owner_ref(&()));
            api.create(&post_params(), &object).await?
        }
    };
    context.write_status(&api, &object, status(&object, &pool, outcome)).await?;
    Ok(Action::await_change())
}

/// A request that fails is retried, and leaves the last result in place.
async fn resolve(
    context: &Context,
    pool: &MachineConfigPool,
) -> kube::Result<Result<PoolImages, Cause>> {
    let supply = pool_inputs::supply(context).await?;
    let worker = Api::<MachineConfigPool>::all(context.client.clone()).get_opt(WORKER).await?;
    let configs = pool_inputs::configs(context, pool).await?;
    Ok(supply
        .and_then(|supply| Ok(pool_images::resolve(pool, worker.as_ref(), &configs?, &supply)?)))
}

fn status(
    object: &PoolImage,
    pool: &MachineConfigPool,
    outcome: Result<PoolImages, Cause>,
) -> PoolImageStatus {
    let ready = outcome.as_ref().map_or_else(Cause::clone, |images| {
        let ignored = pool.spec.os_image_stream.is_some() && images.origin != ImageOrigin::Pool;
        let note = if ignored {
            "; the OSStreams gate is off, so spec.osImageStream is ignored"
        } else {
            ""
        };
        Cause::new("Resolved", format!("{}{note}", images.os_image))
    });
    let status = PoolImageStatus {
        observed_generation: object.metadata.generation,
        pool_generation: pool.metadata.generation,
        conditions: Conditions::after(object.conditions(), object.metadata.generation)
            .with(condition::READY, outcome.is_ok(), ready)
            .degraded_by(outcome.clone().err().as_slice())
            .build(),
        ..PoolImageStatus::default()
    };
    let Ok(images) = outcome else { return status };
    PoolImageStatus {
        origin: Some(images.origin),
        stream: images.stream,
        os_image: Some(images.os_image),
        os_extensions_image: images.extensions_image,
        ..status
    }
}
