//! Watches the health of what has moved, and stops or rolls back when it fails.

mod destinations;
mod objects;
mod queries;
mod soak;
mod symptoms;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use self::destinations::Destinations;
use self::queries::Answer;
pub(super) use self::symptoms::Health;
use self::symptoms::{Examination, Symptom, Weight};
use super::stepper::{Flow, Tick};
use super::{Baseline, Goal, Phase, Record, StageProgress, StageStep, Stop, Wait, after};
use crate::checks::HEALTH_GATE;
use crate::checks::operators::UNHEALTHY;
use crate::model::{ObjectRef, Pod, Snapshot};
use crate::policy::{Gates, OnFailure};
use crate::text::shell_word;

/// A health check reads every pod on the new nodes, so it runs at most this often.
const EXAMINATION_INTERVAL: Duration = Duration::from_secs(1);

/// What the health checks remember between ticks.
#[derive(Default)]
pub(crate) struct HealthWatch {
    /// Something has changed since the last examination.
    pub is_outdated: bool,
    /// The stage's nodes have moved, so its workloads must be as ready as before.
    pub has_settled: bool,
    examined_at: Option<Timestamp>,
    /// Each with the time since which it has been seen.
    symptoms: Vec<(Symptom, Timestamp)>,
    answers: BTreeMap<String, Answer>,
    destinations: Destinations,
    pub statuses: objects::Statuses,
}

impl HealthWatch {
    pub(crate) fn onsets(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.symptoms.iter_mut().map(|(_, since)| since)
    }

    fn symptoms(&self) -> impl Iterator<Item = &Symptom> {
        self.symptoms.iter().map(|(symptom, _)| symptom)
    }
}

impl Record {
    /// The wait for an operator's application that was healthy before the move, and is not now.
    pub(super) fn ailment(&self, seen: &Snapshot, application: &ObjectRef) -> Option<Wait> {
        let predicate = seen.excerpts.get(application)?.ailment.as_ref()?.predicate.clone();
        let is_awaited = self.plan.watched
            && self.progress.health.as_ref()?.applications.contains(application)
            && !self.plan.accepts(UNHEALTHY.id, std::slice::from_ref(application));
        is_awaited.then(|| Wait::Application { application: application.clone(), predicate })
    }

    pub(super) fn ailments(&self, seen: &Snapshot) -> Vec<Wait> {
        let applications = self.progress.health.iter().flat_map(|health| &health.applications);
        applications.filter_map(|application| self.ailment(seen, application)).collect()
    }

    /// What fails on the new OS right now, beyond pods that are only starting.
    pub(super) fn failures(&self, seen: &Snapshot) -> Vec<Wait> {
        let (Some(gates), Some(health)) = (self.plan.gates(), &self.progress.health) else {
            return Vec::new();
        };
        let symptoms = Examination { record: self, seen, gates, health }.symptoms(false);
        let failing = symptoms
            .iter()
            .filter(|it| it.holds && !self.plan.accepts(HEALTH_GATE.id, &it.objects));
        failing.map(Symptom::wait).collect()
    }
}

impl Tick<'_> {
    /// Stops or rolls back, as the policy's `onFailure` says.
    pub(super) fn fail<T>(&self, stop: Stop) -> Flow<T> {
        self.fail_or(stop, |stop| self.stop_with(stop))
    }

    fn fail_or<T>(&self, mut stop: Stop, otherwise: impl FnOnce(Stop) -> Flow<T>) -> Flow<T> {
        let is_forward = self.progress().goal != Goal::Rollback;
        if !is_forward || self.record.plan.policy.on_failure == OnFailure::Pause {
            return otherwise(stop);
        }
        if self.record.is_one_way(self.seen) {
            stop.details.push("the move is one-way, so it was paused and not rolled back".into());
            return otherwise(stop);
        }
        self.commit(|progress| {
            (progress.goal, progress.turned_back) = (Goal::Rollback, Some(stop.abridged()));
            progress.stage.iter_mut().for_each(|stage| stage.idle_windows = None);
        })
    }

    /// Stops after a timeout. If there is a symptom, that is the likely cause, so service is
    /// restored first even though its grace period is not over.
    pub(crate) fn give_up(&mut self, reason: String) -> Flow {
        let mut stop = Stop::for_waits(reason, &self.waits());
        let symptoms: Vec<_> =
            self.memory.health.symptoms().filter(|it| it.weight != Weight::NoData).collect();
        if !self.record.plan.watched || symptoms.is_empty() || self.record.is_going_back() {
            return self.stop_with(stop);
        }
        stop.details.splice(..0, symptoms.iter().map(|symptom| symptom.text.clone()));
        self.restore_and_stop(stop, &symptoms.iter().flat_map(|it| it.objects.clone()).collect())
    }

    /// How healthy the nodes to move are, before anything has left them.
    pub(crate) fn take_health(&self) -> Option<Health> {
        self.record.plan.gates().map(|_| Health::of(self.seen, &self.nodes_to_move()))
    }

    /// The workloads of the pool and their health, before the first stage.
    pub(super) fn take_baseline(&mut self) -> Flow<(Baseline, Option<Health>)> {
        let (seen, nodes) = (self.seen, self.nodes_to_move());
        let mut baseline = self.progress().baseline.clone();
        let is_awaited =
            |pod: &Pod| self.record.plan.policy.wait_for_jobs.is_some() && pod.runs_to_completion();
        for pod in nodes.iter().flat_map(|node| seen.pods_on(&node.name)) {
            if let Some(workload) = pod.workload().filter(|_| pod.is_movable() && !is_awaited(pod))
            {
                baseline.note(seen, workload);
            }
        }
        let mut health = self.take_health();
        if let (Some(gates), Some(health)) = (self.record.plan.gates(), &mut health) {
            self.take_readings(gates, health)?;
        }
        Continue((baseline, health))
    }

    /// Fails once a symptom has outlasted its grace period.
    pub(crate) fn watch_health(&mut self) -> Flow {
        let Some(gates) = self.record.plan.gates() else { return Continue(()) };
        if self.stage().is_some_and(|stage| stage.number == 1 && stage.step == StageStep::Preparing)
        {
            return Continue(());
        }
        if self.stage().is_some() {
            self.ask(gates, Timestamp::MIN);
        }
        let watch = &self.memory.health;
        // Nothing starts to fail in a rehearsal, so it skips the check, which would run every
        // simulated second.
        let is_quiet = self.memory.is_rehearsal && watch.symptoms().all(|it| !it.holds);
        match watch.examined_at.map(|at| after(at, EXAMINATION_INTERVAL)) {
            Some(_) if !watch.is_outdated || is_quiet => {}
            Some(due) if self.now < due => self.wake_by(Some(due)),
            _ => self.examine(gates),
        }
        let fails_at = |(symptom, since): &(Symptom, Timestamp)| after(*since, symptom.grace);
        let Some(first) = self.memory.health.symptoms.iter().map(fails_at).min() else {
            return Continue(());
        };
        if !self.has_come(first) {
            return Continue(());
        }
        self.examine(gates);
        let symptoms = self.memory.health.symptoms.iter().filter(|s| fails_at(s) <= self.now);
        self.fail_for(symptoms.map(|(symptom, _)| symptom).collect())
    }

    /// Fails at once if a pod crashes or a DaemonSet is not ready.
    pub(crate) fn fail_if_failing(&mut self) -> Flow {
        let Some(gates) = self.record.plan.gates().filter(|_| self.record.plan.watched) else {
            return Continue(());
        };
        self.examine(gates);
        self.fail_for(self.memory.health.symptoms().filter(|symptom| symptom.holds).collect())
    }

    fn fail_for(&self, failed: Vec<&Symptom>) -> Flow {
        let mut failed: Vec<&Symptom> = failed;
        failed.sort_by_key(|symptom| symptom.weight);
        if failed.is_empty() {
            return Continue(());
        }
        let is_failed = |symptom: &&Symptom| failed.iter().any(|it| std::ptr::eq(*it, *symptom));
        let others: Vec<_> =
            self.memory.health.symptoms().filter(|it| it.holds && !is_failed(it)).collect();
        failed.extend(others);
        let worst = failed[0];
        let mut details: Vec<_> = failed.iter().skip(1).map(|s| s.text.clone()).collect();
        // No waiver is offered while pods are refused, since more evictions would not be replaced
        // either.
        if worst.weight != Weight::Refused {
            let waiver =
                worst.objects.first().map(|object| format!("{}:{}", HEALTH_GATE.id, object.key()));
            details.push(format!(
                "--accept {} goes on in spite of it",
                shell_word(&waiver.unwrap_or(HEALTH_GATE.id.into()))
            ));
        }
        let objects: BTreeSet<_> = failed.iter().flat_map(|s| s.objects.clone()).collect();
        let reason = match self.stage() {
            Some(stage) => {
                format!("a health gate failed in stage {}: {}", stage.number, worst.text)
            }
            None => worst.text.clone(),
        };
        let stop = Stop { reason, details, objects: objects.iter().cloned().collect() };
        match worst.weight {
            Weight::NoData => self.stop_with(stop),
            _ if !self.record.plan.watched => self.fail(stop),
            _ => self.fail_or(stop, |stop| self.restore_and_stop(stop, &objects)),
        }
    }

    /// Continues while no symptom puts evictions or a deletion on hold.
    pub(crate) fn await_no_failure(&mut self) -> Flow {
        let holding =
            self.memory.health.symptoms().filter(|it| it.holds && self.record.plan.watched);
        let waits: Vec<_> = holding.map(Symptom::wait).collect();
        let done = waits.is_empty();
        waits.into_iter().for_each(|wait| self.note(wait));
        self.wait_unless(done)
    }

    /// Checks health right now, and continues once every new node's DaemonSet pods are ready.
    pub(crate) fn await_daemons(&mut self) -> Flow {
        let Some(gates) = self.record.plan.gates().filter(|_| self.record.plan.watched) else {
            return Continue(());
        };
        self.examine(gates);
        self.watch_health()?;
        self.await_no_failure()
    }

    /// Continues once there is no symptom, and every query has an answer from `since` or later.
    pub(crate) fn pass_gates(&mut self, stage: &StageProgress, since: Timestamp) -> Flow {
        let Some(gates) = self.record.plan.gates() else { return Continue(()) };
        self.await_objects(since)?;
        self.ask(gates, since);
        self.examine(gates);
        let symptoms = self.memory.health.symptoms().map(Symptom::wait);
        let waits: Vec<_> = symptoms.chain(self.unanswered(gates, since)).collect();
        let done = waits.is_empty();
        waits.into_iter().for_each(|wait| self.note(wait));
        // Alternating symptoms never outlast their grace period, and would hold the stage for ever.
        if !done
            && self.is_stalled(0, self.record.plan.timeouts.stall().max(gates.grace.duration()))
        {
            let reason = format!("stage {} has not been healthy at any moment", stage.number);
            return self.fail(Stop::for_waits(reason, &self.waits()));
        }
        self.wait_unless(done)
    }

    /// The stage under way, until the move is over.
    fn stage(&self) -> Option<&StageProgress> {
        let is_over = matches!(self.progress().phase, Phase::Migrated | Phase::Finishing);
        self.progress().stage.as_ref().filter(|_| !is_over)
    }

    fn examine(&mut self, gates: &Gates) {
        let (record, seen) = (self.record, self.seen);
        // Before a baseline is stored, compare with the old nodes as they are now.
        let now = record.progress.health.is_none().then(|| Health::of(seen, &self.nodes_to_move()));
        let Some(health) = record.progress.health.as_ref().or(now.as_ref()) else { return };
        let step = self.stage().map(|stage| stage.step);
        // A new node that is still booting has its own timeout.
        let is_booting = step == Some(StageStep::Preparing)
            || matches!(record.progress.phase, Phase::Provisioning | Phase::Provisioned);
        let mut symptoms = Examination { record, seen, gates, health }.symptoms(is_booting);
        let is_whole =
            step.is_some_and(|step| step != StageStep::Moving || self.memory.health.has_settled);
        if is_whole && record.plan.policy.gates.is_some() {
            symptoms.extend(record.progress.baseline.shortfalls(seen).map(|(workload, needed)| {
                let ready = seen.workload_members(&workload).available;
                let text = Wait::shortfall(seen, workload.clone(), ready, needed).to_string();
                Symptom::new(gates, Weight::Lasting, vec![workload], text)
            }));
        }
        if step.is_some() {
            symptoms.extend(gates.queries.iter().filter_map(|q| self.of_query(gates, q, health)));
        }
        symptoms.retain(|symptom| !record.plan.accepts(HEALTH_GATE.id, &symptom.objects));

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
}
