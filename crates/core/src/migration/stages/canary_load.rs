//! A canary proves nothing while it is idle. A node that was updated in place comes back empty,
//! since no pod returns by itself, so it is sent one pod of each workload that can spare one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::checks::IDLE_CANARY;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{StageProgress, Stop, Work};
use crate::model::{Key, Name, Node, Pod};
use crate::text::some_of;

impl Tick<'_> {
    /// Goes on once the first of several stages runs a workload.
    pub fn require_busy_canary(&mut self, stage: &StageProgress) -> Flow {
        let plan = &self.record.plan;
        if stage.number > 1
            || stage.is_last
            || (plan.policy.gates.is_none() && (plan.drains_itself() || plan.soak().is_zero()))
            || stage.soaking_since.is_some()
        {
            return Continue(());
        }
        let (seen, canaries) = (self.seen, self.nodes_on_target());
        let is_workload = |pod: &Arc<Pod>| pod.is_movable() && !pod.terminating;
        let is_busy = canaries.iter().any(|node| seen.pods_on(&node.name).any(is_workload));
        let objects: Vec<_> = canaries.iter().map(|node| node.object()).collect();
        if plan.accepts(IDLE_CANARY.id, &objects) {
            return self.stop_steering();
        }
        if !matches!(plan.work, Work::SideBySide { .. }) {
            let mut others = self.nodes_to_move();
            others.retain(|node| canaries.iter().all(|canary| canary.name != node.name));
            match &stage.samples {
                None if is_busy => {}
                None => {
                    let samples = self.samples(&others, &canaries);
                    return self.edit_stage(|stage| stage.samples = Some(samples));
                }
                Some(_) => self.send_samples(&others)?,
            }
        }
        // Without gates of their own, nobody has asked for a canary that proves something.
        if is_busy || plan.policy.gates.is_none() {
            return Continue(());
        }
        let names = some_of(canaries.iter().map(|node| &node.name));
        self.stop_with(Stop {
            reason: format!("no workload runs on the canary ({names}), so it proves nothing"),
            details: vec![format!("run one there, or go on with --accept {}", IDLE_CANARY.id)],
            objects,
        })
    }

    /// All from one node, so that they fit on one. It is in a canary's zone if possible, since a
    /// pod that is spread over zones returns to its own.
    fn samples(&self, nodes: &[Arc<Node>], canaries: &[Arc<Node>]) -> BTreeSet<(Key, Name)> {
        let seen = self.seen;
        let can_be_spared = |pod: &&Arc<Pod>| {
            let is_free = match seen.budgets_of(pod).as_slice() {
                [] => true,
                [budget] => seen.computed_status(budget).disruptions_allowed > 0,
                _ => false,
            };
            let has_siblings = |w| seen.workload_members(w).available > 1;
            pod.is_movable()
                && pod.is_available()
                && pod.claims.is_empty()
                && pod.workload().is_some_and(|w| &*w.kind != "Job" && has_siblings(w))
                && is_free
        };
        let of_node = |node: &Arc<Node>| -> BTreeMap<_, _> {
            let pods = seen.pods_on(&node.name).filter(can_be_spared);
            pods.map(|pod| (pod.subject(), (pod.key.clone(), pod.uid.clone()))).collect()
        };
        let is_near = |node: &Node| canaries.iter().any(|canary| canary.zone() == node.zone());
        let offers = nodes.iter().map(|node| (is_near(node), of_node(node)));
        let best = offers.max_by_key(|(is_near, pods)| (*is_near && !pods.is_empty(), pods.len()));
        best.into_iter().flat_map(|(_, pods)| pods.into_values()).collect()
    }

    /// Goes on once the samples have been replaced, and the other nodes are as they were.
    fn send_samples(&mut self, others: &[Arc<Node>]) -> Flow {
        let (record, seen) = (self.record, self.seen);
        let scope = |pod: &Pod| record.must_move(seen, pod);
        if others
            .iter()
            .flat_map(|node| seen.pods_on(&node.name))
            .any(|pod| pod.is_movable() && scope(pod))
        {
            if !self.is_window_open() {
                self.stop_steering()?;
                return self.await_window();
            }
            self.steer_where(|node| others.iter().any(|other| other.name == node.name))?;
            for node in others {
                self.memory.drain.add_node(seen, &node.name, &scope, self.now);
            }
            self.evacuate()?;
        }
        self.verify()?;
        self.stop_steering()
    }

    /// Between the stages of a side-by-side move the old nodes stay steered.
    pub fn stop_steering(&mut self) -> Flow {
        match self.record.plan.work {
            Work::SideBySide { .. } => Continue(()),
            _ => self.steer_where(|_| false),
        }
    }
}
