//! How far a pool's layered image has been built.

use osstream_core::model::{Build, Condition, Key, Layer, Layering, Name, labels};
use serde_json::Value;

pub(super) fn of(kind: &str, value: &Value) -> Option<Layering> {
    let (metadata, status) = (&value["metadata"], &value["status"]);
    let annotation = |key: &str| name(&metadata["annotations"][key]);
    match kind {
        Layer::KIND => Some(Layering::Config(Layer {
            is_observed: (status["observedGeneration"].as_i64())
                .is_none_or(|seen| Some(seen) >= metadata["generation"].as_i64()),
            current_build: annotation(labels::CURRENT_BUILD),
            rendered_config: annotation(labels::BUILD_SERVES),
            made_by: annotation(labels::MIGRATION),
            switched_by: annotation(labels::SWITCHED_BY),
        })),
        Build::KIND => {
            let conditions = Condition::list(status);
            let holds =
                |kind: &str| conditions.iter().find(|c| &*c.kind == kind && c.holds == Some(true));
            let job = &status["builder"]["job"];
            Some(Layering::Build(Build {
                rendered_config: name(&value["spec"]["machineConfig"]["name"]).unwrap_or_default(),
                image: holds("Succeeded").and(name(&status["digestedImagePushSpec"])),
                failure: holds("Failed").or(holds("Interrupted")).map(|c| c.message.clone()),
                job: name(&job["namespace"])
                    .zip(name(&job["name"]))
                    .map(|(at, job)| Key::new(at, job)),
            }))
        }
        _ => None,
    }
}

fn name(value: &Value) -> Option<Name> {
    value.as_str().filter(|text| !text.is_empty()).map(Name::from)
}
