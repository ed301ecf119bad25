//! The Ignition endpoint's part of an installation.

use serde_json::{Value, json};

use super::Installation;
use super::workload::pod_labels;
use crate::ignition::{NAME, PORT};

const PORT_NAME: &str = "ignition";

pub(super) fn add_to(container: &mut Value, installation: &Installation) {
    let args = [
        Some(format!("--listen-ignition=[::]:{PORT}")),
        installation.ignition_url.as_ref().map(|url| format!("--ignition-url={url}")),
        (installation.ignition_tls_secret.as_ref())
            .map(|name| format!("--ignition-tls-secret={name}")),
    ];
    if let Value::Array(present) = &mut container["args"] {
        present.extend(args.into_iter().flatten().map(Value::from));
    }
    if let Value::Array(ports) = &mut container["ports"] {
        ports.push(json!({ "name": PORT_NAME, "containerPort": PORT }));
    }
}

/// It names no type, so that an administrator's choice of one survives the next apply.
pub(super) fn service(installation: &Installation) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "namespace": installation.namespace, "name": NAME },
        "spec": {
            "selector": pod_labels(),
            "ports": [{ "name": "https", "port": PORT, "targetPort": PORT_NAME }],
        },
    })
}
