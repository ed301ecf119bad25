//! Where osstream does not publish the cluster's catalog, says why in the conditions of the objects
//! that depend on it.

use std::sync::Arc;

use futures::FutureExt;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Resource};
use osstream_api::v1alpha1::{
    BootcStream, ClusterStreamCatalog, PoolImage, StreamCatalog, condition,
};

use super::{Entry, cluster_catalog, pool_image};
use crate::conditions::{Cause, Conditions};
use crate::context::{Context, HasConditions};
use crate::install::Permission;
use crate::kinds;
use crate::survey::Off;

pub(super) const ENTRY: Entry = Entry {
    name: "standby",
    standalone: false,
    permissions: &[
        Permission::on(kinds::BOOTC_STREAM, Permission::WATCH),
        Permission::status_of(kinds::BOOTC_STREAM),
        Permission::on(kinds::CLUSTER_CATALOG, &["get", "list", "watch", "create"]),
        Permission::status_of(kinds::CLUSTER_CATALOG),
        Permission::on(kinds::POOL_IMAGE, Permission::WATCH),
        Permission::status_of(kinds::POOL_IMAGE),
        Permission::on(kinds::STREAM_CATALOG, Permission::WATCH),
        Permission::status_of(kinds::STREAM_CATALOG),
    ],
    may_run: |survey| {
        survey.needs(&[
            kinds::BOOTC_STREAM,
            kinds::CLUSTER_CATALOG,
            kinds::POOL_IMAGE,
            kinds::STREAM_CATALOG,
        ])?;
        (cluster_catalog::ENTRY.may_run)(survey).err().map(drop).ok_or(Off::NotNeeded)
    },
    run: |context| run(context).boxed(),
};

async fn run(context: Arc<Context>) {
    let catalog_off = (cluster_catalog::ENTRY.may_run)(&context.survey).err();
    let pools_off = (pool_image::ENTRY.may_run)(&context.survey).err();
    let gate_off = context.survey.needs_streams().err();
    tokio::join!(
        cluster_catalog::create_if_missing(&context),
        explain::<ClusterStreamCatalog>(&context, catalog_off, |_, client| Api::all(client)),
        explain::<BootcStream>(&context, catalog_off, |_, client| Api::all(client)),
        explain::<PoolImage>(&context, pools_off, |_, client| Api::all(client)),
        explain::<StreamCatalog>(&context, gate_off, |catalog, client| {
            Api::namespaced(client, catalog.meta().namespace.as_deref().unwrap_or_default())
        }),
    );
}

/// Only the conditions change, so pins and the last catalog are there when the work resumes.
async fn explain<K: HasConditions>(
    context: &Arc<Context>,
    off: Option<Off>,
    api_of: fn(&K, kube::Client) -> Api<K>,
) {
    let Some(off) = off else { return };
    let controller = Controller::new(Api::all(context.client.clone()), watcher::Config::default());
    let _gauge = context.export_conditions(controller.store());
    let reconcile = |object: Arc<K>| {
        let context = context.clone();
        async move {
            let conditions = Conditions::after(object.conditions(), object.meta().generation).with(
                condition::READY,
                false,
                Cause::new(off.reason(), off),
            );
            let status = object.status_with(conditions.build());
            context.write_status(&api_of(&object, context.client.clone()), &object, status).await?;
            Ok(Action::await_change())
        }
    };
    context.run_controller(ENTRY.name, controller, reconcile).await;
}
