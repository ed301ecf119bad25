//! The life of pods: the eviction API, workload controllers, the scheduler and kubelets.

use std::sync::Arc;
use std::time::Duration;

use osstream_core::migration::{InFlight, Outcome};
use osstream_core::model::{Key, Name, Object, Pod, PodPhase};
use osstream_core::plan::Availability;

use crate::cluster::{Cluster, Event};
use crate::store::Store;

/// The Job controller waits this long before it replaces a pod that failed.
const JOB_BACKOFF: Duration = Duration::from_secs(10);

impl Cluster {
    /// Applies the eviction API's rules, in the order in which the API server does.
    pub(crate) fn evict(&mut self, key: &Key, uid: &Name) -> Outcome {
        let Some(pod) = self.state.pod(key).cloned() else { return Outcome::Gone };
        if pod.uid != *uid {
            return Outcome::Conflict;
        }
        if pod.terminating {
            return Outcome::Done;
        }
        if let Some(refusal) = pod.operator.and_then(|_| self.intercept_eviction(&pod)) {
            return refusal;
        }
        let budgets = self.state.budgets_of(&pod);
        match budgets.as_slice() {
            _ if pod.phase == PodPhase::Pending || pod.is_finished() => {}
            [] => {}
            [budget] => {
                let status = budget.status.unwrap_or_default();
                let healthy = self.state.budget_members(&budget.key).available;
                let is_met = status.desired_healthy > 0 && healthy >= status.desired_healthy;
                let is_free = !pod.ready && (budget.always_allows_unhealthy || is_met);
                if !is_free
                    && (status.disruptions_allowed == 0 || healthy <= status.desired_healthy)
                {
                    return Outcome::OverBudget;
                }
            }
            _ => {
                let cause = "more than one PodDisruptionBudget covers it".into();
                return Outcome::Busy { cause, retry_after: None };
            }
        }
        self.delete_pod(&pod);
        Outcome::Done
    }

    pub(crate) fn delete_pod(&mut self, pod: &Pod) {
        self.note_eviction(pod);
        self.put(Object::Pod(Arc::new(Pod { terminating: true, ..pod.clone() })));
        self.stop_pod(pod);
        if !is_stateful(pod) && !pod.surged {
            self.replace(pod);
        }
    }

    pub(crate) fn note_eviction(&mut self, pod: &Pod) {
        let elapsed = self.elapsed();
        let Some(noted) = self.availability_of(pod) else { return };
        if noted.evictions == 0 {
            noted.first_eviction_at_seconds = elapsed;
        }
        noted.evictions += 1;
        noted.moved_at_seconds = elapsed;
    }

    /// The availability of the pod's workload, which is tracked from the first call on.
    pub(crate) fn availability_of(&mut self, pod: &Pod) -> Option<&mut Availability> {
        let workload = pod.workload().filter(|_| pod.is_replaced())?;
        let members = self.state.workload_members(workload);
        let ready = members.available.saturating_sub(members.surged).max(members.available.min(1));
        Some(self.availability.entry(workload.clone()).or_insert_with(|| Availability {
            workload: workload.clone(),
            before: ready,
            lowest: ready,
            after: ready,
            budget: self.state.budgets_of(pod).first().map(|budget| budget.key.name.clone()),
            ..Availability::default()
        }))
    }

    pub(crate) fn stop_pod(&mut self, pod: &Pod) {
        let grace = Duration::from_secs(pod.shape.grace_seconds.into());
        let delay = (pod.stop_time().unwrap_or_default() + self.timing.pod_stop).min(grace);
        self.later(delay, Event::PodGone { pod: pod.key.clone(), uid: pod.uid.clone() });
    }

    /// Continues the pods that were terminating, or starting as replacements, when the snapshot was
    /// taken.
    pub(crate) fn resume_pods_in_flight(&mut self) {
        let (state, in_flight) = (&self.state, InFlight::on(self.state.nodes.values()));
        let is_collected = |pod: &Pod| {
            let controller = pod.owner.as_ref().and_then(|it| state.workloads.get(&it.controller));
            controller.is_some_and(|controller| controller.deleting)
        };
        let follows_surge = |pod: &Pod| {
            pod.is_unready()
                && pod.is_starting()
                && pod.workload().is_some_and(|it| state.workload_members(it).surged > 0)
        };
        let stopping: Vec<_> =
            state.pods().filter(|pod| pod.terminating || is_collected(pod)).cloned().collect();
        let starting: Vec<_> = state
            .pods()
            .filter(|pod| in_flight.is_starting(pod) || follows_surge(pod))
            .cloned()
            .collect();
        stopping.iter().for_each(|pod| self.stop_pod(pod));
        starting.into_iter().for_each(|pod| self.launch((*pod).clone()));
    }

    /// Nothing shows how long a Job has left to run, so one that is waited for ends at once.
    pub(crate) fn finish_jobs(&mut self) {
        let running: Vec<_> =
            self.state.pods().filter(|pod| pod.runs_to_completion()).cloned().collect();
        running.into_iter().for_each(|pod| self.delete(&Object::Pod(pod)));
    }

    pub(crate) fn pod_gone(&mut self, key: &Key, uid: &Name) {
        let Some(pod) = self.state.pod(key).filter(|pod| pod.uid == *uid).cloned() else { return };
        self.delete(&Object::Pod(pod.clone()));
        self.pending.remove(key);
        // A StatefulSet's pod has one name, so its successor waits for it to be gone.
        if is_stateful(&pod) {
            self.to_recreate.entry(pod.subject()).or_default().push(pod);
        }
    }

    /// With `OrderedReady`, a pod is made only while every lower ordinal is ready.
    pub(crate) fn recreate_stateful_pods(&mut self) {
        for (workload, mut to_recreate) in std::mem::take(&mut self.to_recreate) {
            to_recreate.sort_by_key(|pod| ordinal(pod));
            let is_ordered = self.state.workloads.get(&workload).is_some_and(|set| set.ordered);
            to_recreate.retain(|pod| {
                let mut siblings = self.state.workload_members(&workload).pods();
                let waits =
                    is_ordered && siblings.any(|s| !s.is_available() && ordinal(s) < ordinal(pod));
                drop(siblings);
                if !waits {
                    self.replace(pod);
                }
                waits
            });
            if !to_recreate.is_empty() {
                self.to_recreate.insert(workload, to_recreate);
            }
        }
    }

    /// Returns the new pod. That of a Deployment which is tied to a node waits for the node.
    pub(crate) fn replace(&mut self, old: &Pod) -> Option<Key> {
        let owner = old
            .owner
            .as_ref()
            .filter(|it| old.is_replaced() || (old.is_of_node() && it.is_built_in()))?;
        self.pods_made += 1;
        let uid: Name = format!("new{}", self.pods_made).into();
        let key = match is_stateful(old) {
            true => old.key.clone(),
            false => old.key.sibling(format!("{}-{uid}", owner.workload.name)),
        };
        let template = self.state.workload_of(old).and_then(|workload| workload.template.as_ref());
        let node = template.and_then(|template| template.node_name.clone());
        // A pod that was only waiting for a node or starting is not broken, so neither is its
        // replacement.
        let may_be_broken = !old.uid.starts_with("new") || self.never_ready.contains(&old.key);
        if may_be_broken && !old.ready && (old.phase != PodPhase::Pending || old.trouble.is_some())
        {
            self.never_ready.insert(key.clone());
        }
        let pod = Pod {
            key: key.clone(),
            uid,
            node,
            phase: PodPhase::Pending,
            ready: false,
            terminating: false,
            restarts: 0,
            surged: false,
            created: Some(self.now),
            ..old.clone()
        };
        self.launch(pod);
        Some(key)
    }

    /// Stores a pod that is not running yet, bound if there is a node for it.
    fn launch(&mut self, mut pod: Pod) {
        let placed = match pod.node.clone() {
            Some(node) => Ok(node),
            None => self.scheduler.place(&self.state, &pod),
        };
        if placed.is_err() {
            let victims = self.scheduler.victims(&self.state, &pod);
            if !victims.is_empty() {
                return self.preempt(pod, &victims);
            }
        }
        match placed {
            Ok(node) => {
                let is_job = pod.workload().is_some_and(|workload| &*workload.kind == "Job");
                let start = pod
                    .start_seconds
                    .map_or(self.timing.pod_start, |s| Duration::from_secs(s.max(1).into()));
                let delay = if is_job { start + JOB_BACKOFF } else { start };
                self.starting.0 += 1;
                self.later(delay, Event::PodReady { pod: pod.key.clone(), uid: pod.uid.clone() });
                self.pending.remove(&pod.key);
                pod.node = Some(node);
            }
            Err(_) if self.pending.contains(&pod.key) => return,
            Err(reason) => {
                self.pending.insert(pod.key.clone());
                pod.trouble = Some(reason.to_string().into());
            }
        }
        self.put(Object::Pod(Arc::new(pod)));
    }

    /// The victims are gone at once, so that no other pod takes the room meanwhile.
    fn preempt(&mut self, pod: Pod, victims: &[Arc<Pod>]) {
        for victim in victims {
            self.note_eviction(victim);
            self.delete(&Object::Pod(victim.clone()));
        }
        self.launch(pod);
        for victim in victims.iter().filter(|victim| !victim.surged) {
            self.replace(victim);
        }
    }

    /// Pods that found no room before the move are tried again once there are new nodes.
    pub(crate) fn retry_crowded_pods(&mut self) {
        if !std::mem::replace(&mut self.has_new_nodes, true) {
            let crowded = self.state.pods().filter(|pod| pod.lacks_room() && pod.is_movable());
            self.pending.extend(crowded.map(|pod| pod.key.clone()));
        }
    }

    pub(crate) fn schedule_pending(&mut self) {
        while std::mem::take(&mut self.room_changed) {
            let pending: Vec<_> =
                self.pending.iter().filter_map(|key| self.state.pod(key)).cloned().collect();
            for pod in pending.into_iter().filter(|pod| !pod.terminating) {
                self.launch((*pod).clone());
            }
        }
    }

    pub(crate) fn pod_ready(&mut self, key: &Key, uid: &Name) {
        self.starting.0 = self.starting.0.saturating_sub(1);
        let Some(pod) = self.state.pod(key).filter(|pod| pod.uid == *uid && !pod.terminating)
        else {
            return;
        };
        let ready = !self.never_ready.contains(key);
        let trouble = pod.trouble.clone().filter(|_| !ready);
        self.put(Object::Pod(Arc::new(Pod {
            phase: PodPhase::Running,
            ready,
            // One second early, because the engine adds one for timestamps that are rounded down.
            ready_since: (self.now.as_second() - 1).try_into().unwrap_or(0),
            trouble,
            ..(**pod).clone()
        })));
        self.end_migration(key);
    }
}

fn is_stateful(pod: &Pod) -> bool {
    pod.workload().is_some_and(|workload| &*workload.kind == "StatefulSet")
}

fn ordinal(pod: &Pod) -> u32 {
    pod.key.name.rsplit('-').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}
