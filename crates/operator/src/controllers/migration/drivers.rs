//! Runs the engine for each record that has work to do.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use osstream_cluster::{Auditor, Error, Lease, Live, LiveWorld, Notifier, Patience, Store};
use osstream_core::migration::{End, Record, Report, Stepper};
use osstream_core::model::Key;
use osstream_engine::{Ending, Observer};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::status::Problem;

/// Each new report is a write of the status.
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// Each try lists the whole cluster.
const RETRY_AFTER: Duration = Duration::from_secs(15);
const WAITS_SHOWN: usize = 10;

/// A driver's progress that is not stored in its record.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Activity {
    pub progress: Option<String>,
    pub waiting_for: Vec<String>,
    /// Why the last driver could not go on.
    pub problem: Option<Problem>,
}

#[derive(Default)]
struct DriverState {
    activity: Activity,
    /// When the last driver failed, and the sequence of the record that it began with.
    failed: Option<(Instant, u64)>,
    /// Notifications that did not arrive.
    warnings: std::sync::Arc<std::sync::Mutex<Vec<String>>>,
}

struct Driver {
    task: JoinHandle<()>,
    stop: CancellationToken,
    state: Rc<RefCell<DriverState>>,
}

#[derive(Default)]
pub(super) struct Drivers {
    by_record: BTreeMap<Key, Driver>,
    /// Signalled when a driver has ended, or its activity has changed.
    pub changed: Rc<Notify>,
}

impl Drivers {
    /// Starts a driver unless one is running. After a failure, no driver starts until the record
    /// changes or a delay has passed; the end of that delay is returned.
    pub fn ensure(&mut self, live: &Rc<Live>, store: &Store, record: &Record) -> Option<Instant> {
        if self.is_running(store.key()) {
            return None;
        }
        let last = self.by_record.get(store.key());
        let state = last.map(|driver| driver.state.clone()).unwrap_or_default();
        let failed = state.borrow().failed.filter(|(_, sequence)| *sequence == record.sequence);
        let due = failed.map(|(at, _)| at + RETRY_AFTER).filter(|due| Instant::now() < *due);
        if due.is_none() {
            let (stop, sequence) = (CancellationToken::new(), record.sequence);
            let reporter =
                Reporter { state: state.clone(), changed: self.changed.clone(), at: None };
            let work = (live.clone(), store.clone(), stop.clone());
            let task = tokio::task::spawn_local(async move {
                let result = drive(&work.0, &work.1, reporter.clone(), &work.2).await;
                reporter.state.borrow_mut().failed =
                    result.is_err().then(|| (Instant::now(), sequence));
                reporter
                    .show(Activity { problem: result.err().map(Problem::from), ..<_>::default() });
                reporter.changed.notify_one();
            });
            self.by_record.insert(store.key().clone(), Driver { task, stop, state });
        }
        due
    }

    pub fn is_running(&self, record: &Key) -> bool {
        self.by_record.get(record).is_some_and(|driver| !driver.task.is_finished())
    }

    pub fn activity(&self, record: &Key) -> Activity {
        let driver = self.by_record.get(record);
        driver.map(|driver| driver.state.borrow().activity.clone()).unwrap_or_default()
    }

    pub fn take_warnings(&self) -> Vec<String> {
        let take = |driver: &Driver| {
            let state = driver.state.borrow();
            state.warnings.lock().map(|mut all| std::mem::take(&mut *all)).unwrap_or_default()
        };
        self.by_record.values().flat_map(take).collect()
    }

    /// Stops the drivers, and returns once each has sent its last notifications and released its
    /// Lease.
    pub async fn stop(&mut self) {
        self.by_record.values().for_each(|driver| driver.stop.cancel());
        for driver in self.by_record.values_mut().filter(|driver| !driver.task.is_finished()) {
            let _ = (&mut driver.task).await;
        }
    }
}

async fn drive(
    live: &Live,
    store: &Store,
    reporter: Reporter,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let start = async {
        let record = store.read().await?;
        let view = live.open_for(&record.plan).await?;
        view.preflight(&record).await?;
        let lease = Lease::acquire(store, Patience::Refuse, |_| {}).await?;
        Ok::<_, Error>((view, lease, store.read().await?))
    };
    let Some(started) = stop.run_until_cancelled(start).await else { return Ok(()) };
    let (view, lease, mut record) = started?;
    reporter.show(Activity::default());
    let warnings = reporter.state.borrow().warnings.clone();
    let notifier = Notifier::new(&view, move |cause| {
        warnings.lock().iter_mut().for_each(|all| all.push(cause.into()));
    });
    let auditor = Auditor::start(Some(&lease), &record).await;
    let mut world = LiveWorld::follow(view.for_driver_of(&record), Some(lease));
    let (mut stepper, mut observers) = (Stepper::default(), ((reporter, auditor), notifier));
    let run = osstream_engine::drive(&mut world, &mut stepper, &mut record, &mut observers);
    let result = match stop.run_until_cancelled(run).await {
        Some(Ok(Ending::Ended(End::Reached(_)))) if !record.needs_no_driver() => {
            store.commit(&record.reached()).await.map(drop)
        }
        Some(Err(error)) => Err(error),
        _ => Ok(()),
    };
    observers.0.1.close().await;
    world.close().await;
    observers.1.close().await;
    result
}

#[derive(Clone)]
struct Reporter {
    state: Rc<RefCell<DriverState>>,
    changed: Rc<Notify>,
    at: Option<Instant>,
}

impl Reporter {
    fn show(&self, activity: Activity) {
        let mut state = self.state.borrow_mut();
        if state.activity != activity {
            state.activity = activity;
            self.changed.notify_one();
        }
    }

    fn is_due(&mut self) -> bool {
        let is_due = self.at.is_none_or(|at| at.elapsed() >= REPORT_INTERVAL);
        self.at = if is_due { Some(Instant::now()) } else { self.at };
        is_due
    }
}

impl Observer for Reporter {
    fn waiting(&mut self, report: &dyn Fn() -> Report, _: Timestamp) {
        if self.is_due() {
            let Report { done, total, unit, outages, waits } = report();
            let waits = waits.iter().map(|wait| format!("{wait}: {}", wait.remedy()));
            let lines = outages.iter().map(ToString::to_string).chain(waits);
            self.show(Activity {
                progress: (total > 0).then(|| format!("{done}/{total} {unit}")),
                waiting_for: lines.take(WAITS_SHOWN).collect(),
                problem: None,
            });
        }
    }

    fn out_of_sync(&mut self, reason: &str, _: Timestamp) {
        if !reason.is_empty() && self.is_due() {
            let wait = format!("{reason}: nothing is decided until it answers");
            self.show(Activity { waiting_for: vec![wait], ..Activity::default() });
        }
    }
}
