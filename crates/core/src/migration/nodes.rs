//! Cordons and soft taints. Each carries the migration's id, so that only its own are removed.

use std::ops::ControlFlow::Continue;

use super::Action;
use super::stepper::{Flow, Tick};
use crate::model::{Node, Target, labels};

/// Taints of a node that says Ready but takes no pods yet.
const STARTUP_TAINTS: [&str; 5] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
];

pub(super) fn serves(node: &Node, target: Target) -> bool {
    node.ready
        && !node.deleting
        && node.is_initialized()
        && target.is_met_by(node) == Some(true)
        && !STARTUP_TAINTS.iter().any(|taint| node.has_taint(taint))
}

impl Tick<'_> {
    /// Continues only once every node to empty is seen cordoned. Otherwise an evicted pod could
    /// land on one of them and have to move twice.
    pub(super) fn cordon_all(&mut self) -> Flow {
        if !self.memory.nodes_changed {
            return Continue(());
        }
        self.record.strategy().before_cordon(self)?;
        let (mut open, mut total) = (0, 0);
        for node in self.nodes_to_empty() {
            total += 1;
            if !node.unschedulable {
                open += 1;
                self.request(Action::Cordon {
                    node: node.name.clone(),
                    mark: self.record.id.clone(),
                })?;
            }
        }
        if open > 0 {
            self.count(total - open, total, "nodes cordoned");
            self.stop_if_stalled(usize::MAX)?;
            return self.wait_unless(false);
        }
        let (record, seen) = (self.record, self.seen);
        for node in self.nodes_to_empty().filter(|node| record.is_due(node)) {
            self.memory.drain.add_node(
                seen,
                &node.name,
                &|pod| record.must_move(seen, pod),
                self.now,
            );
        }
        self.memory.nodes_changed = false;
        Continue(())
    }

    /// Uncordons the nodes that this migration cordoned and `selects` picks, and continues once
    /// that is observed.
    pub(super) fn uncordon(&mut self, selects: impl Fn(&Node) -> bool) -> Flow {
        let mark = &self.record.id;
        let mut done = true;
        for node in self.seen.nodes.values() {
            if node.cordoned_by.as_ref() == Some(mark) && selects(node) {
                done = false;
                self.request(Action::Uncordon { node: node.name.clone(), mark: mark.clone() })?;
            }
        }
        self.wait_unless(done)
    }

    /// Continues once exactly the nodes for which `avoid` holds have the `PreferNoSchedule` taint.
    pub(super) fn soft_taint_where(&mut self, avoid: impl Fn(&Node) -> bool) -> Flow {
        let (mark, mut done) = (&self.record.id, true);
        for node in self.seen.nodes.values() {
            let taint = node.taints.iter().find(|taint| &*taint.key == labels::SOFT_TAINT);
            let away = avoid(node);
            // Another migration's taint has the same effect, and that migration removes it.
            if taint.map_or(away, |taint| !away && taint.value == *mark) {
                done = false;
                self.request(Action::SoftTaint {
                    node: node.name.clone(),
                    mark: mark.clone(),
                    away,
                })?;
            }
        }
        self.wait_unless(done)
    }
}
