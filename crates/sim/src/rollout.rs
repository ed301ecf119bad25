//! HyperShift's own roll-out: it drains nodes in turn, then replaces or reboots them.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use osstream_core::model::{Key, Name, Node, Target};
use osstream_core::placement::Turnover;

use crate::cluster::{Cluster, Event};
use crate::store::Store;

pub(crate) struct Rollout {
    pool: Key,
    stream: Name,
    turnover: Turnover,
    size: usize,
    waiting: VecDeque<Name>,
    /// Each with the time at which its drain began.
    draining: BTreeMap<Name, Timestamp>,
    /// Machines that are booting or rebooting.
    starting: usize,
    updated: usize,
}

impl Cluster {
    pub(crate) fn start_rollout(&mut self, key: &Key) {
        let Some(pool) = self.state.node_pools.get(key) else { return };
        let Some(stream) = pool.spec_stream.clone() else { return };
        let (updated, waiting): (Vec<_>, Vec<_>) = self
            .state
            .nodes_of(&key.name)
            .partition(|node| Target::stream(&stream).is_met_by(node) == Some(true));
        self.rollouts.push(Rollout {
            pool: key.clone(),
            stream,
            turnover: Turnover::of(pool, pool.replicas()),
            size: pool.replicas() as usize,
            waiting: waiting.into_iter().map(|node| node.name.clone()).collect(),
            draining: BTreeMap::new(),
            starting: 0,
            updated: updated.len(),
        });
    }

    pub(crate) fn roll(&mut self) {
        let mut rollouts = std::mem::take(&mut self.rollouts);
        for rollout in &mut rollouts {
            let Some(pool) = self.state.node_pools.get(&rollout.pool) else { continue };
            let is_paused = pool.is_paused(self.now) && pool.can_pause();
            while self.advance_rollout(rollout, is_paused) {}
        }
        self.rollouts = rollouts;
    }

    /// Returns whether a node's drain ended, which may let the next one start. A drain that has
    /// begun goes on while the pool is paused.
    fn advance_rollout(&mut self, rollout: &mut Rollout, is_paused: bool) -> bool {
        let (surge, unavailable) = match rollout.turnover {
            Turnover::Replace { surge, unavailable } => {
                (Some(surge as usize), unavailable as usize)
            }
            Turnover::InPlace { unavailable } => (None, unavailable as usize),
            Turnover::AllAtOnce => return false,
        };
        while !is_paused
            && rollout.waiting.len() + rollout.updated + unavailable > rollout.size
            && let Some(node) = rollout.waiting.pop_front()
        {
            self.edit_node(&node, |node| node.unschedulable = true);
            rollout.draining.insert(node, self.now);
        }
        if let Some(surge) = surge.filter(|_| !is_paused) {
            let new = rollout.updated + rollout.starting;
            let machines = rollout.waiting.len() + rollout.draining.len() + new;
            let room = (rollout.size + surge)
                .saturating_sub(machines)
                .min(rollout.size.saturating_sub(new));
            rollout.starting += self.boot(&rollout.pool.name, room);
        }
        let emptied: Vec<_> = rollout.draining.extract_if(.., |node, _| self.drain(node)).collect();
        for (node, since) in &emptied {
            let took = self.now.duration_since(*since).unsigned_abs();
            if self.longest_drain.as_ref().is_none_or(|(_, longest)| took > *longest) {
                self.longest_drain = Some((node.clone(), took));
            }
            if surge.is_some() {
                self.machines_gone(std::slice::from_ref(node), None);
            } else {
                self.edit_node(node, |node| {
                    node.ready = false;
                    node.stream = node.stream.is_some().then(|| rollout.stream.clone());
                });
                let major = rollout.stream.trim_start_matches("rhel-");
                let os_image = format!("Red Hat Enterprise Linux CoreOS {major}.0").into();
                self.later(
                    self.timing.reboot,
                    Event::NodeRebooted { node: node.clone(), os_image },
                );
                rollout.starting += 1;
            }
        }
        !emptied.is_empty()
    }

    /// Asks every pod to leave, as `kubectl drain` does. True once none is left.
    pub(crate) fn drain(&mut self, node: &str) -> bool {
        let pods: Vec<_> =
            self.state.pods_on(node).filter(|pod| pod.is_movable()).cloned().collect();
        // A drain waits only for the pods that it evicted, not for those that came back.
        let returns = |pod: &osstream_core::model::Pod| {
            pod.shape.tolerates(&osstream_core::model::Taint::cordon())
                && pod.uid.starts_with("new")
        };
        let pods: Vec<_> = pods.into_iter().filter(|pod| !returns(pod)).collect();
        for pod in &pods {
            self.evict(&pod.key, &pod.uid);
        }
        pods.is_empty()
    }

    pub(crate) fn node_rebooted(&mut self, name: &str, os_image: Name) {
        self.edit_node(name, |node| {
            (node.ready, node.unschedulable, node.os_image) = (true, false, os_image)
        });
        if let Some(node) = self.state.nodes.get(name).cloned() {
            self.machine_joined(&node);
        }
    }

    pub(crate) fn machine_joined(&mut self, node: &Node) {
        for rollout in
            self.rollouts.iter_mut().filter(|rollout| node.pool() == Some(&rollout.pool.name))
        {
            rollout.starting = rollout.starting.saturating_sub(1);
            rollout.updated += 1;
        }
    }
}
