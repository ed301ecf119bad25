//! Where each Cluster API provider's machine template keeps its image.
//!
//! The fields are those of `infrastructure.cluster.x-k8s.io_<kind>s.yaml`, the CRD in each
//! provider's repository; docs/node-pools.md names the repositories.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

pub const INFRASTRUCTURE_GROUP: &str = "infrastructure.cluster.x-k8s.io";
/// The ConfigMap whose values extend the table for the objects of its namespace.
pub const CONFIG_MAP: &str = "osstream-image-fields";

const MACHINE_SPEC: &str = "/spec/template/spec";
const URN_PARTS: [&str; 4] = ["publisher", "offer", "sku", "version"];
const REGISTRY_SCHEME: &str = "docker://";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "the image field of {kind} is not known; add it to the table of image fields, which has {}",
        known.join(", ")
    )]
    UnknownKind { kind: String, known: Vec<String> },
    #[error("cannot set the image of {template}: {cause}")]
    CannotSet { template: String, cause: SetError },
    #[error("the table of image fields is wrong: {0}")]
    BadTable(String),
}

/// Why an image cannot be written to a template.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("it has no spec.template.spec")]
    NoSpec,
    #[error("the image is empty")]
    EmptyImage,
    #[error("write {0:?} as PUBLISHER:OFFER:SKU:VERSION, or as a resource ID")]
    NotAnAzureImage(String),
    #[error("write {0:?} as URL#CHECKSUM, with the sum or the URL of its file")]
    NoChecksum(String),
    #[error("it needs exactly one containerDisk or data volume from a registry, and has {0}")]
    DiskCount(usize),
}

/// The image fields of template kinds, by group and kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageFields(BTreeMap<(String, String), Row>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Row {
    form: Form,
    /// Fields that also choose an image, and are removed when it is set.
    clear: Vec<String>,
    platform: Option<String>,
}

/// Paths are dotted, and start at `spec.template.spec`.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Text(String),
    /// A marketplace URN, or a resource ID.
    Azure,
    /// A UUID or a name, in fields that changed with `v1beta1`.
    OpenStack,
    /// A UUID or a name.
    PowerVs,
    /// The container disk, or else the data volume that is imported from a registry.
    KubeVirt,
    /// `URL#CHECKSUM`.
    Metal3,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UserRow {
    group: Option<String>,
    kind: String,
    field: String,
    #[serde(default)]
    clear: Vec<String>,
    platform: Option<String>,
}

impl Default for ImageFields {
    fn default() -> Self {
        let text = |path: &str| Form::Text(path.into());
        let lookups = ["imageLookupFormat", "imageLookupOrg", "imageLookupBaseOS"];
        let aws = [&["ami"][..], &lookups].concat();
        let azure = ["image.id", "image.computeGallery", "image.sharedGallery"];
        // Stream metadata has only files to upload for the kinds without a platform.
        let rows: [(&str, Form, &[&str], Option<&str>); 10] = [
            ("AWS", text("ami.id"), &aws, Some("aws")),
            ("Azure", Form::Azure, &azure, Some("azure")),
            ("GCP", text("image"), &["imageFamily"], Some("gcp")),
            ("OpenStack", Form::OpenStack, &["image", "imageUUID"], None),
            ("Kubevirt", Form::KubeVirt, &[], Some("kubevirt")),
            ("IBMPowerVS", Form::PowerVs, &["image", "imageRef"], None),
            ("VSphere", text("template"), &["snapshot"], None),
            ("Metal3", Form::Metal3, &["image.checksum", "image.checksumType"], None),
            ("Docker", text("customImage"), &[], Some("docker")),
            ("Dev", text("backend.docker.customImage"), &[], Some("docker")),
        ];
        let rows = rows.map(|(provider, form, clear, platform)| {
            let clear = clear.iter().map(|&path| path.into()).collect();
            let key = (INFRASTRUCTURE_GROUP.into(), format!("{provider}MachineTemplate"));
            (key, Row { form, clear, platform: platform.map(Into::into) })
        });
        // vSphere's supervisor mode has a kind of the same name, in a group of its own.
        let key = (format!("vmware.{INFRASTRUCTURE_GROUP}"), "VSphereMachineTemplate".into());
        let supervisor = (key, Row { form: text("imageName"), clear: Vec::new(), platform: None });
        Self(rows.into_iter().chain([supervisor]).collect())
    }
}

impl ImageFields {
    /// Adds or replaces kinds, from a list of `{group, kind, field, clear, platform}`. Only `kind`
    /// and `field` are required.
    pub fn with_table(mut self, table: &Value) -> Result<Self, Error> {
        let rows = table.as_array().ok_or_else(|| {
            Error::BadTable("write a list of entries, each with `kind` and `field`".into())
        })?;
        for (index, row) in rows.iter().enumerate() {
            let wrong = |cause: String| Error::BadTable(format!("entry {}: {cause}", index + 1));
            let row = UserRow::deserialize(row).map_err(|error| wrong(error.to_string()))?;
            let path = |text: &String| {
                let path = text.trim().trim_start_matches('.');
                let path = path.strip_prefix("spec.template.spec.").unwrap_or(path);
                let is_key = |key: &str| !key.is_empty() && !key.contains(['/', '[', ' ', '~']);
                (path.split('.').all(is_key).then(|| path.to_owned()))
                    .ok_or_else(|| wrong(format!("{text:?} is not a path such as image.name")))
            };
            let form = Form::Text(path(&row.field)?);
            let clear = row.clear.iter().map(path).collect::<Result<_, _>>()?;
            let group = row.group.unwrap_or_else(|| INFRASTRUCTURE_GROUP.into());
            self.0.insert((group, row.kind), Row { form, clear, platform: row.platform });
        }
        Ok(self)
    }

    /// The platform under which stream metadata lists images that this template can use as they are.
    pub fn platform(&self, template: &Value) -> Result<Option<&str>, Error> {
        Ok(self.row(template)?.platform.as_deref())
    }

    /// The image in the form that [`Self::set`] takes. `None` where the provider chooses it.
    pub fn get(&self, template: &Value) -> Result<Option<String>, Error> {
        let form = &self.row(template)?.form;
        let spec = template.pointer(MACHINE_SPEC).unwrap_or(&Value::Null);
        let text = |path: &str| {
            let found = spec.pointer(&format!("/{}", path.replace('.', "/")))?.as_str()?;
            (!found.is_empty()).then(|| found.to_owned())
        };
        let first = |paths: &[&str]| paths.iter().find_map(|path| text(path));
        Ok(match form {
            Form::Text(path) => text(path),
            Form::Azure => text("image.id").or_else(|| {
                let parts = URN_PARTS.iter().map(|part| text(&format!("image.marketplace.{part}")));
                Some(parts.collect::<Option<Vec<_>>>()?.join(":"))
            }),
            Form::OpenStack => first(&["image.id", "image.filter.name", "imageUUID", "image"]),
            Form::PowerVs => first(&["image.id", "image.name"]),
            Form::KubeVirt => kubevirt_disk(spec).ok().and_then(|(pointer, prefix)| {
                Some(spec.pointer(&pointer)?.as_str()?.trim_start_matches(prefix).to_owned())
            }),
            Form::Metal3 => text("image.url").map(|url| match text("image.checksum") {
                Some(checksum) => format!("{url}#{checksum}"),
                None => url,
            }),
        })
    }

    /// Sets the image of a whole template object. On an error the template is unchanged.
    pub fn set(&self, template: &mut Value, image: &str) -> Result<(), Error> {
        let row = self.row(template)?;
        let label = format!("{} {}", text(&template["kind"]), text(&template["metadata"]["name"]));
        let refuse = |cause| Error::CannotSet { template: label.clone(), cause };
        let is_alpha = text(&template["apiVersion"]).contains("/v1alpha");
        let stored = template.pointer_mut(MACHINE_SPEC).filter(|spec| spec.is_object());
        let stored = stored.ok_or_else(|| refuse(SetError::NoSpec))?;
        let mut spec = stored.clone();
        row.clear.iter().for_each(|path| remove(&mut spec, path));
        row.form.write(&mut spec, image, is_alpha).map_err(refuse)?;
        *stored = spec;
        Ok(())
    }

    fn row(&self, template: &Value) -> Result<&Row, Error> {
        let group = text(&template["apiVersion"]).split('/').next().unwrap_or_default();
        let kind = text(&template["kind"]);
        self.0.get(&(group.into(), kind.into())).ok_or_else(|| Error::UnknownKind {
            kind: format!("{kind}.{group}"),
            known: self.0.keys().map(|(_, kind)| kind.clone()).collect(),
        })
    }
}

impl Form {
    fn write(&self, spec: &mut Value, image: &str, is_alpha: bool) -> Result<(), SetError> {
        match self {
            _ if image.trim().is_empty() => return Err(SetError::EmptyImage),
            Self::Text(path) => put(spec, path, image),
            Self::Azure => write_azure(spec, image)?,
            Self::OpenStack => match (is_alpha, is_uuid(image)) {
                (true, true) => put(spec, "imageUUID", image),
                (true, false) => put(spec, "image", image),
                (false, true) => put(spec, "image.id", image),
                (false, false) => put(spec, "image.filter.name", image),
            },
            Self::PowerVs if is_uuid(image) => put(spec, "image.id", image),
            Self::PowerVs => put(spec, "image.name", image),
            Self::KubeVirt => {
                let (pointer, prefix) = kubevirt_disk(spec)?;
                if let Some(field) = spec.pointer_mut(&pointer) {
                    *field =
                        json!(format!("{prefix}{}", image.trim_start_matches(REGISTRY_SCHEME)));
                }
            }
            Self::Metal3 => write_metal3(spec, image)?,
        }
        Ok(())
    }
}

fn write_azure(spec: &mut Value, image: &str) -> Result<(), SetError> {
    let parts: Vec<&str> = image.split(':').collect();
    let is_id = image.starts_with('/');
    if !is_id && (parts.len() != URN_PARTS.len() || parts.contains(&"")) {
        return Err(SetError::NotAnAzureImage(image.into()));
    }
    // Whether a purchase plan is needed depends on the offer, so that setting stays only with it.
    let old = &spec["image"]["marketplace"];
    if is_id || !parts.starts_with(&[text(&old["publisher"]), text(&old["offer"])]) {
        remove(spec, "image.marketplace");
    }
    if is_id {
        put(spec, "image.id", image);
        return Ok(());
    }
    for (name, part) in URN_PARTS.iter().zip(parts) {
        put(spec, &format!("image.marketplace.{name}"), part);
    }
    Ok(())
}

fn write_metal3(spec: &mut Value, image: &str) -> Result<(), SetError> {
    let (url, checksum) = image.split_once('#').unwrap_or((image, ""));
    if checksum.is_empty() && !url.starts_with("oci://") {
        return Err(SetError::NoChecksum(image.into()));
    }
    put(spec, "image.url", url);
    put(spec, "image.checksum", checksum);
    let digits = checksum.bytes().all(|c| c.is_ascii_hexdigit()).then_some(checksum.len());
    let algorithm = [("md5", 32), ("sha256", 64), ("sha512", 128)]
        .into_iter()
        .find(|(name, length)| digits == Some(*length) || checksum.to_lowercase().contains(name));
    if let Some((name, _)) = algorithm {
        put(spec, "image.checksumType", name);
    }
    Ok(())
}

/// A pointer to the one disk that comes from a registry, and what its value starts with.
fn kubevirt_disk(spec: &Value) -> Result<(String, &'static str), SetError> {
    let places = [
        ("template/spec/volumes", "containerDisk/image", ""),
        ("dataVolumeTemplates", "spec/source/registry/url", REGISTRY_SCHEME),
    ];
    let disks = places.into_iter().flat_map(|(list, field, prefix)| {
        let list = format!("/virtualMachineTemplate/spec/{list}");
        let length = spec.pointer(&list).and_then(Value::as_array).map_or(0, Vec::len);
        (0..length).map(move |index| (format!("{list}/{index}/{field}"), prefix))
    });
    let disks: Vec<_> = disks.filter(|(pointer, _)| spec.pointer(pointer).is_some()).collect();
    match disks.as_slice() {
        [disk] => Ok(disk.clone()),
        _ => Err(SetError::DiskCount(disks.len())),
    }
}

fn put(spec: &mut Value, path: &str, value: &str) {
    let patch = path.rsplit('.').fold(json!(value), |inner, key| json!({ key: inner }));
    json_patch::merge(spec, &patch);
}

fn remove(spec: &mut Value, path: &str) {
    let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
    let mut parents = parents.split('.').filter(|parent| !parent.is_empty());
    if let Some(Value::Object(fields)) = parents.try_fold(spec, |value, key| value.get_mut(key)) {
        fields.remove(key);
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|c| c.is_ascii_hexdigit() || c == b'-')
}
