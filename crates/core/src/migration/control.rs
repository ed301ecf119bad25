//! What a person's command does to a record. The driver then follows the record.

use jiff::Timestamp;

use super::{Goal, Handover, Phase, Progress, Record, Work};
use crate::finding::Waiver;
use crate::model::{Snapshot, labels};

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
}

impl Record {
    /// A rolling pool must be paused too; the record says so first, for `resume` to undo.
    pub fn pause(&self, seen: &Snapshot, now: Timestamp) -> Self {
        let mut next = self.advanced(self.progress.clone());
        next.progress.paused = true;
        if let (Work::Rolling { pool, .. }, Phase::Rolling) = (&self.plan.work, self.progress.phase)
        {
            next.progress.pool_paused |=
                seen.node_pools.get(pool).is_some_and(|pool| !pool.is_paused(now));
        }
        next
    }

    /// Closes a rolling move that has ended or stopped, which leaves nothing of ours behind.
    pub fn abandon(&self) -> Option<Self> {
        let progress = &self.progress;
        let is_over = progress.phase == Phase::Migrated || progress.stopped.is_some();
        (self.is_rolling() && is_over && !progress.pool_paused)
            .then(|| self.advanced(Progress { phase: Phase::Finished, ..progress.clone() }))
    }

    /// Goes on toward the same goal.
    pub fn resume(&self, accept: &[Waiver]) -> Self {
        let mut next = self.advanced(self.progress.clone());
        (next.progress.paused, next.progress.stopped) = (false, None);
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
        if (progress.phase == Phase::Migrated || refused_to_finish) && !self.is_rolling() {
            progress.phase = Phase::Draining;
            progress.kept_nodes.clear();
        }
        Ok(next)
    }

    pub fn finish(&self, seen: &Snapshot, accept: &[Waiver]) -> Result<Self, Refusal> {
        let mut next = self.resume(accept);
        next.progress.goal = Goal::Finish;
        match self.progress.phase {
            Phase::Migrated | Phase::Finishing | Phase::Finished => Ok(next),
            // Someone deleted the old pools by hand, so only our own marks remain to clear.
            _ if !self.is_rolling() && self.old_pools_left(seen) == 0 => {
                next.progress.phase = Phase::Migrated;
                next.progress.kept_nodes = seen.nodes.keys().cloned().collect();
                Ok(next)
            }
            _ if self.progress.goal == Goal::Rollback => Err(Refusal::RollingBack),
            phase => Err(Refusal::NotMigrated(phase)),
        }
    }

    pub fn rollback(&self, seen: &Snapshot, accept: &[Waiver]) -> Result<Self, Refusal> {
        if let Work::Rolling { to, pool, .. } = &self.plan.work {
            if seen.node_pools.get(pool).is_some_and(|p| p.spec_stream.as_ref() == Some(to)) {
                return Err(Refusal::OneWay);
            }
        } else {
            // A running driver may be between its last check and the deletion.
            let may_be_deleting = self.progress.phase == Phase::Finishing
                && self.progress.stopped.is_none()
                && (self.plan.pools().iter())
                    .any(|key| seen.node_pools.get(key).is_none_or(|pool| pool.gitops.is_none()));
            if may_be_deleting || self.old_pools_left(seen) == 0 {
                return Err(Refusal::TooLate);
            }
        }
        let mut next = self.resume(accept);
        next.progress.goal = Goal::Rollback;
        if let Work::SideBySide { pools, .. } = &mut next.plan.work {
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
        matches!(self.plan.work, Work::Rolling { .. })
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
