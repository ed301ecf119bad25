//! The field types from which each kind builds the struct for its manifest, and the metadata that
//! all kinds share.
//!
//! Manifests from Git have passed no schema. A field of the wrong type therefore counts as unset,
//! except for counts and taints, where a guess would change the plan.

use std::ops::Deref;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::json::{items, scalar, text};
use crate::model::{
    Amount, GitOpsOwner, Key, ManifestError, Name, NodePool, PoolApi, Taint, TaintEffect,
};

/// Reads a JSON object. Anything else gives the default.
pub(super) fn parse<T: Default + DeserializeOwned>(object: &Value) -> T {
    Some(object)
        .filter(|it| it.is_object())
        .and_then(|it| T::deserialize(it).ok())
        .unwrap_or_default()
}

/// A nested object.
#[derive(Default, Deserialize)]
#[serde(from = "Value", bound = "T: Default + DeserializeOwned")]
pub(super) struct Section<T>(T);

impl<T: Default + DeserializeOwned> From<Value> for Section<T> {
    fn from(value: Value) -> Self {
        Self(parse(&value))
    }
}

impl<T> Deref for Section<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A list of objects.
#[derive(Default, Deserialize)]
#[serde(from = "Value", bound = "T: Default + DeserializeOwned")]
pub(super) struct List<T>(pub Vec<T>);

impl<T: Default + DeserializeOwned> From<Value> for List<T> {
    fn from(value: Value) -> Self {
        Self(items(&value).map(parse).collect())
    }
}

/// A string. An empty one counts as unset.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Text(Option<Name>);

impl From<Value> for Text {
    fn from(value: Value) -> Self {
        Self(text(&value))
    }
}

impl Text {
    pub(super) fn get(&self) -> Option<Name> {
        self.0.clone()
    }

    pub(super) fn is(&self, other: &str) -> bool {
        self.0.as_deref() == Some(other)
    }

    pub(super) fn required(&self, field: &'static str) -> Result<Name, ManifestError> {
        self.get().ok_or(ManifestError::Missing(field))
    }
}

/// A string that hand-written YAML may leave unquoted, such as `true` or `1`.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Scalar(pub Option<Name>);

impl From<Value> for Scalar {
    fn from(value: Value) -> Self {
        Self(scalar(&value))
    }
}

/// A number of machines, checked when it is used so that the error can name the field.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Count(Option<Value>);

impl From<Value> for Count {
    fn from(value: Value) -> Self {
        Self(Some(value))
    }
}

impl Count {
    /// `None` if the field is absent. `null` counts as 0.
    pub(super) fn get(&self, field: &'static str) -> Result<Option<u32>, ManifestError> {
        let Some(value) = &self.0 else { return Ok(None) };
        match Amount::from_json(value) {
            Some(Amount::Count(count)) => Ok(Some(count)),
            None if value.is_null() => Ok(Some(0)),
            _ => Err(ManifestError::NotACount { field, value: value.to_string() }),
        }
    }

    pub(crate) fn or_zero(&self, field: &'static str) -> Result<u32, ManifestError> {
        Ok(self.get(field)?.unwrap_or(0))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TaintSpec {
    key: Text,
    value: Scalar,
    effect: Text,
}

impl TaintSpec {
    pub(super) fn model(&self) -> Result<Taint, ManifestError> {
        Ok(Taint {
            key: self.key.get().ok_or(ManifestError::TaintWithoutKey)?,
            value: self.value.0.clone().unwrap_or_default(),
            effect: (self.effect.0.as_deref().and_then(TaintEffect::parse))
                .ok_or(ManifestError::TaintEffect)?,
        })
    }
}

/// A pool with the manifest and the facts from its `metadata`. The kind fills in the rest.
pub(super) fn from_metadata(api: PoolApi, mut manifest: Value) -> Result<NodePool, ManifestError> {
    let metadata = &manifest["metadata"];
    let key = Key::new(
        text(&metadata["namespace"]).unwrap_or_default(),
        text(&metadata["name"]).ok_or(ManifestError::Missing("metadata.name"))?,
    );
    let last_manager = items(&metadata["managedFields"])
        .filter(|entry| entry["manager"] != "osstream" && !entry["fieldsV1"]["f:spec"].is_null())
        .max_by_key(|entry| entry["time"].as_str())
        .and_then(|entry| text(&entry["manager"]));
    let pool = NodePool {
        api,
        key,
        uid: text(&metadata["uid"]).unwrap_or_default(),
        generation: metadata["generation"].as_i64().unwrap_or(0),
        deleting: !metadata["deletionTimestamp"].is_null(),
        gitops: GitOpsOwner::from_metadata(metadata),
        last_manager,
        ..NodePool::default()
    };
    if let Some(Value::Object(metadata)) = manifest.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    Ok(NodePool { manifest, ..pool })
}
