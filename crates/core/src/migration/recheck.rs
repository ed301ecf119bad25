//! The plan's checks once more, on the cluster as it is just before the first eviction.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::time::Duration;

use crate::checks;
use crate::finding::{self, Finding};
use crate::migration::Stop;
use crate::migration::stepper::attempts::after;
use crate::migration::stepper::{Flow, Obstacle, Tick};
use crate::model::{Name, Selector, Snapshot};
use crate::placement::{PlacementInput, Turnover};

/// How long a problem may last before it stops the move. One that appears after the plan, or before
/// `finish`, may only be a rollout in progress.
pub(crate) const TRANSIENT_GRACE: Duration = Duration::from_secs(15);
/// The checks look at every pod, so they do not run on every change.
const RECHECK_INTERVAL: Duration = Duration::from_secs(3);

impl Tick<'_> {
    pub(crate) fn recheck_before_cordon(&mut self) -> Flow {
        let reason = "the move is blocked now, so nothing was cordoned";
        self.recheck(
            |tick| tick.blockers(tick.seen, |_| true, tick.record.plan.keep().cloned()),
            TRANSIENT_GRACE,
            reason,
        )
    }

    pub(super) fn blockers(
        &self,
        seen: &Snapshot,
        is_due: impl Fn(&str) -> bool,
        keep: Option<Selector>,
    ) -> Vec<Finding> {
        let nodes = self.nodes_to_empty().map(|node| node.name.clone());
        let leaving: BTreeSet<Name> = nodes.filter(|node| is_due(node)).collect();
        let input = PlacementInput {
            snapshot: seen,
            leaving,
            arriving: Vec::new(),
            keep,
            turnover: Turnover::AllAtOnce,
        };
        let plan = &self.record.plan;
        let mut findings = checks::of_plan(&input, plan);
        // A dry run may have overruled Pod Security in the plan, and none is made here.
        findings.retain(|finding| finding.id != checks::admission::POD_SECURITY.id);
        for finding in findings.iter_mut().filter(|it| it.id == checks::MOVES_FIRST.id) {
            if finding.objects.iter().any(|workload| !plan.moves_first.contains(workload)) {
                finding.severity = finding::Severity::Blocker;
                finding.fix = "that was not planned: roll back, and migrate again".into();
            }
        }
        finding::apply_waivers(&mut findings, &plan.accepted);
        findings.retain(Finding::blocks);
        findings
    }

    pub(super) fn recheck(
        &mut self,
        check: impl FnOnce(&Self) -> Vec<Finding>,
        grace: Duration,
        reason: &str,
    ) -> Flow {
        if self.memory.is_rehearsal {
            return Continue(());
        }
        let (checked_at, blockers) = match self.memory.timers.rechecked.take() {
            Some((at, blockers)) if self.now < after(at, RECHECK_INTERVAL) => (at, blockers),
            _ => (self.now, check(self)),
        };
        if blockers.is_empty() {
            self.clear(Obstacle::Blockers);
            return Continue(());
        }
        if self.has_outlasted(Obstacle::Blockers, grace) {
            // Pods that crash on the new nodes may be what exhausts a budget.
            if self.progress().stage.is_some() && !self.record.is_going_back() {
                self.fail_if_failing()?;
            }
            let detail = |f: &Finding| format!("{}: {} (fix: {})", f.id, f.message, f.fix);
            return self.stop_with(Stop {
                reason: reason.into(),
                details: blockers.iter().map(detail).collect(),
                objects: blockers.into_iter().flat_map(|finding| finding.objects).collect(),
            });
        }
        self.memory.timers.rechecked = Some((checked_at, blockers));
        self.wake_by(Some(after(checked_at, RECHECK_INTERVAL)));
        self.wait_unless(false)
    }
}
