//! etcd and the Kubernetes servers, on loopback.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::pki::{Authority, Identity, new_key};
use crate::process::Server;
use crate::slot::Slot;
use crate::{Api, Assets, eventually, kind};

/// etcd wants a host and port even in a socket's name. These are files in the lab's directory.
const ETCD_CLIENTS: &str = "unix://etcd:1";
const ETCD_PEERS: &str = "unix://etcd:2";
/// Another process can take a free port before the API server binds it.
const PORT_ATTEMPTS: usize = 3;

/// Which servers to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    /// etcd and the API server: objects are validated and stored, and nothing acts on them.
    ApiOnly,
    /// Also the scheduler, but no controller that would create or delete pods.
    WithScheduler,
    /// Also the scheduler and the controller manager.
    Full,
}

/// Where the cluster's kubelets are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nodes {
    StandIns,
    /// Real ones, which reach the API server at this address.
    Containers(Ipv4Addr),
    /// A real one, whose pods reach the API server at its Service's address.
    VirtualMachine,
}

/// A running control plane with RBAC on. Dropping it stops the servers and removes their data.
pub struct ControlPlane {
    // Fields drop in order: the servers stop before their directory goes and the slot is free.
    api_server: tokio::sync::Mutex<Option<Server>>,
    controller_manager: tokio::sync::Mutex<Option<Server>>,
    servers: Vec<Server>,
    api: Api,
    work_dir: WorkDir,
    url: String,
    slot: Arc<Slot>,
}

impl ControlPlane {
    /// Waits for a free slot if many control planes are running, and returns when the servers
    /// answer.
    pub async fn start(parts: Parts) -> Result<Self> {
        Self::start_in(Arc::new(Slot::take().await?), parts, Nodes::StandIns).await
    }

    /// Starts a control plane that real kubelets reach at this address. It listens on all
    /// addresses, so run it only in a network namespace.
    pub(crate) async fn start_for_kubelets(address: Ipv4Addr) -> Result<Self> {
        Self::start_in(Arc::new(Slot::take().await?), Parts::Full, Nodes::Containers(address)).await
    }

    /// Starts a control plane for a [`crate::vm::Machine`].
    pub async fn start_for_machine() -> Result<Self> {
        Self::start_in(Arc::new(Slot::take().await?), Parts::Full, Nodes::VirtualMachine).await
    }

    /// Starts a second control plane for the same test, without taking another slot.
    pub async fn start_beside(&self, parts: Parts) -> Result<Self> {
        Self::start_in(self.slot.clone(), parts, Nodes::StandIns).await
    }

    async fn start_in(slot: Arc<Slot>, parts: Parts, nodes: Nodes) -> Result<Self> {
        let work_dir = WorkDir::new(nodes)?;
        let mut etcd = work_dir.start_etcd()?;
        let mut attempt = 1;
        let (api_server, url, api) = loop {
            match work_dir.start_api_server(&mut etcd).await {
                Err(_) if attempt < PORT_ATTEMPTS => attempt += 1,
                started => break started?,
            }
        };
        let api_server = Some(api_server).into();
        let controller_manager = None.into();
        let mut plane =
            Self { api_server, controller_manager, servers: vec![etcd], api, work_dir, url, slot };
        if parts != Parts::ApiOnly {
            plane.servers.push(plane.work_dir.start_scheduler()?);
        }
        if parts == Parts::Full {
            plane.controller_manager = Some(plane.work_dir.start_controller_manager()?).into();
        }
        // The default ServiceAccount shows that the controller manager is working.
        let (kind, key) = match parts {
            Parts::Full => (kind::SERVICE_ACCOUNT, "default/default"),
            _ => (kind::NAMESPACE, "default"),
        };
        eventually("the control plane", async || {
            let mut servers = plane.servers.iter_mut().chain(plane.controller_manager.get_mut());
            if let Err(exit) = servers.try_for_each(Server::check) {
                return Ok(Err(exit));
            }
            plane.api.get(kind, key).await.map(Ok)
        })
        .await??;
        Ok(plane)
    }

    /// Kills the API server. The other servers go on trying to reach it.
    pub async fn stop_api_server(&self) {
        self.api_server.lock().await.take();
    }

    /// Restarts the API server, at the same address and on the same etcd, and then the controller
    /// manager.
    pub async fn restart_api_server(&self) -> Result<()> {
        let mut running = self.api_server.lock().await;
        running.take();
        let port = self.url.rsplit(':').next().unwrap_or_default().parse()?;
        let server = running.insert(self.work_dir.spawn_api_server(port)?);
        eventually("the API server", async || match server.check() {
            Ok(()) => self.api.text("/readyz").await.map(|_| Ok(())),
            Err(exit) => Ok(Err(exit)),
        })
        .await??;
        // The controller manager's watches back off for up to a minute, during which no budget's
        // status would be updated.
        let mut controller_manager = self.controller_manager.lock().await;
        if controller_manager.take().is_some() {
            *controller_manager = Some(self.work_dir.start_controller_manager()?);
        }
        Ok(())
    }

    /// The name and process ID of each server.
    pub async fn processes(&self) -> Vec<(String, u32)> {
        let (api, controllers) =
            (self.api_server.lock().await, self.controller_manager.lock().await);
        api.iter().chain(&self.servers).chain(&*controllers).map(Server::process).collect()
    }

    /// An administrator's client, on the runtime that started the control plane. From another
    /// runtime, use [`Api::connect`].
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir().join("admin.kubeconfig")
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Holds the servers' logs, and any file that a test cares to put there.
    pub fn dir(&self) -> &Path {
        self.work_dir.dir.path()
    }

    /// `kubectl`, as the administrator.
    pub fn kubectl(&self) -> Result<Command> {
        let mut command = Command::new(self.work_dir.assets.program("kubectl")?);
        command.env("KUBECONFIG", self.kubeconfig());
        command.env("KUBECACHEDIR", self.dir().join("kubectl-cache"));
        command.env("NO_PROXY", "127.0.0.1");
        Ok(command)
    }

    /// A kubeconfig for a user who may do what `rules`, a ClusterRole's, allow.
    pub async fn user_kubeconfig(&self, user: &str, rules: &Value) -> Result<PathBuf> {
        let group = "rbac.authorization.k8s.io";
        let (version, metadata) = (format!("{group}/v1"), json!({"name": format!("lab:{user}")}));
        let role = json!({
            "apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules,
        });
        let binding = json!({
            "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": metadata["name"]},
            "subjects": [{"apiGroup": group, "kind": "User", "name": user}],
        });
        self.api.apply(&role).await?;
        self.api.apply(&binding).await?;
        if let Some(rule) = rules.get(0) {
            self.wait_until_allowed(user, rule).await?;
        }
        let identity = self.work_dir.authority.user(user, None)?;
        self.work_dir.write_kubeconfig(user, &self.url, &certificate_credentials(&identity))
    }

    /// A kubeconfig with a token of an existing ServiceAccount.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let path = format!("{}/token", kind::SERVICE_ACCOUNT.path(&format!("{namespace}/{name}")));
        let granted = self.api.post(&path, &json!({"spec": {}})).await?;
        let credentials = json!({"token": granted["status"]["token"]});
        self.work_dir.write_kubeconfig(&format!("{namespace}.{name}"), &self.url, &credentials)
    }

    /// A kubeconfig with a ServiceAccount token that is bound to a Pod or a Node, and so names a
    /// node.
    pub async fn bound_kubeconfig(&self, account: &str, kind: &str, name: &str) -> Result<PathBuf> {
        let path = format!("{}/token", kind::SERVICE_ACCOUNT.path(account));
        let bound = json!({"apiVersion": "v1", "kind": kind, "name": name});
        let granted = self.api.post(&path, &json!({"spec": {"boundObjectRef": bound}})).await?;
        let credentials = json!({"token": granted["status"]["token"]});
        self.work_dir.write_kubeconfig(&format!("{kind}.{name}"), &self.url, &credentials)
    }

    /// A kubeconfig with a kubelet's own identity, for one that reaches the API server at `url`.
    pub fn kubelet_kubeconfig(&self, node: &str, url: &str) -> Result<PathBuf> {
        let user = format!("system:node:{node}");
        let identity = self.work_dir.authority.user(&user, Some("system:nodes"))?;
        self.work_dir.write_kubeconfig(&user, url, &certificate_credentials(&identity))
    }

    /// The authorizer learns of a binding a moment after it is stored.
    async fn wait_until_allowed(&self, user: &str, rule: &Value) -> Result<()> {
        let review = json!({"spec": {"user": user, "resourceAttributes": {
            "group": rule["apiGroups"][0], "resource": rule["resources"][0],
            "verb": rule["verbs"][0], "name": rule["resourceNames"][0],
        }}});
        eventually("a role binding to take effect", async || {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            ensure!(self.api.post(path, &review).await?["status"]["allowed"] == true);
            Ok(())
        })
        .await
    }
}

/// The directory that the servers run in, with their keys.
struct WorkDir {
    dir: TempDir,
    assets: Assets,
    authority: Authority,
    nodes: Nodes,
}

impl WorkDir {
    fn new(nodes: Nodes) -> Result<Self> {
        let assets = Assets::find()?;
        let dir = tempfile::Builder::new().prefix("osstream-lab-").tempdir()?;
        let authority = Authority::new()?;
        let serving = authority.server(match nodes {
            Nodes::StandIns => None,
            Nodes::Containers(address) => Some(address),
            Nodes::VirtualMachine => Some(Ipv4Addr::new(10, 96, 0, 1)),
        })?;
        let token_key = new_key()?;
        for (file, pem) in [
            ("ca.crt", &authority.pem),
            ("ca.key", &authority.key()),
            ("serving.crt", &serving.certificate),
            ("serving.key", &serving.key),
            ("tokens.key", &token_key.serialize_pem()),
            ("tokens.pub", &token_key.public_key_pem()),
        ] {
            fs::write(dir.path().join(file), pem)?;
        }
        Ok(Self { dir, assets, authority, nodes })
    }

    fn spawn(&self, program: &str, args: &[&str]) -> Result<Server> {
        Server::spawn(&self.assets.program(program)?, args, self.dir.path())
    }

    fn start_etcd(&self) -> Result<Server> {
        let args = [
            "--data-dir=etcd-data",
            "--unsafe-no-fsync",
            &format!("--listen-client-urls={ETCD_CLIENTS}"),
            &format!("--advertise-client-urls={ETCD_CLIENTS}"),
            &format!("--listen-peer-urls={ETCD_PEERS}"),
            &format!("--initial-advertise-peer-urls={ETCD_PEERS}"),
            &format!("--initial-cluster=default={ETCD_PEERS}"),
        ];
        self.spawn("etcd", &args)
    }

    async fn start_api_server(&self, etcd: &mut Server) -> Result<(Server, String, Api)> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let url = format!("https://127.0.0.1:{port}");
        let admin = certificate_credentials(&self.authority.user("admin", Some("system:masters"))?);
        let api = Api::connect(&self.write_kubeconfig("admin", &url, &admin)?).await?;
        let mut server = self.spawn_api_server(port)?;
        eventually("the API server", async || match etcd.check().and_then(|()| server.check()) {
            Ok(()) => api.text("/readyz").await.map(Ok),
            Err(exit) => Ok(Err(exit)),
        })
        .await??;
        Ok((server, url, api))
    }

    fn spawn_api_server(&self, port: u16) -> Result<Server> {
        let args = [
            &format!("--etcd-servers={ETCD_CLIENTS}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--client-ca-file=ca.crt",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=tokens.pub",
            "--service-account-signing-key-file=tokens.key",
            "--authorization-mode=Node,RBAC",
            "--allow-privileged",
            // So that a test can alter requests without serving a webhook.
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ];
        // Both plugins depend on a controller that may not run: one creates each namespace's
        // ServiceAccount, the other removes a new node's not-ready taint.
        let lenient = "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition";
        let strict = "--enable-admission-plugins=NodeRestriction";
        let joins: &[&str] = match self.nodes {
            Nodes::StandIns => &[lenient],
            Nodes::Containers(_) => {
                &[lenient, strict, "--bind-address=0.0.0.0", "--enable-bootstrap-token-auth"]
            }
            Nodes::VirtualMachine => &[strict],
        };
        self.spawn("kube-apiserver", &[&args[..], joins].concat())
    }

    fn start_scheduler(&self) -> Result<Server> {
        self.spawn("kube-scheduler", &CONTROLLER_ARGS)
    }

    fn start_controller_manager(&self) -> Result<Server> {
        let own = match self.nodes != Nodes::StandIns {
            true => ["--cluster-signing-cert-file=ca.crt", "--cluster-signing-key-file=ca.key"],
            // No kubelet renews its node's lease.
            false => ["--node-monitor-grace-period=24h", "--node-startup-grace-period=24h"],
        };
        self.spawn("kube-controller-manager", &[&CONTROLLER_ARGS[..], &own].concat())
    }

    fn write_kubeconfig(&self, user: &str, url: &str, credentials: &Value) -> Result<PathBuf> {
        let authority = BASE64_STANDARD.encode(&self.authority.pem);
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {
                "server": url, "certificate-authority-data": authority,
            }}],
            "users": [{"name": user, "user": credentials}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
        });
        let path = self.dir.path().join(format!("{user}.kubeconfig"));
        fs::write(&path, format!("{kubeconfig:#}"))
            .with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }
}

/// For the scheduler and the controller manager. Their default request rates would be the
/// bottleneck of every benchmark.
const CONTROLLER_ARGS: [&str; 5] = [
    "--kubeconfig=admin.kubeconfig",
    "--secure-port=0",
    "--leader-elect=false",
    "--kube-api-qps=2000",
    "--kube-api-burst=4000",
];

fn certificate_credentials(identity: &Identity) -> Value {
    json!({
        "client-certificate-data": BASE64_STANDARD.encode(&identity.certificate),
        "client-key-data": BASE64_STANDARD.encode(&identity.key),
    })
}
