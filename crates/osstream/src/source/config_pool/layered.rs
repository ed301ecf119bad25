//! Reads a pool's layered build from the objects that its config is rendered from.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use osstream_api::machine_configuration::{
    Containerfile, ContainerfileArch, MachineConfig, MachineOSConfig,
};
use osstream_layering::{ARCHITECTURES, Architecture, Error, Recipe};

use super::PoolSource;
use super::objects::typed;
use crate::failure::{Exit, Failure, Result, unusable};
use crate::source::catalog::find;

#[derive(Args)]
pub struct RecipeArgs {
    /// The architecture to build for; repeatable [default: the operator's choice, else this machine's]
    #[arg(long, value_name = "NAME", group = "recipe")]
    arch: Vec<Architecture>,
    /// Instructions to use in place of the MachineOSConfig's
    #[arg(long, value_name = "FILE", group = "recipe")]
    target_containerfile: Option<PathBuf>,
}

impl PoolSource {
    pub fn recipe(&self, rendered: &MachineConfig, args: &RecipeArgs) -> Result<Recipe> {
        let name = self.pool.metadata.name.as_deref().unwrap_or_default();
        let config = find(&self.objects, "MachineOSConfig", name).map(typed).transpose()?;
        let mut config: MachineOSConfig = match (config, &args.target_containerfile) {
            (Some(config), _) => config,
            (None, Some(_)) => MachineOSConfig::default(),
            (None, None) => {
                return Err(Failure::usage(
                    format!("the source has no MachineOSConfig {name}, so the pool is not layered"),
                    "add one with -f, or give --target-containerfile FILE",
                ));
            }
        };
        if let Some(path) = &args.target_containerfile {
            let content = osstream_ingest::read_text(path)?;
            if content.trim().is_empty() {
                return Err(unusable(path, "it holds no Containerfile instructions"));
            }
            let entry = Containerfile { containerfile_arch: ContainerfileArch::NoArch, content };
            config.spec.container_file = Some(vec![entry]);
        }
        architectures(&config, args)
            .and_then(|all| Recipe::new(&rendered.spec, &config.spec, &all))
            .map_err(|e| Failure::new(Exit::Failed, format!("pool {name} cannot be built: {e}")))
    }
}

fn architectures(
    config: &MachineOSConfig,
    args: &RecipeArgs,
) -> std::result::Result<BTreeSet<Architecture>, Error> {
    if !args.arch.is_empty() {
        return Ok(args.arch.iter().copied().collect());
    }
    let noted = config.metadata.annotations.as_ref().and_then(|all| all.get(ARCHITECTURES));
    match Architecture::list(noted.map_or("", String::as_str))? {
        none if none.is_empty() => Ok([Architecture::own()?].into()),
        noted => Ok(noted),
    }
}
