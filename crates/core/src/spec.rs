//! What a migration is to do: its strategy, pools, waivers and policy. `plan` writes a [`Plan`],
//! the checks judge it, and the engine runs it. It is stored in the record, so its fields stay.

mod in_flight;
mod pools;

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::in_flight::InFlight;
pub(crate) use self::in_flight::{DRAIN_MARK, ID_TIME};
use crate::finding::Waiver;
use crate::model::{
    Amount, Autoscaling, GroupMove, Key, Name, ObjectRef, PoolApi, Selector, Snapshot,
};
use crate::policy::{Gates, Policy, Seconds, is_default};
use crate::pool::{Machines, TemplateCopy};

/// Long enough for a pod that starts well to crash at its first requests or probes.
const DEFAULT_SOAK: Duration = Duration::from_secs(2 * 60);

/// What a migration does. It is complete: the engine chooses no name and no field of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    #[serde(flatten)]
    pub work: Work,
    pub accepted: Vec<Waiver>,
    pub timeouts: Timeouts,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    /// Turns on the default surge, soak, health checks and eviction Lease. Records of formats 1 and
    /// 2 lack this, and so keep the rules that they began with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub watched: bool,
    /// The workloads that move before the others, so that those cannot take the room they need.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moves_first: BTreeSet<ObjectRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "strategy", rename_all = "kebab-case")]
pub enum Work {
    SideBySide(SideBySide),
    Rolling(Rolling),
    InPlace(InPlace),
    Drain(DrainNodes),
}

/// New pools beside the old ones, all of one hosted cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SideBySide {
    pub cluster: Name,
    pub to: Name,
    pub pools: Vec<Handover>,
    /// The pods that stay on the old nodes.
    pub keep: Option<Selector>,
}

/// One merge patch to the pool's spec, after which the pool's controller moves the nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rolling {
    pub cluster: Name,
    pub to: Name,
    pub pool: Key,
    pub uid: Name,
    pub patch: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    pub api: PoolApi,
}

/// A MachineConfigPool, whose own controller updates its nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InPlace {
    pub to: Name,
    pub pool: Key,
    pub uid: Name,
    /// The stream that a rollback returns to.
    pub from: Option<Name>,
    /// Whether the pool named that stream itself.
    pub was_pinned: bool,
    /// The pool's rendered config when the move was planned.
    pub config_before: Option<Name>,
    /// `None` where the pool's nodes cannot leave it, or the user wants no canary.
    pub canary_pool: Option<Name>,
    /// Custom pools that follow this one, and would move with it unless pinned to `from`.
    pub followers: Vec<Name>,
    /// The pool's `maxUnavailable` during the move. The next field has its value before.
    pub max_unavailable: Option<Amount>,
    pub max_unavailable_before: Option<Amount>,
    /// The MachineOSConfig's `spec.containerFile` on the target.
    pub containerfile: Option<Value>,
    /// The Machine Config Operator does not support going back to `from`.
    pub is_one_way: bool,
}

/// `osstream drain`: the nodes named, and every node that matches, even one that joins later.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DrainNodes {
    pub nodes: BTreeSet<Name>,
    pub selector: Option<Selector>,
    /// If there are any, a node that matches is drained only if it runs one of these. Others are
    /// taken for the replacements.
    #[serde(default, skip_serializing_if = "is_default")]
    pub os_images: BTreeSet<Name>,
    /// Set where the operator drains for a pool. Such a drain takes no Lease, and never undoes
    /// itself.
    #[serde(skip)]
    pub before: Option<NodeChange>,
}

/// What follows the operator's drain of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeChange {
    Update,
    Deletion,
}

/// One old pool and the pool that takes its pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub old: Key,
    pub old_uid: Name,
    /// A digest of the old pool's spec when it was cloned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_spec: Option<Name>,
    pub new: Key,
    /// The clone to create. `None` for a pool that the user made, which we never delete.
    pub manifest: Option<Value>,
    /// The clone's size while pods move. An autoscaler would shrink it while it is empty.
    pub replicas: u32,
    /// The autoscaling range that the new pool gets once it has the pods.
    pub autoscaling: Option<Autoscaling>,
    /// The kind of the old pool.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api: PoolApi,
    /// For a MachineDeployment, the image that the template of each new Machine must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Name>,
    /// A MachineDeployment's templates, or Karpenter's node class.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<TemplateCopy>,
    /// Set where the old and the new nodes are told by their labels, and no pool is cloned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups: Option<GroupMove>,
    /// What Karpenter is to launch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<Machines>,
    /// The new group had no movable pod when the move was planned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starts_empty: bool,
}

impl Plan {
    pub fn new(work: Work, accepted: Vec<Waiver>, timeouts: Timeouts, policy: Policy) -> Self {
        Self { work, accepted, timeouts, policy, watched: true, moves_first: BTreeSet::new() }
    }

    /// Whether it runs stage by stage, if only in one.
    pub fn is_staged(&self) -> bool {
        match self.work {
            Work::InPlace(_) => true,
            _ if !self.watched => !is_default(&self.policy),
            Work::Rolling(_) => true,
            _ => self.policy.needs_stages(),
        }
    }

    /// Whether osstream evicts the pods. Otherwise the pool's controller does.
    pub fn drains_itself(&self) -> bool {
        matches!(self.work, Work::SideBySide(_) | Work::Drain(_))
    }

    /// Whether osstream decides the order of all the evictions.
    pub(crate) fn orders_evictions(&self) -> bool {
        self.watched && self.drains_itself() && self.policy.stages.is_empty()
    }

    /// What follows the drain, if it is the operator's.
    pub(crate) fn node_change(&self) -> Option<NodeChange> {
        match &self.work {
            Work::Drain(work) => work.before,
            _ => None,
        }
    }

    /// Whether the nodes reboot with their pods still on them.
    pub(crate) fn skips_drains(&self, seen: &Snapshot) -> bool {
        self.in_place().is_some() && seen.config_pools_skip_drains()
    }

    pub fn surges(&self) -> bool {
        self.policy.surge.unwrap_or(self.watched)
    }

    pub fn surges_all(&self) -> bool {
        self.policy.surge_all && self.watched && self.surges()
    }

    /// How long a pod must be ready on the new OS before more depends on it.
    pub fn soak(&self) -> Duration {
        match self.watched && self.to().is_some() {
            true => self.policy.soak.map_or(DEFAULT_SOAK, Seconds::duration),
            false => Duration::ZERO,
        }
    }

    /// The policy's gates, or else those that every watched move has.
    pub fn gates(&self) -> Option<&Gates> {
        static DEFAULT: LazyLock<Gates> = LazyLock::new(Gates::default);
        self.policy.gates.as_ref().or(self.watched.then(|| &*DEFAULT))
    }

    pub fn in_place(&self) -> Option<&InPlace> {
        match &self.work {
            Work::InPlace(work) => Some(work),
            _ => None,
        }
    }

    pub fn to(&self) -> Option<&Name> {
        match &self.work {
            Work::SideBySide(SideBySide { to, .. })
            | Work::Rolling(Rolling { to, .. })
            | Work::InPlace(InPlace { to, .. }) => Some(to),
            Work::Drain(_) => None,
        }
    }

    /// The pools' cluster, which is in their namespace. `None` for the cluster that holds them.
    pub fn cluster(&self) -> Option<Key> {
        match &self.work {
            Work::SideBySide(SideBySide { cluster, .. })
            | Work::Rolling(Rolling { cluster, .. }) => {
                Some(self.pools().first()?.sibling(cluster.clone())).filter(|_| !self.has_groups())
            }
            Work::InPlace(_) | Work::Drain(_) => None,
        }
    }

    /// The pods that `--keep` leaves on the old nodes.
    pub fn keep(&self) -> Option<&Selector> {
        match &self.work {
            Work::SideBySide(work) => work.keep.as_ref(),
            _ => None,
        }
    }

    pub fn handovers(&self) -> &[Handover] {
        match &self.work {
            Work::SideBySide(SideBySide { pools, .. }) => pools,
            _ => &[],
        }
    }

    /// The pools being moved.
    pub fn pools(&self) -> Vec<&Key> {
        match &self.work {
            Work::Rolling(Rolling { pool, .. }) | Work::InPlace(InPlace { pool, .. }) => vec![pool],
            _ => self.handovers().iter().map(|handover| &handover.old).collect(),
        }
    }

    /// Whether this pool is moved, or takes the pods of one that is.
    pub fn involves(&self, pool: &Key) -> bool {
        let canary = self.in_place().and_then(|work| work.canary_pool.clone());
        self.pools().contains(&pool)
            || self.handovers().iter().any(|h| h.new == *pool)
            || canary.is_some_and(|name| Key::new("", name) == *pool)
    }

    /// The UID of each of [`Self::pools`]. A group's is empty.
    pub fn pool_uids(&self) -> Vec<&Name> {
        match &self.work {
            Work::Rolling(Rolling { uid, .. }) | Work::InPlace(InPlace { uid, .. }) => vec![uid],
            _ => self.handovers().iter().map(|handover| &handover.old_uid).collect(),
        }
    }

    pub fn accepts(&self, id: &str, objects: &[ObjectRef]) -> bool {
        self.accepted.iter().any(|waiver| waiver.covers(id, objects))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeouts {
    /// For all new nodes to be ready.
    pub provision_seconds: u64,
    /// For any pod to leave or become ready.
    pub stall_seconds: u64,
}

impl Timeouts {
    pub fn provision(self) -> Duration {
        Duration::from_secs(self.provision_seconds)
    }

    pub fn stall(self) -> Duration {
        Duration::from_secs(self.stall_seconds)
    }

    /// The time for a pool's controller to drain and then replace or reboot one node, or for a
    /// build.
    pub fn node(self) -> Duration {
        self.provision().saturating_add(self.stall())
    }
}

/// Machines take 5 to 15 minutes, and a slow database as long to start; twice that is a fault.
impl Default for Timeouts {
    fn default() -> Self {
        Self { provision_seconds: 30 * 60, stall_seconds: 30 * 60 }
    }
}
