//! Nodes.

use osstream_core::model::{self, Key, Labels, NodeMark};

use super::meta::Condition;
use super::requests::Amounts;
use super::scalar::{Flag, Map, Present, Text};
use super::shape::effect;
use crate::error::FieldError;

wire! {
    struct Node { metadata: Metadata, spec: Spec, status: Status }
    struct Metadata {
        name: Text,
        generate_name: Text,
        uid: Text,
        resource_version: Text,
        deletion_timestamp: Text,
        labels: Map<Text>,
        annotations: Annotations,
        managed_fields: Vec<Manager>,
    }
    struct Annotations {
        #[serde(rename = "osstream.dev/cordoned-by")]
        cordoned_by: Text,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/scale-down-disabled")]
        scale_down_disabled: Text,
        #[serde(rename = "osstream.dev/scale-down-disabled-by")]
        scale_down_disabled_by: Text,
        #[serde(rename = "osstream.dev/excluded-by")]
        excluded_by: Text,
        #[serde(rename = "cluster.x-k8s.io/machine")]
        machine: Text,
        #[serde(rename = "cluster.x-k8s.io/cluster-namespace")]
        cluster_namespace: Text,
        #[serde(rename = "cluster.x-k8s.io/cluster-name")]
        cluster_name: Text,
        #[serde(rename = "osstream.dev/stream")]
        stream: Text,
        #[serde(rename = "machineconfiguration.openshift.io/currentConfig")]
        current_config: Text,
        #[serde(rename = "machineconfiguration.openshift.io/desiredConfig")]
        desired_config: Text,
        #[serde(rename = "machineconfiguration.openshift.io/currentImage")]
        current_image: Text,
        #[serde(rename = "machineconfiguration.openshift.io/desiredImage")]
        desired_image: Text,
        #[serde(rename = "machineconfiguration.openshift.io/state")]
        state: Text,
        #[serde(rename = "machineconfiguration.openshift.io/reason")]
        reason: Text,
        #[serde(rename = "machineconfiguration.openshift.io/controlPlaneTopology")]
        topology: Text,
        #[serde(rename = "osstream.dev/desired-stream")]
        desired_stream: Text,
        #[serde(rename = "osstream.dev/current-stream")]
        current_stream: Text,
    }
    struct Manager { manager: Text, fields_v1: Fields }
    struct Fields {
        #[serde(rename = "f:metadata")]
        metadata: MetadataFields,
    }
    struct MetadataFields {
        #[serde(rename = "f:labels")]
        labels: Map<Present>,
    }
    struct Spec { unschedulable: Flag, taints: Vec<Taint> }
    struct Taint { key: Text, value: Text, effect: Text }
    struct Status {
        allocatable: Option<Amounts>,
        capacity: Amounts,
        conditions: Vec<Condition>,
        node_info: Info,
    }
    struct Info { os_image: Text, architecture: Text, kernel_version: Text, kubelet_version: Text, container_runtime_version: Text }
}

impl Node {
    pub fn model(&self) -> Result<model::Node, FieldError> {
        let Self { metadata, spec, status } = self;
        let annotations = &metadata.annotations;
        let taint = |taint: &Taint| {
            let effect = effect(&taint.effect)?;
            Ok(model::Taint { key: taint.key.name(), value: taint.value.name(), effect })
        };
        Ok(model::Node {
            name: metadata.name.name(),
            uid: metadata.uid.name(),
            labels: metadata.labels.labels(),
            taints: spec.taints.iter().map(taint).collect::<Result<_, FieldError>>()?,
            unschedulable: spec.unschedulable.0,
            cordoned_by: annotations.cordoned_by.given(),
            ready: Condition::is_true(&status.conditions, "Ready"),
            pressure_conditions: (status
                .conditions
                .iter()
                .filter(|c| c.holds() && is_fault(&c.r#type)))
            .map(|condition| condition.r#type.name())
            .collect(),
            config: annotations.config(),
            desired_stream: annotations.desired_stream.given(),
            current_stream: annotations.current_stream.given(),
            deleting: !metadata.deletion_timestamp.is_empty(),
            allocatable: status.allocatable.as_ref().unwrap_or(&status.capacity).model(),
            os_image: status.node_info.os_image.name(),
            architecture: status.node_info.architecture.name(),
            kernel_version: status.node_info.kernel_version.name(),
            kubelet_version: status.node_info.kubelet_version.name(),
            runtime_version: status.node_info.container_runtime_version.name(),
            group: None,
            marks: [
                annotations
                    .scale_down_disabled
                    .is("true")
                    .then(|| annotations.scale_down_disabled_by.name()),
                metadata
                    .labels
                    .get(NodeMark::NoLoadBalancer.keys()[1])
                    .map(|_| annotations.excluded_by.name()),
            ],
            machine: (!annotations.machine.is_empty() || !annotations.cluster_namespace.is_empty())
                .then(|| {
                    Key::new(annotations.cluster_namespace.name(), annotations.machine.name())
                }),
            machine_cluster: annotations.cluster_name.given(),
            origin: None,
            stream: annotations.stream.given(),
            label_managers: self.label_managers(),
        })
    }

    fn label_managers(&self) -> Labels {
        let mut managers = Vec::new();
        for entry in &self.metadata.managed_fields {
            let fields = entry.fields_v1.metadata.labels.0.iter();
            let keys = fields.filter_map(|(field, _)| field.strip_prefix("f:"));
            managers.extend(keys.map(|key| (key, entry.manager.name())));
        }
        managers.into_iter().collect()
    }
}

impl Annotations {
    fn config(&self) -> Option<model::NodeConfig> {
        let has_failed = self.state.is("Degraded") || self.state.is("Unreconcilable");
        Some(model::NodeConfig {
            // HyperShift's nodes have none until their first update is done.
            current: self.current_config.name(),
            desired: self.desired_config.given().or(self.current_config.given())?,
            current_image: self.current_image.name(),
            desired_image: self.desired_image.name(),
            is_done: self.state.is("Done") || self.state.is_empty(),
            failure: has_failed.then(|| self.reason.given().unwrap_or_else(|| self.state.name())),
            skips_drain: self.topology.is("SingleReplica"),
        })
    }
}

/// The kubelet's conditions and the node problem detector's. Others, such as `EtcdIsVoter`, are
/// true on a healthy node.
fn is_fault(condition: &str) -> bool {
    let words = [
        "Pressure",
        "Unavailable",
        "Unhealthy",
        "Problem",
        "Deadlock",
        "Readonly",
        "Frequent",
        "Corrupt",
    ];
    words.iter().any(|word| condition.contains(word))
}
