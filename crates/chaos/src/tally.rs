//! The counts of many runs.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Fault, MoveKind, RunEnding, RunReport, Violation};

const ENDINGS: [&str; 6] = ["Finished", "Rolled back", "Turned back", "Stopped", "Refused", "Hung"];
/// The share of sound runs that must finish. The others may rightly roll back, when a node of the
/// new stream dies under a gate.
const PERCENT_FINISHED: u64 = 90;
const VIOLATIONS_SHOWN: usize = 40;

#[derive(Default)]
pub struct Tally {
    pub runs: u64,
    pub events: u64,
    /// In the order of [`ENDINGS`].
    endings: BTreeMap<MoveKind, [u64; 6]>,
    pub faults: BTreeMap<Fault, u64>,
    /// The sound runs, which have no defect and no rollback by a person; how many of them finished;
    /// and how many did so without a stop.
    pub sound: u64,
    pub sound_finished: u64,
    pub sound_without_stop: u64,
    /// Runs that left an artifact behind because no Lease kept a second driver out.
    pub unfenced: u64,
    /// Each with the number of its run.
    pub violations: Vec<(u64, Violation)>,
}

impl Tally {
    /// Whether no rule was broken, and the engine did not get there by giving up.
    pub fn holds(&self) -> bool {
        self.violations.is_empty() && 100 * self.sound_finished >= PERCENT_FINISHED * self.sound
    }

    pub fn add(&mut self, number: u64, report: &RunReport) {
        let column = match report.ending {
            RunEnding::Finished => 0,
            RunEnding::RolledBack => 1,
            RunEnding::TurnedBack(_) => 2,
            RunEnding::Stopped(_) => 3,
            RunEnding::Refused(_) => 4,
            RunEnding::Hung => 5,
        };
        self.endings.entry(report.strategy).or_default()[column] += 1;
        (self.runs, self.events) = (self.runs + 1, self.events + report.events);
        report
            .faults
            .iter()
            .for_each(|(fault, count)| *self.faults.entry(*fault).or_default() += count);
        if !report.has_defect && !report.was_rolled_back_by_user {
            let has_finished = report.ending == RunEnding::Finished;
            self.sound += 1;
            self.sound_finished += u64::from(has_finished);
            self.sound_without_stop += u64::from(has_finished && report.stops.is_empty());
        }
        self.unfenced += u64::from(!report.unfenced.is_empty());
        self.violations
            .extend(report.violations.iter().map(|violation| (number, violation.clone())));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Strategy | {} |\n|{}",
            ENDINGS.join(" | "),
            "---|".repeat(ENDINGS.len() + 1)
        )?;
        for (strategy, counts) in &self.endings {
            writeln!(f, "| {strategy:?} | {} |", counts.map(|n| n.to_string()).join(" | "))?;
        }
        let faults: Vec<_> =
            self.faults.iter().map(|(fault, n)| format!("{fault:?} {n}")).collect();
        let Self { runs, events, sound, sound_finished, sound_without_stop, unfenced, .. } = self;
        writeln!(f, "\n{runs} runs of {events} events. Faults: {}.", faults.join(", "))?;
        writeln!(
            f,
            "Of {sound} with a sound stream that nobody called off, {sound_finished} finished, \
             {sound_without_stop} of them without a stop."
        )?;
        writeln!(f, "In {unfenced}, a second driver without a Lease left something behind.")?;
        for (number, Violation { rule, text }) in self.violations.iter().take(VIOLATIONS_SHOWN) {
            writeln!(f, "Run {number} breaks {rule:?}: {text}")?;
        }
        write!(f, "Violations: {}.", self.violations.len())
    }
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.log.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        for Violation { rule, text } in &self.violations {
            writeln!(f, "It breaks {rule:?}: {text}")?;
        }
        for Violation { text, .. } in &self.unfenced {
            writeln!(f, "Because no Lease kept a second driver out: {text}")?;
        }
        write!(f, "{:?}", self.ending)
    }
}
