//! OpenShift's MachineConfigPool. It selects existing nodes and creates no machines, so it has
//! neither capability to move, and its nodes are updated in place.

use std::sync::Arc;

use super::kind::Conditions;
use super::{AnyPool, Capabilities, Desired, Details, KindInfo, Report, UsageError};
use crate::model::{MachineConfigPool, Name, Node, ObjectRef, Snapshot};
use crate::stream::machine_config_pool::{desired_stream, members};

pub(super) static INFO: KindInfo = KindInfo {
    object_kind: "MachineConfigPool",
    short_names: &["machineconfigpool", "machineconfigpools", "mcp"],
    kubectl_resource: "machineconfigpool",
    controller: "the Machine Config Operator",
    node_label: None,
    how_to_unpause: "set its spec.paused to false",
    conditions: Conditions {
        fatal: &[],
        fatal_reasons: &[],
        explaining: &[],
        updating: &["Updating"],
    },
    can: Capabilities {
        names_stream: true,
        release_streams: true,
        counts_unready_nodes: true,
        ..Capabilities::NONE
    },
};

impl AnyPool for MachineConfigPool {
    fn info(&self) -> &'static KindInfo {
        &INFO
    }

    fn object(&self) -> ObjectRef {
        Self::object(self)
    }

    fn qualified_name(&self) -> String {
        format!("mcp/{}", self.name)
    }

    fn nodes(&self, seen: &Snapshot) -> Vec<Arc<Node>> {
        members(seen).remove(&self.name).unwrap_or_default()
    }

    fn desired_stream(&self, seen: &Snapshot) -> Option<Name> {
        desired_stream(seen, self).map(|desired| desired.stream)
    }

    fn is_on_target(&self, seen: &Snapshot, to: &str) -> bool {
        let reports_it = self.machine_count == Some(0) || self.status_stream.as_deref() == Some(to);
        super::is_on_release_stream(self.desired_stream(seen), &self.nodes(seen), reports_it, to)
    }

    fn require_stream(&self, seen: &Snapshot, stream: &str) -> Result<(), UsageError> {
        // OKD's streams are CentOS Stream's, and without a catalog nothing tells OKD from OpenShift.
        if offered_streams(seen).is_empty() && ["centos-9", "centos-10"].contains(&stream) {
            return Ok(());
        }
        super::require_listed(self.object(), offered_streams(seen), stream)
    }
}

fn offered_streams(seen: &Snapshot) -> &[Name] {
    seen.catalog.as_ref().map_or(&[], |catalog| &catalog.available)
}

impl MachineConfigPool {
    /// The pool's row in `status`.
    pub(crate) fn report(&self, seen: &Snapshot) -> Report {
        let desired = desired_stream(seen, self).map(|found| {
            let offered = offered_streams(seen);
            let error = (!offered.is_empty() && !offered.contains(&found.stream)).then(|| {
                format!("the cluster offers {}, and not {}", offered.join(", "), found.stream)
            });
            Desired { stream: Some(found.stream), source: found.source, error }
        });
        Report {
            release: seen.cluster_version.as_ref().and_then(|cluster| cluster.version.clone()),
            desired: desired.unwrap_or_default(),
            machine_count: self.machine_count,
            reported_stream: self.status_stream.clone(),
            paused: self.paused,
            details: Details {
                conditions: ["Degraded", "Updating"]
                    .into_iter()
                    .filter(|it| self.holds(it).is_some())
                    .collect(),
                ..Details::default()
            },
            ..Report::default()
        }
    }
}
