//! The one OS image, and its extensions image, that a cluster has before streams.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use osstream_registry::LegacyPair;

use super::inputs::Reader;
use super::pin::require_digests;
use crate::conditions::Cause;
use crate::context::Context;
use crate::survey::MCO_NAMESPACE;

/// The inner error is a fault of the ConfigMap, and `None` its absence.
pub(crate) async fn pair(context: &Context) -> kube::Result<Result<Option<LegacyPair>, Cause>> {
    let read = |config_map: ConfigMap| -> Result<_, String> {
        let data = config_map.data.unwrap_or_default();
        let pair = LegacyPair::from_config_map(&data).map_err(|error| error.to_string())?;
        require_digests(pair.images())?;
        Ok(pair)
    };
    let config_maps = Api::<ConfigMap>::namespaced(context.client.clone(), MCO_NAMESPACE);
    let found = config_maps.get_opt(LegacyPair::CONFIG_MAP).await?;
    Ok(found.map(read).transpose().map_err(|why| {
        Reader::new(context, Some(MCO_NAMESPACE)).invalid("ConfigMap", LegacyPair::CONFIG_MAP, why)
    }))
}
