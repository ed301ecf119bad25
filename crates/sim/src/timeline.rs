//! Summarizes a rehearsal as a short list of steps.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use osstream_core::migration::{Action, Configure, Outcome, Phase, PoolChange, Record, StageStep};
use osstream_core::model::{Change, Name, Node, Object, Snapshot, Target};
use osstream_core::plan::{Rehearsal, Step};
use osstream_core::policy::Windows;
use osstream_core::text::{count, some_of, span};
use osstream_engine::Observer;

use crate::batches::{Batches, Played};
use crate::cluster::Cluster;

/// The last workloads to arrive set the duration, and get a step each.
const WORKLOADS_LISTED: usize = 8;
/// A roll-out of hundreds of nodes is summarized in about this many steps.
const ARRIVALS_LISTED: usize = 10;
const STAGES_LISTED: usize = 10;

pub(crate) struct Timeline {
    started: Timestamp,
    nodes_at_start: usize,
    steps: Vec<Step>,
    phase: Option<Phase>,
    to: Option<Name>,
    image: Option<Name>,
    cordoned: usize,
    /// The soak time of the first pods, until it has been listed.
    soak: Option<Duration>,
    tainted: usize,
    arrived: usize,
    stage: Option<(u32, StageStep)>,
    batches: Option<Batches>,
    stages: Vec<Played>,
    windows: Windows,
    /// When each window opened in which a node or a pod was disturbed.
    windows_used: BTreeSet<Timestamp>,
    /// The steps after the last workload has moved, kept apart so that they sort after it.
    closing: Vec<Step>,
}

impl Timeline {
    pub fn new(seen: &Snapshot, started: Timestamp, batches: Option<Batches>) -> Self {
        Self {
            started,
            nodes_at_start: seen.nodes.len(),
            steps: Vec::new(),
            phase: None,
            to: None,
            image: None,
            cordoned: 0,
            soak: None,
            tainted: 0,
            arrived: 0,
            stage: None,
            batches,
            stages: Vec::new(),
            windows: Windows::default(),
            windows_used: BTreeSet::new(),
            closing: Vec::new(),
        }
    }

    fn add_step(&mut self, now: Timestamp, description: String) {
        let at_seconds = now.duration_since(self.started).unsigned_abs().as_secs();
        let is_over =
            matches!(self.phase, Some(Phase::Migrated | Phase::Finishing | Phase::Finished));
        let list = if is_over { &mut self.closing } else { &mut self.steps };
        list.push(Step { at_seconds, description });
    }

    fn add_stage_step(&mut self, record: &Record, now: Timestamp) {
        let Some(stage) = &record.progress.stage else { return };
        let has_changed = self.stage.replace((stage.number, stage.step)) != self.stage;
        let (number, has_ended) =
            (stage.number as usize, stage.is_last && stage.step == StageStep::Passed);
        if self.stages.len() < number + usize::from(has_ended) {
            let seconds = now.duration_since(self.started).unsigned_abs().as_secs();
            self.stages
                .push(Played { began: seconds, nodes: stage.nodes.keys().cloned().collect() });
        }
        // A roll-out of single nodes would fill pages.
        let is_listed = match &self.batches {
            Some(batches) => number <= batches.listed,
            None => number <= STAGES_LISTED || stage.is_last,
        };
        if !has_changed || !is_listed {
            return;
        }
        let soak = record.plan.soak_of(stage);
        let what = match (stage.step, stage.nodes.len()) {
            (StageStep::Moving, 1) => format!("move node {}", some_of(stage.nodes.keys())),
            (StageStep::Moving, nodes) => format!("move {}", count(nodes, "node")),
            (StageStep::Soaking, _) if !soak.is_zero() => format!("soak for {}", span(soak)),
            _ => return,
        };
        self.add_step(now, format!("stage {}: {what}", stage.number));
    }

    fn note_window(&mut self, now: Timestamp) {
        let opening = self.windows.at_or_after(now).filter(|opening| opening.contains(&now));
        if opening.is_some_and(|opening| self.windows_used.insert(opening.start)) {
            self.add_step(now, format!("window {}, from {now:.0}", self.windows_used.len()));
        }
    }

    pub fn finish(mut self, cluster: &Cluster) -> Rehearsal {
        let mut workloads: Vec<_> = cluster.availability.values().cloned().collect();
        workloads.sort_by(|a, b| {
            (a.moved_at_seconds, &a.workload).cmp(&(b.moved_at_seconds, &b.workload))
        });
        let mut moved: Vec<_> = workloads.iter().filter(|w| w.after >= w.before).collect();
        let last = moved.split_off(moved.len().saturating_sub(WORKLOADS_LISTED));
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
        let mut rehearsal = Rehearsal {
            steps: self.steps,
            seconds: cluster.elapsed(),
            extra_nodes: cluster.most_nodes.saturating_sub(self.nodes_at_start),
            windows: (!self.windows.0.is_empty()).then_some(self.windows_used.len()),
            workloads,
            longest_drain: cluster.longest_drain.clone(),
            ..Rehearsal::default()
        };
        self.batches.inspect(|batches| batches.stretch(&mut rehearsal, &self.stages));
        rehearsal
    }
}

impl Observer for Timeline {
    fn record(&mut self, record: &Record, now: Timestamp) {
        if self.phase.is_none() && record.plan.drains_itself() {
            self.soak = Some(record.plan.soak()).filter(|soak| !soak.is_zero());
        }
        self.to = record.plan.to().cloned();
        self.image = record.plan.target().and_then(|target| target.image).map(Name::from);
        self.windows.clone_from(&record.plan.policy.windows);
        self.add_stage_step(record, now);
        let phase = record.progress.phase;
        let Some(before) = self.phase.replace(phase).filter(|before| *before != phase) else {
            return;
        };
        if before == Phase::Cordoning && !record.plan.is_staged() {
            if self.tainted > 0 {
                self.add_step(
                    now,
                    format!(
                        "taint {} of later stages PreferNoSchedule",
                        count(self.tainted, "node")
                    ),
                );
            }
            self.add_step(
                now,
                format!("cordon {} and start evicting", count(self.cordoned, "node")),
            );
        }
        if matches!(before, Phase::Verifying | Phase::Rolling)
            && matches!(phase, Phase::Migrated | Phase::Finished)
        {
            self.add_step(now, "every workload is as ready as before".into());
        }
        if before == Phase::Finishing {
            self.add_step(now, "the old machines are gone".into());
        }
    }

    fn answered(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        match action {
            _ if !matches!(outcome, Outcome::Done | Outcome::Stored { .. }) => {}
            Action::Evict { .. } | Action::Surge { .. } if let Some(soak) = self.soak.take() => {
                self.add_step(
                    now,
                    format!("one pod of each workload goes first, and soaks for {}", span(soak)),
                )
            }
            Action::Cordon { .. } => self.cordoned += 1,
            Action::SoftTaint { away, .. } => self.tainted += usize::from(*away),
            Action::Surge { .. } | Action::TemporaryBudget { .. } => {}
            Action::Evict { .. }
            | Action::Uncordon { .. }
            | Action::Label { .. }
            | Action::Recall { .. } => {}
            Action::Configure { change: Configure::Pause(_), .. }
            | Action::ChangePool { change: PoolChange::Pause(_), .. } => {}
            _ => self.add_step(now, action.to_string()),
        }
    }

    fn changed(&mut self, _seen: &Snapshot, changes: &[Change], now: Timestamp) {
        let Some(to) = self.to.clone() else { return };
        if !self.windows.0.is_empty() && changes.iter().any(is_disruption) {
            self.note_window(now);
        }
        let target = Target { name: &to, image: self.image.as_deref() };
        let has_arrived = |node: &Node| match &node.current_stream {
            Some(stream) => *stream == to,
            None => target.is_met_by(node) == Some(true),
        };
        let on_target = |object: &Option<Object>| match object {
            Some(Object::Node(node)) if has_arrived(node) => Some(node.clone()),
            _ => None,
        };
        let arrived: Vec<_> = (changes.iter())
            .filter_map(|change| {
                on_target(&change.after).filter(|_| on_target(&change.before).is_none())
            })
            .collect();
        let stride = self.nodes_at_start.div_ceil(ARRIVALS_LISTED).max(1);
        let before = self.arrived;
        self.arrived += arrived.len();
        if before.div_ceil(stride) < self.arrived.div_ceil(stride) || arrived.len() > 1 {
            let zones: BTreeSet<_> = arrived.iter().filter_map(|node| node.zone()).collect();
            let place = match before == 0 && !zones.is_empty() {
                true => format!(" in {}", some_of(zones)),
                false => String::new(),
            };
            self.add_step(now, format!("{} ready on {to}{place}", count(self.arrived, "node")));
        }
    }
}

fn is_disruption(change: &Change) -> bool {
    match (&change.before, &change.after) {
        (Some(Object::Pod(was)), Some(Object::Pod(is))) => is.terminating && !was.terminating,
        (Some(Object::Node(was)), Some(Object::Node(is))) => {
            (is.is_updating() && !was.is_updating()) || (is.unschedulable && !was.unschedulable)
        }
        _ => false,
    }
}
