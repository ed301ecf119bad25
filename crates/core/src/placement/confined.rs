//! Volumes that only leaving nodes can mount.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::node_set::NodeSet;
use super::node_table::{NodeTable, Reach};
use crate::model::{Name, Volume};
use crate::placement::{PlacementInput, Turnover};

/// Each bound volume that no node can mount after the move, with one node that can mount it now.
pub(crate) fn confined_volumes<'a>(input: &PlacementInput<'a>) -> Vec<(&'a Arc<Volume>, Name)> {
    if matches!(input.turnover, Turnover::InPlace { .. }) || input.snapshot.volumes.is_empty() {
        return Vec::new();
    }
    let (mut table, mut remaining) = (NodeTable::default(), NodeSet::default());
    for node in input.snapshot.nodes.values().chain(&input.arriving) {
        let id = table.reserve(&node.name);
        table.set(id, Some(node.clone()));
        remaining.set(id, !input.leaving.contains(&node.name));
    }
    let mut homes: FxHashMap<Reach, Option<Name>> = FxHashMap::default();
    let mut last_home = |volume: &Volume| {
        let home = homes.entry(Reach::of(volume)?).or_insert_with_key(|reach| {
            let nodes = table.reaching(reach);
            let first = nodes.iter().next().filter(|_| !nodes.intersects(&remaining))?;
            Some(table.node(first)?.name.clone())
        });
        home.clone()
    };
    let bound = input.snapshot.volumes.values().filter(|volume| volume.claim.is_some());
    let mut confined: Vec<_> = bound.filter_map(|v| Some((v, last_home(v)?))).collect();
    confined.sort_by(|a, b| a.0.name.cmp(&b.0.name));
    confined
}
