//! A second move in the cluster: someone drains a node of another pool, and reopens it afterwards.

use osstream_core::migration::{Plan, Record, Work};
use osstream_core::model::Name;

use super::Run;
use crate::timestamp;

/// Its place among the drivers. It stores no record, and so meets no fault of one.
pub(super) const RIVAL: usize = usize::MAX;

impl Run<'_> {
    pub(super) fn start_rival(&mut self, node: Name) {
        let work = Work::Drain { nodes: [node].into(), selector: None };
        let Plan { accepted, timeouts, .. } = self.record.plan.clone();
        let plan = Plan::new(work, accepted, timeouts, Default::default());
        let record = Record::for_drain(plan, &self.cluster.state, timestamp(self.now()));
        self.add_driver(RIVAL, record);
    }

    pub(super) fn end_rival(&mut self) {
        self.remove_driver(RIVAL, "ends its drain");
        self.cluster.turn.take_if(|(holder, _)| holder.contains("drain"));
        let Some(node) = &self.scenario.rival else { return };
        self.cluster.edit_node(node, |node| (node.unschedulable, node.cordoned_by) = (false, None));
        self.publish(None);
    }

    /// The drivers of the migration itself.
    pub(super) fn own_drivers(&self) -> impl Iterator<Item = usize> {
        self.drivers.keys().copied().filter(|id| *id != RIVAL)
    }
}
