//! `osstream drain`: cordon, evict and verify, with no pool and no stored record.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use super::Strategy;
use crate::finding::Waiver;
use crate::migration::restore::Restore;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{DrainNodes, Phase, Progress, Record, Refusal};
use crate::model::{Node, ObjectRef, Pod, Snapshot};

impl DrainNodes {
    fn selects(&self, node: &Node) -> bool {
        let is_outdated = self.os_images.is_empty() || self.os_images.contains(&node.os_image);
        self.nodes.contains(&node.name)
            || (is_outdated && self.selector.as_ref().is_some_and(|it| it.matches(&node.labels)))
    }
}

impl Strategy for DrainNodes {
    fn first_phase(&self) -> Phase {
        Phase::Cordoning
    }

    fn step(&self, tick: &mut Tick) -> Flow {
        if self.before.is_some() {
            tick.cordon_all()?;
            tick.evacuate_and_verify()?;
            tick.end_surges()?;
            return tick.advance(Phase::Finished);
        }
        tick.await_eviction_lease()?;
        if tick.progress().phase == Phase::Cordoning {
            if tick.record.plan.watched && !tick.memory.timers.has_rechecked {
                tick.recheck_before_cordon()?;
                tick.memory.timers.has_rechecked = true;
            }
            tick.cordon_all()?;
            let health = tick.take_health();
            return tick.commit(|p| (p.phase, p.health) = (Phase::Draining, health));
        }
        tick.cordon_all()?;
        tick.watch_health()?;
        tick.evacuate_and_verify()?;
        tick.end_surges()?;
        tick.soft_taint_where(|_| false)?;
        tick.advance(Phase::Finished)
    }

    fn quiesce(&self, _: &mut Tick) -> Flow {
        Continue(())
    }

    fn nodes_to_move(&self, record: &Record, seen: &Snapshot) -> Vec<Arc<Node>> {
        record.nodes_left_to_empty(seen)
    }

    fn involves(&self, record: &Record, _: &Snapshot, node: &Node) -> bool {
        self.selects(node) || record.empties(node)
    }

    fn chooses_nodes(&self) -> bool {
        true
    }

    fn empties(&self, _: &Record, node: &Node) -> bool {
        self.selects(node)
    }

    fn must_move(&self, _: &Record, _: &Snapshot, _: &Pod) -> bool {
        true
    }

    /// Only for pods that this run evicted. Uncordoning does nothing for a pod that is never
    /// created, and the nodes of an earlier run may be under maintenance by now.
    fn plan_restore(&self, tick: &Tick, failing: &BTreeSet<ObjectRef>) -> Option<Restore> {
        let pods = failing.iter().filter(|object| &*object.kind == "Pod");
        let pods: Vec<_> = pods.filter_map(|pod| tick.seen.pod(&pod.key())).collect();
        let nodes = pods.iter().filter_map(|pod| pod.node.clone()).collect();
        (pods.iter().any(|pod| tick.memory.drain.has_moved(&pod.subject())))
            .then(|| Restore { nodes, ..Restore::default() })
    }

    fn restore(&self, tick: &mut Tick, restore: &Restore) -> Flow {
        let (record, seen) = (tick.record, tick.seen);
        tick.release_old_nodes(restore, |node| self.selects(node))?;
        tick.add_late_nodes(restore)?;
        // A drain cordons no node that it was not given, so these are emptied as they are.
        for node in &restore.nodes {
            tick.memory.drain.add_node(seen, node, &|pod| record.must_move(seen, pod), tick.now);
        }
        let (mut stop, is_restored) = tick.evict_failing_workloads(true)?;
        tick.end_surges()?;
        if !is_restored {
            return tick.commit(|p| (p.halting, p.restoring) = (Some(stop), None));
        }
        stop.details.push("the nodes are uncordoned again".into());
        tick.end_with(stop, |progress| progress.paused = false)
    }

    /// The next run reads from the cordons which replacements are still missing.
    fn before_stop(&self, tick: &mut Tick) -> Flow {
        tick.soft_taint_where(|_| false)?;
        tick.cordon_all()
    }

    fn obstacle_to_rollback(&self, _: &Record, _: &Snapshot, _: &[Waiver]) -> Option<Refusal> {
        Some(Refusal::TooLate)
    }

    fn finish_ends_way_back(&self, _: &Record, _: &Snapshot) -> bool {
        false
    }

    fn finish_unmoved(&self, _: &Record, _: &Snapshot, _: &mut Progress) -> bool {
        false
    }
}
