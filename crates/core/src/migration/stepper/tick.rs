//! What every phase uses to ask, wait, commit and stop.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::attempts::{Next, after};
use crate::migration::{
    Action, Decision, End, Goal, Outcome, Phase, PoolChange, Progress, Record, Stepper, Stop, Wait,
};
use crate::model::{GitOpsOwner, Key, Name, NodePool, ObjectRef, Snapshot};
use crate::text::span;

/// A phase either ends the tick with a decision or lets the next part run.
pub(crate) type Flow<T = ()> = ControlFlow<Decision, T>;

/// What the phases share during one decision.
pub(crate) struct Tick<'a> {
    pub record: &'a Record,
    pub seen: &'a Snapshot,
    pub now: Timestamp,
    pub memory: &'a mut Stepper,
    pub actions: Vec<Action>,
    pub wake_at: Option<Timestamp>,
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

    pub fn change_pool(&mut self, pool: &NodePool, change: PoolChange) -> Flow {
        let action = Action::ChangePool {
            api: pool.api,
            pool: pool.key.clone(),
            uid: pool.uid.clone(),
            change,
        };
        self.want_once(pool, action)
    }

    /// Never twice: a change that was stored and is missing again has an opponent.
    pub fn want_once(&mut self, pool: &NodePool, action: Action) -> Flow {
        match self.memory.attempts.outcome(&action) {
            Some(Outcome::Stored { generation }) if pool.revision() >= *generation => self
                .stop_for_revert(
                    &action,
                    pool.object(),
                    pool.gitops.as_ref(),
                    pool.last_manager.as_ref(),
                ),
            _ => self.want(action),
        }
    }

    /// Evictions keep their own book, so the tick must end with them.
    pub fn evict(&mut self) -> Flow {
        let evictions = self.memory.drain.evictions(self.record, self.seen, self.now);
        for action in self.memory.drain.surges() {
            self.want(action)?;
        }
        self.actions.extend(evictions);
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
        Break(Decision::Commit(Box::new(progress)))
    }

    pub fn advance(&self, phase: Phase) -> Flow {
        self.commit(|progress| progress.phase = phase)
    }

    pub fn reached(&self) -> Flow {
        Break(Decision::End(End::Reached(self.progress().phase)))
    }

    pub fn waits(&self) -> Vec<Wait> {
        self.memory.waits(self.record, self.seen, self.now)
    }

    pub fn stop<T>(&self, reason: String, causes: Vec<Wait>) -> Flow<T> {
        self.stop_with(Stop::for_waits(reason, &causes))
    }

    pub fn stop_for_pool<T>(&self, pool: &Key, reason: String, remedy: &str) -> Flow<T> {
        let objects = vec![self.named(pool)];
        self.stop_with(Stop { reason, details: vec![remedy.into()], objects })
    }

    /// A move in stages may have nobody watching, so it pauses and comes to rest first. Any other
    /// first ends its surges.
    pub fn stop_with<T>(&self, mut stop: Stop) -> Flow<T> {
        let Progress { stage, paused, goal, phase, halting, .. } = self.progress();
        let is_moving = stage.is_some() && !matches!(phase, Phase::Migrated | Phase::Finishing);
        let pauses = is_moving && *goal != Goal::Rollback;
        let has_marks = self.has_surged() || self.has_steered_from_unfit_nodes();
        let must_tidy = self.record.plan.drains_itself() && has_marks;
        // A rehearsal stays as it is, to show what it was waiting for.
        if !paused && halting.is_none() && (pauses || must_tidy) && !self.memory.is_rehearsal {
            return self.commit(|p| (p.paused, p.halting) = (pauses, Some(stop.abridged())));
        }
        stop.details.extend(
            halting.iter().map(|first| format!("it was stopping because {}", first.reason)),
        );
        self.end_with(stop, |progress| progress.restoring = None)
    }

    /// The last commit of a stop. Whatever is down heads its details.
    pub fn end_with<T>(&self, mut stop: Stop, edit: impl FnOnce(&mut Progress)) -> Flow<T> {
        let outages = self.record.outages(self.seen).into_iter();
        stop.details
            .splice(..0, outages.filter(|_| !self.memory.is_rehearsal).map(|it| it.to_string()));
        self.commit(|progress| {
            (progress.stopped, progress.halting) = (Some(stop.abridged()), None);
            edit(progress);
        })
    }

    pub fn stay_paused(&mut self) -> Flow {
        if self.progress().restoring.is_some() {
            if !self.record.plan.drains_itself() {
                self.rest()?;
            }
            return self.wait_for(Wait::Paused);
        }
        if !self.record.plan.drains_itself() {
            self.reopen_new_nodes()?;
        }
        if self.progress().stage.is_some() {
            self.rest()?;
            self.stop_steering()?;
        } else {
            self.end_surges()?;
        }
        match self.progress().halting.clone() {
            Some(mut stop) => {
                self.see_drains_through(&mut stop)?;
                self.end_with(stop, |_| {})
            }
            None => self.wait_for(Wait::Paused),
        }
    }

    /// Moving and resting undo each other's writes, so each starts with a clean slate.
    pub fn set_resting(&mut self, is_resting: bool) -> Flow {
        if self.memory.is_resting != is_resting {
            self.catch_up()?;
            let memory = &mut *self.memory;
            memory.attempts.forget_answered();
            memory.forget_movement();
            memory.restart_timers();
            (memory.is_resting, memory.nodes_changed) = (is_resting, true);
        }
        Continue(())
    }

    /// Goes on once the view shows all that we have written, or are about to.
    pub fn catch_up(&mut self) -> Flow {
        self.until(!self.actions.iter().any(Action::is_write))?;
        self.until_time(self.memory.unseen.shown_at())
    }

    /// `None` is a time that is not known yet.
    fn until_time(&mut self, time: Option<Timestamp>) -> Flow {
        self.wake_by(time.filter(|time| self.now < *time));
        self.until(time.is_some_and(|time| time <= self.now))
    }

    /// Goes on once a pool is paused, or is without our pause. Someone else's pause stays.
    ///
    /// `write` is the action for each direction, and `ask` sends the wanted one unless it was
    /// undone. Our pause may not have shown yet, so it is lifted even where none is seen.
    pub fn hold(
        &mut self,
        hold: bool,
        (is_paused, generation): (bool, i64),
        write: impl Fn(bool) -> Action,
        ask: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        if self.memory.attempts.was_sent(&write(!hold)) {
            self.until_time(self.memory.unseen.landed_at())?;
        }
        let attempts = &mut self.memory.attempts;
        let has_landed = |hold| matches!(attempts.outcome(&write(hold)), Some(Outcome::Stored { generation: at }) if generation >= *at);
        let is_stale = attempts.outcome(&write(!hold)).is_some() && !has_landed(!hold);
        let is_ours = self.record.progress.pool_paused;
        match (hold, is_paused, is_ours) {
            (true, true, _) if !is_stale => Continue(()),
            (false, _, false) => Continue(()),
            (true, _, false) => self.commit(|progress| progress.pool_paused = true),
            (false, false, true) if has_landed(false) => self.commit(|p| p.pool_paused = false),
            _ => {
                attempts.forget(&write(!hold));
                ask(self)?;
                self.until(false)
            }
        }
    }

    pub fn stop_for_revert(
        &self,
        action: &Action,
        object: ObjectRef,
        gitops: Option<&GitOpsOwner>,
        manager: Option<&Name>,
    ) -> Flow {
        let manager = match (gitops, manager) {
            (Some(owner), Some(manager)) => format!("{owner}, as field manager {manager},"),
            (Some(owner), None) => owner.to_string(),
            (None, Some(manager)) => format!("field manager {manager}"),
            (None, None) => "another controller".into(),
        };
        let remedy =
            "make that change in Git; `osstream plan --write-manifests DIR` writes the commits";
        self.stop_with(Stop {
            reason: format!("{manager} undid our write to {action}"),
            details: vec![remedy.into()],
            objects: vec![object],
        })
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
        self.stop_if_stalled_for(left, self.record.plan.timeouts.stall())
    }

    pub fn stop_if_stalled_for(&mut self, left: usize, limit: Duration) -> Flow {
        match self.is_stalled(left, limit) {
            true => self.give_up(format!("nothing has moved for {}", span(limit))),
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
