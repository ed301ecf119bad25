//! The one OS image, and its extensions image, that a cluster has before streams.

use std::fmt::Display;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use osstream_registry::LegacyPair;

use super::inputs::Reader;
use super::pin::require_digests;
use crate::conditions::Cause;
use crate::context::Context;
use crate::survey::MCO_NAMESPACE;

/// The inner error means that the ConfigMap is invalid, and `None` that it does not exist.
pub(crate) async fn pair(context: &Context) -> kube::Result<Result<Option<LegacyPair>, Cause>> {
    let reader = Reader::new(context, Some(MCO_NAMESPACE));
    let invalid = |why: &dyn Display| reader.invalid("ConfigMap", LegacyPair::CONFIG_MAP, why);
    let read = |config_map: ConfigMap| {
        let data = config_map.data.unwrap_or_default();
        let pair = LegacyPair::from_config_map(&data).map_err(|error| invalid(&error))?;
        require_digests(pair.images()).map_err(|error| invalid(&error))?;
        Ok(pair)
    };
    let config_maps = Api::<ConfigMap>::namespaced(context.client.clone(), MCO_NAMESPACE);
    let found = config_maps.get_opt(LegacyPair::CONFIG_MAP).await?;
    Ok(found.map(read).transpose())
}
