//! The controllers that own pods.

use std::sync::Arc;

use super::{Autoscaling, GitOpsOwner, Key, Labels, Name, ObjectRef, PodShape};

/// A Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet or Job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub object: ObjectRef,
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
    /// A Deployment with the `Recreate` strategy.
    pub recreates: bool,
    pub gitops: Option<GitOpsOwner>,
    pub job: Option<JobPolicy>,
}

/// A HorizontalPodAutoscaler.
#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    pub key: Key,
    pub target: ObjectRef,
    pub range: Autoscaling,
    /// The controller or GitOps tool that would undo a change to it.
    pub manager: Option<String>,
}

impl Autoscaler {
    pub const KIND: &str = "HorizontalPodAutoscaler";

    pub fn object(&self) -> ObjectRef {
        self.key.of_kind(Self::KIND)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodTemplate {
    pub labels: Labels,
    pub shape: Arc<PodShape>,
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
