//! Pools that are not HyperShift's, what else has machines, and both of their versions.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Desired, PoolStatus, Warning};
use crate::model::cluster_api::Role;
use crate::model::{ClusterApiObject, Name, Node, NodePool, PoolApi, Snapshot};
use crate::plan::Stated;
use crate::stream::Source;

/// Every field is left out where it does not apply, as for HyperShift's pools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    /// Kubernetes' version, never a distribution's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The distribution that gives its version, such as k3s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distribution: Option<String>,
    /// That distribution's own version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distribution_version: Option<String>,
    /// The image in a MachineDeployment's template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Name>,
    /// The MachineDeployment that a topology has made for the pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_deployment: Option<Name>,
    /// osstream reports its machines, but does not move them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub not_moved: bool,
}

impl Details {
    /// `v4.17.0 (Kubernetes v1.30.4)`, or as much of it as there is.
    pub fn versions(&self) -> Option<String> {
        match (&self.distribution_version, &self.version) {
            (Some(own), Some(kubernetes)) => Some(format!("{own} (Kubernetes {kubernetes})")),
            (own, kubernetes) => own.clone().or(kubernetes.clone()),
        }
    }

    /// A value that is refused gives way to the last one that was accepted.
    fn of_object(snapshot: &Snapshot, object: &ClusterApiObject) -> Self {
        let all = &snapshot.cluster_api;
        let is_generated = object.label(crate::model::cluster_api::topology::OWNED).is_some();
        let holder = all.cluster().filter(|_| is_generated).map_or(object, |cluster| cluster);
        let accepted = all.judge(holder).and_then(|verdict| verdict.ok().or(holder.accepted()));
        let running = all.running_version(object).map(|version| format!("v{version}"));
        Self {
            version: running.or(accepted.as_ref().map(|accepted| accepted.version.clone())),
            distribution: accepted.as_ref().map(|accepted| accepted.distribution.clone()),
            distribution_version: accepted.map(|accepted| accepted.distribution_version),
            ..Self::default()
        }
    }

    fn of_own_pool(snapshot: &Snapshot, pool: &NodePool) -> Self {
        let Stated { version, distribution, distribution_version } = Stated::of(&pool.manifest);
        let reached = pool.manifest["status"]["distributionVersion"].as_str().map(str::to_owned);
        // The pair in its status goes together, even while the spec asks for another.
        let value = if pool.version.is_some() { reached } else { distribution_version };
        let resolved = value.as_ref().and_then(|value| {
            let resolver = snapshot.cluster_api.resolver(&pool.key.namespace).ok()?;
            resolver.resolve(distribution.as_deref(), value).ok()
        });
        let derived = resolved.as_ref().map(|resolved| format!("v{}", resolved.kubernetes));
        Self {
            version: pool.version.as_deref().map(str::to_owned).or(version).or(derived),
            distribution: resolved.map(|resolved| resolved.distribution),
            distribution_version: value,
            ..Self::default()
        }
    }
}

pub(super) fn pool_status(snapshot: &Snapshot, pool: &NodePool, row: PoolStatus) -> PoolStatus {
    let made = pool.deployment.as_ref();
    let source = made.or(snapshot.cluster_api.cluster());
    let details = match (pool.api, source) {
        (PoolApi::Own, _) => Details::of_own_pool(snapshot, pool),
        (_, None) => Details::default(),
        (api, Some(source)) => Details {
            image: pool.image.clone().filter(|image| !image.is_empty()),
            machine_deployment: made
                .filter(|_| api == PoolApi::Topology)
                .map(|m| m.object.name.clone()),
            ..Details::of_object(snapshot, source)
        },
    };
    let stream = crate::plan::desired_stream(snapshot, pool);
    let source = match (&stream, &pool.spec_stream) {
        _ if pool.api.is_deployment() && pool.image.is_some() => Source::Template,
        (_, Some(_)) => Source::Explicit,
        (Some(_), None) => Source::Observed,
        (None, None) => Source::Unknown,
    };
    let error = pool.fatal_condition().map(|condition| condition.message.to_string());
    PoolStatus {
        release: details.versions().map(Name::from),
        desired: Desired { stream, source, error },
        upstream_vote: None,
        details,
        ..row
    }
}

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
