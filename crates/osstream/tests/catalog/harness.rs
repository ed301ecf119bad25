//! A cluster with osstream installed, and operator processes on it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use osstream_lab::object::{condition, items, name, text};
use osstream_lab::registry::{PASSWORD, Registry, login};
use osstream_lab::{Api, ControlPlane, Kind, PATIENCE, Parts, eventually, kind};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

pub const OWN: &str = "osstream.dev/v1alpha1";
pub const UPSTREAM: &str = "machineconfiguration.openshift.io/v1";
pub const BOOTC_STREAM: Kind = Kind::new(OWN, "bootcstreams");
pub const CLUSTER_CATALOG: Kind = Kind::new(OWN, "clusterstreamcatalogs");
pub const STREAM_CATALOG: Kind = Kind::new(OWN, "streamcatalogs");
pub const POOL_IMAGE: Kind = Kind::new(OWN, "poolimages");
pub const MACHINE_CONFIG: Kind = Kind::new(UPSTREAM, "machineconfigs");
pub const OS_IMAGE_STREAM: Kind = Kind::new(UPSTREAM, "osimagestreams");
pub const POOL: Kind = Kind::new(UPSTREAM, "machineconfigpools");
pub const EVENT: Kind = Kind::new("events.k8s.io/v1", "events");

/// Not the default, so that a place that ignores `--namespace` fails.
pub const NAMESPACE: &str = "os-admin";
pub const OPERATOR: &str = "osstream-operator";

/// The binary, with no kubeconfig or proxy from the machine that runs the tests.
pub fn osstream(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_osstream"));
    command.env_clear().args(args).stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub fn stdout(output: Output) -> Result<String> {
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

pub async fn manifests(flags: &[&str]) -> Result<String> {
    stdout(osstream(&["install"]).args(flags).output().await?)
}

pub fn object(api_version: &str, kind: &str, key: &str, spec: Value) -> Value {
    let metadata = match key.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": key}),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// A CRD that stores anything, for a kind of another project.
pub fn open_crd(kind: Kind, name: &str, scope: &str) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap();
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = json!({
        "group": group, "scope": scope, "names": {"kind": name, "plural": kind.plural},
        "versions": [
            {"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}},
        ],
    });
    let name = format!("{}.{group}", kind.plural);
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, spec)
}

/// The name and OS image of each stream in a status.
pub fn streams(catalog: &Value) -> Vec<(&str, &str)> {
    let streams = items(&catalog["status"]["availableStreams"]);
    streams.map(|stream| (text(&stream["name"]), text(&stream["osImage"]))).collect()
}

pub fn message<'a>(object: &'a Value, type_: &str) -> &'a str {
    text(&condition(object, type_)["message"])
}

pub struct Cluster {
    pub plane: ControlPlane,
    pub api: Api,
}

impl Cluster {
    pub async fn installed(flags: &[&str]) -> Result<Self> {
        let plane = ControlPlane::start(Parts::ApiOnly).await?;
        let cluster = Self { api: plane.api().clone(), plane };
        cluster.install("apply", flags).await?;
        for crd in cluster.api.list(kind::CRD, "").await? {
            let established = |crd: &Value| condition(crd, "Established")["status"] == "True";
            cluster.api.wait_for(kind::CRD, name(&crd), established).await?;
        }
        Ok(cluster)
    }

    /// `osstream install FLAGS | kubectl VERB -f -`, where a warning counts as a failure.
    pub async fn install(&self, verb: &str, flags: &[&str]) -> Result<String> {
        let file = self.plane.dir().join("install.yaml");
        fs::write(&file, manifests(&[&["--namespace", NAMESPACE], flags].concat()).await?)?;
        self.kubectl(&[verb, "--warnings-as-errors", "-f", &file.to_string_lossy()]).await
    }

    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        stdout(Command::from(self.plane.kubectl()?).args(args).output().await?)
    }

    /// Runs a command as the administrator.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        stdout(osstream(args).env("KUBECONFIG", self.plane.kubeconfig()).output().await?)
    }

    pub async fn put_config_map(&self, namespace: &str, name: &str, data: Value) -> Result<Value> {
        let metadata = json!({"namespace": namespace, "name": name});
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        self.api.apply(&object).await
    }

    pub async fn put_pull_secret(&self, namespace: &str, config: &str) -> Result<Value> {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/dockerconfigjson",
            "metadata": {"namespace": namespace, "name": "pull"},
            "stringData": {".dockerconfigjson": config},
        });
        self.api.apply(&secret).await
    }

    /// Stores a registry's credentials and CA, and returns the `spec.registry` that names them.
    pub async fn access(&self, namespace: &str, registry: &Registry) -> Result<Value> {
        self.put_pull_secret(namespace, &registry.docker_config()).await?;
        self.put_config_map(namespace, "ca", json!({"ca-bundle.crt": registry.ca_pem()})).await?;
        Ok(json!({"pullSecret": {"name": "pull"}, "trustedCA": {"name": "ca"}}))
    }

    /// Waits for a condition with this reason, observed at the object's current generation.
    pub async fn wait(&self, kind: Kind, key: &str, type_: &str, reason: &str) -> Result<Value> {
        let reached = |object: &Value| {
            let (found, generation) = (condition(object, type_), &object["metadata"]["generation"]);
            found["reason"] == reason
                && found["observedGeneration"] == *generation
                && object["status"]["observedGeneration"] == *generation
        };
        self.api.wait_for(kind, key, reached).await.with_context(|| format!("{type_}: {reason}"))
    }

    pub async fn wait_for_streams(&self, wanted: &[(&str, &str)]) -> Result<Value> {
        self.api.wait_for(CLUSTER_CATALOG, "cluster", |catalog| streams(catalog) == wanted).await?;
        let published = self.api.get(OS_IMAGE_STREAM, "cluster").await?;
        assert_eq!(streams(&published), wanted);
        Ok(published)
    }

    pub async fn wait_for_event(&self, regarding: &str, type_: &str, reason: &str) -> Result<()> {
        eventually(reason, async || {
            let events = self.api.list(EVENT, "").await?;
            let is_it = |e: &Value| {
                e["regarding"]["name"] == regarding && e["type"] == type_ && e["reason"] == reason
            };
            ensure!(events.iter().any(is_it), "there are only {events:?}");
            Ok(())
        })
        .await
    }

    /// How many requests have tried to change an object of the catalog, or to record an Event.
    pub async fn writes(&self) -> Result<f64> {
        let groups = ["osstream.dev", "machineconfiguration.openshift.io", "events.k8s.io"];
        self.requests(&["POST", "PUT", "PATCH", "APPLY", "DELETE"], "group", &groups).await
    }

    /// How many requests the API server has counted with these verbs and values of a label.
    pub async fn requests(&self, verbs: &[&str], label: &str, values: &[&str]) -> Result<f64> {
        let metrics = self.api.text("/metrics").await?;
        let has = |line: &str, label, values: &[&str]| {
            values.iter().any(|value| line.contains(&format!("{label}=\"{value}\"")))
        };
        let requests = metrics.lines().filter(|line| {
            line.starts_with("apiserver_request_total{")
                && has(line, "verb", verbs)
                && has(line, label, values)
        });
        Ok(requests.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }

    /// Starts what the installed Deployment would, on a loopback port.
    pub async fn start_operator(&self, more: &[&str]) -> Result<Operator> {
        self.start_operator_in(NAMESPACE, more).await
    }

    pub async fn start_operator_in(&self, namespace: &str, more: &[&str]) -> Result<Operator> {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let deployment = self.api.get(kind::DEPLOYMENT, &format!("{namespace}/{OPERATOR}")).await?;
        let pod = &deployment["spec"]["template"]["spec"];
        let args = items(&pod["containers"][0]["args"]).map(text);
        let args: Vec<_> = args.filter(|arg| !arg.starts_with("--listen")).collect();
        let account = text(&pod["serviceAccountName"]);
        let kubeconfig = self.plane.service_account_kubeconfig(namespace, account).await?;

        let log = self
            .plane
            .dir()
            .join(format!("operator-{}.log", STARTED.fetch_add(1, Ordering::Relaxed)));
        let mut command = osstream(&args);
        command.arg("--listen=127.0.0.1:0").args(more).env("KUBECONFIG", kubeconfig);
        let child = command.stdout(Stdio::null()).stderr(File::create(&log)?).spawn()?;
        let mut operator = Operator { child, log, address: String::new() };
        let line = operator.wait_for_log("address=").await?;
        operator.address = line.rsplit('=').next().unwrap_or_default().to_owned();
        Ok(operator)
    }

    /// Stops an operator, and checks that it lacked no permission and showed no credential.
    pub async fn finish(&self, mut operator: Operator) -> Result<()> {
        assert!(operator.terminate().await?.success(), "{}", operator.log());
        let mut public = operator.log();
        assert!(!public.to_lowercase().contains("forbidden"), "{public}");
        for kind in [BOOTC_STREAM, CLUSTER_CATALOG, STREAM_CATALOG, POOL_IMAGE, EVENT] {
            public.push_str(&json!(self.api.list(kind, "").await?).to_string());
        }
        assert!(!public.contains(PASSWORD) && !public.contains(&login()));
        Ok(())
    }
}

pub struct Operator {
    child: Child,
    log: PathBuf,
    pub address: String,
}

impl Operator {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub async fn wait_for_log(&self, part: &str) -> Result<String> {
        eventually(part, async || {
            let log = self.log();
            let line = log.split_inclusive('\n').find(|l| l.contains(part) && l.ends_with('\n'));
            Ok(line.with_context(|| format!("the log is:\n{log}"))?.trim_end().to_owned())
        })
        .await
    }

    /// The whole response, from its status line on.
    pub async fn get(&self, path: &str) -> Result<String> {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).await?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        stream.read_to_string(&mut response).await?;
        Ok(response)
    }

    pub async fn wait_for(&self, path: &str, part: &str) -> Result<()> {
        eventually(part, async || {
            let response = self.get(path).await?;
            ensure!(response.contains(part), "{path} says:\n{response}");
            Ok(())
        })
        .await
    }

    /// Waits until a controller has reconciled at least this many times in all.
    pub async fn wait_for_reconciles(&self, controller: &str, at_least: u32) -> Result<u32> {
        let series =
            format!("osstream_reconciles_total{{controller=\"{controller}\",result=\"ok\"}} ");
        eventually(&series, async || {
            let metrics = self.get("/metrics").await?;
            let count = metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok());
            count.filter(|count| *count >= at_least).with_context(|| self.log())
        })
        .await
    }

    pub async fn exit(&mut self) -> Result<ExitStatus> {
        Ok(tokio::time::timeout(PATIENCE, self.child.wait()).await??)
    }

    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        let id = self.child.id().context("it has ended already")?;
        let signal = Command::new("/bin/sh").args(["-c", &format!("kill -s TERM {id}")]).status();
        ensure!(signal.await?.success());
        self.exit().await
    }
}
