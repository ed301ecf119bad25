//! What these tests add to the usual cluster.

use anyhow::{Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use osstream_lab::{CRASHES, Options, START_SECONDS, eventually, kind};
use serde_json::{Value, json};

pub use crate::cluster::{CLONE, Cluster, NOTHING};

/// With no soak.
pub const MIGRATE: &str = "migrate old --to rhel-10 --yes --soak 0s";
pub const DRAIN: &str = "drain -l hypershift.openshift.io/nodePool=old --yes";
/// Part of the `osImage` of the new nodes.
pub const NEW_OS: &str = "CoreOS 10.2";
const SURGED: &str = "osstream.dev/surged";

pub fn crashing_on_new_os(workload: Value) -> Value {
    with_pod_annotations(workload, json!({CRASHES: NEW_OS}))
}

/// Its pods take long enough to start that two disruptions at about the same time overlap.
pub fn slow(workload: Value) -> Value {
    with_pod_annotations(workload, json!({START_SECONDS: "2"}))
}

impl Cluster {
    /// The pool `old`, of two nodes, running these.
    pub async fn running(workloads: &[Value]) -> Result<Self> {
        Self::start(Options::default(), &[node_pool("old", 2)], workloads).await
    }

    /// Like `running`, with the empty pool `spare` for a drain to use.
    pub async fn with_spare_pool(workloads: &[Value]) -> Result<Self> {
        let cluster = Self::running(workloads).await?;
        cluster.add_pool(&node_pool("spare", 2)).await?;
        Ok(cluster)
    }

    /// A `migrate` with a short soak. The option `--soak` would also ask for stages.
    pub fn migrate_with_soak(&self, seconds: u32) -> Result<String> {
        let policy = format!("soak: {seconds}s");
        std::fs::write(self.management_plane().dir().join("soak.yaml"), policy)?;
        Ok("migrate old --to rhel-10 --yes --policy soak.yaml".into())
    }

    pub async fn pods_of(&self, app: &str) -> Result<Vec<Value>> {
        self.hosted().list(kind::POD, &format!("app={app}")).await
    }

    /// Sets or removes annotations on the pods that an app has now.
    pub async fn annotate_pods(&self, app: &str, annotations: Value) -> Result<()> {
        let patch = json!({"metadata": {"annotations": annotations}});
        for pod in self.pods_of(app).await? {
            self.hosted().patch(kind::POD, &key(&pod), &patch).await?;
        }
        Ok(())
    }

    pub async fn has_pods(&self, app: &str, count: usize) -> Result<()> {
        eventually(&format!("{count} pods of {app}"), async || {
            let pods = self.pods_of(app).await?.len();
            ensure!(pods == count, "there are {pods}");
            Ok(())
        })
        .await
    }

    /// The fewest ready pods that a workload in `apps` has had since the recording began.
    pub async fn lowest(&self, app: &str) -> Result<usize> {
        Ok(self.recording().await?.availability[&format!("{APPS}/{app}")].lowest)
    }

    /// No pod is out of its ReplicaSet, and no temporary PodDisruptionBudget is left.
    pub async fn assert_no_surge_left(&self) -> Result<()> {
        self.assert_no_surge_left_but_budgets(&NOTHING).await
    }

    pub async fn assert_no_surge_left_but_budgets(&self, kept: &[&str]) -> Result<()> {
        for pod in self.hosted().list(kind::POD, "").await? {
            let is_surged = annotation(&pod, SURGED).is_some() || controller_of(&pod).is_none();
            assert!(!is_surged || is_deleting(&pod), "{}", pod["metadata"]);
        }
        let budgets = self.hosted().list(kind::BUDGET, "").await?;
        let ours = budgets.iter().map(name).filter(|name| name.starts_with("osstream"));
        assert_eq!(ours.collect::<Vec<_>>(), kept);
        Ok(())
    }
}
