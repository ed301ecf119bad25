//! The order of evictions. Critical pods, which others need in order to start, move first, with
//! those that the plan found to need room, and then the rest. Where the OS changes, each of the two
//! groups begins with one canary pod of every workload, which must soak.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Input;
use crate::checks::{HEALTH_GATE, NOT_AS_READY};
use crate::migration::Wait;
use crate::model::{Key, Name, ObjectRef, Pod, Service, Snapshot};

/// How many canaries a workload sends that land on the old OS, and so prove nothing. Without a
/// limit, such a workload would move one pod at a time.
const CANARY_TRIES: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Wave {
    #[default]
    CriticalCanaries,
    Critical,
    Canaries,
    Rest,
}

#[derive(Default)]
pub(super) struct Order {
    /// The nodes that are being emptied.
    nodes: FxHashSet<Name>,
    wave: Wave,
    /// The Services of DNS, fail-closed webhooks and APIServices, read once.
    services: Option<Vec<Arc<Service>>>,
    critical: BTreeSet<ObjectRef>,
    /// The workloads whose canaries this wave waits for.
    awaited: BTreeSet<ObjectRef>,
    /// The pods of each workload that were sent as its canary, however often each was asked.
    tries: FxHashMap<ObjectRef, BTreeSet<(Key, Name)>>,
    proven: FxHashSet<ObjectRef>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Canary {
    Unsent,
    /// The canary was sent. It soaks until this time, or with `None` is not ready yet.
    Out(Option<Timestamp>),
    Passed,
}

impl Order {
    /// Returns whether the node is new.
    pub(super) fn add_node(&mut self, node: &Name) -> bool {
        self.nodes.insert(node.clone())
    }

    pub(super) fn has_node_of(&self, pod: &Pod) -> bool {
        pod.node.as_ref().is_some_and(|node| self.nodes.contains(node))
    }

    pub(super) fn file(&mut self, seen: &Snapshot, pod: &Pod) {
        let services =
            self.services.get_or_insert_with(|| seen.critical_services().cloned().collect());
        if services.iter().any(|service| service.selects(pod)) {
            self.critical.insert(pod.subject());
        }
    }

    /// Whether the pod may be evicted now. `is_leaving` says that another pod of its workload is.
    pub(super) fn admits(&self, input: Input, pod: &Pod, is_leaving: bool) -> bool {
        if !input.record.plan.watched || (input.record.is_going_back() && !pod.is_available()) {
            return true;
        }
        let is_critical =
            pod.workload().is_some_and(|it| input.record.plan.moves_first.contains(it))
                || (!self.critical.is_empty() && self.critical.contains(&pod.subject()));
        let (canaries, rest) = match is_critical {
            true => (Wave::CriticalCanaries, Wave::Critical),
            false => (Wave::Canaries, Wave::Rest),
        };
        match self.canary_of(input, pod, is_leaving) {
            Canary::Unsent => self.wave >= canaries,
            Canary::Out(_) => false,
            Canary::Passed => self.wave >= rest,
        }
    }

    /// A pod that is not ready, or that ends by itself, cannot show that the new OS is good.
    fn canary_of(&self, input: Input, pod: &Pod, is_leaving: bool) -> Canary {
        let workload = pod.workload().filter(|_| pod.is_available() && pod.is_replica());
        workload.map_or(Canary::Passed, |workload| self.canary(input, workload, is_leaving))
    }

    fn canary(&self, input: Input, workload: &ObjectRef, is_leaving: bool) -> Canary {
        let Input { record, seen, now } = input;
        let soak = record.plan.soak();
        let is_waived = |id| record.plan.accepts(id, std::slice::from_ref(workload));
        if soak.is_zero()
            || record.is_going_back()
            || self.proven.contains(workload)
            || seen
                .workload_members(workload)
                .pods()
                .next()
                .is_some_and(|it| seen.is_placeholder(it))
            || [HEALTH_GATE.id, NOT_AS_READY.id].into_iter().any(is_waived)
        {
            return Canary::Passed;
        }
        let members = seen.workload_members(workload);
        let arrived = members.pods().filter(|pod| pod.is_available() && !self.has_node_of(pod));
        let arrived = arrived.filter(|pod| record.has_arrived(seen, pod));
        let needed = record.progress.baseline.needed(seen, workload) + members.surged;
        match arrived.map(|pod| pod.ready_for(soak)).min() {
            Some(until) if until <= now => Canary::Passed,
            Some(until) => Canary::Out(Some(until)),
            None if is_leaving || members.available < needed => Canary::Out(None),
            None if self.landed_elsewhere(seen, workload) >= CANARY_TRIES => Canary::Passed,
            None => Canary::Unsent,
        }
    }

    fn landed_elsewhere(&self, seen: &Snapshot, workload: &ObjectRef) -> usize {
        let has_left = |(key, uid): &&(Key, Name)| {
            seen.pod(key).is_none_or(|it| it.uid != *uid || it.terminating)
        };
        self.tries.get(workload).into_iter().flatten().filter(has_left).count()
    }

    /// Updates the state of the canary of the pod's workload, and returns when its soak ends.
    pub(crate) fn track(&mut self, input: Input, pod: &Pod, is_leaving: bool) -> Option<Timestamp> {
        let workload = pod.workload().filter(|_| pod.is_replica())?;
        match self.canary(input, workload, is_leaving) {
            Canary::Unsent => None,
            Canary::Passed => {
                self.proven.insert(workload.clone());
                None
            }
            Canary::Out(until) => {
                self.awaited.insert(workload.clone());
                until
            }
        }
    }

    /// Records that the pod is being evicted or surged.
    pub(super) fn sent(&mut self, pod: &Pod) {
        let workload = pod.workload().filter(|_| pod.is_available() && pod.is_replica());
        if let Some(workload) = workload.filter(|workload| !self.proven.contains(*workload)) {
            self.tries
                .entry(workload.clone())
                .or_default()
                .insert((pod.key.clone(), pod.uid.clone()));
            self.awaited.insert(workload.clone());
        }
    }

    /// Begins the next wave if it can. Otherwise it breaks with what it waits for, or with `None`
    /// after the last wave.
    pub(super) fn advance(
        &mut self,
        input: Input,
        drain: &DrainState,
    ) -> ControlFlow<Option<Wait>> {
        while let Some(workload) = self.awaited.first()
            && !matches!(self.canary(input, workload, (drain.is_leaving)(workload)), Canary::Out(_))
        {
            self.awaited.pop_first();
        }
        if let Some(wait) = self.wait(input, drain) {
            return Break(Some(wait));
        }
        self.wave = match self.wave {
            Wave::CriticalCanaries => Wave::Critical,
            Wave::Critical => Wave::Canaries,
            Wave::Canaries => Wave::Rest,
            Wave::Rest => return Break(None),
        };
        Continue(())
    }

    /// What the pods that are not admitted wait for.
    pub(super) fn wait(&self, input: Input, drain: &DrainState) -> Option<Wait> {
        let Input { record, seen, .. } = input;
        let soaking =
            |workload: &ObjectRef| match self.canary(input, workload, (drain.is_leaving)(workload))
            {
                Canary::Out(until) => Some(Wait::Canary { workload: workload.clone(), until }),
                _ => None,
            };
        let is_unfinished = |workload: &&ObjectRef| {
            let members = seen.workload_members(workload);
            let is_short = members.available < record.progress.baseline.needed(seen, workload)
                && !record.plan.accepts(NOT_AS_READY.id, std::slice::from_ref(workload));
            is_short || members.pods().any(|pod| !pod.terminating && (drain.must_leave)(pod))
        };
        match self.wave {
            _ if !record.plan.watched => None,
            Wave::Critical => {
                (self.critical.iter().chain(&record.plan.moves_first).find(is_unfinished))
                    .map(|workload| Wait::Critical { workload: workload.clone() })
            }
            _ => self.awaited.iter().find_map(soaking),
        }
    }
}

/// What the order needs to know of the drain.
pub(super) struct DrainState<'a> {
    pub must_leave: &'a dyn Fn(&Pod) -> bool,
    /// Whether an eviction or surge of one of the workload's pods is not observed yet.
    pub is_leaving: &'a dyn Fn(&ObjectRef) -> bool,
}
