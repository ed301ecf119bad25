//! The basic operations of a tick: send an action, wait, commit and stop.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Obstacle;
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
    pub(crate) fn progress(&self) -> &'a Progress {
        &self.record.progress
    }

    /// Sends an action whose effect is not observed yet, unless it is in flight or backing off.
    pub(crate) fn request(&mut self, action: Action) -> Flow {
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

    pub(crate) fn change_pool(&mut self, pool: &NodePool, change: PoolChange) -> Flow {
        let action = Action::ChangePool {
            api: pool.api,
            pool: pool.key.clone(),
            uid: pool.uid.clone(),
            change,
        };
        self.request_once(pool, action)
    }

    /// Like [`Self::request`], but stops if another controller has reverted the write, and does not
    /// retry.
    pub(crate) fn request_once(&mut self, pool: &NodePool, action: Action) -> Flow {
        match self.memory.attempts.outcome(&action) {
            Some(Outcome::Stored { generation }) if pool.revision() >= *generation => self
                .stop_for_revert(
                    &action,
                    pool.object(),
                    pool.gitops.as_ref(),
                    pool.last_manager.as_ref(),
                ),
            _ => self.request(action),
        }
    }

    /// Sends the evictions that are allowed now, and always ends the tick. The drain counts them as
    /// sent, so a later commit must not drop them.
    pub(crate) fn evict(&mut self) -> Flow {
        let evictions = self.memory.drain.evictions(self.record, self.seen, self.now);
        for action in self.memory.drain.surges() {
            self.request(action)?;
        }
        self.actions.extend(evictions);
        self.wake_by(self.memory.drain.next_alarm());
        Break(self.end_tick())
    }

    pub(crate) fn wake_by(&mut self, time: Option<Timestamp>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }

    /// Ends the tick with the actions gathered so far.
    pub(crate) fn end_tick(&mut self) -> Decision {
        Decision::Act { actions: std::mem::take(&mut self.actions), wake_at: self.wake_at }
    }

    /// Ends the tick here unless `done`.
    pub(crate) fn wait_unless(&mut self, done: bool) -> Flow {
        if done { Continue(()) } else { Break(self.end_tick()) }
    }

    pub(crate) fn note(&mut self, wait: Wait) {
        self.memory.report.waits.push(wait);
    }

    pub(crate) fn wait_for(&mut self, wait: Wait) -> Flow {
        self.note(wait);
        Break(self.end_tick())
    }

    pub(crate) fn count(&mut self, done: usize, total: usize, unit: &'static str) {
        let report = &mut self.memory.report;
        (report.done, report.total, report.unit) = (done, total, unit);
    }

    pub(crate) fn commit<T>(&self, edit: impl FnOnce(&mut Progress)) -> Flow<T> {
        let mut progress = self.progress().clone();
        edit(&mut progress);
        Break(Decision::Commit(Box::new(progress)))
    }

    pub(crate) fn advance(&self, phase: Phase) -> Flow {
        self.commit(|progress| progress.phase = phase)
    }

    pub(crate) fn reached(&self) -> Flow {
        Break(Decision::End(End::Reached(self.progress().phase)))
    }

    pub(crate) fn waits(&self) -> Vec<Wait> {
        self.memory.waits(self.record, self.seen, self.now)
    }

    pub(crate) fn stop<T>(&self, reason: String, causes: Vec<Wait>) -> Flow<T> {
        self.stop_with(Stop::for_waits(reason, &causes))
    }

    pub(crate) fn stop_for_pool<T>(&self, pool: &Key, reason: String, remedy: &str) -> Flow<T> {
        let objects = vec![self.named(pool)];
        self.stop_with(Stop { reason, details: vec![remedy.into()], objects })
    }

    /// Stops the migration. A move in stages may be unattended, so it is first paused and quiesced.
    /// Any other first ends its surges and removes its taints.
    pub(crate) fn stop_with<T>(&self, mut stop: Stop) -> Flow<T> {
        let Progress { stage, paused, goal, phase, halting, .. } = self.progress();
        let is_moving = stage.is_some() && !matches!(phase, Phase::Migrated | Phase::Finishing);
        let pauses = is_moving && *goal != Goal::Rollback;
        let has_marks = self.has_surged() || self.has_tainted_unfit_nodes();
        let must_tidy = self.record.plan.drains_itself() && has_marks;
        // A rehearsal stops as it is, to show what it was waiting for.
        if !paused && halting.is_none() && (pauses || must_tidy) && !self.memory.is_rehearsal {
            return self.commit(|p| (p.paused, p.halting) = (pauses, Some(stop.abridged())));
        }
        stop.details.extend(
            halting.iter().map(|first| format!("it was stopping because {}", first.reason)),
        );
        self.end_with(stop, |progress| progress.restoring = None)
    }

    /// The last commit of a stop. Workloads that are down are listed first in its details.
    pub(crate) fn end_with<T>(&self, mut stop: Stop, edit: impl FnOnce(&mut Progress)) -> Flow<T> {
        let outages = self.record.outages(self.seen).into_iter();
        stop.details
            .splice(..0, outages.filter(|_| !self.memory.is_rehearsal).map(|it| it.to_string()));
        self.commit(|progress| {
            (progress.stopped, progress.halting) = (Some(stop.abridged()), None);
            edit(progress);
        })
    }

    pub(crate) fn stay_paused(&mut self) -> Flow {
        if self.progress().restoring.is_some() {
            if !self.record.plan.drains_itself() {
                self.quiesce()?;
            }
            return self.wait_for(Wait::Paused);
        }
        if !self.record.plan.drains_itself() {
            self.uncordon_new_nodes()?;
        }
        if self.progress().stage.is_some() {
            self.quiesce()?;
            self.remove_sample_taints()?;
        } else {
            self.end_surges()?;
        }
        match self.progress().halting.clone() {
            Some(mut stop) => {
                self.await_started_drains(&mut stop)?;
                self.end_with(stop, |_| {})
            }
            None => self.wait_for(Wait::Paused),
        }
    }

    /// Moving and quiescing undo each other's writes, so a switch between them discards earlier
    /// outcomes and timers.
    pub(crate) fn set_quiesced(&mut self, is_quiesced: bool) -> Flow {
        if self.memory.is_quiesced != is_quiesced {
            self.await_own_writes()?;
            let memory = &mut *self.memory;
            memory.attempts.forget_answered();
            memory.reset_drain();
            memory.restart_timers();
            (memory.is_quiesced, memory.nodes_changed) = (is_quiesced, true);
        }
        Continue(())
    }

    /// Continues once the watches show every write that was sent, and this tick has none to send.
    pub(crate) fn await_own_writes(&mut self) -> Flow {
        self.wait_unless(!self.actions.iter().any(Action::is_write))?;
        self.wait_until(self.memory.expectations.shown_at())
    }

    /// Continues at `time`. `None` is a time that is not known yet.
    pub(crate) fn wait_until(&mut self, time: Option<Timestamp>) -> Flow {
        let has_come = time.is_some_and(|time| self.has_come(time));
        self.wait_unless(has_come)
    }

    /// Whether it is `time` or later. If not, the next tick comes by then.
    pub(crate) fn has_come(&mut self, time: Timestamp) -> bool {
        self.wake_by(Some(time).filter(|time| self.now < *time));
        self.now >= time
    }

    pub(crate) fn stop_for_revert(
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
    pub(crate) fn live_pool(&self, key: &Key, uid: &str) -> Option<&'a Arc<NodePool>> {
        self.seen.node_pools.get(key).filter(|pool| *pool.uid == *uid)
    }

    /// Whether `left` has not fallen for `limit`. Wakes when that would come true.
    pub(crate) fn is_stalled(&mut self, left: usize, limit: Duration) -> bool {
        let since = match self.memory.timers.least_left {
            Some((least, since)) if least <= left => since,
            _ => self.memory.timers.least_left.insert((left, self.now)).1,
        };
        self.has_come(after(since, limit))
    }

    /// The longest of this grace period and those that were given since the step began. The time
    /// that a pod took to stop must not count as a stall once it is gone.
    pub(crate) fn longest_grace(&mut self, grace: Duration) -> Duration {
        let longest = &mut self.memory.timers.longest_grace;
        *longest = grace.max(*longest);
        *longest
    }

    /// Stops with what it waits for once `left` has not fallen for the stall timeout.
    pub(crate) fn stop_if_stalled(&mut self, left: usize) -> Flow {
        self.stop_if_stalled_for(left, self.record.plan.timeouts.stall())
    }

    pub(crate) fn stop_if_stalled_for(&mut self, left: usize, limit: Duration) -> Flow {
        match self.is_stalled(left, limit) {
            true => self.give_up(format!("nothing has moved for {}", span(limit))),
            false => Continue(()),
        }
    }

    /// Whether the obstacle has lasted for `grace`. The first call starts its clock.
    pub(crate) fn has_outlasted(&mut self, obstacle: Obstacle, grace: Duration) -> bool {
        let since = *self.memory.timers.obstructed_since.entry(obstacle).or_insert(self.now);
        self.has_come(after(since, grace))
    }

    pub(crate) fn clear(&mut self, obstacle: Obstacle) {
        self.memory.timers.obstructed_since.remove(&obstacle);
    }
}
