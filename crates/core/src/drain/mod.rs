//! Empties a set of nodes all at once, each workload as fast as its own budget allows.
//!
//! Pods queue behind a *gate*: their PodDisruptionBudget, or else their workload. A change wakes
//! only the gates that it touches, so a tick costs what changed and not what exists.

mod allowance;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::migration::{Action, Baseline, Outcome, Record, STRAGGLE, after, backoff};
use crate::model::{Change, Key, Name, Object, ObjectRef, Pod, Snapshot};

pub(crate) use waits::first_unready;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Gate {
    Budget(Key),
    /// A workload without a budget, or a bare pod.
    Workload(ObjectRef),
}

#[derive(Default)]
struct Queue {
    available: BTreeSet<Key>,
    unavailable: BTreeSet<Key>,
    /// Asked to leave, and not yet seen to.
    asked: BTreeSet<Key>,
    opened: Timestamp,
    /// The most available pods that its workload was seen to have.
    peak: u32,
    /// No request goes out before this.
    held_until: Option<Timestamp>,
    failures: u32,
    /// The last refusal that no budget explains.
    refusal: Option<(Key, String)>,
    /// How many pods it had before its first eviction, and how many joined after it.
    originals: u32,
    returns: u32,
    has_evicted: bool,
}

struct Tracked {
    uid: Name,
    gate: Gate,
}

/// Says whether a pod on one of the nodes must leave it.
pub(crate) type Scope<'a> = &'a dyn Fn(&Pod) -> bool;

#[derive(Default)]
pub(crate) struct Drain {
    nodes: FxHashSet<Name>,
    /// Every pod that must leave and is still there, terminating ones included.
    pods: FxHashMap<Key, Tracked>,
    queues: FxHashMap<Gate, Queue>,
    awake: BTreeSet<Gate>,
    alarms: BTreeMap<Timestamp, BTreeSet<Gate>>,
    /// Workloads seen here that the baseline may not have yet.
    newcomers: BTreeSet<ObjectRef>,
    departed: usize,
    rejection: Option<(Key, String)>,
}

impl Drain {
    pub fn remaining(&self) -> usize {
        self.pods.len()
    }

    pub fn departed(&self) -> usize {
        self.departed
    }

    pub fn first_pod(&self) -> Option<&Key> {
        self.pods.keys().min()
    }

    /// An eviction that will never be allowed, such as for want of permission.
    pub fn rejection(&self) -> Option<&(Key, String)> {
        self.rejection.as_ref()
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.alarms.keys().next().copied()
    }

    /// Workloads that must be in the baseline before any of their pods is evicted. One that has
    /// grown is noted again, or after a restart our own evictions would pass for its usual state.
    pub fn unrecorded(&mut self, record: &Record, seen: &Snapshot) -> &BTreeSet<ObjectRef> {
        let progress = &record.progress;
        self.newcomers.retain(|workload| {
            progress.baseline.get(workload).is_none_or(|noted| {
                noted < seen.workload_members(workload).available
                    && Baseline::wanted(seen, workload).is_some_and(|wanted| noted < wanted)
                    && progress.surges.iter().all(|surge| surge.workload != *workload)
            })
        });
        &self.newcomers
    }

    pub fn add_node(&mut self, seen: &Snapshot, node: &Name, scope: Scope, now: Timestamp) {
        if self.nodes.insert(node.clone()) {
            for pod in seen.pods_on(node) {
                self.refile(seen, &pod.key, scope, now, false);
            }
        }
    }

    pub fn observe(&mut self, seen: &Snapshot, changes: &[Change], scope: Scope, now: Timestamp) {
        let mut budgets_reshaped = false;
        for change in changes {
            match (&change.before, &change.after) {
                (Some(Object::Budget(was)), Some(Object::Budget(is))) => {
                    budgets_reshaped |= was.selector != is.selector;
                    let gate = Gate::Budget(is.key.clone());
                    // The budget that refused us has changed, so the backoff has no more reason.
                    if let Some(queue) = self.queues.get_mut(&gate).filter(|q| q.refusal.is_none())
                    {
                        queue.held_until = None;
                    }
                    self.wake(gate);
                }
                (_, Some(object)) | (Some(object), None) => match object {
                    Object::Budget(_) => budgets_reshaped = true,
                    Object::Workload(workload) => {
                        self.wake(Gate::Workload(workload.object.clone()))
                    }
                    Object::Pod(pod) => {
                        let gate = gate_of(seen, pod);
                        if let (Gate::Workload(workload), Some(queue)) =
                            (&gate, self.queues.get_mut(&gate))
                        {
                            // A tick may end before its evictions, and must not miss the peak.
                            queue.peak = queue.peak.max(seen.workload_members(workload).available);
                            self.newcomers.extend(pod.workload().cloned());
                        }
                        self.wake(gate);
                        self.refile(seen, &pod.key, scope, now, true);
                    }
                    _ => {}
                },
                (None, None) => {}
            }
        }
        if budgets_reshaped {
            for key in self.pods.keys().cloned().collect::<Vec<_>>() {
                self.refile(seen, &key, scope, now, false);
            }
        }
    }

    pub fn answered(
        &mut self,
        seen: &Snapshot,
        pod: &Key,
        uid: &Name,
        outcome: &Outcome,
        now: Timestamp,
    ) {
        let Some(tracked) = self.pods.get(pod).filter(|tracked| tracked.uid == *uid) else {
            return;
        };
        let Some(queue) = self.queues.get_mut(&tracked.gate) else { return };
        let patience = backoff(queue.failures);
        let (delay, refusal) = match outcome {
            // It counts as down until the watch shows it leaving.
            Outcome::Done | Outcome::Gone => {
                (queue.failures, queue.refusal) = (0, None);
                return;
            }
            // If another pod has taken its name, the watch will say so before the next try.
            Outcome::Conflict | Outcome::OverBudget => (patience, None),
            Outcome::Busy { cause, retry_after } => (retry_after.unwrap_or(patience), Some(cause)),
            Outcome::Unknown(cause) => (patience.max(STRAGGLE), Some(cause)),
            Outcome::Rejected(cause) => {
                self.rejection = Some((pod.clone(), cause.clone()));
                (patience, Some(cause))
            }
            // No eviction ends in any other way.
            _ => return,
        };
        if queue.asked.remove(pod)
            && let Some(pod) = seen.pod(pod)
        {
            queue.enqueue(pod);
        }
        let until = after(now, delay);
        queue.failures += 1;
        queue.refusal = refusal.map(|cause| (pod.clone(), cause.clone()));
        queue.held_until = queue.held_until.max(Some(until));
        self.alarms.entry(until).or_default().insert(tracked.gate.clone());
    }

    /// The evictions that are allowed now.
    pub fn evictions(&mut self, record: &Record, seen: &Snapshot, now: Timestamp) -> Vec<Action> {
        while let Some(alarm) = self.alarms.first_entry().filter(|alarm| *alarm.key() <= now) {
            self.awake.extend(alarm.remove());
        }
        let mut actions = Vec::new();
        for gate in std::mem::take(&mut self.awake) {
            let Some(queue) = self.queues.get_mut(&gate) else { continue };
            if queue.held_until.is_some_and(|until| now < until) || queue.is_returning() {
                continue;
            }
            let allowance = queue.allowance(&gate, record, seen, now);
            if let Some(time) = allowance.grows_at {
                self.alarms.entry(time).or_default().insert(gate.clone());
            }
            let evictable = |key: &Key| {
                seen.pod(key).filter(|pod| waits::objection(record, seen, pod).is_none())
            };
            let unavailable = (queue.unavailable.iter().filter_map(evictable))
                .filter(|pod| allowance.admits_unavailable(pod));
            // From the last name down: a StatefulSet's highest ordinal goes first.
            let available = queue.available.iter().rev().filter_map(evictable);
            let chosen: Vec<_> = unavailable.chain(available.take(allowance.available)).collect();
            for pod in chosen {
                queue.available.remove(&pod.key);
                queue.unavailable.remove(&pod.key);
                queue.asked.insert(pod.key.clone());
                queue.has_evicted = true;
                let budget = match &gate {
                    Gate::Budget(budget) => Some(budget.clone()),
                    Gate::Workload(_) => None,
                };
                actions.push(Action::Evict { pod: pod.key.clone(), uid: pod.uid.clone(), budget });
            }
        }
        actions
    }

    fn wake(&mut self, gate: Gate) {
        if self.queues.contains_key(&gate) {
            self.awake.insert(gate);
        }
    }

    /// Files a pod by how it is now, wherever it was filed before.
    fn refile(&mut self, seen: &Snapshot, key: &Key, scope: Scope, now: Timestamp, is_news: bool) {
        let current = seen.pod(key).filter(|pod| {
            pod.node.as_ref().is_some_and(|node| self.nodes.contains(node))
                && pod.is_movable()
                && scope(pod)
        });
        let (mut is_known, mut was_asked) = (false, false);
        if let Some(Tracked { uid, gate }) = self.pods.remove(key) {
            is_known = current.is_some_and(|pod| pod.uid == uid);
            self.departed += usize::from(!is_known);
            if let Some(queue) = self.queues.get_mut(&gate) {
                queue.available.remove(key);
                queue.unavailable.remove(key);
                was_asked = queue.asked.remove(key) && is_known;
            }
            self.awake.insert(gate);
        }
        let Some(pod) = current else { return };
        let gate = gate_of(seen, pod);
        let queue = (self.queues.entry(gate.clone()))
            .or_insert_with(|| Queue { opened: now, ..Queue::default() });
        if !is_known {
            self.newcomers.extend(pod.workload().cloned());
            match queue.has_evicted && is_news {
                true => queue.returns += 1,
                false => queue.originals += 1,
            }
        }
        if was_asked && !pod.terminating {
            queue.asked.insert(key.clone());
        } else {
            queue.enqueue(pod);
        }
        self.pods.insert(key.clone(), Tracked { uid: pod.uid.clone(), gate: gate.clone() });
        self.awake.insert(gate);
    }
}

impl Queue {
    fn enqueue(&mut self, pod: &Pod) {
        if pod.is_available() {
            self.available.insert(pod.key.clone());
        } else if !pod.terminating {
            self.unavailable.insert(pod.key.clone());
        }
    }

    /// A pod may land on an old node by chance, but one that keeps doing so would be evicted for
    /// ever. Each pod gets about two more tries.
    fn is_returning(&self) -> bool {
        self.returns > 2 * self.originals.max(1)
    }
}

fn gate_of(seen: &Snapshot, pod: &Pod) -> Gate {
    match seen.budgets_of(pod).first() {
        Some(budget) => Gate::Budget(budget.key.clone()),
        None => Gate::Workload(pod.subject()),
    }
}
