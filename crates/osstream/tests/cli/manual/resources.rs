//! The reference of the custom resources, from their definitions.

use anyhow::Result;
use osstream_lab::manual::{cell, require_current};
use osstream_lab::object::{items, text};
use serde_json::Value;

use super::installed;

/// A smaller group of fields is quicker to read again than to look up.
const FIELDS_WORTH_A_LINK: usize = 3;

#[test]
fn the_reference_of_resources_is_current() -> Result<()> {
    let crds = installed(&["--standalone", "--crds-only"])?;
    let mut page = String::from(
        "# Custom resources\n\nThe kinds that `osstream install` defines. Those of \
         `machineconfiguration.openshift.io` are OpenShift's, and come only with `--standalone`. \
         `kubectl explain` gives the same from a cluster.\n\n\
         | Kind | API | Scope | Short name |\n|---|---|---|---|\n",
    );
    let (mut sections, mut known) = (String::new(), Vec::new());
    let crds = crds.iter().filter(|object| object["kind"] == "CustomResourceDefinition");
    for spec in crds.map(|crd| &crd["spec"]) {
        let kind = text(&spec["names"]["kind"]);
        let version = items(&spec["versions"]).find(|version| version["storage"] == true).unwrap();
        page += &format!(
            "| [{kind}](#{}) | `{}/{}` | {} | {} |\n",
            kind.to_lowercase(),
            text(&spec["group"]),
            text(&version["name"]),
            text(&spec["scope"]),
            listed(&spec["names"]["shortNames"]),
        );
        let schema = &version["schema"]["openAPIV3Schema"];
        sections += &format!(
            "\n## {kind}\n\n{}\n\n| Field | Type | Meaning |\n|---|---|---|\n{}",
            cell(text(&schema["description"])),
            rows(kind, "", schema, &mut known),
        );
    }
    require_current("docs/reference/resources.md", &(page + &sections))
}

fn listed(values: &Value) -> String {
    items(values).map(code).collect::<Vec<_>>().join(", ")
}

fn code(value: &Value) -> String {
    format!("`{}`", value.as_str().map_or_else(|| value.to_string(), Into::into))
}

/// `known` holds each group of fields listed so far, with the text that refers back to it.
fn rows<'a>(
    kind: &str,
    path: &str,
    schema: &'a Value,
    known: &mut Vec<(&'a Value, String)>,
) -> String {
    let mut table = String::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (inner, brackets) = field.get("items").map_or((field, ""), |item| (item, "[]"));
        let (path, fields) = (format!("{path}{name}"), &inner["properties"]);
        let count = fields.as_object().map_or(0, |fields| fields.len());
        let (mut type_, mut below) = (type_of(field), String::new());
        if let Some((_, first)) = known.iter().find(|(earlier, _)| *earlier == fields) {
            type_ = format!("as {first}");
        } else if count == 1 && fields.get("name").is_some() && path.contains('.') {
            type_ = if brackets.is_empty() { "`{name}`" } else { "list of `{name}`" }.into();
        } else if name == "conditions" {
            type_ = "list of conditions".into();
        } else {
            below = rows(kind, &format!("{path}{brackets}."), inner, known);
            if count >= FIELDS_WORTH_A_LINK {
                known.push((fields, format!("[{kind}](#{})'s `{path}`", kind.to_lowercase())));
            }
        }
        if items(&schema["required"]).any(|required| required == name) {
            type_ += ", required";
        }
        if let Some(default) = field.get("default").filter(|default| !default.is_object()) {
            type_ += &format!(", by default {}", code(default));
        }
        // `spec` and `status` themselves need no row, nor do the parts of Kubernetes' own types.
        if path.contains('.') && field["description"].is_string() || type_.starts_with("as ") {
            table += &format!("| `{path}` | {type_} | {} |\n", cell(text(&field["description"])));
        }
        table += &below;
    }
    table
}

fn type_of(schema: &Value) -> String {
    match text(&schema["type"]) {
        _ if schema["enum"].is_array() => {
            listed(&schema["enum"]).replace(", ", " or ").replace("``", "empty")
        }
        _ if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        _ if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        "array" if schema["items"]["type"] == "object" => "list".into(),
        "array" => format!("list of {}", type_of(&schema["items"])),
        "" => "any".into(),
        other => other.into(),
    }
}
