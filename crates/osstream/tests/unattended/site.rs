//! The operator on a lab, Migrations for it, and the record.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use osstream_lab::{Api, Kind, Options, eventually, kind};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::cluster::*;
use crate::program::Running;

pub const MIGRATION: Kind = Kind::new("osstream.dev/v1alpha1", "migrations");
pub const ACCOUNT: &str = "osstream-migrator";
pub const RECORD: &str = "clusters/osstream-old";
/// The Migration of most tests.
pub const MOVE: &str = "clusters/move";
const EVENT: Kind = Kind::new("events.k8s.io/v1", "events");
const OPERATOR: &str = "osstream-operator";
const HOME: &str = "osstream-system";

pub fn migration(name: &str, spec: Value) -> Value {
    let least =
        json!({"pools": ["old"], "to": "rhel-10", "serviceAccountName": ACCOUNT, "soak": "0s"});
    json!({
        "apiVersion": MIGRATION.api_version, "kind": "Migration",
        "metadata": {"namespace": CLUSTERS, "name": name}, "spec": merged(least, spec),
    })
}

pub fn message(migration: &Value) -> &str {
    text(&migration["status"]["message"])
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

pub async fn http_get(port: u16, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    Ok(response)
}

/// The first block of YAML in the manual that holds these words, so that the manual is tested too.
pub fn from_the_manual(words: &str) -> Result<&'static str> {
    let manual = include_str!("../../../../docs/migration-resource.md");
    let mut blocks = manual.split("```").filter_map(|block| block.strip_prefix("yaml\n"));
    blocks.find(|block| block.contains(words)).context("the manual has no such block")
}

pub struct Operator {
    pub process: Running,
    pub port: u16,
}

impl Cluster {
    /// The pool `old`, with a budgeted Deployment on each of its nodes.
    pub async fn small(nodes: usize) -> Result<Self> {
        let workloads = [deployment("web", 2 * nodes), budget("web", 1)];
        Self::start(Options::default(), &[node_pool("old", nodes)], &workloads).await
    }

    /// Installs the operator but for its pods, and returns their command line.
    pub async fn install(&self, flags: &str) -> Result<String> {
        let printed = Command::new(env!("CARGO_BIN_EXE_osstream"))
            .arg("install")
            .args(flags.split_whitespace())
            .output()
            .await?;
        let printed = String::from_utf8(printed.stdout)?;
        let mut line = String::new();
        for object in serde_saphyr::from_multiple::<Value>(&printed)? {
            if object["kind"] == "Deployment" {
                let args = items(&object["spec"]["template"]["spec"]["containers"][0]["args"]);
                let args: Vec<_> = args.map(text).filter(|a| !a.starts_with("--listen")).collect();
                line = args.join(" ");
            } else {
                self.management().apply(&object).await?;
            }
        }
        self.management().apply_yaml(from_the_manual("kind: ServiceAccount")?).await?;
        Ok(line)
    }

    /// Installs as the manual says, with these URLs allowed beside the hosted cluster's.
    pub async fn install_for(&self, urls: &[&str]) -> Result<String> {
        let urls = urls.iter().copied().chain([self.hosted_plane().url()]);
        let flags: String = urls.map(|url| format!(" --allow-url {url}")).collect();
        self.install(&format!("--migration-namespace {CLUSTERS}{flags}")).await
    }

    /// Starts the operator with the rights that `install` gave it, and no more.
    pub async fn operator(&self, line: &str) -> Result<Operator> {
        let kubeconfig = self.management_plane().service_account_kubeconfig(HOME, OPERATOR).await?;
        let (kubeconfig, port) = (kubeconfig.display(), free_port()?);
        let line = format!("{line} --kubeconfig {kubeconfig} --listen 127.0.0.1:{port}");
        let mut process = self.spawn(&line)?;
        process.until_it_says("lead").await?;
        Ok(Operator { process, port })
    }

    pub async fn user(&self, name: &str, rules: Value) -> Result<Api> {
        Api::connect(&self.management_plane().user_kubeconfig(name, &rules).await?).await
    }

    /// Waits for a status that has observed the current generation.
    pub async fn wait_until(&self, key: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let is_current =
            |m: &Value| m["status"]["observedGeneration"] == m["metadata"]["generation"];
        self.management().wait_for(MIGRATION, key, |m| is_current(m) && holds(m)).await
    }

    pub async fn becomes(&self, key: &str, phase: &str) -> Result<Value> {
        let reached = self.wait_until(key, |m| m["status"]["phase"] == phase).await;
        reached.with_context(|| format!("waiting for {phase}"))
    }

    pub async fn says(&self, key: &str, words: &str) -> Result<Value> {
        let said = self.wait_until(key, |m| message(m).contains(words)).await;
        said.with_context(|| format!("waiting for {words:?}"))
    }

    /// Waits until the Migration has ended, and the operator has removed its records and its
    /// finalizer.
    pub async fn ends(&self, key: &str, phase: &str) -> Result<Value> {
        self.becomes(key, phase).await?;
        self.wait_until(key, |m| m["metadata"]["finalizers"].is_null()).await
    }

    pub async fn edit(&self, key: &str, spec: Value) -> Result<Value> {
        self.management().patch(MIGRATION, key, &json!({"spec": spec})).await
    }

    pub async fn has_event(&self, reason: &str) -> Result<Value> {
        eventually(reason, async || {
            let events = self.management().list(EVENT, "").await?;
            let is_it = |e: &Value| e["regarding"]["kind"] == "Migration" && e["reason"] == reason;
            events.into_iter().find(is_it).context("there is no such Event")
        })
        .await
    }

    pub async fn events(&self) -> Result<String> {
        Ok(json!(self.management().list(EVENT, "").await?).to_string())
    }

    pub async fn kubectl(&self, line: &str) -> Result<String> {
        let mut command = Command::from(self.management_plane().kubectl()?);
        let output = command.args(line.split_whitespace()).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub async fn record(&self) -> Result<Value> {
        let stored = self.management().get(kind::CONFIG_MAP, RECORD).await?;
        Ok(serde_json::from_str(text(&stored["data"]["migration.json"]))?)
    }

    pub async fn reaches_step(&self, stage: u32, step: &str) -> Result<()> {
        eventually(step, async || {
            let now = self.record().await?["progress"]["stage"].take();
            ensure!(now["number"] == stage && now["step"] == step, "it is at {now}");
            Ok(())
        })
        .await
    }

    /// Kills the driver and frees its Lease. The tests of attended moves cover waiting for it to
    /// expire.
    pub async fn kill(&self, driver: Running) -> Result<()> {
        driver.stop(crate::program::Signal::Kill).await?.fails();
        self.management().delete(kind::LEASE, RECORD).await
    }

    /// Writes a policy file, and returns the option that names it.
    pub fn policy(&self, policy: Value) -> Result<&'static str> {
        std::fs::write(self.management_plane().dir().join("policy.json"), policy.to_string())?;
        Ok("--policy policy.json")
    }

    pub async fn put_secret(&self, name: &str, data: Value) -> Result<Value> {
        let metadata = json!({"namespace": CLUSTERS, "name": name});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        self.management().apply(&secret).await
    }

    /// Only these pools are left, with no record, cordon or taint from osstream.
    pub async fn assert_left_with(&self, pools: &[&str]) -> Result<()> {
        assert_eq!(self.pool_names().await?, pools);
        assert_eq!(self.cordoned().await?, NOTHING);
        let records = self.management().list(kind::CONFIG_MAP, "osstream.dev/migration").await?;
        assert_eq!(records.iter().map(key).collect::<Vec<_>>(), NOTHING);
        for node in self.hosted().list(kind::NODE, "").await? {
            assert!(!node["spec"].to_string().contains("osstream"), "{}", node["spec"]);
        }
        self.hosted().wait_until_settled().await
    }
}
