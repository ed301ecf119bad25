//! One node: a stand-in host, the real agent and rollback unit on it, and its kubelet's reports.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use osstream_lab::host::{Machine, Served};
use osstream_lab::{Api, kind};
use serde_json::json;
use tokio::process::{Child, Command};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// It runs until it is dropped.
pub struct Host {
    pub machine: Machine,
    kill: Arc<Notify>,
    log: PathBuf,
    power: JoinHandle<()>,
    _programs: Served,
}

pub struct Setup {
    pub api: Api,
    pub name: String,
    pub machine: Machine,
    /// The agent's arguments, but for the root.
    pub args: Vec<String>,
    pub kubeconfig: PathBuf,
    /// The name that the OS of an image gives itself.
    pub os_name: fn(&str) -> &'static str,
    pub log: PathBuf,
}

impl Host {
    pub fn start(setup: Setup) -> Result<Self> {
        let (machine, log, kill) = (setup.machine.clone(), setup.log.clone(), Arc::default());
        let (programs, killed) = (machine.serve()?, Arc::clone(&kill));
        let power = tokio::spawn(async move {
            if let Err(error) = setup.run(&killed).await {
                eprintln!("host {}: {error:#}", setup.name);
            }
        });
        Ok(Self { machine, kill, log, power, _programs: programs })
    }

    /// Sends SIGKILL. The agent is started again at once, as a pod would be.
    pub fn kill_agent(&self) {
        self.kill.notify_one();
    }

    /// What the agent and the rollback unit have said, in every boot.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.power.abort();
    }
}

impl Setup {
    async fn run(&self, killed: &Notify) -> Result<()> {
        loop {
            let unit = self.machine.unit_command("osstream-rollback.service");
            let guard = match unit.as_deref() {
                Some([_env, program, args @ ..]) => {
                    Some(self.spawn(self.machine.path(program), args)?)
                }
                _ => None,
            };
            // Without a kubelet there is no report, and no pod for the agent.
            let has_kubelet = self.machine.is_kubelet_up();
            if has_kubelet {
                self.report(true).await?;
            }
            let start = || self.spawn(env!("CARGO_BIN_EXE_osstream").into(), &self.args);
            let mut agent = has_kubelet.then(start).transpose()?;
            while !self.machine.wants_reboot() {
                if tokio::time::timeout(LOOK_EVERY, killed.notified()).await.is_ok()
                    && let Some(agent) = &mut agent
                {
                    agent.kill().await?;
                    *agent = start()?;
                }
            }
            for mut process in agent.into_iter().chain(guard) {
                process.kill().await?;
            }
            self.report(false).await?;
            self.machine.reboot()?;
        }
    }

    /// Always under the stand-in's root, where this machine's own programs are out of reach.
    fn spawn(&self, program: PathBuf, args: &[String]) -> Result<Child> {
        let root = self.machine.root();
        // Only root may change its root, and anyone can be root in a namespace of their own.
        let mut command = match root.metadata()?.uid() {
            0 => Command::new(program),
            _ => {
                let mut command = Command::new("/usr/bin/unshare");
                command.arg("--map-root-user").arg(program);
                command
            }
        };
        command.args(&args[..1]).arg("--root").arg(root).args(&args[1..]);
        command.env_clear().env("NODE_NAME", &self.name).env("KUBECONFIG", &self.kubeconfig);
        let log = File::options().create(true).append(true).open(&self.log)?;
        Ok(command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .kill_on_drop(true)
            .spawn()?)
    }

    async fn report(&self, is_ready: bool) -> Result<()> {
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let status = json!({
            "conditions": [{
                "type": "Ready", "status": if is_ready { "True" } else { "False" },
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            }],
            "nodeInfo": {
                "osImage": (self.os_name)(&self.machine.booted().image),
                "bootID": self.machine.boot_id(),
            },
        });
        self.api.patch_status(kind::NODE, &self.name, &status).await.map(drop)
    }
}
