//! Renders a pool's MachineConfigs and its stream into one MachineConfig.

use kube::ResourceExt;
use osstream_api::machine_configuration::{
    ContainerRuntimeConfig, MachineConfig, MachineConfigPool, MachineConfigSpec,
};
use osstream_api::v1alpha1::ImageOrigin;
use osstream_core::stream::machine_config_pool::WORKER;
use osstream_core::text::some_of;
use ring::digest;
use serde_json::{Value, json};

use crate::host_rules::{self, Unfit};
use crate::ignition::{self, Invalid, Merged, entries, text};
use crate::keys;
use crate::pool_images::{self, EXTENSION_KERNELS, PoolImages, Refusal, Supply};
use crate::reconcile::{self, Irreconcilable};
use crate::runc::{self, RuncError, RuncUse};
use crate::runtime_config::{self, RuntimeConfigError};

/// etcd takes no larger object.
const MOST_BYTES: usize = 1_572_864;
/// As long as upstream's, whose names people and tools recognise.
const HASH_BYTES: usize = 16;
const DEFAULT_KERNEL: &str = "default";

/// What a cluster holds. Each list may include objects that do not concern the pool.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub pools: &'a [MachineConfigPool],
    pub configs: &'a [MachineConfig],
    pub runtime_configs: &'a [ContainerRuntimeConfig],
    pub supply: &'a Supply,
}

/// It has no `Debug`, so that a body cannot slip into a log.
pub struct Rendered {
    pub config: MachineConfig,
    pub images: PoolImages,
    /// The names of the configs that it was made from, in the order of the merge.
    pub sources: Vec<String>,
    /// The sources that were generated from ContainerRuntimeConfigs.
    pub generated: Vec<MachineConfig>,
    /// What was skipped, or is applied only at a machine's first boot.
    pub warnings: Vec<String>,
    /// Set where runc is the runtime and the OS image is no stream's. The caller must then read
    /// that image's stream label, and pass it to [`RuncUse::check`].
    pub unchecked_runc: Option<RuncUse>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RenderError {
    #[error(transparent)]
    Images(#[from] Refusal),
    #[error(transparent)]
    RuntimeConfig(#[from] RuntimeConfigError),
    #[error(transparent)]
    Runc(#[from] RuncError),
    #[error(
        "the pool's spec.machineConfigSelector picks no MachineConfig; create one with the label \
         {}",
        keys::ROLE
    )]
    NoInputs,
    #[error("MachineConfig {config}: {field}: {problem}")]
    InvalidField { config: String, field: &'static str, problem: &'static str },
    #[error("MachineConfig {config}: {why}")]
    InvalidIgnition { config: String, why: Invalid },
    #[error("MachineConfig {config}: {why}")]
    Unfit { config: String, why: Unfit },
    #[error("MachineConfig {config}, merged with those before it: {why}")]
    InvalidMerge { config: String, why: Invalid },
    #[error(
        "MachineConfig {kernel_config} asks for the {kernel} kernel, and {extension_config} for \
         the extension kernel-devel, which fits only the default one; remove one of the two"
    )]
    KernelConflict { kernel: String, kernel_config: String, extension_config: String },
    #[error(
        "the rendered config has {bytes} bytes, and may have {MOST_BYTES}; compress files, or move \
         them into the OS image, starting with MachineConfig {largest}"
    )]
    TooLarge { bytes: usize, largest: String },
    #[error("against {previous}, {why}{}", blame(.configs))]
    Irreconcilable { previous: String, why: Irreconcilable, configs: Vec<String> },
}

fn blame(configs: &[String]) -> String {
    let fix = "or put the change in a new pool, for new machines";
    match configs {
        [] => format!("; restore the MachineConfig that had it, {fix}"),
        _ => format!("; revert MachineConfig {}, {fix}", some_of(configs)),
    }
}

impl RenderError {
    /// The reason for a condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Images(refusal) => refusal.reason(),
            Self::RuntimeConfig(_) => "InvalidContainerRuntimeConfig",
            Self::Runc(RuncError::Unavailable { .. }) => "RuncUnavailable",
            Self::NoInputs => "NoMachineConfigs",
            Self::Runc(RuncError::Unreadable { .. })
            | Self::InvalidField { .. }
            | Self::InvalidIgnition { .. }
            | Self::Unfit { .. }
            | Self::InvalidMerge { .. }
            | Self::KernelConflict { .. } => "InvalidMachineConfig",
            Self::TooLarge { .. } => "TooLarge",
            Self::Irreconcilable { .. } => "Irreconcilable",
        }
    }
}

/// `previous` is the config that the pool's `spec.configuration` names, if that exists.
pub fn render(
    pool: &MachineConfigPool,
    inputs: Inputs,
    previous: Option<&MachineConfig>,
) -> Result<Rendered, RenderError> {
    let worker = inputs.pools.iter().find(|pool| pool.name_any() == WORKER);
    let images = pool_images::resolve(pool, worker, inputs.configs, inputs.supply)?;
    let generated = runtime_config::generate(pool, inputs)?;
    let configs = pool_images::in_merge_order(pool, generated.among(inputs.configs))?;
    if configs.is_empty() {
        return Err(RenderError::NoInputs);
    }
    for config in &configs {
        check_fields(config)?;
        host_rules::check_extensions(&config.spec, previous.map(|previous| &previous.spec))
            .map_err(|why| RenderError::Unfit { config: config.name_any(), why })?;
    }

    let mut warnings = Vec::new();
    let ignition = merge(&configs, &mut warnings)?;
    let unchecked_runc = runc::check(&ignition, &configs, &images)?;
    let all = |list: fn(&MachineConfigSpec) -> &Option<Vec<String>>| {
        Some(configs.iter().flat_map(|config| list(&config.spec)).flatten().cloned().collect())
    };
    let spec = MachineConfigSpec {
        config: Some(ignition),
        os_image_url: Some(images.os_image.clone()),
        base_os_extensions_container_image: images.extensions_image.clone(),
        extensions: all(|spec| &spec.extensions),
        kernel_arguments: all(|spec| &spec.kernel_arguments),
        kernel_type: Some(kernel_type(&configs)?.into()),
        fips: Some(configs.iter().any(|config| config.spec.fips == Some(true))),
    };
    let config = named(pool, spec, &images);

    let bytes = size(&config);
    if bytes > MOST_BYTES {
        let largest = configs.iter().max_by_key(|config| size(config)).map(|c| c.name_any());
        return Err(RenderError::TooLarge { bytes, largest: largest.unwrap_or_default() });
    }
    if let Some(previous) = previous.filter(|previous| previous.name_any() != config.name_any())
        && let Err(why) = reconcile::check_reconcilable(&previous.spec, &config.spec)
    {
        let configs = configs.iter().filter(|c| why.is_set_by(&c.spec)).map(|c| c.name_any());
        let (configs, previous) = (configs.collect(), previous.name_any());
        return Err(RenderError::Irreconcilable { previous, why, configs });
    }
    let sources = configs.iter().map(|config| config.name_any()).collect();
    Ok(Rendered { config, images, sources, generated: generated.configs, warnings, unchecked_runc })
}

fn size(config: &MachineConfig) -> usize {
    serde_json::to_vec(config).map_or(0, |json| json.len())
}

/// These values become arguments of programs on the host.
fn check_fields(config: &MachineConfig) -> Result<(), RenderError> {
    let spec = &config.spec;
    let is_word = |word: &str, signs: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
    };
    let is_image = |image: &Option<String>| {
        let image = image.as_deref().unwrap_or_default();
        let name = image.split_once("@sha").map_or(image, |(name, _)| name);
        image.is_empty()
            || (is_word(image, "._-/:@") && !name.contains('@') && !name.contains("//"))
    };
    let kernel = spec.kernel_type.as_deref().unwrap_or_default();
    let image_problem = "it must be an image, such as registry.example.com/os@sha256:HEX";
    let checks = [
        (
            ["", DEFAULT_KERNEL].contains(&kernel) || EXTENSION_KERNELS.contains(&kernel),
            "kernelType",
            "it must be default, realtime or 64k-pages",
        ),
        (
            spec.extensions.iter().flatten().all(|name| is_word(name, "._+-")),
            "extensions",
            "each must be one name, such as usbguard",
        ),
        (
            spec.kernel_arguments.iter().flatten().all(|words| !words.contains('\0')),
            "kernelArguments",
            "one holds a NUL character; remove that",
        ),
        (is_image(&spec.os_image_url), "osImageURL", image_problem),
        (
            is_image(&spec.base_os_extensions_container_image),
            "baseOSExtensionsContainerImage",
            image_problem,
        ),
    ];
    checks.into_iter().find(|(holds, ..)| !holds).map_or(Ok(()), |(_, field, problem)| {
        Err(RenderError::InvalidField { config: config.name_any(), field, problem })
    })
}

fn merge(configs: &[&MachineConfig], warnings: &mut Vec<String>) -> Result<Value, RenderError> {
    let why = match ignition::parse(Some(&merge_all(configs, warnings)?)) {
        Ok(valid) => return Ok(valid.config),
        Err(why) => why,
    };
    // Valid configs can merge into an invalid one. Bisect for the first that makes the result
    // invalid.
    let is_valid_before = |end: &usize| {
        let merged = merge_all(&configs[..*end], &mut Vec::new());
        merged.is_ok_and(|merged| ignition::parse(Some(&merged)).is_ok())
    };
    let first_bad = Vec::from_iter(1..configs.len()).partition_point(is_valid_before);
    let config = configs.get(first_bad).map(|config| config.name_any()).unwrap_or_default();
    Err(RenderError::InvalidMerge { config, why })
}

fn merge_all(configs: &[&MachineConfig], warnings: &mut Vec<String>) -> Result<Value, RenderError> {
    let mut merged = Merged::default();
    for config in configs {
        let parsed = ignition::parse(config.spec.config.as_ref())
            .map_err(|why| RenderError::InvalidIgnition { config: config.name_any(), why })?;
        host_rules::check_ignition(&parsed.config)
            .map_err(|why| RenderError::Unfit { config: config.name_any(), why })?;
        let ignored = (parsed.ignored.iter())
            .map(|field| format!("{field} is not a field of its Ignition version, and is ignored"));
        let notes = ignored.chain(remote_parts(&parsed.config));
        warnings.extend(notes.map(|note| format!("MachineConfig {}: {note}", config.name_any())));
        merged.add(parsed.config);
    }
    let mut merged = merged.finish();
    // A first boot must replace what the image has in that place, as an update does.
    let files = merged.pointer_mut("/storage/files").and_then(Value::as_array_mut);
    for file in files.into_iter().flatten() {
        if file["overwrite"].is_null() && !file["contents"]["source"].is_null() {
            file["overwrite"] = true.into();
        }
    }
    Ok(merged)
}

fn remote_parts(config: &Value) -> impl Iterator<Item = String> {
    let is_remote = |file: &&Value| {
        let source = text(&file["contents"]["source"]);
        !source.is_empty() && !source.starts_with("data:")
    };
    let files = entries(&config["storage"]["files"]).filter(is_remote).map(|f| text(&f["path"]));
    let others = (!config["ignition"]["config"].is_null()).then_some("ignition.config");
    files.chain(others).map(|part| format!("{part} is fetched only at a machine's first boot"))
}

fn kernel_type<'a>(configs: &[&'a MachineConfig]) -> Result<&'a str, RenderError> {
    let special = configs.iter().rev().find_map(|config| {
        let kernel = config.spec.kernel_type.as_deref()?;
        EXTENSION_KERNELS.contains(&kernel).then_some((kernel, config))
    });
    let Some((kernel, chooser)) = special else { return Ok(DEFAULT_KERNEL) };
    let has_headers = |config: &&&MachineConfig| {
        config.spec.extensions.iter().flatten().any(|e| e == "kernel-devel")
    };
    configs.iter().find(has_headers).map_or(Ok(kernel), |other| {
        Err(RenderError::KernelConflict {
            kernel: kernel.into(),
            kernel_config: chooser.name_any(),
            extension_config: other.name_any(),
        })
    })
}

/// A change to what is hashed renames every pool's config, and so updates every node.
fn named(
    pool: &MachineConfigPool,
    mut spec: MachineConfigSpec,
    images: &PoolImages,
) -> MachineConfig {
    // The stream counts too, since two may share their images and the annotation must be right.
    let ignition = spec.config.take();
    let mut identity = json!([images.stream, spec]);
    // Moved in and out again, since `json!` would copy every file.
    identity[1]["config"] = ignition.into();
    identity.sort_all_objects();
    let hash = digest::digest(&digest::SHA256, identity.to_string().as_bytes());
    spec.config = Some(identity[1]["config"].take());
    let name =
        format!("rendered-{}-{}", pool.name_any(), hex::encode(&hash.as_ref()[..HASH_BYTES]));

    let mut config = MachineConfig { spec, ..MachineConfig::default() };
    config.metadata.name = Some(name);
    let annotations = config.annotations_mut();
    annotations.insert(keys::GENERATED.into(), keys::GENERATOR.into());
    annotations.extend(images.stream.clone().map(|stream| (keys::STREAM.into(), stream)));
    if images.origin == ImageOrigin::MachineConfig {
        annotations.insert(keys::OVERRIDDEN.into(), "true".into());
    }
    config
}
