//! A real API server that holds a large cluster: `plan` beside `kubectl get pods`, then the
//! operator, idle and with a Migration.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use osstream_lab::manifest::{self, CLUSTER_NAME, CLUSTERS};
use osstream_lab::object::{self, text};
use osstream_lab::registry::digest_of;
use osstream_lab::{Api, ControlPlane, Crds, HyperShift, Kind, Parts, eventually};
use serde_json::{Value, json};
use tokio::process::Command;

use super::generated::{Cluster, POOL};
use super::plan;
use super::targets::Targets;
use super::timing::{fastest, print_table};

const MOST_OPERATOR_MEBIBYTES: f64 = 100.0;
const RUNS: usize = 3;
const CONCURRENT_WRITES: usize = 16;
/// `SETTLING` covers the operator's first writes. `IDLE_PERIOD` is long enough for a watch to be
/// renewed and for all periodic work to recur.
const SETTLING: Duration = Duration::from_secs(15);
const IDLE_PERIOD: Duration = Duration::from_secs(65);

const MIGRATION: Kind = Kind::new("osstream.dev/v1alpha1", "migrations");
const CONFIG_POOL: Kind = Kind::new("machineconfiguration.openshift.io/v1", "machineconfigpools");
/// The pool then takes its image from a ConfigMap, and no registry is needed.
const NO_STREAMS: &str = "--feature-gates=OSStreams=false";
const CONFIG_NODE: Kind = Kind::new(CONFIG_POOL.api_version, "machineconfignodes");
const ACCOUNT: &str = "migrator";

#[derive(clap::Args)]
pub struct Options {
    /// Nodes, with 30 pods each
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(20..))]
    nodes: u32,
    /// Leave the cluster running afterwards, until Ctrl-C
    #[arg(long)]
    stay: bool,
}

pub async fn run(osstream: &Path, options: &Options) -> Result<()> {
    let cluster = Cluster::usual(options.nodes as usize, false);
    eprintln!("Loading {cluster}");
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    load(&plane, cluster).await?;
    println!("{cluster}\n");

    let mut targets = Targets::default();
    let measured = async {
        plan_beside_kubectl(osstream, &plane, &mut targets).await?;
        operator(osstream, &plane, cluster, &mut targets).await
    };
    let measured = measured.await;
    if options.stay {
        println!("export KUBECONFIG={:?}", plane.kubeconfig());
        tokio::signal::ctrl_c().await?;
    }
    measured.and(targets.verdict())
}

async fn load(plane: &ControlPlane, cluster: Cluster) -> Result<()> {
    let api = plane.api();
    // Started only to install its CRDs and its HostedCluster. The nodes are created here, and no
    // new one ever joins.
    drop(HyperShift::start(api, plane, &Crds::default()).await?);
    let mut pool = cluster.pool();
    pool["spec"] = manifest::node_pool(POOL, cluster.nodes)["spec"].take();
    let mut namespaces: Vec<_> =
        cluster.applications().map(|each| object::namespace(&each).to_owned()).collect();
    namespaces.dedup();
    for namespace in namespaces {
        api.create(&manifest::namespace(&namespace)).await?;
    }
    let objects = [pool].into_iter().chain(cluster.node_objects()).chain(cluster.applications());
    let create = async |mut object: Value| {
        for assigned in ["uid", "resourceVersion", "managedFields"] {
            object["metadata"][assigned] = Value::Null;
        }
        api.create(&object).await.map(drop)
    };
    futures::stream::iter(objects)
        .map(create)
        .buffer_unordered(CONCURRENT_WRITES)
        .try_collect()
        .await
}

async fn plan_beside_kubectl(
    osstream: &Path,
    plane: &ControlPlane,
    targets: &mut Targets,
) -> Result<()> {
    let (api, output) = (plane.api(), plane.dir().join("output"));
    let pod_lists = async || {
        let labels = [r#"resource="pods""#, r#"verb="LIST""#];
        anyhow::Ok(api.metrics().await?.sum("apiserver_request_total", &labels))
    };
    let earlier = pod_lists().await?;
    let ours = fastest(
        plan::command(osstream).arg("--kubeconfig").arg(plane.kubeconfig()),
        &output,
        RUNS,
    )?;
    plan::require_rehearsed(&output)?;
    let pages = (pod_lists().await? - earlier) / RUNS as f64;
    let peer = fastest(plane.kubectl()?.args(["get", "pods", "-A", "-o", "json"]), &output, RUNS)?;
    print_table(&[("osstream plan", &ours), ("kubectl get pods -A -o json", &peer)]);
    targets.at_most("share of kubectl's time", ours.seconds / peer.seconds, 1.0);
    targets.at_least("pages of pods", pages, 2.0);
    Ok(())
}

async fn operator(
    osstream: &Path,
    plane: &ControlPlane,
    cluster: Cluster,
    targets: &mut Targets,
) -> Result<()> {
    let api = plane.api();
    install(osstream, plane).await?;
    let kubeconfig =
        plane.service_account_kubeconfig("osstream-system", "osstream-operator").await?;
    let log = std::fs::File::create(plane.dir().join("operator.log"))?;
    let mut operator = Command::new(osstream);
    operator.args(["operator", "--listen=127.0.0.1:0", "--allow-url", plane.url(), NO_STREAMS]);
    operator.env("KUBECONFIG", kubeconfig).stdout(Stdio::null()).stderr(log).kill_on_drop(true);
    let operator = operator.spawn()?;
    let pid = operator.id().context("the operator has ended")?;

    eventually("a MachineConfigNode for each node", async || {
        ensure!(api.list(CONFIG_NODE, "").await?.len() == cluster.nodes);
        Ok(())
    })
    .await?;
    check_idle("idle", api, pid, targets).await?;

    api.create(&json!({
        "apiVersion": MIGRATION.api_version, "kind": "Migration",
        "metadata": {"namespace": CLUSTERS, "name": CLUSTER_NAME},
        "spec": {"pools": [POOL], "to": "rhel-10", "serviceAccountName": ACCOUNT},
    }))
    .await?;
    let clone = format!("{CLUSTERS}/{POOL}-rhel-10");
    eventually("the Migration to begin", async || {
        let migration = api.get(MIGRATION, &format!("{CLUSTERS}/{CLUSTER_NAME}")).await?;
        let has_begun = api.find(osstream_lab::kind::NODE_POOL, &clone).await?.is_some();
        ensure!(has_begun, "{}", text(&migration["status"]["message"]));
        Ok(())
    })
    .await?;
    check_idle("with a Migration that waits for its nodes", api, pid, targets).await
}

/// Installs the operator with one pool of all nodes, so that every controller that needs no
/// registry has work.
async fn install(osstream: &Path, plane: &ControlPlane) -> Result<()> {
    let mut install = Command::new(osstream);
    install.args(["install", "--standalone", "--migration-namespace", CLUSTERS, NO_STREAMS]);
    let api = plane.api();
    api.apply_yaml(&String::from_utf8(install.output().await?.stdout)?).await?;
    api.apply_yaml(&format!(
        "
apiVersion: v1
kind: ServiceAccount
metadata: {{namespace: {CLUSTERS}, name: {ACCOUNT}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: {ACCOUNT}}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
subjects: [{{kind: ServiceAccount, namespace: {CLUSTERS}, name: {ACCOUNT}}}]
---
apiVersion: v1
kind: Namespace
metadata: {{name: openshift-machine-config-operator}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{namespace: openshift-machine-config-operator, name: machine-config-osimageurl}}
data: {{baseOSContainerImage: 'registry.example.com/os@{}'}}
",
        digest_of(b"os")
    ))
    .await?;
    let config = json!({
        "apiVersion": CONFIG_POOL.api_version, "kind": "MachineConfig",
        "metadata": {"name": "00-worker", "labels": {"role": "worker"}},
        "spec": {"config": {"ignition": {"version": "3.5.0"}}},
    });
    eventually("the config's kind", async || api.apply(&config).await).await?;
    let pool = json!({
        "apiVersion": CONFIG_POOL.api_version, "kind": "MachineConfigPool",
        "metadata": {"name": "worker"},
        "spec": {
            "nodeSelector": {"matchLabels": {"node-role.kubernetes.io/worker": ""}},
            "machineConfigSelector": {"matchLabels": {"role": "worker"}},
        },
    });
    eventually("the pool's admission", async || api.apply(&pool).await).await.map(drop)
}

async fn check_idle(when: &str, api: &Api, pid: u32, targets: &mut Targets) -> Result<()> {
    // Lease renewals and access reviews do not count: the first only show that the holder is alive,
    // and the second store nothing.
    let writes = async || {
        let metrics = api.metrics().await?;
        let of = |resource: &str| -> f64 {
            let verbs = ["POST", "PUT", "PATCH", "APPLY", "DELETE"].into_iter();
            verbs
                .map(|verb| format!("verb=\"{verb}\""))
                .map(|verb| metrics.sum("apiserver_request_total", &[&verb, resource]))
                .sum()
        };
        anyhow::Ok(of("") - of(r#"resource="leases""#) - of(r#"group="authorization.k8s.io""#))
    };
    tokio::time::sleep(SETTLING).await;
    let earlier = writes().await?;
    tokio::time::sleep(IDLE_PERIOD).await;
    let written = writes().await? - earlier;
    targets.at_most(&format!("the operator {when}, writes in {IDLE_PERIOD:?}"), written, 0.0);

    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = peak.context("the operator has ended")?.trim().parse::<f64>()? / 1024.0;
    targets.at_most(&format!("the operator {when}, peak MiB"), peak, MOST_OPERATOR_MEBIBYTES);
    Ok(())
}
