//! Answers the agents' requests to drain and to uncordon.
//!
//! All nodes that drain at one time share one run of the engine, and so one list of the pods. The
//! requests are annotations on the Nodes, so the drains continue after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::{Api, Client};
use osstream_api::machine_configuration::{
    MachineConfigNode, MachineConfigNodeStatus, ManagedNode, node_annotation,
};
use osstream_core::model::labels::CORDONED_BY;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;

use super::nodes::Nodes;
use super::patch_node;
use crate::conditions::printable;
use crate::drain::{DrainState, DrainStates, Drainer, Pools};
use crate::requests::{error_message, post_params};

/// Marks the cordons that the pool controller set. It lifts no other cordon.
const CORDON_OWNER: &str = "machine-config-pool";
/// Most failures are conflicts with the agent, which writes the same two objects.
const RETRY: Duration = Duration::from_millis(500);

#[derive(Default, PartialEq)]
struct Requests {
    /// Each node, with its request as the agent wrote it.
    drain: BTreeMap<String, String>,
    /// The cluster has one node, whose pods have nowhere to go, so it is not drained.
    is_only_node: bool,
    uncordon: BTreeSet<String>,
}

impl Requests {
    fn of(nodes: &Nodes) -> Self {
        let mut requests = Self { is_only_node: nodes.len() == 1, ..Self::default() };
        for (name, node) in nodes {
            let open = node.pending_drain_request();
            if wants_drain(node) {
                requests.drain.extend(open.map(|request| (name.clone(), request.to_owned())));
            } else if open.is_some() || has_managed_cordon(node) {
                requests.uncordon.insert(name.clone());
            }
        }
        requests
    }
}

fn wants_drain(node: &ManagedNode) -> bool {
    let request = node.annotation(node_annotation::DESIRED_DRAIN);
    request.is_some_and(|request| request.starts_with(node_annotation::DRAIN))
}

fn has_managed_cordon(node: &ManagedNode) -> bool {
    node.annotation(CORDONED_BY) == Some(CORDON_OWNER)
}

pub(super) async fn serve(client: Client, mut nodes: watch::Receiver<Nodes>) {
    let (mut drainer, responder) =
        (Drainer::new(client.clone(), Pools::MachineConfig, CORDON_OWNER), Responder::new(client));
    loop {
        let requests = Requests::of(&nodes.borrow_and_update());
        let to_empty = requests.drain.keys().filter(|_| !requests.is_only_node).cloned().collect();
        let skipped = requests.drain.keys().filter(|_| requests.is_only_node);
        let (states, changes) =
            watch::channel(skipped.map(|node| (node.clone(), DrainState::Skipped)).collect());
        let work = async {
            tokio::join!(drainer.drain(to_empty, &states), responder.respond(&requests, changes))
        };
        let changed = async { nodes.wait_for(|now| Requests::of(now) != requests).await.is_ok() };
        tokio::select! {
            _ = work => {}
            is_watched = changed => if !is_watched { return },
        }
    }
}

struct Responder {
    nodes: Api<ManagedNode>,
    progress: Api<MachineConfigNode>,
}

impl Responder {
    fn new(client: Client) -> Self {
        Self { nodes: Api::all(client.clone()), progress: Api::all(client) }
    }

    /// Writes each node's drain state as it changes, for as long as it is polled.
    async fn respond(&self, requests: &Requests, mut changes: watch::Receiver<DrainStates>) {
        let (mut uncordoned, mut written) = (BTreeSet::new(), DrainStates::new());
        loop {
            let mut failed = false;
            let mut succeeded = |node: &str, result: kube::Result<()>| {
                match &result {
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    Err(error) => tracing::warn!(
                        node,
                        "cannot answer the agent's drain request: {}",
                        error_message(error)
                    ),
                    Ok(()) => {}
                }
                failed |= result.is_err();
                result.is_ok()
            };
            for node in &requests.uncordon {
                if !uncordoned.contains(node) && succeeded(node, self.uncordon(node).await) {
                    uncordoned.insert(node);
                }
            }
            let states = changes.borrow_and_update().clone();
            for (node, state) in states {
                if let Some(request) = requests.drain.get(&node)
                    && written.get(&node) != Some(&state)
                    && succeeded(&node, self.report(&node, request, &state).await)
                {
                    written.insert(node, state);
                }
            }
            if failed || changes.changed().await.is_err() {
                sleep(RETRY).await;
            }
        }
    }

    /// A cordon that someone else set stays.
    async fn uncordon(&self, name: &str) -> kube::Result<()> {
        let Some(node) = self.nodes.get_opt(name).await?.filter(|node| !wants_drain(node)) else {
            return Ok(());
        };
        let request = node.annotation(node_annotation::DESIRED_DRAIN);
        let mut patch =
            json!({"metadata": {"annotations": {node_annotation::APPLIED_DRAIN: request}}});
        let stays = node.spec.unschedulable && !has_managed_cordon(&node);
        if has_managed_cordon(&node) {
            patch["metadata"]["annotations"][CORDONED_BY] = json!(null);
            patch["spec"]["unschedulable"] = json!(null);
        }
        let (reason, message) = match stays {
            true => ("CordonedByOthers", "someone else cordoned the node, so it stays cordoned"),
            false => ("Uncordoned", "the node takes pods again"),
        };
        self.edit_status(name, |status| {
            status.set("Cordoned", Some(stays), reason, message);
            status.set("Drained", Some(false), reason, message);
            status.set("Uncordoned", Some(!stays), reason, message);
        })
        .await?;
        patch_node(&self.nodes, &node, patch).await
    }

    async fn report(&self, name: &str, request: &str, state: &DrainState) -> kube::Result<()> {
        let node = self.nodes.get_opt(name).await?;
        let Some(node) = node.filter(|node| node.pending_drain_request() == Some(request)) else {
            return Ok(());
        };
        let cordoned = node.spec.unschedulable;
        let (drained, reason, message) = match state {
            DrainState::Skipped => (Some(false), "SingleNode", "the only node is not drained"),
            DrainState::Empty if cordoned => (Some(true), "Drained", "no pod is left to evict"),
            DrainState::Empty => (None, "Draining", "the node is not cordoned"),
            DrainState::Waiting(on) => (None, "Draining", &**on),
        };
        let config = request.trim_start_matches(node_annotation::DRAIN);
        let purpose = format!("the node is updating to {config}");
        self.edit_status(name, |status| {
            status.set("Cordoned", Some(cordoned), "Updating", &purpose);
            status.set("Uncordoned", Some(false), "Updating", &purpose);
            status.set("Drained", drained, reason, &printable(message));
        })
        .await?;
        if drained.is_none() {
            return Ok(());
        }
        tracing::info!(node = name, "{message}");
        let echo = json!({"metadata": {"annotations": {node_annotation::APPLIED_DRAIN: request}}});
        patch_node(&self.nodes, &node, echo).await
    }

    async fn edit_status(
        &self,
        name: &str,
        edit: impl FnOnce(&mut MachineConfigNodeStatus),
    ) -> kube::Result<()> {
        let Some(mut object) = self.progress.get_opt(name).await? else { return Ok(()) };
        let before = object.status.clone();
        edit(object.status.get_or_insert_default());
        if object.status != before {
            self.progress.replace_status(name, &post_params(), &object).await?;
        }
        Ok(())
    }
}
