//! What the engine needs to know of the API behind each pool.

use std::ops::ControlFlow::Continue;

use serde_json::{Value, json};

use super::PoolChange;
use super::stepper::{Flow, Tick};
use crate::model::{Key, NodePool, ObjectRef, PoolApi};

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
