//! What is worse on the new stream than it was before the move.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::checks::NOT_AS_READY;
use crate::migration::{Record, Wait};
use crate::model::{Name, Node, ObjectRef, Pod, Snapshot, TaintEffect};
use crate::policy::{Gates, Reading, is_default};
use crate::text::count;

/// How long a container may be in a crash loop, which begins with its second crash.
const CRASH_GRACE: Duration = Duration::from_secs(60);
/// The same where its workload has no ready pod.
const OUTAGE_GRACE: Duration = Duration::from_secs(15);
/// The kubelet's reasons for a container that it tried to run and could not keep running.
const CRASHES: [&str; 3] = ["CrashLoopBackOff", "RunContainerError", "CreateContainerError"];

/// How the pool was before the move. What was wrong then is not held against the new stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Health {
    /// Workloads that had a pod that was not ready, and DaemonSets of which half were not.
    #[serde(skip_serializing_if = "is_default")]
    ailing: BTreeSet<ObjectRef>,
    /// The most restarts of any pod, for each workload that had some.
    #[serde(skip_serializing_if = "is_default")]
    restarts: Vec<(ObjectRef, u32)>,
    /// The longest start in seconds, for each workload that may need more than the usual grace.
    #[serde(skip_serializing_if = "is_default")]
    slow_starts: Vec<(ObjectRef, u32)>,
    #[serde(skip_serializing_if = "is_default")]
    daemons: BTreeSet<ObjectRef>,
    #[serde(skip_serializing_if = "is_default")]
    node_conditions: BTreeSet<Name>,
    /// The operators' applications that had pods on the nodes, and were healthy.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) applications: BTreeSet<ObjectRef>,
    /// By the name of the query.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) readings: BTreeMap<String, Reading>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Symptom {
    /// The objects that `--accept health-gate:OBJECT` may name, the most specific last.
    pub objects: Vec<ObjectRef>,
    pub text: String,
    pub weight: Weight,
    /// How long it may last.
    pub grace: Duration,
    /// Nothing is evicted or deleted while it lasts.
    pub holds: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Weight {
    /// A controller cannot create a pod (`FailedCreate`).
    Refused,
    /// A pod has restarted too often, which fails the gate at once.
    Grave,
    /// A container is in a crash loop.
    Crashing,
    /// It fails the gate if it outlasts the grace period.
    Lasting,
    /// A query has no data. Nothing is known to be wrong, so this stops the move but never rolls it
    /// back.
    NoData,
}

impl Symptom {
    pub(super) fn new(
        gates: &Gates,
        weight: Weight,
        objects: Vec<ObjectRef>,
        text: String,
    ) -> Self {
        let grace = if weight == Weight::Grave { Duration::ZERO } else { gates.grace.duration() };
        Self { objects, text, weight, grace, holds: weight < Weight::Lasting }
    }

    pub(super) fn wait(&self) -> Wait {
        Wait::Health {
            is_refusal: self.weight == Weight::Refused,
            symptom: self.text.clone(),
            objects: self.objects.clone(),
        }
    }
}

impl Health {
    pub(crate) fn of(seen: &Snapshot, nodes: &[Arc<Node>]) -> Self {
        let mut health = Self::default();
        let (mut restarts, mut starts) = (BTreeMap::new(), BTreeMap::new());
        // For each DaemonSet, its ready pods less its unready ones.
        let mut daemons: BTreeMap<&ObjectRef, i64> = BTreeMap::new();
        let is_slow = |seconds: &u32| 2 * u64::from(*seconds) > Gates::default().grace.0;
        for node in nodes {
            health.node_conditions.extend(node.pressure_conditions.iter().cloned());
            let applications = seen.pods_on(&node.name).flat_map(|pod| seen.applications_of(pod));
            let healthy = applications.filter(|it| it.ailment.is_none());
            health.applications.extend(healthy.map(|it| it.object.clone()));
            for pod in seen.pods_on(&node.name).filter(|pod| is_lasting(pod)) {
                let Some(workload) = pod.workload() else { continue };
                if pod.is_daemon() {
                    *daemons.entry(workload).or_default() +=
                        if pod.ready { 1 } else { -i64::from(node.ready) };
                } else if !pod.ready {
                    health.ailing.insert(workload.clone());
                }
                raise(&mut restarts, workload, pod.restarts.into());
                raise(&mut starts, workload, pod.start_seconds.filter(is_slow).unwrap_or(0));
            }
        }
        health
            .ailing
            .extend(daemons.iter().filter(|(_, lead)| **lead <= 0).map(|(set, _)| (*set).clone()));
        Self {
            restarts: restarts.into_iter().collect(),
            slow_starts: starts.into_iter().collect(),
            daemons: daemons.into_keys().cloned().collect(),
            ..health
        }
    }
}

fn raise(most: &mut BTreeMap<ObjectRef, u32>, workload: &ObjectRef, value: u32) {
    if value > most.get(workload).copied().unwrap_or(0) {
        most.insert(workload.clone(), value);
    }
}

fn look_up(sorted: &[(ObjectRef, u32)], workload: &ObjectRef) -> u32 {
    let at = sorted.binary_search_by(|(known, _)| known.cmp(workload)).ok();
    at.and_then(|at| sorted.get(at)).map_or(0, |(_, value)| *value)
}

pub(super) struct Examination<'a> {
    pub record: &'a Record,
    pub seen: &'a Snapshot,
    pub gates: &'a Gates,
    pub health: &'a Health,
}

impl Examination<'_> {
    pub(crate) fn symptoms(&self, is_booting: bool) -> Vec<Symptom> {
        let mut nodes = self.record.nodes_on_target(self.seen);
        nodes.retain(|node| node.ready || !is_booting);
        let mut symptoms: Vec<_> = nodes.iter().flat_map(|node| self.of_node(node)).collect();
        let on_target: BTreeSet<_> =
            nodes.iter().filter(|node| node.ready).map(|node| &node.name).collect();
        for workload in self.record.progress.baseline.workloads() {
            symptoms.extend(self.of_workload(&workload, &on_target));
        }
        symptoms
    }

    fn of_node(&self, node: &Node) -> Vec<Symptom> {
        let Self { seen, gates, health, .. } = *self;
        let (name, os) = (&node.name, runs(node));
        let lasting =
            |objects, text: String| Symptom::new(gates, Weight::Lasting, objects, text + &os);
        if !node.ready {
            return vec![lasting(vec![node.object()], format!("node {name} is not ready"))];
        }
        let conditions =
            node.pressure_conditions.iter().filter(|c| !health.node_conditions.contains(*c));
        let mut symptoms: Vec<_> = conditions
            .map(|kind| lasting(vec![node.object()], format!("node {name} reports {kind}")))
            .collect();
        let mut missing: BTreeSet<_> = health.daemons.iter().collect();
        for pod in seen.pods_on(name).filter(|pod| pod.is_daemon() && is_lasting(pod)) {
            let Some(set) = pod.workload() else { continue };
            if (missing.remove(set) || self.record.plan.watched) && !health.ailing.contains(set) {
                symptoms.extend(self.of_pod(set, pod));
            }
        }
        missing.retain(|set| !health.ailing.contains(set) && belongs_on(seen, set, node));
        symptoms.extend(missing.into_iter().map(|set| {
            let refusal = seen.failed_creates_of(set).max_by_key(|event| event.last);
            let why = refusal.map(|event| format!(" (FailedCreate: {})", event.message));
            let text = format!("{set} has no pod on node {name}{}", why.unwrap_or_default());
            Symptom { holds: true, ..lasting(vec![set.clone(), node.object()], text) }
        }));
        symptoms
    }

    /// The symptoms of a workload's pods on the new OS, unless it had unready pods before the move.
    /// If it lacks N ready pods, its N newest unready ones count in any case, since they replace
    /// evicted pods.
    fn of_workload(&self, workload: &ObjectRef, on_target: &BTreeSet<&Name>) -> Vec<Symptom> {
        let Self { record, seen, gates, health } = *self;
        let members = seen.workload_members(workload);
        let is_on_target =
            |pod: &Pod| pod.node.as_ref().is_some_and(|node| on_target.contains(node));
        let is_watched = record.plan.watched
            && !record.plan.accepts(NOT_AS_READY.id, std::slice::from_ref(workload));
        if record.plan.policy.gates.is_none() && !is_watched {
            return Vec::new();
        }
        let needed = record.progress.baseline.needed(seen, workload) + members.surged;
        let lacking = if is_watched { needed.saturating_sub(members.available) } else { 0 };
        // A pod that is not on the new OS counts as a replacement only where osstream evicts.
        // Where the pool's controller does, it may only be waiting for a node to reboot.
        let is_replacement = |pod: &Pod| {
            let node = pod.node.as_ref().and_then(|node| seen.nodes.get(node));
            is_on_target(pod)
                || (record.plan.drains_itself() && node.is_none_or(|node| !record.empties(node)))
        };
        let lasting = || members.pods().filter(|pod| is_lasting(pod));
        let mut pods: Vec<_> = lasting()
            .filter(|pod| lacking > 0 && !pod.ready && is_replacement(pod) && !record.keeps(pod))
            .collect();
        pods.sort_by_key(|pod| Reverse(pod.created));
        pods.truncate(lacking as usize);
        if !health.ailing.contains(workload) {
            pods.retain(|pod| !is_on_target(pod));
            pods.extend(lasting().filter(|pod| is_on_target(pod)));
        }
        let mut symptoms: Vec<_> =
            pods.into_iter().filter_map(|pod| self.of_pod(workload, pod)).collect();
        // A pod that is still terminating may be what fills the quota.
        if lacking > 0
            && !members.pods().any(|pod| pod.terminating)
            && let Some(wait) = Wait::not_created(seen, workload)
        {
            let symptom =
                Symptom::new(gates, Weight::Refused, vec![workload.clone()], wait.to_string());
            symptoms.push(Symptom { grace: self.shortened(CRASH_GRACE), ..symptom });
        }
        symptoms
    }

    fn of_pod(&self, workload: &ObjectRef, pod: &Pod) -> Option<Symptom> {
        let Self { record, seen, gates, health } = *self;
        let before = look_up(&health.restarts, workload);
        // Restarts of a pod that is ready again count only if the policy has gates.
        let has_restarted = u32::from(pod.restarts) > before.saturating_add(gates.max_restarts)
            && (!pod.ready || record.plan.policy.gates.is_some());
        // Between two back-offs the container runs, and has no waiting reason.
        let is_crashing = pod.trouble.as_deref().is_some_and(|reason| CRASHES.contains(&reason))
            || (pod.failure.is_some() && u32::from(pod.restarts) > before + 1);
        let (weight, what) = match (has_restarted, pod.ready) {
            (true, _) => {
                (Weight::Grave, format!("has restarted {}", count(pod.restarts.into(), "time")))
            }
            (false, true) => return None,
            (false, false) if is_crashing => (Weight::Crashing, "is not ready".into()),
            (false, false) => (Weight::Lasting, "is not ready".into()),
        };
        let node = pod.node.as_ref().and_then(|node| seen.nodes.get(node));
        let place = node.map(|node| format!(" on node {}", node.name)).unwrap_or_default();
        let os = node.map(|node| runs(node)).unwrap_or_default();
        let text =
            format!("pod {} of {workload}{place} {what}{}{os}", pod.key.name, pod.why_unready());
        let symptom = Symptom::new(gates, weight, vec![workload.clone(), pod.object()], text);
        let start = Duration::from_secs(look_up(&health.slow_starts, workload).into());
        let grace = match weight {
            Weight::Lasting if *gates == Gates::default() => symptom.grace.max(2 * start),
            // A DaemonSet may crash until the node's network is up.
            Weight::Crashing if pod.is_daemon() => self.shortened(2 * CRASH_GRACE),
            Weight::Crashing if seen.workload_members(workload).available == 0 => {
                self.shortened(OUTAGE_GRACE)
            }
            Weight::Crashing => self.shortened(CRASH_GRACE),
            _ => symptom.grace,
        };
        let holds = symptom.holds || pod.is_daemon() || u32::from(pod.restarts) > before;
        Some(Symptom { grace, holds, ..symptom })
    }

    /// Returns this shorter grace period, unless the policy sets its own.
    fn shortened(&self, grace: Duration) -> Duration {
        let is_default = self.gates.grace == Gates::default().grace;
        if self.record.plan.watched && is_default { grace } else { self.gates.grace.duration() }
    }
}

/// The clause that names the node's OS at the end of a message.
fn runs(node: &Node) -> String {
    let stream = node.current_stream.as_deref().map(str::to_owned).or_else(|| node.running());
    match (stream, &*node.os_image) {
        (Some(stream), _) => format!("; the node runs {stream}"),
        (None, "") => String::new(),
        (None, os) => format!("; the node runs {os}"),
    }
}

/// A pod that is meant to be ready. Those of Jobs come and go, and often have no probe to pass.
fn is_lasting(pod: &Pod) -> bool {
    !pod.terminating && !pod.is_finished() && pod.owner.is_some() && pod.is_replica()
}

fn belongs_on(seen: &Snapshot, daemon: &ObjectRef, node: &Node) -> bool {
    let template =
        seen.workloads.get(daemon).filter(|w| !w.deleting).and_then(|w| w.template.as_ref());
    template.is_some_and(|template| {
        let mut barriers = node.taints.iter().filter(|t| t.effect != TaintEffect::PreferNoSchedule);
        template.shape.selects(node) && barriers.all(|taint| template.shape.tolerates(taint))
    })
}
