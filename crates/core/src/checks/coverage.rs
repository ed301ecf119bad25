//! Whether the cluster or dump that was read has all the objects that the checks need.

use std::collections::BTreeSet;

use crate::finding::{Finding, Rule, SOURCE_INCOMPLETE, Severity};
use crate::model::{Coverage, Kind, ObjectRef};
use crate::placement::PlacementInput;
use crate::text::{count, some_of};

pub(crate) const NOT_READABLE: Rule = Rule {
    id: "not-readable",
    severity: Severity::Unchecked,
    title: "Some kinds may not be listed",
    meaning: "The API server refused to list these kinds, so the checks that read them found \
             nothing.",
    remedy: "Ask for `list` on those resources in all namespaces.",
};

const COLLECT: &str = "osstream snapshot cluster.json.gz, or in the cluster that runs the pods: \
    kubectl get nodes,namespaces,pods,pdb,pvc,pv,storageclasses,csinodes,deployments,replicasets,\
    statefulsets,daemonsets,jobs,services,quota,limitranges,priorityclasses,serviceaccounts,\
    apiservices,validatingwebhookconfigurations,mutatingwebhookconfigurations,\
    validatingadmissionpolicies -A -o json > cluster.json";

/// `expected` lists each pool with the nodes seen and the nodes that it reports.
pub(crate) fn check(
    input: &PlacementInput,
    expected: &[(ObjectRef, usize, usize)],
) -> Vec<Finding> {
    let seen = input.snapshot;
    let mut findings = Vec::new();
    for (pool, found, reported) in expected.iter().filter(|(_, found, reported)| found < reported) {
        let message = format!(
            "{pool} reports {}, but the source holds {found} of them.",
            count(*reported, "node")
        );
        findings.push(SOURCE_INCOMPLETE.finding(message, COLLECT).about([pool.clone()]));
    }
    let bare = input
        .leaving
        .iter()
        .filter(|name| seen.nodes.get(*name).is_some_and(|it| it.lacks_status()));
    if bare.clone().next().is_some() {
        let message = format!("The source has no status for {}.", some_of(bare));
        findings.push(SOURCE_INCOMPLETE.finding(message, COLLECT));
    }
    let has_nodes = !findings.is_empty() || !input.leaving.is_empty();
    let kinds =
        [(Kind::Node, "nodes"), (Kind::Pod, "pods"), (Kind::Budget, "PodDisruptionBudgets")];
    for (kind, name) in kinds.into_iter().skip(usize::from(has_nodes)) {
        let message = match seen.coverage(kind) {
            Coverage::Complete => continue,
            Coverage::Absent => {
                format!("The source holds no {name}, and does not say that none exist.")
            }
            Coverage::Forbidden => format!("You may not list {name} in all namespaces."),
            Coverage::Partial(namespaces) => format!(
                "The source holds the {name} of {} only: {}.",
                count(namespaces.len(), "namespace"),
                some_of(namespaces)
            ),
        };
        findings.push(SOURCE_INCOMPLETE.finding(message, COLLECT));
    }
    if !seen.forbidden.is_empty() {
        let message =
            format!("You may not list {}, so they were not checked.", some_of(&seen.forbidden));
        findings.push(NOT_READABLE.finding(message, NOT_READABLE.remedy));
    }
    let unseen: BTreeSet<ObjectRef> = (input.moving())
        .flat_map(|pod| pod.claims.iter().map(|claim| pod.key.sibling(claim.clone())))
        .filter_map(|key| match seen.claims.get(&key) {
            None => Some(key.of_kind("PersistentVolumeClaim")),
            Some(claim) => (claim.volume.clone())
                .filter(|volume| !seen.volumes.contains_key(volume))
                .map(|volume| ObjectRef::cluster_scoped("PersistentVolume", volume)),
        })
        .collect();
    if !unseen.is_empty() {
        let message =
            format!("Moving pods use storage that the source lacks: {}.", some_of(&unseen));
        findings.push(SOURCE_INCOMPLETE.finding(message, COLLECT));
    }
    findings
}
