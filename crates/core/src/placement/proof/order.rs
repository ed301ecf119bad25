//! The adversary: in which order pods reach the scheduler, and how its close calls fall.

use super::stage::Stage;
use crate::placement::board::Board;
use crate::placement::class::ClassId;
use crate::placement::node_set::NodeId;

/// Loads this close, in thousandths of a node, may fall either way: the scheduler rounds each
/// score to a whole percent and adds small ones that are not modelled.
const CLOSE_CALL: i64 = 30;

/// SplitMix64. The same cluster must get the same verdict every time.
pub(super) struct Dice(u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ (z >> 31)) % limit.max(1) as u64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|at| items.swap(at, self.below(at + 1)));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Emptiest,
    Any,
    /// Of the plausible nodes, one that this class could use.
    Against(ClassId),
}

pub(super) struct Order {
    /// Each mover's turn at the scheduler.
    pub turns: Vec<u32>,
    /// Pods are evicted as early as their budgets allow, not just before their turn.
    pub eager: bool,
    pub dice: Dice,
    choice: Choice,
    /// Preferred affinity outweighs the other scores, as it mostly does.
    obeys_preferences: bool,
}

impl Order {
    /// The first few orders are the classic worst cases of a scheduler that spreads load. Each
    /// later one holds back pods of one of the `suspects` until the others have their places.
    pub fn numbered(number: usize, stage: &Stage, board: &Board, suspects: &[ClassId]) -> Self {
        let mut dice = Dice(number as u64);
        let mut queue = Queue::new(stage, board);
        let mut choice = Choice::Emptiest;
        match number {
            0 => queue.sort_by(|pod| (pod.size, u64::from(pod.choosy))),
            1 => queue.sort_by(|pod| (u64::from(pod.choosy), pod.size)),
            2 => {
                queue.sort_by(|pod| (u64::MAX - pod.size, 0));
                let mut held = vec![false; board.class_count()];
                queue.hold_back(|class| !std::mem::replace(&mut held[class as usize], true));
            }
            _ => {
                dice.shuffle(&mut queue.0);
                match dice.below(4) {
                    0 => queue.sort_by(|pod| (pod.size, 0)),
                    1 => queue.sort_by(|pod| (u64::MAX - pod.size, 0)),
                    _ => {}
                }
                let victim = suspects.get(dice.below(suspects.len())).copied();
                let mut to_hold = [0, 1, 1, 2, usize::MAX][dice.below(5)];
                queue.hold_back(|class| {
                    let holds = Some(class) == victim && to_hold > 0;
                    to_hold -= usize::from(holds);
                    holds
                });
                choice = victim.filter(|_| dice.below(2) == 0).map_or(Choice::Any, Choice::Against);
            }
        }
        let (eager, obeys_preferences) = (number < 3 || dice.below(3) > 0, dice.below(3) > 0);
        Self { turns: queue.turns(), eager, dice, choice, obeys_preferences }
    }

    /// The order that is most likely to fit: the hardest pods first.
    pub fn kindest(stage: &Stage, board: &Board) -> Self {
        let mut queue = Queue::new(stage, board);
        queue.sort_by(|pod| (u64::from(!pod.choosy), u64::MAX - pod.size));
        Self {
            turns: queue.turns(),
            eager: true,
            dice: Dice(0),
            choice: Choice::Emptiest,
            obeys_preferences: true,
        }
    }

    /// The scheduler prefers emptier nodes, and nodes with fewer replicas of the same workload.
    /// It may take any node that no other beats on the one while matching it on the other.
    pub fn choose(
        &mut self,
        board: &mut Board,
        class: ClassId,
        nodes: &[NodeId],
    ) -> Option<NodeId> {
        if self.choice == Choice::Emptiest {
            return board.best(class, nodes);
        }
        if self.obeys_preferences && board.class(class).prefers_company {
            return nodes.iter().copied().max_by_key(|node| board.load(class, *node));
        }
        let liking = |node: &NodeId| board.preference(class, *node);
        let least_liking = nodes.iter().map(liking).max().filter(|_| self.obeys_preferences);
        let liked = nodes.iter().filter(|node| Some(liking(node)) >= least_liking);
        let score = |node: &NodeId| (board.siblings(class, *node), board.load(class, *node), *node);
        let mut plausible: Vec<_> = liked.map(score).collect();
        plausible.sort_unstable();
        let mut lightest = i64::MAX;
        plausible.retain(|(_, load, _)| {
            lightest = lightest.min(*load);
            *load <= lightest.saturating_add(CLOSE_CALL)
        });
        if let Choice::Against(victim) = self.choice {
            let usable = board.passing(board.class(victim).filter);
            if plausible.iter().any(|(.., node)| usable.contains(*node)) {
                plausible.retain(|(.., node)| usable.contains(*node));
            }
        }
        plausible.get(self.dice.below(plausible.len())).map(|(.., node)| *node)
    }
}

struct Queued {
    mover: u32,
    class: ClassId,
    size: u64,
    choosy: bool,
}

struct Queue(Vec<Queued>);

impl Queue {
    fn new(stage: &Stage, board: &Board) -> Self {
        let node = board.largest_node();
        let traits = |id: ClassId| {
            let class = board.class(id);
            let filter = board.filter(class.filter);
            let selects = filter.affinity.is_some()
                || !(filter.selector.is_empty() && filter.volumes.is_empty());
            ((class.size(&node) * 1e6) as u64, selects || class.is_choosy())
        };
        let traits: Vec<_> = (0..board.class_count() as ClassId).map(traits).collect();
        let queued = (0..).zip(&stage.movers).map(|(at, mover)| {
            let class = mover.after.unwrap_or(mover.before);
            let (size, choosy) = traits[class as usize];
            Queued { mover: at, class, size, choosy }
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
