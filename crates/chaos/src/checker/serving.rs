//! Whether workloads keep serving, and serve again after a stop.

use std::sync::Arc;

use osstream_core::migration::{Action, Goal, Record};
use osstream_core::model::{Node, ObjectRef, Pod};

use super::{Checker, Rule};
use crate::cluster::{Cluster, runs_new};
use crate::scenario::{Flaw, Kind, Strategy};
use crate::{Fault, MINUTE, Millis, SECOND};

/// After a node has failed or someone has scaled something, for this long the pods that are left
/// are not all our doing: the longest outage of a node, and a start after it.
const AFTERMATH: Millis = 10 * MINUTE;
/// The longest that a watch may trail, and a little more.
const STALENESS: Millis = 45 * SECOND;

impl Checker<'_> {
    pub fn struck(&mut self, fault: Fault, now: Millis) {
        self.troubled_at = now;
        match fault {
            Fault::NodeOutage | Fault::NodeDeath | Fault::WorkloadScaled | Fault::PoolScaled => {
                self.shaken_at = Some(now)
            }
            Fault::StaleWatch => self.stale_at = Some(now),
            _ => {}
        }
    }

    fn is_shaken(&self, now: Millis) -> bool {
        self.shaken_at.is_some_and(|at| now < at + AFTERMATH)
    }

    /// `how` completes the violation's text.
    pub(super) fn went_down(&mut self, app: &ObjectRef, record: &Record, now: Millis, how: &str) {
        let is_accepted = |id| record.plan.accepts(id, std::slice::from_ref(app));
        if record.plan.watched
            && !self.is_shaken(now)
            && !["single-replica", "workload-down"].into_iter().any(is_accepted)
        {
            self.report(Rule::Serving, format!("at {now} ms, {app} has no ready pod: {how}"));
        }
    }

    /// A pod that crashes within the soak time must find its siblings still on the old nodes.
    pub(super) fn crashed(&mut self, cluster: &Cluster, pod: &Pod, record: &Record) {
        let soaks = self.scenario.strategy == Strategy::SideBySide && !record.plan.soak().is_zero();
        // What `--keep` or another move's drain sends to the new nodes is nobody's canary.
        let app = cluster
            .app_of(pod)
            .filter(|app| app.kind != Kind::DaemonSet && soaks && self.scenario.rival.is_none());
        if let Some(app) =
            app.filter(|app| cluster.ready(&app.object) == 0 && self.shaken_at.is_none())
        {
            self.went_down(&app.object, record, cluster.now, "the last one crashed on the new OS");
        }
    }

    /// No eviction is decided for a kept pod, or for one that nothing would replace.
    pub(super) fn require_replaceable(
        &mut self,
        cluster: &Cluster,
        record: &Record,
        action: &Action,
    ) {
        let (Action::Evict { pod, .. }, now) = (action, cluster.now) else { return };
        let Some(app) = cluster.state.pod(pod).and_then(|pod| cluster.app_of(pod)) else { return };
        let knows = |at: Millis| {
            now > at + SECOND && self.stale_at.is_none_or(|stale| now > stale + STALENESS)
        };
        if app.kind == Kind::StatefulSet && app.orphaned_at.is_some_and(knows) {
            self.report(Rule::Serving, format!("at {now} ms, its owner is gone: {action}"));
        }
        let node =
            cluster.state.pod(pod).and_then(|pod| cluster.state.nodes.get(pod.node.as_ref()?));
        if self.keeps(record, app)
            && node.is_some_and(|node| node.pool() == Some(&self.scenario.pool))
        {
            self.report(Rule::Serving, format!("at {now} ms, it is to be kept: {action}"));
        }
    }

    /// At a stop, a workload that crashes on the new OS has left it, where it could.
    pub(super) fn require_restored(&mut self, cluster: &Cluster, record: &Record) {
        let (Some(Flaw::Crashes { app } | Flaw::CrashesLater { app }), now) =
            (cluster.flaw, cluster.now)
        else {
            return;
        };
        let app = &cluster.apps[app];
        let is_way_back = |node: &Arc<Node>| {
            let is_old_pool = node.pool() == Some(&self.scenario.pool);
            (is_old_pool || self.scenario.strategy != Strategy::SideBySide)
                && !runs_new(node)
                && node.ready
                && !cluster.is_busy(&node.name)
                && app.model.shape.selects(node)
        };
        let is_owed = record.plan.watched
            && record.progress.goal != Goal::Rollback
            && app.kind != Kind::DaemonSet
            && app.orphaned_at.is_none()
            && !self.is_shaken(now)
            && record.progress.baseline.get(&app.object).is_some()
            && record
                .progress
                .stopped
                .as_ref()
                .is_some_and(|stop| stop.objects.contains(&app.object))
            && cluster.state.nodes.values().any(is_way_back);
        let pods = cluster.pods_of(&app.object);
        let is_hurt = |pod: &&Arc<Pod>| pod.restarts > 0 && !pod.terminating;
        let hurt: Vec<_> = pods.iter().filter(is_hurt).collect();
        let surges = app.kind == Kind::Deployment
            && record.plan.surges()
            && !record.plan.accepts("single-replica", std::slice::from_ref(&app.object));
        let is_down = !hurt.is_empty() || cluster.ready(&app.object) == 0;
        if is_owed && is_down && (surges || !hurt.iter().any(|pod| cluster.is_held(pod))) {
            self.report(
                Rule::Restored,
                format!("at {now} ms, it stopped with {} still hurt", app.object),
            );
        }
    }
}
