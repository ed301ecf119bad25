//! What a new spec does to a record: what the command of the same meaning would.

use jiff::Timestamp;
use osstream_api::v1alpha1::MigrationSpec;
use osstream_core::migration::{Goal, Phase, Progress, Record};
use osstream_core::model::Snapshot;
use osstream_core::plan::Intent;
use osstream_core::policy::Policy;

use super::spec::{self, is_set};

pub(super) struct Wish<'a> {
    pub spec: &'a MigrationSpec,
    pub generation: i64,
    /// Even a spec that cannot be read may pause a move or roll it back.
    pub intent: &'a Result<Intent, String>,
}

/// The record as the spec would have it, under the same sequence, and what of the spec it refuses.
pub(super) fn steer(record: &Record, wish: &Wish, seen: &Snapshot) -> (Record, Option<String>) {
    let (rolls_back, before) = (is_set(wish.spec.rollback), &record.progress);
    let was_held = record.owner.as_ref().is_some_and(|owner| owner.holds);
    let accept = wish.intent.as_ref().map_or(&[][..], |intent| &intent.accept);
    let changed = match wish.intent {
        _ if rolls_back => record.rollback(seen, accept).map_err(|e| format!("no rollback: {e}")),
        _ if before.goal == Goal::Rollback => Ok(record.resume(accept)),
        Ok(intent) => go_on(record, intent, spec::goal(wish.spec, intent)),
        Err(invalid) => Err(invalid.clone()),
    };
    let (mut next, refusal) = match changed {
        Ok(next) => (next, None),
        Err(refusal) => (record.clone(), Some(refusal)),
    };
    // Whoever asks for a rollback that cannot be had does not want the move to go on either.
    let holds = is_set(wish.spec.paused) || (rolls_back && refusal.is_some());
    let is_paused_otherwise = before.paused && before.stopped.is_none() && !was_held;
    if holds && before.stopped.is_some() && next.progress.goal == before.goal {
        next.progress = before.clone();
    } else if holds && !is_done(&next.progress) {
        next = next.pause(seen, Timestamp::now());
    } else if is_paused_otherwise && !rolls_back {
        (next.progress.paused, next.progress.halting) = (true, before.halting.clone());
    }
    next.sequence = record.sequence;
    if let Some(owner) = &mut next.owner {
        owner.holds = holds || (was_held && refusal.is_some() && next.progress.paused);
        owner.generation = if refusal.is_none() { wish.generation } else { owner.generation };
    }
    (next, refusal)
}

fn is_done(progress: &Progress) -> bool {
    (progress.phase, progress.goal) == (Phase::Migrated, Goal::Migrate)
}

fn go_on(record: &Record, intent: &Intent, goal: Goal) -> Result<Record, String> {
    let before = &record.progress;
    let is_deleting = before.phase == Phase::Finishing && before.stopped.is_none();
    let goal = if is_deleting { Goal::Finish } else { goal };
    let mut next = record.migrate(goal, &intent.accept).map_err(|refusal| refusal.to_string())?;
    // An edit that is meant for another pool must not start this one's drain again.
    if is_done(before) && before.stopped.is_none() && goal != Goal::Finish {
        next.progress = Progress { paused: false, ..before.clone() };
    }
    next.plan.reconcile(intent).map_err(|refusal| {
        format!("{}; undo that edit, or end the move first with spec.rollback", refusal.cause)
    })?;
    next.plan.timeouts = intent.timeouts;
    take_removals(&mut next, &intent.policy);
    Ok(next)
}

/// A command keeps what it does not mention. A spec says all that there is.
fn take_removals(record: &mut Record, given: &Policy) {
    let mut plan = record.plan.clone();
    let ours = &mut plan.policy;
    let Policy { on_failure, windows, hooks, notify, drain_deadline, .. } = given.clone();
    *ours = Policy { on_failure, windows, hooks, notify, drain_deadline, ..ours.clone() };
    ours.gates = given.gates.clone().or(ours.gates.take());
    for (ours, given) in ours.stages.iter_mut().rev().zip(given.stages.iter().rev()) {
        (ours.soak, ours.approval) = (given.soak, given.approval);
    }
    if plan.is_staged() == record.plan.is_staged() {
        record.plan = plan;
    }
}

/// The record to commit, if its stage awaits an approval that the spec gives.
pub(super) fn approval(record: &Record, spec: &MigrationSpec) -> Option<Record> {
    let approved = spec.approved.as_ref()?.get(&record.owner.as_ref()?.pool)?;
    let stage = record.progress.stage.as_ref()?;
    record.approve().ok().filter(|_| i64::from(stage.number) <= *approved)
}
