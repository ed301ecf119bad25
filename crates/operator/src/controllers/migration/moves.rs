//! The status of each pool's move. It mirrors the record, and remains after the record is deleted.

use osstream_api::v1alpha1::{
    Migration, MigrationPhase, Move, MoveCause, MoveFinding, MovePlan, MoveRecord,
};
use osstream_core::migration::{Goal, Phase, Record, StageStep, Stop};
use osstream_core::model::Key;
use osstream_core::plan::PlanReport;

use super::drivers::Activity;
use super::spec::is_set;
use crate::conditions::printable;

/// With these limits, the status of fifty pools stays well below the size limit of an object.
const FINDINGS_KEPT: usize = 10;
const STEPS_KEPT: usize = 20;
const DETAILS_KEPT: usize = 10;

pub(super) fn stored(migration: &Migration) -> Vec<Move> {
    migration.status.iter().flat_map(|status| status.moves.clone()).collect()
}

pub(super) fn pool_of(record: &Record) -> &str {
    record.owner.as_ref().map_or("", |owner| &owner.pool)
}

/// One for each pool of the spec, after any that has left the spec and still has a record.
pub(super) fn current(migration: &Migration, records: &[&Record]) -> Vec<Move> {
    let (spec, stored) = (&migration.spec, stored(migration));
    let generation = migration.metadata.generation.unwrap_or_default();
    let recorded: Vec<_> = records.iter().map(|record| pool_of(record)).collect();
    let dropped = recorded.iter().copied().filter(|pool| spec.pools.iter().all(|p| p != pool));
    let of_pool = |pool: &str| {
        let fresh = Move { pool: pool.into(), to: spec.to.clone(), generation, ..Move::default() };
        let Some(known) = stored.iter().find(|each| each.pool == pool).cloned() else {
            return fresh;
        };
        let known =
            if recorded.contains(&pool) { return known } else { stop_if_record_lost(known) };
        match known.phase {
            MigrationPhase::Finished if known.to == spec.to => known,
            _ if known.generation == generation => known,
            _ if is_set(spec.rollback) => Move { generation, ..known },
            _ => fresh,
        }
    };
    dropped.chain(spec.pools.iter().map(String::as_str)).map(of_pool).collect()
}

fn stop_if_record_lost(mut known: Move) -> Move {
    let Some(record) = known.record.take() else { return known };
    let reason = format!("its record, ConfigMap {}, was deleted or replaced", record.config_map);
    let details = vec![
        "any change of the spec continues with the pool already created; restore autoscaling by hand"
            .into(),
    ];
    let stopped = Some(MoveCause { reason, details });
    Move { phase: MigrationPhase::Stopped, stopped, progress: None, waiting_for: vec![], ..known }
}

/// Whether this move has reached its goal, so that the next pool may start.
pub(super) fn is_complete(each: &Move) -> bool {
    use MigrationPhase::{Finished, Migrated, Provisioned};
    matches!(each.phase, Provisioned | Migrated | Finished)
}

pub(super) fn is_unstarted(each: &Move) -> bool {
    matches!(each.phase, MigrationPhase::Pending | MigrationPhase::Blocked)
}

pub(super) fn mirror(each: &mut Move, key: &Key, record: &Record, activity: Activity) {
    let progress = &record.progress;
    let is_staging = matches!(progress.phase, Phase::Draining | Phase::Rolling);
    let stage = progress.stage.as_ref().filter(|_| is_staging);
    each.phase = match progress.phase {
        Phase::RolledBack => MigrationPhase::RolledBack,
        _ if progress.stopped.is_some() => MigrationPhase::Stopped,
        Phase::Finished => MigrationPhase::Finished,
        Phase::Provisioned if record.needs_no_driver() => MigrationPhase::Provisioned,
        Phase::Migrated if record.needs_no_driver() => MigrationPhase::Migrated,
        _ if progress.paused && progress.halting.is_none() => MigrationPhase::Paused,
        _ if progress.goal == Goal::Rollback => MigrationPhase::RollingBack,
        _ if stage.is_some_and(|stage| stage.step == StageStep::AwaitingApproval) => {
            MigrationPhase::AwaitingApproval
        }
        _ => MigrationPhase::Running,
    };
    // Where a group keeps its OS, the record's target is the new group or image.
    if !record.plan.has_groups() {
        each.to = record.plan.to().map(ToString::to_string).unwrap_or_default();
    }
    each.generation = record.owner.as_ref().map_or(0, |owner| owner.generation);
    each.record = (!progress.phase.is_final()).then(|| MoveRecord {
        config_map: key.name.to_string(),
        id: record.id.to_string(),
        phase: progress.phase.to_string(),
        stage: stage.map(|stage| stage.number.into()),
        step: stage.and_then(|stage| serde_json::json!(stage.step).as_str().map(Into::into)),
    });
    each.progress = activity.progress;
    each.waiting_for = activity.waiting_for.iter().map(|wait| printable(wait)).collect();
    each.stopped = progress.stopped.as_ref().map(cause);
    each.turned_back = progress.turned_back.as_ref().map(cause);
}

fn cause(stop: &Stop) -> MoveCause {
    let details = stop.details.iter().take(DETAILS_KEPT).map(|detail| printable(detail));
    MoveCause { reason: printable(&stop.reason), details: details.collect() }
}

pub(super) fn plan(report: &PlanReport) -> MovePlan {
    let findings = report.findings.iter().take(FINDINGS_KEPT).map(|finding| MoveFinding {
        id: finding.id.into(),
        severity: finding.severity.to_string(),
        message: printable(&finding.message),
        fix: printable(&finding.fix),
    });
    MovePlan {
        verdict: report.verdict.to_string(),
        strategy: report.strategy.to_string(),
        new_pool: report.new_pool.as_deref().map(Into::into),
        // With maintenance windows the estimate includes the time until the next one, so it would
        // change the status at every plan.
        estimated_seconds: (report.estimated_seconds.filter(|_| report.windows.is_none()))
            .and_then(|seconds| seconds.try_into().ok()),
        windows: report.windows.and_then(|windows| windows.try_into().ok()),
        steps: report.steps.iter().take(STEPS_KEPT).map(|s| printable(&s.description)).collect(),
        findings: findings.collect(),
    }
}
