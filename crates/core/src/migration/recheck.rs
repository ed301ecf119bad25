//! The plan's checks once more, on the cluster as it is just before the first eviction.

use std::ops::ControlFlow::Continue;
use std::time::Duration;

use super::attempts::after;
use super::stepper::{Flow, Tick};
use super::{Stop, Work};
use crate::checks;
use crate::finding::Finding;
use crate::model::Selector;
use crate::scene::{Scene, Turnover};

/// A blocker that appears between plan and cordon, or between `migrate` and `finish`, may be a
/// rollout passing through. It stops the move if it outlasts this.
pub(super) const PASSING_TROUBLE: Duration = Duration::from_secs(15);
/// The checks look at every pod, so they do not run on every change.
const RECHECK_INTERVAL: Duration = Duration::from_secs(3);

/// Pods that would have no node. Whatever else hinders a rollback holds only its own pods, and
/// should not keep the others from going back.
const NO_PLACE: [&str; 3] = ["no-matching-node", "not-enough-capacity", "placement-conflict"];

impl Tick<'_> {
    pub(super) fn recheck_before_cordon(&mut self) -> Flow {
        let keep = match &self.record.plan.work {
            Work::SideBySide { keep, .. } => keep.clone(),
            _ => None,
        };
        self.recheck(
            keep,
            |_| true,
            PASSING_TROUBLE,
            "the move is blocked now, so nothing was cordoned",
        )
    }

    /// `grace` is how long room may take to appear.
    pub(super) fn recheck_way_back(&mut self, grace: Duration) -> Flow {
        let reason = "the pods have no place on the old nodes, so none was moved back";
        self.recheck(None, |finding| NO_PLACE.contains(&finding.id), grace, reason)
    }

    fn recheck(
        &mut self,
        keep: Option<Selector>,
        counts: fn(&Finding) -> bool,
        grace: Duration,
        reason: &str,
    ) -> Flow {
        if self.memory.skips_recheck {
            return Continue(());
        }
        let (checked_at, blockers) = match self.memory.rechecked.take() {
            Some((at, blockers)) if self.now < after(at, RECHECK_INTERVAL) => (at, blockers),
            _ => {
                let mut findings = checks::workloads(&Scene {
                    snapshot: self.seen,
                    leaving: self.nodes_to_empty().map(|node| node.name.clone()).collect(),
                    arriving: Vec::new(),
                    keep,
                    turnover: Turnover::AllAtOnce,
                });
                findings.retain(|f| {
                    f.blocks() && counts(f) && !self.record.plan.accepts(f.id, &f.objects)
                });
                (self.now, findings)
            }
        };
        if blockers.is_empty() {
            self.memory.obstructed_since = None;
            return Continue(());
        }
        if self.has_outlasted(grace) {
            let detail = |f: &Finding| format!("{}: {} (fix: {})", f.id, f.message, f.fix);
            return self.stop_with(Stop {
                reason: reason.into(),
                details: blockers.iter().map(detail).collect(),
                objects: blockers.into_iter().flat_map(|finding| finding.objects).collect(),
            });
        }
        self.memory.rechecked = Some((checked_at, blockers));
        self.wake_by(Some(after(checked_at, RECHECK_INTERVAL)));
        self.until(false)
    }
}
