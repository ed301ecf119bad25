//! Stands in for the Machine Config Daemon in the pod that HyperShift's in-place upgrader puts on a
//! node. It obeys the node's annotations, and the node's [`NodeFault`].

use std::future::ready;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};

use super::BUSY_RESYNC;
use super::aws::{BOOTED_CONFIG, os_image};
use crate::fault::{NodeFault, UPDATE_ERROR};
use crate::object::*;
use crate::task::{Changes, Task, report};
use crate::{Api, kind};

pub(super) const CURRENT: &str = "machineconfiguration.openshift.io/currentConfig";
pub(super) const DESIRED: &str = "machineconfiguration.openshift.io/desiredConfig";
pub(super) const STATE: &str = "machineconfiguration.openshift.io/state";
pub(super) const REASON: &str = "machineconfiguration.openshift.io/reason";
pub(super) const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
pub(super) const LAST_DRAIN: &str = "machineconfiguration.openshift.io/lastAppliedDrain";
/// A label of the daemon's pod.
pub(super) const MANAGED: &str = "hypershift.openshift.io/managed";

/// How long a node is not Ready: long enough for a client to see it.
const REBOOT: Duration = Duration::from_millis(300);

/// Runs until dropped.
pub(crate) struct Daemons {
    _task: Task,
}

impl Daemons {
    pub fn start(hosted: &Api) -> Self {
        Self { _task: Task::spawn(run(hosted.clone())) }
    }
}

async fn run(api: Api) {
    let updating = api.watch(kind::NODE).filter(|event| {
        ready(matches!(event, Event::InitApply(node) | Event::Apply(node) if is_updating(node)))
    });
    let (mut changes, mut is_busy) = (Changes::of([updating.boxed()]), false);
    loop {
        changes.wait(if is_busy { BUSY_RESYNC } else { Duration::MAX }).await;
        is_busy = pass(&api).await.unwrap_or_else(|error| {
            report("daemon", &error);
            true
        });
    }
}

/// True while a node has yet to reach its desired config.
async fn pass(api: &Api) -> Result<bool> {
    let mut nodes = api.list(kind::NODE, "").await?;
    nodes.retain(is_updating);
    let pods = api.list(kind::POD, MANAGED).await?;
    let steps = nodes.iter().filter_map(|node| {
        let pod = pods.iter().find(|pod| name(pod) == pod_name(node))?;
        let runs = pod["status"]["phase"] == "Running" && !NodeFault::Dead.is_on(node);
        (runs && !awaits_drainer(node)).then(|| step(api, node, namespace(pod)))
    });
    futures::future::join_all(steps).await.into_iter().collect::<Result<()>>()?;
    Ok(!nodes.is_empty())
}

async fn step(api: &Api, node: &Value, namespace: &str) -> Result<()> {
    // The lab's Ignition payload is the name of a stream.
    let map = api.get(kind::CONFIG_MAP, &format!("{namespace}/{namespace}")).await?;
    let (hash, os) = (text(&map["data"]["hash"]), os_image(text(&map["data"]["config"])));
    let drain = format!("drain-{hash}");
    let is_drained = annotation(node, DESIRED_DRAIN) == Some(&drain);
    let fault = if is_drained { NodeFault::FailsAfterDrain } else { NodeFault::FailsBeforeDrain };
    let annotations = if annotation(node, BOOTED_CONFIG) == Some(hash) {
        json!({STATE: "Done", REASON: "", CURRENT: hash, DESIRED_DRAIN: format!("uncordon-{hash}")})
    } else if fault.is_on(node) && os != os_of(node) {
        json!({STATE: "Degraded", REASON: UPDATE_ERROR})
    } else if !is_drained {
        json!({STATE: "Working", REASON: "", DESIRED_DRAIN: drain})
    } else {
        reboot(api, name(node), os).await?;
        json!({BOOTED_CONFIG: hash})
    };
    annotate(api, node, annotations).await
}

async fn reboot(api: &Api, node: &str, os: &str) -> Result<()> {
    api.set_ready(node, "False", "KubeletNotReady", "the node is shutting down").await?;
    tokio::time::sleep(REBOOT).await;
    api.patch_status(kind::NODE, node, &json!({"nodeInfo": {"osImage": os}})).await?;
    api.set_ready(node, "True", "KubeletReady", "").await
}

pub(super) async fn annotate(api: &Api, node: &Value, annotations: Value) -> Result<()> {
    let patch = json!({"metadata": {"annotations": annotations}});
    api.patch(kind::NODE, name(node), &patch).await.map(drop)
}

pub(super) fn is_updating(node: &Value) -> bool {
    annotation(node, CURRENT) != annotation(node, DESIRED)
}

pub(super) fn awaits_drainer(node: &Value) -> bool {
    annotation(node, DESIRED_DRAIN) != annotation(node, LAST_DRAIN)
}

pub(super) fn pod_name(node: &Value) -> String {
    format!("machine-config-daemon-{}", name(node))
}
