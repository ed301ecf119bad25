//! Looks for an order in which the move stalls.

use std::collections::BTreeMap;

use super::bound::unproved;
use super::order::Order;
use super::problem::Problem;
use super::trial::{Stuck, Trial};
use crate::placement::state::{Obstacle, SchedulerState};

/// How many pairs of pod and node one search may evaluate: about a tenth of a second's work.
const EFFORT: usize = 2_000_000;

/// The largest clusters still get the three classic orders; more than the maximum finds nothing new
/// even in the smallest.
const FEWEST_ORDERS: usize = 3;
const MOST_ORDERS: usize = 400;

/// The real scheduler, too, compares only the first hundred nodes that fit.
const FEWEST_NODES_COMPARED: usize = 8;
const MOST_NODES_COMPARED: usize = 100;

/// One stalled workload can hide others, so the search is repeated without those found so far. Any
/// that remain after this many rounds are reported once the user has fixed the earlier ones.
const ROUNDS: usize = 4;

/// The stuck pods of each workload, by its index in [`Problem::subjects`].
pub(super) type Stalls = BTreeMap<usize, Stuck>;

pub(super) struct Search<'a> {
    problem: &'a Problem<'a>,
    state: SchedulerState,
    nodes_compared: usize,
    pub orders: usize,
}

impl<'a> Search<'a> {
    pub(super) fn new(problem: &'a Problem<'a>, spare_nodes: usize) -> Self {
        let state = problem.with_spare_nodes(spare_nodes);
        let (pods, nodes) = (problem.movers.len().max(1), state.node_count().max(1));
        let nodes_compared = (EFFORT / pods).clamp(FEWEST_NODES_COMPARED, MOST_NODES_COMPARED);
        let one_order = pods * nodes_compared.min(nodes) + nodes;
        let orders = (EFFORT / one_order).clamp(FEWEST_ORDERS, MOST_ORDERS);
        Self { problem, state, nodes_compared, orders }
    }

    /// The workloads whose fit the counting argument cannot prove.
    pub(crate) fn unproved_subjects(&self, skipped: &[bool]) -> Vec<usize> {
        let classes = unproved(self.problem, &self.state, skipped);
        let mut subjects: Vec<_> = (self.problem.movers.iter())
            .filter(|m| m.required && m.after.is_some_and(|c| classes.binary_search(&c).is_ok()))
            .map(|mover| mover.subject)
            .collect();
        subjects.sort_unstable();
        subjects.dedup();
        subjects
    }

    /// The stalls of each order. No order is tried if counting proves every fit.
    fn outcomes(&self, skipped: &[bool]) -> impl Iterator<Item = Stalls> {
        let suspects = unproved(self.problem, &self.state, skipped);
        let orders = if suspects.is_empty() { 0 } else { self.orders };
        (0..orders).map(move |number| {
            let order = Order::numbered(number, self.problem, &self.state, &suspects);
            self.run(order, skipped)
        })
    }

    fn run(&self, order: Order, skipped: &[bool]) -> Stalls {
        Trial::run(self.problem, self.state.clone(), skipped, order, self.nodes_compared)
    }

    pub(crate) fn first_stall(&self, skipped: &[bool]) -> Option<Stalls> {
        self.outcomes(skipped).find(|stalls| !stalls.is_empty())
    }

    /// The first stall, unless it blames a pod that another workload's anti-affinity keeps out. The
    /// next few orders then usually strand that other workload, which is the one to report.
    fn stall_of_culprit(&self, skipped: &[bool]) -> Option<Stalls> {
        let blames_victim = |stalls: &Stalls| {
            stalls.values().flat_map(|s| &s.obstacles).any(|o| matches!(o, Obstacle::Repelled(_)))
        };
        let mut outcomes = self.outcomes(skipped);
        let first = outcomes.find(|stalls| !stalls.is_empty())?;
        let next = outcomes.take(if blames_victim(&first) { FEWEST_ORDERS } else { 0 });
        next.filter(|stalls| !stalls.is_empty() && !blames_victim(stalls)).chain([first]).next()
    }

    pub(crate) fn all_stalls(&self, skipped: &[bool]) -> Stalls {
        let (mut all, mut skipped) = (Stalls::new(), skipped.to_vec());
        for _ in 0..ROUNDS {
            let Some(stalls) = self.stall_of_culprit(&skipped) else { break };
            stalls.keys().for_each(|subject| skipped[*subject] = true);
            all.extend(stalls);
        }
        all
    }

    /// The outcomes of all orders, the most promising first.
    pub(crate) fn outcomes_best_first(&self, skipped: &[bool]) -> impl Iterator<Item = Stalls> {
        let best_case = self.run(Order::best_case(self.problem, &self.state), skipped);
        std::iter::once(best_case).chain(self.outcomes(skipped).skip(1).take(self.orders / 4))
    }
}
