//! The tags of an ImageStream that may be operating systems.

use osstream_encoding::text;
use serde_json::Value;

use crate::InputError;

/// An `image.openshift.io` ImageStream, reduced to the tags worth inspecting.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageStream {
    /// In a release, its version.
    pub name: Option<String>,
    /// In a release, the version of its Kubernetes.
    pub kubernetes: Option<String>,
    /// Tag and image, by tag.
    pub(crate) candidates: Vec<(String, String)>,
}

impl ImageStream {
    /// Reads YAML, which includes JSON.
    pub fn parse(bytes: &[u8]) -> Result<Self, InputError> {
        let object = serde_saphyr::from_str(&text::decode(bytes)?);
        Self::from_object(&object.map_err(|_| InputError("it is neither JSON nor YAML".into()))?)
    }

    /// The images of the tags worth inspecting.
    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.candidates.iter().map(|(_, image)| image.as_str())
    }

    pub fn from_object(object: &Value) -> Result<Self, InputError> {
        let is_image_stream = object["kind"].as_str().is_none_or(|kind| kind == "ImageStream");
        let tags =
            (object["spec"]["tags"].as_array().filter(|_| is_image_stream)).ok_or_else(|| {
                InputError("it is not an ImageStream with a list in spec.tags".into())
            })?;
        let mut candidates: Vec<_> = tags.iter().filter_map(candidate).collect();
        candidates.sort();
        let name = object["metadata"]["name"].as_str().map(str::to_owned);
        Ok(Self { name, kubernetes: tags.iter().find_map(kubernetes), candidates })
    }
}

fn kubernetes(tag: &Value) -> Option<String> {
    let versions = tag["annotations"]["io.openshift.build.versions"].as_str();
    let mut versions = versions.filter(|_| tag["name"] == "hyperkube")?.split(',');
    versions.find_map(|pair| pair.trim().strip_prefix("kubernetes=")).map(str::to_owned)
}

fn candidate(tag: &Value) -> Option<(String, String)> {
    let name = tag["name"].as_str().unwrap_or_default();
    let built_from_os = (tag["annotations"]["io.openshift.build.source-location"].as_str())
        .is_some_and(|source| source.contains("github.com/openshift/os"));
    let named_like_os = (name.starts_with("rhel") || name.starts_with("stream"))
        && name.contains("-coreos")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    let image = tag["from"]["name"].as_str().filter(|_| tag["from"]["kind"] == "DockerImage")?;
    (built_from_os || named_like_os).then(|| (name.to_owned(), image.to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tag_counts_by_its_name_or_by_its_source() {
        let tag = |name: &str, kind: &str, source: &str| {
            json!({"name": name, "from": {"kind": kind, "name": "r.example/os"},
                   "annotations": {"io.openshift.build.source-location": source}})
        };
        let stream = ImageStream::from_object(&json!({"spec": {"tags": [
            tag("stream-coreos", "DockerImage", ""),
            tag("rhel-9.8-coreos-extensions", "DockerImage", ""),
            tag("base", "DockerImage", "https://github.com/openshift/os"),
            tag("rhel-coreos", "ImageStreamTag", ""),
            tag("rhel_10-coreos", "DockerImage", ""),
            tag("fedora-coreos", "DockerImage", "https://github.com/openshift/api"),
        ]}}))
        .unwrap();
        let names: Vec<_> = stream.candidates.iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["base", "rhel-9.8-coreos-extensions", "stream-coreos"]);
    }

    #[test]
    fn json_is_read_however_it_is_laid_out() {
        let from = json!({"kind": "DockerImage", "name": "r.example/os"});
        let object = json!({"spec": {"tags": [{"name": "rhel-coreos", "from": from}]}});
        let with_tabs = format!("{object:#}").replace("  ", "\t").replace('\n', "\r\n");
        for text in [object.to_string().replace('/', "\\/"), format!("\u{feff}{with_tabs}")] {
            assert_eq!(ImageStream::parse(text.as_bytes()), ImageStream::from_object(&object));
        }
    }

    #[test]
    fn other_documents_are_refused() {
        for text in ["", "[1]", "{", "kind: Pod\nspec: {tags: []}"] {
            assert!(ImageStream::parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
