//! Checks that etcd keeps its quorum, and the API server stays up, while nodes reboot.

use std::sync::Arc;

use crate::checks::in_place as rules;
use crate::finding::{Finding, Severity};
use crate::model::labels::VOTING_ROLES;
use crate::model::{Node, Snapshot};
use crate::text::{count, some_of};

fn votes(node: &Node) -> bool {
    VOTING_ROLES.iter().any(|role| node.labels.get(role).is_some())
}

/// Checks a move that reboots `nodes`, `at_once` at a time.
pub(super) fn check(seen: &Snapshot, nodes: &[Arc<Node>], at_once: u32) -> Option<Finding> {
    let voters: Vec<_> =
        seen.nodes.values().filter(|node| votes(node) && !node.lacks_status()).collect();
    let rebooting =
        nodes.iter().filter(|node| votes(node) && node.ready).count().min(at_once as usize);
    if let [only] = nodes
        && seen.nodes.len() == 1
        && !only.lacks_status()
    {
        let message =
            format!("{} is the only node, so everything is down while it reboots.", only.name);
        return Some(outage(message, only));
    }
    if let [only] = voters[..] {
        let message = format!("The API server is down while {} reboots.", only.name);
        return (rebooting > 0).then(|| outage(message, only));
    }
    let down: Vec<_> = voters.iter().filter(|node| !node.ready).map(|node| &node.name).collect();
    let (left, quorum) = (voters.len() - down.len() - rebooting, voters.len() / 2 + 1);
    if rebooting == 0 || left >= quorum {
        return None;
    }
    let message = format!(
        "With {} rebooting, {left} of {} control-plane nodes would be up, and etcd needs {quorum}.",
        count(rebooting, "node"),
        voters.len()
    );
    let fix = match (down.is_empty(), rebooting) {
        (false, _) => format!("Repair {} first.", some_of(down)),
        (true, 1) => {
            format!("Add a third member, or accept the outage with --accept {}.", rules::QUORUM.id)
        }
        (true, _) => "Add --max-unavailable 1.".into(),
    };
    Some(rules::QUORUM.finding(message, fix))
}

fn outage(message: String, node: &Node) -> Finding {
    let fix = format!("In a maintenance window, add --accept {}.", rules::OUTAGE.id);
    rules::OUTAGE.finding(message, fix).about([node.object()])
}

/// Warns of a drain of control-plane nodes. It stops no static pod, but a shutdown usually follows.
pub(super) fn of_drain(seen: &Snapshot, nodes: &[Arc<Node>]) -> Option<Finding> {
    let voters = seen.nodes.values().filter(|node| votes(node));
    let (drained, others): (Vec<_>, Vec<_>) =
        voters.partition(|voter| nodes.iter().any(|node| node.name == voter.name));
    let (left, all) =
        (others.iter().filter(|node| node.ready).count(), drained.len() + others.len());
    let message = format!(
        "If {} then go down, {left} of {all} control-plane nodes are up, and etcd needs {} for its quorum.",
        some_of(drained.iter().map(|node| &node.name)),
        all / 2 + 1
    );
    let finding = rules::QUORUM.finding(message, "Take control-plane nodes down one at a time.");
    (!drained.is_empty() && left <= all / 2).then(|| {
        finding.with_severity(Severity::Warning).about(drained.iter().map(|node| node.object()))
    })
}
