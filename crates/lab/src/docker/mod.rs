//! Real kubelets in containers: a private Docker engine, node images and a control plane that they
//! can join, all within a [`Sandbox`].

pub(crate) mod images;
pub(crate) mod sandbox;
mod service;

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;

pub use self::images::{BROKEN, BROKEN_MESSAGE, FAULTY, HOST_FILE, STREAMS, image_of, os_of};
pub use self::sandbox::Sandbox;
pub use self::service::{Caller, Calls, REPLICAS, SERVICE, deploy_lone_service, deploy_service};
use crate::process::Server;
use crate::{Api, ControlPlane, eventually};

/// kind's network, which the operator uses unless told otherwise.
const NETWORK: &str = "kind";
const SUBNET: &str = "172.30.0.0/24";
const GATEWAY: Ipv4Addr = Ipv4Addr::new(172, 30, 0, 1);
/// Some hosts cannot grant `SYS_RESOURCE`, and these nodes do without.
const PRIVILEGES: &str = "ALL,-SYS_RESOURCE";

pub struct Engine {
    dir: PathBuf,
    _daemon: Server,
}

impl Engine {
    /// Starts the engine and loads the node images.
    pub async fn start(sandbox: &Sandbox) -> Result<Self> {
        let dir = sandbox.dir().to_owned();
        let config = json!({
            "hosts": [host_in(&dir)],
            "data-root": dir.join("docker"),
            "cgroup-parent": format!("/{}", sandbox.name()),
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "iptables": false,
            "bridge": "none",
        });
        fs::write(dir.join("daemon.json"), config.to_string())?;
        // dockerd finds containerd and runc by PATH, which a `Server` does not inherit.
        let path = format!("PATH={}", sandbox::search_path().to_string_lossy());
        let mut daemon = Server::spawn(
            &sandbox::program("env")?,
            &[&path, "dockerd", "--config-file=daemon.json"],
            &dir,
        )?;
        eventually("the Docker engine", async || match daemon.check() {
            Ok(()) => docker(&dir, &["version"]).await.map(Ok),
            Err(exit) => Ok(Err(exit)),
        })
        .await??;
        let gateway = format!("--gateway={GATEWAY}");
        docker(&dir, &["network", "create", "--subnet", SUBNET, &gateway, NETWORK]).await?;
        docker(&dir, &["load", "--input", &images::archive()?.to_string_lossy()]).await?;
        Ok(Self { dir, _daemon: daemon })
    }

    /// The flags that give `osstream operator` this engine.
    pub fn operator_flags(&self) -> [String; 2] {
        [
            format!("--docker-host={}", host_in(&self.dir)),
            format!("--docker-privileges={PRIVILEGES}"),
        ]
    }

    /// Runs the client against this engine, and returns what it printed.
    pub async fn docker(&self, args: &[&str]) -> Result<String> {
        docker(&self.dir, args).await
    }
}

fn host_in(dir: &Path) -> String {
    format!("unix://{}/docker.sock", dir.display())
}

async fn docker(dir: &Path, args: &[&str]) -> Result<String> {
    let mut command = Command::new(sandbox::program("docker")?);
    command.env_clear().env("DOCKER_CONFIG", dir).args(["--host", &host_in(dir)]).args(args);
    let output = command.output().await?;
    ensure!(
        output.status.success(),
        "docker {args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// A control plane that the engine's containers can reach, prepared for joins as kubeadm does it.
pub async fn control_plane(_: &Sandbox) -> Result<ControlPlane> {
    let plane = ControlPlane::start_for_kubelets(GATEWAY).await?;
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(plane.kubeconfig())?)?;
    let mut cluster = kubeconfig["clusters"][0].take();
    cluster["cluster"]["server"] = json!(plane.url().replace("127.0.0.1", &GATEWAY.to_string()));
    let public = json!({"apiVersion": "v1", "kind": "Config", "clusters": [cluster]});
    let info = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": "kube-public", "name": "cluster-info"},
        "data": {"kubeconfig": public.to_string()},
    });
    plane.api().apply(&info).await?;
    admit_joins(plane.api()).await?;
    Ok(plane)
}

async fn admit_joins(api: &Api) -> Result<()> {
    let group = "rbac.authorization.k8s.io";
    let approval = "system:certificates.k8s.io:certificatesigningrequests:nodeclient";
    for role in ["system:node-bootstrapper", approval] {
        let tokens = "system:bootstrappers:kubeadm:default-node-token";
        let binding = json!({
            "apiVersion": format!("{group}/v1"), "kind": "ClusterRoleBinding",
            "metadata": {"name": format!("lab:{role}")},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": group, "kind": "Group", "name": tokens}],
        });
        api.apply(&binding).await?;
    }
    Ok(())
}

/// A Docker pool in `default` that knows the image of every stream here.
pub async fn node_pool(name: &str, stream: &str, replicas: usize) -> Result<Value> {
    let output = Command::new(images::kubelet()?).arg("--version").output().await?;
    let printed = String::from_utf8(output.stdout)?;
    let version = printed.split_whitespace().last().context("the kubelet printed no version")?;
    let images = STREAMS.into_iter().chain([FAULTY, BROKEN]);
    let images: Vec<_> = images.map(|s| json!({"stream": s, "image": image_of(s)})).collect();
    Ok(json!({
        "apiVersion": "osstream.dev/v1alpha1", "kind": "NodePool",
        "metadata": {"namespace": "default", "name": name},
        "spec": {
            "clusterName": "lab",
            "version": version.split(['-', '+']).next(),
            "arch": images::architecture(),
            "osImageStream": {"name": stream},
            "bootImages": images,
            "replicas": replicas,
            "platform": {"type": "Docker"},
        },
    }))
}
