//! The files that carry a ContainerRuntimeConfig's settings.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use osstream_api::machine_configuration::{GomaxprocsBehavior, RuntimeSettings, Store};
use osstream_core::model::host::CRIO_DROP_INS;
use osstream_core::quantity::parse_milli;
use osstream_encoding::text::NotText;
use serde_json::{Value, json};

use crate::contents::ContentError;
use crate::ignition::inline_file;

pub(super) const STORAGE_CONF: &str = "/etc/containers/storage.conf";
/// The `storage.conf` for a pool whose MachineConfigs have none. containers/storage requires these
/// keys.
const PLAIN_STORAGE_CONF: &str = r#"
[storage]
driver = "overlay"
runroot = "/run/containers/storage"
graphroot = "/var/lib/containers/storage"
"#;
const MODE: u32 = 0o644;

const LOG_LEVELS: [&str; 7] = ["fatal", "panic", "error", "warn", "info", "debug", "trace"];
/// With fewer, the runtime cannot even start a container.
const FEWEST_PIDS: i64 = 20;
/// conmon's read buffer.
const SMALLEST_LOG: i64 = 8192;

#[derive(Debug, thiserror::Error)]
pub(super) enum SettingError {
    #[error("logLevel must be fatal, panic, error, warn, info, debug or trace")]
    LogLevel,
    #[error("pidsLimit must be at least 20, or negative for no limit")]
    PidsLimit,
    #[error("logSizeMax must be at least 8Ki, or negative for no limit")]
    LogSizeMax,
    #[error("overlaySize must be a size, such as 10G")]
    OverlaySize,
}

/// Why the pool's `storage.conf` cannot be edited.
#[derive(Debug, thiserror::Error)]
pub(super) enum StorageConfError {
    #[error(transparent)]
    Contents(#[from] ContentError),
    #[error(transparent)]
    NotText(#[from] NotText),
    #[error("that is not valid TOML with a table [storage]")]
    NotToml,
}

/// The settings of several ContainerRuntimeConfigs. A later setting replaces an earlier one.
#[derive(Default)]
pub(super) struct Files {
    /// By the field's name: CRI-O's key in `[crio.runtime]`, and its value.
    drop_ins: BTreeMap<&'static str, (&'static str, Value)>,
    storage_options: BTreeMap<&'static str, toml::Value>,
}

impl Files {
    pub fn add(&mut self, settings: &RuntimeSettings) -> Result<(), SettingError> {
        let level = settings.log_level.as_deref().filter(|level| !level.is_empty());
        if level.is_some_and(|level| !LOG_LEVELS.contains(&level)) {
            return Err(SettingError::LogLevel);
        }
        if settings.pids_limit.is_some_and(|limit| (1..FEWEST_PIDS).contains(&limit)) {
            return Err(SettingError::PidsLimit);
        }
        let log_size = bytes(settings.log_size_max.as_ref())
            .filter(|size| !(1..SMALLEST_LOG).contains(size))
            .ok_or(SettingError::LogSizeMax)?;
        let overlay_size = bytes(settings.overlay_size.as_ref())
            .filter(|size| *size >= 0)
            .ok_or(SettingError::OverlaySize)?;

        let gomaxprocs = (settings.container_gomaxprocs_behavior)
            .map(|behavior| u8::from(behavior == GomaxprocsBehavior::Autosize));
        let artifacts = paths(&settings.additional_artifact_stores, "");
        for (field, key, value) in [
            ("defaultRuntime", "default_runtime", json!(settings.default_runtime)),
            ("logLevel", "log_level", json!(level)),
            ("logSizeMax", "log_size_max", json!((log_size != 0).then_some(log_size))),
            ("pidsLimit", "pids_limit", json!(settings.pids_limit)),
            ("containerGomaxprocsBehavior", "min_injected_gomaxprocs", json!(gomaxprocs)),
            ("additionalArtifactStores", "additional_artifact_stores", json!(artifacts)),
        ] {
            self.drop_ins.extend((!value.is_null()).then_some((field, (key, value))));
        }

        let size = settings.overlay_size.as_ref().filter(|_| overlay_size != 0).map(spelled);
        // `:ref` makes a layer store look layers up by the image's reference.
        let layers = paths(&settings.additional_layer_stores, ":ref");
        for (key, value) in [
            ("size", size.map(Into::into)),
            ("additionalimagestores", paths(&settings.additional_image_stores, "").map(Into::into)),
            ("additionallayerstores", layers.map(Into::into)),
        ] {
            self.storage_options.extend(value.map(|value| (key, value)));
        }
        Ok(())
    }

    /// Ignition's entries. `storage_conf` gives the pool's own file, if it has one.
    pub fn finish(
        self,
        storage_conf: impl FnOnce() -> Result<Option<String>, StorageConfError>,
    ) -> Result<Vec<Value>, StorageConfError> {
        let drop_ins = self.drop_ins.iter().map(|(field, (key, value))| {
            let body = format!("[crio.runtime]\n{key} = {value}\n");
            inline_file(&format!("{CRIO_DROP_INS}01-ctrcfg-{field}"), MODE, body.as_bytes())
        });
        let mut files: Vec<_> = drop_ins.collect();
        if !self.storage_options.is_empty() {
            let base = storage_conf()?;
            let body = edited(base.as_deref().unwrap_or(PLAIN_STORAGE_CONF), self.storage_options)
                .ok_or(StorageConfError::NotToml)?;
            files.push(inline_file(STORAGE_CONF, MODE, body.as_bytes()));
        }
        Ok(files)
    }
}

fn spelled(quantity: &IntOrString) -> String {
    match quantity {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    }
}

/// Zero where it is not set, and `None` where it is no quantity.
fn bytes(quantity: Option<&IntOrString>) -> Option<i64> {
    let Some(text) = quantity.map(spelled) else { return Some(0) };
    let (sign, size) = text.strip_prefix('-').map_or((1, &*text), |size| (-1, size));
    Some(sign * i64::try_from(parse_milli(size)?.div_ceil(1000)).ok()?)
}

fn paths(stores: &Option<Vec<Store>>, suffix: &str) -> Option<Vec<String>> {
    Some(stores.as_ref()?.iter().map(|store| format!("{}{suffix}", store.path)).collect())
}

fn edited(base: &str, options: BTreeMap<&str, toml::Value>) -> Option<String> {
    let mut conf: toml::Table = base.parse().ok()?;
    let storage = conf.get_mut("storage")?.as_table_mut()?;
    let present = storage.entry("options").or_insert(toml::Table::new().into()).as_table_mut()?;
    for (key, value) in options {
        match (present.get_mut(key), value) {
            // The pool may rely on the stores that its own file lists.
            (Some(toml::Value::Array(stores)), toml::Value::Array(mut more)) => {
                more.retain(|store| !stores.contains(store));
                stores.extend(more);
            }
            (_, value) => drop(present.insert(key.into(), value)),
        }
    }
    let mut text = String::new();
    write_table(&mut text, &[], &conf)?;
    Some(text)
}

/// `storage.conf` holds only tables of texts, flags, numbers and lists, which TOML and JSON
/// spell alike.
fn write_table(text: &mut String, path: &[String], table: &toml::Table) -> Option<()> {
    let spelled = |key: &String| match key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        true => key.clone(),
        false => json!(key).to_string(),
    };
    if !path.is_empty() {
        text.push_str(&format!("[{}]\n", path.join(".")));
    }
    for (key, value) in table.iter().filter(|(_, value)| !value.is_table()) {
        text.push_str(&format!("{} = {}\n", spelled(key), serde_json::to_string(value).ok()?));
    }
    for (key, inner) in table.iter().filter_map(|(key, value)| Some((key, value.as_table()?))) {
        write_table(text, &[path, &[spelled(key)]].concat(), inner)?;
    }
    Some(())
}
