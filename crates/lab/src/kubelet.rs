//! Stands in for every node's kubelet: pods start, become ready and end, but nothing runs.

mod containers;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use http::Method;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use self::containers::Containers;
use crate::api::{JSON, status_code};
use crate::fault::{self, NodeFault};
use crate::object::*;
use crate::task::{Task, report};
use crate::{Api, kind};

/// A pod annotation. `always` keeps the pod unready; any other value does so on nodes whose
/// `osImage` contains it. It can be set on a running pod, and removed again.
pub const UNREADY: &str = "lab.osstream.dev/unready";

/// Pod annotations: how long it takes to start, in place of the usual delay, and to stop.
pub const START_SECONDS: &str = "lab.osstream.dev/start-seconds";
pub const STOP_SECONDS: &str = "lab.osstream.dev/stop-seconds";

/// A pod annotation with the values of [`UNREADY`]. Its containers exit with 1 each time they run.
pub const CRASHES: &str = "lab.osstream.dev/crashes";
/// Pod annotations: how long such a container is ready first, and its termination message.
pub const CRASH_AFTER_SECONDS: &str = "lab.osstream.dev/crash-after-seconds";
pub const TERMINATION_MESSAGE: &str = "lab.osstream.dev/termination-message";

const RETRY: Duration = Duration::from_millis(200);
const STRATEGIC_MERGE_PATCH: &str = "application/strategic-merge-patch+json";

/// Runs until dropped.
pub struct Kubelets {
    api: Api,
    switches: watch::Sender<Switches>,
    _tasks: [Task; 2],
}

#[derive(Default)]
struct Switches {
    held: bool,
    dead_nodes: BTreeSet<String>,
}

impl Kubelets {
    /// A pod is Running and Ready `start_delay` after it is bound.
    pub fn start(api: &Api, start_delay: Duration) -> Self {
        let switches = watch::Sender::new(Switches::default());
        let tasks = [
            Task::spawn(run(api.clone(), start_delay, switches.subscribe())),
            Task::spawn(follow_faults(api.clone(), switches.clone())),
        ];
        Self { api: api.clone(), switches, _tasks: tasks }
    }

    /// No pod starts until [`Self::release`], which holds a drain still for a test to look at.
    pub fn hold(&self) {
        self.switches.send_modify(|switches| switches.held = true);
    }

    pub fn release(&self) {
        self.switches.send_modify(|switches| switches.held = false);
    }

    /// Gives a node the fault [`NodeFault::Dead`], and waits until its conditions show it.
    pub async fn kill(&self, node: &str) -> Result<()> {
        let annotations = json!({fault::ANNOTATION: NodeFault::Dead.name()});
        let patch = json!({"metadata": {"annotations": annotations}});
        self.api.patch(kind::NODE, node, &patch).await?;
        self.api.wait_for(kind::NODE, node, |node| !is_ready(node)).await.map(drop)
    }
}

/// A dead node gets the condition that the node controller writes when its grace period is over,
/// and a deleted one loses its pods, unless the kubelets are held.
async fn follow_faults(api: Api, switches: watch::Sender<Switches>) {
    let mut events = api.watch(kind::NODE);
    while let Some(event) = events.next().await {
        if let Event::Delete(node) = &event
            && !switches.borrow().held
            && let Err(error) = api.collect_pods_of(name(node)).await
        {
            report("kubelet", &error);
        }
        let (Event::InitApply(node) | Event::Apply(node)) = event else { continue };
        let (name, is_dead) = (name(&node), NodeFault::Dead.is_on(&node));
        let has_changed = switches.send_if_modified(|switches| match is_dead {
            true => switches.dead_nodes.insert(name.to_owned()),
            false => switches.dead_nodes.remove(name),
        });
        let (status, reason, message) = match is_dead {
            true => ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status."),
            false => ("True", "KubeletReady", ""),
        };
        if has_changed && let Err(error) = api.set_ready(name, status, reason, message).await {
            report("kubelet", &error);
        }
    }
}

impl Api {
    /// Writes a node's Ready condition, and leaves its other conditions.
    pub(crate) async fn set_ready(
        &self,
        node: &str,
        status: &str,
        reason: &str,
        message: &str,
    ) -> Result<()> {
        let patch = json!({"status": {"conditions": [{
            "type": "Ready", "status": status, "reason": reason, "message": message,
            "lastTransitionTime": now(),
        }]}});
        let path = format!("{}/status", kind::NODE.path(node));
        self.send(Method::PATCH, &path, STRATEGIC_MERGE_PATCH, &patch).await.map(drop)
    }
}

async fn run(api: Api, start_delay: Duration, switches: watch::Receiver<Switches>) {
    let mut events = api.watch(kind::POD);
    // By UID. Each event cancels the task for the pod's previous event, but keeps the pod's start
    // time.
    let mut pods: HashMap<String, (Instant, Task)> = HashMap::new();
    while let Some(event) = events.next().await {
        match event {
            Event::InitApply(pod) | Event::Apply(pod) if !node_of(&pod).is_empty() => {
                let uid = uid(&pod).to_owned();
                let delay = seconds(&pod, START_SECONDS).unwrap_or(start_delay);
                let due = pods.get(&uid).map_or(Instant::now() + delay, |(due, _)| *due);
                let task = Task::spawn(sync_pod(api.clone(), pod, due, switches.clone()));
                pods.insert(uid, (due, task));
            }
            Event::Delete(pod) => drop(pods.remove(uid(&pod))),
            _ => {}
        }
    }
}

async fn sync_pod(api: Api, pod: Value, due: Instant, mut switches: watch::Receiver<Switches>) {
    if pod["status"]["phase"] == "Pending" && !is_deleting(&pod) {
        sleep_until(due).await;
        if switches.wait_for(|switches| !switches.held).await.is_err() {
            return;
        }
    }
    if let Some(delay) = seconds(&pod, STOP_SECONDS).filter(|_| is_deleting(&pod)) {
        sleep(delay).await;
    }
    if switches.wait_for(|switches| !switches.dead_nodes.contains(node_of(&pod))).await.is_err() {
        return;
    }
    while let Err(error) = converge(&api, &pod).await {
        // The pod has changed or gone, and the event that says so is on its way.
        if matches!(status_code(&error), Some(404 | 409)) {
            return;
        }
        report("kubelet", &error);
        sleep(RETRY).await;
    }
}

fn seconds(pod: &Value, name: &str) -> Option<Duration> {
    annotation(pod, name)?.parse().ok().map(Duration::from_secs)
}

async fn converge(api: &Api, pod: &Value) -> Result<()> {
    let path = kind::POD.path(&key(pod));
    if is_deleting(pod) {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid(pod)}});
        return api.send(Method::DELETE, &path, JSON, &options).await.map(drop);
    }
    if is_finished(pod) {
        return Ok(());
    }
    let ready = !applies(api, pod, UNREADY).await?;
    let lifetime = seconds(pod, CRASH_AFTER_SECONDS).unwrap_or_default();
    let lifetime = applies(api, pod, CRASHES).await?.then_some(lifetime);
    let Some((delay, next)) = Containers::next(pod, ready, lifetime) else { return Ok(()) };
    sleep(delay).await;
    let patch = json!({
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": next.status(pod),
    });
    api.send(Method::PATCH, &format!("{path}/status"), STRATEGIC_MERGE_PATCH, &patch)
        .await
        .map(drop)
}

/// Whether the pod has the annotation, and its value covers the pod's node.
async fn applies(api: &Api, pod: &Value, name: &str) -> Result<bool> {
    Ok(match annotation(pod, name) {
        None => false,
        Some("always") => true,
        Some(os) => os_of(&api.get(kind::NODE, node_of(pod)).await?).contains(os),
    })
}
