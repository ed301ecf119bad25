//! The first seeds, the model check, and proof that the checker can fail.

use osstream_chaos::{
    Artifact, Fault, MoveKind, Options, PlantedBug, Rule, RunEnding, RunReport, Tally, explore,
    seeds, simulate,
};

const SEEDS: u64 = 400;

#[track_caller]
fn sound(seed: u64, options: Options) -> RunReport {
    let report = simulate(seed, options);
    assert_eq!(report.violations, [], "see `cargo xtask bench faults --seed {seed}`");
    report
}

#[test]
fn the_first_seeds_break_no_rule_and_mostly_finish() {
    let (mut tally, mut was_caught) = (Tally::default(), false);
    for seed in seeds(SEEDS) {
        let report = sound(seed, Options::default());
        was_caught |=
            matches!(&report.ending, RunEnding::TurnedBack(why) if why.contains("CrashLoop"));
        tally.add(seed, &report);
    }
    assert!(tally.holds() && tally.sound > SEEDS / 3, "{tally}");
    assert_eq!(tally.faults.len(), Fault::SecondDriver as usize + 1, "a fault never struck");
    assert!(was_caught, "no gate turned back from a workload that crashes");
}

#[test]
fn a_seed_is_the_same_run_every_time() {
    let logs = [(); 2].map(|()| simulate(7, Options { log: true, ..Options::default() }).log);
    assert!(logs[0].len() > 50);
    assert_eq!(logs[0], logs[1]);
}

/// Each seed with the bug that it once exposed, and words of a stop that must not recur.
#[test]
fn seeds_that_once_failed_hold() {
    for (seed, fault, false_stop) in [
        (134, "took its own straggling unpause for someone's revert", Some("undid")),
        (158, "stopped on a stale view beside a second driver, with the pool running", None),
        (410, "had no surge for a canary's second drain", Some("no node has reached")),
        (1115, "tried in every window for ever", None),
        (1301, "unpaused a rolling pool outside a window", None),
        (1517, "did the same after a new node had joined", None),
        (4240, "let canaries rejoin and reboot outside a window", None),
        (5609, "finished with the pool paused", None),
        (5872, "counted pods that a scale-down had ended", None),
        (5591, "missed a peak between two evictions", None),
        (6575, "forgot its own eviction over a pause, in a workload that had grown", None),
    ] {
        let stops = sound(seed, Options { is_unwatched: true, ..Options::default() }).stops;
        let is_false = |stop: &String| false_stop.is_some_and(|words| stop.contains(words));
        assert!(!stops.iter().any(is_false), "seed {seed} again {fault}: {stops:?}");
    }
}

#[test]
fn seeds_that_once_took_a_workload_down_hold() {
    for (seed, fault) in [
        (596, "let a pool that cannot be paused take the last pod of a crashing workload"),
        (1334, "deleted its temporary budgets when it was told to roll such a pool back"),
        (1994, "rolled back in place under a StatefulSet that had been scaled to one pod"),
        (2932, "let a controller drain a StatefulSet that had been scaled to one pod"),
        (3479, "made no temporary budget on the only node, though it was being replaced"),
        (5122, "ended the very surges with which it was moving crashing pods back"),
        (7928, "stopped for an exhausted budget, and left the crashing pods on the new nodes"),
        (9415, "did the same to a StatefulSet"),
    ] {
        assert_eq!(simulate(seed, Options::default()).violations, [], "seed {seed} again {fault}");
    }
}

#[test]
fn seeds_that_the_checker_once_misjudged_hold() {
    for (seed, mistake) in [
        (4235, "judged an old stop a second time"),
        (1_001_247, "blamed the move for a growth that a lagging watch hid"),
    ] {
        assert_eq!(simulate(seed, Options::default()).violations, [], "it again {mistake}");
    }
}

#[track_caller]
fn check_model(strategy: MoveKind, drivers: usize, bound: u32, at_least: u64) {
    let exploration = explore(strategy, drivers, bound, None);
    if let Some(report) = exploration.counterexample {
        panic!("{report}");
    }
    let tally = exploration.tally;
    println!("Drivers: {drivers}\n{tally}");
    assert!(tally.holds() && tally.runs >= at_least, "{tally}");
    assert!(drivers > 1 || tally.unfenced == 0, "{tally}");
}

#[test]
fn two_drivers_survive_any_one_fault() {
    MoveKind::ALL.into_iter().for_each(|strategy| check_model(strategy, 2, 1, 200));
}

/// These include a rollback that overtakes a write, or overtakes the watch event for that write.
#[test]
fn one_driver_survives_any_two_faults() {
    check_model(MoveKind::SideBySide, 1, 2, 5_000);
}

#[test]
fn the_checker_catches_each_planted_fault() {
    let artifacts = [
        Artifact::Cordon,
        Artifact::Taint,
        Artifact::Label,
        Artifact::Pause,
        Artifact::Pool,
        Artifact::Surge,
        Artifact::Budget,
        Artifact::Setting,
    ];
    let late_requests =
        artifacts.map(|artifact| (PlantedBug::LateRequest(artifact), Rule::Leftover(artifact)));
    for (planted_bug, rule) in late_requests.into_iter().chain([
        (PlantedBug::GreedyEviction, Rule::Budget),
        (PlantedBug::BypassedBudget, Rule::Budget),
        (PlantedBug::SkippedSurge, Rule::Serving),
        (PlantedBug::SkippedRestore, Rule::Restored),
        (PlantedBug::SkippedRecall, Rule::Recovery),
        (PlantedBug::UnseenNodeFailure, Rule::Recovery),
        (PlantedBug::NoEvictionLease, Rule::Budget),
        (PlantedBug::EarlyDeletion, Rule::Deletion),
        (PlantedBug::HalfUncordon, Rule::Quiesced),
        (PlantedBug::NoWindows, Rule::Window),
        (PlantedBug::NoReplies, Rule::Ends),
        (PlantedBug::BlankReason, Rule::Ends),
        (PlantedBug::WrongOs, Rule::Result),
    ]) {
        // Some bugs show in only one seed of several hundred.
        let is_caught = (0..10 * SEEDS).any(|seed| {
            let report =
                simulate(seed, Options { planted_bug: Some(planted_bug), ..Options::default() });
            report.violations.iter().any(|violation| violation.rule == rule)
        });
        assert!(is_caught, "{planted_bug:?} never breaks {rule:?}");
    }
}

#[test]
fn the_model_check_catches_a_planted_fault_that_needs_a_rollback_to_show() {
    let explore = |bound| explore(MoveKind::SideBySide, 1, bound, Some(PlantedBug::HalfUncordon));
    assert!(explore(0).counterexample.is_none());
    let report = explore(1).counterexample.expect("no schedule breaks a rule");
    assert!(report.faults.contains_key(&Fault::Rollback), "{report}");
}
