//! Looks for an order in which the move stalls.

use std::collections::BTreeMap;

use super::bound::unproved;
use super::order::Order;
use super::stage::Stage;
use super::trial::{Stuck, Trial};
use crate::placement::board::{Board, Obstacle};

/// How many times one search may weigh a node for a pod: about a tenth of a second.
const EFFORT: usize = 2_000_000;

/// The largest clusters still get the classic orders, and the smallest learn nothing from more.
const FEWEST_ORDERS: usize = 3;
const MOST_ORDERS: usize = 400;

/// The real scheduler, too, compares only the first hundred nodes that fit.
const FEWEST_NODES_COMPARED: usize = 8;
const MOST_NODES_COMPARED: usize = 100;

/// A stalled order can hide other faults, so the search is repeated without its culprits. Any
/// that are left after this many rounds show up once those are mended.
const ROUNDS: usize = 4;

pub(super) type Stalls = BTreeMap<usize, Stuck>;

pub(super) struct Search<'a> {
    stage: &'a Stage<'a>,
    board: Board,
    nodes_compared: usize,
    pub orders: usize,
}

impl<'a> Search<'a> {
    pub fn new(stage: &'a Stage<'a>, spare_nodes: usize) -> Self {
        let board = stage.with_spare_nodes(spare_nodes);
        let (pods, nodes) = (stage.movers.len().max(1), board.node_count().max(1));
        let nodes_compared = (EFFORT / pods).clamp(FEWEST_NODES_COMPARED, MOST_NODES_COMPARED);
        let one_order = pods * nodes_compared.min(nodes) + nodes;
        let orders = (EFFORT / one_order).clamp(FEWEST_ORDERS, MOST_ORDERS);
        Self { stage, board, nodes_compared, orders }
    }

    /// The workloads that the counting argument leaves to the trials.
    pub fn unproved_subjects(&self, excused: &[bool]) -> Vec<usize> {
        let classes = unproved(self.stage, &self.board, excused);
        let mut subjects: Vec<_> = (self.stage.movers.iter())
            .filter(|m| m.required && m.after.is_some_and(|c| classes.binary_search(&c).is_ok()))
            .map(|mover| mover.subject)
            .collect();
        subjects.sort_unstable();
        subjects.dedup();
        subjects
    }

    /// What stalls in each order. Nothing needs trying where every fit is proved.
    fn outcomes(&self, excused: &[bool]) -> impl Iterator<Item = Stalls> {
        let suspects = unproved(self.stage, &self.board, excused);
        let orders = if suspects.is_empty() { 0 } else { self.orders };
        (0..orders).map(move |number| {
            let order = Order::numbered(number, self.stage, &self.board, &suspects);
            self.run(order, excused)
        })
    }

    fn run(&self, order: Order, excused: &[bool]) -> Stalls {
        Trial::run(self.stage, self.board.clone(), excused, order, self.nodes_compared)
    }

    pub fn first_stall(&self, excused: &[bool]) -> Option<Stalls> {
        self.outcomes(excused).find(|stalls| !stalls.is_empty())
    }

    /// Where one workload's anti-affinity strands another, the next orders strand the first
    /// instead, and that is the one to name.
    fn telling_stall(&self, excused: &[bool]) -> Option<Stalls> {
        let blames_victim = |stalls: &Stalls| {
            stalls.values().flat_map(|s| &s.obstacles).any(|o| matches!(o, Obstacle::Repelled(_)))
        };
        let mut outcomes = self.outcomes(excused);
        let first = outcomes.find(|stalls| !stalls.is_empty())?;
        let next = outcomes.take(if blames_victim(&first) { FEWEST_ORDERS } else { 0 });
        next.filter(|stalls| !stalls.is_empty() && !blames_victim(stalls)).chain([first]).next()
    }

    pub fn all_stalls(&self, excused: &[bool]) -> Stalls {
        let (mut all, mut excused) = (Stalls::new(), excused.to_vec());
        for _ in 0..ROUNDS {
            let Some(stalls) = self.telling_stall(&excused) else { break };
            stalls.keys().for_each(|subject| excused[*subject] = true);
            all.extend(stalls);
        }
        all
    }

    /// The outcomes of all orders, the most promising first.
    pub fn hopeful_outcomes(&self, excused: &[bool]) -> impl Iterator<Item = Stalls> {
        let kindest = self.run(Order::kindest(self.stage, &self.board), excused);
        std::iter::once(kindest).chain(self.outcomes(excused).skip(1).take(self.orders / 4))
    }
}
