//! A counting argument that a pod finds a node whatever the order and whatever the scoring.
//!
//! Weigh each moving pod by its largest share of a node. To shut a pod out of a node, the others
//! must put there at least the weight that uses up its scarcest slack, or one pod that it must
//! avoid. If all of them together cannot do that to every node, one node stays open.

use rustc_hash::FxHashMap;

use super::stage::Stage;
use crate::placement::Turnover;
use crate::placement::board::Board;
use crate::placement::class::ClassId;

/// The argument costs classes times nodes. Above this many, the trials decide alone.
const MOST_PAIRS: usize = 4_000_000;

/// Covers the rounding of sums of weights.
const ROUNDING: f64 = 1e-9;

/// The classes of required pods for which the argument does not hold.
pub(super) fn unproved(stage: &Stage, board: &Board, excused: &[bool]) -> Vec<ClassId> {
    let (mut pods, mut required) = (vec![0usize; board.class_count()], Vec::new());
    for mover in stage.movers.iter().filter(|mover| !excused[mover.subject]) {
        let Some(class) = mover.after else { continue };
        pods[class as usize] += 1;
        required.extend(mover.required.then_some(class));
    }
    required.sort_unstable();
    required.dedup();
    if stage.turnover != Turnover::AllAtOnce || required.len() * board.node_count() > MOST_PAIRS {
        return required;
    }

    let mut board = board.clone();
    let node = board.largest_node();
    let (mut weight, mut marking) = (0.0, FxHashMap::<usize, usize>::default());
    for (id, count) in (0..).zip(pods) {
        weight += board.class(id).size(&node) * count as f64;
        board.class(id).marks.iter().for_each(|at| *marking.entry(*at).or_default() += count);
    }
    let mut holds = |id: ClassId| {
        let class = board.class(id).clone();
        if !class.needs.is_empty() || !class.spreads.is_empty() {
            return false;
        }
        let mut rivals = 0;
        for (tally, _) in &class.avoids {
            let own = usize::from(class.marks.contains(tally));
            let others = marking.get(tally).map_or(0, |all| all - own);
            if others > 0 && !board.is_per_node(*tally) {
                return false;
            }
            rivals += others;
        }
        let accepting = board.accepting(id);
        let price = |at| {
            let slack = |(column, amount): &(usize, i64)| {
                (board.free(*column, at) - amount + 1) as f64 / node[*column]
            };
            class.demand.iter().map(slack).fold(f64::INFINITY, f64::min)
        };
        let mut prices: Vec<f64> = accepting.iter().map(price).collect();
        prices.sort_unstable_by(|a, b| b.total_cmp(a));
        prices.iter().skip(rivals).sum::<f64>() > weight - class.size(&node) + ROUNDING
    };
    required.retain(|class| !holds(*class));
    required
}
