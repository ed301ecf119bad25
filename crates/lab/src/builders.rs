//! Stands in for the kubelet of a build Job's pod, and really runs it: each container's command
//! line, word for word, with this machine's buildah in place of the pod's image.
//!
//! A container is a mount and PID namespace with the pod's volumes at their paths, so it needs
//! root. It works alone or beside [`crate::Kubelets`], on a [`crate::Parts::Full`] control plane
//! with a Node that the pod fits.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::watch;

use crate::object::*;
use crate::task::{Task, report};
use crate::{Api, kind};

/// A script that mounts a tmpfs over each folder in `HIDDEN`, binds each `SOURCE TARGET` pair up to
/// `--`, and executes the command. No mount is visible outside the namespace.
const ENTER: &str = r#"set -e
mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib
while [ "$1" != -- ]; do
  if [ -d "$1" ]; then mkdir -p "$2"; else mkdir -p "${2%/*}"; : >"$2"; fi
  mount --bind "$1" "$2"; shift 2
done
shift; exec "$@""#;
const HIDDEN: [&str; 2] = ["/run/", "/var/lib/"];
/// What a kubelet keeps of a failed container's log.
const TAIL_BYTES: usize = 2048;

/// Runs until dropped.
pub struct Builders {
    shared: Arc<Shared>,
    _task: Task,
}

struct Shared {
    api: Api,
    held: watch::Sender<BTreeSet<String>>,
    /// The name of each pod that was started, and what it has printed.
    pods: Mutex<Vec<(String, String)>>,
}

impl Builders {
    /// Whether this machine can run builds. If not, the test says that it is skipped.
    pub fn can_run() -> bool {
        let mut trial = std::process::Command::new("unshare");
        let trial = trial.args(["--mount", "buildah", "--version"]).output();
        let can_run = trial.is_ok_and(|ran| ran.status.success());
        if !can_run {
            osstream_skip::missing("buildah, and root");
        }
        can_run
    }

    pub fn start(api: &Api) -> Self {
        let held = watch::Sender::default();
        let shared = Arc::new(Shared { api: api.clone(), held, pods: Mutex::default() });
        Self { _task: Task::spawn(shared.clone().follow()), shared }
    }

    /// Pods whose names have this prefix are Running but execute nothing, until [`Self::release`].
    /// A pod is named after its pool.
    pub fn hold(&self, prefix: &str) {
        self.shared.held.send_modify(|held| _ = held.insert(prefix.into()));
    }

    pub fn release(&self, prefix: &str) {
        self.shared.held.send_modify(|held| _ = held.remove(prefix));
    }

    /// How many pods with this prefix have been started.
    pub fn started(&self, prefix: &str) -> usize {
        self.shared.with_pods(|pods| pods.iter().filter(|(pod, _)| pod.starts_with(prefix)).count())
    }

    /// All that the builders have printed.
    pub fn log(&self) -> String {
        self.shared.with_pods(|pods| pods.iter().map(|(_, log)| &**log).collect())
    }
}

impl Shared {
    fn with_pods<T>(&self, read: impl FnOnce(&mut Vec<(String, String)>) -> T) -> T {
        read(&mut self.pods.lock().unwrap_or_else(PoisonError::into_inner))
    }

    async fn follow(self: Arc<Self>) {
        let mut events = self.api.watch(kind::POD);
        // By UID. Dropping a task kills the pod's processes.
        let mut running: HashMap<String, Task> = HashMap::new();
        while let Some(event) = events.next().await {
            match event {
                Event::InitApply(pod) | Event::Apply(pod) if is_builder(&pod) => {
                    if is_deleting(&pod) {
                        running.remove(uid(&pod));
                        self.end(&pod).await.unwrap_or_else(|error| report("builder", &error));
                    } else if !is_finished(&pod) {
                        let (shared, id) = (self.clone(), uid(&pod).to_owned());
                        let work = async move {
                            shared.run(&pod).await.unwrap_or_else(|e| report("builder", &e));
                        };
                        running.entry(id).or_insert_with(|| Task::spawn(work));
                    }
                }
                Event::Delete(pod) => drop(running.remove(uid(&pod))),
                _ => {}
            }
        }
    }

    /// A Job replaces a deleted pod only once that has stopped.
    async fn end(&self, pod: &Value) -> Result<()> {
        if !is_finished(pod) {
            self.api.patch_status(kind::POD, &key(pod), &json!({"phase": "Failed"})).await?;
        }
        self.api.delete(kind::POD, &key(pod)).await
    }

    async fn run(&self, pod: &Value) -> Result<()> {
        self.api.patch_status(kind::POD, &key(pod), &json!({"phase": "Running"})).await?;
        let dir = tempfile::Builder::new().prefix("osstream-lab-builder-").tempdir()?;
        for volume in items(&pod["spec"]["volumes"]) {
            self.fill(pod, volume, &dir.path().join(text(&volume["name"]))).await?;
        }
        let position = self.with_pods(|pods| {
            pods.push((name(pod).into(), String::new()));
            pods.len() - 1
        });
        let free = |held: &BTreeSet<String>| !held.iter().any(|p| name(pod).starts_with(p));
        self.held.subscribe().wait_for(free).await?;

        let mut status = json!({"phase": "Succeeded"});
        for (list, statuses) in
            [("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")]
        {
            let mut reports = Vec::new();
            for container in items(&pod["spec"][list]) {
                let mut state = json!({"waiting": {"reason": "PodInitializing"}});
                if status["phase"] == "Succeeded" {
                    let (end, log) = self.run_container(pod, container, dir.path()).await?;
                    self.with_pods(|pods| pods[position].1 += &log);
                    if end["exitCode"] != 0 {
                        status["phase"] = "Failed".into();
                    }
                    state = json!({"terminated": end});
                }
                reports.push(json!({
                    "name": container["name"], "image": container["image"], "imageID": "",
                    "ready": false, "restartCount": 0, "state": state,
                }));
            }
            status[statuses] = reports.into();
        }
        status["conditions"] = json!([{"type": "Ready", "status": "False"}]);
        self.api.patch_status(kind::POD, &key(pod), &status).await.map(drop)
    }

    async fn fill(&self, pod: &Value, volume: &Value, dir: &Path) -> Result<()> {
        fs::create_dir(dir)?;
        let secret = &volume["secret"];
        ensure!(secret.is_object() || volume["emptyDir"].is_object(), "cannot mount {volume}");
        for item in items(&secret["items"]) {
            let content = self.secret(pod, &secret["secretName"], &item["key"]).await?;
            fs::write(dir.join(text(&item["path"])), content)?;
        }
        Ok(())
    }

    async fn secret(&self, pod: &Value, name: &Value, key: &Value) -> Result<Vec<u8>> {
        let secret = format!("{}/{}", namespace(pod), text(name));
        let secret = self.api.get(kind::SECRET, &secret).await?;
        let encoded =
            secret["data"][text(key)].as_str().with_context(|| format!("no key {key}"))?;
        Ok(STANDARD.decode(encoded)?)
    }

    /// Returns the container's `terminated` state and its log.
    async fn run_container(
        &self,
        pod: &Value,
        spec: &Value,
        dir: &Path,
    ) -> Result<(Value, String)> {
        let (log_file, message_file) = (dir.join("container.log"), dir.join("container.message"));
        File::create(&message_file)?;
        let volumes = items(&spec["volumeMounts"])
            .map(|mount| (dir.join(text(&mount["name"])), text(&mount["mountPath"])));
        let mounts: Vec<(PathBuf, &str)> = volumes
            .chain([(message_file.clone(), text(&spec["terminationMessagePath"]))])
            .collect();

        let mut command = Command::new("unshare");
        command.args(["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]);
        command.args(["/bin/sh", "-c", ENTER, "enter"]);
        for (source, target) in mounts {
            ensure!(HIDDEN.iter().any(|root| target.starts_with(root)), "cannot mount {target}");
            command.arg(source).arg(target);
        }
        command.arg("--").args(items(&spec["command"]).chain(items(&spec["args"])).map(text));
        // What the pod's image would bring. `vfs` works on any file system.
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("HOME", dir).env("TMPDIR", dir).env("STORAGE_DRIVER", "vfs");
        for variable in items(&spec["env"]) {
            let source = &variable["valueFrom"]["secretKeyRef"];
            let value = self.secret(pod, &source["name"], &source["key"]).await?;
            command.env(text(&variable["name"]), String::from_utf8(value)?);
        }
        let output = File::create(&log_file)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let code = command.kill_on_drop(true).status().await?.code().unwrap_or(137);

        let log = String::from_utf8_lossy(&fs::read(log_file)?).into_owned();
        let mut message = fs::read_to_string(message_file)?;
        let falls_back = spec["terminationMessagePolicy"] == "FallbackToLogsOnError";
        if code != 0 && message.is_empty() && falls_back {
            message = log[log.ceil_char_boundary(log.len().saturating_sub(TAIL_BYTES))..].into();
        }
        let reason = if code == 0 { "Completed" } else { "Error" };
        let end =
            json!({"exitCode": code, "reason": reason, "message": message, "finishedAt": now()});
        Ok((end, log))
    }
}

fn is_builder(pod: &Value) -> bool {
    pod["spec"]["containers"][0]["command"][0] == "buildah" && !node_of(pod).is_empty()
}
