//! Cluster API's MachineDeployment. It names no stream, only an image in its machine template.

mod clone;
mod findings;
mod preflight;
mod read;
pub mod topology;

use std::sync::Arc;

use serde_json::{Value, json};

use super::kind::Conditions;
use super::{
    CanMoveSideBySide, Capabilities, Details, KindInfo, PoolKind, Report, Request, TemplateCopy,
    UsageError, versions,
};
use crate::distribution::{DISTRIBUTION, DISTRIBUTION_VERSION};
use crate::finding::Finding;
use crate::merge_patch::at;
use crate::model::cluster_api::topology::pool_name;
use crate::model::cluster_api::{AUTOSCALER_MAX, AUTOSCALER_MIN};
use crate::model::{
    Autoscaling, ClusterApiObject, ManifestError, Name, Node, NodePool, Origin, Snapshot, labels,
};
use crate::stream::Source;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MachineDeployment {
    /// One that a person wrote.
    Standalone,
    /// An entry in a Cluster's topology, from which Cluster API generates a MachineDeployment.
    Topology,
}

const fn info(side_by_side: &'static dyn CanMoveSideBySide, has_aliases: bool) -> KindInfo {
    KindInfo {
        object_kind: "MachineDeployment",
        short_names: &["machinedeployment", "machinedeployments", "md"],
        kubectl_resource: "machinedeployment",
        controller: "Cluster API",
        node_label: None,
        how_to_unpause: "remove spec.paused and the annotation cluster.x-k8s.io/paused from it and its Cluster",
        conditions: Conditions {
            fatal: &[],
            fatal_reasons: &[],
            explaining: &["TopologyReconciled", "MachinesReady", "MachineSetReady", "Available"],
            updating: &["RollingOut"],
        },
        can: Capabilities {
            side_by_side: Some(side_by_side),
            // Annotations hold the autoscaler's bounds.
            versioned_by_resource: true,
            has_aliases,
            ..Capabilities::NONE
        },
    }
}

static STANDALONE: KindInfo = info(&MachineDeployment::Standalone, false);
static TOPOLOGY: KindInfo = info(&MachineDeployment::Topology, true);

impl PoolKind for MachineDeployment {
    fn info(&self) -> &'static KindInfo {
        match self {
            Self::Standalone => &STANDALONE,
            Self::Topology => &TOPOLOGY,
        }
    }

    fn recognizes(&self, manifest: &Value) -> bool {
        match self {
            Self::Standalone => manifest["kind"] == "MachineDeployment",
            Self::Topology => manifest["kind"] == topology::KIND,
        }
    }

    fn read(&self, manifest: Value) -> Result<NodePool, ManifestError> {
        read::pool(*self, manifest)
    }

    /// The name of a topology's entry, and that of the MachineDeployment generated from it.
    fn aliases<'a>(&self, pool: &'a NodePool) -> Vec<&'a str> {
        let generated = pool.deployment.as_ref().map(|made| &*made.object.name);
        match self {
            Self::Standalone => Vec::new(),
            Self::Topology => {
                pool.manifest["spec"]["name"].as_str().into_iter().chain(generated).collect()
            }
        }
    }

    fn former_alias<'a>(&self, pool: &NodePool, name: &'a str) -> Option<&'a str> {
        match self {
            Self::Standalone => None,
            Self::Topology => name.strip_prefix(&*pool.cluster)?.strip_prefix('-'),
        }
    }

    fn desired_stream(&self, _: &Snapshot, pool: &NodePool) -> Option<Name> {
        pool.spec_stream.clone()
    }

    /// Whether a stream has an image is checked when the clone is planned.
    fn require_stream(&self, _: &Snapshot, _: &NodePool, _: &str) -> Result<(), UsageError> {
        Ok(())
    }

    fn is_replacing_machines(&self, pool: &NodePool) -> bool {
        read::has_outdated_machines(pool)
    }

    fn explain_pause(&self, pool: &NodePool, _: &str) -> (String, String) {
        let fix = format!("To go on, {}.", self.info().how_to_unpause);
        (format!("{} is paused.", pool.object()), fix)
    }

    fn report(&self, seen: &Snapshot, pool: &NodePool, _: &[Arc<Node>]) -> Report {
        let made = pool.deployment.as_ref();
        let generated = made.filter(|_| *self == Self::Topology);
        let details = made.or(seen.cluster_api.cluster()).map(|object| Details {
            image: pool.image.clone().filter(|image| !image.is_empty()),
            machine_deployment: generated.map(|made| made.object.name.clone()),
            ..Details::of_object(seen, object)
        });
        let mut report = Report::with_details(seen, pool, details.unwrap_or_default());
        if pool.image.is_some() {
            report.desired.source = Source::Template;
        }
        report
    }

    fn mark_future_node(&self, pool: &NodePool, node: &mut Node, _: &str) {
        node.origin = Some(Origin { pool: Some(pool.key.name.clone()), image: pool.image.clone() });
    }

    /// An entry's labels and annotations become those of its Machines.
    fn settings(&self, _: &Snapshot, pool: &NodePool) -> Value {
        let mut settings = pool.manifest["spec"].clone();
        if *self == Self::Topology {
            for part in ["labels", "annotations"] {
                let mut all =
                    pool.manifest["metadata"][part].as_object().cloned().unwrap_or_default();
                all.retain(|key, _| ![AUTOSCALER_MIN, AUTOSCALER_MAX].contains(&&**key));
                settings[part] = all.into();
            }
        }
        settings
    }

    fn apply_patch(&self, manifest: &mut Value, patch: &Value) {
        match self {
            Self::Standalone => json_patch::merge(manifest, patch),
            Self::Topology => topology::apply_patch(manifest, patch),
        }
    }

    /// The image itself is set in the copied template, or in the topology's variables.
    fn set_image(&self, manifest: &mut Value, image: &str, _: &str) -> Result<(), UsageError> {
        json_patch::merge(manifest, &json!({"metadata": {"annotations": {labels::IMAGE: image}}}));
        Ok(())
    }

    fn findings(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        future: &NodePool,
        _: &str,
    ) -> Vec<Finding> {
        findings::check(*self, seen, old, future)
    }
}

impl CanMoveSideBySide for MachineDeployment {
    fn pool_name(&self, cluster: &str, name: &str) -> Name {
        match self {
            Self::Standalone => name.into(),
            Self::Topology => pool_name(cluster, name),
        }
    }

    fn retarget_clone(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        clone: &mut Value,
        name: &str,
        request: &Request,
    ) -> Result<Option<String>, UsageError> {
        clone::retarget(*self, seen, old, clone, name, request).map(Some)
    }

    fn templates(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        clone: &Value,
        image: &str,
    ) -> Result<(Vec<TemplateCopy>, Name), UsageError> {
        match self {
            Self::Standalone => clone::template_copies(seen, old, clone, image),
            // Cluster API generates the templates from the ClusterClass.
            Self::Topology => Ok((Vec::new(), image.into())),
        }
    }

    /// The clone gets the `version` that a new distribution version resolves to.
    fn finish_clone(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        clone: &mut Value,
        _: &Request,
    ) -> Vec<Finding> {
        const VERSION: &str = "/spec/template/spec/version";
        let stated = |manifest: &Value| {
            let annotations = &manifest["metadata"]["annotations"];
            let version = manifest.pointer(VERSION).unwrap_or(&Value::Null);
            versions::Stated::new(
                version,
                &annotations[DISTRIBUTION],
                &annotations[DISTRIBUTION_VERSION],
            )
        };
        let change = versions::Change {
            before: stated(&old.manifest),
            after: stated(clone),
            refusal: (*self == Self::Topology)
                .then_some("a topology has one version, which is its Cluster's"),
        };
        let set_version = |version: String| json_patch::merge(clone, &at(VERSION, version.into()));
        Vec::from_iter(change.check(seen, old, set_version))
    }

    fn required_image(&self, seen: &Snapshot, pool: &NodePool, request: &Request) -> Option<Name> {
        match request.image {
            None if pool.aims_at(request.to) => pool.annotation(labels::IMAGE).map(Name::from),
            _ => clone::image(seen, pool, request).ok().map(Name::from),
        }
    }

    fn size_patch(&self, replicas: u32) -> Value {
        scaling_patch(None, json!({"replicas": replicas}))
    }

    fn autoscale_patch(&self, range: Autoscaling) -> Value {
        match self {
            Self::Standalone => scaling_patch(Some(range), json!({})),
            // The topology controller would undo each change that the autoscaler makes to replicas.
            Self::Topology => scaling_patch(Some(range), json!({"replicas": null})),
        }
    }

    fn parent<'a>(&self, seen: &'a Snapshot) -> Option<&'a ClusterApiObject> {
        seen.cluster_api.cluster().filter(|_| *self == Self::Topology).map(|cluster| &**cluster)
    }

    fn set_entry(&self, cluster: &mut Value, name: &str, pool: Option<&Value>) {
        *cluster = topology::with_pool(cluster, name, pool);
    }
}

/// Sets the autoscaler's annotations, or with `None` removes them.
fn scaling_patch(range: Option<Autoscaling>, spec: Value) -> Value {
    let (min, max) = range.map(|range| (range.min.to_string(), range.max.to_string())).unzip();
    json!({"metadata": {"annotations": {AUTOSCALER_MIN: min, AUTOSCALER_MAX: max}}, "spec": spec})
}
