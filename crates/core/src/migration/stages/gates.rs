//! Watches the health of what has moved, and stops or turns back when it fails.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::health::{Health, Symptom, Weight};
use crate::checks::HEALTH_GATE;
use crate::drain::first_unready;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{
    Action, Baseline, Goal, Outcome, StageProgress, StageStep, Stop, Wait, after,
};
use crate::model::ObjectRef;
use crate::policy::{Gates, OnFailure, Query, Reading};
use crate::text::shell_word;

/// An examination looks at every pod on the new nodes, so it does not follow every change.
const EXAMINATION_INTERVAL: Duration = Duration::from_secs(1);
/// Prometheus' usual scrape interval is no shorter, so asking more often tells nothing new.
const QUERY_INTERVAL: Duration = Duration::from_secs(15);

/// The gates' memory between ticks.
#[derive(Default)]
pub(crate) struct Watch {
    /// Something has changed since the last examination.
    pub is_outdated: bool,
    /// The stage's nodes have moved, so its workloads are to be whole again.
    pub has_settled: bool,
    examined_at: Option<Timestamp>,
    /// Each with the time since which it has been seen.
    symptoms: Vec<(Symptom, Timestamp)>,
    answers: BTreeMap<String, Answer>,
}

#[derive(Default)]
struct Answer {
    asked_at: Timestamp,
    is_awaited: bool,
    /// The last answer or why there was none, and when that was asked for.
    last: Option<(Result<Reading, String>, Timestamp)>,
}

impl Watch {
    pub fn onsets(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.symptoms.iter_mut().map(|(_, since)| since)
    }

    pub fn retract(&mut self, unsent: &[Action]) {
        for action in unsent {
            if let Action::Query { name, .. } = action
                && let Some(answer) = self.answers.get_mut(name)
            {
                (answer.is_awaited, answer.asked_at) = (false, Timestamp::MIN);
            }
        }
    }

    pub fn answered(&mut self, name: &str, outcome: &Outcome) {
        let Some(answer) = self.answers.get_mut(name) else { return };
        let result = match outcome {
            Outcome::Measured(values) => Reading::of(values).ok_or("its answer is empty".into()),
            Outcome::Rejected(cause) | Outcome::Unknown(cause) | Outcome::Busy { cause, .. } => {
                Err(cause.clone())
            }
            _ => Err("the server gave no answer".into()),
        };
        (answer.is_awaited, answer.last) = (false, Some((result, answer.asked_at)));
        self.is_outdated = true;
    }
}

impl<'a> Tick<'a> {
    /// Gives up on the way forward, in the manner that the policy asks for.
    pub fn fail<T>(&self, mut stop: Stop) -> Flow<T> {
        let is_forward = self.progress().goal != Goal::Rollback;
        if !is_forward || self.record.plan.policy.on_failure == OnFailure::Pause {
            return self.stop_with(stop);
        }
        if self.record.is_one_way(self.seen) {
            stop.details.push("the move is one-way, so it was paused and not rolled back".into());
            return self.stop_with(stop);
        }
        self.commit(|progress| {
            (progress.goal, progress.turned_back) = (Goal::Rollback, Some(stop.abridged()));
            progress.stage.iter_mut().for_each(|stage| stage.headway = None);
        })
    }

    /// The workloads of the pool and their health, before anything has moved.
    pub fn take_baseline(&mut self) -> Flow<(Baseline, Option<Health>)> {
        let (seen, nodes) = (self.seen, self.nodes_to_move());
        let mut baseline = self.progress().baseline.clone();
        for pod in nodes.iter().flat_map(|node| seen.pods_on(&node.name)) {
            if let Some(workload) = pod.workload().filter(|_| pod.is_movable()) {
                baseline.note(seen, workload);
            }
        }
        let Some(gates) = &self.record.plan.policy.gates else { return Continue((baseline, None)) };
        let mut health = Health::of(seen, &nodes);
        self.ask(gates, Timestamp::MIN);
        for query in gates.queries.iter().filter(|query| query.needs_baseline()) {
            let cause = match self.last_answer(query) {
                Some((Ok(reading), _)) => {
                    health.readings.insert(query.name.clone(), *reading);
                    continue;
                }
                Some((Err(cause), _)) => cause.clone(),
                None => "it has not answered yet".into(),
            };
            let symptom = format!("query {} has no baseline: {cause}", query.name);
            self.note(Wait::Health { symptom, objects: Vec::new() });
            if self.has_outlasted(gates.grace.duration()) {
                return self.stop("a gate has no data, so nothing was moved".into(), self.waits());
            }
            return Break(self.pause());
        }
        Continue((baseline, Some(health)))
    }

    /// Fails once a symptom is grave, or has lasted for the grace period.
    pub fn watch_health(&mut self, stage: &StageProgress) -> Flow {
        let Some(gates) = &self.record.plan.policy.gates else { return Continue(()) };
        if stage.number == 1 && stage.step == StageStep::Preparing {
            return Continue(());
        }
        self.ask(gates, Timestamp::MIN);
        let due = self.memory.health.examined_at.map(|at| after(at, EXAMINATION_INTERVAL));
        match due {
            Some(_) if !self.memory.health.is_outdated => {}
            Some(due) if self.now < due => self.wake_by(Some(due)),
            _ => self.examine(gates, stage),
        }
        let fails_at = |(symptom, since): &(Symptom, Timestamp)| match symptom.weight {
            Weight::Grave => *since,
            _ => after(*since, gates.grace.duration()),
        };
        let Some(first) = self.memory.health.symptoms.iter().map(fails_at).min() else {
            return Continue(());
        };
        if self.now < first {
            self.wake_by(Some(first));
            return Continue(());
        }
        self.examine(gates, stage);
        let symptoms = self.memory.health.symptoms.iter().filter(|s| fails_at(s) <= self.now);
        let mut failed: Vec<_> = symptoms.map(|(symptom, _)| symptom).collect();
        failed.sort_by_key(|symptom| symptom.weight);
        let Some(worst) = failed.first() else { return Continue(()) };
        let waiver =
            worst.objects.first().map(|object| format!("{}:{}", HEALTH_GATE.id, object.key()));
        let mut details: Vec<_> = failed.iter().skip(1).map(|s| s.text.clone()).collect();
        details.push(format!(
            "--accept {} goes on in spite of it",
            shell_word(&waiver.unwrap_or(HEALTH_GATE.id.into()))
        ));
        let objects: BTreeSet<_> = failed.iter().flat_map(|s| s.objects.clone()).collect();
        let stop = Stop {
            reason: format!("a health gate failed in stage {}: {}", stage.number, worst.text),
            details,
            objects: objects.into_iter().collect(),
        };
        if worst.weight == Weight::NoData { self.stop_with(stop) } else { self.fail(stop) }
    }

    /// Goes on once there is no symptom, by answers that were asked for at `since` or later.
    pub fn pass_gates(&mut self, stage: &StageProgress, since: Timestamp) -> Flow {
        let Some(gates) = &self.record.plan.policy.gates else { return Continue(()) };
        self.ask(gates, since);
        self.examine(gates, stage);
        let is_old = |query: &&Query| self.last_answer(query).is_none_or(|(_, at)| *at < since);
        let unanswered = gates.queries.iter().filter(is_old).map(|query| Wait::Health {
            symptom: format!("query {} has not answered yet", query.name),
            objects: Vec::new(),
        });
        let symptoms = self.memory.health.symptoms.iter().map(|(symptom, _)| Wait::Health {
            symptom: symptom.text.clone(),
            objects: symptom.objects.clone(),
        });
        let waits: Vec<_> = symptoms.chain(unanswered).collect();
        let done = waits.is_empty();
        waits.into_iter().for_each(|wait| self.note(wait));
        // Symptoms that take turns never outlast the grace period, and never let it pass.
        if !done
            && self.is_stalled(0, self.record.plan.timeouts.stall().max(gates.grace.duration()))
        {
            let reason = format!("stage {} has not been healthy at any moment", stage.number);
            return self.fail(Stop::for_waits(reason, &self.waits()));
        }
        self.until(done)
    }

    fn examine(&mut self, gates: &Gates, stage: &StageProgress) {
        let (seen, progress) = (self.seen, self.progress());
        let unknown = Health::default();
        let health = progress.health.as_ref().unwrap_or(&unknown);
        let mut symptoms = Vec::new();
        for node in self.nodes_on_target() {
            // A new node that is still booting has its own timeout.
            if node.ready || stage.step != StageStep::Preparing {
                symptoms.extend(health.symptoms(seen, gates, &progress.baseline, &node));
            }
        }
        if stage.step != StageStep::Moving || self.memory.health.has_settled {
            symptoms.extend(progress.baseline.shortfalls(seen).map(|(workload, needed)| {
                let members = seen.workload_members(&workload);
                let (ready, unready) = (members.available, first_unready(members));
                let wait = Wait::Workload {
                    to_go_on: false,
                    workload: workload.clone(),
                    ready,
                    needed,
                    unready,
                };
                let text = wait.to_string();
                Symptom { objects: vec![workload], text, weight: Weight::Lasting }
            }));
        }
        symptoms.extend(gates.queries.iter().filter_map(|query| self.of_query(query, health)));
        symptoms.retain(|symptom| !self.record.plan.accepts(HEALTH_GATE.id, &symptom.objects));

        let watch = &mut self.memory.health;
        let known: FxHashMap<_, _> = (watch.symptoms.drain(..))
            .map(|(symptom, since)| ((symptom.objects, symptom.weight), since))
            .collect();
        let dated = |symptom: Symptom| {
            let since = known.get(&(symptom.objects.clone(), symptom.weight)).copied();
            (symptom, since.unwrap_or(self.now))
        };
        watch.symptoms = symptoms.into_iter().map(dated).collect();
        (watch.examined_at, watch.is_outdated) = (Some(self.now), false);
    }

    fn of_query(&self, query: &Query, health: &Health) -> Option<Symptom> {
        let before = health.readings.get(&query.name).copied();
        let (what, weight) = match &self.last_answer(query)?.0 {
            Ok(_) if before.is_none() && query.needs_baseline() => {
                ("has no reading from before the move".into(), Weight::NoData)
            }
            Ok(reading) => (query.breach(*reading, before)?, Weight::Lasting),
            Err(cause) => (format!("has no data: {cause}"), Weight::NoData),
        };
        let objects = vec![ObjectRef::cluster_scoped("Query", query.name.as_str())];
        Some(Symptom { objects, text: format!("query {} {what}", query.name), weight })
    }

    fn last_answer(&self, query: &Query) -> Option<&(Result<Reading, String>, Timestamp)> {
        self.memory.health.answers.get(&query.name)?.last.as_ref()
    }

    /// Asks each query whose answer is old, or from before `since`.
    fn ask(&mut self, gates: &Gates, since: Timestamp) {
        for Query { name, server, query, .. } in &gates.queries {
            let answer = self.memory.health.answers.entry(name.clone()).or_default();
            let due = after(answer.asked_at, QUERY_INTERVAL);
            if answer.is_awaited {
                continue;
            } else if answer.last.is_some() && self.now < due && answer.asked_at >= since {
                self.wake_by(Some(due));
                continue;
            }
            (answer.asked_at, answer.is_awaited) = (self.now, true);
            let (name, server, query) = (name.clone(), server.clone(), query.clone());
            self.actions.push(Action::Query { name, server, query });
        }
    }
}
