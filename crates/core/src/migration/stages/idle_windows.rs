//! The stall timeout restarts in each maintenance window, so with windows shorter than that, a
//! stuck move would never stop. This counts the windows in which nothing moved.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::migration::stepper::{Flow, Tick};
use crate::migration::strategy::Stages;
use crate::migration::{StageProgress, Stop};

/// One window may pass during a slow start or without a driver, and a node's update may outlast a
/// second one.
const IDLE_WINDOWS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IdleWindows {
    /// The start of the next window when this was recorded, so that no window is counted twice.
    next_window: Timestamp,
    least_left: usize,
    idle_windows: u32,
}

impl Tick<'_> {
    /// Counts a window that closed before the stage was done. Call it before quiescing, which
    /// clears the waits that a stop reports.
    pub(crate) fn stop_after_idle_windows(
        &mut self,
        strategy: &dyn Stages,
        stage: &StageProgress,
    ) -> Flow {
        let next = self.record.plan.policy.windows.at_or_after(self.now);
        let next_window = next.map_or(self.now, |opening| opening.start);
        if stage.idle_windows.is_some_and(|last| last.next_window == next_window) {
            return Continue(());
        }
        let left = strategy.work_left(self, stage);
        let next = match stage.idle_windows.filter(|last| last.least_left <= left) {
            Some(last) => IdleWindows { next_window, idle_windows: last.idle_windows + 1, ..last },
            None => IdleWindows { next_window, least_left: left, idle_windows: 0 },
        };
        if next.idle_windows < IDLE_WINDOWS {
            return self.edit_stage(|stage| stage.idle_windows = Some(next));
        }
        let reason = format!("nothing has moved in {IDLE_WINDOWS} maintenance windows");
        self.stop_with(Stop::for_waits(reason, &self.waits()))
    }

    /// For a rollback that has something left to move. Continues once a window is open.
    pub(crate) fn await_window_back(&mut self, strategy: &dyn Stages) -> Flow {
        if let Some(stage) = &self.progress().stage
            && !self.is_window_open()
        {
            self.stop_after_idle_windows(strategy, stage)?;
        }
        self.await_window()
    }
}
