//! Runs the real engine against a small simulated cluster, with injected faults. Never shipped.
//!
//! ```text
//! Scenario → plan → Record → drivers ⇄ network ⇄ Cluster
//!                                ↑ faults   ↓
//!                              people    Checker
//! ```
//!
//! A `FaultSource` decides every fault: at random in [`simulate`], exhaustively in [`explore`]. The
//! cluster shares only its object store with the rehearsal. Its controllers are written separately,
//! so that the two cannot agree on a mistake.

mod checker;
mod cluster;
mod driver;
mod explore;
mod faults;
mod planted_bug;
mod run;
mod scenario;
mod tally;

use jiff::Timestamp;

pub use checker::{Artifact, Rule, Violation};
pub use explore::{Exploration, explore};
pub use faults::Fault;
pub use planted_bug::PlantedBug;
pub use run::{RunEnding, RunReport};
pub use scenario::MoveKind;
pub use tally::Tally;

/// Virtual time, from 08:00 UTC on some day.
type Millis = u64;

const SECOND: Millis = 1000;
const MINUTE: Millis = 60 * SECOND;
const HOUR: Millis = 60 * MINUTE;
const EPOCH: i64 = 1_800_000_000_000;

const OLD: &str = "rhel-9";
const NEW: &str = "rhel-10";

fn timestamp(time: Millis) -> Timestamp {
    Timestamp::constant(EPOCH / 1000 + (time / SECOND) as i64, (time % SECOND) as i32 * 1_000_000)
}

fn millis(time: Timestamp) -> Millis {
    (time.as_millisecond() - EPOCH).max(0) as Millis
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub planted_bug: Option<PlantedBug>,
    /// Keep a line for everything that happens.
    pub log: bool,
    /// Run the seed as a move that an earlier release began, with `Plan::watched` off.
    pub is_unwatched: bool,
}

/// Seeds from this one on move a group of nodes or a NodePool of Karpenter.
pub const FIRST_LABELLED_SEED: u64 = 1_000_000;

/// So many seeds of every kind of pool.
pub fn seeds(count: u64) -> impl Iterator<Item = u64> {
    let labelled = count / 4;
    (0..count - labelled).chain(FIRST_LABELLED_SEED..FIRST_LABELLED_SEED + labelled)
}

/// One run. The seed decides the cluster, the policy and every fault.
pub fn simulate(seed: u64, options: Options) -> RunReport {
    let mut rng = faults::Rng(seed);
    // A second generator, so that `is_unwatched` does not change a seed's cluster and policy.
    let mut extra_rng = faults::Rng(!seed);
    let is_labelled = seed >= FIRST_LABELLED_SEED;
    let is_watched = is_labelled || !options.is_unwatched && !extra_rng.percent(10);
    let strategy = MoveKind::any(&mut rng, is_labelled);
    let extra_rng = is_watched.then_some(&mut extra_rng);
    let scenario = scenario::Scenario::generate(strategy, &mut rng, extra_rng);
    run::play(&scenario, &mut faults::Seeded::new(rng), options)
}
