//! The input of the placement checks: which nodes a move removes, which it adds, and in what order.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::{Name, Node, NodePool, Pod, Selector, Snapshot, Upgrade};

pub struct PlacementInput<'a> {
    pub snapshot: &'a Snapshot,
    /// The nodes that will be emptied.
    pub leaving: BTreeSet<Name>,
    /// Nodes that do not exist yet, as they will be once ready, without their DaemonSet pods.
    pub arriving: Vec<Arc<Node>>,
    /// Pods that `--keep` leaves where they are.
    pub keep: Option<Selector>,
    pub turnover: Turnover,
}

/// The order in which nodes come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turnover {
    /// Side by side, and `drain`: all arriving nodes are ready and all leaving nodes are cordoned
    /// before the first eviction. Leaving nodes exist until the last pod is ready elsewhere.
    AllAtOnce,
    /// The pool's controller replaces leaving nodes with arriving ones, with up to `surge` extra
    /// nodes and up to `unavailable` missing ones.
    Replace { surge: u32, unavailable: u32 },
    /// The pool's controller drains, reboots and uncordons the leaving nodes, `unavailable` at a
    /// time. The nodes keep their names, labels and disks, and no node arrives.
    InPlace { unavailable: u32 },
}

impl<'a> PlacementInput<'a> {
    pub fn is_kept(&self, pod: &Pod) -> bool {
        self.keep.as_ref().is_some_and(|keep| keep.matches(&pod.labels))
    }

    /// The pods that must leave their nodes, sorted by node and then by name.
    pub fn moving(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        (self.leaving.iter().flat_map(|node| self.snapshot.pods_on(node)))
            .filter(|pod| pod.is_movable() && !self.is_kept(pod))
    }
}

impl Turnover {
    /// How the pool's controller will pace a roll-out of this many nodes.
    pub fn of(pool: &NodePool, size: u32) -> Self {
        match pool.upgrade {
            Upgrade::InPlace { unavailable } => {
                let size =
                    pool.api.can().rolling.map_or(size, |it| it.size_for_percentage(pool, size));
                Self::InPlace { unavailable: unavailable.rounded_down(size).max(1) }
            }
            Upgrade::Replace { surge, unavailable } => {
                let (surge, unavailable) = (surge.rounded_up(size), unavailable.rounded_down(size));
                Self::Replace { surge, unavailable: unavailable.max(u32::from(surge == 0)) }
            }
            Upgrade::ReplaceOnDelete => Self::Replace { surge: 1, unavailable: 0 },
        }
    }
}
