//! Plans a move between sets of nodes: from one group to another, or between Karpenter's classes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{Assessment, Intent, Selection, Strategy, UsageError, find_records, node_pool, quorum};
use crate::finding::Finding;
use crate::migration::{Handover, SideBySide, Work};
use crate::model::{
    GroupMove, Key, Labels, Name, Node, NodePool, NodeSet, Object, Snapshot, Taint, TaintEffect,
    labels,
};
use crate::placement::{INSTANCE_TYPE, future_nodes, is_platforms_label};
use crate::pool::rules::groups::NEW_GROUP;
use crate::pool::{AnyPool, CanReplaceNodes, Destination, Machines, Successor, rules};
use crate::profile::satisfies;
use crate::text::count;

/// Prefixes of the taints that controllers put on a node for a while.
const PASSING_TAINTS: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "osstream.dev/",
    "karpenter.sh/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
];

/// What `--patch` can try on a group that does not exist yet.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Patch {
    replicas: Option<u32>,
    instance_type: Option<Name>,
    arch: Option<Name>,
    node_labels: BTreeMap<Name, Option<Name>>,
    taints: Option<Vec<PatchTaint>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PatchTaint {
    key: Name,
    #[serde(default)]
    value: Name,
    effect: String,
}

impl Intent {
    /// What stands for the target of a group that keeps its OS.
    pub(super) fn other_target(&self) -> Option<Name> {
        self.into.as_ref().map(|into| into.nodes().name).or(self.image.as_deref().map(Name::from))
    }

    /// Works out the target of a group's move, where `--into` or `--image` implies it. If the OS
    /// stays the same, the target is that group or image.
    pub fn settle_target(
        &mut self,
        clusters: &[Snapshot],
        selection: &Selection,
    ) -> Result<(), UsageError> {
        let into = self.into.as_ref().map(|into| into.nodes());
        let other = self.other_target();
        let is_implied = self.to.is_empty() || self.names_image_only();
        let records = find_records(clusters, selection).unwrap_or_default();
        let mut stored =
            records.iter().filter(|(_, it)| it.plan.has_groups()).flat_map(|(_, it)| it.plan.to());
        if let Some(to) = stored.find(|to| is_implied || Some(*to) == other.as_ref()) {
            self.to = to.clone();
            return Ok(());
        }
        let pools = if self.to.is_empty() {
            selection.pools(clusters)?
        } else {
            selection.pools(clusters).unwrap_or_default()
        };
        let found = pools
            .iter()
            .find_map(|(at, pool)| Some((&clusters[*at], pool, pool.info().can.replacement?)));
        if let Some(((seen, pool, kind), other)) = found.zip(other) {
            let of_into = || {
                seen.nodes
                    .values()
                    .find(|node| into.as_ref().is_some_and(|it| it.has(node)))?
                    .running()
            };
            let implied = kind.stream_of_image(&other).map(String::from).or_else(of_into);
            let os = if is_implied { implied.map(Name::from) } else { Some(self.to.clone()) };
            let is_new =
                |os: &Name| !pool.nodes(seen).iter().all(|node| satisfies(&node.os_image, os));
            self.to = os.filter(is_new).unwrap_or(other);
        }
        match self.to.is_empty() {
            true => Err(UsageError::new(
                "only for a group can --into take the place of --to",
                "add --to",
            )),
            false => Ok(()),
        }
    }
}

/// Returns the cluster with its nodes sorted into the old and the new groups.
pub(super) fn plan(
    assessment: &mut Assessment,
    seen: &Snapshot,
    pools: &[&Arc<NodePool>],
    intent: &Intent,
    now: Timestamp,
) -> Result<Snapshot, UsageError> {
    let destination = Destination {
        into: intent.into.as_ref().map(|into| into.nodes()),
        new_name: intent.new_name.as_deref(),
        patch: intent.patch.as_ref(),
        now,
    };
    let (mut sorted, mut moves) = (seen.clone(), Vec::new());
    for &old in pools {
        let Some(kind) = old.api.can().replacement else { continue };
        require_usable_options(old, intent, pools.len())?;
        let successor = kind.successor(seen, old, &intent.request(), &destination)?;
        let groups = GroupMove {
            old: NodeSet { name: old.key.name.clone(), selector: old.selector.clone() },
            new: successor.nodes.clone(),
            to: intent.to.clone(),
            deletion: successor.deletion.clone(),
        };
        // Without its class, a new node of Karpenter's cannot be told from an old one.
        if successor.class.is_some() || !kind.creates_nodes() {
            sorted.follow_groups(&groups);
        }
        let new_nodes = sorted.nodes_of(&groups.new.name).filter(|_| !kind.creates_nodes());
        let reopened = new_nodes
            .filter(|node| node.cordoned_by.as_ref().is_some_and(|by| seen.has_ended(by)))
            .map(|node| {
                let mut node =
                    Node { unschedulable: false, cordoned_by: None, ..Node::clone(node) };
                node.taints.retain(|taint| &*taint.key != "node.kubernetes.io/unschedulable");
                Object::Node(node.into())
            });
        sorted.extend(reopened.collect::<Vec<_>>());
        moves.push((NodePool { selector: None, ..NodePool::clone(old) }, kind, successor, groups));
    }
    let mut handovers: Vec<Handover> = Vec::new();
    for (old, kind, successor, groups) in &moves {
        let mut subject = node_pool::subject(&sorted, old);
        let sharing = moves.iter().filter(|(.., other)| other.new == groups.new);
        let models: Vec<_> = sharing.flat_map(|(old, ..)| old.nodes(&sorted)).collect();
        let existing: Vec<_> = sorted.nodes_of(&groups.new.name).cloned().collect();
        // Nodes that joined the old group on the target are no sign of how large the new one will be.
        let made = existing.iter().filter(|node| !groups.old.has(node)).count();
        let size = if made > 0 && !kind.creates_nodes() { existing.len() } else { models.len() };
        let models = if made > 0 && !kind.creates_nodes() { &existing } else { &models };
        let patch = if kind.creates_nodes() { Patch::default() } else { read_patch(intent)? };
        let replicas = intent.replicas.or(patch.replicas).unwrap_or(size as u32);
        node_pool::require_possible_size(old, replicas, &subject)?;

        let (present, future) = described(old, models, successor, &patch, kind.creates_nodes())?;
        let nodes = future_nodes(&sorted, models, &present, &future, &successor.os, replicas);
        let nodes: Vec<_> =
            nodes.into_iter().map(|node| relabelled(node, successor, groups, made)).collect();
        let findings = &mut assessment.findings;
        findings.extend(successor.findings.iter().cloned().chain(node_pool::busy(old)));
        findings.extend(node_pool::target(&sorted, old, &future, &subject, &successor.os));
        findings.extend(quorum::of_drain(&sorted, &subject.nodes));
        findings.extend(unsuitable(&future, &existing, &intent.to));
        if handovers.iter().all(|earlier| earlier.new != future.key) {
            let missing = nodes.get(existing.len()..).unwrap_or_default();
            findings.extend(node_pool::spare_machines(old, missing.len(), intent));
            if made == 0 && !kind.creates_nodes() {
                findings.push(requirements(&future, &nodes, successor).about([old.object()]));
            }
            assessment.arriving.extend(missing.iter().cloned().map(Arc::new));
        }
        subject.new_pool = Some(future.key.name.clone());
        assessment.subjects.push(subject);
        handovers.push(Handover {
            old: old.key.clone(),
            old_uid: old.uid.clone(),
            old_spec: kind.creates_nodes().then(|| old.spec_digest(seen)),
            new: future.key.clone(),
            replicas,
            api: old.api,
            templates: Vec::from_iter(successor.class.clone()),
            groups: Some(groups.clone()),
            machines: machines(*kind, old, &nodes),
            starts_empty: !kind.creates_nodes()
                && !existing
                    .iter()
                    .flat_map(|it| sorted.pods_on(&it.name))
                    .any(|it| it.is_movable()),
            ..Handover::default()
        });
    }
    let (to, keep) = (intent.to.clone(), intent.keep.clone());
    let work = SideBySide { cluster: Name::default(), to, pools: handovers, keep };
    assessment.set_work(Work::SideBySide(work), intent);
    Ok(sorted)
}

fn require_usable_options(old: &NodePool, intent: &Intent, pools: usize) -> Result<(), UsageError> {
    let given = [
        ("--strategy rolling", intent.strategy == Some(Strategy::Rolling)),
        ("--retire-early", intent.policy.retire_early),
        ("--new-name for several pools", pools > 1 && intent.new_name.is_some()),
    ];
    given.into_iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(option, _)| {
        Err(UsageError::new(
            format!("{option} cannot be used with {}", old.object()),
            "leave it out",
        ))
    })
}

fn read_patch(intent: &Intent) -> Result<Patch, UsageError> {
    let Some(patch) = &intent.patch else { return Ok(Patch::default()) };
    Patch::deserialize(&patch["spec"]).map_err(|cause| {
        let fix = "under `spec:`, write any of replicas, instanceType, arch, nodeLabels and taints";
        UsageError::new(format!("the --patch file does not describe a group: {cause}"), fix)
    })
}

/// The old and the new pool, as [`future_nodes`] takes them. A group is taken to declare the labels
/// and taints that all its nodes have.
fn described(
    old: &NodePool,
    models: &[Arc<Node>],
    successor: &Successor,
    patch: &Patch,
    declares: bool,
) -> Result<(NodePool, NodePool), UsageError> {
    let mut present = old.clone();
    if let Some(first) = models.first().filter(|_| !declares) {
        let is_declared = |(key, value): &(&Name, &Name)| {
            !is_platforms_label(key)
                && ![labels::HOSTNAME, "node.kubernetes.io/exclude-from-external-load-balancers"]
                    .contains(&&***key)
                && **value != first.name
                && models.iter().all(|node| node.labels.get(key) == Some(value))
        };
        present.node_labels =
            first.labels.iter().filter(is_declared).map(|(k, v)| (k.clone(), v.clone())).collect();
        let lasts = |taint: &&Taint| {
            !PASSING_TAINTS.iter().any(|prefix| taint.key.starts_with(prefix))
                && models.iter().all(|node| node.taints.contains(taint))
        };
        present.taints = first.taints.iter().filter(lasts).cloned().collect();
        present.manifest = json!({"spec": {"instanceType": first.labels.get(INSTANCE_TYPE)}});
    }
    let mut future =
        NodePool { key: Key::new("", successor.nodes.name.clone()), ..present.clone() };
    let kept = present.node_labels.iter().filter(|(key, _)| !patch.node_labels.contains_key(*key));
    let set = patch.node_labels.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    future.node_labels = kept.chain(set).map(|(key, value)| (key.clone(), value.clone())).collect();
    future.arch = patch.arch.clone().unwrap_or_default();
    if let Some(instance_type) = &patch.instance_type {
        future.manifest["spec"]["instanceType"] = json!(instance_type);
    }
    if let Some(taints) = &patch.taints {
        let read = |taint: &PatchTaint| {
            let effect = TaintEffect::parse(&taint.effect)?;
            Some(Taint { key: taint.key.clone(), value: taint.value.clone(), effect })
        };
        future.taints = taints.iter().map(read).collect::<Option<_>>().ok_or_else(|| {
            let cause = "a taint in the --patch file has an unknown effect";
            UsageError::new(cause, "write NoSchedule, PreferNoSchedule or NoExecute")
        })?;
    }
    Ok((present, future))
}

/// Gives a future node the labels of its new group, unless it is modelled on one of that group's.
fn relabelled(node: Node, successor: &Successor, groups: &GroupMove, made: usize) -> Node {
    let changed = successor
        .changed_labels
        .iter()
        .filter(|(key, _)| made == 0 && node.labels.get(key).is_some());
    let labels: Labels = (node.labels.iter().map(|(key, value)| (key.clone(), value.clone())))
        .chain(changed.chain(&successor.added_labels).cloned())
        .collect();
    let stream = (!satisfies(&node.os_image, &groups.to)).then(|| groups.to.clone());
    Node { labels, stream, group: Some(groups.new.name.clone()), ..node }
}

fn unsuitable(group: &NodePool, nodes: &[Arc<Node>], to: &str) -> Option<Finding> {
    let target = crate::model::Target::stream(to);
    let stray = nodes.iter().find(|node| node.ready && target.is_met_by(node) != Some(true))?;
    let message =
        format!("{} has node {}, which {}.", group.object(), stray.name, target.miss(stray));
    Some(
        rules::UNSUITABLE_POOL
            .finding(message, rules::UNSUITABLE_POOL.remedy)
            .about([group.object()]),
    )
}

/// Says what the group that does not exist yet must have.
fn requirements(group: &NodePool, nodes: &[Node], successor: &Successor) -> Finding {
    let mut sizes: BTreeMap<_, usize> = BTreeMap::new();
    for node in nodes {
        *sizes.entry((node.zone(), node.labels.get(INSTANCE_TYPE))).or_default() += 1;
    }
    let size = |((zone, kind), size): ((Option<&Name>, Option<&Name>), usize)| {
        let noun = kind.map_or("node".into(), |kind| format!("{kind} node"));
        count(size, &noun) + &zone.map(|zone| format!(" in {zone}")).unwrap_or_default()
    };
    let added = successor.added_labels.iter().map(|(key, value)| (key, value));
    let labels: BTreeMap<_, _> = group.node_labels.iter().chain(added).collect();
    let labels = labels.into_iter().map(|(key, value)| format!("{key}={value}"));
    let taints = group.taints.iter().map(|it| format!("{}={}:{:?}", it.key, it.value, it.effect));
    let parts: [(_, Vec<_>); 3] = [
        ("", sizes.into_iter().map(size).collect()),
        ("the labels ", labels.collect()),
        ("the taints ", taints.collect()),
    ];
    let parts = parts.into_iter().filter(|(_, all)| !all.is_empty());
    let parts: Vec<_> = parts.map(|(lead, all)| format!("{lead}{}", all.join(", "))).collect();
    NEW_GROUP.finding(format!("The new group needs {}.", parts.join("; ")), NEW_GROUP.remedy)
}

/// What to launch for these future nodes.
fn machines(kind: &dyn CanReplaceNodes, pool: &NodePool, nodes: &[Node]) -> Vec<Machines> {
    let mut counts: BTreeMap<_, u32> = BTreeMap::new();
    for node in nodes.iter().filter(|_| kind.creates_nodes()) {
        *counts.entry(kind.machine(pool, node)).or_default() += 1;
    }
    counts.into_iter().map(|(labels, count)| Machines { labels, count }).collect()
}
