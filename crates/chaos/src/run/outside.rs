//! People, and whatever else acts on the cluster beside the migration.

use osstream_core::checks::parse_waiver;
use osstream_core::finding::Waiver;
use osstream_core::migration::{Action, Configure, End, Goal, Phase, PoolChange, StageStep, Work};
use osstream_core::model::Name;

use super::{Event, Run};
use crate::fate::Fault;
use crate::scenario::Kind;
use crate::{MINUTE, Millis, SECOND, timestamp};

/// A person resumes a stop this often, then rolls back, and resumes that as often.
const RESUMPTIONS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Command {
    Pause,
    Resume,
    Approve,
    Rollback,
    Finish,
}

impl Run<'_> {
    /// Trouble comes when the engine acts, since that is when it can hurt.
    pub(super) fn interfere(&mut self, driver: usize) {
        if self.strikes(Fault::Pause) {
            self.intend(Command::Pause, 0);
        }
        if self.record.progress.goal != Goal::Rollback && self.strikes(Fault::Rollback) {
            self.story.was_called_off = true;
            self.intend(Command::Rollback, 0);
        }
        if self.own_drivers().count() == 1 && self.strikes(Fault::SecondDriver) {
            self.after(0, Event::Start);
        }
        if self.strikes(Fault::Blindness) {
            self.reach(driver, |port| port.is_blind = true);
            let length = self.fate.span(5 * SECOND, MINUTE);
            self.after(length, Event::Sight(driver));
        }
        for fault in [Fault::NodeOutage, Fault::NodeDeath, Fault::WorkloadScaled, Fault::PoolScaled]
        {
            if self.strikes(fault) {
                match fault {
                    Fault::WorkloadScaled => self.scale_workload(),
                    Fault::PoolScaled => self.scale_pool(),
                    _ => self.fail_node(fault == Fault::NodeDeath),
                };
                self.publish(None);
            }
        }
    }

    /// What the scenario has happen at a certain step of the move.
    pub(super) fn follow_scenario(&mut self, action: &Action) {
        if let Some(node) = self.rival.take_if(|_| matches!(action, Action::Cordon { .. })) {
            self.after(0, Event::Rival(node));
        }
        if let Some(app) = self.orphaned.take_if(|_| matches!(action, Action::Evict { .. })) {
            self.cluster.apps[app].orphaned_at = Some(self.now());
            self.publish(None);
        }
    }

    /// Whoever meets a stop lets a workload that has shrunk to one pod go down.
    fn waivers(&self) -> Vec<Waiver> {
        let stop = self.record.progress.stopped.iter().flat_map(|stop| &stop.details);
        let named = stop.filter_map(|detail| {
            detail.split_once("--accept single-replica:")?.1.split([' ', ')']).next()
        });
        named.filter_map(|name| parse_waiver(&format!("single-replica:{name}")).ok()).collect()
    }

    fn any<T>(&mut self, mut items: Vec<T>) -> Option<T> {
        (!items.is_empty()).then(|| items.swap_remove(self.fate.pick(items.len())))
    }

    fn fail_node(&mut self, for_good: bool) -> Option<()> {
        let node = self.any(self.cluster.state.nodes.values().cloned().collect())?;
        self.cluster.set_dead(&node.name, true);
        let length = self.fate.span(20 * SECOND, 8 * MINUTE);
        let end: fn(Name) -> Event = if for_good && node.pool().is_some() {
            Event::NodeIsReplaced
        } else {
            Event::NodeReturns
        };
        self.after(length, end(node.name.clone()));
        Some(())
    }

    /// Never so far down that its budget could not be met.
    fn scale_workload(&mut self) -> Option<()> {
        let (at, by) = (self.fate.pick(self.cluster.apps.len()), [-1, 1, 3][self.fate.pick(3)]);
        let app = self.cluster.apps.get_mut(at).filter(|app| app.kind != Kind::DaemonSet)?;
        let replicas = app.replicas.saturating_add_signed(by).max(1);
        app.replicas =
            Some(replicas).filter(|n| app.budget.is_none_or(|b| b.must_stay(*n) < *n))?;
        let (app, is_fixed) = (app.clone(), app.autoscaling.is_none());
        is_fixed.then(|| self.cluster.set_replicas(&app, replicas))
    }

    fn scale_pool(&mut self) -> Option<()> {
        let pool = self.any(self.cluster.state.node_pools.values().cloned().collect())?;
        self.cluster.resize(&pool, [-1, 1][self.fate.pick(2)]);
        Some(())
    }

    fn intend(&mut self, command: Command, within: Millis) {
        if self.planned.insert(command) {
            let delay = self.fate.span(within / 100, within) + self.fate.latency();
            self.after(delay, Event::Person(command));
        }
    }

    pub(super) fn answer_record(&mut self) {
        let progress = &self.record.progress;
        let step = progress.stage.as_ref().map(|stage| stage.step);
        if step == Some(StageStep::AwaitingApproval) && progress.goal != Goal::Rollback {
            self.intend(Command::Approve, 20 * MINUTE);
        }
    }

    pub(super) fn answer_end(&mut self, end: &End) {
        let command = match end {
            _ if self.own_drivers().count() > 0 => return,
            End::Reached(Phase::Migrated)
                if self.scenario.regrets && !self.story.was_called_off =>
            {
                self.story.was_called_off = true;
                Command::Rollback
            }
            End::Reached(Phase::Migrated) if self.refusals == RESUMPTIONS + 1 => {
                self.refusals += 1;
                Command::Rollback
            }
            End::Reached(Phase::Migrated) => Command::Finish,
            End::Reached(_) => return,
            End::Stopped(stop) => {
                self.story.stops.push(stop.reason.clone());
                match self.story.stops.len() {
                    stops if stops > 2 * RESUMPTIONS + 1 => return,
                    stops if stops == RESUMPTIONS + 1 => Command::Rollback,
                    _ => Command::Resume,
                }
            }
        };
        self.intend(command, 15 * MINUTE);
    }

    pub(super) fn command(&mut self, command: Command) {
        self.planned.remove(&command);
        let (record, seen) = (&self.record, &self.cluster.state);
        let next = match command {
            _ if record.progress.phase.is_final() => return,
            Command::Pause => Ok(record.pause(seen, timestamp(self.now()))),
            // A rollback came too late for it, so the only way is on.
            Command::Resume if record.is_rolling() && record.progress.stopped.is_some() => {
                record.migrate(Goal::Migrate, &[])
            }
            Command::Resume => Ok(record.resume(&self.waivers())),
            Command::Approve => record.approve(),
            Command::Rollback => record.rollback(seen, &[]),
            Command::Finish if self.refusals > RESUMPTIONS => {
                let waivers = ["workload-not-ready", "health-gate"].map(parse_waiver);
                record.finish(seen, &Vec::from_iter(waivers.into_iter().flatten()))
            }
            Command::Finish => record.finish(seen, &[]),
        };
        self.refusals += usize::from(command == Command::Finish && next.is_err());
        match next {
            Ok(next) => self.store(&next, &format!("{command:?}")),
            Err(refusal) => self.tell(|_| format!("{command:?} is refused: {refusal}")),
        }
        match command {
            Command::Pause => {
                self.pause_pool();
                let within = [10 * SECOND, 20 * MINUTE][self.fate.pick(2)];
                self.intend(Command::Resume, within);
            }
            Command::Rollback if self.record.progress.goal == Goal::Rollback => {
                self.checker.waive_windows();
                self.ensure_driver(0);
            }
            _ => self.ensure_driver(0),
        }
    }

    /// `osstream pause` does this itself, since no driver may be running.
    fn pause_pool(&mut self) {
        let action = match &self.record.plan.work {
            _ if !self.record.progress.pool_paused => return,
            Work::Rolling { api, pool, uid, .. } => {
                let change = PoolChange::Pause(true);
                Action::ChangePool { api: *api, pool: pool.clone(), uid: uid.clone(), change }
            }
            Work::InPlace(work) => {
                Action::Configure { pool: work.pool.name.clone(), change: Configure::Pause(true) }
            }
            _ => return,
        };
        self.cluster.apply(&action);
        self.publish(None);
    }
}
