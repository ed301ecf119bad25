//! What `cargo xtask bench faults` runs.

use std::process::ExitCode;

use osstream_chaos::{MoveKind, Options, Tally, explore, seeds, simulate};

const USAGE: &str = "usage: osstream-chaos runs COUNT | list COUNT | seed SEED | explore FAULTS";

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let (verb, number) = (arguments.next(), arguments.next().and_then(|text| text.parse().ok()));
    let holds = match (verb.as_deref(), number) {
        (Some("runs"), Some(count)) => runs(count, false),
        (Some("list"), Some(count)) => runs(count, true),
        (Some("seed"), Some(seed)) => replay(seed),
        (Some("explore"), Some(bound)) => check_model(bound as u32),
        _ => {
            eprintln!("{USAGE}");
            false
        }
    };
    if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn runs(count: u64, lists_each: bool) -> bool {
    let mut tally = Tally::default();
    for seed in seeds(count) {
        let report = simulate(seed, Options::default());
        if lists_each {
            println!("{seed} {report:?}");
        }
        tally.add(seed, &report);
    }
    println!("{tally}");
    tally.holds()
}

fn replay(seed: u64) -> bool {
    let report = simulate(seed, Options { log: true, ..Options::default() });
    println!("{report}");
    report.violations.is_empty()
}

fn check_model(bound: u32) -> bool {
    let mut holds = true;
    let alone = MoveKind::ALL.map(|strategy| (strategy, 1));
    for (strategy, drivers) in [(MoveKind::SideBySide, 2)].into_iter().chain(alone) {
        let exploration = explore(strategy, drivers, bound, None);
        exploration.counterexample.iter().for_each(|report| println!("{report}"));
        println!("Drivers: {drivers}\n\n{}\n", exploration.tally);
        holds &= exploration.counterexample.is_none();
    }
    holds
}
