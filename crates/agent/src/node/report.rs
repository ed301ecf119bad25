//! What the Node and the MachineConfigNode should say. It changes nothing.

use std::collections::BTreeMap;

use osstream_api::machine_configuration::node_annotation::{
    APPLIED_DRAIN, CURRENT, DESIRED_DRAIN, DRAIN, REASON, STATE, UNCORDON,
};
use osstream_api::machine_configuration::{
    ConfigProgress, ImageProgress, MachineConfigNode, MachineConfigNodeStatus, ManagedNode,
    NodeState, NodeVersion,
};
use tokio::time::Instant;

use crate::journal::{Phase, Update};
use crate::update::HostState;

/// A reason quotes programs' output, which can be long.
const LONGEST_REASON: usize = 1024;

/// Programs fail briefly while a host shuts down or boots. That must not stop the pool, so such a
/// failure is reported only after this many retries, which take half a minute.
const RETRIES_AROUND_REBOOT: u32 = 4;

/// A step that failed and will be retried. It is kept only in memory.
pub(super) struct FailedStep {
    pub state: NodeState,
    pub message: String,
    pub desired: Option<NodeVersion>,
    pub is_reported: bool,
    pub failures: u32,
    pub retry_at: Instant,
}

impl FailedStep {
    /// Whether another config is desired, or an administrator has cleared the Node's state.
    pub fn is_outdated(&self, node: &ManagedNode) -> bool {
        self.desired != node.desired() || (self.is_reported && node.state() != Some(self.state))
    }
}

pub(super) struct Report {
    pub state: NodeState,
    reason: Option<String>,
    current: Option<NodeVersion>,
    drain: Option<String>,
    update: Option<Update>,
}

impl Report {
    /// `host` is `None` if the journal cannot be read.
    pub fn of(
        host: Option<&HostState>,
        failed_step: Option<&FailedStep>,
        node: &ManagedNode,
    ) -> Self {
        let (desired, asked) = (node.desired(), node.annotation(DESIRED_DRAIN));
        let current = host.map_or_else(|| node.current(), |s| s.current.clone());
        let update = host.and_then(|host| host.update.clone());
        let phase = update.as_ref().map(|update| &update.phase);
        let is_rebooting = matches!(phase, Some(Phase::Rebooting | Phase::OnTrial { .. }));
        let failed_step =
            failed_step.filter(|t| !is_rebooting || t.failures >= RETRIES_AROUND_REBOOT);
        let is_wanted = |version: Option<&NodeVersion>| {
            desired.as_ref().is_none_or(|desired| version.is_some_and(|v| v.is_same(desired)))
        };

        let keep = asked.map(str::to_owned);
        let drained_for = asked.and_then(|asked| asked.strip_prefix(DRAIN));
        let release = drained_for.map(|config| format!("{UNCORDON}{config}")).or(keep.clone());
        let drain = match update.as_ref().map(|update| (&update.phase, update)) {
            _ if host.is_none() => keep,
            // No file has been touched, so a node that is stuck here can take pods.
            None | Some((Phase::Staging | Phase::Staged, _)) if failed_step.is_some() => release,
            None if is_wanted(current.as_ref()) => release,
            Some((Phase::Staged, update))
                if update.change.drains && is_wanted(Some(&update.to)) =>
            {
                Some(format!("{DRAIN}{}", update.to.config))
            }
            Some((Phase::Failed { is_restored: true, .. }, _)) => release,
            _ => keep,
        };

        let failure = update.as_ref().and_then(|update| match &update.phase {
            Phase::Failed { is_reported: true, .. }
                if node.state() != Some(NodeState::Degraded) =>
            {
                None
            }
            Phase::Failed { cause, .. } if is_wanted(Some(&update.to)) => Some(cause.clone()),
            Phase::RollingBack(rollback) if !rollback.is_retried => {
                Some(format!("rolling back from {}, because {}", update.to.config, rollback.cause))
            }
            _ => None,
        });
        let has_pending_request =
            drain.is_some() && drain.as_deref() != node.annotation(APPLIED_DRAIN);
        let (state, reason) = match (failure, failed_step) {
            (Some(cause), Some(t)) => {
                (NodeState::Degraded, Some(format!("{cause}; {}", t.message)))
            }
            (Some(cause), None) => (NodeState::Degraded, Some(cause)),
            (None, Some(failed_step)) => (failed_step.state, Some(failed_step.message.clone())),
            _ if host.is_some()
                && update.is_none()
                && is_wanted(current.as_ref())
                && !has_pending_request =>
            {
                (NodeState::Done, None)
            }
            _ => (NodeState::Working, None),
        };
        Self { state, reason: reason.as_deref().map(printable), current, drain, update }
    }

    pub fn annotations(&self) -> BTreeMap<&'static str, Option<String>> {
        let current = self.current.as_ref().map(NodeVersion::values).unwrap_or_default();
        let mut annotations: BTreeMap<_, _> = CURRENT.into_iter().zip(current).collect();
        annotations.insert(STATE, Some(self.state.as_str().into()));
        annotations.insert(REASON, self.reason.clone());
        annotations.insert(DESIRED_DRAIN, self.drain.clone());
        annotations
    }

    /// The new status. The pool controller writes the conditions about cordons and drains, so they
    /// are kept.
    pub fn progress(&self, object: &MachineConfigNode) -> MachineConfigNodeStatus {
        let mut status = object.status.clone().unwrap_or_default();
        let (config, image) = (&object.spec.config_version.desired, &object.spec.config_image);
        status.observed_generation = object.metadata.generation;
        status.config_version = Some(ConfigProgress {
            current: self.current.as_ref().map(|current| current.config.clone()),
            desired: config.clone(),
        });
        let images = ImageProgress {
            current_image: self.current.as_ref().and_then(|current| current.image.clone()),
            desired_image: image.as_ref().map(|image| image.desired_image.clone()),
        };
        status.config_image = (images != ImageProgress::default()).then_some(images);

        let has_desired = self.current.as_ref().is_some_and(|current| current.config == *config);
        let is_done = self.state == NodeState::Done && has_desired;
        let (reached, reason, message) = self.stage(has_desired);
        status.set("Updated", Some(is_done), reason, message);
        let why = self.reason.as_deref().unwrap_or_default();
        let failing = self.state.is_failing();
        let cause = if failing { self.state.as_str() } else { "AsExpected" };
        status.set("NodeDegraded", Some(failing), cause, why);

        // As on OpenShift: False before a step and between updates, Unknown during it, True after
        // it.
        let reboots = self.update.as_ref().map(|update| update.change.reboots);
        for (type_, during, applies) in [
            ("UpdatePrepared", 1, true),
            ("AppliedFilesAndOS", 3, true),
            ("UpdateExecuted", 3, true),
            ("UpdatePostActionComplete", 3, reboots == Some(false)),
            ("RebootedNode", 4, reboots == Some(true)),
            ("Resumed", 5, true),
            ("UpdateComplete", 6, true),
        ] {
            let holds = (!applies || reached != during).then_some(applies && reached > during);
            status.set(type_, holds, reason, "");
        }
        status
    }

    /// The number of the step that is under way, or 0, with its name and meaning.
    fn stage(&self, has_desired: bool) -> (u8, &'static str, &'static str) {
        match self.update.as_ref().map(|update| &update.phase) {
            None if self.state.is_failing() => (0, "Failing", "the update cannot begin"),
            None if !has_desired => (0, "Waiting", "the update has not begun"),
            None if self.state == NodeState::Done => (0, "Updated", "the node has its config"),
            Some(Phase::Staging) => (1, "Staging", "fetching the OS while the node still works"),
            Some(Phase::Staged) => (2, "Staged", "waiting for the drain"),
            Some(Phase::Writing) => (3, "Writing", "writing files and units"),
            Some(Phase::Rebooting) => (4, "Rebooting", "waiting for the host to come back"),
            Some(Phase::OnTrial { .. }) => (5, "OnTrial", "waiting for the node to be Ready"),
            Some(Phase::Accepted) | None => (6, "Uncordoning", "waiting for the uncordon"),
            Some(Phase::RollingBack(_)) => (0, "RollingBack", "going back to the previous config"),
            Some(Phase::Failed { .. }) => (0, "Failed", "the update failed"),
        }
    }
}

fn printable(reason: &str) -> String {
    let mut text = reason.replace(char::is_control, " ");
    text.truncate(text.floor_char_boundary(LONGEST_REASON));
    text
}

#[cfg(test)]
mod tests {
    use osstream_api::machine_configuration::node_annotation::DESIRED_CONFIG;
    use serde_json::json;

    use super::*;
    use crate::change::Change;

    /// The state and the request of a node that has been drained for `new`.
    fn reported(phase: Option<Phase>, current: &str, failures: Option<u32>) -> String {
        let version = |config: &str| NodeVersion { config: config.into(), ..Default::default() };
        let annotations =
            json!({DESIRED_CONFIG: "new", DESIRED_DRAIN: "drain-new", APPLIED_DRAIN: "drain-new"});
        let node =
            serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
        let change = Change { drains: true, ..Change::default() };
        let update =
            phase.map(|phase| Update { to: version("new"), change, phase, ..Update::default() });
        let failed_step = failures.map(|failures| FailedStep {
            state: NodeState::Degraded,
            message: "no space".into(),
            desired: Some(version("new")),
            is_reported: false,
            failures,
            retry_at: Instant::now(),
        });
        let host = HostState { current: Some(version(current)), update };
        let report = Report::of(Some(&host), failed_step.as_ref(), &node);
        assert_eq!(report.reason.is_some(), report.state.is_failing());
        format!("{} {}", report.state.as_str(), report.drain.unwrap())
    }

    #[test]
    fn a_node_stays_cordoned_only_while_it_works_or_says_why() {
        let failed =
            |is_restored| Phase::Failed { cause: "why".into(), is_restored, is_reported: false };
        for (phase, current, failures, expected) in [
            (Some(Phase::Writing), "old", None, "Working drain-new"),
            (Some(Phase::Writing), "old", Some(0), "Degraded drain-new"),
            (Some(Phase::Staged), "old", Some(0), "Degraded uncordon-new"),
            (None, "old", Some(0), "Degraded uncordon-new"),
            (Some(Phase::Rebooting), "old", Some(0), "Working drain-new"),
            (Some(Phase::Rebooting), "old", Some(RETRIES_AROUND_REBOOT), "Degraded drain-new"),
            (Some(failed(true)), "old", None, "Degraded uncordon-new"),
            (Some(failed(false)), "old", None, "Degraded drain-new"),
            (None, "new", None, "Working uncordon-new"),
        ] {
            assert_eq!(reported(phase.clone(), current, failures), expected, "{phase:?}");
        }
    }
}
