//! One run: a queue of events in virtual time, until the migration is over.

mod drivers;
mod network;
mod other_drain;
mod outside;

use std::collections::{BTreeMap, BTreeSet};

use osstream_core::migration::{Action, Outcome, Phase, Record};
use osstream_core::model::Name;

use self::drivers::Process;
use self::network::{Request, Topic};
use self::outside::Command;
use crate::checker::{Checker, Rule, Violation};
use crate::cluster::Cluster;
use crate::faults::{Fault, FaultSource};
use crate::scenario::{AppKind, MoveKind, Scenario};
use crate::{HOUR, Millis, Options, SECOND};

/// Far beyond the longest correct run, in which every stop costs several maintenance windows.
const LONGEST_RUN: Millis = 30 * 24 * HOUR;
const MOST_EVENTS: u64 = 400_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunEnding {
    Finished,
    /// Rolled back because a person asked.
    RolledBack,
    /// Rolled back automatically, for this reason.
    TurnedBack(String),
    /// Stopped for this reason, and neither resuming nor rolling back helped.
    Stopped(String),
    /// `plan` refused the move.
    Refused(String),
    /// Always a violation.
    Hung,
}

/// What happened in a run.
#[derive(Debug)]
pub struct RunReport {
    pub strategy: MoveKind,
    pub ending: RunEnding,
    pub violations: Vec<Violation>,
    /// Leftovers that were written from an outdated record beside a second driver. Only the
    /// Lease prevents those.
    pub unfenced: Vec<Violation>,
    pub faults: BTreeMap<Fault, u64>,
    /// The move may rightly stop: the new stream is broken, or a StatefulSet orphans its pods.
    pub has_defect: bool,
    /// A person asked for a rollback, without a stop having led them to it.
    pub was_rolled_back_by_user: bool,
    /// The reason of every stop on the way.
    pub stops: Vec<String>,
    pub events: u64,
    pub log: Vec<String>,
}

enum Event {
    Start,
    OtherDrain(Name),
    /// A driver reads its mailbox.
    Poll(usize),
    Commit(usize, Box<Record>),
    Arrival(Box<Request>),
    Reply(usize, Box<(Action, Outcome)>),
    /// The oldest pending event of a watch reaches a driver.
    Delivery(usize, Topic),
    WatchResynced(usize),
    Person(Command),
    NodeReturns(Name),
    NodeIsReplaced(Name),
}

struct Run<'a> {
    scenario: &'a Scenario,
    source: &'a mut dyn FaultSource,
    options: Options,
    cluster: Cluster,
    checker: Checker<'a>,
    /// The last record that was committed. In a final phase, the stored one counts as deleted.
    record: Record,
    /// The sequence of each driver's latest commit.
    commits: BTreeMap<usize, u64>,
    drivers: BTreeMap<usize, Process>,
    drivers_started: usize,
    queue: BTreeMap<(Millis, u64), Event>,
    events_queued: u64,
    /// Commands that a person is about to give, in answer to the record.
    planned: BTreeSet<Command>,
    /// The request that `PlantedBug::LateRequest` sends again.
    kept: Option<Action>,
    /// The scenario's `other_drain` and `orphaned`, until each has happened.
    other_drain: Option<Name>,
    orphaned: Option<usize>,
    refusals: usize,
    report: RunReport,
}

pub(crate) fn play(
    scenario: &Scenario,
    source: &mut dyn FaultSource,
    options: Options,
) -> RunReport {
    let report = RunReport {
        strategy: scenario.strategy,
        ending: RunEnding::Hung,
        violations: Vec::new(),
        unfenced: Vec::new(),
        faults: BTreeMap::new(),
        has_defect: scenario.cluster.defect.is_some()
            || scenario
                .orphaned
                .is_some_and(|app| scenario.cluster.apps[app].kind == AppKind::StatefulSet),
        was_rolled_back_by_user: false,
        stops: Vec::new(),
        events: 0,
        log: Vec::new(),
    };
    let record = match &scenario.record {
        Ok(record) => record.clone(),
        Err(objection) => {
            return RunReport { ending: RunEnding::Refused(objection.to_string()), ..report };
        }
    };
    let mut run = Run {
        scenario,
        source,
        options,
        cluster: scenario.cluster.clone(),
        checker: Checker::new(scenario),
        record,
        commits: BTreeMap::new(),
        drivers: BTreeMap::new(),
        drivers_started: 0,
        queue: BTreeMap::new(),
        events_queued: 0,
        planned: BTreeSet::new(),
        kept: None,
        other_drain: scenario.other_drain.clone(),
        orphaned: scenario.orphaned,
        refusals: 0,
        report,
    };
    run.log(|run| format!("{:?}, defect {:?}", scenario.strategy, run.cluster.defect));
    run.log(|run| serde_json::json!(run.record.plan).to_string());
    for app in &scenario.cluster.apps {
        run.log(|_| {
            format!("{}: {} {:?} {:?}", app.object, app.replicas, app.budget, app.autoscaling)
        });
    }
    (0..scenario.drivers).for_each(|_| run.start_driver());
    while run.report.events < MOST_EVENTS && run.cluster.now < LONGEST_RUN && run.step() {}
    run.conclude()
}

impl Run<'_> {
    fn now(&self) -> Millis {
        self.cluster.now
    }

    fn after(&mut self, delay: Millis, event: Event) -> (Millis, u64) {
        self.events_queued += 1;
        let place = (self.now() + delay, self.events_queued);
        self.queue.insert(place, event);
        place
    }

    fn injects(&mut self, fault: Fault) -> bool {
        let injects = self.source.injects(fault);
        if injects {
            *self.report.faults.entry(fault).or_default() += 1;
            self.checker.fault_injected(fault, self.now());
            self.log(|_| format!("! {fault:?}"));
        }
        injects
    }

    fn log(&mut self, line: impl FnOnce(&Self) -> String) {
        if self.options.log {
            let line = format!("{:>9.2} {}", self.now() as f64 / SECOND as f64, line(self));
            self.report.log.push(line);
        }
    }

    /// False once nothing more will happen.
    fn step(&mut self) -> bool {
        self.report.events += 1;
        let next = self.queue.keys().next().map(|(time, _)| *time);
        let timer = self.cluster.next_timer();
        let Some(time) = next.into_iter().chain(timer).min() else { return false };
        self.checker.time_passes(&self.cluster, &self.record, time);
        self.cluster.now = time;
        if timer == Some(time) {
            self.publish(None);
            return true;
        }
        let due: Vec<_> = self.queue.range(..(time + 1, 0)).map(|(place, _)| *place).collect();
        let overtakes = due.len() > 1 && self.injects(Fault::Reordering);
        let chosen = if overtakes { 1 + self.source.pick(due.len() - 1) } else { 0 };
        if let Some(event) = self.queue.remove(&due[chosen]) {
            self.handle(event);
        }
        true
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Start => self.start_driver(),
            Event::OtherDrain(node) => self.start_other_drain(node),
            Event::Poll(id) => self.poll(id),
            Event::Commit(id, record) => self.commit(id, &record),
            Event::Arrival(request) => self.arrive(*request),
            Event::Reply(id, reply) => self.reach(id, |port| port.outcomes.push(*reply)),
            Event::Delivery(id, topic) => self.deliver(id, topic),
            Event::WatchResynced(id) => self.reach(id, |port| port.is_out_of_sync = false),
            Event::Person(command) => self.command(command),
            Event::NodeReturns(node) => {
                self.cluster.set_dead(&node, false);
                self.publish(None);
            }
            Event::NodeIsReplaced(node) => {
                self.cluster.remove_node(&node);
                self.publish(None);
            }
        }
    }

    fn conclude(mut self) -> RunReport {
        if let Some(mut action) = self.kept.take() {
            // The pod that the request named is gone by now, so use another.
            if let (Action::Surge { pod, uid, .. }, Some(other)) =
                (&mut action, self.cluster.state.pods().next())
            {
                (*pod, *uid) = (other.key.clone(), other.uid.clone());
            }
            self.cluster.apply(&action);
        }
        let progress = &self.record.progress;
        let is_quiet = self.queue.is_empty() && self.drivers.is_empty();
        self.report.ending = match (progress.phase, &progress.stopped, &progress.turned_back) {
            _ if !is_quiet => RunEnding::Hung,
            (Phase::Finished, ..) => RunEnding::Finished,
            (Phase::RolledBack, _, Some(why)) => RunEnding::TurnedBack(why.reason.clone()),
            (Phase::RolledBack, ..) => RunEnding::RolledBack,
            (_, Some(stop), _) => RunEnding::Stopped(stop.reason.clone()),
            _ => RunEnding::Hung,
        };
        if self.report.ending == RunEnding::Hung {
            let (phase, stage) = (progress.phase, progress.stage.as_ref().map(|stage| stage.step));
            self.checker.report(Rule::Ends, format!("the move hangs while {phase}, at {stage:?}"));
        } else if progress.phase.is_final() {
            self.checker.ended(&self.cluster, progress.phase == Phase::Finished);
        }
        let (violations, unfenced) = self.checker.into_findings();
        RunReport { violations, unfenced, ..self.report }
    }
}
