//! CoreOS stream metadata, flattened to a list of images.

use serde_json::Value;

use super::{BootImage, ParseError};

/// Platforms whose machines start from an image that is already in the cloud. Their disk files
/// exist only for uploading such an image, so they are never the default variant.
const HOSTED: [&str; 5] = ["aws", "azure", "gcp", "kubevirt", "powervs"];
/// The default formats, in order of preference, for a platform that has several.
const USUAL_FORMATS: [&str; 2] = ["iso", "qcow2.gz"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamMetadata {
    /// The document's `stream` field, such as `rhcos-4.22`. That is not the name of an OS stream.
    pub name: String,
    pub images: Vec<BootImage>,
}

impl StreamMetadata {
    pub fn from_json(document: &Value) -> Result<Self, ParseError> {
        let architectures = document["architectures"].as_object().ok_or_else(|| {
            ParseError("it is not CoreOS stream metadata, which has `architectures`".into())
        })?;
        let mut images = Vec::new();
        for (architecture, section) in architectures {
            let mut list = List { architecture, images: Vec::new() };
            list.add_cloud_images(&section["images"]);
            list.add_extensions(&section["rhel-coreos-extensions"]);
            list.add_files(&section["artifacts"]);
            images.extend(list.images);
        }
        Ok(Self { name: text(&document["stream"]).unwrap_or_default(), images })
    }

    /// The OS stream that a document of RHEL CoreOS describes, read from a build id: `10.2.DATE` is
    /// RHEL 10.2, and the older form `414.92.DATE` is OpenShift 4.14 on RHEL 9.2.
    pub fn os_stream(&self) -> Option<String> {
        let is_rhel = self.name.starts_with("rhcos") || self.name.starts_with("rhel");
        let build =
            self.images.iter().find_map(|image| image.build.as_ref()).filter(|_| is_rhel)?;
        let (first, rest) = build.split_once('.')?;
        let major = if first.starts_with('4') { rest.get(..1)? } else { first };
        Some(format!("rhel-{}", major.parse::<u8>().ok()?))
    }
}

/// The images of one architecture.
struct List<'a> {
    architecture: &'a str,
    images: Vec<BootImage>,
}

impl List<'_> {
    fn add(&mut self, platform: &str, id: Option<String>, entry: &Value, image: BootImage) {
        self.images.extend(id.map(|id| BootImage {
            architecture: self.architecture.to_owned(),
            platform: platform.to_owned(),
            id,
            build: text(&entry["release"]).or_else(|| text(&entry["version"])),
            ..image
        }));
    }

    fn add_cloud_images(&mut self, platforms: &Value) {
        for (platform, entry) in fields(platforms) {
            self.add_regions(platform, entry);
            let in_project = (text(&entry["project"]).zip(text(&entry["name"])))
                .map(|(project, name)| format!("projects/{project}/global/images/{name}"));
            let id = in_project.or_else(|| text(&entry["digest-ref"]).or(text(&entry["image"])));
            self.add(platform, id, entry, variant("image", true));
        }
    }

    fn add_regions(&mut self, platform: &str, section: &Value) {
        for (region, entry) in fields(&section["regions"]) {
            let id = text(&entry["image"]).or_else(|| text(&entry["url"]));
            let image = BootImage { region: Some(region.clone()), ..variant("image", true) };
            self.add(platform, id, entry, image);
        }
    }

    fn add_extensions(&mut self, extensions: &Value) {
        self.add_regions("aws-winli", &extensions["aws-winli"]);
        let marketplace = &extensions["marketplace"]["azure"];
        for (plan, generations) in fields(marketplace) {
            for (generation, entry) in fields(generations) {
                let parts = ["publisher", "offer", "sku", "version"].map(|key| text(&entry[key]));
                let urn = parts.into_iter().collect::<Option<Vec<_>>>().map(|p| p.join(":"));
                let image = match plan.as_str() {
                    "no-purchase-plan" => variant(generation, generation == "hyperVGen2"),
                    _ => variant(&format!("{plan}/{generation}"), false),
                };
                self.add("azure", urn, entry, image);
            }
        }
        // Before the marketplace, Azure machines were created from this disk.
        let disk = &extensions["azure-disk"];
        self.add("azure", text(&disk["url"]), disk, variant("disk", marketplace.is_null()));
    }

    fn add_files(&mut self, platforms: &Value) {
        for (platform, entry) in fields(platforms) {
            let has_cloud_image = self.images.iter().any(|image| image.platform == *platform);
            let needs_usual = !has_cloud_image && !HOSTED.contains(&platform.as_str());
            let formats = &entry["formats"];
            let usual = (USUAL_FORMATS.into_iter().find(|format| !formats[format].is_null()))
                .or_else(|| fields(formats).next().map(|(format, _)| format.as_str()));
            for (format, files) in fields(formats) {
                for (role, file) in fields(files) {
                    let image = match role.as_str() {
                        "disk" => variant(format, needs_usual && usual == Some(format)),
                        _ => variant(&format!("{format}/{role}"), false),
                    };
                    self.add(platform, text(&file["location"]), entry, image);
                }
            }
        }
    }
}

fn variant(name: &str, usual: bool) -> BootImage {
    BootImage { variant: name.to_owned(), usual, ..BootImage::default() }
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}
