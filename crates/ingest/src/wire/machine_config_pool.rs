//! OpenShift's MachineConfigPool.

use osstream_core::model::{self, GitOpsOwner, Name};
use serde_json::{Value, json};

use super::budget::amount;
use super::meta::{Condition, NameOnly};
use super::scalar::{Flag, Int, Map, Text};
use super::selector::{self, LabelSelector};
use crate::error::FieldError;

wire! {
    struct MachineConfigPool { metadata: Metadata, spec: Spec, status: Status }
    struct Metadata {
        name: Text,
        generate_name: Text,
        uid: Text,
        resource_version: Text,
        generation: Int,
        labels: Map<Text>,
        annotations: Annotations,
        managed_fields: Vec<Manager>,
    }
    struct Annotations {
        #[serde(rename = "argocd.argoproj.io/tracking-id")]
        tracking_id: Text,
        #[serde(rename = "osstream.dev/rendered-by")]
        rendered_by: Text,
        #[serde(rename = "osstream.dev/migration")]
        migration: Text,
    }
    struct Manager { manager: Text }
    struct Spec {
        node_selector: Option<LabelSelector>,
        machine_config_selector: Option<LabelSelector>,
        os_image_stream: Value,
        paused: Flag,
        max_unavailable: Value,
        configuration: Configuration,
    }
    struct Status {
        observed_generation: Int,
        os_image_stream: Value,
        configuration: Configuration,
        machine_count: Int,
        conditions: Vec<Condition>,
    }
    struct Configuration { name: Text, source: Vec<NameOnly> }
}

impl MachineConfigPool {
    pub fn model(&self) -> Result<model::MachineConfigPool, FieldError> {
        let Self { metadata, spec, status } = self;
        Ok(model::MachineConfigPool {
            name: metadata.name.name(),
            uid: metadata.uid.name(),
            generation: metadata.generation.0.unwrap_or(0),
            is_unobserved: status.observed_generation.0 < metadata.generation.0,
            labels: metadata.labels.labels(),
            is_managed_by_osstream: metadata.annotations.rendered_by.is("osstream"),
            made_by: metadata.annotations.migration.given(),
            node_selector: selector::optional(&spec.node_selector)?.filter(|s| !s.0.is_empty()),
            config_selector: selector::optional(&spec.machine_config_selector)?,
            spec_stream: stream(&spec.os_image_stream),
            status_stream: stream(&status.os_image_stream),
            paused: spec.paused.0,
            max_unavailable: amount(&spec.max_unavailable, "spec.maxUnavailable")?,
            desired_config: spec.configuration.name.given(),
            sources: spec.configuration.source.iter().map(|config| config.name.name()).collect(),
            current_config: status.configuration.name.given(),
            machine_count: status.machine_count.count(),
            conditions: status.conditions.iter().map(Condition::model).collect(),
            gitops: GitOpsOwner::from_metadata(&json!(metadata)),
        })
    }
}

/// The API has `{name}`; upstream's manual prints a bare string.
fn stream(value: &Value) -> Option<Name> {
    value["name"].as_str().or(value.as_str()).filter(|name| !name.is_empty()).map(Name::from)
}
