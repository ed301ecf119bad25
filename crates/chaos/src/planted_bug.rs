//! Bugs planted on purpose, to prove that the checker catches them. Each makes the engine appear to
//! misbehave.

use std::sync::Arc;

use osstream_core::migration::{Action, Configure, Outcome, PoolChange, Removal, RemovalMethod};
use osstream_core::model::{Change, Object};
use osstream_sim::Store;

use crate::checker::{Artifact, written_by};
use crate::cluster::Cluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlantedBug {
    /// An eviction takes all of the pod's siblings that the API server lets go.
    GreedyEviction,
    /// An eviction under a budget deletes the pod's siblings, which consults no budget.
    BypassedBudget,
    /// A pod is evicted where its replacement was to start first.
    SkippedSurge,
    /// A crashing pod is left where it is, and its eviction reported as done.
    SkippedRestore,
    /// A failed node is reported as asked for its earlier config, but is not.
    SkippedRecall,
    /// Drivers never see a node's failure, which is how a timer that keeps restarting looks.
    UnseenNodeFailure,
    /// Every move is told that it has the Lease for evictions.
    NoEvictionLease,
    /// A node's pool is deleted where the node was to be cordoned.
    EarlyDeletion,
    /// Uncordoning removes osstream's annotation, but leaves the node cordoned.
    HalfUncordon,
    /// The first request that sets this artifact arrives again after the move has ended.
    LateRequest(Artifact),
    /// Drivers read a record without its windows.
    NoWindows,
    NoReplies,
    /// A stop is stored without its reason.
    BlankReason,
    /// A node that stays gets another OS just as the others are removed.
    WrongOs,
}

impl PlantedBug {
    /// Whether this is the request that `LateRequest` repeats after the end.
    pub(crate) fn repeats(self, cluster: &Cluster, action: &Action) -> bool {
        let clears = matches!(
            action,
            Action::Uncordon { .. }
                | Action::Surge { start: false, .. }
                | Action::TemporaryBudget { selector: None, .. }
                | Action::ChangePool { change: PoolChange::Pause(false), .. }
                | Action::Configure { change: Configure::Pause(false), .. }
        );
        !clears
            && written_by(cluster, action)
                .is_some_and(|(artifact, _)| self == Self::LateRequest(artifact))
    }

    /// Alters a change on its way to a driver.
    pub(crate) fn distort(self, change: &mut Change) {
        if let (Self::UnseenNodeFailure, Some(Object::Node(node))) = (self, &mut change.after) {
            Arc::make_mut(node).config.iter_mut().for_each(|config| config.failure = None);
        }
    }

    /// Does something other than the action asks, and returns the outcome to report. `None` means
    /// that the action is to be applied as usual.
    pub(crate) fn tamper(self, cluster: &mut Cluster, action: &Action) -> Option<Outcome> {
        match (self, action) {
            (Self::GreedyEviction, Action::Evict { pod, .. }) => {
                for pod in cluster.pods_of(&cluster.state.pod(pod)?.subject()) {
                    cluster.evict(&pod.key, &pod.uid);
                }
            }
            (Self::BypassedBudget, Action::Evict { pod, budget: Some(_), .. }) => {
                let pods = cluster.pods_of(&cluster.state.pod(pod)?.subject());
                pods.iter().for_each(|pod| cluster.terminate(pod));
            }
            (Self::SkippedSurge, Action::Surge { pod, uid, start: true }) => {
                _ = cluster.evict(pod, uid)
            }
            (Self::SkippedRestore, Action::Evict { pod, .. })
                if cluster.state.pod(pod)?.restarts > 0 => {}
            (Self::SkippedRecall, Action::Recall { .. }) => {}
            (Self::NoEvictionLease, Action::TakeEvictionLease { .. }) => {}
            (Self::EarlyDeletion, Action::Cordon { node, .. }) => {
                let name = cluster.state.nodes.get(node)?.pool()?;
                let pool =
                    cluster.state.node_pools.values().find(|pool| pool.key.name == *name)?.clone();
                cluster.remove(&Removal {
                    api: pool.api,
                    pool: pool.key.clone(),
                    uid: pool.uid.clone(),
                    together: Vec::new(),
                    groups: None,
                    kept_nodes: Default::default(),
                    excluded_from_scale_down: Default::default(),
                    method: RemovalMethod::Delete,
                    by_git: false,
                });
            }
            (Self::HalfUncordon, Action::Uncordon { node, .. }) => {
                cluster.edit_node(node, |node| node.cordoned_by = None);
            }
            (Self::WrongOs, Action::Remove(_)) => {
                let node = cluster
                    .state
                    .nodes
                    .values()
                    .find(|node| node.pool().is_some() && !node.unschedulable)?
                    .name
                    .clone();
                cluster.edit_node(&node, |node| node.os_image = "Fedora Linux 42".into());
                return None;
            }
            _ => return None,
        }
        Some(Outcome::Done)
    }
}
