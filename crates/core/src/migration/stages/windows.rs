//! Maintenance windows at run time.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{StageProgress, Wait, Work};
use crate::model::{Node, Pod, labels};

impl Tick<'_> {
    /// Also wakes when that changes.
    pub fn is_window_open(&mut self) -> bool {
        let Some(opening) = self.record.plan.policy.windows.at_or_after(self.now) else {
            return true;
        };
        let is_open = opening.contains(&self.now);
        self.wake_by(Some(if is_open { opening.end } else { opening.start }));
        is_open
    }

    pub fn await_window(&mut self) -> Flow {
        if self.is_window_open() {
            return Continue(());
        }
        self.memory.restart_timers();
        let opening = self.record.plan.policy.windows.at_or_after(self.now);
        self.wait_for(Wait::Window { opens: opening.map_or(self.now, |opening| opening.start) })
    }

    /// What has begun may end after the window: replacements start, and a node reboots.
    pub fn has_more_to_start(&self, stage: &StageProgress) -> bool {
        match &self.record.plan.work {
            Work::SideBySide(_) => {
                let stays = |pod: &Arc<Pod>| {
                    pod.is_movable() && !pod.terminating && self.record.must_move(self.seen, pod)
                };
                let mut nodes = self.nodes_to_empty().filter(|node| stage.covers(&node.name));
                nodes.any(|node| self.seen.pods_on(&node.name).any(stays))
            }
            _ => {
                let has_started = |node: &Arc<Node>| self.runs_target(node) || node.is_updating();
                let (started, waiting): (Vec<_>, Vec<_>) =
                    self.nodes_to_move().into_iter().partition(has_started);
                match stage.is_last {
                    true => {
                        !waiting.is_empty() || started.iter().any(|node| self.must_rejoin(node))
                    }
                    false if self.chooses_nodes() => waiting.iter().any(|n| stage.covers(&n.name)),
                    false => started.len() < stage.covered(),
                }
            }
        }
    }

    /// Whether it is a canary, or still has a canary's config: leaving that may cost a reboot.
    pub fn must_rejoin(&self, node: &Node) -> bool {
        let canary = self.record.plan.in_place().and_then(|work| work.canary_pool.as_ref());
        let has_its_config = (canary.zip(node.config.as_ref()))
            .is_some_and(|(pool, config)| config.desired.starts_with(&format!("rendered-{pool}-")));
        has_its_config || node.labels.get(labels::CANARY).is_some()
    }
}
