//! The reference of the operator's and the agent's rights, from what `install` prints.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use osstream_lab::manual::require_current;
use osstream_lab::object::{items, name, text};
use serde_json::Value;

use super::installed;

/// Each option that adds rights. The namespaces that they name are called [`NAMED`].
const OPTIONS: [&[&str]; 5] = [
    &["--catalog-namespace", NAMED],
    &["--migration-namespace", NAMED],
    &["--standalone"],
    &["--node-pools"],
    &["--distribution-versions"],
];
const NAMED: &str = "named";

/// The subject, the namespace, the resource and one verb.
type Right = [String; 4];

#[test]
fn the_reference_of_roles_is_current() -> Result<()> {
    let always = rights(&installed(&[])?);
    let mut page = String::from(
        "# Roles\n\nAll that the ServiceAccounts of `osstream install` may do, and what each option \
         adds. [Security](../security.md) says what that amounts to, and what a person needs to run \
         the commands.\n\n## Always\n",
    ) + &tables(always.iter());
    let mut listed = always.clone();
    for option in OPTIONS {
        let rights = rights(&installed(option)?);
        page += &format!("\n## With `{}`\n{}", option[0], tables(rights.difference(&always)));
        listed.extend(rights);
    }
    assert_eq!(rights(&installed(&OPTIONS.concat())?), listed, "options add up");
    require_current("docs/reference/roles.md", &page)
}

fn rights(objects: &[Value]) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    for binding in objects.iter().filter(|object| text(&object["kind"]).ends_with("RoleBinding")) {
        let (named, namespace) = (&binding["roleRef"], &binding["metadata"]["namespace"]);
        let role = objects.iter().find(|role| {
            role["kind"] == named["kind"]
                && name(role) == named["name"]
                && (role["kind"] == "ClusterRole" || role["metadata"]["namespace"] == *namespace)
        });
        let place = match namespace.as_str() {
            None => "across the cluster".into(),
            Some(NAMED) => "in each namespace that the option names".into(),
            Some(namespace) => format!("in `{namespace}`"),
        };
        for subject in items(&binding["subjects"]).map(|subject| text(&subject["name"])) {
            for rule in items(&role.expect("a binding's role is printed too")["rules"]) {
                for resource in resources(rule) {
                    rights
                        .extend(items(&rule["verbs"]).map(|verb| {
                            [subject, &place, &resource, text(verb)].map(String::from)
                        }));
                }
            }
        }
    }
    rights
}

/// As the first two cells of a row.
fn resources(rule: &Value) -> Vec<String> {
    let only = items(&rule["resourceNames"]).map(|name| format!(" named `{}`", text(name)));
    let only: String = only.collect();
    let mut cells = Vec::new();
    for group in items(&rule["apiGroups"]).map(text) {
        let group = if group.is_empty() { "(core)" } else { group };
        cells.extend(items(&rule["resources"]).map(|r| format!("{group} | `{}`{only}", text(r))));
    }
    cells
}

fn tables<'a>(rights: impl Iterator<Item = &'a Right>) -> String {
    let mut grouped: BTreeMap<_, BTreeMap<_, Vec<&str>>> = BTreeMap::new();
    for [subject, place, resource, verb] in rights {
        grouped.entry((subject, place)).or_default().entry(resource).or_default().push(verb);
    }
    let mut text = String::new();
    for ((subject, place), resources) in grouped {
        text +=
            &format!("\n`{subject}`, {place}:\n\n| Group | Resource | Verbs |\n|---|---|---|\n");
        for (resource, verbs) in resources {
            text += &format!("| {resource} | {} |\n", verbs.join(", "));
        }
    }
    text
}
