//! Applies an edited spec to a record, as the equivalent command (`pause`, `resume`, `rollback` and
//! so on) would.

use jiff::Timestamp;
use osstream_api::v1alpha1::MigrationSpec;
use osstream_core::migration::{Goal, Phase, Plan, Progress, Record};
use osstream_core::model::Snapshot;
use osstream_core::plan::Intent;
use osstream_core::policy::Policy;

use super::spec::{self, SpecError, is_set};

const UNDO_THE_EDIT: &str = "undo that edit, or end the move first with spec.rollback";

/// Why a move that is under way does not follow an edit of the spec.
#[derive(Debug, thiserror::Error)]
pub(super) enum EditRefused {
    #[error(transparent)]
    Invalid(SpecError),
    #[error("no rollback: {0}")]
    NoRollback(String),
    #[error("{0}")]
    CannotContinue(String),
    #[error("{0}; {UNDO_THE_EDIT}")]
    FieldChanged(String),
    #[error("spec.paused is refused: {0}")]
    NoPause(String),
    #[error("the move began with {0}, which cannot be removed; {UNDO_THE_EDIT}")]
    FieldRemoved(&'static str),
}

pub(super) struct DesiredSpec<'a> {
    pub spec: &'a MigrationSpec,
    pub generation: i64,
    /// Even a spec that cannot be read may pause a move or roll it back.
    pub intent: &'a Result<Intent, SpecError>,
}

/// Returns the record with the spec applied and its sequence unchanged, and the reason if part of
/// the spec was refused.
pub(super) fn apply_spec(
    record: &Record,
    desired: &DesiredSpec,
    seen: &Snapshot,
) -> (Record, Option<EditRefused>) {
    let (rolls_back, before) = (is_set(desired.spec.rollback), &record.progress);
    let was_held = record.owner.as_ref().is_some_and(|owner| owner.holds);
    let accept = desired.intent.as_ref().map_or(&[][..], |intent| &intent.accept);
    let changed = match desired.intent {
        _ if rolls_back => {
            record.rollback(seen, accept).map_err(|e| EditRefused::NoRollback(e.to_string()))
        }
        _ if before.goal == Goal::Rollback => Ok(record.resume(accept)),
        Ok(intent) => resume_with(record, intent, spec::goal(desired.spec, intent)),
        Err(invalid) => Err(EditRefused::Invalid(invalid.clone())),
    };
    let (mut next, refusal) = match changed {
        Ok(next) => (next, None),
        Err(refusal) => (record.clone(), Some(refusal)),
    };
    let no_pause = record.obstacle_to_pause(seen).map(|it| EditRefused::NoPause(it.to_string()));
    let can_pause = no_pause.is_none();
    let refusal = refusal.or(no_pause.filter(|_| is_set(desired.spec.paused)));
    // A refused rollback pauses the move, since the user does not want it to continue either.
    let holds = can_pause && (is_set(desired.spec.paused) || (rolls_back && refusal.is_some()));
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
        owner.generation = if refusal.is_none() { desired.generation } else { owner.generation };
    }
    (next, refusal)
}

fn is_done(progress: &Progress) -> bool {
    (progress.phase, progress.goal) == (Phase::Migrated, Goal::Migrate)
}

fn resume_with(record: &Record, intent: &Intent, goal: Goal) -> Result<Record, EditRefused> {
    let before = &record.progress;
    let is_deleting = before.phase == Phase::Finishing
        && before.stopped.is_none()
        && (before.side_by_side.is_removing() || !record.plan.watched);
    let goal = if is_deleting { Goal::Finish } else { goal };
    let mut next = record
        .migrate(goal, &intent.accept)
        .map_err(|refusal| EditRefused::CannotContinue(refusal.to_string()))?;
    // An edit that is meant for another pool must not start this one's drain again.
    if is_done(before) && before.stopped.is_none() && goal != Goal::Finish {
        next.progress = Progress { paused: false, ..before.clone() };
    }
    next.plan.reconcile(intent).map_err(|refusal| EditRefused::FieldChanged(refusal.cause))?;
    next.plan.timeouts = intent.timeouts;
    apply_removals(&mut next.plan, intent).map_err(EditRefused::FieldRemoved)?;
    Ok(next)
}

/// Removes from the plan what the spec no longer has: unlike a command, which keeps what it does
/// not mention, a spec is complete. The error names a setting that cannot be removed.
fn apply_removals(plan: &mut Plan, intent: &Intent) -> Result<(), &'static str> {
    let (given, was_staged, is_watched) = (&intent.policy, plan.is_staged(), plan.watched);
    let keeps = plan.keep().is_some();
    let planned = &mut plan.policy;
    // The stages that the planner adds: a canary before the given stages, or with none given, a
    // canary and the remaining nodes.
    let own_stages = match (given.stages.len(), intent.canary.is_some()) {
        (0, _) => 2,
        (_, has_canary) => usize::from(has_canary),
    };
    let lost = [
        ("surge", !is_watched && planned.surge.is_some() && given.surge != planned.surge),
        ("carryLabels", planned.carry_labels && !given.carry_labels),
        ("retireEarly", planned.retire_early && !given.retire_early),
        ("growByStage", planned.grow_by_stage && !given.grow_by_stage),
        ("keep", keeps && intent.keep.is_none()),
        ("gates", planned.gates.is_some() && given.gates.is_none()),
        ("more stages", planned.stages.len() > given.stages.len() + own_stages),
    ];
    lost.into_iter().find(|(_, is_lost)| *is_lost).map_or(Ok(()), |(field, _)| Err(field))?;
    let Policy { on_failure, windows, hooks, notify, drain_deadline, .. } = given.clone();
    *planned = Policy { on_failure, windows, hooks, notify, drain_deadline, ..planned.clone() };
    if is_watched {
        (planned.surge, planned.soak, planned.wait_for_jobs) =
            (given.surge, given.soak, given.wait_for_jobs);
        planned.surge_all = given.surge_all;
    }
    planned.gates.clone_from(&given.gates);
    for (planned, given) in planned.stages.iter_mut().rev().zip(given.stages.iter().rev()) {
        (planned.soak, planned.approval) = (given.soak, given.approval);
    }
    (plan.is_staged() == was_staged).then_some(()).ok_or("a window, hook or deadline")
}

/// The record to commit, if its stage awaits an approval that the spec gives.
pub(super) fn approval(record: &Record, spec: &MigrationSpec) -> Option<Record> {
    let approved = spec.approved.as_ref()?.get(&record.owner.as_ref()?.pool)?;
    let stage = record.progress.stage.as_ref()?;
    record.approve().ok().filter(|_| i64::from(stage.number) <= *approved)
}

#[cfg(test)]
mod tests {
    use osstream_core::migration::{DrainNodes, Work};
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn what_a_spec_drops_is_dropped_or_refused() {
        let policy = |document: &Value| Policy::from_document(document.clone()).unwrap();
        let (window, stages) = (json!(["01:00-02:00"]), json!([{"nodes": 1}, {"nodes": 5}]));
        for (before, after, expected) in [
            (json!({"surge": true, "windows": window}), json!({"surge": true}), Ok(())),
            (
                json!({"retireEarly": true, "surge": true}),
                json!({"surge": true}),
                Err("retireEarly"),
            ),
            (json!({"stages": stages}), json!({"stages": [{"nodes": 5}]}), Err("more stages")),
            (json!({"windows": window}), json!({}), Err("a window, hook or deadline")),
        ] {
            let work = Work::Drain(DrainNodes::default());
            let (accepted, timeouts) = Default::default();
            let mut plan =
                Plan { watched: false, ..Plan::new(work, accepted, timeouts, policy(&before)) };
            let intent = Intent { policy: policy(&after), ..Intent::default() };
            assert_eq!(apply_removals(&mut plan, &intent), expected);
            assert!(expected.is_err() || plan.policy == intent.policy);
        }
    }
}
