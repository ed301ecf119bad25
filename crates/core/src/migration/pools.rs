//! What the engine needs to know of the API behind each pool.

use std::ops::ControlFlow::Continue;

use serde_json::{Value, json};

use super::stepper::{Flow, Tick};
use super::{PoolChange, Wait};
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

    /// Notes that the pool's machines have yet to go, and the pods that Cluster API's drain awaits.
    pub(super) fn note_removal(&mut self, pool: &NodePool) {
        let seen = self.seen;
        let pods = seen.nodes_of(&pool.key.name).flat_map(|node| seen.pods_on(&node.name));
        for pod in pods.filter(|pod| pod.terminating && !pod.finalizers.is_empty()) {
            self.note(Wait::Terminating {
                pod: pod.key.clone(),
                finalizers: pod.finalizers.to_vec(),
            });
        }
        let note = pool.removal_complaint();
        self.note(Wait::Removal { api: pool.api, pool: pool.key.clone(), note });
    }

    /// Stops if the pool's controller reports a failure that it will not retry, and quotes it.
    pub(super) fn require_valid(&self, pool: &NodePool) -> Flow {
        let Some(failed) = pool.fatal_condition() else { return Continue(()) };
        self.stop_for_pool(
            &pool.key,
            format!("{} reports {failed}", pool.object()),
            "correct the pool's spec or its ConfigMaps",
        )
    }
}
