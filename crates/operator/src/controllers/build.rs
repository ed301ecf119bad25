//! Builds each MachineOSConfig's image on top of its pool's rendered MachineConfig.
//!
//! ```text
//! wanted (which build) → choice (keep or replace it) → cleanup → progress (reuse, or Jobs) → report
//! ```
//!
//! Every reconcile reads from the API server, and every object's name is derived from the inputs.
//! So a reconcile can be interrupted anywhere, and the next one continues.

mod access;
mod choice;
mod cleanup;
mod job;
mod outcome;
mod progress;
mod record;
mod report;
mod wanted;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Node;
use kube::api::PartialObjectMeta;
use kube::core::{ClusterResourceScope, NamespaceResourceScope};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use osstream_api::machine_configuration::{MachineConfigPool, MachineOSBuild, MachineOSConfig};
use tokio::sync::OnceCell;

use self::access::Registries;
pub use self::access::for_buildah;
use self::record::Phase;
use self::wanted::WantedBuild;
use super::Entry;
use crate::conditions::Cause;
use crate::context::{Context, requeue_all};
use crate::install::{Permission, Where, build_namespace};
use crate::kinds;

pub(super) const ENTRY: Entry = Entry {
    name: "build",
    standalone: true,
    permissions: &[
        Permission::on(kinds::OS_CONFIG, &["get", "list", "watch", "patch"]),
        Permission::status_of(kinds::OS_CONFIG),
        Permission::on(kinds::OS_BUILD, &["get", "list", "watch", "create", "delete"]),
        Permission::status_of(kinds::OS_BUILD),
        Permission::on(kinds::POOL, &["get", "list", "watch"]),
        Permission::status_of(kinds::POOL),
        Permission::on(kinds::MACHINE_CONFIG, &["get"]),
        Permission::on(kinds::CLUSTER_CATALOG, &["get"]),
        Permission::on(kinds::BOOTC_STREAM, &["get"]),
        Permission::new(Where::Cluster, "", "nodes", Permission::WATCH),
        Permission::new(
            Where::Builds,
            "batch",
            "jobs",
            &["get", "list", "watch", "create", "delete"],
        ),
        Permission::new(Where::Builds, "", "secrets", &["get", "list", "create", "delete"]),
        Permission::new(Where::Builds, "", "pods", &["list"]),
    ],
    may_run: |survey| {
        survey.needs_standalone()?;
        survey.needs(&[kinds::OS_CONFIG, kinds::OS_BUILD, kinds::POOL, kinds::MACHINE_CONFIG])
    },
    run: |context| run(context).boxed(),
};

/// How soon an image that left the registry is noticed, and at worst an edit to a Secret.
const RECHECK: Duration = Duration::from_secs(60);
/// The shortest interval, for a new object whose fault someone is likely to be fixing.
const RECHECK_SOON: Duration = Duration::from_secs(2);

/// Whether the registry has an image, or why that is unknown.
type Check = Result<bool, String>;

struct Shared {
    context: Arc<Context>,
    nodes: Store<PartialObjectMeta<Node>>,
    pools: Store<MachineConfigPool>,
    configs: Store<MachineOSConfig>,
    /// By build UID: when the registry was last asked for its image, and its answer.
    checked: Mutex<HashMap<String, (Instant, Check)>>,
    /// By image: held while deciding to build it, so that two pools do not build the same image.
    image_locks: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

/// One reconcile of one MachineOSConfig.
struct Pass<'a> {
    shared: &'a Shared,
    config: &'a MachineOSConfig,
    wanted: &'a WantedBuild,
    registries: OnceCell<Result<Registries, Cause>>,
}

impl Shared {
    fn api<K: Resource<DynamicType = (), Scope = ClusterResourceScope>>(&self) -> Api<K> {
        Api::all(self.context.client.clone())
    }

    fn builders<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &self.namespace())
    }

    fn namespace(&self) -> String {
        build_namespace(&self.context.settings.namespace)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn run(context: Arc<Context>) {
    let (client, all) = (|| context.client.clone(), watcher::Config::default);
    let (nodes, watch_nodes) = context.cache(ENTRY.name);
    let of_pools = Controller::new(Api::<MachineConfigPool>::all(client()), all()).watches(
        Api::<MachineOSConfig>::all(client()),
        all(),
        |config| [ObjectRef::new(&config.name_any())],
    );
    let of_configs = Controller::new(Api::<MachineOSConfig>::all(client()), all());
    let _gauge = context.export_conditions(of_configs.store());
    let shared = Arc::new(Shared {
        context: context.clone(),
        nodes,
        pools: of_pools.store(),
        configs: of_configs.store(),
        checked: Mutex::default(),
        image_locks: Mutex::default(),
    });

    // One pool may be waiting for another's build of the same image.
    let every_config = requeue_all(&of_configs.store());
    let of_configs = of_configs
        .watches(shared.api::<MachineOSBuild>(), all(), every_config)
        .watches(shared.api::<MachineConfigPool>(), all(), |pool| {
            [ObjectRef::new(&pool.name_any())]
        })
        .watches(shared.builders::<Job>(), all(), |job| {
            job.annotations().get(job::POOL).map(|name| ObjectRef::new(name))
        });
    let build = async {
        // Until the lists are in, a pool would seem to have no nodes, and so no architecture.
        let listed = async {
            shared.nodes.wait_until_ready().await.is_ok()
                && shared.pools.wait_until_ready().await.is_ok()
        };
        if context.stop.run_until_cancelled(listed).await == Some(true) {
            context
                .run_controller(ENTRY.name, of_configs, |seen| reconcile(seen, shared.clone()))
                .await;
        }
    };
    tokio::join!(
        context.stop.run_until_cancelled(watch_nodes),
        context.run_controller(ENTRY.name, of_pools, |pool| report::clear_if_not_layered(
            pool,
            shared.clone()
        )),
        build,
    );
}

async fn reconcile(seen: Arc<MachineOSConfig>, shared: Arc<Shared>) -> kube::Result<Action> {
    let config = shared.api::<MachineOSConfig>().get_opt(&seen.name_any()).await?;
    let Some(config) = config.filter(|config| config.metadata.deletion_timestamp.is_none()) else {
        return Ok(Action::await_change());
    };
    let wanted = match WantedBuild::read(&shared, &config).await? {
        Ok(wanted) => wanted,
        Err(missing) => {
            cleanup::sweep(&shared, &config, None).await?;
            report::waiting(&shared, &config, missing).await?;
            return Ok(Action::requeue(recheck_interval(&config)));
        }
    };
    let pass =
        Pass { shared: &shared, config: &config, wanted: &wanted, registries: OnceCell::new() };
    let build = pass.choose().await?;
    let config = pass.annotate_config().await?;
    cleanup::sweep(&shared, &config, Some(&build)).await?;
    let build = pass.advance(build).await?;
    report::progress(&shared, &config, &build).await?;

    Ok(Action::requeue(match record::phase(&build) {
        Phase::Succeeded(_) => RECHECK,
        _ => recheck_interval(&build),
    }))
}

/// The requeue interval: short while the object is new, and longer as it ages.
fn recheck_interval(object: &impl ResourceExt) -> Duration {
    let age = object.creation_timestamp().map(|time| time.0.duration_until(jiff::Timestamp::now()));
    age.map_or(RECHECK, |age| (age.unsigned_abs() / 4).clamp(RECHECK_SOON, RECHECK))
}
