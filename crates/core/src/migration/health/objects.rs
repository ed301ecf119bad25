//! The gates that read an object's status. A stage may well disturb that object, so they are not
//! watched during one: the move waits for them before and after it.

use std::ops::ControlFlow::Continue;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::checks::HEALTH_GATE;
use crate::migration::stepper::{Flow, Obstacle, Tick};
use crate::migration::{Action, Outcome, StageStep, Stop, Wait, after};
use crate::policy::ObjectGate;
use crate::text::span;

const READ_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Statuses(FxHashMap<ObjectGate, Reading>);

#[derive(Default)]
struct Reading {
    asked_at: Timestamp,
    is_awaited: bool,
    /// The value or why there is none, and when that was asked for.
    last: Option<(Result<String, String>, Timestamp)>,
}

impl Statuses {
    pub(crate) fn answered(&mut self, gate: &ObjectGate, outcome: &Outcome) {
        let Some(reading) = self.0.get_mut(gate) else { return };
        let value = match outcome {
            Outcome::Lines(lines) => {
                lines.first().cloned().ok_or(format!("has no {}", gate.path()))
            }
            Outcome::Rejected(cause) | Outcome::Unknown(cause) | Outcome::Busy { cause, .. } => {
                Err(format!("cannot be read: {cause}"))
            }
            _ => Err("does not exist".into()),
        };
        (reading.is_awaited, reading.last) = (false, Some((value, reading.asked_at)));
    }

    /// The request was never sent.
    pub(super) fn retract(&mut self, gate: &ObjectGate) {
        self.0.remove(gate);
    }
}

impl Tick<'_> {
    /// Continues once each object has a wanted value, in a recent reading from `since` or later.
    pub(crate) fn await_objects(&mut self, since: Timestamp) -> Flow {
        let plan = &self.record.plan;
        let (mut waits, mut has_data) = (Vec::new(), true);
        for gate in plan.policy.gates.iter().flat_map(|gates| &gates.objects) {
            let objects = vec![gate.object()];
            if plan.accepts(HEALTH_GATE.id, &objects) {
                continue;
            }
            let reading = self.memory.health.statuses.0.entry(gate.clone()).or_default();
            let is_recent =
                |at: &Timestamp| *at >= since && self.now < after(*at, 10 * READ_INTERVAL);
            let predicate = match reading.last.as_ref().filter(|(_, at)| is_recent(at)) {
                Some((Ok(value), _)) if gate.passes(value) => continue,
                Some((Ok(value), _)) => {
                    format!("has {} {value}, and not {}", gate.path(), gate.wanted().join(" or "))
                }
                unread => {
                    has_data = false;
                    unread
                        .and_then(|(value, _)| value.clone().err())
                        .unwrap_or("has not been read yet".into())
                }
            };
            if !reading.is_awaited
                && (reading.asked_at < since || self.now >= after(reading.asked_at, READ_INTERVAL))
            {
                (reading.asked_at, reading.is_awaited) = (self.now, true);
                self.actions.push(Action::ReadStatus(gate.clone().into()));
            }
            let next = (!reading.is_awaited).then(|| after(reading.asked_at, READ_INTERVAL));
            self.wake_by(next);
            waits.push(Wait::Health {
                is_refusal: false,
                symptom: format!("{} {predicate}", objects[0]),
                objects,
            });
        }
        if waits.is_empty() {
            self.clear(Obstacle::ObjectGate);
            return Continue(());
        }
        if self.has_outlasted(Obstacle::ObjectGate, plan.timeouts.stall()) {
            let reason =
                format!("a gate's object has not been healthy for {}", span(plan.timeouts.stall()));
            let has_moved = self.stage().is_some_and(|it| it.step != StageStep::Preparing);
            let stop = Stop::for_waits(reason, &waits);
            return if has_data && has_moved { self.fail(stop) } else { self.stop_with(stop) };
        }
        waits.into_iter().for_each(|wait| self.note(wait));
        self.wait_unless(false)
    }
}
