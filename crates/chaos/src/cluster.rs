//! The simulated cluster's true state, and the controllers that reconcile it.
//!
//! Every controller works from the present state alone, so none is confused by a node that dies
//! or a write that comes twice.

mod api;
mod config_pools;
mod groups;
mod karpenter;
mod machines;
mod pods;

use std::collections::{BTreeMap, BTreeSet};

use osstream_core::model::{Change, Name, Node, Object, ObjectRef, Snapshot};
use osstream_sim::Store;

use crate::scenario::{App, Defect};
use crate::{Millis, NEW};

pub(crate) use config_pools::{MASTER_ROLE, WORKER_ROLE};

/// What a controller has begun to do to a node.
#[derive(Clone, Debug)]
pub(crate) enum Disruption {
    /// The node is removed because its pool has shrunk or was deleted, with this many pods on it.
    Removal { node: Name, pods: usize },
    /// The node is drained to get another OS.
    Update { node: Name },
    /// Karpenter replaces the claim by itself.
    Drift { claim: Name },
    /// The controller's drain has evicted the last ready pod of a workload.
    Outage { app: ObjectRef },
}

#[derive(Clone, Default)]
pub(crate) struct Cluster {
    pub state: Snapshot,
    pub now: Millis,
    pub apps: Vec<App>,
    pub defect: Option<Defect>,
    /// Changes that have not been published to the watches yet.
    pub changes: Vec<Change>,
    pub disruptions: Vec<Disruption>,
    /// The Lease for evictions: its holder and its version.
    pub eviction_lease: Option<(String, u64)>,
    timers: BTreeMap<(&'static str, Name), Millis>,
    /// A counter for the names of new pods and machines.
    made: u32,
    /// Machines without a node yet, each with its pool and stream.
    booting: BTreeMap<Name, (Name, Name)>,
    /// The stream and the size of each group that people have made.
    groups: BTreeMap<Name, (Name, u32)>,
    /// The size that the autoscaler wants for each pool.
    autoscaled: BTreeMap<Name, u32>,
    /// Nodes whose Machine is marked as the next to go.
    marked: BTreeSet<Name>,
    leaving: BTreeSet<Name>,
    /// Nodes that are drained and then rebooted, each with the stream that it gets.
    updating: BTreeMap<Name, Name>,
    rebooting: BTreeSet<Name>,
    /// Nodes whose update failed after the drain, and that the Machine Config Operator leaves cordoned.
    failed: BTreeSet<Name>,
    dead: BTreeSet<Name>,
}

pub(crate) fn runs_new(node: &Node) -> bool {
    node.os_image == os_image(NEW)
}

fn os_image(stream: &str) -> Name {
    format!("Red Hat Enterprise Linux CoreOS {}.2", stream.trim_start_matches("rhel-")).into()
}

impl Store for Cluster {
    fn objects(&self) -> &Snapshot {
        &self.state
    }

    fn put(&mut self, object: Object) {
        let change = self.state.insert(object);
        if change.before != change.after {
            self.changes.push(change);
        }
    }

    fn delete(&mut self, object: &Object) {
        let change = self.state.remove(object);
        self.changes.push(change);
    }
}

impl Cluster {
    /// Edits a node and, in the same write, sets whether it is ready, as its kubelet would.
    fn report_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let is_ready = !self.dead.contains(name) && !self.rebooting.contains(name);
        self.edit_node(name, |node| {
            edit(node);
            node.ready = is_ready;
        });
    }

    /// Whether a controller is removing or updating the node, and has therefore cordoned it.
    pub fn is_busy(&self, node: &str) -> bool {
        self.leaving.contains(node)
            || self.updating.contains_key(node)
            || self.failed.contains(node)
    }

    pub fn set_dead(&mut self, node: &Name, is_dead: bool) {
        _ = if is_dead { self.dead.insert(node.clone()) } else { self.dead.remove(node) };
        self.report_node(node, |_| {});
    }

    /// Whether `delay` has passed since this was first asked. The timer then starts anew.
    fn has_waited(&mut self, what: &'static str, subject: &Name, delay: Millis) -> bool {
        let key = (what, subject.clone());
        let is_due = *self.timers.entry(key.clone()).or_insert(self.now + delay) <= self.now;
        if is_due {
            self.timers.remove(&key);
        }
        is_due
    }

    pub fn next_timer(&self) -> Option<Millis> {
        self.timers.values().copied().filter(|due| *due > self.now).min()
    }

    /// Lets every controller catch up with the present.
    pub fn reconcile(&mut self) {
        loop {
            let known = self.changes.len();
            self.run_groups();
            self.run_karpenter();
            self.run_node_pools();
            self.run_config_pools();
            self.update_nodes();
            self.recover_nodes();
            self.run_pods();
            if self.changes.len() == known {
                break;
            }
        }
        self.timers.retain(|_, due| *due > self.now);
    }

    /// Runs until nothing more happens, and then starts the clock at `now`.
    pub fn settle(&mut self, now: Millis) {
        self.reconcile();
        while let Some(due) = self.next_timer() {
            self.now = due;
            self.reconcile();
        }
        self.now = now;
        self.changes.clear();
        self.disruptions.clear();
    }
}
