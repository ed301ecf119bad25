//! The kinds whose presence differs from cluster to cluster.

use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};
use osstream_api::{machine_configuration, v1alpha1};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

type GroupVersion = (&'static str, &'static str);

const OWN: GroupVersion = (v1alpha1::GROUP, "v1alpha1");
const MACHINE_CONFIGURATION: GroupVersion = (machine_configuration::GROUP, "v1");
const CONFIG: GroupVersion = ("config.openshift.io", "v1");

pub(crate) const BOOTC_STREAM: Kind = Kind::new(OWN, "BootcStream", "bootcstreams");
pub(crate) const CLUSTER_CATALOG: Kind =
    Kind::new(OWN, "ClusterStreamCatalog", "clusterstreamcatalogs");
pub(crate) const STREAM_CATALOG: Kind = Kind::new(OWN, "StreamCatalog", "streamcatalogs");
pub(crate) const MIGRATION: Kind = Kind::new(OWN, "Migration", "migrations");
pub(crate) const NODE_POOL: Kind = Kind::new(OWN, "NodePool", "nodepools");
pub(crate) const POOL_IMAGE: Kind = Kind::new(OWN, "PoolImage", "poolimages");
pub(crate) const OS_IMAGE_STREAM: Kind =
    Kind::new(MACHINE_CONFIGURATION, "OSImageStream", "osimagestreams");
pub(crate) const POOL: Kind =
    Kind::new(MACHINE_CONFIGURATION, "MachineConfigPool", "machineconfigpools");
pub(crate) const MACHINE_CONFIG: Kind =
    Kind::new(MACHINE_CONFIGURATION, "MachineConfig", "machineconfigs");
pub(crate) const RUNTIME_CONFIG: Kind =
    Kind::new(MACHINE_CONFIGURATION, "ContainerRuntimeConfig", "containerruntimeconfigs");
pub(crate) const CONFIG_NODE: Kind =
    Kind::new(MACHINE_CONFIGURATION, "MachineConfigNode", "machineconfignodes");
pub(crate) const OS_CONFIG: Kind =
    Kind::new(MACHINE_CONFIGURATION, "MachineOSConfig", "machineosconfigs");
pub(crate) const OS_BUILD: Kind =
    Kind::new(MACHINE_CONFIGURATION, "MachineOSBuild", "machineosbuilds");
pub(crate) const CONTROLLER_CONFIG: Kind =
    Kind::new(MACHINE_CONFIGURATION, "ControllerConfig", "controllerconfigs");
pub(crate) const CLUSTER_OPERATOR: Kind = Kind::new(CONFIG, "ClusterOperator", "clusteroperators");
pub(crate) const CLUSTER_VERSION: Kind = Kind::new(CONFIG, "ClusterVersion", "clusterversions");
pub(crate) const DIGEST_MIRROR_SET: Kind =
    Kind::new(CONFIG, "ImageDigestMirrorSet", "imagedigestmirrorsets");
pub(crate) const TAG_MIRROR_SET: Kind =
    Kind::new(CONFIG, "ImageTagMirrorSet", "imagetagmirrorsets");
pub(crate) const CONTENT_SOURCE_POLICY: Kind = Kind::new(
    ("operator.openshift.io", "v1alpha1"),
    "ImageContentSourcePolicy",
    "imagecontentsourcepolicies",
);
pub(crate) const HOSTED_CLUSTER: Kind =
    Kind::new(("hypershift.openshift.io", "v1beta1"), "HostedCluster", "hostedclusters");
/// Newest first.
pub(crate) const MACHINE_DEPLOYMENTS: [Kind; 2] = [
    Kind::new(("cluster.x-k8s.io", "v1beta2"), "MachineDeployment", "machinedeployments"),
    Kind::new(("cluster.x-k8s.io", "v1beta1"), "MachineDeployment", "machinedeployments"),
];

/// The kinds that a survey looks for.
pub(crate) const SURVEYED: [Kind; 22] = [
    BOOTC_STREAM,
    CLUSTER_CATALOG,
    STREAM_CATALOG,
    MIGRATION,
    POOL_IMAGE,
    OS_IMAGE_STREAM,
    POOL,
    MACHINE_CONFIG,
    RUNTIME_CONFIG,
    CONFIG_NODE,
    OS_CONFIG,
    OS_BUILD,
    CONTROLLER_CONFIG,
    CLUSTER_OPERATOR,
    CLUSTER_VERSION,
    DIGEST_MIRROR_SET,
    TAG_MIRROR_SET,
    CONTENT_SOURCE_POLICY,
    HOSTED_CLUSTER,
    NODE_POOL,
    MACHINE_DEPLOYMENTS[0],
    MACHINE_DEPLOYMENTS[1],
];

impl Kind {
    const fn new((group, version): GroupVersion, kind: &'static str, plural: &'static str) -> Self {
        Self { group, version, kind, plural }
    }

    pub fn api_version(self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    pub fn resource(self) -> ApiResource {
        ApiResource {
            group: self.group.into(),
            version: self.version.into(),
            api_version: self.api_version(),
            kind: self.kind.into(),
            plural: self.plural.into(),
        }
    }

    /// Every object of the kind, as plain JSON.
    pub fn api(self, client: &Client) -> Api<DynamicObject> {
        Api::all_with(client.clone(), &self.resource())
    }
}
