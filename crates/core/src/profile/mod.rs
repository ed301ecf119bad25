//! The profile of a node: its architecture, and what its operating system is made of.
//!
//! A stream such as `rhel-10` is only a name. [`Os::of_stream`] resolves the name to an entry of
//! [`DISTRIBUTIONS`], and checks then ask what differs between the old and the new [`Profile`].

mod change;
mod cloud;
mod distribution;
mod rhel;

pub(crate) use self::change::ProfileChange;
pub(crate) use self::cloud::CloudOs;
use self::distribution::Distribution;
pub(crate) use self::distribution::{counts_as, is_shown_by_os_image};
pub use self::distribution::{satisfies, stream_of};
pub(crate) use self::rhel::{RHCOS, RHEL, rhel_of_release};

/// The distributions that number their versions. [`CloudOs`] lists the others.
static DISTRIBUTIONS: &[&Distribution] = &[&rhel::RHEL, &rhel::CENTOS];

#[derive(Clone, Copy)]
pub(crate) struct Profile<'a> {
    /// As Kubernetes spells it: `amd64`, `arm64`.
    pub architecture: &'a str,
    pub os: &'static Os,
}

/// One major version of a distribution. A check is skipped where its field is `None`.
#[derive(PartialEq)]
pub(crate) struct Os {
    /// The id of its distribution. A rebuild such as CentOS Stream shares the original's entries.
    pub distribution: &'static str,
    pub version: u32,
    /// The minor version that new nodes are expected to report.
    pub minor: u32,
    /// What findings call it.
    pub name: &'static str,
    /// Major, minor and patch version; all zero where unknown.
    pub kernel: [u32; 3],
    pub kernel_build: Option<KernelBuild>,
    pub cgroup: Option<Cgroup>,
    pub runtime: Option<Runtime>,
    pub traits: &'static [Trait],
    pub minimum_cpu: Option<CpuLevel>,
    /// Each platform type of a NodePool, with the architectures that have a boot image there.
    pub platforms: Option<&'static [(&'static str, &'static [&'static str])]>,
    pub fips_architectures: Option<&'static [&'static str]>,
}

/// A sample kernel, on which the mappings of out-of-tree modules are tried.
#[derive(PartialEq)]
pub(crate) struct KernelBuild {
    /// As `uname -r` prints it, without the architecture.
    pub release: &'static str,
    /// The tag in the release of every kernel of this OS, such as `el10`.
    pub dist_tag: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cgroup {
    V1,
    /// It boots with v2, unless a kernel argument selects v1.
    V2ByDefault,
    V2Only,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runtime {
    CriO { ships_runc: bool },
    Containerd { major: u32 },
}

/// A yes-or-no property of an OS that some hazard depends on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trait {
    /// Nothing reads `/etc/sysconfig/network-scripts`.
    NoIfcfg,
    /// There is no daemon or driver for team interfaces.
    NoTeamd,
    /// Its iptables writes nftables rules.
    Nftables,
    NoDocker,
    NoAppArmor,
    /// Its first network interface is not `eth0`.
    PredictableInterfaces,
    /// Its nodes join with `nodeadm`, and not with `bootstrap.sh`.
    Nodeadm,
    /// It has no package manager, and programs cannot be added to its root file system.
    ReadOnlyRoot,
    /// `/var`, `/home` and `/tmp` are mounted `noexec`.
    NoExecVar,
    /// AppArmor keeps unprivileged programs from making user namespaces.
    RestrictsUserNamespaces,
    /// No shell, no user namespaces, SELinux enforcing, and settings in TOML.
    Bottlerocket,
    AzureLinux3,
}

/// An x86-64 microarchitecture level.
#[derive(PartialEq)]
pub(crate) struct CpuLevel {
    pub name: &'static str,
    /// Node Feature Discovery's CPUID label for the level.
    pub flag: &'static str,
    /// The CPUID labels that imply the level, for versions of Node Feature Discovery without `flag`.
    pub features: &'static [&'static str],
}

impl Os {
    /// An OS of which nothing is known. Entries take their defaults from it.
    pub(crate) const UNKNOWN: Self = Self {
        distribution: "",
        version: 0,
        minor: 0,
        name: "the new OS",
        kernel: [0; 3],
        kernel_build: None,
        cgroup: None,
        runtime: None,
        traits: &[],
        minimum_cpu: None,
        platforms: None,
        fips_architectures: None,
    };

    /// The entry for exactly the version that the stream names.
    pub(crate) fn listed(stream: &str) -> Option<&'static Self> {
        if let Some(named) = CloudOs::of_stream(stream) {
            return named.os.as_ref();
        }
        let (distribution, version) = Distribution::of_stream(stream)?;
        distribution.versions.iter().find(|os| os.version == version)
    }

    /// A version without an entry gets the closest older one: what RHEL 10 removed is assumed to
    /// be missing from RHEL 11 too.
    pub(crate) fn of_stream(stream: &str) -> &'static Self {
        Distribution::of_stream(stream)
            .and_then(|(it, version)| it.versions.iter().rfind(|os| os.version <= version))
            .or_else(|| Self::listed(stream))
            .unwrap_or(&Self::UNKNOWN)
    }

    pub(crate) fn is_at_least(&self, distribution: &Distribution, version: u32) -> bool {
        self.distribution == distribution.id && self.version >= version
    }

    pub(crate) fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }
}
