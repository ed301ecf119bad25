//! What breaks in workloads whose pods go to nodes of another profile.
//!
//! It compares the nodes that pods leave with those that take them, whether real or modelled, so it
//! applies to a drain and to every kind of pool. [`table`] has the hazards.

mod rules;
mod runtimes;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(super) use self::rules::rules;
use self::table::{HAZARDS, Hazard};
use super::hazards::STREAM_UNKNOWN;
use super::moving::{Workloads, by_workload, merged};
use super::starts::destinations;
use crate::finding::{Finding, Severity};
use crate::model::group::EKS_GROUP;
use crate::model::launch::{Container, ImageAnswer, ImageFacts};
use crate::model::{Launch, Name, Node, ObjectRef, PodShape, Resources, Snapshot};
use crate::placement::{PlacementInput, daemons_on};
use crate::profile::{CloudOs, Os, stream_of};
use crate::spec::Plan;

/// What a node offers its pods, as its status tells.
#[derive(Clone, Copy, PartialEq)]
struct Host<'a> {
    os: &'static Os,
    architecture: &'a str,
    /// The major version; 0 for another runtime.
    containerd: u32,
    /// The major and the minor version.
    kernel: [u32; 2],
    is_eks_group: bool,
}

impl<'a> Host<'a> {
    fn of(node: &'a Node) -> Self {
        let numbers = |text: &str| runtimes::numbers(text).map(Option::unwrap_or_default);
        let [major, minor, _] = numbers(&node.kernel_version);
        Self {
            os: stream_of(&node.os_image).map_or(&Os::UNKNOWN, |stream| Os::of_stream(&stream)),
            architecture: &node.architecture,
            containerd: node
                .runtime_version
                .strip_prefix("containerd://")
                .map_or(0, |it| numbers(it)[0]),
            kernel: [major, minor],
            is_eks_group: node.labels.get(EKS_GROUP).is_some(),
        }
    }
}

/// A workload on its way to one kind of host.
struct Case<'a> {
    seen: &'a Snapshot,
    subject: &'a ObjectRef,
    launch: &'a Launch,
    /// `None` for a DaemonSet that has no pod on the old nodes.
    shape: Option<&'a PodShape>,
    to: Host<'a>,
    /// The allocatable memory of such a host.
    memory: i64,
}

impl Case<'_> {
    fn image(&self, container: &Container) -> Option<&ImageFacts> {
        match self.seen.images.get(&container.image)? {
            ImageAnswer::Found(facts) => Some(facts),
            _ => None,
        }
    }
}

type Hosts<'a> = Vec<(Host<'a>, Vec<&'a Arc<Node>>)>;

fn by_host<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> Hosts<'a> {
    let mut hosts = Hosts::new();
    for node in nodes {
        let host = Host::of(node);
        match hosts.iter_mut().find(|(known, _)| *known == host) {
            Some((_, alike)) => alike.push(node),
            None => hosts.push((host, vec![node])),
        }
    }
    hosts
}

pub(super) fn check(input: &PlacementInput, plan: &Plan, evicted: &Workloads) -> Vec<Finding> {
    let (seen, destinations) = (input.snapshot, destinations(input, plan));
    let old = by_host(input.leaving.iter().filter_map(|name| seen.nodes.get(name)));
    let new = by_host(destinations.iter());
    let mut findings = Vec::from_iter(unknown_pair(&old, &new, plan));
    let applies =
        |it: &&Hazard| old.iter().any(|(old, _)| new.iter().any(|(new, _)| (it.when)(old, new)));
    let hazards: Vec<_> = HAZARDS.iter().filter(applies).collect();
    let Some((any_old, _)) = old.first().filter(|_| !hazards.is_empty()) else { return findings };

    let present = by_workload(
        input.leaving.iter().flat_map(|it| seen.pods_on(it)).filter(|it| it.is_daemon()),
    );
    let following = daemons_on(seen, &destinations);
    let moving = evicted.iter().filter_map(|(subject, pods)| {
        let pod = pods.iter().find(|pod| seen.must_come_back(pod))?;
        Some((subject, &*pod.launch, Some(*pod)))
    });
    let daemons = following.iter().map(|(set, launch)| match present.get(set) {
        Some(pods) => (set, &*pods[0].launch, Some(pods[0])),
        None => (set, &**launch, None),
    });
    let (mut unseen, mut unsure) = (BTreeSet::new(), vec![BTreeSet::new(); hazards.len()]);
    for (subject, launch, pod) in moving.chain(daemons) {
        unseen.extend(launch.containers.is_empty().then_some(subject));
        let node = pod.and_then(|pod| seen.nodes.get(pod.node.as_ref()?));
        let from = node.filter(|_| old.len() > 1).map_or(*any_old, |node| Host::of(node));
        let shape = pod.map(|pod| &*pod.shape);
        let may_go =
            |nodes: &[&Arc<Node>]| shape.is_none_or(|it| nodes.iter().any(|node| it.selects(node)));
        // A pod that is ready on such a host shows that the workload runs there.
        let runs_on = |host: &Host| {
            let ready = seen.workload_members(subject).pods().filter(|pod| pod.is_available());
            ready
                .filter_map(|pod| seen.nodes.get(pod.node.as_ref()?))
                .any(|it| Host::of(it) == *host)
        };
        for (hazard, unsure) in hazards.iter().zip(&mut unsure) {
            let sign = |(to, nodes): &(Host, Vec<&Arc<Node>>)| {
                let memory = nodes[0].allocatable.get(Resources::MEMORY);
                let case = Case { seen, subject, launch, shape, to: *to, memory };
                let sign = (hazard.when)(&from, to).then(|| (hazard.sign)(&case))??;
                (may_go(nodes) && !runs_on(to)).then_some((sign, to.os.name))
            };
            let Some(((severity, what), os)) = new.iter().find_map(sign) else { continue };
            if severity == Severity::Unchecked {
                unsure.insert(subject);
                continue;
            }
            let has_way_out = new.iter().any(|host| may_go(&host.1) && sign(host).is_none());
            let severity = if has_way_out { Severity::Warning } else { severity };
            let message = format!("{subject} {what}, {}", hazard.claim.replace("{os}", os));
            let finding = hazard.rule.finding(message, hazard.fix).about([subject.clone()]);
            findings.push(finding.with_severity(severity));
        }
    }
    let unchecked = hazards.iter().zip(unsure).filter_map(|(hazard, subjects)| {
        merged(hazard.rule, subjects, "only the registry can tell for ", "Add --check-images.")
    });
    let is_for_pods = new.iter().any(|(host, _)| host.os.distribution.is_empty());
    let lead = "the source lacks the containers of ";
    let unseen =
        merged(&STREAM_UNKNOWN, unseen, lead, "Take a new snapshot.").filter(|_| is_for_pods);
    findings.extend(unchecked.chain(unseen).map(|it| it.with_severity(Severity::Unchecked)));
    findings
}

/// The plan of a pool says so itself where its target is unknown.
fn unknown_pair(old: &Hosts, new: &Hosts, plan: &Plan) -> Option<Finding> {
    let names = |hosts: &Hosts| -> BTreeSet<Name> {
        hosts.iter().flat_map(|(_, nodes)| nodes).map(|node| node.os_image.clone()).collect()
    };
    let is_known = |name: &str| {
        CloudOs::of_node(name).map_or(stream_of(name).is_some(), |named| named.os.is_some())
    };
    let family = |name: &str| stream_of(name).unwrap_or(name.into());
    let (old, new) = (names(old), names(new));
    let mut pairs = old.iter().flat_map(|from| new.iter().map(move |to| (from, to)));
    let (from, to) = pairs.find(|(from, to)| {
        let is_told =
            plan.to().is_some_and(|it| Os::listed(it).is_none_or(|it| !it.distribution.is_empty()));
        !(from.is_empty() || to.is_empty() || is_told || (is_known(from) && is_known(to)))
            && family(from) != family(to)
    })?;
    let message =
        format!("What breaks in pods that move from {from} to {to} is not known to this version.");
    Some(
        STREAM_UNKNOWN
            .finding(message, "Read the new OS's release notes, and move one node first."),
    )
}
