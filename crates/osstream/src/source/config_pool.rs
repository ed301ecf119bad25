//! The rendered MachineConfig of a pool, from files or from a live cluster.

mod layered;
mod objects;
mod supply;

use osstream_api::machine_configuration::{MachineConfig, MachineConfigPool, StreamRef};
use osstream_cluster::Live;
use osstream_core::plan::PoolName;
use osstream_core::text::some_of;
use osstream_machine_config::pool_images::{Refusal, Supply};
use osstream_machine_config::{Inputs, RenderError, Rendered, keys, render};
use serde_json::Value;

pub use self::layered::RecipeArgs;
use self::objects::Typed;
use crate::args::SourceArgs;
use crate::args::registry::{RegistryArgs, unreadable};
use crate::failure::{Exit, Failure, Result};
use crate::terminal;

/// A pool, and all that its render needs.
pub struct PoolSource {
    pub pool: MachineConfigPool,
    /// Whole, as they were read: pools, MachineConfigs, ContainerRuntimeConfigs, MachineOSConfigs,
    /// catalogs and mirror rules.
    pub objects: Vec<Value>,
    /// [`Exit::Incomplete`] where the files lack some of the pool's MachineConfigs.
    pub exit: Exit,
    typed: Typed,
    supply: Supply,
}

impl PoolSource {
    pub async fn read(source: &SourceArgs, pool: &PoolName) -> Result<Self> {
        let objects = if source.is_live() {
            let live = Live::connect(&source.access()).await?;
            let namespace = source.namespace.as_deref();
            let (configs, catalogs) =
                futures::try_join!(live.machine_config_objects(), live.catalog_objects(namespace))?;
            [configs, catalogs].concat()
        } else {
            let wanted =
                |kind: &str| objects::is_wanted(kind) || crate::source::catalog::is_kind(kind);
            osstream_ingest::load_raw(&source.files, &wanted)?
        };
        let typed = Typed::from_objects(&objects)?;
        let pool = typed.pool(pool, &objects)?;
        let exit = if source.is_live() { Exit::Done } else { typed.completeness(&pool)? };
        typed.warn_of_kubelet_configs(&objects);
        let supply = supply::of(&objects, &typed, &pool)?;
        Ok(Self { pool, objects, exit, typed, supply })
    }

    /// The config that the pool's `spec.configuration` names, if the source has it.
    pub fn stored(&self) -> Option<&MachineConfig> {
        self.typed.rendered_for(&self.pool)
    }

    /// Renders the pool on the stream `to`, or else on its own, and prints the warnings. With
    /// `registry`, the stream label of an overriding OS image is read too, to check that the image
    /// has runc if the pool uses it.
    pub async fn render(
        &self,
        to: Option<&str>,
        registry: Option<&RegistryArgs>,
    ) -> Result<Rendered> {
        let rendered = self.render_quietly(to)?;
        rendered.warnings.iter().for_each(|warning| terminal::tell(&format!("warning: {warning}")));
        match (&rendered.unchecked_runc, registry) {
            (None, _) => {}
            (Some(runc), Some(registry)) => {
                let client = registry.client(&self.objects)?;
                let image = client.inspect(&rendered.images.os_image).await.map_err(unreadable)?;
                runc.check(image.stream_class()).map_err(|error| self.refused(error.into()))?;
            }
            (Some(_), None) => terminal::tell(
                "unchecked: the pool uses runc, which its osImageURL lacks if that is RHEL 10; \
                 add --inspect to read the image's label",
            ),
        }
        Ok(rendered)
    }

    /// Like [`Self::render`], but prints nothing and contacts no registry.
    pub fn render_quietly(&self, to: Option<&str>) -> Result<Rendered> {
        let mut pool = self.pool.clone();
        if let Some(stream) = to {
            self.require_stream(stream)?;
            pool.spec.os_image_stream = Some(StreamRef { name: stream.into() });
        }
        let Typed { pools, configs, runtime_configs } = &self.typed;
        let inputs = Inputs { pools, configs, runtime_configs, supply: &self.supply };
        // A dump may keep a rendered config's name and drop its contents.
        let previous = self.stored().filter(|stored| !objects::is_stripped(stored));
        render(&pool, inputs, previous).map_err(|error| self.refused(error))
    }

    fn require_stream(&self, stream: &str) -> Result<()> {
        let Supply::Streams(Some(catalog)) = &self.supply else {
            let cause =
                format!("the source has no OSImageStream in use to give the images of {stream}");
            return Err(Failure::usage(cause, supply::ADD_A_CATALOG));
        };
        let names = || catalog.available_streams.iter().map(|known| &known.name);
        if names().any(|name| name == stream) {
            return Ok(());
        }
        let fix = format!("give --to one of: {}", some_of(names()));
        Err(Failure::usage(format!("the catalog has no stream {stream:?}"), fix))
    }

    fn refused(&self, error: RenderError) -> Failure {
        let exit = match error {
            RenderError::Images(Refusal::StreamUnavailable { .. }) => Exit::Usage,
            _ => Exit::Failed,
        };
        let name = self.pool.metadata.name.as_deref().unwrap_or_default();
        Failure::new(exit, format!("pool {name} cannot be rendered: {error}"))
    }
}

/// The stream of a rendered config, where it says so.
pub fn stream_of(config: &MachineConfig) -> Option<&str> {
    annotation(config, keys::STREAM)
}

fn annotation<'a>(config: &'a MachineConfig, key: &str) -> Option<&'a str> {
    config.metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
