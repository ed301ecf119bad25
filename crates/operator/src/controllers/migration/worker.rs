//! Reconciles one Migration until it has nothing left to do. Each pass starts from the stored
//! objects.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::PartialObjectMeta;
use kube::runtime::events::EventType;
use kube::runtime::reflector::{self, ObjectRef};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use osstream_api::v1alpha1::{Migration, MigrationPhase, Move};
use osstream_cluster::{Error, Live, Reach, Seal, Store};
use osstream_core::migration::{Goal, Owner, Record};
use osstream_core::model::Key;
use osstream_engine::Commit;
use tokio::task::{JoinHandle, LocalSet};

use super::drivers::{Activity, Drivers};
use super::edits::{self, DesiredSpec, EditRefused};
use super::spec::{self, is_set};
use super::status::{self, Problem};
use super::{ENTRY, FINALIZER, admission, has_finalizer, is_idle, moves, planning};
use crate::context::{Context, reconcile_span};
use crate::install::command_to_run_migrations;
use crate::requests::{error_message, set_finalizer};

const RETRY_SOON: Duration = Duration::from_secs(3);
/// A plan lists the whole cluster, and a blocker may stand for weeks.
const FIRST_REPLAN: Duration = Duration::from_secs(10);
const SLOWEST_REPLAN: Duration = Duration::from_secs(5 * 60);
/// How often the controller's cached Migration is checked for changes. This makes no request.
const CACHE_POLL: Duration = Duration::from_millis(250);

pub(super) struct Worker {
    pub context: Arc<Context>,
    pub key: Key,
    api: Api<Migration>,
    seal: Seal,
    /// The cluster, as the Migration's account.
    live: Rc<Live>,
    drivers: Drivers,
    last_plan: Option<LastPlan>,
    /// The generation that the last pass saw. Deletion raises it too.
    generation: Option<i64>,
    wake_at: Option<Instant>,
}

/// The last plan that started no move, kept to delay the next one.
struct LastPlan {
    generation: i64,
    at: Instant,
    good_for: Duration,
    problem: Option<Problem>,
}

/// On a thread of its own: planning a large cluster takes seconds, which the other controllers and
/// the renewal of the leader's Lease must not wait for.
pub(super) fn spawn(
    context: Arc<Context>,
    known: reflector::Store<Migration>,
    migration: Arc<Migration>,
) -> JoinHandle<()> {
    let runtime = tokio::runtime::Handle::current();
    let (alive, ended) = tokio::sync::oneshot::channel::<()>();
    // Not tokio's blocking pool: a worker can last for weeks, and name lookups need that pool.
    let started = std::thread::Builder::new().spawn(move || {
        let _alive = alive;
        // The thread works for this Migration alone, so the span can stay entered across awaits.
        let _span = reconcile_span(ENTRY.name, &*migration).entered();
        runtime.block_on(LocalSet::new().run_until(async {
            match Worker::new(context, &migration) {
                Ok(worker) => worker.run(&known).await,
                Err(error) => tracing::warn!("{error}"),
            }
        }))
    });
    if let Err(error) = started {
        tracing::warn!("cannot start a thread: {error}");
    }
    tokio::spawn(ended.map(drop))
}

impl Worker {
    fn new(context: Arc<Context>, migration: &Migration) -> Result<Self, Error> {
        let key = Key::new(migration.namespace().unwrap_or_default(), migration.name_any());
        let (account, settings) = (&migration.spec.service_account_name, &context.settings);
        let reach = Reach::Only(settings.allowed_urls.as_slice().into());
        Ok(Self {
            live: Live::acting_as(&settings.connection, &key.sibling(&**account), reach)?.into(),
            api: Api::namespaced(context.client.clone(), &key.namespace),
            seal: Seal {
                service_account: account.clone(),
                migration_uid: migration.uid().unwrap_or_default(),
            },
            context,
            key,
            drivers: Drivers::default(),
            last_plan: None,
            generation: None,
            wake_at: None,
        })
    }

    async fn run(mut self, known: &reflector::Store<Migration>) {
        let client = self.live.connection().client().clone();
        let records = Api::<PartialObjectMeta<ConfigMap>>::namespaced(client, &self.key.namespace);
        let changes = watcher(records, watcher::Config::default().labels(&self.seal.selector()));
        let changes = changes.default_backoff().filter(|event| std::future::ready(event.is_ok()));
        let mut changes = std::pin::pin!(changes.fuse());
        let (stop, changed) = (self.context.stop.clone(), self.drivers.changed.clone());
        let work = async {
            loop {
                while let Some(Some(_)) = changes.next().now_or_never() {}
                self.wake_at = Some(Instant::now() + SLOWEST_REPLAN);
                match self.pass().await {
                    Ok(true) => break,
                    Ok(false) => {}
                    Err(kube::Error::Api(status)) if status.code == 409 => continue,
                    Err(error) => {
                        tracing::warn!("{}", error_message(&error));
                        self.retry_soon();
                    }
                }
                tokio::select! {
                    Some(_) = changes.next() => {}
                    () = changed.notified() => {}
                    () = self.until_due(known) => {}
                }
            }
        };
        stop.run_until_cancelled(work).await;
        self.drivers.stop().await;
    }

    async fn until_due(&self, known: &reflector::Store<Migration>) {
        let reference = ObjectRef::new(&self.key.name).within(&self.key.namespace);
        let is_same = |copy: Arc<Migration>| {
            self.is_same_migration(&copy)
                && self.generation.is_none_or(|g| copy.metadata.generation <= Some(g))
        };
        loop {
            tokio::time::sleep(CACHE_POLL).await;
            let is_due = self.wake_at.is_some_and(|time| time <= Instant::now());
            if is_due || !known.get(&reference).is_some_and(is_same) {
                return;
            }
        }
    }

    fn is_same_migration(&self, migration: &Migration) -> bool {
        migration.metadata.uid.as_ref() == Some(&self.seal.migration_uid)
    }

    pub(super) fn wake_by(&mut self, time: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }

    /// Schedules another pass. Returns false, for callers that return whether they are done.
    pub(super) fn retry_soon(&mut self) -> bool {
        self.wake_by(Some(Instant::now() + RETRY_SOON));
        false
    }

    pub(super) fn drive(&mut self, store: &Store, record: &Record) {
        let due = self.drivers.ensure(&self.live, store, record);
        self.wake_by(due);
    }

    /// Whether nothing is left to do.
    async fn pass(&mut self) -> kube::Result<bool> {
        let found = self.api.get_opt(&self.key.name).await?;
        let Some(mut migration) = found.filter(|found| self.is_same_migration(found)) else {
            return Ok(true);
        };
        self.generation = migration.metadata.generation;
        if is_idle(&migration) {
            self.drivers.stop().await;
        }
        for warning in self.drivers.take_warnings() {
            let reason = "NotificationFailed";
            self.context.record_event(&migration, EventType::Warning, reason, &warning).await;
        }
        if is_idle(&migration) {
            return Ok(true);
        } else if migration.metadata.deletion_timestamp.is_some() {
            let is_free = self.release(&migration).await?;
            self.ensure_finalizer(&mut migration, !is_free).await?;
            return Ok(is_free);
        }
        let mut records = match self.records(&migration).await? {
            Ok(records) => records,
            Err(problem) => {
                self.wake_by(Some(Instant::now() + FIRST_REPLAN));
                let status = status::of(&migration, moves::stored(&migration), Some(problem));
                return self
                    .context
                    .write_status(&self.api, &migration, status)
                    .await
                    .map(|()| false);
            }
        };
        let mut moves =
            moves::current(&migration, &records.iter().map(|r| &r.1).collect::<Vec<_>>());
        let place = |record: &Record| moves.iter().position(|m| m.pool == moves::pool_of(record));
        records.sort_by_key(|(_, record)| place(record));
        let (spec, generation) = (migration.spec.clone(), self.generation.unwrap_or_default());
        let intent = spec::intent(&spec, &self.key.namespace);
        let desired = DesiredSpec { spec: &spec, generation, intent: &intent };

        let mut problem = self.follow(&desired, &mut records, &mut moves).await;
        // An ended record is released before the next one begins, and only after the status shows
        // its end.
        let (ended, open): (Vec<_>, Vec<_>) =
            records.into_iter().partition(|(_, record)| record.progress.phase.is_final());
        let mut has_records = !(ended.is_empty() && open.is_empty());
        if problem.is_none() && ended.is_empty() {
            match self.plan(&desired, &mut moves).await {
                Ok(Some((record, rehearsal))) => {
                    has_records = true;
                    self.ensure_finalizer(&mut migration, true).await?;
                    problem =
                        self.live.begin(&record, rehearsal.as_ref()).await.err().map(Problem::from);
                    self.last_plan = problem.is_some().then(|| LastPlan {
                        generation,
                        at: Instant::now(),
                        good_for: FIRST_REPLAN,
                        problem: problem.clone(),
                    });
                    self.retry_soon();
                }
                Ok(None) => {}
                Err(found) => problem = Some(found),
            }
        }
        self.ensure_finalizer(&mut migration, has_records).await?;
        let status = status::of(&migration, moves, problem);
        self.context.write_status(&self.api, &migration, status.clone()).await?;
        for (store, record) in ended {
            // Its driver may still be calling the webhooks, and must not find the record gone.
            if !self.drivers.is_running(store.key()) {
                let _ = store.commit(&record.disowned()).await;
            }
            self.retry_soon();
        }
        migration.status = Some(status);
        if is_idle(&migration) {
            self.wake_by(Some(Instant::now()));
        }
        Ok(false)
    }

    /// The Migration's records. The inner error says why they cannot be read or trusted.
    pub(super) async fn records(
        &mut self,
        migration: &Migration,
    ) -> kube::Result<Result<Vec<(Store, Record)>, Problem>> {
        if let Some(refusal) = admission::check(&self.context.client, migration).await? {
            self.drivers.stop().await;
            return Ok(Err(refusal));
        }
        Ok(match self.live.sealed_records(&self.key.namespace, &self.seal).await {
            Ok(records) => Ok(records.into_iter().filter(|(_, r)| r.owner.is_some()).collect()),
            Err(error) if error.is_transient() => return Err(kube::Error::Service(error.into())),
            Err(error @ Error::NotImpersonating(_)) => {
                let own = &self.context.settings.namespace;
                let command = command_to_run_migrations(&self.key.namespace, own);
                let message = format!("{error}; an administrator can allow it with `{command}`");
                Err(Problem::new(MigrationPhase::Refused, "NamespaceNotOpened", message))
            }
            Err(error) => Err(error.into()),
        })
    }

    /// Applies the spec to each record, starts its driver, and copies its state into `moves`.
    async fn follow(
        &mut self,
        desired: &DesiredSpec<'_>,
        records: &mut [(Store, Record)],
        moves: &mut [Move],
    ) -> Option<Problem> {
        let (mut problem, mut may_run, last) = (None, true, records.len().saturating_sub(1));
        for (at, (store, record)) in records.iter_mut().enumerate() {
            let waits_to_roll_back = is_set(desired.spec.rollback) && at < last;
            if !record.progress.phase.is_final() && !waits_to_roll_back {
                match self.apply_spec(desired, store, record).await {
                    Ok(None) => {}
                    Ok(Some(refusal)) => {
                        problem = Some(Problem::without_phase("SpecRefused", refusal))
                    }
                    Err(error) => {
                        self.retry_soon();
                        problem = Some(error.into());
                    }
                }
            }
            let mut activity = Activity::default();
            if !record.needs_no_driver() {
                let progress = &record.progress;
                if may_run || progress.paused || progress.goal == Goal::Rollback {
                    self.drive(store, record);
                }
                activity = self.drivers.activity(store.key());
                problem = problem.or(activity.problem.take());
            }
            if let Some(each) = moves.iter_mut().find(|each| each.pool == moves::pool_of(record)) {
                moves::mirror(each, store.key(), record, activity);
                may_run &= moves::is_complete(each);
            }
        }
        problem
    }

    /// Commits the spec's changes to the record. Returns the reason if part of the spec was
    /// refused.
    async fn apply_spec(
        &self,
        desired: &DesiredSpec<'_>,
        store: &Store,
        record: &mut Record,
    ) -> Result<Option<EditRefused>, Error> {
        let is_new =
            |r: &Record| r.owner.as_ref().is_some_and(|o| o.generation != desired.generation);
        let seen = match is_new(record) {
            true => self.live.pools_for(&record.plan).await?,
            false => Default::default(),
        };
        loop {
            let (mut next, refusal) = match is_new(record) && !record.progress.phase.is_final() {
                true => edits::apply_spec(record, desired, &seen),
                false => (record.clone(), None),
            };
            next = edits::approval(&next, desired.spec).unwrap_or(next);
            if next == *record {
                return Ok(refusal);
            }
            next.sequence = record.sequence + 1;
            if let Commit::Superseded(stored) = store.commit(&next).await? {
                *record = *stored;
                continue;
            }
            *record = next;
            if record.progress.paused {
                self.live.pause_rolling_pool(record).await?;
            }
            return Ok(refusal);
        }
    }

    /// The record to create, if the earlier pools have moved and nothing blocks the next.
    async fn plan(
        &mut self,
        desired: &DesiredSpec<'_>,
        moves: &mut [Move],
    ) -> Result<Option<(Record, Option<osstream_core::plan::Rehearsal>)>, Problem> {
        let mut waiting = moves.iter().filter(|each| !moves::is_complete(each)).peekable();
        if is_set(desired.spec.rollback)
            || waiting.peek().is_none()
            || !waiting.all(moves::is_unstarted)
        {
            return Ok(None);
        }
        let invalid = |cause| Problem::new(MigrationPhase::Invalid, "InvalidSpec", cause);
        let intent = desired.intent.as_ref().map_err(invalid)?;
        let last = self.last_plan.take().filter(|last| last.generation == desired.generation);
        let plan = match last {
            Some(last) if last.at.elapsed() < last.good_for => last,
            last => {
                let owner = Owner {
                    name: self.key.name.clone(),
                    uid: self.seal.migration_uid.as_str().into(),
                    service_account: self.seal.service_account.as_str().into(),
                    generation: desired.generation,
                    ..Owner::default()
                };
                let aim = (intent, spec::goal(desired.spec, intent));
                let next =
                    planning::next_record(&self.live, &self.key.namespace, owner, aim, moves);
                let problem = match next.await {
                    Ok(Some(record)) if !is_set(desired.spec.paused) => return Ok(Some(record)),
                    other => other.err(),
                };
                let good_for = last.map_or(FIRST_REPLAN, |l| (2 * l.good_for).min(SLOWEST_REPLAN));
                LastPlan { generation: desired.generation, at: Instant::now(), good_for, problem }
            }
        };
        self.wake_by(Some(plan.at + plan.good_for));
        self.last_plan.insert(plan).problem.clone().map_or(Ok(None), Err)
    }

    /// Adds or removes the finalizer. It fails with a conflict if the Migration has changed.
    async fn ensure_finalizer(&self, migration: &mut Migration, is_held: bool) -> kube::Result<()> {
        if has_finalizer(migration) != is_held {
            *migration = set_finalizer(&self.api, migration, FINALIZER, is_held).await?;
        }
        Ok(())
    }
}
