//! Runs a migration: observe, step, commit, act.
//!
//! The loop knows nothing of Kubernetes. A [`World`] is a live cluster or the embedded one, so
//! what was rehearsed is what runs. This crate is internal: its items may change in any release.

use jiff::Timestamp;
use osstream_core::migration::{Action, Decision, End, Goal, Outcome, Record, Report, Stepper};
use osstream_core::model::{Change, Snapshot};

/// Everything that happened since the last observation.
#[derive(Debug, Default)]
pub struct Observation {
    pub now: Timestamp,
    /// Already applied to [`World::snapshot`].
    pub changes: Vec<Change>,
    pub outcomes: Vec<(Action, Outcome)>,
    /// The stored record, if someone has written it.
    pub record: Option<Record>,
    /// Why the watches are out of sync. Nothing is decided until they have listed again.
    pub out_of_sync: Option<String>,
}

pub enum Commit {
    Stored,
    /// Someone else wrote first, and this is what they wrote.
    Superseded(Box<Record>),
}

// The loop runs on its caller's task, so its futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait World {
    type Error;

    fn snapshot(&self) -> &Snapshot;

    /// Waits for a change or an outcome, but not past `until`. It may return early with none.
    async fn observe(&mut self, until: Option<Timestamp>) -> Result<Observation, Self::Error>;

    /// Stores the record if the stored one is its predecessor. A final record is removed.
    async fn commit(&mut self, record: &Record) -> Result<Commit, Self::Error>;

    /// Starts the actions and returns at once, so that a slow request holds up no other. Each
    /// outcome comes with a later observation.
    fn start(&mut self, actions: Vec<Action>);
}

/// Is notified of what happens, for a terminal or a timeline.
pub trait Observer {
    /// The record has been read or has changed.
    fn record(&mut self, _record: &Record, _now: Timestamp) {}
    fn answered(&mut self, _action: &Action, _outcome: &Outcome, _now: Timestamp) {}
    fn changed(&mut self, _seen: &Snapshot, _changes: &[Change], _now: Timestamp) {}
    /// A tick has ended. A report costs a pass over the remaining pods, so ask only when due.
    fn waiting(&mut self, _report: &dyn Fn() -> Report, _now: Timestamp) {}
    fn out_of_sync(&mut self, _reason: &str, _now: Timestamp) {}
}

/// Notifies the first observer, then the second.
impl<A: Observer, B: Observer> Observer for (A, B) {
    fn record(&mut self, record: &Record, now: Timestamp) {
        self.0.record(record, now);
        self.1.record(record, now);
    }

    fn answered(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        self.0.answered(action, outcome, now);
        self.1.answered(action, outcome, now);
    }

    fn changed(&mut self, seen: &Snapshot, changes: &[Change], now: Timestamp) {
        self.0.changed(seen, changes, now);
        self.1.changed(seen, changes, now);
    }

    fn waiting(&mut self, report: &dyn Fn() -> Report, now: Timestamp) {
        self.0.waiting(report, now);
        self.1.waiting(report, now);
    }

    fn out_of_sync(&mut self, reason: &str, now: Timestamp) {
        self.0.out_of_sync(reason, now);
        self.1.out_of_sync(reason, now);
    }
}

pub enum Ending {
    Ended(End),
    /// Someone has asked for a rollback, and their command takes over.
    HandedOver,
}

/// Drives `record` until it reaches its goal or stops.
pub async fn drive<W: World>(
    world: &mut W,
    stepper: &mut Stepper,
    record: &mut Record,
    observer: &mut impl Observer,
) -> Result<Ending, W::Error> {
    let is_rollback = |record: &Record| record.progress.goal == Goal::Rollback;
    let mut is_ours_to_roll_back = is_rollback(record);
    let mut wake_at = Some(Timestamp::MIN);
    let (mut is_announced, mut out_of_sync_since) = (false, None);
    loop {
        let Observation { now, changes, outcomes, record: stored, out_of_sync } =
            world.observe(wake_at).await?;
        if let Some(stored) = stored.filter(|stored| stored.sequence > record.sequence) {
            stepper.overtaken(&[record], &stored, now);
            (*record, is_announced) = (stored, false);
        }
        stepper.absorb(record, world.snapshot(), &changes, &outcomes, now);
        outcomes.iter().for_each(|(action, outcome)| observer.answered(action, outcome, now));
        observer.changed(world.snapshot(), &changes, now);
        if let Some(reason) = out_of_sync {
            observer.out_of_sync(&reason, now);
            out_of_sync_since.get_or_insert(now);
            wake_at = None;
            continue;
        }
        if let Some(since) = out_of_sync_since.take() {
            stepper.postpone_timeouts(now.duration_since(since).unsigned_abs());
        }
        wake_at = loop {
            // The next driver starts at once, so do not exit while a request can still take effect.
            let landed_at = stepper.landed_at();
            let may_leave = landed_at.is_some_and(|at| at <= now);
            match is_rollback(record) != is_ours_to_roll_back {
                true if may_leave => return Ok(Ending::HandedOver),
                true => break landed_at,
                false => {}
            }
            if !std::mem::replace(&mut is_announced, true) {
                observer.record(record, now);
            }
            match stepper.step(record, world.snapshot(), now) {
                Decision::End(end) if may_leave => return Ok(Ending::Ended(end)),
                Decision::End(_) => break landed_at,
                Decision::Act { actions, wake_at } => {
                    world.start(actions);
                    break wake_at;
                }
                Decision::Commit(progress) => {
                    let next = record.advanced(*progress);
                    *record = match world.commit(&next).await? {
                        Commit::Stored => {
                            is_ours_to_roll_back = is_rollback(&next);
                            next
                        }
                        // The commit was stored, but its reply was lost and it was sent again.
                        Commit::Superseded(stored) if *stored == next => {
                            is_ours_to_roll_back = is_rollback(&next);
                            next
                        }
                        Commit::Superseded(stored) => {
                            stepper.overtaken(&[record, &next], &stored, now);
                            *stored
                        }
                    };
                    observer.record(record, now);
                    // A commit takes time, and the next step must not act on what was seen before.
                    if record.progress.stopped.is_none() && !record.progress.phase.is_final() {
                        break Some(Timestamp::MIN);
                    }
                }
            }
        };
        observer.waiting(&|| stepper.report(record, world.snapshot(), now), now);
    }
}
