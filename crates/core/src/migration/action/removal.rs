//! The last check before nodes are taken away.

use std::sync::Arc;

use crate::migration::{Removal, Wait};
use crate::model::{Key, Node, Snapshot, Volume};
use crate::placement::{PlacementInput, Turnover, confined_volumes};

impl Removal {
    /// Whether this node is removed, with this pool or with another of the same migration.
    fn dooms(&self, node: &Node) -> bool {
        node.pool().is_some_and(|pool| self.together.contains(pool))
            && !self.kept_nodes.contains(&node.name)
    }

    /// The nodes that this removal takes away.
    pub fn nodes<'a>(&'a self, seen: &'a Snapshot) -> impl Iterator<Item = &'a Arc<Node>> {
        seen.nodes_of(&self.pool.name).filter(|node| self.dooms(node))
    }
}

/// What would be lost with the nodes. `seen` needs every node and volume, and those nodes' pods.
pub fn obstacles(seen: &Snapshot, removal: &Removal) -> Vec<Wait> {
    let mut obstacles = Vec::new();
    for node in removal.nodes(seen) {
        if !node.unschedulable {
            obstacles.push(Wait::Uncordoned { node: node.name.clone() });
        }
        let left = seen.pods_on(&node.name).filter(|pod| pod.is_movable());
        obstacles.extend(
            left.map(|pod| Wait::PodLeft { pod: pod.key.clone(), node: node.name.clone() }),
        );
    }
    let doomed = seen.nodes.values().filter(|node| removal.dooms(node) || node.deleting);
    let input = PlacementInput {
        snapshot: seen,
        leaving: doomed.map(|node| node.name.clone()).collect(),
        arriving: Vec::new(),
        keep: None,
        turnover: Turnover::AllAtOnce,
    };
    let is_lost_here =
        |volume: &Volume| removal.nodes(seen).any(|node| volume.is_reachable_from(node));
    for (volume, _) in
        confined_volumes(&input).into_iter().filter(|(volume, _)| is_lost_here(volume))
    {
        let confined = |claim: &Key| Wait::VolumeConfined {
            volume: volume.name.clone(),
            claim: claim.clone(),
        };
        obstacles.extend(volume.claim.iter().map(confined));
    }
    obstacles
}
