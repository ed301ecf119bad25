//! What a person's command does to a record. The driver then follows the record.

use jiff::Timestamp;

use crate::checks::in_place::UNSUPPORTED_DOWNGRADE;
use crate::finding::Waiver;
use crate::migration::{Goal, Phase, Progress, Record, StageStep, Wait, Work};
use crate::model::Snapshot;

/// How many causes a refusal lists, since it is printed on one line.
const CAUSES_TOLD: usize = 3;

/// A command that does not fit the state of the migration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is being rolled back; let `osstream rollback` complete, then migrate again")]
    RollingBack,
    #[error("its pods have not all moved (it is {0}); run `osstream resume` first")]
    NotMigrated(Phase),
    #[error(
        "its old pool is being deleted or is gone; run `osstream finish`, then migrate back to \
         the old stream"
    )]
    TooLate,
    #[error(
        "a rolling move is one-way, as the pool refuses a downgrade; go back with `osstream \
         migrate --strategy side-by-side` to the old stream"
    )]
    OneWay,
    #[error(
        "the Machine Config Operator does not support taking a node back to an older stream; add \
         --accept {} to do it all the same",
        UNSUPPORTED_DOWNGRADE.id
    )]
    Unsupported,
    #[error(
        "its pool cannot be paused: once HyperShift has begun to update nodes in place, it goes on \
         to the last; only a PodDisruptionBudget that allows no eviction holds a drain"
    )]
    CannotPause,
    #[error("no stage of it awaits approval; `osstream status` says where it is")]
    NothingToApprove,
    #[error(
        "not everything is healthy, so nothing was deleted, and `osstream rollback` still works: {}; \
         repair that, or name the workload with --accept workload-not-ready:NAME,health-gate:NAME",
        .0.join("; ")
    )]
    Unhealthy(Vec<String>),
}

impl Progress {
    /// Whether a driver has advanced it since `earlier`, as opposed to a user's pause, resume,
    /// approval or rollback.
    pub(crate) fn was_driven_from(&self, earlier: &Self) -> bool {
        let place = |progress: &Self| {
            let stage = progress.stage.as_ref().map(|stage| match stage.step {
                StageStep::AwaitingApproval => (stage.number, StageStep::Passed),
                step => (stage.number, step),
            });
            (progress.phase, stage, progress.surges.len())
        };
        place(self) != place(earlier) || (earlier.pool_paused && !self.pool_paused)
    }
}

impl Record {
    pub fn obstacle_to_pause(&self, seen: &Snapshot) -> Option<Refusal> {
        let is_moving = self.progress.phase != Phase::Migrated;
        (is_moving && !self.strategy().can_pause(seen)).then_some(Refusal::CannotPause)
    }

    /// Pauses the migration. If the pool must be paused too, that is recorded first, so that
    /// `resume` unpauses it.
    pub fn pause(&self, seen: &Snapshot, now: Timestamp) -> Self {
        let mut next = self.advanced(self.progress.clone());
        next.progress.paused = true;
        next.progress.pool_paused |= self.strategy().must_pause_pool(self, seen, now);
        next
    }

    /// Lets the stage after the one that has passed begin.
    pub fn approve(&self) -> Result<Self, Refusal> {
        let mut next = self.advanced(self.progress.clone());
        match &mut next.progress.stage {
            _ if self.progress.goal == Goal::Rollback => return Err(Refusal::RollingBack),
            Some(stage) if stage.step == StageStep::AwaitingApproval => {
                stage.step = StageStep::Passed
            }
            _ => return Err(Refusal::NothingToApprove),
        }
        Ok(next)
    }

    /// Whether a rollback would be refused.
    pub(crate) fn is_one_way(&self, seen: &Snapshot) -> bool {
        self.strategy().obstacle_to_rollback(self, seen, &[]).is_some()
    }

    /// Ends a rolling or in-place move that is complete, or a rolling one that has stopped, unless
    /// it still has something to undo in the cluster.
    pub fn abandon(&self) -> Option<Self> {
        let progress = &self.progress;
        // A watched move may have stopped with its temporary budgets in place.
        let has_stopped = self.is_rolling() && progress.stopped.is_some() && !self.plan.watched;
        let is_over = progress.phase == Phase::Migrated || has_stopped;
        (!self.plan.drains_itself()
            && is_over
            && !progress.pool_paused
            && progress.surges.is_empty())
        .then(|| self.advanced(Progress { phase: Phase::Finished, ..progress.clone() }))
    }

    /// The record for `osstream resume`, which keeps the goal.
    pub fn resume(&self, accept: &[Waiver]) -> Self {
        let mut next = self.advanced(self.progress.clone());
        let progress = &mut next.progress;
        progress.paused = false;
        if progress.stopped.take().is_some() {
            progress.restoring = None;
            progress.side_by_side.retry_removal();
        }
        // If service was being restored when it was paused, that goes on, and the stop follows.
        progress.halting.take_if(|_| progress.restoring.is_none());
        // What failed is tried again from its start.
        if let Some(stage) = progress.stage.as_mut().filter(|_| self.progress.stopped.is_some()) {
            (stage.tries, stage.soaking_since, stage.samples) = (stage.tries + 1, None, None);
            stage.idle_windows = None;
        }
        let new = accept.iter().filter(|waiver| !self.plan.accepted.contains(waiver));
        next.plan.accepted.extend(new.cloned());
        // Pods or uncordoned nodes may block the removal, and only `RollingBack` clears those.
        if self.progress.stopped.is_some() && self.progress.phase == Phase::RemovingClone {
            next.progress.phase = Phase::RollingBack;
        }
        next
    }

    /// `migrate`, run again. It looks again for pods that have reached the old nodes since.
    pub fn migrate(&self, goal: Goal, accept: &[Waiver]) -> Result<Self, Refusal> {
        if self.progress.goal == Goal::Rollback && !self.is_rolling() {
            return Err(Refusal::RollingBack);
        }
        let mut next = self.resume(accept);
        let progress = &mut next.progress;
        let has_begun = !matches!(progress.phase, Phase::Provisioning | Phase::Provisioned);
        progress.goal = match goal {
            Goal::Provision if has_begun => Goal::Migrate,
            _ => goal,
        };
        let refused_to_finish =
            progress.phase == Phase::Finishing && self.progress.stopped.is_some();
        // `finish` was still soaking and has deleted nothing, and this command does not ask to
        // finish.
        if progress.phase == Phase::Finishing
            && self.plan.watched
            && !progress.side_by_side.is_removing()
            && goal != Goal::Finish
        {
            progress.phase = Phase::Migrated;
        }
        if (progress.phase == Phase::Migrated || refused_to_finish) && self.plan.drains_itself() {
            progress.phase = Phase::Draining;
            // The stop has reported any kept node that is gone, so the kept nodes may be found
            // anew.
            if refused_to_finish {
                progress.side_by_side.forget_kept_nodes();
            }
        }
        Ok(next)
    }

    pub fn finish(&self, seen: &Snapshot, accept: &[Waiver]) -> Result<Self, Refusal> {
        let mut next = self.resume(accept);
        next.progress.goal = Goal::Finish;
        match self.progress.phase {
            Phase::Migrated | Phase::Finishing if let Some(refusal) = next.unhealthy(seen) => {
                Err(refusal)
            }
            Phase::Migrated | Phase::Finishing | Phase::Finished => Ok(next),
            _ if self.strategy().finish_unmoved(self, seen, &mut next.progress) => Ok(next),
            _ if self.progress.goal == Goal::Rollback => Err(Refusal::RollingBack),
            phase => Err(Refusal::NotMigrated(phase)),
        }
    }

    /// Why `finish` must not end the way back yet: something is unhealthy.
    fn unhealthy(&self, seen: &Snapshot) -> Option<Refusal> {
        if !self.plan.watched || !self.strategy().finish_ends_way_back(self, seen) {
            return None;
        }
        let (mut waits, unready) = (self.failures(seen), self.unready_workloads(seen));
        let failing: Vec<_> = waits.iter().flat_map(Wait::objects).collect();
        waits.extend(
            unready
                .into_iter()
                .filter(|wait| !wait.objects().iter().any(|it| failing.contains(it))),
        );
        let mut causes: Vec<_> = waits.iter().map(ToString::to_string).collect();
        let more = causes.len().saturating_sub(CAUSES_TOLD);
        causes.truncate(CAUSES_TOLD);
        causes.extend((more > 0).then(|| format!("and {more} more")));
        (!causes.is_empty()).then_some(Refusal::Unhealthy(causes))
    }

    /// The record for `osstream rollback`. The user wants it now, so maintenance windows are
    /// dropped.
    pub fn rollback(&self, seen: &Snapshot, accept: &[Waiver]) -> Result<Self, Refusal> {
        if let Some(refusal) = self.strategy().obstacle_to_rollback(self, seen, accept) {
            return Err(refusal);
        }
        let mut next = self.resume(accept);
        next.progress.goal = Goal::Rollback;
        (next.progress.restoring, next.progress.halting) = (None, None);
        next.plan.policy.windows.0.clear();
        if let Work::SideBySide(work) = &mut next.plan.work {
            work.narrow_for_rollback(&self.id, seen);
        }
        Ok(next)
    }

    pub fn is_rolling(&self) -> bool {
        matches!(self.plan.work, Work::Rolling(_))
    }
}
