//! Drivers start, take turns, commit and die.

use std::collections::{BTreeMap, VecDeque};
use std::task::Poll;

use osstream_core::migration::{End, Record};
use osstream_core::model::StoredRecord;
use osstream_engine::{Commit, Ending};

use super::network::{News, Topic};
use super::rival::RIVAL;
use super::{Event, Run};
use crate::checker::Rule;
use crate::driver::{Awaits, Driver, Port};
use crate::fate::Fault;
use crate::{MINUTE, Millis, Plant, SECOND, millis, timestamp};

/// The next driver waits this long for the Lease of one that was killed.
const LEASE: Millis = 15 * SECOND;

pub(super) struct Process {
    driver: Driver,
    /// What is on its way to it, each with the time at which it is due.
    pub watches: BTreeMap<Topic, VecDeque<(Millis, News)>>,
    /// The place in the queue of its next turn.
    turn: Option<(Millis, u64)>,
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
        if self.options.plant == Some(Plant::NoWindows) {
            record.plan.policy.windows.0.clear();
        }
        record
    }

    /// It lists the cluster first, so its view begins fresh.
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
            Process { driver, watches: BTreeMap::new(), turn: None, is_committing: false };
        self.drivers.insert(id, process);
        self.tell(|_| format!("driver {id} starts"));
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

    /// Hands a driver something, if it is still alive.
    pub(super) fn reach(&mut self, id: usize, give: impl FnOnce(&mut Port)) {
        if let Some(process) = self.drivers.get(&id) {
            give(&mut process.driver.port.borrow_mut());
            self.wake(id, self.now());
        }
    }

    fn wake(&mut self, id: usize, at: Millis) {
        let Some(process) = self.drivers.get(&id).filter(|p| !p.is_committing) else { return };
        if process.turn.is_none_or(|(planned, _)| planned > at) {
            process.turn.inspect(|place| drop(self.queue.remove(place)));
            let place = self.after(at.saturating_sub(self.now()), Event::Turn(id));
            self.drivers.entry(id).and_modify(|process| process.turn = Some(place));
        }
    }

    pub(super) fn turn(&mut self, id: usize) {
        let now = timestamp(self.now());
        let Some(process) = self.drivers.get_mut(&id) else { return };
        process.turn = None;
        process.driver.port.borrow_mut().now = Some(now);
        self.resume(id);
    }

    fn resume(&mut self, id: usize) {
        let Some(process) = self.drivers.get_mut(&id) else { return };
        let state = process.driver.resume();
        let mut port = process.driver.port.borrow_mut();
        let (actions, awaits) = (std::mem::take(&mut port.started), port.awaits.take());
        let has_news =
            !port.changes.is_empty() || !port.outcomes.is_empty() || port.record.is_some();
        drop(port);
        process.is_committing = matches!(awaits, Some(Awaits::Commit(_)));
        for action in actions {
            if id != RIVAL && !self.is_renewal(&action) && self.strikes(Fault::Crash) {
                return self.kill(id);
            }
            self.send(id, action);
        }
        match (state, awaits) {
            (Poll::Ready(_), _) if id == RIVAL => self.end_rival(),
            (Poll::Ready(ending), _) => self.exit(id, &ending),
            (_, Some(Awaits::Commit(_))) if id != RIVAL && self.strikes(Fault::Crash) => {
                self.kill(id)
            }
            (_, Some(Awaits::Commit(record))) => {
                let latency = self.fate.latency();
                self.after(latency, Event::Commit(id, record));
            }
            _ if has_news => self.wake(id, self.now()),
            (_, Some(Awaits::News { until: Some(until) })) => self.wake(id, millis(until)),
            _ => {}
        }
    }

    pub(super) fn commit(&mut self, id: usize, next: &Record) {
        if id == RIVAL {
            self.tell(|_| {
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
        if self.strikes(Fault::Crash) {
            return self.kill(id);
        }
        let is_heard =
            is_next && (next.progress.phase.is_final() || !self.strikes(Fault::LostReply));
        let reply =
            if is_heard { Commit::Stored } else { Commit::Superseded(Box::new(self.read())) };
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
        if let (Some(Plant::BlankReason), Some(stop)) =
            (self.options.plant, &mut self.record.progress.stopped)
        {
            stop.reason.clear();
        }
        self.tell(|run| {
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
        self.broadcast(Topic::Record, &News::Record(record));
        self.answer_record();
    }

    pub(super) fn remove_driver(&mut self, id: usize, why: &str) {
        if let Some(place) = self.drivers.remove(&id).and_then(|process| process.turn) {
            self.queue.remove(&place);
        }
        self.tell(|_| format!("driver {id} {why}"));
    }

    /// What it has sent may still arrive, but not once its Lease has run out.
    fn kill(&mut self, id: usize) {
        self.remove_driver(id, "is killed");
        let expiry = self.now() + LEASE;
        self.queue.retain(|(time, _), event| {
            *time < expiry || !matches!(event, Event::Arrival(request) if request.driver == id)
        });
        let delay = self.fate.span(LEASE, MINUTE);
        self.queue.retain(|_, event| !matches!(event, Event::Start));
        self.ensure_driver(delay);
    }

    /// It gives up its Lease at once, so the next driver waits for nothing that it has sent.
    fn exit(&mut self, id: usize, ending: &Ending) {
        let is_current =
            self.drivers.get(&id).is_some_and(|p| p.sequence() == self.record.sequence);
        self.remove_driver(id, "exits");
        self.cluster.turn.take_if(|(holder, _)| holder.contains("migration"));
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
