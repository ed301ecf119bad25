//! Decides which of a pool's nodes go next. It changes nothing.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use osstream_api::machine_configuration::{
    MachineConfigPool, ManagedNode, NodeState, NodeVersion, node_annotation,
};
use osstream_core::model::Amount;
use osstream_core::model::labels::ZONE;
use osstream_core::stream::machine_config_pool::MASTER;
use osstream_core::text::some_of;
use osstream_core::update_order::{self, Cost, Rank};
use serde_json::{Value, json};

use super::facts::Facts;
use super::nodes::{Nodes, claimed_pool, is_voter};
use super::target::DesiredVersion;
use crate::conditions::Cause;
use crate::membership::{CONFIG_ANNOTATIONS, Membership};

/// A `PreferNoSchedule` taint, which keeps evicted pods off nodes that have yet to be drained.
pub(super) const AWAITING_TAINT: &str = "UpdateInProgress";

pub(super) const PAUSED: &str = "Paused";
pub(super) const NODE_DEGRADED: &str = "NodeDegraded";
pub(super) const INVALID_LIMIT: &str = "InvalidMaxUnavailable";
pub(super) const INVALID_SELECTOR: &str = "InvalidNodeSelector";
pub(super) const NO_STREAM: &str = "NoStream";
pub(super) const OUTSIDE_WINDOW: &str = "OutsideWindow";
pub(super) const AWAITING_CONTROL_PLANE: &str = "AwaitingControlPlane";

pub(super) struct Rollout {
    pub members: Vec<Arc<ManagedNode>>,
    pub edits: Vec<Edit>,
    /// Why no further node starts its update.
    pub hold: Option<Cause>,
    /// Every node has the desired version and is ready.
    pub is_complete: bool,
}

pub(super) struct Edit {
    pub node: Arc<ManagedNode>,
    pub patch: Value,
    pub starts: Option<NodeVersion>,
}

pub(super) fn is_ready(node: &ManagedNode) -> bool {
    node.has_condition("Ready")
        && !node.has_condition("DiskPressure")
        && !node.has_condition("NetworkUnavailable")
        && !node.spec.unschedulable
}

pub(super) fn is_failing(node: &ManagedNode) -> bool {
    node.state().is_some_and(NodeState::is_failing)
}

/// Whether no update is under way. That includes a node that was never given a config.
pub(super) fn is_idle(node: &ManagedNode) -> bool {
    match node.desired() {
        Some(desired) => has(node, &desired),
        None => matches!(node.state(), None | Some(NodeState::Done)),
    }
}

pub(super) fn is_unavailable(node: &ManagedNode) -> bool {
    !is_ready(node) || !(is_idle(node) || is_failing(node))
}

fn has(node: &ManagedNode, version: &NodeVersion) -> bool {
    node.state() == Some(NodeState::Done) && node.current().is_some_and(|c| c.is_same(version))
}

fn is_targeted_at(node: &ManagedNode, version: &NodeVersion) -> bool {
    node.desired().is_some_and(|desired| desired.is_same(version))
}

pub(super) fn is_updated(node: &ManagedNode, version: &NodeVersion) -> bool {
    is_targeted_at(node, version) && has(node, version)
}

fn has_agent(node: &ManagedNode) -> bool {
    node.state().is_some() || node.desired().is_some()
}

/// Whether the node has never had a config, from a pool or from its first boot.
fn is_unadopted(node: &ManagedNode) -> bool {
    CONFIG_ANNOTATIONS.iter().all(|key| node.annotation(key).is_none())
}

impl Rollout {
    pub fn plan(
        pool: &MachineConfigPool,
        goal: &DesiredVersion,
        membership: &Membership,
        nodes: &Nodes,
        facts: &Facts,
    ) -> Self {
        let name = pool.name_any();
        let (mut members, mut edits) = (Vec::new(), Vec::new());
        for node in nodes.values() {
            let first =
                claimed_pool(membership, node).filter(|_| facts.proven.contains(node.name()));
            match (first, membership.owner(&**node)) {
                (Some(first), _) if first == name => edits.push(label_new_node(pool, node)),
                (Some(_), _) => {}
                (None, None) => edits.extend(edit(node, None, false)),
                (None, Some(owner)) if owner == name => members.push(node.clone()),
                (None, Some(_)) => {}
            }
        }
        update_order::sort(&mut members, |node| Rank {
            has_failed: is_failing(node),
            goes_last: name == MASTER && Some(node.name()) == facts.own_node,
            zone: node.labels().get(ZONE).map(String::as_str),
            created: node.creation_timestamp().map(|time| time.0),
        });

        if let Some(error) = membership.selector_error(&name) {
            let message = format!(
                "spec.nodeSelector is invalid, so the pool's nodes are left as they are: {error}"
            );
            let hold = Some(Cause::new(INVALID_SELECTOR, message));
            return Self { members, edits: Vec::new(), hold, is_complete: false };
        }
        let (chosen, hold) = match goal {
            Err(missing) => (BTreeSet::new(), Some(missing.clone())),
            Ok(version) => choose(pool, version, &members, (membership, nodes), facts),
        };
        let still = [PAUSED, NODE_DEGRADED, NO_STREAM, OUTSIDE_WINDOW];
        let is_moving = !hold.as_ref().is_some_and(|hold| still.contains(&hold.reason));
        for node in &members {
            let version = goal.as_ref().ok();
            let starts = version.filter(|_| chosen.contains(node.name()));
            let awaits = version.is_some_and(|version| !is_targeted_at(node, version))
                && has_agent(node)
                && starts.is_none();
            edits.extend(edit(node, starts, awaits && is_moving));
        }
        let is_complete = goal.as_ref().is_ok_and(|version| {
            members.iter().all(|node| is_updated(node, version) && is_ready(node))
        });
        Self { members, edits, hold, is_complete }
    }
}

fn choose(
    pool: &MachineConfigPool,
    version: &NodeVersion,
    members: &[Arc<ManagedNode>],
    (membership, nodes): (&Membership, &Nodes),
    facts: &Facts,
) -> (BTreeSet<String>, Option<Cause>) {
    let named = |is: &dyn Fn(&ManagedNode) -> bool| -> Vec<&str> {
        members.iter().filter(|node| is(node)).map(|node| node.name()).collect()
    };
    let held = |reason, message: String| (BTreeSet::new(), Some(Cause::new(reason, message)));
    if pool.spec.paused == Some(true) {
        return held(PAUSED, "the pool is paused".into());
    }
    if let Some(why) = &facts.closed_window {
        return held(OUTSIDE_WINDOW, why.clone());
    }
    let limit = match max_unavailable(pool, members.len()) {
        Ok(limit) => limit,
        Err(error) => return held(INVALID_LIMIT, error.to_string()),
    };
    let failed = named(&|node| is_failing(node) && is_targeted_at(node, version));
    if !failed.is_empty() {
        let message = format!("stopped, since the update failed on {}", some_of(failed));
        return held(NODE_DEGRADED, message);
    }

    let down = named(&is_unavailable);
    let voters = nodes.values().filter(|node| is_voter(membership, node) && is_unavailable(node));
    let voters_down = Vec::from_iter(voters.map(|node| node.name().to_owned()));
    // etcd keeps its quorum only if its members go one at a time, in whichever pools they are.
    let may_take_voter = Cell::new(voters_down.is_empty() && facts.unready_static_pods.is_empty());
    let awaits_voter = Cell::new(false);
    let default_stream = version.stream.as_ref().filter(|_| facts.follows_default);
    let awaits_stream = |node: &ManagedNode| default_stream.is_some() && is_unadopted(node);
    let room = limit.saturating_sub(down.len());
    let choice = update_order::choose(members, room, |node| match cost(node, version) {
        _ if awaits_stream(node) => Cost::NotNeeded,
        Cost::OneNode if is_voter(membership, node) && !may_take_voter.take() => {
            awaits_voter.set(true);
            Cost::NotReady
        }
        cost => cost,
    });
    let chosen: BTreeSet<_> = choice.starting.iter().map(|node| node.name().to_owned()).collect();
    let without_agent = named(&|node| !has_agent(node));
    let without_stream = named(&|node| has_agent(node) && awaits_stream(node));
    let hold = if awaits_voter.get() && chosen.is_empty() {
        let down = some_of(voters_down.iter().chain(&facts.unready_static_pods));
        let message = format!("control plane nodes update one at a time; waiting for {down}");
        Some(Cause::new(AWAITING_CONTROL_PLANE, message))
    } else if choice.has_waiting && chosen.is_empty() {
        let down = some_of(down);
        Some(Cause::new("Updating", format!("maxUnavailable is {limit}; waiting for {down}")))
    } else if let Some(stream) = default_stream.filter(|_| !without_stream.is_empty()) {
        let message = format!(
            "the pool names no stream, so {} will not be changed to the default, {stream}; set \
             spec.osImageStream.name to the stream that the pool is to run",
            some_of(without_stream)
        );
        Some(Cause::new(NO_STREAM, message))
    } else if !without_agent.is_empty() {
        Some(Cause::new("NoAgent", format!("no agent has run on {}", some_of(without_agent))))
    } else {
        None
    };
    (chosen, hold)
}

fn cost(node: &ManagedNode, version: &NodeVersion) -> Cost {
    match is_idle(node) {
        _ if !has_agent(node) || is_targeted_at(node, version) => Cost::NotNeeded,
        // It already runs the version, and only its annotations change.
        true if has(node, version) => Cost::Free,
        // It is already unavailable, for an update that is no longer wanted.
        false if is_unavailable(node) => Cost::Free,
        _ if is_ready(node) => Cost::OneNode,
        _ => Cost::NotReady,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("spec.maxUnavailable is {0}; write a count, such as 2, or a share, such as 10%")]
struct InvalidMaxUnavailable(Value);

fn max_unavailable(pool: &MachineConfigPool, size: usize) -> Result<usize, InvalidMaxUnavailable> {
    let read = |given: &IntOrString| {
        let amount = match given {
            IntOrString::Int(count) => u32::try_from(*count).ok().map(Amount::Count),
            IntOrString::String(text) => {
                text.strip_suffix('%').and_then(|percent| percent.parse().ok()).map(Amount::Percent)
            }
        };
        amount.ok_or_else(|| InvalidMaxUnavailable(json!(given)))
    };
    let given = pool.spec.max_unavailable.as_ref();
    Ok(update_order::max_unavailable(given.map(read).transpose()?, size))
}

fn edit(node: &Arc<ManagedNode>, starts: Option<&NodeVersion>, awaits: bool) -> Option<Edit> {
    let mut patch = json!({});
    if let Some(version) = starts {
        let annotations: BTreeMap<_, _> =
            node_annotation::DESIRED.into_iter().zip(version.values()).collect();
        patch["metadata"]["annotations"] = json!(annotations);
    }
    if node.spec.taints.iter().any(|taint| taint.key == AWAITING_TAINT) != awaits {
        let mut taints = node.spec.taints.clone();
        taints.retain(|taint| taint.key != AWAITING_TAINT);
        taints.extend(awaits.then(|| Taint {
            key: AWAITING_TAINT.into(),
            effect: "PreferNoSchedule".into(),
            ..Taint::default()
        }));
        patch["spec"]["taints"] = json!(taints);
    }
    (patch != json!({})).then(|| Edit { node: node.clone(), patch, starts: starts.cloned() })
}

/// Gives a new node the labels of the pool that it booted into. This happens once, so that an
/// administrator can still move the node to another pool.
fn label_new_node(pool: &MachineConfigPool, node: &Arc<ManagedNode>) -> Edit {
    let labels = pool.spec.node_selector.as_ref().and_then(|s| s.match_labels.clone());
    let patch = json!({"metadata": {
        "labels": labels.unwrap_or_default(),
        "annotations": {node_annotation::POOL_LABELS_APPLIED: ""},
    }});
    Edit { node: node.clone(), patch, starts: None }
}
