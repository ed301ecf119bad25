//! One move from start to end, in one order, without a clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use super::order::Order;
use super::stage::{Stage, cordoned};
use crate::placement::Turnover;
use crate::placement::board::{Board, Obstacle, Resident};
use crate::placement::class::ClassId;
use crate::placement::node_set::NodeId;

/// The pods of one workload that found no node.
#[derive(Clone, Debug, Default)]
pub(super) struct Stuck {
    pub movers: Vec<u32>,
    pub obstacles: Vec<Obstacle>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Evict,
    /// The evicted pod has terminated.
    Vanish(NodeId, ClassId),
    Place,
}

pub(super) struct Trial<'a> {
    stage: &'a Stage<'a>,
    excused: &'a [bool],
    board: Board,
    order: Order,
    nodes_compared: usize,
    /// By time, then by turn.
    agenda: BinaryHeap<Reverse<(u32, u32, Step, u32)>>,
    places: Vec<Option<(NodeId, ClassId)>>,
    allowances: Vec<u32>,
    /// For each gate, the pods whose eviction it refused.
    refused: Vec<VecDeque<u32>>,
    unplaced: Vec<u32>,
    /// The movers on each leaving node, kept only where nodes are drained in turn.
    tenants: BTreeMap<NodeId, Vec<u32>>,
    found: Vec<NodeId>,
}

impl<'a> Trial<'a> {
    /// The workloads that end with fewer ready pods than they began with, by subject. The pods
    /// of `excused` subjects leave and ask for no place.
    pub fn run(
        stage: &'a Stage<'a>,
        board: Board,
        excused: &'a [bool],
        order: Order,
        nodes_compared: usize,
    ) -> BTreeMap<usize, Stuck> {
        let mut trial = Self {
            stage,
            excused,
            board,
            order,
            nodes_compared,
            agenda: BinaryHeap::new(),
            places: stage.movers.iter().map(|mover| Some((mover.from?, mover.before))).collect(),
            allowances: stage.gates.clone(),
            refused: vec![VecDeque::new(); stage.gates.len()],
            unplaced: Vec::new(),
            tenants: BTreeMap::new(),
            found: Vec::new(),
        };
        let everyone = 0..stage.movers.len() as u32;
        trial.unplaced =
            everyone.clone().filter(|at| trial.places[*at as usize].is_none()).collect();
        match stage.turnover {
            Turnover::AllAtOnce => {
                // Pods that wait already take what they can as soon as the new nodes are there.
                trial.settle();
                everyone
                    .filter(|at| stage.movers[*at as usize].from.is_some())
                    .for_each(|mover| trial.plan_eviction(mover));
                trial.settle();
            }
            Turnover::Replace { surge, unavailable } => {
                trial.drain_in_turn(surge as usize, surge.saturating_add(unavailable) as usize);
            }
            Turnover::InPlace { unavailable } => trial.drain_in_turn(0, unavailable as usize),
        }
        trial.stuck()
    }

    fn drain_in_turn(&mut self, surge: usize, width: usize) {
        let stage = self.stage;
        let mut untouched: Vec<_> = stage.leaving.iter().collect();
        self.order.dice.shuffle(&mut untouched);
        self.tenants = stage.leaving.iter().map(|(id, _)| (*id, Vec::new())).collect();
        for (at, mover) in (0..).zip(&stage.movers) {
            mover.from.inspect(|node| self.tenants.entry(*node).or_default().push(at));
        }
        let mut arriving = stage.arriving.iter();
        let mut due = surge + stage.arriving.len().saturating_sub(stage.leaving.len());
        let mut draining = Vec::new();
        loop {
            arriving.by_ref().take(due).for_each(|node| stage.bring(&mut self.board, node));
            while draining.len() < width.max(1)
                && let Some((id, node)) = untouched.pop()
            {
                self.board.set_node(*id, Some(cordoned(node)));
                let tenants = self.tenants.remove(id).unwrap_or_default();
                tenants.iter().for_each(|mover| self.plan_eviction(*mover));
                draining.push((*id, node, tenants));
            }
            self.settle();
            due = 0;
            draining.retain(|(id, node, tenants)| {
                let is_here =
                    |mover: &u32| self.places[*mover as usize].is_some_and(|p| p.0 == *id);
                let occupied = tenants.iter().any(is_here);
                if !occupied {
                    self.board.set_node(*id, stage.after_its_turn(node));
                    due += 1;
                }
                occupied
            });
            if due == 0 {
                return;
            }
        }
    }

    fn plan(&mut self, time: u32, step: Step, mover: u32) {
        self.agenda.push(Reverse((time, self.order.turns[mover as usize], step, mover)));
    }

    fn plan_eviction(&mut self, mover: u32) {
        let time = if self.order.eager { 0 } else { self.order.turns[mover as usize] };
        self.plan(time, Step::Evict, mover);
    }

    /// Runs until nothing more can happen. A pod that finds no node waits for all the others.
    fn settle(&mut self) {
        loop {
            while let Some(Reverse((.., step, mover))) = self.agenda.pop() {
                match step {
                    Step::Evict => self.evict(mover),
                    Step::Vanish(node, class) => {
                        self.board.remove(node, Resident { class, terminating: true });
                    }
                    Step::Place if self.place(mover) => {}
                    Step::Place => self.unplaced.push(mover),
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
        let mover = &self.stage.movers[mover as usize];
        mover.after.filter(|_| !self.excused[mover.subject])
    }

    fn evict(&mut self, at: u32) {
        let mover = &self.stage.movers[at as usize];
        let returns = self.next_class(at).is_some();
        if let Some(gate) = mover.gate.filter(|_| returns) {
            let Some(left) = self.allowances[gate].checked_sub(1) else {
                return self.refused[gate].push_back(at);
            };
            self.allowances[gate] = left;
        }
        let Some((node, class)) = self.places[at as usize].take() else { return };
        self.board.remove(node, Resident::running(class));
        let turn = self.order.turns[at as usize];
        // While it terminates, affinity still sees it and topology spread no longer does.
        if !self.board.class(class).marks.is_empty() {
            self.board.add(node, Resident { class, terminating: true });
            let overlaps = mover.pod.workload().is_some_and(|w| &*w.kind != "StatefulSet");
            let outlasts = overlaps && self.order.dice.below(2) == 0;
            self.plan(turn + u32::from(outlasts), Step::Vanish(node, class), at);
        }
        if returns {
            self.plan(turn, Step::Place, at);
        }
    }

    fn place(&mut self, at: u32) -> bool {
        let Some(class) = self.next_class(at) else { return false };
        self.board.candidates(class, self.nodes_compared, &mut self.found);
        let Some(node) = self.order.choose(&mut self.board, class, &self.found) else {
            return false;
        };
        self.board.add(node, Resident::running(class));
        self.places[at as usize] = Some((node, class));
        self.tenants.entry(node).and_modify(|tenants| tenants.push(at));
        if let Some(gate) = self.stage.movers[at as usize].gate {
            self.allowances[gate] += 1;
            self.refused[gate].pop_front().inspect(|next| self.plan_eviction(*next));
        }
        true
    }

    fn stuck(mut self) -> BTreeMap<usize, Stuck> {
        let movers = &self.stage.movers;
        let mut stuck: BTreeMap<usize, Stuck> = BTreeMap::new();
        for at in self.unplaced.iter().filter(|at| movers[**at as usize].required) {
            stuck.entry(movers[*at as usize].subject).or_default().movers.push(*at);
        }
        // A pod that was waiting and now has a node makes up for a sibling that has none.
        let mut gained = vec![0; self.stage.subjects.len()];
        for (mover, place) in movers.iter().zip(&self.places) {
            gained[mover.subject] += usize::from(mover.from.is_none() && place.is_some());
        }
        let jams =
            |at: &u32| movers[*at as usize].gate.is_some_and(|g| !self.refused[g].is_empty());
        stuck.retain(|subject, s| s.movers.len() > gained[*subject] || s.movers.iter().any(jams));
        for stuck in stuck.values_mut() {
            let class = stuck.movers.first().and_then(|at| movers[*at as usize].after);
            stuck.obstacles = class.map(|class| self.board.obstacles(class)).unwrap_or_default();
        }
        stuck
    }
}
