//! One tick: take in what changed, then decide.

pub(super) mod attempts;
mod eviction_lease;
pub(super) mod expectations;
mod tick;

use std::ops::ControlFlow::Continue;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use self::attempts::{Attempts, after};
use self::eviction_lease::EvictionLease;
use self::expectations::Expectations;
pub(super) use self::tick::{Flow, Tick};
use super::controller::budgets::TemporaryBudgets;
use super::controller::coast::Coast;
use super::health::HealthWatch;
use super::{Action, Goal, Outage, Outcome, Phase, Progress, Record, StageStep, Stop, Wait};
use crate::finding::Finding;
use crate::migration::drain::Drain;
use crate::model::{Change, Name, Object, Snapshot};

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// Store this before anything else happens, then decide again.
    Commit(Box<Progress>),
    /// Start these; decide again when something changes, or at `wake_at`.
    Act {
        actions: Vec<Action>,
        wake_at: Option<Timestamp>,
    },
    End(End),
}

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// The goal is reached, in this phase.
    Reached(Phase),
    Stopped(Stop),
}

/// The progress that is shown to the user.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub done: usize,
    pub total: usize,
    /// What is counted, such as `pods moved`; empty where nothing is.
    pub unit: &'static str,
    /// The workloads that are down, which are shown first.
    pub outages: Vec<Outage>,
    pub waits: Vec<Wait>,
}

/// What the engine remembers between ticks. A restart rebuilds all of it from the cluster.
#[derive(Default)]
pub struct Stepper {
    pub(super) is_rehearsal: bool,
    pub(super) attempts: Attempts,
    pub(super) expectations: Expectations,
    lease: EvictionLease,
    pub(super) drain: Drain,
    pub(super) health: HealthWatch,
    pub(super) budgets: TemporaryBudgets,
    pub(super) timers: Timers,
    /// When a surged pod last went back to its ReplicaSet.
    pub(super) unsurged_at: Option<Timestamp>,
    /// Set when a node or the phase changes, and cleared once every node to empty is observed
    /// cordoned. Checks that read all nodes are skipped while it is false.
    pub(super) nodes_changed: bool,
    /// No stage is moving nodes.
    pub(super) is_quiesced: bool,
    /// The goal has changed or someone else has written the record, and no step has run since.
    has_changed_course: bool,
    position: Option<Position>,
    pub(super) report: Report,
}

/// What counts from the start of a phase or of a stage's step, and is reset with the next.
#[derive(Default)]
pub(super) struct Timers {
    /// The least work that was left, and when that was reached.
    pub least_left: Option<(usize, Timestamp)>,
    /// Since when each present obstacle has lasted.
    pub obstructed_since: FxHashMap<Obstacle, Timestamp>,
    /// Set once the new pools' nodes have been ready, where a second roll-out is expected.
    pub first_rollout: Option<FirstRollout>,
    /// When the plan's checks last ran again, and the blockers that they found.
    pub rechecked: Option<(Timestamp, Vec<Finding>)>,
    /// Those checks have passed.
    pub has_rechecked: bool,
    /// When the last soak began, and when to look at the moved pods again.
    pub soak: Option<(Timestamp, Timestamp)>,
    pub longest_grace: Duration,
    /// Since when Jobs have kept the pool's controller from draining.
    pub jobs_since: Option<Timestamp>,
    /// By node. osstream's own drain has the empty name, since it empties all nodes at once.
    pub draining_since: FxHashMap<Name, Timestamp>,
    pub coast: Option<Coast>,
}

/// What stops a move once it has lasted. Each has its own timer, since one tick may check several.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Obstacle {
    Blockers,
    NoBaseline,
    ObjectGate,
    UnreadyWorkloads,
    NoOldNode,
    HeldPods,
    UnfinishedDrain,
    UnobservedPool,
    FailedRender,
    FailedBuild,
    FailedNode,
}

pub(super) struct FirstRollout {
    pub ended: Timestamp,
    /// The nodes that it made, which the second roll-out replaces.
    pub nodes: Vec<Name>,
    pub is_followed: bool,
}

/// Where in the migration the last step was.
#[derive(Clone, Copy, PartialEq)]
struct Position {
    phase: Phase,
    goal: Goal,
    paused: bool,
    is_restoring: bool,
    stage: Option<(u32, StageStep)>,
}

impl Stepper {
    /// A rehearsal skips the repeated checks and the eviction Lease: its snapshot was just checked,
    /// and no other move runs in it.
    pub fn for_rehearsal() -> Self {
        Self { is_rehearsal: true, ..Self::default() }
    }

    /// Takes in an observation. `seen` already includes `changes`.
    pub fn absorb(
        &mut self,
        record: &Record,
        seen: &Snapshot,
        changes: &[Change],
        outcomes: &[(Action, Outcome)],
        now: Timestamp,
    ) {
        self.nodes_changed |= changes
            .iter()
            .flat_map(Change::versions)
            .any(|object| matches!(object, Object::Node(_) | Object::ClusterApi(_)));
        self.expectations.observe(seen, outcomes, now);
        self.health.is_outdated |= !changes.is_empty();
        self.budgets.observe(changes);
        self.timers.coast.iter_mut().for_each(|coast| coast.observe(record, changes));
        self.drain.observe(seen, changes, &|pod| record.must_move(seen, pod), now);
        for (action, outcome) in outcomes {
            match action {
                Action::Evict { pod, uid, .. } => self.drain.answered(seen, pod, uid, outcome, now),
                Action::TakeEvictionLease { .. } => self.lease.answered(outcome, now),
                Action::Query { name, .. } => self.health.answered(name, outcome),
                Action::ReadStatus(gate) => self.health.statuses.answered(gate, outcome),
                _ => self.attempts.answered(action, outcome, now),
            }
        }
    }

    pub fn step(&mut self, record: &Record, seen: &Snapshot, now: Timestamp) -> Decision {
        let progress = &record.progress;
        if let Some(stop) = &progress.stopped {
            return Decision::End(End::Stopped(stop.clone()));
        }
        if progress.phase.is_final() {
            return Decision::End(End::Reached(progress.phase));
        }
        self.enter(progress);
        let lag = (self.expectations.shown_at().is_none_or(|at| now < at))
            .then(|| Decision::Act { actions: Vec::new(), wake_at: self.expectations.shown_at() });
        if self.has_changed_course {
            if let Some(wait) = lag {
                return wait;
            }
            self.has_changed_course = false;
            self.attempts.forget_answered();
            self.nodes_changed = true;
        }
        self.report = Report::default();
        let mut tick = Tick { record, seen, now, memory: self, actions: Vec::new(), wake_at: None };
        let flow = match (&progress.restoring, &progress.halting) {
            _ if progress.paused => record.strategy().step_paused(&mut tick),
            (Some(restore), _) => record.strategy().restore(&mut tick, restore),
            (None, Some(_)) => tick.halt(),
            (None, None) => match tick.coast() {
                Continue(()) => record.strategy().step(&mut tick),
                ended => ended,
            },
        };
        let decision = flow.break_value().unwrap_or_else(|| tick.end_tick());
        // A commit drops the actions of its tick, so those queries must be asked again.
        let dropped = tick.actions;
        self.health.retract(&dropped);
        let Decision::Act { actions, .. } = &decision else { return lag.unwrap_or(decision) };
        for action in actions {
            self.expectations.sent(action);
            match action {
                Action::TakeEvictionLease { .. } => self.lease.sent(now),
                // The drain and the health checks retry these themselves.
                Action::Evict { .. } | Action::Query { .. } | Action::ReadStatus(_) => {}
                _ => self.attempts.sent(action.clone()),
            }
        }
        decision
    }

    /// Handles a record that someone else has written. A pause and a resume may both have been
    /// missed, with their writes to the cluster, so earlier outcomes are discarded.
    ///
    /// `ours` are the versions that this driver read or sent. If `stored` has advanced beyond them,
    /// a second driver is running despite the Lease, and this one waits until its watches must show
    /// that driver's writes.
    pub fn overtaken(&mut self, ours: &[&Record], stored: &Record, now: Timestamp) {
        self.has_changed_course = true;
        if ours.iter().all(|ours| stored.progress.was_driven_from(&ours.progress)) {
            self.expectations.expect_others(now);
        }
    }

    /// The time after which none of this driver's requests can still take effect; `None` while one
    /// is unanswered.
    pub fn landed_at(&self) -> Option<Timestamp> {
        self.expectations.landed_at()
    }

    /// The progress and the waits after the last step.
    pub fn report(&self, record: &Record, seen: &Snapshot, now: Timestamp) -> Report {
        let (outages, waits) = (record.outages(seen), self.waits(record, seen, now));
        Report { outages, waits, ..self.report.clone() }
    }

    pub(super) fn waits(&self, record: &Record, seen: &Snapshot, now: Timestamp) -> Vec<Wait> {
        let mut waits = self.report.waits.clone();
        let is_evicting =
            !record.progress.paused && !matches!(waits[..], [.., Wait::EvictionLease { .. }]);
        if is_evicting {
            waits.extend(self.drain.waits(record, seen, now));
        }
        waits.extend(self.attempts.waits().filter(|_| !record.progress.paused));
        // A workload's symptom replaces the less specific wait for its missing pod.
        let is_symptom = |wait: &Wait| matches!(wait, Wait::Health { .. });
        let ailing: FxHashSet<_> =
            waits.iter().filter(|it| is_symptom(it)).flat_map(Wait::objects).collect();
        waits.retain(|wait| match wait {
            Wait::Workload { workload, .. }
            | Wait::Surge { workload, .. }
            | Wait::Canary { workload, .. }
            | Wait::NotCreated { workload, .. } => !ailing.contains(workload),
            Wait::Budget { unready: Some((pod, _)), .. } => !ailing.contains(&pod.of_kind("Pod")),
            _ => true,
        });
        waits.sort_by_key(|wait| (!is_symptom(wait), !wait.needs_a_person()));
        waits
    }

    /// Extends the timeouts by the length of a watch outage.
    pub fn postpone_timeouts(&mut self, by: Duration) {
        let Timers { least_left, obstructed_since, draining_since, .. } = &mut self.timers;
        let starts = least_left.iter_mut().map(|(_, since)| since);
        let starts = starts.chain(obstructed_since.values_mut());
        let starts = starts.chain(draining_since.values_mut()).chain(self.health.onsets());
        starts.for_each(|since| *since = after(*since, by));
    }

    /// Resets the timers when the phase, the stage's step, the goal or the pause has changed.
    fn enter(&mut self, progress: &Progress) {
        let Progress { phase, goal, paused, .. } = *progress;
        let stage = progress.stage.as_ref().map(|stage| (stage.number, stage.step));
        let is_restoring = progress.restoring.is_some();
        let position = Position { phase, goal, paused, is_restoring, stage };
        let Some(last) = self.position.replace(position) else {
            self.nodes_changed = true;
            return;
        };
        if last == position {
            return;
        }
        let turned_back = goal == Goal::Rollback && last.goal != Goal::Rollback;
        if turned_back || phase == Phase::Migrated || last.is_restoring != is_restoring {
            self.reset_drain();
        }
        if (last.goal, last.paused, last.is_restoring) != (goal, paused, is_restoring) {
            self.has_changed_course = true;
            self.health = HealthWatch::default();
        }
        self.nodes_changed = true;
        self.restart_timers();
    }

    pub(super) fn restart_timers(&mut self) {
        self.timers = Timers::default();
    }

    pub(super) fn reset_drain(&mut self) {
        self.drain = Drain::default();
        (self.budgets, self.health.has_settled) = (TemporaryBudgets::default(), false);
    }
}
