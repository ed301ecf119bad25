//! Renders each MachineConfigPool, and points its `spec.configuration` at the result.
//!
//! A render that fails changes only the condition `RenderDegraded`, so no node is touched.

mod runc;
mod writes;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use osstream_api::machine_configuration::{
    ContainerRuntimeConfig, MachineConfig, MachineConfigPool, OSImageStream,
};
use osstream_core::stream::machine_config_pool::WORKER;
use osstream_machine_config::pool_images::is_rendered;
use osstream_machine_config::{Inputs, Rendered, keys, render, runtime_config};
use osstream_registry::LegacyPair;

use super::Entry;
use crate::conditions::Cause;
use crate::context::{Context, requeue_all};
use crate::install::{Permission, Where};
use crate::survey::MCO_NAMESPACE;
use crate::{kinds, pool_inputs};

const READ: &[&str] = &["get", "list", "watch"];

/// Configs that are applied together must be rendered together: each render costs every node a
/// reboot, and disks cannot be added by a second one. `kubectl apply` leaves far shorter gaps.
const DEBOUNCE: Duration = Duration::from_secs(1);
/// The retry interval for causes that no watch reports, such as an unreachable registry or a
/// rendered config that could not be stored.
const RETRY_UNWATCHED: Duration = Duration::from_secs(30);

pub(super) const ENTRY: Entry = Entry {
    name: "render",
    standalone: true,
    permissions: &[
        Permission::on(kinds::POOL, &["get", "list", "watch", "patch"]),
        Permission::status_of(kinds::POOL),
        // It deletes only what it generated from a ContainerRuntimeConfig.
        Permission::on(
            kinds::MACHINE_CONFIG,
            &["get", "list", "watch", "create", "update", "delete"],
        ),
        Permission::on(kinds::RUNTIME_CONFIG, Permission::WATCH),
        Permission::on(kinds::OS_IMAGE_STREAM, READ),
        Permission::on(kinds::CLUSTER_CATALOG, &["get"]),
        Permission::new(Where::Cluster, "", "configmaps", READ).named(LegacyPair::CONFIG_MAP),
    ],
    may_run: |survey| {
        survey.needs_standalone()?;
        survey.needs(&[kinds::POOL, kinds::MACHINE_CONFIG, kinds::RUNTIME_CONFIG])
    },
    run: |context| run(context).boxed(),
};

struct Renderer {
    context: Arc<Context>,
    /// When a MachineConfig or a ContainerRuntimeConfig last changed.
    last_edit: Mutex<Instant>,
    labels: runc::Labels,
}

/// Why a pool has no new render.
enum RenderFailure {
    Degraded(Cause),
    /// Degraded by a cause that may end without any watched object changing.
    DegradedForNow(Cause),
    Request(kube::Error),
}

impl From<Cause> for RenderFailure {
    fn from(cause: Cause) -> Self {
        Self::Degraded(cause)
    }
}

impl From<kube::Error> for RenderFailure {
    fn from(error: kube::Error) -> Self {
        Self::Request(error)
    }
}

async fn run(context: Arc<Context>) {
    let (client, all) = (|| context.client.clone(), watcher::Config::default);
    let named = |name: &str| all().fields(&format!("metadata.name={name}"));
    let renderer = Arc::new(Renderer {
        context: context.clone(),
        last_edit: Mutex::new(Instant::now()),
        labels: runc::Labels::default(),
    });
    let controller = Controller::new(Api::<MachineConfigPool>::all(client()), all());
    let pools = controller.store();
    let edited = || {
        let (renderer, every_pool) = (renderer.clone(), requeue_all(&pools));
        move |is_source: bool| {
            if is_source {
                *renderer.last_edit.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
            }
            every_pool(())
        }
    };
    let (config_edited, runtime_edited) = (edited(), edited());
    let config_maps = Api::<ConfigMap>::namespaced(client(), MCO_NAMESPACE);
    let controller = controller
        .watches(Api::<PartialObjectMeta<MachineConfig>>::all(client()), all(), move |config| {
            config_edited(!is_rendered(&config))
        })
        .watches(Api::<ContainerRuntimeConfig>::all(client()), all(), move |_| runtime_edited(true))
        .watches(Api::<MachineConfigPool>::all(client()), named(WORKER), requeue_all(&pools))
        .watches(Api::<OSImageStream>::all(client()), all(), requeue_all(&pools))
        .watches(config_maps, named(LegacyPair::CONFIG_MAP), requeue_all(&pools));
    context.run_controller(ENTRY.name, controller, |pool| renderer.clone().reconcile(pool)).await;
}

impl Renderer {
    async fn reconcile(self: Arc<Self>, seen: Arc<MachineConfigPool>) -> kube::Result<Action> {
        if writes::render_condition(&seen).is_none() {
            // A new pool's MachineConfigs may be applied just after it.
            tokio::time::sleep(DEBOUNCE).await;
        }
        let since_edit = self.last_edit.lock().unwrap_or_else(PoisonError::into_inner).elapsed();
        if since_edit < DEBOUNCE {
            return Ok(Action::requeue(DEBOUNCE - since_edit));
        }
        let api = Api::<MachineConfigPool>::all(self.context.client.clone());
        let pools = api.list(&ListParams::default()).await?.items;
        let pool = pools.iter().find(|pool| pool.name_any() == seen.name_any());
        let Some(pool) = pool.filter(|pool| pool.metadata.deletion_timestamp.is_none()) else {
            return Ok(Action::await_change());
        };
        let (cause, next) = match self.render_and_store(pool, &pools).await {
            Ok(rendered) => {
                writes::adopt(&self.context, pool, &rendered).await?;
                return Ok(Action::await_change());
            }
            Err(RenderFailure::Request(error)) => return Err(error),
            Err(RenderFailure::Degraded(cause)) => (cause, Action::await_change()),
            Err(RenderFailure::DegradedForNow(cause)) => (cause, Action::requeue(RETRY_UNWATCHED)),
        };
        writes::degrade(&self.context, pool, cause).await.map(|()| next)
    }

    async fn render_and_store(
        &self,
        pool: &MachineConfigPool,
        pools: &[MachineConfigPool],
    ) -> Result<Rendered, RenderFailure> {
        let context = &*self.context;
        let supply = pool_inputs::supply(context).await??;
        let runtime_configs = Api::<ContainerRuntimeConfig>::all(context.client.clone());
        let runtime_configs = runtime_configs.list(&ListParams::default()).await?.items;
        let mut stored = pool_inputs::configs(context, pool).await??;
        if !runtime_configs.is_empty() {
            // The config that is generated for another pool is based on that pool's files.
            for lender in
                runtime_config::selected_pools(pool, pools).into_iter().filter(|p| *p != pool)
            {
                let configs = pool_inputs::configs(context, lender).await?;
                stored.extend(configs.map_err(|Cause { reason, message }| {
                    let name = lender.name_any();
                    Cause::new(reason, format!("it inherits from pool {name}: {message}"))
                })?);
            }
        }
        let stored: BTreeMap<_, _> = stored.into_iter().map(|c| (c.name_any(), c)).collect();
        // The configs that osstream generated may be stale or have lost their source, so the render
        // generates them again.
        let (generated, configs): (Vec<_>, Vec<_>) =
            stored.into_values().partition(runtime_config::is_generated_by_osstream);
        let inputs =
            Inputs { pools, configs: &configs, runtime_configs: &runtime_configs, supply: &supply };

        let api = Api::<MachineConfig>::all(context.client.clone());
        let name = pool.spec.configuration.as_ref().and_then(|c| c.rendered.name.as_deref());
        let previous = match name.filter(|name| !name.is_empty()) {
            Some(name) => api.get_opt(name).await?,
            None => None,
        };
        let rendered = render(pool, inputs, previous.as_ref())
            .map_err(|error| Cause::new(error.reason(), error))?;
        self.labels.check(context, pool, &rendered).await?;

        let is_own = |c: &&MachineConfig| c.labels().get(keys::ROLE) == pool.metadata.name.as_ref();
        let stored = generated.iter().filter(is_own).collect();
        writes::store_generated(&api, rendered.generated.iter().find(is_own), stored).await?;
        writes::store_rendered(&api, pool, &rendered.config, previous).await?;
        Ok(rendered)
    }
}
