//! Volumes that cannot follow their pods.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::checks::moving::{Pods, Workloads, kubectl, pod_names, with_pods};
use crate::finding::{Finding, Rule, Severity};
use crate::model::{Key, Name, ObjectRef, Pod, Volume, labels};
use crate::placement::{PlacementInput, confined_volumes};
use crate::text::some_of;

pub(in crate::checks) static LOCAL: Rule = Rule {
    id: "local-volume",
    severity: Severity::Blocker,
    title: "A volume's data is on a leaving node",
    meaning: "The volume's pod cannot start on another node, and the data is lost when the node is \
             deleted. A bound volume that no pod mounts is reported too.",
    remedy: "Copy or replicate the data, then delete the claim and its pod. Or keep the workload \
             on the old pool with --keep.",
};

static ZONAL: Rule = Rule {
    id: "volume-unreachable",
    severity: Severity::Blocker,
    title: "No node will be left in a volume's zone",
    meaning: "The data is safe, but nothing could mount it after the move.",
    remedy: "Put the new pool in the volume's zone, or restore a snapshot of it in another.",
};

static SHARED: Rule = Rule {
    id: "volume-shared",
    severity: Severity::Blocker,
    title: "Pods share a volume that attaches to one node at a time",
    meaning: "The pods share a ReadWriteOnce claim, which works only while they are on the same \
             node. The scheduler does not know that, and a pod that lands on another node never \
             starts.",
    remedy: "Run one of them for the time of the move, or tie them together with pod affinity.",
};

pub(super) fn rules() -> [&'static Rule; 3] {
    [&LOCAL, &ZONAL, &SHARED]
}

/// Whether the finding is about a pod whose volume cannot be mounted after the move.
pub(crate) fn strands_a_pod(finding: &Finding) -> bool {
    rules().iter().any(|rule| rule.id == finding.id)
}

pub(super) fn shared(input: &PlacementInput, evicted: &Workloads) -> Vec<Finding> {
    let snapshot = input.snapshot;
    let mut users: FxHashMap<Key, Pods> = FxHashMap::default();
    // A Job releases the volume when it finishes.
    let lasting = evicted.iter().filter(|(subject, _)| &*subject.kind != "Job");
    for pod in lasting.flat_map(|(_, pods)| pods).filter(|pod| pod.is_available()) {
        for claim in &pod.claims {
            users.entry(pod.key.sibling(claim.clone())).or_default().push(pod);
        }
    }
    let shared: BTreeMap<_, _> = users.into_iter().filter(|(_, pods)| pods.len() > 1).collect();
    let check = |(claim, pods): (Key, Pods)| {
        let volume = snapshot.claims.get(&claim).filter(|claim| claim.single_node)?.volume.as_ref();
        snapshot.volumes.get(volume?)?.driver.as_ref()?;
        let follows = |pod: &&Arc<Pod>| {
            pod.shape.affinity.iter().any(|t| &*t.topology_key == labels::HOSTNAME)
        };
        let is_tied = pods.iter().copied().filter(follows).count() + 1 >= pods.len();
        // If pods use the volume from two nodes today, its driver evidently allows that.
        if is_tied || pods.windows(2).any(|pair| pair[0].node != pair[1].node) {
            return None;
        }
        let (claim, first) = (claim_object(&claim), pods.first()?.subject());
        let message = format!(
            "{claim} attaches to one node at a time, but {} may land on different nodes",
            pod_names(&pods)
        );
        let fix = format!("run one of them for the time of the move: {}", kubectl("edit", &first));
        Some(SHARED.finding(message, fix).about([claim]).about(with_pods(&first, &pods)))
    };
    shared.into_iter().filter_map(check).collect()
}

struct Loss<'a> {
    volume: &'a Volume,
    claim: &'a Key,
    node: Name,
    pod: Option<&'a Arc<Pod>>,
}

/// The findings, and the claims that they are about.
pub(crate) fn check(input: &PlacementInput, evicted: &Workloads) -> (Vec<Finding>, BTreeSet<Key>) {
    let mut confined = confined_volumes(input);
    // A hostPath volume without node affinity can be mounted on any node, but is empty there.
    for pod in evicted.values().flatten() {
        let unpinned = (input.snapshot.volumes_of(pod))
            .filter(|volume| volume.local_path.is_some() && volume.node_affinity.is_none());
        confined.extend(unpinned.filter_map(|volume| Some((volume, pod.node.clone()?))));
    }
    if confined.is_empty() {
        return Default::default();
    }

    let mut users: FxHashMap<Key, &Arc<Pod>> = FxHashMap::default();
    let mut unaffected = BTreeSet::new();
    for pod in input.leaving.iter().flat_map(|node| input.snapshot.pods_on(node)) {
        let scratch = pod.shape.ephemeral_volumes.iter();
        unaffected.extend(scratch.map(|name| pod.key.sibling(format!("{}-{name}", pod.key.name))));
        for claim in pod.claims.iter().map(|claim| pod.key.sibling(claim.clone())) {
            if input.is_kept(pod) && !pod.is_finished() {
                unaffected.insert(claim);
            } else if !pod.is_finished() {
                users.insert(claim, pod);
            }
        }
    }
    let mut lost = BTreeSet::new();
    let mut losses: BTreeMap<(ObjectRef, bool), Vec<Loss>> = BTreeMap::new();
    for (volume, node) in confined {
        let Some(claim) = volume.claim.as_ref().filter(|key| !unaffected.contains(key)) else {
            continue;
        };
        if lost.insert(claim.clone()) {
            let pod = users.get(claim).copied();
            let subject = pod.map_or_else(|| claim_object(claim), |pod| pod.subject());
            let loss = Loss { volume, claim, node, pod };
            losses.entry((subject, is_zonal(volume))).or_default().push(loss);
        }
    }
    let findings =
        losses.iter().filter_map(|((subject, zonal), all)| finding(input, subject, *zonal, all));
    (findings.collect(), lost)
}

fn claim_object(claim: &Key) -> ObjectRef {
    claim.of_kind("PersistentVolumeClaim")
}

fn is_zonal(volume: &Volume) -> bool {
    let mut terms = volume.node_affinity.iter().flat_map(|affinity| &affinity.0);
    let is_zone = |key: &str| ["zone", "region", "zone-id"].iter().any(|end| key.ends_with(end));
    volume.local_path.is_none()
        && terms.all(|term| term.names.is_empty() && term.labels.0.iter().all(|r| is_zone(&r.key)))
}

fn finding(
    input: &PlacementInput,
    subject: &ObjectRef,
    zonal: bool,
    losses: &[Loss],
) -> Option<Finding> {
    let mut pods: Vec<_> = losses.iter().filter_map(|loss| loss.pod).collect();
    pods.sort_by_key(|pod| &pod.key);
    pods.dedup_by_key(|pod| &pod.key);
    let user = match pods[..] {
        [] => format!("{subject}, which no pod mounts,"),
        [only] if only.owner.is_none() => subject.to_string(),
        _ => format!("{subject} ({})", pod_names(&pods)),
    };
    let volumes = some_of(losses.iter().map(|loss| &loss.volume.name));
    let nodes = some_of(losses.iter().map(|loss| &loss.node).collect::<BTreeSet<_>>());
    let finding = if zonal {
        let message = format!("{user} has volume {volumes}, and no node will be left in its zone");
        let zones = losses.iter().filter_map(|loss| input.snapshot.nodes.get(&loss.node)?.zone());
        let fix = match zones.collect::<BTreeSet<_>>() {
            zones if zones.is_empty() => format!("put the new nodes where {nodes} is"),
            zones => format!("put the new nodes in zone {}", some_of(zones)),
        };
        ZONAL.finding(message, fix)
    } else {
        let delete = kubectl("delete", &claim_object(losses.first()?.claim));
        LOCAL.finding(
            format!("{user} keeps data in volume {volumes}, which exists only on {nodes}"),
            format!("copy or replicate the data, then {delete} --wait=false"),
        )
    };
    let storage = losses.iter().flat_map(|loss| [claim_object(loss.claim), loss.volume.object()]);
    Some(finding.about(with_pods(subject, &pods)).about(storage.filter(|object| object != subject)))
}
