//! The state of the embedded cluster, its clock and its queue of future events.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use osstream_core::migration::{Action, Outcome};
use osstream_core::model::{Budget, Change, Key, Name, Node, Object, ObjectRef, Pod, Snapshot};
use osstream_core::placement::{Daemons, Scheduler};
use osstream_core::plan::Availability;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::config_pools::ConfigPools;
use crate::operators::Operators;
use crate::rollout::Rollout;
use crate::store::Store;

/// Assumed durations, for what the snapshot does not show.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// From a pool's creation to its nodes being ready.
    pub boot: Duration,
    /// An in-place node's update and reboot.
    pub reboot: Duration,
    /// The build of a layered image.
    pub build: Duration,
    /// From a pool's deletion to its machines being gone.
    pub teardown: Duration,
    /// For a pod whose conditions do not show how long it took to start.
    pub pod_start: Duration,
    /// For a pod to stop, unless its spec tells otherwise.
    pub pod_stop: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            // The middle of the 5 to 15 minutes that OKD's manual gives.
            boot: Duration::from_secs(10 * 60),
            reboot: Duration::from_secs(5 * 60),
            build: Duration::from_secs(10 * 60),
            teardown: Duration::from_secs(2 * 60),
            pod_start: Duration::from_secs(15),
            pod_stop: Duration::from_secs(2),
        }
    }
}

pub(crate) enum Event {
    PodReady {
        pod: Key,
        uid: Name,
    },
    PodGone {
        pod: Key,
        uid: Name,
    },
    NodesJoin(Vec<Arc<Node>>),
    NodeRebooted {
        node: Name,
        os_image: Name,
    },
    /// The node is back with the config that it was given.
    NodeUpdated(Name),
    ImageBuilt(Name),
    /// Deletes these nodes, and then the pool if one is named.
    MachinesGone {
        nodes: Vec<Name>,
        pool: Option<Key>,
    },
}

pub struct Cluster {
    pub(crate) state: Snapshot,
    pub(crate) timing: Timing,
    pub(crate) now: Timestamp,
    pub(crate) scheduler: Scheduler,
    events: BTreeMap<Timestamp, Vec<Event>>,
    pub(crate) changes: Vec<Change>,
    pub(crate) outcomes: Vec<(Action, Outcome)>,
    /// Nodes that will join when their pool asks for them.
    pub(crate) future_nodes: Vec<Arc<Node>>,
    /// What runs on each of them, once the first has joined.
    pub(crate) daemons: Option<Daemons>,
    pub(crate) rollouts: Vec<Rollout>,
    /// The longest drain of those roll-outs, and its node.
    pub(crate) longest_drain: Option<(Name, Duration)>,
    pub(crate) config_pools: ConfigPools,
    pub(crate) operators: Operators,
    /// Pods without a node, tried again when room may have appeared.
    pub(crate) pending: BTreeSet<Key>,
    pub(crate) room_changed: bool,
    pub(crate) has_new_nodes: bool,
    /// Deleted pods that their StatefulSet has yet to recreate.
    pub(crate) to_recreate: BTreeMap<ObjectRef, Vec<Arc<Pod>>>,
    /// Replacements of pods that were not ready. Moving a broken pod does not fix it.
    pub(crate) never_ready: FxHashSet<Key>,
    /// Budgets whose pods have changed since their status was written.
    pub(crate) stale_budgets: FxHashSet<Key>,
    pub(crate) pods_made: u64,
    pub(crate) availability: FxHashMap<ObjectRef, Availability>,
    pub(crate) started: Timestamp,
    pub(crate) most_nodes: usize,
    /// How many pods are starting, and for how long some have been.
    pub(crate) starting: (usize, Duration),
    /// The time of the last observation, and how many there have been at that time.
    pub(crate) observed: (Timestamp, u32),
}

impl Store for Cluster {
    fn objects(&self) -> &Snapshot {
        &self.state
    }

    fn put(&mut self, object: Object) {
        let change = self.state.insert(object);
        self.publish(change);
    }

    fn delete(&mut self, object: &Object) {
        let change = self.state.remove(object);
        self.publish(change);
    }
}

impl Cluster {
    /// `future_nodes` are the nodes that pools will get when they are created, scaled or rolled.
    pub fn new(
        state: Snapshot,
        future_nodes: Vec<Arc<Node>>,
        timing: Timing,
        now: Timestamp,
    ) -> Self {
        let mut cluster = Self {
            scheduler: Scheduler::new(&state),
            operators: Operators::of(&state),
            most_nodes: state.nodes.len(),
            state,
            timing,
            now,
            events: BTreeMap::new(),
            changes: Vec::new(),
            outcomes: Vec::new(),
            future_nodes,
            daemons: None,
            rollouts: Vec::new(),
            longest_drain: None,
            config_pools: ConfigPools::default(),
            pending: BTreeSet::new(),
            room_changed: false,
            has_new_nodes: false,
            to_recreate: BTreeMap::new(),
            never_ready: FxHashSet::default(),
            stale_budgets: FxHashSet::default(),
            pods_made: 0,
            availability: FxHashMap::default(),
            started: now,
            starting: (0, Duration::ZERO),
            observed: (now, 0),
        };
        // A dump's budgets may have no status, or one from another moment than its pods.
        for budget in cluster.state.budgets().cloned().collect::<Vec<_>>() {
            let status = Some(cluster.state.computed_status(&budget));
            cluster.put(Object::Budget(Arc::new(Budget { status, ..(*budget).clone() })));
        }
        cluster.resume_pods_in_flight();
        cluster.resume_pools_in_flight();
        cluster.changes.clear();
        cluster
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    fn publish(&mut self, change: Change) {
        self.scheduler.observe(&self.state, &change);
        let is_available = |object: &Option<Object>| matches!(object, Some(Object::Pod(pod)) if pod.is_available());
        match change.after.as_ref().or(change.before.as_ref()) {
            Some(Object::Pod(pod)) => {
                self.room_changed |= pod.node.is_some();
                let was = if let Some(Object::Pod(was)) = &change.before { was } else { pod };
                if was.labels != pod.labels {
                    let budgets = self.state.budgets_of(was);
                    self.stale_budgets.extend(budgets.into_iter().map(|budget| budget.key.clone()));
                }
                if is_available(&change.before) != is_available(&change.after)
                    || was.labels != pod.labels
                {
                    let budgets = self.state.budgets_of(pod);
                    self.stale_budgets.extend(budgets.into_iter().map(|budget| budget.key.clone()));
                    self.note_availability(pod);
                }
            }
            Some(Object::Node(_)) => {
                self.room_changed = true;
                self.config_pools.is_outdated |= !self.config_pools.is_editing;
                self.most_nodes = self.most_nodes.max(self.state.nodes.len());
            }
            Some(Object::MachineConfigPool(_) | Object::Host(_)) => {
                self.config_pools.is_outdated = true
            }
            _ => {}
        }
        self.changes.push(change);
    }

    fn note_availability(&mut self, pod: &Pod) {
        let elapsed = self.elapsed();
        let Some(workload) = pod.workload() else { return };
        let Some(noted) = self.availability.get_mut(workload) else { return };
        noted.after = self.state.workload_members(workload).available;
        noted.lowest = noted.lowest.min(noted.after);
        noted.moved_at_seconds = elapsed;
    }

    pub(crate) fn elapsed(&self) -> u64 {
        self.now.duration_since(self.started).unsigned_abs().as_secs()
    }

    pub(crate) fn later(&mut self, delay: Duration, event: Event) {
        let due = self.now.checked_add(delay).unwrap_or(Timestamp::MAX);
        self.events.entry(due).or_default().push(event);
    }

    /// Moves the clock to the next event, or to `until` if that comes first. False if neither exists.
    pub(crate) fn advance(&mut self, until: Option<Timestamp>) -> bool {
        let next = self.events.keys().next().copied();
        let Some(time) = next.into_iter().chain(until).min() else { return false };
        if self.starting.0 > 0 && time > self.now {
            self.starting.1 += time.duration_since(self.now).unsigned_abs();
        }
        self.now = self.now.max(time);
        for event in self.events.remove(&time).unwrap_or_default() {
            match event {
                Event::PodReady { pod, uid } => self.pod_ready(&pod, &uid),
                Event::PodGone { pod, uid } => self.pod_gone(&pod, &uid),
                Event::NodesJoin(nodes) => self.nodes_join(nodes),
                Event::NodeRebooted { node, os_image } => self.node_rebooted(&node, os_image),
                Event::NodeUpdated(node) => self.node_updated(&node),
                Event::ImageBuilt(build) => self.image_built(&build),
                Event::MachinesGone { nodes, pool } => {
                    self.allow_regrowth(&nodes);
                    self.machines_gone(&nodes, pool.as_ref());
                }
            }
        }
        true
    }

    /// Lets every controller catch up with the present.
    pub(crate) fn reconcile(&mut self) {
        self.sync_budgets();
        self.roll();
        self.reconcile_config_pools();
        self.recreate_stateful_pods();
        self.schedule_pending();
        self.operate();
        self.sync_budgets();
    }

    /// Updates only the healthy counts. `set_replicas` recomputes the whole status.
    fn sync_budgets(&mut self) {
        for key in std::mem::take(&mut self.stale_budgets) {
            let Some(budget) = self.state.budget(&key) else { continue };
            let mut status = budget.status.unwrap_or_else(|| self.state.computed_status(budget));
            status.current_healthy = self.state.budget_members(&key).available;
            status.disruptions_allowed = match status.expected_pods == 0 || status.sync_failed {
                true => 0,
                false => status.current_healthy.saturating_sub(status.desired_healthy),
            };
            self.put(Object::Budget(Arc::new(Budget {
                status: Some(status),
                ..(**budget).clone()
            })));
        }
    }
}
