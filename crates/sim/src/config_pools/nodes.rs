//! The node controller and each node's daemon.

use std::sync::Arc;

use osstream_core::model::{Name, Node, NodeConfig};
use osstream_core::placement::on_stream;
use osstream_core::stream::machine_config_pool::runs;
use osstream_core::update_order::{self, Cost, Rank};

use crate::cluster::{Cluster, Event};
use crate::store::Store;

impl Cluster {
    /// Starts the update of as many nodes as `maxUnavailable` allows, in the order of their zones.
    pub(super) fn target_nodes(&mut self, name: &str, mut nodes: Vec<Arc<Node>>) {
        let Some(pool) = self.state.machine_config_pools.get(name).filter(|p| !p.paused) else {
            return;
        };
        let Some((config, image)) = pool.desired_config.clone().zip(self.image_of(name)) else {
            return;
        };
        let most = update_order::max_unavailable(pool.max_unavailable, nodes.len());
        let is_available =
            |node: &Arc<Node>| node.why_passed_over().is_none() && !node.is_updating();
        let room = most.saturating_sub(nodes.iter().filter(|n| !is_available(n)).count());
        let is_targeted = |had: &NodeConfig| had.desired == config && had.desired_image == image;
        let cost = |node: &Arc<Node>| match node.config.as_ref().is_some_and(is_targeted) {
            true => Cost::NotNeeded,
            false if is_available(node) => Cost::OneNode,
            false => Cost::NotReady,
        };
        update_order::sort(&mut nodes, |node| Rank {
            zone: node.zone().map(|zone| &**zone),
            ..Rank::default()
        });
        let stream = self.config_pools.streams.get(&config).cloned().unwrap_or_default();
        let drains = !self.state.config_pools_skip_drains();
        for node in update_order::choose(&nodes, room, cost).starting {
            let had = node.config.clone().unwrap_or_default();
            let is_same = runs(node, &stream) && had.current_image == image;
            self.edit_node(&node.name, |node| {
                let (desired, desired_image) = (config.clone(), image.clone());
                node.config = Some(NodeConfig { desired, desired_image, is_done: false, ..had });
                node.unschedulable = drains && !is_same;
            });
            match is_same {
                true => self.node_updated(&node.name),
                false => _ = self.config_pools.draining.insert(node.name.clone()),
            }
        }
    }

    pub(super) fn drain_targeted_nodes(&mut self) {
        for node in self.config_pools.draining.clone() {
            if self.state.config_pools_skip_drains() || self.drain(&node) {
                self.config_pools.draining.remove(&node);
                self.edit_node(&node, |node| node.ready = false);
                self.later(self.timing.reboot, Event::NodeUpdated(node));
            }
        }
    }

    pub(crate) fn node_updated(&mut self, name: &Name) {
        let config =
            self.state.nodes.get(name).and_then(|node| node.config.clone()).unwrap_or_default();
        let stream = self.config_pools.streams.get(&config.desired).cloned().unwrap_or_default();
        self.edit_node(name, |node| {
            let (current, current_image) = (config.desired.clone(), config.desired_image.clone());
            *node = Node {
                config: Some(NodeConfig { current, current_image, is_done: true, ..config }),
                ready: true,
                unschedulable: false,
                current_stream: Some(stream.clone()),
                ..on_stream(node, &stream)
            };
        });
    }
}
