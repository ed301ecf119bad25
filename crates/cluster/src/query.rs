//! The resources that osstream uses, and paged lists of them.

use http::{Method, StatusCode};
use osstream_core::model::{Coverage, Key, Kind, Name};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::connection::Connection;
use crate::error::Error;

/// kubectl's page size: a few megabytes of pods, which neither side minds holding.
const PAGE: usize = 500;
/// How often a page is asked for again when the server is too busy to answer.
const BUSY_RETRIES: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resource {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

pub(crate) const fn resource(
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
) -> Resource {
    Resource { api_version, kind, plural }
}

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const HYPERSHIFT: &str = "hypershift.openshift.io/v1beta1";
const MACHINE_CONFIG: &str = "machineconfiguration.openshift.io/v1";

pub(crate) const NODES: Resource = resource("v1", "Node", "nodes");
pub(crate) const PODS: Resource = resource("v1", "Pod", "pods");
pub(crate) const SERVICES: Resource = resource("v1", "Service", "services");
pub(crate) const EVENTS: Resource = resource("v1", "Event", "events");
pub(crate) const BUDGETS: Resource =
    resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub(crate) const NAMESPACES: Resource = resource("v1", "Namespace", "namespaces");
pub(crate) const SECRETS: Resource = resource("v1", "Secret", "secrets");
pub(crate) const CONFIG_MAPS: Resource = resource("v1", "ConfigMap", "configmaps");
pub(crate) const VOLUMES: Resource = resource("v1", "PersistentVolume", "persistentvolumes");
pub(crate) const LEASES: Resource = resource("coordination.k8s.io/v1", "Lease", "leases");
pub(crate) const NODE_POOLS: Resource = resource(HYPERSHIFT, "NodePool", "nodepools");
pub(crate) const HOSTED_CLUSTERS: Resource =
    resource(HYPERSHIFT, "HostedCluster", "hostedclusters");
pub(crate) const OWN_POOLS: Resource = resource("osstream.dev/v1alpha1", "NodePool", "nodepools");
pub(crate) const MACHINE_CONFIG_POOLS: Resource =
    resource(MACHINE_CONFIG, "MachineConfigPool", "machineconfigpools");
pub(crate) const LAYERS: Resource = resource(MACHINE_CONFIG, "MachineOSConfig", "machineosconfigs");
pub(crate) const BUILDS: Resource = resource(MACHINE_CONFIG, "MachineOSBuild", "machineosbuilds");
pub(crate) const DEPLOYMENTS: Resource = resource("apps/v1", "Deployment", "deployments");
pub(crate) const AUTOSCALERS: Resource =
    resource("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
pub(crate) const CATALOGS: Resource = resource(MACHINE_CONFIG, "OSImageStream", "osimagestreams");
pub(crate) const CLUSTER_VERSIONS: Resource =
    resource("config.openshift.io/v1", "ClusterVersion", "clusterversions");
pub(crate) const CRDS: Resource =
    resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");

/// What decides whether pods can move, besides nodes.
pub(crate) const POD_RESOURCES: [(Resource, Kind); 13] = [
    (PODS, Kind::Pod),
    (BUDGETS, Kind::Budget),
    (DEPLOYMENTS, Kind::Workload),
    (resource("apps/v1", "ReplicaSet", "replicasets"), Kind::Workload),
    (resource("apps/v1", "StatefulSet", "statefulsets"), Kind::Workload),
    (resource("v1", "ReplicationController", "replicationcontrollers"), Kind::Workload),
    (resource("apps/v1", "DaemonSet", "daemonsets"), Kind::DaemonSet),
    (resource("batch/v1", "Job", "jobs"), Kind::Job),
    (resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims"), Kind::Claim),
    (VOLUMES, Kind::Volume),
    (resource("storage.k8s.io/v1", "StorageClass", "storageclasses"), Kind::StorageClass),
    (resource("storage.k8s.io/v1", "CSINode", "csinodes"), Kind::CsiNode),
    (NAMESPACES, Kind::Namespace),
];

/// What decides which pods go first, and whether one more is admitted.
pub(crate) const ADMISSION_RESOURCES: [(Resource, Option<Kind>); 8] = [
    (resource("v1", "ResourceQuota", "resourcequotas"), Some(Kind::Quota)),
    (resource("v1", "LimitRange", "limitranges"), Some(Kind::LimitRange)),
    (resource("v1", "ServiceAccount", "serviceaccounts"), Some(Kind::ServiceAccount)),
    (
        resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
        Some(Kind::PriorityClass),
    ),
    (
        resource(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
        Some(Kind::Hook),
    ),
    (
        resource(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
        Some(Kind::Hook),
    ),
    (resource(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies"), None),
    (resource("apiregistration.k8s.io/v1", "APIService", "apiservices"), None),
];

impl Resource {
    pub fn group(self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// As kubectl writes it: `pods`, `leases.coordination.k8s.io`.
    pub fn name(self) -> String {
        match self.group() {
            "" => self.plural.into(),
            group => format!("{}.{group}", self.plural),
        }
    }

    /// The collection, in one namespace or with `""` in all.
    pub fn path(self, namespace: &str) -> String {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        let scope = match namespace {
            "" => String::new(),
            namespace => format!("namespaces/{}/", escape(namespace)),
        };
        format!("/{root}/{}/{scope}{}", self.api_version, self.plural)
    }

    pub fn object_path(self, key: &Key) -> String {
        format!("{}/{}", self.path(&key.namespace), escape(&key.name))
    }
}

pub(crate) fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}

const RESERVED: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub resource: Resource,
    /// Empty for all.
    pub namespace: Name,
    /// Selectors, as query parameters that each start with `&`.
    filter: String,
}

/// How a list went.
pub(crate) struct Listing {
    pub coverage: Coverage,
    /// The version from which a watch continues.
    pub resource_version: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Query {
    pub fn all(resource: Resource) -> Self {
        Self::within(resource, "")
    }

    pub fn within(resource: Resource, namespace: &str) -> Self {
        Self { resource, namespace: namespace.into(), filter: String::new() }
    }

    pub fn named(self, name: &str) -> Self {
        self.with_field(&format!("metadata.name={name}"))
    }

    pub fn with_field(self, selector: &str) -> Self {
        Self { filter: format!("&fieldSelector={}", escape(selector)), ..self }
    }

    pub fn labelled(self, label: &str) -> Self {
        Self { filter: format!("&labelSelector={}", escape(label)), ..self }
    }

    pub fn url(&self, parameters: &str) -> String {
        format!("{}?{parameters}{}", self.resource.path(&self.namespace), self.filter)
    }

    /// Completes "you may not ...".
    pub fn describe(&self, verb: &str) -> String {
        match &*self.namespace {
            "" => format!("{verb} {}", self.resource.name()),
            namespace => format!("{verb} {} in namespace {namespace}", self.resource.name()),
        }
    }

    /// Calls `each` with the JSON of every object, from a consistent read of the API server.
    pub async fn list(
        &self,
        connection: &Connection,
        mut each: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<Listing, Error> {
        let ended = |coverage| Ok(Listing { coverage, resource_version: String::new() });
        let (mut parameters, mut retries) = (format!("limit={PAGE}"), 0);
        loop {
            let reply = connection.send(Method::GET, &self.url(&parameters), None).await?;
            match (reply.status, reply.retry_after) {
                (StatusCode::OK, _) => {}
                (StatusCode::NOT_FOUND, _) => return ended(Coverage::Absent),
                (StatusCode::FORBIDDEN, _) => return ended(Coverage::Forbidden),
                (_, Some(delay)) if retries < BUSY_RETRIES => {
                    retries += 1;
                    tokio::time::sleep(delay.min(std::time::Duration::from_secs(retries.into())))
                        .await;
                    continue;
                }
                _ => return Err(connection.refusal(&reply, &self.describe("list"))),
            }
            let page: Page =
                serde_json::from_slice(&reply.body).map_err(|_| Error::WrongCluster {
                    cluster: connection.label.clone(),
                    cause: "it does not answer as a Kubernetes API server".into(),
                })?;
            page.items.iter().flatten().try_for_each(|item| each(item.get().as_bytes()))?;
            let PageMetadata { resource_version, r#continue: next } = page.metadata;
            if next.is_empty() {
                return Ok(Listing { coverage: Coverage::Complete, resource_version });
            }
            parameters = format!("limit={PAGE}&continue={}", escape(&next));
        }
    }
}
