//! Reads what decides a pool's images and its rendered config.
//!
//! A request that fails is the outer error, and is retried. The inner one is a fault of the
//! cluster's objects.

use kube::Api;
use kube::api::ListParams;
use osstream_api::SINGLETON;
use osstream_api::machine_configuration::{MachineConfig, MachineConfigPool, OSImageStream};
use osstream_machine_config::pool_images::{LegacyImages, Refusal, Supply, config_selector};
use osstream_registry::{LegacyPair, Reference};

use crate::catalog::inputs::Reader;
use crate::catalog::legacy;
use crate::conditions::Cause;
use crate::context::Context;
use crate::survey::MCO_NAMESPACE;

impl From<Refusal> for Cause {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.reason(), refusal)
    }
}

pub(crate) async fn supply(context: &Context) -> kube::Result<Result<Supply, Cause>> {
    if context.settings.gates.os_streams {
        let catalog = Api::<OSImageStream>::all(context.client.clone()).get_opt(SINGLETON).await?;
        return Ok(Ok(Supply::Streams(catalog.and_then(|catalog| catalog.status))));
    }
    // Unlike a stream's images, these were not validated by a CRD's schema.
    let checked = |pair: LegacyPair| {
        let malformed = pair.images().find_map(|image| image.parse::<Reference>().err());
        if let Some(error) = malformed {
            let reader = Reader::new(context, Some(MCO_NAMESPACE));
            return Err(reader.invalid("ConfigMap", LegacyPair::CONFIG_MAP, error));
        }
        Ok(LegacyImages { os_image: pair.os_image, extensions_image: pair.extensions_image })
    };
    let pair = legacy::pair(context).await?;
    Ok(pair.and_then(|pair| pair.map(checked).transpose()).map(Supply::Legacy))
}

/// The MachineConfigs that the pool selects. Others are not fetched, since rendered configs are
/// large and are never pruned.
pub(crate) async fn configs(
    context: &Context,
    pool: &MachineConfigPool,
) -> kube::Result<Result<Vec<MachineConfig>, Cause>> {
    let selector = match config_selector(pool) {
        Ok(Some(selector)) => selector,
        Ok(None) => return Ok(Ok(Vec::new())),
        Err(invalid) => return Ok(Err(invalid.into())),
    };
    let selected = ListParams::default().labels_from(&selector);
    match Api::<MachineConfig>::all(context.client.clone()).list(&selected).await {
        Err(kube::Error::Api(status)) if status.code == 400 => {
            Ok(Err(Refusal::InvalidSelector(status.message).into()))
        }
        list => Ok(Ok(list?.items)),
    }
}
