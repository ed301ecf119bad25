//! Parses the objects that a render needs, and checks that none is missing.

use std::collections::BTreeMap;

use osstream_api::machine_configuration::{
    ContainerRuntimeConfig, GROUP, MachineConfig, MachineConfigPool,
};
use osstream_core::model::ObjectRef;
use osstream_core::plan::PoolName;
use osstream_core::stream::machine_config_pool::{MASTER, WORKER};
use osstream_core::text::some_of;
use osstream_machine_config::keys;
use osstream_machine_config::pool_images::is_rendered;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::annotation;
use crate::failure::{Exit, Failure, Result};
use crate::source::catalog::name_of;
use crate::terminal;

const POOL: &str = "MachineConfigPool";
const CONFIG: &str = "MachineConfig";
const RUNTIME_CONFIG: &str = "ContainerRuntimeConfig";
const NODE_POOL: &str = "NodePool";
const KUBELET_CONFIG: &str = "KubeletConfig";
const KINDS: [&str; 7] =
    [POOL, CONFIG, RUNTIME_CONFIG, KUBELET_CONFIG, "MachineOSConfig", "OSImageStream", NODE_POOL];

const SAVE_THEM: &str = "save them with `kubectl get mcp,mc,ctrcfg,osimagestream -o yaml`";

pub(super) fn is_wanted(kind: &str) -> bool {
    KINDS.contains(&kind) || is_misspelt(kind)
}

/// A misspelt kind is an error, because skipping the object would silently leave it out of the
/// render.
fn is_misspelt(kind: &str) -> bool {
    let resembles = |known: &&str| known.eq_ignore_ascii_case(kind);
    !KINDS.contains(&kind)
        && (KINDS.iter().any(resembles) || !kind.chars().all(|c| c.is_ascii_alphanumeric()))
}

pub(super) struct Typed {
    pub pools: Vec<MachineConfigPool>,
    pub configs: Vec<MachineConfig>,
    pub runtime_configs: Vec<ContainerRuntimeConfig>,
}

impl Typed {
    pub fn from_objects(objects: &[Value]) -> Result<Self> {
        if objects.iter().any(|o| o["kind"] == CONFIG && osstream_ingest::host::is_reduced(o)) {
            return Err(Failure::usage(
                "a snapshot keeps no contents of MachineConfigs, since they hold secrets",
                format!("render from the live cluster, or {SAVE_THEM}"),
            ));
        }
        for object in objects {
            let [api_version, kind] =
                ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
            if api_version.starts_with(GROUP) && is_misspelt(kind) {
                let cause = format!("{} has the unknown kind {kind:?}", name_of(object));
                return Err(Failure::usage(cause, format!("spell it exactly, as in {CONFIG}")));
            }
        }
        Ok(Self {
            pools: all_of(objects, POOL)?,
            configs: all_of(objects, CONFIG)?,
            runtime_configs: all_of(objects, RUNTIME_CONFIG)?,
        })
    }

    pub fn pool(&self, wanted: &PoolName, objects: &[Value]) -> Result<MachineConfigPool> {
        let is_wanted = |name: &str| wanted.matches(&ObjectRef::cluster_scoped(POOL, name));
        let names = || self.pools.iter().filter_map(|pool| pool.metadata.name.as_deref());
        if let Some((pool, _)) = self.pools.iter().zip(names()).find(|(_, name)| is_wanted(name)) {
            return Ok(pool.clone());
        }
        let is_that_node_pool = |object: &Value| {
            let part = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
            object["kind"] == NODE_POOL
                && wanted.matches(&ObjectRef::new(NODE_POOL, part("namespace"), part("name")))
        };
        if objects.iter().any(is_that_node_pool) {
            return Err(Failure::usage(
                format!("{wanted} is a NodePool, and only a {POOL} has a rendered config"),
                "see what a move does to it with `osstream plan`",
            ));
        }
        // A Git repository has configs for the built-in pools, but not the pools.
        let has_configs = |role: &&str| {
            let roles =
                self.configs.iter().filter_map(|c| c.metadata.labels.as_ref()?.get(keys::ROLE));
            roles.into_iter().any(|own| own == role)
        };
        if let Some(name) = [MASTER, WORKER].into_iter().filter(has_configs).find(|n| is_wanted(n))
        {
            terminal::tell(&format!(
                "note: the source has no pool {name}; assuming OpenShift's own"
            ));
            let labels = json!({format!("pools.operator.{GROUP}/{name}"): ""});
            let spec = json!({"machineConfigSelector": {"matchLabels": {keys::ROLE: name}}});
            return typed(
                &json!({"kind": POOL, "metadata": {"name": name, "labels": labels}, "spec": spec}),
            );
        }
        let fix = match some_of(names()) {
            names if names.is_empty() => format!("it has no pools at all; {SAVE_THEM}"),
            names => format!("name one of: {names}"),
        };
        Err(Failure::usage(format!("the source has no {POOL} {wanted}"), fix))
    }

    /// Only the Machine Config Operator turns a KubeletConfig into a MachineConfig.
    pub fn warn_of_kubelet_configs(&self, objects: &[Value]) {
        let owners =
            || self.configs.iter().flat_map(|c| c.metadata.owner_references.iter().flatten());
        let names = objects.iter().filter(|object| object["kind"] == KUBELET_CONFIG).map(name_of);
        let unanswered = some_of(
            names.filter(|name| !owners().any(|o| o.kind == KUBELET_CONFIG && o.name == *name)),
        );
        if !unanswered.is_empty() {
            terminal::tell(&format!(
                "warning: {KUBELET_CONFIG} {unanswered} is left out, since the source has no \
                 MachineConfig that was generated from it"
            ));
        }
    }

    pub fn rendered_for(&self, pool: &MachineConfigPool) -> Option<&MachineConfig> {
        self.named(pool.spec.configuration.as_ref()?.rendered.name.as_deref()?)
    }

    fn named(&self, name: &str) -> Option<&MachineConfig> {
        self.configs.iter().find(|config| config.metadata.name.as_deref() == Some(name))
    }

    /// Whether the files hold each config that the cluster last rendered the pool from.
    pub fn completeness(&self, pool: &MachineConfigPool) -> Result<Exit> {
        if self.configs.iter().all(is_rendered) {
            return Err(Failure::usage(
                "the source has no MachineConfig to render from",
                SAVE_THEM,
            ));
        }
        let sources = pool.spec.configuration.iter().flat_map(|c| c.source.iter().flatten());
        let lacking = some_of(
            (sources.filter_map(|source| source.name.as_deref()))
                .filter(|name| self.named(name).is_none_or(is_stripped)),
        );
        if lacking.is_empty() {
            return Ok(Exit::Done);
        }
        terminal::tell(&format!(
            "warning: the cluster renders this pool from MachineConfigs that the source lacks, or \
             has without contents: {lacking}"
        ));
        Ok(Exit::Incomplete)
    }
}

/// Whether a dump has removed this generated config's contents. An intact one has at least
/// Ignition's version; only an unrendered one may have kernel arguments instead.
pub(super) fn is_stripped(config: &MachineConfig) -> bool {
    let ignition = config.spec.config.as_ref().and_then(Value::as_object);
    annotation(config, keys::GENERATED).is_some()
        && ignition.is_none_or(serde_json::Map::is_empty)
        && (is_rendered(config) || config.spec.kernel_arguments.iter().flatten().next().is_none())
}

/// Of two objects with one name the later wins, so that a second `-f` can override a dump.
fn all_of<T: DeserializeOwned>(objects: &[Value], kind: &str) -> Result<Vec<T>> {
    let mut by_name = BTreeMap::new();
    for object in objects.iter().filter(|object| object["kind"] == kind) {
        let name = object["metadata"]["name"].as_str().filter(|name| !name.is_empty());
        let unnamed = || Failure::usage(format!("a {kind} has no name"), "give it a metadata.name");
        by_name.insert(name.ok_or_else(unnamed)?, object);
    }
    by_name.into_values().map(typed).collect()
}

pub(super) fn typed<T: DeserializeOwned>(object: &Value) -> Result<T> {
    let mut tidy = object.clone();
    tidy_up(&mut tidy);
    // Upstream's manual prints the stream as a bare name.
    for part in ["/spec/osImageStream", "/status/osImageStream"] {
        if let Some(stream) = tidy.pointer_mut(part).filter(|stream| stream.is_string()) {
            *stream = if *stream == "" { Value::Null } else { json!({"name": stream}) };
        }
    }
    serde_path_to_error::deserialize(tidy).map_err(|error| {
        // The start of serde's message quotes the value, which may be a secret.
        let text = error.inner().to_string();
        let why = match text.rsplit_once(", expected ") {
            Some((_, "i32" | "i64")) => "expected a whole number, without quotes".into(),
            Some((_, expected)) => format!("expected {expected}"),
            None if text.starts_with("missing field") => text.clone(),
            None => "its value is not valid".into(),
        };
        let kind = object["kind"].as_str().unwrap_or_default();
        let cause = format!("{kind} {}: {}: {why}", name_of(object), error.path());
        Failure::usage(cause, "correct that field")
    })
}

/// Reads as the API server does: a null is an absent field or an empty label, and 420.0 is 420.
fn tidy_up(value: &mut Value) {
    match value {
        Value::Number(number) => {
            if let Some(Ok(whole)) = number.to_string().strip_suffix(".0").map(str::parse::<i64>) {
                *number = whole.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(tidy_up),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            for (name, value) in fields {
                match (&**name, value) {
                    ("labels" | "annotations" | "matchLabels", Value::Object(pairs)) => {
                        pairs.values_mut().for_each(to_text);
                    }
                    (_, value) => tidy_up(value),
                }
            }
        }
        _ => {}
    }
}

fn to_text(value: &mut Value) {
    *value = match value.take() {
        Value::Null => "".into(),
        text @ Value::String(_) => text,
        other => other.to_string().into(),
    };
}
