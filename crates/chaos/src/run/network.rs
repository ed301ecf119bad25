//! Requests, replies and watch events, and the faults that they meet on the way.

use std::collections::BTreeMap;

use osstream_core::migration::{Action, Outcome, Record};
use osstream_core::model::{Change, Object};

use super::other_drain::OTHER_DRAIN;
use super::{Event, Run};
use crate::faults::Fault;
use crate::{Millis, PlantedBug, SECOND};

/// How far a watch may trail without the driver knowing.
const LONGEST_LAG: Millis = 40 * SECOND;
const LONGEST_DELAY: Millis = 40 * SECOND;
/// A request may arrive this long after its sender has given up on it.
const LONGEST_LATE_ARRIVAL: Millis = 3 * SECOND / 2;

/// What one watch reports. Each keeps its own order, and none waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Nodes,
    Pods,
    Budgets,
    Workloads,
    Pools,
    Layers,
    Builds,
    Record,
}

#[derive(Clone)]
pub(super) enum WatchEvent {
    Changes(Vec<Change>),
    /// `None` once the record is deleted.
    Record(Option<Box<Record>>),
}

#[derive(Clone)]
pub(super) struct Request {
    pub driver: usize,
    action: Action,
    /// The sequence number of the record from which the action was decided.
    sequence: u64,
    is_answered: bool,
}

fn topic(change: &Change) -> Topic {
    match change.versions().next() {
        Some(Object::Node(_)) => Topic::Nodes,
        Some(Object::Pod(_)) => Topic::Pods,
        Some(Object::Budget(_)) => Topic::Budgets,
        Some(Object::Workload(_)) => Topic::Workloads,
        Some(Object::Host(host)) if host.layer().is_some() => Topic::Layers,
        Some(Object::Host(_)) => Topic::Builds,
        _ => Topic::Pools,
    }
}

impl Run<'_> {
    pub(super) fn send(&mut self, driver: usize, action: Action) {
        let sequence = self.drivers.get(&driver).map_or(0, |process| process.sequence());
        let is_query = matches!(action, Action::Query { .. });
        if self.is_renewal(&action) {
            let outcome = self.apply(&action);
            return self.reply(
                &Request { driver, action, sequence, is_answered: true },
                0,
                outcome,
            );
        }
        if !is_query {
            self.log(|_| format!("driver {driver} sends: {action}"));
        }
        if driver != OTHER_DRAIN {
            self.checker.sent(&self.cluster, &self.record, &action);
            self.follow_scenario(&action);
        }
        if self.kept.is_none()
            && self
                .options
                .planted_bug
                .is_some_and(|planted_bug| planted_bug.repeats(&self.cluster, &action))
        {
            self.kept = Some(action.clone());
        }
        let mut request = Request { driver, action, sequence, is_answered: true };
        let (mut delay, unknown) = (self.source.latency(), Outcome::Unknown("no answer".into()));
        let refusal = if self.injects(Fault::LostRequest) {
            Some(unknown.clone())
        } else if !is_query && self.injects(Fault::Conflict) {
            Some(Outcome::Conflict)
        } else {
            let busy = || Outcome::Busy { cause: "too many requests".into(), retry_after: None };
            self.injects(Fault::Busy).then(busy)
        };
        if let Some(refusal) = refusal {
            return self.reply(&request, delay, refusal);
        }
        if self.injects(Fault::DelayedRequest) {
            delay = self.source.span(SECOND, LONGEST_DELAY);
        }
        if self.injects(Fault::LostReply) {
            self.reply(&request, delay, unknown);
            (request.is_answered, delay) =
                (false, delay + self.source.span(0, LONGEST_LATE_ARRIVAL));
        } else if self.injects(Fault::Repeated) {
            self.after(delay, Event::Arrival(Box::new(request.clone())));
        }
        self.after(delay, Event::Arrival(Box::new(request)));
        if !is_query && driver != OTHER_DRAIN {
            self.interfere(driver);
        }
    }

    /// Renewals of the eviction Lease get no faults: they are so frequent that they would use up
    /// all.
    pub(super) fn is_renewal(&self, action: &Action) -> bool {
        matches!(action, Action::TakeEvictionLease { .. })
            && (self.cluster.eviction_lease.is_some()
                || self.options.planted_bug == Some(PlantedBug::NoEvictionLease))
    }

    fn apply(&mut self, action: &Action) -> Outcome {
        let tampered = self
            .options
            .planted_bug
            .and_then(|planted_bug| planted_bug.tamper(&mut self.cluster, action));
        tampered.unwrap_or_else(|| self.cluster.apply(action))
    }

    fn reply(&mut self, request: &Request, delay: Millis, outcome: Outcome) {
        if self.options.planted_bug != Some(PlantedBug::NoReplies) {
            let (delay, reply) = (delay + self.source.latency(), (request.action.clone(), outcome));
            self.after(delay, Event::Reply(request.driver, Box::new(reply)));
        }
    }

    pub(super) fn arrive(&mut self, request: Request) {
        let action = &request.action;
        let outcome = self.apply(action);
        if !matches!(action, Action::Query { .. }) {
            self.log(|_| format!("  {action}: {outcome:?}"));
            let mut others = self.commits.iter().filter(|(id, _)| **id != request.driver);
            let has_other_driver = others.any(|(_, sequence)| *sequence > request.sequence)
                || self.own_drivers().any(|id| id != request.driver);
            let is_unfenced = request.sequence < self.record.sequence
                && has_other_driver
                && self.has_had_two_drivers();
            self.checker.applied(&self.cluster, &self.record, action, is_unfenced);
        }
        if !self.cluster.changes.is_empty() {
            self.publish(Some(action));
        }
        if request.is_answered {
            self.reply(&request, 0, outcome);
        }
    }

    fn has_had_two_drivers(&self) -> bool {
        self.scenario.drivers > 1 || self.report.faults.contains_key(&Fault::SecondDriver)
    }

    /// Lets the controllers react to `cause` or to the clock, and tells everyone what changed.
    pub(super) fn publish(&mut self, cause: Option<&Action>) {
        self.cluster.reconcile();
        for disruption in std::mem::take(&mut self.cluster.disruptions) {
            self.log(|_| format!("    {disruption:?}"));
            self.checker.disruption(&disruption, cause, &self.record, self.now());
        }
        let mut topics: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for change in std::mem::take(&mut self.cluster.changes) {
            self.log(|_| format!("    {}", describe(&change)));
            self.checker.changed(&self.cluster, &self.record, &change);
            topics.entry(topic(&change)).or_default().push(change);
        }
        topics
            .into_iter()
            .for_each(|(topic, changes)| self.broadcast(topic, &WatchEvent::Changes(changes)));
    }

    pub(super) fn broadcast(&mut self, topic: Topic, event: &WatchEvent) {
        let hears = |id: &usize| *id != OTHER_DRAIN || topic != Topic::Record;
        for id in self.drivers.keys().copied().filter(hears).collect::<Vec<_>>() {
            let lag = match self.injects(Fault::StaleWatch) {
                true => self.source.span(SECOND, LONGEST_LAG),
                false => self.source.latency(),
            };
            if lag >= SECOND {
                self.log(|_| format!("driver {id} sees {topic:?} {lag} ms late"));
            }
            let now = self.now();
            let Some(process) = self.drivers.get_mut(&id) else { continue };
            let watch = process.watches.entry(topic).or_default();
            // Even a backlog comes piece by piece.
            let due =
                watch.back().map_or(0, |(due, _)| *due + u64::from(*due > now)).max(now + lag);
            watch.push_back((due, event.clone()));
            self.after(due - now, Event::Delivery(id, topic));
        }
    }

    pub(super) fn deliver(&mut self, id: usize, topic: Topic) {
        let watch = self.drivers.get_mut(&id).and_then(|process| process.watches.get_mut(&topic));
        match watch.and_then(|watch| watch.pop_front()) {
            Some((_, WatchEvent::Changes(mut changes))) => {
                if let Some(bug) = self.options.planted_bug {
                    changes.iter_mut().for_each(|change| bug.distort(change));
                }
                self.reach(id, |port| port.changes.extend(changes))
            }
            Some((_, WatchEvent::Record(Some(record)))) => {
                self.reach(id, |port| port.record = Some(*record))
            }
            Some((_, WatchEvent::Record(None))) => self.remove_driver(id, "sees the record go"),
            None => {}
        }
    }
}

fn describe(change: &Change) -> String {
    let flag = |is_set, text| if is_set { text } else { "" };
    let Some(object) = change.versions().last() else { return String::new() };
    let state = match object {
        _ if change.after.is_none() => "gone".into(),
        Object::Pod(pod) => {
            let node = pod.node.as_deref().unwrap_or("no node");
            let flags = [
                flag(pod.ready, ", ready"),
                flag(pod.surged, ", surged"),
                flag(pod.terminating, ", ending"),
            ];
            format!("on {node}{}", flags.concat())
        }
        Object::Node(node) => format!(
            "{}{}{}{}",
            node.os_image.rsplit(' ').next().unwrap_or_default(),
            flag(!node.ready, ", not ready"),
            flag(node.unschedulable, ", cordoned"),
            node.config.as_ref().map(|c| format!(", wants {}", c.desired)).unwrap_or_default()
        ),
        Object::NodePool(pool) => format!("{:?}, {} ready", pool.size, pool.available),
        Object::MachineConfigPool(pool) => {
            format!("{:?}{}", pool.desired_config, flag(pool.paused, ", paused"))
        }
        Object::Workload(workload) => format!("{} replicas", workload.replicas),
        Object::Budget(budget) => {
            format!("allows {:?}", budget.status.map(|s| s.disruptions_allowed))
        }
        _ => "changed".into(),
    };
    format!("{:?} {}: {state}", topic(change), object.key().name)
}
