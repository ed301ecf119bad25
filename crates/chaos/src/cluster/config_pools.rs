//! The Machine Config Operator: it renders, builds and tells nodes to update.

use std::sync::Arc;

use osstream_core::model::host::HostObject;
use osstream_core::model::{
    Amount, Build, Layer, Layering, MachineConfigPool, Name, Node, NodeConfig, Object, ObjectRef,
};
use osstream_sim::Store;

use super::{Cluster, os_image};
use crate::scenario::Defect;
use crate::{MINUTE, Millis, NEW, OLD, SECOND};

pub(crate) const MASTER_ROLE: &str = "node-role.kubernetes.io/master";
pub(crate) const WORKER_ROLE: &str = "node-role.kubernetes.io/worker";

const RENDER: Millis = 5 * SECOND;
/// The longest back-off of a daemon that retries.
const RETRY: Millis = MINUTE;
const BUILD: Millis = 3 * MINUTE;

fn stream_of(config: &str) -> Name {
    if config.ends_with(NEW) { NEW } else { OLD }.into()
}

impl Cluster {
    /// A custom pool wins over `worker`, and two of them leave the node without a pool.
    pub fn pool_of(&self, node: &Node) -> Option<&Name> {
        let pools = self.state.machine_config_pools.values();
        let mut pools: Vec<_> = pools
            .filter(|pool| pool.node_selector.as_ref().is_some_and(|s| s.matches(&node.labels)))
            .map(|pool| &pool.name)
            .collect();
        if pools.len() > 1 {
            pools.retain(|name| &***name != "worker");
        }
        pools.first().copied().filter(|_| pools.len() == 1)
    }

    /// Whether the Machine Config Operator manages the node, and not osstream's operator.
    pub(super) fn is_under_upstream(&self, node: &str) -> bool {
        let pool = self.state.nodes.get(node).and_then(|node| self.pool_of(node));
        pool.is_some_and(|pool| !self.state.machine_config_pools[pool].is_managed_by_osstream)
    }

    /// The daemon of a failed node reports its failure until it is asked for the config that it has.
    pub(super) fn recover_nodes(&mut self) {
        for name in self.failed.clone() {
            let config = self.state.nodes.get(&name).and_then(|node| node.config.clone());
            let Some(had) = config.filter(|it| it.desired == it.current) else { continue };
            if !self.dead.contains(&name) && self.has_waited("retry", &name, RETRY) {
                self.failed.remove(&name);
                let config = Some(NodeConfig { is_done: true, failure: None, ..had });
                self.edit_node(&name, |node| (node.unschedulable, node.config) = (false, config));
            }
        }
    }

    pub(super) fn run_config_pools(&mut self) {
        for pool in self.state.machine_config_pools.values().cloned().collect::<Vec<_>>() {
            let worker = self.state.machine_config_pools.get("worker");
            let inherited = worker.filter(|_| &*pool.name != "master").map(|w| &w.spec_stream);
            let stream = pool.spec_stream.as_deref().or(inherited.and_then(Option::as_deref));
            let config: Name = format!("rendered-{}-{}", pool.name, stream.unwrap_or(OLD)).into();
            if pool.desired_config.as_ref() != Some(&config)
                && self.has_waited("render", &pool.name, RENDER)
            {
                self.edit_config_pool(&pool.name, |pool| pool.desired_config = Some(config));
            } else if let Some(config) = &pool.desired_config
                && let Some(image) = self.build(&pool, config)
            {
                self.target_nodes(&pool, config, &image);
            }
        }
    }

    /// The pool's image: empty if it is not layered, and `None` until it is built.
    fn build(&mut self, pool: &MachineConfigPool, config: &Name) -> Option<Name> {
        let Some(layer) = self.state.layer_of(&pool.name).and_then(HostObject::layer).cloned()
        else {
            return Some(Name::default());
        };
        let (stream, owner) =
            (stream_of(config), if pool.is_managed_by_osstream { "any" } else { &pool.name });
        let name: Name = format!("image-{owner}-{stream}").into();
        let wanted = Layer {
            is_observed: true,
            current_build: Some(name.clone()),
            rendered_config: Some(config.clone()),
            ..layer.clone()
        };
        if layer != wanted {
            if self.has_waited("choose build", &pool.name, RENDER) {
                self.edit_layer(&pool.name, |layer| *layer = wanted);
            }
            return None;
        }
        let object = ObjectRef::cluster_scoped(Build::KIND, name.clone());
        let mut build = match self.state.host.get(&object).and_then(|host| host.layering.clone()) {
            Some(Layering::Build(build)) if build.image.is_some() || build.failure.is_some() => {
                return build.failure.is_none().then_some(name);
            }
            _ => Build { rendered_config: config.clone(), ..Build::default() },
        };
        let is_over = self.has_waited("build", &name, BUILD);
        match self.defect == Some(Defect::BuildFails) && *stream == *NEW {
            true => build.failure = is_over.then(|| "no such package".into()),
            false => build.image = is_over.then_some(name),
        }
        if is_over || !self.state.host.contains_key(&object) {
            let layering = Some(Layering::Build(build));
            self.put(Object::Host(Arc::new(HostObject {
                object,
                layering,
                ..HostObject::default()
            })));
        }
        None
    }

    fn target_nodes(&mut self, pool: &MachineConfigPool, config: &Name, image: &Name) {
        let nodes = self.state.nodes.values().filter(|node| self.pool_of(node) == Some(&pool.name));
        let nodes: Vec<_> = nodes.cloned().collect();
        let is_available = |node: &Node| node.ready && !node.unschedulable && !node.is_updating();
        let most = match pool.max_unavailable {
            Some(Amount::Count(most)) => most as usize,
            _ => 1,
        };
        let mut room = most.saturating_sub(nodes.iter().filter(|node| !is_available(node)).count());
        let stream = stream_of(config);
        for node in nodes.iter().filter(|_| !pool.paused) {
            let is_new = node.config.is_none();
            let had = node.config.clone().unwrap_or_default();
            let has_failed = had.failure.is_some() && !node.unschedulable;
            let may_update = is_new || has_failed || (room > 0 && is_available(node));
            if (&had.desired, &had.desired_image) == (config, image) || !may_update {
                continue;
            }
            let (desired, desired_image) = (config.clone(), image.clone());
            let mut next = NodeConfig { desired, desired_image, failure: None, ..had };
            next.is_done =
                is_new || (node.os_image == os_image(&stream) && next.current_image == *image);
            if next.is_done {
                (next.current, next.current_image) = (config.clone(), image.clone());
            } else {
                room = room.saturating_sub(1);
                self.begin_update(&node.name, &stream);
            }
            self.edit_node(&node.name, |node| node.config = Some(next));
        }
    }
}
