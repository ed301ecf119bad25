//! The few fields of manifests, indexes and image configurations that are read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Cause;
use crate::digest::Digest;

pub(crate) const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// An image's manifest or an index, in OCI's form or Docker's.
#[derive(Clone, Deserialize)]
pub(crate) struct Manifest {
    #[serde(rename = "schemaVersion")]
    schema_version: Option<u32>,
    pub config: Option<Descriptor>,
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
}

impl Manifest {
    pub fn is_schema_1(&self) -> bool {
        self.schema_version == Some(1)
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    pub media_type: Option<String>,
    pub artifact_type: Option<String>,
    pub annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

#[derive(Clone, Deserialize)]
struct Platform {
    architecture: String,
    os: String,
}

#[derive(Deserialize)]
pub(crate) struct Config {
    pub architecture: Option<String>,
    pub config: Option<RuntimeConfig>,
}

#[derive(Deserialize)]
pub(crate) struct RuntimeConfig {
    #[serde(rename = "Labels")]
    pub labels: Option<BTreeMap<String, String>>,
    #[serde(rename = "Env")]
    pub environment: Option<Vec<String>>,
}

/// Parser messages may quote the body, so only the position is passed on.
pub(crate) fn parse<T: DeserializeOwned>(what: &str, body: &[u8]) -> Result<T, Cause> {
    serde_json::from_slice(body).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        Cause::Invalid(format!("{what} is not valid at line {line}, column {column}"))
    })
}

/// Images use Go's names for architectures; hosts and boot images use the kernel's.
pub(crate) fn oci_architecture(name: &str) -> String {
    match name.to_ascii_lowercase().as_str() {
        "x86_64" => "amd64".into(),
        "aarch64" => "arm64".into(),
        other => other.into(),
    }
}

impl Descriptor {
    /// Attestations sit in an index as `unknown/unknown`.
    fn linux_architecture(&self) -> Option<&str> {
        self.platform.as_ref().filter(|p| p.os == "linux").map(|p| p.architecture.as_str())
    }
}

pub(crate) fn architectures(index: &[Descriptor]) -> Vec<String> {
    let mut names: Vec<_> =
        index.iter().filter_map(Descriptor::linux_architecture).map(str::to_owned).collect();
    names.sort();
    names.dedup();
    names
}

/// The entry of an index for an architecture. One that names no platform fits any.
pub(crate) fn choose<'a>(
    index: &'a [Descriptor],
    wanted: Option<&str>,
) -> Result<&'a Descriptor, Cause> {
    let name = wanted.unwrap_or("amd64");
    (index.iter().find(|entry| entry.linux_architecture() == Some(name)))
        .or_else(|| index.iter().find(|e| wanted.is_none() && e.linux_architecture().is_some()))
        .or_else(|| index.iter().find(|entry| entry.platform.is_none()))
        .ok_or_else(|| Cause::NoArchitecture { wanted: name.into(), present: architectures(index) })
}
