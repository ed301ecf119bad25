//! From the objects of all files to one snapshot for each cluster.

mod coverage;
pub mod manifests;
mod namespaces;
mod sorter;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use osstream_core::model::{Coverage, Key, Kind, Object, Snapshot};
use osstream_core::text::some_of;
use rustc_hash::FxHashMap;

use self::coverage::Evidence;
use self::sorter::Sorter;
use crate::Source;
use crate::collect::{self, Found, Raw};
use crate::decode::{Decoded, Decoder};
use crate::error::{Error, Fault, SAVE_AGAIN, printable};
use crate::read::{File, Sources};
use crate::snapshot_file::{self, Marker};

/// A cluster that objects can belong to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Home {
    Hosted(Key),
    /// The cluster that the dump was taken from: standalone, or a management cluster.
    Own,
}

enum Item {
    Object(Decoded),
    Marker(Box<Marker>),
    /// The `namespace` of a Kustomization.
    Kustomization(String),
}

/// An object and where it came from.
struct Entry {
    object: Object,
    revision: u64,
    has_ready_pods: bool,
    file: usize,
    /// The cluster that a snapshot file assigns it to.
    stated_home: Option<Arc<Home>>,
}

pub fn source(sources: Sources) -> Result<Source, Error> {
    let decoder = Decoder::default();
    let collected = collect::in_parallel(sources, &|raw: &Raw| {
        if let Some(marker) = Marker::read(raw)? {
            return Ok(Some(Item::Marker(marker.into())));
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
    let formats = coverage::formats(&files, &entries, &collected.lists);
    let known = sorter.hosted().chain(stated.iter().map(|(home, _)| home));
    let mut members: BTreeMap<&Home, Vec<&Entry>> = known.map(|home| (home, Vec::new())).collect();
    for entry in &entries {
        sorter.homes(entry).for_each(|home| members.entry(home).or_default().push(entry));
    }
    if members.is_empty() {
        members.insert(&Home::Own, Vec::new());
    }

    if stated.iter().filter(|(home, _)| *home == Home::Own).count() > 1 {
        notes.push(
            "Several snapshots were read as one cluster. For a fleet, add --all-contexts".into(),
        );
    }
    let mut clusters = Vec::new();
    for (home, members) in members {
        let mut evidence = Evidence::default();
        for entry in members.iter().filter(|entry| entry.stated_home.is_none()) {
            evidence.object(entry, formats[entry.file]);
        }
        for file in files.iter().filter(|file| sorter.is_about(file.index, home)) {
            evidence.file(file, formats[file.index]);
        }
        for list in collected.lists.iter().filter(|list| sorter.is_about(list.file, home)) {
            evidence.list(&list.value, &files[list.file], formats[list.file]);
        }
        notes.extend(mixed_clusters_note(&members));
        notes.extend(dropped_copies_note(&members, &files));
        let mut cluster = snapshot_of(members);
        cluster.coverage = evidence.coverage(&cluster);
        notes.extend(one_namespace_note(&cluster));
        for (kind, coverage) in stated.iter().filter(|(of, _)| of == home).flat_map(|(_, all)| all)
        {
            if cluster.coverage(*kind) != &Coverage::Complete {
                cluster.coverage.insert(*kind, coverage.clone());
            }
        }
        clusters.push(cluster);
    }
    Ok(Source { clusters, notes })
}

/// Of two copies of an object, keeps the higher `resourceVersion`, or else the one read later.
fn snapshot_of(members: Vec<&Entry>) -> Snapshot {
    // Pods are not sorted: in the order of their files, they are indexed faster.
    let (mut pods, mut others) = (Vec::<&Entry>::new(), Vec::new());
    let mut positions = FxHashMap::default();
    for entry in members {
        let Object::Pod(pod) = &entry.object else {
            others.push(entry);
            continue;
        };
        let position = *positions.entry(&pod.key).or_insert(pods.len());
        match pods.get_mut(position) {
            Some(known) if known.revision <= entry.revision => *known = entry,
            Some(_) => {}
            None => pods.push(entry),
        }
    }
    drop(positions);
    others.sort_by_key(|entry| entry.revision);
    others.into_iter().chain(pods).map(|entry| entry.object.clone()).collect()
}

/// A note if two files differ on what an object is to be, since only one of them counts.
fn dropped_copies_note(members: &[&Entry], files: &[Arc<File>]) -> Option<String> {
    let mut others: Vec<_> =
        members.iter().filter(|it| !matches!(it.object, Object::Pod(_))).collect();
    others.sort_by_key(|entry| std::cmp::Reverse((entry.revision, entry.file)));
    let (mut kept, mut dropped) = (FxHashMap::default(), BTreeSet::new());
    for entry in others {
        let kind = match &entry.object {
            Object::Workload(it) => Some(&it.object.kind),
            Object::Host(it) => Some(&it.object.kind),
            Object::Excerpt(it) => Some(&it.object.kind),
            Object::ClusterApi(it) => Some(&it.object.kind),
            Object::ApiExtension(it) => Some(&it.object.kind),
            Object::Karpenter(it) => Some(&it.object.kind),
            _ => None,
        };
        let identity = (std::mem::discriminant(&entry.object), kind, entry.object.key());
        let winner = *kept.entry(identity).or_insert(entry);
        let differs = match (&winner.object, &entry.object) {
            _ if winner.file == entry.file => false,
            (Object::Budget(a), Object::Budget(b)) => {
                (&a.selector, a.limit) != (&b.selector, b.limit)
            }
            (Object::Workload(a), Object::Workload(b)) => {
                (a.replicas, a.extra_pods(), &a.template)
                    != (b.replicas, b.extra_pods(), &b.template)
            }
            // Two reads of a cluster differ in status, and the newer is right.
            (a, b) => entry.revision == 0 && a != b,
        };
        dropped.extend(
            differs.then(|| format!("{} in {}", entry.object.key(), files[entry.file].name)),
        );
    }
    (!dropped.is_empty()).then(|| {
        printable(&format!(
            "Another file has a different copy, which counts instead, of {}. To plan as if \
             manifests were applied, give them with --with",
            some_of(dropped)
        ))
    })
}

fn mixed_clusters_note(members: &[&Entry]) -> Option<String> {
    let ids = members.iter().filter_map(|entry| match &entry.object {
        Object::ClusterVersion(version) => version.cluster_id.as_ref(),
        _ => None,
    });
    let count = ids.collect::<BTreeSet<_>>().len();
    (count > 1).then(|| {
        format!("The sources are of {count} clusters, and were read as one. Give one at a time")
    })
}

/// A note if all pods are in one namespace, since a file does not say whether kubectl had `-A`.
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
                Item::Marker(marker) => match *marker {
                    Marker::Snapshot { .. } => open = Some((file, line)),
                    Marker::Cluster { hosted, coverage } => {
                        let of = hosted.map_or(Home::Own, Home::Hosted);
                        contents.stated.push((of.clone(), snapshot_file::coverage(&coverage)));
                        (open, home) = (Some((file, line)), Some(Arc::new(of)));
                    }
                    Marker::End => (open, home) = (None, None),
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
