//! Turns a request into findings and, where there is something to do, a plan.

mod clone;
mod commits;
mod fleet;
mod groups;
mod in_place;
mod manifests;
mod node_pool;
mod policy;
mod quorum;
mod report;
mod resume;
mod rolling;
mod select;
mod side_by_side;
mod summary;
mod teams;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

pub use commits::{Commit, commits};
pub use fleet::{Fleet, Recurring, Row};
pub use manifests::{Checked, Located, Manifest, apply, check};
pub use report::{Availability, PlanReport, Rehearsal, Step, Verdict};
pub use resume::FixedOption;
pub use select::{Group, PoolName, PoolNameError, Selection, find_records, group};
pub use teams::{GroupBy, Team, TeamFinding};

use crate::checks::{self, coverage};
use crate::finding::{self, Finding, Waiver};
use crate::migration::{DrainNodes, Goal, Plan, Record, Timeouts, Work};
use crate::model::{Amount, Name, Node, NodePool, ObjectRef, Selector, Snapshot};
use crate::placement::{PlacementInput, Turnover};
use crate::policy::Policy;
pub use crate::pool::{Pool, UsageError};
use crate::pool::{Request, rules};
use crate::spec::DRAIN_MARK;
use crate::text::{shell_word, some_of};

/// How a pool's nodes move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// The pods move to a new pool beside the old one.
    SideBySide,
    /// The pool's own controller replaces or updates its nodes.
    Rolling,
    /// Each node of a MachineConfigPool is drained, updated and rebooted.
    InPlace,
    /// The nodes are only emptied.
    Drain,
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::SideBySide => "side-by-side",
            Self::Rolling => "rolling",
            Self::InPlace => "in-place",
            Self::Drain => "drain",
        })
    }
}

/// The options of `plan` and `migrate`.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    /// A stream, or the image where only `--image` was given.
    pub to: Name,
    /// `None` for the pool's default.
    pub strategy: Option<Strategy>,
    pub accept: Vec<Waiver>,
    /// The waivers that are past their last day. They are only reported.
    pub expired: Vec<Waiver>,
    pub keep: Option<Selector>,
    pub new_name: Option<Name>,
    pub replicas: Option<u32>,
    pub image: Option<String>,
    /// A merge patch for the clone, or for a rolling pool.
    pub patch: Option<Value>,
    pub into: Option<PoolName>,
    pub provision_only: bool,
    pub timeouts: Timeouts,
    pub policy: Policy,
    /// The node that moves first.
    pub canary: Option<Name>,
    pub no_canary: bool,
    pub max_unavailable: Option<Amount>,
    /// How long the rehearsal lets a reboot take; `None` for its default.
    pub reboot_time: Option<std::time::Duration>,
    /// The Containerfile of a layered pool on the target stream.
    pub containerfile: Option<String>,
}

impl Intent {
    /// Tells the first report of the waivers that accept nothing in any.
    pub fn report_idle_waivers(&self, reports: &mut [PlanReport]) {
        let findings = reports.iter().flat_map(|report| &report.findings);
        let idle = crate::checks::idle_waivers((&self.accept, &self.expired), findings);
        if let Some(first) = reports.first_mut() {
            first.findings.extend(idle);
            first.findings.sort_by_key(|finding| finding.severity);
        }
    }

    /// Where `migrate` ends, with or without `--finish`.
    pub fn goal(&self, finish: bool) -> Goal {
        match (self.provision_only, finish) {
            (true, _) => Goal::Provision,
            (_, true) => Goal::Finish,
            _ => Goal::Migrate,
        }
    }

    fn request(&self) -> Request<'_> {
        Request {
            to: &self.to,
            image: self.image.as_deref(),
            has_patch: self.patch.is_some(),
            keeps_pods: self.keep.is_some(),
        }
    }

    fn names_image_only(&self) -> bool {
        self.image.as_deref() == Some(&*self.to)
    }

    fn require_no_new_pool(&self, pool: &ObjectRef, fix: &str) -> Result<(), UsageError> {
        let given = [
            ("--new-name", self.new_name.is_some()),
            ("--replicas", self.replicas.is_some()),
            ("--into", self.into.is_some()),
            ("--keep", self.keep.is_some()),
            ("--provision-only", self.provision_only),
            ("--carry-labels", self.policy.carry_labels),
            ("--retire-early", self.policy.retire_early),
            ("--grow-by-stage", self.policy.grow_by_stage),
        ];
        given.into_iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(option, _)| {
            Err(UsageError::new(
                format!("{option} needs a new pool, but {pool} keeps its own nodes"),
                fix,
            ))
        })
    }
}

/// The findings and the plan for pools that move together, or for the nodes of one drain.
#[derive(Clone, Debug)]
pub struct Assessment {
    pub strategy: Strategy,
    pub to: Option<Name>,
    pub subjects: Vec<Subject>,
    /// The most severe first.
    pub findings: Vec<Finding>,
    /// `None` where there is nothing for the engine to do.
    pub plan: Option<Plan>,
    /// The nodes that the plan will bring, as the checks assumed them.
    pub arriving: Vec<Arc<Node>>,
    pub rehearsal: Option<Rehearsal>,
    pub reboot_time: Option<std::time::Duration>,
    /// A rolling pool whose controller gives up on a drain, and after how long.
    drain_timeout: Option<(Arc<NodePool>, std::time::Duration)>,
    accept: Vec<Waiver>,
}

#[derive(Clone, Debug)]
pub struct Subject {
    /// `None` for a drain.
    pub pool: Option<ObjectRef>,
    pub from: Option<Name>,
    pub new_pool: Option<Name>,
    pub nodes: Vec<Arc<Node>>,
    /// How many nodes the pool says that it has.
    reported_nodes: usize,
}

impl Subject {
    fn new(pool: Option<ObjectRef>, nodes: Vec<Arc<Node>>, reported_nodes: u32) -> Self {
        let mut streams: BTreeMap<String, usize> = BTreeMap::new();
        for stream in nodes.iter().filter_map(|node| node.running()) {
            *streams.entry(stream).or_default() += 1;
        }
        let from = streams.into_iter().max_by_key(|(_, count)| *count).map(|(s, _)| s.into());
        Self { pool, from, new_pool: None, nodes, reported_nodes: reported_nodes as usize }
    }
}

/// Checks the move of one group of pools.
pub fn assess(
    seen: &Snapshot,
    group: &Group,
    intent: &Intent,
    now: Timestamp,
) -> Result<Assessment, UsageError> {
    group.pools.iter().try_for_each(|pool| pool.require_stream(seen, &intent.to))?;
    let mut assessment = Assessment::new(group.strategy, Some(intent.to.clone()), &intent.accept);
    assessment.reboot_time = intent.reboot_time;
    let node_pools: Vec<_> = group.pools.iter().filter_map(Pool::as_node_pool).collect();
    let turnover = match (group.pools.as_slice(), group.strategy) {
        ([pool], _) if pool.is_on_target(seen, &intent.to) => {
            assessment.nothing_to_move(seen, pool, &intent.to);
            return Ok(assessment);
        }
        (pools, _)
            if let Some(finding) = pools.iter().find_map(|pool| pending_rollback(seen, pool)) =>
        {
            assessment.findings.push(finding);
            let subject = |pool: &Pool| Subject::new(Some(pool.object()), pool.nodes(seen), 0);
            assessment.subjects.extend(pools.iter().map(subject));
            return Ok(assessment);
        }
        ([pool, ..], _) if pool.info().can.replacement.is_some() => {
            let sorted = groups::plan(&mut assessment, seen, &node_pools, intent, now)?;
            policy::plan(&mut assessment, &sorted, intent)?;
            policy::check_pods(&mut assessment, &sorted, intent, Turnover::AllAtOnce);
            return Ok(assessment);
        }
        // Only a group that moves side by side has several pools.
        ([Pool::MachineConfig(pool), ..], _) => {
            in_place::plan(&mut assessment, seen, pool, intent)?
        }
        ([Pool::Node(pool), ..], Strategy::Rolling) => {
            rolling::plan(&mut assessment, seen, pool, intent, now)?
        }
        ([Pool::Node(_), ..] | [], _) => {
            side_by_side::plan(&mut assessment, seen, &node_pools, intent, now)?
        }
    };
    policy::plan(&mut assessment, seen, intent)?;
    policy::check_pods(&mut assessment, seen, intent, turnover);
    Ok(assessment)
}

fn pending_rollback(seen: &Snapshot, pool: &Pool) -> Option<Finding> {
    let (object, mut records) =
        (pool.object(), seen.records.values().flat_map(|it| Record::parse(it)));
    let record = records.find(|it| {
        it.progress.goal == Goal::Rollback && !it.is_rolling() && it.plan.involves(&object.key())
    })?;
    let stop = record.progress.stopped.map(|stop| format!(", and has stopped: {}", stop.reason));
    let message = format!("A rollback of {object} is pending{}.", stop.unwrap_or_default());
    let fix = format!("osstream rollback {}", shell_word(&object.key().to_string()));
    Some(checks::ROLLBACK_PENDING.finding(message, fix).about([object]))
}

/// Checks a drain of the named nodes and of those that match.
pub fn assess_drain(
    seen: &Snapshot,
    names: BTreeSet<Name>,
    selector: Option<Selector>,
    accept: &[Waiver],
    timeouts: Timeouts,
    policy: Policy,
) -> Result<Assessment, UsageError> {
    let wrong_cluster = || match seen.nodes.is_empty() {
        true => "this cluster has no nodes; check --kubeconfig, --context or -f".to_owned(),
        false => format!("this cluster has {}; is it the right one?", some_of(seen.nodes.keys())),
    };
    if let Some(name) = names.iter().find(|name| !seen.nodes.contains_key(*name)) {
        return Err(UsageError::new(format!("there is no node {name}"), wrong_cluster()));
    }
    let is_chosen = |node: &&Arc<Node>| {
        names.contains(&node.name) || selector.as_ref().is_some_and(|s| s.matches(&node.labels))
    };
    let mut nodes: Vec<_> = seen.nodes.values().filter(is_chosen).cloned().collect();
    // A run that was interrupted shows by its cordons which OS it was draining.
    let is_drained =
        |node: &&Arc<Node>| node.cordoned_by.as_ref().is_some_and(|it| it.starts_with(DRAIN_MARK));
    let is_resumed = selector.is_some() && nodes.iter().any(|node| is_drained(&node));
    let outdated = nodes.iter().filter(|node| !is_resumed || is_drained(node));
    let os_images: BTreeSet<_> = outdated.map(|node| node.os_image.clone()).collect();
    nodes.retain(|node| os_images.contains(&node.os_image));
    if nodes.is_empty() {
        let cause = format!("no node matches {}", selector.unwrap_or_default());
        return Err(UsageError::new(cause, wrong_cluster()));
    }
    let mut assessment = Assessment::new(Strategy::Drain, None, accept);
    assessment.findings.extend(quorum::of_drain(seen, &nodes));
    assessment.subjects.push(Subject::new(None, nodes, 0));
    let work = Work::Drain(DrainNodes { nodes: names, selector, os_images, before: None });
    assessment.plan = Some(Plan::new(work, accept.to_vec(), timeouts, policy));
    assessment.check_pods(seen, None, Turnover::AllAtOnce);
    Ok(assessment)
}

impl Assessment {
    fn new(strategy: Strategy, to: Option<Name>, accept: &[Waiver]) -> Self {
        Self {
            strategy,
            to,
            subjects: Vec::new(),
            findings: Vec::new(),
            plan: None,
            arriving: Vec::new(),
            rehearsal: None,
            reboot_time: None,
            drain_timeout: None,
            accept: accept.to_vec(),
        }
    }

    fn set_work(&mut self, work: Work, intent: &Intent) {
        let (accepted, policy) = (intent.accept.clone(), intent.policy.clone());
        self.plan = Some(Plan::new(work, accepted, intent.timeouts, policy));
    }

    fn nothing_to_move(&mut self, seen: &Snapshot, pool: &Pool, to: &str) {
        let object = pool.object();
        let mut message = format!("{object} is on {to} already.");
        if let Some(successor) = seen
            .node_pools
            .values()
            .find(|p| p.replaces().any(|name| *name == *object.name) && p.key != object.key())
        {
            message += &format!(
                " Pods that left it are on {}; name that pool to move them.",
                successor.object()
            );
        }
        self.findings.push(rules::ALREADY_ON_TARGET.finding(message, "").about([object.clone()]));
        self.subjects.push(Subject::new(Some(object), pool.nodes(seen), 0));
    }

    fn check_pods(&mut self, seen: &Snapshot, keep: Option<Selector>, turnover: Turnover) {
        let leaving = self.subjects.iter().flat_map(|s| &s.nodes).map(|n| n.name.clone()).collect();
        let input = PlacementInput {
            snapshot: seen,
            leaving,
            arriving: self.arriving.clone(),
            keep,
            turnover,
        };
        let expected: Vec<_> = (self.subjects.iter())
            .filter_map(|s| Some((s.pool.clone()?, s.nodes.len(), s.reported_nodes)))
            .collect();
        self.findings.extend(coverage::check(&input, &expected));
        let has_nodes =
            self.subjects.iter().flat_map(|it| &it.nodes).any(|node| !node.lacks_status());
        if let Some(plan) = self.plan.as_mut().filter(|_| has_nodes) {
            let findings = checks::of_plan(&input, plan);
            let first = findings.iter().filter(|finding| finding.id == checks::MOVES_FIRST.id);
            plan.moves_first = first.flat_map(|finding| finding.objects.clone()).collect();
            self.findings.extend(findings);
        }
        self.apply_waivers();
    }

    fn apply_waivers(&mut self) {
        finding::apply_waivers(&mut self.findings, &self.accept);
        self.findings.sort_by_key(|finding| finding.severity);
        self.findings.dedup();
    }
}
