//! What the engine needs to know of the API behind each pool.

use std::ops::ControlFlow::Continue;

use serde_json::{Value, json};

use super::stepper::{Flow, Tick};
use super::{Handover, Plan, PoolChange, Rolling, Work};
use crate::model::{Key, NodePool, ObjectRef, PoolApi, Target};

impl Handover {
    pub fn target<'a>(&'a self, to: &'a str) -> Target<'a> {
        Target { name: to, image: self.image.as_deref() }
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

impl PoolChange {
    /// As a merge patch to a pool of this kind. It is empty if the kind lacks the capability.
    pub fn patch_for(&self, api: PoolApi) -> Value {
        let can = api.can();
        let patch = match self {
            Self::Size(replicas) => can.side_by_side.map(|kind| kind.size_patch(*replicas)),
            Self::Autoscale(range) => can.side_by_side.map(|kind| kind.autoscale_patch(*range)),
            Self::Pause(paused) => can.rolling.map(|kind| kind.pause_patch(*paused)),
            Self::Spec(patch) => Some(patch.clone()),
        };
        patch.unwrap_or_else(|| json!({}))
    }
}

impl Tick<'_> {
    pub(super) fn api_of(&self, pool: &Key) -> PoolApi {
        self.seen.node_pools.get(pool).map_or(self.record.plan.api_of(pool), |pool| pool.api)
    }

    /// The pool as messages name it.
    pub(super) fn named(&self, pool: &Key) -> ObjectRef {
        self.api_of(pool).object(pool)
    }

    /// Stops if the pool's controller reports a failure that it will not retry, and quotes it.
    pub(super) fn require_valid(&self, pool: &NodePool) -> Flow {
        let Some(failed) = pool.fatal_condition() else { return Continue(()) };
        let (object, kind) = (pool.object(), &failed.kind);
        self.stop_for_pool(
            &pool.key,
            format!("{object} reports {kind}=False, {}: {}", failed.reason, failed.message),
            "correct the pool's spec or its ConfigMaps",
        )
    }
}
