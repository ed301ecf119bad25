//! Says on each ContainerRuntimeConfig whether it was accepted. The render controller applies it.

use std::sync::Arc;

use futures::FutureExt;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use osstream_api::machine_configuration::{
    ContainerRuntimeConfig, ContainerRuntimeConfigStatus, MachineConfigPool,
};
use osstream_core::text::some_of;
use osstream_machine_config::runtime_config;

use super::Entry;
use crate::conditions::{Cause, loose_condition};
use crate::context::{Context, requeue_all};
use crate::install::Permission;
use crate::kinds;
use crate::requests::post_params;

pub(super) const ENTRY: Entry = Entry {
    name: "runtime-config",
    standalone: true,
    permissions: &[
        Permission::on(kinds::RUNTIME_CONFIG, Permission::WATCH),
        Permission::status_of(kinds::RUNTIME_CONFIG),
        Permission::on(kinds::POOL, Permission::WATCH),
    ],
    may_run: super::render::ENTRY.may_run,
    run: |context| run(context).boxed(),
};

async fn run(context: Arc<Context>) {
    let (client, all) = (|| context.client.clone(), watcher::Config::default);
    let controller = Controller::new(Api::<ContainerRuntimeConfig>::all(client()), all());
    let configs = controller.store();
    let pools = Api::<PartialObjectMeta<MachineConfigPool>>::all(client());
    let controller = controller.watches(pools, all(), requeue_all(&configs));
    context
        .run_controller(ENTRY.name, controller, |config| reconcile(config, context.clone()))
        .await;
}

async fn reconcile(
    config: Arc<ContainerRuntimeConfig>,
    context: Arc<Context>,
) -> kube::Result<Action> {
    let pools = Api::<MachineConfigPool>::all(context.client.clone());
    let pools = pools.list(&ListParams::default()).await?.items;
    let before = config.status.as_ref().and_then(|status| status.conditions.as_ref()?.last());
    // As on OpenShift, the type tells the outcome, and a Failure has the status False.
    let condition = match runtime_config::accept(&config, &pools) {
        Ok(pools) => {
            let cause = Cause::new("Accepted", format!("it applies to {}", some_of(pools)));
            loose_condition(before, "Success", true, &cause)
        }
        Err(error) => {
            loose_condition(before, "Failure", false, &Cause::new("Invalid", error.problem))
        }
    };
    let status = Some(ContainerRuntimeConfigStatus {
        observed_generation: config.metadata.generation,
        conditions: Some(vec![condition]),
    });
    if status != config.status {
        let next = ContainerRuntimeConfig { status, ..(*config).clone() };
        let api = Api::<ContainerRuntimeConfig>::all(context.client.clone());
        api.replace_status(&config.name_any(), &post_params(), &next).await?;
    }
    Ok(Action::await_change())
}
