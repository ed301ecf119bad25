//! The agent's namespace, DaemonSet and rights. The agent is privileged, so it stays out of the
//! operator's namespace, which admits no such pod and holds the pull secrets.

use osstream_api::agent::{NAME, account_of};
use osstream_api::machine_configuration::{GROUP, node_annotation};
use osstream_api::policies;
use serde_json::{Value, json};

use super::Installation;

/// A Node with this label gets no pod: its agent is a systemd unit, or it is to have none.
const OPT_OUT: &str = "osstream.dev/no-agent-pod";
const HOST_ROOT: &str = "/rootfs";
/// In CEL, the list of the one node that the caller's token names.
const OWN_NODE: &str =
    "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])";

pub(super) fn all(installation: &Installation) -> Vec<Value> {
    let rbac = "rbac.authorization.k8s.io";
    let rule = |group: &str, resource: &str, verbs: &[&str]| json!({ "apiGroups": [group], "resources": [resource], "verbs": verbs });
    // The policies come first, so that the roles never hold without them.
    let mut objects = [own_node_policy(), own_account_policy()].concat();
    objects.extend([
        json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": { "namespace": NAME, "name": NAME },
        }),
        json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "ClusterRole",
            "metadata": { "name": NAME },
            "rules": [
                rule("", "nodes", &["get", "list", "watch", "patch"]),
                rule(GROUP, "machineconfignodes", &["get", "list", "watch"]),
                rule(GROUP, "machineconfignodes/status", &["update"]),
            ],
        }),
        json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": { "name": NAME },
            "roleRef": { "apiGroup": rbac, "kind": "ClusterRole", "name": NAME },
            "subjects": [{ "kind": "ServiceAccount", "namespace": NAME, "name": NAME }],
        }),
        json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "Role",
            "metadata": { "namespace": NAME, "name": NAME },
            "rules": [rule("", "serviceaccounts/token", &["create"])],
        }),
        json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "RoleBinding",
            "metadata": { "namespace": NAME, "name": NAME },
            "roleRef": { "apiGroup": rbac, "kind": "Role", "name": NAME },
            "subjects": [{ "kind": "ServiceAccount", "namespace": NAME, "name": NAME }],
        }),
        daemon_set(installation),
    ]);
    objects
}

pub(super) fn namespace() -> Value {
    let labels = json!({ "pod-security.kubernetes.io/enforce": "privileged" });
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAME, "labels": labels } })
}

/// Limits each agent to its own Node, which RBAC cannot express. The API server records the node in
/// a token that is bound to a pod or a Node, and this policy compares that with the object's name.
fn own_node_policy() -> [Value; 2] {
    let unchanged = |field: &str| format!("object.{field} == oldObject.{field}");
    let kept = |from: &str, to: &str| {
        format!(
            "variables.{from}.all(key, key in variables.own \
             || (key in variables.{to} && variables.{to}[key] == variables.{from}[key]))"
        )
    };
    let rest = ["?spec", "metadata.?labels", "metadata.?ownerReferences", "metadata.?finalizers"];
    let resources = |group: &str, resource: &str| {
        json!({
            "apiGroups": [group], "apiVersions": ["*"], "resources": [resource],
            "operations": ["UPDATE"],
        })
    };
    let policy = json!({
        "matchConstraints": {
            "resourceRules": [resources("", "nodes"), resources(GROUP, "machineconfignodes/status")],
        },
        "matchConditions": [is_an_agent()],
        "variables": [
            { "name": "own", "expression": json!(node_annotation::OF_AGENT).to_string() },
            { "name": "before", "expression": "oldObject.metadata.?annotations.orValue({})" },
            { "name": "after", "expression": "object.metadata.?annotations.orValue({})" },
        ],
        "validations": [
            {
                "expression": format!("request.name in {OWN_NODE}"),
                "message": "an agent may write only its own Node and MachineConfigNode, with a \
                    token that is bound to its pod or its Node",
                "reason": "Forbidden",
            },
            {
                "expression": format!(
                    "{} && {} && {}",
                    rest.map(unchanged).join(" && "),
                    kept("before", "after"),
                    kept("after", "before"),
                ),
                "message": "of its Node, an agent may change only its own annotations",
                "reason": "Forbidden",
            },
        ],
    });
    policies::bound("osstream-agent-keeps-to-its-node", policy, json!({}))
}

/// Limits each agent to the token of its own node's ServiceAccount, which reads its pool's configs.
fn own_account_policy() -> [Value; 2] {
    let policy = json!({
        "matchConstraints": { "resourceRules": [{
            "apiGroups": [""], "apiVersions": ["*"], "resources": ["serviceaccounts/token"],
            "operations": ["CREATE"],
        }] },
        "matchConditions": [is_an_agent()],
        "validations": [{
            "expression": format!("{OWN_NODE}.exists(node, request.name == '{}' + node)", account_of("")),
            "message": "an agent may ask only for the token of its own node's ServiceAccount",
            "reason": "Forbidden",
        }],
    });
    policies::bound("osstream-agent-keeps-to-its-account", policy, json!({}))
}

fn is_an_agent() -> Value {
    json!({
        "name": "is-an-agent",
        "expression": format!("request.userInfo.username == 'system:serviceaccount:{NAME}:{NAME}'"),
    })
}

fn daemon_set(installation: &Installation) -> Value {
    let labels = json!({ "app.kubernetes.io/name": NAME });
    let container = json!({
        "name": "agent",
        "image": installation.image,
        "command": ["osstream"],
        "args": ["agent", format!("--root={HOST_ROOT}")],
        "env": [super::workload::node_name()],
        "resources": { "requests": { "cpu": "10m", "memory": "32Mi" } },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": { "privileged": true, "runAsUser": 0, "readOnlyRootFilesystem": true },
        "volumeMounts": [
            { "name": "root", "mountPath": HOST_ROOT, "mountPropagation": "HostToContainer" },
        ],
    });
    let wanted = json!({ "matchExpressions": [{ "key": OPT_OUT, "operator": "DoesNotExist" }] });
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": { "namespace": NAME, "name": NAME },
        "spec": {
            "selector": { "matchLabels": labels },
            "template": {
                "metadata": { "labels": labels },
                "spec": {
                    "serviceAccountName": NAME,
                    // It must run on a node whose pod network is what the update broke.
                    "hostNetwork": true,
                    "hostPID": true,
                    "priorityClassName": "system-node-critical",
                    "nodeSelector": { "kubernetes.io/os": "linux" },
                    "affinity": { "nodeAffinity": {
                        "requiredDuringSchedulingIgnoredDuringExecution": {
                            "nodeSelectorTerms": [wanted],
                        },
                    } },
                    "tolerations": [{ "operator": "Exists" }],
                    "containers": [container],
                    "volumes": [{ "name": "root", "hostPath": { "path": "/" } }],
                },
            },
        },
    })
}
