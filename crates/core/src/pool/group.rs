//! Any nodes with a label: a managed group of EKS, GKE, AKS and their like, or those of a selector.
//! People create and delete these with their own tools, so osstream writes only to their nodes.

use std::sync::Arc;

use super::kind::Conditions;
use super::rules::groups::NOT_OFFERED;
use super::{
    AnyPool, CanReplaceNodes, Capabilities, Desired, Destination, KindInfo, PoolKind, Report,
    Request, Successor, UsageError,
};
use crate::finding::Finding;
use crate::model::group::{AKS_GROUP, PLATFORMS};
use crate::model::{
    Key, Name, Node, NodePool, NodeSet, Requirement, Selector, Snapshot, Target, karpenter,
};
use crate::profile::{CloudOs, is_shown_by_os_image};
use crate::stream::Source;
use crate::text::shell_word;

/// The label of a new group, where the old one's selector has no one label to give another value.
const GROUP_LABEL: &str = "osstream.dev/group";

/// Labels whose value names a node's image or launch template.
const IMAGE_LABELS: [&str; 4] = [
    "eks.amazonaws.com/nodegroup-image",
    "eks.amazonaws.com/sourceLaunchTemplateId",
    "eks.amazonaws.com/sourceLaunchTemplateVersion",
    "kubernetes.azure.com/node-image-version",
];

pub(super) struct Group;

static INFO: KindInfo = KindInfo {
    object_kind: "NodeGroup",
    short_names: &["nodegroup", "nodegroups", "group"],
    kubectl_resource: "nodes",
    controller: "the group's owner",
    node_label: None,
    how_to_unpause: "",
    conditions: Conditions::NONE,
    can: Capabilities { replacement: Some(&Group), ..Capabilities::NONE },
};

/// The OS that all these nodes run.
pub(super) fn common_stream(nodes: &[Arc<Node>]) -> Option<Name> {
    let first = nodes.first()?.running()?;
    nodes.iter().all(|node| node.running().as_ref() == Some(&first)).then(|| first.into())
}

pub(super) fn report(stream: Option<Name>, source: Source) -> Report {
    let source = if stream.is_some() { source } else { Source::Unknown };
    Report { desired: Desired { stream, source, error: None }, ..Report::default() }
}

impl PoolKind for Group {
    fn info(&self) -> &'static KindInfo {
        &INFO
    }

    fn desired_stream(&self, seen: &Snapshot, pool: &NodePool) -> Option<Name> {
        common_stream(&pool.nodes(seen))
    }

    fn is_on_target(&self, seen: &Snapshot, pool: &NodePool, to: &str) -> bool {
        let nodes = pool.nodes(seen);
        !nodes.is_empty() && nodes.iter().all(|it| Target::stream(to).is_met_by(it) == Some(true))
    }

    fn report(&self, _: &Snapshot, _: &NodePool, nodes: &[Arc<Node>]) -> Report {
        report(common_stream(nodes), Source::Observed)
    }

    fn findings(&self, seen: &Snapshot, old: &NodePool, _: &NodePool, to: &str) -> Vec<Finding> {
        Vec::from_iter(not_offered(&old.nodes(seen), to))
    }
}

/// What AKS does not offer for these nodes' Kubernetes version or FIPS mode.
pub(super) fn not_offered(nodes: &[Arc<Node>], to: &str) -> Option<Finding> {
    let node = nodes.iter().find(|node| node.labels.get(AKS_GROUP).is_some())?;
    let minor: Option<u32> = node.kubelet_version.split('.').nth(1).and_then(|it| it.parse().ok());
    let is_fips =
        node.labels.get("kubernetes.azure.com/fips_enabled").is_some_and(|it| &**it == "true");
    let is_before = |least| minor.is_some_and(|minor| minor < least);
    let (why, fix) = match to {
        "ubuntu-24.04" if is_fips => ("in FIPS mode", "Move to azurelinux-3."),
        "ubuntu-24.04" if is_before(32) => ("before Kubernetes 1.32", "Upgrade the cluster first."),
        "azurelinux-3" if is_before(28) => ("before Kubernetes 1.28", "Upgrade the cluster first."),
        _ => return None,
    };
    Some(NOT_OFFERED.finding(format!("AKS does not offer {to} {why}."), fix))
}

impl CanReplaceNodes for Group {
    fn successor(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        request: &Request,
        destination: &Destination,
    ) -> Result<Successor, UsageError> {
        let (nodes, object) = (old.nodes(seen), old.object());
        if request.image.is_some() {
            let cause = format!("--image cannot be used with {object}, whose machines you create");
            return Err(UsageError::new(
                cause,
                "give that image to the new group, and name it with --into",
            ));
        }
        let is_controlled = |node: &&Arc<Node>| {
            !node.can_be_in_group() || node.labels.get(karpenter::POOL).is_some()
        };
        if let Some(node) = nodes.iter().find(is_controlled) {
            let cause = format!("node {} of {object} has a controller of its own", node.name);
            return Err(UsageError::new(cause, "name its pool, or narrow the selector"));
        }
        let (new, is_same) = new_set(seen, old, request.to, destination)?;
        let existing: Vec<_> = seen.nodes.values().filter(|node| new.has(node)).cloned().collect();
        let os = common_stream(&existing).filter(|_| !is_shown_by_os_image(request.to));
        let os = os.unwrap_or(request.to.into());

        let names = PLATFORMS.iter().flat_map(|it| it.labels).map(|key| (*key, &*new.name));
        let images = IMAGE_LABELS.map(|key| (key, "new"));
        let changed = names.filter(|_| !is_same).chain(images).chain(os_labels(&os));
        let selected = new.selector.iter().flat_map(|selector| &selector.0);
        let added = selected.filter_map(|it| {
            let value = it.values.first().cloned().unwrap_or_default();
            it.admits(Some(&value)).then(|| (it.key.clone(), value))
        });
        Ok(Successor {
            changed_labels: changed.map(|(key, value)| (key.into(), value.into())).collect(),
            added_labels: added.collect(),
            deletion: Some(deletion(old, &nodes)),
            nodes: new,
            os,
            class: None,
            findings: Vec::new(),
        })
    }
}

/// The new group, and whether it is the old one, which gets its new nodes beside the others.
fn new_set(
    seen: &Snapshot,
    old: &NodePool,
    to: &str,
    destination: &Destination,
) -> Result<(NodeSet, bool), UsageError> {
    let by_os = Name::from(format!("{}-{to}", old.key.name));
    let name = destination.new_name.map_or(by_os.clone(), Name::from);
    let mut new = destination.into.clone().unwrap_or(NodeSet { name, selector: None });
    if let Some(other) = seen.node_pools.get(&Key::new("", new.name.clone()))
        && !other.api.can().is_made_by_hand()
    {
        let cause = format!("{} launches its own nodes, and only when pods wait", other.object());
        return Err(UsageError::new(cause, "give --into a group, or use `osstream drain`"));
    }
    if let Some(selector) = old.selector.as_ref().filter(|_| new.selector.is_none()) {
        let key = selector.only_label().map_or(GROUP_LABEL, |(key, _)| key);
        new.selector = Some(Selector(vec![Requirement::equals(key, new.name.clone())]));
    }
    match (new.name == old.key.name, new.selector == old.selector) {
        (false, _) => Ok((new, false)),
        (true, false) => Ok((NodeSet { name: by_os, ..new }, false)),
        (true, true) if is_shown_by_os_image(to) => {
            Ok((NodeSet { name: by_os, selector: None }, true))
        }
        (true, true) => Err(UsageError::new(
            format!("the old and the new nodes of {} cannot be told apart", old.object()),
            "give --into another group, or --to an OS that the old nodes do not run",
        )),
    }
}

/// The labels with which GKE and AKS name this OS.
pub(super) fn os_labels(stream: &str) -> Vec<(&'static str, &'static str)> {
    let Some(os) = CloudOs::of_stream(stream) else { return Vec::new() };
    let (family, exact) = match stream {
        "ubuntu-22.04" => ("Ubuntu", "Ubuntu2204"),
        "ubuntu-24.04" => ("Ubuntu", "Ubuntu2404"),
        "azurelinux-2" => ("AzureLinux", "AzureLinux2"),
        "azurelinux-3" => ("AzureLinux", "AzureLinux3"),
        _ => (os.stream, os.stream),
    };
    vec![
        ("cloud.google.com/gke-os-distribution", os.release[0]),
        ("kubernetes.azure.com/os-sku", family),
        ("kubernetes.azure.com/os-sku-requested", exact),
        ("kubernetes.azure.com/os-sku-effective", exact),
    ]
}

fn deletion(old: &NodePool, nodes: &[Arc<Node>]) -> String {
    match (&old.selector, nodes.first().and_then(|node| Some((node, node.platform()?.0)))) {
        (None, Some((node, platform))) => {
            let cluster = node.labels.get("alpha.eksctl.io/cluster-name");
            let command = platform
                .deletion
                .replace("CLUSTER", &shell_word(cluster.map_or("CLUSTER", |it| it)));
            command.replace("{name}", &shell_word(&old.key.name))
        }
        (selector, _) => format!(
            "kubectl delete nodes -l {}  # after switching their machines off",
            shell_word(&selector.clone().unwrap_or_default().to_string())
        ),
    }
}
