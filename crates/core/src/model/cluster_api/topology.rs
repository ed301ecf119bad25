//! How the objects that a Cluster's topology generates name their pool, and how its variables are
//! kept out of snapshot files.

use serde_json::Value;

use super::ClusterApiObject;
use crate::model::Name;
use crate::text::digest;

/// The label on every object that a topology generates.
pub(crate) const OWNED: &str = "topology.cluster.x-k8s.io/owned";
const ENTRY_NAME: &str = "topology.cluster.x-k8s.io/deployment-name";

/// An entry's MachineDeployment gets a random name, which a plan cannot know. The pool is therefore
/// called `CLUSTER-ENTRY`, with which that name starts by default.
pub(crate) fn pool_name(cluster: &str, entry: &str) -> Name {
    format!("{cluster}-{entry}").into()
}

/// The entry that a MachineDeployment or Machine comes from.
pub(crate) fn entry_of(generated: &ClusterApiObject) -> Option<&str> {
    generated.label(ENTRY_NAME)
}

pub(super) fn pool_of(generated: &ClusterApiObject) -> Option<Name> {
    Some(pool_name(generated.cluster.as_ref()?, entry_of(generated)?))
}

pub(super) fn withhold_variables(cluster: &mut Value) {
    fn walk(value: &mut Value, within_variables: bool) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, within_variables)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    match within_variables && key == "value" {
                        true => each_text(value, &mut |text| *text = withheld(text)),
                        false => walk(value, within_variables || key == "variables"),
                    }
                }
            }
            _ => {}
        }
    }
    cluster.pointer_mut("/spec/topology").into_iter().for_each(|topology| walk(topology, false));
}

/// What a snapshot file holds in place of the text of a variable.
pub(crate) fn withheld(text: &str) -> String {
    format!("withheld-{}", digest(text))
}

pub(crate) fn each_text(value: &mut Value, edit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_text(field, edit)),
        _ => {}
    }
}
