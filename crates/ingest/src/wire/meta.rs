//! What every object has.

use osstream_core::model::{self, Key, ObjectRef};

use super::scalar::{Flag, Int, Map, Present, Text};

wire! {
    struct Metadata {
        name: Text,
        generate_name: Text,
        namespace: Text,
        uid: Text,
        resource_version: Text,
        generation: Int,
        creation_timestamp: Text,
        deletion_timestamp: Text,
        labels: Map<Text>,
        annotations: Annotations,
        owner_references: Vec<OwnerReference>,
        finalizers: Vec<Text>,
    }
    struct Annotations {
        #[serde(rename = "kubernetes.io/config.mirror")]
        mirror: Option<Present>,
        #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
        storage_class: Text,
        #[serde(rename = "karpenter.sh/do-not-disrupt")]
        do_not_disrupt: Text,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")]
        safe_to_evict: Text,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes")]
        safe_volumes: Text,
        #[serde(rename = "osstream.dev/surged")]
        surged: Text,
        #[serde(rename = "osstream.dev/made-for")]
        made_for: Text,
    }
    struct OwnerReference { api_version: Text, kind: Text, name: Text, controller: Flag }
    struct Condition {
        r#type: Text,
        status: Text,
        reason: Text,
        message: Text,
        last_transition_time: Text,
        observed_generation: Int,
    }
    struct Named { metadata: NameOnly }
    struct NameOnly { name: Text, namespace: Text }
}

impl Metadata {
    pub fn key(&self) -> Key {
        Key::new(self.namespace.name(), self.name.name())
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller.0)
    }

    pub fn is_deleting(&self) -> bool {
        !self.deletion_timestamp.is_empty()
    }
}

impl OwnerReference {
    pub fn object(&self, owned: &Metadata) -> ObjectRef {
        ObjectRef::new(self.kind.name(), owned.namespace.name(), self.name.name())
    }
}

impl Condition {
    pub fn find<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type.is(kind))
    }

    pub fn is_true(conditions: &[Self], kind: &str) -> bool {
        Self::find(conditions, kind).is_some_and(Self::holds)
    }

    pub fn holds(&self) -> bool {
        self.status.eq_ignore_ascii_case("true")
    }

    pub fn model(&self) -> model::Condition {
        model::Condition {
            kind: self.r#type.name(),
            holds: self.status.to_ascii_lowercase().parse().ok(),
            reason: self.reason.name(),
            message: self.message.name(),
            observed_generation: self.observed_generation.0,
        }
    }
}
