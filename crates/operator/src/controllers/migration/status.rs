//! A Migration as a whole: its phase, its message and its conditions.

use osstream_api::v1alpha1::{
    Migration, MigrationPhase, MigrationStatus, Move, MoveCause, MoveRecord, condition,
};
use osstream_cluster::Error;
use osstream_core::plan::UsageError;

use super::moves::is_complete;
use super::spec::is_set;
use crate::conditions::{Cause, Conditions, printable};
use crate::context::HasConditions;

/// What keeps a Migration from doing as its spec says, other than its record.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Problem {
    /// The phase to report for the Migration. `None` if a move continues despite the problem.
    phase: Option<MigrationPhase>,
    cause: Cause,
}

impl Problem {
    pub fn new(phase: MigrationPhase, reason: &'static str, message: impl ToString) -> Self {
        Self { phase: Some(phase), cause: Cause::new(reason, message) }
    }

    pub fn without_phase(reason: &'static str, message: impl ToString) -> Self {
        Self { phase: None, cause: Cause::new(reason, message) }
    }

    pub fn message(&self) -> &str {
        &self.cause.message
    }
}

impl From<UsageError> for Problem {
    fn from(UsageError { cause, fix }: UsageError) -> Self {
        Self::new(MigrationPhase::Blocked, "CannotPlan", format!("{cause}; {fix}"))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        use MigrationPhase::{Blocked, Refused};
        let advised = |fix: Option<&str>| match fix {
            Some(fix) => format!("{error}; {fix}"),
            None => error.to_string(),
        };
        match &error {
            Error::Driven { .. } => Self::without_phase("DrivenElsewhere", &error),
            Error::Forbidden { denied, cluster } => {
                let denied = denied.join("; ");
                let message = format!("in {cluster} the Migration's account may not {denied}");
                Self::new(Refused, "AccountNotAllowed", message)
            }
            Error::OutOfReach(_) => Self::new(Refused, "AddressNotAllowed", advised(error.fix())),
            Error::Record(_) => Self::new(Refused, "RecordUnreadable", &error),
            // The fixes for these errors name command-line options, so they are left out.
            Error::Kubeconfig { .. } | Error::Unreachable { .. } | Error::Refused { .. } => {
                Self::new(Blocked, "RequestFailed", &error)
            }
            _ => Self::new(Blocked, "RequestFailed", advised(error.fix())),
        }
    }
}

pub(super) fn of(
    migration: &Migration,
    moves: Vec<Move>,
    problem: Option<Problem>,
) -> MigrationStatus {
    use MigrationPhase::*;
    let spec = &migration.spec;
    let is_active = |each: &&Move| each.record.is_some() && !is_complete(each);
    let current = (moves.iter().find(|each| each.phase == RollingBack))
        .or_else(|| moves.iter().find(is_active))
        .or_else(|| moves.iter().find(|each| !is_complete(each)));
    let has = |phase| moves.iter().any(|each| each.phase == phase);
    let has_records = moves.iter().any(|each| each.record.is_some());
    let phase = match (problem.as_ref().and_then(|problem| problem.phase), current) {
        (Some(phase), _) => phase,
        (_, Some(each)) if each.record.is_some() || each.phase == Stopped => each.phase,
        (_, Some(_)) if is_set(spec.rollback) && !has_records => RolledBack,
        (_, Some(each)) if each.phase == Pending && is_set(spec.paused) => Paused,
        (_, Some(each)) => each.phase,
        (_, None) => [Provisioned, Migrated].into_iter().find(|p| has(*p)).unwrap_or(Finished),
    };
    let wanted: &[_] = match () {
        () if is_set(spec.rollback) => &[RolledBack],
        () if is_set(spec.finish) => &[Finished],
        () => &[Provisioned, Migrated, Finished],
    };

    let words = describe(phase, current, &spec.to);
    let failure = current.and_then(|each| match (&each.stopped, &each.turned_back) {
        (Some(stop), _) => Some(Cause::new("Stopped", sentence(each, stop))),
        (_, Some(stop)) => Some(Cause::new("TurnedBack", sentence(each, stop))),
        _ => None,
    });
    let too_late = (is_set(spec.rollback) && !has_records && has(Finished)).then(|| {
        Cause::new("TooLate", "a pool that has finished cannot be rolled back; migrate it back")
    });
    let problems: Vec<_> =
        problem.map(|problem| problem.cause).into_iter().chain(failure).chain(too_late).collect();
    let message = Cause::of_all(&problems).map_or(words.clone(), |cause| cause.message);
    let record = current.and_then(|each| each.record.as_ref());
    let is_ready = wanted.contains(&phase) && problems.iter().all(|p| p.reason == "TurnedBack");
    let only_in = |own, reason| match phase == own {
        true => Cause::new(reason, &words),
        false => Cause::new("AsExpected", ""),
    };
    let mut conditions = Conditions::after(migration.conditions(), migration.metadata.generation)
        .with(condition::READY, is_ready, Cause::new("", &message))
        .with(condition::PROGRESSING, matches!(phase, Running | RollingBack), Cause::new("", ""))
        .with(
            condition::AWAITING_APPROVAL,
            phase == AwaitingApproval,
            only_in(AwaitingApproval, "StagePassed"),
        )
        .with(condition::ROLLED_BACK, phase == RolledBack, only_in(RolledBack, "Undone"))
        .degraded_by(&problems)
        .build();
    // Each new reason causes an Event, so Ready and Progressing record every phase and every step
    // of a stage.
    for each in conditions.iter_mut().filter(|each| each.reason.is_empty()) {
        each.reason = match (&*each.type_, &*each.status, record) {
            (condition::READY, ..) => format!("{phase:?}"),
            (_, "True", Some(record)) => camel_case(&step(record)),
            _ => "AtRest".into(),
        };
    }
    let counted = current.and_then(|each| each.progress.clone());
    let progress: Vec<_> = record.map(step).into_iter().chain(counted).collect();
    MigrationStatus {
        observed_generation: migration.metadata.generation,
        phase: Some(phase),
        pool: current.map(|each| each.pool.clone()),
        progress: (!progress.is_empty()).then(|| progress.join(", ")),
        message: Some(printable(&message)),
        conditions,
        moves,
    }
}

fn step(record: &MoveRecord) -> String {
    match (record.stage, &record.step) {
        (Some(stage), Some(step)) => format!("stage {stage} {step}"),
        _ => record.phase.clone(),
    }
}

fn camel_case(words: &str) -> String {
    let capital = |word: &str| {
        let (first, rest) = word.split_at_checked(1).unwrap_or_default();
        first.to_ascii_uppercase() + rest
    };
    words.split([' ', '-']).map(capital).collect()
}

fn sentence(each: &Move, MoveCause { reason, details }: &MoveCause) -> String {
    let details: String = details.iter().map(|detail| format!("; {detail}")).collect();
    format!("{}: {reason}{details}", each.pool)
}

fn describe(phase: MigrationPhase, current: Option<&Move>, to: &str) -> String {
    let pool = current.map_or("", |each| &each.pool);
    let record = current.and_then(|each| each.record.as_ref());
    match (phase, current.and_then(|each| each.waiting_for.first())) {
        (MigrationPhase::AwaitingApproval, _) => {
            let stage = record.and_then(|record| record.stage).unwrap_or_default();
            format!("{pool} has passed stage {stage}; set spec.approved to {{{pool}: {stage}}}")
        }
        (MigrationPhase::Paused, _) => format!("{pool} is paused"),
        (MigrationPhase::Provisioned, _) => format!("the new nodes are ready on {to}"),
        (MigrationPhase::Migrated, _) => {
            format!(
                "everything has moved to {to}; spec.finish ends it, and spec.rollback undoes it"
            )
        }
        (MigrationPhase::Finished, _) => format!("every pool is on {to}"),
        (MigrationPhase::RolledBack, _) => {
            "the move was rolled back; any change of the spec retries it".into()
        }
        (_, Some(wait)) => format!("{pool}: {wait}"),
        _ => format!("{pool}: {}", record.map_or("not begun".into(), step)),
    }
}
