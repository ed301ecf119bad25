//! HyperShift: NodePools grow, shrink, roll and go.

use std::sync::Arc;

use osstream_core::merge_patch::merged;
use osstream_core::model::{Key, Name, Node, NodePool, Object, PoolSize, Upgrade, labels};
use osstream_sim::Store;
use serde_json::{Value, json};

use super::{Cluster, Disruption, os_image};
use crate::scenario::Defect;
use crate::{MINUTE, Millis, NEW, SECOND};

pub(super) const BOOT: Millis = 4 * MINUTE;
const REBOOT: Millis = 3 * MINUTE;
const TEARDOWN: Millis = MINUTE;

impl Cluster {
    /// Adds a ready node. Nodes alternate between two zones.
    pub fn join(&mut self, name: &Name, stream: &str, given: &[(&str, &str)]) {
        let zone = ["east", "west"][self.state.nodes.len() % 2];
        let own =
            [(labels::HOSTNAME, &**name), (labels::ZONE, zone), ("kubernetes.io/os", "linux")];
        self.put(Object::Node(Arc::new(Node {
            name: name.clone(),
            uid: name.clone(),
            labels: own.iter().chain(given).copied().collect(),
            ready: true,
            allocatable: [("cpu", 64_000), ("memory", 1 << 38), ("pods", 250)]
                .into_iter()
                .collect(),
            os_image: os_image(stream),
            architecture: "amd64".into(),
            ..Node::default()
        })));
    }

    pub(super) fn can_boot(&self, stream: &str) -> bool {
        self.defect != Some(Defect::NodesFail) || stream != NEW
    }

    /// Applies a merge patch, and returns the generation that holds it.
    pub fn patch_pool(&mut self, key: &Key, patch: &Value) -> Option<i64> {
        let pool = self.state.node_pools.get(key)?;
        let mut manifest = merged(&pool.manifest, patch);
        let generation = pool.generation + i64::from(manifest["spec"] != pool.manifest["spec"]);
        manifest["metadata"]["generation"] = generation.into();
        self.put(Object::NodePool(Arc::new(NodePool::from_manifest(manifest).ok()?)));
        Some(generation)
    }

    fn size_of(&self, pool: &NodePool) -> u32 {
        match pool.size {
            PoolSize::Fixed(size) => size,
            PoolSize::Autoscaled(range) => {
                self.autoscaled.get(&pool.key.name).map_or(0, |n| *n).clamp(range.min, range.max)
            }
        }
    }

    /// Scales the pool as its owner or its autoscaler would, but never to zero.
    pub fn resize(&mut self, pool: &NodePool, by: i32) {
        if let Some((_, size)) = self.groups.get_mut(&pool.key.name) {
            return *size += by.max(0) as u32;
        } else if !pool.api.can().is_cloned() {
            return;
        }
        let size = self.size_of(pool).saturating_add_signed(by).max(1);
        self.autoscaled.insert(pool.key.name.clone(), size);
        if let PoolSize::Fixed(_) = pool.size {
            self.patch_pool(&pool.key, &json!({"spec": {"replicas": size}}));
        }
    }

    /// Deletes the node, as when its machine is torn down or a MachineHealthCheck replaces it.
    pub fn remove_node(&mut self, name: &Name) {
        self.leaving.remove(name);
        self.updating.remove(name);
        if let Some(node) = self.state.nodes.get(name).cloned() {
            self.delete(&Object::Node(node));
        }
    }

    pub(super) fn run_node_pools(&mut self) {
        for pool in self.state.node_pools.values().cloned().collect::<Vec<_>>() {
            if pool.api.can().is_cloned() {
                self.run_node_pool(&pool);
            }
        }
        for (name, (pool, stream)) in self.booting.clone() {
            // Machines of one batch do not come at the same moment.
            let delay = BOOT + 7 * SECOND * self.booting.len() as Millis;
            if self.can_boot(&stream)
                && self.has_waited("boot", &name, delay + name.len() as Millis)
            {
                self.booting.remove(&name);
                self.join(&name, &stream, &[(labels::NODE_POOL, &pool)]);
            }
        }
        for node in self.leaving.clone() {
            let is_empty = self.drain(&node) || self.dead.contains(&node);
            if is_empty && self.has_waited("teardown", &node, TEARDOWN) {
                self.remove_node(&node);
            }
        }
    }

    fn run_node_pool(&mut self, pool: &Arc<NodePool>) {
        let (name, stream) = (&pool.key.name, pool.spec_stream.clone().unwrap_or_default());
        let all: Vec<_> = self.state.nodes_of(name).cloned().collect();
        let image = os_image(&stream);
        let is_rolling = all.iter().any(|node| node.os_image != image);
        if pool.deleting && all.is_empty() {
            self.booting.retain(|_, (of, _)| of != name);
            return self.delete(&Object::NodePool(pool.clone()));
        }
        let ready = all.iter().filter(|node| node.ready).count();
        let was_rolling = pool.conditions.iter().any(|condition| condition.holds == Some(true));
        if (ready, is_rolling) != (pool.available as usize, was_rolling) {
            let status = if is_rolling { "True" } else { "False" };
            let conditions = json!([{"type": "UpdatingConfig", "status": status}]);
            let status = json!({"status": {"replicas": ready, "conditions": conditions}});
            self.patch_pool(&pool.key, &status);
        }
        // The in-place upgrader does not read the pause.
        let is_in_place = matches!(pool.upgrade, Upgrade::InPlace { .. });
        if pool.paused_until.is_some() && !(is_in_place && is_rolling) {
            return;
        }
        let size = if pool.deleting { 0 } else { self.size_of(pool) };
        self.autoscaled.insert(name.clone(), size);
        let size = size as usize;

        let mut staying = all.clone();
        staying.retain(|node| !self.leaving.contains(&node.name));
        staying.sort_by_key(|n| (!self.marked.contains(&n.name), n.ready, n.os_image == image));
        let outdated: Vec<_> = staying.iter().filter(|node| node.os_image != image).collect();
        let replaces = !outdated.is_empty() && !is_in_place;
        let booting = self.booting.iter().filter(|(_, (of, _))| of == name);
        let mut booting: Vec<_> = booting.map(|(machine, _)| machine.clone()).collect();
        let machines = staying.len() + booting.len();
        let has_room = all.len() + booting.len() <= size;
        if machines < size || (replaces && has_room) {
            for _ in 0..size.saturating_sub(machines).max(1) {
                self.made += 1;
                let machine = format!("{name}-{}", self.made).into();
                self.booting.insert(machine, (name.clone(), stream.clone()));
            }
        } else if replaces && staying.len() > size {
            self.disruptions.push(Disruption::Update { node: outdated[0].name.clone() });
            self.leaving.insert(outdated[0].name.clone());
        } else if !replaces {
            let mut nodes = staying.iter().peekable();
            for _ in size..machines {
                let marked = nodes.next_if(|node| self.marked.contains(&node.name));
                if marked.is_none() && booting.pop().and_then(|m| self.booting.remove(&m)).is_some()
                {
                    continue;
                }
                let Some(node) = marked.or_else(|| nodes.next()) else { break };
                let (node, pods) = (node.name.clone(), self.movable_on(&node.name).len());
                self.leaving.insert(node.clone());
                self.disruptions.push(Disruption::Removal { node, pods });
            }
            let is_idle = all.iter().all(|node| node.ready && !self.is_busy(&node.name));
            if let Some(node) = outdated.first().filter(|_| is_idle) {
                self.begin_update(&node.name, &stream);
            }
        }
    }

    pub(super) fn begin_update(&mut self, node: &Name, stream: &Name) {
        self.disruptions.push(Disruption::Update { node: node.clone() });
        self.updating.insert(node.clone(), stream.clone());
    }

    /// Each node's daemon: drain, reboot, report.
    pub(super) fn update_nodes(&mut self) {
        for (name, stream) in self.updating.clone() {
            if self.dead.contains(&name) || !self.drain(&name) {
                continue;
            }
            if self.rebooting.insert(name.clone()) {
                self.report_node(&name, |_| {});
            }
            if !self.has_waited("reboot", &name, REBOOT) {
                continue;
            }
            self.rebooting.remove(&name);
            self.updating.remove(&name);
            let fails = self.defect == Some(Defect::NodesFail) && *stream == *NEW;
            let stays_cordoned = fails && self.is_under_upstream(&name);
            self.failed.extend(stays_cordoned.then(|| name.clone()));
            self.report_node(&name, |node| {
                node.unschedulable = stays_cordoned;
                match &mut node.config {
                    Some(config) if fails => return config.failure = Some("it rolled back".into()),
                    Some(config) => {
                        (config.current, config.is_done) = (config.desired.clone(), true);
                        config.current_image = config.desired_image.clone();
                    }
                    None => {}
                }
                node.os_image = os_image(&stream);
            });
        }
    }
}
