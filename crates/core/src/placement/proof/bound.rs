//! A counting argument that a pod finds a node whatever the order and whatever the scoring.
//!
//! Give each moving pod a weight: the largest fraction of a node that it takes of any resource. To
//! keep a pod off a node, the other pods must either put enough weight there to use up the room for
//! it in some resource, or put there one pod that it has anti-affinity to. If all the other pods
//! together cannot do that to every node, some node accepts the pod.

use rustc_hash::FxHashMap;

use super::problem::Problem;
use crate::placement::Turnover;
use crate::placement::class::ClassId;
use crate::placement::state::SchedulerState;

/// The cost of the argument is classes times nodes. Above this product, only the simulation is
/// used.
const MOST_PAIRS: usize = 4_000_000;

/// Tolerance for floating-point error in sums of weights.
const ROUNDING: f64 = 1e-9;

/// The classes of required pods for which the argument does not hold.
pub(super) fn unproved(
    problem: &Problem,
    state: &SchedulerState,
    skipped: &[bool],
) -> Vec<ClassId> {
    let (mut pods, mut required) = (vec![0usize; state.class_count()], Vec::new());
    for mover in problem.movers.iter().filter(|mover| !skipped[mover.subject]) {
        let Some(class) = mover.after else { continue };
        pods[class as usize] += 1;
        required.extend(mover.required.then_some(class));
    }
    required.sort_unstable();
    required.dedup();
    if problem.turnover != Turnover::AllAtOnce || required.len() * state.node_count() > MOST_PAIRS {
        return required;
    }

    let mut state = state.clone();
    let node = state.largest_node();
    let (mut weight, mut counted) = (0.0, FxHashMap::<usize, usize>::default());
    for (id, count) in (0..).zip(pods) {
        weight += state.class(id).size(&node) * count as f64;
        state.class(id).counted_in.iter().for_each(|at| *counted.entry(*at).or_default() += count);
    }
    let mut holds = |id: ClassId| {
        let class = state.class(id).clone();
        if !class.needs.is_empty() || !class.spreads.is_empty() {
            return false;
        }
        let mut rivals = 0;
        for (tally, _) in &class.avoids {
            let own = usize::from(class.counted_in.contains(tally));
            let others = counted.get(tally).map_or(0, |all| all - own);
            if others > 0 && !state.is_per_node(*tally) {
                return false;
            }
            rivals += others;
        }
        let accepting = state.accepting(id);
        let price = |at| {
            let slack = |(column, amount): &(usize, i64)| {
                (state.free(*column, at) - amount + 1) as f64 / node[*column]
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
