//! The cluster's nodes, and the pool that each belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::channel::mpsc;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use osstream_api::machine_configuration::{ManagedNode, node_annotation};
use osstream_core::model::labels::VOTING_ROLES;
use osstream_core::stream::machine_config_pool::{ARBITER, MASTER, WORKER};
use tokio::sync::watch;

use crate::membership::{Membership, rendered_for};

pub(super) type Nodes = BTreeMap<String, Arc<ManagedNode>>;

pub(super) fn by_name(nodes: impl IntoIterator<Item = ManagedNode>) -> Nodes {
    nodes.into_iter().map(|node| (node.name().to_owned(), Arc::new(node))).collect()
}

/// Returns the nodes, a signal of their changes, and the future that keeps both current. The first
/// signal follows the first full list. Resource versions are dropped, so that a heartbeat does not
/// count as a change.
pub(super) fn follow(
    client: Client,
) -> (watch::Receiver<Nodes>, mpsc::Receiver<()>, BoxFuture<'static, ()>) {
    let (nodes, receiver) = watch::channel(Nodes::new());
    let (mut signal, changes) = mpsc::channel(0);
    let events = watcher(Api::<ManagedNode>::all(client), watcher::Config::default())
        .default_backoff()
        .modify(|node| {
            node.metadata.managed_fields = None;
            node.metadata.resource_version = None;
        });
    let mut listed = Vec::new();
    let work = events.for_each(move |event| {
        let changed = nodes.send_if_modified(|nodes| match event {
            Ok(Event::Init) => {
                listed.clear();
                false
            }
            Ok(Event::InitApply(node)) => {
                listed.push(node);
                false
            }
            Ok(Event::InitDone) => {
                *nodes = by_name(listed.drain(..));
                true
            }
            Ok(Event::Apply(node)) => {
                let node = Arc::new(node);
                nodes.insert(node.name().to_owned(), node.clone()) != Some(node)
            }
            Ok(Event::Delete(node)) => nodes.remove(node.name()).is_some(),
            Err(error) => {
                tracing::warn!(controller = super::ENTRY.name, "{error}");
                false
            }
        });
        if changed {
            // If the channel is full, a signal is already pending.
            let _ = signal.try_send(());
        }
        std::future::ready(())
    });
    (receiver, changes, work.boxed())
}

/// Whether the node may run a member of etcd.
pub(super) fn is_voter(pools: &Membership, node: &ManagedNode) -> bool {
    VOTING_ROLES.iter().any(|role| node.labels().contains_key(*role))
        || matches!(pools.owner(node), Some(MASTER | ARBITER))
}

/// The custom pool that a new machine says it booted from, until the Node has that pool's labels.
pub(super) fn claimed_pool<'a>(pools: &Membership, node: &'a ManagedNode) -> Option<&'a str> {
    if is_voter(pools, node)
        || node.annotations().contains_key(node_annotation::POOL_LABELS_APPLIED)
    {
        return None;
    }
    let config = node.annotation(node_annotation::FIRST_CONFIG)?;
    let pool = rendered_for(config)?;
    (pools.has(pool) && ![MASTER, WORKER, ARBITER].contains(&pool)).then_some(pool)
}
