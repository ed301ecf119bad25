//! Cluster API's machines that belong to no pool, and its refused distribution versions.

use std::sync::Arc;

use super::{Details, PoolStatus, Warning};
use crate::model::cluster_api::Role;
use crate::model::{ClusterApiObject, Name, Node, Snapshot};

/// Control planes, MachinePools and MachineSets without a deployment.
pub(super) fn unmoved(snapshot: &Snapshot) -> Vec<(PoolStatus, Vec<Arc<Node>>)> {
    let cluster = snapshot.cluster_api.key().map(|key| key.name);
    let row = |(object, names): (&Arc<ClusterApiObject>, Vec<Name>)| {
        let nodes: Vec<_> =
            names.iter().filter_map(|name| snapshot.nodes.get(name).cloned()).collect();
        let details = Details { not_moved: true, ..Details::of_object(snapshot, object) };
        let row = PoolStatus {
            cluster: cluster.clone(),
            release: details.versions().map(Name::from),
            details,
            ..PoolStatus::counting(object.object.clone(), &nodes)
        };
        (row, nodes)
    };
    snapshot.cluster_api.unmoved().into_iter().map(row).collect()
}

/// Each `distributionVersion` that is refused, whether or not an operator has said so.
pub(super) fn refusals(snapshot: &Snapshot) -> Vec<Warning> {
    let all = &snapshot.cluster_api;
    let roles =
        [Role::Cluster, Role::Deployment, Role::MachinePool, Role::MachineSet, Role::Machine];
    let objects = roles.into_iter().flat_map(|role| all.all(role)).chain(all.control_plane());
    let refusal = |object: &Arc<ClusterApiObject>| {
        let error = all.judge(object)?.err()?;
        let value = object.distribution_version()?;
        let predicate = format!("cannot have the distribution version {value}: {error}.");
        Some(Warning::about(object.object.clone(), "version-refused", predicate))
    };
    objects.filter_map(refusal).collect()
}
