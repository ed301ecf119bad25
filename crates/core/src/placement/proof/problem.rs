//! The placement input, prepared for simulation: the scheduler's state before the move, and the
//! pods that will need a node.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::replacement::Replacements;
use crate::model::{Labels, Name, Node, ObjectRef, Pod, Snapshot, labels};
use crate::placement::class::{ClassId, Classifier};
use crate::placement::daemons::Daemons;
use crate::placement::future::on_stream;
use crate::placement::node_set::NodeId;
use crate::placement::state::{Resident, SchedulerState, with_attach_limits};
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
    /// The pod is ready now, so its replacement must get a node. Other pods only compete for room.
    pub required: bool,
    /// The index of its entry in [`Problem::limits`], if something paces its eviction.
    pub limit: Option<usize>,
    /// The index of its workload in [`Problem::subjects`].
    pub subject: usize,
}

pub(super) struct Problem<'a> {
    /// For [`Turnover::AllAtOnce`], the new nodes are already added and the old ones cordoned.
    pub state: SchedulerState,
    pub turnover: Turnover,
    pub movers: Vec<Mover<'a>>,
    /// For each budget, and each workload without one, how many of its pods may be down at once.
    pub limits: Vec<u32>,
    pub subjects: Vec<ObjectRef>,
    /// For each subject, whether it has moved before any other begins. Empty if none has to.
    pub goes_first: Vec<bool>,
    /// The placeholder pods on each node that stays, which may be preempted.
    pub placeholders: FxHashMap<NodeId, Vec<ClassId>>,
    pub leaving: Vec<(NodeId, Arc<Node>)>,
    /// The new nodes that are not in `state` yet.
    pub arriving: Vec<Arc<Node>>,
    /// Templates for the spare nodes that a search may add.
    pub models: Vec<Arc<Node>>,
    daemons: Daemons,
    daemon_classes: Vec<ClassId>,
}

impl<'a> Problem<'a> {
    /// Pods for which `goes_elsewhere` is false are evicted and not replaced.
    pub(super) fn new(input: &PlacementInput<'a>, goes_elsewhere: impl Fn(&Pod) -> bool) -> Self {
        let snapshot = input.snapshot;
        let (mut state, mut classifier) = (SchedulerState::new(), Classifier::default());
        let mut leaving = Vec::new();
        for node in snapshot.nodes.values() {
            let (id, node) = (state.node_id(&node.name), with_attach_limits(snapshot, node));
            let leaves = input.leaving.contains(&node.name);
            let is_cordoned = leaves && input.turnover == Turnover::AllAtOnce;
            state.set_node(id, Some(if is_cordoned { cordoned(&node) } else { node.clone() }));
            leaving.extend(leaves.then_some((id, node)));
        }

        let daemons = Daemons::of(snapshot);
        let mut replacements = Replacements::default();
        let mut waiting: Vec<_> = snapshot.pods().filter(|pod| is_waiting(pod)).collect();
        waiting.sort_by_key(|pod| &pod.key);
        let moving: Vec<_> = waiting.into_iter().chain(input.moving()).collect();
        for pod in snapshot.pods().map(|pod| &**pod).chain(daemons.models()) {
            classifier.learn(&mut state, &pod.key.namespace, &pod.shape);
        }
        for pod in &moving {
            classifier.learn(&mut state, &pod.key.namespace, &replacements.shape(snapshot, pod));
        }

        let mut placeholders: FxHashMap<NodeId, Vec<ClassId>> = FxHashMap::default();
        for node in snapshot.nodes.keys() {
            let (id, leaves) = (state.node_id(node), input.leaving.contains(node));
            let stays = |pod: &&Arc<Pod>| !leaves || !pod.is_movable() || input.is_kept(pod);
            for pod in snapshot.pods_on(node).filter(stays).filter(|pod| lasts(pod)) {
                let class = classifier.classify(&mut state, snapshot, pod);
                state.add(id, Resident { class, terminating: pod.terminating });
                if !pod.terminating && snapshot.is_placeholder(pod) {
                    placeholders.entry(id).or_default().push(class);
                }
            }
        }
        let mut groups = Groups::default();
        let mut movers = Vec::with_capacity(moving.len());
        for pod in moving {
            let before = classifier.classify(&mut state, snapshot, pod);
            let from = pod.node.as_ref().map(|node| state.node_id(node));
            from.inspect(|node| state.add(*node, Resident::running(before)));
            let after = (from.is_none() || is_replaced(pod) && goes_elsewhere(pod)).then(|| {
                match replacements.shape(snapshot, pod) {
                    shape if Arc::ptr_eq(&shape, &pod.shape) => before,
                    shape => {
                        classifier.classify(&mut state, snapshot, &Pod { shape, ..Pod::clone(pod) })
                    }
                }
            });
            let (subject, limit) = groups.of(input, pod);
            let required =
                after.is_some() && from.is_some() && pod.ready && !snapshot.is_placeholder(pod);
            let limit = limit.filter(|_| from.is_none() || required && !pod.terminating);
            movers.push(Mover { pod, from, before, after, required, limit, subject });
        }

        let classes = daemons.models().map(|pod| classifier.classify(&mut state, snapshot, pod));
        let mut problem = Self {
            daemon_classes: classes.collect(),
            daemons,
            state: SchedulerState::default(),
            turnover: input.turnover,
            movers,
            limits: groups.allowances,
            subjects: groups.subjects,
            goes_first: Vec::new(),
            placeholders,
            arriving: input.arriving.clone(),
            models: match &input.arriving[..] {
                [] => leaving.iter().map(|(_, node)| node.clone()).collect(),
                arriving => arriving.to_vec(),
            },
            leaving,
        };
        if input.turnover == Turnover::AllAtOnce {
            for node in std::mem::take(&mut problem.arriving) {
                problem.add_node(&mut state, &node);
            }
        }
        Self { state, ..problem }
    }

    pub(super) fn add_node(&self, state: &mut SchedulerState, node: &Arc<Node>) {
        let id = state.node_id(&node.name);
        state.set_node(id, Some(node.clone()));
        for (daemon, _) in self.daemons.on(node) {
            state.add(id, Resident::running(self.daemon_classes[daemon]));
        }
    }

    /// A copy of the state with `count` extra nodes.
    pub(crate) fn with_spare_nodes(&self, count: usize) -> SchedulerState {
        let mut state = self.state.clone();
        for (number, model) in self.models.iter().cycle().take(count).enumerate() {
            let name = Name::from(format!("spare node {number}"));
            let renamed = |(key, value): (&Name, &Name)| {
                let own = &**key == labels::HOSTNAME || *value == model.name;
                (key.clone(), if own { &name } else { value }.clone())
            };
            let labels: Labels = model.labels.iter().map(renamed).collect();
            let node =
                Node { name, labels, unschedulable: false, ready: true, ..Node::clone(model) };
            self.add_node(&mut state, &Arc::new(node));
        }
        state
    }

    /// What a leaving node becomes after its drain: rebooted on the other OS, or `None` if deleted.
    pub(crate) fn after_drain(&self, node: &Node) -> Option<Arc<Node>> {
        let other_stream = if satisfies(&node.os_image, RHEL_10) { RHEL_9 } else { RHEL_10 };
        matches!(self.turnover, Turnover::InPlace { .. })
            .then(|| Arc::new(on_stream(node, other_stream)))
    }

    /// The state with the nodes that exist when the last pod is scheduled.
    pub(crate) fn final_state(&self) -> SchedulerState {
        let mut state = self.state.clone();
        if self.turnover != Turnover::AllAtOnce {
            self.arriving.iter().for_each(|node| self.add_node(&mut state, node));
            self.leaving.iter().for_each(|(id, node)| state.set_node(*id, self.after_drain(node)));
        }
        state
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

/// Whether a replacement is still to be created. For a terminating pod only a StatefulSet's is:
/// other controllers do not wait for the old pod to disappear.
fn is_replaced(pod: &Pod) -> bool {
    let is_stateful = pod.workload().is_some_and(|it| &*it.kind == "StatefulSet");
    pod.is_replaced() && (!pod.terminating || is_stateful)
}

#[derive(Default)]
struct Groups {
    subjects: Vec<ObjectRef>,
    subject_ids: FxHashMap<ObjectRef, usize>,
    allowances: Vec<u32>,
    limit_ids: FxHashMap<ObjectRef, usize>,
}

impl Groups {
    fn of(&mut self, input: &PlacementInput, pod: &Pod) -> (usize, Option<usize>) {
        let subject = *self.subject_ids.entry(pod.subject()).or_insert_with_key(|subject| {
            self.subjects.push(subject.clone());
            self.subjects.len() - 1
        });
        let budget = input.snapshot.budgets_of(pod).first().copied();
        // A pool's controller limits evictions only by PodDisruptionBudgets.
        if budget.is_none() && input.turnover != Turnover::AllAtOnce {
            return (subject, None);
        }
        let name = budget.map_or_else(|| pod.subject(), |budget| budget.object());
        let limit = *self.limit_ids.entry(name).or_insert_with(|| {
            let allowance = match budget {
                Some(budget) => input.snapshot.computed_status(budget).disruptions_allowed,
                None => ready_replicas(input.snapshot, pod) / 4,
            };
            // A budget that allows no eviction is reported by another check; assume that it is
            // fixed.
            self.allowances.push(allowance.max(1));
            self.allowances.len() - 1
        });
        (subject, Some(limit))
    }
}

fn ready_replicas(snapshot: &Snapshot, pod: &Pod) -> u32 {
    pod.workload().map_or(1, |workload| snapshot.workload_members(workload).available)
}
