//! kube-scheduler's preemption: which pods of lower priority give way to one that fits nowhere.

use std::cmp::Reverse;

use super::{Resident, SchedulerState};
use crate::placement::class::ClassId;
use crate::placement::node_set::NodeId;

/// The scheduler, too, tries only a sample of a large cluster's nodes.
const NODES_TRIED: usize = 100;

impl SchedulerState {
    /// The node on which the pod would preempt, and its victims there. `residents` gives a node's
    /// pods that may be victims, each with its class.
    pub(in crate::placement) fn preemption<T>(
        &mut self,
        id: ClassId,
        mut residents: impl FnMut(&mut Self, NodeId) -> Vec<(T, ClassId)>,
    ) -> Option<(NodeId, Vec<(T, ClassId)>)> {
        let class = self.class(id).clone();
        if class.never_preempts || class.priority <= self.lowest_priority {
            return None;
        }
        let (mut choices, mut tried) = (Vec::new(), 0);
        for node in self.passing(class.filter).clone().iter() {
            let is_lower = |it: &Resident| self.class(it.class).priority < class.priority;
            if tried == NODES_TRIED {
                break;
            } else if self.residents[node as usize].iter().any(is_lower) {
                let mut lower = residents(self, node);
                lower.retain(|(_, it)| self.class(*it).priority < class.priority);
                tried += usize::from(!lower.is_empty());
                choices.extend(self.victims(id, node, lower).map(|victims| (node, victims)));
            }
        }
        let highest =
            |victims: &[(T, ClassId)]| victims.iter().map(|(_, it)| self.class(*it).priority).max();
        choices.into_iter().min_by_key(|(_, victims)| (highest(victims), victims.len()))
    }

    /// Takes all of `lower` off the node, and puts back each that still leaves room, the most
    /// important first. The state ends as it began.
    fn victims<T>(
        &mut self,
        id: ClassId,
        node: NodeId,
        mut lower: Vec<(T, ClassId)>,
    ) -> Option<Vec<(T, ClassId)>> {
        lower.sort_by_key(|(_, class)| Reverse(self.class(*class).priority));
        lower.iter().for_each(|(_, class)| self.count(node, Resident::running(*class), false));
        let fits = self.accepts(id, node);
        lower.retain(|(_, class)| {
            self.count(node, Resident::running(*class), true);
            let is_victim = fits && !self.accepts(id, node);
            if is_victim {
                self.count(node, Resident::running(*class), false);
            }
            is_victim
        });
        lower.iter().for_each(|(_, class)| self.count(node, Resident::running(*class), true));
        (!lower.is_empty()).then_some(lower)
    }
}
