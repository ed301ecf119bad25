//! Moves the nodes stage by stage, with windows, hooks, soaks, gates and approvals. This loop is
//! the same for every strategy, which takes part through [`Stages`].

mod canary;
mod deadline;
pub(super) mod hooks;
mod idle_windows;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::idle_windows::IdleWindows;
use super::stepper::{Flow, Tick};
use super::strategy::Stages;
use super::{Goal, Plan, Progress, Record, Wait, after};
use crate::model::{Key, Name, Node, Snapshot};
use crate::policy::{Moment, is_default};
use crate::stream::machine_config_pool::runs;

/// The stage under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StageProgress {
    /// From 1.
    pub number: u32,
    pub step: StageStep,
    /// The stage takes every remaining node, even one that joins later.
    pub is_last: bool,
    /// The stage's nodes, each with its pool. `earlier` has those of the stages before.
    pub nodes: BTreeMap<Name, Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub earlier: BTreeMap<Name, Name>,
    /// The hooks that have succeeded for all their nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub hooks_run: BTreeSet<Name>,
    /// Counts resumptions after a stop, so that a hook that failed runs anew.
    #[serde(skip_serializing_if = "is_default")]
    pub tries: u32,
    /// The pods, with their UIDs, to move onto the empty canary node; `None` until chosen.
    #[serde(skip_serializing_if = "is_default")]
    pub samples: Option<BTreeSet<(Key, Name)>>,
    #[serde(skip_serializing_if = "is_default")]
    pub soaking_since: Option<Timestamp>,
    #[serde(rename = "headway", skip_serializing_if = "is_default")]
    pub idle_windows: Option<IdleWindows>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StageStep {
    /// Left when the new nodes or the image are ready, a window is open and the hooks have run.
    #[default]
    Preparing,
    /// Left when its nodes have moved, and their workloads are as ready as before.
    Moving,
    /// Left when the hooks have run, the soak time is over and the gates pass.
    Soaking,
    /// Left by `osstream approve`.
    AwaitingApproval,
    /// Left for the next stage, if there is one.
    Passed,
}

impl StageProgress {
    pub fn covers(&self, node: &str) -> bool {
        self.is_last || self.nodes.contains_key(node) || self.earlier.contains_key(node)
    }

    /// How many nodes have moved once it has passed.
    pub fn covered(&self) -> usize {
        self.nodes.len() + self.earlier.len()
    }

    /// Whether the last stage has moved its nodes.
    pub(super) fn has_moved_all(&self) -> bool {
        self.is_last && !matches!(self.step, StageStep::Preparing | StageStep::Moving)
    }
}

impl fmt::Display for StageProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = match self.step {
            StageStep::Preparing => "preparing",
            StageStep::Moving => "moving",
            StageStep::Soaking => "soaking",
            StageStep::AwaitingApproval => "awaiting approval",
            StageStep::Passed => "passed",
        };
        write!(f, "stage {} {step}", self.number)
    }
}

impl Plan {
    /// How long a stage soaks. Where the pool's controller drains, the first of several stages is
    /// the canary of every workload, so it gets at least the move's soak.
    pub fn soak_of(&self, stage: &StageProgress) -> std::time::Duration {
        let is_canary = stage.number == 1 && !stage.is_last && !self.drains_itself();
        let own = self.policy.stage(stage.number).soak.duration();
        if is_canary { own.max(self.soak()) } else { own }
    }
}

impl Progress {
    /// Whether it is going forward in stages, and some nodes have yet to move.
    pub(super) fn has_stages_left(&self) -> bool {
        self.goal != Goal::Rollback && self.stage.as_ref().is_some_and(|it| !it.has_moved_all())
    }
}

impl Record {
    /// The nodes that have come to the target, healthy or not.
    pub(super) fn nodes_on_target(&self, seen: &Snapshot) -> Vec<Arc<Node>> {
        let mut nodes = match (self.plan.drains_itself(), self.plan.to()) {
            (false, Some(to)) => self
                .strategy()
                .nodes_to_move(self, seen)
                .into_iter()
                .filter(|node| runs(node, to))
                .collect(),
            _ => Vec::from_iter(seen.nodes.values().filter(|node| self.is_new(node)).cloned()),
        };
        nodes.retain(|node| !node.deleting && !node.is_updating());
        nodes
    }
}

impl<'a> Tick<'a> {
    /// Continues once the last stage has passed.
    pub(super) fn run_stages(&mut self, strategy: &dyn Stages) -> Flow {
        let Some(stage) = &self.progress().stage else {
            let (baseline, health) = self.take_baseline()?;
            let stage = self.next_stage(None);
            return self.commit(|progress| {
                (progress.baseline, progress.health) = (baseline, health);
                progress.stage = Some(stage);
            });
        };
        if stage.is_last && stage.step == StageStep::Passed {
            return strategy.end_stage(self);
        }
        self.watch_health()?;
        let rule = self.record.plan.policy.stage(stage.number);
        match stage.step {
            StageStep::Preparing => {
                self.quiesce()?;
                strategy.prepare_stage(self, stage)?;
                self.await_window()?;
                self.await_objects(Timestamp::MIN)?;
                self.await_jobs(stage)?;
                self.require_no_outage(&format!("stage {}", stage.number), &self.nodes_due(stage))?;
                self.run_hooks(stage, Moment::BeforeStage)?;
                self.run_hooks(stage, Moment::BeforeNode)?;
                self.edit_stage(|stage| stage.step = StageStep::Moving)
            }
            StageStep::Moving => {
                if !self.is_window_open() && strategy.has_more_to_start(self, stage) {
                    self.stop_after_idle_windows(strategy, stage)?;
                    self.quiesce()?;
                    return self.await_window();
                }
                self.set_quiesced(false)?;
                strategy.move_stage(self, stage)?;
                // A pool's controller may start another node until the pool is paused, so its
                // surges end only when it is quiesced.
                if self.record.plan.drains_itself() {
                    self.end_surges()?;
                }
                self.memory.health.has_settled = true;
                self.verify()?;
                let moved = self.moved_in(stage);
                self.edit_stage(|stage| (stage.step, stage.nodes) = (StageStep::Soaking, moved))
            }
            StageStep::Soaking => {
                self.quiesce()?;
                self.run_hooks(stage, Moment::AfterNode)?;
                self.run_hooks(stage, Moment::AfterStage)?;
                self.require_busy_canary(strategy, stage)?;
                self.soak(stage, self.record.plan.soak_of(stage))?;
                // A workload that sent no sample may have met the new OS only just now.
                if stage.is_last && self.record.plan.watched && !self.record.plan.drains_itself() {
                    self.await_soak()?;
                }
                let waits = rule.approval && !stage.is_last;
                let next = if waits { StageStep::AwaitingApproval } else { StageStep::Passed };
                self.edit_stage(|stage| stage.step = next)
            }
            StageStep::AwaitingApproval => {
                self.quiesce()?;
                self.wait_for(Wait::Approval { stage: stage.number })
            }
            StageStep::Passed => {
                strategy.end_stage(self)?;
                let next = self.next_stage(Some(stage));
                self.edit_stage(|stage| *stage = next)
            }
        }
    }

    pub(super) fn edit_stage(&self, edit: impl FnOnce(&mut StageProgress)) -> Flow {
        self.commit(|progress| edit(progress.stage.get_or_insert_default()))
    }

    fn next_stage(&self, last: Option<&StageProgress>) -> StageProgress {
        let number = last.map_or(1, |last| last.number + 1);
        let mut earlier: BTreeMap<_, _> = (last.into_iter())
            .flat_map(|last| last.earlier.clone().into_iter().chain(last.nodes.clone()))
            .collect();
        let mut left = self.nodes_to_move();
        if !self.record.strategy().chooses_nodes() {
            earlier = self.nodes_on_target().iter().map(with_pool).collect();
        }
        left.retain(|node| !earlier.contains_key(&node.name));
        let (count, total) = (left.len(), left.len() + earlier.len());
        let nodes = self.record.plan.policy.stage(number).choose(self.seen, left, total);
        StageProgress {
            number,
            is_last: nodes.len() == count,
            nodes: nodes.iter().map(with_pool).collect(),
            earlier,
            ..StageProgress::default()
        }
    }

    pub(super) fn nodes_to_move(&self) -> Vec<Arc<Node>> {
        self.record.strategy().nodes_to_move(self.record, self.seen)
    }

    pub(super) fn nodes_on_target(&self) -> Vec<Arc<Node>> {
        self.record.nodes_on_target(self.seen)
    }

    pub(super) fn runs_target(&self, node: &Node) -> bool {
        self.record.plan.to().is_some_and(|to| runs(node, to))
    }

    fn moved_in(&self, stage: &StageProgress) -> BTreeMap<Name, Name> {
        if self.record.strategy().chooses_nodes() {
            return stage.nodes.clone();
        }
        let mut moved: BTreeMap<_, _> = self.nodes_on_target().iter().map(with_pool).collect();
        moved.retain(|node, _| !stage.earlier.contains_key(node));
        moved
    }

    /// Quiesces the move while no stage is moving: old nodes take pods again, the pool's controller
    /// starts no node, and no Deployment keeps an extra pod.
    pub(super) fn quiesce(&mut self) -> Flow {
        self.set_quiesced(true)?;
        self.record.strategy().quiesce(self)?;
        self.end_surges_after_drains()
    }

    fn soak(&mut self, stage: &StageProgress, time: std::time::Duration) -> Flow {
        let ends = match stage.soaking_since {
            Some(since) => after(since, time),
            None if time.is_zero() && self.record.plan.policy.gates.is_none() => self.now,
            None => return self.edit_stage(|stage| stage.soaking_since = Some(self.now)),
        };
        if !self.has_come(ends) {
            return self.wait_for(Wait::Soak { stage: stage.number, until: ends });
        }
        self.pass_gates(stage, ends)
    }
}

fn with_pool(node: &Arc<Node>) -> (Name, Name) {
    (node.name.clone(), node.pool().cloned().unwrap_or_default())
}
