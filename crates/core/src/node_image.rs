//! The kind image for a Kubernetes version, by the rules of Cluster API's Docker provider.

use std::fmt;

use semver::Version;

const TABLE: &str = include_str!("node_image.txt");

/// The release of kind whose container settings an image expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Kind019,
    Kind020,
}

impl Mode {
    pub fn has_private_cgroup_namespace(self) -> bool {
        self == Self::Kind020
    }

    /// The kubelet flags that the image needs. They override the user's own.
    pub fn kubelet_arguments(self) -> Vec<&'static str> {
        let mut arguments = vec![
            "--image-gc-high-threshold=100",
            "--fail-swap-on=false",
            "--eviction-hard=nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%",
        ];
        if self == Self::Kind020 {
            arguments.push("--cgroup-root=/kubelet");
            arguments.push("--runtime-cgroups=/system.slice/containerd.service");
        }
        arguments
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kind019 => "kind 0.19",
            Self::Kind020 => "kind 0.20",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeImage {
    pub version: Version,
    pub mode: Mode,
    pub image: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a Kubernetes version such as 1.34.0")]
pub struct BadVersion(String);

pub fn parse_version(text: &str) -> Result<Version, BadVersion> {
    let bare = text.trim().strip_prefix(['v', 'V']).unwrap_or(text.trim());
    Version::parse(bare).map_err(|_| BadVersion(text.into()))
}

/// Every published image, newest release of kind first.
pub fn published() -> impl Iterator<Item = NodeImage> {
    TABLE.lines().filter_map(|line| {
        let mut words = line.split(' ');
        let version = Version::parse(words.next()?).ok()?;
        let mode = if words.next()? == "0.19" { Mode::Kind019 } else { Mode::Kind020 };
        Some(NodeImage { version, mode, image: words.next()?.into() })
    })
}

/// The image for a version. For a version that the table lacks, the tag and the mode are guessed.
pub fn lookup(version: &Version, custom: Option<&str>) -> NodeImage {
    if let Some(row) = published().find(|row| Some(&*row.image) == custom) {
        return row;
    }
    let tag = || format!("kindest/node:v{}", version.to_string().replace('+', "_"));
    let image = custom.map_or_else(tag, Into::into);
    let mut guess = NodeImage { version: version.clone(), mode: Mode::Kind020, image };
    let minor = |version: &Version| (version.major, version.minor);
    for row in published().filter(|row| minor(&row.version) == minor(version)) {
        if row.version.patch == version.patch && version.pre.is_empty() {
            return NodeImage { image: custom.map_or(row.image, Into::into), ..row };
        }
        if version.patch > row.version.patch {
            break;
        }
        guess.mode = row.mode;
    }
    guess
}
