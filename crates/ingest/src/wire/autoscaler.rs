//! HorizontalPodAutoscalers, which a surge must work through.

use osstream_core::model::{self, Autoscaling};

use super::Metadata;
use super::scalar::{Int, Text};

wire! {
    struct Autoscaler { metadata: Metadata, spec: Spec }
    struct Spec { scale_target_ref: Target, min_replicas: Int, max_replicas: Int }
    struct Target { kind: Text, name: Text }
}

impl Autoscaler {
    pub fn model(&self) -> model::Autoscaler {
        let Self { metadata, spec } = self;
        let (key, target) = (metadata.key(), &spec.scale_target_ref);
        let min = spec.min_replicas.count().unwrap_or(1);
        model::Autoscaler {
            target: key.sibling(target.name.name()).of_kind(target.kind.name()),
            range: Autoscaling { min, max: spec.max_replicas.count().unwrap_or(min) },
            manager: (metadata.controller().map(|owner| owner.object(metadata).to_string()))
                .or_else(|| Some(metadata.gitops()?.to_string())),
            key,
        }
    }
}
