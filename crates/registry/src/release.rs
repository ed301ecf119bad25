//! What an OpenShift release image says about its operating systems.

use std::collections::BTreeMap;
use std::sync::Arc;

use osstream_encoding::text;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::client::Resolved;
use crate::layer::Changes;
use crate::repository::Repository;
use crate::{Cause, ImageStream};

const IMAGE_REFERENCES: &str = "release-manifests/image-references";
const METADATA: &str = "release-manifests/release-metadata";
const BOOT_IMAGES: &str = "release-manifests/0000_50_installer_coreos-bootimages.yaml";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Release {
    /// `repository@digest`.
    pub pinned: String,
    pub version: Option<String>,
    pub images: ImageStream,
    /// The `data` of its `coreos-bootimages` ConfigMap, if that was asked for and is there.
    pub boot_images: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Metadata {
    version: String,
}

#[derive(Deserialize)]
struct ConfigMap {
    data: BTreeMap<String, String>,
}

pub(crate) async fn read(
    repository: &Repository<'_>,
    image: Resolved,
    want_boot_images: bool,
) -> Result<Arc<Release>, Cause> {
    let mut wanted = vec![IMAGE_REFERENCES, METADATA];
    wanted.extend(want_boot_images.then_some(BOOT_IMAGES));
    let mut files = Changes::new();
    for layer in image.layers.iter().rev() {
        files.extend(repository.layer(layer, &wanted).await?);
        wanted.retain(|file| !files.contains_key(file));
        // A release's manifests and its metadata are in one layer. Only the large base image is
        // below that layer, so stop there.
        let boot_images_may_follow = wanted.contains(&BOOT_IMAGES) && wanted.contains(&METADATA);
        if !wanted.contains(&IMAGE_REFERENCES) && !boot_images_may_follow {
            break;
        }
    }
    let file = |path: &str| files.get(path).and_then(Option::as_deref);
    let references = file(IMAGE_REFERENCES).ok_or_else(|| {
        Cause::Invalid(format!("it has no /{IMAGE_REFERENCES}, so it is not a release image"))
    })?;
    let images = ImageStream::parse(references)
        .map_err(|error| Cause::Invalid(format!("/{IMAGE_REFERENCES}: {error}")))?;
    let metadata = file(METADATA).and_then(parse::<Metadata>);
    let boot_images = file(BOOT_IMAGES).map(|bytes| {
        parse::<ConfigMap>(bytes)
            .ok_or_else(|| Cause::Invalid(format!("/{BOOT_IMAGES} is not a ConfigMap with data")))
    });
    Ok(Arc::new(Release {
        pinned: image.pinned.to_string(),
        version: metadata.map(|metadata| metadata.version).or_else(|| images.name.clone()),
        boot_images: boot_images.transpose()?.map(|config_map| config_map.data),
        images,
    }))
}

/// Reads YAML, which includes JSON.
fn parse<T: DeserializeOwned>(file: &[u8]) -> Option<T> {
    serde_saphyr::from_str(&text::decode(file).ok()?).ok()
}
