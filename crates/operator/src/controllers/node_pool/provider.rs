//! The interface between the NodePool controller and a supplier of machines.

use jiff::Timestamp;
use osstream_api::v1alpha1::{NodePool, NodePoolTarget};
use osstream_core::distribution::ControlPlane;
use ring::digest::{SHA256, digest};
use semver::Version;
use serde_json::{Value, json};

use super::inputs::Config;
use super::rules::PoolVersion;
use crate::conditions::Cause;
use crate::requests::error_message;

/// The reason of a write that lost a race, which is repeated and not reported.
pub(super) const CONFLICT: &str = "Conflict";
/// HyperShift's reason for a spec that cannot be carried out.
pub(super) const INVALID: &str = "ValidationFailed";
/// Which [`revision`] a container, Node or template was made for.
pub(super) const REVISION: &str = "osstream.dev/revision";

/// One pass over one pool. The methods are called in this order, or `tear_down` alone. `fleet` is
/// called last, even after a failure.
pub(super) trait Provider {
    /// Reads the machines, and labels the Nodes that have joined.
    async fn observe(&mut self, is_paused: bool) -> Result<(), Cause>;
    /// The size that an autoscaler has set.
    fn present_size(&self) -> Option<i32>;
    async fn control_plane(&self) -> Result<ControlPlane, Cause>;
    /// The platform under which stream metadata lists its images.
    fn platform(&self) -> Option<String>;
    fn check_config(&self, config: &Config) -> Result<(), Cause>;
    /// Makes sure that machines can be made from the target's image.
    async fn prepare(&mut self, target: &mut ResolvedSpec) -> Result<(), Cause>;
    /// Takes the next steps towards `wanted` machines of the target.
    async fn converge(&mut self, target: &ResolvedSpec, wanted: i32) -> Result<(), Cause>;
    /// Takes the next steps to delete all that the pool created, and returns whether nothing is
    /// left.
    async fn tear_down(&mut self) -> Result<bool, Cause>;
    /// `None` if the machines could not be seen.
    fn fleet(&self, target: Option<&NodePoolTarget>) -> Option<Vec<Machine>>;
}

/// A spec that has passed the checks.
pub(super) struct ResolvedSpec {
    pub resolved: NodePoolTarget,
    pub kubernetes: Version,
    /// The version as Cluster API takes it.
    pub version_field: String,
    pub config: Config,
}

impl ResolvedSpec {
    pub fn new(
        pool: &NodePool,
        version: &PoolVersion,
        stream: Option<String>,
        image: Option<String>,
        config: Config,
    ) -> Self {
        let resolved = NodePoolTarget {
            version: format!("v{}", version.kubernetes),
            distribution_version: pool.spec.distribution_version.clone(),
            stream,
            image,
            config: config.digest(),
        };
        let (kubernetes, version_field) = (version.kubernetes.clone(), version.field.clone());
        Self { resolved, kubernetes, version_field, config }
    }
}

/// A digest of what machines run; they are replaced when it changes. It covers the resolved values,
/// not how the spec expressed them. It is stored on machines, so changing this function would roll
/// every pool.
pub(super) fn revision(target: &NodePoolTarget) -> String {
    let distribution = target.distribution_version.as_ref().map(|v| v.trim_start_matches('v'));
    short_digest(&json!([target.version, distribution, target.stream, target.image, target.config]))
}

pub(super) fn short_digest(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hex::encode(&digest(&SHA256, sorted.to_string().as_bytes()).as_ref()[..5])
}

#[derive(Clone, Debug, Default)]
pub(super) struct Machine {
    pub name: String,
    /// When it was created, or last restarted for an update.
    pub since: Timestamp,
    pub stream: Option<String>,
    /// What its Node reports; `None` until it has joined.
    pub kubelet: Option<String>,
    pub is_ready: bool,
    /// It was made from the target, or has been updated to it.
    pub is_current: bool,
    /// On Cluster API, an update in place makes a machine current but leaves its Kubernetes
    /// version.
    pub has_other_version: bool,
    pub is_leaving: bool,
    /// What it waits for, or what is wrong with it.
    pub note: Option<String>,
}

/// `action` completes "cannot ...".
pub(super) fn failed(action: &str) -> impl FnOnce(kube::Error) -> Cause {
    move |error| match &error {
        kube::Error::Api(status) if status.code == 409 => {
            Cause::new(CONFLICT, error_message(&error))
        }
        kube::Error::Api(status)
            if status.is_forbidden() && status.message.contains(" cannot ") =>
        {
            let fix = "apply the output of `osstream install --node-pools`";
            Cause::new("NotPermitted", format!("osstream may not {action}; {fix}"))
        }
        _ => Cause::new("RequestFailed", format!("cannot {action}: {}", error_message(&error))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_revision_is_the_same_in_every_release() {
        let target = NodePoolTarget {
            version: "v1.30.4".into(),
            distribution_version: Some("v4.17.0".into()),
            stream: Some("rhel-9".into()),
            image: Some("ami-9".into()),
            config: None,
        };
        assert_eq!(revision(&target), "9cf1a3064e");
    }
}
