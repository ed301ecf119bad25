//! Tells the labels that come with a machine from those that someone put on it.

use crate::model::{Name, Node, NodePool, Snapshot, labels};

/// What the kubelet and cloud providers set.
const SUPPLIED_KEYS: &[&str] = &[
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "node.kubernetes.io/instance-type",
    "node.kubernetes.io/windows-build",
    "node.openshift.io/os_id",
    "node-role.kubernetes.io/worker",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
];

/// Prefixes of such labels, and of those that feature discovery and device operators set.
const SUPPLIED_PREFIXES: &[&str] = &[
    "beta.kubernetes.io/",
    "failure-domain.beta.kubernetes.io/",
    "topology.k8s.aws/",
    "topology.gke.io/",
    "k8s.io/cloud-provider-",
    "ibm-cloud.kubernetes.io/",
    "hypershift.openshift.io/",
    "feature.node.kubernetes.io/",
    "nvidia.com/",
    "amd.com/",
    "beta.amd.com/",
    "intel.feature.node.kubernetes.io/",
    "gpu.intel.com/",
    "kubevirt.io/schedulable",
    "karpenter.",
    "eks.amazonaws.com/",
    "alpha.eksctl.io/",
    "cloud.google.com/",
    "kubernetes.azure.com/",
    "agentpool",
    "kops.k8s.io/",
    "worker.garden",
];

/// Parts of the names of field managers that label every node like this one.
const SUPPLIERS: &[&str] =
    &["kubelet", "cloud-controller", "cloud-node", "nfd", "gpu-operator", "virt-handler"];

/// Prefixes of the field managers of people's tools, which do not label nodes that join later.
const PEOPLE: &[&str] = &["kubectl", "Mozilla", "OpenAPI-Generator", "Terraform", "k9s", "argocd"];

/// The labels of `model` that a new machine like it gets without the pool declaring them.
pub(super) fn labels(
    snapshot: &Snapshot,
    model: &Node,
    old_pool: &NodePool,
    new_name: &Name,
) -> Vec<(Name, Name)> {
    let driver_keys = snapshot.csi_nodes.get(&model.name).map_or(&[][..], |c| &c.topology_keys);
    let registrar = model.label_managers.get(labels::HOSTNAME);
    let is_supplied = |key: &Name| match model.label_managers.get(key) {
        _ if **key == *labels::OWN_POOL => false,
        _ if old_pool.required_labels.contains(key) => true,
        _ if old_pool.node_labels.get(key).is_some() => SUPPLIED_KEYS.contains(&&**key),
        Some(manager) if SUPPLIERS.iter().any(|name| manager.contains(name)) => true,
        // A manager that also set the hostname label registered the node, as a kubelet does.
        Some(manager) if is_person(manager) && Some(manager) != registrar => false,
        _ => is_well_known(key) || driver_keys.contains(key),
    };
    // A driver for node-local storage labels each node with its name or an ID of its own.
    let is_identity = |key: &Name, value: &Name| {
        let last_part = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
        *value == model.name
            || Some(value) == model.labels.get(labels::HOSTNAME)
            || ["node", "nodeid", "nodename", "hostname"].contains(&&*last_part)
    };
    (model.labels.iter().filter(|(key, _)| is_supplied(key)))
        .map(|(key, v)| (key.clone(), if is_identity(key, v) { new_name } else { v }.clone()))
        .collect()
}

/// Whether the label states a fact about the node, such as its role or zone, that no person should fake.
pub(crate) fn is_platforms_label(key: &str) -> bool {
    labels::VOTING_ROLES.contains(&key)
        || (is_well_known(key) && key != "node-role.kubernetes.io/worker")
}

fn is_person(manager: &str) -> bool {
    manager == "oc" || PEOPLE.iter().any(|name| manager.starts_with(name))
}

fn is_well_known(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    SUPPLIED_KEYS.contains(&key)
        || SUPPLIED_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        || domain.ends_with(".node.kubevirt.io")
        || (domain.starts_with("topology.") && domain.contains("csi"))
}
