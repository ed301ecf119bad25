//! When a pool's layered image is ready, and for which machines.

use kube::{Api, Client, ResourceExt};
use osstream_api::machine_configuration::{MachineOSBuild, MachineOSConfig};
use osstream_core::model::labels::{BUILD_SERVES, CURRENT_BUILD};
use osstream_layering::ARCHITECTURES;

use crate::conditions::Cause;

pub(crate) const AWAITING_BUILD: &str = "AwaitingBuild";
pub(crate) const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";

pub(crate) struct Built {
    pub image: String,
    /// With commas between them. `None` where the builder does not say.
    pub architectures: Option<String>,
}

/// The image for this rendered config, or why there is none yet. `None` if the pool is not layered.
pub(crate) async fn image(
    client: &Client,
    pool: &str,
    config: &str,
) -> kube::Result<Option<Result<Built, Cause>>> {
    let layering = Api::<MachineOSConfig>::all(client.clone()).get_opt(pool).await?;
    let Some(layering) = layering else { return Ok(None) };
    let build = match layering.annotations().get(CURRENT_BUILD).filter(|name| !name.is_empty()) {
        Some(name) => Api::<MachineOSBuild>::all(client.clone()).get_opt(name).await?,
        None => None,
    };
    let architectures = layering.annotations().get(ARCHITECTURES).cloned();
    let image = built_image(config, &layering, build.as_ref());
    Ok(Some(image.map(|image| Built { image, architectures })))
}

/// `build` is the MachineOSBuild that the annotations of `layering` name as current.
pub(crate) fn built_image(
    config: &str,
    layering: &MachineOSConfig,
    build: Option<&MachineOSBuild>,
) -> Result<String, Cause> {
    let observed = layering.status.as_ref().and_then(|status| status.observed_generation);
    let serves = |build: &&MachineOSBuild| {
        build.spec.machine_config.name == config
            || layering.annotations().get(BUILD_SERVES).is_some_and(|name| name == config)
    };
    let Some(build) = build.filter(serves).filter(|_| observed == layering.metadata.generation)
    else {
        return Err(Cause::new(AWAITING_BUILD, format!("no build for {config} has started yet")));
    };
    let succeeded = build.status.as_ref().filter(|status| {
        status.conditions.iter().any(|c| c.type_ == "Succeeded" && c.status == "True")
    });
    succeeded.and_then(|status| status.digested_image_push_spec.clone()).ok_or_else(|| {
        Cause::new(AWAITING_BUILD, format!("MachineOSBuild {} has not succeeded", build.name_any()))
    })
}
