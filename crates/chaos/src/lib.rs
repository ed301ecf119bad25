//! The real engine in a small world where everything goes wrong. It is never shipped.
//!
//! ```text
//! Scenario → plan → Record → drivers ⇄ network ⇄ Cluster
//!                                ↑ Fate     ↓
//!                              people    Checker
//! ```
//!
//! A `Fate` decides every fault. Seeded, it gives [`simulate`]; enumerated, it gives [`explore`].
//! The cluster has controllers of its own, so it shares no mistake with the rehearsal's.

mod checker;
mod cluster;
mod driver;
mod explore;
mod fate;
mod plant;
mod run;
mod scenario;
mod tally;

use jiff::Timestamp;

pub use checker::{Mark, Rule, Violation};
pub use explore::{Exploration, explore};
pub use fate::Fault;
pub use plant::Plant;
pub use run::{Ending, Story};
pub use scenario::Strategy;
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
    pub plant: Option<Plant>,
    /// Keep a line for everything that happens.
    pub log: bool,
    /// Play the seed as a move that an earlier release began.
    pub is_unwatched: bool,
}

/// One run. The seed decides the cluster, the policy and every fault.
pub fn simulate(seed: u64, options: Options) -> Story {
    let mut dice = fate::Dice(seed);
    // Dice of their own, so that a seed is the same cluster and policy with and without.
    let mut more = fate::Dice(!seed);
    let is_watched = !options.is_unwatched && !more.percent(10);
    let scenario = scenario::Scenario::generate(&mut dice, is_watched.then_some(&mut more));
    run::play(&scenario, &mut fate::Seeded::new(dice), options)
}
