//! Every write that a migration makes. Each can be repeated, and each has a precondition.

pub(super) mod configure;
pub(super) mod removal;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::{Call, Configure, TemplateCopy, Wait};
use crate::model::{Autoscaling, Key, Name, ObjectRef, PoolApi, Selector};
use crate::policy::{Endpoint, Moment};
use crate::text::{count, some_of};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Done if the pool exists with the stream stored, whoever made the request.
    CreatePool {
        pool: Key,
        manifest: Value,
        /// Made first.
        templates: Vec<TemplateCopy>,
    },
    ChangePool {
        api: PoolApi,
        pool: Key,
        uid: Name,
        change: PoolChange,
    },
    /// Leaves a node alone that is already cordoned, so that the mark means "ours to undo".
    Cordon {
        node: Name,
        mark: Name,
    },
    /// Only where the cordon carries this mark.
    Uncordon {
        node: Name,
        mark: Name,
    },
    /// Adds or removes our `PreferNoSchedule` taint.
    SoftTaint {
        node: Name,
        mark: Name,
        away: bool,
    },
    /// Requests under one budget are sent in turn, since they would conflict on its status.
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
    /// Takes a pod out of its ReplicaSet, which then starts another beside it, or puts it back.
    Surge {
        pod: Key,
        uid: Name,
        start: bool,
    },
    /// Creates our PodDisruptionBudget that keeps one of these pods, or with `None` deletes it.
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
    /// A Deployment's replicas or an autoscaler's bounds, and only while they are `from`.
    Scale {
        object: ObjectRef,
        from: Autoscaling,
        to: Autoscaling,
    },
    /// Done when the hook has succeeded; rejected when it has failed or run out of time.
    Call(Box<Call>),
    /// Reads, and answers with [`Outcome::Measured`].
    Query {
        name: String,
        server: Endpoint,
        query: String,
    },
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
    /// Every pool that goes in this migration: their nodes cannot stand in for each other.
    pub together: Vec<Name>,
    /// Nodes of those pools that stay.
    pub kept_nodes: BTreeSet<Name>,
    /// Those with kept pods. An earlier try, when they had none, may have marked them to go.
    pub excluded_from_scale_down: BTreeSet<Name>,
    pub method: RemovalMethod,
    /// The pool itself is Git's to change, so stop short of that.
    pub by_git: bool,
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
    /// A change to a pool is in this generation of its spec.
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
                PoolChange::Pause(true) => write!(f, "pause NodePool {pool}"),
                PoolChange::Pause(false) => write!(f, "unpause NodePool {pool}"),
                PoolChange::Spec(_) => write!(f, "set the stream of NodePool {pool}"),
            },
            Self::Cordon { node, .. } => write!(f, "cordon node {node}"),
            Self::Uncordon { node, .. } => write!(f, "uncordon node {node}"),
            Self::SoftTaint { node, away: true, .. } => {
                write!(f, "steer pods away from node {node}")
            }
            Self::SoftTaint { node, .. } => write!(f, "stop steering pods away from node {node}"),
            Self::Configure { pool, change } => change.describe(pool, f),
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
