//! One batch of nodes, and which nodes it takes.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Error, Seconds, is_default};
use crate::model::{Amount, Name, Node, Snapshot};

/// The value of `zone` that means the next zone with nodes left to move.
const NEXT_ZONE: &str = "*";

/// Exactly one of `nodes`, `zone` and `node` must be set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Stage {
    /// A number, or a percentage of the pool, rounded up.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Option<Amount>,
    #[serde(skip_serializing_if = "is_default")]
    pub zone: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<Name>,
    /// How long its nodes are watched before the next stage.
    #[serde(skip_serializing_if = "is_default")]
    pub soak: Seconds,
    /// The next stage waits for `osstream approve`.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: bool,
}

impl Stage {
    pub fn all() -> Self {
        Self { nodes: Some(Amount::Percent(100)), ..Self::default() }
    }

    pub(crate) fn of_node(name: Name) -> Self {
        Self { node: Some(name), ..Self::default() }
    }

    /// The zone, unless it is unset or `*`.
    pub(crate) fn named_zone(&self) -> Option<&Name> {
        self.zone.as_ref().filter(|zone| &***zone != NEXT_ZONE)
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        match (self.nodes, &self.zone, &self.node) {
            (Some(Amount::Count(0) | Amount::Percent(0 | 101..)), None, None) => {
                Err(Error::BadStageSize)
            }
            (Some(_), None, None) | (None, Some(_), None) | (None, None, Some(_)) => Ok(()),
            _ => Err(Error::AmbiguousStage),
        }
    }

    /// Chooses this stage's nodes from those `left` to move, in a pool of `total` nodes. The result
    /// is empty only if `left` is: if a named node or zone has already moved, the next one is
    /// taken.
    pub(crate) fn choose(
        &self,
        seen: &Snapshot,
        mut left: Vec<Arc<Node>>,
        total: usize,
    ) -> Vec<Arc<Node>> {
        left.sort_by_cached_key(|node| (node.zone().is_none(), node.zone().cloned()));
        if let Some(zone) = &self.zone {
            let named = left.iter().find(|node| node.zone() == Some(zone));
            let zone = named.or(left.first()).and_then(|node| node.zone().cloned());
            left.retain(|node| node.zone() == zone.as_ref());
            return left;
        }
        let size = self.nodes.map_or(1, |amount| amount.rounded_up(total as u32).max(1) as usize);
        if let Some(name) = &self.node {
            left.sort_by_key(|node| node.name != *name);
        } else if left.len() == total && size < total {
            // The first stage takes the nodes with the most workloads, to expose faults early.
            left.sort_by_cached_key(|node| Reverse((node.ready, workloads_on(seen, node))));
        }
        left.truncate(size);
        left
    }
}

fn workloads_on(seen: &Snapshot, node: &Node) -> usize {
    let movable = seen.pods_on(&node.name).filter(|pod| pod.is_movable());
    movable.filter_map(|pod| pod.workload()).collect::<BTreeSet<_>>().len()
}

/// The form that `--stages` takes; for a stage of one named node, that name.
impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.nodes, self.named_zone(), &self.node) {
            (Some(amount), ..) => write!(f, "{amount}"),
            (_, Some(zone), _) => write!(f, "zone={zone}"),
            (.., Some(node)) => f.write_str(node),
            _ => f.write_str("zone"),
        }
    }
}

/// An item of `--stages`: `3`, `25%`, `zone` or `zone=NAME`.
impl FromStr for Stage {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let stage = match (text.trim(), text.trim().split_once('=')) {
            ("zone", _) => Self { zone: Some(NEXT_ZONE.into()), ..Self::default() },
            (_, Some(("zone", name))) if !name.is_empty() => {
                Self { zone: Some(name.into()), ..Self::default() }
            }
            (amount, _) => Self { nodes: amount.parse().ok(), ..Self::default() },
        };
        stage.validate().map(|()| stage).map_err(|_| Error::BadStage)
    }
}
