//! The plan's checks once more, on the cluster as it is just before the first eviction.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use crate::checks;
use crate::finding::{self, Finding};
use crate::migration::stepper::attempts::after;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{SideBySide, StageProgress, Stop, Work};
use crate::model::{Name, Node, Object, Selector, Snapshot};
use crate::placement::{PlacementInput, Turnover};

/// A blocker that appears between plan and cordon, or between `migrate` and `finish`, may be a
/// rollout passing through. It stops the move if it outlasts this.
pub(crate) const PASSING_TROUBLE: Duration = Duration::from_secs(15);
/// The checks look at every pod, so they do not run on every change.
const RECHECK_INTERVAL: Duration = Duration::from_secs(3);

impl Tick<'_> {
    pub fn recheck_before_cordon(&mut self) -> Flow {
        let reason = "the move is blocked now, so nothing was cordoned";
        self.recheck(
            |tick| tick.blockers(tick.seen, |_| true, tick.kept()),
            PASSING_TROUBLE,
            reason,
        )
    }

    /// While the new pool grows with the stages, it has room only for those so far.
    pub fn recheck_stage(&mut self, stage: &StageProgress) -> Flow {
        let check = |tick: &Self| {
            if !tick.record.plan.policy.grow_by_stage || stage.is_last {
                return tick.blockers(tick.seen, |_| true, tick.kept());
            }
            let closed = |node: &Arc<Node>| Node { unschedulable: true, ..Node::clone(node) };
            let mut then = tick.seen.clone();
            then.extend(tick.nodes_to_empty().map(|node| Object::Node(Arc::new(closed(node)))));
            tick.blockers(&then, |node| stage.covers(node), tick.kept())
        };
        if !self.memory.has_rechecked {
            self.recheck(check, PASSING_TROUBLE, &format!("stage {} is blocked", stage.number))?;
        }
        self.memory.has_rechecked = true;
        Continue(())
    }

    /// `grace` is how long room may take to appear.
    pub fn recheck_way_back(&mut self, grace: Duration) -> Flow {
        let check = |tick: &Self| {
            let mut blockers = tick.blockers(tick.seen, |_| true, None);
            // Whatever else hinders a rollback holds only its own pods, and should not keep the
            // others from going back.
            blockers.retain(checks::leaves_no_place);
            blockers
        };
        self.recheck(
            check,
            grace,
            "the pods have no place on the old nodes, so none was moved back",
        )
    }

    fn kept(&self) -> Option<Selector> {
        match &self.record.plan.work {
            Work::SideBySide(SideBySide { keep, .. }) => keep.clone(),
            _ => None,
        }
    }

    fn blockers(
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
        finding::apply_waivers(&mut findings, &plan.accepted);
        findings.retain(Finding::blocks);
        findings
    }

    fn recheck(
        &mut self,
        check: impl FnOnce(&Self) -> Vec<Finding>,
        grace: Duration,
        reason: &str,
    ) -> Flow {
        if self.memory.is_rehearsal {
            return Continue(());
        }
        let (checked_at, blockers) = match self.memory.rechecked.take() {
            Some((at, blockers)) if self.now < after(at, RECHECK_INTERVAL) => (at, blockers),
            _ => (self.now, check(self)),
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
