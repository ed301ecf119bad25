//! The controllers of pools: they create and delete nodes.

use std::sync::Arc;

use osstream_core::migration::{Outcome, PoolChange, Removal, RemovalMethod, obstacles};
use osstream_core::model::{Condition, Key, Name, Node, NodePool, Object};
use osstream_core::placement::Daemons;
use osstream_core::stream;
use serde_json::Value;

use crate::cluster::{Cluster, Event};
use crate::store::Store;

impl Cluster {
    pub(crate) fn create_pool(&mut self, key: &Key, manifest: &Value) -> Outcome {
        if self.state.node_pools.contains_key(key) {
            return Outcome::Done;
        }
        match NodePool::from_manifest(manifest.clone()) {
            Ok(pool) => {
                self.store_pool(NodePool {
                    uid: format!("uid-{key}").into(),
                    generation: 1,
                    ..pool
                });
                self.scale_up(key);
                Outcome::Done
            }
            Err(cause) => Outcome::Rejected(cause.to_string()),
        }
    }

    pub(crate) fn change_pool(&mut self, key: &Key, uid: &Name, change: &PoolChange) -> Outcome {
        let Some(old) = self.state.node_pools.get(key).filter(|pool| pool.uid == *uid).cloned()
        else {
            return Outcome::Gone;
        };
        let mut manifest = old.manifest.clone();
        json_patch::merge(&mut manifest, &change.patch_for(old.api));
        let pool = match NodePool::from_manifest(manifest) {
            Ok(pool) => pool,
            Err(cause) => return Outcome::Rejected(cause.to_string()),
        };
        if let Err(refusal) =
            stream::check_transition(old.spec_stream.as_deref(), pool.spec_stream.as_deref())
        {
            return Outcome::Rejected(refusal.to_string());
        }
        let generation = old.generation + 1;
        let is_valid = self.store_pool(NodePool {
            uid: uid.clone(),
            generation,
            gitops: old.gitops.clone(),
            image: old.image.clone(),
            available: old.available,
            ..pool
        });
        match change {
            PoolChange::Spec(_) if is_valid => self.start_rollout(key),
            PoolChange::Size(_) => self.scale_up(key),
            _ => {}
        }
        Outcome::Stored { generation }
    }

    /// Stores the pool with the condition that HyperShift sets for an invalid stream, and returns
    /// whether the stream is valid.
    fn store_pool(&mut self, mut pool: NodePool) -> bool {
        let fault = pool.stream_error(&self.state);
        pool.conditions = Vec::from_iter(fault.iter().map(|fault| Condition {
            kind: "ValidMachineConfig".into(),
            holds: Some(false),
            reason: "ValidationFailed".into(),
            message: fault.to_string().into(),
            observed_generation: None,
        }));
        self.put(Object::NodePool(Arc::new(pool)));
        fault.is_none()
    }

    /// Continues the pools that were growing or rolling when the snapshot was taken.
    pub(crate) fn resume_pools_in_flight(&mut self) {
        for pool in self.state.node_pools.values().cloned().collect::<Vec<_>>() {
            if pool.is_rolling_out() {
                self.store_pool((*pool).clone());
                self.start_rollout(&pool.key);
            } else {
                self.scale_up(&pool.key);
            }
        }
    }

    fn scale_up(&mut self, key: &Key) {
        let Some(pool) = self.state.node_pools.get(key) else { return };
        let missing =
            (pool.replicas() as usize).saturating_sub(self.state.nodes_of(&key.name).count());
        self.boot(&key.name, missing);
    }

    /// Starts up to `count` machines of the pool, and returns how many there were to start.
    pub(crate) fn boot(&mut self, pool: &Name, count: usize) -> usize {
        if count == 0 {
            return 0;
        }
        let nodes: Vec<_> = self
            .future_nodes
            .extract_if(.., |node| node.pool() == Some(pool))
            .take(count)
            .collect();
        let started = nodes.len();
        if started > 0 {
            self.later(self.timing.boot, Event::NodesJoin(nodes));
        }
        started
    }

    pub(crate) fn nodes_join(&mut self, mut nodes: Vec<Arc<Node>>) {
        let pools = &self.state.node_pools;
        nodes.retain(|node| {
            node.group.is_some()
                || pools.values().any(|pool| Some(&pool.key.name) == node.pool() && !pool.deleting)
        });
        let daemons = self.daemons.get_or_insert_with(|| Daemons::of(&self.state));
        let daemons: Vec<_> = nodes.iter().flat_map(|node| daemons.pods_for(node)).collect();
        for node in nodes {
            self.machine_joined(&node);
            self.put(Object::Node(node));
        }
        daemons.into_iter().for_each(|pod| self.put(Object::Pod(Arc::new(pod))));
        self.retry_crowded_pods();
    }

    /// A pool that Git manages is assumed to be pruned at once.
    pub(crate) fn remove(&mut self, removal: &Removal) -> Outcome {
        let pool = self.state.node_pools.get(&removal.pool).filter(|pool| pool.uid == removal.uid);
        let Some(pool) = pool.cloned() else { return Outcome::Gone };
        let obstacles = obstacles(&self.state, removal);
        if !obstacles.is_empty() {
            return Outcome::Obstructed(obstacles);
        }
        let nodes = removal.nodes(&self.state).map(|node| node.name.clone()).collect();
        let pool = match removal.method {
            RemovalMethod::Shrink(size) => {
                self.change_pool(&pool.key, &pool.uid, &PoolChange::Size(size));
                None
            }
            RemovalMethod::Delete => {
                self.put(Object::NodePool(Arc::new(NodePool {
                    deleting: true,
                    ..(*pool).clone()
                })));
                Some(pool.key.clone())
            }
        };
        self.later(self.timing.teardown, Event::MachinesGone { nodes, pool });
        Outcome::Done
    }

    pub(crate) fn machines_gone(&mut self, nodes: &[Name], pool: Option<&Key>) {
        // A pool that shrinks must report fewer nodes, or the engine would think that some are
        // missing from its view.
        for shrunk in self.state.node_pools.values().cloned().collect::<Vec<_>>() {
            let lost = nodes.iter().filter_map(|name| self.state.nodes.get(name));
            let lost = lost.filter(|node| node.pool() == Some(&shrunk.key.name));
            let available = shrunk.available.saturating_sub(lost.count() as u32);
            if available != shrunk.available {
                self.put(Object::NodePool(Arc::new(NodePool { available, ..(*shrunk).clone() })));
            }
        }
        let mut gone = Vec::new();
        for name in nodes {
            gone.extend(self.state.pods_on(name).cloned().map(Object::Pod));
            gone.extend(self.state.nodes.get(name).cloned().map(Object::Node));
        }
        gone.extend(
            pool.and_then(|key| self.state.node_pools.get(key)).cloned().map(Object::NodePool),
        );
        gone.iter().for_each(|object| self.delete(object));
    }
}
