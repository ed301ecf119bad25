//! The Machine Config Operator: it renders and builds for a pool, and updates its nodes in turn.

mod nodes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use osstream_core::migration::{Configure, InPlace, Outcome};
use osstream_core::model::host::{HostObject, Scope};
use osstream_core::model::{
    Amount, Build, Layer, Layering, MachineConfigPool, Name, NodeConfig, Object, ObjectRef,
    Operator, Requirement, Selector, labels,
};
use osstream_core::stream::machine_config_pool::{desired_stream, members, runs};

use crate::cluster::{Cluster, Event};

#[derive(Default)]
pub(crate) struct ConfigPools {
    /// The pool of the move and its canary pool. The others stay as the source has them.
    served: BTreeSet<Name>,
    /// The stream of each rendered config.
    streams: BTreeMap<Name, Name>,
    draining: BTreeSet<Name>,
    /// A node, a pool or a build has changed since the last pass.
    pub is_outdated: bool,
}

impl Cluster {
    /// Starts the controller for the pool of this move, from a state in which it has caught up.
    pub fn serve_config_pool(&mut self, work: &InPlace) {
        let name = &work.pool.name;
        self.config_pools.served.extend(work.canary_pool.iter().chain([name]).cloned());
        let Some(pool) = self.state.machine_config_pools.get(name).cloned() else { return };
        let stream = desired_stream(&self.state, &pool).map(|d| d.stream).or(work.from.clone());
        let stream = stream.unwrap_or_default();
        let config = pool.desired_config.clone().unwrap_or_else(|| rendered(name, &stream));
        self.config_pools.streams.insert(config.clone(), stream.clone());
        self.edit_pool(name, |pool| {
            (pool.desired_config, pool.paused) = (Some(config.clone()), false)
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
                });
            });
        }
        self.changes.clear();
    }

    pub(crate) fn configure(&mut self, name: &Name, change: &Configure) -> Outcome {
        let layer = self.state.layer_of(name).cloned();
        match change {
            Configure::Stream(stream) => self.edit_pool(name, |p| p.spec_stream = stream.clone()),
            Configure::Pause(paused) => self.edit_pool(name, |pool| pool.paused = *paused),
            Configure::MaxUnavailable(most) => self.edit_pool(name, |p| p.max_unavailable = *most),
            Configure::ExcludeCanaries(exclude) => self.edit_pool(name, |pool| {
                let operator = Operator::DoesNotExist;
                let rule = Requirement { key: labels::CANARY.into(), operator, values: Vec::new() };
                let rules = &mut pool.node_selector.get_or_insert_default().0;
                rules.retain(|other| *other != rule);
                rules.extend(exclude.then_some(rule));
            }),
            Configure::CreateCanary { .. }
                if self.state.machine_config_pools.contains_key(name) =>
            {
                Outcome::Done
            }
            Configure::CreateCanary { source, stream, max_unavailable, mark } => {
                let Some(source) = self.state.machine_config_pools.get(source) else {
                    return Outcome::Gone;
                };
                self.put(Object::MachineConfigPool(Arc::new(MachineConfigPool {
                    name: name.clone(),
                    made_by: Some(mark.clone()),
                    node_selector: Some(Selector(vec![Requirement::equals(
                        labels::CANARY,
                        name.clone(),
                    )])),
                    config_selector: source.config_selector.clone(),
                    sources: source.sources.clone(),
                    is_ours: source.is_ours,
                    spec_stream: Some(stream.clone()),
                    max_unavailable: Some(Amount::Count(*max_unavailable)),
                    ..MachineConfigPool::default()
                })));
                Outcome::Done
            }
            Configure::CopyLayer { .. } if layer.is_some() => Outcome::Done,
            Configure::CopyLayer { mark, .. } => {
                let layer = Layer { made_by: Some(mark.clone()), ..Layer::default() };
                self.put(Object::Host(Arc::new(HostObject {
                    object: ObjectRef::cluster_scoped(Layer::KIND, name.clone()),
                    scope: Scope::Pool(name.clone()),
                    layering: Some(Layering::Config(layer)),
                    ..HostObject::default()
                })));
                Outcome::Done
            }
            Configure::SwitchContainerfile { mark, .. } => {
                self.edit_layer(name, |layer| layer.switched_by = Some(mark.clone()))
            }
            Configure::ReleaseContainerfile { .. } => {
                self.edit_layer(name, |layer| layer.switched_by = None)
            }
            Configure::DeleteLayer { .. } => {
                self.delete_if_there(layer.map(|l| Object::Host(Arc::new(l))))
            }
            Configure::DeleteCanary { .. } => {
                let pool = self.state.machine_config_pools.get(name).cloned();
                self.delete_if_there(pool.map(Object::MachineConfigPool))
            }
        }
    }

    fn delete_if_there(&mut self, object: Option<Object>) -> Outcome {
        object.inspect(|object| self.delete(object)).map_or(Outcome::Gone, |_| Outcome::Done)
    }

    fn edit_pool(&mut self, name: &str, edit: impl FnOnce(&mut MachineConfigPool)) -> Outcome {
        let Some(pool) = self.state.machine_config_pools.get(name) else { return Outcome::Gone };
        let generation = pool.generation + 1;
        let mut pool = MachineConfigPool { generation, ..(**pool).clone() };
        edit(&mut pool);
        self.put(Object::MachineConfigPool(Arc::new(pool)));
        Outcome::Stored { generation }
    }

    fn edit_layer(&mut self, pool: &str, edit: impl FnOnce(&mut Layer)) -> Outcome {
        let Some(host) = self.state.layer_of(pool) else { return Outcome::Gone };
        let mut layer = host.layer().cloned().unwrap_or_default();
        edit(&mut layer);
        let layering = Some(Layering::Config(layer));
        self.put(Object::Host(Arc::new(HostObject { layering, ..host.clone() })));
        Outcome::Done
    }

    pub(crate) fn reconcile_config_pools(&mut self) {
        self.drain_targeted_nodes();
        while !self.config_pools.served.is_empty()
            && std::mem::take(&mut self.config_pools.is_outdated)
        {
            let mut members = members(&self.state);
            for name in self.config_pools.served.clone() {
                self.render(&name);
                self.target_nodes(&name, members.remove(&name).unwrap_or_default());
            }
            self.drain_targeted_nodes();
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
                self.edit_pool(name, |pool| pool.desired_config = Some(config.clone()));
                config
            }
        };
        if let Some(build) = self.start_build(name, &config) {
            self.later(self.timing.build, Event::ImageBuilt(build));
        }
    }

    /// Makes the layer's current build the one for this config, and names it if it is new. Our
    /// operator builds once for each stream, and upstream's once for each pool as well.
    fn start_build(&mut self, pool: &Name, config: &Name) -> Option<Name> {
        let layer = self.state.layer_of(pool)?.layer().cloned().unwrap_or_default();
        let is_shared = self.state.machine_config_pools.get(pool)?.is_ours;
        let stream = self.config_pools.streams.get(config)?;
        let name: Name = format!("{}-{stream}", if is_shared { "image" } else { pool }).into();
        if (layer.current_build.as_ref(), layer.rendered_config.as_ref())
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
