//! Checks the policy against the pools, and checks the pods with the labels that will be carried.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Assessment, Intent, UsageError};
use crate::checks::policy as rules;
use crate::finding::{Finding, Severity};
use crate::migration::carried_labels;
use crate::migration::{Plan, Rolling, Work};
use crate::model::{Node, Object, Snapshot};
use crate::placement::Turnover;
use crate::policy::{Moment, Stage};
use crate::text::some_of;

pub(super) fn plan(
    assessment: &mut Assessment,
    seen: &Snapshot,
    intent: &Intent,
) -> Result<(), UsageError> {
    let Some(plan) = &mut assessment.plan else { return Ok(()) };
    let nodes: Vec<_> = assessment.subjects.iter().flat_map(|subject| &subject.nodes).collect();
    let pools: Vec<_> = assessment.subjects.iter().filter_map(|s| s.pool.clone()).collect();
    if plan.in_place().is_none() {
        let given = [
            ("--max-unavailable", intent.max_unavailable.is_some()),
            ("--target-containerfile", intent.containerfile.is_some()),
        ];
        if let Some((option, _)) = given.into_iter().find(|(_, is_given)| *is_given) {
            let cause = format!("{option} is for MachineConfigPools, not for {}", some_of(&pools));
            return Err(UsageError::new(
                cause,
                "leave it out; --patch changes the pool's own settings",
            ));
        }
    }
    let has_canary_pool = plan.in_place().is_some_and(|work| work.canary_pool.is_some());
    let chooses_nodes = has_canary_pool || matches!(plan.work, Work::SideBySide(_));
    let can_pause =
        |work: &Rolling| seen.node_pools.get(&work.pool).is_some_and(|it| it.can_pause());
    let rolls = matches!(&plan.work, Work::Rolling(work) if can_pause(work))
        && !plan.soak().is_zero()
        && !intent.no_canary;
    put_canary_first(plan, intent, has_canary_pool || rolls);
    for stage in &plan.policy.stages {
        require_known(stage, &nodes, chooses_nodes, &some_of(&pools))?;
    }
    if plan.policy.grow_by_stage && plan.handovers().iter().any(|h| !h.creates_nodes()) {
        let cause = "--grow-by-stage sizes a clone, but the new pool exists already";
        return Err(UsageError::new(cause, "leave it out"));
    }

    let policy = &plan.policy;
    let mut findings = Vec::new();
    let calls = [
        ("Hooks", !policy.hooks.is_empty()),
        ("Queries", policy.gates.as_ref().is_some_and(|gates| !gates.queries.is_empty())),
        ("Gates on objects", policy.gates.as_ref().is_some_and(|gates| !gates.objects.is_empty())),
        ("Approvals", policy.stages.iter().any(|stage| stage.approval)),
    ];
    findings.extend(calls.into_iter().filter(|(_, is_used)| *is_used).map(|(what, _)| {
        rules::NOT_REHEARSED.finding(format!("{what} were taken to pass at once."), "")
    }));
    let cares_for_order =
        !intent.policy.stages.is_empty() || intent.canary.is_some() || !policy.hooks.is_empty();
    if cares_for_order && !chooses_nodes {
        let message =
            format!("The controller of {} chooses which nodes a stage moves.", some_of(&pools));
        let finding = rules::COUNTED_STAGES.finding(message, "");
        let early = policy.hooks.iter().find(|hook| hook.when == Moment::BeforeNode);
        findings.push(match early.filter(|_| nodes.len() > 1) {
            Some(hook) => Finding {
                message: format!(
                    "{} So hook {} would run for all nodes at the start.",
                    finding.message, hook.name
                ),
                fix: "Make it a BeforeStage hook, or accept this.".into(),
                ..finding.with_severity(Severity::Blocker)
            },
            None => finding,
        });
    }
    findings.extend(retirement(plan, seen));
    assessment.findings.extend(findings.into_iter().map(|finding| finding.about(pools.clone())));
    Ok(())
}

/// Adds the canary stage: the node of `--canary`, or else any one node if `has_canary`.
fn put_canary_first(plan: &mut Plan, intent: &Intent, has_canary: bool) {
    let stages = &mut plan.policy.stages;
    let one_node = || Stage { nodes: Some(crate::model::Amount::Count(1)), ..Stage::default() };
    let canary = intent.canary.clone().map(Stage::of_node);
    match (canary, stages.first_mut()) {
        (Some(canary), Some(first)) if first.nodes == one_node().nodes => {
            let rest = first.clone();
            (first.nodes, first.node) = (None, canary.node);
            stages.extend((stages.len() == 1).then_some(rest));
        }
        (Some(canary), Some(first)) => {
            let canary = Stage { soak: first.soak, approval: first.approval, ..canary };
            stages.insert(0, canary);
        }
        (Some(canary), None) => stages.extend([canary, Stage::all()]),
        (None, None) if has_canary => stages.extend([one_node(), Stage::all()]),
        (None, _) => {}
    }
}

fn require_known(
    stage: &Stage,
    nodes: &[&Arc<Node>],
    chooses_nodes: bool,
    pools: &str,
) -> Result<(), UsageError> {
    if let Some(name) =
        stage.node.as_ref().or(stage.named_zone()).filter(|_| !chooses_nodes && nodes.len() > 1)
    {
        let cause = format!("{name} cannot go first: the controller of {pools} chooses the order");
        return Err(UsageError::new(cause, "give stages by number, such as --stages 1,100%"));
    }
    if let Some(name) = stage.node.as_ref().filter(|name| nodes.iter().all(|n| n.name != **name)) {
        let fix = format!("name one of: {}", some_of(nodes.iter().map(|node| &node.name)));
        return Err(UsageError::new(format!("{pools} has no node {name}"), fix));
    }
    let zones: BTreeSet<_> = nodes.iter().filter_map(|node| node.zone()).collect();
    match stage.named_zone().filter(|zone| !zones.contains(zone)) {
        Some(zone) if zones.is_empty() => Err(UsageError::new(
            format!("{pools} has no zone {zone}"),
            "its nodes have no zone label",
        )),
        Some(zone) => {
            let fix = format!("name one of: {}", some_of(zones));
            Err(UsageError::new(format!("{pools} has no zone {zone}"), fix))
        }
        None => Ok(()),
    }
}

fn retirement(plan: &Plan, seen: &Snapshot) -> Option<Finding> {
    let rule = &rules::RETIRE_EARLY;
    let mut pools = plan.pools().into_iter().filter_map(|key| seen.node_pools.get(key));
    let by_git = pools.find_map(|pool| Some((pool.object(), pool.gitops.as_ref()?)));
    plan.policy.retire_early.then(|| match by_git {
        Some((pool, owner)) => rule
            .finding(format!("{owner} keeps {pool} at its size."), rule.remedy)
            .with_severity(Severity::Blocker),
        None => rule.finding("Emptied nodes are deleted, so a rollback needs new machines.", ""),
    })
}

pub(super) fn check_pods(
    assessment: &mut Assessment,
    seen: &Snapshot,
    intent: &Intent,
    turnover: Turnover,
) {
    let keep = intent.keep.clone();
    match intent.policy.carry_labels {
        true => {
            // The rehearsal gets the new nodes without these labels, since the engine must add
            // them.
            let unlabelled = assessment.arriving.clone();
            let labelled = carry_labels(assessment, seen);
            assessment.check_pods(&labelled, keep, turnover);
            assessment.arriving = unlabelled;
        }
        false => assessment.check_pods(seen, keep, turnover),
    }
}

/// Adds the carried labels to the arriving nodes. Returns the cluster with those labels on the new
/// pools' existing nodes too.
fn carry_labels(assessment: &mut Assessment, seen: &Snapshot) -> Snapshot {
    let handovers = assessment.plan.as_ref().map_or(&[][..], Plan::handovers);
    let pools = handovers.iter().filter_map(|h| Some((seen.node_pools.get(&h.old)?, &h.new.name)));
    let mut carried: Vec<_> =
        pools.flat_map(|(old, new)| carried_labels::of_pool(seen, old, new)).collect();
    let existing: Vec<_> =
        handovers.iter().flat_map(|h| seen.nodes_of(&h.new.name)).cloned().collect();
    carried_labels::assign(&mut carried, &[&existing[..], &assessment.arriving].concat(), |_| true);
    let labelled = |node: &Arc<Node>| {
        let all = carried_labels::for_node(&carried, node).chain(node.labels.iter());
        let labels = all.map(|(key, value)| (key.clone(), value.clone())).collect();
        Arc::new(Node { labels, ..Node::clone(node) })
    };
    assessment.arriving = assessment.arriving.iter().map(labelled).collect();
    let keys: BTreeSet<_> = carried.iter().flat_map(|each| each.labels.keys()).collect();
    let message = match keys.is_empty() {
        true => "The old nodes have no hand-applied label to copy.".into(),
        false => format!("The new nodes get the labels {}.", some_of(keys)),
    };
    assessment.findings.push(rules::CARRIED_LABELS.finding(message, rules::CARRIED_LABELS.remedy));
    let mut then = seen.clone();
    then.extend(existing.iter().map(labelled).map(Object::Node));
    then
}
