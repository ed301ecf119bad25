//! For a workload that cannot be scheduled, says which of its rules is the cause, and how to change
//! it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::checks::moving::{kubectl, patch_template};
use crate::model::{Name, Node, Pod, PodShape, Requirement, TaintEffect, labels};
use crate::placement::{
    Obstacle, PlacementInput, Replacements, Stranded, Turnover, is_os_label, is_platforms_label,
    taints_in_effect,
};
use crate::text::{count, shell_word};

pub(super) struct Advisor<'a> {
    input: &'a PlacementInput<'a>,
    missing_nodes: usize,
    /// The nodes that will be schedulable during the move, new ones first.
    schedulable: Vec<&'a Arc<Node>>,
    is_met: BTreeMap<Requirement, bool>,
    replacements: Replacements,
}

impl<'a> Advisor<'a> {
    pub(super) fn new(input: &'a PlacementInput<'a>, missing_nodes: usize) -> Self {
        let stays = |node: &&Arc<Node>| !input.leaving.contains(&node.name) && !node.unschedulable;
        let nodes = input.arriving.iter().chain(input.snapshot.nodes.values().filter(stays));
        let (is_met, replacements) = Default::default();
        Self { input, missing_nodes, schedulable: nodes.collect(), is_met, replacements }
    }

    pub(super) fn grow(&self) -> String {
        let (input, missing) = (self.input, self.missing_nodes);
        match (input.turnover, input.arriving.len()) {
            (Turnover::AllAtOnce, new @ 1..) => {
                format!("run again with --replicas {}", new + missing)
            }
            _ => format!("first add {} like those that leave", count(missing, "node")),
        }
    }

    /// The fix for a workload that some nodes admit.
    pub(super) fn loosen(&mut self, stranded: &Stranded) -> String {
        let subject = &stranded.subject;
        let shape = stranded.pods.first().map(|pod| self.shape(pod)).unwrap_or_default();
        let spread = stranded.why.0.iter().find_map(|obstacle| match obstacle {
            Obstacle::Spread(key) => shape.spread.iter().find(|s| s.topology_key == *key),
            _ => None,
        });
        let change = spread.map(|spread| {
            let key = &spread.topology_key;
            let mut kept = self.schedulable.iter().filter_map(|node| node.labels.get(key));
            let first = self.input.leaving.first().and_then(|n| self.input.snapshot.nodes.get(n));
            let is_abandoned = |domain: &Name| !kept.any(|other| other == domain);
            let abandoned = first.and_then(|node| node.labels.get(key)).is_some_and(is_abandoned);
            let constraint = match abandoned
                && !spread.honors_taints
                && spread.min_domains.is_none()
            {
                true => json!({"topologyKey": key, "nodeTaintsPolicy": "Honor"}),
                false => json!({
                    "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "minDomains": null,
                }),
            };
            patch_template(subject, json!({"topologySpreadConstraints": [constraint]}))
        });
        match (change, stranded.wants_nodes) {
            (Some(change), true) => format!("{change}, or {}", self.grow()),
            (Some(change), false) => change,
            (None, true) => self.grow(),
            (None, false) => {
                format!("{}, and relax its scheduling constraints", kubectl("edit", subject))
            }
        }
    }

    /// The reason and the fix for a workload that no node admits.
    pub(crate) fn mismatch(&mut self, stranded: &Stranded) -> (String, String) {
        let specific = stranded.pods.first().and_then(|pod| match stranded.why.0.first()? {
            Obstacle::Selector => self.label(stranded, pod),
            Obstacle::Taint => self.taint(stranded, pod),
            Obstacle::NoSchedulableNode => {
                Some((stranded.why.to_string(), "add or uncordon a node first".to_owned()))
            }
            _ => None,
        });
        specific.unwrap_or_else(|| (stranded.why.to_string(), self.loosen(stranded)))
    }

    fn shape(&mut self, pod: &Pod) -> Arc<PodShape> {
        self.replacements.shape(self.input.snapshot, pod)
    }

    fn label(&mut self, stranded: &Stranded, pod: &Pod) -> Option<(String, String)> {
        let (shape, subject) = (self.shape(pod), &stranded.subject);
        let selected = (shape.node_selector.iter())
            .map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
        let terms = shape.node_affinity.iter().flat_map(|affinity| &affinity.0);
        let mut unmet: Vec<_> = selected.chain(terms.flat_map(|t| t.labels.0.clone())).collect();
        unmet.retain(|wanted| {
            let is_met = || self.schedulable.iter().any(|node| wanted.matches(&node.labels));
            !*self.is_met.entry(wanted.clone()).or_insert_with(is_met)
        });
        let wanted = unmet.iter().find(|wanted| is_os_label(&wanted.key)).or(unmet.first())?;
        let key = &*wanted.key;
        let drop_it = match shape.node_selector.get(key) {
            Some(_) => patch_template(subject, json!({"nodeSelector": {key: Value::Null}})),
            None => {
                format!("{}, and take {key} out of its node affinity", kubectl("edit", subject))
            }
        };
        // Without its tie to the node, the pod would start elsewhere with an empty directory.
        let drop_it = match crate::checks::losses::data::host_data(pod).next() {
            Some(path) => format!(
                "copy its data under hostPath {path} to another node, and only then have it select that one"
            ),
            None => drop_it,
        };
        let home = pod.node.as_ref().and_then(|node| self.input.snapshot.nodes.get(node));
        let had = home.filter(|node| wanted.matches(&node.labels)).and_then(|n| n.labels.get(key));
        let (cause, fix) = match (key, had) {
            (labels::NODE_POOL | labels::OWN_POOL, _) => ("the new pool has another name", drop_it),
            _ if had.is_some() && had == home.and_then(|node| node.group.as_ref()) => {
                ("the new group has another name", drop_it)
            }
            (labels::HOSTNAME, _) => ("that node is leaving", drop_it),
            _ if is_os_label(key) => ("that label changes with the OS", drop_it),
            (_, Some(_)) if is_platforms_label(key) => {
                ("only the platform may give a node that label", drop_it)
            }
            (_, Some(value)) if self.input.arriving.is_empty() => {
                let label = shell_word(&format!("{key}={value}"));
                ("only leaving nodes have it", format!("kubectl label node NODE {label}"))
            }
            (_, Some(value)) if home.is_some_and(|node| node.group.is_some()) => (
                "the new nodes do not get that label",
                format!("give the new nodes the label {key}={value}, or add --carry-labels"),
            ),
            (_, Some(value)) if home.is_some_and(|node| node.image().is_some()) => (
                "the new machines do not get that label",
                format!(
                    "add {key}={value} to node-labels in the kubeletExtraArgs of the bootstrap template"
                ),
            ),
            (_, Some(value)) => (
                "the new pool does not declare that label",
                format!(
                    "add {key}: {value:?} to the pool's spec.nodeLabels, or to the clone's with --patch"
                ),
            ),
            (_, None) => ("no schedulable node will match that", drop_it),
        };
        Some((format!("it needs nodes with {wanted}, and {cause}"), fix))
    }

    fn taint(&mut self, stranded: &Stranded, pod: &Pod) -> Option<(String, String)> {
        let shape = self.shape(pod);
        let node = self.schedulable.iter().find(|node| shape.selects(node))?;
        let taint = taints_in_effect(node).find(|taint| {
            taint.effect != TaintEffect::PreferNoSchedule && !shape.tolerates(taint)
        })?;
        let reason = format!(
            "every node that it selects has a taint that it does not tolerate, such as {} on {}",
            taint.key, node.name
        );
        let edit = kubectl("edit", &stranded.subject);
        Some((reason, format!("add nodes without that taint, or tolerate it: {edit}")))
    }
}
