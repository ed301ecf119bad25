//! Workload controllers, the scheduler, kubelets, budgets and the eviction API.

use std::sync::Arc;

use osstream_core::migration::Outcome;
use osstream_core::model::{
    Budget, BudgetStatus, Key, Name, Node, Object, ObjectRef, Pod, PodPhase, Workload,
};

use super::{Cluster, runs_new};
use crate::scenario::{App, Flaw, Kind};
use crate::{MINUTE, Millis, SECOND};

const POD_STOP: Millis = 2 * SECOND;
/// Kubernetes' default toleration of a node that is not ready.
const TOLERATION: Millis = 5 * MINUTE;
const RESTART: Millis = MINUTE;
/// More than any gate allows. Counting on would keep a run from ever falling quiet.
const MOST_RESTARTS: u16 = 6;

impl Cluster {
    pub fn pods_of(&self, app: &ObjectRef) -> Vec<Arc<Pod>> {
        self.state.workload_members(app).pods().cloned().collect()
    }

    pub fn replicas(&self, app: &ObjectRef) -> u32 {
        self.state.workloads.get(app).map_or(0, |workload| workload.replicas)
    }

    pub fn ready(&self, app: &ObjectRef) -> u32 {
        let pods = self.state.workload_members(app).pods();
        pods.filter(|pod| pod.ready && !pod.terminating).count() as u32
    }

    pub fn set_replicas(&mut self, app: &ObjectRef, replicas: u32) {
        if let Some(workload) = self.state.workloads.get(app).filter(|w| w.replicas != replicas) {
            self.put(Object::Workload(Arc::new(Workload {
                replicas,
                ..Workload::clone(workload)
            })));
        }
    }

    pub(super) fn run_pods(&mut self) {
        for (at, app) in self.apps.clone().iter().enumerate() {
            if let Some(autoscaler) = self.state.autoscalers.get(&app.object.key()) {
                let range = autoscaler.range;
                self.set_replicas(&app.object, app.replicas.clamp(range.min, range.max));
            }
            self.replicate(app);
            for pod in self.pods_of(&app.object) {
                self.tend(app, &pod, self.flaw == Some(Flaw::Crashes { app: at }));
            }
            self.write_budget(app);
        }
    }

    fn replicate(&mut self, app: &App) {
        let (mut pods, name) = (self.pods_of(&app.object), &app.object.name);
        let wanted = self.replicas(&app.object) as usize;
        match app.kind {
            Kind::DaemonSet => {
                let mut bare: Vec<_> = self.state.nodes.keys().cloned().collect();
                bare.retain(|node| pods.iter().all(|pod| pod.node.as_ref() != Some(node)));
                for node in bare {
                    self.create(app, format!("{name}-{node}"), Some(node));
                }
            }
            Kind::StatefulSet => {
                let names: Vec<_> = (0..wanted).map(|at| format!("{name}-{at}")).collect();
                for name in names.iter().filter(|name| pods.iter().all(|p| *p.key.name != ***name))
                {
                    self.create(app, name.clone(), None);
                }
                pods.retain(|pod| names.iter().all(|name| *pod.key.name != **name));
                pods.iter().for_each(|pod| self.terminate(pod));
            }
            Kind::Deployment => {
                pods.retain(|pod| !pod.terminating);
                for _ in pods.len()..wanted {
                    // Like real names, these tell nothing of a pod's age.
                    self.create(app, format!("{name}-{:03}", self.made * 389 % 997), None);
                }
                pods.sort_by_key(|pod| !pod.ready);
                pods.iter().skip(wanted).for_each(|pod| self.terminate(pod));
            }
        }
    }

    fn create(&mut self, app: &App, name: String, node: Option<Name>) {
        self.made += 1;
        let (key, uid) = (app.object.key().sibling(name), format!("uid-{}", self.made).into());
        self.put(Object::Pod(Arc::new(Pod { key, uid, node, ..Pod::clone(&app.model) })));
    }

    pub fn terminate(&mut self, pod: &Pod) {
        self.put(Object::Pod(Arc::new(Pod { terminating: true, ..pod.clone() })));
    }

    /// Takes a pod one step further.
    fn tend(&mut self, app: &App, pod: &Arc<Pod>, is_fragile: bool) {
        let node = pod.node.as_ref().map(|name| self.state.nodes.get(name).cloned());
        let next = match node {
            Some(None) => None,
            None if pod.terminating => None,
            None => match self.place(pod) {
                None => return,
                node => Some(Pod { node, ..Pod::clone(pod) }),
            },
            Some(Some(node)) if !node.ready && pod.ready => {
                Some(Pod { ready: false, ..Pod::clone(pod) })
            }
            Some(Some(node)) if !node.ready => {
                let may_go = pod.is_movable() && !pod.terminating;
                if may_go && self.has_waited("toleration", &pod.uid, TOLERATION) {
                    self.terminate(pod);
                }
                return;
            }
            _ if pod.terminating && self.has_waited("stop", &pod.uid, POD_STOP) => None,
            _ if pod.terminating || pod.ready => return,
            Some(Some(node)) if is_fragile && runs_new(&node) => {
                if pod.restarts == MOST_RESTARTS || !self.has_waited("crash", &pod.uid, RESTART) {
                    return;
                }
                let (restarts, trouble) = (pod.restarts + 1, Some("CrashLoopBackOff".into()));
                Some(Pod { phase: PodPhase::Running, restarts, trouble, ..Pod::clone(pod) })
            }
            _ if self.has_waited("start", &pod.uid, app.start) => Some(Pod {
                phase: PodPhase::Running,
                ready: true,
                trouble: None,
                ..Pod::clone(pod)
            }),
            _ => return,
        };
        match next {
            Some(next) => self.put(Object::Pod(Arc::new(next))),
            None => self.delete(&Object::Pod(pod.clone())),
        }
    }

    fn place(&self, pod: &Pod) -> Option<Name> {
        let fits = |node: &&Arc<Node>| node.ready && !node.unschedulable && pod.shape.selects(node);
        let load = |node: &&Arc<Node>| (node.taints.len(), self.state.pods_on(&node.name).count());
        self.state.nodes.values().filter(fits).min_by_key(load).map(|node| node.name.clone())
    }

    fn status_of(&self, app: &App) -> Option<BudgetStatus> {
        let (expected_pods, current_healthy) =
            (self.replicas(&app.object), self.ready(&app.object));
        let desired_healthy = app.budget?.must_stay(expected_pods);
        Some(BudgetStatus {
            disruptions_allowed: current_healthy.saturating_sub(desired_healthy),
            current_healthy,
            desired_healthy,
            expected_pods,
            sync_failed: false,
        })
    }

    fn write_budget(&mut self, app: &App) {
        let status = self.status_of(app);
        if let Some(budget) = self.state.budget(&app.object.key()).filter(|b| b.status != status) {
            self.put(Object::Budget(Arc::new(Budget { status, ..Budget::clone(budget) })));
        }
    }

    pub fn evict(&mut self, key: &Key, uid: &str) -> Outcome {
        let Some(pod) = self.state.pod(key).cloned() else { return Outcome::Gone };
        if *pod.uid != *uid {
            return Outcome::Conflict;
        }
        let app = self.apps.iter().find(|app| pod.workload() == Some(&app.object));
        let is_held =
            app.and_then(|app| self.status_of(app)).is_some_and(|status| match pod.ready {
                true => status.disruptions_allowed == 0,
                false => {
                    pod.phase != PodPhase::Pending
                        && status.current_healthy < status.desired_healthy
                }
            });
        if is_held && !pod.terminating {
            return Outcome::OverBudget;
        }
        self.terminate(&pod);
        Outcome::Done
    }

    pub fn movable_on(&self, node: &str) -> Vec<Arc<Pod>> {
        self.state.pods_on(node).filter(|pod| !pod.is_daemon()).cloned().collect()
    }

    /// A controller's own drain. True once the node is empty.
    pub(super) fn drain(&mut self, node: &str) -> bool {
        if self.state.nodes.get(node).is_some_and(|node| !node.unschedulable) {
            self.edit_node(node, |node| node.unschedulable = true);
        }
        let pods = self.movable_on(node);
        pods.iter()
            .filter(|pod| !pod.terminating)
            .for_each(|pod| _ = self.evict(&pod.key, &pod.uid));
        pods.is_empty()
    }
}
