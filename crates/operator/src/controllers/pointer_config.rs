//! Keeps the Ignition endpoint's keys, and for each pool the Secret that new machines start with.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use osstream_api::machine_configuration::MachineConfigPool;
use osstream_machine_config::first_boot;

use super::Entry;
use crate::context::Context;
use crate::ignition::secrets::{Secrets, Unusable};
use crate::install::{Permission, Where};
use crate::kinds;

/// The operator may not watch Secrets, so it looks for a changed or deleted one, and for a new
/// token, this often.
const RECHECK: Duration = Duration::from_secs(60);

pub(super) const ENTRY: Entry = Entry {
    name: "pointer-config",
    standalone: true,
    // These also cover the endpoint, which runs on every replica.
    permissions: &[
        Permission::on(kinds::POOL, &["get", "list", "watch"]),
        Permission::on(kinds::MACHINE_CONFIG, &["get"]),
        Permission::new(Where::Cluster, kinds::POOL.group, "machineosconfigs", &["get"]),
        Permission::new(Where::Cluster, kinds::POOL.group, "machineosbuilds", &["get"]),
        Permission::new(Where::OwnNamespace, "", "secrets", &["create", "update"]),
    ],
    may_run: super::render::ENTRY.may_run,
    run: |context| run(context).boxed(),
};

async fn run(context: Arc<Context>) {
    let pools = Api::<MachineConfigPool>::all(context.client.clone());
    let controller = Controller::new(pools, watcher::Config::default());
    context.run_controller(ENTRY.name, controller, |pool| reconcile(pool, context.clone())).await;
}

async fn reconcile(pool: Arc<MachineConfigPool>, context: Arc<Context>) -> kube::Result<Action> {
    let endpoint = context.settings.ignition.as_ref();
    let Some(endpoint) = endpoint.filter(|_| pool.metadata.deletion_timestamp.is_none()) else {
        return Ok(Action::await_change());
    };
    let secrets = Secrets::new(&context.client, &context.settings.namespace, endpoint);
    let keys = match secrets.ensure_keys().await {
        Ok(keys) => keys,
        Err(Unusable::Request(error)) => return Err(error),
        Err(why) => {
            tracing::warn!("cannot write the pool's pointer config: {why}");
            return Ok(Action::requeue(RECHECK));
        }
    };
    let name = pool.name_any();
    let (url, token) = (format!("{}/config/{name}", secrets.url()), keys.token(&name));
    let pointer = first_boot::pointer(&url, &token, keys.ca.as_deref()).to_string();
    // `userData` is the Machine API's key; `value` and `format` are Cluster API's.
    let data =
        [("userData", &*pointer), ("value", &pointer), ("format", "ignition"), ("token", &token)];
    secrets.keep(&format!("{name}-user-data-managed"), &data, pool.owner_ref(&())).await?;
    Ok(Action::requeue(RECHECK))
}
