//! The annotations through which the controllers and a node's daemon talk.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::object::{annotation, condition, is_cordoned, is_ready};
use crate::{Api, kind};

pub const CURRENT_CONFIG: &str = "machineconfiguration.openshift.io/currentConfig";
pub const DESIRED_CONFIG: &str = "machineconfiguration.openshift.io/desiredConfig";
pub const CURRENT_IMAGE: &str = "machineconfiguration.openshift.io/currentImage";
pub const DESIRED_IMAGE: &str = "machineconfiguration.openshift.io/desiredImage";
pub const STATE: &str = "machineconfiguration.openshift.io/state";
pub const REASON: &str = "machineconfiguration.openshift.io/reason";
/// `drain-CONFIG` or `uncordon-CONFIG`: what the daemon asks for, and what was last done.
pub const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
pub const APPLIED_DRAIN: &str = "machineconfiguration.openshift.io/lastAppliedDrain";
pub const TOPOLOGY: &str = "machineconfiguration.openshift.io/controlPlaneTopology";

/// A rendered config, and the image if the pool is layered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub config: String,
    pub image: Option<String>,
}

impl Revision {
    pub fn current(node: &Value) -> Self {
        Self::read(node, CURRENT_CONFIG, CURRENT_IMAGE)
    }

    pub fn desired(node: &Value) -> Self {
        Self::read(node, DESIRED_CONFIG, DESIRED_IMAGE)
    }

    fn read(node: &Value, config: &str, image: &str) -> Self {
        let image = annotation(node, image).filter(|image| !image.is_empty());
        Self { config: annotation(node, config).unwrap_or("").into(), image: image.map(Into::into) }
    }
}

pub fn role_label(role: &str) -> String {
    format!("node-role.kubernetes.io/{role}")
}

pub fn is_done(node: &Value) -> bool {
    annotation(node, STATE) == Some("Done") && Revision::current(node) == Revision::desired(node)
}

pub(super) fn is_degraded(node: &Value) -> bool {
    matches!(annotation(node, STATE), Some("Degraded" | "Unreconcilable"))
}

/// Whether it has failed on the way to another config.
pub(super) fn is_failing(node: &Value) -> bool {
    is_degraded(node) && annotation(node, CURRENT_CONFIG) != annotation(node, DESIRED_CONFIG)
}

/// Only such a node is given a new config.
pub(super) fn is_usable(node: &Value) -> bool {
    let has = |kind: &&str| condition(node, kind)["status"].as_str().is_some_and(|s| s != "False");
    is_ready(node) && !is_cordoned(node) && !["DiskPressure", "NetworkUnavailable"].iter().any(has)
}

/// Whether it counts against `maxUnavailable`.
pub(super) fn is_unavailable(node: &Value) -> bool {
    !is_usable(node) || !(is_done(node) || is_failing(node))
}

/// The daemon's request, if the controller has yet to fulfil it.
pub(super) fn pending_drain(node: &Value) -> Option<&str> {
    annotation(node, DESIRED_DRAIN).filter(|asked| Some(*asked) != annotation(node, APPLIED_DRAIN))
}

/// `None` removes an annotation.
pub(super) async fn annotate(api: &Api, node: &str, pairs: &[(&str, Option<&str>)]) -> Result<()> {
    let pairs = Map::from_iter(pairs.iter().map(|(key, value)| (key.to_string(), json!(value))));
    api.patch(kind::NODE, node, &json!({"metadata": {"annotations": pairs}})).await.map(drop)
}
