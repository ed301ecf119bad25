//! Puts pods on a canary node, since an idle one proves nothing. A node that was updated in place
//! comes back empty, so it is sent samples: one pod of each workload that can lose one or be
//! surged.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::checks::surge;
use crate::checks::{self, IDLE_CANARY};
use crate::migration::stepper::{Flow, Tick};
use crate::migration::strategy::Stages;
use crate::migration::{Progress, StageProgress, StageStep, Stop, after};
use crate::model::{Key, Name, Node, Pod, Resources, TaintEffect, labels};
use crate::text::some_of;

impl Tick<'_> {
    /// Continues once the first of several stages runs a workload.
    pub(crate) fn require_busy_canary(
        &mut self,
        strategy: &dyn Stages,
        stage: &StageProgress,
    ) -> Flow {
        let plan = &self.record.plan;
        if stage.number > 1
            || stage.is_last
            || (plan.policy.gates.is_none() && (plan.drains_itself() || plan.soak().is_zero()))
            || stage.soaking_since.is_some()
        {
            return Continue(());
        }
        let (seen, canaries) = (self.seen, self.nodes_on_target());
        let is_workload = |pod: &Arc<Pod>| pod.is_movable() && !pod.terminating;
        let is_busy = canaries.iter().any(|node| seen.pods_on(&node.name).any(is_workload));
        let objects: Vec<_> = canaries.iter().map(|node| node.object()).collect();
        if plan.accepts(IDLE_CANARY.id, &objects) {
            return self.remove_sample_taints();
        }
        if !plan.drains_itself() {
            // These taints outlast the reboot and the cordon by a few seconds, and repel the samples.
            let is_tainted = |node: &Arc<Node>| {
                let lingers = [labels::UNSCHEDULABLE, "node.kubernetes.io/not-ready"];
                node.ready && !node.unschedulable && lingers.iter().any(|it| node.has_taint(it))
            };
            if stage.samples.is_none()
                && !self.memory.is_rehearsal
                && canaries.iter().any(is_tainted)
            {
                self.stop_if_stalled(usize::MAX)?;
                return self.wait_unless(false);
            }
            let mut others = self.nodes_to_move();
            others.retain(|node| canaries.iter().all(|canary| canary.name != node.name));
            match &stage.samples {
                None if !plan.soak().is_zero() => {
                    let samples = self.one_of_each(&others, &canaries);
                    return self.edit_stage(|stage| stage.samples = Some(samples));
                }
                None if is_busy => {}
                None => {
                    let samples = self.samples(&others, &canaries);
                    return self.edit_stage(|stage| stage.samples = Some(samples));
                }
                Some(_) => self.send_samples(strategy, stage, &others)?,
            }
        }
        // An idle canary stops the move only if the policy has gates.
        if is_busy || plan.policy.gates.is_none() {
            return Continue(());
        }
        let names = some_of(canaries.iter().map(|node| &node.name));
        self.stop_with(Stop {
            reason: format!("no workload runs on the canary ({names}), so it proves nothing"),
            details: vec![format!("run one there, or go on with --accept {}", IDLE_CANARY.id)],
            objects,
        })
    }

    fn can_be_evicted(&self, pod: &Pod) -> bool {
        let seen = self.seen;
        let is_free = match seen.budgets_of(pod).as_slice() {
            [] => true,
            [budget] => seen.computed_status(budget).disruptions_allowed > 0,
            _ => false,
        };
        let has_siblings = |w| seen.workload_members(w).available > 1;
        pod.is_movable()
            && pod.is_available()
            && pod.claims.is_empty()
            && pod.workload().is_some_and(|w| &*w.kind != "Job" && has_siblings(w))
            && is_free
    }

    /// Pods with affinity or spread constraints are left out, since the extra pod might get no
    /// node. A surge ends when the maintenance window closes, so the window must hold the pod's
    /// start and its soak.
    fn can_be_surged(&self, pod: &Pod) -> bool {
        let (seen, shape) = (self.seen, &pod.shape);
        let is_alone = pod.workload().is_some_and(|it| seen.workload_members(it).available == 1);
        let needs_it = match seen.budgets_of(pod).as_slice() {
            [] => is_alone,
            [budget] => surge::lacks_headroom(seen, budget),
            _ => false,
        };
        let plan = &self.record.plan;
        let window = plan.policy.windows.at_or_after(self.now);
        needs_it
            && window.is_none_or(|it| after(it.start, plan.soak().saturating_mul(2)) <= it.end)
            && pod.is_available()
            && shape.spread.is_empty()
            && shape.affinity.is_empty()
            && shape.anti_affinity.is_empty()
            && surge::obstacle(seen, plan, pod).is_none()
    }

    /// One pod of each workload that has none on the new OS yet, while the canaries have room.
    /// Workloads of few pods come first, since a late crash would take those down.
    fn one_of_each(&self, nodes: &[Arc<Node>], canaries: &[Arc<Node>]) -> BTreeSet<(Key, Name)> {
        let (seen, plan) = (self.seen, &self.record.plan);
        let on_canaries = canaries.iter().flat_map(|node| seen.pods_on(&node.name));
        let mut sent: BTreeSet<_> = on_canaries.filter_map(|pod| pod.workload()).collect();
        let mut rooms: Vec<_> = canaries
            .iter()
            .filter(|node| !node.unschedulable)
            .map(|node| (node, node.allocatable.clone()))
            .collect();
        for (node, room) in &mut rooms {
            seen.pods_on(&node.name)
                .filter(|pod| !pod.is_finished())
                .for_each(|pod| take(room, pod));
        }
        let is_near =
            |node: &&Arc<Node>| canaries.iter().any(|canary| canary.zone() == node.zone());
        let (near, far): (Vec<_>, Vec<_>) = nodes.iter().partition(is_near);
        let mut pods: Vec<_> =
            near.into_iter().chain(far).flat_map(|node| seen.pods_on(&node.name)).collect();
        pods.sort_by_cached_key(|pod| seen.workload_members(&pod.subject()).available);
        let mut samples = BTreeSet::new();
        for pod in pods {
            let Some(workload) = pod.workload().filter(|it| !sent.contains(it)) else { continue };
            let has_room = |(node, room): &&mut (&Arc<Node>, Resources)| {
                let mut taints =
                    node.taints.iter().filter(|it| it.effect != TaintEffect::PreferNoSchedule);
                room.get(Resources::PODS) > 0
                    && pod.shape.requests.0.iter().all(|(name, amount)| room.get(name) >= *amount)
                    && pod.shape.selects(node)
                    && taints.all(|taint| pod.shape.tolerates(taint))
            };
            if let Some((_, room)) = rooms.iter_mut().find(has_room)
                && pod.is_replica()
                && (self.can_be_evicted(pod) || self.can_be_surged(pod))
                && checks::unaccepted_loss(seen, plan, pod, false).is_none()
            {
                take(room, pod);
                sent.insert(workload);
                samples.insert((pod.key.clone(), pod.uid.clone()));
            }
        }
        samples
    }

    /// Whether the pod is being sent to the canary, so that quiescing must not end its surge.
    pub(crate) fn is_sample(&self, pod: &Pod) -> bool {
        let Progress { stage, paused, .. } = self.progress();
        let is_sending = |stage: &StageProgress| {
            stage.step == StageStep::Soaking && stage.soaking_since.is_none()
        };
        !self.record.plan.drains_itself()
            && stage.as_ref().is_some_and(is_sending)
            && !paused
            && !self.record.is_going_back()
            && self
                .record
                .plan
                .policy
                .windows
                .at_or_after(self.now)
                .is_none_or(|it| it.contains(&self.now))
            && self.record.must_move(self.seen, pod)
    }

    /// The samples of a move without a soak. They all come from one node, so that they fit on one.
    /// That node is in a canary's zone if possible, since a pod that is spread over zones returns
    /// to its own.
    fn samples(&self, nodes: &[Arc<Node>], canaries: &[Arc<Node>]) -> BTreeSet<(Key, Name)> {
        let seen = self.seen;
        let of_node = |node: &Arc<Node>| -> BTreeMap<_, _> {
            let pods = seen.pods_on(&node.name).filter(|pod| self.can_be_evicted(pod));
            pods.map(|pod| (pod.subject(), (pod.key.clone(), pod.uid.clone()))).collect()
        };
        let is_near = |node: &Node| canaries.iter().any(|canary| canary.zone() == node.zone());
        let offers = nodes.iter().map(|node| (is_near(node), of_node(node)));
        let best = offers.max_by_key(|(is_near, pods)| (*is_near && !pods.is_empty(), pods.len()));
        best.into_iter().flat_map(|(_, pods)| pods.into_values()).collect()
    }

    /// Taints the other nodes and evicts the samples. Continues once they are replaced and the
    /// taints are gone.
    fn send_samples(
        &mut self,
        strategy: &dyn Stages,
        stage: &StageProgress,
        others: &[Arc<Node>],
    ) -> Flow {
        let (record, seen) = (self.record, self.seen);
        let scope = |pod: &Pod| record.must_move(seen, pod);
        if others
            .iter()
            .flat_map(|node| seen.pods_on(&node.name))
            .any(|pod| pod.is_movable() && scope(pod))
        {
            if !self.is_window_open() {
                self.stop_after_idle_windows(strategy, stage)?;
                self.remove_sample_taints()?;
                return self.await_window();
            }
            self.soft_taint_where(|node| others.iter().any(|other| other.name == node.name))?;
            for node in others {
                self.memory.drain.add_node(seen, &node.name, &scope, self.now);
            }
            self.evacuate()?;
        }
        self.verify()?;
        self.remove_sample_taints()
    }

    /// Where osstream drains, no samples are sent, and the taints on the old nodes stay between
    /// stages.
    pub(crate) fn remove_sample_taints(&mut self) -> Flow {
        match self.record.plan.drains_itself() {
            true => Continue(()),
            false => self.soft_taint_where(|_| false),
        }
    }
}

fn take(room: &mut Resources, pod: &Pod) {
    let requests = pod.shape.requests.0.iter().map(|(name, amount)| (&**name, *amount));
    for (name, amount) in requests.chain([(Resources::PODS, 1)]) {
        room.0.get_mut(name).into_iter().for_each(|left| *left = left.saturating_sub(amount));
    }
}
