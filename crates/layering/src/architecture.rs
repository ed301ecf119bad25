//! The architectures that a MachineOSConfig can name.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use osstream_api::machine_configuration::ContainerfileArch;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Architecture {
    Amd64,
    Arm64,
    Ppc64le,
    S390x,
}

impl Architecture {
    /// As in images and in the node label `kubernetes.io/arch`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
            Self::Ppc64le => "ppc64le",
            Self::S390x => "s390x",
        }
    }

    /// The architecture of the running program.
    pub fn own() -> Result<Self, Error> {
        match std::env::consts::ARCH {
            "powerpc64" => Ok(Self::Ppc64le),
            other => other.parse(),
        }
    }

    /// Reads names with commas between them.
    pub fn list(text: &str) -> Result<BTreeSet<Self>, Error> {
        text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::parse).collect()
    }

    pub(crate) fn entry(self) -> ContainerfileArch {
        match self {
            Self::Amd64 => ContainerfileArch::Amd64,
            Self::Arm64 => ContainerfileArch::Arm64,
            Self::Ppc64le => ContainerfileArch::Ppc64le,
            Self::S390x => ContainerfileArch::S390x,
        }
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().as_str() {
            "amd64" | "x86_64" => Ok(Self::Amd64),
            "arm64" | "aarch64" => Ok(Self::Arm64),
            "ppc64le" => Ok(Self::Ppc64le),
            "s390x" => Ok(Self::S390x),
            _ => Err(Error::Architecture(name.into())),
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
