//! Compares the generated schemas with OpenShift's, field by field. Its test suites, which need an API
//! server, are run by the `catalog` tests of the binary.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// Every constraint of a schema, by the path of its field. Wording is left out, and of CEL rules
/// only their number is kept.
fn constraints(path: &str, schema: &Value, found: &mut BTreeMap<String, Value>) {
    for (key, value) in schema.as_object().unwrap() {
        let value = match key.as_str() {
            // `anyOf` only spells out int-or-string.
            "description" | "title" | "anyOf" => continue,
            "properties" => {
                for (name, field) in value.as_object().unwrap() {
                    let implied = ["apiVersion", "kind", "metadata"].contains(&name.as_str());
                    if !(path.is_empty() && implied) {
                        constraints(&format!("{path}.{name}"), field, found);
                    }
                }
                continue;
            }
            "items" => {
                constraints(&format!("{path}[]"), value, found);
                continue;
            }
            "x-kubernetes-validations" => json!(value.as_array().unwrap().len()),
            "required" | "enum" => {
                let mut names = value.as_array().unwrap().clone();
                names.sort_by_key(Value::to_string);
                json!(names)
            }
            "minimum" => json!(value.as_f64()),
            _ => value.clone(),
        };
        found.insert(format!("{path} {key}"), value);
    }
}

fn shape(crd: &Value, version: &Value) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    constraints("", &version["schema"]["openAPIV3Schema"], &mut found);
    found.insert("scope".into(), crd["spec"]["scope"].clone());
    found.insert("subresources".into(), version["subresources"].clone());
    for name in ["kind", "plural", "singular", "shortNames"] {
        found.insert(name.into(), crd["spec"]["names"][name].clone());
    }
    found
}

fn columns(version: &Value) -> Vec<Value> {
    let columns = version["additionalPrinterColumns"].as_array().into_iter().flatten();
    columns.map(|c| json!([c["name"], c["type"], c["jsonPath"], c["priority"]])).collect()
}

#[test]
fn every_field_constraint_and_column_matches() {
    let Some(folder) = osstream_lab::shared("upstream/crds") else { return };
    let mut differences = Vec::new();
    for crd in osstream_api::crds::machine_configuration() {
        let generated = serde_json::to_value(&crd).unwrap();
        for (at, version) in crd.spec.versions.iter().enumerate() {
            let file = format!("{}.{}.crd.yaml", crd.spec.names.plural, version.name);
            let text = std::fs::read_to_string(folder.join(&file)).unwrap();
            let upstream: Value = serde_saphyr::from_str(&text).unwrap();
            let versions = [&generated["spec"]["versions"][at], &upstream["spec"]["versions"][0]];

            let (got, wanted) = (shape(&generated, versions[0]), shape(&upstream, versions[1]));
            for key in wanted.keys().chain(got.keys().filter(|key| !wanted.contains_key(*key))) {
                let (got, wanted) = (got.get(key), wanted.get(key));
                if got != wanted {
                    differences.push(format!("{file} {key}: {got:?}, upstream {wanted:?}"));
                }
            }
            let missing = columns(versions[1]).into_iter();
            let missing = missing.filter(|column| !columns(versions[0]).contains(column));
            differences.extend(missing.map(|column| format!("{file} lacks column {column}")));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
