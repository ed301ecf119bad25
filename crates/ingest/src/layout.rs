//! What a file's place in a dump says about its contents.

use osstream_core::model::Name;

use crate::kinds::{self, Resource};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// A file on its own, or in a folder of the user's making.
    #[default]
    Plain,
    /// `oc adm inspect`, and what is built on it: must-gather and `hypershift dump`.
    Inspect,
    /// troubleshoot.sh.
    SupportBundle,
    Insights,
    /// `kubectl cluster-info dump`. A file may look like it and be plain; its lists decide.
    ClusterInfo,
}

#[derive(Clone, Debug, Default)]
pub struct Place {
    pub format: Format,
    /// The top of the dump, or a plain file's own path. Files with the same root came from one
    /// command.
    pub root: String,
    /// The namespace that the file was collected from.
    pub namespace: Option<Name>,
    /// The kind of its objects, for dumps whose objects have no `kind`.
    pub resource: Option<Resource>,
    /// It lists what could not be collected.
    pub is_error_report: bool,
}

/// Resources that are large in every dump, and that no command reads.
const SKIPPED: [&str; 7] = [
    "events",
    "secrets",
    "endpoints",
    "endpointslices",
    "apirequestcounts",
    "logs",
    "auth-cani-list",
];

impl Place {
    /// `None` for a part of a dump that is not worth opening.
    pub fn of(path: &str) -> Option<Self> {
        let parts: Vec<&str> = without_extensions(path).split('/').collect();
        for start in (0..parts.len()).rev() {
            let Some((format, namespace, name)) = recognise(&parts[start..]) else { continue };
            // GitOps repositories have folders of the same names, but in YAML.
            if format != Format::Inspect
                && !name.is_empty()
                && strip(uncompressed(path), &[".json"]).is_none()
            {
                continue;
            }
            if SKIPPED.contains(&name) {
                return None;
            }
            let errors_of = name.strip_suffix("-errors");
            return Some(Self {
                format,
                root: parts[..start].join("/"),
                namespace: namespace.map(Name::from),
                resource: kinds::by_file_name(errors_of.unwrap_or(name)),
                is_error_report: errors_of.is_some(),
            });
        }
        let mut place = Self { root: path.into(), ..Self::default() };
        if let [.., namespace, name] = parts[..]
            && ["pods", "daemonsets", "deployments", "replicasets", "replication-controllers"]
                .contains(&name)
        {
            place.format = Format::ClusterInfo;
            place.namespace = Some(namespace.into());
        }
        Some(place)
    }

    /// The hosted cluster whose own objects `hypershift dump` put here, and the dump's top.
    pub fn guest(&self) -> Option<(&str, &str)> {
        let (top, folder) = self.root.rsplit_once('/').unwrap_or(("", &self.root));
        Some((folder.strip_prefix("hostedcluster-")?, top))
            .filter(|_| self.format == Format::Inspect)
    }
}

/// The format, namespace and resource of a path that starts at the top of a dump.
fn recognise<'a>(parts: &[&'a str]) -> Option<(Format, Option<&'a str>, &'a str)> {
    use Format::*;
    let is_group = |name: &str| {
        name.contains('.') || ["core", "apps", "batch", "policy", "autoscaling"].contains(&name)
    };
    // OpenShift's `nodes` and other groups' `jobs` share their names with kinds that osstream
    // reads.
    let in_group = |group: &str, name: &'a str| match kinds::by_file_name(name) {
        Some(known) if kinds::group(known.api_version) != group.trim_start_matches("core") => "",
        _ => name,
    };
    Some(match *parts {
        ["cluster-scoped-resources", group, name, ..] => (Inspect, None, in_group(group, name)),
        ["namespaces", namespace, name] if namespace == name => (Inspect, Some(namespace), ""),
        ["namespaces", namespace, "pods", _, _] => (Inspect, Some(namespace), "pods"),
        ["namespaces", _, "pods", _, _, ..] => (Inspect, None, "logs"),
        ["namespaces", namespace, group, name] | ["namespaces", namespace, group, name, _]
            if is_group(group) =>
        {
            (Inspect, Some(namespace), in_group(group, name))
        }
        ["cluster-resources", "pods", "logs", _, ..] => (SupportBundle, None, "logs"),
        ["cluster-resources", "custom-resources", ..] => (SupportBundle, None, ""),
        ["cluster-resources", name] => (SupportBundle, None, name),
        ["cluster-resources", name, namespace] => (SupportBundle, Some(namespace), name),
        ["config", "pod", _, "logs", ..] => (Insights, None, "logs"),
        ["config", name @ ("pod" | "pdbs"), namespace, _] => (Insights, Some(namespace), name),
        ["config", name @ "version"]
        | ["config", "storage", name @ "storageclasses", _]
        | [
            "config",
            name @ ("node"
            | "pdbs"
            | "machineconfigpools"
            | "machineconfigs"
            | "persistentvolumes"
            | "containerruntimeconfigs"),
            _,
        ] => (Insights, None, name),
        _ => return None,
    })
}

const TEXT: [&str; 5] = [".yaml", ".yml", ".json", ".jsonl", ".ndjson"];
const COMPRESSED: [&str; 3] = [".gz", ".zst", ".zstd"];
const ARCHIVES: [&str; 4] = [".tar", ".tgz", ".tzst", ".zip"];

fn strip<'a>(path: &'a str, extensions: &[&str]) -> Option<&'a str> {
    let (stem, extension) = path.split_at(path.rfind('.')?);
    extensions.iter().any(|known| known.eq_ignore_ascii_case(extension)).then_some(stem)
}

fn uncompressed(path: &str) -> &str {
    strip(path, &COMPRESSED).unwrap_or(path)
}

fn without_extensions(path: &str) -> &str {
    strip(uncompressed(path), &TEXT).unwrap_or(path)
}

pub fn is_text(path: &str) -> bool {
    strip(uncompressed(path), &TEXT).is_some()
}

pub fn is_archive(path: &str) -> bool {
    strip(uncompressed(path), &ARCHIVES).is_some()
}
