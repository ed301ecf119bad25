//! The node controller and each node's daemon.

use std::collections::VecDeque;
use std::sync::Arc;

use osstream_core::model::{Name, Node, NodeConfig};
use osstream_core::placement::on_stream;
use osstream_core::stream::machine_config_pool::runs;
use osstream_core::update_order::{self, Rank};

use crate::cluster::{Cluster, Event};
use crate::store::Store;

/// The nodes of a pool that need its config.
#[derive(Default)]
pub(super) struct Queue {
    config: Name,
    image: Name,
    max_unavailable: usize,
    /// In the order of their zones.
    waiting: VecDeque<Name>,
    unavailable: Vec<Name>,
}

fn is_available(node: &Node) -> bool {
    node.why_passed_over().is_none() && !node.is_updating()
}

impl Cluster {
    /// `None` while the pool is paused or has nothing to roll out.
    pub(super) fn queue_of(&self, name: &str, mut nodes: Vec<Arc<Node>>) -> Option<Queue> {
        let pool = self.state.machine_config_pools.get(name).filter(|pool| !pool.paused)?;
        let (config, image) = pool.desired_config.clone().zip(self.image_of(name))?;
        update_order::sort(&mut nodes, |node| Rank {
            zone: node.zone().map(|zone| &**zone),
            ..Rank::default()
        });
        let names = |keep: &dyn Fn(&Node) -> bool| {
            Vec::from_iter(nodes.iter().filter(|node| keep(node)).map(|node| node.name.clone()))
        };
        let is_targeted = |had: &NodeConfig| had.desired == config && had.desired_image == image;
        Some(Queue {
            max_unavailable: update_order::max_unavailable(pool.max_unavailable, nodes.len()),
            waiting: names(&|node| !node.config.as_ref().is_some_and(is_targeted)).into(),
            unavailable: names(&|node| !is_available(node)),
            config,
            image,
        })
    }

    /// Starts the update of as many nodes as `maxUnavailable` allows.
    pub(super) fn start_updates(&mut self, queue: &mut Queue) {
        let Queue { config, image, max_unavailable, waiting, unavailable } = queue;
        let stream = self.config_pools.streams.get(config).cloned().unwrap_or_default();
        let drains = !self.state.config_pools_skip_drains();
        unavailable.retain(|name| self.state.nodes.get(name).is_some_and(|it| !is_available(it)));
        while unavailable.len() < *max_unavailable
            && let Some(at) = waiting.iter().position(|name| !unavailable.contains(name))
            && let Some(node) = waiting.remove(at).and_then(|it| self.state.nodes.get(&it).cloned())
        {
            let had = node.config.clone().unwrap_or_default();
            let is_same = runs(&node, &stream) && had.current_image == *image;
            self.edit_own_node(&node.name, |node| {
                let (desired, desired_image) = (config.clone(), image.clone());
                node.config = Some(NodeConfig { desired, desired_image, is_done: false, ..had });
                node.unschedulable = drains && !is_same;
            });
            if is_same {
                self.node_updated(&node.name);
            } else {
                self.config_pools.draining.insert(node.name.clone());
                unavailable.push(node.name.clone());
            }
        }
    }

    /// An edit that the queues already account for.
    fn edit_own_node(&mut self, name: &Name, edit: impl FnOnce(&mut Node)) {
        self.config_pools.is_editing = true;
        self.edit_node(name, edit);
        self.config_pools.is_editing = false;
    }

    pub(super) fn drain_targeted_nodes(&mut self) {
        for node in self.config_pools.draining.clone() {
            if self.state.config_pools_skip_drains() || self.drain(&node) {
                self.config_pools.draining.remove(&node);
                self.edit_own_node(&node, |node| node.ready = false);
                self.later(self.timing.reboot, Event::NodeUpdated(node));
            }
        }
    }

    pub(crate) fn node_updated(&mut self, name: &Name) {
        let config =
            self.state.nodes.get(name).and_then(|node| node.config.clone()).unwrap_or_default();
        let stream = self.config_pools.streams.get(&config.desired).cloned().unwrap_or_default();
        self.edit_own_node(name, |node| {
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
