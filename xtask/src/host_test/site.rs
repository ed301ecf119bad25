//! A control plane with the standalone operator, and one virtual machine that has not joined yet.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use osstream_lab::manifest::{self, APPS, merged};
use osstream_lab::object::{annotation, condition, is_cordoned, items, os_of, text};
use osstream_lab::program::Program;
use osstream_lab::vm::{Images, Machine, NODE, Stream};
use osstream_lab::{Api, ControlPlane, Kind, eventually, kind};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

pub const GROUP: &str = "machineconfiguration.openshift.io";
const VERSION: &str = "machineconfiguration.openshift.io/v1";
pub const POOL: Kind = Kind::new(VERSION, "machineconfigpools");
pub const CONFIG_NODE: Kind = Kind::new(VERSION, "machineconfignodes");
pub const NAMESPACE: &str = "osstream-system";
const AGENT: &str = "osstream-agent/osstream-agent";
/// Enough for an emulated kubelet to start, and short enough to wait out.
pub const HEALTH_TIMEOUT: &str = "--health-timeout=150s";
/// For the longest wait, which is that timeout and three emulated boots.
const PATIENCE: Duration = Duration::from_secs(20 * 60);
const POLL: Duration = Duration::from_secs(2);
const LINES_SHOWN: usize = 40;

pub struct Site<'a> {
    pub machine: Machine,
    _operator: Child,
    pub osstream: Program,
    pub images: &'a Images,
    pub api: Api,
    pub plane: ControlPlane,
    began: Instant,
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

impl<'a> Site<'a> {
    pub async fn start(path: &Path, images: &'a Images) -> Result<Self> {
        let plane = ControlPlane::start_for_machine().await?;
        let (machine, api) = (Machine::start(images, &plane)?, plane.api().clone());
        let osstream =
            Program { patience: PATIENCE, ..Program::beside(&path.to_string_lossy(), &plane) };
        let mut install = Command::new(path);
        install.args(["install", "--standalone", "--image", &images.agent]);
        fs::write(plane.dir().join("install.yaml"), install.output().await?.stdout)?;
        for line in [
            "apply -f install.yaml",
            "wait --for=condition=Established crd --all",
            // The operator runs beside the control plane, and not in its pods.
            "-n osstream-system scale deployment osstream-operator --replicas=0",
        ] {
            let output =
                plane.kubectl()?.args(line.split(' ')).current_dir(plane.dir()).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        let mut agents = api.get(kind::DAEMON_SET, AGENT).await?["spec"].take();
        let args = &mut agents["template"]["spec"]["containers"][0]["args"];
        *args = items(args).map(text).chain([HEALTH_TIMEOUT]).collect();
        api.patch(kind::DAEMON_SET, AGENT, &json!({"spec": agents})).await?;

        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let kubeconfig = plane.service_account_kubeconfig(NAMESPACE, "osstream-operator").await?;
        let _operator = Command::new(path)
            .args(["operator", "--namespace", NAMESPACE, "--listen=127.0.0.1:0"])
            .args([
                format!("--listen-ignition={address}"),
                format!("--ignition-url=https://{address}"),
            ])
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .stderr(File::create(plane.dir().join("operator.log"))?)
            .kill_on_drop(true)
            .spawn()?;
        let site = Self { machine, _operator, osstream, images, api, plane, began: Instant::now() };
        site.add_streams().await.map(|()| site)
    }

    async fn add_streams(&self) -> Result<()> {
        let ca = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": NAMESPACE, "name": "ca"},
            "data": {"ca.crt": self.images.registry.ca_pem()},
        });
        for object in [ca, manifest::namespace(APPS)] {
            self.api.apply(&object).await?;
        }
        for (stream, image) in &self.images.streams {
            let spec = json!({"osImage": image, "registry": {"trustedCA": {"name": "ca"}}});
            let own = json!({"apiVersion": "osstream.dev/v1alpha1"});
            self.api.apply(&merged(object("BootcStream", stream.name(), spec), own)).await?;
        }
        self.put_config(json!({})).await?;
        let is_whole = |catalog: &Value| {
            items(&catalog["status"]["availableStreams"]).count() == self.images.streams.len()
        };
        self.api.wait_for(Kind::new(VERSION, "osimagestreams"), "cluster", is_whole).await?;
        self.add_pool("worker", Stream::First).await
    }

    /// Every pool has the one MachineConfig of `worker`.
    pub async fn add_pool(&self, name: &str, stream: Stream) -> Result<()> {
        let spec = json!({
            "nodeSelector": {"matchLabels": {format!("node-role.kubernetes.io/{name}"): ""}},
            "machineConfigSelector": {"matchLabels": {format!("{GROUP}/role"): "worker"}},
            "osImageStream": {"name": stream.name()},
        });
        let pool = object("MachineConfigPool", name, spec);
        eventually("the pool's admission", async || self.api.apply(&pool).await).await.map(drop)
    }

    pub async fn put_config(&self, patch: Value) -> Result<()> {
        let spec = merged(json!({"config": {"ignition": {"version": "3.2.0"}}}), patch);
        let labels = json!({"metadata": {"labels": {format!("{GROUP}/role"): "worker"}}});
        self.api.apply(&merged(object("MachineConfig", "00-worker", spec), labels)).await.map(drop)
    }

    /// Gives `worker` another stream and another config, in one update.
    pub async fn move_to(&self, stream: Stream, config: Value) -> Result<()> {
        let edit = async |spec| self.api.patch(POOL, "worker", &json!({"spec": spec})).await;
        let rendered = |pool: &Value| pool["spec"]["configuration"]["name"].clone();
        let mut last = rendered(&edit(json!({"paused": true})).await?);
        self.put_config(config).await?;
        last = rendered(&self.api.wait_for(POOL, "worker", |it| rendered(it) != last).await?);
        edit(json!({"osImageStream": {"name": stream.name()}})).await?;
        self.api.wait_for(POOL, "worker", |pool| rendered(pool) != last).await?;
        edit(json!({"paused": false})).await.map(drop)
    }

    /// Says what it waits for, since that can take minutes.
    pub async fn wait<T>(
        &self,
        what: &str,
        mut probe: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        println!("{:>5} s  waiting for {what}", self.began.elapsed().as_secs());
        let deadline = Instant::now() + PATIENCE;
        loop {
            match probe().await {
                Err(error) if Instant::now() > deadline => {
                    return Err(error.context(format!("waiting for {what}")));
                }
                Err(_) => tokio::time::sleep(POLL).await,
                found => return found,
            }
        }
    }

    /// Waits until the machine has been switched on this often, and answers.
    pub async fn wait_for_boot(&self, number: u32) -> Result<()> {
        self.wait(&format!("boot {number}"), async || {
            ensure!(self.machine.boots() >= number, "it has not rebooted");
            self.machine.sh("true").await.map(drop)
        })
        .await
    }

    /// Prepares the new machine to join, and starts nothing.
    pub async fn configure(&self) -> Result<()> {
        self.machine.trust(self.images).await?;
        self.machine.configure_kubelet(self.images, &self.plane).await
    }

    /// Has the machine join, and `worker` adopt it.
    pub async fn join(&self) -> Result<()> {
        self.configure().await?;
        let first = "bootc --version; kubelet --version; systemctl restart containerd kubelet";
        println!("{}", self.machine.sh(first).await?);
        let labels = json!({"metadata": {"labels": {"node-role.kubernetes.io/worker": ""}}});
        self.wait("the Node", async || self.api.patch(kind::NODE, NODE, &labels).await).await?;
        self.wait_for_update("worker", Stream::First).await
    }

    /// Waits until the node has all of its pool's config. Fails as soon as the agent does.
    pub async fn wait_for_update(&self, pool: &str, stream: Stream) -> Result<()> {
        let probe = async || {
            let node = self.api.get(kind::NODE, NODE).await?;
            if let Some(reason) = annotation(&node, &format!("{GROUP}/reason")) {
                return Ok(Some(reason.to_owned()));
            }
            let pool = self.api.get(POOL, pool).await?;
            let current = annotation(&node, &format!("{GROUP}/currentConfig"));
            ensure!(
                current == pool["spec"]["configuration"]["name"].as_str(),
                "it has {current:?}"
            );
            ensure!(condition(&pool, "Updated")["status"] == "True", "{}", pool["status"]);
            Ok(None)
        };
        if let Some(reason) =
            self.wait(&format!("the node to have {}", stream.name()), probe).await?
        {
            bail!("the agent says: {reason}");
        }
        let node = self.api.get(kind::NODE, NODE).await?;
        ensure!(os_of(&node) == stream.name() && !is_cordoned(&node), "{node}");
        self.require_booted(stream).await
    }

    pub async fn require_booted(&self, stream: Stream) -> Result<()> {
        let booted = self.machine.sh(". /etc/os-release; echo $PRETTY_NAME").await?;
        ensure!(booted == stream.name(), "the machine has booted {booted}");
        Ok(())
    }

    /// The last lines of whatever may explain a failure.
    pub async fn logs(&self) -> String {
        let of_host = async |script| self.machine.sh(script).await.context("the host's logs");
        let logs = [
            Ok(self.machine.console()),
            fs::read_to_string(self.plane.dir().join("operator.log")).map_err(Into::into),
            of_host("journalctl --no-pager -u 'osstream*' -u 'ostree*'").await,
            of_host("cat /var/log/pods/osstream-agent*/*/*.log").await,
        ];
        let tail = |log: Result<String>| {
            let log = log.unwrap_or_else(|error| format!("{error:#}"));
            Vec::from_iter(log.lines()).rchunks(LINES_SHOWN).next().unwrap_or_default().join("\n")
        };
        logs.map(tail).join("\n--\n")
    }
}
