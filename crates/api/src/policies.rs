//! The admission policies that guard the catalog on a cluster without the Machine Config Operator.

use serde_json::{Value, json};

use crate::SINGLETON;
use crate::machine_configuration::GROUP;

/// Each ValidatingAdmissionPolicy, followed by its binding.
///
/// With the `OSStreams` gate off there is no catalog to guard, and they admit everything. They
/// are not left out, because `kubectl apply` would leave those of an earlier install in force.
pub fn all(streams_on: bool) -> Vec<Value> {
    let mut both = [pool_names_available_stream(), catalog_stays()];
    if !streams_on {
        for [policy, binding] in &mut both {
            policy["spec"]["matchConditions"] =
                json!([{ "name": "os-streams-gate-is-on", "expression": "false" }]);
            // The catalog is looked for before that condition is.
            if let Some(action) = binding.pointer_mut("/spec/paramRef/parameterNotFoundAction") {
                *action = json!("Allow");
            }
        }
    }
    both.into_iter().flatten().collect()
}

/// A pool that keeps the stream it has always passes, so it can be paused or repaired even after
/// that stream has left the catalog.
fn pool_names_available_stream() -> [Value; 2] {
    let policy = json!({
        "paramKind": { "apiVersion": format!("{GROUP}/v1"), "kind": "OSImageStream" },
        "matchConstraints": matching("machineconfigpools", &["CREATE", "UPDATE"]),
        "variables": [
            { "name": "wanted", "expression": "object.?spec.?osImageStream.?name.orValue('')" },
            {
                "name": "before",
                "expression": "oldObject == null ? '' : oldObject.?spec.?osImageStream.?name.orValue('')",
            },
            {
                "name": "available",
                "expression": "params.?status.?availableStreams.orValue([]).map(s, string(s.name))",
            },
        ],
        "validations": [{
            "expression": "variables.wanted == '' || variables.wanted == variables.before \
                || variables.wanted in variables.available",
            "messageExpression": "'the catalog has no stream ' + string(variables.wanted) + '; ' + \
                (size(variables.available) == 0 ? 'it is still empty' : 'choose one of: ' + variables.available.join(', '))",
            "reason": "Invalid",
        }],
    });
    let binding = json!({ "paramRef": { "name": SINGLETON, "parameterNotFoundAction": "Deny" } });
    bound("osstream-pool-names-available-stream", policy, binding)
}

fn catalog_stays() -> [Value; 2] {
    let policy = json!({
        "matchConstraints": matching("osimagestreams", &["DELETE"]),
        "validations": [{
            "expression": "false",
            "message": "every pool takes its image from this catalog, so it stays until osstream is uninstalled",
            "reason": "Forbidden",
        }],
    });
    bound("osstream-catalog-stays", policy, json!({}))
}

fn matching(resource: &str, operations: &[&str]) -> Value {
    json!({ "resourceRules": [{
        "apiGroups": [GROUP],
        "apiVersions": ["*"],
        "resources": [resource],
        "operations": operations,
    }] })
}

/// A policy that denies, and its binding.
pub fn bound(name: &str, mut policy: Value, mut binding: Value) -> [Value; 2] {
    policy["failurePolicy"] = json!("Fail");
    binding["policyName"] = json!(name);
    binding["validationActions"] = json!(["Deny"]);
    [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(
        |(kind, spec)| {
            json!({
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "metadata": { "name": name },
                "spec": spec,
            })
        },
    )
}
