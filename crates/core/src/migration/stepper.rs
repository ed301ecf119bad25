//! One tick: take in what changed, then decide.

pub(super) mod attempts;
mod tick;
mod turn;
pub(super) mod unseen;

use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use self::attempts::{Attempts, after};
pub(super) use self::tick::{Flow, Tick};
use self::turn::Turn;
use self::unseen::Unseen;
use super::health::Watch;
use super::remedies::guard::Guards;
use super::{
    Action, Goal, Outage, Outcome, Phase, Progress, Record, Rolling, SideBySide, StageStep, Stop,
    Wait, Work,
};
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

/// For a person who is watching.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub done: usize,
    pub total: usize,
    /// What is counted, such as `pods moved`; empty where nothing is.
    pub unit: &'static str,
    /// To be shown before all else.
    pub outages: Vec<Outage>,
    pub waits: Vec<Wait>,
}

/// The memory between ticks. All of it is rebuilt from observation after a restart.
#[derive(Default)]
pub struct Stepper {
    pub(super) attempts: Attempts,
    pub(super) unseen: Unseen,
    /// The goal has changed or someone has written the record, and no step has followed that yet.
    is_turning: bool,
    pub(super) drain: Drain,
    /// False once every node to empty was seen cordoned, until a node or the phase changes.
    pub(super) nodes_changed: bool,
    pub(super) is_rehearsal: bool,
    turn: Turn,
    /// When the checks last ran, and the blockers that they found.
    pub(super) rechecked: Option<(Timestamp, Vec<Finding>)>,
    /// Since when the present obstacle has stood.
    pub(super) obstructed_since: Option<Timestamp>,
    pub(super) has_rechecked: bool,
    pub(super) health: Watch,
    /// No stage is moving nodes.
    pub(super) is_resting: bool,
    pub(super) guards: Guards,
    /// When a surged pod last went back to its ReplicaSet.
    pub(super) unsurged_at: Option<Timestamp>,
    /// Since when the moved pods have soaked for a deletion, and when to look at them again.
    pub(super) soak: Option<(Timestamp, Timestamp)>,
    /// Since when it has waited for Jobs before a pool's controller may drain.
    pub(super) jobs_since: Option<Timestamp>,
    /// By node, or under the empty name for our own drain.
    pub(super) draining_since: FxHashMap<Name, Timestamp>,
    place: Option<Place>,
    /// The least that was left to do in this phase, and when that was reached.
    pub(super) least_left: Option<(usize, Timestamp)>,
    pub(super) report: Report,
}

/// Where in the migration the last step was.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    phase: Phase,
    goal: Goal,
    paused: bool,
    is_restoring: bool,
    stage: Option<(u32, StageStep)>,
}

impl Stepper {
    /// For a rehearsal, which starts from the very snapshot that was just checked, and is alone in it.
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
        self.unseen.observe(seen, outcomes, now);
        self.health.is_outdated |= !changes.is_empty();
        self.guards.observe(changes);
        self.drain.observe(seen, changes, &|pod| record.must_move(seen, pod), now);
        for (action, outcome) in outcomes {
            match action {
                Action::Evict { pod, uid, .. } => self.drain.answered(seen, pod, uid, outcome, now),
                Action::TakeEvictionLease { .. } => self.turn.answered(outcome, now),
                Action::Query { name, .. } => self.health.answered(name, outcome),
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
        let lag = (self.unseen.shown_at().is_none_or(|at| now < at))
            .then(|| Decision::Act { actions: Vec::new(), wake_at: self.unseen.shown_at() });
        if self.is_turning {
            if let Some(wait) = lag {
                return wait;
            }
            self.is_turning = false;
            self.attempts.forget_answered();
            self.nodes_changed = true;
        }
        self.report = Report::default();
        let mut tick = Tick { record, seen, now, memory: self, actions: Vec::new(), wake_at: None };
        let flow = match &record.plan.work {
            _ if !progress.paused
                && let Some(restore) = &progress.restoring =>
            {
                tick.restore_service(restore)
            }
            _ if !progress.paused && progress.halting.is_some() => tick.halt(),
            Work::Rolling(Rolling { to, pool, uid, patch, .. }) => {
                tick.rolling(to, pool, uid, patch)
            }
            _ if progress.paused => tick.stay_paused(),
            Work::InPlace(work) => tick.in_place(work),
            _ if progress.goal == Goal::Rollback => tick.roll_back(),
            Work::SideBySide(SideBySide { to, .. }) => tick.side_by_side(to),
            Work::Drain(_) => tick.drain_nodes(),
        };
        let decision = flow.break_value().unwrap_or_else(|| tick.pause());
        // A commit drops the actions of its tick, so those queries must be asked again.
        let dropped = tick.actions;
        self.health.retract(&dropped);
        let Decision::Act { actions, .. } = &decision else { return lag.unwrap_or(decision) };
        for action in actions {
            self.unseen.sent(action);
            match action {
                Action::TakeEvictionLease { .. } => self.turn.sent(now),
                // Those two keep books of their own.
                Action::Evict { .. } | Action::Query { .. } => {}
                _ => self.attempts.sent(action.clone()),
            }
        }
        decision
    }

    /// Someone else has written the record. A pause and its end may both have gone unseen, and
    /// with them writes to the cluster, so no earlier answer counts any more.
    ///
    /// `ours` are the versions that we knew or sent. If `stored` has moved on from them, a second
    /// driver has got past the Lease, and we stand back until our view must show its writes.
    pub fn overtaken(&mut self, ours: &[&Record], stored: &Record, now: Timestamp) {
        self.is_turning = true;
        if ours.iter().all(|ours| stored.progress.was_driven_from(&ours.progress)) {
            self.unseen.expect_others(now);
        }
    }

    /// From when none of its requests can still arrive; `None` while one is out.
    pub fn landed_at(&self) -> Option<Timestamp> {
        self.unseen.landed_at()
    }

    /// How the last step left things.
    pub fn report(&self, record: &Record, seen: &Snapshot, now: Timestamp) -> Report {
        let (outages, waits) = (record.outages(seen), self.waits(record, seen, now));
        Report { outages, waits, ..self.report.clone() }
    }

    pub(super) fn waits(&self, record: &Record, seen: &Snapshot, now: Timestamp) -> Vec<Wait> {
        let mut waits = self.report.waits.clone();
        let is_evicting = !record.progress.paused && !matches!(waits[..], [.., Wait::Turn { .. }]);
        if is_evicting {
            waits.extend(self.drain.waits(record, seen, now));
        }
        waits.extend(self.attempts.waits().filter(|_| !record.progress.paused));
        // A symptom says more of a workload than that it lacks a pod.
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

    /// Time in which the cluster could not be seen is not time in which it stood still.
    pub fn postpone_timeouts(&mut self, by: Duration) {
        let starts =
            self.least_left.iter_mut().map(|(_, since)| since).chain(&mut self.obstructed_since);
        let starts = starts.chain(self.draining_since.values_mut()).chain(self.health.onsets());
        starts.for_each(|since| *since = after(*since, by));
    }

    /// Timeouts count from the start of a phase or step, and not through a pause.
    fn enter(&mut self, progress: &Progress) {
        let Progress { phase, goal, paused, .. } = *progress;
        let stage = progress.stage.as_ref().map(|stage| (stage.number, stage.step));
        let is_restoring = progress.restoring.is_some();
        let place = Place { phase, goal, paused, is_restoring, stage };
        let Some(last) = self.place.replace(place) else {
            self.nodes_changed = true;
            return;
        };
        if last == place {
            return;
        }
        let turned_back = goal == Goal::Rollback && last.goal != Goal::Rollback;
        if turned_back || phase == Phase::Migrated || last.is_restoring != is_restoring {
            self.forget_movement();
        }
        if (last.goal, last.paused, last.is_restoring) != (goal, paused, is_restoring) {
            self.is_turning = true;
            self.health = Watch::default();
        }
        self.nodes_changed = true;
        self.restart_timers();
    }

    pub(super) fn restart_timers(&mut self) {
        (self.least_left, self.obstructed_since, self.rechecked) = (None, None, None);
        (self.has_rechecked, self.soak, self.jobs_since) = (false, None, None);
        self.draining_since.clear();
    }

    pub(super) fn forget_movement(&mut self) {
        self.drain = Drain::default();
        (self.guards, self.health.has_settled) = (Guards::default(), false);
    }
}
