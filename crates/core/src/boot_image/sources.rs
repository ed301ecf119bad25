//! The documents that carry boot images.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{BootImages, ParseError, StreamMetadata};
use crate::text::unquoted;

/// The ConfigMap in which a release, and a cluster that runs it, keeps its boot images.
pub const CONFIG_MAP: &str = "coreos-bootimages";
pub const CONFIG_MAP_NAMESPACE: &str = "openshift-machine-config-operator";
/// Plain CoreOS stream metadata has no kind, so readers give it this one.
pub const PLAIN_METADATA: &str = "CoreOSStreamMetadata";

impl BootImages {
    /// `None` for an object that holds no boot images.
    pub fn from_object(kind: &str, object: &Value) -> Option<Result<Self, ParseError>> {
        match kind {
            "ConfigMap" if object["metadata"]["name"] == CONFIG_MAP => {
                let data = object["data"].as_object().into_iter().flatten();
                // Whoever pastes a document into YAML without `|` gets a mapping, not a string.
                Some(Self::from_config_map(&data.map(|(k, v)| (k.clone(), unquoted(v))).collect()))
            }
            "StreamCatalog" | "ClusterStreamCatalog" => Self::from_catalog(&object["status"]),
            PLAIN_METADATA => Some(Self::from_stream_metadata(object)),
            _ => None,
        }
    }

    fn from_catalog(status: &Value) -> Option<Result<Self, ParseError>> {
        let documents = status["bootImages"].as_object().filter(|streams| !streams.is_empty())?;
        let read = |(name, document): (&String, &Value)| match StreamMetadata::from_json(document) {
            Ok(metadata) => Ok((name.clone(), metadata)),
            Err(error) => Err(ParseError(format!("status.bootImages.{name}: {error}"))),
        };
        let release = |field: &str| status["release"][field].as_str().map(str::to_owned);
        Some(documents.iter().map(read).collect::<Result<_, _>>().map(|streams| Self {
            release: release("version"),
            release_image: release("image"),
            kubernetes: release("kubernetesVersion"),
            streams,
            legacy: None,
        }))
    }

    /// Reads the `data` of a [`CONFIG_MAP`].
    pub fn from_config_map(data: &BTreeMap<String, String>) -> Result<Self, ParseError> {
        let document = |key: &str| {
            let text = data.get(key).filter(|text| !text.trim().is_empty());
            text.map(|text| serde_json::from_str::<Value>(text))
                .transpose()
                .map_err(|error| ParseError(format!("data.{key} is not JSON: {error}")))
        };
        let metadata = |place: String, document: &Value| {
            StreamMetadata::from_json(document).map_err(|e| ParseError(format!("{place}: {e}")))
        };
        let streams: BTreeMap<_, _> = match document("streams")? {
            None => BTreeMap::new(),
            Some(Value::Object(streams)) => (streams.iter())
                .map(|(name, doc)| {
                    Ok((name.clone(), metadata(format!("data.streams.{name}"), doc)?))
                })
                .collect::<Result<_, _>>()?,
            Some(_) => return Err(ParseError("data.streams must map names to metadata".into())),
        };
        let legacy = document("stream")?.map(|doc| metadata("data.stream".into(), &doc));
        if legacy.is_none() && streams.is_empty() {
            return Err(ParseError("it has neither data.streams nor data.stream".into()));
        }
        // Manifests carry this placeholder until a release is built from them.
        let release = data.get("releaseVersion").filter(|v| !v.starts_with("0.0.1-snapshot"));
        Ok(Self {
            release: release.cloned(),
            release_image: None,
            kubernetes: None,
            streams,
            legacy: legacy.transpose()?,
        })
    }

    /// Reads plain CoreOS stream metadata, and treats it as a legacy document.
    fn from_stream_metadata(document: &Value) -> Result<Self, ParseError> {
        Ok(Self { legacy: Some(StreamMetadata::from_json(document)?), ..Self::default() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_catalog_that_repeats_the_legacy_document_is_seen_through() {
        let regions = json!({"us-east-1": {"release": "9.8.20261006-0", "image": "ami-9"}});
        let images = json!({"x86_64": {"images": {"aws": {"regions": regions}}}});
        let legacy = json!({"stream": "rhcos-4.22", "architectures": images});
        let status = json!({"bootImages": {"rhel-9": legacy, "rhel-10": legacy, "mine": legacy}});
        let images = BootImages::from_catalog(&status).unwrap().unwrap();
        let stand_ins = ["rhel-9", "rhel-10", "mine"].map(|name| images.stands_in_for(name));
        assert_eq!(stand_ins, [None, Some("rhel-9".into()), None]);
    }
}
