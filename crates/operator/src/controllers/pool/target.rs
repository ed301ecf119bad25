//! Finds the version that a pool's nodes should run, or what is still missing for it.

use kube::{Api, ResourceExt};
use osstream_api::machine_configuration::{
    MachineConfig, MachineConfigPool, ManagedNode, NodeVersion,
};
use osstream_machine_config::keys::STREAM;

use crate::conditions::Cause;
use crate::context::Context;
use crate::layered::{self, ARCHITECTURE_LABEL, AWAITING_BUILD, Built};

pub(super) const AWAITING_RENDER: &str = "AwaitingRender";

/// The version to roll out, or what is missing.
pub(super) type DesiredVersion = Result<NodeVersion, Cause>;

/// Also returns the architectures that a layered image was built for.
pub(super) async fn of(
    context: &Context,
    pool: &MachineConfigPool,
) -> kube::Result<(DesiredVersion, Option<String>)> {
    let client = || context.client.clone();
    let unrendered = |message: String| Ok((Err(Cause::new(AWAITING_RENDER, message)), None));
    let Some(config) = pool.spec.configuration.as_ref().and_then(|c| c.rendered.name.clone())
    else {
        return unrendered("the pool has no rendered config yet".into());
    };
    let Some(rendered) = Api::<MachineConfig>::all(client()).get_metadata_opt(&config).await?
    else {
        return unrendered(format!("MachineConfig {config} does not exist"));
    };
    let stream = rendered.annotations().get(STREAM).cloned();
    // Waits for the render of the new stream. Otherwise one edit that both reverts the stream and
    // unpauses the pool would update one more node.
    if let Some(named) = pool.spec.os_image_stream.as_ref()
        && context.settings.gates.os_streams
        && stream.as_ref().is_some_and(|rendered| *rendered != named.name)
    {
        return unrendered(format!("the pool has not been rendered for {} yet", named.name));
    }

    Ok(match layered::image(&context.client, &pool.name_any(), &config).await? {
        None => (Ok(NodeVersion { config, image: None, stream }), None),
        Some(Err(cause)) => (Err(cause), None),
        Some(Ok(Built { image, architectures })) => {
            (Ok(NodeVersion { config, image: Some(image), stream }), architectures)
        }
    })
}

/// A node of a new architecture causes a new image for the whole pool, so all of it waits.
pub(super) fn for_members<'a>(
    goal: &DesiredVersion,
    built_for: Option<&str>,
    mut members: impl Iterator<Item = &'a ManagedNode>,
) -> DesiredVersion {
    let lacking = |node: &ManagedNode| {
        let own = node.labels().get(ARCHITECTURE_LABEL)?;
        let is_built = built_for?.split(',').any(|name| name.trim() == own);
        (!is_built).then(|| format!("no image is built for {own} yet, which {} needs", node.name()))
    };
    let version = goal.clone()?;
    members.find_map(lacking).map_or(Ok(version), |why| Err(Cause::new(AWAITING_BUILD, why)))
}
