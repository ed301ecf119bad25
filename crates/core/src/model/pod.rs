//! Pods. The fields that the scheduler reads are in a [`PodShape`], which identical pods share.

use std::sync::Arc;

use super::{
    AppOperator, Key, Labels, Launch, Name, NodeSelector, ObjectRef, PodRole, Resources, Selector,
    Taint, Toleration,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub key: Key,
    pub uid: Name,
    pub labels: Labels,
    pub node: Option<Name>,
    /// Its controller; `None` for a bare pod.
    pub owner: Option<Arc<Owner>>,
    pub shape: Arc<PodShape>,
    pub launch: Arc<Launch>,
    /// The known operator that runs it.
    pub operator: Option<&'static AppOperator>,
    /// The PersistentVolumeClaims that it mounts, those of generic ephemeral volumes aside.
    pub claims: Box<[Name]>,
    pub finalizers: Box<[Name]>,
    pub phase: PodPhase,
    /// The `Ready` condition alone; see [`Pod::is_available`].
    pub ready: bool,
    pub terminating: bool,
    /// It belongs to its node, as the mirror of a static pod does.
    pub mirror: bool,
    /// The highest restart count among its containers.
    pub restarts: u16,
    /// Why it is not running: the scheduler's message, or a container's waiting reason.
    pub trouble: Option<Name>,
    /// Seconds from being scheduled to being ready, where its conditions show a first start.
    pub start_seconds: Option<u32>,
    pub created: Option<jiff::Timestamp>,
    /// When it last turned ready, in Unix seconds; 0 where that is not known.
    pub ready_since: u32,
    /// How its container last ended, or why it cannot start, in the words of its status.
    pub failure: Option<Name>,
    /// osstream took it out of its ReplicaSet, which therefore runs a replacement beside it.
    pub surged: bool,
    /// `karpenter.sh/do-not-disrupt`.
    pub do_not_disrupt: bool,
    /// `cluster-autoscaler.kubernetes.io/safe-to-evict`.
    pub safe_to_evict: Option<bool>,
}

impl Pod {
    pub fn object(&self) -> ObjectRef {
        self.key.of_kind("Pod")
    }

    pub fn workload(&self) -> Option<&ObjectRef> {
        self.owner.as_ref().map(|owner| &owner.workload)
    }

    /// What a finding about this pod should name: its workload, or itself.
    pub fn subject(&self) -> ObjectRef {
        self.workload().cloned().unwrap_or_else(|| self.object())
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// Healthy, as a budget counts it.
    pub fn is_available(&self) -> bool {
        self.ready && !self.terminating && !self.is_finished()
    }

    pub fn is_daemon(&self) -> bool {
        self.workload().is_some_and(|workload| &*workload.kind == "DaemonSet")
    }

    /// Whether the pod exits by itself, so that a drain can wait for it.
    pub fn runs_to_completion(&self) -> bool {
        match self.operator {
            Some(operator) => operator.role == PodRole::Task,
            None => self.shape.ends || self.is_of_job(),
        }
    }

    fn is_of_job(&self) -> bool {
        self.workload().is_some_and(|workload| &*workload.kind == "Job")
    }

    /// Whether it is meant to keep running, on whichever node.
    pub fn is_replica(&self) -> bool {
        !self.runs_to_completion() && !self.is_of_node()
    }

    /// Whether its operator runs it for this one node.
    pub fn is_of_node(&self) -> bool {
        self.operator.is_some_and(|operator| operator.role == PodRole::OfNode)
    }

    /// Whether its controller starts another elsewhere after an eviction.
    pub fn is_replaced(&self) -> bool {
        self.owner.is_some() && (self.is_replica() || self.is_of_job())
    }

    /// Whether the scheduler has found no node for it, for a cause that more nodes can remove.
    pub fn lacks_room(&self) -> bool {
        let is_crowded = |why: &str| {
            (why == "Unschedulable" || why.contains("nodes are available"))
                && !why.contains("PersistentVolumeClaim")
        };
        self.node.is_none() && !self.terminating && self.trouble.as_deref().is_some_and(is_crowded)
    }

    /// Whether its status shows only a normal start, with no scheduling or container error.
    pub fn is_starting(&self) -> bool {
        let is_routine = |reason: &str| ["ContainerCreating", "PodInitializing"].contains(&reason);
        self.trouble.as_deref().is_none_or(is_routine)
    }

    /// When it will have been ready for this long. Its status has whole seconds, rounded down.
    pub(crate) fn ready_for(&self, time: std::time::Duration) -> jiff::Timestamp {
        let since = jiff::Timestamp::from_second(i64::from(self.ready_since) + 1);
        since.and_then(|since| since.checked_add(time)).unwrap_or(jiff::Timestamp::MAX)
    }

    /// The reasons in its status, as ` (REASON)` to append to a message, or an empty string.
    pub fn why_unready(&self) -> String {
        let words: Vec<&str> = self.trouble.iter().chain(&self.failure).map(|w| &**w).collect();
        if words.is_empty() { String::new() } else { format!(" ({})", words.join(": ")) }
    }

    /// Whether it should be ready and is not.
    pub fn is_unready(&self) -> bool {
        !self.ready && !self.terminating && !self.is_finished()
    }

    /// Whether a drain must evict it. Mirror, DaemonSet and finished pods stay until the node goes.
    pub fn is_movable(&self) -> bool {
        !self.mirror && !self.is_daemon() && !self.is_finished()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodPhase {
    Pending,
    #[default]
    Running,
    Succeeded,
    Failed,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    /// The owner reference with `controller: true`.
    pub controller: ObjectRef,
    /// The API group of the controller: `apps`, `batch`, or an operator's own.
    pub group: Name,
    /// What people call the workload: the Deployment behind a ReplicaSet whose name ends in the
    /// pod's `pod-template-hash`, otherwise the controller.
    pub workload: ObjectRef,
}

impl Owner {
    pub fn is_built_in(&self) -> bool {
        matches!(
            (&*self.group, &*self.controller.kind),
            ("apps" | "", "ReplicaSet" | "StatefulSet" | "DaemonSet" | "ReplicationController")
                | ("batch" | "", "Job")
        )
    }
}

/// What decides where a pod can run, and what an eviction costs it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodShape {
    /// As the scheduler sums them: containers, sidecars, init containers, pod-level requests
    /// and overhead. The pod's own slot is not included.
    pub requests: Resources,
    pub node_selector: Labels,
    /// Required node affinity. A DaemonSet pod's tie to its own node is left out.
    pub node_affinity: Option<NodeSelector>,
    /// Preferred node affinity, each term with its weight.
    pub preferred_nodes: Vec<(u32, NodeSelector)>,
    /// It has preferred pod affinity, which can outweigh the scheduler's preference for empty
    /// nodes.
    pub prefers_company: bool,
    pub tolerations: Vec<Toleration>,
    /// Required terms only.
    pub affinity: Vec<PodAffinityTerm>,
    pub anti_affinity: Vec<PodAffinityTerm>,
    /// `DoNotSchedule` constraints only.
    pub spread: Vec<Spread>,
    pub host_ports: Vec<HostPort>,
    /// Where each of its emptyDir volumes is mounted, or else its name.
    pub empty_dirs: Vec<Name>,
    /// Host paths that some container mounts writable, but no socket or character device.
    pub host_paths: Vec<Name>,
    /// Names of its generic ephemeral volumes, whose claims are `<pod>-<volume>`.
    pub ephemeral_volumes: Vec<Name>,
    /// `None` for the default scheduler.
    pub scheduler: Option<Name>,
    pub runtime_class: Option<Name>,
    pub priority: i32,
    pub priority_class: Option<Name>,
    /// `preemptionPolicy: Never`.
    pub never_preempts: bool,
    /// Its containers' limits, as a quota sums them.
    pub cpu_limit: i64,
    pub memory_limit: i64,
    /// Its `restartPolicy` is `Never` or `OnFailure`.
    pub ends: bool,
    /// It claims devices through dynamic resource allocation.
    pub claims_devices: bool,
    pub grace_seconds: u32,
}

impl PodShape {
    /// Whether its node selector and node affinity admit the node.
    pub fn selects(&self, node: &super::Node) -> bool {
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.node_affinity.as_ref().is_none_or(|a| a.matches(&node.name, &node.labels))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodAffinityTerm {
    /// With `matchLabelKeys` and `mismatchLabelKeys` merged in. `None` matches no pod.
    pub selector: Option<Selector>,
    /// With no namespace selector, an empty list means the pod's own namespace.
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spread {
    /// With `matchLabelKeys` merged in. `None` matches no pod.
    pub selector: Option<Selector>,
    pub topology_key: Name,
    pub max_skew: u32,
    pub min_domains: Option<u32>,
    /// `nodeAffinityPolicy: Honor`, the default.
    pub honors_node_affinity: bool,
    /// `nodeTaintsPolicy: Honor`; the default is `Ignore`.
    pub honors_taints: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// `None` for every address.
    pub ip: Option<Name>,
    pub protocol: Name,
    pub port: u16,
}
