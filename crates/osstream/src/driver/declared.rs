//! Creates and follows Migration resources, whose moves the operator drives.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use osstream_api::v1alpha1::{Migration, MigrationPhase, Move};
use osstream_cluster::{Error, Live, Patience, Store};
use osstream_core::migration::{End, Goal, Phase, Record, Stop};
use osstream_core::model::{Key, ObjectRef};
use osstream_core::plan::{Intent, PoolName};
use osstream_core::text::shell_word;
use osstream_engine::{Ending, Observer};
use serde_json::json;

use crate::driver::{self, Summary};
use crate::failure::{Exit, Failure, Result};
use crate::output::progress::Progress;
use crate::terminal;

const POLL: Duration = Duration::from_millis(500);
/// After this long without a Lease renewal, no operator is assumed to be running. When its leader
/// is killed, the operator needs 45 s to take over its own Lease and then the record's.
const OPERATOR_MISSING: Duration = Duration::from_secs(75);

/// Creates a Migration for these pools, unless an identical one exists.
pub async fn declare(
    live: &Live,
    (pools, given): (&[ObjectRef], &[PoolName]),
    account: &str,
    intent: &Intent,
    finish: bool,
) -> Result<Key> {
    let home = |pool: &ObjectRef| Record::home_of(&pool.key()).namespace;
    let Some(first) = pools.first().filter(|first| pools.iter().all(|p| home(p) == home(first)))
    else {
        let cause = "a Migration moves the pools of one namespace";
        return Err(Failure::usage(cause, "run the command once for each"));
    };
    let name_of =
        |pool: &ObjectRef| match given.iter().find(|it| it.is_selector() && it.matches(pool)) {
            Some(selector) => selector.to_string(),
            None => format!("{}/{}", pool.kind.to_lowercase(), pool.name),
        };
    let names = pools.iter().map(name_of);
    let spec = osstream_operator::spec_of(names.collect(), account, intent, finish)
        .map_err(|error| Failure::new(Exit::Usage, error.to_string()))?;
    let name = format!("{:.180}-{:.60}", first.name, intent.to).to_ascii_lowercase();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let key = Key::new(home(first), name.trim_matches('-'));
    let migration = json!(Migration::new(&key.name, spec));
    match live.declare(&key, &migration).await? {
        Some(other) if !says_the_same(&other, &migration) => Err(Failure::usage(
            format!("Migration {key} exists, with other options"),
            format!("change it with `{}`, or delete it", kubectl("edit", &key)),
        )),
        _ => Ok(key),
    }
}

/// The API server stores `1.0` as `1`, so both are compared as the kind's own type.
fn says_the_same(one: &serde_json::Value, other: &serde_json::Value) -> bool {
    let spec = |value: &serde_json::Value| {
        serde_json::from_value::<Migration>(value.clone()).ok().map(|migration| migration.spec)
    };
    spec(one) == spec(other)
}

pub fn kubectl(verb: &str, key: &Key) -> String {
    format!("kubectl -n {} {verb} osmig {}", shell_word(&key.namespace), shell_word(&key.name))
}

pub fn resource_of(store: &Store, record: &Record) -> Option<Key> {
    record.owner.as_ref().map(|owner| store.key().sibling(owner.name.clone()))
}

/// If the record's Migration was force-deleted, removes it as the owner, so that the command line
/// can drive the record.
pub async fn unless_orphaned(live: &Live, store: &Store, record: Record) -> Result<Record> {
    let Some((key, owner)) = resource_of(store, &record).zip(record.owner.as_ref()) else {
        return Ok(record);
    };
    match live.migration(&key).await {
        Ok(Some(found)) if found["metadata"]["uid"] == *owner.uid => Ok(record),
        Err(Error::Forbidden { .. }) => Ok(record),
        Err(error) => Err(error.into()),
        Ok(_) => {
            terminal::tell(&format!(
                "Migration {key} is gone, so the operator no longer drives this."
            ));
            driver::update(store, |record| Ok(record.disowned())).await
        }
    }
}

/// Fails if the Migration's spec pauses the move. The spec may come from Git, so a command must not
/// override it.
pub fn require_not_held(store: &Store, record: &Record) -> Result<()> {
    let holds = record.owner.as_ref().is_some_and(|owner| owner.holds);
    match resource_of(store, record).filter(|_| holds) {
        Some(key) => Err(Failure {
            fix: Some(format!("change its spec, in Git or with `{}`", kubectl("edit", &key))),
            ..Failure::new(Exit::Failed, format!("the spec of Migration {key} pauses the move"))
        }),
        None => Ok(()),
    }
}

/// Shows the operator's progress until the move ends or stops. If no operator drives the move, this
/// process does.
pub async fn follow(live: &Live, store: &Store, mut record: Record) -> Result<Summary> {
    let key = resource_of(store, &record).unwrap_or_default();
    let began_as_rollback = record.progress.goal == Goal::Rollback;
    let is_at_rest = until_interrupted(&key, watch(live, store, &key, &mut record)).await?;
    let policy = &record.plan.policy;
    // The operator runs hooks and calls with the rights of the Migration's ServiceAccount, and only
    // to allowed URLs. This process cannot enforce either, so it must not take over.
    if !is_at_rest && (!policy.hooks.is_empty() || policy.endpoints().next().is_some()) {
        return Err(Failure {
            fix: Some(format!(
                "see `{}`; if you delete the Migration, you can drive the move from the command line",
                kubectl("describe", &key)
            )),
            ..Failure::new(
                Exit::Failed,
                format!(
                    "no operator drives Migration {key}, and only the operator may run its hooks and calls"
                ),
            )
        });
    } else if !is_at_rest {
        terminal::tell("No operator is driving the migration, so this command takes over.");
        let view = live.open_for(&record.plan).await?;
        view.preflight(&record).await?;
        let lease = driver::acquire(store, Patience::Refuse).await?;
        return driver::drive(view, Some(lease), store.read().await?, Default::default()).await;
    }
    let progress = &record.progress;
    let ending = match &progress.stopped {
        Some(stop) => Ending::Ended(End::Stopped(stop.clone())),
        None if progress.phase == Phase::RolledBack && !began_as_rollback => {
            let asked = Stop { reason: "a rollback was requested".into(), ..Stop::default() };
            record.progress.turned_back.get_or_insert(asked);
            Ending::Ended(End::Reached(Phase::RolledBack))
        }
        None => Ending::Ended(End::Reached(progress.phase)),
    };
    driver::conclude(Some(Ok(ending)), &record, began_as_rollback)
}

/// Polls the record until the move ends or stops. Returns false if nobody is driving it.
async fn watch(live: &Live, store: &Store, key: &Key, record: &mut Record) -> Result<bool> {
    let pool = record.owner.as_ref().map(|owner| owner.pool.clone()).unwrap_or_default();
    let (mut progress, mut renewal) = (Progress::new(), (None, Instant::now()));
    while !record.needs_no_driver() {
        tokio::time::sleep(POLL).await;
        let stored = store.read().await;
        let mirrored = mirrored(live, key, &pool).await;
        match stored {
            Ok(stored) if stored.id == record.id => *record = stored,
            Err(error) if error.is_transient() => renewal.1 = Instant::now(),
            // The operator deletes the record of an ended move once the Migration's status shows
            // the result.
            Ok(_) | Err(Error::RecordLost(_)) => {
                let lost = || Failure::from(Error::RecordLost(store.key().clone()));
                let end = mirrored.clone().ok_or_else(lost)?;
                record.progress.phase = match end.phase {
                    MigrationPhase::Finished => Phase::Finished,
                    MigrationPhase::RolledBack => Phase::RolledBack,
                    _ => return Err(lost()),
                };
                record.progress.paused = false;
                record.progress.turned_back = (end.turned_back).map(|why| Stop {
                    reason: why.reason,
                    details: why.details,
                    objects: vec![],
                });
            }
            Err(error) => return Err(Failure { exit: Exit::Failed, ..error.into() }),
        }
        progress.record(record, Timestamp::now());
        let Move { progress: count, waiting_for, .. } = mirrored.unwrap_or_default();
        progress.relay(count, &waiting_for, Timestamp::now());
        match store.last_renewal().await {
            Ok(time) if time != renewal.0 => renewal = (time, Instant::now()),
            Ok(_) if renewal.1.elapsed() > OPERATOR_MISSING => return Ok(record.needs_no_driver()),
            _ => {}
        }
    }
    Ok(true)
}

async fn mirrored(live: &Live, key: &Key, pool: &str) -> Option<Move> {
    let migration: Migration = serde_json::from_value(live.migration(key).await.ok()??).ok()?;
    migration.status?.moves.into_iter().find(|each| each.pool == pool)
}

/// The active Migration, if any, that will move this pool to this stream.
pub async fn claimant(live: &Live, pool: &ObjectRef, to: &str) -> Result<Option<Key>> {
    use MigrationPhase::{AwaitingApproval, Paused, Pending, Running};
    let home = Record::home_of(&pool.key());
    let names = |name: &String| name.parse::<PoolName>().is_ok_and(|name| name.matches(pool));
    let claims = |migration: &Migration| {
        let phase = migration.status.as_ref().and_then(|status| status.phase);
        matches!(phase, None | Some(Pending | Running | Paused | AwaitingApproval))
            && migration.metadata.deletion_timestamp.is_none()
            && migration.spec.to == to
            && migration.spec.pools.iter().any(names)
    };
    let all = live.migrations(&home.namespace).await?.into_iter();
    let found = all.filter_map(|each| serde_json::from_value(each).ok()).find(claims);
    Ok(found.and_then(|migration| migration.metadata.name).map(|name| home.sibling(name)))
}

/// Follows a Migration by its status alone, until all its pools have moved. Returns its message.
pub async fn follow_all(live: &Live, key: &Key) -> Result<String> {
    until_interrupted(key, watch_status(live, key)).await
}

async fn until_interrupted<T>(key: &Key, watch: impl Future<Output = Result<T>>) -> Result<T> {
    terminal::tell(&format!("The operator drives this, for Migration {key}; following it."));
    tokio::select! {
        result = watch => result,
        () = driver::interruption() => {
            Err(Failure::new(Exit::Interrupted, "interrupted; the operator continues the migration"))
        }
    }
}

async fn watch_status(live: &Live, key: &Key) -> Result<String> {
    use MigrationPhase::*;
    let (mut progress, started) = (Progress::new(), Instant::now());
    let failure = |cause: &str| Failure {
        fix: Some(format!("see `{}`", kubectl("describe", key))),
        ..Failure::new(Exit::Failed, format!("Migration {key}: {cause}"))
    };
    loop {
        tokio::time::sleep(POLL).await;
        let found = match live.migration(key).await {
            Err(error) if error.is_transient() => continue,
            found => found?.ok_or_else(|| failure("it was deleted"))?,
        };
        let status = serde_json::from_value::<Migration>(found).ok().and_then(|found| found.status);
        let status = status.unwrap_or_default();
        let message = status.message.unwrap_or_default();
        match status.phase {
            None if started.elapsed() > OPERATOR_MISSING => {
                return Err(failure("no operator has started on it"));
            }
            None => {}
            Some(Pending | Running | Paused | AwaitingApproval | RollingBack) => {
                progress.relay(status.progress, &[message], Timestamp::now());
            }
            Some(Provisioned | Migrated | Finished) => return Ok(message),
            Some(_) => return Err(failure(&message)),
        }
    }
}
