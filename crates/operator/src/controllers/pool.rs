//! Rolls each pool's rendered config out to its nodes, and drains them when their agents ask.

mod drain;
mod facts;
mod grants;
mod metrics;
mod nodes;
mod rollout;
mod status;
mod target;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::api::{ListParams, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use osstream_api::NameRef;
use osstream_api::machine_configuration::node_annotation::SIGNING_KEYS;
use osstream_api::machine_configuration::{
    DesiredConfig, DesiredImage, MachineConfigNode, MachineConfigNodeSpec, MachineConfigPool,
    MachineOSBuild, MachineOSConfig, ManagedNode,
};
use osstream_core::stream::machine_config_pool::WORKER;
use osstream_machine_config::pool_images::named_stream;
use serde_json::Value;
use tokio::sync::{Mutex, watch};

use self::facts::Facts;
use self::grants::{Grants, RBAC};
use self::nodes::{Nodes, is_voter};
use self::rollout::{AWAITING_CONTROL_PLANE, Edit, Rollout, is_failing};
use self::target::DesiredVersion;
use super::Entry;
use crate::catalog::inputs::Reader;
use crate::context::{Context, requeue_all};
use crate::install::{Permission, Where};
use crate::kinds;
use crate::membership::Membership;
use crate::requests::{MANAGER, patch_params, post_params};

const READ: &[&str] = &["get", "list", "watch"];
const APPLY: &[&str] = &["create", "patch"];
/// The requeue interval, which restores a deleted MachineConfigNode and finds a config that was
/// missing.
const RECHECK: Duration = Duration::from_secs(60);
/// The requeue interval while static pods are awaited, since pods are not watched.
const RECHECK_PODS: Duration = Duration::from_secs(5);
/// The delay when the cached pool is stale, for the watch to catch up.
const AFTER_STALE_POOL: Duration = Duration::from_millis(250);

pub(super) const ENTRY: Entry = Entry {
    name: "pool",
    standalone: true,
    permissions: &[
        Permission::on(kinds::POOL, READ),
        Permission::status_of(kinds::POOL),
        Permission::on(kinds::MACHINE_CONFIG, &["get"]),
        Permission::on(kinds::CLUSTER_CATALOG, &["get"]),
        Permission::on(kinds::BOOTC_STREAM, &["get"]),
        Permission::on(kinds::OS_CONFIG, READ),
        Permission::on(kinds::OS_BUILD, READ),
        Permission::on(kinds::CONFIG_NODE, &["get", "list", "watch", "create", "patch"]),
        Permission::status_of(kinds::CONFIG_NODE),
        Permission::new(Where::Cluster, "", "nodes", &["get", "list", "watch", "patch"]),
        Permission::new(Where::KubeSystem, "", "configmaps", &["list"]),
        // RBAC lets it grant only rights that it has itself.
        Permission::new(Where::Cluster, RBAC, "clusterroles", APPLY),
        Permission::new(Where::Cluster, RBAC, "clusterrolebindings", APPLY),
        Permission::new(Where::Agents, "", "serviceaccounts", APPLY),
    ],
    may_run: |survey| {
        survey.needs_standalone()?;
        survey.needs(&[kinds::POOL, kinds::MACHINE_CONFIG, kinds::CONFIG_NODE])?;
        survey.needs(&[kinds::OS_CONFIG, kinds::OS_BUILD])
    },
    run: |context| run(context).boxed(),
};

struct Shared {
    context: Arc<Context>,
    pools: Store<MachineConfigPool>,
    progress: Store<MachineConfigNode>,
    nodes: watch::Receiver<Nodes>,
    /// Held from reading the nodes to choosing among them, since two pools may depend on each other.
    selection_lock: Mutex<()>,
    grants: Grants,
}

async fn run(context: Arc<Context>) {
    let (client, all) = (|| context.client.clone(), watcher::Config::default);
    let (nodes, nodes_changed, watch_nodes) = nodes::follow(client());
    let (progress, watch_progress) = context.cache::<MachineConfigNode>(ENTRY.name);

    let controller = Controller::new(Api::<MachineConfigPool>::all(client()), all());
    let pools = controller.store();
    let _gauge = metrics::export_gauges(&context.metrics, &pools);
    // One pool's selector decides which nodes the others have.
    let controller = controller
        .reconcile_all_on(nodes_changed)
        .watches(Api::<MachineConfigPool>::all(client()), all(), requeue_all(&pools))
        .watches(Api::<MachineOSConfig>::all(client()), all(), |config| {
            [ObjectRef::new(&config.name_any())]
        })
        .watches(Api::<MachineOSBuild>::all(client()), all(), |build| {
            [ObjectRef::new(&build.spec.machine_os_config.name)]
        });

    let (selection_lock, grants) = Default::default();
    let shared = Arc::new(Shared {
        context: context.clone(),
        pools,
        progress,
        nodes,
        selection_lock,
        grants,
    });
    let work = async {
        let mut nodes = shared.nodes.clone();
        // Until the lists are in, every pool would look empty, and so updated.
        let listed = async {
            let has_nodes = nodes.changed().await.is_ok();
            has_nodes && shared.progress.wait_until_ready().await.is_ok()
        };
        if context.stop.run_until_cancelled(listed).await == Some(true) {
            tokio::join!(
                context.stop.run_until_cancelled(drain::serve(client(), nodes)),
                context
                    .run_controller(ENTRY.name, controller, |pool| reconcile(pool, shared.clone())),
            );
        }
    };
    let watches = async { tokio::join!(watch_nodes, watch_progress) };
    tokio::join!(context.stop.run_until_cancelled(watches), work);
}

async fn reconcile(pool: Arc<MachineConfigPool>, shared: Arc<Shared>) -> kube::Result<Action> {
    if pool.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let (context, name) = (&shared.context, pool.name_any());
    let pools = Api::<MachineConfigPool>::all(context.client.clone());
    let (mut goal, built_for) = target::of(context, &pool).await?;
    let membership = Membership::of(&shared.pools.state());
    let plan = |goal: &DesiredVersion, nodes: &Nodes, facts: &Facts| {
        let members = nodes.values().filter(|node| membership.owner(&***node) == Some(&name));
        let goal = target::for_members(goal, built_for.as_deref(), members.map(|node| &**node));
        Rollout::plan(&pool, &goal, &membership, nodes, facts)
    };

    let worker = shared.pools.get(&ObjectRef::new(WORKER)).map(|worker| (*worker).clone());
    let mut facts = Facts {
        own_node: context.settings.node_name.as_deref(),
        follows_default: named_stream(&pool, worker.as_slice()).is_none(),
        ..Facts::default()
    };
    let cached = shared.nodes.borrow().clone();
    facts.check_proofs(context, &membership, &cached).await?;
    let mut rollout = plan(&goal, &cached, &facts);
    if !rollout.is_complete {
        facts.read_window(context, &name).await?;
        if rollout.members.iter().any(|node| is_voter(&membership, node)) {
            facts.read_static_pods(context, &membership, &cached).await?;
        }
        rollout = plan(&goal, &cached, &facts);
    }
    let api = Api::<ManagedNode>::all(context.client.clone());
    let (mut keys, has_failure) = (None, rollout.members.iter().any(|node| is_failing(node)));
    // The cache lags behind this controller's writes, and acting on it could take down one node too
    // many. So the nodes are listed again before any write.
    let acts =
        !rollout.edits.is_empty() || (rollout.is_complete && !status::holds(&pool, "Updated"));
    if let Some(version) = goal.as_ref().ok().filter(|_| acts || has_failure) {
        match Reader::new(context, None).signing_keys(version.stream.as_deref()).await {
            Ok(found) => keys = found,
            // No node starts without the keys that its image must be verified with.
            Err(cause) => goal = Err(cause),
        }
    }
    let with_keys = |mut patch: Value| {
        patch["metadata"]["annotations"][SIGNING_KEYS] = keys.clone().into();
        patch
    };
    if acts {
        let _lock = shared.selection_lock.lock().await;
        let listed = nodes::by_name(api.list(&ListParams::default()).await?);
        // A node that has just joined may have a proof that the cache lacked.
        facts.check_proofs(context, &membership, &listed).await?;
        rollout = plan(&goal, &listed, &facts);
        if pools.get(&name).await?.metadata.generation != pool.metadata.generation {
            return Ok(Action::requeue(AFTER_STALE_POOL));
        }
        shared.grants.ensure(&context.client, &pool, &goal, &rollout).await?;
        for Edit { node, patch, starts } in &rollout.edits {
            match starts {
                Some(version) => {
                    patch_node(&api, node, with_keys(patch.clone())).await?;
                    tracing::info!(node = node.name(), "updating the node to {}", version.config);
                }
                None => patch_node(&api, node, patch.clone()).await?,
            }
        }
    } else if membership.selector_error(&name).is_none() {
        shared.grants.ensure(&context.client, &pool, &goal, &rollout).await?;
        // A failing node gets the current keys, since old keys may be the cause.
        for node in rollout.members.iter().filter(|node| goal.is_ok() && is_failing(node)) {
            if node.annotation(SIGNING_KEYS) != keys.as_deref() {
                patch_node(&api, node, with_keys(Value::Null)).await?;
            }
        }
    }
    for node in &rollout.members {
        ensure_config_node(&shared, &name, &goal, node).await?;
    }
    let status = Some(status::of(&pool, &goal, &rollout));
    if pool.status != status {
        let next = MachineConfigPool { status, ..(*pool).clone() };
        pools.replace_status(&name, &post_params(), &next).await?;
    }
    let awaits_pods = rollout.hold.is_some_and(|hold| hold.reason == AWAITING_CONTROL_PLANE);
    Ok(Action::requeue(if awaits_pods { RECHECK_PODS } else { RECHECK }))
}

/// Fails with a conflict if the node has changed since it was read from the API server.
async fn patch_node(
    api: &Api<ManagedNode>,
    node: &ManagedNode,
    mut patch: Value,
) -> kube::Result<()> {
    if let Some(version) = &node.metadata.resource_version {
        patch["metadata"]["resourceVersion"] = version.clone().into();
    }
    api.patch(node.name(), &patch_params(), &Patch::Merge(patch)).await.map(drop)
}

async fn ensure_config_node(
    shared: &Shared,
    pool: &str,
    goal: &DesiredVersion,
    node: &ManagedNode,
) -> kube::Result<()> {
    let Some(desired) = node.desired().or_else(|| goal.as_ref().ok().cloned()) else {
        return Ok(());
    };
    let spec = MachineConfigNodeSpec {
        node: NameRef::new(node.name()),
        pool: NameRef::new(pool),
        config_version: DesiredConfig { desired: desired.config },
        config_image: desired.image.map(|desired_image| DesiredImage { desired_image }),
    };
    if shared.progress.get(&ObjectRef::new(node.name())).is_some_and(|known| known.spec == spec) {
        return Ok(());
    }
    let mut object = MachineConfigNode::new(node.name(), spec);
    object.owner_references_mut().extend(node.owner_ref(&()));
    let api = Api::<MachineConfigNode>::all(shared.context.client.clone());
    api.patch(node.name(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(object)).await?;
    Ok(())
}
