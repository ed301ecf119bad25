//! Drains the Nodes that have the label [`DRAINING`]. The label is the only state, so a drain
//! continues after a restart.

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::core::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::watch;

use crate::context::Context;
use crate::drain::{DrainState, DrainStates, Drainer, Pools};

/// Its value says what follows the drain: [`FOR_REMOVAL`] or [`FOR_UPDATE`].
pub(crate) const DRAINING: &str = "osstream.dev/draining";
pub(crate) const FOR_REMOVAL: &str = "removal";
pub(super) const FOR_UPDATE: &str = "update";
/// Marks the cordons that this controller set. It lifts no other cordon.
pub(super) const CORDON_OWNER: &str = "node-pool";

#[derive(Clone)]
pub(in crate::controllers::node_pool) struct Drains(watch::Receiver<DrainStates>);

impl Drains {
    /// Also returns the future that runs the drains, which never ends.
    pub fn new(context: &Context) -> (Self, BoxFuture<'static, ()>) {
        let (states, drains) = watch::channel(DrainStates::new());
        if context.settings.docker.is_none() {
            return (Self(drains), std::future::pending().boxed());
        }
        let (request, mut requested) = watch::channel(BTreeSet::new());
        let (store, writer) = reflector::store();
        let nodes = Api::<PartialObjectMeta<Node>>::all(context.client.clone());
        let events = watcher(nodes, watcher::Config::default().labels(DRAINING));
        let follow = events.default_backoff().reflect(writer).for_each(move |_| {
            let now: BTreeSet<String> = store.state().iter().map(|node| node.name_any()).collect();
            request.send_if_modified(|known| std::mem::replace(known, now.clone()) != now);
            std::future::ready(())
        });
        let mut drainer = Drainer::new(context.client.clone(), Pools::Docker, CORDON_OWNER);
        let drain = async move {
            loop {
                let nodes = requested.borrow_and_update().clone();
                states.send_modify(|all| all.retain(|node, _| nodes.contains(node)));
                let work = drainer.drain(nodes, &states).then(|()| std::future::pending::<()>());
                tokio::select! {
                    () = work => {}
                    changed = requested.changed() => if changed.is_err() { return },
                }
            }
        };
        (Self(drains), futures::future::join(follow, drain).map(drop).boxed())
    }

    /// What keeps a node from being empty.
    pub(super) fn wait_of(&self, node: &str) -> Option<String> {
        match self.0.borrow().get(node) {
            Some(DrainState::Empty) => None,
            Some(DrainState::Waiting(on)) => Some(on.clone()),
            _ => Some("its drain is starting".into()),
        }
    }
}
