//! What every controller is given, and shared helpers for running, reporting and caching.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::core::object::HasStatus;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use osstream_api::machine_configuration::MachineOSConfig;
use osstream_api::v1alpha1::{
    BootcStream, ClusterStreamCatalog, NodePool, PoolImage, StreamCatalog, condition,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use crate::Settings;
use crate::conditions::printable;
use crate::install::{Permission, Where};
use crate::membership::CONFIG_ANNOTATIONS;
use crate::metrics::{GaugeGuard, GaugeInfo, Metrics};
use crate::requests::{MANAGER, error_message, post_params};
use crate::survey::Survey;

pub(crate) const PERMISSIONS: &[Permission] =
    &[Permission::new(Where::Cluster, "events.k8s.io", "events", &["create", "patch"])];

/// Reconciles at once, per controller: one slow registry must not hold up the rest, and hundreds
/// of hosted clusters must not all read their releases together.
const CONCURRENCY: u16 = 8;
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);
/// A conflict only means that someone else wrote first.
const RETRY_AFTER_CONFLICT: Duration = Duration::from_millis(250);

const CONDITION: GaugeInfo =
    ("condition", "Whether a condition of an osstream.dev object is true.");

pub(crate) struct Context {
    pub client: Client,
    pub settings: Settings,
    pub survey: Survey,
    pub metrics: Arc<Metrics>,
    /// Cancelled when controllers should finish their current work and return.
    pub stop: CancellationToken,
    recorder: Recorder,
}

/// A kind whose status the operator writes, with standard conditions.
pub(crate) trait HasConditions:
    Resource<DynamicType = ()>
    + HasStatus<Status: PartialEq + Send>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    fn conditions(&self) -> &[Condition];

    /// A copy of the current status with these conditions, and with `observedGeneration` updated.
    fn status_with(&self, conditions: Vec<Condition>) -> Self::Status;
}

macro_rules! has_conditions {
    ($($kind:ty),*) => {$(
        impl HasConditions for $kind {
            fn conditions(&self) -> &[Condition] {
                self.status.as_ref().map_or(&[], |status| &status.conditions)
            }

            fn status_with(&self, conditions: Vec<Condition>) -> Self::Status {
                let mut status = self.status.clone().unwrap_or_default();
                status.observed_generation = self.metadata.generation;
                status.conditions = conditions;
                status
            }
        }
    )*};
}
has_conditions!(MachineOSConfig);
has_conditions!(osstream_api::v1alpha1::Migration);
has_conditions!(BootcStream, ClusterStreamCatalog, NodePool, PoolImage, StreamCatalog);

impl Context {
    pub fn new(
        client: &Client,
        settings: &Settings,
        metrics: &Arc<Metrics>,
        survey: Survey,
        stop: CancellationToken,
    ) -> Self {
        let reporter =
            Reporter { controller: MANAGER.into(), instance: Some(settings.identity.clone()) };
        Self {
            client: client.clone(),
            settings: settings.clone(),
            survey,
            metrics: metrics.clone(),
            stop,
            recorder: Recorder::new(client.clone(), reporter),
        }
    }

    /// Runs a controller until it is told to stop, with its metrics, logs and retries.
    pub async fn run_controller<K, F>(
        &self,
        name: &'static str,
        controller: Controller<K>,
        reconcile: impl Fn(Arc<K>) -> F,
    ) where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
        K::DynamicType: Eq + Hash + Clone + Debug + Unpin,
        F: Future<Output = kube::Result<Action>> + Send + 'static,
    {
        let timed = |object: Arc<K>, metrics: Arc<Metrics>| {
            let span = reconcile_span(name, &*object);
            let work = span.in_scope(|| reconcile(object));
            let work = async move {
                let started = Instant::now();
                let result = work.await;
                metrics.reconciled(name, result.is_ok(), started.elapsed());
                if let Err(error) = &result
                    && !is_conflict(error)
                {
                    tracing::warn!("{}", error_message(error));
                }
                result
            };
            work.instrument(span)
        };
        let retry = |_, error: &kube::Error, _| {
            Action::requeue(if is_conflict(error) {
                RETRY_AFTER_CONFLICT
            } else {
                RETRY_AFTER_ERROR
            })
        };
        let results = controller
            .with_config(controller::Config::default().concurrency(CONCURRENCY))
            .graceful_shutdown_on(self.stop.clone().cancelled_owned())
            .run(timed, retry, self.metrics.clone());
        let mut results = std::pin::pin!(results);
        while let Some(result) = results.next().await {
            if let Err(controller::Error::QueueError(error)) = result {
                tracing::warn!(controller = name, "{error}");
            }
        }
    }

    /// Writes a status that differs from the stored one, with an Event for each condition whose
    /// status or reason changed. It fails with a conflict if the object has changed since it was
    /// read.
    pub async fn write_status<K: HasConditions>(
        &self,
        api: &Api<K>,
        object: &K,
        status: K::Status,
    ) -> kube::Result<()> {
        if object.status() == Some(&status) {
            return Ok(());
        }
        let mut next = object.clone();
        *next.status_mut() = Some(status);
        api.replace_status(&object.name_any(), &post_params(), &next).await?;

        for now in next.conditions() {
            let before = object.conditions().iter().find(|c| c.type_ == now.type_);
            let holds = now.status == "True";
            let has_changed = match before {
                // A new condition that is False needs no Event, unless it is Ready.
                None => holds || now.type_ == condition::READY,
                Some(before) => (&before.status, &before.reason) != (&now.status, &now.reason),
            };
            if has_changed {
                let warning = holds && now.type_ == condition::DEGRADED;
                let type_ = if warning { EventType::Warning } else { EventType::Normal };
                let note = format!("{}={} {}", now.type_, now.status, now.message);
                self.record_event(object, type_, &now.reason, note.trim_end()).await;
            }
        }
        Ok(())
    }

    /// Logs a note and records it as an Event. A failure is only logged, since a lost Event does
    /// not justify repeating the reconcile.
    pub async fn record_event<K: Resource<DynamicType = ()>>(
        &self,
        object: &K,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        self.record_event_on(&object.object_ref(&()), type_, reason, note).await;
    }

    /// Logs and records an Event on an object of any kind.
    pub async fn record_event_on(
        &self,
        object: &ObjectReference,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        let note = printable(note);
        let name = [&object.kind, &object.namespace, &object.name].into_iter().flatten();
        let name = name.map(String::as_str).collect::<Vec<_>>().join("/");
        tracing::info!(object = %name, reason, "{note}");
        let event = Event {
            type_,
            reason: reason.into(),
            note: Some(note),
            action: "Reconcile".into(),
            secondary: None,
        };
        if let Err(error) = self.recorder.publish(&event, object).await {
            tracing::warn!("cannot record an Event: {}", error_message(&error));
        }
    }

    /// A cache of every object of a cluster-scoped kind, and the future that keeps it current. Of
    /// the metadata it keeps the name, the labels and the annotations that tell a Node's pool.
    pub fn cache<K>(&self, controller: &'static str) -> (Store<K>, BoxFuture<'static, ()>)
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let (store, writer) = reflector::store();
        let events = watcher(Api::<K>::all(self.client.clone()), watcher::Config::default())
            .default_backoff()
            .modify(|object| {
                let ObjectMeta { name, labels, mut annotations, .. } =
                    std::mem::take(object.meta_mut());
                if let Some(all) = &mut annotations {
                    all.retain(|key, _| CONFIG_ANNOTATIONS.contains(&key.as_str()));
                }
                *object.meta_mut() =
                    ObjectMeta { name, labels, annotations, ..ObjectMeta::default() };
            })
            .reflect(writer);
        let work = events.for_each(move |event| {
            if let Err(error) = event {
                tracing::warn!(controller, "{error}");
            }
            std::future::ready(())
        });
        (store, work.boxed())
    }

    pub fn export_conditions<K: HasConditions>(&self, objects: Store<K>) -> GaugeGuard {
        self.metrics.export(CONDITION, move || {
            let mut rows = Vec::new();
            for object in objects.state() {
                rows.extend(object.conditions().iter().map(|condition| {
                    let labels = vec![
                        ("kind", K::kind(&()).into()),
                        ("namespace", object.namespace().unwrap_or_default()),
                        ("name", object.name_any()),
                        ("type", condition.type_.clone()),
                    ];
                    (labels, (condition.status == "True").into())
                }));
            }
            rows
        })
    }
}

/// Prefixes each log line of one reconcile. It holds only names, since a spec can hold secrets.
pub(crate) fn reconcile_span(controller: &'static str, object: &impl ResourceExt) -> Span {
    let object = match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()),
        None => object.name_any(),
    };
    tracing::info_span!("reconcile", %controller, %object)
}

fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 409)
}

/// A watch mapper that reconciles every object in `store` whenever a watched object changes.
pub(crate) fn requeue_all<K, Watched>(
    store: &Store<K>,
) -> impl Fn(Watched) -> Vec<ObjectRef<K>> + use<K, Watched>
where
    K: Resource<DynamicType = ()> + Clone + 'static,
{
    let store = store.clone();
    move |_| store.state().iter().map(|object| ObjectRef::from_obj(&**object)).collect()
}
