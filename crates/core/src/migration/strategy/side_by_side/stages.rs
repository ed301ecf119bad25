//! A side-by-side move in stages. All old nodes are cordoned while a stage evicts, so that no pod
//! moves twice; at any other time they take pods that the new nodes cannot.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::migration::recheck::TRANSIENT_GRACE;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::strategy::Stages;
use crate::migration::{Goal, Handover, SideBySide, StageProgress};
use crate::model::{Node, Object, Pod, Target};

impl Stages for SideBySide {
    fn prepare_stage(&self, tick: &mut Tick, stage: &StageProgress) -> Flow {
        self.provision(tick)?;
        self.carry_labels(tick, stage)?;
        // Days may pass until the window, and the check is for the cluster as it is then.
        tick.await_window()?;
        tick.await_eviction_lease()?;
        self.recheck_stage(tick, stage)
    }

    /// Continues once the nodes of this stage and of those before hold no pod that must move.
    fn move_stage(&self, tick: &mut Tick, stage: &StageProgress) -> Flow {
        tick.await_eviction_lease()?;
        if tick.memory.nodes_changed {
            self.await_ready_new_node(tick)?;
            self.carry_labels(tick, stage)?;
        }
        tick.cordon_all()?;
        // With gates, the old nodes are the way back until the stage has passed.
        if tick.record.plan.gates().is_none() {
            self.start_retiring(tick)?;
        }
        if tick.memory.drain.remaining() > 0 {
            tick.stop_at_deadline("")?;
        }
        tick.evacuate()
    }

    fn has_more_to_start(&self, tick: &Tick, stage: &StageProgress) -> bool {
        let must_leave = |pod: &Arc<Pod>| {
            pod.is_movable() && !pod.terminating && tick.record.must_move(tick.seen, pod)
        };
        let mut nodes = tick.nodes_to_empty().filter(|node| stage.covers(&node.name));
        nodes.any(|node| tick.seen.pods_on(&node.name).any(must_leave))
    }

    /// Counts pods.
    fn work_left(&self, tick: &Tick, stage: &StageProgress) -> usize {
        let (nodes, is_back) = (tick.nodes_to_move(), tick.progress().goal == Goal::Rollback);
        let due = nodes.iter().filter(|node| is_back || stage.covers(&node.name));
        due.flat_map(|node| tick.seen.pods_on(&node.name)).filter(|pod| pod.is_movable()).count()
    }

    fn end_stage(&self, tick: &mut Tick) -> Flow {
        self.retire_emptied_nodes(tick)
    }
}

impl SideBySide {
    /// How many nodes the new pool must have at this stage.
    pub(super) fn size_by_now(&self, tick: &Tick, handover: &Handover) -> u32 {
        let stage = match &tick.progress().stage {
            _ if !tick.record.plan.policy.grow_by_stage => return handover.replicas,
            None => return handover.replicas.min(1),
            Some(stage) if stage.is_last => return handover.replicas,
            Some(stage) => stage,
        };
        let old = &handover.old.name;
        let moved =
            stage.nodes.values().chain(stage.earlier.values()).filter(|p| *p == old).count();
        let left = tick.seen.nodes_of(old).filter(|node| !stage.covers(&node.name)).count();
        (handover.replicas as usize * moved).div_ceil((moved + left).max(1)) as u32
    }

    pub(super) fn uncordon_old_nodes(&self, tick: &mut Tick) -> Flow {
        if !tick.memory.nodes_changed {
            return Continue(());
        }
        let record = tick.record;
        let target = record.plan.target().unwrap_or(Target::stream(&self.to));
        tick.soft_taint_where(|node| {
            let is_behind = target.is_met_by(node) == Some(false);
            record.empties(node) || (node.pool().is_some() && is_behind && !record.is_new(node))
        })?;
        let seen = tick.seen;
        tick.uncordon(|node| !record.will_retire(seen, node))
    }

    /// While the new pool grows with the stages, it has room only for those so far.
    pub(super) fn recheck_stage(&self, tick: &mut Tick, stage: &StageProgress) -> Flow {
        let check = |tick: &Tick| {
            if !tick.record.plan.policy.grow_by_stage || stage.is_last {
                return tick.blockers(tick.seen, |_| true, self.keep.clone());
            }
            let closed = |node: &Arc<Node>| Node { unschedulable: true, ..Node::clone(node) };
            let mut then = tick.seen.clone();
            then.extend(tick.nodes_to_empty().map(|node| Object::Node(Arc::new(closed(node)))));
            tick.blockers(&then, |node| stage.covers(node), self.keep.clone())
        };
        if !tick.memory.timers.has_rechecked {
            tick.recheck(check, TRANSIENT_GRACE, &format!("stage {} is blocked", stage.number))?;
        }
        tick.memory.timers.has_rechecked = true;
        Continue(())
    }
}
