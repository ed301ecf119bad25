//! What stories need of each kind of pool: how to make one, and how to make it go wrong.

mod config_pool;
mod karpenter;
mod machine_deployment;
mod node_pool;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use crate::cluster::Cluster;

/// The label, with the story's pool as its value, on every node of that pool and of the pools that
/// a move makes from it. Cluster API passes only a few domains on to nodes.
pub(crate) const STORY: &str = "node.cluster.x-k8s.io/osstream-story";

/// Every way to move the pools of this cluster.
pub(crate) async fn served_by(cluster: &Cluster) -> Result<Vec<Box<dyn Variant>>> {
    let mut variants = node_pool::variants(cluster).await?;
    // HyperShift's MachineDeployments are its own.
    if variants.is_empty() {
        variants.extend(machine_deployment::variants(cluster).await?);
    }
    variants.extend(config_pool::variants(cluster).await?);
    variants.extend(karpenter::variants(cluster).await?);
    Ok(variants)
}

/// What users can expect of a variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    SideBySide,
    /// The controller replaces the machines. There is no way back.
    RollingReplace,
    /// The controller reboots the machines. There is no way back, and no pause.
    RollingInPlace,
    /// The controller reboots the machines, behind a canary pool.
    InPlace,
}

impl Strategy {
    pub fn can_pause(self) -> bool {
        self != Self::RollingInPlace
    }

    pub fn can_roll_back(self) -> bool {
        matches!(self, Self::SideBySide | Self::InPlace)
    }

    pub fn keeps_machines(self) -> bool {
        matches!(self, Self::RollingInPlace | Self::InPlace)
    }
}

/// A kind of pool, moved with one strategy. `pool` is the name that a story chose for its pool, and
/// every object that the story or the move makes has it in its name.
#[async_trait(?Send)]
pub(crate) trait Variant {
    fn name(&self) -> &'static str;

    fn strategy(&self) -> Strategy;

    /// Whether a move can remove some of the old nodes and leave the others.
    fn can_shrink(&self) -> bool {
        self.strategy() == Strategy::SideBySide
    }

    /// Makes a pool on the old OS whose nodes have the label [`STORY`], and returns what commands
    /// call it. The caller waits for the nodes to be Ready, and for [`Self::check_settled`].
    async fn create(&self, cluster: &Cluster, pool: &str, size: usize) -> Result<String>;

    /// Deletes all that the story and the move made, in whatever state, and waits until it is gone.
    async fn delete(&self, cluster: &Cluster, pool: &str) -> Result<()>;

    /// The arguments of a plain `migrate`: the target, and the strategy with the waiver it needs.
    fn target(&self) -> String;

    fn is_on_target(&self, node: &Value) -> bool;

    /// The story's pool, and those that the move made from it, as they are now.
    async fn pools(&self, cluster: &Cluster, pool: &str) -> Result<Vec<Value>>;

    /// Fails while the controller has work left on those pools, or one is paused or degraded.
    async fn check_settled(&self, cluster: &Cluster, pool: &str) -> Result<()>;

    /// Changes the config of the story's pool, as a colleague might who knows nothing of the move.
    async fn change_config(&self, cluster: &Cluster, pool: &str) -> Result<()>;

    /// Fails unless every node has the config that [`Self::change_config`] wrote.
    async fn check_changed_config(&self, cluster: &Cluster, pool: &str) -> Result<()>;

    /// Makes the config of the nodes that have yet to reach the target invalid, or repairs it.
    /// Returns words of the controller's complaint, which osstream must quote.
    async fn break_config(&self, cluster: &Cluster, pool: &str, is_broken: bool) -> Result<String>;

    /// Arguments in place of [`Self::target`] with which no new machine joins, and words of the
    /// controller's reason.
    async fn unbootable_target(
        &self,
        _: &Cluster,
        _pool: &str,
    ) -> Result<Option<(String, String)>> {
        Ok(None)
    }

    /// The autoscaler's bounds, as this object of [`Self::pools`] has them.
    fn autoscaling(&self, _pool: &Value) -> Option<(u64, u64)> {
        None
    }

    /// False if this kind has no autoscaling.
    async fn autoscale(&self, _: &Cluster, _pool: &str, _bounds: (u64, u64)) -> Result<bool> {
        Ok(false)
    }

    /// Layers an image over the pool's OS, and waits until the nodes run it. Returns the arguments
    /// of a `migrate` back to the old OS, or `None` if this kind has no layers.
    async fn add_layer(&self, _: &Cluster, _pool: &str) -> Result<Option<String>> {
        Ok(None)
    }
}
