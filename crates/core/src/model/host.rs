//! What configures the hosts of a pool.
//!
//! One of a MachineConfig's files is the pull secret, so no body is kept. Each is scanned as it
//! is read, and only the marks that `checks::hazards::scan` gives it remain.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Labels, Layering, Name, NodeSelector, ObjectRef, Selector};
use crate::boot_image::{BootImages, ParseError};

/// An object that says something about hosts, reduced to facts without file bodies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostObject {
    pub object: ObjectRef,
    /// It holds a ContainerRuntimeConfig that selects runc.
    pub selects_runc: bool,
    pub labels: Labels,
    pub scope: Scope,
    /// It ships with the release, which answers for it on every stream that it offers.
    pub stock: bool,
    /// The tool that made the dump removed its spec.
    pub stripped: bool,
    pub fips: bool,
    pub settings: Vec<Setting>,
    /// For a NodePool's ConfigMap, a digest of each document that becomes part of the hosts'
    /// config. `None` in a snapshot that lacks them.
    pub digests: Option<Vec<Name>>,
    /// The boot images that it lists, or why they cannot be read.
    pub boot_images: Option<Result<BootImages, ParseError>>,
    pub layering: Option<Layering>,
}

impl HostObject {
    /// Every release calls its ConfigMap the same, so the version joins the name.
    pub fn of_boot_images(mut object: ObjectRef, images: Result<BootImages, ParseError>) -> Self {
        if let Ok(BootImages { release: Some(release), .. }) = &images {
            object.name = format!("{} ({release})", object.name).into();
        }
        Self { object, boot_images: Some(images), ..Self::default() }
    }
}

/// The hosts that an object applies to.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Scope {
    /// Those of the pools that select or name it: a MachineConfig or a ConfigMap.
    #[default]
    Chosen,
    Pool(Name),
    /// By the labels of MachineConfigPools.
    Pools(Selector),
    Nodes(NodeSelector),
    Cluster,
}

/// One file, unit, argument or field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub medium: Medium,
    /// The file's path, the unit's name or the field's path.
    pub name: Name,
    /// In a ConfigMap, the MachineConfig that holds it. Those are merged in order of name.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub document: Name,
    /// It adds to a file of the same path, where others replace it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub appends: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
    /// What is compared with the target stream later; see [`Medium`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Name>,
    /// Why it could not be scanned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Medium {
    /// Under [`CRIO_DROP_INS`], its value is the default runtime that it sets.
    #[default]
    File,
    /// A systemd unit, or a drop-in as `UNIT.d/NAME`.
    Unit,
    KernelArgument,
    /// A field that replaces the stream's OS or extensions image.
    ImageOverride,
    CgroupMode,
    /// Interfaces, as lines of `name: …`, `type: …`, `driver: …` and `pci: VENDOR_DEVICE`.
    Interfaces,
    DevicePath,
    Containerfile,
    /// Its values are regular expressions for the kernels that a module is built for.
    KernelMappings,
    /// Its value is a RuntimeClass's handler.
    RuntimeHandler,
    /// Its value is the stream that a MachineSet's boot image belongs to.
    BootStream,
    /// A whole document that could not be read.
    Document,
}

/// A sign of a hazard, found in a setting.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    /// The id of the hazard's rule.
    pub rule: Name,
    /// The word that gave it away, such as a driver or a command. Empty where the path did.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub word: Name,
}

pub const CRIO_DROP_INS: &str = "/etc/crio/crio.conf.d/";

/// The drop-in that a ContainerRuntimeConfig's `defaultRuntime` becomes.
pub const RUNTIME_CHOICE: &str = "/etc/crio/crio.conf.d/01-ctrcfg-defaultRuntime";

impl Setting {
    pub fn new(medium: Medium, name: impl Into<Name>) -> Self {
        Self { medium, name: name.into(), ..Self::default() }
    }

    pub fn with_values<T: Into<Name>>(self, values: impl IntoIterator<Item = T>) -> Self {
        Self { values: values.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether it takes the place of an earlier one.
    pub fn replaces(&self, earlier: &Self) -> bool {
        matches!(self.medium, Medium::File | Medium::Unit)
            && !self.appends
            && (self.medium, &self.name) == (earlier.medium, &earlier.name)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.medium {
            Medium::Unit => write!(f, "unit {}", self.name),
            _ => f.write_str(&self.name),
        }
    }
}
