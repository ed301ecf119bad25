//! The rights that the providers of NodePools need. They are wide, so they are given only on request.

use serde_json::Value;

use super::rbac::{binding, object, rules_of};
use super::{Installation, Permission, Where};
use crate::drain;

const ROLE: &str = "osstream-node-pools";
const WRITE: &[&str] = &["get", "list", "create", "patch", "delete"];

const fn on(
    group: &'static str,
    resource: &'static str,
    verbs: &'static [&'static str],
) -> Permission {
    Permission::new(Where::Cluster, group, resource, verbs)
}

const EVERYWHERE: &[Permission] = &[
    on("", "configmaps", &["get", "list", "watch"]),
    on("", "nodes", &["get", "patch", "delete"]),
    on("apiextensions.k8s.io", "customresourcedefinitions", &["get"]),
    on("cluster.x-k8s.io", "clusters", &["get"]),
    on("cluster.x-k8s.io", "machines", Permission::WATCH),
    on("cluster.x-k8s.io", "machinesets", &["list"]),
    on("cluster.x-k8s.io", "machinedeployments", WRITE),
    // Each provider has its own kind of template, so they cannot be listed here.
    on("infrastructure.cluster.x-k8s.io", "*", WRITE),
    on("bootstrap.cluster.x-k8s.io", "*", &["get"]),
];

const BOOTSTRAP_TOKENS: &[Permission] = &[on("", "secrets", &["create", "delete"])];

pub(super) fn roles(installation: &Installation) -> Vec<Value> {
    let grant = |kind, namespace, rules| {
        let mut role = object(kind, namespace, ROLE);
        role["rules"] = rules;
        [role, binding(installation, namespace, kind, ROLE)]
    };
    [
        grant("ClusterRole", None, rules_of(EVERYWHERE.iter().chain(drain::PERMISSIONS))),
        grant("Role", Some("kube-system"), rules_of(BOOTSTRAP_TOKENS)),
    ]
    .concat()
}
