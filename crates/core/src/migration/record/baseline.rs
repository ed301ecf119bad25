//! How ready each workload was before its first eviction.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Coverage, Kind, Name, ObjectRef, Snapshot};

/// Ready pods by namespace, kind and name. Nested, so that some 30,000 workloads fit a ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline(BTreeMap<Name, BTreeMap<Name, BTreeMap<Name, u32>>>);

impl Baseline {
    pub fn get(&self, workload: &ObjectRef) -> Option<u32> {
        self.0.get(&workload.namespace)?.get(&workload.kind)?.get(&workload.name).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes a workload as it is now, unless it was noted before.
    pub(crate) fn note(&mut self, seen: &Snapshot, workload: &ObjectRef) -> &mut u32 {
        let kinds = self.0.entry(workload.namespace.clone()).or_default();
        let names = kinds.entry(workload.kind.clone()).or_default();
        names.entry(workload.name.clone()).or_insert(seen.workload_members(workload).available)
    }

    /// Workloads with fewer ready pods than before, each with how many it needs.
    pub(crate) fn shortfalls<'a>(
        &'a self,
        seen: &'a Snapshot,
    ) -> impl Iterator<Item = (ObjectRef, u32)> + 'a {
        let entries = self.0.iter().flat_map(|(namespace, kinds)| {
            kinds.iter().flat_map(move |(kind, names)| {
                names.iter().map(move |(name, ready)| {
                    (ObjectRef::new(kind.clone(), namespace.clone(), name.clone()), *ready)
                })
            })
        });
        entries.filter_map(|(workload, before)| {
            // Someone may have scaled it down since, or its Job may have ended.
            let needed = before.min(Self::wanted(seen, &workload).unwrap_or(before));
            (seen.workload_members(&workload).available < needed).then_some((workload, needed))
        })
    }

    /// How many pods a workload wants now, where that can be known.
    pub(crate) fn wanted(seen: &Snapshot, workload: &ObjectRef) -> Option<u32> {
        if let Some(known) = seen.workloads.get(workload) {
            return Some(if known.deleting { 0 } else { known.replicas });
        }
        let kind = match &*workload.kind {
            "Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController" => Kind::Workload,
            "Job" => Kind::Job,
            _ => return None,
        };
        let was_deleted = *seen.coverage(kind) == Coverage::Complete
            && seen.workload_members(workload).is_empty();
        was_deleted.then_some(0)
    }
}
