//! Whether every evicted pod can be scheduled again.

mod advice;
mod unchecked;

use std::collections::BTreeSet;

use serde_json::json;

use self::advice::Advisor;
use super::moving::{Workloads, kubectl, merged, patch_template, pod_names, with_pods};
use crate::finding::{Finding, Rule, Severity};
use crate::model::{Coverage, Key, Kind, Name, Node, ObjectRef, Pod, PodShape, Taint, TaintEffect};
use crate::placement::{Certainty, Obstacle, PlacementInput, Proof, Stranded, Turnover, prove};
use crate::spec::Plan;
use crate::text::count;

static NO_NODE: Rule = Rule {
    id: "no-matching-node",
    severity: Severity::Blocker,
    title: "No node will admit a workload",
    meaning: "The workload's node selector, node affinity, tolerations or volumes rule out every \
             node that will be schedulable, so its pods would stay Pending. New nodes have the \
             labels that their pool declares and that the kubelet, the cloud and drivers supply, \
             but none that someone added by hand, and they have other names.",
    remedy: "Declare the label on the pool, loosen the workload's rule, or \
             leave it on the old pool with --keep.",
};

static CAPACITY: Rule = Rule {
    id: "not-enough-capacity",
    severity: Severity::Blocker,
    title: "Too few nodes",
    meaning: "The pods' requests, pod slots or volume attachments do not fit on the nodes that \
             will be schedulable, after DaemonSets have taken their share. The number of missing \
             nodes is the smallest with which the pods fit in every scheduling order that was \
             tried.",
    remedy: "Add the missing nodes (--replicas), or lower the requests.",
};

static CONFLICT: Rule = Rule {
    id: "placement-conflict",
    severity: Severity::Blocker,
    title: "A workload's own rules leave it no node",
    meaning: "The workload's pod affinity, anti-affinity, topology spread, host ports or size \
             cannot be met during the move. Cordoned nodes still count as spread domains unless \
             the constraint says nodeTaintsPolicy: Honor, and pods that have yet to move still \
             count for affinity and anti-affinity.",
    remedy: "Loosen the rule for the time of the move, or add nodes where the finding says that \
             they help.",
};

static ORDER: Rule = Rule {
    id: "fit-depends-on-order",
    severity: Severity::Blocker,
    title: "Pods fit only in some scheduling orders",
    meaning: "The simulated move finished in one order and stalled in another. The scheduler \
             places one pod at a time and never rearranges them, so small pods can take the room \
             that a large or constrained one needs. Moving that one first does not help here, or \
             is not up to osstream.",
    remedy: "Add the nodes that the finding names, or give the workload a higher priority, so \
             that it preempts others.",
};

pub(crate) static MOVES_FIRST: Rule = Rule {
    id: "moves-first",
    severity: Severity::Info,
    title: "Some workloads move before the others",
    meaning: "Smaller pods could otherwise take the room that these need. With them moved first, \
             every order that was tried fits. This needs a move in which osstream evicts, in one stage.",
    remedy: "Nothing.",
};

static NODE_NAME: Rule = Rule {
    id: "pinned-by-node-name",
    severity: Severity::Blocker,
    title: "A pod template names a leaving node",
    meaning: "spec.nodeName bypasses the scheduler and the cordon: every replacement lands on the \
             same node, and cannot run once that node is gone.",
    remedy: "Remove nodeName from the template.",
};

static RETURNS: Rule = Rule {
    id: "pod-tolerates-cordon",
    severity: Severity::Blocker,
    title: "Evicted pods can come straight back",
    meaning: "The pods tolerate node.kubernetes.io/unschedulable, often by tolerating every \
              taint. The scheduler may put their replacements on the cordoned nodes, and favours \
              those as they empty.",
    remedy: "Tolerate only the taints that the workload needs.",
};

/// Whether the finding is about pods that would stay Pending.
pub(crate) fn leaves_no_place(finding: &Finding) -> bool {
    [&NO_NODE, &CAPACITY, &CONFLICT].iter().any(|rule| rule.id == finding.id)
}

/// Whether the finding is about pods that may stay Pending or return to a leaving node.
pub(crate) fn misplaces_a_pod(finding: &Finding) -> bool {
    leaves_no_place(finding)
        || [&ORDER, &NODE_NAME, &RETURNS].iter().any(|rule| rule.id == finding.id)
}

pub(super) fn rules() -> Vec<&'static Rule> {
    let own = [&NO_NODE, &CAPACITY, &CONFLICT, &ORDER, &MOVES_FIRST, &NODE_NAME, &RETURNS];
    own.into_iter().chain(unchecked::rules()).collect()
}

/// `lost_claims` are the claims whose volumes are lost with the leaving nodes. Another check
/// reports their pods. Also returns the Pending pods that find room on the new nodes.
pub(super) fn check(
    input: &PlacementInput,
    plan: &Plan,
    evicted: &Workloads,
    lost_claims: &BTreeSet<Key>,
) -> (Vec<Finding>, BTreeSet<Key>) {
    if evicted.is_empty() {
        return Default::default();
    }
    let mut findings = Vec::new();
    let mut staying_put = BTreeSet::new();
    for (subject, pods) in evicted {
        let Some(finding) = pods.iter().find_map(|pod| comes_back(input, subject, pod)) else {
            continue;
        };
        staying_put.insert(subject);
        // A move in place evicts each pod once, and the reboot then stops any that came back.
        if !matches!(input.turnover, Turnover::InPlace { .. }) {
            findings.push(finding.about(with_pods(subject, pods)));
        }
    }
    let goes_elsewhere = |pod: &Pod| {
        !pod.workload().is_some_and(|workload| staying_put.contains(workload))
            && !pod.claims.iter().any(|claim| lost_claims.contains(&pod.key.sibling(claim.clone())))
    };
    let mut proof =
        prove(input, goes_elsewhere, plan.orders_evictions().then_some(&plan.moves_first));
    if *input.snapshot.coverage(Kind::Pod) != Coverage::Complete {
        // The pods that a workload has affinity to may be among those that were not collected.
        proof.stranded.retain(|s| !s.why.0.iter().any(|o| matches!(o, Obstacle::Affinity(_))));
    }
    findings.extend(stranded(input, &proof));
    findings.extend(unchecked::check(input, evicted, &proof));
    findings.extend(merged(
        &MOVES_FIRST,
        &proof.first,
        "to be sure of room, these move first: ",
        "",
    ));
    (findings, proof.scheduled)
}

fn comes_back(input: &PlacementInput, subject: &ObjectRef, pod: &Pod) -> Option<Finding> {
    let owner = pod.owner.as_ref().filter(|_| !pod.terminating && pod.is_replaced())?;
    let workloads = &input.snapshot.workloads;
    let workload = workloads.get(&owner.controller).or_else(|| workloads.get(&owner.workload));
    let named = workload.and_then(|workload| workload.template.as_ref()?.node_name.as_ref());
    if let Some(node) = named {
        let message = format!("{subject} names node {node} in its pod template, so it cannot move");
        let fix = patch_template(subject, json!({"nodeName": null}));
        return input.leaving.contains(node).then(|| NODE_NAME.finding(message, fix));
    }
    if !pod.shape.tolerates(&Taint::cordon()) {
        return None;
    }
    let leaving = |name: &Name| input.snapshot.nodes.get(name);
    let node = (pod.node.iter().chain(&input.leaving).filter_map(leaving))
        .find(|node| pod.shape.selects(node) && tolerates_all(&pod.shape, node))?;
    let message = format!(
        "{subject} tolerates the cordon, so its pods can return to {} after every eviction",
        node.name
    );
    let fix = format!("{}, and tolerate only the taints that it needs", kubectl("edit", subject));
    Some(RETURNS.finding(message, fix))
}

fn tolerates_all(shape: &PodShape, node: &Node) -> bool {
    node.taints.iter().all(|t| t.effect == TaintEffect::PreferNoSchedule || shape.tolerates(t))
}

fn stranded(input: &PlacementInput, proof: &Proof) -> Vec<Finding> {
    let mut advisor = Advisor::new(input, proof.missing_nodes);
    let lacks_room = |stranded: &&Stranded| {
        stranded.wants_nodes && stranded.why.0.iter().all(|o| matches!(o, Obstacle::Resource(_)))
    };
    let (crowded, others): (Vec<_>, Vec<_>) = proof.stranded.iter().partition(lacks_room);
    let mut findings = Vec::new();
    for stranded in others {
        let Stranded { subject, pods, why, .. } = stranded;
        let (names, fix) = (pod_names(pods), advisor.loosen(stranded));
        let finding = match stranded.certainty {
            Certainty::NoNodeAdmitsIt => {
                let (reason, fix) = advisor.mismatch(stranded);
                NO_NODE.finding(format!("{subject} has nowhere to go: {reason}"), fix)
            }
            Certainty::InEveryOrderTried => {
                CONFLICT.finding(format!("{subject} finds no node for {names}: {why}"), fix)
            }
            Certainty::InSomeOrders => ORDER.finding(
                format!("{subject} fits only in some scheduling orders; in others {why}"),
                fix,
            ),
        };
        let shortage = stranded.wants_nodes.then(|| format!("; {}", missing(proof)));
        let waits = matches!(input.turnover, Turnover::InPlace { .. })
            && stranded.certainty != Certainty::NoNodeAdmitsIt;
        let jam = if waits {
            " while its node is cordoned, which uses up its budget and stalls the drain"
        } else {
            ""
        };
        let message = finding.message + jam + &shortage.unwrap_or_default();
        findings.push(Finding { message, ..finding }.about(with_pods(subject, pods)));
    }
    if let Some(first) = crowded.first() {
        let (rule, when) = match first.certainty {
            Certainty::InSomeOrders => (&ORDER, "in some scheduling orders "),
            _ => (&CAPACITY, ""),
        };
        let message = format!("{}: {when}{} for ", missing(proof), first.why);
        findings.extend(merged(rule, crowded.iter().map(|s| &s.subject), message, advisor.grow()));
    }
    findings
}

fn missing(proof: &Proof) -> String {
    let verb = if proof.missing_nodes == 1 { "is" } else { "are" };
    format!("{} {verb} missing", count(proof.missing_nodes, "node"))
}
