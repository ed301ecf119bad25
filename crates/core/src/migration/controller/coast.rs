//! Keeps the rehearsal of a large pool from reading every node at every tick.
//!
//! A stage cannot end while only pods change, nor while it has nodes left to start. Until half of
//! those could have started, a tick reads only the busy nodes, and decides as a whole tick would.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use jiff::Timestamp;

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Goal, Record, StageStep};
use crate::model::{Change, Name, Node, Object};
use crate::stream::machine_config_pool::runs;

/// With fewer nodes, whole ticks are cheap enough.
const FEWEST_NODES: usize = 32;

pub(crate) struct Coast {
    /// How many more changes to nodes and pools it lasts. Each start of a node is at least one.
    changes_left: usize,
    /// When the last whole tick wanted the next, such as at the end of a window.
    until: Option<Timestamp>,
    nodes_at_once: usize,
    done: usize,
    /// The cordoned nodes.
    busy: BTreeMap<Name, Arc<Node>>,
}

impl Coast {
    pub(crate) fn observe(&mut self, record: &Record, changes: &[Change]) {
        let is_done = |version: &Option<Object>| {
            matches!((version, record.plan.to()), (Some(Object::Node(node)), Some(to))
                if node.ready && !node.is_updating() && runs(node, to))
        };
        for Change { before, after } in changes {
            let object = after.as_ref().or(before.as_ref());
            if !matches!(object, Some(Object::Pod(_) | Object::Budget(_))) {
                self.changes_left = self.changes_left.saturating_sub(1);
            }
            let Some(Object::Node(node)) = object else { continue };
            self.done += usize::from(is_done(after) && !is_done(before));
            match after.is_some() && node.unschedulable {
                true => self.busy.insert(node.name.clone(), node.clone()),
                false => self.busy.remove(&node.name),
            };
        }
    }
}

impl Tick<'_> {
    /// Ends a whole tick that waits for `nodes`, and has seen `done` others finish.
    pub(super) fn start_coasting(
        &mut self,
        nodes: &[&Arc<Node>],
        done: usize,
        until: Option<Timestamp>,
    ) {
        let (progress, memory) = (self.progress(), &self.memory);
        let is_due = memory.is_rehearsal
            && memory.timers.coast.is_none()
            && progress.goal != Goal::Rollback
            && self.actions.is_empty();
        let stage = progress.stage.as_ref().filter(|it| is_due && it.step == StageStep::Moving);
        if let Some(stage) = stage.filter(|_| self.seen.nodes.len() >= FEWEST_NODES) {
            let busy = nodes.iter().filter(|node| node.unschedulable);
            self.memory.timers.coast = Some(Coast {
                changes_left: (self.nodes_to_start(stage) / 2).max(1),
                until,
                nodes_at_once: self.record.strategy().nodes_at_once(self),
                done,
                busy: busy.map(|node| (node.name.clone(), Arc::clone(node))).collect(),
            });
        }
    }

    /// Ends the tick, unless a whole one is due.
    pub(crate) fn coast(&mut self) -> Flow {
        let (record, seen, now) = (self.record, self.seen, self.now);
        let lasts = |coast: &&Coast| {
            coast.changes_left > 0
                && coast.until.is_none_or(|until| now < until)
                && !self.memory.budgets.must_check_all()
        };
        let Some(coast) = self.memory.timers.coast.as_ref().filter(lasts) else {
            self.memory.timers.coast = None;
            return Continue(());
        };
        let Coast { until, nodes_at_once, done, .. } = *coast;
        let busy: Vec<_> = coast.busy.values().cloned().collect();
        let (strategy, stage) = (record.strategy(), record.progress.stage.as_ref());
        let is_due = |name: &Name| {
            (strategy.chooses_nodes().then_some(stage).flatten()).is_none_or(|it| it.covers(name))
                && seen.nodes.get(name).is_some_and(|node| strategy.involves(record, seen, node))
        };
        self.protect_changed_workloads(&is_due, nodes_at_once, &busy)?;
        self.wake_by(until);
        self.await_controller_drain(&Vec::from_iter(&busy), done)
    }
}
