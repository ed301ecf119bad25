//! The kinds of a plan's pools, and the OS that their new nodes must report.

use super::{Handover, Plan, Rolling, Work};
use crate::model::{Key, ObjectRef, PoolApi, Snapshot, Target};

impl Handover {
    pub fn target<'a>(&'a self, to: &'a str) -> Target<'a> {
        Target { name: to, image: self.image.as_deref() }
    }

    /// Whether the move creates the new nodes, so that a rollback empties and deletes them.
    pub fn creates_nodes(&self) -> bool {
        self.manifest.is_some() || (self.groups.is_some() && !self.api.can().is_made_by_hand())
    }

    /// Whether the new nodes are there only for this move, so that a rollback empties them.
    pub(crate) fn is_dedicated(&self) -> bool {
        self.creates_nodes() || self.starts_empty
    }
}

impl Plan {
    /// The API of the pools that move. Those of one migration never mix HyperShift's with others.
    pub fn pool_api(&self) -> PoolApi {
        match &self.work {
            Work::Rolling(Rolling { api, .. }) => *api,
            _ => self.handovers().first().map(|handover| handover.api).unwrap_or_default(),
        }
    }

    pub fn has_groups(&self) -> bool {
        self.handovers().iter().any(|handover| handover.groups.is_some())
    }

    /// Has the snapshot sort its nodes into this plan's old and new groups.
    pub fn follow_groups(&self, seen: &mut Snapshot) {
        let all = self.handovers().iter().filter_map(|handover| handover.groups.as_ref());
        all.for_each(|groups| seen.follow_groups(groups));
    }

    /// The API of one of its pools, which need not exist.
    pub fn api_of(&self, pool: &Key) -> PoolApi {
        let handover = self.handovers().iter().find(|h| h.old == *pool || h.new == *pool);
        handover.map_or(self.pool_api(), |handover| handover.api)
    }

    /// The pools being moved.
    pub fn pool_objects(&self) -> Vec<ObjectRef> {
        match self.in_place() {
            Some(work) => vec![work.pool.of_kind("MachineConfigPool")],
            None => self.pools().into_iter().map(|pool| self.api_of(pool).object(pool)).collect(),
        }
    }

    /// The OS that the new nodes must report. Where pools get different images, it is the first
    /// pool's.
    pub fn target(&self) -> Option<Target<'_>> {
        let image = self.handovers().first().and_then(|handover| handover.image.as_deref());
        Some(Target { name: self.to()?, image })
    }
}
