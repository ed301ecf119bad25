//! Decides whether every pod that must move gets a node, in whatever order pods are scheduled.
//!
//! There are three steps, and each handles what the previous one left undecided: find the pods that
//! no node admits at all; prove by counting that a pod fits ([`bound`]); simulate the move in
//! worst-case scheduling orders ([`search`]).

mod bound;
mod order;
mod problem;
mod replacement;
mod search;
mod trial;

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use self::problem::Problem;
pub(crate) use self::replacement::Replacements;
use self::search::{Search, Stalls};
use self::trial::Stuck;
use super::Unschedulable;
use super::state::{Obstacle, Resident};
use crate::model::{Key, ObjectRef, Pod};
use crate::placement::{PlacementInput, Turnover};

/// If `PLENTY_TIMES` times the nodes plus `PLENTY_MORE` do not make a pod fit, the cause is taken
/// to be a conflict of rules and not a lack of capacity.
const PLENTY_TIMES: usize = 3;
const PLENTY_MORE: usize = 12;

/// Each node count that is tried costs a search, so the number of missing nodes is found only to
/// within 1% of the pool's size.
const NODES_PER_STEP: usize = 100;

#[derive(Default)]
pub(crate) struct Proof<'a> {
    pub stranded: Vec<Stranded<'a>>,
    /// How many more nodes are needed for the workloads that have [`Stranded::wants_nodes`] set.
    pub missing_nodes: usize,
    /// Workloads that fitted in every order tried, but whose fit depends on how nodes are scored.
    pub searched: Vec<ObjectRef>,
    pub orders: usize,
    /// The workloads that must move before the others.
    pub first: BTreeSet<ObjectRef>,
    /// The Pending pods that find room once the new nodes are there.
    pub scheduled: BTreeSet<Key>,
}

/// A workload with pods that would stay Pending.
pub(crate) struct Stranded<'a> {
    pub subject: ObjectRef,
    pub pods: Vec<&'a Arc<Pod>>,
    pub why: Unschedulable,
    pub certainty: Certainty,
    /// Adding nodes would make the pods fit.
    pub wants_nodes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Certainty {
    NoNodeAdmitsIt,
    InEveryOrderTried,
    InSomeOrders,
}

/// Pods for which `goes_elsewhere` is false are reported by another check, and need no new node.
/// `first` are the workloads that are moved first, and `None` where the order cannot be chosen.
pub(crate) fn prove<'a>(
    input: &PlacementInput<'a>,
    goes_elsewhere: impl Fn(&Pod) -> bool,
    first: Option<&BTreeSet<ObjectRef>>,
) -> Proof<'a> {
    let mut problem = Problem::new(input, goes_elsewhere);
    let mut proof = Proof { scheduled: scheduled(input, &problem), ..Proof::default() };
    let mut skipped = vec![false; problem.subjects.len()];
    let nowhere = admitted_nowhere(&problem);
    nowhere.keys().for_each(|subject| skipped[*subject] = true);
    proof.first = first.cloned().unwrap_or_default();
    put_first(&mut problem, input, &proof.first);
    let mut stalls = Search::new(&problem, 0).all_stalls(&skipped);
    if first.is_some() && !stalls.is_empty() {
        let stalled = stalls.keys().map(|subject| problem.subjects[*subject].clone());
        let more = stalled.chain(proof.first.clone()).collect();
        put_first(&mut problem, input, &more);
        match Search::new(&problem, 0).first_stall(&skipped) {
            None => (proof.first, stalls) = (more, Stalls::new()),
            Some(_) => put_first(&mut problem, input, &proof.first),
        }
    }
    let mut record = |subject: usize, stuck: Stuck, certainty, wants_nodes| {
        proof.stranded.push(Stranded {
            subject: problem.subjects[subject].clone(),
            pods: stuck.movers.iter().map(|at| problem.movers[*at as usize].pod).collect(),
            why: Unschedulable(stuck.obstacles),
            certainty,
            wants_nodes,
        });
    };
    for (subject, stuck) in nowhere {
        record(subject, stuck, Certainty::NoNodeAdmitsIt, false);
    }

    let search = Search::new(&problem, 0);
    for follower in followers(&problem, &stalls, &skipped) {
        skipped[follower] = true;
        stalls.remove(&follower);
    }
    if stalls.is_empty() {
        let searched = search.unproved_subjects(&skipped).into_iter().filter(|at| !skipped[*at]);
        proof.searched = searched.map(|at| problem.subjects[at].clone()).collect();
        proof.orders = search.orders;
        return proof;
    }

    let certainty = |sometimes_fits| match sometimes_fits {
        true => Certainty::InSomeOrders,
        false => Certainty::InEveryOrderTried,
    };
    let plenty = PLENTY_TIMES * problem.models.len().max(problem.leaving.len()) + PLENTY_MORE;
    let beyond_help = Search::new(&problem, plenty).all_stalls(&skipped);
    let (conflicts, crowded): (Stalls, Stalls) =
        stalls.into_iter().partition(|(subject, _)| beyond_help.contains_key(subject));
    if !conflicts.is_empty() {
        let outcomes: Vec<_> = search.outcomes_best_first(&skipped).collect();
        for (subject, stuck) in conflicts {
            let fits = outcomes.iter().any(|stalls| !stalls.contains_key(&subject));
            record(subject, stuck, certainty(fits), false);
        }
    }
    beyond_help.keys().for_each(|subject| skipped[*subject] = true);
    if !crowded.is_empty() {
        let fits = search.outcomes_best_first(&skipped).any(|stalls| stalls.is_empty());
        crowded.into_iter().for_each(|(at, stuck)| record(at, stuck, certainty(fits), true));
        proof.missing_nodes = missing_nodes(&problem, &skipped, plenty);
    }
    proof
}

/// The drain moves these workloads together with those that other pods need in order to start.
fn put_first(problem: &mut Problem, input: &PlacementInput, first: &BTreeSet<ObjectRef>) {
    problem.goes_first.clear();
    if first.is_empty() {
        return;
    }
    problem.goes_first.extend(problem.subjects.iter().map(|subject| first.contains(subject)));
    let critical: Vec<_> = input.snapshot.critical_services().collect();
    for mover in &problem.movers {
        problem.goes_first[mover.subject] |= critical.iter().any(|it| it.selects(mover.pod));
    }
}

fn scheduled(input: &PlacementInput, problem: &Problem) -> BTreeSet<Key> {
    let waiting: Vec<_> = problem.movers.iter().take_while(|mover| mover.from.is_none()).collect();
    if waiting.is_empty() || input.arriving.is_empty() || input.turnover != Turnover::AllAtOnce {
        return BTreeSet::new();
    }
    let (mut state, mut found) = (problem.state.clone(), Vec::new());
    let placed = waiting.into_iter().filter(|mover| {
        state.candidates(mover.before, NODES_PER_STEP, &mut found);
        let node = state.best(mover.before, &found);
        node.inspect(|node| state.add(*node, Resident::running(mover.before))).is_some()
    });
    placed.filter(|mover| mover.pod.lacks_room()).map(|mover| mover.pod.key.clone()).collect()
}

fn admitted_nowhere(problem: &Problem) -> Stalls {
    let mut state = problem.final_state();
    let mut stalls = Stalls::new();
    for (at, mover) in (0..).zip(&problem.movers) {
        let Some(class) = mover.after.filter(|_| mover.required) else { continue };
        if state.passing(state.class(class).filter).is_empty() {
            let stuck = stalls
                .entry(mover.subject)
                .or_insert_with(|| Stuck { movers: Vec::new(), obstacles: state.obstacles(class) });
            stuck.movers.push(at);
        }
    }
    stalls
}

/// Workloads that stall only because they have pod affinity to another workload that stalls.
fn followers(problem: &Problem, stalls: &Stalls, skipped: &[bool]) -> Vec<usize> {
    let follows =
        |stuck: &Stuck| stuck.obstacles.iter().all(|o| matches!(o, Obstacle::Affinity(_)));
    let at_fault = |subject| skipped[subject] || stalls.get(&subject).is_some_and(|s| !follows(s));
    let leaders: FxHashSet<usize> = (problem.movers.iter().filter(|mover| at_fault(mover.subject)))
        .flat_map(|mover| problem.state.class(mover.before).counted_in.iter().copied())
        .collect();
    let needs_leader = |at: &u32| {
        let class = problem.movers[*at as usize].after.map(|class| problem.state.class(class));
        class.is_some_and(|class| class.needs.iter().any(|tally| leaders.contains(tally)))
    };
    (stalls.iter().filter(|(_, stuck)| follows(stuck) && stuck.movers.iter().all(needs_leader)))
        .map(|(subject, _)| *subject)
        .collect()
}

/// The fewest spare nodes with which no order stalls, given that `plenty` are enough.
fn missing_nodes(problem: &Problem, skipped: &[bool], plenty: usize) -> usize {
    let is_enough = |spare| Search::new(problem, spare).first_stall(skipped).is_none();
    let step = (problem.models.len() / NODES_PER_STEP).max(1);
    let (mut too_few, mut enough) = (0, step);
    while enough < plenty && !is_enough(enough) {
        (too_few, enough) = (enough, (enough * 2).min(plenty));
    }
    while enough - too_few > step {
        let middle = too_few.midpoint(enough);
        *(if is_enough(middle) { &mut enough } else { &mut too_few }) = middle;
    }
    enough
}
