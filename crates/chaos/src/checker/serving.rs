//! Whether workloads keep serving, and serve again after a stop.

use std::sync::Arc;

use osstream_core::migration::{Action, Goal, Record};
use osstream_core::model::{Node, ObjectRef, Pod};

use super::{Checker, Rule};
use crate::cluster::{Cluster, runs_new};
use crate::scenario::{AppKind, Defect, MoveKind};
use crate::{Fault, MINUTE, Millis, SECOND};

/// For this long after a node failure or a scaling, an outage is not blamed on the move. It covers
/// the longest node outage and a pod's start after it.
const AFTERMATH: Millis = 10 * MINUTE;
/// The longest that a watch may trail, and a little more.
const STALENESS: Millis = 45 * SECOND;

impl Checker<'_> {
    pub fn fault_injected(&mut self, fault: Fault, now: Millis) {
        self.last_fault_at = now;
        match fault {
            Fault::NodeOutage | Fault::NodeDeath | Fault::PoolScaled | Fault::WorkloadScaled => {
                self.last_outside_change_at = Some(now)
            }
            Fault::StaleWatch => self.stale_at = Some(now),
            _ => {}
        }
    }

    pub(super) fn may_lag(&self, now: Millis) -> bool {
        self.stale_at.is_some_and(|stale| now <= stale + STALENESS)
    }

    pub fn grew(&mut self, workload: ObjectRef, now: Millis) {
        self.grown_at.insert(workload, now);
    }

    pub(super) fn may_miss_growth(&self, workload: &ObjectRef, now: Millis) -> bool {
        self.grown_at.get(workload).is_some_and(|grown| now <= grown + STALENESS)
    }

    fn follows_outside_change(&self, now: Millis) -> bool {
        self.last_outside_change_at.is_some_and(|at| now < at + AFTERMATH)
    }

    /// `how` completes the violation's text.
    pub(super) fn went_down(&mut self, app: &ObjectRef, record: &Record, now: Millis, how: &str) {
        let is_accepted = |id| record.plan.accepts(id, std::slice::from_ref(app));
        if record.plan.watched
            && !self.follows_outside_change(now)
            && !["single-replica", "workload-down"].into_iter().any(is_accepted)
        {
            self.report(Rule::Serving, format!("at {now} ms, {app} has no ready pod: {how}"));
        }
    }

    /// A pod that crashes within the soak time must find its siblings still on the old nodes.
    pub(super) fn crashed(&mut self, cluster: &Cluster, pod: &Pod, record: &Record) {
        let soaks = self.scenario.strategy == MoveKind::SideBySide && !record.plan.soak().is_zero();
        // Pods that another move's drain sends to the new nodes are not canaries of this move.
        let app = cluster.app_of(pod).filter(|app| {
            app.kind != AppKind::DaemonSet && soaks && self.scenario.other_drain.is_none()
        });
        if let Some(app) = app
            .filter(|app| cluster.ready(&app.object) == 0 && self.last_outside_change_at.is_none())
        {
            self.went_down(&app.object, record, cluster.now, "the last one crashed on the new OS");
        }
    }

    /// The move never evicts a pod that `--keep` selects, or one that nothing would replace.
    pub(super) fn require_replaceable(
        &mut self,
        cluster: &Cluster,
        record: &Record,
        action: &Action,
    ) {
        let (Action::Evict { pod, .. }, now) = (action, cluster.now) else { return };
        let Some(app) = cluster.state.pod(pod).and_then(|pod| cluster.app_of(pod)) else { return };
        let knows = |at: Millis| now > at + SECOND && !self.may_lag(now);
        if app.kind == AppKind::StatefulSet && app.orphaned_at.is_some_and(knows) {
            self.report(Rule::Serving, format!("at {now} ms, the pod's owner is gone: {action}"));
        }
        let node =
            cluster.state.pod(pod).and_then(|pod| cluster.state.nodes.get(pod.node.as_ref()?));
        if self.keeps(record, app)
            && node.is_some_and(|node| node.pool() == Some(&self.scenario.pool))
        {
            self.report(Rule::Serving, format!("at {now} ms, the pod is to be kept: {action}"));
        }
    }

    /// At a stop, a workload that crashes on the new OS must be back on old nodes, if any fit.
    pub(super) fn require_restored(&mut self, cluster: &Cluster, record: &Record) {
        let (Some(Defect::Crashes { app } | Defect::CrashesLater { app }), now) =
            (cluster.defect, cluster.now)
        else {
            return;
        };
        let app = &cluster.apps[app];
        let can_take_it_back = |node: &Arc<Node>| {
            let is_old_pool = node.pool() == Some(&self.scenario.pool);
            (is_old_pool || self.scenario.strategy != MoveKind::SideBySide)
                && !runs_new(node)
                && node.ready
                && !cluster.is_busy(&node.name)
                && app.model.shape.selects(node)
        };
        let must_restore = record.plan.watched
            && record.progress.goal != Goal::Rollback
            && app.kind != AppKind::DaemonSet
            && app.orphaned_at.is_none()
            && !self.follows_outside_change(now)
            && record.progress.baseline.get(&app.object).is_some()
            && record
                .progress
                .stopped
                .as_ref()
                .is_some_and(|stop| stop.objects.contains(&app.object))
            && cluster.state.nodes.values().any(can_take_it_back);
        let pods = cluster.pods_of(&app.object);
        let is_crashing = |pod: &&Arc<Pod>| pod.restarts > 0 && !pod.terminating;
        let crashing: Vec<_> = pods.iter().filter(is_crashing).collect();
        let surges = app.kind == AppKind::Deployment
            && record.plan.surges()
            && !record.plan.accepts("single-replica", std::slice::from_ref(&app.object));
        let is_down = !crashing.is_empty() || cluster.ready(&app.object) == 0;
        if must_restore
            && is_down
            && (surges || !crashing.iter().any(|pod| cluster.is_blocked_by_budget(pod)))
        {
            self.report(
                Rule::Restored,
                format!("at {now} ms, the move stopped with {} still crashing", app.object),
            );
        }
    }
}
