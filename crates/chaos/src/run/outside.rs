//! People, and whatever else acts on the cluster beside the migration.

use osstream_core::checks::parse_waiver;
use osstream_core::finding::Waiver;
use osstream_core::migration::{
    Action, Configure, End, Goal, Phase, PoolChange, Rolling, StageStep, Work,
};
use osstream_core::model::Name;

use super::{Event, Run};
use crate::faults::Fault;
use crate::scenario::AppKind;
use crate::{MINUTE, Millis, SECOND, timestamp};

/// After a stop, a person resumes this many times, then rolls back, and resumes the rollback as
/// many times.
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
    /// Injects outside faults. Called when the engine acts, since that is when a race can do harm.
    pub(super) fn interfere(&mut self, driver: usize) {
        if self.injects(Fault::Pause) {
            self.schedule_command(Command::Pause, 0);
        }
        if self.record.progress.goal != Goal::Rollback && self.injects(Fault::Rollback) {
            self.report.was_rolled_back_by_user = true;
            self.schedule_command(Command::Rollback, 0);
        }
        if self.own_drivers().count() == 1 && self.injects(Fault::SecondDriver) {
            self.after(0, Event::Start);
        }
        if self.injects(Fault::WatchOutage) {
            self.reach(driver, |port| port.is_out_of_sync = true);
            let length = self.source.span(5 * SECOND, MINUTE);
            self.after(length, Event::WatchResynced(driver));
        }
        for fault in [Fault::NodeOutage, Fault::NodeDeath, Fault::WorkloadScaled, Fault::PoolScaled]
        {
            if self.injects(fault) {
                match fault {
                    Fault::WorkloadScaled => self.scale_workload(),
                    Fault::PoolScaled => self.scale_pool(),
                    _ => self.fail_node(fault == Fault::NodeDeath),
                };
                self.publish(None);
            }
        }
    }

    /// Starts the scenario's other drain at the first cordon, and orphans its workload at the first
    /// eviction.
    pub(super) fn follow_scenario(&mut self, action: &Action) {
        if let Some(node) = self.other_drain.take_if(|_| matches!(action, Action::Cordon { .. })) {
            self.after(0, Event::OtherDrain(node));
        }
        if let Some(app) = self.orphaned.take_if(|_| matches!(action, Action::Evict { .. })) {
            self.cluster.apps[app].orphaned_at = Some(self.now());
            self.publish(None);
        }
    }

    /// The waivers that a person gives on resuming: downtime for each workload that was scaled down
    /// to one pod.
    fn waivers(&self) -> Vec<Waiver> {
        let stop = self.record.progress.stopped.iter().flat_map(|stop| &stop.details);
        let named = stop.filter_map(|detail| {
            detail.split_once("--accept single-replica:")?.1.split([' ', ')']).next()
        });
        named.filter_map(|name| parse_waiver(&format!("single-replica:{name}")).ok()).collect()
    }

    fn any<T>(&mut self, mut items: Vec<T>) -> Option<T> {
        (!items.is_empty()).then(|| items.swap_remove(self.source.pick(items.len())))
    }

    fn fail_node(&mut self, for_good: bool) -> Option<()> {
        let node = self.any(self.cluster.state.nodes.values().cloned().collect())?;
        self.cluster.set_dead(&node.name, true);
        let length = self.source.span(20 * SECOND, 8 * MINUTE);
        let end: fn(Name) -> Event = if for_good && node.pool().is_some() {
            Event::NodeIsReplaced
        } else {
            Event::NodeReturns
        };
        self.after(length, end(node.name.clone()));
        Some(())
    }

    /// Scales a random workload, but never so far down that its budget would allow no eviction.
    fn scale_workload(&mut self) -> Option<()> {
        let (at, by) = (self.source.pick(self.cluster.apps.len()), [-1, 1, 3][self.source.pick(3)]);
        let app = self.cluster.apps.get_mut(at).filter(|app| app.kind != AppKind::DaemonSet)?;
        let replicas = app.replicas.saturating_add_signed(by).max(1);
        app.replicas =
            Some(replicas).filter(|n| app.budget.is_none_or(|b| b.must_stay(*n) < *n))?;
        let (app, is_fixed) = (app.clone(), app.autoscaling.is_none());
        if by > 0 {
            self.checker.grew(app.object.clone(), self.now());
        }
        is_fixed.then(|| self.cluster.set_replicas(&app, replicas))
    }

    fn scale_pool(&mut self) -> Option<()> {
        let pool = self.any(self.cluster.state.node_pools.values().cloned().collect())?;
        self.cluster.resize(&pool, [-1, 1][self.source.pick(2)]);
        Some(())
    }

    fn schedule_command(&mut self, command: Command, within: Millis) {
        if self.planned.insert(command) {
            let delay = self.source.span(within / 100, within) + self.source.latency();
            self.after(delay, Event::Person(command));
        }
    }

    pub(super) fn answer_record(&mut self) {
        let progress = &self.record.progress;
        let step = progress.stage.as_ref().map(|stage| stage.step);
        if step == Some(StageStep::AwaitingApproval) && progress.goal != Goal::Rollback {
            self.schedule_command(Command::Approve, 20 * MINUTE);
        }
    }

    pub(super) fn answer_end(&mut self, end: &End) {
        let command = match end {
            _ if self.own_drivers().count() > 0 => return,
            End::Reached(Phase::Migrated)
                if self.scenario.rolls_back_at_end && !self.report.was_rolled_back_by_user =>
            {
                self.report.was_rolled_back_by_user = true;
                Command::Rollback
            }
            End::Reached(Phase::Migrated) if self.refusals == RESUMPTIONS + 1 => {
                self.refusals += 1;
                Command::Rollback
            }
            End::Reached(Phase::Migrated) => Command::Finish,
            End::Reached(_) => return,
            End::Stopped(stop) => {
                self.report.stops.push(stop.reason.clone());
                match self.report.stops.len() {
                    stops if stops > 2 * RESUMPTIONS + 1 => return,
                    stops if stops == RESUMPTIONS + 1 => Command::Rollback,
                    _ => Command::Resume,
                }
            }
        };
        self.schedule_command(command, 15 * MINUTE);
    }

    pub(super) fn command(&mut self, command: Command) {
        self.planned.remove(&command);
        let (record, seen) = (&self.record, &self.cluster.state);
        let next = match command {
            _ if record.progress.phase.is_final() => return,
            Command::Pause => match record.obstacle_to_pause(seen) {
                Some(refusal) => Err(refusal),
                None => Ok(record.pause(seen, timestamp(self.now()))),
            },
            // A rolling move that has stopped may be past the point of rollback, so migrate again.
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
            Err(refusal) => self.log(|_| format!("{command:?} is refused: {refusal}")),
        }
        match command {
            Command::Pause => {
                self.pause_pool();
                let within = [10 * SECOND, 20 * MINUTE][self.source.pick(2)];
                self.schedule_command(Command::Resume, within);
            }
            Command::Rollback if self.record.progress.goal == Goal::Rollback => {
                self.checker.waive_windows();
                self.ensure_driver(0);
            }
            _ => self.ensure_driver(0),
        }
    }

    /// `osstream pause` pauses the pool itself, in case no driver is running.
    fn pause_pool(&mut self) {
        let action = match &self.record.plan.work {
            _ if !self.record.progress.pool_paused => return,
            Work::Rolling(Rolling { api, pool, uid, .. }) => {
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
