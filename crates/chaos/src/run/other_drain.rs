//! A second move in the cluster: someone drains a node of another pool, and then uncordons it.

use osstream_core::migration::{DrainNodes, Plan, Record, Work};
use osstream_core::model::Name;
use osstream_sim::Store;

use super::Run;
use crate::timestamp;

/// The drain's driver id. It stores no record, so faults of commits do not apply to it.
pub(super) const OTHER_DRAIN: usize = usize::MAX;

impl Run<'_> {
    pub(super) fn start_other_drain(&mut self, node: Name) {
        let work = Work::Drain(DrainNodes { nodes: [node].into(), ..DrainNodes::default() });
        let Plan { accepted, timeouts, .. } = self.record.plan.clone();
        let plan = Plan::new(work, accepted, timeouts, Default::default());
        let record = Record::for_drain(plan, &self.cluster.state, timestamp(self.now()));
        self.add_driver(OTHER_DRAIN, record);
    }

    pub(super) fn end_other_drain(&mut self) {
        self.remove_driver(OTHER_DRAIN, "ends its drain");
        self.cluster.eviction_lease.take_if(|(holder, _)| holder.contains("drain"));
        let Some(node) = &self.scenario.other_drain else { return };
        self.cluster.edit_node(node, |node| (node.unschedulable, node.cordoned_by) = (false, None));
        self.publish(None);
    }

    /// The drivers of the migration itself.
    pub(super) fn own_drivers(&self) -> impl Iterator<Item = usize> {
        self.drivers.keys().copied().filter(|id| *id != OTHER_DRAIN)
    }
}
