//! Whether every pod that must move gets a place, in whatever order the scheduler meets them.
//!
//! Three steps, each for what the one before leaves open: a pod that no node admits is stranded
//! for certain; [`bound`] proves by counting that a pod fits; [`search`] plays the move in orders
//! chosen to strand it.

mod bound;
mod order;
mod replacement;
mod search;
mod stage;
mod trial;

use std::sync::Arc;

use rustc_hash::FxHashSet;

pub(crate) use self::replacement::Replacements;
use self::search::{Search, Stalls};
use self::stage::Stage;
use self::trial::Stuck;
use super::Unschedulable;
use super::board::Obstacle;
use crate::model::{ObjectRef, Pod};
use crate::placement::PlacementInput;

/// If this many times the nodes, and a few more, do not help, more nodes are not the answer.
const PLENTY_TIMES: usize = 3;
const PLENTY_MORE: usize = 12;

/// Each count of nodes tried costs a search, so a large pool's is found to within 1%.
const NODES_PER_STEP: usize = 100;

#[derive(Default)]
pub(crate) struct Proof<'a> {
    pub stranded: Vec<Stranded<'a>>,
    /// How many more nodes place the workloads that [`Stranded::wants_nodes`].
    pub missing_nodes: usize,
    /// Workloads that fitted in every order tried, but whose fit rests on how nodes are scored.
    pub searched: Vec<ObjectRef>,
    pub orders: usize,
}

pub(crate) struct Stranded<'a> {
    pub subject: ObjectRef,
    pub pods: Vec<&'a Arc<Pod>>,
    pub why: Unschedulable,
    pub certainty: Certainty,
    pub wants_nodes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Certainty {
    NoNodeAdmitsIt,
    InEveryOrderTried,
    InSomeOrders,
}

/// Pods for which `goes_elsewhere` is false are someone else's finding, and take no room.
pub(crate) fn prove<'a>(
    input: &PlacementInput<'a>,
    goes_elsewhere: impl Fn(&Pod) -> bool,
) -> Proof<'a> {
    let stage = Stage::new(input, goes_elsewhere);
    let mut proof = Proof::default();
    let mut excused = vec![false; stage.subjects.len()];
    let mut record = |subject: usize, stuck: Stuck, certainty, wants_nodes| {
        proof.stranded.push(Stranded {
            subject: stage.subjects[subject].clone(),
            pods: stuck.movers.iter().map(|at| stage.movers[*at as usize].pod).collect(),
            why: Unschedulable(stuck.obstacles),
            certainty,
            wants_nodes,
        });
    };
    for (subject, stuck) in admitted_nowhere(&stage) {
        excused[subject] = true;
        record(subject, stuck, Certainty::NoNodeAdmitsIt, false);
    }

    let search = Search::new(&stage, 0);
    let mut stalls = search.all_stalls(&excused);
    for follower in followers(&stage, &stalls, &excused) {
        excused[follower] = true;
        stalls.remove(&follower);
    }
    if stalls.is_empty() {
        let searched = search.unproved_subjects(&excused).into_iter().filter(|at| !excused[*at]);
        proof.searched = searched.map(|at| stage.subjects[at].clone()).collect();
        proof.orders = search.orders;
        return proof;
    }

    let certainty = |sometimes_fits| match sometimes_fits {
        true => Certainty::InSomeOrders,
        false => Certainty::InEveryOrderTried,
    };
    let plenty = PLENTY_TIMES * stage.models.len().max(stage.leaving.len()) + PLENTY_MORE;
    let beyond_help = Search::new(&stage, plenty).all_stalls(&excused);
    let (conflicts, crowded): (Stalls, Stalls) =
        stalls.into_iter().partition(|(subject, _)| beyond_help.contains_key(subject));
    if !conflicts.is_empty() {
        let outcomes: Vec<_> = search.hopeful_outcomes(&excused).collect();
        for (subject, stuck) in conflicts {
            let fits = outcomes.iter().any(|stalls| !stalls.contains_key(&subject));
            record(subject, stuck, certainty(fits), false);
        }
    }
    beyond_help.keys().for_each(|subject| excused[*subject] = true);
    if !crowded.is_empty() {
        let fits = search.hopeful_outcomes(&excused).any(|stalls| stalls.is_empty());
        crowded.into_iter().for_each(|(at, stuck)| record(at, stuck, certainty(fits), true));
        proof.missing_nodes = missing_nodes(&stage, &excused, plenty);
    }
    proof
}

fn admitted_nowhere(stage: &Stage) -> Stalls {
    let mut board = stage.last_board();
    let mut stalls = Stalls::new();
    for (at, mover) in (0..).zip(&stage.movers) {
        let Some(class) = mover.after.filter(|_| mover.required) else { continue };
        if board.passing(board.class(class).filter).is_empty() {
            let stuck = stalls
                .entry(mover.subject)
                .or_insert_with(|| Stuck { movers: Vec::new(), obstacles: board.obstacles(class) });
            stuck.movers.push(at);
        }
    }
    stalls
}

/// Workloads that stall only because they must run beside one that is at fault itself.
fn followers(stage: &Stage, stalls: &Stalls, excused: &[bool]) -> Vec<usize> {
    let follows =
        |stuck: &Stuck| stuck.obstacles.iter().all(|o| matches!(o, Obstacle::Affinity(_)));
    let at_fault = |subject| excused[subject] || stalls.get(&subject).is_some_and(|s| !follows(s));
    let leaders: FxHashSet<usize> = (stage.movers.iter().filter(|mover| at_fault(mover.subject)))
        .flat_map(|mover| stage.board.class(mover.before).marks.iter().copied())
        .collect();
    let needs_leader = |at: &u32| {
        let class = stage.movers[*at as usize].after.map(|class| stage.board.class(class));
        class.is_some_and(|class| class.needs.iter().any(|tally| leaders.contains(tally)))
    };
    (stalls.iter().filter(|(_, stuck)| follows(stuck) && stuck.movers.iter().all(needs_leader)))
        .map(|(subject, _)| *subject)
        .collect()
}

/// The fewest spare nodes with which no order stalls, given that `plenty` are enough.
fn missing_nodes(stage: &Stage, excused: &[bool], plenty: usize) -> usize {
    let is_enough = |spare| Search::new(stage, spare).first_stall(excused).is_none();
    let step = (stage.models.len() / NODES_PER_STEP).max(1);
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
