//! The workloads that come with OpenShift or GKE. Its own upgrades restart them and replace their
//! nodes, so their downtime and their local data only warn.

/// What follows `openshift-` in the namespaces of a default installation. Add-ons such as
/// `openshift-storage` and `openshift-logging` hold users' data, and are not among them.
const STOCK: [&str; 26] = [
    "apiserver",
    "authentication",
    "catalogd",
    "cloud",
    "cluster",
    "config",
    "console",
    "controller-manager",
    "dns",
    "etcd",
    "image-registry",
    "ingress",
    "insights",
    "kube",
    "machine",
    "marketplace",
    "monitoring",
    "multus",
    "network",
    "oauth-apiserver",
    "operator-controller",
    "operator-lifecycle-manager",
    "ovn-kubernetes",
    "route-controller-manager",
    "sdn",
    "service-ca",
];

/// Whether the namespace is one of the platform's own. A name in [`STOCK`] also covers longer ones, as
/// `dns` covers `openshift-dns-operator`.
pub(super) fn is_platform(namespace: &str) -> bool {
    let Some(name) = namespace.strip_prefix("openshift-") else {
        return namespace.starts_with("gke-managed-")
            || ["gmp-system", "gke-gmp-system"].contains(&namespace);
    };
    let is_of = |family: &&str| {
        name.strip_prefix(*family).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    };
    STOCK.iter().any(is_of) || name.ends_with("-infra") || name.ends_with("-csi-driver")
}
