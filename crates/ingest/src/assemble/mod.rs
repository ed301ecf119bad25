//! From the objects of all files to one snapshot for each cluster.

mod coverage;
mod namespaces;
mod sorter;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use osstream_core::model::{Coverage, Key, Kind, Object, Snapshot};

use self::coverage::Evidence;
use self::sorter::Sorter;
use crate::Source;
use crate::collect::{self, Found, Raw};
use crate::decode::{Decoded, Decoder};
use crate::error::{Error, Fault, SAVE_AGAIN, printable};
use crate::read::{File, Sources};
use crate::snapshot_file::{self, Mark};

/// A cluster that objects can belong to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Home {
    Hosted(Key),
    /// The cluster that the dump was taken from: standalone, or a management cluster.
    Own,
}

enum Item {
    Object(Decoded),
    Mark(Box<Mark>),
    /// The `namespace` of a Kustomization.
    Kustomization(String),
}

/// An object and where it came from.
struct Entry {
    object: Object,
    revision: u64,
    has_ready_pods: bool,
    file: usize,
    /// What a snapshot file says of it.
    stated_home: Option<Arc<Home>>,
}

pub fn source(sources: Sources) -> Result<Source, Error> {
    let decoder = Decoder::default();
    let collected = collect::in_parallel(sources, &|raw: &Raw| {
        if let Some(mark) = Mark::read(raw)? {
            return Ok(Some(Item::Mark(mark.into())));
        } else if raw.kind == "Kustomization" {
            return Ok(namespaces::of_kustomization(raw.json)?.map(Item::Kustomization));
        }
        Ok(decoder.read(raw.api_version, raw.kind, raw.json)?.map(Item::Object))
    })?;
    drop(decoder);
    let (files, mut notes) = (collected.files, collected.notes);
    let Contents { mut entries, stated, kustomizations } = Contents::of(collected.found, &files)?;
    namespaces::fill_in(&mut entries, &files, &kustomizations);

    let sorter = Sorter::new(&entries, &files, stated.iter().map(|(home, _)| home), &mut notes);
    let mut clusters: BTreeMap<&Home, (Vec<Object>, Evidence)> = BTreeMap::new();
    for home in sorter.hosted().chain(stated.iter().map(|(home, _)| home)) {
        clusters.entry(home).or_default();
    }
    // A later object replaces an earlier one of its name.
    entries.sort_by_key(|entry| entry.revision);
    let formats = coverage::formats(&files, &entries, &collected.lists);
    for entry in &entries {
        for home in sorter.homes(entry) {
            let (objects, evidence) = clusters.entry(home).or_default();
            objects.push(entry.object.clone());
            if entry.stated_home.is_none() {
                evidence.object(entry, formats[entry.file]);
            }
        }
    }
    if clusters.is_empty() {
        clusters.entry(&Home::Own).or_default();
    }
    let finish = |(home, (objects, mut evidence)): (&Home, (Vec<Object>, Evidence))| {
        let is_about_home = |file: usize| sorter.speaks_of(file, home);
        for file in files.iter().filter(|file| is_about_home(file.index)) {
            evidence.file(file, formats[file.index]);
        }
        for list in collected.lists.iter().filter(|list| is_about_home(list.file)) {
            evidence.list(&list.value, &files[list.file], formats[list.file]);
        }
        let mut snapshot: Snapshot = objects.into_iter().collect();
        snapshot.coverage = evidence.coverage(&snapshot);
        for (_, stated) in stated.iter().filter(|(of, _)| of == home) {
            for (kind, coverage) in stated {
                if snapshot.coverage(*kind) != &Coverage::Complete {
                    snapshot.coverage.insert(*kind, coverage.clone());
                }
            }
        }
        snapshot
    };
    notes.extend(clusters.values().filter_map(|(objects, _)| mixed_clusters_note(objects)));
    let clusters: Vec<Snapshot> = clusters.into_iter().map(finish).collect();
    if stated.is_empty() {
        notes.extend(clusters.iter().filter_map(one_namespace_note));
    }
    Ok(Source { clusters, notes })
}

fn mixed_clusters_note(objects: &[Object]) -> Option<String> {
    let ids = objects.iter().filter_map(|object| match object {
        Object::ClusterVersion(version) => version.cluster_id.as_ref(),
        _ => None,
    });
    let count = ids.collect::<BTreeSet<_>>().len();
    (count > 1).then(|| {
        format!("The sources are of {count} clusters, and were read as one. Give one at a time")
    })
}

/// A file does not say whether kubectl was given `-A`.
fn one_namespace_note(cluster: &Snapshot) -> Option<String> {
    let namespace = &cluster.pods().next()?.key.namespace;
    let is_alone = cluster.pods().all(|pod| pod.key.namespace == *namespace);
    (is_alone && cluster.coverage(Kind::Pod) == &Coverage::Complete).then(|| {
        printable(&format!(
            "All pods are in namespace {namespace}, and are taken for all that the cluster has. \
             If it has more, save them with `kubectl get --all-namespaces`"
        ))
    })
}

#[derive(Default)]
struct Contents {
    entries: Vec<Entry>,
    /// The clusters of snapshot files.
    stated: Vec<(Home, BTreeMap<Kind, Coverage>)>,
    kustomizations: Vec<(usize, String)>,
}

impl Contents {
    fn of(found: Vec<Found<Item>>, files: &[Arc<File>]) -> Result<Self, Error> {
        let mut contents = Self { entries: Vec::with_capacity(found.len()), ..Self::default() };
        let mut home = None;
        // The file and last line of a snapshot whose end has not come yet.
        let mut open: Option<(usize, u64)> = None;
        for Found { file, line, value } in found {
            match &mut open {
                Some((of, _)) if *of != file => break,
                Some((_, last)) => *last = line,
                None => {}
            }
            match value {
                Item::Object(Decoded { object, revision, has_ready_pods }) => {
                    contents.entries.push(Entry {
                        object,
                        revision,
                        has_ready_pods,
                        file,
                        stated_home: home.clone(),
                    });
                }
                Item::Kustomization(namespace) => contents.kustomizations.push((file, namespace)),
                Item::Mark(mark) => match *mark {
                    Mark::Snapshot { .. } => open = Some((file, line)),
                    Mark::Cluster { hosted, coverage } => {
                        let of = hosted.map_or(Home::Own, Home::Hosted);
                        contents.stated.push((of.clone(), snapshot_file::coverage(&coverage)));
                        (open, home) = (Some((file, line)), Some(Arc::new(of)));
                    }
                    Mark::End => (open, home) = (None, None),
                },
            }
        }
        match open {
            Some((file, line)) => Err(Fault::new("the snapshot is cut short", SAVE_AGAIN)
                .on_line(line)
                .at(&files[file].name)),
            None => Ok(contents),
        }
    }
}
