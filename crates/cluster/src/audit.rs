//! Keeps a move's trail: beside its record while it runs, and then in a ConfigMap of its own.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{Method, StatusCode};
use jiff::Timestamp;
use osstream_core::migration::{Activity, Figures, Happening, Record, Report, Tally, Trail};
use osstream_core::model::{Change, Coverage, Key, Snapshot, labels};
use osstream_core::plan::Rehearsal;
use osstream_core::text::{brief, digest};
use osstream_engine::Observer;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use crate::error::Error;
use crate::lease::Lease;
use crate::query::{CONFIG_MAPS, EVENTS, Query};
use crate::store::Store;
use crate::view::Live;

/// How far the stored figures may lag. Nothing is written while they stay the same.
const FLUSH_INTERVAL: Duration = Duration::from_secs(2);
/// For a request that the move can do without.
const PATIENCE: Duration = Duration::from_secs(5);
const WAITS_KEPT: usize = 20;
/// In each namespace. The oldest are deleted.
const REPORTS_KEPT: usize = 200;

/// What the copies of a [`Store`] share.
#[derive(Default)]
pub(crate) struct Audit {
    user: OnceCell<Option<String>>,
    /// Set while this process is the driver.
    observed: Mutex<Option<Observed>>,
}

struct Observed {
    tally: Tally,
    activity: Option<Activity>,
    /// When this driver took over from one that was killed, until that is stored.
    took_over: Option<Timestamp>,
    has_changed: bool,
}

impl Audit {
    fn observed(&self) -> MutexGuard<'_, Option<Observed>> {
        self.observed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An empty one if the ConfigMap has none that can be read, since that must not hold a move up.
fn read_trail(config_map: &Value) -> Trail {
    let text = config_map["data"][Trail::DATA_KEY].as_str();
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub(crate) fn put_trail(config_map: &mut Value, trail: &Trail) {
    config_map["data"][Trail::DATA_KEY] = json!(trail).to_string().into();
}

impl Store {
    /// The record, and its trail.
    pub async fn read_with_trail(&self) -> Result<Option<(Record, Trail)>, Error> {
        Ok(self.fetch().await?.map(|(config_map, record)| (record, read_trail(&config_map))))
    }

    async fn user(&self) -> Option<&str> {
        let ask = async || {
            let review =
                json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
            let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
            let reply = self.connection.send(Method::POST, path, Some(&review)).await?;
            Ok::<_, Error>(
                reply.json()["status"]["userInfo"]["username"].as_str().map(String::from),
            )
        };
        self.audit.user.get_or_try_init(ask).await.ok()?.as_deref()
    }

    pub(crate) async fn first_trail(
        &self,
        record: &Record,
        rehearsal: Option<&Rehearsal>,
    ) -> Trail {
        let mut trail = Trail::default();
        trail.describe(record);
        let finishes = record.progress.goal == osstream_core::migration::Goal::Finish;
        let author = (Timestamp::now(), self.user().await);
        trail.note(author, Happening::Started, "");
        finishes.then(|| trail.note(author, Happening::Finish, ""));
        let Some(Rehearsal { workloads, seconds, stop, .. }) = rehearsal else { return trail };
        let first = workloads.iter().map(|it| it.first_eviction_at_seconds).min();
        let last = workloads.iter().map(|it| it.moved_at_seconds).max();
        trail.planned_seconds = stop.is_none().then_some(*seconds);
        trail.planned_drain_seconds =
            last.zip(first).map(|(last, first)| last.saturating_sub(first));
        let planned = workloads.iter().map(|it| Figures {
            workload: it.workload.clone(),
            before: it.before,
            planned_lowest: Some(it.lowest),
            planned_evictions: Some(it.evictions),
            ..Figures::default()
        });
        trail.set_workloads(planned.collect());
        trail
    }

    /// The stored trail with this commit, and with what this process has observed.
    pub(crate) async fn next_trail(
        &self,
        config_map: &Value,
        stored: &Record,
        next: &Record,
    ) -> Trail {
        let (mut trail, user) = (read_trail(config_map), self.user().await);
        if let Some(observed) = &*self.audit.observed() {
            observed.tally.store_in(&mut trail);
            trail.activity.clone_from(&observed.activity);
            let is_noted = |at: &Timestamp| trail.events.iter().any(|it| it.at == *at);
            if let Some(at) = observed.took_over.filter(|at| !is_noted(at)) {
                trail.note(
                    (at, user),
                    Happening::Interrupted,
                    "a driver took over from one that had died",
                );
            }
        }
        trail.advance(stored, next, (Timestamp::now(), user));
        trail
    }

    async fn flush(&self) -> Result<(), Error> {
        while let Some((mut config_map, record)) = self.fetch().await? {
            let trail = self.next_trail(&config_map, &record, &record).await;
            if trail == read_trail(&config_map) {
                break;
            }
            put_trail(&mut config_map, &trail);
            let path = CONFIG_MAPS.object_path(&self.key);
            let reply = self.connection.send(Method::PUT, &path, Some(&config_map)).await?;
            if reply.status != StatusCode::CONFLICT {
                break;
            }
        }
        Ok(())
    }

    /// Keeps the trail of a move that is about to end. Only a passing failure holds the end up.
    pub(crate) async fn archive(&self, trail: &Trail) -> Result<(), Error> {
        let name = format!("osstream-report-{}-{}", trail.id, digest(&self.key.name));
        let key = self.key.sibling(name.to_lowercase());
        let metadata = json!({"name": key.name, "labels": {Trail::LABEL: "true"}});
        let mut kept = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        put_trail(&mut kept, trail);
        let send =
            async |method, path: String| self.connection.send(method, &path, Some(&kept)).await;
        let mut reply = send(Method::POST, CONFIG_MAPS.path(&key.namespace)).await?;
        if reply.status == StatusCode::CONFLICT {
            reply = send(Method::PUT, CONFIG_MAPS.object_path(&key)).await?;
        }
        let refusal = self.connection.refusal(&reply, &format!("create ConfigMap {key}"));
        if !reply.status.is_success() && refusal.is_transient() {
            return Err(refusal);
        }
        // A name starts with the move's time, so the list is in order of age.
        let mut names = Vec::new();
        let query = Query::within(CONFIG_MAPS, &key.namespace).labelled(Trail::LABEL);
        let listed = query.list(&self.connection, |json| {
            let object: Value = serde_json::from_slice(json).unwrap_or_default();
            names.extend(object["metadata"]["name"].as_str().map(|name| key.sibling(name)));
            Ok(())
        });
        listed.await?;
        for oldest in &names[..names.len().saturating_sub(REPORTS_KEPT)] {
            self.connection.send(Method::DELETE, &CONFIG_MAPS.object_path(oldest), None).await?;
        }
        Ok(())
    }

    /// Tells each pool of the record's phase with an Event, where the user may create one.
    pub(crate) async fn announce(&self, record: &Record) {
        let (plan, phase) = (&record.plan, record.progress.phase.to_string());
        let objects = plan.pool_objects();
        let capitalized = |word: &str| word[..1].to_uppercase() + &word[1..];
        for (pool, uid) in plan.pools().into_iter().zip(plan.pool_uids()) {
            let kind = objects.iter().find(|it| it.key() == *pool).map(|it| &it.kind);
            let now = format!("{:.0}", Timestamp::now());
            let event = json!({
                "metadata": {"generateName": "osstream-"},
                "involvedObject": {"kind": kind, "namespace": pool.namespace, "name": pool.name, "uid": uid},
                "type": "Normal", "source": {"component": "osstream"},
                "reason": format!("Migration{}", String::from_iter(phase.split('-').map(capitalized))),
                "message": format!("The migration to {} is {phase}.", plan.to().map_or("", |to| to)),
                "firstTimestamp": now, "lastTimestamp": now, "count": 1,
            });
            let path =
                EVENTS.path(if pool.namespace.is_empty() { "default" } else { &pool.namespace });
            let sent = self.connection.send(Method::POST, &path, Some(&event));
            drop(tokio::time::timeout(PATIENCE, sent).await);
        }
    }
}

impl Live {
    /// The trails of the moves that are under way or have ended, newest first.
    pub async fn trails(&self, namespace: Option<&str>) -> Result<Vec<Trail>, Error> {
        let mut trails = std::collections::BTreeMap::new();
        // A record's own trail is the later one.
        for label in [Trail::LABEL, labels::MIGRATION] {
            let query = Query::within(CONFIG_MAPS, namespace.unwrap_or("")).labelled(label);
            let listed = query.list(&self.connection, |json| {
                let config_map: Value = serde_json::from_slice(json).unwrap_or_default();
                let mut trail = read_trail(&config_map);
                if let Ok(record) = crate::store::read_record(&Key::default(), &config_map) {
                    trail.describe(&record);
                }
                trails.insert((trail.id.clone(), trail.pools.clone()), trail);
                Ok(())
            });
            if listed.await?.coverage == Coverage::Forbidden {
                let (cluster, denied) =
                    (self.connection.label.clone(), vec![query.describe("list")]);
                return Err(Error::Forbidden { cluster, denied });
            }
        }
        Ok(trails.into_values().rev().collect())
    }
}

/// Observes for the trail of the record that this process drives.
pub struct Auditor {
    /// `None` for a drain, which stores nothing.
    store: Option<Store>,
    record: Record,
    reported_at: Timestamp,
    flushes: JoinSet<()>,
}

impl Auditor {
    pub async fn start(lease: Option<&Lease>, record: &Record) -> Self {
        let (record, flushes) = (record.clone(), JoinSet::new());
        let mut auditor = Self { store: None, record, reported_at: Timestamp::MIN, flushes };
        let Some(store) = lease.map(|lease| lease.store.clone()) else { return auditor };
        // Without the stored figures, ours would replace them.
        let Ok(Some((_, trail))) = store.read_with_trail().await else { return auditor };
        let now = Timestamp::now().round(jiff::Unit::Millisecond).ok();
        *store.audit.observed() = Some(Observed {
            tally: Tally::resume(&trail),
            activity: Some(Activity::default()),
            took_over: trail.activity.and(now),
            has_changed: true,
        });
        auditor.store = Some(store.clone());
        auditor.flushes.spawn(async move {
            loop {
                let is_due = store
                    .audit
                    .observed()
                    .as_mut()
                    .is_some_and(|it| std::mem::take(&mut it.has_changed));
                if is_due && store.flush().await.is_err() {
                    store.audit.observed().iter_mut().for_each(|it| it.has_changed = true);
                }
                tokio::time::sleep(FLUSH_INTERVAL).await;
            }
        });
        auditor
    }

    /// Call it before the Lease is released.
    pub async fn close(&mut self) {
        self.flushes.shutdown().await;
        self.edit(|observed| observed.activity = None);
        if let Some(store) = self.store.take() {
            drop(tokio::time::timeout(PATIENCE, store.flush()).await);
            *store.audit.observed() = None;
        }
    }

    fn edit(&self, edit: impl FnOnce(&mut Observed)) {
        if let Some(audit) = self.store.as_ref().map(|store| Arc::clone(&store.audit))
            && let Some(observed) = audit.observed().as_mut()
        {
            edit(observed);
        }
    }
}

impl Observer for Auditor {
    fn record(&mut self, record: &Record, _: Timestamp) {
        self.record.clone_from(record);
    }

    fn changed(&mut self, seen: &Snapshot, changes: &[Change], _: Timestamp) {
        self.edit(|it| it.has_changed |= it.tally.observe(&self.record, seen, changes));
    }

    fn waiting(&mut self, report: &dyn Fn() -> Report, now: Timestamp) {
        if self.store.is_none()
            || now.duration_since(self.reported_at).unsigned_abs() < FLUSH_INTERVAL
        {
            return;
        }
        self.reported_at = now;
        let Report { done, total, unit, waits, .. } = report();
        let waits = waits
            .iter()
            .take(WAITS_KEPT)
            .map(|it| format!("{} -> {}", brief(&it.to_string()), it.remedy()));
        let count = (total > 0).then(|| format!("{done}/{total} {unit}"));
        let activity = Some(Activity { count, waits: waits.collect() });
        self.edit(|observed| {
            observed.has_changed |= observed.activity != activity;
            observed.activity = activity;
        });
    }
}
