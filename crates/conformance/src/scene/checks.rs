//! What must be true of the cluster when a story ends.

use anyhow::{Context, Result, ensure};
use osstream_lab::object::{is_cordoned, is_deleting, is_ready, key, name, selects};
use osstream_lab::{Recording, kind};

use super::{NAMESPACE, Scene};

/// Where a DaemonSet's pod names its node.
const DAEMON_NODE: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
                           /nodeSelectorTerms/0/matchFields/0/values/0";

impl Scene<'_> {
    /// What has happened to the story's workloads since they were deployed.
    pub async fn recording(&self) -> Result<Recording> {
        let recorder = self.recorder.as_ref().context("the story has no workloads")?;
        let mut recording = recorder.recording().await?;
        recording.removed.retain(|pod| pod.starts_with(NAMESPACE));
        recording.budgets_exceeded.retain(|budget| budget.starts_with(NAMESPACE));
        recording.availability.retain(|workload, _| workload.starts_with(NAMESPACE));
        Ok(recording)
    }

    /// Fails if a budget was exceeded, or a workload had no ready pod.
    pub async fn require_no_outage(&self) -> Result<()> {
        let Recording { budgets_exceeded, mut availability, .. } = self.recording().await?;
        ensure!(budgets_exceeded.is_empty(), "a budget was exceeded: {budgets_exceeded:?}");
        availability.retain(|_, availability| availability.lowest == 0);
        ensure!(availability.is_empty(), "workloads went down: {availability:?}");
        Ok(())
    }

    pub async fn require_undisturbed(&self) -> Result<()> {
        let Recording { cordoned, removed, .. } = self.recording().await?;
        ensure!(cordoned.is_empty() && removed.is_empty(), "it drained {cordoned:?}: {removed:?}");
        Ok(())
    }

    /// The move is over, with no outage, and one pool of the first size is left, on the target or
    /// on the old OS.
    pub async fn require_end(&self, is_on_target: bool) -> Result<()> {
        let other = self.nodes_on(!is_on_target).await?;
        // A Node object may outlast its Machine by a moment, but a machine that is kept may not
        // change its OS after the command has ended.
        let other: Vec<_> = other.iter().map(name).collect();
        ensure!(other.is_empty() || !self.strategy.keeps_machines(), "{other:?} are left behind");
        self.require_no_trace().await?;
        self.wait_for_nodes(is_on_target).await?;
        let pools = self.variant.pools(self.cluster, &self.pool).await?;
        ensure!(
            pools.len() == 1,
            "these pools are left: {:?}",
            Vec::from_iter(pools.iter().map(name))
        );
        self.cluster.eventually("the workloads", async || self.check_whole().await).await?;
        self.require_no_outage().await
    }

    /// No record, Lease, taint, label, surged pod or temporary budget of osstream's is left.
    pub async fn require_no_trace(&self) -> Result<()> {
        ensure!(self.records().await?.is_empty(), "the record is left");
        for lease in self.cluster.pools.list(kind::LEASE, "").await? {
            ensure!(!self.is_named_by_osstream(name(&lease)), "Lease {} is left", key(&lease));
        }
        for budget in self.cluster.nodes.list(kind::BUDGET, "").await? {
            ensure!(!name(&budget).starts_with("osstream-"), "budget {} is left", key(&budget));
        }
        for object in [self.nodes().await?, self.own(kind::POD).await?].concat() {
            let metadata = &object["metadata"];
            for part in [&metadata["labels"], &metadata["annotations"], &object["spec"]["taints"]] {
                let is_marked = part.to_string().contains("\"osstream.dev/");
                let is_leaving = is_deleting(&object) || is_cordoned(&object);
                ensure!(!is_marked || is_leaving, "{} keeps {part}", key(&object));
            }
        }
        Ok(())
    }

    /// Waits until the pool has just its number of nodes, all Ready and schedulable.
    pub async fn wait_for_nodes(&self, are_on_target: bool) -> Result<()> {
        let probe = async || {
            let nodes = self.nodes().await?;
            ensure!(nodes.len() == self.size, "there are {}, not {}", nodes.len(), self.size);
            for node in &nodes {
                let annotations = &node["metadata"]["annotations"];
                ensure!(is_ready(node), "{} is not ready", name(node));
                ensure!(!is_cordoned(node), "{} is cordoned, and has {annotations}", name(node));
                let is_there = self.variant.is_on_target(node) == are_on_target;
                ensure!(is_there, "{} runs the other OS", name(node));
            }
            self.variant.check_settled(self.cluster, &self.pool).await
        };
        self.cluster.eventually("the pool's nodes", probe).await
    }

    /// Fails unless every workload has just its pods, all ready, and the budget has counted them.
    pub(super) async fn check_whole(&self) -> Result<()> {
        let (mut pods, nodes) = (self.own(kind::POD).await?, self.nodes().await?);
        // A DaemonSet may make a pod for a node that has just been deleted. It learns of that only
        // at its next change.
        pods.retain(|pod| {
            let node = pod.pointer(DAEMON_NODE);
            node.is_none_or(|wanted| nodes.iter().any(|node| wanted == name(node)))
        });
        for pod in &pods {
            ensure!(is_ready(pod), "pod {} is not ready: {}", name(pod), pod["status"]);
        }
        for kind in [kind::DEPLOYMENT, kind::DAEMON_SET, kind::BUDGET] {
            for object in self.own(kind).await? {
                let wanted = match kind {
                    kind::DEPLOYMENT => object["spec"]["replicas"].clone(),
                    kind::BUDGET => object["status"]["currentHealthy"].clone(),
                    _ => nodes.len().into(),
                };
                let count = pods.iter().filter(|pod| selects(&object, pod)).count();
                ensure!(wanted == count, "{} {}: {count} of {wanted}", kind.plural, name(&object));
            }
        }
        Ok(())
    }
}
