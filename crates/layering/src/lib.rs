//! What a layered OS image is made of, and the commands that make it. No I/O.
//!
//! ```text
//! rendered MachineConfig + MachineOSConfig + architectures → Recipe → identity
//!                                                                   → Containerfile → buildah steps
//! ```
//!
//! The operator's Jobs and `osstream build` run the same [`BuildStep`]s.

mod architecture;
mod buildah;
mod containerfile;
mod image;
pub mod packages;
mod recipe;

pub use architecture::Architecture;
pub use buildah::{Access, BuildStep, Site};
pub use image::ImageName;
pub use recipe::{Recipe, digest_of};

/// On a MachineOSConfig: the architectures that are built, with commas between them.
pub const ARCHITECTURES: &str = "osstream.dev/architectures";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{field} is not an image in a registry; write it as HOST[:PORT]/PATH[:TAG][@DIGEST]")]
    Image { field: &'static str },
    #[error("the rendered MachineConfig has no {0}; give the pool a stream that has one")]
    NoImage(&'static str),
    #[error("there is no extension {0:?}; choose among {all}", all = packages::extension_names())]
    Extension(String),
    #[error("there is no kernelType {0:?}; choose default, realtime or 64k-pages")]
    Kernel(String),
    #[error("kernelType 64k-pages exists only for arm64, not {0}; give those nodes another pool")]
    KernelArchitecture(Architecture),
    #[error("there are no builds for architecture {0:?}; choose amd64, arm64, ppc64le or s390x")]
    Architecture(String),
    #[error(
        "the last stage of the Containerfile for {0} does not come from the pool's OS image; \
         start it with `FROM configs AS final`"
    )]
    ForeignBase(Architecture),
}
