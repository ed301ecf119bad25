//! `--carry-labels` at run time.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::migration::carried_labels;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, StageProgress};
use crate::model::{Name, Node};

impl Tick<'_> {
    /// Goes on once the new nodes have the labels of the old nodes that are due.
    pub fn carry_labels(&mut self, stage: &StageProgress) -> Flow {
        let (plan, seen) = (&self.record.plan, self.seen);
        if !plan.policy.carry_labels {
            return Continue(());
        }
        let recorded = &self.progress().carried;
        let mut carried = recorded.clone().unwrap_or_else(|| {
            let pools =
                plan.handovers().iter().filter_map(|h| Some((seen.node_pools.get(&h.old)?, h)));
            pools
                .flat_map(|(old, handover)| carried_labels::of_pool(seen, old, &handover.new.name))
                .collect()
        });
        let new = self.nodes_on_target();
        carried_labels::assign(&mut carried, &new, |old| {
            !plan.policy.grow_by_stage || stage.covers(old)
        });
        if recorded.as_ref() != Some(&carried) {
            return self.commit(|progress| progress.carried = Some(carried));
        }
        // A value that the new pool gives the key is the user's choice, and stays.
        self.relabel(&new, |node| {
            let lacking = carried_labels::for_node(&carried, node)
                .filter(|(k, _)| node.labels.get(k).is_none());
            lacking.map(|(key, value)| (key.clone(), Some(value.clone()))).collect()
        })
    }

    /// A clone takes our labels with it when it goes; a pool that the user made stays.
    pub fn take_back_labels(&mut self) -> Flow {
        let Some(carried) = &self.progress().carried else { return Continue(()) };
        let stays = |node: &Arc<Node>| {
            let mut handovers = self.record.plan.handovers().iter();
            handovers.any(|h| h.manifest.is_none() && node.pool() == Some(&h.new.name))
        };
        let nodes: Vec<_> = self.nodes_on_target().into_iter().filter(stays).collect();
        self.relabel(&nodes, |node| {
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
        &mut self,
        nodes: &[Arc<Node>],
        changes: impl Fn(&Node) -> BTreeMap<Name, Option<Name>>,
    ) -> Flow {
        let mut done = true;
        for node in nodes {
            let labels = changes(node);
            if !labels.is_empty() {
                done = false;
                self.want(Action::Label { node: node.name.clone(), labels })?;
            }
        }
        self.until(done)
    }
}
