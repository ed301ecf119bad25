//! Makes a standalone installation fail on a cluster that has the Machine Config Operator.
//!
//! `kubectl apply` goes on after an error, so each object must be refused. An admission policy takes
//! a second to come into force, by when the CRDs would be replaced. A webhook is in force at once.
//! This one has no server, so it refuses whatever it matches, and the error shows its name.

use osstream_api::policies::WITHOUT_MCO;
use serde_json::{Value, json};

use super::{Installation, PART_OF};

pub(super) fn webhook(installation: &Installation) -> Value {
    let replaces_a_foreign_crd = format!(
        "request.resource.resource == 'customresourcedefinitions' && oldObject != null \
         && oldObject.metadata.?labels[?'{PART_OF}'].orValue('') != 'osstream'"
    );
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": { "name": "osstream-standalone" },
        "webhooks": [{
            "name": "standalone-is-not-for-clusters-with-the-machine-config-operator.osstream.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "clientConfig": {
                "service": { "namespace": installation.namespace, "name": "leave-out-standalone" },
            },
            "objectSelector": { "matchLabels": { PART_OF: "osstream" } },
            "rules": [{
                "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"],
                "operations": ["CREATE", "UPDATE"],
            }],
            "matchConditions": [{
                "name": "another-operator-owns-the-pools",
                "expression": format!("({replaces_a_foreign_crd}) || !({WITHOUT_MCO})"),
            }],
        }],
    })
}
