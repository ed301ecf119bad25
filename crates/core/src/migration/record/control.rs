//! What a person's command does to a record. The driver then follows the record.

use jiff::Timestamp;

use crate::checks::in_place::UNSUPPORTED_DOWNGRADE;
use crate::finding::Waiver;
use crate::migration::{
    Goal, Handover, Phase, Progress, Record, Rolling, SideBySide, StageStep, Wait, Work,
};
use crate::model::{Snapshot, labels};

/// A refusal is one line.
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
    /// Whether it differs from `earlier` as no pause, resumption, approval or rollback makes it.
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
    /// A rolling pool must be paused too; the record says so first, for `resume` to undo.
    pub fn pause(&self, seen: &Snapshot, now: Timestamp) -> Self {
        let mut next = self.advanced(self.progress.clone());
        next.progress.paused = true;
        if let (Work::Rolling(Rolling { pool, .. }), Phase::Rolling) =
            (&self.plan.work, self.progress.phase)
        {
            next.progress.pool_paused |=
                seen.node_pools.get(pool).is_some_and(|pool| !pool.is_paused(now));
        }
        if let Some(work) = self.plan.in_place().filter(|_| self.progress.phase != Phase::Migrated)
        {
            let is_rolling_back = self.progress.goal == Goal::Rollback;
            next.progress.pool_paused |= (work.live_pool(seen))
                .is_some_and(|pool| !pool.paused && (work.is_set(pool) || is_rolling_back));
        }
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
        self.obstacle_to_rollback(seen, &[]).is_some()
    }

    /// Closes a move that kept its pool and has ended, or a rolling one that has stopped. That
    /// leaves nothing of ours behind.
    pub fn abandon(&self) -> Option<Self> {
        let progress = &self.progress;
        let is_over =
            progress.phase == Phase::Migrated || (self.is_rolling() && progress.stopped.is_some());
        (!self.plan.drains_itself()
            && is_over
            && !progress.pool_paused
            && progress.surges.is_empty())
        .then(|| self.advanced(Progress { phase: Phase::Finished, ..progress.clone() }))
    }

    /// Goes on toward the same goal.
    pub fn resume(&self, accept: &[Waiver]) -> Self {
        let mut next = self.advanced(self.progress.clone());
        let progress = &mut next.progress;
        progress.paused = false;
        if progress.stopped.take().is_some() {
            (progress.restoring, progress.removing) = (None, false);
        }
        // Service that was being restored is restored first.
        progress.halting.take_if(|_| progress.restoring.is_none());
        // What failed is tried again from its start.
        if let Some(stage) = progress.stage.as_mut().filter(|_| self.progress.stopped.is_some()) {
            (stage.tries, stage.soaking_since, stage.samples) = (stage.tries + 1, None, None);
            stage.headway = None;
        }
        let new = accept.iter().filter(|waiver| !self.plan.accepted.contains(waiver));
        next.plan.accepted.extend(new.cloned());
        // A stop leaves things in the way of a removal; only the phase before can clear them.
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
        // It was still soaking, and is no longer to finish.
        if progress.phase == Phase::Finishing
            && self.plan.watched
            && !progress.removing
            && goal != Goal::Finish
        {
            progress.phase = Phase::Migrated;
        }
        if (progress.phase == Phase::Migrated || refused_to_finish) && self.plan.drains_itself() {
            progress.phase = Phase::Draining;
            // A kept node that is gone is forgotten only once a stop has told of it.
            if refused_to_finish {
                progress.kept_nodes.clear();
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
            _ if self.plan.in_place().is_some_and(|work| work.live_pool(seen).is_none()) => {
                Ok(next)
            }
            // Only our pause remains to lift.
            _ if self.is_rolling() && self.progress.stopped.is_some() => {
                next.progress.phase = Phase::Migrated;
                Ok(next)
            }
            // Someone deleted the old pools by hand, so only our own marks remain to clear.
            _ if self.plan.drains_itself() && self.old_pools_left(seen) == 0 => {
                next.progress.phase = Phase::Migrated;
                next.progress.kept_nodes = seen.nodes.keys().cloned().collect();
                Ok(next)
            }
            _ if self.progress.goal == Goal::Rollback => Err(Refusal::RollingBack),
            phase => Err(Refusal::NotMigrated(phase)),
        }
    }

    /// Why the way back must stay open, if there still is one.
    fn unhealthy(&self, seen: &Snapshot) -> Option<Refusal> {
        let has_way_back = match self.plan.work {
            Work::SideBySide(_) => !self.progress.removing && self.old_pools_left(seen) > 0,
            _ => self.plan.in_place().is_some_and(|work| work.live_pool(seen).is_some()),
        };
        if !self.plan.watched || !has_way_back {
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

    fn obstacle_to_rollback(&self, seen: &Snapshot, accept: &[Waiver]) -> Option<Refusal> {
        match &self.plan.work {
            Work::Rolling(Rolling { to, pool, .. }) => (seen.node_pools.get(pool))
                .is_some_and(|pool| pool.spec_stream.as_ref() == Some(to))
                .then_some(Refusal::OneWay),
            Work::InPlace(work) => {
                let pool = [work.pool.of_kind("MachineConfigPool")];
                let mut waivers = self.plan.accepted.iter().chain(accept);
                let is_accepted =
                    waivers.any(|waiver| waiver.covers(UNSUPPORTED_DOWNGRADE.id, &pool));
                let has_begun = self.progress.goal == Goal::Rollback;
                (work.is_one_way && !is_accepted && !has_begun && work.has_touched_a_node(seen))
                    .then_some(Refusal::Unsupported)
            }
            Work::SideBySide(_) | Work::Drain(_) => {
                // A running driver may be between its last check and the deletion.
                let may_be_deleting = self.progress.phase == Phase::Finishing
                    && (self.progress.removing || !self.plan.watched)
                    && self.progress.stopped.is_none()
                    && (self.plan.pools().iter()).any(|key| {
                        seen.node_pools.get(key).is_none_or(|pool| pool.gitops.is_none())
                    });
                (may_be_deleting || self.old_pools_left(seen) == 0).then_some(Refusal::TooLate)
            }
        }
    }

    /// A person who asks for it wants it now, so it waits for no window.
    pub fn rollback(&self, seen: &Snapshot, accept: &[Waiver]) -> Result<Self, Refusal> {
        if let Some(refusal) = self.obstacle_to_rollback(seen, accept) {
            return Err(refusal);
        }
        let mut next = self.resume(accept);
        next.progress.goal = Goal::Rollback;
        (next.progress.restoring, next.progress.halting) = (None, None);
        next.plan.policy.windows.0.clear();
        if let Work::SideBySide(SideBySide { pools, .. }) = &mut next.plan.work {
            // Where the old pool is gone, the new one is all there is.
            pools.retain(|handover| old_pool_exists(seen, handover));
            // A pool without our mark may be anyone's: pods go back, but it is not deleted.
            for handover in pools {
                let new = seen.node_pools.get(&handover.new);
                if new.is_some_and(|pool| pool.annotation(labels::MIGRATION) != Some(&self.id)) {
                    handover.manifest = None;
                }
            }
        }
        Ok(next)
    }

    pub fn is_rolling(&self) -> bool {
        matches!(self.plan.work, Work::Rolling(_))
    }

    fn old_pools_left(&self, seen: &Snapshot) -> usize {
        self.plan.handovers().iter().filter(|handover| old_pool_exists(seen, handover)).count()
    }
}

fn old_pool_exists(seen: &Snapshot, handover: &Handover) -> bool {
    seen.node_pools
        .get(&handover.old)
        .is_some_and(|pool| pool.uid == handover.old_uid && !pool.deleting)
}
