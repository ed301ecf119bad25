//! How much of each kind the sources hold of one cluster. docs/sources.md states the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use osstream_core::model::{Coverage, Kind, Name, Object, Snapshot};

use super::{Entry, namespaces};
use crate::collect::{Found, List};
use crate::kinds;
use crate::layout::Format;
use crate::read::File;

/// Every cluster has these namespaces and nobody collects them on purpose, so a dump with both
/// covers all namespaces.
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-public", "kube-node-lease"];

/// Each file's format. `kubectl cluster-info dump` is known by its lists: one typed list for each
/// namespace, in a folder of that name or all in one stream with the events.
pub fn formats(files: &[Arc<File>], entries: &[Entry], lists: &[Found<List>]) -> Vec<Format> {
    let unless_cluster_info = |file: &Arc<File>| match file.place.format {
        Format::ClusterInfo => Format::Plain,
        format => format,
    };
    let mut formats: Vec<Format> = files.iter().map(unless_cluster_info).collect();
    for list in lists {
        let is_in_folder = files[list.file].place.format == Format::ClusterInfo;
        let is_in_stream = formats[list.file] == Format::Plain && list.value.kind == "Event";
        if (is_in_folder && !list.value.kind.is_empty()) || is_in_stream {
            formats[list.file] = Format::ClusterInfo;
        }
    }
    for entry in entries {
        let place = &files[entry.file].place;
        if place.format == Format::ClusterInfo
            && namespaces::of(&entry.object) != place.namespace.as_ref()
        {
            formats[entry.file] = Format::Plain;
        }
    }
    formats
}

#[derive(Default)]
pub struct Evidence {
    kinds: BTreeMap<Kind, Collected>,
    /// The namespaces that a dump went through.
    visited: BTreeSet<Name>,
    /// The namespaces in which a workload or a budget reports ready pods.
    with_ready_pods: BTreeSet<Name>,
    /// The sources list all of the cluster's namespaces.
    lists_namespaces: bool,
    /// Empty pod lists of `cluster-info dump`, which do not say which namespace they are of.
    nameless_pod_lists: usize,
}

#[derive(Default)]
struct Collected {
    /// The kind was collected by one command across all namespaces.
    at_once: bool,
    /// The namespaces that it was collected from.
    from: BTreeSet<Name>,
    /// A namespace that has none of the kind may have no file for it.
    omits_empty: bool,
    /// The dump holds only a sample, so even the namespaces in `from` may be incomplete.
    is_sample: bool,
    /// Something was refused, or a page is missing.
    has_gaps: bool,
}

impl Evidence {
    pub fn object(&mut self, entry: &Entry, format: Format) {
        let namespace = namespaces::of(&entry.object);
        if let Some(kind) = kind_of(&entry.object) {
            self.saw(kind, namespace, format);
        }
        self.with_ready_pods.extend(namespace.filter(|_| entry.has_ready_pods).cloned());
    }

    pub fn list(&mut self, list: &List, file: &File, format: Format) {
        let Some(kind) = list.resource.and_then(|resource| resource.covers) else { return };
        self.lists_namespaces |= list.kind == "Namespace" && !list.has_more;
        let namespace = file.place.namespace.as_ref();
        let is_nameless = format == Format::ClusterInfo && namespace.is_none();
        self.nameless_pod_lists += usize::from(is_nameless && kind == Kind::Pod && list.is_empty);
        if list.is_empty {
            self.saw(kind, namespace, format);
        }
        if list.has_more {
            self.kinds.entry(kind).or_default().has_gaps = true;
        }
    }

    pub fn file(&mut self, file: &File, format: Format) {
        let place = &file.place;
        if format != Format::Plain {
            self.visited.extend(place.namespace.clone());
        }
        let kind = place.resource.and_then(|resource| resource.covers);
        // `hypershift dump` inspects every namespace of the guest.
        self.lists_namespaces |=
            format == Format::Inspect && (kind == Some(Kind::Namespace) || place.guest().is_some());
    }

    fn saw(&mut self, kind: Kind, namespace: Option<&Name>, format: Format) {
        let collected = self.kinds.entry(kind).or_default();
        if let Some(namespace) = namespace.filter(|name| !collected.from.contains(*name)) {
            collected.from.insert(namespace.clone());
        }
        collected.omits_empty |= format == Format::Inspect;
        collected.is_sample |= format == Format::Insights;
        collected.at_once |= match format {
            Format::Plain => true,
            Format::Insights => matches!(kind, Kind::Node | Kind::StorageClass),
            _ => !kinds::is_namespaced(kind) && kind != Kind::Namespace,
        };
    }

    pub fn coverage(self, snapshot: &Snapshot) -> BTreeMap<Kind, Coverage> {
        let went_everywhere = self.lists_namespaces
            || SYSTEM_NAMESPACES.iter().all(|name| self.visited.contains(*name))
            || self.nameless_pod_lists >= SYSTEM_NAMESPACES.len();
        let in_use = || self.visited.iter().chain(snapshot.namespaces.keys());
        let judge = |(kind, collected): (&Kind, &Collected)| {
            let is_everywhere = match kind {
                Kind::Namespace => true,
                _ if self.nameless_pod_lists > 0 => true,
                Kind::Pod => in_use().all(|name| collected.from.contains(name)),
                _ if collected.omits_empty => true,
                // A namespace without pods does not matter to a move.
                _ => (snapshot.pods()).all(|pod| collected.from.contains(&pod.key.namespace)),
            };
            let is_whole =
                collected.at_once || (went_everywhere && is_everywhere && !collected.is_sample);
            let is_contradicted =
                *kind == Kind::Pod && !self.with_ready_pods.is_subset(&collected.from);
            let coverage = match is_whole && !collected.has_gaps && !is_contradicted {
                true => Coverage::Complete,
                false => Coverage::Partial(collected.from.iter().cloned().collect()),
            };
            (*kind, coverage)
        };
        self.kinds.iter().map(judge).collect()
    }
}

fn kind_of(object: &Object) -> Option<Kind> {
    Some(match object {
        Object::Node(_) => Kind::Node,
        Object::Pod(_) => Kind::Pod,
        Object::Budget(_) => Kind::Budget,
        Object::Claim(_) => Kind::Claim,
        Object::Service(_) => Kind::Service,
        Object::Volume(_) => Kind::Volume,
        Object::StorageClass(_) => Kind::StorageClass,
        Object::CsiNode(_) => Kind::CsiNode,
        Object::Namespace(_) => Kind::Namespace,
        Object::Quota(_) => Kind::Quota,
        Object::LimitRange(_) => Kind::LimitRange,
        Object::ApiExtension(extension) => kinds::find("", &extension.object.kind)?.covers?,
        Object::Excerpt(excerpt) => kinds::find("", &excerpt.object.kind)?.covers?,
        Object::Workload(workload) => kinds::find("", &workload.object.kind)?.covers?,
        _ => return None,
    })
}
