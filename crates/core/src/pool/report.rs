//! What a kind of pool contributes to `status`.

use schemars::JsonSchema;
use serde::Serialize;

use super::AnyPool;
use crate::model::{ClusterApiObject, Name, NodePool, Snapshot};
use crate::stream::Source;

/// The fields of `status::PoolStatus` that depend on the kind. They are documented there.
#[derive(Default)]
pub(crate) struct Report {
    pub cluster: Option<Name>,
    pub release: Option<Name>,
    pub desired: Desired,
    pub machine_count: Option<u32>,
    pub reported_stream: Option<Name>,
    pub upstream_vote: Option<&'static str>,
    pub paused: bool,
    pub details: Details,
    pub advice: Option<Advice>,
}

/// A warning about the pool that only its kind can raise.
pub(crate) struct Advice {
    pub id: &'static str,
    /// Completes a sentence that starts with the pool's name.
    pub predicate: String,
    pub fix: String,
}

impl Report {
    /// The fields that are the same for every kind of [`NodePool`].
    pub(super) fn of(pool: &NodePool) -> Self {
        // Without a clock, only the controller can tell whether a pause until a time has ended.
        let paused = pool.paused_until.as_deref().is_some_and(|until| {
            until.eq_ignore_ascii_case("true")
                || pool.condition("ReconciliationActive").is_some_and(|c| c.holds == Some(false))
        });
        Self {
            cluster: Some(pool.cluster.clone()),
            machine_count: pool.manifest["status"].get("replicas").map(|_| pool.available),
            reported_stream: pool.status_stream.clone(),
            paused,
            ..Self::default()
        }
    }

    /// For a pool that has versions of its own in place of an OpenShift release.
    pub(super) fn with_details(seen: &Snapshot, pool: &NodePool, details: Details) -> Self {
        let stream = pool.desired_stream(seen);
        let source = match (&stream, &pool.spec_stream) {
            (_, Some(_)) => Source::Explicit,
            (Some(_), None) => Source::Observed,
            (None, None) => Source::Unknown,
        };
        let error =
            pool.fatal_condition().map(|condition| crate::text::one_line(&condition.message));
        Self {
            release: details.versions().map(Name::from),
            desired: Desired { stream, source, error },
            details,
            ..Self::of(pool)
        }
    }
}

/// The stream that a pool should run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Desired {
    /// Null where nothing tells it.
    pub stream: Option<Name>,
    /// Why it is that one.
    pub source: Source,
    /// Why the pool's controller refuses its spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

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
    /// Which of a MachineConfigPool's conditions Degraded and Updating are true.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<&'static str>,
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

    /// If the distribution version is refused, the last accepted one is reported.
    pub(crate) fn of_object(snapshot: &Snapshot, object: &ClusterApiObject) -> Self {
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
}
