//! A cluster with the standalone operator, the streams `rhel-9` and `rhel-10`, and pools of hosts.
//!
//! ```ignore
//! let mut fleet = Fleet::start().await?;
//! fleet.add_pool("worker", "rhel-9", &["a", "b"]).await?;
//! let recorder = fleet.add_workload("web", 4, 1).await?;
//! fleet.run("migrate worker --to rhel-10 --yes --soak 0s").await?;
//! fleet.wait_for_pool("worker", "rhel-10").await?;
//! fleet.finish().await
//! ```

use std::collections::BTreeMap;
use std::process::Output;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use kube::runtime::watcher::Event;
use osstream_lab::host::{Machine, Tooling};
use osstream_lab::manifest::{self, APPS, RHEL_9, RHEL_10, merged};
use osstream_lab::object::{annotation, condition, is_cordoned, items, name, text};
use osstream_lab::registry::{Auth, Image, Registry};
use osstream_lab::{Api, ControlPlane, Kind, Kubelets, Parts, Recorder, eventually, kind};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::host::{Host, Setup};
use crate::installed::*;

pub const CONFIG_NODE: Kind = Kind::new(UPSTREAM, "machineconfignodes");
/// Both the agent's DaemonSet and its ServiceAccount.
pub const AGENT: &str = "osstream-agent/osstream-agent";
pub const STATE: &str = "machineconfiguration.openshift.io/state";
pub const REASON: &str = "machineconfiguration.openshift.io/reason";
const ROLE: &str = "machineconfiguration.openshift.io/role";
/// A host whose kubelet does not start rolls back after this. The timeout never affects a healthy
/// host.
const HEALTH_TIMEOUT: &str = "--health-timeout=2s";

pub struct Fleet {
    pub cluster: Cluster,
    pub api: Api,
    pub registry: Registry,
    /// Each stream's OS image.
    pub images: BTreeMap<&'static str, String>,
    pub hosts: BTreeMap<String, Host>,
    /// Set it to `None` to kill the operator.
    pub operator: Option<Operator>,
    /// Each set of nodes that were cordoned or not ready at one time.
    down_together: Arc<Mutex<Vec<Vec<String>>>>,
    watch: JoinHandle<()>,
    _kubelets: Kubelets,
}

/// The label that puts a node in a pool.
pub fn role(pool: &str) -> String {
    format!("node-role.kubernetes.io/{pool}")
}

pub fn holds(object: &Value, type_: &str) -> bool {
    condition(object, type_)["status"] == "True"
}

/// An image is RHEL 10 if its name says so.
fn os_name(image: &str) -> &'static str {
    if image.contains("rhel-10") { RHEL_10 } else { RHEL_9 }
}

/// A MachineConfig that writes one file on the nodes of a pool.
pub fn config_with_file(name: &str, pool: &str, path: &str, body: &str) -> Value {
    let file = json!({"path": path, "contents": {"source": format!("data:,{body}")}});
    let ignition = json!({"ignition": {"version": "3.5.0"}, "storage": {"files": [file]}});
    let config = object(UPSTREAM, "MachineConfig", name, json!({"config": ignition}));
    merged(config, json!({"metadata": {"labels": {ROLE: pool}}}))
}

impl Fleet {
    /// Nothing is installed yet, and the registry has each stream's OS image.
    pub async fn bare() -> Result<Self> {
        let plane = ControlPlane::start(Parts::Full).await?;
        let api = plane.api().clone();
        api.apply(&manifest::namespace(APPS)).await?;
        let (registry, mut images) = (Registry::start(Auth::Basic).await?, BTreeMap::new());
        for stream in ["rhel-10", "rhel-9"] {
            images.insert(
                stream,
                registry.push(&format!("os/{stream}:1"), &Image::os(stream)).await?,
            );
        }
        let down_together = Arc::default();
        Ok(Self {
            watch: tokio::spawn(note_outages(api.clone(), Arc::clone(&down_together))),
            _kubelets: Kubelets::start(&api, Duration::from_millis(100)),
            hosts: BTreeMap::new(),
            cluster: Cluster { api: api.clone(), plane },
            api,
            registry,
            images,
            operator: None,
            down_together,
        })
    }

    /// Starts the operator, with no pool yet. The default stream is `rhel-9`.
    pub async fn start() -> Result<Self> {
        let mut fleet = Self::bare().await?;
        let Self { cluster, api, registry, images, .. } = &fleet;
        cluster.install("apply", &["--standalone"]).await?;
        fleet.wait_for_kinds().await?;
        // The operator is a process here, so its pods would only be in the way.
        let no_pods = json!({"spec": {"replicas": 0}});
        api.patch(kind::DEPLOYMENT, &format!("{NAMESPACE}/{OPERATOR}"), &no_pods).await?;
        let catalog = json!({"defaultStream": "rhel-9"});
        api.apply(&object(UPSTREAM, "OSImageStream", "cluster", catalog)).await?;
        api.apply(&config_with_file("00-worker", "worker", "/etc/motd", "hello")).await?;
        api.apply(&config_with_file("00-master", "master", "/etc/motd", "hello")).await?;

        let access = cluster.access(NAMESPACE, registry).await?;
        for (stream, os) in images {
            let more = format!("os/{stream}-extensions:1");
            let more = registry.push(&more, &Image::extensions(stream)).await?;
            let spec = json!({"osImage": os, "osExtensionsImage": more, "registry": access});
            api.apply(&object(OWN, "BootcStream", stream, spec)).await?;
        }
        fleet.operator = Some(fleet.cluster.start_operator(&[]).await?);
        fleet.wait_for_streams().await?;
        Ok(fleet)
    }

    pub async fn wait_for_kinds(&self) -> Result<()> {
        for crd in self.api.list(kind::CRD, "").await? {
            self.api.wait_for(kind::CRD, name(&crd), |crd| holds(crd, "Established")).await?;
        }
        Ok(())
    }

    /// Waits until the catalog has exactly [`Self::images`].
    pub async fn wait_for_streams(&self) -> Result<()> {
        let streams: Vec<_> = self.images.iter().map(|(name, image)| (*name, &**image)).collect();
        self.cluster.wait_for_streams(&streams).await.map(drop)
    }

    /// Makes a pool and its nodes, and waits until they have its config. Hosts take turns to have
    /// rpm-ostree and bootc. A custom pool also takes the MachineConfigs of `worker`.
    pub async fn add_pool(&mut self, pool: &str, stream: &str, nodes: &[&str]) -> Result<()> {
        let roles = if pool == "master" { vec![pool] } else { vec!["worker", pool] };
        let spec = json!({
            "nodeSelector": {"matchLabels": {role(pool): ""}},
            "machineConfigSelector": {
                "matchExpressions": [{"key": ROLE, "operator": "In", "values": roles}],
            },
            "osImageStream": {"name": stream},
        });
        let manifest = object(UPSTREAM, "MachineConfigPool", pool, spec);
        // Admission learns of the catalog a moment after it is stored.
        eventually("the pool's admission", async || self.api.apply(&manifest).await).await?;
        for node in nodes {
            let tooling = [Tooling::RpmOstree, Tooling::Bootc][self.hosts.len() % 2];
            let machine = Machine::new(tooling, &self.images[stream])?;
            // As Ignition would have, so that joining costs no reboot.
            machine.write("/etc/motd", "hello")?;
            self.add_node(node, pool, machine).await?;
        }
        self.api.wait_for(POOL, pool, |p| p["status"]["machineCount"] == nodes.len()).await?;
        self.wait_for_pool(pool, stream).await.map(drop)
    }

    /// Adds a node, whose agent has the arguments of the installed DaemonSet and a token that names
    /// the node.
    pub async fn add_node(&mut self, name: &str, pool: &str, machine: Machine) -> Result<()> {
        let labels = json!({role(pool): "", "hypershift.openshift.io/nodePool": null});
        let node = manifest::node(name, "", os_name(&machine.booted().image));
        self.api.create(&merged(node, json!({"metadata": {"labels": labels}}))).await?;
        let daemons = self.api.get(kind::DAEMON_SET, AGENT).await?;
        let args = items(&daemons["spec"]["template"]["spec"]["containers"][0]["args"]).map(text);
        let args = args.filter(|arg| !arg.starts_with("--root")).chain([HEALTH_TIMEOUT]);
        let host = Host::start(Setup {
            api: self.api.clone(),
            name: name.into(),
            machine,
            args: args.map(Into::into).collect(),
            kubeconfig: self.cluster.plane.bound_kubeconfig(AGENT, "Node", name).await?,
            os_name,
            log: self.cluster.plane.dir().join(format!("agent-{name}.log")),
        })?;
        self.hosts.insert(name.into(), host);
        Ok(())
    }

    /// A Deployment with a budget. The recorder counts from when all its pods are ready.
    pub async fn add_workload(
        &self,
        name: &str,
        replicas: usize,
        may_lose: usize,
    ) -> Result<Recorder> {
        self.api.apply(&manifest::deployment(name, replicas)).await?;
        self.api.apply(&manifest::budget(name, may_lose)).await?;
        self.api.wait_until_settled().await?;
        Recorder::start(&self.api).await
    }

    pub fn machine(&self, node: &str) -> &Machine {
        &self.hosts[node].machine
    }

    /// Runs `osstream` as the administrator.
    pub async fn run(&self, line: &str) -> Result<Output> {
        let mut command = osstream(&line.split_whitespace().collect::<Vec<_>>());
        Ok(command.env("KUBECONFIG", self.cluster.plane.kubeconfig()).output().await?)
    }

    pub async fn edit_pool(&self, pool: &str, spec: Value) -> Result<Value> {
        self.api.patch(POOL, pool, &json!({"spec": spec})).await
    }

    pub async fn set_stream(&self, pool: &str, stream: &str) -> Result<Value> {
        self.edit_pool(pool, json!({"osImageStream": {"name": stream}})).await
    }

    /// Waits until every node of the pool has the config of its present spec, on this stream.
    pub async fn wait_for_pool(&self, pool: &str, stream: &str) -> Result<Value> {
        let is_there = |pool: &Value| {
            let status = &pool["status"];
            status["observedGeneration"] == pool["metadata"]["generation"]
                && status["osImageStream"]["name"] == stream
                && status["configuration"]["name"] == pool["spec"]["configuration"]["name"]
                && holds(pool, "Updated")
        };
        self.api.wait_for(POOL, pool, is_there).await
    }

    /// Waits until a condition's message contains this text.
    pub async fn wait_for_message(
        &self,
        (kind, key): (Kind, &str),
        type_: &str,
        words: &str,
    ) -> Result<Value> {
        self.api.wait_for(kind, key, |object| message(object, type_).contains(words)).await
    }

    /// The most of these nodes that were ever cordoned or not ready at one time.
    pub fn most_down(&self, nodes: &[&str]) -> usize {
        let among =
            |down: &Vec<String>| down.iter().filter(|n| nodes.contains(&n.as_str())).count();
        self.down_together.lock().unwrap().iter().map(among).max().unwrap_or(0)
    }

    /// Restarts the operator. Its Lease is deleted, so that the test need not wait for it to
    /// expire.
    pub async fn restart_operator(&mut self) -> Result<()> {
        self.operator = None;
        self.api.delete(kind::LEASE, &format!("{NAMESPACE}/{OPERATOR}")).await?;
        self.operator = Some(self.cluster.start_operator(&[]).await?);
        Ok(())
    }

    /// Checks that no node is still updating, and that nothing lacked a right or misused a program.
    pub async fn finish(mut self) -> Result<()> {
        for (name, host) in &self.hosts {
            let node = self.api.get(kind::NODE, name).await?;
            ensure!(!is_cordoned(&node) && annotation(&node, STATE) == Some("Done"), "{node}");
            assert_eq!(host.machine.misuses(), [""; 0], "{name}");
            assert!(!host.log().contains("forbidden"), "{}", host.log());
        }
        self.cluster.finish(self.operator.take().context("no operator runs")?).await?;
        self.hosts.clear();
        Ok(())
    }
}

/// A test that fails shows every log.
impl Drop for Fleet {
    fn drop(&mut self) {
        self.watch.abort();
        self.operator.iter().for_each(|operator| eprintln!("== operator\n{}", operator.log()));
        self.hosts.iter().for_each(|(name, host)| eprintln!("== {name}\n{}", host.log()));
    }
}

async fn note_outages(api: Api, down_together: Arc<Mutex<Vec<Vec<String>>>>) {
    let (mut events, mut down) = (api.watch(kind::NODE), Vec::<String>::new());
    while let Some(event) = events.next().await {
        let (Event::InitApply(node) | Event::Apply(node)) = event else { continue };
        down.retain(|other| other != name(&node));
        // A Node is made first and given its status afterwards.
        if is_cordoned(&node) || condition(&node, "Ready")["status"] == "False" {
            down.push(name(&node).into());
            down_together.lock().unwrap().push(down.clone());
        }
    }
}
