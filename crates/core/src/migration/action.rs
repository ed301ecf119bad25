//! Every write that a migration makes. Each can be repeated, and each has a precondition.

pub(super) mod configure;
pub(super) mod removal;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::{Call, Configure, TemplateCopy, Wait};
use crate::model::{Autoscaling, GroupMove, Key, Name, NodeMark, ObjectRef, PoolApi, Selector};
use crate::policy::{Endpoint, Moment, ObjectGate};
use crate::pool::Write;
use crate::text::{count, some_of};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Succeeds if the pool exists with its stream stored, even if an earlier request created it.
    CreatePool {
        pool: Key,
        manifest: Value,
        /// Created before the pool.
        templates: Vec<TemplateCopy>,
    },
    ChangePool {
        api: PoolApi,
        pool: Key,
        uid: Name,
        change: PoolChange,
    },
    /// Cordons a node and annotates it with `mark`, the migration's id. A node that is already
    /// cordoned gets no annotation, so that osstream never removes someone else's cordon.
    Cordon {
        node: Name,
        mark: Name,
    },
    /// Uncordons a node, but only if its cordon is annotated with this `mark`.
    Uncordon {
        node: Name,
        mark: Name,
    },
    /// Adds osstream's `PreferNoSchedule` taint if `away`, and otherwise removes it.
    SoftTaint {
        node: Name,
        mark: Name,
        away: bool,
    },
    /// Sets what a node lacks, in the name of the migration `mark`, or removes what that has set.
    Mark {
        node: Name,
        mark: Name,
        what: NodeMark,
        is_wanted: bool,
    },
    Write(Box<Write>),
    /// Evictions under one budget are sent one after another, since they would conflict on its
    /// status.
    Evict {
        pod: Key,
        uid: Name,
        budget: Option<Key>,
    },
    Remove(Removal),
    Configure {
        pool: Name,
        change: Configure,
    },
    /// Sets labels, or with `None` removes them.
    Label {
        node: Name,
        labels: BTreeMap<Name, Option<Name>>,
    },
    /// Sets a node's desired config and image to its current ones, if it still asks for `from`.
    Recall {
        node: Name,
        from: Name,
    },
    /// Takes a pod out of its ReplicaSet, which then starts another beside it, or puts it back.
    Surge {
        pod: Key,
        uid: Name,
        start: bool,
    },
    /// Creates a PodDisruptionBudget with `minAvailable: 1` for these pods, or with `None` deletes
    /// it.
    TemporaryBudget {
        budget: Key,
        pool: Name,
        selector: Option<Selector>,
    },
    /// Takes or renews the cluster's one Lease for evicting, or answers [`Outcome::Held`].
    TakeEvictionLease {
        holder: String,
        /// A version of the Lease that its holder has stopped renewing.
        expired: Option<Name>,
    },
    /// Sets a Deployment's replicas or an autoscaler's bounds, but only while they are `from`.
    Scale {
        object: ObjectRef,
        from: Autoscaling,
        to: Autoscaling,
    },
    /// Done when the hook has succeeded; rejected when it has failed or run out of time.
    Call(Box<Call>),
    /// Runs a Prometheus query, and answers with [`Outcome::Measured`].
    Query {
        name: String,
        server: Endpoint,
        query: String,
    },
    /// Reads a field of an object's status, and answers with it as the one of [`Outcome::Lines`].
    ReadStatus(Box<ObjectGate>),
    /// Reads the end of a build's log, and answers with [`Outcome::Lines`].
    ReadLog {
        job: Key,
    },
}

impl Action {
    /// Whether it changes what the watches show.
    pub(super) fn is_write(&self) -> bool {
        !matches!(
            self,
            Self::TakeEvictionLease { .. }
                | Self::Call(_)
                | Self::Query { .. }
                | Self::ReadStatus(_)
                | Self::ReadLog { .. }
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PoolChange {
    /// A fixed size, in place of autoscaling if it had that.
    Size(u32),
    Autoscale(Autoscaling),
    Pause(bool),
    /// The rolling strategy's patch, which sets the stream.
    Spec(Value),
}

/// Takes nodes away, but only after [`super::obstacles`] finds none in an uncached read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Removal {
    pub api: PoolApi,
    pub pool: Key,
    pub uid: Name,
    /// Every pool that this migration removes. A volume that only their nodes reach would be lost.
    pub together: Vec<Name>,
    /// Nodes of those pools that stay.
    pub kept_nodes: BTreeSet<Name>,
    /// The nodes with kept pods. An earlier attempt may have annotated their Machines for deletion,
    /// and that must be undone.
    pub excluded_from_scale_down: BTreeSet<Name>,
    pub method: RemovalMethod,
    /// A GitOps tool manages the pool, so osstream checks and prepares the removal but does not
    /// send it.
    pub by_git: bool,
    /// For nodes that are told by their labels: how, and the writes that delete their machines in
    /// place of [`Self::method`].
    pub groups: Option<Box<(GroupMove, Vec<Write>)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RemovalMethod {
    Delete,
    /// Marks the emptied nodes' Machines for deletion, then lowers the pool to this size.
    Shrink(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The write to a pool succeeded, and this generation of the pool holds it.
    Stored {
        generation: i64,
    },
    /// 404: there is nothing left to act on.
    Gone,
    /// 409: it changed or was replaced since we saw it.
    Conflict,
    /// 429 from a budget.
    OverBudget,
    /// 429 from a busy server or an admission webhook, or a 5xx. Worth another try.
    Busy {
        cause: String,
        retry_after: Option<Duration>,
    },
    /// No answer came, so it may have happened. Observe, then try again.
    Unknown(String),
    /// It will not work until a person changes something.
    Rejected(String),
    /// The check before a removal found these in the way.
    Obstructed(Vec<Wait>),
    /// Another move has the Lease, at this version.
    Held {
        by: String,
        version: Name,
    },
    /// The value of each series.
    Measured(Vec<f64>),
    Lines(Vec<String>),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreatePool { pool, manifest, .. } => {
                write!(f, "create {}", PoolApi::of(manifest).object(pool))
            }
            Self::ChangePool { api, pool, change, .. } => match change {
                PoolChange::Size(size) => {
                    write!(f, "hold {} at {}", api.object(pool), count(*size as usize, "node"))
                }
                PoolChange::Autoscale(Autoscaling { min, max }) => {
                    write!(f, "let {} autoscale from {min} to {max} nodes", api.object(pool))
                }
                PoolChange::Pause(true) => write!(f, "pause {}", api.object(pool)),
                PoolChange::Pause(false) => write!(f, "unpause {}", api.object(pool)),
                PoolChange::Spec(_) => write!(f, "set the stream of {}", api.object(pool)),
            },
            Self::Cordon { node, .. } => write!(f, "cordon node {node}"),
            Self::Uncordon { node, .. } => write!(f, "uncordon node {node}"),
            Self::SoftTaint { node, away: true, .. } => {
                write!(f, "taint node {node} PreferNoSchedule")
            }
            Self::SoftTaint { node, .. } => {
                write!(f, "remove the PreferNoSchedule taint of node {node}")
            }
            Self::Mark { node, what, is_wanted, .. } => match (what, is_wanted) {
                (NodeMark::NoScaleDown, true) => {
                    write!(f, "keep node {node} from being scaled down")
                }
                (NodeMark::NoScaleDown, false) => write!(f, "let node {node} be scaled down"),
                (_, true) => write!(f, "take node {node} out of load balancers"),
                (_, false) => write!(f, "put node {node} back into load balancers"),
            },
            Self::Write(write) => write.fmt(f),
            Self::Remove(Removal { api, pool, groups: Some(_), .. }) => {
                let verb = if api.can().is_made_by_hand() { "check" } else { "delete" };
                write!(f, "{verb} the emptied nodes of {}", api.object(pool))
            }
            Self::Configure { pool, change } => change.describe(pool, f),
            Self::Recall { node, .. } => write!(f, "ask node {node} for its earlier config"),
            Self::Label { node, labels } => {
                let change = |(key, value): (&Name, &Option<Name>)| match value {
                    Some(value) => format!("{key}={value}"),
                    None => format!("{key}-"),
                };
                write!(f, "label node {node} {}", some_of(labels.iter().map(change)))
            }
            Self::Scale { object, from, to } => match &*object.kind {
                "Deployment" => write!(f, "scale {object} from {} to {}", from.min, to.min),
                _ => write!(f, "set the minimum of {object} from {} to {}", from.min, to.min),
            },
            Self::Surge { pod, start: true, .. } => {
                write!(f, "start a replacement beside pod {pod}")
            }
            Self::Surge { pod, .. } => write!(f, "return pod {pod} to its ReplicaSet"),
            Self::TemporaryBudget { budget, selector: Some(_), .. } => {
                write!(f, "create PodDisruptionBudget {budget}")
            }
            Self::TemporaryBudget { budget, .. } => {
                write!(f, "delete PodDisruptionBudget {budget}")
            }
            Self::TakeEvictionLease { .. } => f.write_str("take the Lease for evictions"),
            Self::Call(call) => {
                let Call { hook, stage, nodes, .. } = &**call;
                let subject = match hook.when {
                    Moment::BeforeStage | Moment::AfterStage => stage.to_string(),
                    Moment::BeforeNode | Moment::AfterNode => some_of(nodes),
                };
                write!(f, "run hook {} {} {subject}", hook.name, hook.when)
            }
            Self::Query { name, .. } => write!(f, "ask query {name}"),
            Self::ReadStatus(gate) => write!(f, "read the status of {}", gate.object()),
            Self::ReadLog { job } => write!(f, "read the log of Job {job}"),
            Self::Evict { pod, .. } => write!(f, "evict pod {pod}"),
            Self::Remove(Removal { api, pool, by_git: true, .. }) => {
                write!(f, "clear {} for removal through Git", api.object(pool))
            }
            Self::Remove(Removal { api, pool, method, .. }) => match method {
                RemovalMethod::Delete => write!(f, "delete {}", api.object(pool)),
                RemovalMethod::Shrink(size) => {
                    write!(f, "shrink {} to {}", api.object(pool), count(*size as usize, "node"))
                }
            },
        }
    }
}
