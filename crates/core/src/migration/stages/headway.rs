//! The stall timeout starts afresh in each maintenance window, so a move that is stuck, in windows
//! shorter than that, would go on for ever. This counts the windows that brought nothing.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Goal, StageProgress, Stop};

/// One window may be lost to a slow start or an absent driver, and a node may outlast a second.
const IDLE_WINDOWS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Headway {
    /// The window that was awaited when this was noted.
    next_window: Timestamp,
    least_left: usize,
    idle_windows: u32,
}

impl Tick<'_> {
    /// For a stage whose window has closed on it. Call it before resting, which ends the waits.
    pub fn require_headway(&mut self, stage: &StageProgress) -> Flow {
        let next = self.record.plan.policy.windows.at_or_after(self.now);
        let next_window = next.map_or(self.now, |opening| opening.start);
        if stage.headway.is_some_and(|last| last.next_window == next_window) {
            return Continue(());
        }
        let left = self.left_in(stage);
        let headway = match stage.headway.filter(|last| last.least_left <= left) {
            Some(last) => Headway { next_window, idle_windows: last.idle_windows + 1, ..last },
            None => Headway { next_window, least_left: left, idle_windows: 0 },
        };
        if headway.idle_windows < IDLE_WINDOWS {
            return self.edit_stage(|stage| stage.headway = Some(headway));
        }
        let reason = format!("nothing has moved in {IDLE_WINDOWS} maintenance windows");
        self.stop_with(Stop::for_waits(reason, &self.waits()))
    }

    /// For a rollback that has something left to move. Goes on once a window is open.
    pub fn await_window_back(&mut self) -> Flow {
        if let Some(stage) = &self.progress().stage
            && !self.is_window_open()
        {
            self.require_headway(stage)?;
        }
        self.await_window()
    }

    /// Pods where we drain, and otherwise nodes.
    fn left_in(&self, stage: &StageProgress) -> usize {
        let (nodes, is_back) = (self.nodes_to_move(), self.progress().goal == Goal::Rollback);
        if self.record.plan.drains_itself() {
            let due = nodes.iter().filter(|node| is_back || stage.covers(&node.name));
            return due.flat_map(|n| self.seen.pods_on(&n.name)).filter(|p| p.is_movable()).count();
        }
        let canaries = nodes.iter().filter(|node| self.must_rejoin(node));
        if is_back {
            return self.nodes_on_target().len() + canaries.count();
        }
        let must_rejoin = if stage.is_last { canaries.count() } else { 0 };
        (nodes.len() + must_rejoin).saturating_sub(self.nodes_on_target().len())
    }
}
