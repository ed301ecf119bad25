//! One driver process: the real [`drive`] loop, suspended wherever it waits for the world.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use jiff::Timestamp;
use osstream_core::migration::{Action, Outcome, Record, Stepper};
use osstream_core::model::{Change, Snapshot};
use osstream_engine::{Commit, Ending, Observation, Observer, World, drive};

/// The mailbox between a driver and the simulation: first its inputs, then its outputs.
#[derive(Default)]
pub(crate) struct Port {
    pub changes: Vec<Change>,
    pub outcomes: Vec<(Action, Outcome)>,
    pub record: Option<Record>,
    pub is_out_of_sync: bool,
    /// Setting this lets the driver's pending `observe` return.
    pub now: Option<Timestamp>,
    pub committed: Option<Commit>,

    pub started: Vec<Action>,
    pub awaits: Option<Awaits>,
    /// The sequence number of the record that the driver works from.
    pub sequence: u64,
}

pub(crate) enum Awaits {
    Input { until: Option<Timestamp> },
    Commit(Box<Record>),
}

pub(crate) struct Driver {
    pub port: Rc<RefCell<Port>>,
    future: Pin<Box<dyn Future<Output = Ending>>>,
}

impl Driver {
    pub fn new(view: Snapshot, mut record: Record) -> Self {
        let port = Rc::new(RefCell::new(Port { sequence: record.sequence, ..Port::default() }));
        let (mut link, mut reader) = (Link { view, port: port.clone() }, Reader(port.clone()));
        let future = Box::pin(async move {
            let Ok(ending) =
                drive(&mut link, &mut Stepper::default(), &mut record, &mut reader).await;
            ending
        });
        Self { port, future }
    }

    /// Runs the driver until it waits again, or ends.
    pub fn resume(&mut self) -> Poll<Ending> {
        self.future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }
}

struct Reader(Rc<RefCell<Port>>);

impl Observer for Reader {
    fn record(&mut self, record: &Record, _now: Timestamp) {
        self.0.borrow_mut().sequence = record.sequence;
    }
}

struct Link {
    view: Snapshot,
    port: Rc<RefCell<Port>>,
}

impl Link {
    async fn wait<T>(&self, awaits: Awaits, take: impl Fn(&mut Port) -> Option<T>) -> T {
        self.port.borrow_mut().awaits = Some(awaits);
        poll_fn(|_| take(&mut self.port.borrow_mut()).map_or(Poll::Pending, Poll::Ready)).await
    }
}

impl World for Link {
    type Error = std::convert::Infallible;

    fn snapshot(&self) -> &Snapshot {
        &self.view
    }

    async fn observe(&mut self, until: Option<Timestamp>) -> Result<Observation, Self::Error> {
        let now = self.wait(Awaits::Input { until }, |port| port.now.take()).await;
        let mut port = self.port.borrow_mut();
        let changes = port.changes.drain(..).filter_map(|change| match change {
            Change { after: Some(object), .. } => Some(self.view.insert(object)),
            Change { before, .. } => Some(self.view.remove(&before?)),
        });
        Ok(Observation {
            now,
            changes: changes.collect(),
            outcomes: std::mem::take(&mut port.outcomes),
            record: port.record.take(),
            out_of_sync: port.is_out_of_sync.then(|| "the cluster cannot be reached".into()),
        })
    }

    async fn commit(&mut self, record: &Record) -> Result<Commit, Self::Error> {
        Ok(self.wait(Awaits::Commit(Box::new(record.clone())), |port| port.committed.take()).await)
    }

    fn start(&mut self, actions: Vec<Action>) {
        self.port.borrow_mut().started.extend(actions);
    }
}
