//! One tick: take in what changed, then decide.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::attempts::{Attempts, Next, after};
use super::{Action, Goal, Outcome, Phase, PoolChange, Progress, Record, Stop, Wait, Work};
use crate::drain::Drain;
use crate::finding::Finding;
use crate::model::{Change, Key, NodePool, Object, Snapshot};
use crate::text::span;

/// A stop lists this many causes, so that its record stays small.
const CAUSES_KEPT: usize = 50;

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// Store this before anything else happens, then decide again.
    Commit(Progress),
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
    pub waits: Vec<Wait>,
}

/// The memory between ticks. All of it is rebuilt from observation after a restart.
#[derive(Default)]
pub struct Stepper {
    pub(super) attempts: Attempts,
    pub(super) drain: Drain,
    /// False once every node to empty was seen cordoned, until a node or the phase changes.
    pub(super) nodes_changed: bool,
    pub(super) skips_recheck: bool,
    /// When the checks last ran, and the blockers that they found.
    pub(super) rechecked: Option<(Timestamp, Vec<Finding>)>,
    /// Since when the present obstacle has stood.
    pub(super) obstructed_since: Option<Timestamp>,
    stage: Option<(Phase, Goal, bool)>,
    /// The least that was left to do in this phase, and when that was reached.
    least_left: Option<(usize, Timestamp)>,
    report: Report,
}

/// A phase either ends the tick with a decision or lets the next part run.
pub(super) type Flow<T = ()> = ControlFlow<Decision, T>;

/// What the phases share during one decision.
pub(super) struct Tick<'a> {
    pub record: &'a Record,
    pub seen: &'a Snapshot,
    pub now: Timestamp,
    pub memory: &'a mut Stepper,
    actions: Vec<Action>,
    wake_at: Option<Timestamp>,
}

impl Stepper {
    /// For a rehearsal, which starts from the very snapshot that was just checked.
    pub fn without_recheck() -> Self {
        Self { skips_recheck: true, ..Self::default() }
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
        self.drain.observe(seen, changes, &|pod| record.must_move(seen, pod), now);
        for (action, outcome) in outcomes {
            match action {
                Action::Evict { pod, uid, .. } => self.drain.answered(seen, pod, uid, outcome, now),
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
        self.report = Report::default();
        let mut tick = Tick { record, seen, now, memory: self, actions: Vec::new(), wake_at: None };
        let flow = match &record.plan.work {
            Work::Rolling { to, pool, uid, patch, .. } => tick.rolling(to, pool, uid, patch),
            _ if progress.paused => tick.wait_for(Wait::Paused),
            _ if progress.goal == Goal::Rollback => tick.roll_back(),
            Work::SideBySide { to, .. } => tick.side_by_side(to),
            Work::Drain { .. } => tick.drain_nodes(),
        };
        let decision = flow.break_value().unwrap_or_else(|| tick.pause());
        if let Decision::Act { actions, .. } = &decision {
            for action in actions.iter().filter(|action| !matches!(action, Action::Evict { .. })) {
                self.attempts.sent(action.clone());
            }
        }
        decision
    }

    /// How the last step left things.
    pub fn report(&self, record: &Record, seen: &Snapshot, now: Timestamp) -> Report {
        let mut report = self.report.clone();
        if !record.progress.paused {
            report.waits.extend(self.drain.waits(record, seen, now));
            report.waits.extend(self.attempts.waits());
        }
        report.waits.sort_by_key(|wait| !wait.needs_a_person());
        report
    }

    /// Time in which the cluster could not be seen is not time in which it stood still.
    pub fn postpone_timeouts(&mut self, by: Duration) {
        let starts =
            self.least_left.iter_mut().map(|(_, since)| since).chain(&mut self.obstructed_since);
        starts.for_each(|since| *since = after(*since, by));
    }

    /// Timeouts count from the start of a phase, and not through a pause.
    fn enter(&mut self, progress: &Progress) {
        let stage = Some((progress.phase, progress.goal, progress.paused));
        if self.stage == stage {
            return;
        }
        let turned_back = progress.goal == Goal::Rollback
            && self.stage.is_some_and(|(_, goal, _)| goal != Goal::Rollback);
        if turned_back || progress.phase == Phase::Migrated {
            self.drain = Drain::default();
        }
        if self
            .stage
            .is_some_and(|(_, goal, paused)| (goal, paused) != (progress.goal, progress.paused))
        {
            self.attempts.forget_answered();
        }
        self.stage = stage;
        self.nodes_changed = true;
        (self.least_left, self.obstructed_since, self.rechecked) = (None, None, None);
    }
}

impl<'a> Tick<'a> {
    pub fn progress(&self) -> &'a Progress {
        &self.record.progress
    }

    /// Asks for an action whose effect has not been seen. Asking again is harmless.
    pub fn want(&mut self, action: Action) -> Flow {
        match self.memory.attempts.next(&action, self.now, self.record.plan.timeouts.stall()) {
            Next::Send => self.actions.push(action),
            Next::Hold(until) => self.wake_by(until),
            Next::Rejected(cause) => {
                let reason = format!("could not {action}: {cause}");
                return self.stop(reason, Vec::new());
            }
            Next::Obstructed(obstacles) => {
                let obstacles = obstacles.to_vec();
                return self.stop(format!("did not {action}: something would be lost"), obstacles);
            }
        }
        Continue(())
    }

    /// Never twice: a change that was stored and is missing again has an opponent.
    pub fn change_pool(&mut self, pool: &NodePool, change: PoolChange) -> Flow {
        let action = Action::ChangePool {
            api: pool.api,
            pool: pool.key.clone(),
            uid: pool.uid.clone(),
            change,
        };
        match self.memory.attempts.outcome(&action) {
            Some(Outcome::Stored { generation }) if pool.revision() >= *generation => {
                self.stop_for_revert(&action, pool)
            }
            _ => self.want(action),
        }
    }

    /// Evictions keep their own book, so the tick must end with them.
    pub fn evict(&mut self) -> Flow {
        self.actions.extend(self.memory.drain.evictions(self.record, self.seen, self.now));
        self.wake_by(self.memory.drain.next_alarm());
        Break(self.pause())
    }

    pub fn wake_by(&mut self, time: Option<Timestamp>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }

    /// Ends the tick with the actions gathered so far.
    pub fn pause(&mut self) -> Decision {
        Decision::Act { actions: std::mem::take(&mut self.actions), wake_at: self.wake_at }
    }

    /// Ends the tick here unless `done`.
    pub fn until(&mut self, done: bool) -> Flow {
        if done { Continue(()) } else { Break(self.pause()) }
    }

    pub fn note(&mut self, wait: Wait) {
        self.memory.report.waits.push(wait);
    }

    pub fn wait_for(&mut self, wait: Wait) -> Flow {
        self.note(wait);
        Break(self.pause())
    }

    pub fn count(&mut self, done: usize, total: usize, unit: &'static str) {
        let report = &mut self.memory.report;
        (report.done, report.total, report.unit) = (done, total, unit);
    }

    pub fn commit<T>(&self, edit: impl FnOnce(&mut Progress)) -> Flow<T> {
        let mut progress = self.progress().clone();
        edit(&mut progress);
        Break(Decision::Commit(progress))
    }

    pub fn advance(&self, phase: Phase) -> Flow {
        self.commit(|progress| progress.phase = phase)
    }

    pub fn reached(&self) -> Flow {
        Break(Decision::End(End::Reached(self.progress().phase)))
    }

    pub fn waits(&self) -> Vec<Wait> {
        self.memory.report(self.record, self.seen, self.now).waits
    }

    pub fn stop<T>(&self, reason: String, causes: Vec<Wait>) -> Flow<T> {
        let details = causes.iter().map(|wait| format!("{wait}: {}", wait.remedy()));
        self.stop_with(Stop {
            reason,
            details: details.collect(),
            objects: causes.iter().flat_map(Wait::objects).collect(),
        })
    }

    pub fn stop_for_pool<T>(&self, pool: &Key, reason: String, remedy: &str) -> Flow<T> {
        let objects = vec![self.named(pool)];
        self.stop_with(Stop { reason, details: vec![remedy.into()], objects })
    }

    pub fn stop_with<T>(&self, mut stop: Stop) -> Flow<T> {
        let more = stop.details.len().saturating_sub(CAUSES_KEPT);
        stop.details.truncate(CAUSES_KEPT);
        stop.details.extend((more > 0).then(|| format!("and {more} more")));
        stop.objects.truncate(2 * CAUSES_KEPT);
        self.commit(|progress| progress.stopped = Some(stop))
    }

    fn stop_for_revert(&self, action: &Action, pool: &NodePool) -> Flow {
        let manager = match (&pool.gitops, &pool.last_manager) {
            (Some(owner), Some(manager)) => format!("{owner}, as field manager {manager},"),
            (Some(owner), None) => owner.to_string(),
            (None, Some(manager)) => format!("field manager {manager}"),
            (None, None) => "another controller".into(),
        };
        self.stop_for_pool(
            &pool.key,
            format!("{manager} undid our write to {action}"),
            "make that change in Git; `osstream plan --write-manifests DIR` writes the commits",
        )
    }

    /// The pool, if it is still the one that the plan was made for.
    pub fn live_pool(&self, key: &Key, uid: &str) -> Option<&'a Arc<NodePool>> {
        self.seen.node_pools.get(key).filter(|pool| *pool.uid == *uid)
    }

    /// Whether `left` has not fallen for `limit`. Wakes when that would come true.
    pub fn is_stalled(&mut self, left: usize, limit: Duration) -> bool {
        let since = match self.memory.least_left {
            Some((least, since)) if least <= left => since,
            _ => self.memory.least_left.insert((left, self.now)).1,
        };
        let deadline = after(since, limit);
        self.wake_by(Some(deadline).filter(|deadline| self.now < *deadline));
        self.now >= deadline
    }

    /// Stops with what it waits for once `left` has not fallen for the stall timeout.
    pub fn stop_if_stalled(&mut self, left: usize) -> Flow {
        let limit = self.record.plan.timeouts.stall();
        match self.is_stalled(left, limit) {
            true => self.stop(format!("nothing has moved for {}", span(limit)), self.waits()),
            false => Continue(()),
        }
    }

    /// Whether an obstacle first met now or earlier has outlasted `grace`.
    pub fn has_outlasted(&mut self, grace: Duration) -> bool {
        let deadline = after(*self.memory.obstructed_since.get_or_insert(self.now), grace);
        self.wake_by(Some(deadline));
        self.now >= deadline
    }
}
