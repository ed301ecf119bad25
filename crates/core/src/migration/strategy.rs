//! The ways to move pods off a set of nodes. The rest of the engine calls these two traits, and
//! [`Record::strategy`] is the one place that chooses among them.

mod drain;
pub(super) mod in_place;
mod rolling;
pub(super) mod side_by_side;

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use jiff::Timestamp;

use super::restore::Restore;
use super::stepper::{Flow, Tick};
use super::{Phase, Progress, Record, Refusal, StageProgress, Work};
use crate::finding::Waiver;
use crate::model::{Node, ObjectRef, Pod, Snapshot};

impl Record {
    pub(super) fn strategy(&self) -> &dyn Strategy {
        match &self.plan.work {
            Work::SideBySide(work) => work,
            Work::Rolling(work) => work,
            Work::InPlace(work) => work,
            Work::Drain(work) => work,
        }
    }
}

/// The defaults are those of a strategy in which the pool's controller evicts the pods.
pub(crate) trait Strategy {
    fn first_phase(&self) -> Phase;

    /// Decides what comes next, in any phase and toward any goal.
    fn step(&self, tick: &mut Tick) -> Flow;

    fn step_paused(&self, tick: &mut Tick) -> Flow {
        tick.stay_paused()
    }

    /// Continues once no further node can start to move, and the old nodes take pods again.
    fn quiesce(&self, tick: &mut Tick) -> Flow;

    /// The nodes that the migration is about, as they are now.
    fn nodes_to_move(&self, record: &Record, seen: &Snapshot) -> Vec<Arc<Node>>;

    /// Whether pods move from or to this node, so that a surged pod on it is this migration's.
    fn involves(&self, record: &Record, seen: &Snapshot, node: &Node) -> bool;

    /// Whether osstream chooses a stage's nodes. Otherwise a stage only says how many move.
    fn chooses_nodes(&self) -> bool;

    /// How many nodes the pool's controller may drain at the same time.
    fn nodes_at_once(&self, _: &Tick) -> usize {
        1
    }

    /// Whether osstream cordons this node and evicts its pods, toward the record's goal.
    fn empties(&self, _: &Record, _: &Node) -> bool {
        false
    }

    /// Whether osstream evicts this pod. Beside a controller, it evicts only the canary's samples.
    fn must_move(&self, record: &Record, _: &Snapshot, pod: &Pod) -> bool {
        let samples = record.progress.stage.as_ref().and_then(|stage| stage.samples.as_ref());
        samples.is_some_and(|pods| pods.contains(&(pod.key.clone(), pod.uid.clone())))
    }

    /// Stores what can no longer be seen once the nodes are cordoned.
    fn before_cordon(&self, _: &mut Tick) -> Flow {
        Continue(())
    }

    /// What to move back when these objects fail. `None` stops without moving anything.
    fn plan_restore(&self, tick: &Tick, failing: &BTreeSet<ObjectRef>) -> Option<Restore>;

    /// Moves that back, and then stops.
    fn restore(&self, tick: &mut Tick, restore: &Restore) -> Flow;

    /// The last writes before a stop that does not pause the migration.
    fn before_stop(&self, _: &mut Tick) -> Flow {
        Continue(())
    }

    /// Whether `osstream pause` must pause the pool too.
    fn must_pause_pool(&self, _: &Record, _: &Snapshot, _: Timestamp) -> bool {
        false
    }

    /// The nodes that the pool's controller may begin to drain even while the move is quiesced.
    fn exposed_nodes(&self, _: &Snapshot) -> Vec<Arc<Node>> {
        Vec::new()
    }

    /// Whether a pause keeps further nodes from moving.
    fn can_pause(&self, _: &Snapshot) -> bool {
        true
    }

    /// Why `osstream rollback` is refused, with these waivers added.
    fn obstacle_to_rollback(
        &self,
        record: &Record,
        seen: &Snapshot,
        accept: &[Waiver],
    ) -> Option<Refusal>;

    /// Whether `osstream finish` would make a rollback impossible, and so needs healthy workloads.
    fn finish_ends_way_back(&self, record: &Record, seen: &Snapshot) -> bool;

    /// Whether `osstream finish` may end a migration whose pods have not all moved. If so, this
    /// prepares `next` for it.
    fn finish_unmoved(&self, record: &Record, seen: &Snapshot, next: &mut Progress) -> bool;
}

/// What the stage loop needs of a strategy that moves its nodes in stages.
pub(crate) trait Stages {
    /// Does all that disturbs no pod, such as creating nodes or building an image.
    fn prepare_stage(&self, tick: &mut Tick, stage: &StageProgress) -> Flow;

    /// Continues once the nodes of this stage, and of the earlier ones, have moved.
    fn move_stage(&self, tick: &mut Tick, stage: &StageProgress) -> Flow;

    /// Whether an eviction or a node's update has yet to start. What has started may end outside
    /// a maintenance window.
    fn has_more_to_start(&self, tick: &Tick, stage: &StageProgress) -> bool;

    /// A count that falls as the stage, or its rollback, proceeds.
    fn work_left(&self, tick: &Tick, stage: &StageProgress) -> usize;

    /// Runs once a stage has passed its gates.
    fn end_stage(&self, _: &mut Tick) -> Flow {
        Continue(())
    }
}
