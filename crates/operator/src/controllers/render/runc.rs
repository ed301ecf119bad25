//! Asks the registry which stream an overriding image belongs to, where runc makes that matter.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use kube::{Api, ResourceExt};
use osstream_api::SINGLETON;
use osstream_api::machine_configuration::MachineConfigPool;
use osstream_api::v1alpha1::ClusterStreamCatalog;
use osstream_machine_config::{RenderError, Rendered};
use osstream_registry::Client;

use super::RenderFailure;
use crate::catalog::inputs::Reader;
use crate::conditions::Cause;
use crate::context::Context;

/// Caches each pool's last image and its stream label. A pool is reconciled at every step of a
/// roll-out, and must not degrade because the registry was briefly unreachable.
#[derive(Default)]
pub(super) struct Labels(Mutex<HashMap<String, (String, Option<String>)>>);

impl Labels {
    pub async fn check(
        &self,
        context: &Context,
        pool: &MachineConfigPool,
        rendered: &Rendered,
    ) -> Result<(), RenderFailure> {
        let Some(runc) = &rendered.unchecked_runc else { return Ok(()) };
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let image = &rendered.images.os_image;
        let last = known().get(&pool.name_any()).filter(|(last, _)| last == image).cloned();
        let stream = match last {
            Some((_, stream)) => stream,
            None => stream_label(context, image).await?,
        };
        known().insert(pool.name_any(), (image.clone(), stream.clone()));
        let verdict = runc.check(stream.as_deref()).map_err(RenderError::from);
        verdict.map_err(|error| Cause::new(error.reason(), error).into())
    }
}

async fn stream_label(context: &Context, image: &str) -> Result<Option<String>, RenderFailure> {
    let unread = |why: String| {
        let message = format!(
            "the pool uses runc, so the stream of its osImageURL must be known, but {why}; give \
             the ClusterStreamCatalog a spec.registry that can read it, or switch to crun"
        );
        RenderFailure::DegradedForNow(Cause::new("ImageUnreadable", message))
    };
    let catalog =
        Api::<ClusterStreamCatalog>::all(context.client.clone()).get_opt(SINGLETON).await?;
    let access = catalog.and_then(|catalog| catalog.spec.registry);
    let settings = Reader::new(context, None).registry_settings(access.as_ref()).await;
    let client = Client::new(settings.map_err(|cause| unread(cause.message))?);
    let client = client.map_err(|error| unread(error.to_string()))?;
    let found = client.inspect(image).await.map_err(|error| unread(error.to_string()))?;
    Ok(found.stream_class().map(Into::into))
}
