//! From an object's kind to the code that reads it.

use std::sync::Arc;

use osstream_core::model::cluster_api::Role;
use osstream_core::model::{
    ClusterApiObject, Excerpt, ExcerptKind, KarpenterObject, NodePool, Object,
};
use osstream_encoding::text::without_bom;
use serde_json::Value;

use crate::error::{Error, Fault, FieldError};
use crate::intern::Interner;
use crate::wire::{self, Wire, cluster};
use crate::{host, kinds};

/// Decodes single objects, and shares what they have in common.
#[derive(Default)]
pub struct Decoder {
    interner: Interner,
}

/// An object, with the `resourceVersion` that tells which of two copies is newer.
pub(crate) struct Decoded {
    pub object: Object,
    pub revision: u64,
    /// Its status says that it has ready pods, which the source should then hold.
    pub has_ready_pods: bool,
}

impl Decoder {
    /// `None` for an object that osstream does not use. The JSON need not repeat its kind.
    pub fn decode(
        &mut self,
        api_version: &str,
        kind: &str,
        json: &[u8],
    ) -> Result<Option<Object>, Error> {
        // Only a live cluster is asked for Events, and only for those of reason FailedCreate.
        let event = |event: wire::Event| Ok(Object::FailedCreate(event.model().into()));
        let read =
            if kind == "Event" { convert(json, event) } else { self.read(api_version, kind, json) };
        match read {
            Ok(decoded) => Ok(decoded.map(|decoded| decoded.object)),
            Err(fault) => Err(live_error(fault)),
        }
    }

    pub(crate) fn read(
        &self,
        api_version: &str,
        kind: &str,
        json: &[u8],
    ) -> Result<Option<Decoded>, Fault> {
        if kinds::find(api_version, kind).is_none()
            && Role::of(api_version, kind).is_none()
            && ExcerptKind::find(kinds::group(api_version), kind).is_none()
        {
            return wire::validate(json).map(|()| None);
        }
        self.read_known(api_version, kind, json).map_err(|fault| wire::naming(kind, json, fault))
    }

    fn read_known(
        &self,
        api_version: &str,
        kind: &str,
        json: &[u8],
    ) -> Result<Option<Decoded>, Fault> {
        let shared = &self.interner;
        match kind {
            "Pod" => convert(json, |pod: wire::Pod| Ok(Object::Pod(shared.pod(pod.model()?)))),
            "Node" if kinds::group(api_version).is_empty() => {
                convert(json, |node: wire::Node| Ok(Object::Node(shared.node(node.model()?))))
            }
            _ if wire::WORKLOADS.contains(&kind) => convert(json, |workload: wire::Workload| {
                Ok(Object::Workload(shared.workload(workload.model(kind)?)))
            }),
            "PodDisruptionBudget" => convert(json, |budget: wire::Budget| {
                Ok(Object::Budget(budget.model(api_version)?.into()))
            }),
            "Service" => {
                convert(json, |service: wire::Service| Ok(Object::Service(service.model().into())))
            }
            _ if wire::API_EXTENSIONS.contains(&kind) => {
                convert(json, |extension: wire::ApiExtension| {
                    Ok(Object::ApiExtension(extension.model(kind)?.into()))
                })
            }
            "ResourceQuota" => {
                convert(json, |quota: wire::Quota| Ok(Object::Quota(quota.model().into())))
            }
            "LimitRange" => convert(json, |range: wire::LimitRange| {
                Ok(Object::LimitRange(range.model().into()))
            }),
            "PersistentVolumeClaim" => {
                convert(json, |claim: wire::Claim| Ok(Object::Claim(claim.model().into())))
            }
            "PersistentVolume" => {
                convert(json, |volume: wire::Volume| Ok(Object::Volume(volume.model()?.into())))
            }
            "StorageClass" => convert(json, |class: wire::StorageClass| {
                Ok(Object::StorageClass(class.model().into()))
            }),
            "CSINode" => {
                convert(json, |node: wire::CsiNode| Ok(Object::CsiNode(node.model().into())))
            }
            "Namespace" => convert(json, |namespace: cluster::Namespace| {
                Ok(Object::Namespace(namespace.model().into()))
            }),
            "HostedCluster" => convert(json, |hosted: cluster::HostedCluster| {
                Ok(Object::HostedCluster(hosted.model().into()))
            }),
            "ClusterVersion" => convert(json, |version: cluster::ClusterVersion| {
                Ok(Object::ClusterVersion(version.model().into()))
            }),
            "MachineConfigPool" => convert(json, |pool: wire::MachineConfigPool| {
                Ok(Object::MachineConfigPool(pool.model()?.into()))
            }),
            "OSImageStream" if wire::name(json)? == cluster::CATALOG => {
                convert(json, |catalog: cluster::Catalog| {
                    Ok(Object::StreamCatalog(catalog.model().into()))
                })
            }
            "CustomResourceDefinition" if wire::name(json)? == cluster::NODE_POOL_CRD => {
                convert(json, |crd: cluster::Crd| Ok(Object::NodePoolStreams(crd.streams())))
            }
            "OSImageStream" | "CustomResourceDefinition" => Ok(None),
            _ => untyped(kind, wire::typed_value(api_version, kind, json)?),
        }
    }
}

pub(crate) fn live_error(fault: Fault) -> Error {
    let fix = "look at the object with `kubectl get -o yaml`";
    Fault { line: None, fix, ..fault }.at("the cluster")
}

fn convert<W: Wire>(
    json: &[u8],
    model: impl FnOnce(W) -> Result<Object, FieldError>,
) -> Result<Option<Decoded>, Fault> {
    let wire: W = wire::parse(json)?;
    let metadata = wire.metadata();
    if metadata.name.is_empty() {
        // A manifest with `generateName` describes no object yet.
        let is_manifest = !metadata.generate_name.is_empty() && metadata.uid.is_empty();
        return if is_manifest {
            Ok(None)
        } else {
            Err(Fault::invalid("metadata.name is missing"))
        };
    }
    let revision = metadata.resource_version.parse().unwrap_or(0);
    let has_ready_pods = wire.has_ready_pods();
    Ok(Some(Decoded { object: model(wire).map_err(Fault::invalid)?, revision, has_ready_pods }))
}

pub(crate) fn cluster_api_object(mut value: Value) -> Result<Option<ClusterApiObject>, Fault> {
    let data = value.get_mut("data").and_then(Value::as_object_mut);
    for entry in data.into_iter().flat_map(|data| data.values_mut()) {
        if let Some(text) = entry.as_str() {
            *entry = without_bom(text).into();
        }
    }
    if Role::of_manifest(&value) == Some(Role::ImageFields)
        && let Some(Value::Object(data)) = value.get_mut("data")
    {
        for (key, table) in data {
            let Some(text) = table.as_str() else { continue };
            // As the operator reads it: any number of lists.
            let lists = crate::read::documents(text)
                .map_err(|cause| Fault::invalid(format!("data.{key}: {cause}")))?;
            *table = match lists.iter().find(|list| !list.is_array()) {
                Some(mistake) => mistake.clone(),
                None => lists.iter().filter_map(Value::as_array).flatten().cloned().collect(),
            };
        }
    }
    ClusterApiObject::from_manifest(value).map_err(Fault::invalid)
}

/// Kinds that a cluster has few of, and that are read from their whole manifest.
fn untyped(kind: &str, value: Value) -> Result<Option<Decoded>, Fault> {
    let revision = value["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
    let group = kinds::group(value["apiVersion"].as_str().unwrap_or_default());
    let object = if let Some(kind) = ExcerptKind::find(group, kind) {
        Excerpt::of(kind, &value).map(|excerpt| Object::Excerpt(excerpt.into()))
    } else if kind == "NodePool" {
        Some(Object::NodePool(NodePool::from_manifest(value).map_err(Fault::invalid)?.into()))
    } else if let Some(part) = KarpenterObject::of(&value) {
        Some(Object::Karpenter(part.into()))
    } else if Role::of_manifest(&value).is_some() {
        cluster_api_object(value)?.map(|part| Object::ClusterApi(part.into()))
    } else if let Some(record) = cluster::record(kind, &value) {
        Some(Object::Record(record.into()))
    } else {
        let facts = host::decode(kind, &value).map_err(Fault::invalid)?;
        facts.map(|facts| Object::Host(Arc::new(facts)))
    };
    Ok(object.map(|object| Decoded {
        object,
        revision: revision.unwrap_or(0),
        has_ready_pods: false,
    }))
}
