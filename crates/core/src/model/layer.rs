//! A pool's layered image: its MachineOSConfig, and the builds of that.

use super::host::{HostObject, Scope};
use super::{Key, MachineConfigPool, Name, ObjectRef, Snapshot};

/// How far the building of an image has come. Snapshot files do not keep it.
#[derive(Clone, Debug, PartialEq)]
pub enum Layering {
    Config(Layer),
    Build(Build),
}

/// A MachineOSConfig.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layer {
    /// Its controller has seen its spec as it is.
    pub is_observed: bool,
    pub current_build: Option<Name>,
    /// The rendered config for which the osstream operator chose that build.
    pub rendered_config: Option<Name>,
    /// The migration that made it.
    pub made_by: Option<Name>,
    /// The migration that replaced its Containerfile. An annotation holds the earlier one.
    pub switched_by: Option<Name>,
}

/// A MachineOSBuild.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Build {
    pub rendered_config: Name,
    /// The built image by digest, once the build has succeeded.
    pub image: Option<Name>,
    /// The build's message, once it has failed or was interrupted.
    pub failure: Option<Name>,
    pub job: Option<Key>,
}

impl Layer {
    pub const KIND: &str = "MachineOSConfig";
}

impl Build {
    pub const KIND: &str = "MachineOSBuild";
}

impl HostObject {
    pub fn layer(&self) -> Option<&Layer> {
        match &self.layering {
            Some(Layering::Config(layer)) => Some(layer),
            _ => None,
        }
    }
}

impl Snapshot {
    /// The MachineOSConfig of a pool.
    pub fn layer_of(&self, pool: &str) -> Option<&HostObject> {
        let layers = self.host.range(ObjectRef::cluster_scoped(Layer::KIND, "")..);
        let mut layers =
            (layers.map(|(_, host)| &**host)).take_while(|host| &*host.object.kind == Layer::KIND);
        layers.find(|host| matches!(&host.scope, Scope::Pool(name) if **name == *pool))
    }

    /// The build for the config that the pool has now, and its name.
    pub fn build_of(&self, pool: &MachineConfigPool) -> Option<(&Name, &Build)> {
        let layer = self.layer_of(&pool.name)?.layer()?;
        let name = layer.current_build.as_ref()?;
        let host = self.host.get(&ObjectRef::cluster_scoped(Build::KIND, name.clone()))?;
        let Some(Layering::Build(build)) = &host.layering else { return None };
        let config = layer.rendered_config.as_ref().unwrap_or(&build.rendered_config);
        (Some(config) == pool.desired_config.as_ref()).then_some((name, build))
    }
}
