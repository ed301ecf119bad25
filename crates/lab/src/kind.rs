//! The kinds that tests commonly use. Make any other with [`Kind::new`].

/// A kind of object, as the API server's paths spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const fn new(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, plural }
    }

    /// The path of `NAME` or `NAMESPACE/NAME`.
    pub fn path(self, key: &str) -> String {
        let (namespace, name) = key.split_once('/').unwrap_or(("", key));
        format!("{}/{name}", collection(self.api_version, self.plural, namespace))
    }
}

pub(crate) fn group_path(api_version: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{root}/{api_version}")
}

pub(crate) fn collection(api_version: &str, plural: &str, namespace: &str) -> String {
    match namespace {
        "" => format!("{}/{plural}", group_path(api_version)),
        _ => format!("{}/namespaces/{namespace}/{plural}", group_path(api_version)),
    }
}

pub const BUDGET: Kind = Kind::new("policy/v1", "poddisruptionbudgets");
pub const CLAIM: Kind = Kind::new("v1", "persistentvolumeclaims");
pub const CONFIG_MAP: Kind = Kind::new("v1", "configmaps");
pub const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "customresourcedefinitions");
pub const DAEMON_SET: Kind = Kind::new("apps/v1", "daemonsets");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "deployments");
pub const HOSTED_CLUSTER: Kind = Kind::new("hypershift.openshift.io/v1beta1", "hostedclusters");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "leases");
pub const MACHINE: Kind = Kind::new("cluster.x-k8s.io/v1beta1", "machines");
pub const NAMESPACE: Kind = Kind::new("v1", "namespaces");
pub const NODE: Kind = Kind::new("v1", "nodes");
pub const NODE_POOL: Kind = Kind::new("hypershift.openshift.io/v1beta1", "nodepools");
pub const POD: Kind = Kind::new("v1", "pods");
pub const QUOTA: Kind = Kind::new("v1", "resourcequotas");
pub const SECRET: Kind = Kind::new("v1", "secrets");
pub const SERVICE_ACCOUNT: Kind = Kind::new("v1", "serviceaccounts");
pub const STATEFUL_SET: Kind = Kind::new("apps/v1", "statefulsets");
pub const VOLUME: Kind = Kind::new("v1", "persistentvolumes");
