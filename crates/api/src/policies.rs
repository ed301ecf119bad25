//! The admission policies: those that protect the catalog on a cluster without the Machine Config
//! Operator, and those that keep a Migration within its author's rights.

use serde_json::{Value, json};

use crate::SINGLETON;
use crate::machine_configuration::GROUP;
use crate::v1alpha1::{self, MOST_HOOKS};

/// In CEL: the Machine Config Operator's controller has no more rights than an account that does not
/// exist, so that operator is not installed. An expression can learn nothing else of a cluster.
pub const WITHOUT_MCO: &str = "\
    !authorizer.serviceAccount('openshift-machine-config-operator', 'machine-config-controller')\
    .group('machineconfiguration.openshift.io').resource('controllerconfigs').check('list').allowed() \
    || authorizer.serviceAccount('openshift-machine-config-operator', 'nobody')\
    .group('machineconfiguration.openshift.io').resource('controllerconfigs').check('list').allowed()";

/// Each ValidatingAdmissionPolicy, followed by its binding.
///
/// With the `OSStreams` gate off there is no catalog to protect, and they admit everything. They
/// are not left out, because `kubectl apply` would leave those of an earlier install in force.
pub fn all(streams_on: bool) -> Vec<Value> {
    let mut both = [pool_names_available_stream(), catalog_cannot_be_deleted()];
    let (name, expression) = match streams_on {
        true => ("no-machine-config-operator", WITHOUT_MCO),
        false => ("os-streams-gate-is-on", "false"),
    };
    for [policy, _] in &mut both {
        policy["spec"]["matchConditions"] = json!([{ "name": name, "expression": expression }]);
    }
    // The API server looks for the catalog and its CRD before it evaluates `matchConditions`.
    // Where either is missing, failing closed would refuse every pool, even OpenShift's.
    both[0][0]["spec"]["failurePolicy"] = json!("Ignore");
    both.into_iter().flatten().collect()
}

/// An update that leaves a pool's stream unchanged always passes, so the pool can be paused or
/// repaired even after that stream has left the catalog.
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
    let binding = json!({ "paramRef": { "name": SINGLETON, "parameterNotFoundAction": "Allow" } });
    bound("osstream-pool-names-available-stream", policy, binding)
}

fn catalog_cannot_be_deleted() -> [Value; 2] {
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

/// The operator refuses a Migration that was created before these policies were.
pub const MIGRATION_POLICIES: [&str; 2] =
    ["osstream-migration-author", "osstream-migration-record"];

/// The label that names the account which the operator drives a record as.
const RUN_AS: &str = "osstream.dev/run-as";

/// The operator impersonates a Migration's ServiceAccount. So whoever writes the spec or the record
/// must be allowed to impersonate that account too.
pub fn for_migrations() -> Vec<Value> {
    let [author, record] = MIGRATION_POLICIES;
    let rules = |group: &str, resource: &str| {
        json!([{
            "apiGroups": [group], "apiVersions": ["*"], "resources": [resource],
            "operations": ["CREATE", "UPDATE"],
        }])
    };
    // One authorizer check uses a third of a CEL expression's cost limit, so each hook gets its own
    // expression in place of a loop.
    let of_hooks = (0..MOST_HOOKS).map(|at| {
        let job = format!("object.spec.hooks[{at}].job");
        let skip =
            format!("!has(object.spec.hooks) || size(object.spec.hooks) <= {at} || !has({job})");
        may_act_as(&format!("{job}.serviceAccountName"), &skip)
    });
    let own = may_act_as("object.spec.serviceAccountName", "false");
    let of_author = json!({
        "matchConstraints": { "resourceRules": rules(v1alpha1::GROUP, "migrations") },
        "matchConditions": [{
            "name": "spec-changes", "expression": "oldObject == null || object.spec != oldObject.spec",
        }],
        "validations": std::iter::once(own).chain(of_hooks).collect::<Vec<_>>(),
    });
    let labelled = |version: &str| {
        let account = format!("{version}.metadata.labels['{RUN_AS}']");
        let skip = format!(
            "{version} == null || !has({version}.metadata.labels) || !('{RUN_AS}' in {version}.metadata.labels)"
        );
        may_act_as(&account, &skip)
    };
    let of_record = json!({
        "matchConstraints": {
            "resourceRules": rules("", "configmaps"),
            "objectSelector": { "matchExpressions": [{ "key": RUN_AS, "operator": "Exists" }] },
        },
        "validations": [labelled("object"), labelled("oldObject")],
    });
    [bound(author, of_author, json!({})), bound(record, of_record, json!({}))].concat()
}

fn may_act_as(account: &str, unless: &str) -> Value {
    json!({
        "expression": format!(
            "{unless} || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + {account} \
             || authorizer.group('').resource('serviceaccounts').namespace(request.namespace)\
             .name({account}).check('impersonate').allowed()"
        ),
        "messageExpression": format!(
            "'the operator would act as ServiceAccount ' + string({account}) + ' for you, and you may not impersonate it'"
        ),
        "reason": "Forbidden",
    })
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
