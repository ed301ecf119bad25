//! `--carry-labels`: which labels of the old nodes the new ones would lack, and who gets them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Name, Node, NodePool, Snapshot};
use crate::placement::hand_labels;
use crate::policy::is_default;

/// Labels that someone put on an old node, and the new node that has taken them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Carried {
    /// The new pool.
    pub pool: Name,
    pub labels: BTreeMap<Name, Name>,
    /// The old node. `None` for labels that all old nodes have, and so all new ones get.
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub zone: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub to: Option<Name>,
}

/// The labels to carry from `old` to the pool named `new`, with no new node chosen yet.
pub(crate) fn of_pool(seen: &Snapshot, old: &NodePool, new: &Name) -> Vec<Carried> {
    let by_hand = |node: &Arc<Node>| Carried {
        pool: new.clone(),
        labels: hand_labels(seen, node, old),
        from: Some(node.name.clone()),
        zone: node.zone().cloned(),
        to: None,
    };
    let mut carried: Vec<_> = seen.nodes_of(&old.key.name).map(by_hand).collect();
    let mut common = carried.first().map(|first| first.labels.clone()).unwrap_or_default();
    common.retain(|key, value| carried.iter().all(|each| each.labels.get(key) == Some(value)));
    carried.iter_mut().for_each(|each| each.labels.retain(|key, _| !common.contains_key(key)));
    carried.push(Carried { pool: new.clone(), labels: common, ..Carried::default() });
    carried.retain(|each| !each.labels.is_empty());
    carried
}

/// Gives each old node that `is_due` a new one of its own, in its zone if one is free there.
pub(crate) fn assign(carried: &mut [Carried], new: &[Arc<Node>], is_due: impl Fn(&str) -> bool) {
    for each in carried.iter_mut() {
        each.to.take_if(|to| new.iter().all(|node| node.name != *to));
    }
    let is_free = |node: &&Arc<Node>| carried.iter().all(|c| c.to.as_ref() != Some(&node.name));
    let mut free: Vec<_> = new.iter().filter(is_free).collect();
    for same_zone in [true, false] {
        let waiting =
            |each: &&mut Carried| each.to.is_none() && each.from.as_deref().is_some_and(&is_due);
        for each in carried.iter_mut().filter(waiting) {
            let suits = |node: &&Arc<Node>| {
                node.pool() == Some(&each.pool) && (!same_zone || node.zone() == each.zone.as_ref())
            };
            each.to = free.iter().position(suits).map(|at| free.remove(at).name.clone());
        }
    }
}

/// The labels that this new node is to have.
pub(crate) fn for_node<'a>(
    carried: &'a [Carried],
    node: &'a Node,
) -> impl Iterator<Item = (&'a Name, &'a Name)> {
    let is_its = |each: &&Carried| match each.from {
        None => node.pool() == Some(&each.pool),
        Some(_) => each.to.as_ref() == Some(&node.name),
    };
    carried.iter().filter(is_its).flat_map(|each| &each.labels)
}
