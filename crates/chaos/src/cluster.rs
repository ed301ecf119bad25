//! The truth: an API server's objects, and controllers that bring them to what is asked.
//!
//! Every controller works from the present state alone, so none is confused by a node that dies
//! or a write that comes twice.

mod api;
mod config_pools;
mod machines;
mod pods;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use osstream_core::model::{Change, Name, Node, Object, ObjectRef, Snapshot};

use crate::scenario::{App, Flaw};
use crate::{Millis, NEW};

pub(crate) use config_pools::{MASTER_ROLE, WORKER_ROLE};

/// What a controller has begun to do to a node.
#[derive(Clone, Debug)]
pub(crate) enum Upheaval {
    /// It goes because its pool has shrunk or was deleted, with this many pods still on it.
    Removal { node: Name, pods: usize },
    /// It is drained to get another OS.
    Update { node: Name },
    /// Its drain has evicted the last ready pod of a workload.
    Outage { app: ObjectRef },
}

#[derive(Clone, Default)]
pub(crate) struct Cluster {
    pub state: Snapshot,
    pub now: Millis,
    pub apps: Vec<App>,
    pub flaw: Option<Flaw>,
    /// News, until someone takes it.
    pub changes: Vec<Change>,
    pub upheavals: Vec<Upheaval>,
    /// The Lease for evictions: its holder and its version.
    pub turn: Option<(String, u64)>,
    timers: BTreeMap<(&'static str, Name), Millis>,
    /// Numbers pods and machines.
    made: u32,
    /// Machines without a node yet, each with its pool and stream.
    booting: BTreeMap<Name, (Name, Name)>,
    /// The size that the autoscaler wants for each pool.
    autoscaled: BTreeMap<Name, u32>,
    /// Nodes whose Machine is marked as the next to go.
    marked: BTreeSet<Name>,
    leaving: BTreeSet<Name>,
    /// Nodes that are drained and then rebooted, each with the stream that it gets.
    updating: BTreeMap<Name, Name>,
    rebooting: BTreeSet<Name>,
    dead: BTreeSet<Name>,
}

pub(crate) fn runs_new(node: &Node) -> bool {
    node.os_image == os_image(NEW)
}

fn os_image(stream: &str) -> Name {
    format!("Red Hat Enterprise Linux CoreOS {}.2", stream.trim_start_matches("rhel-")).into()
}

impl Cluster {
    pub fn put(&mut self, object: Object) {
        let change = self.state.insert(object);
        if change.before != change.after {
            self.changes.push(change);
        }
    }

    fn delete(&mut self, object: &Object) {
        let change = self.state.remove(object);
        self.changes.push(change);
    }

    /// False if there is no such node.
    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) -> bool {
        let Some(mut node) = self.state.nodes.get(name).map(|node| Node::clone(node)) else {
            return false;
        };
        edit(&mut node);
        node.ready = !self.dead.contains(name) && !self.rebooting.contains(name);
        self.put(Object::Node(Arc::new(node)));
        true
    }

    /// Whether a controller has the node in hand, and so has cordoned it.
    pub fn is_busy(&self, node: &str) -> bool {
        self.leaving.contains(node) || self.updating.contains_key(node)
    }

    pub fn set_dead(&mut self, node: &Name, is_dead: bool) {
        _ = if is_dead { self.dead.insert(node.clone()) } else { self.dead.remove(node) };
        self.edit_node(node, |_| {});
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
            self.run_node_pools();
            self.run_config_pools();
            self.update_nodes();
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
        self.upheavals.clear();
    }
}
