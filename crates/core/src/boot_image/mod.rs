//! The image that a new machine starts from, by stream, architecture, platform and region.

mod metadata;
mod sources;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

pub use self::metadata::StreamMetadata;
pub use self::sources::{CONFIG_MAP, CONFIG_MAP_NAMESPACE, PLAIN_METADATA};

/// The boot images of one release.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BootImages {
    /// The version of the release, where the source says.
    pub release: Option<String>,
    pub release_image: Option<String>,
    /// The version of the release's Kubernetes, where the source says.
    pub kubernetes: Option<String>,
    pub streams: BTreeMap<String, StreamMetadata>,
    /// The single document of a release that predates streams. It is used for every stream name,
    /// unless there are `streams`.
    pub legacy: Option<StreamMetadata>,
}

/// The image that a new machine starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct BootImage {
    /// As the kernel spells it: `x86_64`, `aarch64`.
    pub architecture: String,
    /// As CoreOS spells it: `aws`, `metal`, `vmware`.
    pub platform: String,
    /// Null for an image that serves every region.
    pub region: Option<String>,
    /// Tells a platform's images apart: a file format, or an Azure plan and generation.
    pub variant: String,
    /// It is the variant that machines on its platform are created from.
    #[serde(skip)]
    pub usual: bool,
    /// What the platform knows it by: an AMI, an image path, a URN, a reference or a URL.
    pub id: String,
    /// The CoreOS build in it.
    pub build: Option<String>,
}

/// Every field but the stream is case-insensitive, and accepts Kubernetes' spelling as well as
/// CoreOS's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a> {
    /// `None` selects the legacy document.
    pub stream: Option<&'a str>,
    pub architecture: &'a str,
    pub platform: &'a str,
    pub region: Option<&'a str>,
    pub variant: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

/// The first field of a query that no image matches, and the values that do exist for it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.in_words())]
pub struct Absent {
    pub part: Part,
    /// `None` where the query must name this part and does not.
    pub wanted: Option<String>,
    /// The parts that did match.
    pub within: Vec<String>,
    pub present: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Stream,
    Architecture,
    Platform,
    Region,
    Variant,
}

impl Absent {
    fn in_words(&self) -> String {
        let part = format!("{:?}", self.part).to_lowercase();
        let within = match self.within.is_empty() {
            true => String::new(),
            false => format!(" of {}", self.within.join(" ")),
        };
        let problem = match (&self.wanted, self.part) {
            (Some(wanted), _) => format!("there is no boot image{within} for {part} {wanted:?}"),
            (None, Part::Variant) => format!("the usual boot image{within} is not published"),
            (None, _) => format!("the boot image{within} depends on the {part}"),
        };
        match self.present.is_empty() {
            true => format!("{problem}, nor for any other {part}"),
            false => format!("{problem}; {part}s that have one: {}", self.present.join(", ")),
        }
    }
}

impl BootImages {
    /// The metadata document to use for a stream.
    pub fn document(&self, stream: Option<&str>) -> Result<&StreamMetadata, Absent> {
        let found = match stream {
            Some(name) if !self.streams.is_empty() => self.streams.get(name),
            _ => self.legacy.as_ref(),
        };
        found.ok_or_else(|| Absent {
            part: Part::Stream,
            wanted: stream.map(str::to_owned),
            within: Vec::new(),
            present: self.streams.keys().cloned().collect(),
        })
    }

    /// If `stream` would be served by a legacy document that describes another stream, that other
    /// stream.
    pub fn stands_in_for(&self, stream: &str) -> Option<String> {
        // A catalog repeats the legacy document under the name of each stream of its release.
        let repeated = self.streams.get(stream).filter(|_| stream.starts_with("rhel-"));
        let legacy = repeated.or(self.legacy.as_ref().filter(|_| self.streams.is_empty()))?;
        legacy.os_stream().filter(|own| own != stream && legacy.name != stream)
    }

    pub fn find(&self, query: Query<'_>) -> Result<&BootImage, Absent> {
        let document = self.document(query.stream)?;
        let name = query.stream.filter(|_| !self.streams.is_empty()).unwrap_or(&document.name);
        let mut search = Search {
            images: document.images.iter().collect(),
            within: Some(name.to_owned()).filter(|name| !name.is_empty()).into_iter().collect(),
        };
        let architecture = architecture_name(query.architecture);
        search.narrow(Part::Architecture, Some(&architecture), |i| Some(&i.architecture))?;
        let platform = platform_name(query.platform);
        search.narrow(Part::Platform, Some(&platform), |image| Some(&image.platform))?;
        match query.variant {
            None if search.images.iter().any(|image| image.usual) => {
                search.images.retain(|image| image.usual);
            }
            variant => search.narrow(Part::Variant, variant, |image| Some(&image.variant))?,
        }
        if search.images.iter().any(|image| image.region.is_some()) {
            let storage = query.region.filter(|_| platform == "powervs").and_then(storage_region);
            search.narrow(Part::Region, storage.or(query.region), |image| image.region.as_ref())?;
        }
        search.images.first().copied().ok_or_else(|| search.absent(Part::Variant, None, Vec::new()))
    }
}

struct Search<'a> {
    images: Vec<&'a BootImage>,
    within: Vec<String>,
}

impl<'a> Search<'a> {
    fn narrow(
        &mut self,
        part: Part,
        wanted: Option<&str>,
        of: impl Fn(&'a BootImage) -> Option<&'a String>,
    ) -> Result<(), Absent> {
        let present: BTreeSet<&String> = self.images.iter().filter_map(|image| of(image)).collect();
        let matches = |name: &&&String| wanted.is_some_and(|w| name.eq_ignore_ascii_case(w.trim()));
        let Some(&found) = present.iter().find(matches) else {
            return Err(self.absent(part, wanted, present.into_iter().cloned().collect()));
        };
        self.images.retain(|image| of(image) == Some(found));
        self.within.push(found.clone());
        Ok(())
    }

    fn absent(&self, part: Part, wanted: Option<&str>, present: Vec<String>) -> Absent {
        Absent { part, wanted: wanted.map(str::to_owned), within: self.within.clone(), present }
    }
}

fn architecture_name(name: &str) -> String {
    match name.trim().to_ascii_lowercase().trim_start_matches("linux/") {
        "amd64" | "x86-64" | "x64" => "x86_64".into(),
        "ppc64el" => "ppc64le".into(),
        "arm64" => "aarch64".into(),
        other => other.into(),
    }
}

fn platform_name(name: &str) -> String {
    match name.trim().to_ascii_lowercase().as_str() {
        "baremetal" | "bare-metal" | "agent" | "none" => "metal".into(),
        "vsphere" => "vmware".into(),
        "alibabacloud" => "aliyun".into(),
        "libvirt" => "qemu".into(),
        "gce" => "gcp".into(),
        "aws-windows" => "aws-winli".into(),
        other => other.into(),
    }
}

/// PowerVS images lie in object storage, whose regions have other names (HyperShift's table).
pub(crate) fn storage_region(powervs_region: &str) -> Option<&'static str> {
    Some(match powervs_region.trim().to_ascii_lowercase().as_str() {
        "lon" => "eu-gb",
        "osa" => "jp-osa",
        "tok" => "jp-tok",
        "syd" => "au-syd",
        "sao" => "br-sao",
        "tor" => "ca-tor",
        "eu-de" => "eu-de",
        "us-east" => "us-east",
        "dal" | "us-south" => "us-south",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spellings_of_other_tools_are_understood() {
        let architectures = ["Linux/AMD64", "x64", "linux/arm64", "ppc64el"].map(architecture_name);
        assert_eq!(architectures, ["x86_64", "x86_64", "aarch64", "ppc64le"]);
        assert_eq!(["Bare-Metal", "libvirt"].map(platform_name), ["metal", "qemu"]);
        assert_eq!(storage_region("SYD"), Some("au-syd"));
    }
}
