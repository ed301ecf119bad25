//! What an in-place move must do about a node whose update has failed.

use osstream_core::migration::{Goal, Record, StageStep};
use osstream_core::model::Name;

use super::{Checker, Rule};
use crate::NEW;
use crate::cluster::Cluster;

/// A node that has failed, and is still asked for the new stream.
fn failed_node(cluster: &Cluster) -> Option<&Name> {
    let mut nodes = cluster.state.nodes.iter();
    let failed = nodes.find(|(_, node)| {
        node.config.as_ref().is_some_and(|it| it.failure.is_some() && it.desired.ends_with(NEW))
    });
    failed.map(|(name, _)| name)
}

impl Checker<'_> {
    /// Whether a stage is moving forward, within its window, although a node has failed.
    pub(super) fn should_react(&self, cluster: &Cluster, record: &Record) -> bool {
        let progress = &record.progress;
        progress.goal != Goal::Rollback
            && !progress.paused
            && progress.stopped.is_none()
            && progress.stage.as_ref().is_some_and(|stage| stage.step == StageStep::Moving)
            && self.closed_since(cluster.now).is_none()
            && failed_node(cluster).is_some()
    }

    /// Called at a stop. Until a rollback has taken such a node back, it may stop only to ask whether
    /// a workload may go down.
    pub(super) fn require_recalled(&mut self, cluster: &Cluster, record: &Record) {
        let asks = record.progress.stopped.as_ref().is_some_and(|it| it.reason.ends_with("outage"));
        let is_back = record.progress.goal == Goal::Rollback;
        if let Some(node) = failed_node(cluster).filter(|_| is_back && !asks) {
            self.report(Rule::Recovery, format!("the rollback stopped, and left {node} failed"));
        }
    }
}
