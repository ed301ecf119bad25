//! One case on a real control plane: setting it up, reading it, and telling when it has settled.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use osstream_lab::object::*;
use osstream_lab::{Api, Kind, UNREADY, eventually, kind};
use serde_json::{Value, json};

use crate::case::{CASE, Case, Owner, Workload};
use crate::objects;

/// Often enough to keep a case short, seldom enough to leave the CPU to the control plane.
const POLL: Duration = Duration::from_millis(700);

/// A budget that missed a deletion takes two minutes, and a move on a crowded machine five.
const DEADLINE: Duration = Duration::from_secs(900);

/// A stall must survive this many fresh attempts to schedule every pending pod.
const FRESH_ATTEMPTS: usize = 2;

const JOB: Kind = Kind::new("batch/v1", "jobs");

/// What `plan` is given, as the API server lists it.
const DUMPED: [&str; 16] = [
    "api/v1/namespaces",
    "api/v1/nodes",
    "api/v1/pods",
    "api/v1/persistentvolumes",
    "api/v1/persistentvolumeclaims",
    "api/v1/services",
    "api/v1/resourcequotas",
    "api/v1/limitranges",
    "apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "apis/storage.k8s.io/v1/csinodes",
    "apis/policy/v1/poddisruptionbudgets",
    "apis/apps/v1/deployments",
    "apis/apps/v1/replicasets",
    "apis/apps/v1/statefulsets",
    "apis/apps/v1/daemonsets",
    "apis/batch/v1/jobs",
];

pub struct Cluster<'a> {
    pub api: &'a Api,
    pub case: &'a Case,
}

/// Counts how often a cluster was found settled with the same pods on the same nodes.
pub struct StallCount {
    start: Instant,
    bound: BTreeSet<String>,
    attempts: usize,
}

impl StallCount {
    pub fn new() -> Self {
        Self { start: Instant::now(), bound: BTreeSet::new(), attempts: 0 }
    }
}

pub fn pods_of<'a>(app: &'a Workload, pods: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    pods.iter().filter(|pod| label(pod, "app") == Some(&app.name))
}

impl Cluster<'_> {
    pub async fn list(&self, kind: Kind) -> Result<Vec<Value>> {
        self.api.list(kind, &format!("{CASE}={}", self.case.name)).await
    }

    /// The real scheduler places the workloads on the old nodes. What does not fit stays Pending.
    pub async fn set_up(&self) -> Result<()> {
        self.create(objects::before(self.case)).await?;
        self.wait_for_daemons().await?;
        self.create(objects::workloads(self.case)).await?;
        let pods = self.settled_pods().await?;
        let mut disturbed = false;
        for app in &self.case.workloads {
            let named =
                |replica| pods.iter().find(|pod| name(pod) == format!("{}-{replica}", app.name));
            if let Some(pod) = app.sick_replica.and_then(named).filter(|pod| is_ready(pod)) {
                let sick = json!({"metadata": {"annotations": {UNREADY: "always"}}});
                self.api.patch(kind::POD, &key(pod), &sick).await?;
                disturbed = true;
            }
            if let Some((finalizer, pod)) =
                app.deleted_with.zip(pods_of(app, &pods).find(|p| is_ready(p)))
            {
                let held = json!({"metadata": {"finalizers": [finalizer]}});
                self.api.patch(kind::POD, &key(pod), &held).await?;
                self.api.delete(kind::POD, &key(pod)).await?;
                disturbed = true;
            }
        }
        if disturbed {
            self.settled_pods().await?;
        }
        Ok(())
    }

    pub async fn create(&self, objects: Vec<Value>) -> Result<()> {
        for object in objects {
            self.api.create(&object).await.with_context(|| format!("creating {object}"))?;
        }
        Ok(())
    }

    pub async fn wait_for_daemons(&self) -> Result<()> {
        let nodes = self.list(kind::NODE).await?;
        let new = nodes.iter().filter(|node| name(node).contains("-new-")).count();
        let expected = self.case.daemon_millicores.map_or(0, |_| nodes.len())
            + self.case.new_daemon_millicores.map_or(0, |_| new);
        eventually("DaemonSet pods", async || {
            let pods = if expected == 0 { Vec::new() } else { self.list(kind::POD).await? };
            let is_up = |pod: &&Value| !is_movable(pod) && is_ready(pod);
            anyhow::ensure!(pods.iter().filter(is_up).count() == expected);
            Ok(())
        })
        .await
    }

    pub async fn dump(&self) -> Result<String> {
        let mut dump = objects::management(self.case).map(|object| format!("{object}\n")).concat();
        for path in DUMPED {
            dump +=
                &self.api.text(&format!("/{path}?labelSelector={CASE}={}", self.case.name)).await?;
        }
        Ok(dump)
    }

    async fn settled_pods(&self) -> Result<Vec<Value>> {
        let mut stall_count = StallCount::new();
        loop {
            let pods = self.next_poll(&stall_count).await?;
            let none_pending = pods.iter().all(|pod| !node_of(pod).is_empty());
            if self.is_quiet(&pods).await?
                && (none_pending || self.stays_unchanged(&pods, &mut stall_count).await?)
            {
                return Ok(pods);
            }
        }
    }

    pub async fn next_poll(&self, stall_count: &StallCount) -> Result<Vec<Value>> {
        tokio::time::sleep(POLL).await;
        let pods = self.list(kind::POD).await?;
        if stall_count.start.elapsed() > DEADLINE {
            let state =
                |pod: &Value| format!("{} on {:?} ready={}", key(pod), node_of(pod), is_ready(pod));
            bail!("it never came to rest: {:#?}", pods.iter().map(state).collect::<Vec<_>>());
        }
        Ok(pods)
    }

    /// No controller, kubelet or scheduler has anything left to do for these pods.
    pub async fn is_quiet(&self, pods: &[Value]) -> Result<bool> {
        if !pods.iter().all(has_settled) {
            return Ok(false);
        }
        for app in &self.case.workloads {
            let live: Vec<_> = pods_of(app, pods).filter(|pod| !is_deleting(pod)).collect();
            let is_short = match app.owner {
                _ if live.len() >= app.replicas => false,
                _ if self.refusal(app, pods).await?.is_some() => false,
                Owner::Nobody => false,
                Owner::StatefulSet { ordered: true } => (0..app.replicas)
                    .map(|n| live.iter().find(|pod| name(pod) == format!("{}-{n}", app.name)))
                    .find(|pod| pod.is_none_or(|pod| !is_ready(pod)))
                    .is_some_and(|pod| pod.is_none()),
                Owner::Job { .. } => {
                    let job = self.api.get(JOB, &format!("{}/{}", app.namespace, app.name)).await?;
                    condition(&job, "Failed")["status"] != "True"
                }
                _ => true,
            };
            if is_short {
                return Ok(false);
            }
        }
        let is_current = |budget: &Value| {
            let status = &budget["status"];
            let healthy = pods.iter().filter(|pod| selects(budget, pod) && is_ready(pod)).count();
            condition(budget, "DisruptionAllowed")["reason"] == "SyncFailed"
                || status["observedGeneration"] == 1
                    && status["currentHealthy"] == healthy
                    && (status["expectedPods"] != 0 || !pods.iter().any(|pod| selects(budget, pod)))
                    && status["disruptedPods"].is_null()
        };
        let budgets = self.list(kind::BUDGET).await?;
        let stale: Vec<_> = budgets.iter().filter(|budget| !is_current(budget)).collect();
        // A pod's event wakes only one of its budgets, so an overlapping one would stay stale.
        for budget in &stale {
            let seen = &budget["metadata"]["resourceVersion"];
            let touch = json!({"metadata": {"annotations": {"example.com/stale-at": seen}}});
            self.api.patch(kind::BUDGET, &key(budget), &touch).await?;
        }
        Ok(stale.is_empty())
    }

    /// Whether the pods stay as they are after fresh attempts to schedule them. Call it on a quiet
    /// cluster. The scheduler's verdict on a pending pod may be older than the last change, and it
    /// backs off for up to ten seconds, so pending pods are recreated.
    pub async fn stays_unchanged(
        &self,
        pods: &[Value],
        stall_count: &mut StallCount,
    ) -> Result<bool> {
        let (pending, bound): (Vec<_>, Vec<_>) =
            pods.iter().partition(|pod| node_of(pod).is_empty());
        let bound = bound.into_iter().map(|pod| uid(pod).to_owned()).collect();
        if bound != stall_count.bound {
            (stall_count.bound, stall_count.attempts) = (bound, 0);
        }
        if stall_count.attempts == FRESH_ATTEMPTS {
            return Ok(true);
        }
        stall_count.attempts += 1;
        for pod in pending {
            match controller_of(pod).map(|owner| text(&owner["kind"])) {
                // Deleting a Job's pod would use up a retry, and a bare pod would not come back.
                None | Some("Job") => tokio::time::sleep(Duration::from_secs(6)).await,
                Some(_) => self.delete_if_unchanged(pod).await,
            }
        }
        Ok(false)
    }

    /// A pod that was bound meanwhile has a newer version, and the refusal is then as intended.
    async fn delete_if_unchanged(&self, pod: &Value) {
        let unchanged = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)},
            "deleteOptions": {"preconditions": unchanged},
        });
        drop(self.api.post(&format!("{}/eviction", kind::POD.path(&key(pod))), &eviction).await);
    }
}

fn has_settled(pod: &Value) -> bool {
    let scheduled = condition(pod, "PodScheduled");
    if is_deleting(pod) {
        items(&pod["metadata"]["finalizers"]).any(|name| text(name).starts_with("example.com/"))
    } else if node_of(pod).is_empty() {
        let awaits_storage =
            ["unbound", "not found"].iter().any(|m| text(&scheduled["message"]).contains(m));
        let is_preempting = !pod["status"]["nominatedNodeName"].is_null();
        scheduled["reason"] == "Unschedulable" && !awaits_storage && !is_preempting
    } else {
        pod["status"]["phase"] == "Running" && is_ready(pod) == annotation(pod, UNREADY).is_none()
    }
}
