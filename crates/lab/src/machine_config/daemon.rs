//! Stands in for each node's machine config daemon, and for the host that it updates.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::node::*;
use super::{BUILD, CONFIG, POOL, WORKER};
use crate::fault::{NodeFault, UPDATE_ERROR};
use crate::manifest::{self, RHEL_9, RHEL_10, merged};
use crate::object::{self, annotation, is_cordoned, is_ready, items, name, os_of, text};
use crate::task::{Task, report};
use crate::{Api, kind};

/// How long a node is not Ready.
const REBOOT: Duration = Duration::from_millis(200);
/// The time between tries of what failed. A change of the node brings the next at once.
const RETRY: Duration = Duration::from_secs(1);
const PASSING_TAINTS: [&str; 2] =
    ["node.kubernetes.io/unschedulable", "node.kubernetes.io/not-ready"];

/// Runs until dropped.
pub struct Daemons {
    _task: Task,
}

impl Daemons {
    /// Makes this many nodes once the pool `worker` is rendered, and runs a daemon on each.
    pub fn start(api: &Api, workers: usize) -> Self {
        let api = api.clone();
        let task = Task::spawn(async move {
            while join(&api, workers).await.is_err() {
                sleep(RETRY).await;
            }
            follow_nodes(api).await;
        });
        Self { _task: task }
    }
}

/// Fails until there is a config to boot from.
async fn join(api: &Api, workers: usize) -> Result<()> {
    let pool = api.get(POOL, WORKER).await?;
    let config = pool["status"]["configuration"]["name"].as_str().context("it has no config")?;
    let (os, uncordon) = (os_in(&api.get(CONFIG, config).await?), format!("uncordon-{config}"));
    let metadata = json!({"labels": {object::POOL: null}, "annotations": {
        CURRENT_CONFIG: config, DESIRED_CONFIG: config, STATE: "Done", REASON: "",
        DESIRED_DRAIN: uncordon, APPLIED_DRAIN: uncordon,
    }});
    for name in (0..workers).map(|number| format!("worker-{number}")) {
        if api.find(kind::NODE, &name).await?.is_none() {
            let node = manifest::node(&name, "", os);
            api.create(&merged(node, json!({"metadata": metadata}))).await?;
        }
    }
    Ok(())
}

async fn follow_nodes(api: Api) {
    let mut events = api.watch(kind::NODE);
    let mut daemons: HashMap<String, (watch::Sender<()>, Task)> = HashMap::new();
    while let Some(event) = events.next().await {
        match event {
            Event::InitApply(node) | Event::Apply(node)
                if annotation(&node, CURRENT_CONFIG).is_some() =>
            {
                let (wake, _) = daemons.entry(name(&node).into()).or_insert_with(|| {
                    let (wake, changes) = watch::channel(());
                    let (node, on_disk) = (name(&node).into(), Revision::current(&node));
                    (wake, Task::spawn(Daemon { api: api.clone(), node, on_disk, changes }.run()))
                });
                wake.send_replace(());
            }
            Event::Delete(node) => drop(daemons.remove(name(&node))),
            _ => {}
        }
    }
}

struct Daemon {
    api: Api,
    node: String,
    /// What the host runs. The node's annotations follow only when an update is complete.
    on_disk: Revision,
    changes: watch::Receiver<()>,
}

impl Daemon {
    /// A failed update is tried for ever, and the node stays cordoned if it was.
    async fn run(mut self) {
        loop {
            let mut resync = Duration::MAX;
            if let Err(error) = self.sync().await {
                let reason = format!("{error:#}");
                let degraded = [(STATE, Some("Degraded")), (REASON, Some(&*reason))];
                self.annotate(&degraded).await.unwrap_or_else(|error| report("daemon", &error));
                resync = RETRY;
            }
            let _ = timeout(resync, self.changes.changed()).await;
        }
    }

    async fn sync(&mut self) -> Result<()> {
        let mut node = self.read_node().await?;
        if is_done(&node) || pending_drain(&node).is_some() || NodeFault::Dead.is_on(&node) {
            return Ok(());
        }
        // A node whose rendered config was deleted never recovers.
        self.read_config(&Revision::current(&node).config).await?;
        // It stays Degraded through every later try, until one is complete.
        if !is_degraded(&node) {
            self.annotate(&[(STATE, Some("Working"))]).await?;
        }
        // A node that was given another config meanwhile goes on to it without an uncordon.
        while Revision::desired(&node) != self.on_disk {
            self.update(&node).await?;
            node = self.read_node().await?;
        }
        self.request("uncordon", &self.on_disk.config.clone()).await?;
        // Upstream's daemon looks only every 10 seconds, by when Kubernetes has removed these.
        self.wait_until(|node| {
            let mut keys = items(&node["spec"]["taints"]).map(|taint| text(&taint["key"]));
            !keys.any(|key| PASSING_TAINTS.contains(&key)) || is_cordoned(node) || !is_ready(node)
        })
        .await?;
        self.annotate(&[
            (CURRENT_CONFIG, Some(&self.on_disk.config)),
            (CURRENT_IMAGE, self.on_disk.image.as_deref()),
            (STATE, Some("Done")),
            (REASON, Some("")),
        ])
        .await
    }

    /// A config that differs only by its name costs no drain and no reboot.
    async fn update(&mut self, node: &Value) -> Result<()> {
        let desired = Revision::desired(node);
        let old = self.read_config(&self.on_disk.config).await?;
        let new = self.read_config(&desired.config).await?;
        if old["spec"] != new["spec"] || desired.image != self.on_disk.image {
            let os = match &desired.image {
                Some(image) => self.os_of_layered(image).await?,
                None => os_in(&new),
            };
            let fails = |fault: NodeFault| fault.is_on(node) && os != os_of(node);
            ensure!(!fails(NodeFault::FailsBeforeDrain), UPDATE_ERROR);
            if annotation(node, TOPOLOGY) != Some("SingleReplica") {
                self.request("drain", &desired.config).await?;
            }
            ensure!(!fails(NodeFault::FailsAfterDrain), UPDATE_ERROR);
            self.api.set_ready(&self.node, "False", "KubeletNotReady", "It reboots.").await?;
            sleep(REBOOT).await;
            let status = json!({"nodeInfo": {"osImage": os}});
            self.api.patch_status(kind::NODE, &self.node, &status).await?;
            self.api.set_ready(&self.node, "True", "KubeletReady", "").await?;
        }
        self.on_disk = desired;
        Ok(())
    }

    /// Asks the controller, and waits. A request that it has fulfilled before counts as fulfilled,
    /// even if someone has uncordoned the node since.
    async fn request(&mut self, verb: &str, config: &str) -> Result<()> {
        self.annotate(&[(DESIRED_DRAIN, Some(&format!("{verb}-{config}")))]).await?;
        self.wait_until(|node| pending_drain(node).is_none()).await
    }

    async fn wait_until(&mut self, holds: fn(&Value) -> bool) -> Result<()> {
        while !holds(&self.read_node().await?) {
            self.changes.changed().await?;
        }
        Ok(())
    }

    async fn os_of_layered(&self, image: &str) -> Result<&'static str> {
        let builds = self.api.list(BUILD, "").await?;
        let build = builds.iter().find(|build| build["status"]["digestedImagePushSpec"] == image);
        let build = build.with_context(|| format!("no build has pushed {image}"))?;
        Ok(os_in(&self.read_config(text(&build["spec"]["machineConfig"]["name"])).await?))
    }

    async fn read_node(&self) -> Result<Value> {
        self.api.get(kind::NODE, &self.node).await
    }

    async fn read_config(&self, name: &str) -> Result<Value> {
        let config = self.api.find(CONFIG, name).await?;
        config.with_context(|| format!("MachineConfig {name} was not found"))
    }

    async fn annotate(&self, pairs: &[(&str, Option<&str>)]) -> Result<()> {
        annotate(&self.api, &self.node, pairs).await
    }
}

pub(super) fn os_in(config: &Value) -> &'static str {
    if text(&config["spec"]["osImageURL"]).contains("rhel-10") { RHEL_10 } else { RHEL_9 }
}
