//! `--surge`: which Deployments need another pod before one of theirs may go.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::finding::Finding;
use crate::model::{Autoscaling, Budget, ObjectRef, Pod, Snapshot};

/// A budget that needs more extra pods than this, or than the Deployment has, is better changed.
const SMALL_SURGE: u32 = 2;
/// Kubernetes' own limit. The rehearsal of a surge makes every pod that the Deployment asks for.
const MOST_PODS: u32 = 150_000;

/// One Deployment's extra pods, and how to take them back.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Surge {
    pub workload: ObjectRef,
    /// Its replicas before. No pod of it is evicted unless more than this many are ready.
    pub replicas: u32,
    /// The Deployment itself, with both bounds equal, or its HorizontalPodAutoscaler.
    pub scaled: ObjectRef,
    pub from: Autoscaling,
    pub to: Autoscaling,
}

/// The workloads of these pods that need a surge, each with it or with why it cannot have one.
pub(crate) fn needed<'a>(
    seen: &Snapshot,
    pods: impl Iterator<Item = &'a Pod>,
) -> BTreeMap<ObjectRef, Result<Surge, String>> {
    let mut found = BTreeMap::new();
    for pod in pods.filter(|pod| pod.is_movable() && pod.is_available()) {
        if let Some(workload) = pod.workload().filter(|workload| !found.contains_key(*workload)) {
            found.insert(workload.clone(), of_workload(seen, workload, pod));
        }
    }
    found.into_iter().filter_map(|(workload, need)| Some((workload, need?))).collect()
}

fn of_workload(seen: &Snapshot, object: &ObjectRef, pod: &Pod) -> Option<Result<Surge, String>> {
    let workload = seen.workloads.get(object);
    let replicas = workload.map_or(seen.workload_members(object).available, |w| w.replicas);
    // A budget's status still counts pods that are going, such as those of the last surge.
    let pods_of = |budget: &Budget| {
        let pods = seen.budget_members(&budget.key).pods();
        let staying = pods.filter(|pod| !pod.terminating && !pod.is_finished()).count() as u32;
        match budget.limit {
            Some(limit) if limit.needs_scale() => seen.computed_status(budget).expected_pods,
            _ => staying,
        }
    };
    let budget = seen.budgets_of(pod).first().and_then(|b| Some((b.limit?, pods_of(b))));
    let has_headroom = |extra: u32| {
        budget.is_none_or(|(limit, pods)| limit.desired_healthy(pods + extra) < pods + extra)
    };
    if &*object.kind == "Job" || (replicas != 1 && has_headroom(0)) {
        return None;
    }
    let surge = || {
        let workload = match workload {
            _ if &*object.kind != "Deployment" => return Err("it is not a Deployment".into()),
            None => return Err("the source lacks its Deployment".into()),
            _ if replicas > MOST_PODS => {
                return Err("it asks for more pods than a cluster can hold".into());
            }
            Some(workload) if workload.recreates || !pod.claims.is_empty() => {
                return Err("it uses a claim or the Recreate strategy, so it must run alone".into());
            }
            Some(workload) => workload,
        };
        let extra = (1..=replicas.max(SMALL_SURGE)).find(|extra| has_headroom(*extra));
        let wanted = replicas + extra.ok_or("its budget needs every pod, however many")?;
        let (scaled, from, manager) = match seen.autoscalers.values().find(|a| a.target == *object)
        {
            Some(autoscaler) => (autoscaler.object(), autoscaler.range, autoscaler.manager.clone()),
            None => {
                let manager = (workload.gitops.as_ref().map(ToString::to_string))
                    .or(workload.owner.as_ref().map(ToString::to_string));
                (object.clone(), Autoscaling { min: replicas, max: replicas }, manager)
            }
        };
        if let Some(manager) = manager {
            return Err(format!("{manager} would undo a change to {scaled}"));
        }
        let to = Autoscaling { min: wanted.max(from.min), max: wanted.max(from.max) };
        Ok(Surge { workload: object.clone(), replicas, scaled, from, to })
    };
    Some(surge())
}

impl Surge {
    /// The bounds that its object has now.
    pub fn bounds(&self, seen: &Snapshot) -> Option<Autoscaling> {
        match seen.workloads.get(&self.scaled) {
            Some(workload) => Some(Autoscaling { min: workload.replicas, max: workload.replicas }),
            None => seen.autoscalers.get(&self.scaled.key()).map(|autoscaler| autoscaler.range),
        }
    }

    /// Whether the finding is about a budget to which this gives headroom.
    pub(crate) fn cures(&self, finding: &Finding) -> bool {
        finding.id == crate::checks::NO_HEADROOM.id && finding.objects.contains(&self.workload)
    }
}
