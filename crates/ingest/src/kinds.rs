//! The kinds that osstream reads, and what dumps call them.

use osstream_core::boot_image::PLAIN_METADATA;
use osstream_core::model::{Kind, karpenter};

use crate::host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// Its plural, then other names that dumps give its files and folders.
    names: &'static [&'static str],
    pub covers: Option<Kind>,
    pub namespaced: bool,
}

const fn cluster(
    api_version: &'static str,
    kind: &'static str,
    names: &'static [&'static str],
    covers: Option<Kind>,
) -> Resource {
    Resource { api_version, kind, names, covers, namespaced: false }
}

const fn namespaced(
    api_version: &'static str,
    kind: &'static str,
    names: &'static [&'static str],
    covers: Option<Kind>,
) -> Resource {
    Resource { api_version, kind, names, covers, namespaced: true }
}

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const HYPERSHIFT: &str = "hypershift.openshift.io/v1beta1";
const MACHINE_CONFIG: &str = "machineconfiguration.openshift.io/v1";
const STORAGE: &str = "storage.k8s.io/v1";

#[rustfmt::skip]
const RESOURCES: &[Resource] = &[
    namespaced("v1", "Pod", &["pods", "pod"], Some(Kind::Pod)),
    namespaced("apps/v1", "ReplicaSet", &["replicasets"], Some(Kind::Workload)),
    namespaced("apps/v1", "Deployment", &["deployments"], Some(Kind::Workload)),
    namespaced("apps/v1", "StatefulSet", &["statefulsets"], Some(Kind::Workload)),
    namespaced("v1", "ReplicationController", &["replicationcontrollers", "replication-controllers"], Some(Kind::Workload)),
    namespaced("apps/v1", "DaemonSet", &["daemonsets"], Some(Kind::DaemonSet)),
    namespaced("batch/v1", "Job", &["jobs"], Some(Kind::Job)),
    namespaced("policy/v1", "PodDisruptionBudget", &["poddisruptionbudgets", "pod-disruption-budgets", "pdbs"], Some(Kind::Budget)),
    namespaced("v1", "PersistentVolumeClaim", &["persistentvolumeclaims", "pvcs"], Some(Kind::Claim)),
    namespaced("v1", "Service", &["services"], Some(Kind::Service)),
    namespaced("v1", "ResourceQuota", &["resourcequotas", "resource-quota"], Some(Kind::Quota)),
    namespaced("v1", "LimitRange", &["limitranges"], Some(Kind::LimitRange)),
    namespaced("v1", "ServiceAccount", &["serviceaccounts"], Some(Kind::ServiceAccount)),
    cluster("scheduling.k8s.io/v1", "PriorityClass", &["priorityclasses"], Some(Kind::PriorityClass)),
    cluster(ADMISSION, "ValidatingAdmissionPolicy", &["validatingadmissionpolicies"], None),
    cluster(ADMISSION, "ValidatingWebhookConfiguration", &["validatingwebhookconfigurations"], Some(Kind::Hook)),
    cluster(ADMISSION, "MutatingWebhookConfiguration", &["mutatingwebhookconfigurations"], Some(Kind::Hook)),
    cluster("apiregistration.k8s.io/v1", "APIService", &["apiservices"], None),
    namespaced("v1", "ConfigMap", &["configmaps"], None),
    namespaced(HYPERSHIFT, "NodePool", &["nodepools"], None),
    namespaced(HYPERSHIFT, "HostedCluster", &["hostedclusters"], None),
    namespaced("osstream.dev/v1alpha1", "NodePool", &[], None),
    namespaced("cluster.x-k8s.io/v1beta2", "MachineDeployment", &["machinedeployments"], None),
    cluster("osstream.dev/v1alpha1", "ClusterStreamCatalog", &["clusterstreamcatalogs"], None),
    namespaced("osstream.dev/v1alpha1", "StreamCatalog", &["streamcatalogs"], None),
    cluster("v1", "Node", &["nodes", "node"], Some(Kind::Node)),
    cluster("v1", "Namespace", &["namespaces"], Some(Kind::Namespace)),
    cluster("v1", "PersistentVolume", &["persistentvolumes", "pvs"], Some(Kind::Volume)),
    cluster(STORAGE, "StorageClass", &["storageclasses", "storage-classes"], Some(Kind::StorageClass)),
    cluster(STORAGE, "CSINode", &["csinodes"], Some(Kind::CsiNode)),
    cluster(MACHINE_CONFIG, "MachineConfigPool", &["machineconfigpools"], None),
    cluster(MACHINE_CONFIG, "OSImageStream", &["osimagestreams"], None),
    cluster("config.openshift.io/v1", "ClusterVersion", &["clusterversions", "version"], None),
    cluster("apiextensions.k8s.io/v1", "CustomResourceDefinition", &["customresourcedefinitions", "custom-resource-definitions"], None),
    cluster("v1", PLAIN_METADATA, &[], None),
];

static KARPENTER: [karpenter::Resource; 5] = {
    let [ec2, aks, kwok] = karpenter::CLASSES;
    [karpenter::NODE_POOLS, karpenter::CLAIMS, ec2, aks, kwok]
};

fn all() -> impl Iterator<Item = Resource> {
    let host = host::KINDS.iter().map(|(api_version, kind, plural)| {
        cluster(api_version, kind, std::slice::from_ref(plural), None)
    });
    let karpenter = KARPENTER.iter().map(|(api_version, kind, plural)| {
        // By its name alone, a file of NodePools is taken for HyperShift's.
        let names = if *kind == "NodePool" { &[] } else { std::slice::from_ref(plural) };
        cluster(api_version, kind, names, None)
    });
    RESOURCES.iter().copied().chain(host).chain(karpenter)
}

/// Kinds repeat across groups: OpenShift has a `Node` of its own, Karpenter a `NodePool`.
pub fn find(api_version: &str, kind: &str) -> Option<Resource> {
    all().find(|known| {
        known.kind == kind
            && (api_version.is_empty() || group(known.api_version) == group(api_version))
    })
}

pub fn by_file_name(name: &str) -> Option<Resource> {
    all().find(|known| known.names.contains(&name))
}

pub fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The kinds whose coverage is tracked, under the names that snapshot files give them.
pub const COVERED: [(Kind, &str); 17] = [
    (Kind::Node, "nodes"),
    (Kind::Pod, "pods"),
    (Kind::Budget, "budgets"),
    (Kind::Claim, "claims"),
    (Kind::Volume, "volumes"),
    (Kind::StorageClass, "storageClasses"),
    (Kind::CsiNode, "csiNodes"),
    (Kind::Namespace, "namespaces"),
    (Kind::Workload, "workloads"),
    (Kind::DaemonSet, "daemonSets"),
    (Kind::Job, "jobs"),
    (Kind::Service, "services"),
    (Kind::Quota, "quotas"),
    (Kind::LimitRange, "limitRanges"),
    (Kind::ServiceAccount, "serviceAccounts"),
    (Kind::PriorityClass, "priorityClasses"),
    (Kind::Hook, "webhooks"),
];

pub fn is_namespaced(kind: Kind) -> bool {
    RESOURCES.iter().any(|known| known.covers == Some(kind) && known.namespaced)
}
