//! What differs between two rendered configs, in a form that is safe to paste into a ticket.
//!
//! No pattern can tell a secret from other text, so values are shown only from the fields that
//! are listed here. Of the rest, only that they changed is said: a hash would let a short secret
//! be guessed.

use std::collections::{BTreeMap, BTreeSet};

use osstream_api::machine_configuration::MachineConfigSpec;
use osstream_core::text::{count, unquoted};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::contents::Decoder;
use crate::ignition::{self, Invalid, entries, text};

/// Besides booleans, the fields of files, links and users that cannot hold a secret.
const PUBLIC_FIELDS: [&str; 8] =
    ["gid", "group", "groups", "homeDir", "shell", "target", "uid", "user"];
/// Kernel arguments that tune the machine. Others may hold a password, as `rd.iscsi.password` and
/// `netroot` do.
const PUBLIC_ARGUMENTS: [&str; 18] = [
    "amd_iommu",
    "audit",
    "cgroup_no_v1",
    "console",
    "crashkernel",
    "default_hugepagesz",
    "enforcing",
    "hugepages",
    "hugepagesz",
    "intel_iommu",
    "iommu",
    "isolcpus",
    "mitigations",
    "nohz_full",
    "psi",
    "rcu_nocbs",
    "selinux",
    "systemd.unified_cgroup_hierarchy",
];
const HIDDEN: &str = "not shown";

/// What became of a part of the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Added,
    Removed,
    Changed,
}

/// One part of the config that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Change {
    /// What became of it.
    pub action: Action,
    /// `spec`, `file /etc/motd`, `unit kubelet.service` and the like.
    pub subject: String,
    /// Its fields that differ.
    pub fields: Vec<FieldChange>,
}

/// One field that differs. A value that might be a secret is described and not shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct FieldChange {
    /// The field's name.
    pub field: String,
    /// Its old value; null if it had none.
    pub from: Option<String>,
    /// Its new value; null if it has none.
    pub to: Option<String>,
}

/// A field's value: the bytes that are compared, and the text that may be shown.
struct Part {
    identity: Vec<u8>,
    shown: String,
}

impl Part {
    fn new(value: &Value, shown: impl Into<String>) -> Self {
        Self { identity: value.to_string().into(), shown: shown.into() }
    }

    fn public(value: &Value) -> Self {
        Self::new(value, unquoted(value))
    }

    fn body(body: Vec<u8>) -> Self {
        let lines = body.split_inclusive(|byte| *byte == b'\n').count();
        Self { shown: format!("{}, {HIDDEN}", count(lines, "line")), identity: body }
    }
}

type Parts = BTreeMap<String, Part>;
/// The key's flag is false only for `spec`, so that the images sort first.
type Subjects = BTreeMap<(bool, String), Parts>;

pub fn diff(old: &MachineConfigSpec, new: &MachineConfigSpec) -> Result<Vec<Change>, Invalid> {
    let (old, new) = (subjects(old)?, subjects(new)?);
    let none = Parts::new();
    let change = |key: &(bool, String)| {
        let (action, old, new) = match (old.get(key), new.get(key)) {
            (Some(old), Some(new)) => (Action::Changed, old, new),
            (Some(old), None) => (Action::Removed, old, &none),
            (None, new) => (Action::Added, &none, new?),
        };
        let fields = keys(old, new).filter_map(|field| {
            let (from, to) = (old.get(field), new.get(field));
            let shown = |part: Option<&Part>| part.map(|part| part.shown.clone());
            (from.map(|part| &part.identity) != to.map(|part| &part.identity))
                .then(|| FieldChange { field: field.clone(), from: shown(from), to: shown(to) })
        });
        let change = Change { action, subject: key.1.clone(), fields: fields.collect() };
        (action != Action::Changed || !change.fields.is_empty()).then_some(change)
    };
    Ok(keys(&old, &new).filter_map(change).collect())
}

fn keys<'a, K: Ord, V>(
    a: &'a BTreeMap<K, V>,
    b: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = &'a K> {
    a.keys().chain(b.keys()).collect::<BTreeSet<_>>().into_iter()
}

fn subjects(spec: &MachineConfigSpec) -> Result<Subjects, Invalid> {
    let config = ignition::canonical(spec.config.as_ref())?;
    let mut subjects = Subjects::from([((false, "spec".into()), spec_parts(spec))]);
    let mut decoder = Decoder::new();
    let mut add = |kind: &str, name: &str, entry: &Value| {
        subjects.insert((true, format!("{kind} {name}")), entry_parts(entry, &mut decoder));
    };
    for (kind, list, key) in [
        ("file", &config["storage"]["files"], "path"),
        ("directory", &config["storage"]["directories"], "path"),
        ("link", &config["storage"]["links"], "path"),
        ("disk", &config["storage"]["disks"], "device"),
        ("filesystem", &config["storage"]["filesystems"], "device"),
        ("luks", &config["storage"]["luks"], "name"),
        ("raid", &config["storage"]["raid"], "name"),
        ("user", &config["passwd"]["users"], "name"),
        ("group", &config["passwd"]["groups"], "name"),
        ("unit", &config["systemd"]["units"], "name"),
    ] {
        for entry in entries(list) {
            let (name, mut rest) = (text(&entry[key]), entry.clone());
            rest[key] = Value::Null;
            for drop_in in entries(&rest["dropins"].take()) {
                let path = format!("{name}.d/{}", text(&drop_in["name"]));
                add("drop-in", &path, &json!({"contents": drop_in["contents"]}));
            }
            add(kind, name, &rest);
        }
    }
    for section in ["ignition", "kernelArguments"] {
        if let Some(settings) = config.get(section) {
            add("section", section, settings);
        }
    }
    Ok(subjects)
}

fn spec_parts(spec: &MachineConfigSpec) -> Parts {
    let kernel = spec.kernel_type.as_deref().filter(|kernel| !kernel.is_empty());
    let extensions: Vec<_> = spec.extensions.iter().flatten().map(String::as_str).collect();
    let public = [
        ("osImageURL", json!(spec.os_image_url)),
        ("baseOSExtensionsContainerImage", json!(spec.base_os_extensions_container_image)),
        ("kernelType", json!(kernel.unwrap_or("default"))),
        ("extensions", json!(extensions.join(" "))),
        ("fips", json!(spec.fips.unwrap_or(false))),
    ];
    let public = public.into_iter().filter(|(_, value)| !value.is_null() && value != "");
    let mut parts: Parts =
        public.map(|(name, value)| (name.into(), Part::public(&value))).collect();
    if let Some(arguments) = spec.kernel_arguments.as_ref().filter(|all| !all.is_empty()) {
        let shown: Vec<_> = arguments.iter().map(|words| shown_arguments(words)).collect();
        parts.insert("kernelArguments".into(), Part::new(&json!(arguments), shown.join(" ")));
    }
    parts
}

/// Shows a `kernelArguments` entry up to the first value that may be a secret. The rest is hidden
/// too, since a quoted value may contain spaces.
fn shown_arguments(words: &str) -> String {
    let mut shown = Vec::new();
    for word in words.split_whitespace() {
        match word.split_once('=') {
            Some((name, _)) if !PUBLIC_ARGUMENTS.contains(&name) => {
                shown.push(name);
                return format!("{}=<{HIDDEN}>", shown.join(" "));
            }
            _ => shown.push(word),
        }
    }
    shown.join(" ")
}

fn entry_parts(entry: &Value, decoder: &mut Decoder) -> Parts {
    let fields = entry.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let part = |(field, value): (&String, &Value)| {
        let part = match (&**field, value) {
            (field, _) if value.is_boolean() || PUBLIC_FIELDS.contains(&field) => {
                Part::public(value)
            }
            ("mode", _) => Part::new(value, format!("{:04o}", value.as_i64().unwrap_or_default())),
            ("contents", Value::String(unit)) => Part::body(unit.clone().into()),
            // Compared decoded, so that another encoding of the same body is no change.
            ("contents", _) => {
                decoder.decode(value).map_or_else(|_| Part::new(value, HIDDEN), Part::body)
            }
            (_, Value::Array(all)) => {
                Part::new(value, format!("{}, {HIDDEN}", count(all.len(), "item")))
            }
            _ => Part::new(value, HIDDEN),
        };
        (field.clone(), part)
    };
    fields.map(part).collect()
}
