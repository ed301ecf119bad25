//! Gathers what the cluster's catalog is to be discovered from.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use osstream_api::v1alpha1::ClusterStreamCatalog;
use osstream_registry::{ImageStream, LegacyPair, Settings, Sources};
use serde_json::Value;

use crate::catalog::inputs::{Reader, unreadable};
use crate::catalog::pin::Asked;
use crate::conditions::Cause;
use crate::context::Context;
use crate::kinds;
use crate::survey::MCO_NAMESPACE;

pub(super) const CLUSTER_VERSION: &str = "version";
const IMAGE_STREAM_KEY: &str = "image-references";

pub(super) struct Wanted {
    pub release: Option<Asked>,
    pub install_version: Option<String>,
    pub question: Result<(Settings, Sources), Cause>,
}

pub(super) async fn read(context: &Context, catalog: &ClusterStreamCatalog) -> Wanted {
    let (mut release, mut install_version) = (None, None);
    let question = async {
        let version = cluster_version(context).await?;
        install_version = osstream_registry::install_version(&version).map(str::to_owned);
        let named = catalog.spec.release_image.as_deref().or(version["desired"]["image"].as_str());
        release = named.map(Asked::parse).transpose()?;

        let pin = catalog.status.as_ref().and_then(|status| Some(&*status.release.as_ref()?.image));
        let reader = Reader::new(context, None);
        let sources = Sources {
            release: release.as_ref().map(|asked| asked.or_pin(pin)),
            legacy: legacy_pair(context).await?,
            image_stream: match &catalog.spec.image_stream {
                Some(config_map) => Some(image_stream(&reader, &config_map.name).await?),
                None => None,
            },
            boot_images: true,
        };
        Ok((reader.registry_settings(catalog.spec.registry.as_ref()).await?, sources))
    };
    let question = question.await;
    Wanted { release, install_version, question }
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

async fn legacy_pair(context: &Context) -> Result<Option<LegacyPair>, Cause> {
    let name = LegacyPair::CONFIG_MAP;
    let found =
        Api::<ConfigMap>::namespaced(context.client.clone(), MCO_NAMESPACE).get_opt(name).await;
    let Some(config_map) = found.map_err(|error| unreadable(name, &error))? else {
        return Ok(None);
    };
    let invalid = |why| Reader::new(context, Some(MCO_NAMESPACE)).invalid("ConfigMap", name, why);
    let pair = LegacyPair::from_config_map(&config_map.data.unwrap_or_default())
        .map_err(|error| invalid(error.to_string()))?;
    require_digests([&pair.os_image].into_iter().chain(&pair.extensions_image).map(|i| &**i))
        .map_err(invalid)?;
    Ok(Some(pair))
}

async fn image_stream(reader: &Reader<'_>, name: &str) -> Result<ImageStream, Cause> {
    let text = reader.value(name, IMAGE_STREAM_KEY).await?;
    let invalid = |why| reader.invalid("ConfigMap", name, why);
    let stream = ImageStream::parse(text.as_bytes()).map_err(|error| invalid(error.to_string()))?;
    require_digests(stream.images()).map_err(invalid)?;
    Ok(stream)
}

/// Nothing records what such a tag was pinned to, so each restart could move pools unasked.
fn require_digests<'a>(mut images: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let tagged = images.find_map(|image| {
        let asked = Asked::parse(image).ok()?;
        asked.exact().is_none().then(|| asked.or_pin(None))
    });
    tagged.map_or(Ok(()), |image| {
        Err(format!("{image} has no digest; add one, or follow the tag with a BootcStream"))
    })
}
