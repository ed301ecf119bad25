//! Worst-case scheduling orders: the sequence in which pods reach the scheduler, and how near ties
//! between nodes are broken.

use super::problem::Problem;
use crate::placement::class::ClassId;
use crate::placement::node_set::NodeId;
use crate::placement::state::SchedulerState;

/// Nodes whose loads differ by no more than this, in thousandths of a node, count as tied: the
/// scheduler rounds each score to a whole percent, and adds small scores that are not modelled.
const CLOSE_CALL: i64 = 30;

/// SplitMix64. The same cluster must get the same verdict every time.
pub(super) struct Rng(u64);

impl Rng {
    pub(super) fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ (z >> 31)) % limit.max(1) as u64) as usize
    }

    pub(super) fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|at| items.swap(at, self.below(at + 1)));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Emptiest,
    Any,
    /// Among the plausible nodes, prefer one that this other class could use, to crowd it out.
    Against(ClassId),
}

pub(super) struct Order {
    /// For each mover, its position in the scheduling queue.
    pub turns: Vec<u32>,
    /// Pods are evicted as early as their budgets allow, not just before they are scheduled.
    pub eager: bool,
    pub rng: Rng,
    choice: Choice,
    /// Preferred affinity outweighs the other scores, as it mostly does.
    obeys_preferences: bool,
}

impl Order {
    /// The order in which trial `number` schedules the pods. Orders 0 to 2 are fixed worst cases
    /// for a scheduler that spreads load, such as the smallest pods first. Each later one is
    /// random, and schedules one of the `suspects`, the classes not proved to fit, last.
    pub(super) fn numbered(
        number: usize,
        problem: &Problem,
        state: &SchedulerState,
        suspects: &[ClassId],
    ) -> Self {
        let mut rng = Rng(number as u64);
        let mut queue = Queue::new(problem, state);
        let mut choice = Choice::Emptiest;
        match number {
            0 => queue.sort_by(|pod| (pod.size, u64::from(pod.constrained))),
            1 => queue.sort_by(|pod| (u64::from(pod.constrained), pod.size)),
            2 => {
                queue.sort_by(|pod| (u64::MAX - pod.size, 0));
                let mut held = vec![false; state.class_count()];
                queue.hold_back(|class| !std::mem::replace(&mut held[class as usize], true));
            }
            _ => {
                rng.shuffle(&mut queue.0);
                match rng.below(4) {
                    0 => queue.sort_by(|pod| (pod.size, 0)),
                    1 => queue.sort_by(|pod| (u64::MAX - pod.size, 0)),
                    _ => {}
                }
                let victim = suspects.get(rng.below(suspects.len())).copied();
                let mut to_hold = [0, 1, 1, 2, usize::MAX][rng.below(5)];
                queue.hold_back(|class| {
                    let holds = Some(class) == victim && to_hold > 0;
                    to_hold -= usize::from(holds);
                    holds
                });
                choice = victim.filter(|_| rng.below(2) == 0).map_or(Choice::Any, Choice::Against);
            }
        }
        let (eager, obeys_preferences) = (number < 3 || rng.below(3) > 0, rng.below(3) > 0);
        Self { turns: queue.turns(), eager, rng, choice, obeys_preferences }
    }

    /// The order that is most likely to fit: the hardest pods first.
    pub(crate) fn best_case(problem: &Problem, state: &SchedulerState) -> Self {
        let mut queue = Queue::new(problem, state);
        queue.sort_by(|pod| (u64::from(!pod.constrained), u64::MAX - pod.size));
        Self {
            turns: queue.turns(),
            eager: true,
            rng: Rng(0),
            choice: Choice::Emptiest,
            obeys_preferences: true,
        }
    }

    /// Picks a node that the real scheduler could pick. That prefers emptier nodes, and nodes with
    /// fewer replicas of the same workload, so a node is plausible unless another is clearly
    /// emptier and has no more replicas.
    pub(super) fn choose(
        &mut self,
        state: &mut SchedulerState,
        class: ClassId,
        nodes: &[NodeId],
    ) -> Option<NodeId> {
        if self.choice == Choice::Emptiest {
            return state.best(class, nodes);
        }
        if self.obeys_preferences && state.class(class).prefers_company {
            return nodes.iter().copied().max_by_key(|node| state.load(class, *node));
        }
        let liking = |node: &NodeId| state.preference(class, *node);
        let least_liking = nodes.iter().map(liking).max().filter(|_| self.obeys_preferences);
        let liked = nodes.iter().filter(|node| Some(liking(node)) >= least_liking);
        let score = |node: &NodeId| (state.siblings(class, *node), state.load(class, *node), *node);
        let mut plausible: Vec<_> = liked.map(score).collect();
        plausible.sort_unstable();
        let mut lightest = i64::MAX;
        plausible.retain(|(_, load, _)| {
            lightest = lightest.min(*load);
            *load <= lightest.saturating_add(CLOSE_CALL)
        });
        if let Choice::Against(victim) = self.choice {
            let usable = state.passing(state.class(victim).filter);
            if plausible.iter().any(|(.., node)| usable.contains(*node)) {
                plausible.retain(|(.., node)| usable.contains(*node));
            }
        }
        plausible.get(self.rng.below(plausible.len())).map(|(.., node)| *node)
    }
}

struct Queued {
    mover: u32,
    class: ClassId,
    size: u64,
    constrained: bool,
}

struct Queue(Vec<Queued>);

impl Queue {
    fn new(problem: &Problem, state: &SchedulerState) -> Self {
        let node = state.largest_node();
        let traits = |id: ClassId| {
            let class = state.class(id);
            let filter = state.filter(class.filter);
            let selects = filter.affinity.is_some()
                || !(filter.selector.is_empty() && filter.volumes.is_empty());
            ((class.size(&node) * 1e6) as u64, selects || class.has_inter_pod_rules())
        };
        let traits: Vec<_> = (0..state.class_count() as ClassId).map(traits).collect();
        let queued = (0..).zip(&problem.movers).map(|(at, mover)| {
            let class = mover.after.unwrap_or(mover.before);
            let (size, constrained) = traits[class as usize];
            Queued { mover: at, class, size, constrained }
        });
        Self(queued.collect())
    }

    fn sort_by(&mut self, key: impl Fn(&Queued) -> (u64, u64)) {
        self.0.sort_by_key(key);
    }

    fn hold_back(&mut self, mut holds: impl FnMut(ClassId) -> bool) {
        let held: Vec<_> = self.0.extract_if(.., |pod| holds(pod.class)).collect();
        self.0.extend(held.into_iter().rev());
    }

    fn turns(&self) -> Vec<u32> {
        let mut turns = vec![0; self.0.len()];
        (1..).zip(&self.0).for_each(|(turn, pod)| turns[pod.mover as usize] = turn);
        turns
    }
}
