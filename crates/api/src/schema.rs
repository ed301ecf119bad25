//! Constraints that several fields share, for `#[schemars(transform = ...)]`.

use schemars::Schema;
use serde_json::{Value, json};

const MAX_SUBDOMAIN: u32 = 253;
/// The longest repository name, with a digest and their separators, as OpenShift counts it.
pub(crate) const MAX_IMAGE: u32 = 447;

/// A registry host as OpenShift's schemas see one: at least one dot.
const HOST: &str = r"([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+";
const PORT: &str = "(:[0-9]{2,5})?";

/// Adds a CEL rule to those that the field already has.
pub(crate) fn rule(schema: &mut Schema, rule: &str, message: &str) {
    let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([]));
    if let Value::Array(rules) = rules {
        rules.push(json!({ "rule": rule, "message": message }));
    }
}

fn set(schema: &mut Schema, key: &str, value: impl Into<Value>) {
    schema.insert(key.into(), value.into());
}

pub(crate) fn subdomain(schema: &mut Schema) {
    set(schema, "maxLength", MAX_SUBDOMAIN);
    rule(
        schema,
        "!format.dns1123Subdomain().validate(self).hasValue()",
        "use lower-case letters, digits, '-' and '.', with a letter or digit at each end",
    );
}

pub(crate) fn required_subdomain(schema: &mut Schema) {
    set(schema, "minLength", 1);
    subdomain(schema);
}

/// An image by digest, in the narrow form that OpenShift's kinds can hold.
pub(crate) fn pinned_image(schema: &mut Schema) {
    pinned_image_on(schema, HOST);
}

pub(crate) fn pinned_image_or_local(schema: &mut Schema) {
    pinned_image_on(schema, &format!("(localhost|{HOST})"));
}

fn pinned_image_on(schema: &mut Schema, host: &str) {
    set(schema, "minLength", 1);
    set(schema, "maxLength", MAX_IMAGE);
    rule(
        schema,
        "self.matches('^[^@]*@sha256:[a-f0-9]{64}$')",
        "pin the image by digest: NAME@sha256: and 64 lower-case hex digits",
    );
    rule(
        schema,
        &format!("self.matches(r'^{host}{PORT}/([a-zA-Z0-9_-]{{0,61}}/)?[a-zA-Z0-9_.-]*(@|$)')"),
        "write the image as HOST[:PORT]/[NAMESPACE/]NAME, with a dot in the host and no tag",
    );
}

/// Where a build is pushed: an image by tag, perhaps in a registry Service of the cluster.
pub(crate) fn push_target(schema: &mut Schema) {
    set(schema, "minLength", 1);
    set(schema, "maxLength", MAX_IMAGE);
    let external = format!("{HOST}{PORT}(/[a-zA-Z0-9_-]{{1,61}})*/[a-zA-Z0-9_.-]+:[a-zA-Z0-9_.-]+");
    let service = r"[^.]+\.[^.]+\.svc:[0-9]+/[^/]+/[^/]+:[^/]+";
    rule(
        schema,
        &format!("self.matches(r'^({external}|{service})$')"),
        "write the image as HOST[:PORT]/[PATH/]NAME:TAG, with a dot in the host",
    );
}

pub(crate) fn never_lower(schema: &mut Schema) {
    rule(schema, "self >= oldSelf", "can only rise");
}

pub(crate) fn immutable(schema: &mut Schema) {
    rule(schema, "self == oldSelf", "cannot be changed");
}

/// A list that server-side apply replaces whole.
pub(crate) fn atomic_list(schema: &mut Schema) {
    set(schema, "x-kubernetes-list-type", "atomic");
}

pub(crate) fn atomic_map(schema: &mut Schema) {
    set(schema, "x-kubernetes-map-type", "atomic");
}

/// A list whose items are told apart by these fields.
pub(crate) fn keyed_by(keys: &'static [&'static str]) -> impl FnMut(&mut Schema) {
    move |schema| {
        set(schema, "x-kubernetes-list-type", "map");
        set(schema, "x-kubernetes-list-map-keys", keys);
    }
}

/// Any JSON object, stored as it is given.
pub(crate) fn any_object(_: &mut schemars::SchemaGenerator) -> Schema {
    schemars::json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

/// For a fraction or a percentage, which no one type holds.
pub(crate) fn any_value(_: &mut schemars::SchemaGenerator) -> Schema {
    schemars::json_schema!({ "x-kubernetes-preserve-unknown-fields": true })
}

pub(crate) fn at_most(characters: u32) -> impl FnMut(&mut Schema) {
    move |schema| set(schema, "maxLength", characters)
}

pub(crate) fn int_or_string(_: &mut schemars::SchemaGenerator) -> Schema {
    schemars::json_schema!({ "x-kubernetes-int-or-string": true })
}

/// A structural schema cannot say "text or a mapping", so the operator checks the items.
pub(crate) fn list_of_any(_: &mut schemars::SchemaGenerator) -> Schema {
    let items = json!({"x-kubernetes-preserve-unknown-fields": true});
    schemars::json_schema!({"type": "array", "nullable": true, "items": items})
}

/// An amount such as `10Gi`, or a bare number.
pub(crate) fn quantity(generator: &mut schemars::SchemaGenerator) -> Schema {
    let number = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))";
    let mut schema = int_or_string(generator);
    set(&mut schema, "pattern", format!("^{number}(([KMGTPE]i)|[numkMGTPE]|([eE]{number}))?$"));
    schema
}

/// The schema of `LabelSelector`, which in k8s-openapi lacks its merge rules.
pub(crate) fn label_selector(_: &mut schemars::SchemaGenerator) -> Schema {
    schemars::json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "matchLabels": {
                "description": "Labels that must all be present with these values.",
                "type": "object",
                "additionalProperties": { "type": "string" },
            },
            "matchExpressions": {
                "description": "Tests that must all pass, by In, NotIn, Exists or DoesNotExist.",
                "type": "array",
                "x-kubernetes-list-type": "atomic",
                "items": {
                    "type": "object",
                    "required": ["key", "operator"],
                    "properties": {
                        "key": { "type": "string" },
                        "operator": { "type": "string" },
                        "values": {
                            "type": "array",
                            "x-kubernetes-list-type": "atomic",
                            "items": { "type": "string" },
                        },
                    },
                },
            },
        },
    })
}

/// A list of Kubernetes' standard `Condition`, with the limits that k8s-openapi leaves out.
pub(crate) fn conditions(_: &mut schemars::SchemaGenerator) -> Schema {
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let type_ = format!(r"^({label}(\.{label})*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$");
    schemars::json_schema!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["lastTransitionTime", "message", "reason", "status", "type"],
            "properties": {
                "type": { "type": "string", "maxLength": 316, "pattern": type_ },
                "status": { "type": "string", "enum": ["True", "False", "Unknown"] },
                "reason": {
                    "type": "string",
                    "minLength": 1,
                    "maxLength": 1024,
                    "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$",
                },
                "message": { "type": "string", "maxLength": 32768 },
                "lastTransitionTime": { "type": "string", "format": "date-time" },
                "observedGeneration": { "type": "integer", "format": "int64", "minimum": 0 },
            },
        },
    })
}
