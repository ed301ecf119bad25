//! The hosted cluster that the tests start from, and what they ask of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use anyhow::{Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use osstream_lab::{Lab, Options, Recorder, Recording, eventually, kind};
use serde_json::{Value, json};

use crate::program::{self, Ran, Running};

/// Without the default soak, which lasts minutes.
pub const MIGRATE: &str = "migrate clusters/old --to rhel-10 --yes --soak 0s";
pub const CLONE: &str = "old-rhel-10";
pub const CORDONED_BY: &str = "osstream.dev/cordoned-by";
pub const NOTHING: [&str; 0] = [];
/// The ConfigMap and the Lease of the move of `old`.
const RECORD: &str = "clusters/osstream-old";

pub struct Cluster {
    recorder: Recorder,
    lab: Lab,
}

impl Deref for Cluster {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

/// Budgeted, unbudgeted, stateful and per-node workloads.
pub fn shop() -> Vec<Value> {
    [movable_shop(), vec![daemon_set("logs")]].concat()
}

/// For a test that holds the kubelets before the new nodes come: no drain begins while a
/// DaemonSet's pod on one of them is not ready.
pub fn movable_shop() -> Vec<Value> {
    vec![
        deployment("web", 4),
        budget("web", 1),
        stateful_set("db", 2),
        budget("db", 1),
        deployment("mailer", 2),
    ]
}

/// A pool that starts with `min` nodes.
pub fn autoscaled_pool(name: &str, min: usize, max: usize) -> Value {
    let spec = json!({"replicas": null, "autoScaling": {"min": min, "max": max}});
    merged(node_pool(name, 0), json!({"spec": spec}))
}

impl Cluster {
    /// The pool `old`, of two nodes, running the shop.
    pub async fn usual() -> Result<Self> {
        Self::start(Options::default(), &[node_pool("old", 2)], &shop()).await
    }

    pub async fn start(options: Options, pools: &[Value], workloads: &[Value]) -> Result<Self> {
        let lab = Lab::start(options).await?;
        for pool in pools {
            lab.add_pool(pool).await?;
        }
        lab.deploy(workloads).await?;
        Ok(Self { recorder: Recorder::start(lab.hosted()).await?, lab })
    }

    pub fn spawn(&self, line: &str) -> Result<Running> {
        program::start(self.management_plane(), line)
    }

    pub async fn run(&self, line: &str) -> Result<Ran> {
        self.spawn(line)?.end().await
    }

    /// What has happened so far. No test may see a budget exceeded, so that is checked here.
    pub async fn recording(&self) -> Result<Recording> {
        let recording = self.recorder.recording().await?;
        assert_eq!(recording.budgets_exceeded, NOTHING);
        Ok(recording)
    }

    /// Starts a new recording, for the next part of a test.
    pub async fn restart_recording(&mut self) -> Result<()> {
        self.hosted().wait_until_settled().await?;
        self.recording().await?;
        self.recorder = Recorder::start(self.hosted()).await?;
        Ok(())
    }

    /// The phase in the record of `old`; empty if there is no record.
    pub async fn phase(&self) -> Result<String> {
        let Some(map) = self.management().find(kind::CONFIG_MAP, RECORD).await? else {
            return Ok(String::new());
        };
        let record: Value = serde_json::from_str(text(&map["data"]["migration.json"]))?;
        Ok(text(&record["progress"]["phase"]).to_owned())
    }

    pub async fn reaches(&self, phase: &str) -> Result<()> {
        eventually(&format!("phase {phase}"), async || {
            let now = self.phase().await?;
            ensure!(now == phase, "it is {now:?}");
            Ok(())
        })
        .await
    }

    /// Waits until this many pods have been evicted since the recording began.
    pub async fn has_evicted(&self, pods: usize) -> Result<()> {
        eventually("evictions", async || {
            let removed = self.recording().await?.removed;
            ensure!(removed.len() >= pods, "only of {removed:?}");
            Ok(())
        })
        .await
    }

    pub async fn node_names(&self, pool: &str) -> Result<Vec<String>> {
        Ok(self.nodes_of(pool).await?.iter().map(|node| name(node).to_owned()).collect())
    }

    pub async fn cordoned(&self) -> Result<Vec<String>> {
        let nodes = self.hosted().list(kind::NODE, "").await?;
        Ok(nodes.iter().filter(|node| is_cordoned(node)).map(key).collect())
    }

    /// The pools that hold movable pods with these labels. A pod with no node counts as `""`.
    pub async fn pools_holding(&self, selector: &str) -> Result<Vec<String>> {
        let nodes = self.hosted().list(kind::NODE, "").await?;
        let pool_of = |pod: &Value| {
            let node = nodes.iter().find(|node| name(node) == node_of(pod));
            node.and_then(|node| label(node, POOL)).unwrap_or("").to_owned()
        };
        let pods = self.hosted().list(kind::POD, selector).await?;
        let pools: BTreeSet<_> = pods.iter().filter(|pod| is_movable(pod)).map(pool_of).collect();
        Ok(pools.into_iter().collect())
    }

    /// Right now, with no waiting: every pod is on `pool` and every workload is whole.
    pub async fn assert_running_on(&self, pool: &str, os: &str) -> Result<()> {
        assert_eq!(self.pools_holding("").await?, [pool]);
        for node in self.nodes_of(pool).await? {
            assert_eq!(os_of(&node), os, "{}", name(&node));
        }
        let pods = self.hosted().list(kind::POD, "").await?;
        for kind in [kind::DEPLOYMENT, kind::STATEFUL_SET] {
            for workload in self.hosted().list(kind, "").await? {
                let ready = pods.iter().filter(|pod| selects(&workload, pod) && is_ready(pod));
                assert_eq!(workload["spec"]["replicas"], ready.count(), "{}", key(&workload));
            }
        }
        self.recording().await.map(drop)
    }

    /// The move is over: only this pool is left, and no record, Lease, cordon or taint from
    /// osstream.
    pub async fn assert_only(&self, pool: &str, os: &str) -> Result<()> {
        assert_eq!(self.pool_names().await?, [pool]);
        self.assert_running_on(pool, os).await?;
        self.assert_no_trace().await
    }

    pub async fn assert_no_trace(&self) -> Result<()> {
        for kind in [kind::CONFIG_MAP, kind::LEASE] {
            let mut left: Vec<_> =
                self.management().list(kind, "").await?.iter().map(key).collect();
            left.retain(|key| key.contains("osstream") && !key.contains("osstream-report-"));
            assert_eq!(left, NOTHING, "{}", kind.plural);
        }
        for node in self.hosted().list(kind::NODE, "").await? {
            assert_eq!(annotation(&node, CORDONED_BY), None, "{}", name(&node));
            assert!(!node["spec"].to_string().contains("osstream"), "{}", node["spec"]);
        }
        Ok(())
    }

    /// Nothing was cordoned or evicted since the recording began, however briefly.
    pub async fn assert_undisturbed(&self) -> Result<()> {
        let recording = self.recording().await?;
        assert!(recording.cordoned.is_empty() && recording.removed.is_empty(), "{recording:?}");
        Ok(())
    }

    /// The pools as written, by UID, to compare before and after.
    pub async fn pool_specs(&self) -> Result<BTreeMap<String, Value>> {
        let pools = self.management().list(kind::NODE_POOL, "").await?;
        let written = |pool: &Value| json!([pool["metadata"]["generation"], pool["spec"]]);
        Ok(pools.iter().map(|pool| (uid(pool).to_owned(), written(pool))).collect())
    }

    /// A bound volume that only this node can reach, with the claim `apps/<name>`.
    pub async fn add_local_volume(&self, name: &str, node: &str) -> Result<()> {
        self.hosted()
            .apply_yaml(&format!(
                "
apiVersion: v1
kind: PersistentVolume
metadata: {{name: {name}}}
spec:
  capacity: {{storage: 1Gi}}
  accessModes: [ReadWriteOnce]
  local: {{path: /var/mnt/disk}}
  claimRef: {{namespace: apps, name: {name}}}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{namespace: apps, name: {name}}}
spec:
  volumeName: {name}
  accessModes: [ReadWriteOnce]
  resources: {{requests: {{storage: 1Gi}}}}
"
            ))
            .await?;
        let is_bound = |volume: &Value| volume["status"]["phase"] == "Bound";
        self.hosted().wait_for(kind::VOLUME, name, is_bound).await.map(drop)
    }

    pub async fn remove_volume(&self, name: &str) -> Result<()> {
        self.hosted().delete(kind::CLAIM, &format!("{APPS}/{name}")).await?;
        self.hosted().delete(kind::VOLUME, name).await?;
        self.hosted().wait_until_gone(kind::VOLUME, name).await
    }
}
