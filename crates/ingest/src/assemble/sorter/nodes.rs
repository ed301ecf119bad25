//! Tells a hosted cluster's nodes from its management cluster's. That may be a hosted cluster
//! itself, with pools of the same names, so a pool's label is the weakest evidence.

use std::collections::BTreeSet;
use std::sync::Arc;

use osstream_core::model::{Name, Node, Object};
use osstream_core::text::some_of;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Dump, Entry, Homes, OWN, Sorter, narrow, only};
use crate::error::printable;

/// What the other objects say about nodes.
#[derive(Default)]
struct Clues<'a> {
    /// Nodes that run a pod of a hosted control plane.
    run_control_planes: FxHashSet<&'a Name>,
    /// By pool, the nodes in dumps that hold no pools.
    apart: FxHashMap<&'a Name, FxHashSet<&'a Name>>,
}

impl Sorter {
    pub(super) fn place_nodes(&mut self, entries: &[Entry], notes: &mut Vec<String>) {
        let clues = self.clues(entries);
        let mut unplaced = BTreeSet::new();
        // Nodes without a known pool come last, since they are assigned by the other nodes of their
        // dump.
        for has_known_pool in [true, false] {
            for entry in entries {
                let Object::Node(node) = &entry.object else { continue };
                let pools =
                    self.hosted_where(|h| node.pool().is_some_and(|p| h.pools.contains_key(p)));
                if pools.is_empty() == has_known_pool {
                    continue;
                }
                let at = self.dump_of_file[entry.file];
                let home = match &entry.stated_home {
                    Some(home) => self.position(home),
                    None => self.home_of_node(node, pools, &self.dumps[at], &clues),
                };
                let home = home.unwrap_or_else(|| {
                    unplaced.insert(&node.name);
                    OWN
                });
                self.node_homes.insert(Arc::as_ptr(node), home);
                for dump in [&mut self.dumps[at], &mut self.all] {
                    dump.nodes.entry(node.name.clone()).or_default().insert(home);
                    dump.with_nodes.insert(home);
                }
            }
        }
        if !unplaced.is_empty() {
            notes.push(printable(&format!(
                "Several hosted clusters have a pool of the same name, and nothing says which of \
                 them these nodes are in: {}. Give the files of one cluster at a time",
                some_of(unplaced)
            )));
        }
    }

    fn clues<'a>(&self, entries: &'a [Entry]) -> Clues<'a> {
        let control_planes: FxHashSet<&str> =
            self.hosted.values().map(|hosted| &*hosted.control_plane).collect();
        let mut clues = Clues::default();
        for entry in entries {
            let is_apart = self.dumps[self.dump_of_file[entry.file]].describes.is_empty();
            match &entry.object {
                Object::Pod(pod) if control_planes.contains(&*pod.key.namespace) => {
                    clues.run_control_planes.extend(&pod.node);
                }
                Object::Node(node) if is_apart && let Some(pool) = node.pool() => {
                    clues.apart.entry(pool).or_default().insert(&node.name);
                }
                _ => {}
            }
        }
        clues
    }

    /// `pools` are the hosted clusters with a pool of the node's pool's name. `None` where
    /// several remain.
    fn home_of_node(
        &self,
        node: &Node,
        mut pools: Homes,
        dump: &Dump,
        clues: &Clues,
    ) -> Option<usize> {
        if let Some(home) = dump.is_of.filter(|home| *home != OWN) {
            return Some(home);
        }
        if let Some(home) = self.home_by_machine(node) {
            return Some(home);
        }
        if let Some(machine) = node.machine.as_ref().filter(|m| !m.namespace.is_empty()) {
            let by_machine = self.hosted_where(|h| h.control_plane == *machine.namespace);
            return Some(only(&by_machine).unwrap_or(OWN));
        }
        let is_management =
            dump.is_of == Some(OWN) || clues.run_control_planes.contains(&node.name);
        let Some(pool) = node.pool().filter(|_| !is_management) else { return Some(OWN) };
        if pools.is_empty() {
            let mut guests = &dump.with_nodes | &dump.identifies;
            if guests.is_empty() && dump.describes.is_empty() {
                guests = self.hosted_where(|hosted| hosted.pools.is_empty());
            }
            guests.remove(&OWN);
            return Some(only(&guests).unwrap_or(OWN));
        }
        narrow(&mut pools, &dump.identifies);
        narrow(&mut pools, &dump.describes);
        let home = only(&pools)?;
        // If other dumps already hold as many nodes as the pool reports, and this node is not among
        // them, it belongs to a pool of the same name in the management cluster.
        let reported = self.hosted.get(&home).and_then(|hosted| hosted.pools.get(pool));
        let is_surplus = clues.apart.get(pool).zip(reported).is_some_and(|(apart, reported)| {
            (1..=apart.len()).contains(&(*reported as usize)) && !apart.contains(&node.name)
        });
        Some(if is_surplus && self.hosted.len() == 1 { OWN } else { home })
    }
}
