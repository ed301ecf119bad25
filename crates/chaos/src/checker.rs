//! Judges a run by the cluster's true state. It calls nothing of the engine, and reads the record
//! only for what the engine claims: that it rests, has stopped or is done.

mod leftovers;
mod serving;

use std::collections::{BTreeMap, BTreeSet};

use osstream_core::migration::{Action, Goal, Phase, Record, StageStep, Work};
use osstream_core::model::{Change, Name, Object, ObjectRef};

use crate::cluster::{Cluster, Upheaval};
use crate::scenario::{App, Scenario, Strategy, WINDOW_PERIOD};
use crate::{MINUTE, Millis};

pub use leftovers::Mark;
pub(crate) use leftovers::written_by;

/// How long after a window's end, a pause or the latest fault the engine may still be reacting:
/// the longest outage of a driver, a delayed request and a stale watch, one after the other.
const REACTION: Millis = 150 * crate::SECOND;
/// A workload that was scaled down this recently may still be paced by its earlier size.
const RESCALING: Millis = 2 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Our evictions take down no more of a workload than its budget, or a quarter, allows.
    Budget,
    /// No workload loses its last ready pod through the move, unless a person accepted that.
    Serving,
    /// After a stop for a bad OS, every workload that it hurt serves again.
    Restored,
    /// No node goes at our request while it has pods.
    Deletion,
    /// Nothing of ours remains once the record is gone.
    Leftover(Mark),
    /// A move in stages that rests or has stopped holds no node closed, and starts on none.
    Rest,
    /// No eviction is sent and no node's update begins outside a window, but to restore service.
    Window,
    /// It finishes, or stops with a reason.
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
    /// Marks that were last written from an outdated record, beside a second driver.
    stray: BTreeSet<(Mark, Name)>,
    /// The pods of each workload that we took down, and that nothing has replaced yet.
    owed: BTreeMap<ObjectRef, u32>,
    /// The size that a workload had before it shrank, and until when that counts.
    shrunk: BTreeMap<ObjectRef, (u32, Millis)>,
    window: Option<Millis>,
    troubled_at: Millis,
    /// When a node last failed, or someone last scaled something.
    shaken_at: Option<Millis>,
    stale_at: Option<Millis>,
    resting_since: Option<Millis>,
    paused_since: Option<Millis>,
}

impl<'a> Checker<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            violations: Vec::new(),
            unfenced: Vec::new(),
            stray: BTreeSet::new(),
            owed: BTreeMap::new(),
            shrunk: BTreeMap::new(),
            window: scenario.window,
            troubled_at: 0,
            shaken_at: None,
            stale_at: None,
            resting_since: None,
            paused_since: None,
        }
    }

    /// Keeps the first violation of each rule.
    pub fn report(&mut self, rule: Rule, text: String) {
        if self.violations.iter().all(|known| known.rule != rule) {
            self.violations.push(Violation { rule, text });
        }
    }

    pub fn into_findings(self) -> (Vec<Violation>, Vec<Violation>) {
        (self.violations, self.unfenced)
    }

    /// A person's rollback waits for no window.
    pub fn waive_windows(&mut self) {
        self.window = None;
    }

    fn closed_since(&self, now: Millis) -> Option<Millis> {
        let closes = now - now % WINDOW_PERIOD + self.window?;
        (now >= closes).then_some(closes)
    }

    fn has_had_time(&self, since: Option<Millis>, now: Millis) -> bool {
        since.is_some_and(|since| now > since.max(self.troubled_at) + REACTION)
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

    /// Before any controller has reacted, so the cluster's news is all the action's doing.
    pub fn applied(
        &mut self,
        cluster: &Cluster,
        record: &Record,
        action: &Action,
        is_unfenced: bool,
    ) {
        if let Some(mark) = written_by(cluster, action).filter(|_| !cluster.changes.is_empty()) {
            _ = if is_unfenced { self.stray.insert(mark) } else { self.stray.remove(&mark) };
        }
        for change in &cluster.changes {
            if let (Some(Object::Pod(was)), Some(Object::Pod(is))) = (&change.before, &change.after)
                && was.is_available()
                && is.terminating
                && let Some(app) = cluster.app_of(was)
            {
                self.took_down(cluster, app);
                if cluster.ready(&app.object) == 0 && app.orphaned_at.is_none() {
                    self.went_down(&app.object, record, cluster.now, &action.to_string());
                }
            }
        }
    }

    fn keeps(&self, record: &Record, app: &App) -> bool {
        matches!(&record.plan.work, Work::SideBySide { keep: Some(keep), .. } if keep.matches(&app.model.labels))
    }

    fn took_down(&mut self, cluster: &Cluster, app: &App) {
        let object = &app.object;
        let (replicas, ready, now) = (cluster.replicas(app), cluster.ready(object), cluster.now);
        let owed = self.owed.entry(object.clone()).or_default();
        *owed = (*owed + 1).min(replicas.saturating_sub(ready));
        let earlier = self.shrunk.get(object).filter(|(_, until)| now < *until);
        let is_exceeded = match app.budget {
            Some(limit) => ready < limit.must_stay(replicas),
            None => *owed > 1 && 4 * *owed > earlier.map_or(0, |(size, _)| *size).max(replicas),
        };
        // A drain moves a workload that it finds ailing one pod at a time, whoever made it so.
        let is_ailing =
            self.scenario.rival.is_some() && cluster.flaw.is_some() && app.budget.is_none();
        if is_exceeded && !is_ailing {
            let text = format!("at {now} ms, we left {object} {ready} of {replicas} ready pods");
            self.report(Rule::Budget, text);
        }
    }

    pub fn changed(&mut self, cluster: &Cluster, record: &Record, change: &Change) {
        match (&change.before, &change.after) {
            (Some(Object::Pod(was)), Some(Object::Pod(is))) if was.ready && is.restarts > 0 => {
                self.crashed(cluster, is, record)
            }
            (Some(Object::Pod(was)), Some(Object::Pod(is))) if is.ready && !was.ready => {
                self.owed.entry(is.subject()).and_modify(|owed| *owed = owed.saturating_sub(1));
            }
            (Some(Object::Workload(was)), Some(Object::Workload(is)))
                if is.replicas < was.replicas && &*is.object.kind != "ReplicaSet" =>
            {
                self.shrunk.insert(is.object.clone(), (was.replicas, cluster.now + RESCALING));
                let missing = is.replicas.saturating_sub(cluster.ready(&is.object));
                self.owed.entry(is.object.clone()).and_modify(|owed| *owed = missing.min(*owed));
            }
            _ => {}
        }
    }

    pub fn upheaval(
        &mut self,
        what: &Upheaval,
        cause: Option<&Action>,
        record: &Record,
        now: Millis,
    ) {
        match (what, cause) {
            // Unpausing a rolling pool lets its owner's changes through, which are not ours.
            (Upheaval::Removal { node, pods: pods @ 1.. }, Some(action))
                if self.scenario.strategy != Strategy::Rolling =>
            {
                let text = format!("at {now} ms, node {node} went with {pods} pods: {action}");
                self.report(Rule::Deletion, text);
            }
            // A driver that is away or behind cannot get ahead of the pool's controller.
            (Upheaval::Outage { app }, _)
                if self.troubled_at == 0 || self.has_had_time(Some(0), now) =>
            {
                let mut apps = self.scenario.cluster.apps.iter();
                // A scale-down has left its own budget with no pod to keep.
                if apps.any(|it| it.object == *app && it.budget.is_some())
                    && self.shaken_at.is_some()
                {
                    return;
                }
                self.went_down(app, record, now, "the pool's controller evicted it");
            }
            (Upheaval::Update { node }, _) if self.has_had_time(self.closed_since(now), now) => {
                self.report(Rule::Window, format!("at {now} ms, outside a window: {node} began"));
            }
            (Upheaval::Update { node }, _)
                if record.progress.paused && self.has_had_time(self.paused_since, now) =>
            {
                let text = format!("at {now} ms, while paused: {node} began");
                self.found(Rule::Rest, (Mark::Pause, self.scenario.pool.clone()), text);
            }
            _ => {}
        }
    }

    /// The cluster stays as it is until `until`.
    pub fn time_passes(&mut self, cluster: &Cluster, record: &Record, until: Millis) {
        let since =
            |known: Option<Millis>, holds: bool| holds.then(|| known.unwrap_or(cluster.now));
        self.paused_since = since(self.paused_since, record.progress.paused);
        self.resting_since = since(self.resting_since, self.rests(cluster, record));
        if self.has_had_time(self.resting_since, until) {
            self.require_open(cluster, record);
        }
    }

    /// Whether a move in stages evicts nothing for now, and has old nodes yet to empty.
    fn rests(&self, cluster: &Cluster, record: &Record) -> bool {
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

    /// But for empty nodes that are about to be retired.
    fn require_open(&mut self, cluster: &Cluster, record: &Record) {
        for (name, node) in &cluster.state.nodes {
            let retires = || record.plan.policy.retire_early && cluster.movable_on(name).is_empty();
            let is_rivals = self.scenario.rival.as_ref() == Some(name);
            if node.unschedulable && !cluster.is_busy(name) && !retires() && !is_rivals {
                let text = format!("at {} ms, it rests with {name} cordoned", cluster.now);
                self.found(Rule::Rest, (Mark::Cordon, name.clone()), text);
            }
        }
    }

    pub fn stopped(&mut self, cluster: &Cluster, record: &Record) {
        if record.progress.stopped.as_ref().is_none_or(|stop| stop.reason.trim().is_empty()) {
            self.report(Rule::Ends, "it stopped without a reason".into());
        }
        self.require_restored(cluster, record);
        if self.rests(cluster, record) {
            self.require_open(cluster, record);
        }
    }

    fn found(&mut self, rule: Rule, mark: (Mark, Name), text: String) {
        match self.stray.contains(&mark) {
            true if self.unfenced.iter().any(|known| known.rule == rule) => {}
            true => self.unfenced.push(Violation { rule, text }),
            false => self.report(rule, text),
        }
    }
}
