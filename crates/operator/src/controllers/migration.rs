//! Carries out Migrations, with the engine, the records and the Leases of the command line.
//!
//! ```text
//! reconcile → a worker for each Migration → passes: edits, plan, status → a driver for each record
//! ```
//!
//! The operator's own rights cover only the Migration object. Every other request impersonates the
//! Migration's ServiceAccount.

mod admission;
mod drivers;
mod edits;
mod moves;
mod planning;
mod release;
mod spec;
mod status;
mod worker;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::Store;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use osstream_api::v1alpha1::{Migration, MigrationPhase};
pub use spec::spec_of;
use tokio::task::JoinHandle;

use super::Entry;
use crate::context::Context;
use crate::install::{Permission, Where};
use crate::kinds;
use crate::metrics::{GaugeGuard, GaugeInfo, Labels};

pub(super) const ENTRY: Entry = Entry {
    name: "migration",
    standalone: false,
    permissions: &[
        Permission::on(kinds::MIGRATION, &["get", "list", "watch", "patch"]),
        Permission::status_of(kinds::MIGRATION),
        Permission::new(Where::MigrationNamespaces, "", "serviceaccounts", &["impersonate"]),
        Permission::new(Where::Cluster, admission::GROUP, admission::POLICIES, &["get"]),
        Permission::new(Where::Cluster, admission::GROUP, admission::BINDINGS, &["get"]),
    ],
    may_run: |survey| survey.needs(&[kinds::MIGRATION]),
    run: |context| run(context).boxed(),
};

/// Set while a Migration has a record, so that deleting the Migration first hands the record over.
const FINALIZER: &str = "osstream.dev/migration";
/// How often an unfinished Migration is checked for a worker. One may exit just as its Migration
/// changes, and must then be replaced.
const WORKER_CHECK: Duration = Duration::from_secs(5);

const PHASE: GaugeInfo = ("migration_phase", "1 for the phase that each Migration is in.");
const STAGE: GaugeInfo = ("migration_stage", "The stage that each moving pool is in.");

async fn run(context: Arc<Context>) {
    let all = Api::<Migration>::all(context.client.clone());
    let controller = Controller::new(all, watcher::Config::default());
    let known = controller.store();
    let _gauge = export_gauges(&context, &known);
    let workers = Mutex::new(HashMap::<String, JoinHandle<()>>::new());
    let reconcile = |migration: Arc<Migration>| {
        if is_idle(&migration) {
            return std::future::ready(Ok(Action::await_change()));
        }
        let mut workers = workers.lock().unwrap_or_else(PoisonError::into_inner);
        workers.retain(|_, worker| !worker.is_finished());
        (workers.entry(migration.uid().unwrap_or_default()))
            .or_insert_with(|| worker::spawn(context.clone(), known.clone(), migration));
        std::future::ready(Ok(Action::requeue(WORKER_CHECK)))
    };
    context.run_controller(ENTRY.name, controller, reconcile).await;
    for worker in workers.into_inner().unwrap_or_else(PoisonError::into_inner).into_values() {
        let _ = worker.await;
    }
}

fn has_finalizer(migration: &Migration) -> bool {
    migration.finalizers().iter().any(|name| name == FINALIZER)
}

/// Whether only a change of its spec could give it more to do.
fn is_idle(migration: &Migration) -> bool {
    use MigrationPhase::{Finished, Invalid, RolledBack, Stopped, Unknown};
    let has_ended = migration.status.as_ref().is_some_and(|status| {
        status.observed_generation == migration.metadata.generation
            && matches!(status.phase, Some(Finished | RolledBack | Stopped | Invalid | Unknown))
            && status.moves.iter().all(|each| each.record.is_none())
    });
    !has_finalizer(migration) && (has_ended || migration.metadata.deletion_timestamp.is_some())
}

fn export_gauges(context: &Context, known: &Store<Migration>) -> [GaugeGuard; 3] {
    type Rows = Vec<(Labels, i64)>;
    fn labels(migration: &Migration, key: &'static str, value: String) -> Labels {
        let namespace = migration.namespace().unwrap_or_default();
        vec![("namespace", namespace), ("name", migration.name_any()), (key, value)]
    }
    let gauge = |described, rows: fn(&Migration) -> Option<Rows>| {
        let known = known.clone();
        let all = move || known.state().iter().filter_map(|each| rows(each)).flatten().collect();
        context.metrics.export(described, all)
    };
    let phases = gauge(PHASE, |migration| {
        let phase = migration.status.as_ref()?.phase?;
        Some(vec![(labels(migration, "phase", format!("{phase:?}")), 1)])
    });
    let stages = gauge(STAGE, |migration| {
        let rows = migration.status.as_ref()?.moves.iter().filter_map(|each| {
            Some((labels(migration, "pool", each.pool.clone()), each.record.as_ref()?.stage?))
        });
        Some(rows.collect())
    });
    [phases, stages, context.export_conditions(known.clone())]
}
