//! Keeps the machines of each NodePool of `osstream.dev`.
//!
//! ```text
//! observe (provider) → check (inputs, rules) → converge (provider) → report
//! ```
//!
//! Every pass starts from what the provider and the Nodes show, so a restart adopts all machines.
//! Once anything in a pass fails, no machine is touched.

mod cluster_api;
pub(crate) mod docker;
mod inputs;
mod nodes;
mod provider;
mod report;
mod rules;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use osstream_api::v1alpha1::{NODE_POOL_LABEL, NodePool, PlatformType};
use osstream_core::distribution::check_skew;

use self::cluster_api::ClusterApi;
use self::docker::{Docker, Drains};
pub use self::docker::{DockerSettings, Privileges};
use self::inputs::Inputs;
use self::provider::{CONFLICT, Provider, ResolvedSpec};
use self::report::Outcome;
use super::Entry;
use crate::conditions::Cause;
use crate::context::Context;
use crate::install::Permission;
use crate::kinds;
use crate::requests::set_finalizer;

/// What the providers need beyond this is granted by `install --node-pools`.
pub(super) const ENTRY: Entry = Entry {
    name: "node-pool",
    standalone: false,
    permissions: &[
        Permission::on(kinds::NODE_POOL, &["get", "list", "watch", "patch"]),
        Permission::status_of(kinds::NODE_POOL),
        Permission::on(kinds::STREAM_CATALOG, &["get", "list"]),
        Permission::on(kinds::CLUSTER_CATALOG, &["get", "list"]),
    ],
    may_run: |survey| survey.needs(&[kinds::NODE_POOL]),
    run: |context| run(context).boxed(),
};

const FINALIZER: &str = "osstream.dev/machines";

/// Containers, templates, ConfigMaps and other clusters' Nodes are polled, not watched. These are
/// the intervals while machines change, after a failure, and otherwise.
const WHILE_BUSY: Duration = Duration::from_secs(2);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const WHILE_IDLE: Duration = Duration::from_secs(30);

async fn run(context: Arc<Context>) {
    let client = || context.client.clone();
    let labelled = |label| watcher::Config::default().labels(label);
    let mut controller = Controller::new(Api::all(client()), watcher::Config::default());
    let pools = controller.store();
    let _gauge = context.export_conditions(pools.clone());
    if context.settings.docker.is_some() {
        let nodes = Api::<PartialObjectMeta<Node>>::all(client());
        controller = controller.watches(nodes, labelled(docker::POOL_UID), pools_of(&pools));
    }
    if let Some([_, _, machine]) = cluster_api::served_kinds(&context.survey)
        && machine.api(&context.client).list_metadata(&ListParams::default().limit(1)).await.is_ok()
    {
        let (machines, managed) = (machine.api(&context.client), labelled(NODE_POOL_LABEL));
        controller =
            controller.watches_with(machines, machine.resource(), managed, pools_of(&pools));
    }
    let (drains, drain) = Drains::new(&context);
    let reconcile = |pool| reconcile(pool, context.clone(), drains.clone());
    tokio::join!(
        context.stop.run_until_cancelled(drain),
        context.run_controller(ENTRY.name, controller, reconcile),
    );
}

/// The pools that a Node or a Machine may belong to.
fn pools_of<K: ResourceExt>(
    pools: &Store<NodePool>,
) -> impl Fn(K) -> Vec<ObjectRef<NodePool>> + use<K> {
    let pools = pools.clone();
    move |member| {
        let label = |key| member.labels().get(key).cloned();
        let owns = |pool: &Arc<NodePool>| match label(docker::POOL_UID) {
            Some(uid) => pool.uid() == Some(uid),
            None => label(NODE_POOL_LABEL) == pool.metadata.name,
        };
        pools.state().into_iter().filter(owns).map(|pool| ObjectRef::from_obj(&*pool)).collect()
    }
}

async fn reconcile(
    cached: Arc<NodePool>,
    context: Arc<Context>,
    drains: Drains,
) -> kube::Result<Action> {
    let namespace = cached.namespace().unwrap_or_default();
    let api = Api::<NodePool>::namespaced(context.client.clone(), &namespace);
    // The status holds earlier decisions, and the cache may lag behind this controller's last
    // write.
    let Some(mut pool) = api.get_opt(&cached.name_any()).await? else {
        return Ok(Action::await_change());
    };
    let is_deleting = pool.metadata.deletion_timestamp.is_some();
    match (is_deleting, pool.finalizers().iter().any(|name| name == FINALIZER)) {
        (true, false) => return Ok(Action::await_change()),
        (false, false) => pool = set_finalizer(&api, &pool, FINALIZER, true).await?,
        _ => {}
    }

    let pass = async {
        match pool.spec.platform.type_ {
            PlatformType::Docker => {
                pass(&context, &pool, Docker::new(&context, &pool, drains)).await
            }
            PlatformType::ClusterApi => {
                pass(&context, &pool, ClusterApi::new(&context, &pool)).await
            }
        }
    };
    let Some(outcome) = context.stop.run_until_cancelled(Box::pin(pass)).await else {
        return Ok(Action::await_change());
    };
    if outcome.is_torn_down {
        set_finalizer(&api, &pool, FINALIZER, false).await?;
        return Ok(Action::await_change());
    }
    if outcome.problem.as_ref().is_some_and(|problem| problem.reason == CONFLICT) {
        return Ok(Action::requeue(WHILE_BUSY));
    }
    context.write_status(&api, &pool, outcome.status(&pool)).await?;
    Ok(Action::requeue(match () {
        () if outcome.problem.is_some() => AFTER_FAILURE,
        () if outcome.is_busy(&pool) || is_deleting => WHILE_BUSY,
        () => WHILE_IDLE,
    }))
}

async fn pass(context: &Context, pool: &NodePool, mut provider: impl Provider) -> Outcome {
    let mut outcome = Outcome::before(pool, Timestamp::now());
    let result = match pool.metadata.deletion_timestamp {
        Some(_) => provider.tear_down().await.map(|is_done| outcome.is_torn_down = is_done),
        None => reconcile_machines(context, pool, &mut provider, &mut outcome).await,
    };
    outcome.problem = result.err();
    outcome.fleet = provider.fleet(outcome.target.as_ref());
    outcome
}

async fn reconcile_machines(
    context: &Context,
    pool: &NodePool,
    provider: &mut impl Provider,
    outcome: &mut Outcome,
) -> Result<(), Cause> {
    provider.observe(outcome.pause.is_some()).await?;
    outcome.wanted = rules::size(pool, provider.present_size());
    let target = check(context, pool, provider, outcome).await?;
    outcome.target = Some(target.resolved.clone());
    match outcome.pause {
        Some(_) => Ok(()),
        None => provider.converge(&target, outcome.wanted).await,
    }
}

/// Validates the spec, in HyperShift's order. Each check records its condition in `outcome`.
async fn check(
    context: &Context,
    pool: &NodePool,
    provider: &mut impl Provider,
    outcome: &mut Outcome,
) -> Result<ResolvedSpec, Cause> {
    let inputs = Inputs::new(context, pool);
    let version = inputs.distributions().await.and_then(|known| rules::version(pool, &known));
    let version = outcome.note(report::VALID_RELEASE, version)?;

    let skew = check_skew(&version.kubernetes, &provider.control_plane().await?);
    let skew = outcome.note(report::VERSION_SKEW, skew.map_err(|e| Cause::new(e.reason(), e)));
    // Skew blocks only a change of version, so that a pool that has fallen behind its control plane
    // can still scale.
    if version.is_change {
        skew?;
    }

    let catalog = inputs.catalog().await;
    let choices =
        rules::Choices { pool, version: &version, platform: provider.platform(), catalog };
    let chosen = inputs.config().await.and_then(|config| {
        provider.check_config(&config)?;
        Ok((choices.stream(config.selects_runc())?, config))
    });
    let (stream, config) = outcome.note(report::VALID_CONFIG, chosen)?;

    let prepared = async {
        let image = choices.image(stream.as_deref())?;
        let mut target = ResolvedSpec::new(pool, &version, stream, image, config);
        provider.prepare(&mut target).await?;
        Ok(target)
    };
    let prepared = prepared.await;
    outcome.note(report::VALID_IMAGE, prepared)
}
