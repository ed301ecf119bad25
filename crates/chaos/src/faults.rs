//! The faults that can be injected, and the seeded source that decides when.

use std::collections::BTreeMap;

use crate::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The driver crashes before a request or a commit, or just after a commit.
    Crash,
    /// A request never arrives, and the driver gets no answer.
    LostRequest,
    /// A request takes effect, but the driver gets no answer. A commit is then sent again.
    LostReply,
    /// A request arrives twice, and is answered twice.
    Repeated,
    DelayedRequest,
    Conflict,
    Busy,
    /// One kind's watch falls behind, and the driver cannot tell.
    StaleWatch,
    /// The driver's watches are out of sync, and the driver knows it.
    WatchOutage,
    /// Events that are due at the same instant are handled in another order.
    Reordering,
    NodeOutage,
    /// The node's machine is replaced, where its pool can do that.
    NodeDeath,
    WorkloadScaled,
    PoolScaled,
    Pause,
    Rollback,
    /// A second driver works on the same record, with no Lease to keep it out.
    SecondDriver,
}

pub(crate) trait FaultSource {
    /// Whether the fault happens now. Called at every point where it could.
    fn injects(&mut self, fault: Fault) -> bool;
    /// An index below `choices`.
    fn pick(&mut self, choices: usize) -> usize;
    /// How long something takes.
    fn span(&mut self, least: Millis, most: Millis) -> Millis;
    /// The delay of a request, a reply or a watch event when no fault is injected.
    fn latency(&mut self) -> Millis;
}

/// SplitMix64, written out so that a seed means the same run under any version of any crate.
pub(crate) struct Rng(pub u64);

impl Rng {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }

    pub fn between(&mut self, least: u32, most: u32) -> u32 {
        least + self.below(u64::from(most - least) + 1) as u32
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.below(100) < chance
    }

    pub fn one_of<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }
}

/// Each fault with its chance in a thousand, and how often it may happen in one run.
const FAULT_RATES: [(Fault, u64, u32); 17] = [
    (Fault::Crash, 30, 8),
    (Fault::LostRequest, 80, 12),
    (Fault::LostReply, 80, 12),
    (Fault::Repeated, 80, 12),
    (Fault::DelayedRequest, 100, 12),
    (Fault::Conflict, 80, 12),
    (Fault::Busy, 50, 8),
    (Fault::StaleWatch, 60, 24),
    (Fault::WatchOutage, 10, 2),
    (Fault::Reordering, 100, 50),
    (Fault::NodeOutage, 10, 2),
    (Fault::NodeDeath, 10, 1),
    (Fault::WorkloadScaled, 15, 3),
    (Fault::PoolScaled, 15, 2),
    (Fault::Pause, 25, 3),
    (Fault::Rollback, 15, 1),
    (Fault::SecondDriver, 25, 2),
];

/// Random faults. A run gets only some kinds: with all at once, the drastic ones hide the subtle.
pub(crate) struct Seeded {
    rng: Rng,
    odds: BTreeMap<Fault, (u64, u32)>,
}

impl Seeded {
    pub fn new(mut rng: Rng) -> Self {
        let share = rng.one_of(&[20, 40, 60, 80]);
        let chosen = FAULT_RATES.into_iter().filter(|_| rng.percent(share));
        Self { odds: chosen.map(|(fault, chance, most)| (fault, (chance, most))).collect(), rng }
    }
}

impl FaultSource for Seeded {
    fn injects(&mut self, fault: Fault) -> bool {
        let Some((chance, left)) = self.odds.get_mut(&fault) else { return false };
        let injects = *left > 0 && self.rng.below(1000) < *chance;
        *left -= u32::from(injects);
        injects
    }

    fn pick(&mut self, choices: usize) -> usize {
        self.rng.below(choices as u64) as usize
    }

    fn span(&mut self, least: Millis, most: Millis) -> Millis {
        least + self.rng.below(most - least + 1)
    }

    fn latency(&mut self) -> Millis {
        10 * self.rng.below(5)
    }
}
