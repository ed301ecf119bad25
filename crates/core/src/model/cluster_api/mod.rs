//! Cluster API's objects of one workload cluster. Pools, and which nodes belong to them, follow
//! from several of these together, and are worked out again whenever one changes.

mod object;
pub mod topology;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::object::{ClusterApiObject, Role, contract_version};
pub(crate) use self::object::{DerivePools, NODE_REGISTRATION, argument, held_scale_up};
pub use self::versions::{ACCEPTED, Accepted, REFUSED};
use super::{Key, Name, Node, ObjectRef, Origin, Snapshot, labels};
use crate::machine_template::ImageFields;

pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub(crate) const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
pub const CONTROL_PLANE_REF: &str = "/spec/controlPlaneRef";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
pub const AUTOSCALER_MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub const AUTOSCALER_MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

/// Where a MachineDeployment names its machine template, and its bootstrap template.
pub const TEMPLATE_REFS: [&str; 2] =
    ["/spec/template/spec/infrastructureRef", "/spec/template/spec/bootstrap/configRef"];

#[derive(Clone, Debug, Default)]
pub struct ClusterApi {
    objects: BTreeMap<Role, BTreeMap<ObjectRef, Arc<ClusterApiObject>>>,
    machine_by_node: BTreeMap<Name, Arc<ClusterApiObject>>,
    image_fields: ImageFields,
    /// Each release that a catalog was read from, with its Kubernetes.
    releases: BTreeMap<String, semver::Version>,
}

impl ClusterApi {
    pub fn all(&self, role: Role) -> impl Iterator<Item = &Arc<ClusterApiObject>> {
        self.objects.get(&role).into_iter().flat_map(BTreeMap::values)
    }

    pub fn get(&self, role: Role, object: &ObjectRef) -> Option<&Arc<ClusterApiObject>> {
        self.objects.get(&role)?.get(object)
    }

    /// The Cluster that these objects belong to, whether or not that object was seen.
    pub fn key(&self) -> Option<Key> {
        let roles = [Role::Cluster, Role::Deployment, Role::MachinePool];
        roles.into_iter().find_map(|role| self.all(role).next()?.cluster_key())
    }

    pub fn cluster(&self) -> Option<&Arc<ClusterApiObject>> {
        self.all(Role::Cluster).next()
    }

    pub fn control_plane(&self) -> Option<&Arc<ClusterApiObject>> {
        self.get(Role::ControlPlane, &self.cluster()?.referent(CONTROL_PLANE_REF)?)
    }

    /// The control plane that the Cluster names, where that object was not seen.
    pub(crate) fn unseen_control_plane(&self) -> Option<ObjectRef> {
        self.cluster()?.referent(CONTROL_PLANE_REF).filter(|_| self.control_plane().is_none())
    }

    pub fn image_fields(&self) -> &ImageFields {
        &self.image_fields
    }

    /// The template that a MachineDeployment or MachineSet names at one of [`TEMPLATE_REFS`].
    pub fn template(&self, of: &ClusterApiObject, pointer: &str) -> Option<&Arc<ClusterApiObject>> {
        self.get(Role::Template, &of.referent(pointer)?)
    }

    /// The image in the machine template of `of`; empty if that leaves the choice to the provider.
    pub(crate) fn image(&self, of: &ClusterApiObject) -> Option<Name> {
        let template = self.template(of, TEMPLATE_REFS[0])?;
        Some(self.image_fields.get(&template.manifest).ok()?.unwrap_or_default().into())
    }

    /// The control plane, the MachinePools and the MachineSets without a deployment, each with the
    /// names of its nodes. osstream does not move these.
    pub(crate) fn unmoved(&self) -> Vec<(&Arc<ClusterApiObject>, Vec<Name>)> {
        let nodes_where = |holds: &dyn Fn(&ClusterApiObject) -> bool| -> Vec<Name> {
            self.all(Role::Machine).filter(|m| holds(m)).filter_map(|m| m.node()).collect()
        };
        let planes = self
            .control_plane()
            .into_iter()
            .map(|plane| (plane, nodes_where(&ClusterApiObject::is_control_plane)));
        let pools = self.all(Role::MachinePool).map(|pool| {
            let nodes = pool.manifest["status"]["nodeRefs"].as_array().into_iter().flatten();
            (pool, nodes.filter_map(|node| node["name"].as_str().map(Name::from)).collect())
        });
        let is_alone = |set: &&Arc<ClusterApiObject>| {
            set.owner("MachineDeployment").is_none() && set.label(DEPLOYMENT_NAME).is_none()
        };
        let sets = self.all(Role::MachineSet).filter(is_alone).map(|set| {
            (set, nodes_where(&|machine| machine.machine_set().as_ref() == Some(&set.object)))
        });
        planes.chain(pools).chain(sets).collect()
    }

    /// Why a pool cannot shrink by chosen machines. Cluster API first divides a lower size among
    /// the MachineSets, and the `delete-machine` annotation counts only within each.
    pub fn why_not_shrink(&self, pool: &str) -> Option<String> {
        let machines = self.all(Role::Machine).filter(|m| pool_of(m).as_deref() == Some(pool));
        let sets: BTreeSet<_> = machines.filter_map(|m| Some(m.machine_set()?.name)).collect();
        (sets.len() > 1).then(|| {
            format!(
                "its Machines are in several MachineSets ({}), so Cluster API could delete one that still has pods",
                crate::text::some_of(&sets)
            )
        })
    }

    /// The node with its `origin` and `machine` filled in from its Machine.
    pub(super) fn linked(&self, node: &Arc<Node>) -> Arc<Node> {
        let Some(machine) = self.machine_by_node.get(&node.name) else { return node.clone() };
        let pool = pool_of(machine);
        let set = machine.machine_set().and_then(|set| self.get(Role::MachineSet, &set));
        let origin = Some(Origin { pool, image: set.and_then(|set| self.image(set)) });
        match node.origin == origin {
            true => node.clone(),
            false => {
                Arc::new(Node { origin, machine: Some(machine.object.key()), ..Node::clone(node) })
            }
        }
    }

    pub fn store(
        &mut self,
        new: &Arc<ClusterApiObject>,
        present: bool,
    ) -> Option<Arc<ClusterApiObject>> {
        let objects = self.objects.entry(new.role).or_default();
        let before = match present {
            true => objects.insert(new.object.clone(), new.clone()),
            false => objects.remove(&new.object),
        };
        // A new Machine may have taken over the node's name already.
        if let Some(node) = before.as_ref().and_then(|before| before.node())
            && self.machine_by_node.get(&node).is_some_and(|known| known.object == new.object)
        {
            self.machine_by_node.remove(&node);
        }
        self.machine_by_node.extend(new.node().filter(|_| present).map(|node| (node, new.clone())));
        if new.role == Role::ImageFields {
            self.image_fields = new.image_fields().ok().filter(|_| present).unwrap_or_default();
        }
        before
    }
}

fn pool_of(machine: &ClusterApiObject) -> Option<Name> {
    (machine.label(labels::OWN_POOL).map(Name::from))
        .or_else(|| topology::pool_of(machine))
        .or_else(|| machine.label(DEPLOYMENT_NAME).map(Name::from))
}

impl Snapshot {
    pub(super) fn store_cluster_api(
        &mut self,
        new: &Arc<ClusterApiObject>,
        present: bool,
    ) -> Option<Arc<ClusterApiObject>> {
        let before = self.cluster_api.store(new, present);
        let affected: Vec<Name> = match new.role {
            Role::Machine => before.iter().chain([new]).filter_map(|m| m.node()).collect(),
            Role::MachineSet | Role::Template | Role::ImageFields => {
                self.cluster_api.machine_by_node.keys().cloned().collect()
            }
            _ => Vec::new(),
        };
        for name in affected {
            let Some(node) = self.nodes.get_mut(&name) else { continue };
            match self.cluster_api.machine_by_node.contains_key(&name) {
                true => *node = self.cluster_api.linked(node),
                false => Arc::make_mut(node).origin = None,
            }
        }
        let shapes_pools = matches!(
            new.role,
            Role::Cluster | Role::Deployment | Role::Template | Role::ImageFields
        );
        if shapes_pools
            || before.iter().chain([new]).any(|it| held_scale_up(&it.manifest).is_some())
        {
            self.node_pools.retain(|_, pool| !pool.is_derived);
            for pool in (new.derive_pools.0)(&self.cluster_api) {
                self.node_pools.entry(pool.key.clone()).or_insert(Arc::new(pool));
            }
        }
        before
    }
}
