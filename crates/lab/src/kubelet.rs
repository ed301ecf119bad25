//! Stands in for every node's kubelet: pods start, become ready and end, but nothing runs.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use http::Method;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::api::{JSON, status_code};
use crate::object::*;
use crate::task::{Task, report};
use crate::{Api, kind};

/// A pod annotation. `always` keeps the pod unready; any other value does so on nodes whose
/// `osImage` contains it. It can be set on a running pod, and removed again.
pub const UNREADY: &str = "lab.osstream.dev/unready";

/// Pod annotations: how long it takes to start, in place of the usual delay, and to stop.
pub const START_SECONDS: &str = "lab.osstream.dev/start-seconds";
pub const STOP_SECONDS: &str = "lab.osstream.dev/stop-seconds";

const RETRY: Duration = Duration::from_millis(200);

/// Runs until dropped.
pub struct Kubelets {
    held: watch::Sender<bool>,
    _task: Task,
}

impl Kubelets {
    /// A pod is Running and Ready `start_delay` after it is bound.
    pub fn start(api: &Api, start_delay: Duration) -> Self {
        let held = watch::Sender::new(false);
        Self { _task: Task::spawn(run(api.clone(), start_delay, held.subscribe())), held }
    }

    /// No pod starts until [`Self::release`], which holds a drain still for a test to look at.
    pub fn hold(&self) {
        self.held.send_replace(true);
    }

    pub fn release(&self) {
        self.held.send_replace(false);
    }
}

async fn run(api: Api, start_delay: Duration, held: watch::Receiver<bool>) {
    let mut events = api.watch(kind::POD);
    // By UID. Each event supersedes the work begun for the one before, but not its start time.
    let mut pods: HashMap<String, (Instant, Task)> = HashMap::new();
    while let Some(event) = events.next().await {
        match event {
            Event::InitApply(pod) | Event::Apply(pod) if !node_of(&pod).is_empty() => {
                let uid = uid(&pod).to_owned();
                let delay = seconds(&pod, START_SECONDS).unwrap_or(start_delay);
                let due = pods.get(&uid).map_or(Instant::now() + delay, |(due, _)| *due);
                pods.insert(uid, (due, Task::spawn(tend(api.clone(), pod, due, held.clone()))));
            }
            Event::Delete(pod) => drop(pods.remove(uid(&pod))),
            _ => {}
        }
    }
}

async fn tend(api: Api, pod: Value, due: Instant, mut held: watch::Receiver<bool>) {
    if pod["status"]["phase"] == "Pending" && !is_deleting(&pod) {
        sleep_until(due).await;
        if held.wait_for(|held| !held).await.is_err() {
            return;
        }
    }
    if let Some(delay) = seconds(&pod, STOP_SECONDS).filter(|_| is_deleting(&pod)) {
        sleep(delay).await;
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
    let ready = match annotation(pod, UNREADY) {
        None => true,
        Some("always") => false,
        Some(os) => !os_of(&api.get(kind::NODE, node_of(pod)).await?).contains(os),
    };
    if is_finished(pod) || (pod["status"]["phase"] == "Running" && is_ready(pod) == ready) {
        return Ok(());
    }
    let patch = json!({
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": running(pod, ready),
    });
    let strategic = "application/strategic-merge-patch+json";
    api.send(Method::PATCH, &format!("{path}/status"), strategic, &patch).await.map(drop)
}

fn running(pod: &Value, ready: bool) -> Value {
    let now = now();
    let conditions = [("Initialized", true), ("ContainersReady", ready), ("Ready", ready)].map(
        |(kind, holds)| {
            let status = if holds { "True" } else { "False" };
            json!({"type": kind, "status": status, "lastTransitionTime": now})
        },
    );
    let containers = items(&pod["spec"]["containers"]).map(|container| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": ready, "started": true, "restartCount": 0,
            "state": {"running": {"startedAt": now}},
        })
    });
    json!({
        "phase": "Running",
        "startTime": pod["status"]["startTime"].as_str().unwrap_or(&now),
        "conditions": conditions,
        "containerStatuses": containers.collect::<Vec<_>>(),
    })
}
