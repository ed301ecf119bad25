//! The model check: every schedule of a small case that has no more than so many faults.
//!
//! Messages take no time here, so everything that is concurrent is due at the same instant, and
//! any other order than first come, first served is a [`Fault::Reordering`]. A driver cannot be
//! copied, so each schedule is played from its start.

use crate::faults::{Fault, FaultSource};
use crate::run::play;
use crate::scenario::Scenario;
use crate::{Millis, MoveKind, Options, PlantedBug, RunReport, Tally};

/// The faults to enumerate. `Conflict` and `Busy` add nothing to a lost request, and the remaining
/// ones change the scenario instead of the schedule.
const EXPLORED: [Fault; 8] = [
    Fault::Crash,
    Fault::LostRequest,
    Fault::LostReply,
    Fault::DelayedRequest,
    Fault::StaleWatch,
    Fault::Reordering,
    Fault::Pause,
    Fault::Rollback,
];

#[derive(Default)]
pub struct Exploration {
    pub tally: Tally,
    /// The first schedule that broke a rule, with its log.
    pub counterexample: Option<RunReport>,
}

/// Plays every schedule of three nodes and `drivers` drivers with up to `bound` faults.
pub fn explore(
    strategy: MoveKind,
    drivers: usize,
    bound: u32,
    planted_bug: Option<PlantedBug>,
) -> Exploration {
    let scenario = Scenario::smallest(strategy, drivers);
    let (mut exploration, mut choices) = (Exploration::default(), Vec::new());
    loop {
        let mut replay = |log| {
            let mut script = Script { choices: &mut choices, at: 0, faults_left: bound };
            play(&scenario, &mut script, Options { planted_bug, log, ..Options::default() })
        };
        let report = replay(false);
        if !report.violations.is_empty() && exploration.counterexample.is_none() {
            exploration.counterexample = Some(replay(true));
        }
        exploration.tally.add(exploration.tally.runs, &report);
        while choices.pop_if(|last: &mut Choice| last.taken + 1 == last.of).is_some() {}
        match choices.last_mut() {
            Some(last) => last.taken += 1,
            None => return exploration,
        }
    }
}

struct Choice {
    taken: usize,
    of: usize,
}

/// Replays the choices made so far, and takes the first option at each new one.
struct Script<'a> {
    choices: &'a mut Vec<Choice>,
    at: usize,
    faults_left: u32,
}

impl FaultSource for Script<'_> {
    fn injects(&mut self, fault: Fault) -> bool {
        let injects = self.faults_left > 0 && EXPLORED.contains(&fault) && self.pick(2) == 1;
        self.faults_left -= u32::from(injects);
        injects
    }

    fn pick(&mut self, choices: usize) -> usize {
        if self.at == self.choices.len() {
            self.choices.push(Choice { taken: 0, of: choices });
        }
        let choice = &self.choices[self.at];
        assert_eq!(choice.of, choices, "the same choices led to another run");
        self.at += 1;
        choice.taken
    }

    fn span(&mut self, _least: Millis, most: Millis) -> Millis {
        most
    }

    fn latency(&mut self) -> Millis {
        0
    }
}
