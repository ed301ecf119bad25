//! Finds the OS images in a source: in its catalog, or where a cluster without streams keeps them.

use osstream_api::SINGLETON;
use osstream_api::machine_configuration::{MachineConfig, MachineConfigPool, OSImageStream};
use osstream_machine_config::keys;
use osstream_machine_config::pool_images::{LegacyImages, Supply, is_rendered, named_stream};
use osstream_registry::LegacyPair;
use serde_json::{Value, json};

use super::annotation;
use super::objects::{Typed, typed};
use crate::failure::{Failure, Result};
use crate::source::catalog::{find, legacy_pair};
use crate::terminal;

pub(super) const ADD_A_CATALOG: &str =
    "save one with `osstream streams --release IMAGE -o yaml`, and add that file with -f";

pub(super) fn of(objects: &[Value], all: &Typed, pool: &MachineConfigPool) -> Result<Supply> {
    let own_catalog = find(objects, "ClusterStreamCatalog", SINGLETON);
    let conditions = own_catalog.and_then(|catalog| catalog["status"]["conditions"].as_array());
    let gate_is_off = conditions.into_iter().flatten().any(|c| c["reason"] == "FeatureGateOff");
    if !gate_is_off {
        let catalog = find(objects, "OSImageStream", SINGLETON).filter(|c| !c["status"].is_null());
        if let Some(catalog) = catalog {
            // Only the status counts, and the spec of v1alpha1 may be missing.
            let mut catalog = catalog.clone();
            catalog["spec"] = json!({});
            return Ok(Supply::Streams(typed::<OSImageStream>(&catalog)?.status));
        } else if let Some(stream) = named_stream(pool, &all.pools) {
            let cause = format!("the source has no OSImageStream to give the images of {stream}");
            return Err(Failure::usage(cause, ADD_A_CATALOG));
        }
    }
    let (images, origin) = without_streams(objects, all, pool)?.ok_or_else(|| {
        Failure::usage(
            "the source has no OSImageStream named cluster, and no OS image",
            ADD_A_CATALOG,
        )
    })?;
    terminal::tell(&format!(
        "note: the source has no streams; the OS images are those of {origin}"
    ));
    Ok(Supply::Legacy(Some(images)))
}

/// The images, and the object that they were found in.
fn without_streams(
    objects: &[Value],
    all: &Typed,
    pool: &MachineConfigPool,
) -> Result<Option<(LegacyImages, String)>> {
    if let Some(config_map) = find(objects, "ConfigMap", LegacyPair::CONFIG_MAP) {
        let LegacyPair { os_image, extensions_image } = legacy_pair(config_map)?;
        let origin = format!("ConfigMap {}", LegacyPair::CONFIG_MAP);
        return Ok(Some((LegacyImages { os_image, extensions_image }, origin)));
    }
    // Generated and rendered configs hold the release's images. A rendered config with an override
    // holds the user's image instead, which may be about to be removed.
    let rendered = all.rendered_for(pool).filter(|c| annotation(c, keys::OVERRIDDEN).is_none());
    let generated = (all.configs.iter())
        .filter(|config| annotation(config, keys::GENERATED).is_some() && !is_rendered(*config));
    let given = |image: &Option<String>| image.clone().filter(|image| !image.is_empty());
    let images = |config: &MachineConfig| {
        let images = LegacyImages {
            os_image: given(&config.spec.os_image_url)?,
            extensions_image: given(&config.spec.base_os_extensions_container_image),
        };
        Some((images, format!("MachineConfig {}", config.metadata.name.as_ref()?)))
    };
    Ok(rendered.into_iter().chain(generated).find_map(images))
}
