//! The operator's namespace, pods and Service.

use osstream_core::model::labels::CONTROL_PLANE_ROLES;
use serde_json::{Value, json};

use super::{DEFAULT_NAMESPACE, Installation, NAME, PORT};
use crate::supervisor::SHUTDOWN_TIMEOUT;

/// The node under the leader is drained in every migration, so another replica stands by.
const REPLICAS: u32 = 2;
/// Time to free the Lease after the controllers have ended.
const SECONDS_TO_RESIGN: u64 = 10;
/// The `nonroot` user of distroless images.
const USER: u32 = 65532;

pub(super) fn namespace(installation: &Installation) -> Value {
    let mut metadata = json!({ "name": installation.namespace });
    // A namespace of the user's choosing may hold other pods, which this label could lock out.
    if installation.namespace == DEFAULT_NAMESPACE {
        metadata["labels"] = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
    }
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })
}

pub(super) fn pod_labels() -> Value {
    json!({ "app.kubernetes.io/name": NAME })
}

pub(super) fn node_name() -> Value {
    json!({ "name": "NODE_NAME", "valueFrom": { "fieldRef": { "fieldPath": "spec.nodeName" } } })
}

pub(super) fn deployment(installation: &Installation) -> Value {
    let mut security =
        json!({ "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } });
    // OpenShift gives each namespace its own user IDs, and refuses a pod that asks for another.
    if installation.standalone {
        security["runAsUser"] = json!(USER);
    }
    let probe = |path| json!({ "httpGet": { "path": path, "port": "http" }, "timeoutSeconds": 5 });
    let mut container = json!({
        "name": "operator",
        "image": installation.image,
        "command": ["osstream"],
        "args": [
            "operator",
            format!("--namespace={}", installation.namespace),
            format!("--listen=[::]:{PORT}"),
            format!("--feature-gates={}", installation.gates),
        ],
        "env": [node_name()],
        "ports": [{ "name": "http", "containerPort": PORT }],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": { "requests": { "cpu": "10m", "memory": "64Mi" } },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
    });
    if let (Some(image), Some(args)) =
        (&installation.builder_image, container["args"].as_array_mut())
    {
        args.push(format!("--builder-image={image}").into());
    }
    if let Some(args) = container["args"].as_array_mut() {
        args.extend(
            installation.allowed_urls.iter().map(|url| json!(format!("--allow-url={url}"))),
        );
    }
    if installation.standalone {
        super::ignition::add_to(&mut container, installation);
    }
    // The operator needs somewhere to run while it drains the only worker, or nothing would
    // uncordon that node.
    let tolerations = CONTROL_PLANE_ROLES
        .map(|role| json!({ "key": role, "operator": "Exists", "effect": "NoSchedule" }));
    // The API server warns of a selector that names the older label.
    let has_role = json!({ "key": CONTROL_PLANE_ROLES[0], "operator": "Exists" });
    let preferred = json!([{ "weight": 1, "preference": { "matchExpressions": [has_role] } }]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "namespace": installation.namespace, "name": NAME },
        "spec": {
            "replicas": REPLICAS,
            "selector": { "matchLabels": pod_labels() },
            "template": {
                "metadata": { "labels": pod_labels() },
                "spec": {
                    "serviceAccountName": NAME,
                    "nodeSelector": { "kubernetes.io/os": "linux" },
                    "tolerations": tolerations,
                    "affinity": { "nodeAffinity": {
                        "preferredDuringSchedulingIgnoredDuringExecution": preferred,
                    } },
                    "terminationGracePeriodSeconds": SHUTDOWN_TIMEOUT.as_secs() + SECONDS_TO_RESIGN,
                    "topologySpreadConstraints": [{
                        "maxSkew": 1,
                        "topologyKey": "kubernetes.io/hostname",
                        "whenUnsatisfiable": "ScheduleAnyway",
                        "labelSelector": { "matchLabels": pod_labels() },
                    }],
                    "securityContext": security,
                    "containers": [container],
                },
            },
        },
    })
}

pub(super) fn service(installation: &Installation) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "namespace": installation.namespace, "name": NAME, "labels": pod_labels() },
        "spec": {
            "selector": pod_labels(),
            "ports": [{ "name": "metrics", "port": PORT, "targetPort": "http" }],
        },
    })
}
