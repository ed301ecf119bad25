//! What the placement proof had to assume.

use crate::checks::moving::{Workloads, merged};
use crate::finding::{Finding, Rule, Severity};
use crate::model::{Coverage, Kind, Pod, labels};
use crate::placement::{INSTANCE_TYPE, PlacementInput, Proof, is_guessed};
use crate::text::count;

static SCORING: Rule = Rule {
    id: "scheduler-scoring",
    severity: Severity::Unchecked,
    title: "Pods fit only if the scheduler spreads load",
    meaning: "Counting alone could not prove that these workloads fit, so the move was simulated \
             in worst-case scheduling orders, and they fitted in all of them. The simulation \
             assumes the default scoring, which prefers emptier nodes.",
    remedy: "Nothing, unless the scheduler packs nodes (MostAllocated, or OpenShift's \
             HighNodeUtilization). Then add nodes until this finding goes away.",
};

static OTHER_SCHEDULER: Rule = Rule {
    id: "other-scheduler",
    severity: Severity::Unchecked,
    title: "Pods use another scheduler",
    meaning: "osstream checked these pods with the default scheduler's filters. Their own \
             scheduler may have more.",
    remedy: "Check that their scheduler accepts the new nodes.",
};

static DEVICES: Rule = Rule {
    id: "device-claims",
    severity: Severity::Unchecked,
    title: "Pods claim devices",
    meaning: "Dynamic resource allocation is not modelled.",
    remedy: "Check that the new nodes publish the devices in their ResourceSlices.",
};

static NAMESPACES: Rule = Rule {
    id: "namespace-labels",
    severity: Severity::Unchecked,
    title: "Pod affinity selects namespaces that were not collected",
    meaning: "A namespace that was not read is assumed to have no label but its name.",
    remedy: "Add the output of kubectl get namespaces -o yaml to the source.",
};

static NEW_ZONES: Rule = Rule {
    id: "new-node-zones",
    severity: Severity::Unchecked,
    title: "The zones of the new nodes are inferred",
    meaning: "The old nodes span several zones, or the new pool names another subnet or zone. The \
             new nodes are assumed to be spread like the old ones.",
    remedy: "Create the pool with --provision-only, then plan again with the real nodes.",
};

static NEW_SIZE: Rule = Rule {
    id: "new-node-size",
    severity: Severity::Unchecked,
    title: "The size of the new nodes is inferred",
    meaning: "The new pool asks for a machine type that no node runs yet. For AWS, its size is \
             scaled from the old nodes' by the instance types' names where possible. Otherwise it \
             is assumed to be the same.",
    remedy: "Create the pool with --provision-only, then plan again with the real nodes.",
};

pub(super) fn rules() -> [&'static Rule; 6] {
    [&SCORING, &OTHER_SCHEDULER, &DEVICES, &NAMESPACES, &NEW_ZONES, &NEW_SIZE]
}

pub(super) fn check(input: &PlacementInput, evicted: &Workloads, proof: &Proof) -> Vec<Finding> {
    let of = |rule: &'static Rule, has: &dyn Fn(&Pod) -> bool, what: &str| {
        let subjects = evicted.iter().filter(|(_, pods)| pods.iter().any(|pod| has(pod)));
        let message = format!("{what}: ");
        merged(rule, subjects.map(|(subject, _)| subject), message, rule.remedy)
    };
    let guessed = |rule: &'static Rule, label: &str, message: &str| {
        let applies = input.arriving.iter().any(|node| is_guessed(node, label));
        applies.then(|| rule.finding(message, rule.remedy))
    };
    let has_namespaces = *input.snapshot.coverage(Kind::Namespace) == Coverage::Complete;
    let selects_namespaces = |pod: &Pod| {
        let terms = pod.shape.affinity.iter().chain(&pod.shape.anti_affinity);
        let mut wanted = terms.flat_map(|term| &term.namespace_selector).flat_map(|s| &s.0);
        !has_namespaces && wanted.any(|wanted| &*wanted.key != "kubernetes.io/metadata.name")
    };
    let scoring = format!(
        "the fit of {} held in {} worst-case scheduling orders, but assumes a scheduler that spreads load",
        count(proof.searched.len(), "workload"),
        proof.orders
    );
    [
        merged(&SCORING, &proof.searched, "", SCORING.remedy).map(|finding| Finding {
            message: scoring,
            lead: None,
            ..finding
        }),
        of(
            &OTHER_SCHEDULER,
            &|pod| pod.shape.scheduler.is_some(),
            "placed by another scheduler, whose filters were not checked",
        ),
        of(&DEVICES, &|pod| pod.shape.claims_devices, "device claims were not checked"),
        of(&NAMESPACES, &selects_namespaces, "namespace labels are needed, but missing"),
        guessed(&NEW_ZONES, labels::ZONE, "new nodes are assumed to be in the old nodes' zones"),
        guessed(&NEW_SIZE, INSTANCE_TYPE, "no node shows the size of the new pool's machines"),
    ]
    .into_iter()
    .flatten()
    .collect()
}
