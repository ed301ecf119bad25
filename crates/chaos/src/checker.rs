//! Checks a run against the cluster's true state. It calls nothing of the engine, and reads the
//! record only to learn what the engine claims: that the move is quiesced, stopped or done.

mod leftovers;
mod recovery;
mod serving;

use std::collections::{BTreeMap, BTreeSet};

use osstream_core::migration::{Action, Goal, Phase, Record, SideBySide, StageStep, Work};
use osstream_core::model::{Change, Name, Object, ObjectRef, Upgrade};

use crate::cluster::{Cluster, Disruption};
use crate::scenario::{App, MoveKind, Scenario, WINDOW_PERIOD};
use crate::{MINUTE, Millis};

pub use leftovers::Artifact;
pub(crate) use leftovers::written_by;

/// How long after a window's end, a pause or the latest fault the engine may still be reacting:
/// the longest outage of a driver, a delayed request and a stale watch, one after the other.
const REACTION: Millis = 150 * crate::SECOND;
/// A workload that was scaled down this recently may still be paced by its earlier size.
const RESCALING: Millis = 2 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// The move's evictions never exceed a workload's budget or, without one, a quarter of its
    /// pods.
    Budget,
    /// No workload loses its last ready pod through the move, unless a person accepted that.
    Serving,
    /// After a stop for a bad OS, every workload that crashed on that OS is ready again.
    Restored,
    /// An in-place move reacts soon to a node whose update has failed, and a rollback brings that
    /// node back.
    Recovery,
    /// The move never has a node removed while the node still has pods.
    Deletion,
    /// Nothing that the move wrote for its own use remains once the record is deleted.
    Leftover(Artifact),
    /// A staged move that is quiesced or stopped keeps no node cordoned, and updates no new node.
    Quiesced,
    /// Outside a maintenance window, no pod is evicted and no node's update begins, except to
    /// restore a workload.
    Window,
    /// The move finishes, or stops with a reason.
    Ends,
    /// The nodes run the stream that the ending promises.
    Result,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: Rule,
    pub text: String,
}

pub(crate) struct Checker<'a> {
    scenario: &'a Scenario,
    violations: Vec<Violation>,
    unfenced: Vec<Violation>,
    /// Artifacts that a driver last wrote from an outdated record, while a second driver ran.
    unfenced_writes: BTreeSet<(Artifact, Name)>,
    /// For each workload, how many pods the move has evicted that have no ready replacement yet.
    unreplaced: BTreeMap<ObjectRef, u32>,
    /// The size that a workload had before it shrank, and until when that counts.
    shrunk: BTreeMap<ObjectRef, (u32, Millis)>,
    window: Option<Millis>,
    last_fault_at: Millis,
    /// When a node last failed, or someone last scaled something.
    last_outside_change_at: Option<Millis>,
    stale_at: Option<Millis>,
    /// When each workload last grew.
    grown_at: BTreeMap<ObjectRef, Millis>,
    /// The record's sequence at the last stop.
    stop_sequence: Option<u64>,
    quiesced_since: Option<Millis>,
    paused_since: Option<Millis>,
    /// Since when a stage has been moving with a node whose update has failed.
    failing_since: Option<Millis>,
}

impl<'a> Checker<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            violations: Vec::new(),
            unfenced: Vec::new(),
            unfenced_writes: BTreeSet::new(),
            unreplaced: BTreeMap::new(),
            shrunk: BTreeMap::new(),
            window: scenario.window,
            last_fault_at: 0,
            last_outside_change_at: None,
            stale_at: None,
            grown_at: BTreeMap::new(),
            stop_sequence: None,
            quiesced_since: None,
            paused_since: None,
            failing_since: None,
        }
    }

    /// Keeps only the first violation of each rule.
    pub fn report(&mut self, rule: Rule, text: String) {
        if self.violations.iter().all(|known| known.rule != rule) {
            self.violations.push(Violation { rule, text });
        }
    }

    pub fn into_findings(self) -> (Vec<Violation>, Vec<Violation>) {
        (self.violations, self.unfenced)
    }

    /// A rollback that a person asked for does not wait for a maintenance window.
    pub fn waive_windows(&mut self) {
        self.window = None;
    }

    fn closed_since(&self, now: Millis) -> Option<Millis> {
        let closes = now - now % WINDOW_PERIOD + self.window?;
        (now >= closes).then_some(closes)
    }

    /// Whether the engine has had [`REACTION`] since both `since` and the latest fault.
    fn has_had_time(&self, since: Option<Millis>, now: Millis) -> bool {
        since.is_some_and(|since| now > since.max(self.last_fault_at) + REACTION)
    }

    pub fn sent(&mut self, cluster: &Cluster, record: &Record, action: &Action) {
        let now = cluster.now;
        self.require_replaceable(cluster, record, action);
        let is_disruption =
            matches!(action, Action::Evict { .. }) && record.progress.restoring.is_none();
        if is_disruption && self.closed_since(now).is_some() {
            self.report(Rule::Window, format!("at {now} ms, outside a window: {action}"));
        }
    }

    /// Call before any controller has reacted, so that the action caused all of `cluster.changes`.
    pub fn applied(
        &mut self,
        cluster: &Cluster,
        record: &Record,
        action: &Action,
        is_unfenced: bool,
    ) {
        if let Some(artifact) = written_by(cluster, action).filter(|_| !cluster.changes.is_empty())
        {
            _ = if is_unfenced {
                self.unfenced_writes.insert(artifact)
            } else {
                self.unfenced_writes.remove(&artifact)
            };
        }
        for change in &cluster.changes {
            if let (Some(Object::Pod(was)), Some(Object::Pod(is))) = (&change.before, &change.after)
                && was.is_available()
                && is.terminating
                && let Some(app) = cluster.app_of(was)
            {
                self.took_down(cluster, record, app);
                if cluster.ready(&app.object) == 0 && app.orphaned_at.is_none() {
                    self.went_down(&app.object, record, cluster.now, &action.to_string());
                }
            }
        }
    }

    fn can_pause(&self) -> bool {
        let mut pools = self.scenario.cluster.state.node_pools.values();
        pools.all(|pool| !matches!(pool.upgrade, Upgrade::InPlace { .. }))
    }

    fn keeps(&self, record: &Record, app: &App) -> bool {
        matches!(&record.plan.work, Work::SideBySide(SideBySide { keep: Some(keep), .. }) if keep.matches(&app.model.labels))
    }

    fn took_down(&mut self, cluster: &Cluster, record: &Record, app: &App) {
        let object = &app.object;
        let (replicas, ready, now) = (cluster.replicas(app), cluster.ready(object), cluster.now);
        let unreplaced = self.unreplaced.entry(object.clone()).or_default();
        *unreplaced = (*unreplaced + 1).min(replicas.saturating_sub(ready));
        let earlier = self.shrunk.get(object).filter(|(_, until)| now < *until);
        let is_exceeded = match app.budget {
            Some(limit) => ready < limit.must_stay(replicas),
            None => {
                *unreplaced > 1
                    && 4 * *unreplaced > earlier.map_or(0, |(size, _)| *size).max(replicas)
            }
        };
        // A drain evicts one pod at a time from a workload that is already unhealthy, even if the
        // other move made it unhealthy.
        let is_already_unhealthy =
            self.scenario.other_drain.is_some() && cluster.defect.is_some() && app.budget.is_none();
        // No API server enforces the implicit budget, so it is only as good as the watch. A lagging
        // one hides the other move's evictions or a larger size, or shows a pod as unready that has
        // become ready.
        let is_misled = app.budget.is_none()
            && self.may_lag(now)
            && (self.scenario.other_drain.is_some()
                || record.progress.restoring.is_some()
                || self.may_miss_growth(object, now));
        if is_exceeded && !is_already_unhealthy && !is_misled {
            let text = format!("at {now} ms, the move left {object} {ready} of {replicas} ready");
            self.report(Rule::Budget, text);
        }
    }

    pub fn changed(&mut self, cluster: &Cluster, record: &Record, change: &Change) {
        match (&change.before, &change.after) {
            (Some(Object::Pod(was)), Some(Object::Pod(is))) if was.ready && is.restarts > 0 => {
                self.crashed(cluster, is, record)
            }
            (Some(Object::Pod(was)), Some(Object::Pod(is))) if is.ready && !was.ready => {
                self.unreplaced
                    .entry(is.subject())
                    .and_modify(|unreplaced| *unreplaced = unreplaced.saturating_sub(1));
            }
            (Some(Object::Workload(was)), Some(Object::Workload(is)))
                if is.replicas < was.replicas && &*is.object.kind != "ReplicaSet" =>
            {
                self.shrunk.insert(is.object.clone(), (was.replicas, cluster.now + RESCALING));
                let missing = is.replicas.saturating_sub(cluster.ready(&is.object));
                self.unreplaced
                    .entry(is.object.clone())
                    .and_modify(|unreplaced| *unreplaced = missing.min(*unreplaced));
            }
            _ => {}
        }
    }

    pub fn disruption(
        &mut self,
        what: &Disruption,
        cause: Option<&Action>,
        record: &Record,
        now: Millis,
    ) {
        match (what, cause) {
            // Unpausing a rolling pool also releases its owner's changes, such as a scale-down.
            (Disruption::Removal { node, pods: pods @ 1.. }, Some(action))
                if self.scenario.strategy != MoveKind::Rolling =>
            {
                let text = format!("at {now} ms, node {node} went with {pods} pods: {action}");
                self.report(Rule::Deletion, text);
            }
            (Disruption::Drift { claim }, _) => {
                self.report(Rule::Deletion, format!("at {now} ms, {claim} drifted without a hold"));
            }
            // A driver that is down or has a stale watch cannot surge before the pool's controller
            // evicts, so an outage soon after a fault is excused.
            (Disruption::Outage { app }, _)
                if self.last_fault_at == 0 || self.has_had_time(Some(0), now) =>
            {
                let mut apps = self.scenario.cluster.apps.iter();
                // After a scale-down, the workload's own budget may allow its last pod to be
                // evicted.
                if apps.any(|it| it.object == *app && it.budget.is_some())
                    && self.last_outside_change_at.is_some()
                {
                    return;
                }
                self.went_down(app, record, now, "the pool's controller evicted it");
            }
            (Disruption::Update { node }, _) if self.has_had_time(self.closed_since(now), now) => {
                self.report(Rule::Window, format!("at {now} ms, outside a window: {node} began"));
            }
            (Disruption::Update { node }, _)
                if record.progress.paused
                    && self.can_pause()
                    && self.has_had_time(self.paused_since, now) =>
            {
                let text = format!("at {now} ms, while paused: {node} began");
                self.found(Rule::Quiesced, (Artifact::Pause, self.scenario.pool.clone()), text);
            }
            _ => {}
        }
    }

    /// Call before the clock jumps to `until`. The cluster does not change in between.
    pub fn time_passes(&mut self, cluster: &Cluster, record: &Record, until: Millis) {
        let since =
            |known: Option<Millis>, holds: bool| holds.then(|| known.unwrap_or(cluster.now));
        self.paused_since = since(self.paused_since, record.progress.paused);
        self.quiesced_since = since(self.quiesced_since, self.should_be_quiesced(cluster, record));
        self.failing_since = since(self.failing_since, self.should_react(cluster, record));
        if self.has_had_time(self.failing_since, until) {
            self.report(
                Rule::Recovery,
                format!("at {until} ms, a node's failure is still ignored"),
            );
        }
        if self.has_had_time(self.quiesced_since, until) {
            self.require_uncordoned(cluster, record);
        }
    }

    /// Whether a staged move is waiting, with old nodes still to drain.
    fn should_be_quiesced(&self, cluster: &Cluster, record: &Record) -> bool {
        let progress = &record.progress;
        let Some(stage) = &progress.stage else { return false };
        if progress.goal == Goal::Rollback
            || progress.phase != Phase::Draining
            || progress.restoring.is_some()
        {
            return false;
        }
        let has_pods_to_evict = || {
            let nodes = cluster.state.nodes_of(&self.scenario.pool);
            let mut pods = nodes
                .filter(|node| stage.is_last || stage.nodes.contains_key(&node.name))
                .flat_map(|node| cluster.movable_on(&node.name));
            pods.any(|pod| {
                !pod.terminating && !cluster.app_of(&pod).is_some_and(|app| self.keeps(record, app))
            })
        };
        match stage.step {
            StageStep::Preparing => true,
            StageStep::Moving if progress.paused || progress.stopped.is_some() => true,
            StageStep::Moving => self.closed_since(cluster.now).is_some() && has_pods_to_evict(),
            _ => !stage.is_last,
        }
    }

    /// Empty nodes that are about to be retired may stay cordoned.
    fn require_uncordoned(&mut self, cluster: &Cluster, record: &Record) {
        for (name, node) in &cluster.state.nodes {
            let retires = || record.plan.policy.retire_early && cluster.movable_on(name).is_empty();
            let is_other_drains = self.scenario.other_drain.as_ref() == Some(name);
            if node.unschedulable && !cluster.is_busy(name) && !retires() && !is_other_drains {
                let text = format!("at {} ms, the move waits with {name} cordoned", cluster.now);
                self.found(Rule::Quiesced, (Artifact::Cordon, name.clone()), text);
            }
        }
    }

    pub fn stopped(&mut self, cluster: &Cluster, record: &Record) {
        if record.progress.stopped.as_ref().is_none_or(|stop| stop.reason.trim().is_empty()) {
            self.report(Rule::Ends, "the move stopped without a reason".into());
        }
        // A driver that only finds the move stopped restores nothing.
        if self.stop_sequence.replace(record.sequence) != Some(record.sequence) {
            self.require_restored(cluster, record);
        }
        self.require_recalled(cluster, record);
        if self.should_be_quiesced(cluster, record) {
            self.require_uncordoned(cluster, record);
        }
    }

    /// Reports a violation, or only notes it if the driver's Lease would have prevented the write.
    fn found(&mut self, rule: Rule, artifact: (Artifact, Name), text: String) {
        match self.unfenced_writes.contains(&artifact) {
            true if self.unfenced.iter().any(|known| known.rule == rule) => {}
            true => self.unfenced.push(Violation { rule, text }),
            false => self.report(rule, text),
        }
    }
}
