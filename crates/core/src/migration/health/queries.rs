//! The gates that ask Prometheus.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use jiff::Timestamp;

use super::symptoms::{Symptom, Weight};
use super::{Health, HealthWatch};
use crate::migration::stepper::{Flow, Obstacle, Tick};
use crate::migration::{Action, Outcome, Wait, after};
use crate::model::ObjectRef;
use crate::policy::{Gates, Query, Reading};

/// Prometheus' usual scrape interval is no shorter, so asking more often tells nothing new.
const QUERY_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Answer {
    asked_at: Timestamp,
    is_awaited: bool,
    /// The last answer or why there was none, and when that was asked for.
    last: Option<(Result<Reading, String>, Timestamp)>,
}

impl HealthWatch {
    pub(crate) fn retract(&mut self, unsent: &[Action]) {
        for action in unsent {
            if let Action::ReadStatus(gate) = action {
                self.statuses.retract(gate);
            }
            if let Action::Query { name, .. } = action
                && let Some(answer) = self.answers.get_mut(name)
            {
                (answer.is_awaited, answer.asked_at) = (false, Timestamp::MIN);
            }
        }
    }

    pub(crate) fn answered(&mut self, name: &str, outcome: &Outcome) {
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

impl Tick<'_> {
    /// Continues once there is a baseline value for each query that is compared with one.
    pub(super) fn take_readings(&mut self, gates: &Gates, health: &mut Health) -> Flow {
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
            self.note(Wait::Health { is_refusal: false, symptom, objects: Vec::new() });
            if self.has_outlasted(Obstacle::NoBaseline, gates.grace.duration()) {
                return self.stop("a gate has no data, so nothing was moved".into(), self.waits());
            }
            return Break(self.end_tick());
        }
        Continue(())
    }

    /// A wait for each query that has no answer from `since` or later.
    pub(super) fn unanswered(&self, gates: &Gates, since: Timestamp) -> Vec<Wait> {
        let is_old = |query: &&Query| self.last_answer(query).is_none_or(|(_, at)| *at < since);
        let wait = |query: &Query| Wait::Health {
            is_refusal: false,
            symptom: format!("query {} has not answered yet", query.name),
            objects: Vec::new(),
        };
        gates.queries.iter().filter(is_old).map(wait).collect()
    }

    pub(super) fn of_query(
        &self,
        gates: &Gates,
        query: &Query,
        health: &Health,
    ) -> Option<Symptom> {
        let before = health.readings.get(&query.name).copied();
        let (what, weight) = match &self.last_answer(query)?.0 {
            Ok(_) if before.is_none() && query.needs_baseline() => {
                ("has no reading from before the move".into(), Weight::NoData)
            }
            Ok(reading) => (query.breach(*reading, before)?, Weight::Lasting),
            Err(cause) => (format!("has no data: {cause}"), Weight::NoData),
        };
        let objects = vec![ObjectRef::cluster_scoped("Query", query.name.as_str())];
        Some(Symptom::new(gates, weight, objects, format!("query {} {what}", query.name)))
    }

    fn last_answer(&self, query: &Query) -> Option<&(Result<Reading, String>, Timestamp)> {
        self.memory.health.answers.get(&query.name)?.last.as_ref()
    }

    /// Asks each query whose answer is old, or from before `since`.
    pub(super) fn ask(&mut self, gates: &Gates, since: Timestamp) {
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
