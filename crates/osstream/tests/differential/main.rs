//! `plan` against the real scheduler, controllers and eviction API, on generated clusters.
//!
//! `cargo xtask test -p osstream --test differential -- --ignored --nocapture` runs 500 of them.
//! `SEEDS=7,20..30` picks others. The dump of each disagreement is kept, and its path printed.

mod admission;
mod case;
mod cluster;
mod constraint;
mod driver;
mod known_cases;
mod objects;
mod plan;
mod rng;
mod run;

use anyhow::Result;

use crate::constraint::Constraint;
use crate::run::{Trial, run};

fn described(trials: &[Trial], is_wrong: impl Fn(&Trial) -> bool) -> Vec<String> {
    trials.iter().filter(|trial| is_wrong(trial)).map(Trial::describe).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn plans_agree_with_the_control_plane_on_one_case_of_each_constraint() -> Result<()> {
    let seeds: Vec<u64> = (0..Constraint::ALL.len() as u64).collect();
    let trials = run(&seeds).await?;
    assert_eq!(described(&trials, Trial::is_false_ready), Vec::<String>::new());
    // A test cannot control whether the real scheduler picks a bad order. The scheduler also places
    // each case differently every time, so the bound of 2% applies here too, rounded up.
    let blocked = described(&trials, |t| {
        t.is_false_blocked() && !t.plan.is_blocked_only_by_scheduling_order()
    });
    assert!(blocked.len() <= trials.len().div_ceil(50), "{}", blocked.join("\n"));
    let finished = trials.iter().filter(|trial| trial.stalls.is_empty()).count();
    assert!((trials.len() / 5..trials.len() * 4 / 5).contains(&finished), "{finished} finished");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "too long for CI"]
async fn plans_agree_with_the_control_plane_on_500_cases() -> Result<()> {
    let mut seeds = Vec::new();
    for part in std::env::var("SEEDS").unwrap_or_else(|_| "0..500".into()).split(',') {
        match part.split_once("..") {
            Some((first, end)) => seeds.extend(first.parse::<u64>()?..end.parse()?),
            None => seeds.push(part.parse()?),
        }
    }
    let trials = run(&seeds).await?;
    let count = |holds: &dyn Fn(&Trial) -> bool| trials.iter().filter(|trial| holds(trial)).count();
    let finished = count(&|trial| trial.stalls.is_empty());
    let (false_ready, false_blocked) =
        (count(&Trial::is_false_ready), count(&Trial::is_false_blocked));
    println!("{} cases: {finished} finished, {} stalled", trials.len(), trials.len() - finished);
    println!("ready: {}, of which stalled: {false_ready}", count(&|trial| trial.plan.is_ready));
    println!("blocked, but finished: {false_blocked}");
    println!("rolling: {}", count(&|trial| trial.case.is_rolling));
    let mut undecided: Vec<&Constraint> = Vec::new();
    for constraint in Constraint::ALL {
        let has_it =
            |t: &Trial| t.case.workloads.iter().any(|w| w.constraints.contains(constraint));
        let stalled = count(&|trial| trial.is_decided_by(*constraint));
        let passed = count(&|trial| has_it(trial) && trial.stalls.is_empty());
        println!("{constraint:?}: stalled {stalled}, was in {passed} that finished");
        // These two arrange other constraints so that only a rare order stalls.
        let is_about_order =
            matches!(constraint, Constraint::LargeAmongSmall | Constraint::Preference);
        undecided.extend((stalled == 0 && !is_about_order || passed == 0).then_some(constraint));
    }

    assert_eq!(false_ready, 0, "{}", described(&trials, Trial::is_false_ready).join("\n"));
    assert!(false_blocked * 50 <= trials.len(), "more than 2% are blocked without cause");
    assert!(finished * 3 >= trials.len() && (trials.len() - finished) * 3 >= trials.len());
    assert!(undecided.is_empty(), "these decided nothing: {undecided:?}");
    Ok(())
}
