//! A side-by-side move in stages. All old nodes are cordoned while a stage evicts, so that no pod
//! moves twice; at any other time they take pods that the new nodes cannot.

use std::ops::ControlFlow::Continue;

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Handover, StageProgress, Stop, Wait, after};
use crate::model::{ObjectRef, Target};

impl Tick<'_> {
    /// How many nodes the clone is to have by now.
    pub fn size_by_now(&self, handover: &Handover) -> u32 {
        let stage = match &self.progress().stage {
            _ if !self.record.plan.policy.grow_by_stage => return handover.replicas,
            None => return handover.replicas.min(1),
            Some(stage) if stage.is_last => return handover.replicas,
            Some(stage) => stage,
        };
        let old = &handover.old.name;
        let moved =
            stage.nodes.values().chain(stage.earlier.values()).filter(|p| *p == old).count();
        let left = self.seen.nodes_of(old).filter(|node| !stage.covers(&node.name)).count();
        (handover.replicas as usize * moved).div_ceil((moved + left).max(1)) as u32
    }

    pub fn prepare_side_by_side(&mut self, to: &str, stage: &StageProgress) -> Flow {
        self.provision(to)?;
        self.carry_labels(stage)?;
        // Days may pass until the window, and the check is for the cluster as it is then.
        self.await_window()?;
        self.await_turn()?;
        self.recheck_stage(stage)
    }

    /// Goes on once the nodes of this stage and of those before hold no pod that must move.
    pub fn empty_stage(&mut self, to: &str, stage: &StageProgress) -> Flow {
        self.await_turn()?;
        if self.memory.nodes_changed {
            self.await_somewhere_to_go(to)?;
            self.carry_labels(stage)?;
        }
        self.cordon_all()?;
        // With gates, the old nodes are the way back until the stage has passed.
        if self.record.plan.gates().is_none() {
            self.start_retiring()?;
        }
        if self.memory.drain.remaining() > 0 {
            self.stop_at_deadline("")?;
        }
        self.evacuate()
    }

    pub fn reopen_old_nodes(&mut self, to: &str) -> Flow {
        if !self.memory.nodes_changed {
            return Continue(());
        }
        let record = self.record;
        let target = record.plan.target().unwrap_or(Target::stream(to));
        self.steer_where(|node| {
            let is_behind = target.is_met_by(node) == Some(false);
            record.empties(node) || (node.pool().is_some() && is_behind && !record.is_new(node))
        })?;
        let seen = self.seen;
        self.uncordon(|node| !record.will_retire(seen, node))
    }

    /// Pauses once a drain has taken longer than the policy allows. `node` is empty for ours,
    /// which empties all of a stage's nodes at once, and gets the time of its soak on top.
    pub fn stop_at_deadline(&mut self, node: &str) -> Flow {
        let Some(limit) = self.record.plan.policy.drain_deadline else { return Continue(()) };
        let began = *self.memory.draining_since.entry(node.into()).or_insert(self.now);
        let soak = if node.is_empty() { self.record.plan.soak() } else { Default::default() };
        let deadline = after(after(began, limit.duration()), soak);
        if self.now < deadline {
            self.wake_by(Some(deadline));
            return Continue(());
        }
        let mut waits = self.waits();
        let left = self.seen.pods_on(node).filter(|pod| pod.is_movable());
        waits.extend(left.map(|pod| Wait::PodLeft { pod: pod.key.clone(), node: node.into() }));
        let pod_of = |object: ObjectRef| match &*object.kind {
            "Pod" => Some(object.key()),
            _ => (self.seen.workload_members(&object).pods())
                .map(|pod| pod.key.clone())
                .find(|pod| self.memory.drain.holds(pod)),
        };
        let pod = waits.iter().flat_map(Wait::objects).find_map(pod_of);
        let pod = pod.or(self.memory.drain.first_pod().cloned());
        let reason = match pod {
            Some(pod) => format!("pod {pod} has not left within the drain deadline of {limit}"),
            None => format!("the drain has outlasted its deadline of {limit}"),
        };
        self.stop_with(Stop::for_waits(reason, &waits))
    }
}
