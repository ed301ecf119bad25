//! Which images a MachineConfigPool should run. It reads and writes nothing.

use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use osstream_api::machine_configuration::{
    MachineConfig, MachineConfigPool, MachineConfigSpec, OSImageStreamStatus,
};
use osstream_api::v1alpha1::ImageOrigin;
use osstream_core::boot_image::CONFIG_MAP_NAMESPACE as MCO_NAMESPACE;
use osstream_core::model::{self, Snapshot};
use osstream_core::stream::Source;
use osstream_core::stream::machine_config_pool::{WORKER, desired_stream};
use osstream_core::text::some_of;

use crate::keys::{GENERATED, ROLE};

/// In [`MCO_NAMESPACE`]: the one OS image of a cluster without streams.
const LEGACY_CONFIG_MAP: &str = "machine-config-osimageurl";
/// The kernel types whose packages come from the extensions image.
pub(crate) const EXTENSION_KERNELS: [&str; 2] = ["realtime", "64k-pages"];

/// Where the pools' OS images come from: the catalog if the `OSStreams` gate is on, else the legacy
/// ConfigMap. `None` if that object is missing.
#[derive(Clone, Debug)]
pub enum Supply {
    Streams(Option<OSImageStreamStatus>),
    Legacy(Option<LegacyImages>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LegacyImages {
    pub os_image: String,
    pub extensions_image: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolImages {
    pub origin: ImageOrigin,
    /// `None` where the OS image is not a stream's.
    pub stream: Option<String>,
    pub os_image: String,
    pub extensions_image: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no catalog is published yet; the ClusterStreamCatalog named cluster says why")]
    NoCatalog,
    #[error(
        "the OSStreams gate is off, and ConfigMap {MCO_NAMESPACE}/{LEGACY_CONFIG_MAP} does not \
         exist; create it with the key baseOSContainerImage"
    )]
    NoLegacyImage,
    #[error("the catalog has no stream {stream}; choose one of: {}", some_of(.available))]
    StreamUnavailable { stream: String, available: Vec<String> },
    #[error("the pool's spec.machineConfigSelector is not valid: {0}")]
    InvalidSelector(String),
    #[error(
        "the pool names stream {stream}, and MachineConfig {config} sets another osImageURL; \
         remove one of the two"
    )]
    ImageConflict { stream: String, config: String },
    #[error("{}", without_extensions(.stream.as_deref(), .requests))]
    NoExtensionsImage { stream: Option<String>, requests: Vec<String> },
}

impl Refusal {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NoCatalog => "NoCatalog",
            Self::NoLegacyImage => "NoLegacyImage",
            Self::StreamUnavailable { .. } => "StreamUnavailable",
            Self::InvalidSelector(_) => "InvalidSelector",
            Self::ImageConflict { .. } => "ImageConflict",
            Self::NoExtensionsImage { .. } => "NoExtensionsImage",
        }
    }
}

fn without_extensions(stream: Option<&str>, requests: &[String]) -> String {
    let (lacking, fix) = match stream {
        Some(name) => (format!("stream {name}"), "choose a stream that has one"),
        None => (LEGACY_CONFIG_MAP.into(), "add its key baseOSExtensionsContainerImage"),
    };
    let requests = some_of(requests);
    format!("{lacking} has no extensions image, but {requests}; remove that, or {fix}")
}

/// `worker` is the pool of that name, if there is one. `configs` may hold those of other pools.
pub fn resolve(
    pool: &MachineConfigPool,
    worker: Option<&MachineConfigPool>,
    configs: &[MachineConfig],
    supply: &Supply,
) -> Result<PoolImages, Refusal> {
    let supplied = match supply {
        Supply::Streams(catalog) => {
            of_stream(pool, worker, catalog.as_ref().ok_or(Refusal::NoCatalog)?)?
        }
        Supply::Legacy(pair) => {
            let pair = pair.clone().ok_or(Refusal::NoLegacyImage)?;
            PoolImages {
                origin: ImageOrigin::Legacy,
                stream: None,
                os_image: pair.os_image,
                extensions_image: pair.extensions_image,
            }
        }
    };
    let configs = in_merge_order(pool, configs)?;

    // A catalog marks a stream without extensions by giving its OS image as the extensions image.
    let extensions_image = last_set(&configs, |spec| &spec.base_os_extensions_container_image)
        .map(|(_, image)| image.to_owned())
        .or(supplied.extensions_image.filter(|image| *image != supplied.os_image));
    let requests = extension_requests(&configs);
    if extensions_image.is_none() && !requests.is_empty() {
        return Err(Refusal::NoExtensionsImage { stream: supplied.stream, requests });
    }

    let other_os = last_set(&configs, |spec| &spec.os_image_url);
    match other_os.filter(|(_, image)| *image != supplied.os_image) {
        None => Ok(PoolImages { extensions_image, ..supplied }),
        Some((config, _)) if supplied.origin == ImageOrigin::Pool => Err(Refusal::ImageConflict {
            stream: supplied.stream.unwrap_or_default(),
            config: config.name_any(),
        }),
        Some((_, image)) => Ok(PoolImages {
            origin: ImageOrigin::MachineConfig,
            stream: None,
            os_image: image.into(),
            extensions_image,
        }),
    }
}

/// `None` for a selector that is absent or empty, which picks no MachineConfig.
pub fn config_selector(pool: &MachineConfigPool) -> Result<Option<Selector>, Refusal> {
    let selector = pool.spec.machine_config_selector.clone().map(Selector::try_from).transpose();
    let selector = selector.map_err(|error| Refusal::InvalidSelector(error.to_string()))?;
    Ok(selector.filter(|selector| !selector.selects_all()))
}

/// The stream that a pool names or inherits. `None` where it follows the default.
pub fn named_stream(pool: &MachineConfigPool, pools: &[MachineConfigPool]) -> Option<String> {
    let worker = pools.iter().find(|pool| pool.name_any() == WORKER);
    chosen_stream(pool, worker).map(|(name, _)| name)
}

/// Calls `core` to choose the stream, so that rendering cannot disagree with `status` and `plan`.
fn chosen_stream(
    pool: &MachineConfigPool,
    worker: Option<&MachineConfigPool>,
) -> Option<(String, ImageOrigin)> {
    let modelled = |pool: &MachineConfigPool| model::MachineConfigPool {
        name: pool.name_any().into(),
        spec_stream: pool.spec.os_image_stream.as_ref().map(|stream| (&*stream.name).into()),
        ..Default::default()
    };
    let mut snapshot = Snapshot::default();
    snapshot.machine_config_pools.extend(worker.map(|w| (WORKER.into(), Arc::new(modelled(w)))));
    let chosen = desired_stream(&snapshot, &modelled(pool))?;
    let is_own = chosen.source == Source::Explicit;
    Some((chosen.stream.to_string(), if is_own { ImageOrigin::Pool } else { ImageOrigin::Worker }))
}

fn of_stream(
    pool: &MachineConfigPool,
    worker: Option<&MachineConfigPool>,
    catalog: &OSImageStreamStatus,
) -> Result<PoolImages, Refusal> {
    let (name, origin) = chosen_stream(pool, worker)
        .unwrap_or_else(|| (catalog.default_stream.clone(), ImageOrigin::Default));
    let Some(stream) = catalog.available_streams.iter().find(|stream| stream.name == name) else {
        let available = catalog.available_streams.iter().map(|s| s.name.clone()).collect();
        return Err(Refusal::StreamUnavailable { stream: name, available });
    };
    Ok(PoolImages {
        origin,
        stream: Some(name),
        os_image: stream.os_image.clone(),
        extensions_image: Some(stream.os_extensions_image.clone()),
    })
}

/// Whether this is a rendered MachineConfig. A selector such as `NotIn` matches those too, but they
/// must never be inputs.
pub fn is_rendered(config: &impl ResourceExt) -> bool {
    config.annotations().contains_key(GENERATED) && config.name_any().starts_with("rendered-")
}

/// The MachineConfigs that the pool selects. The worker's come first, so that a custom pool's own
/// override them.
pub(crate) fn in_merge_order<'a>(
    pool: &MachineConfigPool,
    configs: impl IntoIterator<Item = &'a MachineConfig>,
) -> Result<Vec<&'a MachineConfig>, Refusal> {
    let Some(selector) = config_selector(pool)? else { return Ok(Vec::new()) };
    let is_picked =
        |config: &&MachineConfig| selector.matches(config.labels()) && !is_rendered(*config);
    let mut picked: Vec<_> = configs.into_iter().filter(is_picked).collect();
    picked.sort_by_cached_key(|c| {
        (c.labels().get(ROLE).is_none_or(|role| role != WORKER), c.name_any())
    });
    Ok(picked)
}

/// The last of the user's configs to set a field, with its value.
fn last_set<'a>(
    configs: &[&'a MachineConfig],
    field: fn(&MachineConfigSpec) -> &Option<String>,
) -> Option<(&'a MachineConfig, &'a str)> {
    let mut users = configs.iter().rev().filter(|c| !c.annotations().contains_key(GENERATED));
    users.find_map(|c| Some((*c, field(&c.spec).as_deref().filter(|value| !value.is_empty())?)))
}

/// A phrase for each MachineConfig that needs the extensions image.
fn extension_requests(configs: &[&MachineConfig]) -> Vec<String> {
    let request = |config: &&MachineConfig| {
        let kernel = config.spec.kernel_type.as_deref().filter(|k| EXTENSION_KERNELS.contains(k));
        let extensions = config.spec.extensions.iter().flatten().cloned();
        let wanted = some_of(extensions.chain(kernel.map(|kernel| format!("the {kernel} kernel"))));
        let name = config.name_any();
        (!wanted.is_empty()).then(|| format!("MachineConfig {name} asks for {wanted}"))
    };
    configs.iter().filter_map(request).collect()
}

#[cfg(test)]
mod tests;
