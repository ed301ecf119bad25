//! The Machine Config Operator: it renders and builds for a pool, and updates its nodes in turn.

mod nodes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use osstream_core::migration::InPlace;
use osstream_core::model::host::HostObject;
use osstream_core::model::{Build, Layering, Name, NodeConfig, Object, ObjectRef};
use osstream_core::stream::machine_config_pool::{desired_stream, members, runs};

use self::nodes::Queue;
use crate::cluster::{Cluster, Event};
use crate::store::Store;

#[derive(Default)]
pub(crate) struct ConfigPools {
    /// The pool of the move and its canary pool. Other pools stay as they are in the snapshot.
    served: BTreeSet<Name>,
    /// The stream of each rendered config.
    streams: BTreeMap<Name, Name>,
    draining: BTreeSet<Name>,
    queues: BTreeMap<Name, Queue>,
    /// A node, a pool or a build was changed by someone else, so the queues must be made again.
    pub is_outdated: bool,
    pub is_editing: bool,
}

impl Cluster {
    /// Starts the controller for the pool of this move, as if it had reconciled the pool already.
    pub fn serve_config_pool(&mut self, work: &InPlace) {
        let name = &work.pool.name;
        self.config_pools.served.extend(work.canary_pool.iter().chain([name]).cloned());
        let Some(pool) = self.state.machine_config_pools.get(name).cloned() else { return };
        let stream = desired_stream(&self.state, &pool).map(|d| d.stream).or(work.from.clone());
        let stream = stream.unwrap_or_default();
        let config = pool.desired_config.clone().unwrap_or_else(|| rendered(name, &stream));
        self.config_pools.streams.insert(config.clone(), stream.clone());
        self.edit_config_pool(name, |pool| {
            pool.desired_config = Some(config.clone());
            (pool.paused, pool.is_unobserved) = (false, false);
        });
        let build = self.start_build(name, &config);
        build.iter().for_each(|build| self.image_built(build));
        let image = self.image_of(name).unwrap_or_default();
        for node in members(&self.state).remove(name).unwrap_or_default() {
            let is_behind = stream == work.to && !runs(&node, &stream);
            let current: Name = if is_behind { "earlier".into() } else { config.clone() };
            self.edit_node(&node.name, |node| {
                if node.is_updating() {
                    (node.ready, node.unschedulable) = (true, false);
                }
                node.config = Some(NodeConfig {
                    desired: current.clone(),
                    current,
                    current_image: image.clone(),
                    desired_image: image.clone(),
                    is_done: true,
                    failure: None,
                    skips_drain: node.config.as_ref().is_some_and(|it| it.skips_drain),
                });
            });
        }
        self.changes.clear();
    }

    pub(crate) fn reconcile_config_pools(&mut self) {
        self.drain_targeted_nodes();
        while !self.config_pools.served.is_empty() {
            if std::mem::take(&mut self.config_pools.is_outdated) {
                let mut members = members(&self.state);
                for name in self.config_pools.served.clone() {
                    self.render(&name);
                    let queue = self.queue_of(&name, members.remove(&name).unwrap_or_default());
                    self.config_pools.queues.insert(name, queue.unwrap_or_default());
                }
            }
            let mut queues = std::mem::take(&mut self.config_pools.queues);
            queues.values_mut().for_each(|queue| self.start_updates(queue));
            self.config_pools.queues = queues;
            self.drain_targeted_nodes();
            if !self.config_pools.is_outdated {
                return;
            }
        }
    }

    fn render(&mut self, name: &Name) {
        let Some(pool) = self.state.machine_config_pools.get(name).cloned() else { return };
        let Some(stream) = desired_stream(&self.state, &pool).map(|d| d.stream) else { return };
        let streams = &mut self.config_pools.streams;
        let config = match &pool.desired_config {
            Some(config) if streams.get(config) == Some(&stream) => config.clone(),
            _ => {
                let config = rendered(name, &stream);
                streams.insert(config.clone(), stream);
                self.edit_config_pool(name, |pool| pool.desired_config = Some(config.clone()));
                config
            }
        };
        if let Some(build) = self.start_build(name, &config) {
            self.later(self.timing.build, Event::ImageBuilt(build));
        }
    }

    /// Points the MachineOSConfig at the build for this config, and returns the build's name if it
    /// is new. osstream's operator builds once for each stream; the Machine Config Operator builds
    /// once for each stream and pool.
    fn start_build(&mut self, pool: &Name, config: &Name) -> Option<Name> {
        let layer = self.state.layer_of(pool)?.layer().cloned().unwrap_or_default();
        let is_shared = self.state.machine_config_pools.get(pool)?.is_managed_by_osstream;
        let stream = self.config_pools.streams.get(config)?;
        let name: Name = format!("{}-{stream}", if is_shared { "image" } else { pool }).into();
        if !layer.is_observed
            || (layer.current_build.as_ref(), layer.rendered_config.as_ref())
                != (Some(&name), Some(config))
        {
            self.edit_layer(pool, |layer| {
                (layer.current_build, layer.rendered_config) =
                    (Some(name.clone()), Some(config.clone()));
                layer.is_observed = true;
            });
        }
        let is_new =
            !self.state.host.contains_key(&ObjectRef::cluster_scoped(Build::KIND, name.clone()));
        is_new.then(|| self.put_build(&name, None)).map(|()| name)
    }

    pub(crate) fn image_built(&mut self, build: &Name) {
        self.put_build(build, Some(build.clone()));
    }

    fn put_build(&mut self, name: &Name, image: Option<Name>) {
        self.put(Object::Host(Arc::new(HostObject {
            object: ObjectRef::cluster_scoped(Build::KIND, name.clone()),
            layering: Some(Layering::Build(Build { image, ..Build::default() })),
            ..HostObject::default()
        })));
    }

    /// Empty for a pool that is not layered, and `None` while it is being built.
    fn image_of(&self, pool: &str) -> Option<Name> {
        match self.state.layer_of(pool) {
            Some(_) => {
                self.state.build_of(self.state.machine_config_pools.get(pool)?)?.1.image.clone()
            }
            None => Some(Name::default()),
        }
    }
}

fn rendered(pool: &str, stream: &str) -> Name {
    format!("rendered-{pool}-{}", stream.replace('-', "")).into()
}
