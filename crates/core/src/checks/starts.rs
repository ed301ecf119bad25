//! Whether a replacement will start once it has a node, and how long the old pod takes to stop.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::admission::next_launch;
use super::moving::{Pods, Workloads, by_workload, kubectl, merged, with_pods};
use crate::finding::{Finding, Rule, Severity};
use crate::model::launch::Supply;
use crate::model::{Name, Node, ObjectRef, Pod, Snapshot};
use crate::placement::{PlacementInput, Turnover, daemons_on, on_stream};
use crate::spec::Plan;
use crate::text::{some_of, span};

pub(super) static IMAGE: Rule = Rule {
    id: "image-not-pullable",
    severity: Severity::Blocker,
    title: "A workload runs an image that can no longer be pulled",
    meaning: "A pod in the same namespace is failing to pull that image, so the ready pods run it \
              from their nodes' caches. Their replacements would not start.",
    remedy: "Restore the image or its pull secret, or change the workload to one that can be pulled.",
};

pub(super) static REVISION: Rule = Rule {
    id: "next-revision-broken",
    severity: Severity::Blocker,
    title: "A workload's next pods are failing",
    meaning: "Its roll-out is stuck: the pods of the new revision fail, and only older ones serve. \
              A StatefulSet replaces an evicted pod with the new revision, and a Deployment may \
              scale its old ReplicaSet down. This also covers a sibling that lacks a ConfigMap or Secret.",
    remedy: "Repair the new revision, or undo the roll-out.",
};

static DAEMON: Rule = Rule {
    id: "daemonset-left-behind",
    severity: Severity::Blocker,
    title: "A DaemonSet would not run on the new nodes",
    meaning: "Its node selector, affinity or tolerations match the old nodes only. That blocks if \
              its host paths show a CSI driver, a device plugin or the network that moving pods \
              need, and no other DaemonSet takes its place, or if a Service would lose all its \
              pods. Otherwise it warns.",
    remedy: "Make it select the new nodes as well as the old.",
};

static SLOW_STOP: Rule = Rule {
    id: "slow-termination",
    severity: Severity::Warning,
    title: "Pods may take longer to stop than the stall timeout",
    meaning: "Their terminationGracePeriodSeconds is that long. The estimate counts it, and the \
              stall timeout is extended while such a pod terminates.",
    remedy: "Plan for that time, or move while they are idle.",
};

/// The kubelet's reasons for a container that will not start without help.
const FAILURES: [&str; 7] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];

pub(super) fn rules() -> Vec<&'static Rule> {
    vec![&IMAGE, &REVISION, &DAEMON, &SLOW_STOP]
}

pub(super) fn check(input: &PlacementInput, plan: &Plan, evicted: &Workloads) -> Vec<Finding> {
    let seen = input.snapshot;
    let mut unpullable: FxHashMap<(&Name, &Name), &Arc<Pod>> = FxHashMap::default();
    for pod in seen.pods().filter(|pod| pod.is_unready()) {
        for container in pod.launch.containers.iter().filter(|it| it.cannot_pull) {
            let first = unpullable.entry((&pod.key.namespace, &container.image)).or_insert(pod);
            *first = std::cmp::min_by_key(*first, pod, |pod| &pod.key);
        }
    }
    let (mut findings, mut slow) = (left_behind(input, plan, evicted), BTreeMap::new());
    for (subject, pods) in evicted {
        let grace = pods.iter().map(|pod| pod.shape.grace_seconds).max().unwrap_or(0);
        let grace = Duration::from_secs(grace.into());
        if grace > plan.timeouts.stall().max(crate::spec::Timeouts::default().stall()) {
            slow.entry(grace).or_insert_with(Vec::new).push(subject);
        }
        let Some(pod) = pods.iter().find(|pod| pod.is_available() && seen.must_come_back(pod))
        else {
            continue;
        };
        let images = pod.launch.containers.iter().map(|container| &container.image);
        let is_next =
            |image: &&Name| next_launch(seen, pod).containers.iter().any(|it| it.image == **image);
        let failing = |image| Some((image, *unpullable.get(&(&pod.key.namespace, image))?));
        let finding =
            match images.filter(|_| !unpullable.is_empty()).filter(is_next).find_map(failing) {
                Some((image, witness)) => Some(IMAGE.finding(
                    format!(
                        "{subject} runs {image} from its nodes' caches: pod {} cannot pull it",
                        witness.key.name
                    ),
                    format!("get the image pullable: {}", kubectl("describe", &witness.object())),
                )),
                None => broken_revision(seen, subject, pods),
            };
        findings.extend(finding.map(|finding| finding.about(with_pods(subject, pods))));
    }
    findings.extend(slow.into_iter().filter_map(|(grace, subjects)| {
        merged(
            &SLOW_STOP,
            subjects,
            format!("each pod may take {} to stop: ", span(grace)),
            SLOW_STOP.remedy,
        )
    }));
    findings
}

fn revision(pod: &Pod) -> Option<&Name> {
    pod.labels.get("controller-revision-hash").or(pod.owner.as_ref().map(|it| &it.controller.name))
}

fn broken_revision(seen: &Snapshot, subject: &ObjectRef, moving: &Pods) -> Option<Finding> {
    let (members, workload) = (seen.workload_members(subject), seen.workloads.get(subject));
    if members.available as usize == members.len() {
        return None;
    }
    let is_next = |pod: &Pod| {
        workload
            .and_then(|it| it.next_revision.as_ref())
            .is_none_or(|next| revision(pod) == Some(next))
    };
    let is_proven =
        |pod: &Pod| members.pods().any(|it| it.is_available() && revision(it) == revision(pod));
    let mut failing = members.pods().filter(|pod| pod.is_unready() && is_next(pod));
    let failing = failing.find(|pod| match pod.trouble.as_deref() {
        // The ready pods read their ConfigMaps and Secrets before one of those was deleted.
        Some("CreateContainerConfigError") => true,
        reason => reason.is_some_and(|it| FAILURES.contains(&it)) && !is_proven(pod),
    })?;
    let partition = workload.map_or(0, |it| it.partition);
    let ordinal = |pod: &Pod| pod.key.name.rsplit('-').next().and_then(|it| it.parse().ok());
    moving
        .iter()
        .find(|pod| pod.is_available() && (partition == 0 || ordinal(pod) >= Some(partition)))?;
    let message = format!(
        "new pods of {subject} do not start: {} is not ready{}",
        failing.key.name,
        failing.why_unready()
    );
    let fix =
        format!("repair it or undo its roll-out; see `{}`", kubectl("describe", &failing.object()));
    Some(REVISION.finding(message, fix))
}

/// The nodes that are to take the pods, as they will be.
pub(super) fn destinations(input: &PlacementInput, plan: &Plan) -> Vec<Arc<Node>> {
    let seen = input.snapshot;
    match (input.turnover, plan.to()) {
        (Turnover::InPlace { .. }, Some(to)) => {
            let nodes = input.leaving.iter().filter_map(|name| seen.nodes.get(name));
            nodes.map(|node| Arc::new(on_stream(node, to))).collect()
        }
        (_, Some(_)) => {
            let existing = plan.handovers().iter().flat_map(|it| seen.nodes_of(&it.new.name));
            existing.chain(&input.arriving).cloned().collect()
        }
        (_, None) => {
            let stays =
                |node: &&Arc<Node>| !node.unschedulable && !input.leaving.contains(&node.name);
            seen.nodes.values().filter(stays).cloned().collect()
        }
    }
}

fn left_behind(input: &PlacementInput, plan: &Plan, evicted: &Workloads) -> Vec<Finding> {
    let (seen, destinations) = (input.snapshot, destinations(input, plan));
    let following = daemons_on(seen, &destinations);
    let on_leaving = || input.leaving.iter().flat_map(|node| seen.pods_on(node));
    let is_left = |pod: &&Arc<Pod>| {
        pod.is_daemon()
            && !pod.terminating
            && pod.workload().is_some_and(|it| !following.contains_key(it))
    };
    let left = by_workload(on_leaving().filter(is_left));
    if left.is_empty() || destinations.is_empty() {
        return Vec::new();
    }
    let present: BTreeSet<_> =
        on_leaving().filter(|pod| pod.is_daemon()).filter_map(|pod| pod.workload()).collect();
    // Several DaemonSets share the directories of the network and of devices, so only one that is
    // new to these nodes counts as taking another's place.
    let is_taken_over = |supply: &Supply| {
        let mut others = following.iter().filter(|(_, launch)| launch.supplies.contains(supply));
        others.any(|(set, _)| matches!(supply, Supply::Volumes(_)) || !present.contains(set))
    };
    let (mut findings, mut harmless) = (Vec::new(), Vec::new());
    for (set, pods) in &left {
        let needed =
            pods[0].launch.supplies.iter().filter(|it| !is_taken_over(it)).find_map(|supply| {
                let users = evicted
                    .iter()
                    .filter(|(_, pods)| pods.iter().any(|pod| needs(seen, pod, supply)));
                let users: Vec<_> = users.map(|(subject, _)| subject).collect();
                (!users.is_empty()).then_some((supply, users))
            });
        let is_elsewhere = |pod: &Arc<Pod>| {
            pod.is_available() && pod.node.as_ref().is_some_and(|it| !input.leaving.contains(it))
        };
        if let Some(service) = seen.services_of(pods[0]).next().filter(|_| plan.to().is_some())
            && !seen.workload_members(set).pods().any(is_elsewhere)
        {
            let message = format!(
                "{set} serves Service {}, and would run on no node after the move",
                service.key
            );
            let fix = format!("make it select the new nodes too: {}", kubectl("edit", set));
            findings.push(DAEMON.finding(message, fix).about([set.clone()]));
            continue;
        }
        let Some((supply, users)) = needed else {
            harmless.extend(plan.to().map(|_| set));
            continue;
        };
        let what = match supply {
            Supply::Volumes(driver) => {
                format!("mounts the volumes of {driver} for {}", some_of(users))
            }
            Supply::Devices => format!("supplies the devices of {}", some_of(users)),
            Supply::Network => "supplies the pods' network".into(),
        };
        let message = format!("{set} {what}, and would not run on the nodes that take the pods");
        let fix = format!("make it select those nodes too: {}", kubectl("edit", set));
        findings.push(DAEMON.finding(message, fix).about([set.clone()]));
    }
    let warning = merged(&DAEMON, harmless, "would not run on the new nodes: ", DAEMON.remedy);
    findings.extend(warning.map(|finding| finding.with_severity(Severity::Warning)));
    findings
}

fn needs(seen: &Snapshot, pod: &Pod, supply: &Supply) -> bool {
    seen.must_come_back(pod)
        && match supply {
            // Some drivers name their directory without their domain.
            Supply::Volumes(name) => seen
                .volumes_of(pod)
                .any(|it| it.driver.as_ref().is_some_and(|it| it.starts_with(&**name))),
            Supply::Devices => pod.shape.requests.0.keys().any(|name| name.contains('/')),
            Supply::Network => true,
        }
}
