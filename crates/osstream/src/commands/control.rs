//! `osstream pause`, `resume`, `approve`, `rollback` and `finish`. Each edits the migration's
//! record. A driver then acts on the edit: either one that is already running, or this process.

use clap::Args;
use osstream_cluster::{Error, Lease, Live, Patience, Store, View};
use osstream_core::finding::Waiver;
use osstream_core::migration::{Record, Refusal};
use osstream_core::model::Snapshot;
use osstream_core::plan::{PoolName, find_records};
use osstream_core::text::some_of;

use super::migrate::Log;
use crate::args::{Format, RunArgs, SourceArgs};
use crate::driver::{self, CallArgs, Consent, declared};
use crate::failure::{Exit, Failure, Result};
use crate::{source, terminal};

#[derive(Args)]
pub struct PoolArgs {
    /// The old or the new pool, as NAME, NAMESPACE/NAME or KIND/NAME
    pool: PoolName,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: PoolArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    calls: CallArgs,
}

struct Migration {
    live: Live,
    store: Store,
    record: Record,
}

impl Migration {
    /// The migration of the named pool. The inner error says that there is none, and whether that
    /// is because a finished migration has replaced the pool.
    async fn find(
        source: &SourceArgs,
        target: &PoolArgs,
    ) -> Result<std::result::Result<Self, bool>> {
        let live = source.connect("leave out -f").await?;
        let selection = source.select(std::slice::from_ref(&target.pool), None);
        let known = source::inventory(&live, &selection).await?;
        let mut records = find_records(&known, &selection)?;
        match records.pop() {
            Some((key, record)) if records.is_empty() => {
                let store = live.store(key);
                let record = declared::unless_orphaned(&live, &store, record).await?;
                Ok(Ok(Self { store, live, record }))
            }
            Some(last) => {
                let pools =
                    records.iter().chain([&last]).flat_map(|(_, record)| record.plan.pools());
                let cause = format!("{} is part of several migrations", target.pool);
                Err(Failure::usage(cause, format!("name one of: {}", some_of(pools))))
            }
            None => Ok(Err(selection
                .pools(&known)?
                .iter()
                .all(|(_, pool)| !pool.is_called(&target.pool)))),
        }
    }

    async fn require(source: &SourceArgs, target: &PoolArgs) -> Result<Self> {
        Self::find(source, target).await?.map_err(|is_replaced| none_under_way(target, is_replaced))
    }

    /// For a record that the operator drives: edits it, and follows it to its end.
    async fn direct(
        &self,
        options: &Options,
        (verb, seen): (&str, &Snapshot),
        edit: impl Fn(&Record, &Snapshot, &[Waiver]) -> std::result::Result<Record, Refusal>,
    ) -> Result {
        declared::require_not_held(&self.store, &self.record)?;
        let edit = |record: &Record| {
            let next = edit(record, seen, &options.run.accept)
                .map_err(|why| driver::refused(record, verb, &why))?;
            with_options(next, options)
        };
        let record = driver::update(&self.store, edit).await?;
        let mut log = Log::new(options.target.output);
        let result = declared::follow(&self.live, &self.store, record).await;
        let result = result.and_then(|summary| log.reached(summary)).map(|()| Exit::Done);
        log.close(result)
    }

    /// Reads the cluster, for a command that may have to drive the migration itself.
    async fn view(&self, options: &Options) -> Result<(View, Consent)> {
        let consent = match self.record.owner {
            None => Consent::ask(&self.record.plan.policy, &Default::default(), &options.calls)?,
            Some(_) => Consent::default(),
        };
        Ok((self.live.open_for(&self.record.plan).await?, consent))
    }
}

fn none_under_way(target: &PoolArgs, is_replaced: bool) -> Failure {
    let fix = match is_replaced {
        true => "its migration has finished; the way back is `osstream migrate` to the old stream",
        false => "`osstream status` lists the migrations that are under way",
    };
    Failure::usage(format!("no migration of {} is under way", target.pool), fix)
}

fn with_options(mut record: Record, options: &Options) -> Result<Record> {
    record.plan.timeouts = options.run.timeouts(record.plan.timeouts);
    record.plan.adopt_safeguards(&options.run.policy()).map_err(|fixed| {
        Failure::usage(
            format!("an earlier release began this migration, so {} cannot change", fixed.option),
            "leave it out",
        )
    })?;
    Ok(record)
}

async fn drive(
    target: &PoolArgs,
    view: View,
    lease: Lease,
    record: Record,
    consent: Consent,
) -> Result {
    let mut log = Log::new(target.output);
    let result = driver::drive(view, Some(lease), record, consent).await;
    let result = result.and_then(|summary| log.reached(summary)).map(|()| Exit::Done);
    log.close(result)
}

fn report(target: &PoolArgs, record: &Record) -> Result {
    let mut log = Log::new(target.output);
    log.reached(driver::summary(record))?;
    log.close(Ok(Exit::Done))
}

/// Needs only the management cluster, so it works when the hosted one is in trouble.
pub async fn pause(source: &SourceArgs, target: &PoolArgs) -> Result {
    let Migration { live, store, .. } = Migration::require(source, target).await?;
    let known = match store.read().await?.plan.cluster() {
        Some(hosted) => live.pools_of(&hosted).await?,
        None => live.inventory(None).await?.pop().unwrap_or_default(),
    };
    let edit = |record: &Record| match record.obstacle_to_pause(&known) {
        Some(refusal) => Err(driver::refused(record, "pause", &refusal)),
        None => Ok(record.pause(&known, jiff::Timestamp::now())),
    };
    let record = driver::update(&store, edit).await?;
    live.pause_rolling_pool(&record).await?;
    report(target, &record)
}

pub async fn resume(source: &SourceArgs, options: &Options) -> Result {
    edit_and_drive(source, options, |record| Ok(record.resume(&options.run.accept))).await
}

pub async fn approve(source: &SourceArgs, options: &Options) -> Result {
    let edit =
        |record: &Record| record.approve().map_err(|why| driver::refused(record, "approve", &why));
    edit_and_drive(source, options, edit).await
}

/// Edits the record, and drives it unless a driver is there already.
async fn edit_and_drive(
    source: &SourceArgs,
    options: &Options,
    edit: impl Fn(&Record) -> Result<Record>,
) -> Result {
    let migration = Migration::require(source, &options.target).await?;
    let edit = |record: &Record| with_options(edit(record)?, options);
    if let Some(key) = declared::resource_of(&migration.store, &migration.record) {
        declared::require_not_held(&migration.store, &migration.record)?;
        let record = driver::update(&migration.store, edit).await?;
        terminal::tell(&format!("The operator continues Migration {key}."));
        return report(&options.target, &record);
    }
    let (view, consent) = migration.view(options).await?;
    view.preflight(&edit(&migration.record)?).await?;
    let record = driver::update(&migration.store, edit).await?;
    if record.progress.paused {
        return report(&options.target, &record);
    }
    match Lease::acquire(&migration.store, Patience::Refuse, driver::tell_of_last_driver).await {
        Ok(lease) => {
            drive(&options.target, view, lease, migration.store.read().await?, consent).await
        }
        // Another driver was waiting for this edit, and has continued or even finished since.
        Err(Error::Driven { .. } | Error::RecordLost(_)) => {
            terminal::tell(
                "The osstream process that was already running continues the migration.",
            );
            report(&options.target, &record)
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn rollback(source: &SourceArgs, options: &Options) -> Result {
    let migration = Migration::require(source, &options.target).await?;
    if migration.record.owner.is_some() {
        let seen = migration.live.pools_for(&migration.record.plan).await?;
        return migration.direct(options, ("roll back", &seen), Record::rollback).await;
    }
    let (view, consent) = migration.view(options).await?;
    let edit = |record: &Record| {
        let next = record.rollback(&view.snapshot, &options.run.accept);
        with_options(
            next.map_err(|refusal| driver::refused(record, "roll back", &refusal))?,
            options,
        )
    };
    view.preflight(&edit(&migration.record)?).await?;
    // A running `migrate` sees the record change and releases the Lease; a running `rollback` would
    // not.
    let patience = match migration.record.progress.goal {
        osstream_core::migration::Goal::Rollback => Patience::Refuse,
        _ => Patience::AwaitHandover,
    };
    driver::update(&migration.store, edit).await?;
    let lease = driver::acquire(&migration.store, patience).await?;
    let record = migration.store.read().await?;
    drive(&options.target, view, lease, record, consent).await
}

pub async fn finish(source: &SourceArgs, options: &Options) -> Result {
    let migration = match Migration::find(source, &options.target).await? {
        Ok(migration) => migration,
        Err(false) => return Err(none_under_way(&options.target, false)),
        Err(true) => {
            terminal::tell(&format!(
                "The migration of {} has finished already.",
                options.target.pool
            ));
            return Log::new(options.target.output).close(Ok(Exit::Done));
        }
    };
    if migration.record.progress.stopped.is_some() && migration.record.abandon().is_some() {
        driver::abandon(&migration.store).await?;
        terminal::tell(
            "The rolling move had stopped. Its record is closed, and the pool is as it was left.",
        );
        return Log::new(options.target.output).close(Ok(Exit::Done));
    }
    let (view, consent) = migration.view(options).await?;
    let edit = |record: &Record| {
        let next = record.finish(&view.snapshot, &options.run.accept);
        with_options(next.map_err(|refusal| driver::refused(record, "finish", &refusal))?, options)
    };
    let (record, next) = (&migration.record, edit(&migration.record)?);
    if record.owner.is_none() {
        view.preflight(&next).await?;
    }
    if !options.target.yes
        && !record.progress.side_by_side.is_removing()
        && terminal::is_interactive()
    {
        let pools = some_of(record.plan.pools());
        let question = match record.plan.handovers() {
            [first, ..] if !first.api.can().is_made_by_hand() => {
                format!("Delete the emptied nodes of {pools}? There is no rollback after that.")
            }
            _ => format!("End the migration of {pools}? It cannot be rolled back after that."),
        };
        terminal::confirm(&question, false)?;
    }
    if record.owner.is_some() {
        return migration.direct(options, ("finish", &view.snapshot), Record::finish).await;
    }
    let (lease, record) = driver::take_over(&migration.store, edit).await?;
    drive(&options.target, view, lease, record, consent).await
}
