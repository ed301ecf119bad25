//! One run: a queue of events in virtual time, until the migration is over.

mod drivers;
mod network;
mod outside;
mod rival;

use std::collections::{BTreeMap, BTreeSet};

use osstream_core::migration::{Action, Outcome, Phase, Record};
use osstream_core::model::Name;

use self::drivers::Process;
use self::network::{Request, Topic};
use self::outside::Command;
use crate::checker::{Checker, Rule, Violation};
use crate::cluster::Cluster;
use crate::fate::{Fate, Fault};
use crate::scenario::{Kind, Scenario, Strategy};
use crate::{HOUR, Millis, Options, SECOND};

/// Far beyond the longest honest run, in which every stop takes several idle windows.
const LONGEST_RUN: Millis = 30 * 24 * HOUR;
const MOST_EVENTS: u64 = 400_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Finished,
    /// Because a person asked.
    RolledBack,
    /// By itself, for this reason.
    TurnedBack(String),
    /// For this reason, and neither resuming nor rolling back helped.
    Stopped(String),
    /// `plan` would not let it start.
    Refused(String),
    /// Always a violation.
    Hung,
}

/// What happened in a run.
#[derive(Debug)]
pub struct Story {
    pub strategy: Strategy,
    pub ending: Ending,
    pub violations: Vec<Violation>,
    /// Leftovers that were written from an outdated record beside a second driver. Only the
    /// Lease prevents those.
    pub unfenced: Vec<Violation>,
    pub faults: BTreeMap<Fault, u64>,
    /// Something is wrong with the new stream for good, or a StatefulSet leaves its pods behind.
    pub is_flawed: bool,
    /// A person asked for a rollback, without a stop having led them to it.
    pub was_called_off: bool,
    /// The reason of every stop on the way.
    pub stops: Vec<String>,
    pub events: u64,
    pub log: Vec<String>,
}

enum Event {
    Start,
    Rival(Name),
    /// A driver looks at what has reached it.
    Turn(usize),
    Commit(usize, Box<Record>),
    Arrival(Box<Request>),
    Reply(usize, Box<(Action, Outcome)>),
    /// The oldest news of a topic reaches a driver.
    Delivery(usize, Topic),
    Sight(usize),
    Person(Command),
    NodeReturns(Name),
    NodeIsReplaced(Name),
}

struct Run<'a> {
    scenario: &'a Scenario,
    fate: &'a mut dyn Fate,
    options: Options,
    cluster: Cluster,
    checker: Checker<'a>,
    /// The last record to be stored. A final one no longer is.
    record: Record,
    /// The sequence of each driver's latest commit.
    commits: BTreeMap<usize, u64>,
    drivers: BTreeMap<usize, Process>,
    drivers_started: usize,
    queue: BTreeMap<(Millis, u64), Event>,
    events_queued: u64,
    /// Commands that a person is about to give, in answer to the record.
    planned: BTreeSet<Command>,
    /// For a planted fault to send again.
    kept: Option<Action>,
    /// What has yet to happen of the scenario.
    rival: Option<Name>,
    orphaned: Option<usize>,
    refusals: usize,
    story: Story,
}

pub(crate) fn play(scenario: &Scenario, fate: &mut dyn Fate, options: Options) -> Story {
    let story = Story {
        strategy: scenario.strategy,
        ending: Ending::Hung,
        violations: Vec::new(),
        unfenced: Vec::new(),
        faults: BTreeMap::new(),
        is_flawed: scenario.cluster.flaw.is_some()
            || scenario
                .orphaned
                .is_some_and(|app| scenario.cluster.apps[app].kind == Kind::StatefulSet),
        was_called_off: false,
        stops: Vec::new(),
        events: 0,
        log: Vec::new(),
    };
    let record = match &scenario.record {
        Ok(record) => record.clone(),
        Err(objection) => return Story { ending: Ending::Refused(objection.clone()), ..story },
    };
    let mut run = Run {
        scenario,
        fate,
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
        rival: scenario.rival.clone(),
        orphaned: scenario.orphaned,
        refusals: 0,
        story,
    };
    run.tell(|run| format!("{:?}, flaw {:?}", scenario.strategy, run.cluster.flaw));
    run.tell(|run| serde_json::json!(run.record.plan).to_string());
    for app in &scenario.cluster.apps {
        run.tell(|_| {
            format!("{}: {} {:?} {:?}", app.object, app.replicas, app.budget, app.autoscaling)
        });
    }
    (0..scenario.drivers).for_each(|_| run.start_driver());
    while run.story.events < MOST_EVENTS && run.cluster.now < LONGEST_RUN && run.step() {}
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

    fn strikes(&mut self, fault: Fault) -> bool {
        let strikes = self.fate.strikes(fault);
        if strikes {
            *self.story.faults.entry(fault).or_default() += 1;
            self.checker.struck(fault, self.now());
            self.tell(|_| format!("! {fault:?}"));
        }
        strikes
    }

    fn tell(&mut self, line: impl FnOnce(&Self) -> String) {
        if self.options.log {
            let line = format!("{:>9.2} {}", self.now() as f64 / SECOND as f64, line(self));
            self.story.log.push(line);
        }
    }

    /// False once nothing more will happen.
    fn step(&mut self) -> bool {
        self.story.events += 1;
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
        let overtakes = due.len() > 1 && self.strikes(Fault::Reordering);
        let chosen = if overtakes { 1 + self.fate.pick(due.len() - 1) } else { 0 };
        if let Some(event) = self.queue.remove(&due[chosen]) {
            self.handle(event);
        }
        true
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Start => self.start_driver(),
            Event::Rival(node) => self.start_rival(node),
            Event::Turn(id) => self.turn(id),
            Event::Commit(id, record) => self.commit(id, &record),
            Event::Arrival(request) => self.arrive(*request),
            Event::Reply(id, reply) => self.reach(id, |port| port.outcomes.push(*reply)),
            Event::Delivery(id, topic) => self.deliver(id, topic),
            Event::Sight(id) => self.reach(id, |port| port.is_blind = false),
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

    fn conclude(mut self) -> Story {
        if let Some(mut action) = self.kept.take() {
            // The pod that it named is gone by now.
            if let (Action::Surge { pod, uid, .. }, Some(other)) =
                (&mut action, self.cluster.state.pods().next())
            {
                (*pod, *uid) = (other.key.clone(), other.uid.clone());
            }
            self.cluster.apply(&action);
        }
        let progress = &self.record.progress;
        let is_quiet = self.queue.is_empty() && self.drivers.is_empty();
        self.story.ending = match (progress.phase, &progress.stopped, &progress.turned_back) {
            _ if !is_quiet => Ending::Hung,
            (Phase::Finished, ..) => Ending::Finished,
            (Phase::RolledBack, _, Some(why)) => Ending::TurnedBack(why.reason.clone()),
            (Phase::RolledBack, ..) => Ending::RolledBack,
            (_, Some(stop), _) => Ending::Stopped(stop.reason.clone()),
            _ => Ending::Hung,
        };
        if self.story.ending == Ending::Hung {
            let (phase, stage) = (progress.phase, progress.stage.as_ref().map(|stage| stage.step));
            self.checker.report(Rule::Ends, format!("it hangs while {phase}, at {stage:?}"));
        } else if progress.phase.is_final() {
            self.checker.ended(&self.cluster, progress.phase == Phase::Finished);
        }
        let (violations, unfenced) = self.checker.into_findings();
        Story { violations, unfenced, ..self.story }
    }
}
