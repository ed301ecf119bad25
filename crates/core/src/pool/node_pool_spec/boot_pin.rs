//! The fields with which a NodePool overrides the boot image of its stream.

use serde_json::{Value, json};

use crate::finding::Finding;
use crate::machine_template::is_uuid;
use crate::model::NodePool;
use crate::pool::rules::PINNED_BOOT_IMAGE;
use crate::pool::{Request, UsageError};
use crate::text::unquoted;

/// Paths under `spec.platform`.
const PINS: [&str; 9] = [
    "clusterAPI/image",
    "docker/image",
    "aws/ami",
    "azure/image/imageID",
    "azure/image/azureMarketplace/version",
    "gcp/image",
    "kubevirt/rootVolume/diskImage/containerDiskImage",
    "openstack/imageName",
    "powervs/image",
];

fn pin(manifest: &Value) -> Option<(&'static str, &Value)> {
    PINS.iter().find_map(|path| {
        let value = manifest.pointer(&format!("/spec/platform/{path}"))?;
        (!value.is_null() && value != "").then_some((*path, value))
    })
}

pub(in crate::pool) fn is_pinned(manifest: &Value) -> bool {
    pin(manifest).is_some()
}

/// Pins `image`, in the form that the pool's platform takes.
pub(super) fn set(manifest: &mut Value, image: &str) -> Result<(), UsageError> {
    let platform = manifest["spec"]["platform"]["type"].as_str().unwrap_or("");
    let change = match (platform, image.split(':').collect::<Vec<_>>().as_slice()) {
        ("AWS", _) => json!({"aws": {"ami": image}}),
        ("ClusterAPI", _) => json!({"clusterAPI": {"image": image}}),
        ("Docker", _) => json!({"docker": {"image": image}}),
        ("GCP", _) => json!({"gcp": {"image": image}}),
        ("OpenStack", _) => json!({"openstack": {"imageName": image}}),
        ("KubeVirt", _) => {
            json!({"kubevirt": {"rootVolume": {"diskImage": {"containerDiskImage": image}}}})
        }
        ("PowerVS", _) if is_uuid(image) => {
            json!({"powervs": {"image": {"id": image, "name": null}}})
        }
        ("PowerVS", _) => json!({"powervs": {"image": {"id": null, "name": image}}}),
        ("Azure", [publisher, offer, sku, version]) => azure_marketplace(
            json!({"publisher": publisher, "offer": offer, "sku": sku, "version": version}),
        ),
        ("Azure", _) => {
            json!({"azure": {"image": {"type": "ImageID", "imageID": image, "azureMarketplace": null}}})
        }
        _ => {
            let cause = format!("a NodePool on platform {platform} has no boot image to set");
            return Err(UsageError::new(cause, "leave out --image"));
        }
    };
    json_patch::merge(manifest, &json!({"spec": {"platform": change}}));
    Ok(())
}

/// Removes a pin that the clone has only because the old pool had it, and returns a finding about it.
pub(in crate::pool) fn drop_inherited(
    old: &NodePool,
    clone: &mut Value,
    request: &Request,
) -> Option<Finding> {
    let (path, value) =
        pin(&old.manifest).filter(|old| request.image.is_none() && pin(clone) == Some(*old))?;
    let change = match path.split_once('/')? {
        ("azure", _) => {
            let generation = &old.manifest["spec"]["platform"]["azure"]["image"]["azureMarketplace"]
                ["imageGeneration"];
            // `azureMarketplace` must not be left empty, so it stays only for `imageGeneration`.
            azure_marketplace(match generation {
                Value::Null => Value::Null,
                _ => json!({"publisher": null, "offer": null, "sku": null, "version": null}),
            })
        }
        ("kubevirt", _) => json!({"kubevirt": {"rootVolume": {"diskImage": null}}}),
        (platform, field) => json!({platform: {field: null}}),
    };
    json_patch::merge(clone, &json!({"spec": {"platform": change}}));
    let message = format!(
        "{} pins its boot image (spec.platform.{}: {}), which is not checked against {}.",
        old.object(),
        path.replace('/', "."),
        unquoted(value),
        request.to
    );
    let fix = format!(
        "Add --image with an image of {}, or --accept {} for the {}'s own.",
        request.to,
        PINNED_BOOT_IMAGE.id,
        if old.api.can().release_streams { "release" } else { "stream" }
    );
    Some(PINNED_BOOT_IMAGE.finding(message, fix).about([old.object()]))
}

fn azure_marketplace(fields: Value) -> Value {
    json!({"azure": {"image": {"type": "AzureMarketplace", "imageID": null, "azureMarketplace": fields}}})
}
