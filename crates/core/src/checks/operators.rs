//! Pods that an operator runs: those that it will not let go, its health, and its data. Also keeps
//! every fix from advising an edit that a controller would undo.

use std::collections::{BTreeMap, BTreeSet};

use super::losses::data::HOST_PATH;
use super::losses::volumes::LOCAL;
use super::moving::{Workloads, kubectl, waiver, with_pods};
use crate::finding::{Finding, Rule, SOURCE_INCOMPLETE, Severity};
use crate::model::{
    Advice, AppOperator, Data, Eviction, LastReplica, Name, ObjectRef, Pod, Replication, Snapshot,
};
use crate::placement::{PlacementInput, Turnover};
use crate::spec::Plan;
use crate::text::some_of;

pub(super) static REFUSES: Rule = Rule {
    id: "operator-refuses",
    severity: Severity::Blocker,
    title: "An operator will not let its pod go",
    meaning: "The operator guards the pod with a budget or a webhook, and moves it only where it \
              can do so safely: a database needs a standby, and a virtual machine must be \
              migratable. Here it cannot.",
    remedy: "Change the operator's own resource, as the finding says. An edit of the budget would \
             be undone.",
};

pub(crate) static UNHEALTHY: Rule = Rule {
    id: "operator-unhealthy",
    severity: Severity::Blocker,
    title: "An operator reports its application unhealthy",
    meaning: "A move waits for each application that was healthy at its start: before its pods \
              leave another node, after each stage, and before `finish`. One that is unhealthy \
              already is not waited for. That blocks if it has lost data or service, as with \
              HEALTH_ERR, and otherwise warns. Accepting this for an application ends the waits.",
    remedy: "Repair it first.",
};

pub(crate) static LAST_REPLICA: Rule = Rule {
    id: "last-replica",
    severity: Severity::Blocker,
    title: "Every replica of a volume is on the nodes that leave",
    meaning: "The storage operator keeps the volume on nodes' disks, although it can be mounted \
              anywhere. Its budget would hold the drain, or the data would be deleted with the \
              machines.",
    remedy: "Have the operator copy the volume to other nodes. Never loosen its budget.",
};

static UNREAD: Rule = Rule {
    id: "operator-unread",
    severity: Severity::Unchecked,
    title: "An operator's own resources were not read",
    meaning: "Its pods move, but the source lacks the custom resources that tell their health. \
              Snapshots of older releases hold none.",
    remedy: "Take a new snapshot, with the right to list those kinds.",
};

pub(super) fn rules() -> Vec<&'static Rule> {
    vec![&REFUSES, &UNHEALTHY, &LAST_REPLICA, &UNREAD]
}

pub(super) fn check(input: &PlacementInput, plan: &Plan, evicted: &Workloads) -> Vec<Finding> {
    let (seen, mut findings) = (input.snapshot, Vec::new());
    let (mut ailing, mut unread) = (BTreeMap::new(), BTreeMap::new());
    for (subject, pods) in evicted {
        let Some((pod, operator)) = pods.iter().find_map(|pod| Some((pod, pod.operator?))) else {
            continue;
        };
        let applications = seen.applications_of(pod);
        if applications.is_empty()
            && !operator.kinds.is_empty()
            && !matches!(operator.data, Data::Replicated(_))
        {
            unread.insert(operator.name, operator);
        }
        ailing.extend(
            applications.iter().filter_map(|it| Some((it.object.clone(), it.ailment.clone()?))),
        );
        findings.extend(pods.iter().filter(|pod| !pod.terminating).find_map(|pod| {
            let Advice { why, fix } = refusal(seen, pod)?;
            let budgets: Vec<_> = seen.budgets_of(pod).iter().map(|it| it.object()).collect();
            let by = budgets.first().map(|it| format!(" with {it}")).unwrap_or_default();
            let message =
                format!("{} holds pod {} of {subject}{by}: {why}", operator.name, pod.key.name);
            Some(REFUSES.finding(message, fix).about(with_pods(subject, &[pod])).about(budgets))
        }));
    }
    for (object, ailment) in ailing {
        let fix = format!("repair it first: {}", kubectl("describe", &object));
        let severity = if ailment.is_grave { Severity::Blocker } else { Severity::Warning };
        let finding = UNHEALTHY.finding(format!("{object} {}", ailment.predicate), fix);
        findings.push(finding.with_severity(severity).about([object]));
    }
    for operator in unread.into_values() {
        let rule = if operator.needs_kinds { &SOURCE_INCOMPLETE } else { &UNREAD };
        let message = format!(
            "Pods of {} move, but the source lacks their {}.",
            operator.name, operator.kinds[0].kind
        );
        findings.push(rule.finding(message, collect(operator)));
    }
    let on_leaving = input.leaving.iter().flat_map(|node| seen.pods_on(node));
    let stores = on_leaving.filter_map(|pod| match pod.operator?.data {
        Data::Replicated(read) => Some((pod.operator?.name, (pod.operator?, read))),
        _ => None,
    });
    for (operator, read) in stores.collect::<BTreeMap<_, _>>().into_values() {
        findings.extend(last_replicas(input, plan, operator, &read(seen)));
    }
    findings
}

fn refusal(seen: &Snapshot, pod: &Pod) -> Option<Advice> {
    match seen.eviction_of(pod) {
        Eviction::Refused(advice) => Some(advice),
        Eviction::AfterSwitchover { .. } => {
            // A standby that is only starting or stopping will be ready again by itself.
            let mut instances = seen.workload_members(&pod.subject()).pods();
            let sick =
                instances.find(|it| it.is_unready() && !it.is_starting() && !it.lacks_room())?;
            Some(Advice {
                why: format!(
                    "it switches over only while its standbys are ready, and {} is not",
                    sick.key.name
                ),
                fix: format!("get it ready: {}", kubectl("describe", &sick.object())),
            })
        }
        _ => None,
    }
}

fn collect(operator: &AppOperator) -> String {
    let kinds = operator.kinds.iter().filter(|kind| kind.only.is_none());
    let kinds: Vec<_> = kinds.map(|kind| format!("{}.{}", kind.plural, kind.group())).collect();
    format!("osstream snapshot cluster.json.gz, or add: kubectl get {} -A -o json", kinds.join(","))
}

fn last_replicas(
    input: &PlacementInput,
    plan: &Plan,
    operator: &AppOperator,
    replication: &Replication,
) -> Vec<Finding> {
    let (seen, name) = (input.snapshot, operator.name);
    let at_once = match input.turnover {
        Turnover::AllAtOnce => u32::MAX,
        Turnover::Replace { surge, unavailable } => surge.saturating_add(unavailable),
        Turnover::InPlace { unavailable } => unavailable,
    };
    let is_safe = |node: &Name| {
        !input.leaving.contains(node) && seen.nodes.get(node).is_some_and(|it| !it.unschedulable)
    };
    let check = |(volume, nodes): (&Name, &BTreeSet<Name>)| {
        if nodes.is_disjoint(&input.leaving) || nodes.iter().any(is_safe) {
            return None;
        }
        let consequence = match replication.last_replica {
            LastReplica::HoldsDrain if nodes.len() as u32 <= at_once => {
                "its budget would hold the drain"
            }
            LastReplica::AllowsDrain if super::losses::data::deletes_machines(input, plan) => {
                "nothing would keep them from being deleted"
            }
            _ => return None,
        };
        let claim = seen.volumes.get(volume).and_then(|it| it.claim.as_ref());
        let claim = claim.map(|claim| claim.of_kind("PersistentVolumeClaim"));
        let objects: Vec<_> = claim
            .into_iter()
            .chain([ObjectRef::cluster_scoped("PersistentVolume", volume.clone())])
            .collect();
        let message = format!(
            "{name} has replicas of {} only on {}, and {consequence}",
            objects[0],
            some_of(nodes)
        );
        Some(LAST_REPLICA.finding(message, replication.fix).about(objects))
    };
    let mut findings: Vec<_> = replication.nodes.iter().filter_map(check).collect();
    if !replication.unread.is_empty() {
        let message = format!(
            "The source does not show where {name} keeps {}.",
            some_of(&replication.unread)
        );
        findings.push(SOURCE_INCOMPLETE.finding(message, collect(operator)));
    }
    findings
}

/// Replaces a fix that edits or deletes what a controller owns or guards with one that names that
/// controller, and a general fix for data with the operator's own.
pub(crate) fn defer_to_owner(seen: &Snapshot, finding: &mut Finding) {
    let is_edited = |object: &&ObjectRef| {
        ["patch", "edit", "delete"].iter().any(|verb| {
            let command = kubectl(verb, object);
            let mut rests = finding.fix.split(&command).skip(1);
            rests.any(|rest| rest.is_empty() || rest.starts_with([' ', ',', '`']))
        })
    };
    let of_data = || {
        let subject = finding
            .objects
            .first()
            .filter(|_| finding.blocks() && [HOST_PATH.id, LOCAL.id].contains(&finding.id))?;
        let operator = seen.workload_members(subject).pods().next()?.operator?;
        let Data::OnHost(fix) = operator.data else { return None };
        Some(format!("{fix}. Only then add --accept {}", waiver_of(finding, subject)))
    };
    let of_owner = |object: &ObjectRef| match &*object.kind {
        "PodDisruptionBudget" => seen.advice_for_budget(seen.budget(&object.key())?),
        _ => {
            let owner = seen.owner_of_workload(object)?;
            Some(format!(
                "the controller of {owner} would undo an edit of {object}, so change that: {}",
                kubectl("edit", owner)
            ))
        }
    };
    if !finding.fix.is_empty()
        && finding.lead.is_none()
        && let Some(fix) =
            of_data().or_else(|| finding.objects.iter().filter(is_edited).find_map(of_owner))
    {
        finding.fix = fix;
    }
}

fn waiver_of(finding: &Finding, subject: &ObjectRef) -> String {
    waiver(if finding.id == LOCAL.id { &LOCAL } else { &HOST_PATH }, subject)
}
