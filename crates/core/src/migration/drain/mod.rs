//! Empties a set of nodes all at once, each workload as fast as its own budget allows.
//!
//! Pods queue by their [`Limit`]: their PodDisruptionBudget, or else their workload. A change wakes
//! only the queues that it touches, so a tick's cost follows the changes, not the cluster's size.

mod allowance;
mod operators;
mod order;
mod step;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use self::operators::Turns;
use self::order::{DrainState, Order};
use self::step::Treatment;
use crate::checks::surge;
use crate::migration::{Action, Baseline, LATE_ARRIVAL, Outcome, Record, Wait, after, backoff};
use crate::model::{Change, Key, Name, Object, ObjectRef, Pod, Snapshot};

pub(crate) use waits::first_unready;

#[derive(Clone, Copy)]
struct Input<'a> {
    record: &'a Record,
    seen: &'a Snapshot,
    now: Timestamp,
}

/// What limits how many pods of a queue may be down.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Limit {
    Budget(Key),
    /// A workload without a budget, or a bare pod.
    Workload(ObjectRef),
}

#[derive(Default)]
struct Queue {
    /// Available, with a replacement beside them.
    surged: BTreeSet<Key>,
    available: BTreeSet<Key>,
    unavailable: BTreeSet<Key>,
    /// Their eviction was sent, and the watch does not show them terminating yet.
    asked: BTreeSet<Key>,
    opened: Timestamp,
    /// The most available pods that its workload was seen to have.
    peak: u32,
    /// No request goes out before this.
    held_until: Option<Timestamp>,
    failures: u32,
    /// The last eviction that was refused for another reason than a budget, and that reason.
    refusal: Option<(Key, String)>,
    /// How many pods the queue had before its first eviction; `returns` counts those that joined
    /// later.
    originals: u32,
    returns: u32,
    has_evicted: bool,
}

struct Tracked {
    uid: Name,
    limit: Limit,
}

/// Says whether a pod on one of the nodes must leave it.
pub(crate) type Scope<'a> = &'a dyn Fn(&Pod) -> bool;

#[derive(Default)]
pub(crate) struct Drain {
    /// Every pod that must leave and is still there, terminating ones included.
    pods: FxHashMap<Key, Tracked>,
    queues: FxHashMap<Limit, Queue>,
    awake: FxHashSet<Limit>,
    alarms: BTreeMap<Timestamp, BTreeSet<Limit>>,
    /// Workloads seen here that the baseline may not have yet.
    newcomers: BTreeSet<ObjectRef>,
    departed: usize,
    rejection: Option<(Key, String)>,
    order: Order,
    /// How many pods had left when a canary was last seen soaking.
    soaked_at: Option<usize>,
    /// When its first node was added.
    began: Option<Timestamp>,
    /// Pods that are to be surged and do not show it yet.
    surging: BTreeMap<Key, Arc<Pod>>,
    /// By workload, the pods that are being evicted or surged.
    requested: FxHashMap<ObjectRef, BTreeSet<Key>>,
    /// The queues to look at again when a Service, a quota or an operator's object changes.
    undecided: BTreeSet<Limit>,
    /// Controllers whose deletion was observed. Their pods may still name them as owner.
    deleted: FxHashSet<ObjectRef>,
    turns: Turns,
    /// The terminating pods whose grace period is longer than the default, and by how much.
    slow_to_stop: FxHashMap<Key, Duration>,
}

impl Drain {
    pub(super) fn remaining(&self) -> usize {
        self.pods.len()
    }

    pub(crate) fn departed(&self) -> usize {
        self.departed
    }

    pub(crate) fn first_pod(&self) -> Option<&Key> {
        self.pods.keys().min()
    }

    /// Whether a canary has soaked since the last pod left.
    pub(super) fn has_soaked(&self) -> bool {
        self.soaked_at == Some(self.departed)
    }

    /// Whether this run has asked a pod of the workload to leave.
    pub(super) fn has_moved(&self, workload: &ObjectRef) -> bool {
        self.requested.contains_key(workload)
    }

    /// How much longer than usual the pods that are terminating may take.
    pub(super) fn extra_grace(&self) -> Duration {
        self.slow_to_stop.values().max().copied().unwrap_or_default()
    }

    pub(super) fn holds(&self, pod: &Key) -> bool {
        self.pods.contains_key(pod)
    }

    pub(crate) fn any_pod(&self) -> Option<&Key> {
        self.pods.keys().next()
    }

    /// An eviction that will never be allowed, such as for want of permission.
    pub(crate) fn rejection(&self) -> Option<&(Key, String)> {
        self.rejection.as_ref()
    }

    pub(crate) fn next_alarm(&self) -> Option<Timestamp> {
        self.alarms.keys().next().copied()
    }

    /// Workloads that must be in the baseline before any of their pods is evicted. One that was
    /// scaled up is recorded again; otherwise, after a restart, our own evictions would pass for
    /// its usual state.
    pub(crate) fn unrecorded(&mut self, record: &Record, seen: &Snapshot) -> &BTreeSet<ObjectRef> {
        let progress = &record.progress;
        // Pods that run to completion may be deleted when they end, so they get no baseline.
        let is_awaited = |workload: &ObjectRef| {
            let mut pods = seen.workload_members(workload).pods();
            record.plan.policy.wait_for_jobs.is_some() && pods.all(|pod| pod.runs_to_completion())
        };
        self.newcomers.retain(|workload| !is_awaited(workload));
        self.newcomers.retain(|workload| {
            progress.baseline.get(workload).is_none_or(|noted| {
                let members = seen.workload_members(workload);
                noted < Baseline::ready(seen, workload)
                    && members.surged == 0
                    && Baseline::wanted(seen, workload).is_some_and(|wanted| noted < wanted)
                    && progress.surges.iter().all(|surge| surge.workload != *workload)
            })
        });
        &self.newcomers
    }

    pub(super) fn add_node(&mut self, seen: &Snapshot, node: &Name, scope: Scope, now: Timestamp) {
        self.began.get_or_insert(now);
        if self.order.add_node(node) {
            for pod in seen.pods_on(node) {
                self.refile(seen, &pod.key, scope, now, false);
            }
        }
    }

    pub(super) fn observe(
        &mut self,
        seen: &Snapshot,
        changes: &[Change],
        scope: Scope,
        now: Timestamp,
    ) {
        let mut budgets_reshaped = false;
        for change in changes {
            match (&change.before, &change.after) {
                (Some(Object::Budget(was)), Some(Object::Budget(is))) => {
                    budgets_reshaped |= was.selector != is.selector;
                    let limit = Limit::Budget(is.key.clone());
                    // The budget has changed, so retry a refused eviction without its backoff.
                    if let Some(queue) = self.queues.get_mut(&limit).filter(|q| q.refusal.is_none())
                    {
                        queue.held_until = None;
                    }
                    self.wake(limit);
                }
                (_, Some(object)) | (Some(object), None) => match object {
                    Object::Budget(_) => budgets_reshaped = true,
                    Object::Workload(workload) => {
                        if change.after.is_none() && self.began.is_some() {
                            self.deleted.insert(workload.object.clone());
                        }
                        let subject =
                            workload.owner.as_ref().filter(|it| &*it.kind == "Deployment");
                        let subject = subject.unwrap_or(&workload.object);
                        self.wake(Limit::Workload(subject.clone()));
                        let pod = seen.workload_members(subject).pods().next();
                        pod.into_iter().for_each(|pod| self.wake(limit_of(seen, pod)));
                    }
                    Object::Quota(_) | Object::Service(_) | Object::Excerpt(_) => {
                        self.awake.extend(std::mem::take(&mut self.undecided))
                    }
                    Object::Pod(pod) => {
                        if pod.operator.is_some() || pod.surged {
                            self.awake.extend(std::mem::take(&mut self.undecided));
                        }
                        let limit = limit_of(seen, pod);
                        if let (Limit::Workload(workload), Some(queue)) =
                            (&limit, self.queues.get_mut(&limit))
                        {
                            // Recorded here, since a tick may end before it computes evictions.
                            queue.peak = queue.peak.max(seen.workload_members(workload).available);
                            self.newcomers.extend(pod.workload().cloned());
                        }
                        self.wake(limit);
                        let is_here = |it: &Object| matches!(it, Object::Pod(it) if self.order.has_node_of(it));
                        if change.versions().any(is_here) {
                            self.refile(seen, &pod.key, scope, now, true);
                        }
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

    pub(super) fn answered(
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
        let Some(queue) = self.queues.get_mut(&tracked.limit) else { return };
        let patience = backoff(queue.failures);
        let (delay, refusal) = match outcome {
            // The pod stays in `asked`, and counts as down, until the watch shows it terminating.
            Outcome::Done | Outcome::Gone => {
                (queue.failures, queue.refusal) = (0, None);
                return;
            }
            // If another pod has taken its name, the watch will say so before the next try.
            Outcome::Conflict | Outcome::OverBudget => (patience, None),
            Outcome::Busy { cause, retry_after } => (retry_after.unwrap_or(patience), Some(cause)),
            Outcome::Unknown(cause) => (patience.max(LATE_ARRIVAL), Some(cause)),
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
        self.alarms.entry(until).or_default().insert(tracked.limit.clone());
    }

    /// The evictions that are allowed now. [`Drain::surges`] then has the pods to surge.
    pub(super) fn evictions(
        &mut self,
        record: &Record,
        seen: &Snapshot,
        now: Timestamp,
    ) -> Vec<Action> {
        while let Some(alarm) = self.alarms.first_entry().filter(|alarm| *alarm.key() <= now) {
            self.awake.extend(alarm.remove());
        }
        let (input, mut actions) = (Input { record, seen, now }, Vec::new());
        loop {
            let mut awake = Vec::from_iter(std::mem::take(&mut self.awake));
            awake.sort_unstable();
            for limit in awake {
                self.serve(input, &limit, usize::MAX, &mut actions);
            }
            let mut order = std::mem::take(&mut self.order);
            let next = self.with_state(seen, |state| order.advance(input, state));
            self.order = order;
            match next {
                Continue(()) => self.awake.extend(self.queues.keys().cloned()),
                Break(Some(Wait::Canary { until: Some(until), .. })) => {
                    self.alarms.entry(until).or_default();
                    self.soaked_at = Some(self.departed);
                    return actions;
                }
                Break(_) => return actions,
            }
        }
    }

    /// The evictions of pods that are not ready, which cost no workload a ready pod.
    pub(crate) fn harmless_evictions(
        &mut self,
        record: &Record,
        seen: &Snapshot,
        now: Timestamp,
    ) -> Vec<Action> {
        let limits = self.queues.iter().filter(|(_, queue)| !queue.unavailable.is_empty());
        let mut actions = Vec::new();
        for limit in limits.map(|(limit, _)| limit.clone()).collect::<BTreeSet<_>>() {
            self.serve(Input { record, seen, now }, &limit, 0, &mut actions);
        }
        actions
    }

    pub(super) fn surges(&self) -> Vec<Action> {
        let surge = |pod: &Arc<Pod>| Action::Surge {
            pod: pod.key.clone(),
            uid: pod.uid.clone(),
            start: true,
        };
        self.surging.values().map(surge).collect()
    }

    /// Evicts or surges as many pods of one queue as its limit, the order and their workloads
    /// allow. It considers at most `most` of the available ones.
    fn serve(&mut self, input: Input, limit: &Limit, most: usize, actions: &mut Vec<Action>) {
        let Input { record, seen, now } = input;
        let Some(queue) = self.queues.get_mut(limit) else { return };
        if queue.held_until.is_some_and(|until| now < until) || queue.is_returning() {
            return;
        }
        let allowance = queue.allowance(limit, record, seen, now);
        let budget = match limit {
            Limit::Budget(budget) => Some(budget.clone()),
            Limit::Workload(_) => None,
        };
        let lacks_headroom = allowance.available == 0 && limit.lacks_headroom(seen);
        let may_surge = lacks_headroom || record.plan.surges_all();
        let reach = if allowance.available > 0 || may_surge { most } else { 0 };
        let is_idle = lacks_headroom && queue.asked.is_empty();
        // Taken out for the loop, which seldom reads more than their first pods.
        let sets = [&mut queue.unavailable, &mut queue.surged, &mut queue.available];
        let sets = sets.map(std::mem::take);
        // From the last name down: a StatefulSet's highest ordinal goes first.
        let available = sets[1].iter().chain(sets[2].iter().rev()).take(reach);
        let mut pods = sets[0].iter().chain(available).filter_map(|key| seen.pod(key)).peekable();
        let mut asked = Vec::new();
        let (mut room, mut alarms) = (allowance.available, Vec::from_iter(allowance.grows_at));
        // Where the refused request is what starts the move, one pod at a time is asked in spite of
        // its closed budget. The API server still enforces that.
        if is_idle && pods.peek().is_some_and(|pod| awaits_request(seen, pod)) {
            room = 1;
        }
        // If the order holds back one available pod of a workload, it holds back all of them.
        let mut held = FxHashSet::default();
        for pod in pods {
            let is_available = pod.is_available();
            if is_available && room == 0 && !may_surge {
                break;
            }
            if !is_available && !allowance.admits_unavailable(pod) {
                // The budget allows this eviction once a replacement is ready, so surge one onto
                // the old OS.
                if record.is_going_back()
                    && !pod.surged
                    && surge::obstacle(seen, &record.plan, pod).is_none()
                {
                    self.surging.insert(pod.key.clone(), pod.clone());
                }
                continue;
            }
            if is_available
                && (held.contains(&pod.workload()) || self.surging.contains_key(&pod.key))
            {
                continue;
            }
            let is_leaving = pod.workload().is_some_and(|workload| self.is_leaving(seen, workload));
            if let Some(until) = self.order.track(input, pod, is_leaving) {
                alarms.push(until);
                self.soaked_at = Some(self.departed);
            }
            if !self.order.admits(input, pod, is_leaving) {
                held.extend(pod.workload().filter(|_| is_available).map(Some));
                continue;
            }
            match self.step(input, pod, lacks_headroom) {
                Treatment::Hold(Wait::Job { until, .. }) => alarms.push(until),
                Treatment::Hold(Wait::LastPod { .. } | Wait::Application { .. }) => {
                    _ = self.undecided.insert(limit.clone())
                }
                Treatment::Hold(Wait::Surge { .. }) if !pod.surged => {
                    held.insert(pod.workload());
                    if seen.quotas_in(&pod.key.namespace).next().is_some() {
                        self.undecided.insert(limit.clone());
                    }
                }
                Treatment::Hold(_) => {}
                Treatment::Evict if is_available && room == 0 => {
                    _ = self.undecided.insert(limit.clone())
                }
                Treatment::Evict => {
                    room -= usize::from(is_available);
                    self.request(seen, pod);
                    self.queues.entry(limit.clone()).or_default().asked.insert(pod.key.clone());
                    asked.push(&pod.key);
                    actions.push(Action::Evict {
                        pod: pod.key.clone(),
                        uid: pod.uid.clone(),
                        budget: budget.clone(),
                    });
                    if is_available && room == 0 && !may_surge {
                        break;
                    }
                }
                Treatment::Surge => {
                    self.request(seen, pod);
                    self.surging.insert(pod.key.clone(), pod.clone());
                }
            }
        }
        if let Some(queue) = self.queues.get_mut(limit) {
            [queue.unavailable, queue.surged, queue.available] = sets;
            queue.has_evicted |= !asked.is_empty();
            asked.into_iter().for_each(|pod| queue.dequeue(pod));
        }
        for time in alarms {
            self.alarms.entry(time).or_default().insert(limit.clone());
        }
    }

    fn request(&mut self, seen: &Snapshot, pod: &Pod) {
        self.turns.sent(seen, pod);
        self.order.sent(pod);
        self.requested.entry(pod.subject()).or_default().insert(pod.key.clone());
    }

    /// How many of a workload's available pods have been asked to leave, and how many are about
    /// to be surged.
    fn leaving(&self, seen: &Snapshot, workload: &ObjectRef) -> (u32, u32) {
        let pods = || self.requested.get(workload).into_iter().flatten();
        let is_asked = |key: &&Key| {
            let queue = self.pods.get(*key).and_then(|tracked| self.queues.get(&tracked.limit));
            queue.is_some_and(|queue| queue.asked.contains(*key))
                && seen.pod(key).is_some_and(|pod| pod.is_available())
        };
        let surging = pods().filter(|key| self.surging.contains_key(key)).count();
        (pods().filter(is_asked).count() as u32, surging as u32)
    }

    fn is_leaving(&self, seen: &Snapshot, workload: &ObjectRef) -> bool {
        self.leaving(seen, workload) != (0, 0)
    }

    fn with_state<T>(&self, seen: &Snapshot, read: impl FnOnce(&DrainState) -> T) -> T {
        read(&DrainState {
            must_leave: &|pod| self.pods.contains_key(&pod.key),
            is_leaving: &|workload| self.is_leaving(seen, workload),
        })
    }

    fn wake(&mut self, limit: Limit) {
        if self.queues.contains_key(&limit) {
            self.awake.insert(limit);
        }
    }

    /// Moves a pod to the queue and set that match its present state, or forgets it if it has left.
    fn refile(&mut self, seen: &Snapshot, key: &Key, scope: Scope, now: Timestamp, is_news: bool) {
        let current = seen
            .pod(key)
            .filter(|pod| self.order.has_node_of(pod) && pod.is_movable() && scope(pod));
        let (mut is_known, mut was_asked) = (false, false);
        if let Some(Tracked { uid, limit }) = self.pods.remove(key) {
            is_known = current.is_some_and(|pod| pod.uid == uid);
            self.departed += usize::from(!is_known);
            if let Some(queue) = self.queues.get_mut(&limit) {
                queue.dequeue(key);
                was_asked = queue.asked.remove(key) && is_known;
            }
            self.awake.insert(limit);
        }
        if !is_known || current.is_none_or(|pod| pod.surged || pod.terminating) {
            self.surging.remove(key);
        }
        self.slow_to_stop.remove(key);
        let Some(pod) = current else { return };
        if pod.terminating && !pod.extra_grace().is_zero() {
            self.slow_to_stop.insert(key.clone(), pod.extra_grace());
        }
        if pod.terminating
            && let Some(requested) = self.requested.get_mut(&pod.subject())
        {
            requested.remove(key);
        }
        let limit = limit_of(seen, pod);
        let queue = (self.queues.entry(limit.clone()))
            .or_insert_with(|| Queue { opened: now, ..Queue::default() });
        if !is_known {
            self.newcomers.extend(pod.workload().cloned());
            self.order.file(seen, pod);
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
        self.pods.insert(key.clone(), Tracked { uid: pod.uid.clone(), limit: limit.clone() });
        self.awake.insert(limit);
    }
}

impl Limit {
    fn lacks_headroom(&self, seen: &Snapshot) -> bool {
        let Self::Budget(key) = self else { return false };
        seen.budget(key).is_some_and(|budget| surge::lacks_headroom(seen, budget))
    }
}

impl Queue {
    fn dequeue(&mut self, pod: &Key) {
        for set in [&mut self.surged, &mut self.available, &mut self.unavailable] {
            set.remove(pod);
        }
    }

    fn enqueue(&mut self, pod: &Pod) {
        if pod.is_available() && pod.surged {
            self.surged.insert(pod.key.clone());
        } else if pod.is_available() {
            self.available.insert(pod.key.clone());
        } else if !pod.terminating {
            self.unavailable.insert(pod.key.clone());
        }
    }

    /// Whether replacements keep landing on the nodes being drained, and would be evicted for ever.
    /// That can happen by chance, so each pod gets about two more tries.
    fn is_returning(&self) -> bool {
        self.returns > 2 * self.originals.max(1)
    }
}

fn awaits_request(seen: &Snapshot, pod: &Pod) -> bool {
    let mut siblings = seen.workload_members(&pod.subject()).pods();
    seen.eviction_of(pod).is_started_by_asking()
        && siblings.all(|it| it.is_available() || it.is_finished())
}

fn limit_of(seen: &Snapshot, pod: &Pod) -> Limit {
    match seen.budgets_of(pod).first() {
        Some(budget) => Limit::Budget(budget.key.clone()),
        None => Limit::Workload(pod.subject()),
    }
}
