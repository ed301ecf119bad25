//! A control plane with workloads on old nodes and room on new ones, and what a drain costs it.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use kube::runtime::watcher::Event;
use osstream_lab::manifest::{self, APPS, RHEL_9, RHEL_10};
use osstream_lab::object::{key, name, node_of};
use osstream_lab::{ControlPlane, Kubelets, PATIENCE, Parts, Recorder, Recording, kind};
use serde_json::{Value, json};
use tokio::process::Command;

const NODES: usize = 20;
const POD_START: Duration = Duration::from_secs(1);
/// The unit of times in `/proc`, on every architecture that Kubernetes runs on.
const TICKS_PER_SECOND: f64 = 100.0;
/// The servers and stand-ins are exempt from flow control, so this counts the tool's requests alone.
const TOOLS_REQUESTS: &str = "apiserver_flowcontrol_dispatched_requests_total";
const TOOLS_FLOW: &str = r#"flow_schema="global-default""#;

pub struct Cluster {
    /// The kubeconfig of a user who may do everything, but is subject to flow control as people
    /// are.
    pub kubeconfig: PathBuf,
    _kubelets: Kubelets,
    plane: ControlPlane,
}

pub struct Run {
    pub seconds: f64,
    pub requests: f64,
    /// The fewest ready pods that any workload had.
    pub lowest: usize,
    evictions: f64,
    refused: f64,
    cpu_seconds: Vec<(String, f64)>,
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seconds, requests, evictions, refused, .. } = self;
        write!(f, "{seconds:.1} s, {requests} requests, {evictions} evictions, {refused} refused")?;
        let each = self.cpu_seconds.iter().map(|(name, seconds)| format!("{name} {seconds:.1}"));
        write!(f, "\n    CPU seconds: {}", each.collect::<Vec<_>>().join(", "))
    }
}

pub fn node_names(pool: &str) -> impl Iterator<Item = String> {
    (0..NODES).map(move |index| format!("{pool}-{index:02}"))
}

pub async fn stdout(mut command: Command) -> Result<String> {
    let output = command.output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

impl Cluster {
    /// Each wave of objects settles before the next. The new nodes come last, so that every pod
    /// starts on an old one.
    pub async fn start(waves: &[impl AsRef<[Value]>]) -> Result<Self> {
        let plane = ControlPlane::start(Parts::Full).await?;
        let api = plane.api();
        let kubelets = Kubelets::start(api, POD_START);
        api.apply(&manifest::namespace(APPS)).await?;
        for node in node_names("old") {
            api.create(&manifest::node(&node, "old", RHEL_9)).await?;
        }
        for wave in waves {
            for object in wave.as_ref() {
                api.apply(object).await?;
            }
            api.wait_until_settled().await?;
        }
        for node in node_names("new") {
            api.create(&manifest::node(&node, "new", RHEL_10)).await?;
        }
        let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        let kubeconfig = plane.user_kubeconfig("drainer", &everything).await?;
        Ok(Self { kubeconfig, _kubelets: kubelets, plane })
    }

    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        let mut kubectl = Command::from(self.plane.kubectl()?);
        kubectl.args(args).env("KUBECONFIG", &self.kubeconfig);
        stdout(kubectl).await
    }

    /// Timed until the old nodes are empty and every pod is ready.
    pub async fn time(&self, drain: impl Future<Output = Result<()>>) -> Result<Run> {
        let api = self.plane.api();
        let recorder = Recorder::start(api).await?;
        let earlier = api.metrics().await?.sum(TOOLS_REQUESTS, &[TOOLS_FLOW]);
        let (cpu_before, start) = (self.cpu_seconds().await, Instant::now());
        drain.await?;
        api.wait_until_settled().await?;
        let (seconds, mut cpu_seconds) = (start.elapsed().as_secs_f64(), self.cpu_seconds().await);
        cpu_seconds.iter_mut().zip(cpu_before).for_each(|(after, before)| after.1 -= before.1);

        let pods = api.list(kind::POD, "").await?;
        ensure!(pods.iter().all(|pod| node_of(pod).starts_with("new-")), "pods were left behind");
        let Recording { budgets_exceeded: exceeded, availability, .. } =
            recorder.recording().await?;
        ensure!(exceeded.is_empty(), "budgets were exceeded: {exceeded:#?}");
        let metrics = api.metrics().await?;
        let evictions =
            |code| metrics.sum("apiserver_request_total", &[r#"subresource="eviction""#, code]);
        Ok(Run {
            seconds,
            lowest: availability.values().map(|it| it.lowest).min().unwrap_or(0),
            requests: metrics.sum(TOOLS_REQUESTS, &[TOOLS_FLOW]) - earlier,
            evictions: evictions(""),
            refused: evictions(r#"code="429""#),
            cpu_seconds,
        })
    }

    /// Empty where there is no `/proc`.
    async fn cpu_seconds(&self) -> Vec<(String, f64)> {
        // The fields after the name, from the state on: a process's own time, then that of the
        // children that it has waited for, which here are the tool.
        let (own, children) = (11, 13);
        let read = |pid: u32, field: usize| {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            let fields = stat.rsplit(") ").next()?.split(' ').skip(field).take(2);
            let ticks: f64 = fields.filter_map(|ticks| ticks.parse::<f64>().ok()).sum();
            Some(ticks / TICKS_PER_SECOND)
        };
        let servers = self.plane.processes().await.into_iter().map(|(name, pid)| (name, pid, own));
        let this = std::process::id();
        (servers.chain([("stand-ins".into(), this, own), ("the tool".into(), this, children)]))
            .filter_map(|(name, pid, field)| Some((name, read(pid, field)?)))
            .collect()
    }

    /// Evicts a workload's pods in turn, and times each until its budget allows the next.
    pub async fn probe(&self, workload: &str, cycles: usize) -> Result<Vec<Duration>> {
        let api = self.plane.api();
        let mut allows = api.watch(kind::BUDGET).filter_map(|event| {
            std::future::ready(match event {
                Event::InitApply(budget) | Event::Apply(budget) if name(&budget) == workload => {
                    Some(budget["status"]["disruptionsAllowed"] != 0)
                }
                _ => None,
            })
        });
        let mut until_it_allows = async |wanted: bool| {
            let seen = allows.by_ref().any(|allows| std::future::ready(allows == wanted));
            tokio::time::timeout(PATIENCE, seen).await.context("the budget stood still")
        };
        until_it_allows(true).await?;
        let mut timed = Vec::new();
        for pod in api.list(kind::POD, &format!("app={workload}")).await?.iter().take(cycles) {
            let start = Instant::now();
            ensure!(api.evict(&key(pod)).await?, "the budget refused {}", key(pod));
            until_it_allows(false).await?;
            until_it_allows(true).await?;
            timed.push(start.elapsed());
        }
        Ok(timed)
    }
}
