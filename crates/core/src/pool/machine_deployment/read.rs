//! Reads MachineDeployments and topology entries, and joins them with their templates and their
//! Cluster into pools.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{MachineDeployment, topology};
use crate::merge_patch::{merged, only};
use crate::model::cluster_api::topology::entry_of;
use crate::model::cluster_api::{
    AUTOSCALER_MAX, AUTOSCALER_MIN, DEPLOYMENT_NAME, DerivePools, NODE_REGISTRATION, PAUSED, Role,
    TEMPLATE_REFS, argument,
};
use crate::model::json::{items, scalar, text};
use crate::model::{
    Autoscaling, ClusterApi, ClusterApiObject, Condition, Labels, ManifestError, NodePool, PoolApi,
    PoolSize, labels,
};
use crate::pool::manifest::{Count, List, Scalar, Section, TaintSpec, Text, from_metadata, parse};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    cluster_name: Text,
    replicas: Count,
}

/// A MachineDeployment's `spec.template`. A topology's entry has these fields itself.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MachineTemplate {
    metadata: Section<MachineMetadata>,
    spec: Section<MachineSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MachineMetadata {
    labels: Section<BTreeMap<String, Scalar>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MachineSpec {
    version: Text,
    taints: List<TaintSpec>,
}

/// `replicas` also counts Machines that have no node.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    replicas: Count,
    available_replicas: Count,
    ready_replicas: Count,
}

/// Whether Cluster API, by default, copies this label from a Machine to its node.
fn is_synced_to_nodes(label: &str) -> bool {
    let Some((domain, _)) = label.split_once('/') else { return false };
    let is_within = |parent: &str| domain == parent || domain.ends_with(&format!(".{parent}"));
    domain == "node-role.kubernetes.io"
        || is_within("node-restriction.kubernetes.io")
        || is_within("node.cluster.x-k8s.io")
}

/// The pool as one manifest states it, without what its templates add.
pub(super) fn pool(variant: MachineDeployment, manifest: Value) -> Result<NodePool, ManifestError> {
    let (api, machine): (_, MachineTemplate) = match variant {
        MachineDeployment::Standalone => {
            (PoolApi::Deployment, parse(&manifest["spec"]["template"]))
        }
        MachineDeployment::Topology => (PoolApi::Topology, parse(&manifest)),
    };
    let (spec, status): (Spec, Status) = (parse(&manifest["spec"]), parse(&manifest["status"]));
    let pool = from_metadata(api, manifest)?;
    let cluster = spec.cluster_name.required("spec.clusterName")?;
    let replicas = spec.replicas.get("spec.replicas")?;
    status.replicas.get("status.replicas")?;
    let statuses = [&pool.manifest["status"], &pool.manifest["status"]["v1beta2"]];
    Ok(NodePool {
        cluster,
        is_derived: true,
        spec_stream: pool.annotation(labels::STREAM).map(Into::into),
        version: machine.spec.version.get(),
        size: autoscaling(&pool.manifest)
            .map_or(PoolSize::Fixed(replicas.unwrap_or(1)), PoolSize::Autoscaled),
        scaled_to: replicas,
        available: match status.available_replicas.get("status.availableReplicas")? {
            Some(available) => available,
            None => status.ready_replicas.or_zero("status.availableReplicas")?,
        },
        paused_until: is_paused(&pool.manifest).then(|| "true".into()),
        node_labels: (machine.metadata.labels.iter().filter(|(key, _)| is_synced_to_nodes(key)))
            .map(|(key, value)| (key.as_str(), value.0.clone().unwrap_or_default()))
            .collect(),
        taints: machine.spec.taints.0.iter().map(TaintSpec::model).collect::<Result<_, _>>()?,
        conditions: statuses.into_iter().flat_map(Condition::list).collect(),
        ..pool
    })
}

impl ClusterApiObject {
    /// `None` for an object that osstream does not read. Fails if a pool in it cannot be read.
    pub fn from_manifest(manifest: Value) -> Result<Option<Self>, ManifestError> {
        let Some(read) = Self::parse(manifest, DerivePools(ClusterApi::pools))? else {
            return Ok(None);
        };
        match read.role {
            Role::Deployment => drop(pool(MachineDeployment::Standalone, read.manifest.clone())?),
            Role::ImageFields => drop(read.image_fields()?),
            Role::Cluster => {
                for entry in topology::pools(&read.manifest) {
                    entry["spec"]["name"].as_str().ok_or(ManifestError::UnnamedEntry)?;
                    pool(MachineDeployment::Topology, entry)
                        .map_err(|cause| ManifestError::InEntry(cause.into()))?;
                }
            }
            _ => {}
        }
        Ok(Some(read))
    }
}

/// Before `v1beta2`, only the counts in its status say that a MachineDeployment is rolling out.
pub(super) fn has_outdated_machines(pool: &NodePool) -> bool {
    let status = &pool.manifest["status"];
    let updated = status["upToDateReplicas"].as_u64().or(status["updatedReplicas"].as_u64());
    let is_on_delete = pool.deployment.as_ref().is_some_and(|made| {
        let spec = &made.manifest["spec"];
        [&spec["strategy"], &spec["rollout"]["strategy"]].iter().any(|s| s["type"] == "OnDelete")
    });
    !is_on_delete
        && updated.zip(status["replicas"].as_u64()).is_some_and(|(updated, all)| updated < all)
}

/// The autoscaler ignores a MachineDeployment whose bounds it cannot read, or whose maximum is 0.
pub(super) fn autoscaling(manifest: &Value) -> Option<Autoscaling> {
    let bound = |key: &str| scalar(&manifest["metadata"]["annotations"][key])?.parse().ok();
    let range = Autoscaling { min: bound(AUTOSCALER_MIN)?, max: bound(AUTOSCALER_MAX)? };
    (range.max > 0).then_some(range)
}

fn is_paused(manifest: &Value) -> bool {
    manifest["spec"]["paused"] == true || !manifest["metadata"]["annotations"][PAUSED].is_null()
}

impl NodePool {
    /// Adds to a clone the labels and taints that the old pool's nodes get from its templates.
    pub(crate) fn inheriting_from(mut self, old: &Self) -> Self {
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
    fn pools(&self) -> Vec<NodePool> {
        let cluster = self.cluster().map(|cluster| &cluster.manifest);
        let mut entries: Vec<Value> = cluster.into_iter().flat_map(topology::pools).collect();
        let mut pools = Vec::new();
        for made in self.all(Role::Deployment) {
            let Ok(real) = NodePool::from_manifest(made.manifest.clone()) else { continue };
            let real = self.with_templates(real, made);
            let Some(name) = entry_of(made) else {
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
            pools.extend(self.of_entry(entry).map(|pool| with_deployment(pool, real, was_removed)));
        }
        pools.extend(entries.into_iter().filter_map(|entry| self.of_entry(entry)));
        for pool in &mut pools {
            if cluster.is_some_and(is_paused) {
                pool.paused_until = Some("true".into());
            }
            // The stream annotation is valid only while the template has the annotated image.
            if pool.image.is_some() && pool.image.as_deref() != pool.annotation(labels::IMAGE) {
                pool.spec_stream = None;
            }
        }
        pools
    }

    /// An entry is written through its Cluster, so it takes the Cluster's UID, version and managers.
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
        // Only a MachineSet says which preflight check holds its Machines back.
        let sets = self.all(Role::MachineSet);
        let sets = sets.filter(|set| set.label(DEPLOYMENT_NAME) == Some(&made.object.name));
        pool.conditions.extend(sets.flat_map(|set| Condition::list(&set.manifest["status"])));
        let bootstrap = self.template(made, TEMPLATE_REFS[1]);
        if let Some(registration) = bootstrap.and_then(|t| t.manifest.pointer(NODE_REGISTRATION)) {
            let listed = argument(&registration["kubeletExtraArgs"], "node-labels").unwrap_or("");
            let pairs = listed.split(',').filter_map(|pair| pair.trim().split_once('='));
            // A value that cloud-init fills in is not known before the machine exists.
            let of_kubelet: Labels = pairs.filter(|(_, value)| !value.contains("{{")).collect();
            pool.node_labels = overlaid(of_kubelet.iter(), &pool.node_labels);
            pool.taints.extend(
                items(&registration["taints"]).filter_map(|t| parse::<TaintSpec>(t).model().ok()),
            );
        }
        pool
    }
}

/// Joins an entry, which gives the desired state, with its MachineDeployment's actual state.
fn with_deployment(mut entry: NodePool, real: NodePool, was_removed: bool) -> NodePool {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pool_with_one_machine_set_may_shrink() {
        let mut all = ClusterApi::default();
        for (name, pool, set) in
            [("a", "one", "x"), ("b", "one", "x"), ("c", "two", "y"), ("d", "two", "z")]
        {
            let labels =
                serde_json::json!({DEPLOYMENT_NAME: pool, "cluster.x-k8s.io/set-name": set});
            let machine = serde_json::json!({
                "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine",
                "metadata": {"name": name, "labels": labels}, "spec": {"clusterName": "shop"},
            });
            all.store(&Arc::new(ClusterApiObject::from_manifest(machine).unwrap().unwrap()), true);
        }
        assert_eq!(all.why_not_shrink("one"), None);
        assert!(all.why_not_shrink("two").unwrap().contains("several MachineSets"));
    }
}
