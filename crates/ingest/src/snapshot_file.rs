//! The file that `osstream snapshot` writes. Every later release must open it.
//!
//! It is gzipped JSON lines: a header, then for each cluster a marker and its objects, and an end
//! marker. The objects are as the API server sent them, less the fields that osstream does not
//! read.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use osstream_core::machine_template::ImageFields;
use osstream_core::model::cluster_api::Role;
use osstream_core::model::{
    Coverage, Excerpt, ExcerptKind, KarpenterObject, Key, Kind, Name, StoredRecord,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::collect::Raw;
use crate::error::{Error, Fault};
use crate::wire::{self, Wire, cluster};
use crate::{decode, host, kinds};

const API_VERSION: &str = "snapshot.osstream.dev/v1";
/// Raise it only for a change that an older reader would misread. New fields and kinds are not.
const VERSION: u64 = 1;

/// A line that is not an object of the cluster.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind")]
pub(crate) enum Marker {
    Snapshot {
        version: u64,
    },
    /// The objects up to the next marker belong to this cluster.
    Cluster {
        hosted: Option<Key>,
        coverage: BTreeMap<String, StoredCoverage>,
    },
    End,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum StoredCoverage {
    Complete,
    Partial(Vec<Name>),
    Absent,
    Forbidden,
}

impl Marker {
    pub fn read(raw: &Raw) -> Result<Option<Self>, Fault> {
        if kinds::group(raw.api_version) != kinds::group(API_VERSION) {
            return Ok(None);
        }
        match wire::parse(raw.json)? {
            Self::Snapshot { version } if version > VERSION => Err(Fault::refusal(
                format!("it is a snapshot of version {version}, and this release reads {VERSION}"),
                "upgrade osstream",
            )),
            marker => Ok(Some(marker)),
        }
    }

    fn line(&self) -> String {
        let mut marker = json!(self);
        marker["apiVersion"] = API_VERSION.into();
        format!("{marker}\n")
    }
}

pub(crate) fn coverage(stored: &BTreeMap<String, StoredCoverage>) -> BTreeMap<Kind, Coverage> {
    let read = |(kind, name): (Kind, &str)| {
        let coverage = match stored.get(name)? {
            StoredCoverage::Complete => Coverage::Complete,
            StoredCoverage::Partial(namespaces) => Coverage::Partial(namespaces.clone()),
            StoredCoverage::Absent => Coverage::Absent,
            StoredCoverage::Forbidden => Coverage::Forbidden,
        };
        Some((kind, coverage))
    };
    kinds::COVERED.into_iter().filter_map(read).collect()
}

/// Gathers live objects, compressed, until they are written.
#[derive(Default)]
pub struct SnapshotWriter {
    clusters: Vec<Section>,
    /// Where the machine templates that are added keep their image.
    pub image_fields: ImageFields,
}

struct Section {
    hosted: Option<Key>,
    coverage: BTreeMap<String, StoredCoverage>,
    objects: GzEncoder<Vec<u8>>,
}

impl SnapshotWriter {
    pub fn new() -> Self {
        Self::default()
    }

    /// What is added from now on belongs to this hosted cluster, its pools and their ConfigMaps
    /// included, or with `None` to the cluster itself.
    pub fn begin_cluster(&mut self, hosted: Option<Key>) {
        self.clusters.push(Section { hosted, coverage: BTreeMap::new(), objects: gzip() });
    }

    /// Adds the fields of the object that a plan needs. Kinds that osstream does not read are left
    /// out.
    pub fn add(&mut self, api_version: &str, kind: &str, json: &[u8]) -> Result<(), Error> {
        let trimmed = trimmed(api_version, kind, json, &self.image_fields);
        let trimmed =
            trimmed.map_err(|fault| decode::live_error(wire::naming(kind, json, fault)))?;
        let Some(Value::Object(mut fields)) = trimmed else { return Ok(()) };
        fields.insert("apiVersion".into(), api_version.into());
        fields.insert("kind".into(), kind.into());
        let line = format!("{}\n", Value::Object(fields));
        let written = self.section().objects.write_all(line.as_bytes());
        written.map_err(|error| Fault::from(error).at("the snapshot"))
    }

    pub fn coverage(&mut self, kind: Kind, coverage: Coverage) {
        let stored = match coverage {
            Coverage::Complete => StoredCoverage::Complete,
            Coverage::Partial(namespaces) => StoredCoverage::Partial(namespaces),
            Coverage::Absent => StoredCoverage::Absent,
            Coverage::Forbidden => StoredCoverage::Forbidden,
        };
        if let Some((_, name)) = kinds::COVERED.iter().find(|(known, _)| *known == kind) {
            self.section().coverage.insert((*name).into(), stored);
        }
    }

    /// Replaces the file in one step, readable by its owner alone. `-` is standard output.
    pub fn write(self, path: &Path) -> Result<(), Error> {
        let write = || {
            // A pipe or a device must be written to, not replaced.
            if path == Path::new("-") {
                return self.write_to(&mut io::stdout().lock());
            } else if path.metadata().is_ok_and(|found| !found.is_file()) {
                return self.write_to(&mut std::fs::File::create(path)?);
            }
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            let mut file = tempfile::NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
            self.write_to(&mut file)?;
            file.as_file().sync_all()?;
            file.persist(path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|error| {
            let fix = "name a file in a folder that exists and that you can write to";
            Fault::new(format!("cannot be written: {}", error.kind()), fix)
                .at(&path.to_string_lossy())
        })
    }

    /// gzip streams may follow one another, so the sections need no second compression.
    fn write_to(self, out: &mut dyn Write) -> io::Result<()> {
        let packed = |marker: Marker| {
            let mut encoder = gzip();
            encoder.write_all(marker.line().as_bytes())?;
            encoder.finish()
        };
        out.write_all(&packed(Marker::Snapshot { version: VERSION })?)?;
        for Section { hosted, coverage, objects } in self.clusters {
            out.write_all(&packed(Marker::Cluster { hosted, coverage })?)?;
            out.write_all(&objects.finish()?)?;
        }
        out.write_all(&packed(Marker::End)?)?;
        out.flush()
    }

    fn section(&mut self) -> &mut Section {
        if self.clusters.is_empty() {
            self.begin_cluster(None);
        }
        let last = self.clusters.len() - 1;
        &mut self.clusters[last]
    }
}

fn gzip() -> GzEncoder<Vec<u8>> {
    GzEncoder::new(Vec::new(), Compression::default())
}

fn trimmed(
    api_version: &str,
    kind: &str,
    json: &[u8],
    fields: &ImageFields,
) -> Result<Option<Value>, Fault> {
    fn through<W: Wire>(json: &[u8]) -> Result<Option<Value>, Fault> {
        wire::parse::<W>(json).map(|wire| Some(json!(wire)))
    }
    match kind {
        _ if let Some(kind) = ExcerptKind::find(kinds::group(api_version), kind) => {
            Ok(Excerpt::of(kind, &wire::parse(json)?).as_ref().map(as_manifest))
        }
        _ if kinds::find(api_version, kind).is_none() && Role::of(api_version, kind).is_none() => {
            Ok(None)
        }
        "Pod" => {
            let mut pod: wire::Pod = wire::parse(json)?;
            pod.spec.forget_commands();
            Ok(Some(json!(pod)))
        }
        "Node" if kinds::group(api_version).is_empty() => through::<wire::Node>(json),
        _ if wire::WORKLOADS.contains(&kind) => {
            let mut workload: wire::Workload = wire::parse(json)?;
            workload.spec.template.iter_mut().for_each(|it| it.spec.forget_commands());
            Ok(Some(json!(workload)))
        }
        "PodDisruptionBudget" => through::<wire::Budget>(json),
        "Service" => through::<wire::Service>(json),
        _ if wire::API_EXTENSIONS.contains(&kind) => through::<wire::ApiExtension>(json),
        "ResourceQuota" => through::<wire::Quota>(json),
        "LimitRange" => through::<wire::LimitRange>(json),
        "PersistentVolumeClaim" => through::<wire::Claim>(json),
        "PersistentVolume" => through::<wire::Volume>(json),
        "StorageClass" => through::<wire::StorageClass>(json),
        "CSINode" => through::<wire::CsiNode>(json),
        "Namespace" => through::<cluster::Namespace>(json),
        "HostedCluster" => through::<cluster::HostedCluster>(json),
        "ClusterVersion" => through::<cluster::ClusterVersion>(json),
        "MachineConfigPool" => through::<wire::MachineConfigPool>(json),
        "CustomResourceDefinition" if wire::name(json)? != cluster::NODE_POOL_CRD => Ok(None),
        "CustomResourceDefinition" => through::<cluster::Crd>(json),
        // A pool is cloned from its manifest, and `streams` prints the catalog whole.
        "NodePool" | "OSImageStream" => Ok(Some(without_secrets(wire::parse(json)?))),
        _ => {
            let value = wire::typed_value(api_version, kind, json)?;
            if let Some(part) = KarpenterObject::of(&value) {
                return Ok(Some(without_secrets(part.without_secrets())));
            } else if Role::of_manifest(&value).is_some() {
                let part = decode::cluster_api_object(value)?;
                return Ok(part.map(|part| without_secrets(part.without_secrets(fields))));
            }
            Ok(match cluster::record(kind, &value) {
                Some(record) => Some(json!({
                    "metadata": without_secrets(value)["metadata"],
                    "data": {StoredRecord::DATA_KEY: record.document},
                })),
                None => host::for_snapshot(kind, value),
            })
        }
    }
}

/// An object with nothing but the excerpt's fields, from which the same excerpt is read.
fn as_manifest(Excerpt { object, fields, .. }: &Excerpt) -> Value {
    let mut manifest = json!({"metadata": {"namespace": object.namespace, "name": object.name}});
    for (path, value) in fields.iter() {
        *path.split('.').fold(&mut manifest, |parent, step| &mut parent[step]) = json!(value);
    }
    manifest
}

/// Drops unknown annotations, the only part of these manifests that may hold arbitrary data.
fn without_secrets(mut object: Value) -> Value {
    const KEPT: [&str; 4] =
        ["hypershift.openshift.io/", "osstream.dev/", "argocd.argoproj.io/", "cluster.x-k8s.io/"];
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| KEPT.iter().any(|prefix| key.starts_with(prefix)));
    }
    if let Some(Value::Array(managers)) = object.pointer_mut("/metadata/managedFields") {
        managers.iter_mut().for_each(|entry| *entry = json!({"manager": entry["manager"]}));
    }
    object
}
