//! Tells a rehearsal as a short list of steps.

use std::collections::BTreeSet;

use jiff::Timestamp;
use osstream_core::migration::{Action, Outcome, Phase, Record};
use osstream_core::model::{Change, Name, Object, Snapshot, Target};
use osstream_core::plan::{Rehearsal, Step};
use osstream_core::text::{count, some_of};
use osstream_engine::Observer;

use crate::cluster::Cluster;

/// The last workloads to arrive set the duration, and get a step each.
const WORKLOADS_TOLD: usize = 8;
/// A roll-out of hundreds of nodes is told in about this many steps.
const ARRIVALS_TOLD: usize = 10;

pub(crate) struct Timeline {
    started: Timestamp,
    nodes_at_start: usize,
    steps: Vec<Step>,
    phase: Option<Phase>,
    to: Option<Name>,
    image: Option<Name>,
    cordoned: usize,
    steered: usize,
    arrived: usize,
    /// The step that follows the last workload, kept back so that it sorts after it.
    closing: Vec<Step>,
}

impl Timeline {
    pub fn new(seen: &Snapshot, started: Timestamp) -> Self {
        Self {
            started,
            nodes_at_start: seen.nodes.len(),
            steps: Vec::new(),
            phase: None,
            to: None,
            image: None,
            cordoned: 0,
            steered: 0,
            arrived: 0,
            closing: Vec::new(),
        }
    }

    fn tell(&mut self, now: Timestamp, description: String) {
        let at_seconds = now.duration_since(self.started).unsigned_abs().as_secs();
        let is_over =
            matches!(self.phase, Some(Phase::Migrated | Phase::Finishing | Phase::Finished));
        let list = if is_over { &mut self.closing } else { &mut self.steps };
        list.push(Step { at_seconds, description });
    }

    pub fn finish(mut self, cluster: &Cluster) -> Rehearsal {
        let mut workloads: Vec<_> = cluster.availability.values().cloned().collect();
        workloads.sort_by(|a, b| {
            (a.moved_at_seconds, &a.workload).cmp(&(b.moved_at_seconds, &b.workload))
        });
        let mut moved: Vec<_> = workloads.iter().filter(|w| w.after >= w.before).collect();
        let last = moved.split_off(moved.len().saturating_sub(WORKLOADS_TOLD));
        self.steps.extend(moved.last().map(|latest| Step {
            at_seconds: latest.moved_at_seconds,
            description: format!("{} moved", count(moved.len(), "workload")),
        }));
        self.steps.extend(last.into_iter().map(|w| Step {
            at_seconds: w.moved_at_seconds,
            description: format!(
                "{} moved ({})",
                w.workload,
                count(w.evictions as usize, "eviction")
            ),
        }));
        self.steps.append(&mut self.closing);
        self.steps.sort_by_key(|step| step.at_seconds);
        workloads.sort_by(|a, b| a.workload.cmp(&b.workload));
        Rehearsal {
            steps: self.steps,
            seconds: cluster.elapsed(),
            extra_nodes: cluster.most_nodes.saturating_sub(self.nodes_at_start),
            workloads,
            stop: None,
        }
    }
}

impl Observer for Timeline {
    fn record(&mut self, record: &Record, now: Timestamp) {
        self.to = record.plan.to().cloned();
        self.image = record.plan.target().and_then(|target| target.image).map(Name::from);
        let phase = record.progress.phase;
        let Some(before) = self.phase.replace(phase).filter(|before| *before != phase) else {
            return;
        };
        if before == Phase::Cordoning {
            if self.steered > 0 {
                self.tell(
                    now,
                    format!("steer pods away from {} yet to move", count(self.steered, "node")),
                );
            }
            self.tell(now, format!("cordon {} and start evicting", count(self.cordoned, "node")));
        }
        if before == Phase::Verifying && matches!(phase, Phase::Migrated | Phase::Finished) {
            self.tell(now, "every workload is as ready as before".into());
        }
        if before == Phase::Finishing {
            self.tell(now, "the old machines are gone".into());
        }
    }

    fn answered(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        match action {
            _ if !matches!(outcome, Outcome::Done | Outcome::Stored { .. }) => {}
            Action::Cordon { .. } => self.cordoned += 1,
            Action::Steer { away, .. } => self.steered += usize::from(*away),
            Action::Evict { .. } | Action::Uncordon { .. } => {}
            _ => self.tell(now, action.to_string()),
        }
    }

    fn changed(&mut self, _seen: &Snapshot, changes: &[Change], now: Timestamp) {
        let Some(to) = self.to.clone() else { return };
        let target = Target { name: &to, image: self.image.as_deref() };
        let on_target = |object: &Option<Object>| match object {
            Some(Object::Node(node)) if target.is_met_by(node) == Some(true) => Some(node.clone()),
            _ => None,
        };
        let arrived: Vec<_> = (changes.iter())
            .filter_map(|change| {
                on_target(&change.after).filter(|_| on_target(&change.before).is_none())
            })
            .collect();
        let stride = self.nodes_at_start.div_ceil(ARRIVALS_TOLD).max(1);
        let before = self.arrived;
        self.arrived += arrived.len();
        if before.div_ceil(stride) < self.arrived.div_ceil(stride) || arrived.len() > 1 {
            let zones: BTreeSet<_> = arrived.iter().filter_map(|node| node.zone()).collect();
            let place = match before == 0 && !zones.is_empty() {
                true => format!(" in {}", some_of(zones)),
                false => String::new(),
            };
            self.tell(now, format!("{} ready on {to}{place}", count(self.arrived, "node")));
        }
    }
}
