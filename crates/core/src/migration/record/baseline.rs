//! How ready each workload was before its first eviction.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Coverage, Kind, Name, ObjectRef, PodPhase, Snapshot};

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
        names.entry(workload.name.clone()).or_insert(Self::ready(seen, workload))
    }

    /// Its ready pods, less any extra one of a surge. None count if they need not come back.
    pub(crate) fn ready(seen: &Snapshot, workload: &ObjectRef) -> u32 {
        let members = seen.workload_members(workload);
        match members.pods().next().is_some_and(|pod| seen.must_come_back(pod)) {
            true => members.available.saturating_sub(members.surged).max(members.available.min(1)),
            false => 0,
        }
    }

    /// How many ready pods it must get back to. Someone may have scaled it down since, or its Job
    /// may have ended.
    pub(crate) fn needed(&self, seen: &Snapshot, workload: &ObjectRef) -> u32 {
        let before = self.get(workload).unwrap_or_else(|| Self::ready(seen, workload));
        before.min(
            Self::wanted(seen, workload)
                .unwrap_or_else(|| Self::unfinished(seen, workload, before)),
        )
    }

    /// `pods`, less those of the workload that have succeeded. It stands in for the replica count
    /// of an unknown kind of controller.
    pub(crate) fn unfinished(seen: &Snapshot, workload: &ObjectRef, pods: u32) -> u32 {
        let members = seen.workload_members(workload).pods();
        pods.saturating_sub(members.filter(|pod| pod.phase == PodPhase::Succeeded).count() as u32)
    }

    pub(crate) fn workloads(&self) -> impl Iterator<Item = ObjectRef> {
        self.0.iter().flat_map(|(namespace, kinds)| {
            kinds.iter().flat_map(move |(kind, names)| {
                names
                    .keys()
                    .map(move |name| ObjectRef::new(kind.clone(), namespace.clone(), name.clone()))
            })
        })
    }

    /// Workloads with fewer ready pods than before, each with how many it needs.
    pub(crate) fn shortfalls<'a>(
        &'a self,
        seen: &'a Snapshot,
    ) -> impl Iterator<Item = (ObjectRef, u32)> + 'a {
        self.workloads().filter_map(|workload| {
            let needed = self.needed(seen, &workload);
            (seen.workload_members(&workload).available < needed).then_some((workload, needed))
        })
    }

    /// How many pods a workload wants now, where that can be known.
    pub(crate) fn wanted(seen: &Snapshot, workload: &ObjectRef) -> Option<u32> {
        let known = seen.workloads.get(workload);
        if let Some(known) = known.filter(|known| !known.deleting) {
            return Some(known.replicas);
        }
        if let Some(replicas) = Self::of_orphaned_replica_sets(seen, workload).or(known.map(|_| 0))
        {
            return Some(replicas);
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

    /// ReplicaSets outlive a Deployment that is deleted with `--cascade=orphan`.
    fn of_orphaned_replica_sets(seen: &Snapshot, workload: &ObjectRef) -> Option<u32> {
        let pods =
            seen.workload_members(workload).pods().take_while(|_| &*workload.kind == "Deployment");
        let sets: BTreeSet<_> =
            pods.filter_map(|pod| Some(&pod.owner.as_ref()?.controller)).collect();
        let living =
            sets.into_iter().filter_map(|set| seen.workloads.get(set)).filter(|set| !set.deleting);
        living.map(|set| set.replicas).reduce(u32::saturating_add)
    }
}
