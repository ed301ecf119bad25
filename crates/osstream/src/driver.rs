//! Runs a migration against a live cluster, and says how it ended.

mod consent;
pub mod declared;

use osstream_cluster::{Auditor, Lease, LiveWorld, Notifier, Patience, Store, View};
use osstream_core::migration::{End, Goal, Phase, Record, Refusal, SideBySide, Stepper, Work};
use osstream_core::text::{shell_word, some_of};
use osstream_engine::{Commit, Ending};
use schemars::JsonSchema;
use serde::Serialize;

use self::consent::Guarded;
pub use self::consent::{CallArgs, Consent};
use crate::failure::{Exit, Failure, Result};
use crate::output::progress::Progress;
use crate::process::stop_signal;
use crate::terminal;

/// Where a migration stands.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The pools that it moves.
    pools: Vec<String>,
    /// The pools that take their pods, in a move side by side.
    new_pools: Vec<String>,
    /// The stream or image that it moves to; null for a drain.
    to: Option<String>,
    /// The phase in which the command left it.
    phase: Phase,
    /// The state and the next step, as a sentence for people.
    pub message: String,
}

pub async fn acquire(store: &Store, patience: Patience) -> Result<Lease> {
    Ok(Lease::acquire(store, patience, tell_of_last_driver).await?)
}

pub fn tell_of_last_driver(holder: &str) {
    terminal::tell(&format!("The last driver was {holder}; making sure that it has ended."))
}

/// Edits the stored record, and retries if another process wrote it first.
pub async fn update(store: &Store, edit: impl Fn(&Record) -> Result<Record>) -> Result<Record> {
    let mut record = store.read().await?;
    loop {
        let next = edit(&record)?;
        match store.commit(&next).await? {
            Commit::Stored => return Ok(next),
            Commit::Superseded(stored) => record = *stored,
        }
    }
}

/// Takes the Lease first, so that a refused second driver has changed nothing.
pub async fn take_over(
    store: &Store,
    edit: impl Fn(&Record) -> Result<Record>,
) -> Result<(Lease, Record)> {
    let lease = acquire(store, Patience::Refuse).await?;
    match update(store, edit).await {
        Ok(record) => Ok((lease, record)),
        Err(failure) => {
            lease.release().await;
            Err(failure)
        }
    }
}

/// Removes the record of a rolling move that has ended or stopped.
pub async fn abandon(store: &Store) -> Result<()> {
    let edit = |record: &Record| {
        record
            .abandon()
            .ok_or_else(|| refused(record, "close", &Refusal::NotMigrated(record.progress.phase)))
    };
    take_over(store, edit).await?.0.release().await;
    Ok(())
}

pub fn refused(record: &Record, verb: &str, refusal: &Refusal) -> Failure {
    Failure::new(Exit::Failed, format!("cannot {verb} {}: {refusal}", some_of(record.plan.pools())))
}

/// Drives the record to its goal. Any other end is a failure that says how to go on.
pub async fn drive(
    view: View,
    lease: Option<Lease>,
    mut record: Record,
    consent: Consent,
) -> Result<Summary> {
    let began_as_rollback = record.progress.goal == Goal::Rollback;
    let notifier = Notifier::new(&view, |cause| terminal::tell(&format!("warning: {cause}")));
    let auditor = Auditor::start(lease.as_ref(), &record).await;
    let world = LiveWorld::follow(view.for_driver_of(&record), lease);
    let mut guarded = Guarded::new(world, consent, &record);
    let (mut stepper, mut observers) = (Stepper::default(), (Progress::new(), (notifier, auditor)));
    let run = async {
        guarded.admit(&record)?;
        osstream_engine::drive(&mut guarded, &mut stepper, &mut record, &mut observers).await
    };
    let ending = tokio::select! {
        ending = run => Some(ending),
        () = interruption() => None,
    };
    let (progress, (notifier, mut auditor)) = observers;
    drop(progress);
    auditor.close().await;
    guarded.world.close().await;
    notifier.close().await;
    conclude(ending, &record, began_as_rollback)
}

/// `ending` is `None` after an interruption.
pub fn conclude(
    ending: Option<std::result::Result<Ending, osstream_cluster::Error>>,
    record: &Record,
    began_as_rollback: bool,
) -> Result<Summary> {
    let unfinished = |exit, cause: String| Failure {
        fix: Some(next_steps(record)),
        ..Failure::new(exit, cause)
    };
    match ending {
        Some(Ok(Ending::Ended(End::Reached(_)))) => match record.progress.turned_back.clone() {
            Some(stop) if !began_as_rollback => Err(Failure {
                details: stop.details,
                ..Failure::new(Exit::Failed, format!("rolled back: {}", stop.reason))
            }),
            _ => Ok(summary(record)),
        },
        Some(Ok(Ending::Ended(End::Stopped(stop)))) => Err(Failure {
            details: stop.details,
            ..unfinished(Exit::Failed, format!("stopped: {}", stop.reason))
        }),
        Some(Ok(Ending::HandedOver)) => Err(Failure::new(
            Exit::Failed,
            "the migration is being rolled back by another osstream",
        )),
        // Exit code 2 promises that nothing was changed, which is no longer true.
        Some(Err(error)) => Err(Failure { exit: Exit::Failed, ..error.into() }),
        None => Err(unfinished(
            Exit::Interrupted,
            format!("interrupted while {}", record.progress.phase),
        )),
    }
}

async fn interruption() {
    match stop_signal() {
        Ok(stop) => stop.await,
        // The signal then ends the process, which is safe at any moment.
        Err(_) => std::future::pending().await,
    }
}

fn pool_argument(record: &Record) -> String {
    record.plan.pools().first().map(|pool| shell_word(&pool.to_string())).unwrap_or_default()
}

fn next_steps(record: &Record) -> String {
    let pool = pool_argument(record);
    match (&record.plan.work, record.progress.phase) {
        (Work::Drain(_), _) if record.progress.restoring.is_some() => {
            "remove the cause, and run the same command".into()
        }
        (Work::Rolling(_), _) if record.progress.paused => {
            format!(
                "it is paused, and rolled nodes cannot go back: `osstream resume {pool}` continues"
            )
        }
        _ if record.progress.restoring.is_some() => {
            format!(
                "`osstream rollback {pool}` undoes the move; once the cause is removed, `osstream resume {pool}` continues"
            )
        }
        (Work::Drain(_), _) => {
            "the nodes stay cordoned: run the same command to continue, or `kubectl uncordon` them"
                .into()
        }
        _ if record.progress.paused => {
            format!(
                "it is paused: `osstream resume {pool}` continues, and `osstream rollback {pool}` undoes it"
            )
        }
        (Work::Rolling(_), _) if !record.plan.is_staged() => {
            format!(
                "{} continues by itself; run the same command to follow it",
                record.plan.pool_api().info().controller
            )
        }
        _ if record.progress.goal == Goal::Rollback => {
            format!("`osstream rollback {pool}` continues from here")
        }
        (_, Phase::Provisioning | Phase::Provisioned) => format!(
            "nothing has been cordoned; run the same command to continue, or `osstream rollback {pool}` to undo it"
        ),
        (_, Phase::Finishing)
            if record.progress.stopped.is_none()
                && (record.progress.side_by_side.is_removing() || !record.plan.watched) =>
        {
            "run the same command to continue".into()
        }
        _ => format!("run the same command to continue, or `osstream rollback {pool}` to undo it"),
    }
}

pub fn summary(record: &Record) -> Summary {
    let (plan, pool) = (&record.plan, pool_argument(record));
    let new_pools: std::collections::BTreeSet<_> =
        plan.handovers().iter().map(|h| h.new.to_string()).collect();
    let (old, new) = (some_of(plan.pools()), some_of(&new_pools));
    let to = plan.to().map(ToString::to_string);
    let stream = to.as_deref().unwrap_or_default();
    let kept = match record.progress.side_by_side.kept_nodes().len() {
        0 => None,
        nodes => Some(osstream_core::text::count(nodes, "node")),
    };
    let deletions =
        plan.handovers().iter().filter_map(|it| it.groups.as_ref()?.deletion.as_deref());
    let deletions = deletions.collect::<Vec<_>>().join("; ");
    let message = match (&plan.work, record.progress.phase) {
        _ if record.progress.paused => {
            format!("The migration of {old} is paused. `osstream resume {pool}` continues.")
        }
        (Work::Drain(_), _) => {
            "The nodes are cordoned and empty, and every workload is as ready as before.".into()
        }
        (_, Phase::RolledBack) if plan.handovers().iter().any(|it| it.starts_empty) => format!(
            "The migration of {old} is rolled back. {new} is empty, and stays cordoned until you delete it or migrate again."
        ),
        (_, Phase::RolledBack) => format!("The migration of {old} is rolled back."),
        (Work::InPlace(_), Phase::Migrated) => format!(
            "Every node of {old} runs {stream}. `osstream finish {pool}` clears the record; until then `osstream rollback {pool}` goes back."
        ),
        (Work::Rolling(_) | Work::InPlace(_), Phase::Finished) => {
            format!("Every node of {old} runs {stream}.")
        }
        (Work::Rolling(_), Phase::Migrated) => {
            format!(
                "Every node of {old} runs {stream}. `osstream finish {pool}` clears the record."
            )
        }
        (_, Phase::Provisioned) => format!(
            "{new} is ready on {stream}, and nothing is cordoned. Run `migrate` without --provision-only to move the pods."
        ),
        (_, Phase::Migrated) if !deletions.is_empty() => format!(
            "The pods have left {old} for {new}. `osstream finish {pool}` checks again, and says how to delete {old}; \
             until then `osstream rollback {pool}` goes back."
        ),
        (_, Phase::Finished) if !deletions.is_empty() => match kept {
            None => format!(
                "{new} has replaced {old}, whose nodes are empty and cordoned. Delete them with: {deletions}"
            ),
            Some(kept) => format!(
                "{old} still has {kept} in use, so do not delete it. Remove only its cordoned nodes."
            ),
        },
        (_, Phase::Migrated) => format!(
            "The pods have left {old} for {new}, on {stream}. `osstream finish {pool}` deletes the emptied nodes; \
             until then `osstream rollback {pool}` goes back."
        ),
        (Work::SideBySide(SideBySide { keep: Some(_), .. }), Phase::Finished)
            if let Some(kept) = kept =>
        {
            format!("{new} runs {stream}, and {old} is down to {kept} for the kept pods.")
        }
        (_, Phase::Finished) => format!("{new} has replaced {old}, on {stream}."),
        (_, phase) => format!("The migration of {old} is {phase}."),
    };
    Summary {
        pools: plan.pools().iter().map(ToString::to_string).collect(),
        new_pools: new_pools.into_iter().collect(),
        to,
        phase: record.progress.phase,
        message,
    }
}
