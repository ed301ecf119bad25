//! A input compiled for trials: the board before the move, and the pods that will need a place.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::replacement::Replacements;
use crate::model::{Labels, Name, Node, ObjectRef, Pod, Snapshot, labels};
use crate::placement::board::{Board, Resident, with_attach_limits};
use crate::placement::class::{ClassId, Classifier};
use crate::placement::daemons::Daemons;
use crate::placement::future::on_stream;
use crate::placement::node_set::NodeId;
use crate::placement::{PlacementInput, Turnover};
use crate::stream::{RHEL_9, RHEL_10, satisfies};

/// A pod that leaves a node, needs one, or both.
pub(super) struct Mover<'a> {
    pub pod: &'a Arc<Pod>,
    /// `None` for a pod that is waiting for a node already.
    pub from: Option<NodeId>,
    pub before: ClassId,
    /// The class of its replacement, if there will be one.
    pub after: Option<ClassId>,
    /// It is ready now, so its replacement must be. The others only compete for room.
    pub required: bool,
    pub gate: Option<usize>,
    /// Its workload's position in [`Stage::subjects`].
    pub subject: usize,
}

pub(super) struct Stage<'a> {
    /// For [`Turnover::AllAtOnce`], with the new nodes there and the old ones cordoned.
    pub board: Board,
    pub turnover: Turnover,
    pub movers: Vec<Mover<'a>>,
    /// For each budget, and each workload without one, how many of its pods may be down at once.
    pub gates: Vec<u32>,
    pub subjects: Vec<ObjectRef>,
    pub leaving: Vec<(NodeId, Arc<Node>)>,
    /// The new nodes that are not on the board yet.
    pub arriving: Vec<Arc<Node>>,
    /// What further nodes would be like.
    pub models: Vec<Arc<Node>>,
    daemons: Daemons,
    daemon_classes: Vec<ClassId>,
}

impl<'a> Stage<'a> {
    /// Pods for which `goes_elsewhere` is false leave without asking for another place.
    pub fn new(input: &PlacementInput<'a>, goes_elsewhere: impl Fn(&Pod) -> bool) -> Self {
        let snapshot = input.snapshot;
        let (mut board, mut classifier) = (Board::new(), Classifier::default());
        let mut leaving = Vec::new();
        for node in snapshot.nodes.values() {
            let (id, node) = (board.node_id(&node.name), with_attach_limits(snapshot, node));
            let leaves = input.leaving.contains(&node.name);
            let closed = leaves && input.turnover == Turnover::AllAtOnce;
            board.set_node(id, Some(if closed { cordoned(&node) } else { node.clone() }));
            leaving.extend(leaves.then_some((id, node)));
        }

        let daemons = Daemons::of(snapshot);
        let mut replacements = Replacements::default();
        let mut waiting: Vec<_> = snapshot.pods().filter(|pod| is_waiting(pod)).collect();
        waiting.sort_by_key(|pod| &pod.key);
        let moving: Vec<_> = waiting.into_iter().chain(input.moving()).collect();
        for pod in snapshot.pods().map(|pod| &**pod).chain(daemons.models()) {
            classifier.learn(&mut board, &pod.key.namespace, &pod.shape);
        }
        for pod in &moving {
            classifier.learn(&mut board, &pod.key.namespace, &replacements.shape(snapshot, pod));
        }

        for node in snapshot.nodes.keys() {
            let (id, leaves) = (board.node_id(node), input.leaving.contains(node));
            let stays = |pod: &&Arc<Pod>| !leaves || !pod.is_movable() || input.is_kept(pod);
            for pod in snapshot.pods_on(node).filter(stays).filter(|pod| lasts(pod)) {
                let class = classifier.classify(&mut board, snapshot, pod);
                board.add(id, Resident { class, terminating: pod.terminating });
            }
        }
        let mut groups = Groups::default();
        let mut movers = Vec::with_capacity(moving.len());
        for pod in moving {
            let before = classifier.classify(&mut board, snapshot, pod);
            let from = pod.node.as_ref().map(|node| board.node_id(node));
            from.inspect(|node| board.add(*node, Resident::running(before)));
            let after = (from.is_none() || is_replaced(pod) && goes_elsewhere(pod)).then(|| {
                match replacements.shape(snapshot, pod) {
                    shape if Arc::ptr_eq(&shape, &pod.shape) => before,
                    shape => {
                        classifier.classify(&mut board, snapshot, &Pod { shape, ..Pod::clone(pod) })
                    }
                }
            });
            let (subject, gate) = groups.of(input, pod);
            let required = after.is_some() && from.is_some() && pod.ready;
            let gate = gate.filter(|_| from.is_none() || required && !pod.terminating);
            movers.push(Mover { pod, from, before, after, required, gate, subject });
        }

        let classes = daemons.models().map(|pod| classifier.classify(&mut board, snapshot, pod));
        let mut stage = Self {
            daemon_classes: classes.collect(),
            daemons,
            board: Board::default(),
            turnover: input.turnover,
            movers,
            gates: groups.allowances,
            subjects: groups.subjects,
            arriving: input.arriving.clone(),
            models: match &input.arriving[..] {
                [] => leaving.iter().map(|(_, node)| node.clone()).collect(),
                arriving => arriving.to_vec(),
            },
            leaving,
        };
        if input.turnover == Turnover::AllAtOnce {
            for node in std::mem::take(&mut stage.arriving) {
                stage.bring(&mut board, &node);
            }
        }
        Self { board, ..stage }
    }

    pub fn bring(&self, board: &mut Board, node: &Arc<Node>) {
        let id = board.node_id(&node.name);
        board.set_node(id, Some(node.clone()));
        for (daemon, _) in self.daemons.on(node) {
            board.add(id, Resident::running(self.daemon_classes[daemon]));
        }
    }

    /// The board with more nodes than the input has.
    pub fn with_spare_nodes(&self, count: usize) -> Board {
        let mut board = self.board.clone();
        for (number, model) in self.models.iter().cycle().take(count).enumerate() {
            let name = Name::from(format!("spare node {number}"));
            let renamed = |(key, value): (&Name, &Name)| {
                let own = &**key == labels::HOSTNAME || *value == model.name;
                (key.clone(), if own { &name } else { value }.clone())
            };
            let labels: Labels = model.labels.iter().map(renamed).collect();
            let node =
                Node { name, labels, unschedulable: false, ready: true, ..Node::clone(model) };
            self.bring(&mut board, &Arc::new(node));
        }
        board
    }

    /// What is left of a leaving node once it has been drained in its turn.
    pub fn after_its_turn(&self, node: &Node) -> Option<Arc<Node>> {
        let other_stream = if satisfies(&node.os_image, RHEL_10) { RHEL_9 } else { RHEL_10 };
        matches!(self.turnover, Turnover::InPlace { .. })
            .then(|| Arc::new(on_stream(node, other_stream)))
    }

    /// The nodes as they will be for the last pod.
    pub fn last_board(&self) -> Board {
        let mut board = self.board.clone();
        if self.turnover != Turnover::AllAtOnce {
            self.arriving.iter().for_each(|node| self.bring(&mut board, node));
            self.leaving
                .iter()
                .for_each(|(id, node)| board.set_node(*id, self.after_its_turn(node)));
        }
        board
    }
}

pub(super) fn cordoned(node: &Node) -> Arc<Node> {
    Arc::new(Node { unschedulable: true, ..node.clone() })
}

fn is_waiting(pod: &Pod) -> bool {
    pod.node.is_none() && pod.is_movable() && !pod.terminating
}

fn lasts(pod: &Pod) -> bool {
    !pod.is_finished() && (!pod.terminating || !pod.finalizers.is_empty())
}

/// A StatefulSet replaces a pod once it has gone; the others have replaced one that is going.
fn is_replaced(pod: &Pod) -> bool {
    pod.owner.as_ref().is_some_and(|o| !pod.terminating || &*o.controller.kind == "StatefulSet")
}

#[derive(Default)]
struct Groups {
    subjects: Vec<ObjectRef>,
    subject_ids: FxHashMap<ObjectRef, usize>,
    allowances: Vec<u32>,
    gate_ids: FxHashMap<ObjectRef, usize>,
}

impl Groups {
    fn of(&mut self, input: &PlacementInput, pod: &Pod) -> (usize, Option<usize>) {
        let subject = *self.subject_ids.entry(pod.subject()).or_insert_with_key(|subject| {
            self.subjects.push(subject.clone());
            self.subjects.len() - 1
        });
        let budget = input.snapshot.budgets_of(pod).first().copied();
        // Upstream's drains pace nothing but what a budget covers.
        if budget.is_none() && input.turnover != Turnover::AllAtOnce {
            return (subject, None);
        }
        let name = budget.map_or_else(|| pod.subject(), |budget| budget.object());
        let gate = *self.gate_ids.entry(name).or_insert_with(|| {
            let allowance = match budget {
                Some(budget) => input.snapshot.computed_status(budget).disruptions_allowed,
                None => ready_replicas(input.snapshot, pod) / 4,
            };
            // A budget that allows none is a finding of its own; here it is taken as mended.
            self.allowances.push(allowance.max(1));
            self.allowances.len() - 1
        });
        (subject, Some(gate))
    }
}

fn ready_replicas(snapshot: &Snapshot, pod: &Pod) -> u32 {
    pod.workload().map_or(1, |workload| snapshot.workload_members(workload).available)
}
