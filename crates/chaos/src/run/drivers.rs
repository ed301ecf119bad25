//! How drivers start, are polled, commit records and end.

use std::collections::{BTreeMap, VecDeque};
use std::task::Poll;

use osstream_core::migration::{End, Record};
use osstream_core::model::StoredRecord;
use osstream_engine::{Commit, Ending};

use super::network::{Topic, WatchEvent};
use super::other_drain::OTHER_DRAIN;
use super::{Event, Run};
use crate::checker::Rule;
use crate::driver::{Awaits, Driver, Port};
use crate::faults::Fault;
use crate::{MINUTE, Millis, PlantedBug, SECOND, millis, timestamp};

/// The next driver waits this long for the Lease of one that was killed.
const LEASE: Millis = 15 * SECOND;

pub(super) struct Process {
    driver: Driver,
    /// Watch events on their way to the driver, each with the time at which it is due.
    pub watches: BTreeMap<Topic, VecDeque<(Millis, WatchEvent)>>,
    /// The key of the driver's next `Event::Poll` in the queue.
    next_poll: Option<(Millis, u64)>,
    is_committing: bool,
}

impl Process {
    pub fn sequence(&self) -> u64 {
        self.driver.port.borrow().sequence
    }
}

impl Run<'_> {
    /// The record as a driver reads it.
    pub(super) fn read(&self) -> Record {
        let mut record = self.record.clone();
        if self.options.planted_bug == Some(PlantedBug::NoWindows) {
            record.plan.policy.windows.0.clear();
        }
        record
    }

    /// A new driver lists the cluster first, so its view starts up to date.
    pub(super) fn start_driver(&mut self) {
        if self.record.progress.phase.is_final() {
            return;
        }
        self.drivers_started += 1;
        self.add_driver(self.drivers_started, self.read());
    }

    pub(super) fn add_driver(&mut self, id: usize, record: Record) {
        let driver = Driver::new(self.cluster.state.clone(), record);
        let process =
            Process { driver, watches: BTreeMap::new(), next_poll: None, is_committing: false };
        self.drivers.insert(id, process);
        self.log(|_| format!("driver {id} starts"));
        self.resume(id);
    }

    /// Starts a driver unless one is running or about to.
    pub(super) fn ensure_driver(&mut self, delay: Millis) {
        if self.own_drivers().count() == 0
            && !self.queue.values().any(|e| matches!(e, Event::Start))
        {
            self.after(delay, Event::Start);
        }
    }

    /// Puts something in a driver's mailbox and wakes it, if it is still alive.
    pub(super) fn reach(&mut self, id: usize, give: impl FnOnce(&mut Port)) {
        if let Some(process) = self.drivers.get(&id) {
            give(&mut process.driver.port.borrow_mut());
            self.wake(id, self.now());
        }
    }

    fn wake(&mut self, id: usize, at: Millis) {
        let Some(process) = self.drivers.get(&id).filter(|p| !p.is_committing) else { return };
        if process.next_poll.is_none_or(|(planned, _)| planned > at) {
            process.next_poll.inspect(|place| drop(self.queue.remove(place)));
            let place = self.after(at.saturating_sub(self.now()), Event::Poll(id));
            self.drivers.entry(id).and_modify(|process| process.next_poll = Some(place));
        }
    }

    pub(super) fn poll(&mut self, id: usize) {
        let now = timestamp(self.now());
        let Some(process) = self.drivers.get_mut(&id) else { return };
        process.next_poll = None;
        process.driver.port.borrow_mut().now = Some(now);
        self.resume(id);
    }

    fn resume(&mut self, id: usize) {
        let Some(process) = self.drivers.get_mut(&id) else { return };
        let state = process.driver.resume();
        let mut port = process.driver.port.borrow_mut();
        let (actions, awaits) = (std::mem::take(&mut port.started), port.awaits.take());
        let has_input =
            !port.changes.is_empty() || !port.outcomes.is_empty() || port.record.is_some();
        drop(port);
        process.is_committing = matches!(awaits, Some(Awaits::Commit(_)));
        for action in actions {
            if id != OTHER_DRAIN && !self.is_renewal(&action) && self.injects(Fault::Crash) {
                return self.kill(id);
            }
            self.send(id, action);
        }
        match (state, awaits) {
            (Poll::Ready(_), _) if id == OTHER_DRAIN => self.end_other_drain(),
            (Poll::Ready(ending), _) => self.exit(id, &ending),
            (_, Some(Awaits::Commit(_))) if id != OTHER_DRAIN && self.injects(Fault::Crash) => {
                self.kill(id)
            }
            (_, Some(Awaits::Commit(record))) => {
                let latency = self.source.latency();
                self.after(latency, Event::Commit(id, record));
            }
            _ if has_input => self.wake(id, self.now()),
            (_, Some(Awaits::Input { until: Some(until) })) => self.wake(id, millis(until)),
            _ => {}
        }
    }

    pub(super) fn commit(&mut self, id: usize, next: &Record) {
        if id == OTHER_DRAIN {
            self.log(|_| {
                format!("the drain is {} {:?}", next.progress.phase, next.progress.stopped)
            });
            self.reach(id, |port| port.committed = Some(Commit::Stored));
            return self.resume(id);
        }
        let is_next = next.sequence == self.record.sequence + 1;
        if self.record.progress.phase.is_final() {
            return self.remove_driver(id, "finds the record gone");
        }
        if is_next {
            self.commits.insert(id, next.sequence);
            self.store(next, &format!("driver {id}"));
            self.interfere(id);
        }
        if self.injects(Fault::Crash) {
            return self.kill(id);
        }
        let is_acknowledged =
            is_next && (next.progress.phase.is_final() || !self.injects(Fault::LostReply));
        let reply = if is_acknowledged {
            Commit::Stored
        } else {
            Commit::Superseded(Box::new(self.read()))
        };
        self.reach(id, |port| port.committed = Some(reply));
        self.resume(id);
    }

    /// Every record goes through JSON and the product's own reader.
    pub(super) fn store(&mut self, record: &Record, author: &str) {
        let document = serde_json::to_string(record).unwrap_or_default();
        match Record::parse(&StoredRecord { document, ..StoredRecord::default() }) {
            Ok(read) if read == *record => self.record = read,
            _ => self.checker.report(Rule::Ends, "a record does not survive JSON".into()),
        }
        if let (Some(PlantedBug::BlankReason), Some(stop)) =
            (self.options.planted_bug, &mut self.record.progress.stopped)
        {
            stop.reason.clear();
        }
        self.log(|run| {
            let p = &run.record.progress;
            let stage = p.stage.as_ref().map(|stage| format!("{stage} {:?}", stage.nodes.keys()));
            let why = p.stopped.iter().chain(&p.halting).chain(&p.turned_back);
            format!(
                "{author} commits {}: {} to {:?}, {}, paused {}, pool paused {}, restoring {} {:?}",
                record.sequence,
                p.phase,
                p.goal,
                stage.unwrap_or_default(),
                p.paused,
                p.pool_paused,
                p.restoring.is_some(),
                why.map(|stop| (&stop.reason, &stop.details)).collect::<Vec<_>>()
            )
        });
        let record = (!self.record.progress.phase.is_final()).then(|| Box::new(self.read()));
        self.broadcast(Topic::Record, &WatchEvent::Record(record));
        self.answer_record();
    }

    pub(super) fn remove_driver(&mut self, id: usize, why: &str) {
        if let Some(place) = self.drivers.remove(&id).and_then(|process| process.next_poll) {
            self.queue.remove(&place);
        }
        self.log(|_| format!("driver {id} {why}"));
    }

    /// Requests that a killed driver has sent may still arrive, but only until its Lease expires.
    fn kill(&mut self, id: usize) {
        self.remove_driver(id, "is killed");
        let expiry = self.now() + LEASE;
        self.queue.retain(|(time, _), event| {
            *time < expiry || !matches!(event, Event::Arrival(request) if request.driver == id)
        });
        let delay = self.source.span(LEASE, MINUTE);
        self.queue.retain(|_, event| !matches!(event, Event::Start));
        self.ensure_driver(delay);
    }

    /// A driver that exits releases its Lease at once, so the next one may start while requests of
    /// this one are still in flight.
    fn exit(&mut self, id: usize, ending: &Ending) {
        let is_current =
            self.drivers.get(&id).is_some_and(|p| p.sequence() == self.record.sequence);
        self.remove_driver(id, "exits");
        self.cluster.eviction_lease.take_if(|(holder, _)| holder.contains("migration"));
        match ending {
            Ending::Ended(end) if is_current => {
                if let End::Stopped(_) = end {
                    self.checker.stopped(&self.cluster, &self.record);
                }
                self.answer_end(end);
            }
            _ => self.ensure_driver(0),
        }
    }
}
