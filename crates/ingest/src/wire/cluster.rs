//! Objects that describe a cluster as a whole.

use std::sync::Arc;

use osstream_core::model::{self, Key, Name, StoredRecord, labels};
use osstream_core::stream::NODE_POOL_STREAMS;
use serde_json::Value;

use super::Metadata;
use super::meta::{Condition, NameOnly};
use super::scalar::{Flag, Text, names};

/// The name of the only OSImageStream that OpenShift reads.
pub const CATALOG: &str = "cluster";
pub const NODE_POOL_CRD: &str = "nodepools.hypershift.openshift.io";

wire! {
    struct Namespace { metadata: Metadata }

    struct HostedCluster { metadata: Metadata, spec: HostedSpec, status: HostedStatus }
    struct HostedSpec {
        #[serde(rename = "clusterID")]
        cluster_id: Text,
        release: Release,
        platform: Platform,
        fips: Flag,
        paused_until: Text,
    }
    struct Platform { aws: Region, azure: Region, gcp: Region, powervs: Region }
    struct Region { region: Text, location: Text }
    struct HostedStatus { version: VersionStatus, kubeconfig: NameOnly }

    struct ClusterVersion { metadata: Metadata, spec: VersionSpec, status: VersionStatus }
    struct VersionSpec {
        #[serde(rename = "clusterID")]
        cluster_id: Text,
    }
    struct VersionStatus { desired: Release, history: Vec<Update>, conditions: Vec<Condition> }
    struct Release { image: Text, version: Text }
    struct Update { state: Text, version: Text }

    struct Catalog { metadata: Metadata, spec: Streams, status: Streams }
    struct Streams { default_stream: Text, available_streams: Vec<NameOnly> }

    struct Crd { metadata: Metadata, spec: CrdSpec }
    struct CrdSpec { versions: Vec<CrdVersion> }
    struct CrdVersion { name: Text, storage: Flag, schema: Validation }
    struct Validation {
        #[serde(rename = "openAPIV3Schema")]
        root: Schema,
    }
    struct Schema { properties: Properties, r#enum: Vec<Text> }
    struct Properties {
        spec: Option<Box<Schema>>,
        os_image_stream: Option<Box<Schema>>,
        name: Option<Box<Schema>>,
    }
}

impl Namespace {
    pub fn model(&self) -> model::Namespace {
        let name = self.metadata.name.name();
        // The API server adds this label, which namespace selectors rely on; manifests lack it.
        let labels =
            self.metadata.labels.labels().with("kubernetes.io/metadata.name", name.clone());
        model::Namespace { name, labels }
    }
}

impl HostedCluster {
    pub fn model(&self) -> model::HostedCluster {
        let Self { metadata, spec, status } = self;
        let Platform { aws, azure, gcp, powervs } = &spec.platform;
        model::HostedCluster {
            key: metadata.key(),
            cluster_id: spec.cluster_id.given(),
            release_image: spec.release.image.name(),
            version: status.version.desired.version.given(),
            completed_version: (status.version.history.iter())
                .find(|update| update.state.is("Completed"))
                .and_then(|update| update.version.given()),
            paused_until: spec.paused_until.given(),
            region: [aws, azure, gcp, powervs]
                .into_iter()
                .find_map(|cloud| cloud.region.given().or_else(|| cloud.location.given())),
            fips: spec.fips.0,
            kubeconfig_secret: status.kubeconfig.name.given(),
        }
    }
}

impl ClusterVersion {
    pub fn model(&self) -> model::ClusterVersion {
        let status = &self.status;
        model::ClusterVersion {
            cluster_id: self.spec.cluster_id.given(),
            version: status.desired.version.given(),
            release_image: status.desired.image.given(),
            // The history runs from new to old.
            install_version: (status.history.iter().rfind(|update| update.state.is("Completed")))
                .and_then(|update| update.version.given()),
            upgrading: Condition::is_true(&status.conditions, "Progressing"),
        }
    }
}

impl Catalog {
    pub fn model(&self) -> model::StreamCatalog {
        model::StreamCatalog {
            default: self.status.default_stream.given().or(self.spec.default_stream.given()),
            available: self.status.available_streams.iter().map(|s| s.name.name()).collect(),
        }
    }
}

impl Crd {
    pub fn streams(&self) -> Arc<[Name]> {
        let versions = &self.spec.versions;
        let stored = versions.iter().find(|version| version.storage.0).or(versions.last());
        let field = stored.and_then(|version| {
            version.schema.root.properties.spec.as_ref()?.properties.os_image_stream.as_ref()
        });
        match field.map(|field| &field.properties.name) {
            None => Arc::default(),
            Some(Some(name)) if !name.r#enum.is_empty() => names(&name.r#enum).into(),
            Some(_) => NODE_POOL_STREAMS.map(Name::from).into(),
        }
    }
}

pub fn record(kind: &str, object: &Value) -> Option<StoredRecord> {
    let metadata = &object["metadata"];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    (kind == "ConfigMap" && !metadata["labels"][labels::MIGRATION].is_null()).then(|| {
        StoredRecord {
            key: Key::new(text(&metadata["namespace"]), text(&metadata["name"])),
            document: text(&object["data"][StoredRecord::DATA_KEY]),
        }
    })
}
