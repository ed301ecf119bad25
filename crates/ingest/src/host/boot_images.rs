//! Lists of boot images. They are public, so a snapshot file keeps them whole.

use osstream_core::boot_image::BootImages;
use osstream_core::model::ObjectRef;
use osstream_core::model::host::HostObject;
use serde_json::{Value, json};

use super::text;

pub(super) fn decode(kind: &str, value: &Value) -> Option<HostObject> {
    let images = BootImages::from_object(kind, value)?;
    let metadata = &value["metadata"];
    // Plain metadata has no name of its own, and two streams of one release share their `stream`.
    let of_plain = || {
        let stream = images.as_ref().ok().and_then(|images| images.legacy.as_ref()?.os_stream());
        stream.unwrap_or_else(|| text(&value["stream"]))
    };
    let name = metadata["name"].as_str().map_or_else(of_plain, str::to_owned);
    let object = ObjectRef::new(kind, text(&metadata["namespace"]), name);
    Some(HostObject::of_boot_images(object, images))
}

pub(super) fn for_snapshot(kind: &str, value: &Value) -> Option<Value> {
    let (metadata, data, status) = (&value["metadata"], &value["data"], &value["status"]);
    let metadata = json!({"namespace": metadata["namespace"], "name": metadata["name"]});
    BootImages::from_object(kind, value).map(|_| match kind {
        "ConfigMap" => {
            let kept = ["releaseVersion", "stream", "streams"].into_iter();
            let kept = kept.filter_map(|key| Some((key, data.get(key)?.clone())));
            json!({"metadata": metadata, "data": Value::from_iter(kept)})
        }
        _ => {
            let kept = ["release", "defaultStream", "availableStreams", "bootImages"].into_iter();
            let kept = kept.filter_map(|key| Some((key, status.get(key)?.clone())));
            json!({"metadata": metadata, "status": Value::from_iter(kept)})
        }
    })
}
