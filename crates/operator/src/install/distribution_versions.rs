//! The rights to set the versions of Cluster API's objects. They let the operator upgrade whole
//! clusters, so they are given only on request.

use osstream_core::distribution::TABLES;
use serde_json::{Value, json};

use super::{Installation, NAME};

const ROLE: &str = "osstream-distribution-versions";
const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) fn roles(installation: &Installation) -> [Value; 2] {
    let verbs = ["get", "list", "watch", "patch"];
    let versioned = ["clusters", "machinedeployments", "machinepools", "machines", "machinesets"];
    let object = |kind: &str| json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": {"name": ROLE}});
    let (mut role, mut binding) = (object("ClusterRole"), object("ClusterRoleBinding"));
    role["rules"] = json!([
        {"apiGroups": ["cluster.x-k8s.io"], "resources": versioned, "verbs": verbs},
        {"apiGroups": ["controlplane.cluster.x-k8s.io"], "resources": ["*"], "verbs": verbs},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [TABLES], "verbs": ["get"]},
    ]);
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": ROLE});
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "namespace": installation.namespace, "name": NAME}]);
    [role, binding]
}
