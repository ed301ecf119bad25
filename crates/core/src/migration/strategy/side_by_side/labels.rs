//! `--carry-labels` at run time.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::migration::carried_labels;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, SideBySide, StageProgress};
use crate::model::{Name, Node};

impl SideBySide {
    /// Continues once the new nodes have the labels of the old nodes that are due.
    pub(super) fn carry_labels(&self, tick: &mut Tick, stage: &StageProgress) -> Flow {
        let (plan, seen) = (&tick.record.plan, tick.seen);
        if !plan.policy.carry_labels {
            return Continue(());
        }
        let recorded = &tick.progress().side_by_side.carried;
        let mut carried = recorded.clone().unwrap_or_else(|| {
            let pools = self.pools.iter().filter_map(|h| Some((seen.node_pools.get(&h.old)?, h)));
            pools
                .flat_map(|(old, handover)| carried_labels::of_pool(seen, old, &handover.new.name))
                .collect()
        });
        let new = tick.nodes_on_target();
        carried_labels::assign(&mut carried, &new, |old| {
            !plan.policy.grow_by_stage || stage.covers(old)
        });
        if recorded.as_ref() != Some(&carried) {
            return tick.commit(|progress| progress.side_by_side.carried = Some(carried));
        }
        // A value that the new pool gives the key is the user's choice, and stays.
        self.relabel(tick, &new, |node| {
            let lacking = carried_labels::for_node(&carried, node)
                .filter(|(k, _)| node.labels.get(k).is_none());
            lacking.map(|(key, value)| (key.clone(), Some(value.clone()))).collect()
        })
    }

    /// Removes the copied labels from a pool that the user made. A clone needs none of this, since
    /// it is deleted.
    pub(super) fn remove_carried_labels(&self, tick: &mut Tick) -> Flow {
        let Some(carried) = &tick.progress().side_by_side.carried else { return Continue(()) };
        let stays = |node: &Arc<Node>| {
            let mut handovers = self.pools.iter();
            handovers.any(|h| !h.creates_nodes() && node.pool() == Some(&h.new.name))
        };
        let nodes: Vec<_> = tick.nodes_on_target().into_iter().filter(stays).collect();
        self.relabel(tick, &nodes, |node| {
            let is_ours = |(key, value): &(&Name, &Name)| {
                node.labels.get(key) == Some(*value)
                    && node.label_managers.get(key).is_none_or(|manager| &**manager == "osstream")
            };
            carried_labels::for_node(carried, node)
                .filter(is_ours)
                .map(|(key, _)| (key.clone(), None))
                .collect()
        })
    }

    fn relabel(
        &self,
        tick: &mut Tick,
        nodes: &[Arc<Node>],
        changes: impl Fn(&Node) -> BTreeMap<Name, Option<Name>>,
    ) -> Flow {
        let mut done = true;
        for node in nodes {
            let labels = changes(node);
            if !labels.is_empty() {
                done = false;
                tick.request(Action::Label { node: node.name.clone(), labels })?;
            }
        }
        tick.wait_unless(done)
    }
}
