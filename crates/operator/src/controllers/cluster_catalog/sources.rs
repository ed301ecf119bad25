//! Gathers what the cluster's catalog is to be discovered from.

use osstream_api::v1alpha1::ClusterStreamCatalog;
use osstream_registry::{ImageStream, LegacyPair, Settings, Sources};
use serde_json::Value;

use crate::catalog::inputs::{Reader, unreadable};
use crate::catalog::legacy;
use crate::catalog::pin::{RequestedImage, require_digests};
use crate::conditions::Cause;
use crate::context::Context;
use crate::kinds;

pub(super) const CLUSTER_VERSION: &str = "version";
const IMAGE_STREAM_KEY: &str = "image-references";

pub(super) struct CatalogSources {
    pub release: Option<RequestedImage>,
    pub install_version: Option<String>,
    pub query: Result<(Settings, Sources), Cause>,
}

pub(super) async fn read(context: &Context, catalog: &ClusterStreamCatalog) -> CatalogSources {
    let (mut release, mut install_version) = (None, None);
    let query = async {
        let version = cluster_version(context).await?;
        install_version = osstream_registry::install_version(&version).map(str::to_owned);
        let named = catalog.spec.release_image.as_deref().or(version["desired"]["image"].as_str());
        release = named.map(RequestedImage::parse).transpose()?;

        let pin = catalog.status.as_ref().and_then(|status| Some(&*status.release.as_ref()?.image));
        let reader = Reader::new(context, None);
        let sources = Sources {
            release: release.as_ref().map(|requested| requested.or_pin(pin)),
            legacy: legacy::pair(context)
                .await
                .map_err(|e| unreadable(LegacyPair::CONFIG_MAP, &e))??,
            image_stream: match &catalog.spec.image_stream {
                Some(config_map) => Some(image_stream(&reader, &config_map.name).await?),
                None => None,
            },
            boot_images: true,
        };
        Ok((reader.registry_settings(catalog.spec.registry.as_ref()).await?, sources))
    };
    let query = query.await;
    CatalogSources { release, install_version, query }
}

/// The ClusterVersion's status, or null on a cluster that has none.
async fn cluster_version(context: &Context) -> Result<Value, Cause> {
    if !context.survey.serves(kinds::CLUSTER_VERSION) {
        return Ok(Value::Null);
    }
    let found = kinds::CLUSTER_VERSION.api(&context.client).get_opt(CLUSTER_VERSION).await;
    let found = found.map_err(|error| unreadable("the ClusterVersion", &error))?;
    Ok(found.map_or(Value::Null, |version| version.data["status"].clone()))
}

async fn image_stream(reader: &Reader<'_>, name: &str) -> Result<ImageStream, Cause> {
    let text = reader.value(name, IMAGE_STREAM_KEY).await?;
    let invalid = |why| reader.invalid("ConfigMap", name, why);
    let stream = ImageStream::parse(text.as_bytes()).map_err(|error| invalid(error.to_string()))?;
    require_digests(stream.images()).map_err(|error| invalid(error.to_string()))?;
    Ok(stream)
}
