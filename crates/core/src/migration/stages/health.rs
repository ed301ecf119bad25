//! What is worse on the new stream than it was before the move.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::migration::Baseline;
use crate::model::{Name, Node, ObjectRef, Pod, Snapshot, TaintEffect};
use crate::policy::{Gates, Reading, is_default};
use crate::text::count;

/// How the pool was before the move. What was wrong then is not held against the new stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Health {
    /// Workloads that had a pod that was not ready.
    #[serde(skip_serializing_if = "is_default")]
    ailing: BTreeSet<ObjectRef>,
    /// The most restarts of any pod, for each workload that had some.
    #[serde(skip_serializing_if = "is_default")]
    restarts: Vec<(ObjectRef, u32)>,
    #[serde(skip_serializing_if = "is_default")]
    daemons: BTreeSet<ObjectRef>,
    #[serde(skip_serializing_if = "is_default")]
    node_conditions: BTreeSet<Name>,
    /// By the name of the query.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) readings: BTreeMap<String, Reading>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Symptom {
    /// What `--accept` may name, the most particular last.
    pub objects: Vec<ObjectRef>,
    pub text: String,
    pub weight: Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Weight {
    /// Waiting cannot mend it.
    Grave,
    /// It fails the gate if it outlasts the grace period.
    Lasting,
    /// Nothing is known to be wrong, so it holds the move but never reverses it.
    NoData,
}

impl Health {
    pub(crate) fn of(seen: &Snapshot, nodes: &[Arc<Node>]) -> Self {
        let mut health = Self::default();
        let mut restarts: BTreeMap<ObjectRef, u32> = BTreeMap::new();
        for node in nodes {
            health.node_conditions.extend(node.ailments.iter().cloned());
            for pod in seen.pods_on(&node.name).filter(|pod| is_lasting(pod)) {
                let Some(workload) = pod.workload() else { continue };
                health.daemons.extend(pod.is_daemon().then(|| workload.clone()));
                health.ailing.extend((!pod.ready).then(|| workload.clone()));
                if pod.restarts > 0 {
                    let most = restarts.entry(workload.clone()).or_default();
                    *most = u32::from(pod.restarts).max(*most);
                }
            }
        }
        Self { restarts: restarts.into_iter().collect(), ..health }
    }

    pub(crate) fn symptoms(
        &self,
        seen: &Snapshot,
        gates: &Gates,
        moved: &Baseline,
        node: &Node,
    ) -> Vec<Symptom> {
        let name = &node.name;
        let lasting = |objects, text| Symptom { objects, text, weight: Weight::Lasting };
        if !node.ready {
            return vec![lasting(vec![node.object()], format!("node {name} is not ready"))];
        }
        let conditions = node.ailments.iter().filter(|c| !self.node_conditions.contains(*c));
        let mut symptoms: Vec<_> = conditions
            .map(|kind| lasting(vec![node.object()], format!("node {name} reports {kind}")))
            .collect();
        let mut missing: BTreeSet<_> = self.daemons.iter().collect();
        for pod in seen.pods_on(name).filter(|pod| is_lasting(pod)) {
            let Some(workload) = pod.workload() else { continue };
            let is_watched = missing.remove(workload) || moved.get(workload).is_some();
            if is_watched && !self.ailing.contains(workload) {
                symptoms.extend(self.of_pod(gates, workload, pod, name));
            }
        }
        missing.retain(|daemon| !self.ailing.contains(daemon) && belongs_on(seen, daemon, node));
        symptoms.extend(missing.into_iter().map(|daemon| {
            lasting(
                vec![daemon.clone(), node.object()],
                format!("{daemon} has no pod on node {name}"),
            )
        }));
        symptoms
    }

    fn of_pod(
        &self,
        gates: &Gates,
        workload: &ObjectRef,
        pod: &Pod,
        node: &str,
    ) -> Option<Symptom> {
        let at = self.restarts.binary_search_by(|(known, _)| known.cmp(workload)).ok();
        let before = at.and_then(|at| self.restarts.get(at)).map_or(0, |(_, most)| *most);
        let (weight, what) = if u32::from(pod.restarts) > before.saturating_add(gates.max_restarts)
        {
            (Weight::Grave, format!("has restarted {}", count(pod.restarts.into(), "time")))
        } else if !pod.ready {
            (Weight::Lasting, "is not ready".into())
        } else {
            return None;
        };
        let why = pod.trouble.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        Some(Symptom {
            objects: vec![workload.clone(), pod.object()],
            text: format!("pod {} of {workload} on node {node} {what}{why}", pod.key.name),
            weight,
        })
    }
}

/// A pod that is meant to be ready. Those of Jobs come and go, and often have no probe to pass.
fn is_lasting(pod: &Pod) -> bool {
    !pod.terminating && !pod.is_finished() && pod.workload().is_some_and(|w| &*w.kind != "Job")
}

fn belongs_on(seen: &Snapshot, daemon: &ObjectRef, node: &Node) -> bool {
    let template =
        seen.workloads.get(daemon).filter(|w| !w.deleting).and_then(|w| w.template.as_ref());
    template.is_some_and(|template| {
        let mut barriers = node.taints.iter().filter(|t| t.effect != TaintEffect::PreferNoSchedule);
        template.shape.selects(node) && barriers.all(|taint| template.shape.tolerates(taint))
    })
}
