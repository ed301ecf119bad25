//! The controllers that own pods.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Amount, Key, Labels, Launch, Name, ObjectRef, PodShape, Selector};

/// A Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet or Job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub object: ObjectRef,
    /// Empty for a ReplicaSet, whose labels are its pods'.
    pub labels: Labels,
    /// Its own controller, such as a ReplicaSet's Deployment or a Job's CronJob.
    pub owner: Option<ObjectRef>,
    /// How many pods it wants now. For a Job, what its parallelism and remaining completions
    /// allow, and 0 once it has ended or is suspended. 0 for a DaemonSet.
    pub replicas: u32,
    pub deleting: bool,
    /// `None` for a ReplicaSet without replicas, of which clusters keep many.
    pub template: Option<PodTemplate>,
    /// A StatefulSet with `OrderedReady`: it makes a pod only while all before it are ready.
    pub ordered: bool,
    /// A Deployment's `maxSurge`, if it sets one. 0 for the strategy `Recreate`.
    pub max_surge: Option<Amount>,
    /// A Deployment's or a StatefulSet's; `None` for other kinds.
    pub selector: Option<Selector>,
    /// A StatefulSet's `updateRevision`, which its pods from ordinal `partition` on are made with.
    pub next_revision: Option<Name>,
    pub partition: u32,
    pub job: Option<JobPolicy>,
}

impl Workload {
    /// How many pods beyond its replicas a Deployment's strategy allows.
    pub fn extra_pods(&self) -> u32 {
        self.max_surge.unwrap_or(Amount::Percent(25)).rounded_up(self.replicas.max(1))
    }
}

/// An Event in which a controller says why it could not create a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FailedCreate {
    pub key: Key,
    pub controller: ObjectRef,
    pub message: Name,
    pub first: Timestamp,
    pub last: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodTemplate {
    pub labels: Labels,
    pub shape: Arc<PodShape>,
    pub launch: Arc<Launch>,
    /// `spec.nodeName`, which goes around the scheduler.
    pub node_name: Option<Name>,
}

/// What an eviction costs a Job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobPolicy {
    /// `backoffLimit` less the failures so far.
    pub retries_left: u32,
    pub retries_per_index: Option<u32>,
    /// Its `podFailurePolicy` does not count an evicted pod.
    pub ignores_disruption: bool,
    /// Its `podFailurePolicy` fails the Job, or the index, for an evicted pod.
    pub fails_on_disruption: bool,
}
