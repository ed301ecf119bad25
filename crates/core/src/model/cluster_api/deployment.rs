//! MachineDeployments and topology entries as pools.

use std::sync::Arc;

use serde_json::{Value, json};

use super::object::{NODE_REGISTRATION, argument};
use super::{ClusterApi, ClusterApiObject, PAUSED, Role, topology};
use crate::merge_patch::{merged, only};
use crate::model::node_pool::{items, number, scalar, taint, text};
use crate::model::{Autoscaling, Condition, Labels, NodePool, PoolApi, PoolSize, labels};

pub const AUTOSCALER_MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub const AUTOSCALER_MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

/// Where a MachineDeployment names its machine template, and its bootstrap template.
pub const TEMPLATE_REFS: [&str; 2] =
    ["/spec/template/spec/infrastructureRef", "/spec/template/spec/bootstrap/configRef"];

/// Whether Cluster API, by default, copies this label from a Machine to its node.
fn is_synced_to_nodes(label: &str) -> bool {
    let Some((domain, _)) = label.split_once('/') else { return false };
    let is_within = |parent: &str| domain == parent || domain.ends_with(&format!(".{parent}"));
    domain == "node-role.kubernetes.io"
        || is_within("node-restriction.kubernetes.io")
        || is_within("node.cluster.x-k8s.io")
}

/// Reads the fields in which a MachineDeployment or an entry differs from a NodePool.
pub(in crate::model) fn read(pool: NodePool) -> Result<NodePool, String> {
    let manifest = &pool.manifest;
    let (spec, status) = (&manifest["spec"], &manifest["status"]);
    let machine = if pool.api == PoolApi::Topology { manifest } else { &spec["template"] };
    let replicas = spec.get("replicas").map(|count| number(count, "spec.replicas")).transpose()?;
    let declared = machine["metadata"]["labels"].as_object().into_iter().flatten();
    // `status.replicas` also counts Machines that have no node.
    let available = status.get("availableReplicas").unwrap_or(&status["readyReplicas"]);
    Ok(NodePool {
        spec_stream: pool.annotation(labels::STREAM).map(Into::into),
        version: text(&machine["spec"]["version"]),
        arch: "".into(),
        size: autoscaling(manifest)
            .map_or(PoolSize::Fixed(replicas.unwrap_or(1)), PoolSize::Autoscaled),
        scaled_to: replicas,
        available: number(available, "status.availableReplicas")?,
        paused_until: is_paused(manifest).then(|| "true".into()),
        node_labels: (declared.filter(|(key, _)| is_synced_to_nodes(key)))
            .map(|(key, value)| (key.as_str(), scalar(value).unwrap_or_default()))
            .collect(),
        taints: items(&machine["spec"]["taints"]).map(taint).collect::<Result<_, _>>()?,
        conditions: [status, &status["v1beta2"]].into_iter().flat_map(Condition::list).collect(),
        ..pool
    })
}

/// The autoscaler passes over a deployment whose bounds it cannot read, or whose maximum is 0.
fn autoscaling(manifest: &Value) -> Option<Autoscaling> {
    let bound = |key: &str| scalar(&manifest["metadata"]["annotations"][key])?.parse().ok();
    let range = Autoscaling { min: bound(AUTOSCALER_MIN)?, max: bound(AUTOSCALER_MAX)? };
    (range.max > 0).then_some(range)
}

fn is_paused(manifest: &Value) -> bool {
    manifest["spec"]["paused"] == true || !manifest["metadata"]["annotations"][PAUSED].is_null()
}

impl NodePool {
    /// Whether its MachineDeployment autoscales though its topology entry does not say so.
    pub fn autoscales_apart_from_entry(&self) -> bool {
        self.api == PoolApi::Topology
            && self.manifest["spec"]["replicas"].is_null()
            && matches!(self.size, PoolSize::Fixed(_))
            && self.deployment.as_ref().is_some_and(|made| autoscaling(&made.manifest).is_some())
    }

    /// Adds to a clone what the old pool's nodes get from templates, which the clone will share.
    pub fn inheriting_from(mut self, old: &Self) -> Self {
        let Ok(stated) = Self::from_manifest(old.manifest.clone()) else { return self };
        let labels =
            old.node_labels.iter().filter(|(key, _)| stated.node_labels.get(key).is_none());
        self.node_labels = overlaid(labels, &self.node_labels);
        self.taints.extend(old.taints.iter().filter(|t| !stated.taints.contains(t)).cloned());
        self
    }
}

fn overlaid<'a>(
    base: impl Iterator<Item = (&'a crate::model::Name, &'a crate::model::Name)>,
    top: &'a Labels,
) -> Labels {
    base.chain(top.iter()).map(|(key, value)| (key.clone(), value.clone())).collect()
}

impl ClusterApi {
    /// Each manifest was checked when it was read, so none fails here.
    pub(super) fn pools(&self) -> Vec<NodePool> {
        let cluster = self.cluster().map(|cluster| &cluster.manifest);
        let mut entries: Vec<Value> = cluster.into_iter().flat_map(topology::pools).collect();
        let mut pools = Vec::new();
        for made in self.all(Role::Deployment) {
            let Ok(real) = NodePool::from_manifest(made.manifest.clone()) else { continue };
            let real = self.with_templates(real, made);
            let Some(name) = topology::entry_of(made) else {
                pools.push(real);
                continue;
            };
            let entry = entries.extract_if(.., |entry| entry["spec"]["name"] == name).next();
            let was_removed = entry.is_none() && cluster.is_some();
            let entry = entry.unwrap_or_else(|| {
                let metadata = json!({"name": made.cluster, "namespace": made.object.namespace});
                let cluster =
                    json!({"apiVersion": made.manifest["apiVersion"], "metadata": metadata});
                let annotations = only(&made.manifest, ["/metadata/annotations"]);
                topology::as_pool(&cluster, &merged(&annotations, &json!({"name": name})))
            });
            pools.extend(self.of_entry(entry).map(|pool| made_as(pool, real, was_removed)));
        }
        pools.extend(entries.into_iter().filter_map(|entry| self.of_entry(entry)));
        for pool in &mut pools {
            if cluster.is_some_and(is_paused) {
                pool.paused_until = Some("true".into());
            }
            // The note of its stream holds only while it has the image that the note was made for.
            if pool.image.is_some() && pool.image.as_deref() != pool.annotation(labels::IMAGE) {
                pool.spec_stream = None;
            }
        }
        pools
    }

    /// An entry is written through its Cluster, so it has that object's identity and managers.
    fn of_entry(&self, entry: Value) -> Option<NodePool> {
        let Some(cluster) = self.cluster() else { return NodePool::from_manifest(entry).ok() };
        let identity = ["/metadata/uid", "/metadata/resourceVersion", "/metadata/managedFields"];
        let mut pool =
            NodePool::from_manifest(merged(&entry, &only(&cluster.manifest, identity))).ok()?;
        pool.gitops = crate::model::GitOpsOwner::from_metadata(&cluster.manifest["metadata"]);
        pool.version = text(&cluster.manifest["spec"]["topology"]["version"]);
        let conditions = Condition::list(&cluster.manifest["status"]).into_iter();
        pool.conditions = (conditions.filter(|condition| &*condition.kind == "TopologyReconciled"))
            .map(|condition| Condition { observed_generation: None, ..condition })
            .collect();
        Some(pool)
    }

    fn with_templates(&self, mut pool: NodePool, made: &Arc<ClusterApiObject>) -> NodePool {
        pool.image = self.image(made);
        pool.deployment = Some(made.clone());
        let bootstrap = self.template(made, TEMPLATE_REFS[1]);
        if let Some(registration) = bootstrap.and_then(|t| t.manifest.pointer(NODE_REGISTRATION)) {
            let listed = argument(&registration["kubeletExtraArgs"], "node-labels").unwrap_or("");
            let pairs = listed.split(',').filter_map(|pair| pair.trim().split_once('='));
            // A value that cloud-init fills in is not known before the machine exists.
            let of_kubelet: Labels = pairs.filter(|(_, value)| !value.contains("{{")).collect();
            pool.node_labels = overlaid(of_kubelet.iter(), &pool.node_labels);
            pool.taints.extend(items(&registration["taints"]).filter_map(|t| taint(t).ok()));
        }
        pool
    }
}

/// An entry says what is wanted, and its MachineDeployment what there is.
fn made_as(mut entry: NodePool, real: NodePool, was_removed: bool) -> NodePool {
    if let (PoolSize::Fixed(_), None) = (entry.size, entry.scaled_to) {
        entry.size = PoolSize::Fixed(real.replicas());
    }
    entry.manifest["status"] = real.manifest["status"].clone();
    entry.conditions.extend(real.conditions);
    NodePool {
        generation: real.generation,
        deleting: real.deleting || was_removed,
        version: real.version,
        scaled_to: real.scaled_to,
        available: real.available,
        paused_until: real.paused_until,
        node_labels: real.node_labels,
        taints: real.taints,
        image: real.image,
        deployment: real.deployment,
        ..entry
    }
}
