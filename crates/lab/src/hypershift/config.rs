//! The documents in a pool's ConfigMaps, and which of them HyperShift and its Ignition server
//! refuse.

use anyhow::Result;
use serde_json::Value;

use crate::api::documents;
use crate::object::{items, namespace, text};
use crate::{Api, kind};

/// A list of ConfigMaps in a pool's spec.
pub(super) struct Source {
    field: &'static str,
    key: &'static str,
    kinds: &'static [&'static str],
}

pub(super) const CONFIG: Source = Source {
    field: "config",
    key: "config",
    kinds: &[
        "MachineConfig",
        "KubeletConfig",
        "ContainerRuntimeConfig",
        "ImageContentSourcePolicy",
        "ImageDigestMirrorSet",
        "ClusterImagePolicy",
    ],
};

pub(super) const TUNING: Source =
    Source { field: "tuningConfig", key: "tuning", kinds: &["Tuned", "PerformanceProfile"] };

impl Source {
    /// The documents, sorted, or the message of the condition that refuses them.
    pub async fn read(&self, api: &Api, pool: &Value) -> Result<Result<Vec<Value>, String>> {
        let mut all = Vec::new();
        for reference in items(&pool["spec"][self.field]) {
            let name = text(&reference["name"]);
            let key = format!("{}/{name}", namespace(pool));
            let Some(map) = api.find(kind::CONFIG_MAP, &key).await? else {
                return Ok(Err(format!("ConfigMap {name:?} not found")));
            };
            let is_known = |document: &Value| self.kinds.contains(&text(&document["kind"]));
            match documents(text(&map["data"][self.key])) {
                Ok(documents) if documents.iter().all(is_known) => all.extend(documents),
                _ => return Ok(Err(format!("configmap {name:?} failed validation"))),
            }
        }
        all.sort_by_cached_key(Value::to_string);
        Ok(Ok(all))
    }
}

pub(super) fn uses_runc(config: &[Value]) -> bool {
    config.iter().any(|it| it["spec"]["containerRuntimeConfig"]["defaultRuntime"] == "runc")
}

/// Why the Ignition server can make no payload of a config that HyperShift has accepted.
pub(super) fn payload_error(config: &[Value]) -> Option<String> {
    let version = |document: &Value| document["spec"]["config"]["ignition"]["version"].clone();
    let is_unknown =
        |version: &Value| version.as_str().is_some_and(|it| it != "2.2.0" && !it.starts_with("3."));
    let unknown = config.iter().map(version).find(is_unknown)?;
    Some(format!("failed to generate payload: unknown Ignition version {unknown}"))
}
