//! Everything that goes into an image, and the identity that follows from it.

use std::collections::{BTreeMap, BTreeSet};

use osstream_api::machine_configuration::{
    ContainerfileArch, MachineConfigSpec, MachineOSConfigSpec,
};
use osstream_encoding::text::without_bom;
use ring::digest::{Context, SHA256};

use crate::packages::{self, Choice};
use crate::{Architecture, Error, ImageName, containerfile};

/// 128 bits, as long as OpenShift's hashes.
const HASH_BYTES: usize = 16;

/// The validated inputs of a build. They include no pool name, file, kernel argument or secret, so
/// a change to one of those causes no rebuild.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub(crate) base: ImageName,
    /// `None` where nothing is installed from it.
    pub(crate) extensions_image: Option<ImageName>,
    pub(crate) extensions: BTreeSet<Choice>,
    pub(crate) kernel: Option<Choice>,
    /// The user's instructions, for each architecture that is built.
    pub(crate) instructions: BTreeMap<Architecture, String>,
}

impl Recipe {
    pub fn new(
        rendered: &MachineConfigSpec,
        request: &MachineOSConfigSpec,
        architectures: &BTreeSet<Architecture>,
    ) -> Result<Self, Error> {
        let image = |field, text: &Option<String>| match text.as_deref().unwrap_or_default() {
            "" => Err(Error::NoImage(field)),
            text => ImageName::parse(field, text),
        };
        let extensions = rendered.extensions.iter().flatten().map(|name| packages::extension(name));
        let extensions = extensions.collect::<Result<BTreeSet<_>, _>>()?;
        let kernel = packages::kernel(rendered.kernel_type.as_deref().unwrap_or_default())?;
        let extensions_image = (kernel.is_some() || !extensions.is_empty()).then(|| {
            image("baseOSExtensionsContainerImage", &rendered.base_os_extensions_container_image)
        });

        let mut instructions = BTreeMap::new();
        for &architecture in architectures {
            if kernel.is_some_and(|kernel| kernel.name == packages::LARGE_PAGES)
                && architecture != Architecture::Arm64
            {
                return Err(Error::KernelArchitecture(architecture));
            }
            let text = instructions_for(request, architecture);
            if !containerfile::ends_on_base(&text) {
                return Err(Error::ForeignBase(architecture));
            }
            instructions.insert(architecture, text);
        }
        Ok(Self {
            base: image("osImageURL", &rendered.os_image_url)?,
            extensions_image: extensions_image.transpose()?,
            extensions,
            kernel,
            instructions,
        })
    }

    pub fn architectures(&self) -> impl ExactSizeIterator<Item = Architecture> {
        self.instructions.keys().copied()
    }

    /// The OS image, then the extensions image if it is used.
    pub fn sources(&self) -> impl Iterator<Item = &ImageName> {
        [&self.base].into_iter().chain(&self.extensions_image)
    }

    /// The identity. **A change to how it is computed reboots every layered pool.** It hashes the
    /// inputs and not the generated Containerfile, whose wording may then improve freely.
    pub fn id(&self) -> String {
        let each: Vec<String> = self.architectures().map(|a| self.id_for(a)).collect();
        match &each[..] {
            [only] => only.clone(),
            _ => digest_of(each.iter().map(String::as_str)),
        }
    }

    pub(crate) fn id_for(&self, architecture: Architecture) -> String {
        let fixed = [
            architecture.name(),
            self.base.as_str(),
            self.extensions_image.as_ref().map_or("", ImageName::as_str),
            self.kernel.map_or("", |kernel| kernel.name),
            self.instructions.get(&architecture).map_or("", String::as_str),
        ];
        digest_of(fixed.into_iter().chain(self.extensions.iter().map(|extension| extension.name)))
    }

    /// Where the operator pushes the image: the repository of `push_spec`, tagged by identity.
    pub fn target(&self, push_spec: &ImageName) -> ImageName {
        push_spec.tagged(&format!("osstream-{}", self.id()))
    }

    /// Where one architecture's image goes: `target` itself, unless that is to be an index.
    pub fn target_for(&self, architecture: Architecture, target: &ImageName) -> ImageName {
        match self.instructions.len() {
            1 => target.clone(),
            _ => target.tagged(&format!("osstream-{}-{architecture}", self.id())),
        }
    }
}

/// The user's instructions: the architecture's own entry, else the `NoArch` one. A BOM and line
/// endings are normalized, so that they do not change the image's identity.
fn instructions_for(request: &MachineOSConfigSpec, architecture: Architecture) -> String {
    let entry =
        |arch| request.container_file.iter().flatten().find(|e| e.containerfile_arch == arch);
    let entry = entry(architecture.entry()).or_else(|| entry(ContainerfileArch::NoArch));
    let text = entry.map_or("", |entry| &entry.content);
    without_bom(text).trim().replace("\r\n", "\n").replace('\r', "\n")
}

/// A short hash in hexadecimal. Each part is prefixed with its length, so `ab`, `c` differs from
/// `a`, `bc`.
pub fn digest_of<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = Context::new(&SHA256);
    for part in parts {
        hasher.update(format!("{}:{part}", part.len()).as_bytes());
    }
    hex::encode(&hasher.finish().as_ref()[..HASH_BYTES])
}
