//! What a pool's nodes should run, once it exists.

use kube::{Api, ResourceExt};
use osstream_api::machine_configuration::{
    MachineConfig, MachineConfigPool, MachineOSBuild, MachineOSConfig, NodeVersion,
};
use osstream_api::v1alpha1::BootcStream;
use osstream_machine_config::keys::STREAM;
use osstream_registry::signature::Keys;

use crate::catalog::inputs::{Reader, unreadable};
use crate::conditions::Cause;
use crate::context::Context;

const CURRENT_BUILD: &str = "machineconfiguration.openshift.io/current-machine-os-build";
/// Names the rendered config that a build of an earlier one also serves.
const BUILD_SERVES: &str = "osstream.dev/rendered-config";

pub(super) const AWAITING_RENDER: &str = "AwaitingRender";
pub(super) const AWAITING_BUILD: &str = "AwaitingBuild";

/// The version to roll out, or what is missing.
pub(super) type Goal = Result<NodeVersion, Cause>;

pub(super) async fn of(context: &Context, pool: &MachineConfigPool) -> kube::Result<Goal> {
    let client = || context.client.clone();
    let unrendered = |message: String| Ok(Err(Cause::new(AWAITING_RENDER, message)));
    let Some(config) = pool.spec.configuration.as_ref().and_then(|c| c.rendered.name.clone())
    else {
        return unrendered("the pool has no rendered config yet".into());
    };
    let Some(rendered) = Api::<MachineConfig>::all(client()).get_metadata_opt(&config).await?
    else {
        return unrendered(format!("MachineConfig {config} does not exist"));
    };
    let stream = rendered.annotations().get(STREAM).cloned();
    // Otherwise one edit that both turns the stream back and unpauses would move one more node.
    if let Some(named) = pool.spec.os_image_stream.as_ref()
        && context.settings.gates.os_streams
        && stream.as_ref().is_some_and(|rendered| *rendered != named.name)
    {
        return unrendered(format!("the pool has not been rendered for {} yet", named.name));
    }

    let Some(layering) = Api::<MachineOSConfig>::all(client()).get_opt(&pool.name_any()).await?
    else {
        return Ok(Ok(NodeVersion { config, image: None, stream }));
    };
    let build = match layering.annotations().get(CURRENT_BUILD).filter(|name| !name.is_empty()) {
        Some(name) => Api::<MachineOSBuild>::all(client()).get_opt(name).await?,
        None => None,
    };
    let image = built_image(&config, &layering, build.as_ref());
    Ok(image.map(|image| NodeVersion { config, image: Some(image), stream }))
}

/// The cosign keys that the catalog holds this stream to, for the agent to check on the host.
pub(super) async fn signing_keys(
    context: &Context,
    stream: Option<&str>,
) -> Result<Option<String>, Cause> {
    let reader = Reader::new(context, None);
    let own = match stream {
        Some(name) => Api::<BootcStream>::all(context.client.clone()).get_opt(name).await,
        None => Ok(None),
    };
    let access = match own.map_err(|error| unreadable("the BootcStream", &error))? {
        Some(stream) => reader.stream_access(&stream).await?,
        None => reader.catalog_access().await?,
    };
    let Some(keys) = access.signing_keys else { return Ok(None) };
    let pem = Vec::from_iter(reader.config_map(&keys.name).await?.into_values()).join("\n");
    // It goes onto Nodes, which many can read, so a private key must not slip through.
    Keys::from_pem(pem.as_bytes())
        .map_err(|error| reader.invalid("ConfigMap", &keys.name, error))?;
    Ok(Some(pem))
}

/// `build` is the one that `layering` calls current.
pub(super) fn built_image(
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
