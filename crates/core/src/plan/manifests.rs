//! Manifests that are not applied yet: on top of a cluster for `--with`, or alone for `check`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::{UsageError, Verdict, assess_drain};
use crate::checks::idle_waivers;
use crate::finding::{Finding, Severity, Waiver};
use crate::merge_patch::merged;
use crate::model::{
    Claim, Coverage, Kind, Name, Node, NodePool, Object, ObjectRef, Owner, Pod, PodPhase, PodShape,
    Snapshot, Workload,
};
use crate::placement::{Scheduler, daemon_pods};
use crate::policy::Policy;

/// Kubernetes' own limit for a cluster.
const MOST_PODS: u64 = 150_000;
const HASH: &str = "pod-template-hash";

/// An object, and what only its manifest tells.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub object: Object,
    pub kind: Name,
    /// Without `spec.replicas`, applying it leaves a workload's size as it is.
    pub has_replicas: bool,
    /// The claims of a workload's pods. One that ends in `-` is a StatefulSet's template.
    pub claims: Vec<Name>,
    pub file: String,
    pub line: u64,
}

impl Manifest {
    /// A dump has the pods and ReplicaSets that controllers made. Nobody applies those.
    fn is_owned(&self) -> bool {
        match &self.object {
            Object::Pod(pod) => pod.owner.is_some(),
            Object::Workload(it) => &*it.object.kind == "ReplicaSet" && it.owner.is_some(),
            _ => false,
        }
    }
}

/// Changes the cluster as applying the manifests would. New pods go to the `moving` nodes where
/// they fit, since only there can they hold a move up.
pub fn apply(
    seen: &mut Snapshot,
    manifests: &[Manifest],
    moving: &BTreeSet<Name>,
) -> Result<(), UsageError> {
    let (mut pods, mut total) = (Vec::new(), 0);
    for manifest in manifests.iter().filter(|it| !it.is_owned()) {
        match &manifest.object {
            Object::Workload(workload) => {
                total += u64::from(workload.replicas);
                if total > MOST_PODS {
                    let cause =
                        format!("{}: the manifests ask for over {MOST_PODS} pods", manifest.file);
                    return Err(UsageError::new(
                        cause,
                        format!("check the replicas of {}", workload.object),
                    ));
                }
                pods.retain(|pod: &Pod| pod.workload() != Some(&workload.object));
                pods.extend(roll_out(seen, workload, manifest));
            }
            Object::Pod(pod) if seen.pod(&pod.key).is_none() => pods.push(Pod::clone(pod)),
            Object::NodePool(pool) if let Some(old) = seen.node_pools.get(&pool.key) => {
                let applied = NodePool::from_manifest(merged(&old.manifest, &pool.manifest));
                seen.extend(applied.map(|pool| Object::NodePool(pool.into())));
            }
            // What these are to a plan is in their status, which a manifest lacks.
            Object::Claim(claim) if seen.claims.contains_key(&claim.key) => {}
            Object::Excerpt(it) if seen.excerpts.contains_key(&it.object) => {}
            Object::Pod(_) | Object::MachineConfigPool(_) | Object::HostedCluster(_) => {}
            other => drop(seen.insert(other.clone())),
        }
    }
    let is_moving = |pod: &Pod| pod.node.as_ref().is_none_or(|node| moving.contains(node));
    let (first, mut rest): (Vec<_>, Vec<_>) = pods.into_iter().partition(is_moving);
    let others = seen.nodes.values().filter(|node| !moving.contains(&node.name));
    let others: Vec<_> = others.cloned().collect();
    let cordoned = others.iter().map(|node| Node { unschedulable: true, ..Node::clone(node) });
    seen.extend(cordoned.map(|node| Object::Node(node.into())));
    rest.extend(schedule(seen, first));
    seen.extend(others.into_iter().map(Object::Node));
    for pod in schedule(seen, rest) {
        seen.insert(Object::Pod(Pod { trouble: Some("Unschedulable".into()), ..pod }.into()));
    }
    Ok(())
}

fn running(pod: Pod) -> Object {
    Object::Pod(Arc::new(Pod { phase: PodPhase::Running, ready: true, trouble: None, ..pod }))
}

/// Returns the pods that find no node.
fn schedule(seen: &mut Snapshot, pods: Vec<Pod>) -> Vec<Pod> {
    let (mut scheduler, mut pending) = (None, Vec::new());
    for pod in pods {
        let pod = Pod { node: None, phase: PodPhase::Pending, ready: false, ..pod };
        let scheduler = scheduler.get_or_insert_with(|| Scheduler::new(seen));
        match scheduler.place(seen, &pod) {
            Ok(node) => {
                let change = seen.insert(running(Pod { node: Some(node), ..pod }));
                scheduler.observe(seen, &change);
            }
            Err(_) => pending.push(pod),
        }
    }
    pending
}

/// Stores the workload, removes the pods that it replaces, and returns those to schedule. Pods of
/// an unchanged template stay, with whatever admission added to them.
fn roll_out(seen: &mut Snapshot, wanted: &Workload, manifest: &Manifest) -> Vec<Pod> {
    let (object, old) = (&wanted.object, seen.workloads.get(&wanted.object).cloned());
    let Some(template) = wanted.template.as_ref().filter(|_| old.is_none() || wanted.job.is_none())
    else {
        return Vec::new();
    };
    let present = seen.workload_members(object).pods().filter(|pod| !pod.is_finished());
    let mut present: Vec<_> = present.cloned().collect();
    let size = old.as_ref().map(|it| it.replicas).or(Some(present.len() as u32).filter(|n| *n > 0));
    let replicas = size.filter(|_| !manifest.has_replicas).unwrap_or(wanted.replicas);
    let is_changed = old.is_none_or(|old| old.template != wanted.template);
    let workload = Workload { replicas, ..wanted.clone() };
    seen.insert(Object::Workload(workload.clone().into()));
    if &*object.kind == "DaemonSet" {
        if is_changed {
            present.into_iter().for_each(|pod| drop(seen.remove(&Object::Pod(pod))));
            let pods = daemon_pods(seen, &Vec::from_iter(seen.nodes.values().cloned()));
            seen.extend(pods.into_iter().filter(|pod| pod.subject() == *object).map(running));
        }
        return Vec::new();
    }

    let is_deployment = &*object.kind == "Deployment";
    let sibling = present.first().cloned();
    let hash = sibling.as_ref().and_then(|pod| pod.labels.get(HASH)).map_or("new", |hash| hash);
    let (mut controller, mut labels) = (object.clone(), template.labels.clone());
    if is_deployment {
        controller = object.key().sibling(format!("{}-{hash}", object.name)).of_kind("ReplicaSet");
        labels = labels.with(HASH, hash);
        let set = Workload { object: controller.clone(), owner: Some(object.clone()), ..workload };
        seen.insert(Object::Workload(set.into()));
    }
    let group = if wanted.job.is_some() { "batch" } else { "apps" }.into();
    let owner = Some(Arc::new(Owner { controller, group, workload: object.clone() }));
    let (shape, launch) = (template.shape.clone(), template.launch.clone());
    let from_template = Pod { labels, owner, shape, launch, ..Pod::default() };
    let model = sibling.filter(|_| !is_changed).map_or(from_template, |pod| Pod::clone(&pod));

    present.sort_by_key(|pod| (pod.key.name.len(), pod.key.name.clone()));
    let mut pods = Vec::new();
    for (at, pod) in present.iter().enumerate() {
        if is_changed || at >= replicas as usize {
            seen.remove(&Object::Pod(pod.clone()));
        }
        if is_changed && at < replicas as usize {
            let Pod { labels, shape, launch, owner, .. } = model.clone();
            pods.push(Pod { labels, shape, launch, owner, ..Pod::clone(pod) });
        }
    }
    for number in present.len()..replicas as usize {
        let key = object.key().sibling(format!("{}-{number}", object.name));
        let claim = |name: &Name| match name.ends_with('-') {
            true => format!("{name}{}", key.name).into(),
            false => name.clone(),
        };
        let claims: Box<[Name]> = manifest.claims.iter().map(claim).collect();
        for key in claims.iter().map(|name| key.sibling(name.clone())) {
            if !seen.claims.contains_key(&key) {
                seen.insert(Object::Claim(Claim { key, ..Claim::default() }.into()));
            }
        }
        pods.push(Pod { uid: key.to_string().into(), key, claims, node: None, ..model.clone() });
    }
    pods
}

/// Whether some manifests' workloads would survive a drain.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Checked {
    /// `ready` or `blocked`.
    pub verdict: Verdict,
    /// How many workloads and pods were judged.
    pub workloads: usize,
    /// Blockers first.
    pub findings: Vec<Located>,
}

/// A finding, and the manifest that causes it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Located {
    /// The file; null for a finding about a waiver.
    pub file: Option<String>,
    /// The line on which the manifest starts.
    pub line: Option<u64>,
    #[serde(flatten)]
    pub finding: Finding,
}

/// Drains a node that has all the pods onto another. What the real nodes are like is not known, so
/// every pod fits.
pub fn check(
    manifests: &[Manifest],
    waivers: (&[Waiver], &[Waiver]),
    policy: Policy,
) -> Result<Checked, UsageError> {
    let node = |name: &str| {
        let allocatable = [("pods", i64::from(i32::MAX))].into_iter().collect();
        Object::Node(Node { name: name.into(), ready: true, allocatable, ..Node::default() }.into())
    };
    let judged: Vec<_> =
        manifests.iter().filter(|it| !it.is_owned()).filter_map(fitting_anywhere).collect();
    let (mut seen, old) = (Snapshot::from_iter([node("old")]), BTreeSet::from(["old".into()]));
    apply(&mut seen, &judged, &old)?;
    seen.insert(node("new"));
    let services = (!seen.services.is_empty()).then_some(Kind::Service);
    let kinds = [Kind::Node, Kind::Pod, Kind::Budget, Kind::Workload, Kind::Job].into_iter();
    seen.coverage.extend(kinds.chain(services).map(|kind| (kind, Coverage::Complete)));
    let found = assess_drain(&seen, old, None, waivers.0, <_>::default(), policy)?.findings;

    let places: BTreeMap<ObjectRef, _> = (manifests.iter())
        .map(|it| (it.object.key().of_kind(it.kind.clone()), (&it.file, it.line)))
        .collect();
    let place = |object: &ObjectRef| {
        let subject =
            || Some(seen.pod(&object.key()).filter(|_| &*object.kind == "Pod")?.subject());
        places.get(object).or_else(|| places.get(&subject()?)).copied()
    };
    let parts = found.iter().filter(|it| it.severity != Severity::Unchecked);
    let parts =
        parts.flat_map(|it| it.split(|object| Some(object.clone()))).filter_map(|(_, finding)| {
            let (file, line) = finding.objects.iter().find_map(place)?;
            Some(Located { file: Some(file.clone()), line: Some(line), finding })
        });
    let idle = idle_waivers(waivers, found.iter()).into_iter();
    let mut findings: Vec<_> =
        parts.chain(idle.map(|finding| Located { file: None, line: None, finding })).collect();
    findings.sort_by_key(|it| (it.finding.severity, it.file.clone(), it.line));
    let is_blocked = findings.iter().any(|it| it.finding.blocks());
    let runs_pods = |it: &&Manifest| matches!(it.object, Object::Workload(_) | Object::Pod(_));
    let verdict = if is_blocked { Verdict::Blocked } else { Verdict::Ready };
    Ok(Checked { verdict, workloads: judged.iter().filter(runs_pods).count(), findings })
}

/// `None` for an object that says nothing without its cluster.
fn fitting_anywhere(manifest: &Manifest) -> Option<Manifest> {
    let free = |shape: &PodShape| {
        let (empty_dirs, host_paths) = (shape.empty_dirs.clone(), shape.host_paths.clone());
        let PodShape { ends, grace_seconds, .. } = *shape;
        Arc::new(PodShape { empty_dirs, host_paths, ends, grace_seconds, ..PodShape::default() })
    };
    let object = match &manifest.object {
        Object::Workload(workload) => {
            let mut workload = Workload::clone(workload);
            workload.template.iter_mut().for_each(|it| it.shape = free(&it.shape));
            Object::Workload(workload.into())
        }
        Object::Pod(pod) => Object::Pod(Pod { shape: free(&pod.shape), ..Pod::clone(pod) }.into()),
        Object::Budget(_) | Object::Service(_) | Object::ApiExtension(_) | Object::Namespace(_) => {
            manifest.object.clone()
        }
        _ => return None,
    };
    Some(Manifest { object, ..manifest.clone() })
}
