//! Which nodes of a MachineConfigPool update next. The operator's pool controller and the
//! simulated one share the order and the limit, so a rehearsal picks the nodes of the real update.

use jiff::Timestamp;

use crate::model::Amount;

/// How many nodes may be unavailable at once. A percentage rounds down; the result is at least one.
pub fn max_unavailable(given: Option<Amount>, nodes: usize) -> usize {
    let nodes = u32::try_from(nodes).unwrap_or(u32::MAX);
    given.map_or(1, |amount| amount.rounded_down(nodes).max(1)) as usize
}

/// What decides a node's place in the order of updates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rank<'a> {
    /// Its last update failed, so it is the first to get a new config.
    pub has_failed: bool,
    pub goes_last: bool,
    pub zone: Option<&'a str>,
    pub created: Option<Timestamp>,
}

/// Sorts failed nodes first, then zone by zone (nodes without one last), then oldest first.
pub fn sort<T>(nodes: &mut [T], rank: impl Fn(&T) -> Rank<'_>) {
    nodes.sort_by_cached_key(|node| {
        let Rank { has_failed, goes_last, zone, created } = rank(node);
        (!has_failed, goes_last, zone.is_none(), zone.map(str::to_owned), created)
    });
}

/// What starting a node's update would cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// There is nothing to start.
    NotNeeded,
    /// The update takes no further node down, so it does not count against `maxUnavailable`.
    Free,
    /// The update makes an available node unavailable.
    OneNode,
    /// The node needs the update, but cannot start it until it is ready.
    NotReady,
}

pub struct Choice<'a, T> {
    pub starting: Vec<&'a T>,
    /// Some node needs the update and cannot start it yet.
    pub has_waiting: bool,
}

/// Picks from sorted `nodes`. `room` is [`max_unavailable`] less the nodes that are unavailable.
pub fn choose<T>(nodes: &[T], mut room: usize, cost: impl Fn(&T) -> Cost) -> Choice<'_, T> {
    let mut choice = Choice { starting: Vec::new(), has_waiting: false };
    for node in nodes {
        match cost(node) {
            Cost::NotNeeded => {}
            Cost::Free => choice.starting.push(node),
            Cost::OneNode if room > 0 => {
                room -= 1;
                choice.starting.push(node);
            }
            Cost::OneNode | Cost::NotReady => choice.has_waiting = true,
        }
    }
    choice
}
