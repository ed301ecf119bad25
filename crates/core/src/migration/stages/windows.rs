//! Maintenance windows at run time.

use std::ops::ControlFlow::Continue;

use crate::migration::Wait;
use crate::migration::stepper::{Flow, Tick};

impl Tick<'_> {
    /// Also schedules a tick for when the window opens or closes.
    pub(crate) fn is_window_open(&mut self) -> bool {
        let Some(opening) = self.record.plan.policy.windows.at_or_after(self.now) else {
            return true;
        };
        let is_open = opening.contains(&self.now);
        self.wake_by(Some(if is_open { opening.end } else { opening.start }));
        is_open
    }

    pub(crate) fn await_window(&mut self) -> Flow {
        if self.is_window_open() {
            return Continue(());
        }
        self.memory.restart_timers();
        let opening = self.record.plan.policy.windows.at_or_after(self.now);
        self.wait_for(Wait::Window { opens: opening.map_or(self.now, |opening| opening.start) })
    }
}
