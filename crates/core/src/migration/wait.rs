//! Why a migration is not moving, and what would move it.

use std::fmt;

use jiff::Timestamp;

use super::{Baseline, RemovalMethod};
use crate::checks::{self, DOWNTIME, HEALTH_GATE, IMPLICIT_BUDGET, NOT_AS_READY};
use crate::migration::drain::first_unready;
use crate::model::{
    Budget, BudgetLimit, GitOpsOwner, Key, Name, ObjectRef, Pod, PoolApi, Snapshot,
};
use crate::text::{count, shell_word, some_of};

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// The clone has too few nodes that are ready on the target.
    Nodes {
        api: PoolApi,
        pool: Key,
        ready: usize,
        wanted: usize,
        note: Option<String>,
    },
    /// The pool's controller has yet to replace or update some nodes.
    Rolling {
        api: PoolApi,
        pool: Key,
        done: usize,
        wanted: usize,
        note: Option<String>,
    },
    /// A budget allows no eviction, or none that is certain to be accepted.
    Budget {
        budget: Key,
        limit: Option<BudgetLimit>,
        healthy: u32,
        needed: u32,
        next: Key,
        /// A pod of the budget that is not ready, and why.
        unready: Option<(Key, Option<Name>)>,
        /// No replacement is on its way, so only a person can free it.
        stuck: bool,
        /// What frees it, if a controller owns or guards it.
        advice: Option<String>,
    },
    /// An operator's application has yet to recover.
    Application {
        application: ObjectRef,
        predicate: String,
    },
    /// A budget allows no eviction only because its status has missed pods that are ready.
    Undercounted {
        budget: Key,
        next: Key,
        message: String,
    },
    /// The eviction API refuses a pod that more than one budget covers.
    Overlap {
        pod: Key,
        budgets: Vec<Key>,
    },
    /// A workload has too few ready pods.
    Workload {
        /// The ready pods are needed before its next eviction. Otherwise they are needed for it to
        /// count as moved.
        to_go_on: bool,
        workload: ObjectRef,
        ready: u32,
        needed: u32,
        unready: Option<(Key, Option<Name>)>,
    },
    Terminating {
        pod: Key,
        finalizers: Vec<Name>,
    },
    /// A pod's node is gone or unreachable, so its status is stale and it cannot terminate.
    Stranded {
        pod: Key,
        subject: ObjectRef,
        node: Name,
        is_leaving: bool,
    },
    /// A workload's controller reports `FailedCreate`.
    NotCreated {
        workload: ObjectRef,
        message: Name,
    },
    /// A workload's only ready pod cannot be surged.
    LastPod {
        pod: Key,
        workload: ObjectRef,
        why: String,
    },
    /// Other pods wait for a workload that moves first.
    Critical {
        workload: ObjectRef,
    },
    /// Other pods wait for a workload's first pod on the new OS, which may not be ready yet.
    Canary {
        workload: ObjectRef,
        until: Option<Timestamp>,
    },
    /// The end of a move waits until the moved pods have been ready for long enough.
    FinalSoak {
        until: Timestamp,
    },
    Job {
        pod: Key,
        until: Timestamp,
    },
    EvictionLease {
        holder: String,
    },
    /// Evicting a pod would lose data or work, and no waiver accepts that.
    Loss {
        pod: Key,
        subject: ObjectRef,
        rule: &'static str,
        loss: &'static str,
    },
    /// A workload's replacements keep landing on cordoned nodes.
    Returning {
        subject: ObjectRef,
        pod: Key,
    },
    Refused {
        pod: Key,
        cause: String,
    },
    Retrying {
        action: String,
        cause: String,
    },
    PodLeft {
        pod: Key,
        node: Name,
    },
    KeptPodUnscheduled {
        pod: Key,
        subject: ObjectRef,
    },
    KeptNodeGone {
        node: Name,
    },
    VolumeConfined {
        volume: Name,
        claim: Key,
    },
    Uncordoned {
        node: Name,
    },
    Unaccounted {
        api: PoolApi,
        pool: Key,
        labelled: usize,
        reported: u32,
    },
    Removal {
        api: PoolApi,
        pool: Key,
        note: Option<String>,
    },
    Prune {
        api: PoolApi,
        pool: Key,
        owner: GitOpsOwner,
        method: RemovalMethod,
    },
    Paused,
    /// A MachineConfigPool's controller has yet to observe that it is paused.
    Pausing {
        pool: Name,
    },
    /// A MachineConfigPool's controller has yet to render it.
    Rendering {
        pool: Name,
        note: Option<String>,
    },
    Building {
        pool: Name,
        build: Option<Name>,
        note: Option<Name>,
    },
    Updating {
        pool: Name,
        done: usize,
        wanted: usize,
        note: Option<String>,
    },
    /// The replacement beside a surged pod is not ready.
    Surge {
        workload: ObjectRef,
        ready: u32,
        needed: u32,
        unready: Option<(Key, Option<Name>)>,
    },
    Window {
        opens: Timestamp,
    },
    Hook {
        name: Name,
    },
    Soak {
        stage: u32,
        until: Timestamp,
    },
    Health {
        symptom: String,
        /// Pods cannot be created, so no waiver is offered: more evictions would not be replaced
        /// either.
        is_refusal: bool,
        objects: Vec<ObjectRef>,
    },
    Approval {
        stage: u32,
    },
}

impl Wait {
    pub(crate) fn undercounted(seen: &Snapshot, budget: &Budget, next: &Key) -> Option<Self> {
        let message = checks::undercount(seen, budget, next)?;
        Some(Self::Undercounted { budget: budget.key.clone(), next: next.clone(), message })
    }

    pub(crate) fn stranded(pod: &Pod) -> Option<Self> {
        let (node, is_leaving) = (pod.node.clone()?, pod.terminating);
        Some(Self::Stranded { pod: pod.key.clone(), subject: pod.subject(), node, is_leaving })
    }

    /// The workload's last `FailedCreate` Event, but only while it lacks a pod, since Events
    /// outlast their cause.
    pub(crate) fn not_created(seen: &Snapshot, workload: &ObjectRef) -> Option<Self> {
        let event = seen.failed_creates_of(workload).max_by_key(|event| event.last)?;
        let pods = seen.workload_members(workload).pods();
        let pods = pods.filter(|pod| !pod.terminating && !pod.is_finished() && !pod.surged);
        ((pods.count() as u32) < Baseline::wanted(seen, workload)?).then(|| Self::NotCreated {
            workload: workload.clone(),
            message: event.message.clone(),
        })
    }

    /// For a workload that is not as ready as before.
    pub(crate) fn shortfall(seen: &Snapshot, workload: ObjectRef, ready: u32, needed: u32) -> Self {
        Self::not_created(seen, &workload).unwrap_or_else(|| {
            let unready = first_unready(seen.workload_members(&workload));
            Self::Workload { to_go_on: false, workload, ready, needed, unready }
        })
    }

    /// Whether only a person can end this wait.
    pub(crate) fn needs_a_person(&self) -> bool {
        match self {
            Self::Budget { stuck, .. } => *stuck,
            Self::Undercounted { .. }
            | Self::Overlap { .. }
            | Self::Loss { .. }
            | Self::LastPod { .. }
            | Self::Returning { .. }
            | Self::PodLeft { .. }
            | Self::KeptNodeGone { .. }
            | Self::VolumeConfined { .. }
            | Self::Prune { .. }
            | Self::Approval { .. }
            | Self::Paused => true,
            _ => false,
        }
    }

    /// The objects involved, the cause first.
    pub fn objects(&self) -> Vec<ObjectRef> {
        let budget = |key: &Key| key.of_kind("PodDisruptionBudget");
        match self {
            Self::Nodes { api, pool, .. }
            | Self::Rolling { api, pool, .. }
            | Self::Removal { api, pool, .. }
            | Self::Unaccounted { api, pool, .. }
            | Self::Prune { api, pool, .. } => vec![api.object(pool)],
            Self::Budget { budget: key, next, .. }
            | Self::Undercounted { budget: key, next, .. } => {
                vec![budget(key), next.of_kind("Pod")]
            }
            Self::Overlap { pod, budgets } => {
                budgets.iter().map(budget).chain([pod.of_kind("Pod")]).collect()
            }
            Self::Workload { workload, .. }
            | Self::Application { application: workload, .. }
            | Self::Surge { workload, .. }
            | Self::NotCreated { workload, .. }
            | Self::Critical { workload }
            | Self::Canary { workload, .. } => {
                vec![workload.clone()]
            }
            Self::Pausing { pool }
            | Self::Rendering { pool, .. }
            | Self::Building { pool, .. }
            | Self::Updating { pool, .. } => {
                vec![ObjectRef::cluster_scoped("MachineConfigPool", pool.clone())]
            }
            Self::Health { objects, .. } => objects.clone(),
            Self::Loss { pod, subject, .. }
            | Self::Returning { subject, pod }
            | Self::Stranded { subject, pod, .. }
            | Self::LastPod { workload: subject, pod, .. }
            | Self::KeptPodUnscheduled { pod, subject } => {
                vec![subject.clone(), pod.of_kind("Pod")]
            }
            Self::Terminating { pod, .. }
            | Self::Refused { pod, .. }
            | Self::Job { pod, .. }
            | Self::PodLeft { pod, .. } => {
                vec![pod.of_kind("Pod")]
            }
            Self::VolumeConfined { volume, claim } => vec![
                ObjectRef::cluster_scoped("PersistentVolume", volume.clone()),
                claim.of_kind("PersistentVolumeClaim"),
            ],
            Self::Uncordoned { node } | Self::KeptNodeGone { node } => {
                vec![ObjectRef::cluster_scoped("Node", node.clone())]
            }
            Self::Retrying { .. }
            | Self::Paused
            | Self::Window { .. }
            | Self::Hook { .. }
            | Self::FinalSoak { .. }
            | Self::EvictionLease { .. }
            | Self::Soak { .. }
            | Self::Approval { .. } => Vec::new(),
        }
    }

    /// What would end the wait.
    pub fn remedy(&self) -> String {
        let waiver = |rule: &str, of: &ObjectRef| shell_word(&format!("{rule}:{}", of.key()));
        let kubectl = |verb: &str, key: &Key| {
            format!("kubectl -n {} {verb} {}", shell_word(&key.namespace), shell_word(&key.name))
        };
        match self {
            Self::Nodes { api, .. } if api.can().is_made_by_hand() => {
                "create or grow that group with your own tools, and see `kubectl get nodes`".into()
            }
            Self::Nodes { api, .. } | Self::Removal { api, .. }
                if api.can().replacement.is_some() =>
            {
                format!(
                    "{} does this; see `kubectl get nodeclaims` and its log",
                    api.info().controller
                )
            }
            Self::Nodes { api, pool, .. }
            | Self::Rolling { api, pool, .. }
            | Self::Removal { api, pool, .. } => {
                format!(
                    "{} does this; see `{}`",
                    api.info().controller,
                    api.kubectl("describe", pool)
                )
            }
            Self::Budget { unready: Some((pod, _)), stuck: false, .. }
            | Self::Surge { unready: Some((pod, _)), .. }
            | Self::Workload { unready: Some((pod, _)), .. } => {
                format!("it goes on when that pod is ready; see `{}`", kubectl("describe pod", pod))
            }
            Self::Budget { advice: Some(advice), .. } => advice.clone(),
            Self::Application { application, .. } => format!(
                "it goes on when that has recovered, or with --accept {}",
                waiver(checks::operators::UNHEALTHY.id, application)
            ),
            Self::Budget { budget, unready: Some(_), .. } => format!(
                "repair the unready pods, or set unhealthyPodEvictionPolicy: AlwaysAllow with `{}`",
                kubectl("edit pdb", budget)
            ),
            Self::Budget { budget, stuck: true, .. } => {
                format!(
                    "add a replica, or loosen the budget with `{}`",
                    kubectl("edit pdb", budget)
                )
            }
            Self::Budget { .. } => "it goes on when the replacement is ready".into(),
            Self::Undercounted { budget, .. } => format!(
                "if that lasts over two minutes, have Kubernetes count again with `{}`",
                Budget::recount_command(budget)
            ),
            Self::Overlap { .. } => "delete or narrow all but one of them".into(),
            Self::Workload { workload, to_go_on: true, .. } => format!(
                "it goes on when its controller makes a ready pod; --accept {} evicts all the rest at once",
                waiver(IMPLICIT_BUDGET.id, workload)
            ),
            Self::Unaccounted { api, pool, .. } => match api.info().node_label {
                Some(label) => format!("give its nodes the label {label}={}", pool.name),
                None => "each of its Machines must name its node in status.nodeRef".into(),
            },
            Self::Workload { workload, .. } => format!(
                "it goes on when its controller makes a ready pod, or with --accept {}",
                waiver(NOT_AS_READY.id, workload)
            ),
            Self::Terminating { finalizers, .. } if finalizers.is_empty() => {
                "it goes on when the kubelet has stopped it".into()
            }
            Self::Terminating { .. } => {
                "the controller that owns the finalizer must remove it".into()
            }
            Self::Loss { subject, rule, .. } => format!(
                "let it end or remove it yourself, or run again with --accept {}",
                waiver(rule, subject)
            ),
            Self::Stranded { node, is_leaving: true, .. } => format!(
                "bring the node back, or if its machine is off for good, run `kubectl taint node {} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute`",
                shell_word(node)
            ),
            Self::Stranded { .. } => "it goes on when the pod runs on a node that is ready".into(),
            Self::NotCreated { .. } | Self::Health { is_refusal: true, .. } => {
                "it goes on when that cause is removed and the pod is created".into()
            }
            Self::LastPod { workload, .. } => format!(
                "add a replica, or let it go down with --accept {}",
                waiver(DOWNTIME.id, workload)
            ),
            Self::Critical { .. }
            | Self::Canary { .. }
            | Self::FinalSoak { .. }
            | Self::EvictionLease { .. } => "it goes on by itself".into(),
            Self::Job { .. } => "it goes on when the pod has finished".into(),
            Self::Returning { .. } => {
                "remove its toleration of node.kubernetes.io/unschedulable, or its nodeName".into()
            }
            Self::Refused { .. } | Self::Retrying { .. } => "osstream keeps trying".into(),
            Self::PodLeft { .. } | Self::Uncordoned { .. } => {
                "run the command that emptied the pool again".into()
            }
            Self::KeptPodUnscheduled { subject, .. } => format!(
                "uncordon an old node for it, and once it runs, run `osstream migrate --finish`; \
                 or give it up with --accept {}",
                waiver(NOT_AS_READY.id, subject)
            ),
            Self::KeptNodeGone { .. } => {
                "once they run again, `osstream migrate --finish` finds their nodes".into()
            }
            Self::VolumeConfined { claim, .. } => {
                format!("copy its data elsewhere, then `{}`", kubectl("delete pvc", claim))
            }
            Self::Prune { method: RemovalMethod::Shrink(size), .. } => format!(
                "merge the commit that shrinks it, after checking that it leaves {}",
                count(*size as usize, "node")
            ),
            Self::Prune { .. } => "it is empty: merge the commit that removes it".into(),
            Self::Paused => "`osstream resume` goes on".into(),
            Self::Building { build: Some(build), .. } => {
                format!("see `kubectl describe machineosbuild {}`", shell_word(build))
            }
            Self::Pausing { pool }
            | Self::Rendering { pool, .. }
            | Self::Building { pool, .. }
            | Self::Updating { pool, .. } => {
                format!("its controller does this; see `kubectl describe mcp {}`", shell_word(pool))
            }
            Self::Surge { .. } => "it goes on when the extra pod is ready".into(),
            Self::Window { .. } | Self::Soak { .. } => "it goes on by itself".into(),
            Self::Hook { .. } => "it goes on when the hook has succeeded".into(),
            Self::Health { objects, .. } => match objects.first() {
                Some(object) => format!(
                    "repair it, or undo a migration with `osstream rollback`; --accept {} goes on in spite of it",
                    waiver(HEALTH_GATE.id, object)
                ),
                None => "the gate fails if that lasts".into(),
            },
            Self::Approval { .. } => "`osstream approve` goes on".into(),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not_ready = |unready: &Option<(Key, Option<Name>)>| match unready {
            Some((pod, Some(trouble))) => format!("; pod {pod} is not ready ({trouble})"),
            Some((pod, None)) => format!("; pod {pod} is not ready"),
            None => String::new(),
        };
        match self {
            Self::Nodes { api, pool, ready, wanted, note } => {
                let wanted = count(*wanted, "node");
                write!(f, "{} has {ready} of {wanted} ready", api.object(pool))?;
                note.iter().try_for_each(|note| write!(f, "; {note}"))
            }
            Self::Rolling { api, pool, done, wanted, note } => {
                let wanted = count(*wanted, "node");
                write!(
                    f,
                    "{} is rolling, with {done} of {wanted} on the target",
                    api.object(pool)
                )?;
                note.iter().try_for_each(|note| write!(f, "; {note}"))
            }
            Self::Budget { budget, limit, healthy, needed, next, unready, .. } => write!(
                f,
                "PodDisruptionBudget {budget} holds pod {next} ({}{healthy} healthy, {needed} \
                 needed){}",
                limit.map(|limit| format!("{limit}: ")).unwrap_or_default(),
                not_ready(unready)
            ),
            Self::Application { application, predicate } => write!(f, "{application} {predicate}"),
            Self::Undercounted { message, .. } => f.write_str(message),
            Self::Overlap { pod, budgets } => {
                write!(f, "pod {pod} cannot be evicted under several budgets: {}", some_of(budgets))
            }
            Self::Unaccounted { api, pool, labelled, reported } => {
                let sign =
                    api.info().node_label.map_or("have a Machine of it", |_| "carry its label");
                write!(f, "{} reports {reported} nodes, but {labelled} {sign}", api.object(pool))
            }
            Self::Workload { workload, ready, needed, unready, .. } => {
                let ready = count(*ready as usize, "ready pod");
                write!(f, "{workload} has {ready} and needs {needed}{}", not_ready(unready))
            }
            Self::Terminating { pod, finalizers } if finalizers.is_empty() => {
                write!(f, "pod {pod} is terminating")
            }
            Self::Terminating { pod, finalizers } => {
                write!(f, "pod {pod} is terminating, with finalizer {}", some_of(finalizers))
            }
            Self::Stranded { pod, node, is_leaving: true, .. } => {
                write!(f, "pod {pod} cannot terminate, because node {node} is unreachable")
            }
            Self::Stranded { pod, node, .. } => {
                write!(f, "pod {pod} is on node {node}, which is gone or unreachable")
            }
            Self::NotCreated { workload, message } => {
                write!(f, "{workload} cannot create a pod (FailedCreate: {message})")
            }
            Self::LastPod { pod, workload, why } => {
                write!(f, "pod {pod} is the only ready pod of {workload}, and {why}")
            }
            Self::Critical { workload } => {
                write!(
                    f,
                    "{workload} moves first, since other pods need it, or could take its room"
                )
            }
            Self::Canary { workload, until: Some(until) } => {
                write!(f, "the first pod of {workload} on the new OS soaks until {until:.0}")
            }
            Self::Canary { workload, .. } => {
                write!(f, "the first pod of {workload} on the new OS is not ready yet")
            }
            Self::FinalSoak { until } => {
                write!(f, "the pods that moved last soak until {until:.0}")
            }
            Self::Job { pod, until } => {
                write!(f, "pod {pod} may run to completion until {until:.0}")
            }
            Self::EvictionLease { holder } => {
                write!(f, "{holder} is evicting in this cluster, and moves take turns")
            }
            Self::Loss { pod, loss, .. } => write!(f, "pod {pod} is not evicted: {loss}"),
            Self::Returning { subject, pod } => {
                write!(f, "{subject} keeps coming back to cordoned nodes, now as pod {pod}")
            }
            Self::Refused { pod, cause } => write!(f, "pod {pod} could not be evicted: {cause}"),
            Self::Retrying { action, cause } => write!(f, "could not {action}: {cause}"),
            Self::PodLeft { pod, node } => write!(f, "pod {pod} is still on node {node}"),
            Self::KeptPodUnscheduled { pod, .. } => write!(f, "kept pod {pod} has no node"),
            Self::KeptNodeGone { node } => write!(f, "node {node}, which held kept pods, is gone"),
            Self::VolumeConfined { volume, claim } => write!(
                f,
                "PersistentVolume {volume}, bound to claim {claim}, can be reached only from the \
                 nodes that would go"
            ),
            Self::Uncordoned { node } => write!(f, "node {node} is not cordoned"),
            Self::Removal { api, pool, note } => {
                write!(f, "{} is removing its machines", api.object(pool))?;
                note.iter().try_for_each(|note| write!(f, "; {note}"))
            }
            Self::Prune { api, pool, owner, .. } => {
                write!(f, "{} is for {owner} to prune", api.object(pool))
            }
            Self::Paused => f.write_str("the migration is paused"),
            Self::Pausing { pool } => {
                write!(f, "the pause of MachineConfigPool {pool} is not observed yet")
            }
            Self::Rendering { pool, note } => {
                write!(f, "MachineConfigPool {pool} is not rendered as it should be yet")?;
                note.iter().try_for_each(|note| write!(f, "; {note}"))
            }
            Self::Building { pool, note, .. } => {
                write!(f, "the image of MachineConfigPool {pool} is being built")?;
                note.iter().try_for_each(|note| write!(f, "; {note}"))
            }
            Self::Updating { pool, done, wanted, note } => {
                write!(
                    f,
                    "MachineConfigPool {pool} has updated {done} of {}",
                    count(*wanted, "node")
                )?;
                note.iter().try_for_each(|note| write!(f, "; {note}"))
            }
            Self::Surge { workload, ready, needed, unready } => {
                let ready = count(*ready as usize, "ready pod");
                write!(
                    f,
                    "{workload} has {ready}, and needs {needed} before its old one stops{}",
                    not_ready(unready)
                )
            }
            Self::Window { opens } => write!(f, "the next maintenance window opens at {opens:.0}"),
            Self::Hook { name } => write!(f, "hook {name} is running"),
            Self::Soak { stage, until } => write!(f, "stage {stage} soaks until {until:.0}"),
            Self::Health { symptom, .. } => f.write_str(symptom),
            Self::Approval { stage } => write!(f, "stage {stage} has passed, and awaits approval"),
        }
    }
}
