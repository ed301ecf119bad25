//! Runs the operator and the agent from the image, as a kubelet would from `osstream install`:
//! with each pod's command, user, variables and service account. The host is a stand-in.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use osstream_lab::host::{Machine, Tooling};
use osstream_lab::manifest::{self, RHEL_9};
use osstream_lab::object::{items, name, namespace, text};
use osstream_lab::registry::{self, Auth, Image, Registry};
use osstream_lab::{Assets, ControlPlane, Kind, Parts, eventually, kind};
use serde_json::{Value, json};
use tokio::process::Child;

use super::image::{CA_BUNDLE, buildah};
use super::output;
use crate::cargo;

const UPSTREAM: &str = "machineconfiguration.openshift.io/v1";
const POOL: Kind = Kind::new(UPSTREAM, "machineconfigpools");
const NODE: &str = "first";
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The pods listen on fixed ports of every address, so they run in an isolated network namespace.
pub fn in_namespaces(image: &Path) -> Result<()> {
    // Install these first, since nothing can be downloaded inside the namespace.
    Assets::find()?;
    registry::program()?;
    let scratch = tempfile::Builder::new().prefix("osstream-image-").tempdir()?;
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]);
    command.args(["/bin/sh", "-c", r#"PATH=$PATH:/usr/sbin ip link set lo up && "$@""#, "trial"]);
    command.arg(std::env::current_exe()?).args(["dist", "image-trial"]).arg(image);
    cargo::run(command.env("TMPDIR", scratch.path())).context("the image's trial, which needs root")
}

pub async fn run(image: &Path) -> Result<()> {
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    let kubelet = Kubelet::new(&plane, image)?;
    let result = update_a_host(&plane, &kubelet).await;
    let logs = ["operator", "agent"].map(|log| fs::read_to_string(plane.dir().join(log)));
    let logs = String::from_iter(logs.into_iter().flatten());
    result.with_context(|| format!("the containers said:\n{logs}"))?;
    ensure!(!logs.to_lowercase().contains("forbidden"), "a right was missing:\n{logs}");
    Ok(())
}

async fn update_a_host(plane: &ControlPlane, kubelet: &Kubelet<'_>) -> Result<()> {
    let (api, dir) = (plane.api(), plane.dir());
    let manifests = output(&mut kubelet.run(&[], &["osstream", "install", "--standalone"]))?;
    fs::write(dir.join("install.yaml"), manifests)?;
    output(plane.kubectl()?.args(["apply", "-f", "install.yaml"]).current_dir(dir))?;
    output(plane.kubectl()?.args(["wait", "--for=condition=Established", "crd", "--all"]))?;
    api.create(&manifest::node(NODE, "", RHEL_9)).await?;

    // The operator can trust this registry only by reading the image's CA bundle.
    let registry = Registry::start(Auth::Anonymous).await?;
    let os = registry.push("os/rhel-9:1", &Image::os("rhel-9")).await?;
    let bundle = fs::read_to_string(kubelet.root()?.join(CA_BUNDLE))?;
    osstream_registry::tls_trusting(std::slice::from_ref(&bundle))
        .context("the image's authorities")?;
    fs::write(dir.join("bundle.crt"), bundle + registry.ca_pem())?;
    let role = json!({"machineconfiguration.openshift.io/role": "worker"});
    let motd = json!({"path": "/etc/motd", "contents": {"source": "data:,hello"}});
    let config = json!({"ignition": {"version": "3.5.0"}, "storage": {"files": [motd]}});
    let stream = json!({
        "apiVersion": "osstream.dev/v1alpha1", "kind": "BootcStream",
        "metadata": {"name": "rhel-9"}, "spec": {"osImage": os},
    });
    let config = json!({
        "apiVersion": UPSTREAM, "kind": "MachineConfig",
        "metadata": {"name": "00-worker", "labels": role}, "spec": {"config": config},
    });
    let pool = json!({
        "apiVersion": UPSTREAM, "kind": "MachineConfigPool", "metadata": {"name": "worker"},
        "spec": {
            "osImageStream": {"name": "rhel-9"},
            "machineConfigSelector": {"matchLabels": role},
            "nodeSelector": {"matchLabels": {"node-role.kubernetes.io/worker": ""}},
        },
    });
    api.apply(&stream).await?;
    api.apply(&config).await?;

    let operator = api.get(kind::DEPLOYMENT, "osstream-system/osstream-operator").await?;
    let trust = (dir.join("bundle.crt"), &*format!("/{CA_BUNDLE}"));
    let _operator = kubelet.start(&operator, trust).await?;
    let catalog = Kind::new(UPSTREAM, "osimagestreams");
    api.wait_for(catalog, "cluster", |c| c["status"]["defaultStream"] == "rhel-9").await?;
    kubelet.probe(&operator).await?;
    eprintln!("ok: the operator runs from the image, reads a registry and passes its probes");

    // The host runs another image, so the agent must stage an update and copy its own binary for
    // the rollback unit.
    let older = registry.push("os/older:1", &Image::os("older")).await?;
    let host = Machine::new(Tooling::Bootc, &older)?;
    let _programs = host.serve()?;
    let agent = api.get(kind::DAEMON_SET, "osstream-agent/osstream-agent").await?;
    let mount = text(&container(&agent)["volumeMounts"][0]["mountPath"]);
    let _agent = kubelet.start(&agent, (host.root(), mount)).await?;
    eventually("the pool's admission", async || api.apply(&pool).await).await?;
    eventually("the host's reboot", async || {
        ensure!(host.wants_reboot(), "{}", api.get(POOL, "worker").await?["status"]);
        Ok(())
    })
    .await?;
    ensure!(host.staged().is_some_and(|(staged, _)| staged.image == os), "{:?}", host.commands());
    let rollback_command =
        host.unit_command("osstream-rollback.service").context("no rollback unit")?;
    let copy = rollback_command.get(1).context("the rollback unit runs nothing")?;
    output(Command::new("unshare").arg("--root").arg(host.root()).args([copy, "--version"]))?;
    eprintln!("ok: the agent runs from the image, and its copy runs on a host with no libraries");
    Ok(())
}

fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

struct Kubelet<'a> {
    plane: &'a ControlPlane,
    container: String,
}

impl<'a> Kubelet<'a> {
    fn new(plane: &'a ControlPlane, image: &Path) -> Result<Self> {
        let source = format!("oci-archive:{}", image.display());
        let container = output(buildah(plane.dir()).args(["from", &source]))?.trim().to_owned();
        let config = output(buildah(plane.dir()).args(["inspect", &container]))?;
        let config: Value = serde_json::from_str(&config)?;
        // Without --standalone the pod names no user, and `runAsNonRoot` then needs a number.
        let user = text(&config["OCIv1"]["config"]["User"]);
        let id = user.split(':').next().and_then(|id| id.parse::<u32>().ok());
        ensure!(id.is_some_and(|id| id > 0), "a kubelet would refuse the user {user:?}");
        Ok(Self { plane, container })
    }

    fn root(&self) -> Result<PathBuf> {
        Ok(output(buildah(self.plane.dir()).args(["mount", &self.container]))?.trim().into())
    }

    fn run(&self, options: &[String], words: &[&str]) -> Command {
        let mut command = buildah(self.plane.dir());
        command.args(["run", "--isolation=chroot"]).args(options);
        command.args([&self.container, "--"]).args(words).stdin(Stdio::null());
        // Or buildah would pass this machine's proxy on.
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
    }

    async fn start(&self, workload: &Value, (from, to): (PathBuf, &str)) -> Result<Child> {
        let (pod, container) = (&workload["spec"]["template"]["spec"], container(workload));
        let account = self.account(workload, text(&pod["serviceAccountName"])).await?;
        let user =
            [container, pod].iter().find_map(|of| of["securityContext"]["runAsUser"].as_u64());
        let port = self.plane.url().rsplit(':').next().unwrap_or_default();
        let mut options = vec![
            format!("--user={}", user.context("the pod names no user")?),
            format!("--volume={}:{ACCOUNT}:ro", account.display()),
            format!("--volume={}:{to}", from.display()),
            "--env=KUBERNETES_SERVICE_HOST=127.0.0.1".into(),
            format!("--env=KUBERNETES_SERVICE_PORT={port}"),
        ];
        for variable in items(&container["env"]) {
            let source = &variable["valueFrom"]["fieldRef"]["fieldPath"];
            ensure!(source == "spec.nodeName", "this kubelet cannot set {variable}");
            options.push(format!("--env={}={NODE}", text(&variable["name"])));
        }
        let dropped = items(&container["securityContext"]["capabilities"]["drop"]);
        options.extend(dropped.map(|capability| format!("--cap-drop={}", text(capability))));
        if container["securityContext"]["privileged"] == true {
            // The only further capability that the agent needs. Some versions of buildah drop it by
            // default.
            options.push("--cap-add=CAP_SYS_CHROOT".into());
        }
        let words = items(&container["command"]).chain(items(&container["args"])).map(text);
        let mut command = self.run(&options, &Vec::from_iter(words));
        command.stderr(File::create(self.plane.dir().join(text(&container["name"])))?);
        Ok(tokio::process::Command::from(command).kill_on_drop(true).spawn()?)
    }

    /// The files that a kubelet projects, with a token that names the node.
    async fn account(&self, workload: &Value, account: &str) -> Result<PathBuf> {
        let key = format!("{}/{account}", namespace(workload));
        let bound = json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Node", "name": NODE}});
        let path = format!("{}/token", kind::SERVICE_ACCOUNT.path(&key));
        let granted = self.plane.api().post(&path, &json!({"spec": bound})).await?;
        let dir = self.plane.dir().join(name(workload));
        fs::create_dir(&dir)?;
        fs::write(dir.join("token"), text(&granted["status"]["token"]))?;
        fs::write(dir.join("namespace"), namespace(workload))?;
        fs::copy(self.plane.dir().join("ca.crt"), dir.join("ca.crt"))?;
        Ok(dir)
    }

    async fn probe(&self, workload: &Value) -> Result<()> {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let container = container(workload);
        for probe in ["livenessProbe", "readinessProbe"].map(|which| &container[which]["httpGet"]) {
            let port = items(&container["ports"]).find(|port| port["name"] == probe["port"]);
            let address = format!("127.0.0.1:{}", port.context("no such port")?["containerPort"]);
            let mut stream = tokio::net::TcpStream::connect(address).await?;
            let (request, mut answer) = (text(&probe["path"]), String::new());
            stream.write_all(format!("GET {request} HTTP/1.0\r\n\r\n").as_bytes()).await?;
            stream.read_to_string(&mut answer).await?;
            ensure!(answer.contains(" 200 OK"), "{request} says {answer}");
        }
        Ok(())
    }
}
