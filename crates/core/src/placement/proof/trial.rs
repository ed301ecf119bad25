//! Simulates one move from start to end, in one scheduling order and without real time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use rustc_hash::FxHashMap;

use super::order::Order;
use super::problem::{Problem, cordoned};
use crate::placement::Turnover;
use crate::placement::class::ClassId;
use crate::placement::node_set::NodeId;
use crate::placement::state::{Obstacle, Resident, SchedulerState};

/// The pods of one workload that found no node.
#[derive(Clone, Debug, Default)]
pub(super) struct Stuck {
    pub movers: Vec<u32>,
    pub obstacles: Vec<Obstacle>,
}

type Preemptible = FxHashMap<NodeId, Vec<(Option<u32>, ClassId)>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Evict,
    /// The evicted pod has terminated.
    Vanish(NodeId, ClassId),
    Place,
}

pub(super) struct Trial<'a> {
    problem: &'a Problem<'a>,
    skipped: &'a [bool],
    state: SchedulerState,
    order: Order,
    nodes_compared: usize,
    /// The pending events, ordered by time and then by the pod's position in the scheduling queue.
    agenda: BinaryHeap<Reverse<(u32, u32, Event, u32)>>,
    places: Vec<Option<(NodeId, ClassId)>>,
    allowances: Vec<u32>,
    /// For each disruption limit, the pods whose eviction it refused.
    refused: Vec<VecDeque<u32>>,
    unplaced: Vec<u32>,
    /// The movers on each leaving node. Only used where nodes are drained a few at a time.
    pods_on_node: BTreeMap<NodeId, Vec<u32>>,
    /// The pods that may be preempted on each node: movers, and with `None` placeholders that stay.
    /// It is made when a pod first needs it. An entry is stale once its mover has left that node.
    preemptible: Option<Preemptible>,
    found: Vec<NodeId>,
}

impl<'a> Trial<'a> {
    /// Returns the workloads that end with fewer ready pods than they began with. The pods of
    /// `skipped` workloads are evicted and not replaced.
    pub(super) fn run(
        problem: &'a Problem<'a>,
        state: SchedulerState,
        skipped: &'a [bool],
        order: Order,
        nodes_compared: usize,
    ) -> BTreeMap<usize, Stuck> {
        let mut trial = Self {
            problem,
            skipped,
            state,
            order,
            nodes_compared,
            agenda: BinaryHeap::new(),
            places: problem.movers.iter().map(|mover| Some((mover.from?, mover.before))).collect(),
            allowances: problem.limits.clone(),
            refused: vec![VecDeque::new(); problem.limits.len()],
            unplaced: Vec::new(),
            pods_on_node: BTreeMap::new(),
            preemptible: None,
            found: Vec::new(),
        };
        let everyone = 0..problem.movers.len() as u32;
        trial.unplaced =
            everyone.clone().filter(|at| trial.places[*at as usize].is_none()).collect();
        match problem.turnover {
            Turnover::AllAtOnce => {
                // Pods that are already Pending are scheduled as soon as the new nodes exist.
                trial.settle();
                let mover = |at: &u32| &problem.movers[*at as usize];
                let (first, rest): (Vec<_>, Vec<_>) = (everyone
                    .filter(|at| mover(at).from.is_some()))
                .partition(|at| problem.goes_first.get(mover(at).subject) == Some(&true));
                for wave in [first, rest] {
                    if trial.unplaced.iter().all(|at| !mover(at).required) {
                        wave.into_iter().for_each(|mover| trial.plan_eviction(mover));
                        trial.settle();
                    }
                }
            }
            Turnover::Replace { surge, unavailable } => {
                trial.drain_in_turn(surge as usize, surge.saturating_add(unavailable) as usize);
            }
            Turnover::InPlace { unavailable } => trial.drain_in_turn(0, unavailable as usize),
        }
        trial.stuck()
    }

    fn drain_in_turn(&mut self, surge: usize, width: usize) {
        let problem = self.problem;
        let mut untouched: Vec<_> = problem.leaving.iter().collect();
        self.order.rng.shuffle(&mut untouched);
        self.pods_on_node = problem.leaving.iter().map(|(id, _)| (*id, Vec::new())).collect();
        for (at, mover) in (0..).zip(&problem.movers) {
            mover.from.inspect(|node| self.pods_on_node.entry(*node).or_default().push(at));
        }
        let mut arriving = problem.arriving.iter();
        let mut due = surge + problem.arriving.len().saturating_sub(problem.leaving.len());
        let mut draining = Vec::new();
        loop {
            arriving.by_ref().take(due).for_each(|node| problem.add_node(&mut self.state, node));
            while draining.len() < width.max(1)
                && let Some((id, node)) = untouched.pop()
            {
                self.state.set_node(*id, Some(cordoned(node)));
                let pods_on_node = self.pods_on_node.remove(id).unwrap_or_default();
                pods_on_node.iter().for_each(|mover| self.plan_eviction(*mover));
                draining.push((*id, node, pods_on_node));
            }
            self.settle();
            due = 0;
            draining.retain(|(id, node, pods_on_node)| {
                let is_here =
                    |mover: &u32| self.places[*mover as usize].is_some_and(|p| p.0 == *id);
                let occupied = pods_on_node.iter().any(is_here);
                if !occupied {
                    self.state.set_node(*id, problem.after_drain(node));
                    due += 1;
                }
                occupied
            });
            if due == 0 {
                return;
            }
        }
    }

    fn plan(&mut self, time: u32, event: Event, mover: u32) {
        self.agenda.push(Reverse((time, self.order.turns[mover as usize], event, mover)));
    }

    fn plan_eviction(&mut self, mover: u32) {
        let time = if self.order.eager { 0 } else { self.order.turns[mover as usize] };
        self.plan(time, Event::Evict, mover);
    }

    /// Runs until no event is left. Pods that found no node are retried after all other events.
    fn settle(&mut self) {
        loop {
            while let Some(Reverse((.., event, mover))) = self.agenda.pop() {
                match event {
                    Event::Evict => self.evict(mover),
                    Event::Vanish(node, class) => {
                        self.state.remove(node, Resident { class, terminating: true });
                    }
                    Event::Place if self.place(mover) => {}
                    Event::Place => self.unplaced.push(mover),
                }
            }
            let mut unplaced = std::mem::take(&mut self.unplaced);
            let before = unplaced.len();
            unplaced.retain(|mover| !self.place(*mover));
            self.unplaced = unplaced;
            if self.unplaced.len() == before {
                return;
            }
        }
    }

    fn next_class(&self, mover: u32) -> Option<ClassId> {
        let mover = &self.problem.movers[mover as usize];
        mover.after.filter(|_| !self.skipped[mover.subject])
    }

    fn evict(&mut self, at: u32) {
        let mover = &self.problem.movers[at as usize];
        let returns = self.next_class(at).is_some();
        if let Some(limit) = mover.limit.filter(|_| returns) {
            let Some(left) = self.allowances[limit].checked_sub(1) else {
                return self.refused[limit].push_back(at);
            };
            self.allowances[limit] = left;
        }
        let Some((node, class)) = self.places[at as usize].take() else { return };
        self.state.remove(node, Resident::running(class));
        let turn = self.order.turns[at as usize];
        // A terminating pod still counts for affinity, but no longer for topology spread.
        if !self.state.class(class).counted_in.is_empty() {
            self.state.add(node, Resident { class, terminating: true });
            let overlaps = mover.pod.workload().is_some_and(|w| &*w.kind != "StatefulSet");
            let outlasts = overlaps && self.order.rng.below(2) == 0;
            self.plan(turn + u32::from(outlasts), Event::Vanish(node, class), at);
        }
        if returns {
            self.plan(turn, Event::Place, at);
        }
    }

    fn place(&mut self, at: u32) -> bool {
        let Some(class) = self.next_class(at) else { return false };
        self.state.candidates(class, self.nodes_compared, &mut self.found);
        let chosen = self.order.choose(&mut self.state, class, &self.found);
        let Some(node) = chosen.or_else(|| self.preempt(class)) else { return false };
        if let Some(all) =
            self.preemptible.as_mut().filter(|_| self.problem.movers[at as usize].pod.is_replica())
        {
            all.entry(node).or_default().push((Some(at), class));
        }
        self.state.add(node, Resident::running(class));
        self.places[at as usize] = Some((node, class));
        self.pods_on_node.entry(node).and_modify(|pods_on_node| pods_on_node.push(at));
        if let Some(limit) = self.problem.movers[at as usize].limit {
            self.allowances[limit] += 1;
            self.refused[limit].pop_front().inspect(|next| self.plan_eviction(*next));
        }
        true
    }

    /// Makes room for the class, and returns where. The victims then need nodes again. A pod that
    /// stays, or whose work would be lost, is not counted on to give way.
    fn preempt(&mut self, class: ClassId) -> Option<NodeId> {
        let Self { problem, places, preemptible, .. } = self;
        let (node, victims) = self.state.preemption(class, |_, node| {
            let all = preemptible.get_or_insert_with(|| Self::preemptible(problem, places));
            let here = all.entry(node).or_default();
            here.retain(|(mover, class)| {
                mover.is_none_or(|at| places[at as usize] == Some((node, *class)))
            });
            here.clone()
        })?;
        for victim @ (mover, class) in victims {
            self.state.remove(node, Resident::running(class));
            let here = self.preemptible.as_mut()?.get_mut(&node)?;
            here.swap_remove(here.iter().position(|it| *it == victim)?);
            let Some(at) = mover else { continue };
            self.places[at as usize] = None;
            self.pods_on_node.entry(node).and_modify(|pods| pods.retain(|it| *it != at));
            if let Some(limit) = self.problem.movers[at as usize].limit {
                self.allowances[limit] = self.allowances[limit].saturating_sub(1);
            }
            self.plan(0, Event::Place, at);
        }
        Some(node)
    }

    fn preemptible(problem: &Problem, places: &[Option<(NodeId, ClassId)>]) -> Preemptible {
        let staying = |(node, classes): (&NodeId, &Vec<ClassId>)| {
            (*node, classes.iter().map(|class| (None, *class)).collect())
        };
        let mut all: FxHashMap<_, Vec<_>> = problem.placeholders.iter().map(staying).collect();
        for ((at, place), mover) in (0..).zip(places).zip(&problem.movers) {
            if let Some((node, class)) =
                place.filter(|_| mover.pod.is_replica() && mover.after.is_some())
            {
                all.entry(node).or_default().push((Some(at), class));
            }
        }
        all
    }

    fn stuck(mut self) -> BTreeMap<usize, Stuck> {
        let movers = &self.problem.movers;
        let mut stuck: BTreeMap<usize, Stuck> = BTreeMap::new();
        for at in self.unplaced.iter().filter(|at| movers[**at as usize].required) {
            stuck.entry(movers[*at as usize].subject).or_default().movers.push(*at);
        }
        // A pod that was Pending and now has a node makes up for a replica that has none.
        let mut gained = vec![0; self.problem.subjects.len()];
        for (mover, place) in movers.iter().zip(&self.places) {
            gained[mover.subject] += usize::from(mover.from.is_none() && place.is_some());
        }
        let blocks_evictions =
            |at: &u32| movers[*at as usize].limit.is_some_and(|g| !self.refused[g].is_empty());
        stuck.retain(|subject, s| {
            s.movers.len() > gained[*subject] || s.movers.iter().any(blocks_evictions)
        });
        for stuck in stuck.values_mut() {
            let class = stuck.movers.first().and_then(|at| movers[*at as usize].after);
            stuck.obstacles = class.map(|class| self.state.obstacles(class)).unwrap_or_default();
        }
        stuck
    }
}
