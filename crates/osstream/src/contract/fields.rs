//! The surface of a schema. Users read an output and write a resource, so opposite changes break
//! them: a field that becomes optional in one, and required in the other.

use serde_json::Value;

use super::surface::Surface;

fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The schemas of a value's fields, items and map values, each with the end of its path.
fn parts(schema: &Value) -> impl Iterator<Item = (String, &Value)> {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let others = [("[]", &schema["items"]), (".*", &schema["additionalProperties"])];
    let others = others.into_iter().filter(|(_, part)| part.is_object());
    (fields.map(|(name, field)| (format!(".{name}"), field)))
        .chain(others.map(|(end, part)| (end.into(), part)))
}

pub fn add_output(surface: &mut Surface, name: &str, schema: &Value) {
    output_field(surface, format!("output {name} $"), schema, schema);
}

fn output_field(surface: &mut Surface, path: String, schema: &Value, root: &Value) {
    let item = surface.item(path.clone());
    let target = schema["$ref"].as_str().map(|to| root.pointer(&to[1..]).unwrap());
    let forms = list(&schema["anyOf"]).iter().chain(list(&schema["oneOf"])).chain(target);
    let forms = Vec::from_iter(forms);
    if forms.is_empty() && schema["type"].is_null() {
        item.demand("type", "any");
    }
    list(&schema["type"]).iter().for_each(|name| item.demand("type", word(name)));
    for value in list(&schema["enum"]).iter().chain(list(&schema["const"])) {
        item.offer("value", word(value));
    }
    list(&schema["required"]).iter().for_each(|field| item.offer("always", word(field)));
    for form in forms {
        output_field(surface, path.clone(), form, root);
    }
    for (end, part) in parts(schema) {
        output_field(surface, format!("{path}{end}"), part, root);
    }
}

pub fn add_crd(surface: &mut Surface, crd: &Value) {
    let (path, spec) = (format!("crd {}", word(&crd["metadata"]["name"])), &crd["spec"]);
    let item = surface.item(path.clone());
    item.offer("scope", word(&spec["scope"]));
    for (what, names) in spec["names"].as_object().unwrap() {
        list(names).iter().for_each(|name| item.offer(what, word(name)));
    }
    for version in list(&spec["versions"]).iter().filter(|version| version["served"] == true) {
        let path = format!("{path} {}", word(&version["name"]));
        let item = surface.item(path.clone());
        for (name, subresource) in version["subresources"].as_object().into_iter().flatten() {
            item.offer(name, subresource);
        }
        for field in list(&version["selectableFields"]) {
            item.offer("selector", word(&field["jsonPath"]));
        }
        resource_field(surface, format!("{path} $"), &version["schema"]["openAPIV3Schema"]);
    }
}

fn resource_field(surface: &mut Surface, path: String, schema: &Value) {
    let item = surface.item(path.clone());
    for (keyword, value) in schema.as_object().unwrap() {
        match keyword.as_str() {
            "description" | "title" | "example" | "properties" | "items" => {}
            "additionalProperties" if value.is_object() => {}
            "x-kubernetes-int-or-string" => {
                ["integer", "string"].iter().for_each(|name| item.offer("type", name));
            }
            "type" | "nullable" | "x-kubernetes-preserve-unknown-fields" => {
                item.offer(keyword, word(value));
            }
            "enum" => item.values = Some(list(value).iter().map(word).collect()),
            "required" => list(value).iter().for_each(|field| item.demand(keyword, word(field))),
            "pattern" | "format" => item.demand(keyword, word(value)),
            "x-kubernetes-validations" => {
                list(value).iter().for_each(|rule| item.demand("rule", word(&rule["rule"])));
            }
            bound if bound.starts_with("min") || bound.starts_with("max") => {
                item.limits.insert(bound.into(), value.as_f64().unwrap());
            }
            // Defaults, how lists merge, and any other keyword whose change may not be harmless.
            _ => item.fix(keyword, word(value)),
        }
    }
    for (end, part) in parts(schema) {
        resource_field(surface, format!("{path}{end}"), part);
    }
}
