//! Workload controllers, the scheduler, kubelets, budgets and the eviction API.

use std::sync::Arc;

use osstream_core::migration::Outcome;
use osstream_core::model::{
    Budget, BudgetStatus, Key, Name, Node, Object, ObjectRef, Pod, PodPhase, Workload,
};
use osstream_sim::Store;

use super::{Cluster, Disruption, runs_new};
use crate::scenario::{App, AppBudget, AppKind, Defect};
use crate::{MINUTE, Millis, SECOND, timestamp};

const POD_STOP: Millis = 2 * SECOND;
/// Kubernetes' default toleration of a node that is not ready.
const TOLERATION: Millis = 5 * MINUTE;
const RESTART: Millis = MINUTE;
const LATE_CRASH: Millis = 50 * SECOND;
/// From a deletion with `--cascade=orphan` until the garbage collector has released what it owned.
const ORPHANING: Millis = 5 * SECOND;
/// More than any gate allows. Without a limit, restarts would go on and the run would never end.
const MOST_RESTARTS: u16 = 6;

impl Cluster {
    /// The workload's pods, including those orphaned by its deletion.
    pub fn pods_of(&self, app: &ObjectRef) -> Vec<Arc<Pod>> {
        let mut pods: Vec<_> = self.state.workload_members(app).pods().cloned().collect();
        if pods.is_empty() {
            pods.extend(
                self.state.pods().filter(|pod| pod.labels.get("app") == Some(&app.name)).cloned(),
            );
            pods.sort_by(|a, b| a.key.cmp(&b.key));
        }
        pods
    }

    pub fn app_of(&self, pod: &Pod) -> Option<&App> {
        self.apps.iter().find(|app| pod.labels.get("app") == Some(&app.object.name))
    }

    pub fn replicas(&self, app: &App) -> u32 {
        self.state.workloads.get(app.controller()).map_or(0, |workload| workload.replicas)
    }

    pub fn ready(&self, app: &ObjectRef) -> u32 {
        self.pods_of(app).iter().filter(|pod| pod.ready && !pod.terminating).count() as u32
    }

    pub fn set_replicas(&mut self, app: &App, replicas: u32) {
        for object in [&app.object, app.controller()] {
            self.edit_workload(object, |workload| workload.replicas = replicas);
        }
    }

    fn edit_workload(&mut self, object: &ObjectRef, edit: impl FnOnce(&mut Workload)) {
        if let Some(mut workload) = self.state.workloads.get(object).map(|it| Workload::clone(it)) {
            edit(&mut workload);
            self.put(Object::Workload(Arc::new(workload)));
        }
    }

    pub(super) fn run_pods(&mut self) {
        for (at, app) in self.apps.clone().iter().enumerate() {
            if let Some(range) = app.autoscaling {
                self.set_replicas(app, app.replicas.clamp(range.min, range.max));
            }
            if app.orphaned_at.is_some() {
                self.orphan(app);
            }
            if self.state.workloads.get(app.controller()).is_some_and(|it| !it.deleting) {
                self.replicate(app);
            }
            for pod in self.pods_of(&app.object) {
                let crashes_later = self.defect == Some(Defect::CrashesLater { app: at });
                let crashes_on_new_os = self.defect == Some(Defect::Crashes { app: at });
                if !(crashes_later && self.crash_later(&pod)) {
                    self.advance_pod(
                        app,
                        &pod,
                        crashes_on_new_os || (crashes_later && pod.restarts > 0),
                    );
                }
            }
            self.write_budget(app);
        }
    }

    fn orphan(&mut self, app: &App) {
        let Some(workload) = self.state.workloads.get(&app.object).cloned() else { return };
        self.edit_workload(&app.object, |workload| workload.deleting = true);
        if !self.has_waited("orphaning", &app.object.name, ORPHANING) {
            return;
        }
        self.edit_workload(app.controller(), |controller| controller.owner = None);
        for pod in self.pods_of(&app.object).iter().filter(|_| app.kind == AppKind::StatefulSet) {
            self.put(Object::Pod(Arc::new(Pod { owner: None, ..Pod::clone(pod) })));
        }
        self.delete(&Object::Workload(workload));
    }

    /// Crashes a pod that has been ready on the new OS for a while. Returns whether it did.
    fn crash_later(&mut self, pod: &Pod) -> bool {
        let node = pod.node.as_ref().and_then(|name| self.state.nodes.get(name));
        let crashes = pod.is_available()
            && node.is_some_and(|node| runs_new(node))
            && self.has_waited("late crash", &pod.uid, LATE_CRASH);
        if crashes {
            let trouble = Some("CrashLoopBackOff".into());
            self.put(Object::Pod(Arc::new(Pod {
                ready: false,
                restarts: 1,
                trouble,
                ..pod.clone()
            })));
        }
        crashes
    }

    fn replicate(&mut self, app: &App) {
        let (mut pods, name) = (self.pods_of(&app.object), &app.object.name);
        let wanted = self.replicas(app) as usize;
        match app.kind {
            AppKind::DaemonSet => {
                let mut bare: Vec<_> = self.state.nodes.keys().cloned().collect();
                bare.retain(|node| pods.iter().all(|pod| pod.node.as_ref() != Some(node)));
                for node in bare {
                    self.create(app, format!("{name}-{node}"), Some(node));
                }
            }
            AppKind::StatefulSet => {
                let names: Vec<_> = (0..wanted).map(|at| format!("{name}-{at}")).collect();
                for name in names.iter().filter(|name| pods.iter().all(|p| *p.key.name != ***name))
                {
                    self.create(app, name.clone(), None);
                }
                pods.retain(|pod| names.iter().all(|name| *pod.key.name != **name));
                pods.iter().for_each(|pod| self.terminate(pod));
            }
            AppKind::Deployment => {
                pods.retain(|pod| !pod.terminating && !pod.surged);
                for _ in pods.len()..wanted {
                    // Like real names, these tell nothing of a pod's age.
                    self.create(app, format!("{name}-{:03}", self.made * 389 % 997), None);
                }
                // A ReplicaSet deletes unready pods first, and then the newest.
                pods.sort_by_key(|pod| (!pod.ready, pod.created));
                pods.iter().skip(wanted).for_each(|pod| self.terminate(pod));
            }
        }
    }

    fn create(&mut self, app: &App, name: String, node: Option<Name>) {
        self.made += 1;
        let created = Some(timestamp(self.now));
        let (key, uid) = (app.object.key().sibling(name), format!("uid-{}", self.made).into());
        self.put(Object::Pod(Arc::new(Pod { key, uid, node, created, ..Pod::clone(&app.model) })));
    }

    pub fn terminate(&mut self, pod: &Pod) {
        self.put(Object::Pod(Arc::new(Pod { terminating: true, ..pod.clone() })));
    }

    /// Does the next thing that the scheduler, the kubelet or the node controller would do to a
    /// pod.
    fn advance_pod(&mut self, app: &App, pod: &Arc<Pod>, crashes_on_new_os: bool) {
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
            Some(Some(node)) if crashes_on_new_os && runs_new(&node) => {
                if pod.restarts == MOST_RESTARTS || !self.has_waited("crash", &pod.uid, RESTART) {
                    return;
                }
                let (restarts, trouble) = (pod.restarts + 1, Some("CrashLoopBackOff".into()));
                Some(Pod { phase: PodPhase::Running, restarts, trouble, ..Pod::clone(pod) })
            }
            _ if self.has_waited("start", &pod.uid, app.start) => Some(Pod {
                phase: PodPhase::Running,
                ready: true,
                start_seconds: Some((app.start / SECOND) as u32),
                ready_since: timestamp(self.now).as_second() as u32,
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

    /// The workload's own budget, or else a move's temporary one, with its current status.
    fn budget_of(&self, app: &App) -> Option<(Arc<Budget>, BudgetStatus)> {
        let budget = self.state.budgets_of(&app.model).first().map(|budget| Arc::clone(budget))?;
        let (expected_pods, current_healthy) = (self.replicas(app), self.ready(&app.object));
        let desired_healthy =
            app.budget.unwrap_or(AppBudget::MinAvailable(1)).must_stay(expected_pods);
        let disruptions_allowed = current_healthy.saturating_sub(desired_healthy);
        Some((
            budget,
            BudgetStatus {
                disruptions_allowed,
                current_healthy,
                desired_healthy,
                expected_pods,
                sync_failed: false,
            },
        ))
    }

    fn write_budget(&mut self, app: &App) {
        if let Some((budget, status)) = self.budget_of(app) {
            self.put(Object::Budget(Arc::new(Budget {
                status: Some(status),
                ..Budget::clone(&budget)
            })));
        }
    }

    /// Whether a budget would refuse the pod's eviction.
    pub fn is_blocked_by_budget(&self, pod: &Pod) -> bool {
        self.app_of(pod).and_then(|app| self.budget_of(app)).is_some_and(|(budget, status)| {
            match pod.ready {
                true => status.disruptions_allowed == 0,
                false if pod.phase == PodPhase::Pending || budget.always_allows_unhealthy => false,
                false if status.desired_healthy == 0 => status.disruptions_allowed == 0,
                false => status.current_healthy < status.desired_healthy,
            }
        })
    }

    pub fn evict(&mut self, key: &Key, uid: &str) -> Outcome {
        let Some(pod) = self.state.pod(key).cloned() else { return Outcome::Gone };
        if *pod.uid != *uid {
            return Outcome::Conflict;
        }
        if self.is_blocked_by_budget(&pod) && !pod.terminating {
            return Outcome::OverBudget;
        }
        self.terminate(&pod);
        Outcome::Done
    }

    pub fn movable_on(&self, node: &str) -> Vec<Arc<Pod>> {
        self.state.pods_on(node).filter(|pod| !pod.is_daemon()).cloned().collect()
    }

    /// Drains a node as a pool's controller does. True once the node is empty.
    pub(super) fn drain(&mut self, node: &str) -> bool {
        if self.state.nodes.get(node).is_some_and(|node| !node.unschedulable) {
            self.edit_node(node, |node| node.unschedulable = true);
        }
        let pods = self.movable_on(node);
        for pod in pods.iter().filter(|pod| !pod.terminating) {
            if self.evict(&pod.key, &pod.uid) == Outcome::Done && pod.ready {
                let app = self
                    .app_of(pod)
                    .map(|app| app.object.clone())
                    .filter(|app| self.ready(app) == 0);
                self.disruptions.extend(app.map(|app| Disruption::Outage { app }));
            }
        }
        pods.is_empty()
    }
}
