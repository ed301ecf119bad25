//! What `--check-images` asks registries, and whether the images are still there.

use std::collections::{BTreeMap, BTreeSet};

use super::moving::{Workloads, merged};
use crate::finding::{Finding, Rule, Severity};
use crate::model::launch::ImageAnswer;
use crate::model::{Key, Name, Snapshot};
use crate::placement::PlacementInput;
use crate::text::{count, some_of};

static GONE: Rule = Rule {
    id: "image-gone",
    severity: Severity::Blocker,
    title: "An image is no longer in its registry",
    meaning: "With --check-images, the registry answered that it has no such tag or digest. The \
              pods run it from their nodes' caches, and a new node could not pull it.",
    remedy: "Push it again, or change the workload to an image that exists.",
};

static MOVED: Rule = Rule {
    id: "image-moved",
    severity: Severity::Warning,
    title: "A tag names another image than the one that runs",
    meaning: "A new node pulls the tag, so the move would also update the workload. Both images \
              were checked.",
    remedy: "Pin the digest, or roll the new image out first.",
};

static UNASKED: Rule = Rule {
    id: "image-unchecked",
    severity: Severity::Unchecked,
    title: "A registry could not be asked",
    meaning: "It did not answer, or refused the credentials. Registries that trust a node's cloud \
              identity need credentials of your own.",
    remedy: "Give --authfile, --ca-file or --mirrors.",
};

pub(super) fn rules() -> Vec<&'static Rule> {
    vec![&GONE, &MOVED, &UNASKED]
}

/// What to ask about one image.
#[derive(Default)]
pub struct Question {
    /// The digests that run.
    pub digests: BTreeSet<Name>,
    pub pull_secrets: BTreeSet<Key>,
    /// A container has a memory limit, so the versions in the image's configuration matter.
    pub needs_versions: bool,
}

/// The images of the pods on these nodes, and of every DaemonSet, which may come to the new ones.
pub fn questions(seen: &Snapshot, nodes: &BTreeSet<Name>) -> BTreeMap<Name, Question> {
    let pods = nodes.iter().flat_map(|node| seen.pods_on(node));
    let pods = pods.filter(|pod| !pod.mirror && !pod.is_finished());
    let sets = seen.workloads.values().filter(|it| &*it.object.kind == "DaemonSet");
    let sets = sets.filter_map(|it| Some((it.object.key(), &it.template.as_ref()?.launch)));
    let mut all: BTreeMap<Name, Question> = BTreeMap::new();
    for (key, launch) in pods.map(|pod| (pod.key.clone(), &pod.launch)).chain(sets) {
        for container in &launch.containers {
            let question = all.entry(container.image.clone()).or_default();
            question.digests.extend(container.digest.clone());
            question.needs_versions |= container.limits[1].is_some();
            if question.pull_secrets.is_empty() {
                question
                    .pull_secrets
                    .extend(launch.pull_secrets.iter().map(|it| key.sibling(it.clone())));
            }
        }
    }
    all
}

pub(super) fn check(input: &PlacementInput, evicted: &Workloads) -> Vec<Finding> {
    let seen = input.snapshot;
    if seen.images.is_empty() {
        return Vec::new();
    }
    let daemons = input.leaving.iter().flat_map(|node| seen.pods_on(node));
    let daemons = super::moving::by_workload(
        daemons.filter(|it| it.is_daemon() && !input.arriving.is_empty()),
    );
    let (mut findings, mut moved, mut unasked) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
    for (subject, pods) in evicted.iter().chain(&daemons) {
        let Some(pod) = pods.iter().find(|pod| pod.is_daemon() || seen.must_come_back(pod)) else {
            continue;
        };
        for image in BTreeSet::from_iter(pod.launch.containers.iter().map(|it| &it.image)) {
            match seen.images.get(image) {
                Some(ImageAnswer::Gone) => {
                    let message =
                        format!("{subject} runs {image}, which its registry no longer has");
                    findings.push(GONE.finding(message, GONE.remedy).about([subject.clone()]));
                }
                Some(ImageAnswer::Found(facts)) => moved.extend(facts.has_moved.then_some(subject)),
                Some(ImageAnswer::Unknown(why)) => {
                    unasked.entry(why).or_insert_with(BTreeSet::new).insert(image);
                }
                None => {}
            }
        }
    }
    findings.extend(merged(
        &MOVED,
        moved,
        "a new node would pull a newer image for ",
        MOVED.remedy,
    ));
    findings.extend(unasked.into_iter().map(|(why, images)| {
        let message = format!(
            "{} not checked, since {why}: {}",
            count(images.len(), "image"),
            some_of(images)
        );
        UNASKED.finding(message, UNASKED.remedy)
    }));
    findings
}
