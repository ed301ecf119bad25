//! One machine, pieced together from its container, its volume and its Node, which share a name.

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum as State};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use osstream_api::v1alpha1::NODE_STREAM_ANNOTATION;
use osstream_core::model::labels::DELETE_FIRST;

use super::drains::{DRAINING, FOR_REMOVAL, FOR_UPDATE};
use super::rollout::Candidate;
use crate::controllers::node_pool::nodes;
use crate::controllers::node_pool::provider::{Machine, REVISION};

/// On a drained Node whose container is being recreated: the old kubelet's last heartbeat. The Node
/// keeps showing that kubelet's `Ready` until the new one reports.
pub(super) const RESTARTED_AFTER: &str = "osstream.dev/restarted-after";

#[derive(Default)]
pub(super) struct Member {
    pub container: Option<ContainerSummary>,
    /// Only machines that are updated in place have a volume of their name.
    pub has_volume: bool,
    pub node: Option<Node>,
    pub note: Option<String>,
}

impl Member {
    fn state(&self) -> Option<State> {
        self.container.as_ref()?.state
    }

    /// Whether no pod can be running on it, as far as the engine tells.
    pub fn is_down(&self) -> bool {
        match self.state() {
            Some(state) => matches!(state, State::CREATED | State::EXITED | State::DEAD),
            // A Node that is ready without a container may live on another engine.
            None => self.has_volume || !self.node.as_ref().is_some_and(nodes::serves),
        }
    }

    /// Records that the container was started. Its pods come back with it, so the rest of the pass
    /// must not treat it as stopped.
    pub fn note_start(&mut self) {
        if let Some(container) = &mut self.container {
            container.state = Some(State::RUNNING);
        }
    }

    pub fn has_exited(&self) -> bool {
        self.state() == Some(State::EXITED)
    }

    /// Whether its creation was interrupted or failed.
    pub fn never_started(&self) -> bool {
        self.state() == Some(State::CREATED)
    }

    /// Whether only a Node that is not ready remains, with no container or volume.
    pub fn is_lost(&self) -> bool {
        self.container.is_none() && !self.has_volume && self.is_down()
    }

    /// A label of its container, or without a container the same annotation of its Node.
    pub fn made_for(&self, key: &str) -> Option<&str> {
        let found = match &self.container {
            Some(container) => container.labels.as_ref()?.get(key),
            None => self.node.as_ref()?.annotations().get(key),
        };
        found.map(String::as_str)
    }

    pub fn drains_for(&self) -> Option<&str> {
        self.node.as_ref()?.labels().get(DRAINING).map(String::as_str)
    }

    pub fn restarted_after(&self) -> Option<&str> {
        self.node.as_ref()?.annotations().get(RESTARTED_AFTER).map(String::as_str)
    }

    pub fn heartbeat(&self) -> String {
        let ready = self.node.as_ref().and_then(nodes::ready_condition);
        let time = ready.and_then(|ready| ready.last_heartbeat_time.as_ref());
        time.map(|time| time.0.to_string()).unwrap_or_default()
    }

    pub fn candidate(&self, name: &str, revision: Option<&str>) -> Candidate {
        let node = self.node.as_ref();
        let created = self.container.as_ref().and_then(|container| container.created);
        let is_restarting = self.restarted_after().is_some();
        let shown = node.and_then(|node| node.annotations().get(NODE_STREAM_ANNOTATION));
        let machine = Machine {
            name: name.into(),
            since: (created.and_then(|second| Timestamp::from_second(second).ok()))
                .unwrap_or_else(Timestamp::now),
            stream: shown.cloned(),
            kubelet: node.filter(|_| !is_restarting).map(nodes::kubelet),
            is_ready: node.is_some_and(nodes::serves) && !is_restarting && !self.is_down(),
            is_current: revision.is_some() && self.made_for(REVISION) == revision,
            has_other_version: false,
            is_leaving: self.drains_for() == Some(FOR_REMOVAL),
            note: self.note.clone(),
        };
        Candidate {
            machine,
            is_marked: node.is_some_and(|node| node.annotations().contains_key(DELETE_FIRST)),
            is_updating: is_restarting || self.drains_for() == Some(FOR_UPDATE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_that_was_just_started_may_hold_pods() {
        let exited = ContainerSummary { state: Some(State::EXITED), ..ContainerSummary::default() };
        let mut member = Member { container: Some(exited), ..Member::default() };
        assert!(member.is_down());
        member.note_start();
        assert!(!member.is_down());
    }
}
